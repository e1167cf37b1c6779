"""What a source's first rows settled, held against the rows since. A backtest would have seen them all."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.errors import FxsimError
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.calendar.bar_clock import BarClock
from fxsim.feeds.cells.column_names import VALUES, role_of
from fxsim.feeds.live.source import LiveSource
from fxsim.feeds.prices.store import SAMPLE
from fxsim.feeds.prices.suspicions import Finders, refuse_suspicions
from fxsim.feeds.readers.json_rows import Records
from fxsim.feeds.readers.tables import Block


@dataclass
class _Found:
    head: list[int]  # the first distinct stamps
    latest: int
    unread: list[str] = field(default_factory=list)  # keys of prices that the first rows lacked
    runs_late: bool = False  # a bar has closed after its market
    overlap: int | None = None  # the close of the first bar whose next came apart from it, and began sooner
    jumps: list[str] = field(default_factory=list)  # that look like splits


class Review:
    """A step only leaves its stamps and its block here. They are looked at when a summary is made."""

    def __init__(self, source: LiveSource) -> None:
        self._source, catalog = source, source.catalog
        self._found = _Found(catalog.store.head.tolist(), int(max(piece.last for piece in catalog.pieces)))
        self.stamps: list[I64] = []
        self.block: Block | None = None
        self.finders: Finders | None = None

    def look_at(self, bars: Rows, is_history: bool) -> None:
        """A jump in the history stops the session, as it would a backtest. One that comes live may be real."""
        if self.finders and is_history:
            refuse_suspicions(self._source.label, self.finders, bars)
        elif self.finders and self._source.clock.bar:
            self._found.jumps += map(str, self.finders.splits.jumps(bars))

    def save(self) -> dict[str, Any]:
        self._catch_up()
        return vars(self._found)

    def load(self, saved: dict[str, Any]) -> None:
        self._found = _Found(**saved)

    def _catch_up(self) -> None:
        found, source = self._found, self._source
        if isinstance(self.block, Records):
            lacking = set(VALUES).difference(map(role_of, source.catalog.layout.names))
            unread = (name for name in self.block.other_numbers() if role_of(name) in lacking)
            found.unread = sorted({*found.unread, *unread})
        arrivals, self.stamps, self.block = [each for each in self.stamps if len(each)], [], None
        if not arrivals:
            return
        stamps = np.concatenate(arrivals)
        if source.clock.bar and not source.clock.dating:
            self._find_overlap(stamps, np.cumsum([0, *map(len, arrivals[:-1])]))
        if source.clock.bar and len(found.head) < SAMPLE:
            found.head = np.union1d(found.head, stamps)[:SAMPLE].tolist()
        if source.hours.used and not source.market.round_the_clock:
            found.runs_late |= source.hours.any_late(np.unique(stamps), source.clock.closes)

    def _find_overlap(self, stamps: I64, starts: I64) -> None:
        found, clock = self._found, self._source.clock
        latest = np.maximum.accumulate(np.append(found.latest, np.maximum.reduceat(stamps, starts)))
        before, after = latest[:-1], np.minimum.reduceat(stamps, starts)
        overlaps = (after > before) & (clock.opens(after) < (closes := clock.closes(before)))
        found.latest = int(latest[-1])
        if found.overlap is None and overlaps.any():
            found.overlap = int(closes[overlaps.argmax()])

    def departures(self) -> Iterator[str]:
        self._catch_up()
        found, source = self._found, self._source
        for jump in found.jumps:
            yield f"{jump}. It was booked as a real move. If it is a split, start again with `splits`."
        if found.unread:
            yield (
                f"later rows have {', '.join(found.unread)}, which the first lacked, so that is not read. "
                "Start again with a first row that has every key."
            )
        if (filled := source.traded & np.isin(np.arange(len(source.traded)), source.flat_untraded)).any():
            yield (
                f"flat bars of {source.names(filled)} from before the first with volume were taken, where a "
                "backtest leaves them out as filler. Leave them out of the feed."
            )
        if found.overlap is not None:
            yield (
                f"the bar that closes at {format_instant(found.overlap)} overlaps the next, which came too late "
                "to shorten it. Send bars that are all of one length, such as 30 minutes."
            )
        if len(found.head) > len(source.catalog.store.head):
            yield from self._of_clock(np.array(found.head))
        if source.hours.used:
            yield from self._of_hours()

    def _of_clock(self, head: I64) -> Iterator[str]:
        clock = self._source.clock
        try:
            better = self._source.timing_with(head).clock
        except FxsimError as error:
            yield f"a file of these rows would be refused: {error}"
            return
        for verb, ours, theirs in (
            ("close", clock.closes(head), better.closes(head)),
            ("open", clock.opens(head), better.opens(head)),
        ):
            if (differs := ours != theirs).any():
                at = differs.argmax()
                yield (
                    f"the first rows were too few to show how bars are timed. One was taken to {verb} at "
                    f"{format_instant(ours[at])}, and later rows show {format_instant(theirs[at])}. "
                    f"Start again with {_cure(clock, better)}."
                )
                return

    def _of_hours(self) -> Iterator[str]:
        hours, late = self._source.hours, self._found.runs_late
        if late and not hours.runs_late:
            yield (
                "dated weights or resampled bars were known at the market's close, and bars have come after it. "
                'Start again with hours = "extended".'
            )
        elif hours.notes and not late:  # which say that it was assumed
            yield (
                "dated weights or resampled bars waited past the market's close, and no bar has come after it. "
                'Start again with hours = "regular".'
            )


def _cure(clock: BarClock, better: BarClock) -> str:
    if clock.regular_hours != better.regular_hours:
        return f'hours = "{"regular" if better.regular_hours else "extended"}"'
    if clock.stamp != better.stamp:
        return f'stamp = "{better.stamp}"'
    return "ten bars or more of history before the first live one"
