"""What series and weights share: a table of values by stamp and key."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import DataError, SettingNeeded
from fxsim.feeds.base.rows import Rows, by_stamp, changes, concat, take
from fxsim.feeds.base.symbols import refuse_two_spellings
from fxsim.feeds.calendar.markets import first_days, months_of
from fxsim.feeds.calendar.zones import distinct_zones
from fxsim.feeds.cells.column_names import EX_DATES, is_index, key_of
from fxsim.feeds.cells.numbers import to_numbers
from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.readers.open_table import Origin
from fxsim.feeds.readers.roles import ColumnRoles, find_layout, wide_layout
from fxsim.feeds.readers.row_reader import Parsed, RowReader, refuse_instruments
from fxsim.feeds.readers.tables import RawTable

_FUNDING_NAMES = ("fundingrate", "lastfundingrate")
_VALUE_NAMES = ("value", "obsvalue", "weight", "rate", *_FUNDING_NAMES)
_KEY_NAMES = ("currency", "ccy", "key")
# Dates that are more likely to be when a row became known than one that is only called "date".
_WHEN_KNOWN = re.compile(
    r"report(?!.*period)|announce|fil(ed|ing)|publi|release|accepted|realtimestart|^rdq$"
)


class WhichColumnError(DataError):
    """The table has several columns that could be the series."""

    def __init__(self, message: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.choices = choices


@dataclass(frozen=True)
class Stamps:
    """Distinct stamps, in order. `dated` ones are midnights in UTC; `naive` ones gave no zone."""

    stamps: I64
    dated: bool
    naive: bool
    last_days: I64 | None  # of the weeks, months, quarters or years that the stamps name, if they do
    zones: tuple[str, ...]  # the zones or offsets that the stamps give


class Values:
    """Every block of every file, parsed."""

    def __init__(self, spec: SeriesSpec, *, always_keyed: bool = False) -> None:
        self.origin = Origin(spec)
        self.blocks: list[tuple[RowReader, Parsed]] = []
        for table in self.origin.tables():
            reader = RowReader(table, _series_layout(table, spec, always_keyed), spec)
            self.blocks += [(reader, parsed) for parsed in reader.parse()]
        if not self.blocks:
            raise DataError(f"{self.origin.label} has no rows{' that match `where`' if spec.where else ''}.")
        self.reader = self.blocks[0][0]
        self.keys = sorted({symbol for _, parsed in self.blocks for symbol in parsed.symbols})
        refuse_instruments(self.origin.label, len(self.keys))
        if self.reader.layout.key is not None:
            refuse_two_spellings(self.origin.label, self.keys, "give each a column of its own")
        if any(reader.table.facts != self.reader.table.facts for reader, _ in self.blocks):
            raise DataError(
                f"The files in {self.origin.label} were not all converted, or not in the same way. "
                "Convert them together."
            )
        self.facts = self.reader.table.facts
        self.dated = "column" not in self.facts and all(parsed.midnights for _, parsed in self.blocks)
        self._index = {key: code for code, key in enumerate(self.keys)}

    @property
    def zones(self) -> tuple[str, ...]:
        return distinct_zones(zone for reader, _ in self.blocks for zone in reader.zones)

    def long(self) -> Rows:
        """`stamp`, `key` and `value`, with the `block` and `row` that each came from, by stamp and key."""
        rows = by_stamp(concat(list(self._long_blocks())))
        return take(rows, np.lexsort((rows["key"], rows["stamp"]))) if self.keys else rows

    def place(self, rows: Rows, at: int) -> str:
        reader, parsed = self.blocks[int(rows["block"][at])]
        return reader.table.place(parsed.line(rows["row"][at]))

    def cells(self, rows: Rows, name: str, read: Callable[[pl.Series], pl.Series]) -> NDArray[Any]:
        """What `read` makes of each row's cell in another column."""
        cells = {}
        for reader in dict.fromkeys(reader for reader, _ in self.blocks):
            at = reader.layout.position(name, reader.table.label)
            for block in reader.table.blocks((), [at]):
                cells[reader, block.start] = read(block.column(at)).to_numpy()
        parts = [
            cells[reader, parsed.start][slice(None) if parsed.kept is None else parsed.kept]
            for reader, parsed in self.blocks
        ]
        offsets = np.cumsum([0, *map(len, parts)])
        found: NDArray[Any] = np.concatenate(parts)[offsets[rows["block"]] + rows["row"]]
        return found

    def once_each(self, rows: Rows, repeats: str, remedy: str) -> Rows:
        """One row for each stamp and key."""
        value = rows["value"]
        if (endless := np.isinf(value)).any():
            raise DataError(f"{self.place(rows, int(endless.argmax()))}: the value is {value[endless][0]}.")
        new = changes(rows["stamp"], rows["key"])
        if repeats == "sum":
            rows = rows | {"value": np.bincount(group := np.cumsum(new) - 1, value)[group]}
        elif repeats == "error" and (conflict := ~new & changes(value)).any():
            at = int(conflict.argmax())
            whose = f" for {self.keys[rows['key'][at]]}" if self.keys else ""
            raise DataError(
                f"{self.place(rows, at - 1)} and {self.place(rows, at)} give different values{whose} at one "
                f"time: {value[at - 1]:.12g} and {value[at]:.12g}. {remedy}"
            )
        return rows if new.all() else take(rows, np.roll(new, -1))

    def _long_blocks(self) -> Iterator[Rows]:
        for number, (_, parsed) in enumerate(self.blocks):
            stamp, value = parsed.rows["stamp"], parsed.rows["value"]
            codes = np.array([self._index[symbol] for symbol in parsed.symbols] or [0], np.uint32)
            row, *column = np.nonzero(~np.isnan(value))
            local = column[0] if column else parsed.rows.get("instrument", np.zeros(len(stamp), int))[row]
            values = value[row, local] if column else value[row]
            yield {
                "stamp": stamp[row],
                "key": codes[local],
                "value": values,
                "block": np.full(len(row), number),
                "row": row,
            }


def is_funding(name: str) -> bool:
    return key_of(name) in _FUNDING_NAMES


def _series_layout(table: RawTable, spec: SeriesSpec, always_keyed: bool) -> ColumnRoles:
    if always_keyed or "number" not in table.kinds:  # true and false are then the values, as 1 and 0
        table.kinds = ["number" if kind == "flag" else kind for kind in table.kinds]
    layout = find_layout(table, spec)
    keys = [key_of(name) for name in layout.names]
    if not layout.time_chosen:
        _refuse_rival_dates(table, layout, keys)
    if by := spec.by or layout.format.by:
        layout.key = layout.position(by, table.label)
    elif layout.key is None:
        layout.key = next(
            (at for at, key in enumerate(keys) if key in _KEY_NAMES and table.kinds[at] == "text"), None
        )
    if not spec.column and (not layout.numeric(table) or (always_keyed and layout.key is None)):
        _keep_spoilt_columns(table, layout)
    numeric = layout.numeric(table)
    if always_keyed and not numeric and layout.key is not None:
        layout.key = None  # a symbol that is also a word for one, such as "asset"
        numeric = layout.numeric(table)
    usual = [at for at in numeric if keys[at] in _VALUE_NAMES]
    usual += [layout.roles[role] for role in ("adj_close", "close") if role in layout.roles]
    if not numeric and not spec.column:
        raise DataError(f"{table.label} has no column of numbers among {', '.join(layout.names[:12])}.")
    if table.owners and numeric and len(set(table.owners) - {""}) > 1:
        wanted = layout.names[
            layout.position(spec.column, table.label) if spec.column else (usual or numeric)[0]
        ]
        wide_layout(table, layout, [at for at, name in enumerate(layout.names) if name == wanted], "value")
    elif spec.column:
        layout.values = {"value": layout.position(spec.column, table.label)}
    elif layout.key is None and (always_keyed or (len(numeric) > 1 and not usual)):
        wide_layout(table, layout, numeric, "value")
    elif usual or len(numeric) == 1:
        layout.values = {"value": (usual or numeric)[0]}
    else:
        names = tuple(layout.names[at] for at in numeric)
        raise WhichColumnError(
            f"{table.label} has several columns of values: set `column` to one of {', '.join(names[:20])}.",
            names,
        )
    return layout


def _keep_spoilt_columns(table: RawTable, layout: ColumnRoles) -> None:
    """Numbers that begin with cells such as #DIV/0! are read, so that those are refused and not passed over."""
    taken = {layout.time, layout.clock, layout.key, *layout.where}
    texts = [at for at, kind in enumerate(table.kinds) if kind == "text" and at not in taken]
    for block in table.blocks((), texts) if texts else ():
        for at in texts:
            if not np.isnan(to_numbers(block.column(at), table.decimal)[0]).all():
                table.kinds[at] = "number"


def _refuse_rival_dates(table: RawTable, layout: ColumnRoles, keys: list[str]) -> None:
    """The end of a quarter comes weeks before its report, and a dividend is declared before its ex-date."""
    others = [
        at for at, kind in enumerate(table.kinds) if kind == "stamp" and at not in (layout.time, layout.clock)
    ]
    if not others or keys[layout.time] in EX_DATES:
        return
    is_named = layout.time in layout.roles.values() or is_index(layout.names[layout.time])
    if not is_named or any(keys[at] in EX_DATES or _WHEN_KNOWN.search(keys[at]) for at in others):
        names = ", ".join(layout.names[at] for at in sorted([layout.time, *others])[:12])
        raise SettingNeeded(
            f"{table.label} has several columns of dates ({names}).",
            "Name the one on which a row became known, or the ex-date of a dividend or split, with "
            'columns = {time = "…"} (--columns time=…).',
        )


def days_after(days: I64, months: int | I64) -> I64:
    """The first day after each date, or after the `months` that begin with its own."""
    return np.where(months, first_days(months_of(days) + months), days + 1) if np.any(months) else days + 1
