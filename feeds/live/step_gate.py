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
from fxsim.feeds.live.buffer import Lane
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
        self, lanes: Sequence[Lane], patience: Patience, report: Report, new_merger: Callable[[], Merger]
    ) -> None:
        self.lanes, self._patience, self._report = lanes, patience, report
        self._new_merger = new_merger
        self._empty_merger: Merger | None = None
        self.released = LONG_AGO
        self._waiting: dict[Lane, tuple[int, float]] = {}  # how far each laggard had got, and since when

    def read(self) -> bool:
        """Returns whether anything came."""
        came = False
        for lane in self.lanes:
            if lane.held and size(lane.held) > MOST_HELD and lane.frontier() > self.horizon():
                lane.is_busy = True
            else:
                lane.read(self.released)
                came |= lane.is_busy
        return came

    def horizon(self) -> int:
        return min(map(Lane.frontier, self.lanes))

    def release(self, horizon: int) -> Batch | None:
        """The held bars up to `horizon`, with the opens before them. The loop skips opens that it has seen."""
        if self._first_held() > min(horizon, NEVER - 1):
            return None
        merger = self._empty_merger or self._new_merger()
        merger.released = self.released
        for k, lane in enumerate(self.lanes):
            if lane.held:
                merger.add(k, lane.held)
        batch = merger.take(horizon)
        self.released, self._empty_merger = merger.released, merger
        for lane in self.lanes:
            lane.drop(self.released)
            if lane.held:  # these may yet change, so the merger's copy of them is of no use
                self._empty_merger = None
        return batch

    def _first_held(self) -> int:
        first: int = min([lane.held["time"].item(0) for lane in self.lanes if lane.held], default=NEVER)
        return first

    def watch(self) -> bool:
        """Report overdue bars, and give up those that have held a step for too long. Returns whether it did."""
        latest, step, gave_up = max(lane.latest for lane in self.lanes), self._first_held(), False
        for lane in self.lanes:
            if not (lane.is_busy or lane.stream.ended):
                self._report_silence(lane, latest)
                gave_up |= self._give_up(lane, step, latest)
        return gave_up

    def _report_silence(self, lane: Lane, latest: int) -> None:
        seconds = min(self._patience.stale_after, self._patience.wait)
        silent = lane.heard <= wall.monotonic() - seconds
        overdue_by = max(latest, wall.time_ns() - int(min(seconds, 1e9) * SECOND))
        for which, _, due in _cohorts(lane, silent):
            if due <= overdue_by:
                self._report_stale(lane, which)

    def _report_stale(self, lane: Lane, which: Flags) -> None:
        if (which := which & (lane.heard < math.inf)).any():
            lane.heard[which], last = math.inf, int(lane.last[which].max())
            since = "yet" if last == LONG_AGO else f"since {format_instant(last)}"
            self._report(
                StaleFeed,
                lane.source.label,
                int(which.sum()),
                f"No bar of {lane.source.names(which)} {since}.",
            )

    def _give_up(self, lane: Lane, step: int, latest: int) -> bool:
        laggards, patience = self._laggards(lane, step, latest) if step < NEVER else (None, 0.0)
        if laggards is None or not laggards.any():
            self._waiting.pop(lane, None)
            return False
        reached, now = int(lane.after[laggards].min()), wall.monotonic()
        if self._waiting.get(lane, (None,))[0] != reached:
            self._waiting[lane] = reached, now
        if now - self._waiting[lane][1] < patience:
            return False
        if not _awaits_own_tick(lane, step):
            if (first_time := laggards & (lane.misses == 0)).any():
                self._report_stale(lane, first_time)
                detail = f"Steps go on without {lane.source.names(first_time)} from {format_instant(step)}."
                self._report(SkippedFeed, lane.source.label, int(first_time.sum()), detail)
            lane.misses[laggards] += 1
        lane.after[laggards] = max(latest, step) + (not lane.source.clock.bar)
        return True

    def _laggards(self, lane: Lane, step: int, latest: int) -> tuple[Flags, float]:
        """The symbols whose overdue bars hold up `step`, and how long they are waited for."""
        found, patience, now = np.zeros(len(lane.after), bool), self._patience.grace, wall.time_ns()
        for which, frontier, due in _cohorts(lane, lane.after <= step):
            # One missing day may be a holiday, so the next day's bar gets its time.
            in_time = lane.source.bar >= DAY and due + self._patience.wait * SECOND > now
            given_up = lane.misses[which].min() > in_time
            if frontier < step and (given_up or due <= max(latest, now)):
                found |= which
                if not (given_up or _awaits_own_tick(lane, step)):
                    patience = self._patience.wait
        return found, patience


def _cohorts(lane: Lane, among: Flags) -> Iterator[tuple[Flags, int, int]]:
    """Symbols that have got equally far, with how far steps may go and when their next bar is due."""
    for after in set(lane.after[among].tolist()):
        yield among & (lane.after == after), *lane.schedule.next_bar(after)


def _awaits_own_tick(lane: Lane, step: int) -> bool:
    """Only another tick of the same stamp could change the step."""
    return not lane.source.bar and int(lane.after.min()) == step
