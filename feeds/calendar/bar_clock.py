"""When a source's bars open and become known, from their stamps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, HOUR, MINUTE, MONTH, SECOND, WEEK, YEAR, parse_duration
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base.rows import changes, distinct
from fxsim.feeds.base.symbols import is_crypto, is_fx
from fxsim.feeds.calendar.markets import (
    FRIDAY,
    MARKETS,
    SATURDAY,
    SUNDAY,
    Market,
    first_days,
    months_of,
    weekdays,
)
from fxsim.feeds.calendar.zones import dates_of, is_midnight, to_wall

# Each length of bar, by the fewest and most days between its dates.
_PERIODS = {
    WEEK: (6, 8),
    2 * WEEK: (14, 14),
    MONTH: (26, 35),
    3 * MONTH: (85, 96),
    6 * MONTH: (178, 187),
    YEAR: (360, 370),
}
_UNITS = {
    "y": YEAR,
    "mo": MONTH,
    "w": WEEK,
    "d": DAY,
    "h": HOUR,
    "min": MINUTE,
    "s": SECOND,
    "ms": 10**6,
    "ns": 1,
}
_TELLING_GAPS = 10  # fewer may be daily bars with days missing


@dataclass(frozen=True)
class BarClock:
    market: Market
    bar: int
    stamp: Literal["open", "close"] = "open"
    dating: Callable[[I64], I64] | None = None  # gives stamps their trading dates, for bars of a day or more
    weekday: int = 0  # of weekly bars' stamps
    regular_hours: bool = False  # the last bar of a session ends at the market's close
    resampled: bool = False  # a long bar of fixings then opens at the first of them, and not at its only one

    def closes(self, stamps: I64) -> I64:
        """When the bars with these stamps become known."""
        if self.dating:
            return self.market.closes(self.days(stamps)[1])
        if self.stamp == "close" or not self.bar:
            return stamps
        if self.regular_hours:
            return self.market.cut_short(stamps, self.bar)
        return stamps + self.bar

    def opens(self, stamps: I64) -> I64:
        if self.dating:
            return self.market.opens(self.days(stamps)[self.market.priced is not None and not self.resampled])
        return stamps - self.bar if self.stamp == "close" else stamps

    def days(self, stamps: I64) -> tuple[I64, I64]:
        """The first and last trading dates of dated bars."""
        days = self.dating(stamps) if self.dating else stamps // DAY
        if self.bar <= DAY:
            return days, days
        starts = self.stamp == "open"
        if self.bar % MONTH == 0:
            # A period's first stamp may be on the evening before it.
            months, count = months_of(days + starts), self.bar // MONTH
            first = first_days(months if starts else months + 1 - count)
            last = first_days(months + count) - 1 if starts else days
        else:
            count, early = self.bar // DAY, 1 if starts else 5
            # A holiday moves a week's first stamp later, and its last earlier.
            slip = 0 if count % 7 else (weekdays(days) - self.weekday + early) % 7 - early
            first = days - slip if starts else days - slip + 1 - count
            last = first + count - 1 if starts else days
        last = self.market.roll_back(last)
        return np.minimum(self.market.roll_forward(first), last), last

    def each(self, instants_of: Callable[[I64], I64], stamps: I64) -> I64:
        """`opens` or `closes` for stamps in order, working each distinct stamp out once."""
        if not (self.dating or self.regular_hours):
            return instants_of(stamps)
        starts = np.flatnonzero(changes(stamps))
        if len(starts) == len(stamps):
            return instants_of(stamps)
        return np.repeat(instants_of(stamps[starts]), np.diff(starts, append=len(stamps)))


def commonest(values: I64) -> int:
    """The smallest, among ties."""
    values = np.sort(values)
    starts = np.flatnonzero(changes(values))
    return int(values[starts[np.diff(starts, append=len(values)).argmax()]])


def dated_bar(days: I64) -> int:
    """A day, unless most of these distinct dates are one of the longer periods apart."""
    gaps = np.diff(days)
    for bar, (shortest, longest) in _PERIODS.items():
        if len(gaps) > 1 and 2 * ((gaps >= shortest) & (gaps <= longest)).sum() > len(gaps):
            return bar
    return DAY


def infer_market(symbols: list[str], calendar: I64, dated: bool) -> Market:
    days = dates_of(calendar) if dated else calendar // DAY
    days = distinct(days) if dated else days
    periods = dated and dated_bar(days) > DAY
    weekday = weekdays(days)
    all_week = not periods and min((weekday == SATURDAY).mean(), (weekday == SUNDAY).mean()) > 0.1
    if any(map(is_crypto, symbols[:2000])):
        return MARKETS["crypto"]
    if all(map(is_fx, symbols)) and not (all_week and (weekday == SATURDAY).mean() > 0.135):
        return MARKETS["fx"]
    if all_week:
        return MARKETS["crypto"]
    hours = distinct(calendar // HOUR % 24)
    all_day = not dated and np.diff(hours, append=hours[0] + 24).max() <= 4
    return MARKETS["fx" if all_day else "us_equity"]


def find_clock(
    head: I64,
    market: Market,
    *,
    dated: bool,
    bar: int | None,
    stamp: Literal["open", "close"] | None,
    label: str,
) -> BarClock:
    """`head` is the first distinct stamps; `dated` says that all the source's stamps are midnights."""
    if dated and (bar is None or bar >= DAY or not bar):
        dating: Callable[[I64], I64] = dates_of
    else:
        if bar is None and len(head) < 2:
            raise DataError(f"{label} has only one stamp, so the length of its bars is unknown: set `bar`.")
        bar = commonest(np.diff(head)) if bar is None else bar
        found = _session_dating(head, market.usual, stamp, label) if bar >= DAY - HOUR else None
        if found is None:
            stamp = stamp or ("close" if bar == DAY and _fits(head, market.usual, -1) else None)
            regular = stamp != "close" and 0 < bar < DAY and _ends_with_session(head, market, bar)
            return BarClock(market, bar, stamp or "open", regular_hours=regular)
        dating, bar = found, bar if bar % DAY == 0 and bar <= WEEK else None
    days = dating(head)
    bar = bar or _evident_bar(days, label)
    if bar % DAY and bar % MONTH:
        raise DataError(f"{label} has dates, so `bar` must be a whole number of days, weeks or months.")
    weekday = commonest(weekdays(days)) if bar > DAY else 0
    if bar == DAY and market.name == "fx" and _is_sunday_to_thursday(days):
        return BarClock(market, bar, dating=lambda stamps: dating(stamps) + 1)
    if stamp is None and bar > DAY:
        on_fridays = bar % WEEK == 0 and weekday == FRIDAY
        early = np.median(days - first_days(months_of(days))) < 7 if bar % MONTH == 0 else not on_fridays
        stamp = "open" if early else "close"
    return BarClock(market, bar, stamp or "open", dating, weekday)


def parse_bar(text: str | None) -> int | None:
    return None if text is None else 0 if text == "tick" else parse_duration(text)


def format_bar(bar: int) -> str:
    """As `bar` and `resample` are written."""
    return next(f"{bar // unit}{name}" for name, unit in _UNITS.items() if bar % unit == 0) if bar else "tick"


def _evident_bar(days: I64, label: str) -> int:
    """The length of dated bars. Dates twice a month, say, would be annualised as if there were one a day."""
    bar, gaps = dated_bar(days), np.diff(distinct(days))
    if bar > DAY or len(gaps) < 3 or (usual := commonest(gaps)) == 1:
        return bar
    if usual < 26 and (gaps == usual).mean() > 0.8:
        return usual * DAY
    if len(gaps) >= _TELLING_GAPS:
        raise DataError(
            f"{label} has dates that are most often {usual} days apart, so the length of its bars is unclear. "
            f"If each row is a bar that begins on its date, set `bar` to its length (--bar {usual}d). If it is "
            "that date's own price, set `bar` to '1d' (--bar 1d), and `periods_per_year` under [run] to the "
            "number of rows in a year."
        )
    return bar


def _session_dating(head: I64, market: Market, stamp: str | None, label: str) -> Callable[[I64], I64] | None:
    """What gives trading dates to daily bars that are stamped with a time of day, if anything does."""

    def opening(stamps: I64) -> I64:
        return market.days_after(stamps + HOUR)  # vendors are an hour out in the weeks when clocks change

    def closing(stamps: I64) -> I64:
        return market.days_after(stamps - HOUR - 1)

    if stamp == "close" and market.always_open and commonest(np.diff(head, append=head[-1] + DAY)) <= DAY:
        return None  # snapshots, which are known at their stamps
    if is_midnight(to_wall(head, market.zone)):
        return dates_of
    for name, dating, instants in (("open", opening, market.opens), ("close", closing, market.closes)):
        if stamp in (None, name) and (instants(dating(head)) == head).mean() > 0.8:
            if stamp is None and market.always_open and not changes(dating(head)).all():
                raise DataError(
                    f"{label} has a row a day, but some at other times. If its prices are snapshots, taken at "
                    "their stamps, set stamp = 'close' (--stamp close). If they are bars, remove the odd rows."
                )
            return dating
    if stamp == "close" or market.seven_day:
        return None
    # Another place's midnight, or any fixed hour, stands for the session that its weekdays show.
    shifts = [shift for shift in (0, 1) if _fits(head, market, shift)]
    if not shifts or (market.round_the_clock and len(shifts) > 1):
        return None
    return partial(_counted_days, head[:1], market, shifts[0])


def _counted_days(first: I64, market: Market, shift: int, stamps: I64) -> I64:
    """Dates counted from the first stamp's, which is `shift` days after that of the next close."""
    days: I64 = market.days_after(first) + shift + (stamps - first + DAY // 2) // DAY
    return days


def _fits(head: I64, market: Market, shift: int) -> bool:
    """Whether stamps at one time of day fall on the market's days, when they are dated with this shift."""
    drift = (head - head[0] + DAY // 2) % DAY - DAY // 2
    if market.seven_day or (market.round_the_clock and shift < 0) or np.abs(drift).max() > 2 * HOUR:
        return False
    return bool(market.is_open(_counted_days(head[:1], market, shift, head)).mean() > 0.95)


def _ends_with_session(head: I64, market: Market, bar: int) -> bool:
    """Whether the data keeps to the market's usual hours, and has a bar that would run past a close."""
    if market.round_the_clock:
        return False
    usual = market.usual
    days = usual.days_after(head)
    inside = (head + bar > usual.opens(days)).all() and days[-1] > days[0]
    return bool(inside and (market.cut_short(head, bar) < head + bar).any())


def _is_sunday_to_thursday(days: I64) -> bool:
    """Some vendors date a currency's day by the evening on which it began."""
    counts = np.bincount(weekdays(days), minlength=7)
    return bool(counts[SUNDAY] > 1 and not counts[FRIDAY] and not counts[SATURDAY])
