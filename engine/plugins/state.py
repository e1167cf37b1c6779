"""A plugin's state, which is all of its attributes, and the ways to copy it.

Within a process any object can be copied. A snapshot stores plain data, and objects that an annotation
describes in full. The rest is left as a fresh plugin has it, so paper trading refuses to let it change.
"""

import copy
import json
from collections import ChainMap, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.ownership import is_users
from fxsim.engine.plugins.base import Plugin, adapter, attributes, shared_with_copies
from fxsim.engine.plugins.plain_data import (
    NotPlain,
    Seen,
    decode,
    encode,
    is_shared_view,
    references,
    shared_owners,
)

Snapshot = dict[str, NDArray[Any]]

_TEXT = np.dtype("S1")
_NUMBERS = (int, float, np.number, np.bool_)


def copy_attributes(values: dict[str, Any], source: Plugin, target: Plugin) -> dict[str, Any]:
    """A deep copy of `source`'s attributes for `target`, to which any of its bound methods then belong."""
    return copy.deepcopy(values, shared_with_copies(target) | {id(source): target})


def carry_attributes(source: Plugin, target: Plugin) -> None:
    """Move the attributes of a plugin that will not run again to its successor."""
    held = [] if target._compiled else list(_arrays_in(vars(source).values()))
    for name, value in vars(source).items():
        own = vars(target).get(name)
        fits = isinstance(own, np.ndarray) and isinstance(value, np.ndarray) and own.shape == value.shape
        # An array that the plugin holds twice, or has a view of, moves along with those.
        if own is None or not fits or sum(np.may_share_memory(value, each) for each in held) > 1:
            vars(target)[name] = value
        elif own.flags.writeable:
            own[...] = value  # in place, since the loop may share it
    if not target._compiled:
        source.__dict__ = vars(target)  # bound methods and closures among the attributes still use `source`


def _arrays_in(values: Iterable[Any]) -> Iterator[NDArray[Any]]:
    """The arrays in containers and in objects of users' classes, once for each place that holds one."""
    visited: set[int] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            yield value
        elif id(value) not in visited:
            visited.add(id(value))
            if isinstance(value, dict):
                waiting += value.values()
            elif isinstance(value, list | tuple | deque):
                waiting += value
            elif (
                hasattr(value, "__dict__")
                and is_users(type(value).__module__)
                and not isinstance(value, Plugin)
            ):
                waiting += vars(value).values()


def store(plugin: Plugin, names: Collection[str], live: Collection[NDArray[Any]], seen: Seen) -> Snapshot:
    """Those of the named attributes that can be stored. A copy could not stand for a view of a `live` array."""
    stored = _store(plugin, names, live, seen, ())
    if shared := shared_owners(value for _, value in seen.values()):
        seen.clear()
        return _store(plugin, names, live, seen, shared)
    return stored


def _store(
    plugin: Plugin,
    names: Collection[str],
    live: Collection[NDArray[Any]],
    seen: Seen,
    shared: Collection[int],
) -> Snapshot:
    stored: Snapshot = {}
    for name in names:
        value = getattr(plugin, name)
        new: Seen = {}
        try:
            if _is_bare_array(value, shared) and id(value) not in seen:
                new[id(value)] = name, value
                array = value.copy()
            else:
                array = as_text(encode(value, name, ChainMap(new, seen), shared))  # type: ignore[arg-type]
        except (NotPlain, RecursionError):
            stored |= _stored_by_annotation(plugin, name)
            continue
        own = [each for _, each in new.values() if isinstance(each, np.ndarray) and id(each) not in shared]
        if not any(np.may_share_memory(each, other) for each in own for other in live):
            stored[name] = array
            seen |= new
    return stored


def restore(plugin: Plugin, stored: Snapshot, present: Snapshot, seen: Seen) -> None:
    """Set the attributes that `store` gave. `present` and `seen` are from storing `plugin` as it is now."""
    stored = dict(stored)
    for name, array in present.items():
        # One that was left out as unchanged must follow an object that it shares with one that is replaced.
        if name not in stored and array.dtype == _TEXT:
            holders = {path.partition("/")[0] for path in references(json.loads(array.tobytes()))}
            if not holders.isdisjoint(stored):
                stored[name] = array
    made = dict(seen.values())
    for name, array in stored.items():
        if array.dtype != _TEXT:
            value = made[name] = array.copy()
        elif isinstance(encoded := json.loads(array.tobytes()), dict):
            value = _from_annotation(plugin, name, encoded["annotated"])
        else:
            value = decode(encoded, name, made)
        setattr(plugin, name, value)


def as_text(value: Any) -> NDArray[Any]:
    return np.frombuffer(json.dumps(value).encode(), _TEXT)


def _is_bare_array(value: Any, shared: Collection[int]) -> bool:
    """Whether a copy in C order can stand for it. Views need their owner's order kept."""
    if type(value) is not np.ndarray or value.dtype.kind in "SO":
        return False
    return value.flags.c_contiguous if id(value) in shared else not is_shared_view(value, shared)


def _stored_by_annotation(plugin: Plugin, name: str) -> Snapshot:
    """Nothing, unless the attribute's annotation brings it back as it is."""
    value = getattr(plugin, name)
    if name in attributes(type(plugin)):
        with suppress(Exception):  # each kind of object fails in its own way
            text = adapter(type(plugin), name).dump_json(
                value, fallback=lambda item: item.item(), warnings=False
            )
            if _alike(value, _from_annotation(plugin, name, text.decode())):
                return {name: as_text({"annotated": text.decode()})}
    return {}


def _from_annotation(plugin: Plugin, name: str, text: str) -> Any:
    value = adapter(type(plugin), name).validate_json(text)
    current = getattr(plugin, name, None)
    return deque(value, current.maxlen) if isinstance(value, deque) and isinstance(current, deque) else value


def _alike(first: Any, second: Any) -> bool:
    if isinstance(first, _NUMBERS) and isinstance(second, _NUMBERS):
        return bool(first == second or (first != first and second != second))
    if type(first) is not type(second) or any(
        getattr(first, name, None) != getattr(second, name, None) for name in ("maxlen", "default_factory")
    ):
        return False
    if isinstance(first, dict):
        return _alike(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple | deque):
        return len(first) == len(second) and all(map(_alike, first, second))
    if first is second:
        return True
    return _alike(vars(first), vars(second)) if hasattr(first, "__dict__") else bool(np.all(first == second))
