"""The class of all features, and the features that operators make of them."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from fxsim.engine.base.durations import parse_duration
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.ownership import is_the_engines
from fxsim.engine.kernels import elementwise
from fxsim.engine.plugins.base import Plugin, compiled, parameters, shared_with_copies
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.operators import Operators

# How values scale with prices in a split is a power: 1 for a price, -1 for volume and 0 for a ratio.
MIXED = math.nan  # no power does, as for a price plus 5


class AsGiven(float):
    """The power of the user's own values. They are left alone, but may be for each share, as earnings are."""


AS_GIVEN = AsGiven(0.0)

_SIGNS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "**",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "bitwise_and": "&",
    "bitwise_or": "|",
}


class Recipe(NamedTuple):
    """The call that made a feature, which a sweep makes again with other keywords."""

    function: Callable[..., Any]
    keywords: dict[str, Any]


class Feature(Plugin, Operators["Feature"]):
    """A number for each instrument, worked out bar by bar and NaN until warm. Subclass it and write `update`.

    `of` is its input: a bar field (by default "close") or another feature. `on` runs it on longer bars. With
    `partial=True`, a built-in rolling feature gives values before its window is full. Arithmetic and comparisons
    make new features.

    >>> class Squared(fxsim.Feature):
    ...     def update(self, bar, i):
    ...         return bar.value[i] ** 2
    >>> variance = fxsim.sma(20, of=Squared(of=fxsim.returns()))
    >>> trend = (fxsim.ema(12) - fxsim.ema(26)) / fxsim.atr(14)
    """

    _entry = "update_all"
    _duty = "update"
    _reserved: ClassVar[tuple[str, ...]] = ("of",)
    _period = None
    _recipe = None
    _fits_any_bars: ClassVar[bool] = False  # so it has no say in which bars its reader runs on
    _reads_market: ClassVar[bool] = False  # it is handed the loop's `MarketState`
    _belongs_to_bar: ClassVar[tuple[str, ...]] = ()  # fields that it needs as they were when its bar ended
    keeps_units: ClassVar[bool] = False  # given prices it gives prices, as a mean does and a return does not

    of: Any = "close"

    def inputs(self) -> dict[str, Any]:
        """Further features, numbers or bar fields to read. Each appears under its name on `bar`."""
        return {}

    def update(self, bar: Input, i: int) -> float:
        """Take in `bar.value[i]`, and return instrument `i`'s new value, or NaN until there is one."""
        raise NotImplementedError

    def update_all(self, bar: Input) -> None:
        """Called when some instrument has closed a bar. Override it to see them all at once, and write `bar.out`."""
        for i in range(bar.n):
            if (bar.n == 1 or bar.fresh[i]) and not math.isnan(bar.value[i]):
                bar.out[i] = self.update(bar, i)

    def rescale(self, i: int, factor: float) -> None:
        """After a split, restate what is remembered of instrument `i` as if its input were times `factor`."""
        if self._remembers():
            raise ConfigError(
                "it remembers prices from before a split. Give it `rescale`, or use adjusted prices."
            )

    def on(self, period: str) -> Self:
        """The same feature of longer bars, such as "1h", "1d", "1w" or "1mo", as known at each moment."""
        twin = copy.copy(self)
        vars(twin)["_period"] = period
        return twin

    def _output(self, n: int) -> NDArray[np.float64]:
        return np.full(n, np.nan)

    def _power(self, powers: Mapping[str, float]) -> float:
        """How its values scale with prices, given how each input's do."""
        return powers["value"] if self.keeps_units else 0.0

    def _outline(self) -> tuple[Any, ...]:
        """All that decides how it is wired, apart from its inputs."""
        return type(self), self._period, self.keeps_units

    def _remembers(self) -> bool:
        return any(isinstance(value, np.ndarray) for value in vars(self).values())

    def _restate(self, i: int, factors: Mapping[str, float]) -> None:
        """Call `rescale` with the factor of the first input that a split changes."""
        changed = [factor for factor in factors.values() if factor != 1.0]
        if not any(map(math.isnan, changed)):
            self.rescale(i, changed[0] if changed else 1.0)
        elif self._remembers():
            raise ConfigError(
                "it remembers values that a split changes by no fixed factor, such as a price plus a number, its "
                "logarithm, or a column or series over a price. Use ratios of prices, a column that holds the "
                "ratio, or adjusted prices."
            )

    def _shared_with_runs(self) -> dict[int, Any]:
        """Its inputs are copied when their own turn comes."""
        held = {
            id(each): each
            for each in (*vars(self).values(), self._recipe)
            if isinstance(each, Feature | Recipe)
        }
        return shared_with_copies(self) | held

    def _apply(self, name: str, *operands: Any) -> "Feature":
        if not all(isinstance(each, Feature | Real | np.bool_ | str) or _is_0d(each) for each in operands):
            return NotImplemented  # type: ignore[no-any-return]
        return operation(name, *operands)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        """A parameter that takes a feature also takes a function that returns one."""
        return core_schema.no_info_before_validator_function(
            lambda value: made_by(value, {}) if callable(value) else value,
            core_schema.is_instance_schema(cls),
        )


def _is_0d(value: Any) -> bool:
    """NumPy compares a scalar with a feature as an array without dimensions."""
    return isinstance(value, np.ndarray) and not value.ndim


class Outputs:
    """An indicator's several features, as the fields of a dataclass."""

    def __iter__(self) -> Iterator[Feature]:
        return iter(vars(self).values())

    def on(self, period: str) -> Self:
        return type(self)(*(each.on(period) for each in self))

    def hint(self) -> str:
        return f"Pick one of its features, such as `.{next(iter(vars(self)))}`."

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(vars(self))})"


class Stateless(Feature):
    """A feature whose value follows from its inputs' present values."""

    def _restate(self, i: int, factors: Mapping[str, float]) -> None:
        """It remembers nothing."""


@compiled
class Constant(Stateless):
    _fits_any_bars = True

    number: float

    def update_all(self, bar: Input) -> None:
        for i in range(bar.n):
            bar.out[i] = self.number

    def __repr__(self) -> str:
        return repr(self.number).removesuffix(".0")


@compiled
class Operation(Stateless):
    """One operation on up to three inputs. All operations share its compiled code."""

    name: str
    second: Any = None
    third: Any = None

    def _operands(self) -> list[Any]:
        return [each for each in (self.of, self.second, self.third) if each is not None]

    def inputs(self) -> dict[str, Any]:
        _, second, third, *_ = *self._operands(), self.of, self.of
        return {"second": second, "third": third}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.code = elementwise.OPERATIONS.index(self.name)
        return {}

    def update_all(self, bar: Input) -> None:
        elementwise.apply(self.code, bar.value, bar.second, bar.third, bar.out)

    def _is_condition(self) -> bool:
        return elementwise.LESS <= elementwise.OPERATIONS.index(self.name) <= elementwise.NOT

    def _power(self, powers: Mapping[str, float]) -> float:
        power = self._power_of_result(powers)
        operands = list(powers.values())[self.name == "where" : len(self._operands())]
        if self._is_condition() or self.name == "sign" or AsGiven not in map(type, operands):
            return power
        return MIXED if power else AS_GIVEN

    def _power_of_result(self, powers: Mapping[str, float]) -> float:
        first, second, _ = powers.values()
        match self.name:
            case "multiply":
                return first + second
            case "divide":
                return first - second
            case "sqrt":
                return first / 2
            case "power" if isinstance(self.second, Constant):
                return first * self.second.number
            case "power" | "log" | "exp" | "tanh":
                return 0.0 if first == second == 0.0 else MIXED
        if self._is_condition() or self.name == "sign":
            return 0.0
        terms = list(zip(self._operands(), powers.values(), strict=False))[self.name == "where" :]
        found = {power for operand, power in terms if not _fits_any_unit(operand)} or {0.0}
        return found.pop() if len(found) == 1 else MIXED

    def _outline(self) -> tuple[Any, ...]:
        exponent = self.name == "power" and isinstance(self.second, Constant) and self.second.number
        return *super()._outline(), self.name, exponent, *map(_fits_any_unit, self._operands())

    def __bool__(self) -> bool:
        if self.name in ("equal", "not_equal") and Constant not in map(type, self._operands()):
            return (self.of is self.second) == (self.name == "equal")  # as lists and dicts expect
        if self._is_condition():
            raise TypeError(
                "A comparison of features has a value at each bar, so it is neither true nor false. Write "
                "`(a > b) & (b > c)`, `|` and `~` for `and`, `or` and `not`, and fxsim.where for `if`."
            )
        return True

    def __repr__(self) -> str:
        operands = [label(each) if isinstance(each, Feature) else repr(each) for each in self._operands()]
        if self.name in _SIGNS:
            return f"({operands[0]} {_SIGNS[self.name]} {operands[1]})"
        return f"{self.name}({', '.join(operands)})"


def _fits_any_unit(operand: Any) -> bool:
    return isinstance(operand, Constant) and (operand.number == 0.0 or not math.isfinite(operand.number))


def as_input(value: Any) -> Any:
    """A number as a feature. Anything else is left for the wiring to judge."""
    return Constant(float(value)) if isinstance(value, Real | np.bool_) or _is_0d(value) else value


def operation(name: str, *operands: Any) -> Feature:
    """`name` is among `elementwise.OPERATIONS`."""
    first, *others = map(as_input, operands)
    return Operation(name, *others, of=first)


def made_by(function: Callable[..., Any], keywords: dict[str, Any]) -> Feature:
    """The feature that a function or a class gives, which remembers the call."""
    name, made = getattr(function, "__name__", "the function"), function(**keywords)
    if not isinstance(made, Feature):
        several = f" {made.hint()}" if isinstance(made, Outputs) else ""
        raise ConfigError(f"`{name}` must return a feature, and returns a {type(made).__name__}.{several}")
    if not isinstance(function, type):
        made = copy.copy(made)
        vars(made)["_recipe"] = Recipe(function, keywords)
    return made


def inputs_of(feature: Feature) -> dict[str, Any]:
    """All that a feature reads, by the name that it has on `bar`."""
    method = type(feature).inputs  # a parameter or an array may have that name
    further = method(feature) if callable(method) else {}
    return {name: as_input(each) for name, each in {"value": feature.of, **further}.items()}


def walk(features: Iterable[Any], seen: dict[int, Feature] | None = None) -> Iterator[Feature]:
    """These features and all that they read, each once."""
    seen = {} if seen is None else seen
    for feature in features:
        if isinstance(feature, Feature) and id(feature) not in seen:
            seen[id(feature)] = feature
            yield feature
            yield from walk(inputs_of(feature).values(), seen)


def by_name(asked: Mapping[str, Any]) -> dict[str, Any]:
    """An indicator with several outputs, such as `macd`, gives a name to each: `macd_line`, `macd_signal`."""
    named: dict[str, Any] = {}
    for name, each in asked.items():
        parts = (
            {f"{name}_{key}": one for key, one in vars(each).items()} if isinstance(each, Outputs) else None
        )
        named |= parts or {name: each}
    return named


def period_of(feature: Any, known: dict[int, tuple[Any, str | None]] | None = None) -> str | None:
    """The bars that a feature names, or else the shortest of its inputs', provided that they all name theirs."""
    if not isinstance(feature, Feature):
        return None
    known = {} if known is None else known
    if id(feature) not in known:
        inputs = () if feature._period else inputs_of(feature).values()
        periods = [period_of(each, known) for each in inputs if not getattr(each, "_fits_any_bars", False)]
        shortest = min(map(str, periods), key=parse_duration) if periods and all(periods) else None
        known[id(feature)] = feature, feature._period or shortest
    return known[id(feature)][1]


def settings_of(feature: Feature) -> object:
    """Equal for two features of one class if they are sure to give the same values from the same inputs."""
    values = [getattr(feature, name, None) for name in parameters(type(feature)) if name != "of"]
    inputs = set(map(id, inputs_of(feature).values()))
    own = [None if isinstance(each, Feature) and id(each) in inputs else each for each in values]
    return repr(own) if is_the_engines(type(feature)) and _is_plain(own) else id(feature)


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, int | float | str | None)
    )


def label(feature: Feature) -> str:
    """Its repr, with the longer bars that it and its inputs name."""
    text, each = repr(feature), feature
    while isinstance(each, Feature):
        text += f".on('{each._period}')" if each._period else ""
        each = None if isinstance(each, Operation) else each.of  # type: ignore[assignment]
    return text
