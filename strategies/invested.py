"""Telling the days on which a sleeve was invested from those that it spent in cash."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import Feature, Input, compiled
from fxsim.engine.base.arrays import Flags
from fxsim.engine.kernels.formulas import FLAT_DEVIATION


class _OfRecordReturns(Feature):
    was_invested: Flags

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return {"was_invested": np.zeros(n, bool)}

    def _counts(self, bar: Input, i: int) -> bool:
        is_invested = bar.volume[i] > 0.0  # a record's volume counts its positions
        # A day without a move still counts if the sleeve held something throughout, as over a weekend.
        counts = (self.was_invested[i] and is_invested) or abs(bar.value[i]) >= FLAT_DEVIATION
        self.was_invested[i] = is_invested
        return bool(counts)


@compiled
class invested_returns(_OfRecordReturns):
    """Of a record's returns: the same, with NaN for each day in cash. Other features pass over those."""

    def update(self, bar: Input, i: int) -> float:
        return float(bar.value[i]) if self._counts(bar, i) else math.nan


@compiled
class was_invested(_OfRecordReturns):
    """Of a record's returns: 0 for each day in cash, and otherwise 1."""

    def update(self, bar: Input, i: int) -> float:
        return 1.0 if self._counts(bar, i) else 0.0
