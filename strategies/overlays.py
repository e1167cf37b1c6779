"""Policies that scale or delay chosen sleeves by an outside signal."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Book, Feature, Policy, Window, compiled, series_age
from fxsim.engine.base.arrays import Flags
from fxsim.engine.base.durations import parse_duration
from fxsim.engine.plugins.kinds import Amount, Symbols
from fxsim.strategies.liveness import Duration
from fxsim.strategies.signals import basis_z, carry_z, depth_z, vix_ratio


class Overlay(Policy):
    """A policy that acts on the one or several sleeves that `sleeve` names, or by default on all.

    It changes nothing while its series, whose `age` is among its features, has had no row for `stale`.
    """

    multiplies = True

    sleeve: Symbols | None = None
    stale: Duration = "35d"  # a monthly series is never this old
    _lapsed: int = 0
    chosen: Flags

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        chosen = np.full(n, self.sleeve is None)
        chosen[[self.scope.index(name) for name in self.sleeve or ()]] = True
        self.oldest = parse_duration(self.stale) / DAY
        return {"chosen": chosen}

    def _has_lapsed(self, book: Book) -> bool:
        lapsed = False
        for k in range(book.n):
            lapsed |= self.chosen[k] and book.age[k] > self.oldest
        self._lapsed += lapsed
        return lapsed

    def notes(self) -> list[str]:
        note = (
            f"{type(self).__name__} changed nothing at {self._lapsed:,} decisions, "
            f"because its series had had no row for {self.stale}."
        )
        return [note] if self._lapsed else []


@compiled
class VixGate(Overlay):
    """Multiplies `sleeve` (by default, all) by `scale` while the series `vix` is above its median over `window`.

    >>> policy = fxsim.VixGate(vix="vix", window="1y", scale=0.5, stale="35d")  # the defaults
    """

    vix: str = "vix"
    window: Window = "1y"
    scale: Amount = 0.5

    def features(self) -> dict[str, Feature]:
        return {"vix_ratio": vix_ratio(self.vix, self.window), "age": series_age(self.vix)}

    def decide(self, book: Book) -> None:
        if self._has_lapsed(book):
            return
        for k in range(book.n):
            if self.chosen[k] and book.vix_ratio[k] > 1.0:
                book.allocation[k] *= self.scale


@compiled
class CarryBasis(Overlay):
    """Scales `sleeve` by `both`, `one` or `neither`, by how many of the carry and basis z-scores pass ± `threshold`.

    The scales are 1.5, 1 and 0.5 by default, and the threshold 1. The z-scores are over `window` ("60d"), of the
    series `carry` ("funding") and of the premium of the symbol `perpetual` over `spot`.

    >>> policy = fxsim.CarryBasis(perpetual="BTCUSD-PERP", spot="BTCUSD", threshold=1.5)
    """

    perpetual: str
    spot: str
    carry: str = "funding"
    window: Window = "60d"
    threshold: Amount = 1.0
    both: Amount = 1.5
    one: Amount = 1.0
    neither: Amount = 0.5

    def features(self) -> dict[str, Feature]:
        return {
            "carry_z": carry_z(self.carry, self.window, self.perpetual),
            "basis_z": basis_z(self.perpetual, self.spot, self.window),
            "age": series_age(self.carry, self.perpetual),
        }

    def decide(self, book: Book) -> None:
        if self._has_lapsed(book):
            return
        for k in range(book.n):
            if self.chosen[k] and not (math.isnan(book.carry_z[k]) or math.isnan(book.basis_z[k])):
                carry, basis = abs(book.carry_z[k]) > self.threshold, abs(book.basis_z[k]) > self.threshold
                book.allocation[k] *= (
                    self.both if carry and basis else self.one if carry or basis else self.neither
                )


@compiled
class DepthFilter(Overlay):
    """Holds back the rebalances of `sleeve` while the z-score of the series `depth` is below `threshold`.

    >>> policy = fxsim.DepthFilter(depth="depth", window=100, threshold=-1, stale="5d")  # the defaults
    """

    allocates = False

    depth: str = "depth"
    key: str | None = None
    window: Window = 100
    threshold: Annotated[float, Field(allow_inf_nan=False)] = -1.0
    stale: Duration = "5d"
    every: Literal["bar", "day", "week", "month"] = "bar"

    def features(self) -> dict[str, Feature]:
        return {
            "depth_z": depth_z(self.depth, self.window, self.key),
            "age": series_age(self.depth, self.key),
        }

    def decide(self, book: Book) -> None:
        has_lapsed = self._has_lapsed(book)
        for k in range(book.n):
            if self.chosen[k]:
                book.paused[k] = book.depth_z[k] < self.threshold and not has_lapsed
