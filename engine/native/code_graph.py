"""Everything that a function can reach: its code, the helpers it calls and the globals they read.

numba's own cache looks only at the file of the outermost function, so it runs old code after a helper or a
global changes. Code is cached here under a digest of the whole reach instead.
"""

import dis
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import EnumMeta
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from fxsim.engine.native import intrinsics

# numba has its own versions of these, and their release numbers are in every key.
_LIBRARIES = frozenset({"builtins", "cmath", "math", "numba", "numpy", "operator", "random"})

_ATTRIBUTE_FLAGS = int(sys.version_info >= (3, 12))  # bits below the name's index in an instruction

Path = tuple[str, ...]


class Reach:
    """The functions and globals that a root function can reach, with a digest of them all.

    `methods` are the functions that `x.name(...)` may mean, by name. Only those that the code names are followed.
    """

    def __init__(self, root: FunctionType, methods: Mapping[str, list[FunctionType]] | None = None) -> None:
        self.root = root
        self.names: set[str] = set()
        self.functions: dict[FunctionType, dict[str, Any]] = {}  # each one's globals and closure values
        self.jitted: set[Any] = set()  # the helpers that the user has marked with `@njit`
        self._methods = methods or {}
        self._hash = hashlib.sha256()
        self._visit(root)
        self.digest = self._hash.hexdigest()

    def _note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def _visit(self, function: FunctionType) -> None:
        if function in self.functions:
            self._note("again", list(self.functions).index(function))
            return
        scope = self.functions[function] = {}
        digest, names, paths = read_code(function.__code__)
        self._note(digest)
        self._follow((*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()), [])
        closure = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name in dict.fromkeys(path[0] for path in paths):
            if name in closure or name in function.__globals__:
                value = closure[name].cell_contents if name in closure else function.__globals__[name]
                self._note(name)
                scope[name] = self._follow(value, [path[1:] for path in paths if path[0] == name])
        new_names = [name for name in names if name not in self.names]
        self.names.update(new_names)
        for name in new_names:
            for method in self._methods.get(name, ()):
                self._note(name)
                self._visit(method)

    def _follow(self, value: Any, paths: list[Path]) -> Any:
        """Note whatever could change the meaning of `value`, and return what compiled code should see."""
        if numba.extending.is_jitted(value):
            self.jitted.add(value)
            value = value.py_func
        if isinstance(value, ModuleType):
            return self._follow_module(value, paths)
        if isinstance(value, FunctionType) and not _in_library(value.__module__):
            self._visit(value)
        elif isinstance(value, tuple):
            self._note(getattr(value, "_fields", len(value)))
            for item in value:
                self._follow(item, [])
        else:
            self._hash.update(_contents(value))
        return value

    def _follow_module(self, module: ModuleType, paths: list[Path]) -> Any:
        self._note(module.__name__)
        if _in_library(module.__name__):
            return module
        members = Members()
        for name in dict.fromkeys(path[0] for path in paths if path):
            if hasattr(module, name):
                self._note(name)
                further = [path[1:] for path in paths if path[:1] == (name,)]
                members[name] = self._follow(getattr(module, name), further)
        return members


class Members(dict[str, Any]):
    """The part of a user's module that the code reads."""


@contextmanager
def uncompiled(jitted: Iterable[Any]) -> Iterator[None]:
    """Make a user's `@njit` functions run as Python in this block, since their own code checks no index."""

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)

    with ExitStack() as stack:
        for function in jitted:
            stack.callback(setattr, function, "__class__", type(function))
            function.__class__ = type("Uncompiled", (type(function),), {"__call__": call})
        yield


def _in_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _contents(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape)).encode() + value.tobytes()
    if isinstance(value, EnumMeta):
        return repr(dict(value.__members__)).encode()
    if isinstance(value, type):
        shape = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        return repr((value.__module__, value.__qualname__, shape)).encode()
    if getattr(value, "__module__", None) == intrinsics.__name__:
        return str(value.__name__).encode()  # that file's text is in every key
    try:
        return bytes(numba.core.serialize.dumps(value))
    except (TypeError, pickle.PicklingError):
        return repr(value).encode()  # numba cannot use such a value either, and will say so


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from nested_code(constant)


@lru_cache(maxsize=4096)
def read_code(outer: CodeType) -> tuple[str, list[str], list[Path]]:
    """A digest of the code, the names in it, and the dotted paths that start at a global or free variable."""
    facts: list[object] = []
    names: list[str] = []
    paths: list[Path] = []
    for code in nested_code(outer):
        constants = [_constant(constant) for constant in code.co_consts]
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
        facts.append((code.co_code, code.co_names, code.co_exceptiontable, arguments, constants))
        names += code.co_names
        names += (
            each for each in code.co_consts if isinstance(each, str) and each.isidentifier()
        )  # for getattr
        paths += dotted_paths(code)
    return hashlib.sha256(repr(facts).encode()).hexdigest(), names, paths


def dotted_paths(code: CodeType) -> Iterator[Path]:
    """Each load of a global or free variable, with the attributes that are then read from it.

    It reads the bytes itself, since `dis.get_instructions` would add a tenth to every command.
    """
    variables = [*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars]
    path: Path = ()
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        name, argument = dis.opname[operation], high | low
        high = argument << 8 if name == "EXTENDED_ARG" else 0
        if path and name in ("LOAD_ATTR", "LOAD_METHOD"):
            path += (code.co_names[argument >> _ATTRIBUTE_FLAGS],)
        elif name not in ("CACHE", "EXTENDED_ARG"):
            if path:
                yield path
            if name == "LOAD_GLOBAL":
                path = (code.co_names[argument >> 1],)
            else:
                path = (variables[argument],) if name == "LOAD_DEREF" else ()


def _constant(value: object) -> str:
    if isinstance(value, frozenset):
        return repr(sorted(map(repr, value)))  # a set's order differs between processes
    return "code" if inspect.iscode(value) else repr(value)
