"""All of a run's bars and market events, in memory."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.io.batch import MARKET_EVENTS, SIDED_RANGES, Batch, Columns, no_closes, no_rows
from fxsim.engine.loop import codes


class HeldBars:
    def __init__(self, batches: Iterable[Batch]) -> None:
        self.closes, self._events = no_closes(), no_rows(MARKET_EVENTS)
        self.last_close = LONG_AGO
        self.extend(batches)

    def __len__(self) -> int:
        return len(self.closes["time"])

    def extend(self, batches: Iterable[Batch]) -> None:
        """Add what these batches have after the last close."""
        closes, events = [self.closes], [self._events]
        for batch in filter(None, batches):
            closes.append(_after(batch.closes, self.last_close))
            events.append(_after(batch.market_events, self.last_close))
            self.last_close = max(self.last_close, int(batch.closes["time"][-1]))
        self.closes, self._events = _joined(closes), _joined(events)
        for name in ("_by_instrument", "_by_slot"):
            vars(self).pop(name, None)

    def rows_of(self, instrument: int) -> I64:
        """The positions of its bars among `closes`."""
        return self._by_instrument.find(instrument)

    def events(self, kind: int, slot: int) -> tuple[I64, F64]:
        """The times and values of one series slot's rows, or of one instrument's corporate actions."""
        rows = self._by_slot.find(slot)
        rows = rows[self._events["kind"][rows] == kind]
        return self._events["time"][rows], self._events["value"][rows]

    def series_at(self, slot: int, times: I64) -> F64:
        """A series slot's latest value at each instant, or NaN."""
        known, values = self.events(codes.SERIES, slot)
        return np.append(np.nan, values)[known.searchsorted(times, "right")]

    def book_days(self, times: I64) -> tuple[I64, I64]:
        """The book's day at each close, and the first day from that one on which a market is open."""
        ends = np.flatnonzero(self._events["kind"] == codes.DAY_END)
        latest = ends[self._events["time"][ends].searchsorted(times) - 1]
        days = self._events["slot"][latest]
        return days, days + self._events["value"][latest].astype(np.int64)

    @cached_property
    def _by_instrument(self) -> "_Groups":
        return _Groups(self.closes["instrument"].astype(np.int64))

    @cached_property
    def _by_slot(self) -> "_Groups":
        return _Groups(self._events["slot"])


class _Groups:
    """Finds the positions of a key, in order, without a pass over all the keys."""

    def __init__(self, keys: I64) -> None:
        self._order = keys.argsort(kind="stable")
        self._sorted = keys[self._order]

    def find(self, key: int) -> I64:
        first, last = self._sorted.searchsorted([key, key + 1])
        return self._order[first:last]


def _after(columns: Columns, instant: int) -> Columns:
    first = columns["time"].searchsorted(instant, "right")
    return {name: each[first:] for name, each in columns.items() if name not in SIDED_RANGES}


def _joined(parts: list[Columns]) -> Columns:
    parts = [each for each in parts if len(each["time"])] or parts
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
