"""Takes numbers out of NumPy, pandas and polars containers, and puts results back in the same kind."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64, read_only
from fxsim.engine.base.errors import DataError


def is_a(value: object, library: str, kind: str) -> bool:
    """`isinstance` without importing the library: if it is not loaded, nothing can be of its types."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], kind))


def as_floats(values: Any, name: str) -> F64:
    """`values` as an array, with NaN for whatever is missing. Errors call it `name`."""
    try:
        if is_a(values, "pandas", "Series") and values.dtype.kind not in "mMc":
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        array = np.asanyarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold real numbers only ({error}).") from None
    return np.asarray(array.filled(np.nan) if is_a(array, "numpy.ma", "MaskedArray") else array)


def by_column(compute: Callable[[F64, str], F64], values: Any, name: str) -> Any:
    """`compute(column, its name)` for each column of `values`, in the same kind of container.

    A frame's time columns are passed through.
    """

    def apply(column: Any, label: str) -> F64:
        # Always contiguous and read-only, so that each kernel is compiled for one array type.
        return compute(read_only(np.require(as_floats(column, label), requirements=["C", "A"])), label)

    def apply_series(series: Any, label: str) -> Any:
        if is_a(series, "polars", "Series"):
            return type(series)(series.name, apply(series, label))
        return type(series)(apply(series, label), index=series.index, name=series.name, copy=False)

    def apply_matrix(matrix: F64, labels: Iterable[str]) -> F64:
        results = np.empty(matrix.shape, order="F")
        for result, column, label in zip(
            results.T, read_only(np.ascontiguousarray(matrix.T)), labels, strict=True
        ):
            result[:] = apply(column, label)
        return results

    if is_a(values, "pandas", "Series") or is_a(values, "polars", "Series"):
        return apply_series(values, name)
    if is_a(values, "polars", "DataFrame"):
        numbers = (series for series in values if not series.dtype.is_temporal())
        return values.with_columns(apply_series(series, f"{name}[{series.name!r}]") for series in numbers)
    if is_a(values, "pandas", "DataFrame"):
        if set(values.dtypes) == {np.dtype(float)}:  # pandas is slow to hand out its columns one by one
            labels = (f"{name}[{label!r}]" for label in values.columns.tolist())
            return type(values)(
                apply_matrix(values.to_numpy(), labels), values.index, values.columns, copy=False
            )
        columns = {
            position: series.array if series.dtype.kind == "M" else apply(series, f"{name}[{label!r}]")
            for position, (label, series) in enumerate(values.items())
        }
        return type(values)(columns, index=values.index).set_axis(values.columns, axis=1)

    array = as_floats(values, name)
    if array.ndim == 1:
        return apply(array, name)
    if array.ndim != 2:
        raise DataError(f"{name} has {array.ndim} dimensions. Pass one series, or a column for each.")
    return apply_matrix(array, (f"{name}[:, {position}]" for position in range(array.shape[1])))
