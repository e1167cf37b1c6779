"""Compiles a plain function together with all that it reaches, and caches the result on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.native.cache import disk_cache
from fxsim.engine.native.code_graph import Members, Reach
from fxsim.engine.native.intrinsics import COMPILED_FORMS
from fxsim.engine.native.mode import CHECKED

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Division by zero gives inf or NaN, as it does on NumPy's arrays and scalars.
DEFAULTS = {"error_model": "numpy", "boundscheck": CHECKED}
INLINED = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@cache
def _toolchain() -> str:
    """A digest of everything but a function's own code that decides what it compiles to."""
    if numba.config.DISABLE_JIT:
        raise ConfigError(
            "The engine cannot run with NUMBA_DISABLE_JIT set. To debug a plugin, take off @fxsim.compiled."
        )
    # These override what a function asks for, and numba's own key leaves them out.
    switches = numba.config.BOUNDSCHECK, int(numba.config.OPT)
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(
        repr((sys.version, numba.__version__, np.__version__, switches, CHECKED, sources)).encode()
    ).hexdigest()


def cache_key(*facts: object) -> str:
    return hashlib.sha256(repr((_toolchain(), facts)).encode()).hexdigest()[:24]


class Frozen:
    """Private copies of the functions in a reach, which call each other's compiled forms."""

    def __init__(self, reach: Reach, key: str, options: dict[str, Any]) -> None:
        self.copies = {function: _copy(function, key) for function in reach.functions}
        self._options = options
        self._compiled: dict[FunctionType, Any] = {}
        for function, scope in reach.functions.items():
            copy = self.copies[function]
            cells = dict(zip(copy.__code__.co_freevars, copy.__closure__ or (), strict=True))
            for name, value in scope.items():
                if name in cells:
                    cells[name].cell_contents = self.compiled(value)
                else:
                    copy.__globals__[name] = self.compiled(value)

    def compiled(self, value: Any) -> Any:
        """What compiled code sees in place of a global. A user's own `@njit` gives way to our options."""
        if numba.extending.is_jitted(value):
            value = value.py_func
        if type(value) is tuple:
            return tuple(map(self.compiled, value))
        if isinstance(value, Members):
            module = ModuleType("members")
            vars(module).update({name: self.compiled(member) for name, member in value.items()})
            return module
        if not isinstance(value, FunctionType) or value not in self.copies:
            return value
        if value in COMPILED_FORMS:
            return COMPILED_FORMS[value]
        if value not in self._compiled:
            self._compiled[value] = numba.njit(**self._options)(self.copies[value])
        return self._compiled[value]


def _copy(function: FunctionType, key: str) -> FunctionType:
    cells = tuple(CellType() for _ in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, {"__name__": __name__}, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    # numba names cache files and linker symbols after this, and symbols are global to the process.
    copy.__qualname__ = f"{function.__name__}_{key}"
    return copy


class _Lazy:
    """A kernel that is compiled, or loaded from the cache, at its first call."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        self._function = function
        self._options = options

    @cached_property
    def _dispatcher(self) -> Any:
        reach = Reach(self._function)
        key = cache_key(reach.digest, self._options)
        root = Frozen(reach, key, DEFAULTS | self._options | INLINED).copies[self._function]
        dispatcher = numba.njit(**DEFAULTS | self._options)(root)
        dispatcher._cache = disk_cache(root)
        return dispatcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._dispatcher(*args, **kwargs)


def jit(function: Callable[Arguments, Result], **options: Any) -> Callable[Arguments, Result]:
    """A kernel to call from Python, compiled on first use. `options` are those of `numba.njit`."""
    return cast("Callable[Arguments, Result]", _Lazy(cast(FunctionType, function), options))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Tells the user that the wait is for the compiler, once a process."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__ == __name__:
            self.announced = True
            logging.getLogger("fxsim").info("Compiling to native code. Later runs reuse the result.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
