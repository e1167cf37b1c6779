"""Policies that set allocations by a fixed rule."""

import math
from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Book, Feature, Policy, compiled, returns, trailing
from fxsim.engine.base.arrays import F64
from fxsim.engine.plugins.scope import Scope

Days = Annotated[int, Field(ge=2)]
HIGHEST_TARGET = 2  # a fraction, so that 10 meant as 10% is refused
Volatility = Annotated[float, Field(gt=0, le=HIGHEST_TARGET)]


def marks_in(days: int, scope: Scope) -> int:
    """How many of the book's marks cover that many trading days: fewer, on weekly or monthly bars."""
    return days if scope.bar <= DAY else max(round(days * scope.periods_per_year / 252), min(days, 3))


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


def scale_to_volatility(allocation: F64, past: F64, daily_target: float) -> None:
    """Scale the allocations down to the target volatility. They are left alone until `past` is warm."""
    volatility = blend_volatility(allocation, past)
    if volatility > daily_target:
        for k in range(len(allocation)):
            allocation[k] *= daily_target / volatility


@compiled
class EqualWeight(Policy):
    """Allocates 1/n of the book's equity to each sleeve.

    >>> policy = fxsim.EqualWeight(every="month")
    """

    outright = True

    def decide(self, book: Book) -> None:
        for k in range(book.n):
            book.allocation[k] = 1 / book.n


@compiled
class TargetVol(Policy):
    """Scales allocations down to an annual volatility of `target`, measured unscaled over the last `window` days.

    >>> policy = fxsim.TargetVol(target=0.10, window=60)  # the defaults
    """

    multiplies = True

    target: Volatility = 0.10
    window: Days = 60

    def features(self) -> dict[str, Feature]:
        return {"past": trailing(marks_in(self.window, self.scope), of=returns()).on("1d")}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.annualiser = math.sqrt(self.scope.periods_per_year)
        return {}

    def decide(self, book: Book) -> None:
        scale_to_volatility(book.allocation, book.past, self.target / self.annualiser)
