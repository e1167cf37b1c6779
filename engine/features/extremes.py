"""Rolling highs, lows and drawdowns."""

import math
from typing import Any, ClassVar

from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64
from fxsim.engine.features.rolling import Rolling, Window
from fxsim.engine.kernels.formulas import fall, joined_drawdown
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input


@compiled
class highest(Rolling):
    """The highest value in the last `window`, the latest bar included. `of` is "high" by default.

    >>> earlier_high = fxsim.lagged(1, of=fxsim.highest(50))
    """

    keeps_units = True
    _summaries: ClassVar[dict[str, int]] = {"peaks": 1}
    sign: ClassVar[float] = 1.0

    of: Any = "high"
    peaks: F64

    def update(self, bar: Input, i: int) -> float:
        return self._extreme(bar, i)

    def _extreme(self, bar: Input, i: int) -> float:
        state, mask, warm = self.states[i], len(self.values) - 1, self._push(bar, i)
        state["peaks"] = max(state["peaks"], self.sign * bar.value[i])
        if state["head"] >= state["split"]:
            state["split"] = state["tail"]
            state["peaks"] = peak = -math.inf
            for position in range(state["tail"] - 1, state["head"] - 1, -1):
                peak = self.peaks[position & mask, i] = max(peak, self.sign * self.values[position & mask, i])
        return (
            float(self.sign * max(self.peaks[state["head"] & mask, i], state["peaks"])) if warm else math.nan
        )


class lowest(highest):
    """The lowest value in the last `window`, the latest bar included. `of` is "low" by default.

    >>> lowest_close = fxsim.lowest("30d", of="close")
    """

    sign = -1.0
    of: Any = "low"


@compiled
class current_drawdown(highest):
    """How far the value is below its peak in the last `window` (by default, ever), as a positive fraction.

    >>> below_yearly_high = fxsim.current_drawdown("1y")
    """

    keeps_units = False

    of: Any = "close"
    window: Window | None = None  # type: ignore[assignment]

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.forever = self.window is None
        self.window = self.window or 1
        return super().arrays(n)

    def update(self, bar: Input, i: int) -> float:
        if not self.forever:
            return fall(self._extreme(bar, i), bar.value[i])
        state = self.states[i]
        state["peaks"] = max(state["peaks"], bar.value[i])
        return fall(state["peaks"], bar.value[i])


@compiled
class max_drawdown(Rolling):
    """The deepest fall from a peak to a later trough within the window, as a positive fraction.

    >>> worst_fall = fxsim.max_drawdown("90d")
    """

    _summaries: ClassVar[dict[str, int]] = {"peaks": 1, "troughs": 1, "falls": 0}
    peaks: F64
    troughs: F64
    falls: F64

    def update(self, bar: Input, i: int) -> float:
        state, mask, value = self.states[i], len(self.values) - 1, bar.value[i]
        warm = self._push(bar, i)
        if state["head"] >= state["split"]:
            state["split"] = state["tail"]
            state["peaks"] = state["troughs"] = value
            state["falls"] = 0.0
            peak, trough, deepest = value, value, 0.0
            for position in range(state["tail"] - 1, state["head"] - 1, -1):
                earlier = self.values[position & mask, i]
                deepest = joined_drawdown(0.0, earlier, deepest, trough)
                peak, trough = max(peak, earlier), min(trough, earlier)
                self.peaks[position & mask, i], self.falls[position & mask, i] = peak, deepest
        else:
            state["falls"] = joined_drawdown(state["falls"], state["peaks"], 0.0, value)
            state["peaks"], state["troughs"] = max(state["peaks"], value), min(state["troughs"], value)
        head = state["head"] & mask
        deepest = joined_drawdown(self.falls[head, i], self.peaks[head, i], state["falls"], state["troughs"])
        return deepest if warm else math.nan
