"""A sleeve that turns any signal into weights."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import Bar, ConfigError, Feature, Sleeve, compiled, in_universe
from fxsim.engine.base.arrays import F64
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.strategies.caps import SLACK, share_out
from fxsim.strategies.liveness import Duration

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ROUNDING = 1e-12  # of the largest value: a smaller distance from the mean is none


@compiled
class LongShort(Sleeve):
    """Buys the instruments whose `signal` is in the top of its `quantiles`, and sells the bottom short, monthly.

    Each side is half of `gross`, in equal weights of at most `max_weight`. With `long_only`, all of `gross` is long.
    `weighting="proportional"` holds every instrument instead, by its signal's distance from the mean.

    >>> momentum = fxsim.returns("12mo") - fxsim.returns("1mo")
    >>> sleeve = fxsim.LongShort(momentum, quantiles=10, max_weight=0.05, rebalance="week")
    """

    signal: Feature
    quantiles: Annotated[int, Field(ge=2)] = 5
    weighting: Literal["quantile", "proportional"] = "quantile"
    long_only: bool = False
    gross: Positive = 1.0
    max_weight: Positive | None = None
    stale: Duration = "5d"
    rebalance: Rebalance = "month"
    _decisions: int = 0  # that were traded
    _too_few: int = 0
    _all_equal: int = 0
    _capped: int = 0

    def features(self) -> dict[str, Feature]:
        # As an expression, a signal with a row of values for each instrument is refused.
        return {"signal": self.signal * 1.0, "counts": in_universe(self.stale)}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.by_quantile = self.weighting == "quantile"
        self.fewest = self.quantiles if self.by_quantile else 2
        self.cap = self.max_weight or self.gross
        if n < 2:
            raise ConfigError("it compares instruments with one another, and has only one.")
        if n < self.fewest:
            raise ConfigError(
                f"{n} instruments are too few for {self.quantiles} quantiles. Lower `quantiles`, or set "
                "weighting = 'proportional'."
            )
        if n * self.cap < self.gross * (1.0 - SLACK):
            raise ConfigError(
                f"max_weight = {self.cap:g} cannot be met: its {n} instruments would hold only {n * self.cap:g}, "
                f"and `gross` is {self.gross:g}."
            )
        return {}

    def on_bar(self, bar: Bar) -> None:
        if not bar.rebalancing:
            return
        if not bar.trading:  # only the warm-up's last decision is traded
            self._decisions = self._too_few = self._all_equal = self._capped = 0
        self._decisions += 1
        members = np.empty(bar.n, np.int64)
        values = np.empty(bar.n)
        count = 0
        for i in range(bar.n):
            bar.target[i] = 0.0
            if bar.counts[i] > 0.0 and math.isfinite(bar.signal[i]):
                members[count], values[count] = i, bar.signal[i]
                count += 1
        if count < self.fewest:
            self._too_few += 1
            return
        values = values[:count]
        weights = self._sized(
            _in_quantiles(values, self.quantiles) if self.by_quantile else _from_mean(values)
        )
        for k in range(count):
            bar.target[members[k]] = weights[k]

    def _sized(self, scores: F64) -> F64:
        """Positive scores share the long side, and negative ones the short side, which is as large."""
        longs = shorts = 0
        for score in scores:
            longs += score > 0.0
            shorts += score < 0.0
        wanted = self.gross if self.long_only else self.gross / 2.0
        side = min(wanted, self.cap * (longs if self.long_only else min(longs, shorts)))
        self._all_equal += side == 0.0
        self._capped += 0.0 < side < wanted * (1.0 - SLACK)
        weights = share_out(np.maximum(scores, 0.0), side, self.cap)
        return weights if self.long_only else weights - share_out(np.maximum(-scores, 0.0), side, self.cap)

    def notes(self) -> list[str]:
        remarks = (
            (self._too_few, "held cash", f"fewer than {self.fewest} instruments had a signal"),
            (self._all_equal, "held cash", "its signal was the same for every instrument"),
            (self._capped, "held less than its `gross`", f"of its `max_weight` of {self.cap:g}"),
        )
        return [
            f"{type(self).__name__} {outcome} at {count:,} of {self._decisions:,} rebalances, because {reason}."
            for count, outcome, reason in remarks
            if count
        ]


def _in_quantiles(values: F64, quantiles: int) -> F64:
    """Each value's share of a place in the top quantile, less that in the bottom one."""
    places = (len(values) + quantiles - 1) // quantiles
    return _among_highest(values, places) - _among_highest(-values, places)


def _among_highest(values: F64, places: int) -> F64:
    """1 for a value that has one of the places. Those that tie for the last places share them."""
    last = np.sort(values)[len(values) - places]
    above = tied = 0
    for value in values:
        above += value > last
        tied += value == last
    shares = np.empty(len(values))
    for k in range(len(values)):
        shares[k] = 1.0 if values[k] > last else (places - above) / tied if values[k] == last else 0.0
    return shares


def _from_mean(values: F64) -> F64:
    mean = largest = 0.0
    for value in values:
        mean += value / len(values)
        largest = max(largest, abs(value))
    distances = np.empty(len(values))
    for k in range(len(values)):
        distances[k] = values[k] - mean if abs(values[k] - mean) > ROUNDING * largest else 0.0
    return distances
