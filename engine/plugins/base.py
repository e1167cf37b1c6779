"""What every plugin shares: annotated attributes are its parameters, and all attributes are its state."""

import copy
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from fxsim.engine.base.annotations import is_array, own_methods
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.base.ownership import is_fxsims
from fxsim.engine.base.settings import NOT_A_NUMBER, took_flag_for_number
from fxsim.engine.plugins.scope import Scope, Table

_IMMUTABLE = frozenset({bool, int, float, str, type(None)})


class Plugin:
    _entry: ClassVar[str]  # the method that the loop calls
    _duty: ClassVar[str]  # the method that a subclass must write
    _compiled: ClassVar[bool] = False
    _reserved: ClassVar[tuple[str, ...]] = ()  # parameters that the engine reads, given by name only
    _yielding: ClassVar[dict[str, Any]] = {}  # more of those, with their types, unless a plugin has its own
    _paths: ClassVar[tuple[str, ...]] = ()  # parameters that name files, relative to the config
    _fixed: ClassVar[tuple[str, ...]] = ()  # flags that are compiled in, to spare a test on every bar

    scope = Scope()  # set on a run's copy before `features` and `arrays` are called

    def __init_subclass__(cls) -> None:
        if "_compiled" not in vars(cls) and own_methods(cls):
            cls._compiled = False  # new code is plain until it is marked itself

    def __init__(self, *ordered: Any, **named: Any) -> None:
        cls = type(self)
        known = parameters(cls)
        positional = [name for name in known if name not in reserved(cls)]
        if len(ordered) > len(positional) or named.keys() & positional[: len(ordered)]:
            raise ConfigError(f"{cls.__name__} takes ({', '.join(positional)}), each at most once.")
        values = self._gathered(dict(zip(positional, ordered, strict=False)) | named)
        self._set(values)
        for name, kind in attributes(cls).items():
            if name in yielding(cls):
                continue
            if name not in values and hasattr(cls, name):
                setattr(self, name, _checked(cls, name, kind, copy.deepcopy(getattr(cls, name))))
            elif name not in values and name in known:
                raise ConfigError(f"{cls.__name__} needs a value for '{name}'.")

    def _gathered(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Given values by parameter, for a plugin that takes further names into one of its own."""
        return values

    def _set(self, values: Mapping[str, Any]) -> None:
        cls = type(self)
        known = parameters(cls)
        for name, value in values.items():
            if name not in known and isinstance(default := getattr(cls, name, None), int | float | str):
                example = f"{name}: {type(default).__name__} = {default!r}"
                raise ConfigError(
                    f"{cls.__name__}.{name} is a parameter only if annotated, as in `{example}`."
                )
            if name not in known:
                raise ConfigError(f"{cls.__name__} has no parameter '{name}'. {suggestion(name, known)}")
            setattr(self, name, _checked(cls, name, known[name], value))
            if name in yielding(cls):  # kept apart, since the plugin may use the name for its state
                setattr(self, f"_given_{name}", getattr(self, name))

    def _with(self, values: Mapping[str, Any]) -> Self:
        twin = copy.copy(self)
        twin._set(self._gathered(values))
        return twin

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        """State for `n` instruments (a policy's sleeves). Each array becomes an attribute."""
        return {}

    def notes(self) -> list[str]:
        """Sentences for the summary's assumptions."""
        return []

    def _for_run(self, scope: Scope) -> Self:
        """A copy that shares no state with this one."""
        is_simple = all(type(value) in _IMMUTABLE or value is self.scope for value in vars(self).values())
        twin = copy.copy(self) if is_simple else copy.deepcopy(self, self._shared_with_runs())
        # Copying has slowed every lookup in the object's own dict, and a plain one is quick again.
        object.__setattr__(twin, "__dict__", {**vars(twin), "scope": scope})
        for name in _class_state(type(self)):
            if name not in vars(twin):
                setattr(twin, name, copy.deepcopy(getattr(self, name)))
        return twin

    def _shared_with_runs(self) -> dict[int, Any]:
        return shared_with_copies(self)

    def __repr__(self) -> str:
        cls = type(self)
        texts = {name: repr(getattr(self, name, None)) for name in parameters(cls)}
        changed = [f"{name}={text}" for name, text in texts.items() if text != repr(getattr(cls, name, ...))]
        return f"{cls.__name__}({', '.join(changed)})"


Function = TypeVar("Function", bound=Callable[..., Any])
PluginClass = TypeVar("PluginClass", bound=type[Plugin])


def per_class(function: Function) -> Function:
    """`functools.cache`, keeping the signature: to mypy a class is not hashable."""
    return cast(Function, cache(function))


def compiled(cls: PluginClass) -> PluginClass:
    """Mark a sleeve, policy, cost or feature class to run as native code. The class passed in stays plain.

    Its methods may then use numbers, text, NumPy arrays, `math` and plain helper functions. Every attribute that
    changes must be annotated on the class. `features` and `arrays` still run as Python.

    >>> @fxsim.compiled
    ... class Half(fxsim.Sleeve):
    ...     def on_bar(self, bar):
    ...         bar.target[0] = 0.5
    """
    if not (isinstance(cls, type) and issubclass(cls, Plugin)):
        raise ConfigError(
            "@fxsim.compiled goes on a sleeve, policy, cost or feature class. Helpers need no mark."
        )
    names = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(cls.__name__, (cls,), {"_compiled": True, **names})  # type: ignore[return-value]


def snake_case(class_name: str) -> str:
    """SmaCross is `sma_cross`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name).lower()


@per_class
def attributes(cls: type[Plugin]) -> dict[str, Any]:
    """Annotated attributes, other than the arrays that `arrays` makes, with their types."""
    hints = get_type_hints(cls, include_extras=True)
    annotated = {
        name: kind
        for name, kind in hints.items()
        if ClassVar not in (kind, get_origin(kind)) and (hasattr(cls, name) or not is_array(kind))
    }
    return annotated | yielding(cls)


@per_class
def yielding(cls: type[Plugin]) -> dict[str, Any]:
    """Those of the engine's keys that the class has neither annotated nor given a value of another kind."""
    hints = get_type_hints(cls) if cls._yielding else {}
    kept = {}
    for name, kind in cls._yielding.items():
        with suppress(ValidationError):
            if name not in hints:
                if (default := getattr(cls, name)) is not None:
                    TypeAdapter(kind).validate_python(default, strict=True)
                kept[name] = kind
    return kept


def reserved(cls: type[Plugin]) -> tuple[str, ...]:
    """The parameters that the engine reads."""
    return (*cls._reserved, *yielding(cls))


def engine_value(plugin: Plugin, name: str) -> Any:
    """What the engine reads under a reserved name, or None where the plugin has that name for its own use."""
    cls = type(plugin)
    if name not in cls._yielding:
        return getattr(plugin, name, None)
    return vars(plugin).get(f"_given_{name}", getattr(cls, name)) if name in yielding(cls) else None


@per_class
def parameters(cls: type[Plugin]) -> dict[str, Any]:
    """The attributes that a user may set: the plugin's own, then those that the engine reads."""
    public = {name: kind for name, kind in attributes(cls).items() if not name.startswith("_")}
    return {name: public[name] for name in sorted(public, key=lambda name: name in reserved(cls))}


@per_class
def table_parameters(cls: type[Plugin]) -> tuple[str, ...]:
    return tuple(name for name, kind in attributes(cls).items() if Table in (kind, *get_args(kind)))


def tables_of(plugin: Plugin) -> dict[str, Any]:
    """The tables that a plugin was given, by parameter. Until it is planned they are files or frames."""
    given = {name: getattr(plugin, name, None) for name in table_parameters(type(plugin))}
    return {name: table for name, table in given.items() if table is not None}


def shared_with_copies(plugin: Plugin) -> dict[int, Any]:
    """A plugin's scope and tables by their ids, as `deepcopy` takes them. They never change, so are no state."""
    return {id(value): value for value in (plugin.scope, *tables_of(plugin).values())}


@per_class
def _class_state(cls: type[Plugin]) -> list[str]:
    """Containers on a user's class, which would carry one run's contents into the next."""
    own = [base for base in cls.__mro__[:-1] if not is_fxsims(base.__module__)]
    names = {name for base in own for name in vars(base) if not name.startswith("__")}
    return sorted(
        name for name in names if isinstance(getattr(cls, name), list | dict | set | deque | np.ndarray)
    )


@per_class
def adapter(cls: type[Plugin], name: str) -> TypeAdapter[Any]:
    kind = attributes(cls)[name]
    try:
        return TypeAdapter(
            kind, config=ConfigDict(arbitrary_types_allowed=True, ser_json_inf_nan="constants")
        )
    except PydanticUserError:  # a model or dataclass brings its own config
        return TypeAdapter(kind)


def _checked(cls: type[Plugin], name: str, kind: Any, value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if hasattr(value, "to_dict") and getattr(value, "ndim", 0) == 1 and "dict[" in str(kind):
        value = value.to_dict()  # a pandas Series
    is_default = value is None and getattr(cls, name, ...) is None
    if type(value) is kind or is_default or name in table_parameters(cls):
        return value
    try:
        checked = adapter(cls, name).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(each["msg"].removeprefix("Value error, ") for each in error.errors())
        raise ConfigError(f"{cls.__name__}: {name} = {value!r} is not valid. {'; '.join(reasons)}") from None
    if took_flag_for_number(value, checked) and value is not getattr(cls, name, ...):
        raise ConfigError(f"{cls.__name__}: {name} = {value!r} is not valid: {NOT_A_NUMBER}.")
    return checked
