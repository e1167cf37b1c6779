"""Features that hand back past values."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from fxsim.engine.base.arrays import F64
from fxsim.engine.features.rolling import LONGEST_WINDOW, Rolling, Window
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.kinds import Feature


@compiled
class latest(Feature):
    """The input itself: the close, unless `of` names another field or feature.

    >>> hourly_close = fxsim.latest().on("1h")
    """

    keeps_units = True

    def update(self, bar: Input, i: int) -> float:
        return float(bar.value[i])


@compiled
class lagged(Rolling):
    """The value `window` bars ago (by default 1) or, given a duration, the last one known that long ago.

    >>> previous_high = fxsim.lagged(1, of="high")
    """

    keeps_units = True
    window: Window = 1

    def update(self, bar: Input, i: int) -> float:
        return self._earlier(bar, i)

    def _earlier(self, bar: Input, i: int) -> float:
        self._push(bar, i)
        head = self.states[i]["head"]
        return float(self.values[(head - 1) & (len(self.values) - 1), i]) if head > 0 else math.nan


@compiled
class returns(lagged):
    """The simple return over the last `window` (by default one bar), where 0.01 is 1%.

    >>> momentum = fxsim.returns("12mo")
    """

    keeps_units = False

    def update(self, bar: Input, i: int) -> float:
        earlier = self._earlier(bar, i)
        change = bar.value[i] / earlier - 1.0
        return float(-change if earlier < 0.0 else change)  # from below zero too, a rise is a gain


@compiled
class trailing(Feature):
    """The last `window` values (a count), oldest first: `bar.past[i, -1]` is the latest. NaN fills the start.

    >>> features = {"past": fxsim.trailing(20, of=fxsim.returns())}
    """

    keeps_units = True
    window: Annotated[int, Field(ge=1, le=LONGEST_WINDOW)]

    def _output(self, n: int) -> F64:
        return np.full((n, self.window), np.nan)

    def update_all(self, bar: Input) -> None:
        for i in range(bar.n):
            if bar.fresh[i] and not math.isnan(bar.value[i]):
                row = bar.out[i]
                for age in range(len(row) - 1):
                    row[age] = row[age + 1]
                row[len(row) - 1] = bar.value[i]
