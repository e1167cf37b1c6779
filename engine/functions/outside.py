"""Finding the tables that a function holds apart from its argument. No cut reaches those."""

import datetime
import dis
import gc
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Integral, Real
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from fxsim.engine.base.ownership import is_users
from fxsim.engine.native.code_graph import nested_code

TELLING_ROWS = 100  # a shorter array may be as long as the history by chance
FEWEST_TIMES = 24  # of a table that is not indexed by times; fewer may be a list of settings

_DATE_OR_MONTH = re.compile(r"\d{4}-\d\d\b")
_YEARS = range(1900, 2100)


def table_in(values: Mapping[str, Any], lengths: Collection[int]) -> str | None:
    """The name of a table that has a time for each row, or one of these `lengths`.

    It is sought among the values, and in whatever users' code among them names.
    """
    waiting = [(name, each, frozenset[str]()) for name, each in values.items()]
    shapes, seen = {(length,) for length in lengths}, {}
    while waiting:
        name, value, attributes = waiting.pop()
        is_table = isinstance(value, np.ndarray) or hasattr(type(value), "to_numpy")
        if is_table and not isinstance(value, pd.Index) and np.shape(value)[:1] in shapes:
            if _is_blank(value):
                continue
            return name
        if _is_plain_table(value, lengths):
            return name
        if isinstance(value, pd.Series | pd.DataFrame):
            if _has_times(value):
                return name
        elif not isinstance(value, int | float | str) and (id(value), attributes) not in seen:
            seen[id(value), attributes] = value  # kept alive, so that no id is used again
            waiting += _parts(name, value, attributes)
    return None


def _has_times(table: pd.Series | pd.DataFrame) -> bool:
    """Whether its rows are labelled by times, or have numbers beside a column of them, as after `reset_index`."""
    levels = getattr(table.index, "levels", [table.index])
    if any(each.inferred_type in ("datetime64", "datetime", "date", "period") for each in levels):
        return True
    if len(table) < FEWEST_TIMES:
        return False
    cells = table.iloc[-1].tolist() if table.ndim == 2 and table.index.inferred_type == "integer" else []
    has_column = any(map(_is_time, cells)) and any(isinstance(each, Real) for each in cells)
    return has_column or _is_time(table.index[-1])


def _is_time(key: Any) -> bool:
    """Whether it names a time or a period, also as text or as `groupby([year, month])` does."""
    if isinstance(key, str):
        return bool(_DATE_OR_MONTH.match(key))
    if isinstance(key, tuple):
        numbers = [each for each in key if isinstance(each, Integral)]
        return any(map(_is_time, key)) or (len(numbers) > 1 and numbers[0] in _YEARS)
    return isinstance(key, datetime.date | np.datetime64 | pd.Period)


def _is_blank(value: Any) -> bool:
    """Whether it is only room for what is to come, such as a plugin's own history of prices."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "bif" and len(np.unique(value)) == 1


def _is_plain_table(value: Any, lengths: Collection[int]) -> bool:
    """What pandas' `tolist` and `to_dict` make of one. Dates alone may be a calendar of events."""
    if isinstance(value, list | tuple):
        return len(value) in lengths and isinstance(value[-1], Real | list | dict)
    if not isinstance(value, dict) or len(value) < FEWEST_TIMES:
        return False
    key, row = next(reversed(value.items()))
    return (_is_time(key) or len(value) in lengths) and isinstance(row, Real | dict)


def _parts(name: str, value: Any, attributes: frozenset[str]) -> Iterator[tuple[str, Any, frozenset[str]]]:
    """What a value holds. Of an object or a module, only the `attributes` that the code names count."""
    if isinstance(value, FunctionType) and is_users(value.__globals__.get("__name__") or ""):
        variables, attributes = _names(value.__code__)
        held = {each: value.__globals__[each] for each in variables if each in value.__globals__}
        for each, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it was never assigned
                held[each] = cell.cell_contents
        names = value.__code__.co_varnames[: value.__code__.co_argcount]
        held |= dict(zip(names[::-1], (value.__defaults__ or ())[::-1], strict=False))
        yield from ((key, each, attributes) for key, each in (held | (value.__kwdefaults__ or {})).items())
    elif isinstance(value, MethodType):
        yield name, value.__func__, attributes
        if isinstance(value.__func__, FunctionType):
            yield "self", value.__self__, attributes | _names(value.__func__.__code__)[1]
    elif isinstance(value, partial):
        if code := getattr(value.func, "__code__", None):
            attributes |= _names(code)[1]
        yield from ((name, each, attributes) for each in (value.func, *value.args))
        yield from ((key, each, attributes) for key, each in value.keywords.items())
    elif isinstance(value, dict | list | tuple):
        yield from (
            (name, each, attributes) for each in (value.values() if isinstance(value, dict) else value)
        )
    elif isinstance(value, SimpleNamespace) or is_users(
        value.__name__ if isinstance(value, ModuleType) else _class_of(value).__module__
    ):
        members = {key: each for base in _class_of(value).__mro__[::-1] for key, each in vars(base).items()}
        members |= getattr(value, "__dict__", {})
        for key in sorted((attributes | {"__call__"}) & members.keys()):
            member = getattr(members[key], "fget", None) or getattr(members[key], "__func__", members[key])
            is_method = isinstance(member, FunctionType) and not isinstance(value, ModuleType)
            yield f"{name}.{key}", MethodType(member, value) if is_method else member, attributes
    elif callable(value) and hasattr(value, "__wrapped__"):
        yield name, value.__wrapped__, attributes
        # Only the garbage collector can list what `functools.cache` holds.
        if hasattr(value, "cache_info") and is_users(value.__module__):
            yield from ((name, each, attributes) for each in gc.get_referents(value) if not callable(each))


def _class_of(value: Any) -> type:
    return value if isinstance(value, type) else type(value)


@lru_cache(maxsize=1024)
def _names(outer: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code reads, and the attributes."""
    steps = [step for code in nested_code(outer) for step in dis.get_instructions(code)]
    variables = frozenset(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return variables, frozenset(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
