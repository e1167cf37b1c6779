"""Sleeves that follow each instrument's own trend."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import Bar, ConfigError, Feature, Sleeve, Window, compiled, returns, sma, volatility
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, YEAR
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.engine.plugins.scope import Instrument
from fxsim.strategies.liveness import Duration, live_until


@compiled
class SmaCross(Sleeve):
    """Holds 1/n of the capital in each instrument whose `fast` moving average is above its `slow` one.

    >>> sleeve = fxsim.SmaCross(fast=20, slow=50)  # the defaults
    """

    fast: Window = 20
    slow: Window = 50

    def features(self) -> dict[str, Feature]:
        return {"fast": sma(self.fast), "slow": sma(self.slow)}

    def on_bar(self, bar: Bar) -> None:
        for i in range(bar.n):
            bar.target[i] = 1 / bar.n if bar.fast[i] > bar.slow[i] else 0.0


@compiled
class Tsmom(Sleeve):
    """Goes long or short by the return over `lookback`, sized by inverse volatility to a gross weight of `gross`.

    It rebalances monthly, and drops an instrument whose next bar is `stale` overdue.

    >>> sleeve = fxsim.Tsmom(lookback="12mo", volatility_window="90d", gross=1, stale="5d")  # the defaults
    """

    lookback: Window = "12mo"
    volatility_window: Window = "90d"
    gross: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    stale: Duration = "5d"
    rebalance: Rebalance = "month"
    scales: F64

    def features(self) -> dict[str, Feature]:
        risk = volatility(self.volatility_window)
        self.by_day = self.scope.bar < DAY and isinstance(self.volatility_window, str)
        # Daily returns put instruments with different bar lengths on one scale.
        return {
            "trend": returns(self.lookback),
            "risk": risk.on("1d") if self.by_day else risk,
            "live_until": live_until(self.stale),
        }

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        periods = np.array([self._returns_a_year(each) for each in self.scope.instruments])
        return {"scales": np.sqrt(252 / periods)}

    def _returns_a_year(self, instrument: Instrument) -> float:
        length = max(instrument.bar, DAY) if self.by_day else instrument.bar
        if length >= DAY:
            return 252 if length == DAY and not instrument.seven_day else YEAR / length
        if any(each.bar != length for each in self.scope.instruments):
            raise ConfigError("its instruments' bars differ, so give `volatility_window` as a duration.")
        return 252  # any number, as it is the same for all

    def on_bar(self, bar: Bar) -> None:
        total = 0.0
        for i in range(bar.n):
            bar.target[i] = 0.0
            if bar.risk[i] > 0.0 and abs(bar.trend[i]) > 0.0 and bar.time <= bar.live_until[i]:
                bar.target[i] = math.copysign(self.scales[i] / bar.risk[i], bar.trend[i])
                total += abs(bar.target[i])
        if total > 0.0:
            for i in range(bar.n):
                bar.target[i] *= self.gross / total
