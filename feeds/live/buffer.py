"""One live source's bars, from their arrival until their step."""

import time as wall
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.feeds.base.rows import Rows, changes, combine, concat, in_order, size, take
from fxsim.feeds.live.assumption_check import Review
from fxsim.feeds.live.events import MalformedRow, RepeatedRow, Report
from fxsim.feeds.live.late_rows import Archive, OldRows
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.live.schedule import Schedule
from fxsim.feeds.live.source import LiveSource
from fxsim.feeds.live.unfinished import Unfinished, written_at
from fxsim.feeds.readers.json_rows import Complain
from fxsim.feeds.readers.tables import Block


def ignore(reason: str) -> None:
    """Stands in for a complaint that is made at another time."""


@dataclass
class Arrival:
    reader: LiveReader
    block: Block
    name: str = ""  # the symbol of rows that give none
    again: bool = False  # a file that was replaced, whose earlier rows are expected
    written: int = NEVER  # when its file was; a bar that closes later is unfinished


class Stream(Protocol):
    ended: bool
    is_essential: bool  # the session goes no further than this stream has, so that it can be resumed

    def arrivals(self, complain: Complain) -> Iterator[Arrival]:
        """What has come since the last call, or a good part of it."""

    def position(self) -> Any:
        """As JSON, for a later process to go on from."""


class SourceBuffer:
    may_be_skipped = True  # once it has held a step for too long
    may_be_unfinished = True  # or else its rows are of closed bars, whatever this machine's clock says

    def __init__(
        self, source: LiveSource, stream: Stream, report: Report, archive: Archive, history: bool
    ) -> None:
        self.source, self.stream, self.schedule = source, stream, Schedule(source, source.resampler)
        self.review = Review(source)
        self._report, self._old = report, OldRows(source, archive, report)
        count = len(source.symbols)
        self.held: Rows = {}
        self.last = np.full(count, LONG_AGO)  # the time of each symbol's latest row
        self.after = np.full(count, LONG_AGO)  # all of its rows up to then are in, or given up for lost
        self.misses = np.zeros(count, np.int64)  # times running that it was given up
        self.latest, self.heard_at = LONG_AGO, 0.0
        self.heard = np.full(count, wall.monotonic())  # infinite once its silence has been reported
        self.is_busy = False  # there may be more to read right now
        self._in_history = history
        self._history: Iterator[Rows] | None = None
        self._group, self._history_ends = source.groups()
        self._is_one_stream = not self._group.any()
        self.unfinished = Unfinished(source.clock.bar if self.may_be_unfinished else 0, self._group)

    def frontier(self) -> int:
        """The latest instant that can be stepped without hearing more from this source."""
        return self.schedule.next_bar(self.after.item(self.after.argmin()))[0]

    def read(self, released: int) -> None:
        self.is_busy = self._in_history
        if self._in_history:
            self._read_history()
            return
        for arrival in self.stream.arrivals(self._complain):
            self.is_busy = True
            self._take(arrival, released)
        if bars := self.unfinished.finished(self.stream.ended):
            self.is_busy = True
            self._accept(new := self._old.leave_out(bars, self, released, again=False))
            self.source.filler.last_close[new["instrument"]] = new["close"]
        if self.stream.ended and not self.stream.is_essential:
            self.expect_no_more()

    def expect_no_more(self) -> None:
        self.after[:] = NEVER

    def _take(self, arrival: Arrival, released: int) -> None:
        source, reader, counts = self.source, arrival.reader, self.source.counts
        blank, twice = counts.get("missing_close", 0), counts.get("duplicate", 0)
        for parsed in reader.readable(arrival.block, self._complain):
            self.review.block = arrival.block
            self.review.stamps.append(parsed.rows["stamp"])
            if not (rows := source.timed(reader, parsed, arrival.name)):
                continue
            rows = self.unfinished.latest_versions(rows)
            for sound, bars in source.checked(rows, self.latest, self._complain):
                if size(bars):
                    if size(new := self.unfinished.pass_on(bars, arrival.written, self.last)):
                        self._accept(new := self._old.leave_out(new, self, released, arrival.again))
                    if new is not bars:
                        source.remember_only(new)
                if size(bars) < size(sound):
                    passed = self.unfinished.without_waiting(sound, arrival.written)
                    self._pass_over(passed, wide=bool(reader.layout.matrices))
        if arrival.again:
            return
        if (blank := counts.get("missing_close", 0) - blank) and not reader.layout.matrices:
            self._report(MalformedRow, source.label, blank, "The close is missing.")
        if twice := counts.get("duplicate", 0) - twice:
            self._report(RepeatedRow, source.label, twice, "The same row came twice.")

    def read_again(self, released: int) -> Rows:
        """Start afresh on a stream that has been rewound. Returns its bars as they now are, those taken included."""
        source, counted, parts = self.source, self.source.counts.copy(), []
        source.filler.last_close[:] = np.nan
        self.held, self.unfinished.rows, self._in_history = {}, {}, False
        while arrivals := list(self._checked_arrivals()):
            parts += arrivals
        source.counts.subtract(source.counts - counted)
        if not parts:
            return {}
        rows = in_order(concat(parts))
        is_first = changes(rows["time"], rows["instrument"])
        rows = take(rows, np.roll(is_first, -1) if self.unfinished.sends_updates else is_first)
        written, resampler = rows.pop("written"), source.resampler
        is_past = (resampler.spans(rows["time"])[1] if resampler else rows["time"]) <= released
        past = take(rows, is_past)
        self.last[:] = np.minimum(self.last, released)
        self.after[:] = np.minimum(self.after, released)
        self.latest = int(self.last.max())
        source.filler.last_close[past["instrument"]] = past["close"]
        if self.review.finders:
            self.review.finders.splits.go_on_from(self.last, source.filler.last_close)
        if size(past):
            self._old.note(past)
        if not is_past.all():
            self._accept(new := self.unfinished.pass_on(take(rows, ~is_past), written[~is_past], self.last))
            source.filler.last_close[new["instrument"]] = new["close"]
        return combine(in_order(resampler.placed(rows))) if resampler else rows

    def _checked_arrivals(self) -> Iterator[Rows]:
        """Bad rows are passed over, since they were reported when they first came."""
        source = self.source
        for arrival in self.stream.arrivals(ignore):
            for parsed in arrival.reader.readable(arrival.block, ignore):
                if rows := source.timed(arrival.reader, parsed, arrival.name):
                    for _, bars in source.checked(self.unfinished.latest_versions(rows), self.latest, ignore):
                        yield bars | {"written": np.full(size(bars), arrival.written)}

    def _read_history(self) -> None:
        self._history = self._history or self._closed_history()
        if (rows := next(self._history, None)) is None:
            self._in_history = False
        elif size(rows := take(rows, rows["time"] > self.latest)):
            self._accept(rows)
            self.source.filler.last_close[rows["instrument"]] = rows["close"]
            goes_on = self._history_ends >= self.latest
            self.after[goes_on] = np.maximum(self.after[goes_on], self._openings(rows)[-1])

    def _closed_history(self) -> Iterator[Rows]:
        written = written_at(self.source)
        for rows in filter(size, self.source.history()):
            yield self.unfinished.pass_on(rows, written[rows["instrument"]], self.last)

    def _pass_over(self, rows: Rows, wide: bool) -> None:
        """Filler, and a wide row's empty cell, say that a symbol has no bar then. Nothing need wait for one."""
        if not wide and "close" in rows:
            rows = take(rows, ~np.isnan(rows["close"]))
        np.maximum.at(self.after, rows["instrument"], rows["time"])
        self.heard[rows["instrument"]] = wall.monotonic()

    def _complain(self, reason: str) -> None:
        self._report(MalformedRow, self.source.label, 1, reason)

    def _accept(self, rows: Rows) -> None:
        if not size(rows):
            return
        time, instrument = rows["time"], rows["instrument"].astype(np.intp)
        self.schedule.observe(rows)
        self.review.look_at(rows, self._in_history)
        self.last.put(instrument, np.maximum(self.last.take(instrument), time))  # the last of each stays
        self.misses.put(instrument, 0)
        self.heard.put(instrument, wall.monotonic())
        self.latest, self.heard_at = max(self.latest, time.item(-1)), wall.time()
        # A stream is in time order, so a row says that none is to come from before its bar.
        if self._is_one_stream:
            reached: Any = self._openings(rows)[-1]
        else:
            reached = np.full(len(self.after), LONG_AGO)
            np.maximum.at(reached, self._group[instrument], self._openings(rows))
            reached = reached[self._group]
        self.after = np.maximum(np.maximum(self.after, self.last), reached)
        self._old.note(rows)
        self._hold(rows)

    def _hold(self, rows: Rows) -> None:
        resampler = self.source.resampler
        bars = resampler.placed(rows) if resampler else dict(rows)
        bars.pop("stamp", None)
        if self.held or resampler:
            bars = in_order(concat([self.held, bars]) if self.held else bars)
            bars = combine(bars) if resampler or not self.source.clock.bar else bars
        self.held = bars if size(bars) else {}

    def _openings(self, rows: Rows) -> I64:
        return rows["open_time"] if "open_time" in rows else rows["time"] - self.source.clock.bar

    def drop(self, released: int) -> None:
        if self.held and self.held["time"].item(-1) > released:
            self.held = take(self.held, slice(self.held["time"].searchsorted(released, "right"), None))
        else:
            self.held = {}

    def save(self) -> tuple[dict[str, Any], Rows]:
        facts = {
            "in_history": self._in_history,
            "keeps_hours": self.schedule.keeps_hours,
            "counts": self.source.counts,
            "stream": self.stream.position(),
            "flat_untraded": self.source.flat_untraded,
            "sends_updates": self.unfinished.sends_updates,
        }
        return facts, self._arrays()

    def load(self, facts: dict[str, Any], arrays: Rows, held: Rows, unfinished: Rows) -> None:
        self._in_history, self.schedule.keeps_hours = facts["in_history"], facts["keeps_hours"]
        self.held, self.source.flat_untraded = held, facts.get("flat_untraded", [])
        self.unfinished.rows, self.unfinished.sends_updates = unfinished, facts.get("sends_updates", False)
        if not self._in_history:  # or else the history is counted again
            self.source.counts.update(facts["counts"])
        for name, array in self._arrays().items():
            array[:] = arrays[name]
        self.latest = int(self.last.max())
        self.after = np.where(self.after == NEVER, self.last, self.after)  # a stream that ended may go on

    def _arrays(self) -> Rows:
        own = {"last": self.last, "after": self.after, "misses": self.misses}
        return own | {"traded": self.source.traded, "close": self.source.filler.last_close}
