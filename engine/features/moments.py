"""Rolling means and deviations. Sums are of values less one that is inside the window, so they stay exact."""

import math
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.base.arrays import F64
from fxsim.engine.features.history import returns
from fxsim.engine.features.rolling import Rolling
from fxsim.engine.kernels.formulas import deviation_by, sharpe_ratio
from fxsim.engine.native.intrinsics import rarely
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input


@compiled
class sma(Rolling):
    """The mean of the last `window` bars, or of a duration such as "60d".

    >>> average_volume = fxsim.sma(20, of="volume")
    """

    keeps_units = True
    _summaries: ClassVar[dict[str, int]] = {"totals": 1}
    totals: F64

    def update(self, bar: Input, i: int) -> float:
        value = bar.value[i]
        return self._mean(value, i) if self._push(bar, i) else math.nan

    def _mean(self, value: float, i: int) -> float:
        state, mask = self.states[i], len(self.values) - 1
        head = state["head"] & mask
        if rarely(state["head"] >= state["split"]):
            state["split"], state["shift"], state["totals"] = state["tail"], value, 0.0
            total, row = 0.0, state["tail"] & mask
            while row != head:  # LLVM would unroll a `range`, and every call would pay for its registers
                row = (row - 1) & mask
                total += self.values[row, i] - value
                self.totals[row, i] = total
        else:
            state["totals"] += value - state["shift"]
            total = self.totals[head, i] + state["totals"]
        each = 1.0 / (state["tail"] - state["head"]) if self.timed or self.partial else self.each
        return float(state["shift"] + total * each)


class _Moments(Rolling):
    keeps_units = True
    _summaries: ClassVar[dict[str, int]] = {"totals": 1, "squares": 2}
    totals: F64
    squares: F64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        arrays = super().arrays(n)
        self.each_but_one = 1 / max(self.size - 1, 1)
        return arrays

    def _mean_and_deviation(self, bar: Input, i: int) -> tuple[float, float]:
        """NaN until warm, and with fewer than two values."""
        state, mask, value = self.states[i], len(self.values) - 1, bar.value[i]
        warm = self._push(bar, i)
        count, head = state["tail"] - state["head"], state["head"] & mask
        if rarely(state["head"] >= state["split"]):
            state["split"], state["shift"], state["totals"], state["squares"] = state["tail"], value, 0.0, 0.0
            total, squares, row = 0.0, 0.0, state["tail"] & mask
            while row != head:
                row = (row - 1) & mask
                shifted = self.values[row, i] - value
                total, squares = total + shifted, squares + shifted * shifted
                self.totals[row, i], self.squares[row, i] = total, squares
        else:
            shifted = value - state["shift"]
            total, squares = state["totals"] + shifted, state["squares"] + shifted * shifted
            state["totals"], state["squares"] = total, squares
            total, squares = self.totals[head, i] + total, self.squares[head, i] + squares
        if not warm or count < 2:
            return math.nan, math.nan
        varies = self.timed or self.partial
        each, each_but_one = (1.0 / count, 1.0 / (count - 1)) if varies else (self.each, self.each_but_one)
        return float(state["shift"] + total * each), deviation_by(each, each_but_one, total, squares)


@compiled
class std(_Moments):
    """The sample standard deviation (ddof 1) of the last `window` bars, or of a duration such as "60d".

    >>> band_width = fxsim.std(20)
    """

    def update(self, bar: Input, i: int) -> float:
        return self._mean_and_deviation(bar, i)[1]


@compiled
class population_std(_Moments):
    """The standard deviation with ddof 0."""

    def update(self, bar: Input, i: int) -> float:
        spread, state = self._mean_and_deviation(bar, i)[1], self.states[i]
        return spread * math.sqrt(1.0 - 1.0 / (state["tail"] - state["head"]))


@compiled
class zscore(_Moments):
    """How many standard deviations the latest value is from the mean of the last `window`; 0 if nothing varies.

    >>> fear = fxsim.zscore(60, of=fxsim.series("vix"))
    """

    keeps_units = False

    def update(self, bar: Input, i: int) -> float:
        mean, spread = self._mean_and_deviation(bar, i)
        return 0.0 if spread == 0.0 else float((bar.value[i] - mean) / spread)


class _OfReturns(_Moments):
    _reserved = ("of", "partial", "periods_per_year")

    of: Any = returns()
    periods_per_year: Annotated[float, Field(gt=0)] = 1.0

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.annualiser = math.sqrt(self.periods_per_year)
        return super().arrays(n)


@compiled
class volatility(_OfReturns):
    """The standard deviation of the returns in the last `window`: a bar's, unless `periods_per_year` is given.

    >>> annual_risk = fxsim.volatility(60, periods_per_year=252).on("1d")
    """

    def update(self, bar: Input, i: int) -> float:
        return self._mean_and_deviation(bar, i)[1] * self.annualiser


@compiled
class sharpe(_OfReturns):
    """The mean return in the last `window` over its deviation: a bar's, unless `periods_per_year` is given.

    >>> annual_sharpe = fxsim.sharpe("1y", periods_per_year=252).on("1d")
    """

    keeps_units = False

    def update(self, bar: Input, i: int) -> float:
        mean, spread = self._mean_and_deviation(bar, i)
        return sharpe_ratio(mean, spread) * self.annualiser
