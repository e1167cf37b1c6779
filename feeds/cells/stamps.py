"""Columns of dates and times, however they are written, to nanoseconds."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, SECOND
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.base import limits
from fxsim.feeds.base.rows import is_sorted
from fxsim.feeds.calendar.zones import NO_TIME, is_midnight, to_utc
from fxsim.feeds.cells.date_patterns import DATE_AND_TIME, ORDERED, Shape, shape_of
from fxsim.feeds.cells.numbers import is_number

EARLIEST, LATEST = (
    int(np.datetime64(str(year), "ns").astype(np.int64)) for year in (limits.FIRST_YEAR, limits.LAST_YEAR)
)
_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
SINCE_MIDNIGHT = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_COUNTS = {f"epoch_{name}": unit for name, unit in _UNITS.items()} | SINCE_MIDNIGHT | {"excel": DAY}
_EXCEL_EPOCH = 25_569  # the serial number of 1970-01-01
_PACKED = re.compile(r"(1[89]|2[01])\d\d((0[1-9]|1[0-2])([0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?)?)?")
ROUNDED = r"^\s*\d([.,]\d{1,5})?[eE]\+?\d+\s*$"  # as a spreadsheet writes a long number
_MOST_SHAPES = 24
_PADDING = " \t\"'\u00a0"
_RECENT = 946_684_800 * SECOND  # 2000-01-01


class UnclearStampsError(Exception):
    """The column can be read in more than one way. Its arguments are the problem and the advice."""


@dataclass
class Stamps:
    values: I64  # NO_TIME where the cell is empty or not a stamp
    aware: bool  # instants, rather than wall-clock times in a zone that the cells do not give
    local_midnights: bool = False  # instants that are all midnight in the zone that the cells give
    ordered: bool = False  # known to be in order, with none missing
    months: int = 0  # the length of the period named by stamps such as "2024-03" or "2024-Q1"
    zones: tuple[str, ...] = ()  # the zones or offsets that the cells give


class StampReader:
    """Reads one column, chunk by chunk, in the way that its first chunk or `time_format` sets.

    `whole` gives the column's chunks again, for when the first does not show whether days or months lead.
    """

    def __init__(
        self,
        time_format: str | None = None,
        day_first: bool | None = None,
        whole: Callable[[], Iterable[pl.Series]] = tuple,
    ) -> None:
        if (
            time_format
            and "%" not in time_format
            and time_format not in (*_COUNTS, "day_first", "month_first")
        ):
            raise ConfigError(
                f"time_format '{time_format}' is neither a pattern such as '%d/%m/%Y %H:%M' nor one of "
                f"day_first, month_first, {', '.join(_COUNTS)}."
            )
        self._day_first = {"day_first": True, "month_first": False}.get(time_format or "")
        self._format = time_format if self._day_first is None else None
        self._usual_order, self._whole = day_first, whole
        self._first: Shape | None = None

    @property
    def time_format(self) -> str | None:
        """The setting for what has been read, if it took one or had to choose between some."""
        if self._day_first is not None:
            return "day_first" if self._day_first else "month_first"
        return None if self._format in ("", "epoch") else self._format

    def read(self, column: pl.Series) -> Stamps:
        kind = column.dtype
        if isinstance(kind, pl.Datetime):
            return _typed(column, kind)
        if kind == pl.Date:
            return _whole_units(column.cast(pl.Int64), DAY, aware=False)
        if not (kind.is_numeric() or kind in (pl.String, pl.Categorical, pl.Enum)):
            return Stamps(np.full(len(column), NO_TIME), aware=False)
        if self._format is None:
            self._format = _kind_of_count(column)
        if self._format in _COUNTS or self._format == "epoch":
            return self._counted(column)
        return self._written(
            (column.cast(pl.Int64, strict=False) if kind.is_float() else column).cast(pl.String)
        )

    def _counted(self, column: pl.Series) -> Stamps:
        counts = _as_counts(column)
        if self._format == "excel":  # serials carry rounding, so they are taken to the millisecond
            return Stamps(_scaled(((counts - _EXCEL_EPOCH) * 86_400_000.0).round(), 10**6), aware=False)
        if self._format == "epoch":
            return _epochs(counts)
        return Stamps(_scaled(counts, _COUNTS[str(self._format)]), aware=self._format not in SINCE_MIDNIGHT)

    def _written(self, text: pl.Series) -> Stamps:
        """Each distinct shape of cell, such as each offset from UTC, takes one pass over what is left."""
        stamps = Stamps(np.empty(0, np.int64), aware=False, local_midnights=True)
        left: I64 | None = None
        for attempt in range(_MOST_SHAPES):
            if not (shape := self._next_shape(text)):
                break
            wall = _parse(text, shape)
            values = wall if shape.zone in (None, "UTC") else _zoned(wall, str(shape.zone))
            stamps.local_midnights &= (
                shape.zone is not None and "%z" not in shape.pattern and is_midnight(wall)
            )
            stamps.zones += _zones_in(text, shape)
            failed = np.flatnonzero(values == NO_TIME)
            if left is None:
                stamps.values, left = values.copy() if len(failed) else values, failed
            else:
                stamps.values[left], left = values, left[failed]
            if not len(failed):
                break
            text = text.gather(failed)
            if not attempt:
                text = text.str.strip_chars(_PADDING)
            elif len(failed) == len(values):  # it looks like a stamp and is none, as 31 February
                text = text.scatter(text.is_not_null().arg_max() or 0, None)
        if left is None:
            stamps.values = np.full(len(text), NO_TIME)
        if self._first:
            stamps.aware, stamps.months, _ = self._first.kind
        return stamps

    def _next_shape(self, text: pl.Series) -> Shape | None:
        if self._format:
            aware = re.search(r"%[:#]*z|Z$", self._format)
            self._first = Shape(self._format, "UTC" if aware else None, _months_in(self._format))
            return self._first
        for cell in (text.drop_nulls() if text.has_nulls() else text).head(200):
            shape = shape_of(cell.strip(_PADDING), partial(self._order, text, cell.strip(_PADDING)))
            self._first = self._first or shape
            if shape and self._first and shape.kind == self._first.kind:
                return shape
        return None

    def _order(self, text: pl.Series, example: str) -> bool:
        """Whether the day comes before the month."""
        if self._day_first is None:
            shown = (order for part in self._parts(text) if (order := _shown_order(part)) is not None)
            self._day_first = next(shown, self._usual_order)
        if self._day_first is None:
            if "." not in example[:3]:
                raise UnclearStampsError(
                    f"has dates such as '{example}' that could be day first or month first.",
                    "Set time_format to 'day_first' or 'month_first' (--time-format).",
                )
            self._day_first = True  # nobody writes the month first with dots
        return self._day_first

    def _parts(self, text: pl.Series) -> Iterable[pl.Series]:
        yield text
        yield from self._whole()


def time_of_day(column: pl.Series) -> I64:
    """Nanoseconds since midnight in "09:30", "9:30:00 AM", 93000 or a column of times."""
    if column.dtype == pl.Time:
        return column.to_physical().fill_null(NO_TIME).to_numpy()
    text = column.cast(pl.String).str.strip_chars()
    if column.dtype.is_numeric() or text.head(1).str.contains(r"^\d+$").all():
        text = text.str.zfill(6 if (text.str.len_bytes() > 4).any() else 4)
    stamps = StampReader(None).read("19700101 " + text)
    return stamps.values if not stamps.aware else np.full(len(column), NO_TIME)


def looks_like_stamp(cell: str) -> bool:
    return len(cell) <= 64 and not cell.isdigit() and DATE_AND_TIME.fullmatch(cell) is not None


def _shown_order(text: pl.Series) -> bool | None:
    parts = text.cast(pl.String).str.extract_groups(ORDERED).struct.unnest().cast(pl.Int32)
    first, second = ((part > 12).sum() for part in parts)
    return first >= second if first or second else None


def _months_in(pattern: str) -> int:
    """The length of the period that a pattern without a day names."""
    return 0 if re.search("%-?[deFDjs+]", pattern) else 1 if re.search("%-?[mbB]", pattern) else 12


def _parse(text: pl.Series, shape: Shape) -> I64:
    if shape.months == 3:
        for quarter in range(4):
            text = text.str.replace(f"[- ]?Q{quarter + 1}$", f"-{3 * quarter + 1:02}")
        shape = Shape("%Y-%m")
    pattern = shape.pattern
    if months := _months_in(pattern):
        filler = ("-01", "-%d") if months == 1 else ("-01-01", "-%m-%d")
        text, pattern = text + filler[0], pattern + filler[1]
    if odd := re.search(r"%([124578])f$", pattern):  # only 3, 6 or 9 digits can be parsed
        text, pattern = text + "0" * (9 - int(odd[1])), pattern[: odd.start()] + "%9f"
    if re.search("%[HI]", pattern) and "%M" not in pattern:
        text, pattern = text + ":00", pattern + ":%M"
    try:
        stamps = _strptime(text, pattern, "us")
        if re.search(r"%\.?9?f", pattern):  # polars silently wraps years that do not fit in nanoseconds
            stamps = np.where(stamps == NO_TIME, NO_TIME, _strptime(text, pattern, "ns"))
    except pl.exceptions.PolarsError as error:
        raise ConfigError(f"time_format '{shape.pattern}' cannot be used: {error}") from None
    return stamps


def _strptime(text: pl.Series, pattern: str, unit: Literal["us", "ns"]) -> I64:
    parsed = text.str.to_datetime(
        pattern.replace("%S.%f", "%S%.f"), time_unit=unit, strict=False, cache=False
    )
    if "%y" in pattern:  # 62 is 1962, which polars would put in the future
        parsed = parsed.zip_with((parsed.dt.year() < 2050).fill_null(True), parsed.dt.offset_by("-100y"))
    return _scaled(parsed.to_physical(), _UNITS[unit])


def _zones_in(text: pl.Series, shape: Shape) -> tuple[str, ...]:
    if re.search("%[:#]*z", shape.pattern):
        return tuple(text.str.extract(r"([+-](?:0\d|1[0-4])(?::?[0-5]\d)?)$").drop_nulls().unique())
    return (shape.zone,) if shape.zone else ()


def _zoned(wall: I64, zone: str) -> I64:
    known = wall != NO_TIME
    instants = wall.copy()
    instants[known] = to_utc(wall[known], zone)
    return instants


def _typed(column: pl.Series, kind: pl.Datetime) -> Stamps:
    unit = _UNITS[kind.time_unit]
    stamps = _whole_units(column.cast(pl.Int64), unit, aware=kind.time_zone is not None)
    stamps.zones = (kind.time_zone,) if kind.time_zone else ()
    if kind.time_zone not in (None, "UTC"):
        walls = (part.dt.replace_time_zone(None).to_physical() for part in (column.head(1), column))
        stamps.local_midnights = all(is_midnight(_scaled(wall, unit)) for wall in walls)
    return stamps


def _as_counts(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.rechunk()
    text = column.cast(pl.String).str.strip_chars()
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    fractional = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return whole if whole.null_count() == fractional.null_count() else fractional


def _kind_of_count(column: pl.Series) -> str:
    """What a column of numbers counts: "epoch" or "excel"; "" if it is to be read as written dates."""
    sample = column.head(1000)
    if isinstance(first := sample.first(), str) and not is_number(first) and looks_like_stamp(first):
        return ""
    counts = _as_counts(sample).drop_nulls().drop_nans()
    if 2 * len(counts) <= len(sample) - sample.null_count():
        return ""
    ends = [counts.min(), counts[len(counts) // 2], counts.max()]
    if all(_PACKED.fullmatch(str(end).removesuffix(".0")) for end in ends):
        return ""
    if not column.dtype.is_numeric() and sample.cast(pl.String).str.contains(ROUNDED).any():
        raise UnclearStampsError(
            f"has stamps such as '{sample.drop_nulls()[0]}', which a spreadsheet has rounded.",
            "Use the original file, or name another column with `columns`.",
        )
    low, high = float(counts.to_numpy().min()), float(counts.to_numpy().max())
    if low >= 10_000 and high < 80_000:
        return "excel"
    # A time of day, in any unit, would pass for an epoch in the first thousand days of the 1970s.
    largest = max(high, -low)
    if largest * _epoch_unit(largest) <= 1000 * DAY:
        raise UnclearStampsError(
            f"holds numbers such as {counts[0]}, which are not dates.",
            "Name the right column with `columns`, or set time_format (--time-format) to one of "
            f"{', '.join(_COUNTS)}. Those from seconds to nanoseconds count from midnight.",
        )
    return "epoch"


def _epoch_unit(largest: float) -> int:
    return next(unit for unit in _UNITS.values() if unit == 1 or largest * unit < LATEST)


def _epochs(counts: pl.Series) -> Stamps:
    """The size of a count shows its unit, which a vendor may change part way through a file."""
    known = counts.drop_nulls().drop_nans()
    if not len(known):
        return Stamps(np.full(len(counts), NO_TIME), aware=True)
    low, high = float(known.to_numpy().min()), float(known.to_numpy().max())
    finest = _epoch_unit(max(high, -low))
    stamps = _whole_units(counts, finest, aware=True)
    for unit in _UNITS.values():
        if unit > finest and _RECENT <= low * unit < LATEST and high * finest >= _RECENT:
            coarse = counts.to_numpy() < LATEST // unit
            stamps = Stamps(np.where(coarse, _scaled(counts, unit), stamps.values), aware=True)
    return stamps


def _whole_units(counts: pl.Series, unit: int, aware: bool) -> Stamps:
    """When the counts are in order, one pass shows that too, and that all are in range."""
    if counts.dtype == pl.Int64 and len(counts) and not counts.has_nulls():
        integers = counts.to_numpy()
        if integers[0] >= EARLIEST // unit and integers[-1] <= LATEST // unit and is_sorted(integers):
            return Stamps(integers if unit == 1 else integers * unit, aware, ordered=True)
    return Stamps(_scaled(counts, unit), aware)


def _scaled(counts: pl.Series, unit: int) -> I64:
    """`counts` of `unit` in nanoseconds; NO_TIME where missing or outside the years that are supported."""
    low, high = EARLIEST // unit, LATEST // unit
    if counts.dtype.is_float():
        values = counts.cast(pl.Float64).to_numpy()
        valid = (values >= low) & (values <= high)
        fraction, whole = np.modf(np.where(valid, values, 0))
        # An epoch in seconds has only microseconds of precision as a float.
        step = 1000 if unit == SECOND and whole.max(initial=0) > 10**6 else 1
        stamps = whole.astype(np.int64) * unit + np.rint(fraction * unit / step).astype(np.int64) * step
        return np.where(valid, stamps, NO_TIME)
    counts = counts.cast(pl.Int64, strict=False)
    integers: I64 = (counts.fill_null(NO_TIME) if counts.has_nulls() else counts).to_numpy()
    if low <= integers.min(initial=0) and integers.max(initial=0) <= high:
        return integers * unit
    return np.where((integers >= low) & (integers <= high), integers * unit, NO_TIME)
