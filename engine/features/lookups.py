"""Features that look beyond their own instrument's bar: at a series' new rows, or at another instrument."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.features.series import series
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.kinds import Feature

ROUNDING = 1e-9  # relative, of a mean taken from running totals


@compiled
class series_mean(series):
    """The mean of the rows of the series `source` that became known since the previous bar, or NaN if none did.

    >>> weekly_funding = fxsim.sma("7d", of=fxsim.series_mean("funding"))  # `sma` skips the NaNs
    """

    totals: F64
    counts: F64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return {**super().arrays(n), "totals": np.full(n, np.nan), "counts": np.zeros(n)}

    def update(self, bar: Input, i: int) -> float:
        slot = self.slots[i]
        if slot < 0:
            return math.nan
        total, count = bar._series_total[slot] - self.totals[i], bar._series_count[slot] - self.counts[i]
        self.totals[i], self.counts[i] = bar._series_total[slot], bar._series_count[slot]
        if count == 0.0:
            return math.nan
        # The first bar takes only the latest row, and equal rows give exactly their value.
        last = float(bar._series[slot])
        differs = count > 1.0 and abs(total / count - last) > ROUNDING * abs(last)
        return float(total / count) if differs else last


@compiled
class close_of(Feature):
    """The latest close of any `symbol` in the data. With `over`, its ratio to that symbol's close.

    >>> gbpusd = fxsim.close_of("EURUSD", over="EURGBP")  # NaN unless the two bars closed together
    """

    _belongs_to_bar = ("_closes", "_closed_at")

    symbol: str
    over: str | None = None

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.upper, self.lower = self._place(self.symbol), self._place(self.over) if self.over else -1
        return {}

    def _place(self, symbol: str) -> int:
        if symbol not in self.scope.symbols:
            raise ConfigError(f"the data has no symbol '{symbol}'. {suggestion(symbol, self.scope.symbols)}")
        return self.scope.symbols.index(symbol)

    def update(self, bar: Input, i: int) -> float:
        if self.lower < 0:
            return float(bar._closes[self.upper])
        together = bar._closed_at[self.upper] == bar._closed_at[self.lower]
        return float(bar._closes[self.upper] / bar._closes[self.lower]) if together else math.nan
