"""Plugins' tables, such as weights, whose files change while a session goes through them."""

import copy
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import orjson

from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import format_instant
from fxsim.engine.plugins.scope import Table
from fxsim.papertrade.store.packing import Arrays, pack, unpack
from fxsim.planning.plan import Plan, plugin_tables

_ODD = 0x2545F4914F6CDD1D


def row_hashes(table: Table) -> I64:
    """They depend neither on the order of the symbols nor on those that only later rows give a value."""
    symbols = np.array([zlib.crc32(symbol.encode()) for symbol in table.symbols], np.int64)
    cells = _mixed((table.values + 0.0).view(np.int64) ^ _mixed(symbols))
    hashes: I64 = cells.sum(axis=1, where=_begun(table.values) & ~np.isnan(table.values))
    return hashes + _mixed(table.times)


def _mixed(numbers: I64) -> I64:
    numbers = (numbers ^ numbers >> 32) * _ODD
    return (numbers ^ numbers >> 29) * _ODD


def _begun(values: F64) -> Flags:
    """Each column's cells from its first that is neither blank nor 0."""
    begun: Flags = np.logical_or.accumulate(np.abs(values) > 0)
    return begun


@dataclass(frozen=True)
class _Kept:
    table: Table
    times: I64  # of the rows that its file had when it was last read
    hashes: I64

    def updated(self, new: Table, released: int) -> tuple[Self, int]:
        """With the rows that the file has now, and how many of those up to `released` are not as they were."""
        hashes = row_hashes(new)
        had, has = (int(times.searchsorted(released, "right")) for times in (self.times, new.times))
        common = min(had, has)
        same = int(np.argmax(np.append(self.hashes[:common] != hashes[:common], True)))
        differing = max(had, has) - same
        if differing or not np.array_equal(row_hashes(self.table), self.hashes):
            stay = len(self.table.times) - (len(self.times) - had)
            first = min(same, max(has - 1, 0)) if differing else has  # the row in force, at least
            table = _joined(self.table, stay, new, first, released + 1)
        else:
            table = new
        return type(self)(table, new.times, hashes), differing

    def arrays(self) -> Arrays:
        table, symbols = self.table, np.frombuffer(orjson.dumps(list(self.table.symbols)), np.uint8)
        own: Arrays = {"times": table.times, "symbols": symbols, "values": table.values}
        return own | {"file_times": self.times, "file_hashes": self.hashes}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        table = Table(arrays["times"], orjson.loads(arrays["symbols"].tobytes()), arrays["values"])
        return cls(table, arrays["file_times"], arrays["file_hashes"])


def _joined(old: Table, stay: int, new: Table, first: int, earliest: int) -> Table:
    """`stay` old rows, and then the new from `first` on. What only the old ones held goes to 0."""
    symbols = list(dict.fromkeys([*old.symbols, *new.symbols]))
    place = {symbol: column for column, symbol in enumerate(symbols)}
    times = np.append(old.times[:stay], np.maximum(new.times[first:], earliest))
    values = np.zeros((len(times), len(symbols)))
    values[:stay, : len(old.symbols)] = old.values[:stay]
    columns = [place[symbol] for symbol in new.symbols]
    values[stay:, columns] = np.where(_begun(new.values), new.values, 0.0)[first:]
    return Table(times, symbols, values)


def _cells(table: Table, times: I64, symbols: list[str]) -> F64:
    """Its values on a wider grid. Those before a column has begun are 0, and a row that it lacks is NaN."""
    cells = np.full((len(times), len(symbols)), np.nan)
    rows = np.flatnonzero(np.isin(table.times, times))
    values = np.zeros((len(rows), len(symbols)))
    values[:, np.searchsorted(symbols, table.symbols)] = np.where(_begun(table.values), table.values, 0.0)[
        rows
    ]
    cells[times.searchsorted(table.times[rows])] = values
    return cells


class LiveTables:
    """A row whose time has passed never changes, so steps can be repeated and a plugin may count rows.

    A row that its file gains or changes after its time is added at the next instant instead.
    """

    def __init__(self, kept: Mapping[str, _Kept]) -> None:
        self._kept = kept

    @classmethod
    def first(cls, plan: Plan) -> Self:
        return cls(
            {
                name: _Kept(each, each.times, row_hashes(each))
                for name, each in plugin_tables(plan.blueprint).items()
            }
        )

    @classmethod
    def load(cls, packed: bytes) -> Self:
        return cls({name: _Kept.of(arrays) for name, arrays in unpack(packed).items()})

    def save(self) -> bytes:
        return pack({name: kept.arrays() for name, kept in self._kept.items()})

    def differ_from(self, plan: Plan) -> bool:
        """Whether `plan` has read other rows from the files."""
        return any(
            not np.array_equal(row_hashes(table), self._kept[name].hashes)
            for name, table in plugin_tables(plan.blueprint).items()
        )

    def changes(self, plan: Plan, until: int) -> tuple[int, list[str]]:
        """How many cells up to an instant `plan` has otherwise, and the first of each table in words."""
        count, words = 0, []
        for (name, new), source in zip(
            plugin_tables(plan.blueprint).items(), plan.table_sources, strict=True
        ):
            old = self._kept[name].table
            times, symbols = np.union1d(old.times, new.times), sorted({*old.symbols, *new.symbols})
            times = times[times <= until]
            then, now = _cells(old, times, symbols), _cells(new, times, symbols)
            differing = np.argwhere(~np.isclose(then, now, rtol=1e-12, atol=0, equal_nan=True))
            count += len(differing)
            for row, column in differing[:1]:
                was, is_now = (
                    "absent" if np.isnan(value) else f"{value:.10g}"
                    for value in (then[row, column], now[row, column])
                )
                words.append(
                    f"in {source.name if isinstance(source, Path) else 'a table'} the value of {symbols[column]} at "
                    f"{format_instant(times[row])} was {was} and is now {is_now}"
                )
        return count, words

    def updated(self, plan: Plan, released: int) -> tuple[Self, int]:
        """Also gives the number of late rows."""
        found = {
            name: self._kept[name].updated(each, released)
            for name, each in plugin_tables(plan.blueprint).items()
        }
        late = sum(count for _, count in found.values())
        return type(self)({name: kept for name, (kept, _) in found.items()}), late

    def put_into(self, plan: Plan) -> Plan:
        """A copy whose plugins have these tables."""
        stages = {kind: list(getattr(plan.blueprint, kind)) for kind in BASES}
        for key, kept in self._kept.items():
            kind, number, name = key.split(".")
            stages[kind][int(number)] = stages[kind][int(number)]._with({name: kept.table})
        twin = copy.copy(plan)
        twin.blueprint = replace(plan.blueprint, **stages)  # type: ignore[arg-type]
        return twin
