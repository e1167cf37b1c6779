"""What every kind of file or frame looks like to the stages that follow: named columns, in blocks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

import polars as pl

from fxsim.engine.base.arrays import F64, U32, Flags
from fxsim.engine.base.errors import DataError, SettingNeeded
from fxsim.feeds.base import limits
from fxsim.feeds.cells.numbers import MISSING, Decimal, is_number
from fxsim.feeds.cells.stamps import looks_like_stamp
from fxsim.feeds.readers.files import File

Kind: TypeAlias = Literal["number", "stamp", "clock", "flag", "text", "empty"]
BLOCK_ROWS = 262_144


class NoRowsError(DataError):
    """The file or table is empty, which does no harm when it is one of several."""


@dataclass
class Block:
    """Consecutive rows, the first of which is the table's line or row `start`."""

    start: int
    height: int
    column: Callable[[int], pl.Series]
    matrix: Callable[[Sequence[int]], F64 | None] = lambda _: None  # float columns that are stored together
    array: Callable[[int], F64 | None] = lambda _: None  # a column that is already NumPy numbers
    instruments: U32 | None = None  # each row's place in the table's `symbols`, if it has those
    overflow: Flags | None = None  # lines with more fields than the header
    cut_short: bool = False  # the file ends part way through the last line


class RawTable(ABC):
    label: str = "table"
    file: File | None = None
    names: list[str]
    kinds: list[Kind]
    owners: list[str] | None = None  # each column's symbol, under a header of two rows
    symbols: Sequence[str] = ()  # of the rows, where no column names them
    bare: list[str] | None = None  # the first line's cells, when there is no header
    first_row: Sequence[str] = ()  # of a text file, as it is written
    title: str = ""  # the lines before the data
    decimal: Decimal = "."
    is_text: bool = False
    # Columns whose dates are the last days of weeks, months, quarters or years.
    period_ends: Sequence[int] = ()
    pandas_weeks: Sequence[int] = ()  # columns with a weekly `freq`, which dates a week by its end by default
    # Of columns that are read without theirs: a zone's name, or the offsets that it has through the year.
    zones: Mapping[int, tuple[str, ...]] = MappingProxyType({})
    parts: Sequence[int] = ()  # sizes of the runs of rows that can be read again cheaply, each by itself
    settings: dict[str, Any] | None = None  # stored in a file that fxsim wrote
    facts: Mapping[str, Any] = MappingProxyType({})  # stored with them: what its rows no longer show

    @abstractmethod
    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        """All the rows, or those of one part. Only the columns asked for need be present."""

    def take_description(self, table: "RawTable") -> None:
        """Have the label, the columns and all else that is known of another table, apart from its rows."""
        vars(self).update({name: getattr(table, name) for name in RawTable.__annotations__})

    def place(self, row: int) -> str:
        return f"{self.label}, {'line' if self.is_text else 'row'} {row}"


def refuse_width(label: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise DataError(f"{label} has {width:,} columns, over the limit of {limits.COLUMNS:,}.")


def refuse_garbled(place: str, *texts: str) -> None:
    """A word with a letter that could not be decoded would lose its meaning. A lone sign does no harm."""
    for text in (
        text for text in texts if "\ufffd" in text and re.search(r"[\w\ufffd]\ufffd|\ufffd\w", text)
    ):
        raise SettingNeeded(
            f"{place}: {text[:60]!r} is not UTF-8.",
            "Save the file as UTF-8, or set `encoding` (--encoding) to its language's: 'cp1252' for Western Europe, "
            "'cp1251' for Russian, 'gbk' for Chinese, 'cp932' for Japanese or 'cp949' for Korean.",
        )


@lru_cache(maxsize=1024)  # a folder's files repeat their headings and dates
def kind_of_cell(cell: str) -> Kind:
    if is_number(cell):
        return "number"
    if cell.lower() in MISSING:
        return "empty"
    if looks_like_stamp(cell):
        return "stamp"
    return "clock" if looks_like_stamp(f"19700101 {cell}") and ":" in cell else "text"


def kind_of_cells(cells: Sequence[str]) -> Kind:
    """The commonest kind among the cells that are not empty."""
    kinds: list[Kind] = [kind for cell in cells if (kind := kind_of_cell(cell.strip())) != "empty"]
    return max(dict.fromkeys(kinds), key=kinds.count) if kinds else "empty"


def kind_of_column(column: pl.Series) -> Kind:
    kind = column.dtype
    if kind.is_numeric():
        return "number"
    if kind == pl.Boolean:
        return "flag"
    if kind == pl.Time:
        return "clock"
    if isinstance(kind, pl.Date | pl.Datetime):
        return "stamp"
    if kind == pl.String:
        return kind_of_cells(column.head(1000).drop_nulls().head(12).to_list())
    return "empty" if kind == pl.Null else "text"
