"""Units of native code: a function of two structs, compiled on its own and called by its address."""

import ctypes
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from types import FunctionType
from typing import Any, cast

import numba
from numba.core import ir, types
from numba.core.ccallback import CFunc

from fxsim.engine.native.cache import disk_cache
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.native.inlining import InlinedOnly, ignore_literals
from fxsim.engine.native.intrinsics import COMPILED_FORMS, struct_at
from fxsim.engine.native.jit import DEFAULTS, INLINED, Frozen, cache_key
from fxsim.engine.native.layout import Layout
from fxsim.engine.native.lowering import StructType
from fxsim.engine.native.unchecked import lean_range

WITH_GIL = ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
WITHOUT_GIL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)

_TRUSTED = {"_nrt": False, "boundscheck": False, "pipeline_class": InlinedOnly}
_CHECKED = {"boundscheck": True}


class RefusedError(Exception):
    """Not one of numba's own errors, which it would bury in a list of candidates."""


@dataclass(frozen=True)
class EntryPoint:
    address: int  # for `invoke`
    c_address: int  # of `void f(int64, int64)`, for ctypes
    code: Any


_loaded: dict[str, EntryPoint] = {}


@dataclass(frozen=True)
class Argument:
    layout: Layout
    methods: Mapping[str, FunctionType] = field(default_factory=dict)


def compile_entry_point(reach: Reach, first: Argument, second: Argument, trusted: bool) -> EntryPoint:
    """`trusted` is for the engine's own code, which allocates nothing and needs no bounds checks."""
    arguments = first, second
    shapes = [(each.layout.digest, sorted(reach.names & set(each.methods))) for each in arguments]
    key = cache_key(reach.digest, shapes, trusted)
    if key not in _loaded:
        compiled = _compile(reach, arguments, key, trusted)
        inner = compiled._library.get_pointer_to_function(compiled.native_name.removeprefix("cfunc."))
        _loaded[key] = EntryPoint(inner, compiled.address, compiled)
    return _loaded[key]


@cache
def compile_stage(function: Callable[[Any, Any], None], first: Layout, second: Layout) -> EntryPoint:
    """A part of the engine. Its code cannot change while the process lives."""
    return compile_entry_point(
        Reach(cast(FunctionType, function)), Argument(first), Argument(second), trusted=True
    )


def native(function: Callable[[Any, Any], None], first: Layout, second: Layout) -> Any:
    """A compiled function of two structs, for Python to call with their addresses."""
    return WITH_GIL(compile_stage(function, first, second).c_address)


class _Entry(CFunc):  # type: ignore[misc]
    """Its globals are made only if the cache lacks it, since that is most of the cost of loading one."""

    def __init__(self, key: str, make_globals: Callable[[], dict[str, Any]]) -> None:
        entry = FunctionType(_entry.__code__, dict(globals()))
        entry.__qualname__ = f"unit_{key}"  # numba names the cache's files after it
        super().__init__(entry, ((types.int64, types.int64), types.void), locals={}, options={})
        self._cache, self._make_globals = disk_cache(entry), make_globals

    def _compile_uncached(self) -> Any:
        self._pyfunc.__globals__.update(self._make_globals())
        return super()._compile_uncached()


def _compile(reach: Reach, arguments: tuple[Argument, Argument], key: str, trusted: bool) -> Any:
    entry_point = _Entry(key, partial(_entry_globals, reach, arguments, key, trusted))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        entry_point.compile()
    return entry_point


def _entry_globals(
    reach: Reach, arguments: tuple[Argument, Argument], key: str, trusted: bool
) -> dict[str, Any]:
    frozen = Frozen(reach, key, DEFAULTS | INLINED | (_TRUSTED if trusted else _CHECKED))
    for function in frozen.copies.keys() - COMPILED_FORMS.keys() if trusted else ():
        _use_lean_range(frozen.copies[function])
        ignore_literals(frozen.compiled(function))
    kinds = []
    for position, argument in enumerate(arguments):
        methods = {
            name: frozen.compiled(argument.methods[name]) for name in reach.names & set(argument.methods)
        }
        kinds.append(StructType(argument.layout, f"{key}_{position}" if methods else key, trusted, methods))
    body = frozen.compiled(reach.root)

    def check(typing: Any) -> Any:
        # Runs while the entry is typed, so that a unit which fails here never reaches the cache.
        _check_results(frozen, reach)
        return types.none(), lambda context, *_: context.get_dummy_value()

    return {"body": body, "First": kinds[0], "Second": kinds[1], "check": numba.extending.intrinsic(check)}


def _use_lean_range(function: FunctionType) -> None:
    """numba refuses a global named `range` that is not the built-in, so the name is changed."""
    names = tuple("lean_range" if name == "range" else name for name in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=names)
    function.__globals__["lean_range"] = lean_range


body: Any = None
check: Any = None
First: Any = None
Second: Any = None


def _entry(first: int, second: int) -> None:
    body(struct_at(first, First), struct_at(second, Second))
    check()


def _check_results(frozen: Frozen, reach: Reach) -> None:
    """Refuse what numba would accept but would run differently from Python."""
    if any(
        signature.return_type != types.none for signature in frozen.compiled(reach.root).nopython_signatures
    ):
        raise RefusedError("It returns a value, which the engine would ignore.")
    for function in reach.functions.keys() - COMPILED_FORMS.keys():
        for compiled in frozen.compiled(function).overloads.values():
            notes = compiled.type_annotation
            for statement, signature in notes.calltypes.items():
                if isinstance(statement, ir.SetAttr) and _truncates(
                    notes.typemap[statement.value.name], signature
                ):
                    message = f"'{statement.attr}' cannot hold a fraction. Annotate it as float."
                    raise RefusedError(
                        f'{message} File "{statement.loc.filename}", line {statement.loc.line}'
                    )


def _truncates(value: Any, assignment: Any) -> bool:
    return isinstance(value, types.Float) and isinstance(assignment.args[1], types.Integer | types.Boolean)
