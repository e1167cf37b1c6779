"""Changing the numbers in text, while every other character stays as its vendor wrote it."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.io.batch import arrow_array
from fxsim.feeds.cells.numbers import Decimal, to_numbers
from fxsim.lookahead.alter.distortion import Distortion


class Numbers(NamedTuple):
    """Cells taken apart. Quotes, currency signs and endings such as "K" or "%" are before or after."""

    before: pl.Series
    values: F64  # NaN where there is no number
    after: pl.Series


def numbers_in(cells: pl.Series, decimal: Decimal) -> Numbers:
    values = to_numbers(cells, decimal)[0]
    if not np.isfinite(values[cells.cast(pl.Float64, strict=False).is_null().to_numpy()]).any():
        nothing = pl.repeat("", len(cells), eager=True)
        return Numbers(nothing, values, nothing)
    before, after = (cells.str.extract(part, 0) for part in ("^[^-+\u2212.,0-9]*", "[^.,0-9]*$"))
    digits = to_numbers(cells.str.strip_prefix(before).str.strip_suffix(after), decimal)[0]
    return Numbers(before.fill_null(""), np.where(np.isnan(values), np.nan, digits), after.fill_null(""))


def written(values: F64, decimal: Decimal) -> pl.Series:
    text = pl.Series(values).round_sig_figs(10).cast(pl.String).str.strip_suffix(".0")
    return text if decimal == "." else text.str.replace(".", decimal, literal=True)


class Text:
    """UTF-8 whose numbers are found once, for any number of futures.

    `spans` has the first byte and the end of each cell, by a sheet's column and row.
    """

    def __init__(self, data: bytes, spans: I64, decimal: Decimal) -> None:
        self.data, self._decimal = data, decimal
        self._values, flat = np.empty(spans.shape[:2]), spans.reshape(-1, 2)
        # A byte that is not UTF-8 becomes one question mark, which leaves the others in their places.
        valid = data if data.isascii() else data.decode(errors="surrogateescape").encode(errors="replace")
        for k, own in enumerate(spans):
            own[:] = np.maximum.accumulate(own.ravel()).reshape(-1, 2)  # an absent cell becomes an empty one
            cells = pl.Series(_between(valid, own.ravel(), pa.large_string()))
            before, self._values[k], after = numbers_in(cells, decimal)
            own[:, 0] += before.str.len_bytes().to_numpy()
            own[:, 1] -= after.str.len_bytes().to_numpy()
        self._order = np.argsort(flat[:, 0], kind="stable")
        self._spans = flat[self._order]

    def altered(self, distortion: Distortion) -> bytes:
        import pyarrow.compute as pc

        values = np.full_like(self._values, np.nan)
        for k, at in enumerate(distortion.sheet.columns):
            values[k, distortion.later] = distortion(at, self._values[k, distortion.later])
        values = values.ravel()[self._order]
        changed = np.flatnonzero(np.isfinite(values))
        edges = np.append(0, self._spans.take(changed, axis=0))
        kept = _between(self.data, edges[:-1], pa.large_binary())
        digits = written(values[changed], self._decimal).to_arrow().cast(pa.large_binary())
        joined = pc.binary_join_element_wise(kept, digits, pa.scalar(b"", pa.large_binary()))
        size = joined.total_values_length
        return b"".join([memoryview(joined.buffers()[2])[:size] if size else b"", self.data[edges[-1] :]])


def _between(data: bytes, edges: I64, kind: pa.DataType) -> pa.Array:
    """From the first edge to the second, from the third to the fourth, and so on."""
    pieces = pa.Array.from_buffers(kind, max(len(edges) - 1, 0), [None, *map(pa.py_buffer, (edges, data))])
    return pieces.take(arrow_array(np.arange(0, len(pieces), 2)))
