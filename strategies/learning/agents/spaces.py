"""The action spaces: how a wish within [-1, 1] becomes allocations or a position."""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import Bar, Book, ConfigError, Feature, Policy, Sleeve
from fxsim.engine.costs import BASIS_POINT
from fxsim.strategies.allocation import HIGHEST_TARGET, VolatilityScaling, scale_to_volatility
from fxsim.strategies.learning.agents.acting import Acting, stretch
from fxsim.strategies.learning.models.forward import best_action
from fxsim.strategies.overlays import Overlay
from fxsim.strategies.selector import Selector

# Compiled code has no super().
_follow_rule = Selector.decide


class _Ranged(Acting):
    """Its first number runs from `low` to `high`."""

    def terms(self) -> dict[str, Any]:
        return {"range": list(self.bounds()[:2])}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.lowest, self.highest, _ = self.bounds()
        if self.lowest < 0 and not isinstance(self, Sleeve):
            raise ConfigError(f"low = {self.lowest} cannot be negative for the action '{self.action}'.")
        arrays = Acting.arrays(self, n)
        arrays["held"][0] = stretch(0.0, self.lowest, self.highest)
        return arrays

    def level(self) -> float:
        self.hold(0, stretch(self.wish[0], self.lowest, self.highest))
        return float(self.held[0])


class TargetVolSpace(_Ranged, VolatilityScaling):
    _range = (0.05, 0.30, 6)

    def dimensions(self) -> list[str]:
        return ["target"]

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"window": self.window}

    def features(self) -> dict[str, Feature]:
        return VolatilityScaling.features(self) | Acting.features(self)

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if (high := self.bounds()[1]) > HIGHEST_TARGET:
            raise ConfigError(
                f"high = {high:g} is above {HIGHEST_TARGET}. A volatility is a fraction a year, so 15% is 0.15."
            )
        return VolatilityScaling.arrays(self, n) | _Ranged.arrays(self, n)

    def decide(self, book: Book) -> None:
        if self.consider(book):
            scale_to_volatility(book.allocation, book.past, self.level() / self.annualiser, 1.0)


class OverlaySpace(_Ranged, Overlay):
    _range = (0.5, 1.5, 5)

    def dimensions(self) -> list[str]:
        return ["multiplier"]

    def columns(self) -> list[int]:
        return [self.scope.index(name) for name in self.sleeve or self.scope.names]

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"sleeve": list(self.sleeve or self.scope.names)}

    def default_observation(self) -> list[str]:
        offered = {
            "carry_basis": self.perpetual is not None or self.spot is not None,
            "vix": self.vix in self.scope.series,
            "depth": self.depth in self.scope.series,
        }
        signals = [name for name, present in offered.items() if present]
        return [*signals, "action"] if signals else super().default_observation()

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return Overlay.arrays(self, n) | _Ranged.arrays(self, n)

    def decide(self, book: Book) -> None:
        if self.consider(book):
            multiplier = self.level()
            for k in range(book.n):
                book.allocation[k] *= multiplier if self.chosen[k] else 1.0


class SelectorSpace(Acting, Selector):
    """A continuous action scores each rule, and the highest is asked for."""

    def dimensions(self) -> list[str]:
        return list(self.rules)

    def choices(self) -> dict[str, list[float]]:
        return dict(zip(self.rules, (2 * np.eye(len(self.rules)) - 1).tolist(), strict=True))

    def state_names(self) -> list[str]:
        return [*self.rules, "locked"]

    def terms(self) -> dict[str, Any]:
        return {"window": self.window, "hold_period": self.hold_period, "target": self.target}

    def features(self) -> dict[str, Feature]:
        if len(set(self.rules)) < len(self.rules):
            raise ConfigError(f"rules = {self.rules} names a rule twice.")
        return Selector.features(self) | Acting.features(self)

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return Selector.arrays(self, n) | Acting.arrays(self, n)

    def own_state(self, view: Book, at: int) -> None:
        self.inputs[at] = max(self._locked - 1, 0)

    def choose(self, book: Book) -> int:
        return best_action(self.wish, 0, len(self.wish))

    def decide(self, book: Book) -> None:
        if self.consider(book):
            _follow_rule(self, book)
            self.moved[0] += self.held[book.rule] == 0.0
            for rule in range(len(self.held)):
                self.held[rule] = rule == book.rule


class WeightsSpace(Acting, Policy):
    """A number a sleeve, and with `cash` one more. The weights are in proportion to 1 + each."""

    outright = True
    cash: bool

    def dimensions(self) -> list[str]:
        names = [*self.scope.names, *(["(cash)"] if self.cash else [])]
        if len(names) < 2:
            raise ConfigError(f"with one sleeve, the action '{self.action}' needs cash = true.")
        return names

    def choices(self) -> dict[str, list[float]]:
        names = self.dimensions()
        only = zip(names, (2 * np.eye(len(names)) - 1).tolist(), strict=True)
        return {"equal": [0.0] * len(names)} | {f"only {name}": wish for name, wish in only}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        arrays = Acting.arrays(self, n)
        arrays["held"][:] = 1 / len(arrays["held"])
        return arrays

    def share(self, d: int) -> float:
        return float(1.0 + self.wish[d])

    def decide(self, book: Book) -> None:
        if not self.consider(book):
            return
        total, width = 0.0, len(self.wish)
        for d in range(width):
            total += self.share(d)
        for d in range(width):
            self.hold(d, self.share(d) / total if total > 0.0 else 1 / width)
        for k in range(book.n):
            book.allocation[k] = self.held[k]


class DeltaWeightsSpace(WeightsSpace):
    """Each weight is the equal one plus up to `max_offset`, and they are scaled to add up to 1."""

    max_offset: float

    def choices(self) -> dict[str, list[float]]:
        names = self.dimensions()
        return {"equal": [0.0] * len(names)} | {
            f"{word} {name}": [sign * (each == name) for each in names]
            for name, (word, sign) in product(names, (("more", 1.0), ("less", -1.0)))
        }

    def terms(self) -> dict[str, Any]:
        return {"max_offset": self.max_offset}

    def share(self, d: int) -> float:
        return float(max(1 / len(self.wish) + self.max_offset * self.wish[d], 0.0))


class ExposureSpace(_Ranged, Sleeve):
    """With `limit_orders` a second number, if positive, trades by a limit order that rests for one bar."""

    _range = (-1.0, 1.0, 5)
    limit_orders: bool
    limit_bps: float

    def dimensions(self) -> list[str]:
        if len(self.scope.names) != 1:
            raise ConfigError(f"it trades one instrument, not {len(self.scope.names)}. Name it in `symbols`.")
        return ["exposure", "passive"] if self.limit_orders else ["exposure"]

    def choices(self) -> dict[str, list[float]]:
        levels = super().choices()
        if not self.limit_orders:
            return levels
        kinds = ("market", -1.0), ("limit", 1.0)
        return {f"{name} {kind}": [*wish, sign] for kind, sign in kinds for name, wish in levels.items()}

    def state_names(self) -> list[str]:
        return [*self.dimensions(), *(["position"] if self.limit_orders else [])]

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.lot = self.scope.instruments[0].lot
        arrays = _Ranged.arrays(self, n)
        # It is flat until its first action, even where the middle of the range is not.
        arrays["wish"][0], arrays["held"][0] = -(self.highest + self.lowest) / (self.highest - self.lowest), 0
        return arrays

    def own_state(self, view: Bar, at: int) -> None:
        if self.limit_orders:
            value = view.position[0] * view.unit_value(0)
            self.inputs[at] = value / view.equity if view.equity > 0.0 else 0.0

    def fall(self, view: Bar) -> float:
        return max(1.0 - view.equity / view._peak, 0.0)

    def on_bar(self, bar: Bar) -> None:
        if self.consider(bar):
            self.trade(bar, self.level())

    def trade(self, bar: Bar, exposure: float) -> None:
        bar.target[0] = exposure


class PassiveExposureSpace(ExposureSpace):
    sizes_from_equity = True

    _sized_for: float = 0.0  # the exposure at which...
    _goal: float = 0.0  # ...this many units were wanted
    _was_trading: bool = False

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"limit_bps": self.limit_bps}

    def trade(self, bar: Bar, exposure: float) -> None:
        """An order that did not fill is placed again, of the type that is asked for now."""
        self.held[1] = self.wish[1] > 0.0
        if bar._trading and not self._was_trading:  # the record has just been given another capital
            self._was_trading, self._sized_for = True, math.nan
        if exposure != self._sized_for and bar.unit_value(0) > 0.0:
            self._sized_for, self._goal = exposure, exposure * max(bar.equity, 0.0) / bar.unit_value(0)
        bar.cancel(0)
        missing = self._goal - bar.position[0]
        if abs(missing) <= 1e-9 * abs(self._goal) or abs(missing) < self.lot * (1.0 - 1e-9):
            return
        if self.held[1]:
            away = bar.spread[0] / 2 + bar.close[0] * self.limit_bps * BASIS_POINT
            bar.order(0, missing, bar.close[0] - math.copysign(away, missing), None, 1)
        else:
            bar.order(0, missing)

    def rescale(self, i: int, factor: float) -> None:
        self._goal /= factor


POLICY_SPACES: dict[str, type[Acting]] = {
    "target_vol": TargetVolSpace,
    "overlay": OverlaySpace,
    "selector": SelectorSpace,
    "weights": WeightsSpace,
    "delta_weights": DeltaWeightsSpace,
}
