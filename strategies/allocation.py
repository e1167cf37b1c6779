"""Policies that set allocations by a fixed rule."""

import math
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Book, Feature, Policy, compiled, returns, trailing
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import YEAR
from fxsim.engine.kernels.formulas import FLAT_DEVIATION
from fxsim.engine.plugins.scope import Scope

Days = Annotated[int, Field(ge=2)]
HIGHEST_TARGET = 2  # a fraction, so that 10 meant as 10% is refused
Volatility = Annotated[float, Field(gt=0, le=HIGHEST_TARGET)]


def marks_in(days: int, scope: Scope) -> int:
    """How many of the book's marks cover that many trading days: fewer, on weekly or monthly bars."""
    if scope.bar <= DAY:
        return days
    a_year = min(
        scope.periods_per_year, YEAR / scope.bar
    )  # a sleeve's own bars may be longer than the book's
    return max(round(days * a_year / 252), min(days, 3))


def blend_volatility(allocation: F64, past: F64) -> float:
    """The daily standard deviation of the sleeves' `past` returns held at `allocation`; NaN until warm."""
    days = past.shape[1]
    mean = squares = 0.0
    for day in range(days):
        blend = 0.0
        for k in range(len(allocation)):
            blend += allocation[k] * past[k, day]
        surprise = blend - mean
        mean += surprise / (day + 1)
        squares += surprise * (blend - mean)
    return math.sqrt(squares / (days - 1))


def scale_to_volatility(allocation: F64, past: F64, daily_target: float, most: float) -> bool:
    """Scale the allocations to the target volatility by a factor of at `most`, and return whether that bound.

    They are left alone until `past` is warm, and while it is flat, which says nothing of the sleeves' risk.
    """
    volatility = blend_volatility(allocation, past)
    if math.isnan(volatility) or volatility < FLAT_DEVIATION:
        return False
    factor = daily_target / volatility
    for k in range(len(allocation)):
        allocation[k] *= min(factor, most)
    return factor > most


@compiled
class EqualWeight(Policy):
    """Allocates 1/n of the book's equity to each sleeve.

    >>> policy = fxsim.EqualWeight(every="month")
    """

    outright = True

    def decide(self, book: Book) -> None:
        for k in range(book.n):
            book.allocation[k] = 1 / book.n


class VolatilityScaling(Policy):
    """A policy that scales allocations by their volatility over the last `window` days, which are its `past`."""

    multiplies = True

    target: Volatility = 0.10
    window: Days = 60

    def features(self) -> dict[str, Feature]:
        return {"past": trailing(marks_in(self.window, self.scope), of=returns()).on("1d")}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.annualiser = math.sqrt(self.scope.periods_per_year)
        return {}


@compiled
class TargetVol(VolatilityScaling):
    """Scales allocations to an annual volatility of `target`, measured unscaled over the last `window` days.

    It multiplies them by at most `max_leverage`, so by default it only scales down.

    >>> policy = fxsim.TargetVol(target=0.10, window=60, max_leverage=1)  # the defaults
    """

    max_leverage: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1.0
    _decisions: int = 0  # since trading started
    _bound: int = 0  # those that `max_leverage` held back

    def decide(self, book: Book) -> None:
        daily_target = self.target / self.annualiser
        is_bound = scale_to_volatility(book.allocation, book.past, daily_target, self.max_leverage)
        if book._trading:
            self._decisions += 1
            self._bound += is_bound

    def notes(self) -> list[str]:
        note = (
            f"target_vol stayed below its target at {self._bound:,} of {self._decisions:,} decisions, "
            f"because its `max_leverage` is {self.max_leverage:g}."
        )
        return [note] if self._bound else []
