"""Many instruments' frames with the same columns, read as one long table."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.feeds.readers.frames import Frame, open_frame
from fxsim.feeds.readers.tables import Block, RawTable


@dataclass(frozen=True)
class PlainFrame:
    """A frame that has rising stamps in its first column or its index, and otherwise only numbers."""

    frame: Any
    stamps: I64
    values: F64  # a column for each of the frame's other columns
    kind: Hashable  # equal for frames that are read in the same way

    def place_in(self, other: "PlainFrame") -> int | None:
        """The row of `other` from which it has exactly this frame's stamps."""
        first = int(other.stamps.searchsorted(self.stamps[0]))
        return first if np.array_equal(other.stamps[first : first + len(self.stamps)], self.stamps) else None


def plain_frame(frame: Any) -> PlainFrame | None:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        index = frame.index
        if not isinstance(index, pandas.DatetimeIndex) or index.hasnans:
            return None
        if not all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in frame.dtypes.values):
            return None
        stamps, values = index.asi8, frame.to_numpy(float)
        kind: Hashable = (*frame.columns.values, index.name, index.dtype, index.freqstr)
    elif isinstance(frame, pl.DataFrame) and frame.width > 1:
        time, *others = frame.get_columns()
        if not isinstance(time.dtype, pl.Date | pl.Datetime) or time.has_nulls():
            return None
        if not all(column.dtype.is_float() or column.dtype.is_integer() for column in others):
            return None
        stamps = time.to_physical().to_numpy()
        values = np.array([column.to_numpy() for column in others], float).T
        kind = (*frame.columns, time.dtype)
    else:
        return None
    if len(stamps) < 2 or (stamps[1:] <= stamps[:-1]).any():
        return None
    # A column of only zeros or blanks counts as absent, which is settled for a whole table.
    filled = (np.abs(values.T) > 0).any(axis=1)
    return PlainFrame(frame, stamps, values, (kind, filled.tobytes()))


class StackedFrames(RawTable):
    """Frames of one kind, by symbol. Each one's stamps are a run of those of `longest`."""

    def __init__(self, frames: dict[str, PlainFrame], longest: PlainFrame) -> None:
        self._model = open_frame(longest.frame)
        self.take_description(self._model)
        self.symbols = sorted(frames)
        self._frames = [frames[symbol] for symbol in self.symbols]
        self._firsts = longest.stamps.searchsorted([each.stamps[0] for each in self._frames])
        ends = self._firsts + [len(each.stamps) for each in self._frames]
        rows = np.arange(len(longest.stamps))[:, None]
        self._present = (self._firsts <= rows) & (rows < ends)  # by stamp and symbol

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        present = self._present
        codes = np.broadcast_to(np.arange(len(self.symbols), dtype=np.uint32), present.shape)[present]
        yield Block(0, len(codes), self._column, array=self._array, instruments=codes)

    def place(self, row: int) -> str:
        stamp, code = (each[row] for each in np.nonzero(self._present))
        return super().place(int(stamp - self._firsts[code]))

    def frames(self) -> list[Frame]:
        return [open_frame(each.frame) for each in self._frames]

    def _column(self, at: int) -> pl.Series:
        if at:
            return pl.Series(self._array(at))
        stamps = next(self._model.blocks((), [0])).column(0)
        repeated = stamps.to_physical().to_numpy().repeat(self._present.sum(axis=1))
        return pl.Series(stamps.name, repeated).cast(stamps.dtype)

    def _array(self, at: int) -> F64:
        by_symbol = np.empty(self._present.shape[::-1])
        for row, first, each in zip(by_symbol, self._firsts, self._frames, strict=True):
            row[first : first + len(each.stamps)] = each.values[:, at - 1]
        values: F64 = by_symbol.T[self._present]
        return values
