"""Gaps, and jumps that look like unadjusted splits. These are pointed out and never repaired."""

from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, MINUTE
from fxsim.feeds.base.rows import Rows, previous_of
from fxsim.feeds.calendar.markets import Market

SHORTEST_GAP = 30 * MINUTE
HOLIDAYS = 2  # trading days in a row that a five-day market may miss without remark
SHOWN = 10
_SPLITS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])


class Oddities:
    """Counts them all, and keeps the longest gaps and the first jumps."""

    def __init__(self, symbols: list[str], market: Market, bar: int) -> None:
        self._symbols, self._market, self._bar = symbols, market, bar
        self._last_time, self._last_close = np.zeros(len(symbols), np.int64), np.full(len(symbols), np.nan)
        self.gap_count = self.split_count = 0
        self.gaps: list[dict[str, Any]] = []
        self.splits: list[dict[str, Any]] = []

    def add(self, bars: Rows) -> None:
        instrument, time, close = bars["instrument"], bars["time"], bars["close"]
        previous = previous_of(instrument)
        time_before = np.where(previous >= 0, time[previous], self._last_time[instrument])
        close_before = np.where(previous >= 0, close[previous], self._last_close[instrument])
        self._last_time[instrument], self._last_close[instrument] = time, close
        rows = np.flatnonzero((time - time_before >= self._bar + SHORTEST_GAP) & ~np.isnan(close_before))
        self._add_gaps(instrument[rows], time_before[rows], time[rows])
        if self._market.name != "fx" and not self._market.seven_day and self._market.priced is None:
            self._add_splits(bars, close_before)

    def _add_gaps(self, instrument: Any, before: I64, after: I64) -> None:
        market = self._market
        session = market.close - market.open
        if self._bar > DAY:
            is_gap = after - before > 1.5 * self._bar
        else:
            missed = market.open_time(before, after) - min(self._bar, session)
            is_gap = missed >= max(min(self._bar, session), SHORTEST_GAP)
            if not market.seven_day and (self._bar == DAY or not market.round_the_clock):
                same_day = market.days_after(before - 1) == market.days_after(after - 1)
                is_gap &= same_day | (missed > HOLIDAYS * session)
        self.gap_count += int(is_gap.sum())
        rows = np.flatnonzero(is_gap)
        for row in rows[np.argsort((before - after)[rows], kind="stable")[:SHOWN]]:
            gap = {"symbol": self._symbols[instrument[row]], "from": int(before[row]), "to": int(after[row])}
            self.gaps.append(gap)
        self.gaps = sorted(self.gaps, key=lambda gap: gap["from"] - gap["to"])[:SHOWN]

    def _add_splits(self, bars: Rows, before: F64) -> None:
        after = bars.get("open", bars["close"])
        jump = np.maximum(before / after, after / before)
        for row in np.flatnonzero(jump > 1.45):
            ratio = _SPLITS[np.abs(jump[row] / _SPLITS - 1).argmin()]
            if abs(jump[row] / ratio - 1) < (0.07 if ratio >= 2 else 0.015):
                self.split_count += 1
                sides = ("3", "2") if ratio == 1.5 else (f"{ratio:g}", "1")
                split = {
                    "symbol": self._symbols[bars["instrument"][row]],
                    "time": int(bars["time"][row]),
                    "before": float(before[row]),
                    "after": float(after[row]),
                    "ratio": " for ".join(sides if after[row] < before[row] else sides[::-1]),
                }
                self.splits = [*self.splits, split][:SHOWN]
