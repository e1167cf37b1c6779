"""Rows that only fill a gap in a table, and that nobody could have traded at."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.feeds.base.rows import Rows, previous_values, take


class Filler:
    """Leaves out bars that are flat at the last close, if they have no volume or their market is shut.

    `traded` says which instruments ever have volume, and `on_shut_days` which bars are of a shut day.
    """

    def __init__(
        self,
        instruments: int,
        counts: Counter[str],
        traded: Callable[[], Flags],
        on_shut_days: Callable[[I64], Flags | None] | None,
    ) -> None:
        self._counts = counts
        self._traded = traded
        self._on_shut_days = on_shut_days
        self.last_close = np.full(instruments, np.nan)
        self._last_span = np.full(instruments, np.nan)

    def leave_out(self, rows: Rows, some_idle: bool) -> Rows:
        """`some_idle` says that a row has a volume of 0."""
        has_volume = "high" in rows and "volume" in rows
        instrument, close = rows["instrument"], rows["close"]
        shut = self._on_shut_days(rows["time"]) if self._on_shut_days else None
        idle = (rows["volume"] == 0) & (rows["high"] == rows["low"]) if has_volume and some_idle else None
        if shut is None and (idle is None or not idle.any()):
            self._remember(rows)
            return rows
        before = previous_values(instrument, close, self.last_close)
        filler = np.zeros(len(close), bool)
        if idle is not None and idle.any():
            filler = idle & ~(np.abs(close - before) > 0) & self._traded()[instrument]
            self._counts["filler"] += int(filler.sum())
        spans = _spans(rows)
        spans_before = previous_values(instrument, spans, self._last_span)
        if shut is not None:
            # Filling a table forward repeats the whole of the last bar, and not only its close.
            flat = shut & ~filler & (close == before) & ((spans == 0) | ~(np.abs(spans - spans_before) > 0))
            filler |= flat
            self._counts["shut_flat"] += int(flat.sum())
            self._counts["shut_moving"] += int((shut & ~filler).sum())
        return take(rows, ~filler) if filler.any() else rows

    def _remember(self, rows: Rows) -> None:
        count = len(self.last_close)
        if np.array_equal(rows["instrument"][-count:], np.arange(count)):  # the last step has them all
            rows = take(rows, slice(-count, None))
        self.last_close.put(rows["instrument"], rows["close"])
        if self._on_shut_days and ("high" in rows or "open" in rows):
            self._last_span.put(rows["instrument"], _spans(rows))


def _spans(rows: Rows) -> F64:
    """How far the price moved within each bar."""
    close = rows["close"]
    spans: F64 = rows["high"] - rows["low"] if "high" in rows else close - rows.get("open", close)
    return spans
