"""JSON objects and Arrow batches as blocks of cells.

A call into polars costs as much for ten values as for thousands, and a step's few rows must be read in well
under a millisecond. So plain numbers, and stamps written just as the first one was, are converted directly.
"""

import re
import reprlib
from collections.abc import Callable
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np
import orjson
import polars as pl
import pyarrow as pa

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import to_instant
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base import limits
from fxsim.feeds.cells.stamps import EARLIEST, LATEST, Stamps
from fxsim.feeds.readers.columnar import to_series
from fxsim.feeds.readers.lines import TOO_LONG
from fxsim.feeds.readers.tables import Block

Complain = Callable[[str], object]  # is told why a row is malformed

_NUMBERS = {float, int, type(None)}
_WRITTEN = {str, int}
_ISO = re.compile(rb"0000-00-00([T ]00:00(:00(\.0{1,6})?)?(Z|[+-]00:00)?)?")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NAN = re.compile(rb"NaN(?=\s*[,}\]])")  # as Python's json writes a missing number
_FEW = 16  # distinct stamps


class Records(Block):
    def __init__(self, start: int, records: list[dict[str, Any]], names: list[str]) -> None:
        # A closure over `self` would be a cycle, and collecting those holds up the odd step.
        super().__init__(start, len(records), lambda at: cells_to_series(_values(records, names[at])))
        self._records, self._names = records, names

    def cells(self, at: int) -> list[Any]:
        return _values(self._records, self._names[at])

    def floats(self, at: int) -> F64 | None:
        """None unless the column is all numbers."""
        cells = _values(self._records, self._names[at])
        return np.fromiter(cells, float, len(cells)) if _NUMBERS.issuperset(map(type, cells)) else None

    def other_numbers(self) -> dict[str, float]:
        """A value for each key that has numbers, and is not a column."""
        names = set(self._names)
        return {
            name: value
            for record in self._records
            if not names.issuperset(record)
            for name, value in record.items()
            if name not in names and type(value) in (int, float)
        }

    def part(self, first: int, height: int) -> "Records":
        return Records(self.start + first, self._records[first : first + height], self._names)


class ArrowRows(Block):
    def __init__(self, start: int, table: pa.RecordBatch, names: list[str]) -> None:
        super().__init__(start, table.num_rows, lambda at: to_series(table.column(names[at])))
        self._table, self._names = table, names

    def cells(self, at: int) -> list[Any]:
        cells: list[Any] = self._table.column(self._names[at]).to_pylist()
        return cells

    def floats(self, at: int) -> F64 | None:
        column = self._table.column(self._names[at])
        if column.type != pa.float64() or column.null_count:
            return None
        return np.frombuffer(column.buffers()[1], float, len(column), 8 * column.offset)

    def part(self, first: int, height: int) -> "ArrowRows":
        return ArrowRows(self.start + first, self._table.slice(first, height), self._names)


class Lookalikes:
    """Reads stamps like `cell`, provided that this gives for `cell` what the full reader gave: `stamps`."""

    def __init__(self, cell: Any, stamps: Stamps) -> None:
        self._shape, self._aware, first = _shape(cell), stamps.aware, int(stamps.values[0])
        self._unit = first // cell if type(cell) is int and cell > 0 else 0
        self._agrees = bool(self._unit or _ISO.fullmatch(self._shape)) and self._instant(cell) == first

    def read(self, cells: list[Any]) -> Stamps | None:
        if not self._agrees or not _WRITTEN.issuperset(map(type, cells)):
            return None
        instants: dict[Any, int | None] = dict.fromkeys(cells)
        if len(instants) > _FEW:
            return None
        for cell in instants:
            instants[cell] = self._instant(cell)
        if None in instants.values():
            return None
        values = np.fromiter(map(instants.get, cells), np.int64, len(cells))
        return Stamps(values, self._aware, ordered=len(instants) == 1)

    def _instant(self, cell: Any) -> int | None:
        if _shape(cell) != self._shape:
            return None
        try:
            instant = cell * self._unit if self._unit else to_instant(datetime.fromisoformat(cell))
        except ValueError:
            return None
        return instant if EARLIEST <= instant <= LATEST else None


def _values(records: list[dict[str, Any]], name: str) -> list[Any]:
    return list(map(dict.get, records, repeat(name)))


def _shape(cell: Any) -> bytes:
    return (cell if isinstance(cell, str) else f"{cell!r} as a number").encode().translate(_ZEROS)


def parse_record(line: bytes) -> dict[str, Any]:
    if line == TOO_LONG:
        raise DataError(f"The line is over the limit of {limits.LINE_BYTES:,} bytes.")
    try:
        record = orjson.loads(_NAN.sub(b"null", line))
    except orjson.JSONDecodeError:
        record = None
    if not isinstance(record, dict):
        raise DataError(f"{line[:60].decode(errors='replace')!r} is not a JSON object.")
    return flattened(record)


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """The record with a candle's nested prices as keys of its own: {"mid": {"c": 1}} gives `mid_c`."""
    for side in ("mid", "bid", "ask"):
        if isinstance(record.get(side), dict):
            record |= {f"{side}_{part}": value for part, value in record.pop(side).items()}
    return record


def parse_records(text: bytes, place: str, first: int, complain: Complain) -> list[dict[str, Any]]:
    """One for each line. A blank or bad line gives an empty one, which keeps the lines' numbers."""
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    try:
        records: list[dict[str, Any]] = list(map(orjson.loads, lines))
    except orjson.JSONDecodeError:
        pass
    else:
        if {dict}.issuperset(map(type, records)):
            return list(map(flattened, records)) if text.count(b"{") > len(lines) else records
    records = []
    for line in lines:
        try:
            records.append(parse_record(line) if line.strip() else {})
        except DataError as error:
            complain(f"{place} {first + len(records)}: {error}")
            records.append({})
    return records


def as_text(cell: Any) -> str:
    """A list or an object is only ever shown in a message, and may be nested too deeply to write out."""
    return str(cell) if isinstance(cell, str | int | float) else reprlib.repr(cell)


def cells_to_series(cells: list[Any]) -> pl.Series:
    """Whole numbers stay whole, since a float cannot hold nanoseconds. Mixed values are read as text."""
    kinds = set(map(type, cells))
    if kinds <= _NUMBERS:
        return pl.Series(
            "", cells, pl.Int64 if float not in kinds and int in kinds else pl.Float64, strict=False
        )
    if not kinds <= {str, type(None)}:
        cells = [None if each is None else as_text(each) for each in cells]
    return pl.Series("", cells, pl.String)
