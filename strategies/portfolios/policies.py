"""Risk-based portfolios of sleeves."""

import math

import numpy as np

from fxsim.engine.api import Book, Feature, Policy, compiled, returns, trailing
from fxsim.engine.plugins.kinds import Period
from fxsim.strategies.invested import was_invested
from fxsim.strategies.portfolios.covariance import deviation
from fxsim.strategies.portfolios.rules import ByHierarchy, ByMinVariance, ByRiskParity, RiskBased

FEWEST_DAYS = 20  # invested, to measure a volatility on; or half of a shorter window


class OverSleeves(RiskBased, Policy):
    """Measures each sleeve's volatility on its invested days, so that days in cash do not pass for low risk."""

    outright = True

    every: Period = "month"
    _was_early: bool = False  # a decision that was traded came before a full window

    def features(self) -> dict[str, Feature]:
        return {
            "past": trailing(self._marks(), of=returns()).on("1d"),
            "invested": trailing(self._marks(), of=was_invested(of=returns())).on("1d"),
        }

    def decide(self, book: Book) -> None:
        is_early = math.isnan(book.past[0, 0])
        self._was_early = is_early or (self._was_early and book._trading)
        if is_early:
            for k in range(book.n):
                book.allocation[k] = min(book.allocation[k], self.max_weight)
            return
        fewest = max(min(FEWEST_DAYS, book.past.shape[1] // 2), 2)
        volatility = np.zeros(book.n)
        invested = np.empty(book.past.shape[1])
        for k in range(book.n):
            days = 0
            for t in range(len(invested)):
                invested[days] = book.past[k, t]
                days += book.invested[k, t] > 0.0
            if days >= fewest:
                volatility[k] = deviation(invested[:days])
        self._set_weights(book.allocation, book.past, volatility, book._trading)

    def notes(self) -> list[str]:
        note = (
            f"{type(self).__name__} kept the allocations that it was given until its `window` of {self.window} days "
            "was full. Set a later `start` to leave that time out."
        )
        return [note, *super().notes()] if self._was_early else super().notes()


@compiled
class RiskParity(ByRiskParity, OverSleeves):
    """Allocates so that each sleeve adds the same risk, by the last `window` days of their records, monthly.

    No allocation is above `max_weight`. Correlations are shrunk by `shrinkage`, which by default is Ledoit and
    Wolf's. To hold instruments this way, use `RiskParitySleeve`.

    >>> policy = fxsim.RiskParity(window=252, max_weight=0.6)
    """


@compiled
class MinVariance(ByMinVariance, OverSleeves):
    """Allocates to the mix of sleeves whose records had the least variance over the last `window` days, monthly.

    It takes the parameters of `RiskParity`. To hold instruments this way, use `MinVarianceSleeve`.

    >>> policy = fxsim.MinVariance(window=252, max_weight=0.6)
    """


@compiled
class Hrp(ByHierarchy, OverSleeves):
    """Allocates by hierarchical risk parity over the last `window` days of the sleeves' records, monthly.

    It takes the parameters of `RiskParity`, and a `linkage` of "ward" (the default) or "single". To hold
    instruments this way, use `HrpSleeve`.

    >>> policy = fxsim.Hrp(window=252, max_weight=0.6)
    """
