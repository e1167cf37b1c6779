"""Reading a `[[series]]` as it is known at each bar."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import AS_GIVEN, Feature


@compiled
class series(Feature):
    """The latest known value of the `[[series]]` named `source`, or NaN before its first row.

    A series with keys is read by symbol, unless `key` gives one key, or a list with one for each instrument.

    >>> dollar_rate = fxsim.series("rates", key="USD")
    """

    source: str
    key: str | list[str] | None = None
    slots: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        found = self.scope.find_series(self.source)
        keys = [self.key] * n if isinstance(self.key, str) else self.key or self.scope.names
        if len(keys) != n:
            raise ConfigError(f"series '{self.source}' needs one key, or {n}, not {len(keys)}.")
        if self.key is None and len(found.keys) == 1 and not self.scope.instruments:
            keys = [found.keys[0]] * n
        slots = np.array([found.slot(key) for key in keys], np.int64)
        if slots.max() < 0:
            raise ConfigError(
                f"series '{self.source}' has no rows for '{keys[0]}'. {suggestion(keys[0], found.keys)}"
            )
        return {"slots": slots}

    def update(self, bar: Input, i: int) -> float:
        return float(bar._series[self.slots[i]]) if self.slots[i] >= 0 else math.nan

    def _power(self, powers: Mapping[str, float]) -> float:
        return AS_GIVEN

    def rescale(self, i: int, factor: float) -> None:
        """A series is left as it was given."""


@compiled
class series_age(series):
    """Days since the latest row of the series `source` became known, or NaN. `key` is as for `series`.

    >>> days_since_earnings = fxsim.series_age("earnings")
    """

    def update(self, bar: Input, i: int) -> float:
        slot = self.slots[i]
        if slot < 0 or math.isnan(bar._series[slot]):
            return math.nan
        return float((bar.time - bar._series_time[slot]) / DAY)
