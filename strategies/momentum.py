"""Sleeves that hold the strongest instruments, or a basket while it rises."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Bar, ConfigError, Feature, Sleeve, compiled, lagged, latest, rank, returns
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import LONGEST_HOLE, parse_duration
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.strategies.liveness import Duration, live_until, unbroken_days


@compiled
class Eqmom(Sleeve):
    """Holds equal weights in the top `fraction` by the return over `lookback`, leaving out the last `skip`.

    It rebalances monthly, and drops an instrument whose next bar is `stale` overdue.

    >>> sleeve = fxsim.Eqmom(lookback="12mo", skip="1mo", fraction=1 / 3, stale="5d")  # the defaults
    """

    lookback: Duration = "12mo"
    skip: Duration | None = "1mo"
    fraction: Annotated[float, Field(gt=0, le=1)] = 1 / 3
    stale: Duration = "5d"
    rebalance: Rebalance = "month"
    _month: int = -(10**6)
    scores: F64

    def features(self) -> dict[str, Feature]:
        if self.skip and parse_duration(self.skip) >= parse_duration(self.lookback):
            raise ConfigError(f"skip = '{self.skip}' must be shorter than lookback = '{self.lookback}'.")
        return {
            "first": lagged(self.lookback),
            "last": lagged(self.skip) if self.skip else latest(),
            "history": unbroken_days(LONGEST_HOLE),
            "live_until": live_until(self.stale),
        }

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        # The slack leaves the exact edge to the lookback's own window.
        self.days_needed = (parse_duration(self.lookback) - max(self.scope.bar, DAY) / 2) / DAY
        self.monthly = self.rebalance == "month"
        return {"scores": np.zeros(n)}

    def on_bar(self, bar: Bar) -> None:
        if self.monthly and bar.month == self._month:
            return  # a ranking now would not be traded
        self._month = bar.month
        ranked = 0
        for i in range(bar.n):
            counts = bar.time <= bar.live_until[i] and bar.history[i] >= self.days_needed
            self.scores[i] = bar.last[i] / bar.first[i] if counts else math.nan
            ranked += not math.isnan(self.scores[i])
        held = math.ceil(ranked * self.fraction * (1.0 - 1e-12))
        places = rank(self.scores, True)
        for i in range(bar.n):
            bar.target[i] = 1.0 / held if places[i] < held else 0.0


@compiled
class Gate60(Sleeve):
    """Holds an equal basket while its members' mean return over `window` is positive, and otherwise cash.

    >>> sleeve = fxsim.Gate60(window="60d", stale="5d")  # the defaults; a member drops out once `stale` overdue
    """

    window: Duration = "60d"
    stale: Duration = "5d"

    def features(self) -> dict[str, Feature]:
        return {"gain": returns(self.window), "live_until": live_until(self.stale)}

    def on_bar(self, bar: Bar) -> None:
        members, total = 0, 0.0
        for i in range(bar.n):
            if _is_member(bar, i):
                members, total = members + 1, total + bar.gain[i]
        for i in range(bar.n):
            bar.target[i] = 1.0 / members if total > 0.0 and _is_member(bar, i) else 0.0


def _is_member(bar: Bar, i: int) -> bool:
    return bool(bar.time <= bar.live_until[i] and not math.isnan(bar.gain[i]))
