"""Reducing any value to JSON's types, so that it can be compared with what another process stored."""

import math
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np


def _name(value: Any) -> Any:
    """An object's repr may hold an address, so only its name or its type's is used."""
    return getattr(value, "__name__", type(value).__name__)


def comparable(
    value: Any, describe: Callable[[Any], Any] = _name, is_opaque: Callable[[Any], bool] = lambda value: False
) -> Any:
    """`describe` stands in for each part that is not data, or that `is_opaque`.

    Models and journals hold what this gives, so it must not change.
    """
    if is_opaque(value):
        return describe(value)
    if isinstance(value, np.ndarray | np.generic):
        return comparable(value.tolist(), describe, is_opaque)
    if isinstance(value, Mapping):
        return {str(key): comparable(item, describe, is_opaque) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item, describe, is_opaque) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, date | time | timedelta | Path):
        return str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str | None) else describe(value)
