"""A plugin's state, which is all of its attributes, and the ways to copy it.

Within a process any object can be copied. A snapshot stores plain data, and objects that an annotation
describes in full. The rest is left as a fresh plugin has it, so paper trading refuses to let it change.
"""

import copy
import json
from collections import ChainMap, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.plugins.base import Plugin, adapter, attributes, shared_with_copies
from fxsim.engine.plugins.plain_data import NotPlain, Seen, decode, encode

Snapshot = dict[str, NDArray[Any]]

_TEXT = np.dtype("S1")
_NUMBERS = (int, float, np.number, np.bool_)


def copy_attributes(values: dict[str, Any], plugin: Plugin) -> dict[str, Any]:
    """A deep copy of a plugin's attributes."""
    return copy.deepcopy(values, shared_with_copies(plugin))


def carry_attributes(source: Plugin, target: Plugin) -> None:
    """Move the attributes of a plugin that will not run again to its successor."""
    for name, value in vars(source).items():
        own = vars(target).get(name)
        if not (isinstance(own, np.ndarray) and isinstance(value, np.ndarray) and own.shape == value.shape):
            vars(target)[name] = value
        elif own.flags.writeable:
            own[...] = value  # in place, since the loop may share it


def store(plugin: Plugin, names: Iterable[str], live: Collection[NDArray[Any]], seen: Seen) -> Snapshot:
    """Those of the named attributes that can be stored. A copy could not stand for a view of a `live` array."""
    stored: Snapshot = {}
    arrays = list(live)
    for name in names:
        value = getattr(plugin, name)
        new: Seen = {}
        try:
            if _is_bare_array(value) and id(value) not in seen:
                new[id(value)] = name, value
                array = value.copy()
            else:
                array = as_text(encode(value, name, ChainMap(new, seen)))  # type: ignore[arg-type]
        except (NotPlain, RecursionError):
            stored |= _stored_by_annotation(plugin, name)
            continue
        own = [each for _, each in new.values() if isinstance(each, np.ndarray)]
        if not any(np.may_share_memory(each, other) for each in own for other in arrays):
            stored[name] = array
            seen |= new
            arrays += [value] if isinstance(value, np.ndarray) else []
    return stored


def restore(plugin: Plugin, stored: Snapshot, seen: Seen) -> None:
    """Set the attributes that `store` gave. `seen` is from storing `plugin` as it is now."""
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


def _is_bare_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind not in "SO"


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
