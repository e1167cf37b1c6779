"""Decides when a step has all of its bars, and when to stop waiting for a silent source."""

import math
import time as wall
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import Flags
from fxsim.engine.base.durations import DAY, LONG_AGO, NEVER, SECOND, format_instant
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import Batch
from fxsim.feeds.base.rows import size
from fxsim.feeds.batches.merge import Merger
from fxsim.feeds.live.buffer import SourceBuffer
from fxsim.feeds.live.events import Report, SkippedFeed, StaleFeed

MOST_HELD = 1 << 16  # a source that is this many rows ahead of the others is left unread


@dataclass(frozen=True)
class Patience:
    """Seconds on the wall clock, counted from when a bar is due."""

    stale_after: float = 30.0
    wait: float = 60.0
    busy_wait: bool = False  # a core that sleeps is slow to wake, and wakes with cold caches

    def __post_init__(self) -> None:
        for name, value in {"stale_after": self.stale_after, "wait": self.wait}.items():
            if not value > 0:
                raise ConfigError(f"{name} is a positive number of seconds, not {value!r}.")

    @property
    def grace(self) -> float:
        """For a source that has been given up, so that it can rejoin when its bars come with the others'."""
        return min(self.wait / 10, 1.0)


class Gate:
    def __init__(
        self,
        buffers: Sequence[SourceBuffer],
        patience: Patience,
        report: Report,
        new_merger: Callable[[], Merger],
    ) -> None:
        self.buffers, self._patience, self._report = buffers, patience, report
        self._new_merger = new_merger
        self._empty_merger: Merger | None = None
        self.released = LONG_AGO
        # How far each laggard had got, and since when.
        self._waiting: dict[SourceBuffer, tuple[int, float]] = {}

    def read(self) -> bool:
        """Returns whether anything came."""
        came = False
        for buffer in self.buffers:
            if buffer.held and size(buffer.held) > MOST_HELD and buffer.frontier() > self.horizon():
                buffer.is_busy = True
            else:
                buffer.read(self.released)
                came |= buffer.is_busy
        return came

    def horizon(self) -> int:
        return min(map(SourceBuffer.frontier, self.buffers))

    def release(self, horizon: int) -> Batch | None:
        """The held bars up to `horizon`, with the opens before them. The loop skips opens that it has seen."""
        if self._first_held() > min(horizon, NEVER - 1):
            return None
        merger = self._empty_merger or self._new_merger()
        merger.released = self.released
        for k, buffer in enumerate(self.buffers):
            if buffer.held:
                merger.add(k, buffer.held)
        batch = merger.take(horizon)
        self.released, self._empty_merger = merger.released, merger
        for buffer in self.buffers:
            buffer.drop(self.released)
            if buffer.held:  # these may yet change, so the merger's copy of them is of no use
                self._empty_merger = None
        return batch

    def _first_held(self) -> int:
        first: int = min(
            [buffer.held["time"].item(0) for buffer in self.buffers if buffer.held], default=NEVER
        )
        return first

    def watch(self) -> bool:
        """Report overdue bars, and give up those that have held a step for too long. Returns whether it did."""
        latest, step, gave_up = max(buffer.latest for buffer in self.buffers), self._first_held(), False
        for buffer in self.buffers:
            if not (buffer.is_busy or buffer.stream.ended):
                self._report_silence(buffer, latest)
                gave_up |= buffer.may_be_skipped and self._give_up(buffer, step, latest)
        return gave_up

    def _report_silence(self, buffer: SourceBuffer, latest: int) -> None:
        seconds = min(self._patience.stale_after, self._patience.wait)
        silent = buffer.heard <= wall.monotonic() - seconds
        overdue_by = max(latest, wall.time_ns() - int(min(seconds, 1e9) * SECOND))
        for which, _, due in _cohorts(buffer, silent):
            if due <= overdue_by:
                self._report_stale(buffer, which)

    def _report_stale(self, buffer: SourceBuffer, which: Flags) -> None:
        if (which := which & (buffer.heard < math.inf)).any():
            buffer.heard[which], last = math.inf, int(buffer.last[which].max())
            since = "yet" if last == LONG_AGO else f"since {format_instant(last)}"
            detail = f"No bar of {buffer.source.names(which)} {since}."
            self._report(StaleFeed, buffer.source.label, int(which.sum()), detail)

    def _give_up(self, buffer: SourceBuffer, step: int, latest: int) -> bool:
        laggards, patience = self._laggards(buffer, step, latest) if step < NEVER else (None, 0.0)
        if laggards is None or not laggards.any():
            self._waiting.pop(buffer, None)
            return False
        reached, now = int(buffer.after[laggards].min()), wall.monotonic()
        if self._waiting.get(buffer, (None,))[0] != reached:
            self._waiting[buffer] = reached, now
        if now - self._waiting[buffer][1] < patience:
            return False
        if not _awaits_own_tick(buffer, step):
            if (first_time := laggards & (buffer.misses == 0)).any():
                self._report_stale(buffer, first_time)
                detail = f"Steps go on without {buffer.source.names(first_time)} from {format_instant(step)}."
                self._report(SkippedFeed, buffer.source.label, int(first_time.sum()), detail)
            buffer.misses[laggards] += 1
        buffer.after[laggards] = max(latest, step) + (not buffer.source.clock.bar)
        return True

    def _laggards(self, buffer: SourceBuffer, step: int, latest: int) -> tuple[Flags, float]:
        """The symbols whose overdue bars hold up `step`, and how long they are waited for."""
        found, patience, now = np.zeros(len(buffer.after), bool), self._patience.grace, wall.time_ns()
        for which, frontier, due in _cohorts(buffer, buffer.after <= step):
            # One missing day may be a holiday, so the next day's bar gets its time.
            in_time = buffer.source.bar >= DAY and due + self._patience.wait * SECOND > now
            given_up = buffer.misses[which].min() > in_time
            if frontier < step and (given_up or due <= max(latest, now)):
                found |= which
                if not (given_up or _awaits_own_tick(buffer, step)):
                    patience = self._patience.wait
        return found, patience


def _cohorts(buffer: SourceBuffer, among: Flags) -> Iterator[tuple[Flags, int, int]]:
    """Symbols that have got equally far, with how far steps may go and when their next bar is due."""
    for after in set(buffer.after[among].tolist()):
        yield among & (buffer.after == after), *buffer.schedule.next_bar(after)


def _awaits_own_tick(buffer: SourceBuffer, step: int) -> bool:
    """Only another tick of the same stamp could change the step."""
    return not buffer.source.bar and int(buffer.after.min()) == step
