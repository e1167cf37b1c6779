"""Reads a price source's files far enough to know its symbols, columns and order."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.errors import DataError, suggestion
from fxsim.engine.plugins.scope import COLUMN
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.base.symbols import refuse_two_spellings
from fxsim.feeds.cells.column_names import role_of
from fxsim.feeds.cells.numbers import to_numbers
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices import store
from fxsim.feeds.prices.store import Piece, Store, has_values
from fxsim.feeds.prices.wide_checks import refuse_false_symbols
from fxsim.feeds.readers.files import File, bare_name
from fxsim.feeds.readers.open_table import Origin
from fxsim.feeds.readers.roles import ColumnRoles, price_layout
from fxsim.feeds.readers.row_reader import RowReader, refuse_instruments
from fxsim.feeds.readers.tables import BLOCK_ROWS, RawTable

UNNAMED = "asset"  # the symbol of a table in memory that gives none
_DAY = r"(\d\d\.\d\d\.\d{4}|(19|20)\d\d[-.]?\d\d[-.]?\d\d(\d{4})?)"
_PERIOD = re.compile(
    rf"[-_ .]?({_DAY}[-_]{_DAY}|(19|20)\d\d([-_]?(0[1-9]|1[0-2])([-_]?[0-3]\d)?|[-_]?[QH][1-4])?)$"
)
_PART = re.compile(
    r"(part|data|chunk)([-_.]?\d.*)?|0+\d*|\d\d?|[0-9a-f]{32}-\d+|[0-9a-f-]{36}.*", re.IGNORECASE
)


class SourceIndex:
    def __init__(self, spec: DataSpec, further: bool = False) -> None:
        """`further` also reads the columns of numbers that are no part of a bar."""
        self.further = further
        self.origin, self.store = Origin(spec), Store()
        self.readers: list[tuple[RowReader, str]] = []
        self.unused: dict[str, None] = {}  # the names of the columns that are not read, in order
        self._passed_over: set[str] = set()
        members = [member for member in self.origin.members if self._may_hold(member, spec)]
        cells = 0
        for table in self.origin.tables(members or None):
            cells += sum(table.parts) * max(1, len(table.names) // 8)
            self._add(table, spec, in_place=cells > store.SMALL_ROWS)
        self.store.close()
        self.pieces = self.store.pieces
        self.symbols = self._find_symbols(spec)
        self.layout = self.readers[0][0].layout
        self.columns = self._shared_columns(spec)
        if spec.wide is None and self.layout.matrices.keys() == {"close"}:
            refuse_false_symbols(self.pieces[0], self.origin.label)

    def codes(self, piece: Piece) -> I64:
        return self.codes_of(piece.symbols)

    def codes_of(self, symbols: list[str]) -> I64:
        """Where each of these symbols is in the source's, or -1."""
        return np.array([self.index.get(symbol, -1) for symbol in symbols], np.int64)

    @cached_property
    def traded(self) -> Flags:
        """Which instruments ever have volume."""
        found = np.zeros(len(self.symbols) + 1, bool)
        for piece, rows in self._all_rows(BLOCK_ROWS):
            codes, positive = self.codes(piece), rows["volume"] > 0
            if positive.ndim == 2:
                found[codes[positive.any(axis=0)]] = True
            elif positive.any():
                found[codes[rows["instrument"][positive]] if "instrument" in rows else codes] = True
            if found[:-1].all():
                break
        return found[:-1]

    def stamps(self) -> Iterator[I64]:
        """All the stamps, in blocks that are each in order."""
        for piece in self.pieces:
            if piece.part is None:
                yield from (rows["stamp"] for rows in piece.read(BLOCK_ROWS))
            else:
                yield from (parsed.rows["stamp"] for parsed in piece.reader.parse(piece.part, values=False))

    def _all_rows(self, height: int) -> Iterator[tuple[Piece, Rows]]:
        for piece in self.pieces:
            if "volume" in bar_columns(piece.reader.layout):
                yield from ((piece, rows) for rows in piece.read(max(1, height // piece.width)))

    def _may_hold(self, member: File, spec: DataSpec) -> bool:
        named = [value for key, value in member.partitions if role_of(key) == "symbol"]
        if spec.symbols and named and named[0] not in spec.symbols:
            self._passed_over.add(named[0])
            return False
        return True

    def _add(self, table: RawTable, spec: DataSpec, in_place: bool) -> None:
        layout = bar_layout(table, spec, self.further)
        name = spec.symbol or self.name_of(table, layout)
        unused = [layout.names[at] for at in layout.unused()]
        wanted = set(spec.symbols) if spec.symbols and not spec.symbol else None
        if wanted is not None and layout.key is None:
            self._passed_over.update(layout.symbols or [name])
            if wanted.isdisjoint(layout.symbols or [name]):
                return
            _keep_symbols(layout, wanted)
        self.unused |= dict.fromkeys(unused)
        reader = RowReader(table, layout, spec, wanted)
        self.readers.append((reader, name))
        self.store.add(reader, name, in_place)

    def name_of(self, table: RawTable, layout: ColumnRoles) -> str:
        """A file's name; among several, without the part that only tells one period or part from the next."""
        if table.file is None:
            return UNNAMED
        if (named := re.search(layout.format.file_name, table.file.name)) and named.groups():
            return named[1].upper()
        stem = table.file.stem
        if len(self.origin.members) == 1 and self.origin.label == table.file.path.name:
            return stem
        name = stem if re.fullmatch(r"\d{4}", stem) and not self._all_years else _PERIOD.sub("", stem)
        if name and not (_PART.fullmatch(name) and not re.fullmatch(r"\d{4,6}", name)):
            return name
        folders = (bare_name(folder.name) for folder in table.file.path.absolute().parents)
        return next((name for name in folders if not re.fullmatch(r"\w+=.{2,}|\w+=\d|[\d-]*", name)), stem)

    @cached_property
    def _all_years(self) -> bool:
        return all(re.fullmatch(r"(19[5-9]|20[0-3])\d", member.stem) for member in self.origin.members)

    def _find_symbols(self, spec: DataSpec) -> list[str]:
        present: set[str] = set()
        for piece in self.pieces:
            if not (matrices := piece.reader.layout.matrices):
                present.update(piece.symbols)
            elif not present.issuperset(piece.symbols):
                filled = has_values(piece, "close" if "close" in matrices else "bid_close")
                present.update(
                    symbol for symbol, any_value in zip(piece.symbols, filled, strict=True) if any_value
                )
        label = self.origin.label
        refuse_instruments(label, len(present))
        if spec.symbol and len(present) == 1:
            self.index = {present.pop(): 0}
            return [spec.symbol]
        if not (spec.symbol or spec.symbols or self.readers[0][0].table.symbols):
            refuse_two_spellings(label, present, "list the ones that you want in `symbols`")
        wanted = [spec.symbol] if spec.symbol else spec.symbols or present
        for symbol in wanted:
            if symbol not in present:
                known = (present | self._passed_over) - {symbol} or self._every_symbol(spec)
                raise DataError(f"{label} has no prices for '{symbol}'. {suggestion(symbol, known)}")
        if not wanted:
            raise DataError(f"{label} has no rows with prices{' that match `where`' if spec.where else ''}.")
        self.index = {symbol: code for code, symbol in enumerate(sorted(set(wanted)))}
        return list(self.index)

    def _every_symbol(self, spec: DataSpec) -> set[str]:
        readers = (RowReader(reader.table, reader.layout, spec) for reader, _ in self.readers)
        return {
            symbol for reader in readers for parsed in reader.parse(values=False) for symbol in parsed.symbols
        }

    def _shared_columns(self, spec: DataSpec) -> set[str]:
        """Files may differ in having volume; prices must be of one kind in all."""
        first = self.readers[0][0]
        columns = bar_columns(first.layout) - {"volume", "adj_close"}
        for reader, _ in self.readers:
            if odd := (bar_columns(reader.layout) - {"volume", "adj_close"}) ^ columns:
                raise DataError(
                    f"{first.table.label} and {reader.table.label} differ in having "
                    f"{', '.join(sorted(odd))}. Give them separate [[data]] tables."
                )
        if any("adj_close" in bar_columns(reader.layout) for reader, _ in self.readers):
            columns.add("adj_close")
        if any((rows["volume"] > 0).any() for _, rows in self._all_rows(4096)):
            columns.add("volume")
        return columns


def bar_layout(table: RawTable, spec: DataSpec, further: bool) -> ColumnRoles:
    """The columns to read, from a file or a live feed."""
    layout = price_layout(table, spec)
    if "close" in layout.roles and (spec.adjusted is False or _has_empty_adjustment(table, layout)):
        layout.values.pop("adj_close", None)
        layout.matrices.pop("adj_close", None)
    if further:
        layout.values |= further_columns(table, layout)
    return layout


def _has_empty_adjustment(table: RawTable, layout: ColumnRoles) -> bool:
    """Some exports have the heading Adj Close over no values at all, beside a whole Close."""
    adjusted = (
        [layout.values["adj_close"]] if "adj_close" in layout.values else layout.matrices.get("adj_close")
    )
    if not adjusted or (table.is_text and table.kinds[adjusted[0]] != "empty"):
        return False
    blocks = table.blocks((), [layout.time, *adjusted])
    cells = (to_numbers(block.column(at), table.decimal) for block in blocks for at in adjusted)
    return all(bad is None and np.isnan(values).all() for values, bad in cells)


def further_columns(table: RawTable, layout: ColumnRoles) -> dict[str, int]:
    """The columns of numbers or flags beside a bar's own, under the names that rows carry them by."""
    if layout.matrices:
        return {}
    flags = [at for at, kind in enumerate(table.kinds) if kind == "flag"]
    others = set(layout.unused()).intersection([*layout.numeric(table), *flags])
    return {COLUMN + layout.names[at]: at for at in sorted(others)}


def bar_columns(layout: ColumnRoles) -> set[str]:
    return {name for name in (*layout.values, *layout.matrices) if not name.startswith(COLUMN)}


def _keep_symbols(layout: ColumnRoles, wanted: set[str]) -> None:
    kept = [at for at, symbol in enumerate(layout.symbols) if symbol in wanted]
    layout.symbols = [layout.symbols[at] for at in kept]
    layout.matrices = {name: [columns[at] for at in kept] for name, columns in layout.matrices.items()}
