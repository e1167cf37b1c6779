"""Telling instruments that still trade from those whose prices have stopped."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from fxsim.engine.api import DAY, Feature, Input, compiled
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import parse_duration


def _duration(text: str) -> str:
    if not parse_duration(text):
        raise ValueError("A duration cannot be empty.")
    return text


Duration = Annotated[str, AfterValidator(_duration)]


class _Deadline(Feature):
    grace: Duration
    patience: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        bars = [max(each.bar, self.scope.bar) for each in self.scope.instruments]
        return {"patience": np.array(bars) + parse_duration(self.grace)}

    def rescale(self, i: int, factor: float) -> None:
        """Only times are remembered."""


@compiled
class live_until(_Deadline):
    """The instant at which the next bar is `grace` overdue. `bar.time <= it` is false before the first."""

    def update(self, bar: Input, i: int) -> float:
        return float(bar.time + self.patience[i])


@compiled
class unbroken_days(_Deadline):
    """Days since the first bar, or since the last one that came more than `grace` late."""

    since: I64
    due: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        due = np.full(n, np.iinfo(np.int64).min)
        return {**super().arrays(n), "since": np.zeros(n, np.int64), "due": due}

    def update(self, bar: Input, i: int) -> float:
        if bar.time > self.due[i]:
            self.since[i] = bar.time
        self.due[i] = bar.time + self.patience[i]
        return float((bar.time - self.since[i]) / DAY)
