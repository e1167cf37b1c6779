"""Hashes that tell whether users' code is the same as before, in any process and on any version of Python."""

import hashlib
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import MISSING
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numba
import numpy as np

from fxsim.engine.base.comparable import comparable
from fxsim.engine.base.ownership import belongs_with, is_fxsims, is_plugin_file
from fxsim.engine.features.computed import name_of_function
from fxsim.engine.native.source import imported_files, names_in, syntax
from fxsim.feeds.readers.files import file_hash
from fxsim.identity.value_hashes import object_hash

_WRAPPED = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    property: ("fget", "fset"),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
}


def plugin_hashes(
    files: Iterable[Path], code: Iterable[Any] = (), home: Path | None = None
) -> dict[str, str]:
    """A hash for each file, and for each user's class or function in `code` with all that it names.

    A file is labelled by its path from `home`, or without one by its name. Code from a config's own file is left
    out, since that file and its helpers are hashed whole.
    """
    facts: dict[str, list[Any]] = {}
    for root in dict.fromkeys(code):
        for each in _lineage(root) if isinstance(root, type) else [root]:
            module = getattr(each, "__module__", None) or ""
            if not (is_fxsims(module) or is_plugin_file(module)):
                label = f"{'class' if isinstance(each, type) else 'function'} {name_of_function(each)}"
                facts.setdefault(label, []).append(_Code(module).reduce(each))
    hashes = by_label((_label(path, home), file_hash(path)) for path in files)
    return hashes | {label: hashlib.sha256(ascii(each).encode()).hexdigest() for label, each in facts.items()}


def _lineage(cls: type) -> list[type]:
    """A class and its bases, without those that fxsim's own classes bring."""
    brought = {base for each in cls.__mro__ if is_fxsims(each.__module__) for base in each.__mro__}
    return [each for each in cls.__mro__[:-1] if each not in brought]


def value_hash(value: Any) -> str:
    """A hash of an object's contents, and of any users' code in it."""
    return hashlib.sha256(ascii(_Code("__main__").reduce(value)).encode()).hexdigest()


def by_label(hashes: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Different files with one name are numbered."""
    found: dict[str, str] = {}
    for name, digest in hashes:
        found[name if found.get(name, digest) == digest else f"{name} ({len(found)})"] = digest
    return found


def _label(path: Path, home: Path | None) -> str:
    home = home or path.parent
    return (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()


class _Code:
    """Reduces code to its syntax and the values that it names. A library is known by name, unless `home` is in it."""

    def __init__(self, home: str) -> None:
        self._is_own = partial(belongs_with, home)
        self._seen: dict[int, tuple[int, Any]] = {}  # numbered, and kept alive so that no id is used again

    def reduce(self, value: Any) -> Any:
        return comparable(value, self._describe, self._is_opaque)

    def _is_opaque(self, value: Any) -> bool:
        """Lists and dicts may hold themselves, and a user's subclass of one has code."""
        return isinstance(value, np.ndarray | list | dict) or self._is_own(str(type(value).__module__))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype.descr, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if type(value) in _WRAPPED:
            return self.reduce([getattr(value, name) for name in _WRAPPED[type(value)]])
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if numba.extending.is_jitted(value):
            return self.reduce(value.py_func)
        if self._is_own_code(value):
            return self._class(value) if isinstance(value, type) else self._function(value)
        if self._is_own(str(type(value).__module__)) and not isinstance(value, type):
            return self.reduce((type(value), _contents(value)))
        if callable(value) and hasattr(value, "__wrapped__"):
            return self.reduce(value.__wrapped__)
        if isinstance(value, FunctionType | type):
            return value.__name__
        if isinstance(value, defaultdict):
            return self.reduce((value.default_factory, dict(value)))
        if isinstance(value, dict | list | np.ndarray):
            return self.reduce(tuple(value.items() if isinstance(value, dict) else value))
        return object_hash(value, self._held_code) or type(value).__name__

    def _is_own_code(self, value: Any) -> bool:
        if isinstance(value, FunctionType):
            return self._is_own(value.__globals__.get("__name__", ""))
        return isinstance(value, type) and self._is_own(value.__module__)

    def _held_code(self, code: Any) -> str | None:
        """A user's function or class that a library's object holds, as `np.vectorize` does."""
        return ascii(self.reduce(code)) if self._is_own_code(code) else None

    def _class(self, cls: type) -> Any:
        members = {name: each for name, each in sorted(vars(cls).items()) if _is_written(cls, name, each)}
        fields = getattr(cls, "__dataclass_fields__", {}) | getattr(cls, "__pydantic_fields__", {})
        defaults = {
            name: [given for given in (each.default, each.default_factory) if given is not MISSING]
            for name, each in fields.items()
        }
        own_bases = [base for base in cls.__bases__ if self._is_own(base.__module__)]
        return self.reduce([cls.__name__, members, defaults, own_bases])

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        variables, names = names_in(code)
        named = {name: function.__globals__[name] for name in variables if name in function.__globals__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it was never assigned
                named[name] = cell.cell_contents
        attributes = {name: each for name, each in vars(function).items() if not name.startswith("__")}
        defaults = self.reduce([function.__defaults__, function.__kwdefaults__, attributes])
        values = {name: self._looked_up(each, names) for name, each in sorted(named.items())}
        return syntax(code), defaults, values, list(map(file_hash, imported_files(code)))

    def _looked_up(self, value: Any, names: list[str], within: tuple[ModuleType, ...] = ()) -> Any:
        """Of a user's module, only the members that have one of these `names` count."""
        if not (isinstance(value, ModuleType) and self._is_own(value.__name__)) or value in within:
            return self.reduce(value)
        members = vars(value)
        return {
            name: self._looked_up(members[name], names, (*within, value)) for name in names if name in members
        }


def _contents(value: Any) -> Any:
    """What an object of a user's class holds."""
    if isinstance(value, Enum):
        return value.name, value.value
    attributes = getattr(value, "__dict__", None)
    if isinstance(value, Mapping | list | tuple):
        return dict(value) if isinstance(value, Mapping) else list(value), attributes
    if isinstance(value, int | float | str):
        return value.__getnewargs__(), attributes
    return attributes or object_hash(value)


def _is_written(cls: type, name: str, member: Any) -> bool:
    """Whether the user wrote a class's member. What Python adds differs between its versions."""
    marker = "_" if issubclass(cls, Enum) else "__"
    if name.startswith(marker) and name.endswith(marker):
        function = inspect.unwrap(getattr(member, "__func__", member))
        if not isinstance(function, FunctionType) or "__annotate" in name:
            return False
        # Named tuples make their methods in a module that does not exist, and dataclasses in `__create_fn__`.
        module = function.__globals__.get("__name__", "")
        is_own = module == cls.__module__ or (module in sys.modules and belongs_with(cls.__module__, module))
        return is_own and not function.__code__.co_qualname.startswith("__create_fn__")
    is_field = inspect.isdatadescriptor(member) and not isinstance(member, property)
    return not is_field and name not in ("_compiled", "_reserved", "_abc_impl")
