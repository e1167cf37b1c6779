"""Telling whether the values that a plugin was given in Python are still the same."""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

import fxsim
from fxsim.engine.base.comparable import comparable
from fxsim.engine.kernels.containers import is_a
from fxsim.engine.plugins.base import Plugin, parameters


def object_hash(value: Any, describe: Callable[[Any], str | None] = lambda code: None) -> str | None:
    """A hash of a frame, an array, a model or whatever else can be pickled. The pickle is never loaded.

    A function or class within it counts by what `describe` gives, or else by its name.
    """
    pickler = _ContentPickler(stream := io.BytesIO(), protocol=4)
    pickler.describe = describe
    try:
        pickler.dump(value)
    except Exception:  # locks and connections each raise an error of their own
        return None
    return hashlib.sha256(stream.getbuffer()).hexdigest()


def is_model(value: Any) -> bool:
    return isinstance(value, fxsim.Model)


class _ContentPickler(pickle.Pickler):
    """A pandas object's own pickle changes when it is merely read, and a model's from process to process."""

    describe: Callable[[Any], str | None]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type) and (description := self.describe(value)):
            return str, (description,)
        if is_model(value):
            return str, (value.digest(),)
        if any(is_a(value, "pandas", kind) for kind in ("DataFrame", "Series", "Index")):
            labels = value.dtypes.to_dict() if value.ndim == 2 else (value.name, value.dtype)
            labels = labels, getattr(value, "index", value).dtype  # which has the zone
            try:
                rows = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy()
            except TypeError:  # its cells are lists, say
                return NotImplemented
            return tuple, ([repr(labels), rows.tobytes()],)
        return NotImplemented


def set_by_hand(plugin: Plugin) -> dict[str, Any]:
    """The plain values in its attributes that no config shows, being neither parameters nor as on its class."""
    cls = type(plugin)
    own = {name: _plain_parts(each) for name, each in vars(plugin).items() if name not in parameters(cls)}
    return {name: each for name, each in own.items() if each != _plain_parts(getattr(cls, name, ...))}


def _plain_parts(value: Any) -> Any:
    return comparable(value, lambda part: "...", lambda part: isinstance(part, np.ndarray))
