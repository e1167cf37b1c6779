"""What an agent observes: features by name, gathered into one array that compiled code can read."""

import copy
import hashlib
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import (
    ConfigError,
    Feature,
    Input,
    close_of,
    compiled,
    lagged,
    latest,
    returns,
    series,
    trailing,
    volatility,
)
from fxsim.engine.base.arrays import F64, I64, read_only
from fxsim.engine.base.comparable import comparable
from fxsim.engine.base.errors import suggestion
from fxsim.engine.native.source import syntax
from fxsim.engine.plugins.base import parameters
from fxsim.engine.plugins.feature import Constant, inputs_of, label
from fxsim.engine.plugins.scope import Scope
from fxsim.strategies.learning.agents.design import Design
from fxsim.strategies.signals import basis_z, carry_z, depth_z, funding_trend, vix_ratio

OWN_STATE = ("action", "drawdown")  # the agent fills these in itself


@compiled
class _tap(Feature):
    """Keeps its input's last finite values in a row of the agent's array."""

    keeps_units = True
    rows: F64

    def labels(self, name: str) -> list[str]:
        """A name for each of its rows."""
        return [name]

    def _for_run(self, scope: Scope) -> Self:
        return copy.copy(self)  # a deep copy would have rows of its own

    def _output(self, n: int) -> F64:
        return self.rows

    def update_all(self, bar: Input) -> None:
        for i in range(bar.n):
            if math.isfinite(bar.value[i]):
                bar.out[i] = bar.value[i]

    def rescale(self, i: int, factor: float) -> None:
        """The engine restates the row."""


@compiled
class _faded(_tap):
    """A row for each of `half_lives`: a mean whose weights halve in that many bars, and NaN before then."""

    keeps_units = False
    half_lives: list[float]
    weights: F64
    levels: F64
    seen: I64

    def labels(self, name: str) -> list[str]:
        return [f"{name}_{each:g}" for each in self.half_lives]

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return {
            "weights": read_only(1.0 - 0.5 ** (1.0 / np.array(self.half_lives))),
            "levels": np.zeros(len(self.half_lives) * n),
            "seen": np.zeros(n, np.int64),
        }

    def update_all(self, bar: Input) -> None:
        for i in range(bar.n):
            if bar.fresh[i] and math.isfinite(bar.value[i]):
                self.seen[i] += 1
                for row in range(len(self.weights)):
                    at = row * bar.n + i
                    self.levels[at] += self.weights[row] * (bar.value[i] - self.levels[at])
                    if self.seen[i] >= self.half_lives[row]:
                        bar.out[at] = self.levels[at]


def _carry_basis(design: Design) -> dict[str, Feature]:
    if design.perpetual is None or design.spot is None:
        raise ConfigError("observing 'carry_basis' needs the symbols `perpetual` and `spot`.")
    return {
        "carry_z": carry_z(design.carry, key=design.perpetual),
        "basis_z": basis_z(design.perpetual, design.spot),
        "funding_trend": funding_trend(design.carry, key=design.perpetual),
    }


GROUPS: dict[str, Callable[[Design], dict[str, Feature]]] = {
    "returns": lambda design: {"return": _faded(design.half_lives, of=returns())},
    "volatility": lambda design: {f"volatility_{design.window}": volatility(design.window)},
    "carry_basis": _carry_basis,
    "vix": lambda design: {"vix_ratio": vix_ratio(design.vix)},
    "depth": lambda design: {"depth_z": depth_z(design.depth)},
}

# The keys that say what a group reads. Its other keys show in its inputs' names.
_SOURCES = {"carry_basis": ("perpetual", "spot", "carry"), "vix": ("vix",), "depth": ("depth",)}


class Signals:
    """The feature `signals` holds all the others, row by row. `picks` are the places that each observation reads.

    `columns` lists each observation's sleeves or instruments. Several observations share `pooled_names`, which name
    no instrument.
    """

    def __init__(self, features: Mapping[str, Feature], scope: Scope, columns: list[list[int]]) -> None:
        single = dict(pair for name, feature in features.items() for pair in _one_number_each(name, feature))
        taps = [each if isinstance(each, _tap) else _tap(of=each) for each in single.values() or [latest()]]
        n, rows = len(scope.names), np.cumsum([0, *(len(tap.labels("")) for tap in taps)]).tolist()
        values = np.full(rows[-1] * n, np.nan)
        for tap, first, last in zip(taps, rows, rows[1:], strict=False):
            tap.rows = values[first * n : last * n] if first else values  # the first rows start the whole
        self.taps: dict[str, Feature] = {f"signal_{k}" if k else "signals": tap for k, tap in enumerate(taps)}
        self.names: list[str] = []
        self.pooled_names: list[str] = []
        self.picks: list[list[int]] = [[] for _ in columns]
        for name, tap, first in zip(single, taps, rows, strict=False):
            shared = _is_the_same_for_all(tap, scope)
            is_named = not shared and len(columns) == 1
            for row, text in enumerate(tap.labels(name), first):
                for place, column in enumerate(columns[0][:1] if shared else columns[0]):
                    self.names.append(f"{text}[{scope.names[column]}]" if is_named else text)
                    self.pooled_names.append(text if scope.instruments else self.names[-1])
                    for picks, own in zip(self.picks, columns, strict=True):
                        picks.append(row * n + own[place])


def named_features(design: Design, entries: list[str | Feature]) -> dict[str, Feature]:
    """An entry is a group, a series' name or a feature."""
    found: dict[str, Feature] = {}
    for entry in entries:
        if isinstance(entry, Feature):
            found[_name_among(found, entry)] = entry
        elif entry in GROUPS:
            found |= GROUPS[entry](design)
        elif entry in design.scope.series:
            found[entry] = series(entry)
        elif entry not in OWN_STATE:
            known = [*GROUPS, *OWN_STATE, *design.scope.series]
            raise ConfigError(f"'{entry}' cannot be observed. {suggestion(entry, known)}")
    return found


def _name_among(found: Mapping[str, Feature], feature: Feature) -> str:
    """Its label, numbered if another feature has that, as two lambdas do."""
    name = label(feature)
    is_taken = name in found and _recipe("", found[name]) != _recipe("", feature)
    return f"{name} ({len(found)})" if is_taken else name


def input_terms(design: Design, entries: list[str | Feature], own: Mapping[str, Feature]) -> dict[str, Any]:
    """What the inputs' names leave unsaid. `own` are the features of the user's subclass."""
    groups = [entry for entry in entries if isinstance(entry, str)]
    terms = {key: getattr(design, key) for group in groups for key in _SOURCES.get(group, ())}
    listed = named_features(design, [entry for entry in entries if isinstance(entry, Feature)])
    for name, feature in (listed | dict(own)).items():
        terms |= _recipe(f"feature {name}", feature)
    return terms


def _recipe(name: str, value: Any) -> dict[str, Any]:
    """A term for each parameter and input, so that a feature can gain one without outdating models."""
    if isinstance(value, Feature):
        terms = {name: type(value).__name__, f"{name}.on": value._period}
        parts = {key: getattr(value, key, None) for key in parameters(type(value))}
        held = set(map(id, parts.values()))
        further = {
            key: each for key, each in inputs_of(value).items() if key != "value" and id(each) not in held
        }
        parts = further | parts
    else:
        terms = {name: comparable(value)}
        items = enumerate(value) if isinstance(value, list | tuple) else ()
        parts = {
            str(key): each
            for key, each in (value.items() if isinstance(value, Mapping) else items)
            if isinstance(each, Feature) or callable(each)
        }
        # Without its source there is only bytecode, which differs between versions of Python.
        if inspect.isfunction(value) and isinstance(tree := syntax(value.__code__), tuple):
            terms[f"{name}.code"] = hashlib.sha256(ascii(tree).encode()).hexdigest()[:12]
    for key, each in parts.items():
        terms |= _recipe(f"{name}.{key}", each)
    return terms


def _one_number_each(name: str, feature: Feature) -> Iterator[tuple[str, Feature]]:
    if not isinstance(feature, trailing):
        yield name, feature
        return
    for age in reversed(range(feature.window)):
        one = lagged(age, of=feature.of) if age else latest(of=feature.of)
        yield f"{name}.{age}", one.on(feature._period) if feature._period else one


def _is_the_same_for_all(feature: Feature, scope: Scope) -> bool:
    if isinstance(feature, series) and not isinstance(feature.of, Feature):
        return isinstance(feature.key, str) or len(scope.find_series(feature.source).keys) <= 1
    if isinstance(feature, close_of | Constant):
        return True
    inputs = inputs_of(feature).values()
    return all(isinstance(each, Feature) and _is_the_same_for_all(each, scope) for each in inputs)
