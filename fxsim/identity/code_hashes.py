"""Hashes of users' code that came from Python, such as a notebook's, which no file's hash covers."""

import dis
import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numba

from fxsim.engine.base.ownership import is_fxsims, is_installed, is_plugin_file, is_users
from fxsim.engine.native.code_graph import nested_code, read_code
from fxsim.feeds.readers.files import file_hash
from fxsim.identity.value_hashes import object_hash

_WRAPPED = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    property: ("fget",),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
}


def code_hashes(roots: Iterable[Any]) -> dict[str, str]:
    """One for each user's class or function among `roots`, of it and all the helpers and values that it names.

    A class from a config's file is left out, since that file and its helpers are hashed whole.
    """
    facts: dict[str, list[str]] = {}
    for root in dict.fromkeys(roots):
        bases = root.__mro__[:-1] if isinstance(root, type) else [root]
        for each in bases:
            module = each.__module__ or ""
            if not (is_fxsims(module) or is_plugin_file(module)):
                label = f"{'class' if isinstance(each, type) else 'function'} {each.__name__}"
                facts.setdefault(label, []).extend(_Walk(module).facts(each))
    return {label: hashlib.sha256(repr(each).encode()).hexdigest() for label, each in facts.items() if each}


class _Walk:
    """Installed libraries are known by name alone, other than the one that `home` is in."""

    def __init__(self, home: str) -> None:
        self._package = home.partition(".")[0]
        self._seen: dict[object, Any] = {}

    def facts(self, value: Any, names: Collection[str] = ()) -> Iterator[str]:
        """`names` are those that the code which reached `value` may look up in it."""
        if isinstance(value, int | float | str | bytes | None):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield repr(sorted(map(repr, value)))  # their order differs between processes
        elif isinstance(value, list | tuple):
            yield f"{len(value)} items"
            for item in (*value, *self._own_class(value)):
                yield from self.facts(item)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if self._is_own(value.__name__) and self._is_new(value, *names):
                yield from self._named(vars(value), names)
        elif self._is_new(value):
            yield from self._inside(value)

    def _inside(self, value: Any) -> Iterator[str]:
        if isinstance(value, Mapping):
            yield from self.facts(list(value.items()))
        elif type(value) in _WRAPPED:
            yield from self.facts([getattr(value, name) for name in _WRAPPED[type(value)]])
        elif numba.extending.is_jitted(value):
            yield from self.facts(value.py_func)
        elif isinstance(value, FunctionType) and self._is_own(value.__globals__.get("__name__", "")):
            yield from self._function(value)
        elif isinstance(value, type) and self._is_own(value.__module__):
            members = {name: each for name, each in vars(value).items() if _is_written(name, each)}
            own_bases = [base for base in value.__bases__ if self._is_own(base.__module__)]
            yield from self.facts([members, own_bases])
        elif callable(value) and hasattr(value, "__wrapped__"):
            yield from self.facts(value.__wrapped__)
        elif isinstance(value, FunctionType | type):
            yield value.__name__
        elif self._is_own(type(value).__module__) and hasattr(value, "__dict__"):
            yield from self.facts([type(value), vars(value)])
        else:
            yield object_hash(value) or type(value).__name__
            yield from self.facts(self._own_class(value))

    def _own_class(self, value: Any) -> list[type]:
        return [type(value)] if self._is_own(type(value).__module__) else []

    def _function(self, function: FunctionType) -> Iterator[str]:
        digest, names, paths = read_code(function.__code__)
        yield digest
        yield from self.facts([function.__defaults__, function.__kwdefaults__])
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it was never assigned
                yield from self.facts(cell.cell_contents, names)
        yield from _imported_files(function.__code__)
        yield from self._named({name: function.__globals__.get(name) for name, *_ in paths}, names)

    def _named(self, scope: Mapping[str, Any], names: Collection[str]) -> Iterator[str]:
        for name in dict.fromkeys(names):
            if name in scope:
                yield from self.facts(scope[name], names)

    def _is_new(self, value: Any, *names: str) -> bool:
        key = id(value), names
        is_new = key not in self._seen
        self._seen[key] = value  # kept alive, so that its id is not used again
        return is_new

    def _is_own(self, module: str) -> bool:
        return module.partition(".")[0] == self._package or is_users(module)


def _imported_files(outer: CodeType) -> Iterator[str]:
    """Hashes of the user's modules and packages that a function imports only when it runs."""
    steps = (step for code in nested_code(outer) for step in dis.get_instructions(code))
    for package in (step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME"):
        with suppress(ImportError, ValueError):
            if not is_fxsims(package) and (spec := find_spec(package)):
                folders = map(Path, spec.submodule_search_locations or ())
                files = [
                    file for each in folders if not is_installed(str(each)) for file in each.rglob("*.py")
                ]
                if spec.has_location and not is_installed(spec.origin or ""):
                    files.append(Path(spec.origin or ""))
                yield from map(file_hash, sorted(files))


def _is_written(name: str, member: Any) -> bool:
    """By the user, rather than by Python or the engine."""
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not name.startswith("__annotate")
    return name not in ("_compiled", "_reserved", "_abc_impl")
