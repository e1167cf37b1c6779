"""Gaps in a source's bars. These are pointed out and never repaired."""

from typing import Any

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.durations import DAY, LONG_AGO, MINUTE
from fxsim.feeds.base.rows import Rows, previous_values
from fxsim.feeds.calendar.markets import Market

SHORTEST_GAP = 30 * MINUTE
HOLIDAYS = 2  # sessions in a row that a five-day market without a calendar may miss without remark
SHOWN = 10


class Gaps:
    """Counts the stretches of open market that have no bars, and keeps the longest."""

    def __init__(self, symbols: list[str], market: Market, bar: int) -> None:
        self._symbols = symbols
        self._market = market
        self._bar = bar
        self._last_time = np.full(len(symbols), LONG_AGO)
        self.count = 0
        self.longest: list[dict[str, Any]] = []

    def add(self, bars: Rows) -> None:
        instrument, after = bars["instrument"], bars["time"]
        before = previous_values(instrument, after, self._last_time)
        rows = np.flatnonzero((before > LONG_AGO) & (after - self._bar - SHORTEST_GAP >= before))
        rows = rows[self._are_gaps(before[rows], after[rows])]
        self.count += len(rows)
        for row in rows[np.argsort(before[rows] - after[rows], kind="stable")[:SHOWN]]:
            gap = {"symbol": self._symbols[instrument[row]], "from": int(before[row]), "to": int(after[row])}
            self.longest.append(gap)
        self.longest = sorted(self.longest, key=lambda gap: gap["from"] - gap["to"])[:SHOWN]

    def _are_gaps(self, before: I64, after: I64) -> Flags:
        market, session = self._market, self._market.close - self._market.open
        if self._bar > DAY:
            return after - before > 1.5 * self._bar
        if self._bar == DAY and market.holidays:
            return market.sessions_after(before) < market.days_after(after - 1)
        missed = market.open_time(before, after) - min(self._bar, session)
        are_gaps = missed >= max(min(self._bar, session), SHORTEST_GAP)
        if not (market.seven_day or market.holidays) and (self._bar == DAY or not market.round_the_clock):
            same_day = market.days_after(before - 1) == market.days_after(after - 1)
            are_gaps &= same_day | (missed > HOLIDAYS * session)
        return are_gaps
