"""Entry points: functions of two structs, each compiled on its own and called by its address."""

import ctypes
import gc
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple, NoReturn, cast

import numba
from numba.core import ir, types
from numba.core.ccallback import CFunc

from fxsim.engine.native.cache import disk_cache, lacks
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.native.inlining import InlinedOnly, ignore_literals
from fxsim.engine.native.intrinsics import COMPILED_FORMS, raise_pending, run_stage, struct_at
from fxsim.engine.native.jit import DEFAULTS, INLINED, Frozen, cache_key, jit
from fxsim.engine.native.layout import Layout
from fxsim.engine.native.lowering import StructType
from fxsim.engine.native.mode import CHECKED
from fxsim.engine.native.unchecked import lean_range

_WITH_GIL = ctypes.PYFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_WITHOUT_GIL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)

_TRUSTED = {"_nrt": False, "pipeline_class": InlinedOnly}
_UNTRUSTED = {"boundscheck": True}


class RefusedError(Exception):
    """A plugin that numba would compile and the engine will not. numba would bury one of its own errors."""


@dataclass(frozen=True)
class EntryPoint:
    """A compiled function of two structs."""

    address: int  # for `invoke`
    c_address: int  # of `void f(int64, int64)`, for ctypes
    code: Any

    def for_python(self, release_gil: bool = False) -> Callable[[int, int], None]:
        """The function, for Python to call with the addresses of two structs."""
        if CHECKED:  # the C wrapper would only print an exception
            return partial(_enter_without_gil if release_gil else _enter_with_gil, self.address)
        return (_WITHOUT_GIL if release_gil else _WITH_GIL)(self.c_address)


def _enter(address: int, first: int, second: int) -> None:
    run_stage(address, first, second)


def _enter_and_raise_pending(address: int, first: int, second: int) -> None:
    run_stage(address, first, second)
    raise_pending()  # from a plain plugin or a signal handler


_enter_without_gil = jit(_enter, nogil=True)
_enter_with_gil = jit(_enter_and_raise_pending)

_loaded: dict[str, EntryPoint] = {}


@dataclass(frozen=True)
class Argument:
    """The layout of a struct that an entry point takes, and the methods that can be called on it."""

    layout: Layout
    methods: Mapping[str, FunctionType] = field(default_factory=dict)


class StageSpec(NamedTuple):
    """A part of the engine, with the layouts of the two structs that it is compiled for."""

    function: Callable[[Any, Any], None]
    first: Layout
    second: Layout


def _key(reach: Reach, arguments: tuple[Argument, Argument], trusted: bool) -> str:
    shapes = [(each.layout.digest, sorted(reach.names & set(each.methods))) for each in arguments]
    return cache_key(reach.digest, shapes, trusted)


def compile_entry_point(reach: Reach, first: Argument, second: Argument, trusted: bool) -> EntryPoint:
    """Compile a function, or load it. `trusted` code is the engine's: it allocates nothing and is not checked."""
    arguments = first, second
    key = _key(reach, arguments, trusted)
    if key not in _loaded:
        compiled = _compile(reach, arguments, key, trusted)
        inner = compiled._library.get_pointer_to_function(compiled.native_name.removeprefix("cfunc."))
        _loaded[key] = EntryPoint(inner, compiled.address, compiled)
    return _loaded[key]


@cache
def compile_stage(function: Callable[[Any, Any], None], first: Layout, second: Layout) -> EntryPoint:
    """Compile a part of the engine, or load it."""
    return compile_entry_point(reach_of(function), Argument(first), Argument(second), trusted=True)


@cache
def reach_of(stage: Callable[[Any, Any], None]) -> Reach:
    """The engine's code cannot change while the process lives."""
    return Reach(cast(FunctionType, stage))


def is_missing_from_cache(stage: StageSpec) -> bool:
    """False too where numba has no folder for a cache."""
    key = _key(reach_of(stage.function), (Argument(stage.first), Argument(stage.second)), trusted=True)
    return key not in _loaded and _Entry(key, dict, trusted=True).is_missing_from_cache()


def native(function: Callable[[Any, Any], None], first: Layout, second: Layout) -> Callable[[int, int], None]:
    """A compiled function of two structs, for Python to call with their addresses."""
    return compile_stage(function, first, second).for_python()


@contextmanager
def _without_collector() -> Iterator[None]:
    """Python's garbage collector would take a tenth of the compiler's time, and find little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Entry(CFunc):  # type: ignore[misc]
    """The C function round an entry point's body.

    Its globals are made only if the cache lacks it, since that is most of the cost of loading one.
    """

    def __init__(self, key: str, make_globals: Callable[[], dict[str, Any]], trusted: bool) -> None:
        entry = FunctionType(_entry.__code__, dict(globals()))
        entry.__qualname__ = f"entry_{key}"  # numba names the cache's files after it
        super().__init__(entry, ((types.int64, types.int64), types.void), locals={}, options={})
        self._cache = disk_cache(entry)
        self._make_globals = make_globals
        self._trusted = trusted

    def is_missing_from_cache(self) -> bool:
        return lacks(self._cache, self._sig, self._targetdescr.target_context)

    @_without_collector()
    def _compile_uncached(self) -> Any:
        self._pyfunc.__globals__.update(self._make_globals())
        if self._trusted:
            return super()._compile_uncached()
        from fxsim.engine.native.bounds import every_index_checked  # it imports most of numba's compiler

        with every_index_checked():
            return super()._compile_uncached()


def _compile(reach: Reach, arguments: tuple[Argument, Argument], key: str, trusted: bool) -> Any:
    entry_point = _Entry(key, partial(_entry_globals, reach, arguments, key, trusted), trusted)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        entry_point.compile()
    return entry_point


def _entry_globals(
    reach: Reach, arguments: tuple[Argument, Argument], key: str, trusted: bool
) -> dict[str, Any]:
    frozen = Frozen(reach, key, DEFAULTS | INLINED | (_TRUSTED if trusted else _UNTRUSTED))
    if trusted:
        for function in frozen.copies.keys() - COMPILED_FORMS.keys():
            if not CHECKED:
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
        # Runs while the entry is typed, so that code which fails here never reaches the cache.
        _check_results(frozen, reach)
        return types.none(), lambda context, *_: context.get_dummy_value()

    return {"body": body, "First": kinds[0], "Second": kinds[1], "check": numba.extending.intrinsic(check)}


def _use_lean_range(function: FunctionType) -> None:
    """Replace `range` with `lean_range`. numba refuses a global named `range` that is not the built-in."""
    names = tuple("lean_range" if name == "range" else name for name in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=names)
    function.__globals__["lean_range"] = lean_range


# Each entry point has its own copy of `_entry`, with its own values for these.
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
            _check_statements(compiled.type_annotation)


def _check_statements(typed: Any) -> None:
    from fxsim.engine.native.bounds import has_no_bounds

    for statement, signature in typed.calltypes.items():
        if isinstance(statement, ir.SetAttr) and _truncates(typed.typemap[statement.value.name], signature):
            _refuse(f"'{statement.attr}' cannot hold a fraction. Annotate it as float.", statement)
    for block in typed.blocks.values():
        for assignment in block.find_insts(ir.Assign):
            if has_no_bounds(typed.typemap.get(assignment.target.name)):
                message = (
                    "It uses a raw address, its own strides or other native code, which has no bounds checks."
                )
                _refuse(message, assignment)


def _refuse(message: str, statement: Any) -> NoReturn:
    raise RefusedError(f'{message} File "{statement.loc.filename}", line {statement.loc.line}')


def _truncates(value: Any, assignment: Any) -> bool:
    return isinstance(value, types.Float) and isinstance(assignment.args[1], types.Integer | types.Boolean)
