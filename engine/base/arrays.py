"""Names for the array types that cross into compiled code."""

from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

F64: TypeAlias = NDArray[np.float64]
I64: TypeAlias = NDArray[np.int64]
U32: TypeAlias = NDArray[np.uint32]  # indices: unsigned, so numba adds no check for negative ones
U8: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]

Item = TypeVar("Item", bound=np.generic)


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """A view that follows `array` but cannot change it."""
    view = array.view()
    view.flags.writeable = False
    return view
