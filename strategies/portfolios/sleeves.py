"""Risk-based portfolios of instruments."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import DAY, Bar, Feature, Sleeve, compiled, in_universe, lagged
from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import LONG_AGO, WEEK, longest_gap
from fxsim.engine.loop.calendar import week_of
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.strategies.liveness import Duration
from fxsim.strategies.portfolios.covariance import deviation
from fxsim.strategies.portfolios.rules import ByHierarchy, ByMinVariance, ByRiskParity, RiskBased


class OverInstruments(RiskBased, Sleeve):
    """Keeps its instruments' returns lined up by the book's days. One whose market is shut returns 0 that day."""

    stale: Duration = "5d"
    rebalance: Rebalance = "month"
    _period: int = LONG_AGO  # the latest day or, on longer bars, week or month
    _column: int = 0  # that period's, in `past`

    past: F64  # a ring of returns, with a row for each instrument
    known: I64  # how many of them follow its first price
    price: F64  # its latest, in the account's currency if it is foreign
    close: F64
    moved_at: I64  # when its close last changed
    is_foreign: Flags  # its whole value moves with an exchange rate

    def features(self) -> dict[str, Feature]:
        first = lagged(self._marks())
        return {
            "counts": in_universe(self.stale),
            "warm": first.on("1d") if self.scope.bar < DAY else first,  # tells a validation when to start
        }

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.length = self.scope.bar
        self.patience = longest_gap(max(each.bar for each in self.scope.instruments))
        is_foreign = [
            each.currency != self.scope.currency and not each.hedged for each in self.scope.instruments
        ]
        return {
            **super().arrays(n),
            "past": np.zeros((n, self._marks())),
            "known": np.zeros(n, np.int64),
            "price": np.full(n, np.nan),
            "close": np.full(n, np.nan),
            "moved_at": np.full(n, LONG_AGO),
            "is_foreign": np.array(is_foreign),
        }

    def on_bar(self, bar: Bar) -> None:
        self._take_returns(bar)
        if bar.rebalancing:
            volatility = np.zeros(bar.n)
            for i in range(bar.n):
                if self.known[i] >= self.past.shape[1] and bar.counts[i] > 0.0:
                    volatility[i] = deviation(self.past[i])
            self._set_weights(bar.target, self.past, volatility, bar.trading)

    def rescale(self, i: int, factor: float) -> None:
        self.price[i] *= factor
        self.close[i] *= factor

    def _take_returns(self, bar: Bar) -> None:
        period = bar.day if self.length < WEEK else week_of(bar.day) if self.length < 4 * WEEK else bar.month
        if period != self._period:
            self._period = period
            self._column = (self._column + 1) % self.past.shape[1]
            for i in range(bar.n):
                self.past[i, self._column] = 0.0
                self.known[i] += not math.isnan(self.price[i])
        for i in range(bar.n):
            if bar.fresh[i]:
                price = bar.unit_value(i) if self.is_foreign[i] else bar.close[i]
                # Prices that were filled forward are a gap too, or they would pass for low risk.
                is_unbroken = bar.time - self.patience <= self.moved_at[i]
                if bar.close[i] != self.close[i]:
                    self.close[i], self.moved_at[i] = bar.close[i], bar.time
                if price > 0.0 and self.price[i] > 0.0 and is_unbroken:
                    growth = (1.0 + self.past[i, self._column]) * (price / self.price[i])
                    self.past[i, self._column] = growth - 1.0
                else:
                    self.known[i] = 0
                self.price[i] = price if price > 0.0 else math.nan


@compiled
class RiskParitySleeve(ByRiskParity, OverInstruments):
    """Holds its instruments so that each adds the same risk, by the last `window` days' returns, monthly.

    No weight is above `max_weight`. Correlations are shrunk by `shrinkage`, which by default is Ledoit and Wolf's.
    An instrument is left out until it has a full window, and while it does not count: see `in_universe` for `stale`.

    >>> sleeve = fxsim.RiskParitySleeve(window=252, max_weight=0.4)
    """


@compiled
class MinVarianceSleeve(ByMinVariance, OverInstruments):
    """Holds the long-only mix of its instruments that had the least variance over the last `window` days, monthly.

    It takes the parameters of `RiskParitySleeve`.

    >>> sleeve = fxsim.MinVarianceSleeve(window=252, max_weight=0.4)
    """


@compiled
class HrpSleeve(ByHierarchy, OverInstruments):
    """Holds its instruments by hierarchical risk parity over the last `window` days, monthly.

    It takes the parameters of `RiskParitySleeve`, and a `linkage` of "ward" (the default) or "single".

    >>> sleeve = fxsim.HrpSleeve(window=252, max_weight=0.4, linkage="single")
    """
