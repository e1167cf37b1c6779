"""Series that are not traded, such as rates, funding and earnings."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64, U32
from fxsim.engine.base.durations import DAY, MONTH, parse_duration
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.base.words import count_of, listed
from fxsim.feeds.base.rows import Rows, changes, distinct, is_sorted, size, take
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.feeds.calendar.periods import by_key, period_months
from fxsim.feeds.calendar.zones import NEW_YORK, dates_of, to_utc
from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.readers.open_table import Origin
from fxsim.feeds.readers.row_reader import NO_ZONE, RowReader
from fxsim.feeds.readers.tables import NoRowsError
from fxsim.feeds.series.values import Values, WhichColumnError, days_after, is_funding

_BEFORE_THE_OPEN = r"(?i)^\s*(pre|bmo|before|time-pre)"


@dataclass(frozen=True)
class Series:
    """Rows by time and then key. `time` is when each became known; `day` is its own date, if it has one."""

    name: str
    keys: list[str]
    time: I64
    key: U32
    value: F64
    day: I64 | None
    stamp: I64
    blank_days: tuple[int, ...]  # the dates of rows without any value
    column: str  # the name of the column of values, unless there is one a key
    unit: str | None  # of the values as they were written, if that is known
    returns: bool  # its vendor gives each period's return, not a rate a year
    rows_read: int
    stamp_marks: str | None  # "close" if the rows keep their own times, even on the bars' stamps
    lag: int
    zones: tuple[str, ...]
    spec: SeriesSpec = field(repr=False)
    reader: RowReader = field(repr=False)  # of its first file
    origin: Origin = field(repr=False)
    remarks: list[str] = field(repr=False)
    has_added_copies: bool  # `repeats = "sum"` added up rows that were the same in every way


def read_series(spec: SeriesSpec) -> Series:
    try:
        found = Values(spec)
    except NoRowsError as error:
        raise NoRowsError(f"The series '{spec.name}' is empty. {error}") from None
    layout, label = found.reader.layout, found.origin.label
    every = found.long()
    column = layout.names[layout.values["value"]] if layout.values else ""
    if not size(every):
        raise DataError(f"{label} has no values{f' in {column!r}' if column else ''}: every cell is empty.")
    if spec.column is None and not every["value"].any():
        others = tuple(
            layout.names[at] for at in layout.numeric(found.reader.table) if layout.names[at] != column
        )
        if column and others:
            raise WhichColumnError(
                f"{label} has only zeros in '{column}'. Name the values with `column`.", others
            )
    # A quote or a book changes many times within one stamp.
    repeats = spec.repeats or ("last" if not found.dated and "ask" in layout.roles else "error")
    rows = found.once_each(
        every,
        repeats,
        "Tell the rows apart with `by` or `where`, or set `repeats` to 'sum' (for payments, such as two "
        "dividends) or 'last'.",
    )
    notes = []
    read = sum(len(parsed.rows["stamp"]) for _, parsed in found.blocks)
    if layout.values and read > size(every):
        notes.append(f"{count_of(read - size(every), 'row')} without a value: left out.")
    if size(rows) < size(every):
        rule = "the values are added" if repeats == "sum" else "the last is kept"
        notes.append(f"{count_of(size(every) - size(rows), 'row')} repeating a stamp: {rule}.")
    if found.facts.get("dated"):  # converted, with when each row became known beside its own date
        rows["day"] = found.cells(rows, "date", lambda dates: dates.cast(pl.Int64))
    if found.dated:
        rows["day"] = dates_of(rows["stamp"])
        rows["time"] = _dated_times(found, rows, spec, notes)
    else:
        _refuse_keys_of_dates(found, spec)
        rows["time"] = rows["stamp"]
        if found.reader.zone_assumed:
            notes.append(NO_ZONE)
    if not is_sorted(rows["time"]):
        rows = take(rows, np.lexsort((rows["key"], rows["time"])))
    lag = parse_duration(spec.lag) if spec.lag else 0
    time = rows["time"] + lag
    if spec.unit == "percent" and found.facts.get("unit"):
        raise DataError(f"{label} was converted to fractions, so it is not in percent. Leave out `unit`.")
    value = rows["value"] / 100 if spec.unit == "percent" else rows["value"]
    return Series(
        spec.name,
        found.keys,
        time,
        rows["key"],
        value,
        rows.get("day"),
        rows["stamp"],
        _blank_days(found, rows),
        found.facts.get("column", column),
        spec.unit or found.facts.get("unit"),
        found.facts.get("returns", layout.format.returns),
        read,
        _stamp_marks(found, spec, column),
        lag,
        found.zones,
        spec,
        found.reader,
        found.origin,
        notes,
        repeats == "sum" and _has_copies(every),
    )


def _refuse_keys_of_dates(found: Values, spec: SeriesSpec) -> None:
    """New York's midnights, written in UTC, are times. A converted file's times already allow for these keys."""
    if (spec.period or spec.release) and not found.facts:
        raise ConfigError(
            f"The series '{spec.name}' has times of day, and `{'period' if spec.period else 'release'}` is for dates. "
            "If they are local midnights, give their dates. If each row is known at its time, leave the key out."
        )


def _has_copies(rows: Rows) -> bool:
    paid = take(rows, rows["value"] != 0)
    return pl.DataFrame({name: paid[name] for name in ("stamp", "key", "value")}).is_duplicated().any()


def _blank_days(found: Values, rows: Rows) -> tuple[int, ...]:
    if not found.dated:
        return ()
    written = np.concatenate([distinct(dates_of(parsed.rows["stamp"])) for _, parsed in found.blocks])
    return tuple(np.setdiff1d(written, rows["day"]).tolist())


def _stamp_marks(found: Values, spec: SeriesSpec, column: str) -> str | None:
    """Funding, quotes and releases were not worked out from bars, so they keep their own times."""
    layout = found.reader.layout
    is_timed = spec.lag or spec.period or spec.release or found.reader.months or layout.format.series
    is_funding_rate = is_funding(column) or "funding" in spec.name.lower()
    is_quoted = ("ask" in layout.roles and "close" not in layout.roles) or column.lower() == "depth"
    own = "close" if is_timed or is_funding_rate or is_quoted else None
    # A converted file's dates may have had a lag added, unless it says otherwise.
    stored = found.facts.get("stamp", "close" if found.facts.get("dated") else None)
    return spec.stamp or own or stored


def _dated_times(found: Values, rows: Rows, spec: SeriesSpec, notes: list[str]) -> I64:
    """The end, in New York, of each row's day, or of its month, quarter or year."""
    days, keys = rows["day"], rows["key"]
    stated = parse_duration(spec.period) // MONTH if spec.period else found.reader.months
    months = np.full(len(days), stated)
    if not (stated or spec.period or spec.release):
        months = period_months(days, keys if len(found.keys) > 1 else None)
    zones = [spec.timezone] if spec.timezone else [NEW_YORK, *found.zones]
    times: I64 = np.max([to_utc(days_after(days, months) * DAY, zone) for zone in zones], axis=0)
    if not stated and months.any():
        waiting = [found.keys[key] for key in np.unique(keys[months > 0])] if found.keys else []
        notes.append(
            f"rows{f' of {listed(waiting)}' if len(waiting) < len(found.keys) else ''} are dated as their "
            "period begins, so each is known only at its end. If the dates are those of release, set "
            "period = '1d'."
        )
    if months.any():
        times = _in_turn(times, keys)
    if spec.release:
        before = found.cells(rows, spec.release, _is_before_the_open)
        times = np.where(before, MARKETS["us_equity"].opens(days), times)
    return times


def _in_turn(times: I64, keys: U32) -> I64:
    """A row dated within a period comes just after that period's own row, which would otherwise replace it."""
    order = by_key(keys)
    for rows in np.split(order, np.flatnonzero(changes(keys[order]))[1:]):
        turns = np.arange(len(rows))
        times[rows] = np.maximum.accumulate(times[rows] - turns) + turns
    return times


def _is_before_the_open(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.contains(_BEFORE_THE_OPEN).fill_null(False)
