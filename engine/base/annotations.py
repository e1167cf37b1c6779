"""Reading classes and their annotations alike on every supported Python and NumPy."""

from types import FunctionType
from typing import Annotated, Any, get_args, get_origin

import numpy as np


def unaliased(kind: Any) -> Any:
    """The type behind a `type` statement's alias, such as `NDArray` from NumPy 2.5 on."""
    alias, arguments = get_origin(kind) or kind, get_args(kind)
    if type(alias).__name__ != "TypeAliasType":
        return kind
    return unaliased(alias.__value__[arguments] if arguments else alias.__value__)


def is_array(kind: Any) -> bool:
    kind = unaliased(kind)
    if get_origin(kind) is Annotated:
        return is_array(get_args(kind)[0])
    return np.ndarray in (kind, get_origin(kind))


def dtype_of(array: Any) -> np.dtype[Any]:
    """The dtype in an annotation such as `NDArray[np.float64]`."""
    _, dtype = get_args(unaliased(array))
    found: np.dtype[Any] = np.dtype(get_args(dtype)[0])
    return found


def own_methods(cls: type) -> dict[str, FunctionType]:
    """The functions written in a class's body, without the one in which Python 3.14 keeps its annotations."""
    return {
        name: value
        for name, value in vars(cls).items()
        if isinstance(value, FunctionType) and not name.startswith("__annotate")
    }
