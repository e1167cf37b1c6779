"""Plain data as JSON and back, exactly: numbers, text, dates, arrays, random generators and containers of them.

Each value that JSON lacks becomes a list that starts with its type's name. Only the types named here are built.
"""

import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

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


def encode(value: Any, path: str, seen: Seen, shared: Collection[int] = ()) -> Any:
    """What JSON can hold of `value`. An object that was `seen` becomes its path, so that it stays one object.

    `shared` is from `shared_owners`. A view of one of those arrays stays a view of it.
    """
    kind = type(value)
    if kind in _JSON_TYPES:
        return value
    if id(value) in seen:
        return ["same", seen[id(value)][0]]
    if isinstance(value, np.generic):
        return ["scalar", encode(np.array(value), path, {})]
    name, parts = _view_apart(value) if is_shared_view(value, shared) else _taken_apart(value)
    encoded = [name, *(encode(part, f"{path}/{k}", seen, shared) for k, part in enumerate(parts))]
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


def references(encoded: Any) -> Iterator[str]:
    """The paths of the objects that an encoded value shares with those before it."""
    if not isinstance(encoded, list):
        return
    if encoded[0] == "same":
        yield encoded[1]
    for part in encoded[1:]:
        yield from references(part)


def shared_owners(values: Iterable[Any]) -> set[int]:
    """The ids of the arrays that own memory on which two or more of `values` overlap."""
    arrays = sorted((each for each in values if isinstance(each, np.ndarray) and each.size), key=_address)
    return {id(_owner(one)) for one, other in pairwise(arrays) if np.may_share_memory(one, other)}


def is_shared_view(value: Any, shared: Collection[int]) -> bool:
    return type(value) is np.ndarray and id(value) not in shared and id(_owner(value)) in shared


def _address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    """The array whose memory a view uses. A sliding window reaches it through an object that is no array."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array


def _view_apart(view: NDArray[Any]) -> tuple[str, Any]:
    owner = _owner(view)
    if not owner.flags.forc:
        raise NotPlain
    offset = _address(view) - _address(owner)
    return "view", [owner, dtype_to_descr(view.dtype), list(view.shape), offset, list(view.strides)]


def _taken_apart(value: Any) -> tuple[str, Any]:
    kind = type(value)
    if kind in _SEQUENCES:
        return kind.__name__, value
    if kind is dict:
        return "dict", [part for pair in value.items() for part in pair]
    if kind is np.ndarray and not value.dtype.hasobject:
        order: Any = "F" if np.isfortran(value) else "C"
        return "array", [dtype_to_descr(value.dtype), list(value.shape), value.tobytes(order).hex(), order]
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
        dtype, shape, contents, order = parts
        return np.ndarray(shape, descr_to_dtype(dtype), bytes.fromhex(contents), order=order).copy(order)
    if name == "view":
        owner, dtype, shape, offset, strides = parts
        return np.ndarray(shape, descr_to_dtype(dtype), owner, offset, strides)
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
