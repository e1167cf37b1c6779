"""Turns a block of cells into rows of stamps, symbols and numbers."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.errors import DataError, SettingNeeded
from fxsim.engine.base.words import listed
from fxsim.feeds.base import limits
from fxsim.feeds.base.rows import Rows, take
from fxsim.feeds.calendar.dst import WallClock
from fxsim.feeds.calendar.zones import NO_TIME, is_midnight
from fxsim.feeds.cells.column_names import VALUES, zone_in
from fxsim.feeds.cells.numbers import MISSING, to_numbers, to_ratios
from fxsim.feeds.cells.stamps import SINCE_MIDNIGHT, StampReader, Stamps, UnclearStampsError, time_of_day
from fxsim.feeds.config.specs import FileSpec, SeriesSpec
from fxsim.feeds.readers.roles import ColumnRoles
from fxsim.feeds.readers.tables import Block, RawTable, refuse_garbled

NO_ZONE = "the stamps give no time zone and are taken as UTC (set `timezone`)."
_FOOTER_LINES = 50
_SHORT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # that a float holds exactly
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)-?(0[1-9]|1[0-2])-?([0-3]\d)(?!\d)")


@dataclass
class Parsed:
    """`stamp` is in UTC. A long table's `instrument` indexes `symbols`; a wide one's values are matrices."""

    rows: Rows
    symbols: list[str]
    midnights: bool  # every stamp is a midnight, in UTC or on its own clock
    start: int
    kept: I64 | None  # the rows' positions in the block, if some were left out
    ordered: bool = False  # known to be in time order

    def line(self, row: int) -> int:
        return self.start + int(row if self.kept is None else self.kept[row])


class RowReader:
    """Reads one table's blocks. The first pass must take them in order."""

    def __init__(
        self, table: RawTable, layout: ColumnRoles, spec: FileSpec, wanted: Collection[str] | None = None
    ) -> None:
        self.table, self.layout = table, layout
        self.zone = spec.timezone or zone_in(layout.names[layout.time]) or layout.format.timezone
        if not self.zone and len(written := set(table.zones.get(layout.time, ()))) == 1:
            [self.zone] = written  # pandas' midnights come as dates, without it
        self.naive = False  # the stamps give no zone of their own
        self.own_zones: set[str] = set()  # the zones or offsets that they do give
        self.months = 0
        self.period_ends = layout.time in table.period_ends
        self.footer = 0  # lines after the data that were passed over
        keys = layout.time, layout.clock, layout.key, layout.identity, *layout.where
        self.keys = list(
            dict.fromkeys(at for at in keys if at is not None)
        )  # the columns that are not values
        self._spec, self._wanted = spec, wanted
        # 5% is 0.05, and must not be divided again by a series that is stated to be in percent.
        self._percent = 1 if isinstance(spec, SeriesSpec) and spec.unit == "percent" else 100
        self._format = spec.time_format
        if not self._format and table.kinds[layout.time] == "number":
            self._format = layout.format.time_format
        self._stamps = StampReader(self._format, layout.format.day_first, self._whole_time_column)
        self._wall = WallClock(self.zone or "UTC", ticks=layout.quoted or layout.traded)
        self._stray: DataError | None = None  # for a line that is either a footer or a fault
        self.carries = layout.format.changes_only and layout.quoted and layout.key is None
        self._quote: dict[str, float] = {}  # the last bid and ask
        self._scaled = self._begun = False
        self._identities: set[str] = set()

    @property
    def time_format(self) -> str | None:
        return self._stamps.time_format

    @property
    def zone_assumed(self) -> bool:
        return self.naive and not self.zone

    @property
    def written_zones(self) -> Collection[str]:
        """The zones or offsets that the stamps themselves give."""
        return self.table.zones.get(self.layout.time, self.own_zones)

    @property
    def zones(self) -> Collection[str]:
        """The clocks by which the table's user tells the time, as far as anything shows them."""
        if self._spec.timezone:
            return [self._spec.timezone]
        own = self.table.facts.get("zones", self.written_zones)
        return own or ([self.zone] if self.zone else [] if self.naive else ["UTC"])

    def parse(self, part: int | None = None, *, values: bool = True) -> Iterator[Parsed]:
        self._stray, self.footer, self._quote = None, 0, {}
        for block in self.table.blocks(self._value_columns() if values else (), self.keys, part):
            if parsed := self.read(block, values=values):
                yield parsed
            if self._stray and self.layout.format.one_table:
                return

    def read(self, block: Block, *, values: bool = True) -> Parsed | None:
        layout, keep = self.layout, self._matches(block)
        stamps = self._read_stamps(block, keep)
        if not stamps.ordered and stamps.values.min(initial=0) == NO_TIME:
            keep = self._without_strays(block, stamps.values == NO_TIME, keep)
        elif self._stray:
            raise self._stray
        self._refuse_ragged(block, keep)
        if layout.identity is not None:
            self._refuse_several(block.column(layout.identity), layout.names[layout.identity], keep)
        self._begun = True
        rows: Rows = {"stamp": stamps.values}
        symbols = layout.symbols
        if layout.key is not None:
            rows["instrument"], symbols, keep = self._read_symbols(block, layout.key, keep)
        elif block.instruments is not None:
            rows["instrument"], symbols = block.instruments, list(self.table.symbols)
        if values:
            rows |= {name: self._numbers(block, at, keep, name) for name, at in layout.values.items()}
            rows |= {name: self._matrix(block, at, keep, name) for name, at in layout.matrices.items()}
        kept = None if keep is None or keep.all() else np.flatnonzero(keep)
        if kept is not None:
            rows = take(rows, kept)
        if not len(rows["stamp"]):
            return None
        parsed = Parsed(
            rows, symbols, stamps.local_midnights or is_midnight(rows["stamp"]), block.start, kept
        )
        self.naive, self.months = not stamps.aware, max(self.months, stamps.months)
        self.own_zones.update(stamps.zones)
        parsed.ordered = stamps.ordered and not (self.naive and self.zone)
        if self.naive and self.zone:
            self._localise(parsed)
        if values and layout.format.scale != 1:
            self._rescale(rows)
        if values and self.carries and rows["stamp"][0] <= rows["stamp"][-1]:
            self._carry_quotes(rows)
        return parsed

    def _rescale(self, rows: Rows) -> None:
        vendor, prices = self.layout.format, rows.keys() & {*VALUES, "close_spread"} - {"volume"}
        self._scaled = self._scaled or any((rows[name] >= vendor.scaled_from).any() for name in prices)
        if self._scaled:
            rows |= {name: rows[name] / vendor.scale for name in prices}

    def _carry_quotes(self, rows: Rows) -> None:
        for side in ("bid_close", "ask_close"):
            known = pl.Series(np.append(self._quote.get(side, np.nan), rows[side]), nan_to_null=True)
            rows[side] = known.forward_fill().to_numpy()[1:]
            self._quote[side] = rows[side][-1]

    def _localise(self, parsed: Parsed) -> None:
        wall = parsed.rows["stamp"]
        parsed.rows["stamp"] = self._wall.instants(
            wall, parsed.rows.get("instrument"), parsed.symbols, parsed.start
        )
        if not parsed.midnights and (row := self._wall.first_skipped(wall)) is not None:
            raise SettingNeeded(
                f"{self.table.place(parsed.line(row))}: "
                f"{np.datetime64(int(wall[row]), 'ns').astype('M8[s]')} never happened in {self.zone}, where "
                "clocks went forward.",
                "Check `timezone`; a fixed offset is 'UTC-5'.",
            )

    def _whole_time_column(self) -> Iterator[pl.Series]:
        return (block.column(self.layout.time) for block in self.table.blocks((), [self.layout.time]))

    def _read_stamps(self, block: Block, keep: Flags | None) -> Stamps:
        layout = self.layout
        column = block.column(layout.time)
        if keep is not None and column.dtype == pl.String:  # other rows may be by quarter or year
            column = column.clone().scatter(np.flatnonzero(~keep), None)
        clock = None if layout.clock is None else block.column(layout.clock)
        if (
            clock is not None
            and clock.dtype != pl.Time
            and (clock.head(5).cast(pl.Float64, strict=False) > 10**7).any()
        ):
            column, clock = clock, None  # an epoch beside the date
        if clock is not None and re.search("%[HIT]", self._format or ""):
            column, clock = column.cast(pl.String) + " " + clock.cast(pl.String), None
        try:
            stamps = self._stamps.read(column)
        except UnclearStampsError as error:
            problem, advice = error.args
            place = f"{self.table.label}: column '{layout.names[layout.time]}'"
            raise SettingNeeded(f"{place} {problem}", advice) from None
        if layout.format.local_epochs and self.table.kinds[layout.time] == "number":
            stamps.aware = False
        if clock is not None:
            hours = time_of_day(clock)
            unknown = (stamps.values == NO_TIME) | (hours == NO_TIME)
            stamps = Stamps(np.where(unknown, NO_TIME, stamps.values // DAY * DAY + hours), aware=False)
        elif self._format in SINCE_MIDNIGHT:
            stamps.values = np.where(stamps.values == NO_TIME, NO_TIME, stamps.values + self._date())
        return stamps

    def _date(self) -> int:
        named = _DATE_IN_NAME.findall(self.table.label)
        try:
            date = self._spec.date or ("-".join(named[-1]) if named else "?")
            return int(np.datetime64(date, "ns").astype(np.int64))
        except ValueError:
            raise SettingNeeded(
                f"{self.table.label} gives only the time of day.", "Set `date` (--date)."
            ) from None

    def _matches(self, block: Block) -> Flags | None:
        keep = None
        for at, value in self.layout.where.items():
            column = block.column(at)
            equal = np.zeros(block.height, bool)
            if is_number := not isinstance(value, str) or _SHORT_NUMBER.fullmatch(value):
                equal |= to_numbers(column, self.table.decimal)[0] == float(
                    value
                )  # 40 may be 40.0, and true 1
            if not (is_number and column.dtype.is_numeric()):
                text = column.cast(pl.String).str.strip_chars().str.to_lowercase()
                equal |= (text == str(value).lower()).fill_null(False).to_numpy()
            keep = equal if keep is None else keep & equal
        return keep

    def _without_strays(self, block: Block, unstamped: Flags, keep: Flags | None) -> Flags:
        """Blank lines, repeated headers and a footer are passed over; any other row needs a stamp."""
        layout, stamped = self.layout, np.flatnonzero(~unstamped)
        if self._stray and len(stamped):
            raise self._stray
        rows = np.flatnonzero(unstamped if keep is None else unstamped & keep)
        cells = _texts(block, layout.time, rows)
        stray = ((cells != "") & (cells != self.table.names[layout.time])).to_numpy().copy()
        for at in self._value_columns()[:50] if self.table.is_text or (cells == "").any() else ():
            stray |= ((cells == "") & ~_texts(block, at, rows).str.to_lowercase().is_in(MISSING)).to_numpy()
        keep = ~unstamped if keep is None else keep & ~unstamped
        for row, cell in zip(rows[stray], cells.filter(stray), strict=True):
            self._stray = self._stray or self._no_stamp(block, int(row), cell)
            if layout.format.one_table:
                keep[row:] = False
                break
            self.footer += 1
            last = row > stamped[-1] if len(stamped) else self._begun
            if not (self.table.is_text and last) or cell[:1].isdigit() or self.footer > _FOOTER_LINES:
                raise self._stray
        return keep

    def _value_columns(self) -> list[int]:
        return [
            *self.layout.values.values(),
            *(at for found in self.layout.matrices.values() for at in found),
        ]

    def _no_stamp(self, block: Block, row: int, cell: str) -> DataError:
        if self.layout.clock is not None:
            cell = f"{cell} {block.column(self.layout.clock)[row] or ''}".strip()
        place, name = self.table.place(block.start + row), self.layout.names[self.layout.time]
        if not cell:
            return DataError(f"{place}: column '{name}' is empty. Give the row its date, or remove it.")
        way = f"as '{self._format}'" if self._format else "like the others"
        return SettingNeeded(
            f"{place}: {cell[:60]!r} in column '{name}' is not a date or time from {limits.FIRST_YEAR} to "
            f"{limits.LAST_YEAR} written {way}.",
            "Correct it, or set time_format (--time-format).",
        )

    def _refuse_ragged(self, block: Block, keep: Flags | None) -> None:
        if (
            block.overflow is not None
            and (long := block.overflow if keep is None else block.overflow & keep).any()
        ):
            raise DataError(
                f"{self.table.place(block.start + int(long.argmax()))} has more fields than the "
                f"{len(self.table.names)} expected. Put quotes round any value that contains the separator."
            )
        if block.cut_short and (keep is None or keep[-1]):
            raise DataError(
                f"{self.table.place(block.start + block.height - 1)} stops part way, as if the file were cut "
                "short. Download it again, or remove that line."
            )

    def _refuse_several(self, cells: pl.Series, name: str, keep: Flags | None) -> None:
        kept = cells if keep is None else cells.filter(keep)
        self._identities.update(kept.unique().drop_nulls().cast(pl.String).str.strip_chars())
        if len(self._identities) > 1:
            found = sorted(self._identities)
            raise SettingNeeded(
                f"{self.table.label} has no symbols, and several values of {name} ({listed(found)}), which "
                "may change from day to day.",
                f"Download it with symbols, or keep one with where = {{{name} = {found[0]}}} (--where "
                f'{name}={found[0]}). If all are one instrument, set columns = {{symbol = ""}} (--columns symbol=).',
            )

    def _read_symbols(self, block: Block, at: int, keep: Flags | None) -> tuple[U32, list[str], Flags | None]:
        codes, names = _coded(block.column(at))
        if self._wanted is not None:
            wanted = np.array([name in self._wanted or not name for name in names])[codes]
            keep = wanted if keep is None else keep & wanted
        used = np.zeros(len(names), bool)
        used[codes if keep is None else codes[keep]] = True  # `bincount` would copy the codes to widen them
        symbols = sorted({name for name, present in zip(names, used, strict=True) if present})
        refuse_instruments(self.table.label, len(symbols))
        refuse_garbled(self.table.label, *symbols)
        index = {symbol: code for code, symbol in enumerate(symbols)}
        if symbols != names:
            codes = np.array([index.get(name, 0) for name in names], np.uint32)[codes]
        if "" in index:
            row = int(((codes == 0) if keep is None else (codes == 0) & keep).argmax())
            raise DataError(
                f"{self.table.place(block.start + row)}: column '{self.layout.names[at]}' is empty."
            )
        return codes, symbols, keep

    def _numbers(self, block: Block, at: int, keep: Flags | None, name: str) -> F64:
        values = block.array(at)
        values = self._written_numbers(block, at, keep) if values is None else values
        missing = self.layout.format.missing
        return np.where(np.isin(values, missing), np.nan, values) if missing and name != "volume" else values

    def _written_numbers(self, block: Block, at: int, keep: Flags | None) -> F64:
        column = block.column(at)
        if at in self.layout.ratios:
            values, bad = to_ratios(column, self.table.decimal)
        else:
            values, bad = to_numbers(column, self.table.decimal, self._percent)
        if bad is not None and (bad := bad if keep is None else bad & keep).any():
            row = int(bad.argmax())
            refuse_garbled(self.table.place(block.start + row), str(column[row]).replace(" ", ""))
            raise SettingNeeded(
                f"{self.table.place(block.start + row)}: {str(column[row])[:60]!r} in column "
                f"'{self.layout.names[at]}' is not a number with '{self.table.decimal}' as its decimal mark.",
                "Correct it or leave it empty, or set `decimal` (--decimal).",
            )
        return values

    def _matrix(self, block: Block, columns: list[int], keep: Flags | None, name: str) -> F64:
        together = None if self.layout.format.missing else block.matrix(columns)
        if together is not None:
            return together
        return np.stack([self._numbers(block, at, keep, name) for at in columns]).T


def refuse_instruments(label: str, count: int) -> None:
    if count > limits.INSTRUMENTS:
        raise DataError(
            f"{label} has more than the limit of {limits.INSTRUMENTS:,} symbols. Is that column right?"
        )


def _coded(column: pl.Series) -> tuple[U32, list[str]]:
    """Each cell's place in a list of names, which may have repeats and others that are not used."""
    if not isinstance(kind := column.dtype, pl.Categorical) or column.has_nulls():
        kind = pl.Categorical(pl.Categories.random())
        column = column.cast(pl.Int64, strict=False) if column.dtype.is_float() else column
        column = column.cast(pl.String).fill_null("").cast(kind)
    # An apostrophe tells a spreadsheet that a code such as '000001 is text.
    names = [(name or "").strip().removeprefix("'") for name in kind.categories.to_series()]
    return column.to_physical().to_numpy(), names


def _texts(block: Block, at: int, rows: I64) -> pl.Series:
    try:
        column = block.column(at).gather(rows)
    except KeyError:  # a column that this pass does not read
        return pl.Series([""] * len(rows), dtype=pl.String)
    column = column.to_physical().replace(NO_TIME, None) if column.dtype == pl.Datetime else column
    return column.cast(pl.String).fill_null("").str.strip_chars()
