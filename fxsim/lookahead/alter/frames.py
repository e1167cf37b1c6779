"""A table in memory, with another future."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fxsim.lookahead.alter.cells import numbers_in, written
from fxsim.lookahead.alter.distortion import Distortion


def altered_frame(distortion: Distortion) -> Any:
    sheet = distortion.sheet
    frame = sheet.spec.path
    if not hasattr(frame, "iloc"):
        return altered_table(
            pa.table(frame.collect() if isinstance(frame, pl.LazyFrame) else frame), distortion
        )
    import pandas as pd

    frame = frame.to_frame("close" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    columns = dict(enumerate(column for _, column in frame.reset_index(drop=True).items()))
    levels = len(sheet.table.names) - len(columns)  # of the index, which count as columns
    for at in (at for at in sheet.columns if at >= levels):
        with suppress(pa.ArrowException):  # objects of several types
            column = pa.array(columns[at - levels], from_pandas=True)
            columns[at - levels] = _altered_column(column, at, distortion).to_numpy(zero_copy_only=False)
    return pd.DataFrame(columns).set_axis(frame.index).set_axis(frame.columns, axis=1)


def altered_table(table: pa.Table, distortion: Distortion) -> pa.Table:
    columns = table.columns
    for at in distortion.sheet.columns:
        columns[at] = _altered_column(columns[at].combine_chunks(), at, distortion)
    return pa.table(columns, schema=table.schema)


def _altered_column(column: pa.Array, at: int, distortion: Distortion) -> pa.Array:
    series, rows = pl.Series(column), distortion.sheet.rows["row"][distortion.later]
    old, decimal = series.gather(rows), distortion.sheet.table.decimal
    if series.dtype == pl.String:
        before, values, after = numbers_in(old, decimal)
        values = distortion(at, values)
        new = (before + written(values, decimal) + after).zip_with(pl.Series(np.isfinite(values)), old)
    elif series.dtype.is_numeric():
        values = distortion(at, np.asarray(old.cast(pl.Float64).to_numpy()))
        new = pl.Series(values, nan_to_null=True).cast(series.dtype, strict=False)
        new = new.zip_with(new.is_not_null(), old)  # blank, or too large for its type
    else:
        return column
    sources = np.arange(len(series))
    sources[rows] = len(series) + np.arange(len(rows))
    return series.append(new).gather(sources).to_arrow().cast(column.type)
