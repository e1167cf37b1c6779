"""Features that follow their market's sessions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64, read_only
from fxsim.engine.base.durations import NEVER
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import Feature


class InSession(Feature):
    closes: I64  # of all the sessions of each market in turn
    places: I64  # where each instrument has got to in those

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        markets = [each.market for each in self.scope.instruments if each.market]
        if len(markets) != n:
            raise ConfigError(f"{type(self).__name__} is for instruments. A policy can use `clock`.")
        closes = {market: np.append(market.session_closes(), NEVER) for market in dict.fromkeys(markets)}
        firsts = dict(zip(closes, np.cumsum([0, *map(len, closes.values())]), strict=False))
        places = np.array([firsts[market] for market in markets])
        return {"closes": read_only(np.concatenate(list(closes.values()))), "places": places}

    def _next_close(self, bar: Input, i: int) -> int:
        while self.closes[self.places[i]] < bar.time:
            self.places[i] += 1
        return int(self.closes[self.places[i]])


@compiled
class session_total(InSession):
    """The sum of the input since the market last closed."""

    keeps_units = True
    totals: F64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return super().arrays(n) | {"totals": np.zeros(n)}

    def update(self, bar: Input, i: int) -> float:
        if self.closes[self.places[i]] != self._next_close(bar, i):
            self.totals[i] = 0.0
        self.totals[i] += bar.value[i]
        return float(self.totals[i])

    def rescale(self, i: int, factor: float) -> None:
        self.totals[i] *= factor
