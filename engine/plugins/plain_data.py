"""Plain data as JSON and back, exactly: numbers, text, dates, arrays, random generators and containers of them.

Each value that JSON lacks becomes a list that starts with its type's name. Only the types named here are built.
"""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_JSON_TYPES = frozenset({bool, int, float, str, type(None)})
_SEQUENCES = (list, tuple, set, frozenset, bytes)
# These describe themselves in `__reduce__`, as arguments, state, items and pairs.
_REDUCIBLE = (deque, defaultdict, OrderedDict, Counter, random.Random, Decimal)
_REDUCIBLE_TIMES = (date, datetime, time, timedelta, timezone)
_TYPES = (bool, int, float, str, dict, *_SEQUENCES, *_REDUCIBLE, *_REDUCIBLE_TIMES)
_BY_NAME: dict[str, Any] = {each.__name__: each for each in _TYPES}


class NotPlain(Exception):
    """The value is, or holds, an object that `encode` cannot bring back."""


Seen = dict[int, tuple[str, Any]]  # by its id, each object so far with its path


def encode(value: Any, path: str, seen: Seen) -> Any:
    """What JSON can hold of `value`. An object that was `seen` becomes its path, so that it stays one object."""
    kind = type(value)
    if kind in _JSON_TYPES:
        return value
    if id(value) in seen:
        return ["same", seen[id(value)][0]]
    if isinstance(value, np.generic):
        return ["scalar", encode(np.array(value), path, {})]
    name, parts = _taken_apart(value)
    encoded = [name, *(encode(part, f"{path}/{k}", seen) for k, part in enumerate(parts))]
    seen[id(value)] = path, value
    return encoded


def decode(encoded: Any, path: str, made: dict[str, Any]) -> Any:
    """The value that `encode` was given. `made` gathers the objects by their paths."""
    if not isinstance(encoded, list):
        return encoded
    name, *parts = encoded
    if name == "same":
        return made[parts[0]]
    if name == "scalar":
        return decode(parts[0], path, {})[()]
    made[path] = _put_together(name, [decode(part, f"{path}/{k}", made) for k, part in enumerate(parts)])
    return made[path]


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in _SEQUENCES:
        return kind.__name__, value
    if kind is dict:
        return "dict", [part for pair in value.items() for part in pair]
    if kind is np.ndarray and not value.dtype.hasobject:
        return "array", [dtype_to_descr(value.dtype), list(value.shape), value.tobytes().hex()]
    if kind is np.random.Generator:
        return "Generator", [value.bit_generator.state]
    if kind is np.random.RandomState:
        return "RandomState", [value.get_state(legacy=False)]
    if kind in _REDUCIBLE or kind in _REDUCIBLE_TIMES:
        arguments, state, items, pairs = (*value.__reduce_ex__(4)[1:], None, None, None)[:4]
        return kind.__name__, [arguments, state, list(items or ()), list(pairs or ())]
    if kind is type and value in _TYPES:  # a defaultdict's factory
        return "type", [value.__name__]
    raise NotPlain


def _put_together(name: str, parts: list[Any]) -> Any:
    if name == "dict":
        return dict(zip(parts[::2], parts[1::2], strict=True))
    if name == "array":
        return np.frombuffer(bytes.fromhex(parts[2]), descr_to_dtype(parts[0])).reshape(parts[1]).copy()
    if name in ("Generator", "RandomState"):
        bits = getattr(np.random, parts[0]["bit_generator"])()
        value = getattr(np.random, name)(bits)
        if name == "Generator":
            bits.state = parts[0]
        else:
            value.set_state(parts[0])
        return value
    if name == "type":
        return _BY_NAME[parts[0]]
    if _BY_NAME[name] in _SEQUENCES:
        return _BY_NAME[name](parts)
    arguments, state, items, pairs = parts
    value = _BY_NAME[name](*arguments)
    if state:
        value.__setstate__(state)
    if items:
        value.extend(items)
    if pairs:
        value.update(pairs)
    return value
