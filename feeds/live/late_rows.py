"""Rows that belong to the past: telling the repeated from the late, and leaving both out."""

from typing import Protocol

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.durations import LONG_AGO, format_instant
from fxsim.feeds.base.rows import Rows, concat, size, take
from fxsim.feeds.live.events import FeedEvent, LateRow, PastChangedError, RepeatedRow, Report
from fxsim.feeds.live.source import LiveSource


class Archive(Protocol):
    """What a session keeps of one source."""

    def bars(self, first: int, last: int) -> Rows:
        """The time, instrument and close of those that were stepped between two instants."""

    def keep(self, first: int, last: int, hashes: I64) -> None:
        """For rows that went into longer bars, which do not show them."""

    def hashes(self, first: int, last: int) -> I64:
        """Those that were kept for rows between two instants, among others."""


class Progress(Protocol):
    last: I64  # the time of each symbol's latest row
    latest: int
    held: Rows


class OldRows:
    def __init__(self, source: LiveSource, archive: Archive, report: Report) -> None:
        self._source, self._archive, self._report = source, archive, report
        self._went_back_from = LONG_AGO  # the source's latest time when it last gave an earlier row

    def note(self, rows: Rows) -> None:
        """These have been taken."""
        if self._source.resampled:
            self._archive.keep(*_span(rows), _hashes(rows))

    def leave_out(self, rows: Rows, buffer: Progress, released: int, again: bool) -> Rows:
        """`again` says that the rows are from a file that was replaced, whose earlier rows are expected."""
        time = rows["time"]
        if time.item(0) > max(buffer.latest, released) and rows.get("open_time", time).item(0) >= released:
            return rows
        if (old := self._marked(rows, buffer, released)).any():
            self._judge(take(rows, old), buffer, again)
            rows = take(rows, ~old)
        if "open_time" in rows and (opened := rows["open_time"] < released).any():
            self._tell(
                LateRow, take(rows, opened), "came after its open had passed, so only its close counts"
            )
        return rows

    def _marked(self, rows: Rows, buffer: Progress, released: int) -> Flags:
        resampler, time, last = self._source.resampler, rows["time"], buffer.last[rows["instrument"]]
        old = time <= last if self._source.clock.bar else self._old_ticks(rows, last, buffer)
        if self._source.clock.bar and not resampler and old.any():
            # One that is only out of order can still be put in its place.
            old &= np.isin(_keys(rows), _keys(buffer.held)) if buffer.held else False
        passed: Flags = (resampler.spans(time)[1] if resampler else time) <= released
        return old | passed

    def _old_ticks(self, rows: Rows, last: I64, buffer: Progress) -> Flags:
        """Two trades may be exactly alike. One is a repeat only if the source is going over its past."""
        old, tied = rows["time"] < last, rows["time"] == last
        if old.any():
            self._went_back_from = buffer.latest
        if self._went_back_from == buffer.latest and tied.any():
            old[tied] = self._were_taken(take(rows, tied), buffer)
        return old

    def _were_taken(self, rows: Rows, buffer: Progress) -> Flags:
        if self._source.resampled:
            return np.isin(_hashes(rows), self._archive.hashes(*_span(rows)))
        return np.isin(_hashes(rows), _hashes(self._bars_beside(rows, buffer)))

    def _bars_beside(self, rows: Rows, buffer: Progress) -> Rows:
        return concat([self._archive.bars(*_span(rows)), *filter(None, [buffer.held])])

    def _judge(self, rows: Rows, buffer: Progress, again: bool) -> None:
        same = self._were_taken(rows, buffer)
        if same.any() and not again:
            self._tell(RepeatedRow, take(rows, same), "had been taken already")
        if same.all():
            return
        rows = take(rows, ~same)
        if again and not self._source.resampled:
            changed = np.isin(_keys(rows), _keys(self._bars_beside(rows, buffer)))
            if changed.any():
                bar = self._name(take(rows, changed))
                raise PastChangedError(
                    f"Past data changed: {self._source.label} now has another close for {bar}."
                )
        self._tell(LateRow, rows, "came after its step, or disagrees with an earlier row")

    def _tell(self, kind: type[FeedEvent], rows: Rows, what: str) -> None:
        others = f", and so with {size(rows) - 1:,} more" if size(rows) > 1 else ""
        self._report(kind, self._source.label, size(rows), f"{self._name(rows)} {what}{others}.")

    def _name(self, rows: Rows) -> str:
        return f"{self._source.symbols[rows['instrument'][0]]} at {format_instant(rows['time'][0])}"


def _span(rows: Rows) -> tuple[int, int]:
    return int(rows["time"][0]), int(rows["time"][-1])


def _keys(rows: Rows) -> I64:
    """A hash of each row's time and instrument. It wraps round."""
    keys: I64 = rows["time"] + rows["instrument"].astype(np.int64) * 0x1E37_79B9_7F4A_7C15
    return keys


def _hashes(rows: Rows) -> I64:
    """Of the close too. Journals keep these, so the formula is part of their format."""
    return _keys(rows) * 0x2545_F491_4F6C_DD1D + rows["close"].view(np.int64)
