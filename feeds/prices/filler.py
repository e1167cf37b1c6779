"""Rows that only fill a gap in a table, and that nobody could have traded at."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.feeds.base.rows import Rows, previous_values, take

WhichBars = Callable[[I64], Flags | None]  # marks some of the bars that close at these instants, or none


class Filler:
    """Leaves out bars that are flat at the last close, if they have no volume or their market is shut.

    `traded` says which instruments ever have volume.
    """

    def __init__(
        self,
        instruments: int,
        counts: Counter[str],
        traded: Callable[[], Flags],
        on_shut_days: WhichBars | None,
        out_of_hours: WhichBars | None,
    ) -> None:
        self._counts = counts
        self._traded = traded
        self._on_shut_days = on_shut_days
        self._out_of_hours = out_of_hours
        self.last_close, self._last_span, self._last_volume = np.full((3, instruments), np.nan)

    def leave_out(self, rows: Rows, some_idle: bool) -> Rows:
        """`some_idle` says that a row has a volume of 0."""
        instrument, close = rows["instrument"], rows["close"]
        shut = self._on_shut_days(rows["time"]) if self._on_shut_days else None
        outside = self._out_of_hours(rows["time"]) if self._out_of_hours else None
        idle = (rows["volume"] == 0) & (rows["high"] == rows["low"]) if some_idle and "high" in rows else None
        if shut is None and outside is None and (idle is None or not idle.any()):
            self._remember(rows)
            return rows
        before = previous_values(instrument, close, self.last_close)
        filler = np.zeros(len(close), bool)
        if idle is not None and idle.any():
            filler = idle & ~(np.abs(close - before) > 0) & self._traded()[instrument]
            self._counts["filler"] += int(filler.sum())
        # Filling a table forward repeats the whole of the last bar, and not only its close.
        flat = ~filler & (close == before) & _is_nothing_new(instrument, _spans(rows), self._last_span)
        closed = np.zeros(len(close), bool) if outside is None else outside
        if self._out_of_hours and "volume" in rows:  # extended hours have trades at the last price
            closed &= _is_nothing_new(instrument, rows["volume"], self._last_volume)
        if shut is not None:
            closed |= shut
            self._counts["shut_moving"] += int((shut & ~filler & ~flat).sum())
        self._counts["shut_flat"] += int((flat & closed).sum())
        filler |= flat & closed
        return take(rows, ~filler) if filler.any() else rows

    def _remember(self, rows: Rows) -> None:
        count = len(self.last_close)
        if np.array_equal(rows["instrument"][-count:], np.arange(count)):  # the last step has them all
            rows = take(rows, slice(-count, None))
        self.last_close.put(rows["instrument"], rows["close"])
        if self._on_shut_days and ("high" in rows or "open" in rows):
            self._last_span.put(rows["instrument"], _spans(rows))
        if self._out_of_hours and "volume" in rows:
            self._last_volume.put(rows["instrument"], rows["volume"])


def _is_nothing_new(instrument: U32, values: F64, last: F64) -> Flags:
    """Whether each value is 0 or repeats its instrument's last."""
    same: Flags = (values == 0) | ~(np.abs(values - previous_values(instrument, values, last)) > 0)
    return same


def _spans(rows: Rows) -> F64:
    """How far the price moved within each bar."""
    close = rows["close"]
    spans: F64 = rows["high"] - rows["low"] if "high" in rows else close - rows.get("open", close)
    return spans
