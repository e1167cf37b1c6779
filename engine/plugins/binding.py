"""One plugin in one run: the call that the loop makes to it, and its state."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numpy.typing import NDArray

from fxsim.engine.base.errors import ConfigError, PluginError
from fxsim.engine.base.ownership import is_the_engines
from fxsim.engine.loop.state import Call
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.native.entry_points import Argument, RefusedError, compile_entry_point
from fxsim.engine.native.layout import Kind
from fxsim.engine.native.structs import Context, can_share
from fxsim.engine.plugins.base import Plugin, adapter, attributes, per_class, table_parameters
from fxsim.engine.plugins.failures import blamed, did_not_compile
from fxsim.engine.plugins.kinds import Stage
from fxsim.engine.plugins.live_arrays import kept_live_array

Snapshot = dict[str, NDArray[Any]]


class PythonCall:
    """Keeps alive what a `Call` into Python points at. Unlike a ctypes callback, it lets exceptions out."""

    def __init__(self, call: Call, function: Callable[..., None], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments
        call.entry_point, call.first, call.second = 0, id(function), id(arguments)


class Self(Context):
    """A compiled plugin's `self`."""


class Binding:
    def __init__(self, plugin: Plugin, who: str, number: int, context: Context, plain: bool) -> None:
        self.plugin, self.who = plugin, who
        self.context: Any = context
        self.call = Call(plugin=number)
        self.names: set[str] = set()  # that its compiled code mentions
        self._this: Self | None = None
        cls = type(plugin)
        if all(getattr(cls, name).__module__ == Stage.__module__ for name in (cls._duty, cls._entry)):
            raise PluginError(f"{who} has no `{cls._duty}` method.")
        with blamed(who, "in `arrays`"):
            self._make_arrays()
        if cls._compiled and not plain:
            self._compile()
        else:
            self.make_plain()

    @property
    def is_compiled(self) -> bool:
        return self._this is not None

    def _make_arrays(self) -> None:
        made = self.plugin.arrays(self.context.n)
        vars(self.plugin).update({name: _own_array(name, array) for name, array in made.items()})
        self._array_names = list(made)

    def reuse(self, plugin: Plugin) -> bool:
        """Take a fresh plugin of the same class. False if it needs other compiled code."""
        self.plugin = plugin
        self._make_arrays()
        if self._this is None:
            self.make_plain()
            return True
        values = {field.name: _shareable(plugin, field.name) for field in self._this._layout.fields}
        return self._this._refill(values, self.context.n == 1, plugin._fixed)

    def make_plain(self) -> None:
        self._pull()
        self._this = None
        cls = type(self.plugin)
        self._python = PythonCall(self.call, getattr(cls, cls._entry), self.plugin, self.context)

    def call_plain(self) -> Any:
        self.make_plain()
        return getattr(self.plugin, self.plugin._entry)(self.context)

    def _compile(self) -> None:
        plugin, context = self.plugin, self.context
        own, offered = _methods(type(plugin)), _methods(type(context))
        try:
            trusted = is_the_engines(type(plugin))
            reach = (_built_in_reach if trusted else _reach)(type(plugin), type(context))
            values = {name: _shareable(plugin, name) for name in sorted(reach.names)}
            this = Self.of(
                {name: value for name, value in values.items() if value is not None},
                context.n == 1,
                plugin._fixed,
            )
            arguments = Argument(this._layout, own), Argument(context._layout, offered)
            self.call.entry_point = compile_entry_point(reach, *arguments, trusted).address
        except (NumbaError, UnsupportedBytecodeError, RecursionError, RefusedError) as error:
            raise did_not_compile(self.who, error) from error
        self.call.first, self.call.second = this._address, context._address
        self._this, self.names = this, reach.names

    @contextmanager
    def in_python(self) -> Iterator[Any]:
        """The plugin, up to date. Numbers and arrays set on it meanwhile reach the compiled code."""
        self._pull()
        yield self.plugin
        for field in self._this._layout.fields if self._this else ():
            if self._this and field.kind in (Kind.NUMBER, Kind.ARRAY):
                self._this._rebind(field.name, _shareable(self.plugin, field.name))

    def _pull(self) -> None:
        for field in self._this._layout.fields if self._this else ():
            if field.kind is Kind.NUMBER:
                vars(self.plugin)[field.name] = getattr(self._this, field.name)

    def notes(self) -> list[str]:
        """The plugin's own remarks. Raises if its results cannot be trusted."""
        self._pull()
        if not self.is_compiled and (kept := kept_live_array(self.plugin, self.context)):
            raise PluginError(
                f"{self.who} keeps the live array `{kept[1]}` in `self.{kept[0]}`, where it changes with every bar. "
                "Keep a `.copy()` of it."
            )
        with blamed(self.who, "in `notes`"):
            notes = self.plugin.notes()
            return [notes] if isinstance(notes, str) else [str(note) for note in notes]

    def saved_names(self) -> list[str]:
        """Annotated attributes and arrays, and whatever else compiled code can change."""
        cls = type(self.plugin)
        fields = self._this._layout.fields if self._this else ()
        names = [*attributes(cls), *self._array_names, *(field.name for field in fields if field.writable)]
        fixed = {*cls._reserved, *table_parameters(cls)}
        return [name for name in dict.fromkeys(names) if name not in fixed and name in vars(self.plugin)]

    def save(self) -> Snapshot:
        self._pull()
        plugin, saved = self.plugin, {}
        with blamed(self.who, "while its state was saved"):
            for name in self.saved_names():
                value = getattr(plugin, name)
                if not isinstance(value, np.ndarray):
                    saved[name] = _encode(plugin, name, value)
                elif value.flags.writeable:
                    saved[name] = value.copy()
            if hasattr(plugin, "save"):
                saved["save()"] = _from_text(json.dumps(plugin.save()))
        return saved

    def as_reloaded(self, name: str) -> Any:
        """What saving and loading would make of an attribute."""
        with blamed(self.who, f"while `{name}` was saved and loaded"):
            return _decode(self.plugin, name, _encode(self.plugin, name, getattr(self.plugin, name)))

    def load(self, saved: Snapshot) -> None:
        with blamed(self.who, "while its state was loaded"), self.in_python() as plugin:
            for name, array in saved.items():
                if name == "save()":
                    plugin.load(json.loads(array.tobytes()))
                else:
                    setattr(plugin, name, _decode(plugin, name, array))


def _reach(plugin: type[Plugin], context: type[Context]) -> Reach:
    own, offered = _methods(plugin), _methods(context)
    by_name = {name: [each[name] for each in (own, offered) if name in each] for name in own | offered}
    return Reach(own[plugin._entry], by_name)


_built_in_reach = per_class(_reach)  # a user's code can change between runs, and the engine's cannot


def _methods(cls: type) -> dict[str, FunctionType]:
    return _built_in_methods(cls) if is_the_engines(cls) else _find_methods(cls)


def _find_methods(cls: type) -> dict[str, FunctionType]:
    members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, FunctionType)}


_built_in_methods = per_class(_find_methods)


def _own_array(name: str, array: Any) -> NDArray[Any]:
    if not isinstance(array, np.ndarray) or not array.ndim:
        raise ConfigError(f"`arrays` must give NumPy arrays, and '{name}' is {type(array).__name__}.")
    # A view or a global's array would carry state from one run into the next.
    return array.copy() if array.flags.writeable else np.ascontiguousarray(array)


def _shareable(plugin: Plugin, name: str) -> Any:
    """The attribute as compiled code can hold it, or None."""
    value = vars(plugin).get(name, getattr(type(plugin), name, None))
    if type(value) in (bool, int, float):
        return value
    if value is None or callable(value):
        return None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple) and all(isinstance(item, int | float) for item in value):
        value = np.array(value)
        value.flags.writeable = False
    return value if can_share(value) else None


_TEXT = np.dtype("S1")


def _from_text(text: str | bytes) -> NDArray[Any]:
    return np.frombuffer(text.encode() if isinstance(text, str) else text, _TEXT)


def _encode(plugin: Plugin, name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return np.array(value)
    if isinstance(value, np.random.Generator):
        return _from_text(json.dumps(value.bit_generator.state))
    return _from_text(
        adapter(type(plugin), name).dump_json(value, fallback=lambda item: item.tolist(), warnings=False)
    )


def _decode(plugin: Plugin, name: str, array: NDArray[Any]) -> Any:
    current = getattr(plugin, name, None)
    if array.dtype != _TEXT:
        return array.copy() if array.ndim else array.item()
    if isinstance(current, np.random.Generator):
        current.bit_generator.state = json.loads(array.tobytes())
        return current
    value = None if array.tobytes() == b"null" else adapter(type(plugin), name).validate_json(array.tobytes())
    return deque(value, current.maxlen) if isinstance(value, deque) and isinstance(current, deque) else value
