"""Named arrays as bytes: a line of JSON that lists them, then their contents. Nothing is pickled."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]

_describe = lru_cache(maxsize=256)(dtype_to_descr)


def pack(groups: Mapping[str, Mapping[str, NDArray[Any]]]) -> bytes:
    head: dict[str, list[Any]] = {}
    contents = [b""]
    for group, arrays in groups.items():
        listed = head[group] = []
        for name, array in arrays.items():
            listed.append((name, _describe(array.dtype), array.shape))
            contents.append(array.tobytes())
    contents[0] = orjson.dumps(head, option=orjson.OPT_APPEND_NEWLINE)
    return b"".join(contents)


def unpack(data: bytes) -> dict[str, Arrays]:
    at = data.index(b"\n") + 1
    groups: dict[str, Arrays] = {}
    for group, listed in orjson.loads(data[:at]).items():
        arrays = groups[group] = {}
        for name, kind, shape in listed:
            array = np.frombuffer(data, descr_to_dtype(kind), math.prod(shape), at)
            arrays[name] = array.reshape(shape).copy()  # which aligns it
            at += array.nbytes
    return groups
