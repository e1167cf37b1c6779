"""Prices that are sound one by one, but that a run would turn into a wrong number.

`fxsim data` lists what is found here, and a run stops at it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import DAY, HOUR, MONTH, WEEK, format_instant
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import listed
from fxsim.feeds.base.rows import Rows, previous_of, previous_values, size, take
from fxsim.feeds.calendar.bar_clock import format_bar
from fxsim.feeds.calendar.markets import SATURDAY, Market, weekdays
from fxsim.feeds.calendar.zones import dates_of

# The common splits, as new shares for an old one. Smaller ones cannot be told from a bad day.
_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_LEAST_JUMP = 1.45
_NEAR = 0.07  # how far from its ratio a split's jump may be, as a logarithm
# Real falls of a third or a half are common, so these must fit more closely: without volume, and with it.
_NEARER = {1.5: (0.01, 0.03), 2.0: (0.03, _NEAR)}
_SURGE = 3  # news multiplies the value traded by at least this, and a split does not
_NIGHT = 4 * HOUR  # the shortest pause in which a split could take effect
_FLAT_SATURDAYS = 4
_TELLING_GAPS = 20
UNEVEN_BARS = 1.15  # months differ in length, and so do days when the clocks change
_TELLING_WEEKENDS = 20  # dates; so many would all swap into weekdays by chance once in 800 times


class Jump(NamedTuple):
    """A price that moved overnight by about the `ratio` of a split."""

    symbol: str
    time: int
    before: float
    after: float
    ratio: str

    def __str__(self) -> str:
        return (
            f"{self.symbol} goes from {self.before:.6g} to {self.after:.6g} on "
            f"{format_instant(self.time)[:10]}, which looks like a split of {self.ratio}"
        )


class SplitFinder:
    """Finds jumps that look like splits, in the bars of a stock market as they stream."""

    def __init__(self, symbols: list[str], market: Market, bar: int, watched: Flags) -> None:
        self._symbols = symbols
        self._bar = bar
        self._watched = watched
        has_stocks = not (market.round_the_clock or market.seven_day or market.priced is not None)
        # Many stocks triple in a quarter.
        self._is_idle = not (has_stocks and watched.any()) or bar > MONTH
        self._last = {name: np.full(len(symbols), np.nan) for name in ("time", "close", "volume")}

    def go_on_from(self, times: I64, closes: F64) -> None:
        """Take each instrument's latest bar from before a session was resumed."""
        self._last["time"][:] = times
        self._last["close"][:] = closes

    def jumps(self, bars: Rows) -> list[Jump]:
        if self._is_idle or not size(bars):
            return []
        count = len(self._symbols)
        with np.errstate(divide="ignore", invalid="ignore"):  # a contract's price may be zero
            if not _is_calm(bars, count):
                return self._among(bars)
            found = self._among(take(bars, slice(count)))
        self._remember(take(bars, slice(-count, None)))
        return found

    def _among(self, bars: Rows) -> list[Jump]:
        instrument, close = bars["instrument"], bars["close"]
        previous = previous_of(instrument)
        before_each = np.where(previous >= 0, close[previous], self._last["close"][instrument])
        found = []
        for row in np.flatnonzero(_are_far(close, before_each) & self._watched[instrument]):
            before = {name: last[instrument[row]] for name, last in self._last.items()}
            if previous[row] >= 0:
                before |= {name: bars[name][previous[row]] for name in before.keys() & bars.keys()}
            found.append(self._judged({name: column[row].item() for name, column in bars.items()}, before))
        self._remember(bars)
        return [jump for jump in found if jump]

    def _remember(self, bars: Rows) -> None:
        for name in self._last.keys() & bars.keys():
            self._last[name].put(bars["instrument"], bars[name])

    def _judged(self, bar: dict[str, Any], last: dict[str, Any]) -> Jump | None:
        time, close = bar["time"], bar["close"]
        before, pause = float(last["close"]), time - last["time"]
        if self._bar < DAY and pause < self._bar + _NIGHT:
            return None
        after = bar.get("open", close) if self._bar <= DAY else close
        if min(before, after, close) <= 0:
            return None
        jump = max(before / after, after / before)
        ratio = float(_RATIOS[np.abs(np.log(jump / _RATIOS)).argmin()])
        has_volume = self._bar == DAY and last["volume"] > 0 and bar["volume"] > 0
        # Over weeks many stocks halve, and a takeover doubles a price more often than a reverse split does.
        least = 1.5 if after < before else 2 if has_volume and bar["volume"] < last["volume"] else 3
        least = 3 if pause > WEEK - HOUR else least
        is_bad_open = abs(np.log(close / after)) > np.log(jump) / 2
        if jump < _LEAST_JUMP or ratio < least or is_bad_open:
            return None
        if has_volume and ratio <= 4 and bar["volume"] * close >= _SURGE * last["volume"] * before:
            return None
        if abs(np.log(jump / ratio)) > _NEARER.get(ratio, (_NEAR, _NEAR))[bool(has_volume)]:
            return None
        sides = ("3", "2") if ratio == 1.5 else (f"{ratio:g}", "1")
        words = " for ".join(sides if after < before else sides[::-1])
        return Jump(self._symbols[bar["instrument"]], time, before, after, words)


def _are_far(closes: F64, before: F64) -> Flags:
    """Which closes are so far from the one before that they could hold a split beside the day's own move."""
    return (closes > 1.3 * before) | (before > 1.3 * closes)


def _is_calm(bars: Rows, count: int) -> bool:
    """A quick test that needs no sorting: every step has all `count` instruments, and no close is far off."""
    instrument, close = bars["instrument"], bars["close"]
    if (
        not np.array_equal(instrument[:count], np.arange(count))
        or (instrument[count:] != instrument[:-count]).any()
    ):
        return False
    return not _are_far(close[count:], close[:-count]).any()


class WeekendFinder:
    """Finds instruments of a seven-day market that move on weekdays only, as when a table was filled forward."""

    def __init__(self, symbols: list[str], market: Market, bar: int, watched: Flags) -> None:
        self._symbols = symbols
        self._market = market
        self._bar = bar
        self._open = watched & (market.seven_day and 0 < bar <= DAY)  # not yet seen to move on a Saturday
        self._last_close = np.full(len(symbols), np.nan)
        self._counts = np.zeros((len(symbols), 2, 2), np.int64)  # by whether on a Saturday, and whether moved

    def add(self, bars: Rows) -> None:
        for stretch in _stretches(bars, self._open):
            self._count(stretch)

    def _count(self, bars: Rows) -> None:
        instrument, close = bars["instrument"].astype(np.int64), bars["close"]
        before = previous_values(instrument, close, self._last_close)
        # Friday's trading in America goes on into UTC's Saturday.
        days = self._market.days_after(bars["time"] - (6 * HOUR if self._bar < DAY else 1))
        cells = 4 * instrument + 2 * (weekdays(days) == SATURDAY) + (close != before)
        self._counts += np.bincount(cells[~np.isnan(before)], minlength=self._counts.size).reshape(-1, 2, 2)
        self._open &= self._counts[:, 1, 1] == 0

    def problem(self) -> str | None:
        if not self._open.any():
            return None
        other_days, flat_saturdays = self._counts[:, 0], self._counts[:, 1, 0] * self._bar / DAY
        # Bars of under a day that were filled forward are flat at night too.
        moves = other_days[:, 1] > other_days.sum(axis=1) * (0.5 if self._bar == DAY else 0.1)
        if not (filled := np.flatnonzero(self._open & moves & (flat_saturdays >= _FLAT_SATURDAYS))).size:
            return None
        return (
            f"the weekend rows of {listed([self._symbols[i] for i in filled])} only repeat Friday's price, but "
            f"the market {self._market.name} would trade them. Set `market` (--market) to their own, such as "
            '"us_equity" or "fx". If other symbols do trade all week, list the file in one [[data]] table for '
            "each market, with its `symbols`."
        )


class LengthFinder:
    """Finds instruments whose first bars keep a longer grid than their source's, and so would be known too early."""

    def __init__(self, symbols: list[str], bar: int, watched: Flags) -> None:
        self._symbols = symbols
        self._bar = bar
        self._open = watched & (bar > 0 and len(symbols) > 1)  # not yet seen to have two bars in turn
        self._last_time = np.full(len(symbols), np.nan)
        self._gaps: dict[int, list[float]] = {}
        self._longer: list[int] = []

    def add(self, bars: Rows) -> None:
        for stretch in _stretches(bars, self._open):
            is_open = self._open[stretch["instrument"]]
            instrument, times = stretch["instrument"][is_open], stretch["time"][is_open].astype(float)
            gaps = times - previous_values(instrument, times, self._last_time)
            self._open[instrument[gaps <= UNEVEN_BARS * self._bar]] = False
            for row in np.flatnonzero(self._open[instrument] & (gaps > 0)):
                self._note(int(instrument[row]), gaps[row])

    def _note(self, i: int, gap: float) -> None:
        gaps = self._gaps.setdefault(i, [])
        gaps.append(gap)
        if len(gaps) == _TELLING_GAPS:
            self._open[i] = False
            on_grid = np.isclose(gaps, np.median(gaps), rtol=UNEVEN_BARS - 1)
            if on_grid.mean() > 0.5:  # a symbol that seldom trades keeps none
                self._longer.append(i)

    def problem(self) -> str | None:
        if not self._longer:
            return None
        bar = format_bar(self._bar)
        return (
            f"its bars are read as {bar}, but the rows of {listed([self._symbols[i] for i in self._longer])} are "
            "evenly further apart, so their prices may be known too early. List the file in one [[data]] table for "
            f"each length of bar and each market, with its `symbols`. If all are bars of {bar}, set `bar` (--bar)."
        )


def _stretches(bars: Rows, unsettled: Flags) -> Iterator[Rows]:
    """Ever longer parts of the bars, while any instrument is unsettled. The first part usually settles them all."""
    first = 0
    while first < size(bars) and unsettled.any():
        last = 4 * first + 8 * len(unsettled) + 1024
        yield take(bars, slice(first, last))
        first = last


class Finders(NamedTuple):
    splits: SplitFinder
    weekends: WeekendFinder
    lengths: LengthFinder

    def add(self, bars: Rows) -> list[Jump]:
        self.weekends.add(bars)
        self.lengths.add(bars)
        return self.splits.jumps(bars)

    def problems(self) -> list[str]:
        return list(filter(None, (self.weekends.problem(), self.lengths.problem())))


def refuse_suspicions(label: str, finders: Finders, bars: Rows) -> None:
    """Raise for the first thing that these bars show."""
    if jump := next(iter(finders.add(bars)), None):
        raise DataError(
            f"{label}: {jump}. If it is one, list it in a [[series]] and name that as the instrument's `splits`, "
            "or use adjusted prices. If the move was real, set adjusted = true (--adjusted)."
        )
    if problems := finders.problems():
        raise DataError(f"{label}: {problems[0]}")


def refuse_swapped_dates(stamps: I64, label: str) -> None:
    """A parser that takes 03/04 for March and 13/04 for April shuffles the prices, which then seem to revert."""
    dates = dates_of(stamps).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    days, is_weekend = (dates - months).astype(int), ~np.is_busday(dates)  # days count from 0
    if len(np.unique(dates[is_weekend])) < _TELLING_WEEKENDS or days[is_weekend].max() >= 12:
        return
    month = months[is_weekend].astype(int) % 12
    swapped = (months[is_weekend].astype(int) - month + days[is_weekend]).astype("datetime64[M]")
    if (days >= 12).mean() > 0.5 and np.is_busday(swapped + month.astype("timedelta64[D]")).all():
        raise DataError(
            f"{label} has weekend dates, such as {dates[is_weekend][0]}, that are all weekdays with the day and the "
            "month swapped. Parse the original dates again in one order, as with pandas' `dayfirst=True`."
        )
