"""The action spaces: how a wish within [-1, 1] becomes allocations or a position."""

import math
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import Bar, Book, ConfigError, Feature, Policy, Sleeve, in_universe
from fxsim.engine.base.arrays import F64, Flags, read_only
from fxsim.engine.base.words import listed
from fxsim.engine.costs import BASIS_POINT
from fxsim.strategies.allocation import HIGHEST_TARGET, VolatilityScaling, scale_to_volatility
from fxsim.strategies.learning.agents.acting import NETWORK, Acting, stretch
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

    def level(self, row: int) -> float:
        at = row * self.action_width
        self.hold(at, stretch(self.wish[at], self.lowest, self.highest))
        return float(self.held[at])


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
        if self.consider(book, 0):
            scale_to_volatility(book.allocation, book.past, self.level(0) / self.annualiser, 1.0)


class OverlaySpace(_Ranged, Overlay):
    _range = (0.5, 1.5, 5)

    def dimensions(self) -> list[str]:
        return ["multiplier"]

    def columns(self) -> list[list[int]]:
        return [[self.scope.index(name) for name in self.sleeve or self.scope.names]]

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
        if self.consider(book, 0):
            multiplier = self.level(0)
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

    def own_state(self, view: Book, row: int, at: int) -> None:
        self.inputs[at] = max(self._locked - 1, 0)

    def choose(self, book: Book) -> int:
        return best_action(self.wish, 0, len(self.wish))

    def decide(self, book: Book) -> None:
        if self.consider(book, 0):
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
        if not self.consider(book, 0):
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
    """Each instrument has an equal share of the capital, and an exposure of that share from its own observation.

    With `limit_orders` a second number, if positive, trades by a limit order that rests for one bar.
    """

    _range = (-1.0, 1.0, 5)
    limit_orders: bool
    limit_bps: float
    only: str | None
    never_warm: Flags

    def dimensions(self) -> list[str]:
        return ["exposure", "passive"] if self.limit_orders else ["exposure"]

    def columns(self) -> list[list[int]]:
        return [[i] for i in range(len(self.scope.names))]

    def acts_on(self) -> list[int]:
        return list(range(len(self.scope.names))) if self.only is None else [self.scope.index(self.only)]

    def choices(self) -> dict[str, list[float]]:
        levels = super().choices()
        if not self.limit_orders:
            return levels
        kinds = ("market", -1.0), ("limit", 1.0)
        return {f"{name} {kind}": [*wish, sign] for kind, sign in kinds for name, wish in levels.items()}

    def state_names(self) -> list[str]:
        return [*self.dimensions(), *(["position"] if self.limit_orders else [])]

    def features(self) -> dict[str, Feature]:
        return Acting.features(self) | {"counts": in_universe()}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if self.drawdown_at >= 0 and len(self.acts_on()) > 1:
            raise ConfigError(
                "it learns one instrument at a time, so it cannot observe the drawdown of them all. "
                "List its `observation` without 'drawdown'."
            )
        arrays = _Ranged.arrays(self, n)
        # It is flat until its first action, even where the middle of the range is not.
        self.flat_wish = -(self.highest + self.lowest) / (self.highest - self.lowest)
        arrays["wish"][:: self.action_width], arrays["held"][:] = self.flat_wish, 0.0
        return arrays | {"never_warm": np.full(self.row_count, self._source == NETWORK)}

    def notes(self) -> list[str]:
        cold = [self.scope.names[self.first_observed[0] + row] for row in np.flatnonzero(self.never_warm)]
        note = f"It never traded {listed(cold)}, whose observation was never warm while in the universe."
        return [*super().notes(), *([note] if cold else [])]

    def own_state(self, view: Bar, row: int, at: int) -> None:
        if self.limit_orders:
            i = self.first_observed[0] + row
            value = view.position[i] * view.unit_value(i) * self.row_count
            self.inputs[at] = value / view.equity if view.equity > 0.0 else 0.0

    def fall(self, view: Bar) -> float:
        return max(1.0 - view.equity / view._peak, 0.0)

    def on_bar(self, bar: Bar) -> None:
        """`uncertainty` is left as the mean over the instruments that have just been decided."""
        total, count = 0.0, 0
        for row in range(self.row_count):
            i = self.first_observed[0] + row
            if not (bar.fresh[i] and self.consider(bar, row)):
                continue
            if not bar.counts[i]:
                self.wish[row * self.action_width] = self.flat_wish
            self.trade(bar, row, i, self.level(row))
            if self._source == NETWORK and bar.counts[i] and all_finite(self.inputs):
                self.never_warm[row] = False
                total, count = total + self.uncertainty, count + 1
        if count:
            self.uncertainty = total / count

    def trade(self, bar: Bar, row: int, i: int, exposure: float) -> None:
        bar.target[i] = exposure / self.row_count


class PassiveExposureSpace(ExposureSpace):
    sizes_from_equity = True

    sized_for: F64  # for each row, the exposure at which...
    units_wanted: F64  # ...this many units were wanted
    was_trading: Flags
    lots: F64

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"limit_bps": self.limit_bps}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return ExposureSpace.arrays(self, n) | {
            "sized_for": np.zeros(self.row_count),
            "units_wanted": np.zeros(self.row_count),
            "was_trading": np.zeros(self.row_count, np.bool_),
            "lots": read_only(np.array([each.lot for each in self.scope.instruments], float)),
        }

    def trade(self, bar: Bar, row: int, i: int, exposure: float) -> None:
        """An order that did not fill is placed again, of the type that is asked for now."""
        passive = row * self.action_width + 1
        self.held[passive] = self.wish[passive] > 0.0
        if bar._trading and not self.was_trading[row]:  # the record has just been given another capital
            self.was_trading[row], self.sized_for[row] = True, math.nan
        if exposure != self.sized_for[row] and bar.unit_value(i) > 0.0:
            self.sized_for[row] = exposure
            self.units_wanted[row] = exposure * max(bar.equity, 0.0) / self.row_count / bar.unit_value(i)
        bar.cancel(i)
        wanted = self.units_wanted[row]
        missing = wanted - bar.position[i]
        if abs(missing) <= 1e-9 * abs(wanted) or abs(missing) < self.lots[i] * (1.0 - 1e-9):
            return
        if self.held[passive]:
            away = bar.spread[i] / 2 + bar.close[i] * self.limit_bps * BASIS_POINT
            bar.order(i, missing, bar.close[i] - math.copysign(away, missing), None, 1)
        else:
            bar.order(i, missing)

    def rescale(self, i: int, factor: float) -> None:
        if 0 <= (row := i - self.first_observed[0]) < self.row_count:
            self.units_wanted[row] /= factor


def all_finite(values: F64) -> bool:
    finite = True
    for k in range(len(values)):
        finite &= math.isfinite(values[k])
    return finite


POLICY_SPACES: dict[str, type[Acting]] = {
    "target_vol": TargetVolSpace,
    "overlay": OverlaySpace,
    "selector": SelectorSpace,
    "weights": WeightsSpace,
    "delta_weights": DeltaWeightsSpace,
}
