"""Which cells of a config's files and frames hold numbers, and until when each row is unknown."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, LONG_AGO
from fxsim.feeds.base.rows import Rows, changes, concat, take
from fxsim.feeds.calendar.zones import dates_of
from fxsim.feeds.cells.column_names import VALUES, role_of
from fxsim.feeds.config.specs import DataSpec, FileSpec, SeriesSpec
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.readers.open_table import Origin
from fxsim.feeds.readers.roles import ColumnRoles, find_layout, price_layout
from fxsim.feeds.readers.row_reader import RowReader
from fxsim.feeds.readers.tables import RawTable
from fxsim.feeds.series.series import Series
from fxsim.feeds.series.weights import read_weights
from fxsim.planning.plan import Plan

# Altering a number that dates or names its row could move the row before the cut.
_LABELS = re.compile(
    r"[Tt]ime|[Dd]ate|TIME|DATE|[Ee]poch|[Uu]nix|(^|[\W_])([Ii]d|ts|[Yy]ear|qtr|[Qq]uarter|[Mm]onth|[Dd]ay)$"
)


@dataclass(frozen=True)
class SheetColumn:
    role: str | None  # such as "bid_open" or "volume"; None for anything but a bar's field
    owner: int  # tells the symbols of a wide table apart, and the columns that have no role


@dataclass(frozen=True)
class Sheet:
    """`rows` has `row` (from 0), `stamp`, `owner` (its symbol) and `unknown_before` (an instant)."""

    table: RawTable
    spec: FileSpec
    columns: dict[int, SheetColumn]
    rows: Rows

    @property
    def identity(self) -> object:
        file = self.table.file
        return (file.path, file.member, self.spec.sheet) if file else id(self.spec.path)

    @property
    def cells(self) -> int:
        return len(self.columns) * len(self.rows["row"])


def find_sheets(plan: Plan, tables: Sequence[Any]) -> list[Sheet]:
    """One for each file or frame among the plan's data, its series and the plugins' `tables`."""
    inputs, found = plan.inputs, list[Sheet]()
    for spec, source in zip(inputs.specs, inputs.sources, strict=True):
        found += _price_sheets(spec, source)
    actions = {
        name
        for each in plan.config.instruments.values()
        for name in (each.splits, each.dividends, each.delisting)
    }
    for name, series in inputs.series.items():
        found += _value_sheets(inputs.series_specs[name], _series_times(series, name in actions))
    for table in tables:
        weights, times = read_weights(table), inputs.table(table).times
        found += _value_sheets(
            SeriesSpec(name="table", path=table), _look_up(weights.stamps, times, weights.dated)
        )
    merged: dict[object, Sheet] = {}
    for sheet in found:
        merged[sheet.identity] = _joined(merged.get(sheet.identity, sheet), sheet)
    return list(merged.values())


def _price_sheets(spec: DataSpec, source: PriceSource) -> Iterator[Sheet]:
    def unknown_before(stamps: I64) -> I64:
        closes = source.clock.closes(stamps)
        # A bar that has opened may have filled an order. Decisions come before the opens of their instant.
        return np.minimum(closes, source.clock.opens(stamps) + 1) if "open" in source.fields else closes

    for table in Origin(spec).tables():
        layout = price_layout(table, spec)
        roles = {at: role for role, at in layout.roles.items()}
        columns = {}
        for at, column in _numbers(table, layout).items():
            role = roles.get(at) or role_of(layout.names[at])
            columns[at] = SheetColumn(role, 0) if role in VALUES else column
        columns |= {at: SheetColumn(role, 0) for role, at in layout.values.items()}
        for role, places in layout.matrices.items():
            columns |= {
                at: SheetColumn(role, _code(name)) for at, name in zip(places, layout.symbols, strict=True)
            }
        yield from _sheet(table, spec, layout, columns, unknown_before)


def _value_sheets(spec: SeriesSpec, unknown_before: Callable[[I64], I64]) -> Iterator[Sheet]:
    for table in Origin(spec).tables():
        layout = find_layout(table, spec)
        if by := spec.by or layout.format.by:
            layout.key = layout.position(by, table.label)
        columns = _numbers(table, layout)
        if not columns:  # its only numbers are the values, whatever their name
            columns = {at: SheetColumn(None, at) for at in layout.numeric(table)}
        if spec.column:
            columns[layout.position(spec.column, table.label)] = SheetColumn(None, _code(spec.column))
        yield from _sheet(table, spec, layout, columns, unknown_before)


def _numbers(table: RawTable, layout: ColumnRoles) -> dict[int, SheetColumn]:
    """A plugin may read columns that the engine passes over."""
    names = {at: layout.names[at] for at in layout.numeric(table)}
    return {
        at: SheetColumn(None, _code(name)) for at, name in names.items() if name and not _LABELS.search(name)
    }


def _sheet(
    table: RawTable,
    spec: FileSpec,
    layout: ColumnRoles,
    columns: dict[int, SheetColumn],
    unknown_before: Callable[[I64], I64],
) -> Iterator[Sheet]:
    blocks = []
    for parsed in RowReader(table, layout, spec).parse(values=False):
        stamps = parsed.rows["stamp"]
        places = np.arange(len(stamps)) if parsed.kept is None else parsed.kept
        owners = np.full(len(stamps), _code(table.label))
        if "instrument" in parsed.rows:
            owners = np.array([_code(symbol) for symbol in parsed.symbols])[parsed.rows["instrument"]]
        first = parsed.start - (table.file is not None)  # files count from 1
        blocks.append(
            {
                "row": first + places,
                "stamp": stamps,
                "owner": owners,
                "unknown_before": unknown_before(stamps),
            }
        )
    if blocks:
        yield Sheet(table, spec, columns, concat(blocks))


def _series_times(series: Series, is_action: bool) -> Callable[[I64], I64]:
    """A split or a dividend applies as its day begins, which may be on the evening before in UTC."""
    begins = series.time if series.day is None else series.day * DAY
    return _look_up(series.stamp, begins - DAY if is_action else series.time, dated=False)


def _look_up(stamps: I64, times: I64, dated: bool) -> Callable[[I64], I64]:
    """The earliest time of each stamp. A row that the engine left out is never altered."""
    order = np.lexsort((times, stamps))
    stamps, times = stamps[order], times[order]

    def find(wanted: I64) -> I64:
        wanted = dates_of(wanted) * DAY if dated else wanted
        at = np.minimum(np.searchsorted(stamps, wanted), len(stamps) - 1)
        return np.where(stamps[at] == wanted, times[at], LONG_AGO)

    return find


def _joined(first: Sheet, second: Sheet) -> Sheet:
    """A row that is read twice, as by two series with different lags, is known at the earlier time."""
    rows = first.rows if first is second else concat([first.rows, second.rows])
    rows = take(rows, np.lexsort((rows["unknown_before"], rows["row"])))
    shared = {at: column for at, column in first.columns.items() if at in second.columns}
    return replace(first, columns=shared, rows=take(rows, changes(rows["row"])))


def _code(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace"))
