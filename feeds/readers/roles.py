"""Which of a table's columns hold the time, the symbol and each price."""

import re
from dataclasses import dataclass, field

from fxsim.engine.base.errors import ConfigError, DataError, SettingNeeded, suggestion
from fxsim.engine.io.batch import SIDED_RANGES
from fxsim.engine.plugins.scope import COLUMN
from fxsim.feeds.cells.column_names import (
    PARTS,
    ROLES,
    SPLITS,
    VALUES,
    find_roles,
    is_index,
    key_of,
    role_of,
    split_owner,
)
from fxsim.feeds.cells.numbers import has_ratios, to_numbers
from fxsim.feeds.cells.stamps import ROUNDED
from fxsim.feeds.config.specs import DataSpec, FileSpec, SeriesSpec
from fxsim.feeds.config.vendors import (
    FORMATS,
    PLAIN,
    Format,
    bare_names,
    find_format,
    recognise,
    recognise_bare,
)
from fxsim.feeds.readers.tables import RawTable

_CALENDAR = ("year", "quarter", "month", "week", "weekday", "dayofweek", "dayofyear")
_TICKERS = ("ASK", "BID", "CODE", "DATA", "DAY", "DT", "MID", "PX", "SIZE", "SYM", "TIC", "TS", "VOL")


class NotPricesError(DataError):
    """The table may well be a series, but it holds no prices."""

    has_bars = False  # it has an open, high or low, so it is prices whose close was not found


@dataclass
class ColumnRoles:
    """A long or single table has `values`; a wide one has `matrices`, with a column for each of `symbols`."""

    format: Format
    names: list[str]
    roles: dict[str, int]
    time: int
    clock: int | None  # the time of day, when it is apart from the date
    key: int | None = None
    values: dict[str, int] = field(default_factory=dict)
    matrices: dict[str, list[int]] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)
    where: dict[int, str | float] = field(default_factory=dict)
    is_wide: bool = False  # each column is a symbol's close
    identity: int | None = None  # a column that must hold one value, since no symbol tells its rows apart
    ratios: list[int] = field(default_factory=list)  # a series' columns of splits written as "4:1"
    time_chosen: bool = False  # by `columns`
    quoted: bool = False  # a bid and an ask at a moment, rather than a bar's
    traded: bool = False  # a "price" or "last" alone, as in a list of trades

    def position(self, name: str, label: str) -> int:
        return find_column(self.names, name, label)

    def unused(self) -> list[int]:
        """The named columns that are no part of a row's time, key or own values."""
        own = (at for name, at in self.values.items() if not name.startswith(COLUMN))
        used = {self.time, self.clock, self.key, *self.where, *own}
        used.update(*self.matrices.values())
        return [at for at, name in enumerate(self.names) if at not in used and not is_index(name)]

    def numeric(self, table: RawTable) -> list[int]:
        """The named columns of numbers that are not there to give the time or the key, or to filter."""
        taken = {
            self.time,
            self.clock,
            self.key,
            *self.where,
            *(self.roles.get(role) for role in ("date", "time")),
        }
        return [
            at
            for at, kind in enumerate(table.kinds)
            if kind in ("number", "empty") and at not in taken and not is_index(self.names[at])
        ]


def find_column(names: list[str], name: str | int, label: str) -> int:
    """By name, in any letter case, or by position from 1."""
    if isinstance(name, str) and name in names:
        return names.index(name)
    if isinstance(name, int) or name.isdecimal():
        if not 1 <= int(name) <= len(names):
            raise DataError(f"{label} has columns 1 to {len(names)}, and no column {name}.")
        return int(name) - 1
    keys = [key_of(known) for known in names]
    if key_of(name) and key_of(name) in keys:
        return keys.index(key_of(name))
    raise DataError(f"{label} has no column '{name}'. {suggestion(name, names)}")


def find_layout(table: RawTable, spec: FileSpec) -> ColumnRoles:
    """The vendor, the time and the filters: what prices, series and weights have in common."""
    vendor = find_format(spec.format) if spec.format else PLAIN
    if table.bare and table.file and not (spec.format or spec.columns):
        vendor = recognise_bare(table.file.name, table.bare)
    names = _names(table, spec, vendor)
    if vendor is PLAIN and not table.bare:
        vendor = recognise({key_of(name) for name in names}, table.title)
    ratios = _mark_ratios(table, names) if isinstance(spec, SeriesSpec) else []
    candidates = _plausible(find_roles(names), names, table)
    roles = {role: found[0] for role, found in candidates.items()}
    chosen = _chosen(spec.columns, names, table.label) if isinstance(spec.columns, dict) else {}
    if not table.owners:
        _refuse_twins(names, {role: at for role, at in candidates.items() if role not in chosen}, table.label)
    positions = {key_of(name): at for at, name in enumerate(names) if key_of(name)}
    chosen = {role: positions.get(key_of(name)) for role, name in vendor.columns.items()} | chosen
    roles = {role: at for role, at in roles.items() if at not in chosen.values() and role not in chosen}
    roles |= {role: at for role, at in chosen.items() if at is not None}
    time, clock = _time_columns(table, names, roles, set(chosen))
    usual = {name: value for name, value in vendor.where.items() if key_of(name) in positions}
    filters = [*({} if "ask" in roles else usual).items(), *spec.where.items()]
    where = {find_column(names, name, table.label): value for name, value in filters}
    layout = ColumnRoles(
        vendor, names, roles, time, clock, roles.get("symbol"), where=dict(where), ratios=ratios
    )
    layout.time_chosen = time in chosen.values()
    if isinstance(spec, DataSpec) and layout.key is None and "symbol" not in chosen:
        layout.identity = positions.get(key_of(vendor.identity))
    return layout


def price_layout(table: RawTable, spec: DataSpec) -> ColumnRoles:
    layout = find_layout(table, spec)
    values = {role: at for role, at in layout.roles.items() if role in VALUES}
    if owned := _owned_columns(table, layout, values):
        fields = {symbol: _price_fields(roles, layout) for symbol, roles in owned.items()}
        layout.symbols = sorted(symbol for symbol, found in fields.items() if found)
        if layout.symbols:
            shared = set.intersection(*(set(fields[symbol]) for symbol in layout.symbols))
            layout.matrices = {
                name: [fields[symbol][name] for symbol in layout.symbols]
                for name in _with_whole_range(shared)
            }
            if shared & {"close", "bid_close"}:
                return layout
    elif not spec.wide and (found := _price_fields(values, layout)):
        layout.values = found
        return layout
    parts = _date_parts(layout.names)
    numeric = [at for at in layout.numeric(table) if at not in parts]
    is_wide = _could_be_tickers(layout, len(numeric)) if spec.wide is None else spec.wide
    if owned or not numeric or not is_wide:
        raise _no_close(table, layout)
    layout.is_wide = True
    return wide_layout(table, layout, numeric, "close")


def _date_parts(names: list[str]) -> set[int]:
    """Columns such as `year` and `Month`. In capitals they are tickers, and so is a `day` by itself."""
    keys = {at: key_of(name) for at, name in enumerate(names) if not name.isupper()}
    parts = {at for at, key in keys.items() if key in _CALENDAR}
    return parts and parts | {at for at, key in keys.items() if key == "day"}


def wide_layout(table: RawTable, layout: ColumnRoles, columns: list[int], name: str) -> ColumnRoles:
    """Each of `columns` holds one symbol's values."""
    base, names = layout.format.base, table.owners or layout.names
    by_symbol = {(base + _currency_in(names[at]) if base else names[at]).strip(): at for at in columns}
    if len(by_symbol) < len(columns):
        twice = next(names[at] for at in columns if at not in by_symbol.values())
        raise DataError(f"{table.label} has two columns named '{twice}'. Rename or remove one.")
    layout.symbols = sorted(by_symbol)
    layout.matrices, layout.key = {name: [by_symbol[symbol] for symbol in layout.symbols]}, None
    return layout


def _currency_in(name: str) -> str:
    """The name itself, or the code in the ECB's key for a rate: "US dollar/Euro (EXR.D.USD.EUR.SP00.A)"."""
    return re.sub(r".*EXR\.\w\.(\w{3})\..*", r"\1", name).upper()


def _no_close(table: RawTable, layout: ColumnRoles) -> NotPricesError:
    error = NotPricesError(
        f"{table.label} has no column of closing prices among {', '.join(layout.names[:12])}. Name one with "
        'columns = {close = "…"} (--columns close=…), set wide = true if each column is a symbol, or list '
        "the file under [[series]] if it holds no prices."
    )
    error.has_bars = not layout.roles.keys().isdisjoint(PARTS)
    return error


def _names(table: RawTable, spec: FileSpec, vendor: Format) -> list[str]:
    width = len(table.names)
    if isinstance(spec.columns, list):
        if len(spec.columns) > width:
            raise DataError(f"`columns` names {len(spec.columns)} columns, but {table.label} has {width}.")
        return [*spec.columns, *[""] * (width - len(spec.columns))]
    if not table.bare or spec.columns:
        return table.names
    if names := bare_names(vendor, table.bare):
        return [*names, *[""] * width][:width]
    fits = [row.name for row in FORMATS if bare_names(row, table.bare)]
    choice = " or ".join(f'format = "{name}" (--format {name})' for name in fits)
    raise SettingNeeded(
        f"{table.label} has no header, so its columns and its clock are unknown"
        f"{'' if vendor is PLAIN else f', and it is not laid out as {vendor.name} files are'}. Its first row "
        f"is {', '.join(table.bare[:12])[:120]}.",
        f"Set {choice}{', or ' if fits else ''}`columns` (--columns "
        "time,open,high,low,close,volume) with `timezone` and `stamp`"
        f"{'' if fits else ', or a vendor with `format` (--format)'}.",
    )


def _mark_ratios(table: RawTable, names: list[str]) -> list[int]:
    """Splits such as "4:1" and "1:10" are numbers, though they look like text and a time of day."""
    named = [at for at, name in enumerate(names) if key_of(name) in SPLITS and table.kinds[at] != "stamp"]
    ratios = [at for at in named if any(has_ratios(block.column(at)) for block in table.blocks((), [at]))]
    table.kinds = ["number" if at in ratios else kind for at, kind in enumerate(table.kinds)]
    return ratios


def _chosen(columns: dict[str, str | int], names: list[str], label: str) -> dict[str, int | None]:
    """Role to position; an empty name switches a role off."""
    chosen: dict[str, int | None] = {}
    for word, name in columns.items():
        role = word if word in ROLES else role_of(word)
        if (
            name in ROLES and word in names and (role is None or name not in names)
        ):  # written as pandas renames
            role, name = str(name), word
        if role is None:
            raise ConfigError(f"'{word}' in `columns` is not a kind of column. {suggestion(word, ROLES)}")
        chosen[role] = None if name == "" else find_column(names, name, label)
    return chosen


def _plausible(candidates: dict[str, list[int]], names: list[str], table: RawTable) -> dict[str, list[int]]:
    """In a wide table, tickers such as DAY, TS, SYM and PX are not the fields that they spell."""
    candidates = {
        role: kept
        for role, found in candidates.items()
        if (kept := [at for at in found if role in ("date", "time") or table.kinds[at] != "stamp"])
    }
    roles = candidates.keys()
    if roles & {"close", "adj_close", "bid_close"} or roles >= {"bid", "ask"}:
        return candidates
    known = {at for found in candidates.values() for at in found}
    others = any(
        kind == "number" and at not in known and not is_index(names[at])
        for at, kind in enumerate(table.kinds)
    )
    if not others or "stamp" not in table.kinds:
        return candidates

    def is_ticker(at: int) -> bool:
        name = names[at].strip()
        return table.kinds[at] in ("number", "empty") and (
            name in _TICKERS or (name == "TIME" and not _is_time_of_day(table, at))
        )

    left = {role: [at for at in found if not is_ticker(at)] for role, found in candidates.items()}
    return {role: found for role, found in left.items() if found}


def _is_time_of_day(table: RawTable, at: int) -> bool:
    """Times such as 93000 tell apart the rows of one date, or are the same for every date."""
    date = table.kinds.index("stamp")
    for block in table.blocks((), [date, at]):
        times = to_numbers(block.column(at), table.decimal)[0]
        whole = bool((times == times.round()).all())
        return block.column(date).drop_nulls().is_duplicated().any() or (
            whole and times.min() == times.max() > 1
        )
    return True


def _refuse_twins(names: list[str], candidates: dict[str, list[int]], label: str) -> None:
    for role, found in candidates.items():
        if role in PARTS and len(found) > 1 and key_of(names[found[0]]) == key_of(names[found[1]]):
            raise SettingNeeded(
                f"{label} has '{names[found[0]]}' in column {found[0] + 1} and '{names[found[1]]}' in column "
                f"{found[1] + 1}.",
                f"Choose one with columns = {{{role} = {found[0] + 1}}}.",
            )


def _time_columns(
    table: RawTable, names: list[str], roles: dict[str, int], chosen: set[str]
) -> tuple[int, int | None]:
    date, time = (roles.get(role) for role in ("date", "time"))
    if date is not None and time is not None:
        packed = table.kinds[time] == "number" and key_of(names[time]) == "time"
        if table.kinds[time] == "clock" or packed:
            return date, time
        is_rounded = any(re.match(ROUNDED, cell) for cell in table.first_row[time : time + 1])
        is_spoilt = table.kinds[time] in ("text", "empty") or (is_rounded and "time" not in chosen)
        if is_spoilt or chosen & {"date", "time"} == {"date"}:
            return date, None
    stamps = [at for at, kind in enumerate(table.kinds) if kind == "stamp"]
    named = [at for at in (time, date) if at is not None]
    if stamps and named and table.kinds[named[0]] == "text" and not chosen & {"date", "time"}:
        named = []  # a "Day" of the week, say
    unnamed = [0] if is_index(names[0]) else []
    if found := named or stamps or unnamed:
        clocks = [at for at, kind in enumerate(table.kinds) if kind == "clock" and at == found[0] + 1]
        return found[0], clocks[0] if clocks and time is None else None
    raise SettingNeeded(
        f"{table.label} has no column of dates or times among {', '.join(names[:12])}.",
        'Name one with columns = {time = "…"} (--columns time=…).',
    )


def _owned_columns(table: RawTable, layout: ColumnRoles, values: dict[str, int]) -> dict[str, dict[str, int]]:
    """Each symbol's columns, when there are several fields for each."""
    if table.owners:
        pairs = list(zip(table.owners, layout.names, strict=True))
    elif values.keys() - {"volume"} or not any(split_owner(name) for name in layout.names[:8]):
        return {}
    else:
        pairs = [split_owner(name) or ("", "") for name in layout.names]
    owned: dict[str, dict[str, int]] = {}
    for at, (owner, name) in enumerate(pairs):
        if (
            owner
            and (role := role_of(name)) in VALUES
            and owned.setdefault(owner, {}).setdefault(str(role), at) != at
        ):
            raise DataError(f"{table.label} has two columns of {name} for {owner}. Remove one.")
    return owned


def _could_be_tickers(layout: ColumnRoles, width: int) -> bool:
    """LOW and OPEN are tickers too, but seldom most of a table's."""
    parts = [layout.names[at] for role, at in layout.roles.items() if role in (*PARTS, "volume")]
    few = len(parts) < 2 or width >= 6 * len(parts)
    return (
        layout.key is None and few and not any(name.istitle() or key_of(name) == "volume" for name in parts)
    )


def _price_fields(roles: dict[str, int], layout: ColumnRoles) -> dict[str, int]:
    """The columns to read, by the names that the checks know them by; none if there is no close."""
    found = dict(roles)
    quotes = [found.pop(side) for side in ("bid", "ask") if side in found]
    price = found.pop("price", None)
    if "bid_close" in found and "ask_close" in found:
        for part in PARTS:
            whole = f"bid_{part}" in found and f"ask_{part}" in found
            for name in [part] if whole else [f"bid_{part}", f"ask_{part}"]:
                found.pop(name, None)
    elif not found.keys() >= {"close", "close_spread", *SIDED_RANGES}:  # as `fxsim data --out` writes quotes
        for side in ("bid", "ask"):  # one side alone is simply the price
            for part in PARTS:
                if (at := found.pop(f"{side}_{part}", None)) is not None:
                    found.setdefault(part, at)
        if len(quotes) == 2:
            layout.quoted = "open" not in found and "close" not in found
            found.pop("close", None)
            found["bid_close"], found["ask_close"] = quotes
        elif "close" not in found:
            layout.traded = "open" not in found and "adj_close" not in found
            closes = [at for at in (price, found.get("adj_close"), *quotes) if at is not None]
            if not closes:
                return {}
            found["close"] = closes[0]
            if price is None and "adj_close" in found:  # with no raw close, the other prices cannot be scaled
                found = {name: at for name, at in found.items() if name not in ("open", "high", "low")}
    return {name: found[name] for name in _with_whole_range(set(found))}


def _with_whole_range(names: set[str]) -> list[str]:
    """A high is of no use without a low."""
    whole = {"high", "low"} <= {name.removeprefix("bid_") for name in names}
    return [name for name in VALUES if name in names and (whole or not name.endswith(("high", "low")))]
