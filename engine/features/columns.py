"""Reading a further column of the prices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import AS_GIVEN, Feature
from fxsim.engine.plugins.scope import COLUMN


@compiled
class column(Feature):
    """The bar's value in a further column of its prices, known as the bar closes. A blank cell is NaN.

    >>> signal = fxsim.column("signal")  # prices["signal"], worked out beforehand
    """

    _belongs_to_bar = ("_series",)

    name: str
    slots: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if not self.scope.instruments:
            raise ConfigError("a column belongs to an instrument. A policy can read a [[series]].")
        if (found := self.scope.series.get(COLUMN + self.name)) is None:
            known = [name.removeprefix(COLUMN) for name in self.scope.series if name.startswith(COLUMN)]
            raise ConfigError(
                f"the prices have no further column of numbers named '{self.name}'. {suggestion(self.name, known)}"
            )
        place = {symbol: found.first + at for at, symbol in enumerate(found.keys)}
        if place.keys().isdisjoint(self.scope.names):
            raise ConfigError(f"the prices of {self.scope.names[0]} have no column '{self.name}'.")
        return {"slots": np.array([place.get(symbol, -1) for symbol in self.scope.names], np.int64)}

    def update(self, bar: Input, i: int) -> float:
        return float(bar._series[self.slots[i]]) if self.slots[i] >= 0 else np.nan

    def _power(self, powers: Mapping[str, float]) -> float:
        return AS_GIVEN

    def rescale(self, i: int, factor: float) -> None:
        """A column is left as it was given."""
