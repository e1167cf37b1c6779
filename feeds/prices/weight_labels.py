"""When the rows of a table of weights become known, and whether its stamps leave that in doubt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.durations import DAY, WEEK
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.calendar.bar_clock import commonest
from fxsim.feeds.calendar.markets import FRIDAY, MARKETS, MONDAY, first_days, months_of, weekdays
from fxsim.feeds.calendar.periods import period_months
from fxsim.feeds.calendar.zones import dates_of
from fxsim.feeds.prices.date_zones import after_own_midnights, is_utc
from fxsim.feeds.prices.period_lengths import refuse_longer_periods
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.series.values import Stamps

Stamp = Literal["open", "close"]

_PATTERN = 3  # fewer rows show none
_EVEN = 0.9  # the share of gaps that makes a table evenly spaced


def name_own_bars(rows: Stamps, source: PriceSource) -> bool:
    """Whether each row has a dated bar's stamp, and so moves with that bar whatever span it is given."""
    dating = source.clock.dating
    if dating is None or rows.last_days is not None or rows.dated != source.timing.dated:
        return False
    days, bars, length = dating(rows.stamps), dating(source.catalog.store.head), source.clock.bar // DAY
    return bool((np.isin(days, bars) | (days % length == commonest(bars % length))).all())


def weights_known_at(
    rows: Stamps, sources: Sequence[PriceSource], stamp: Stamp | None, same_close: bool
) -> I64:
    """When each row is known to all. `same_close` says that a decision fills at the close that it is made on."""
    times: I64 = np.max([_known_to(source, rows, stamp, same_close) for source in sources], axis=0)
    # Plain dates become UTC's as epochs, or by pandas' `utc=True`.
    return times if stamp == "open" or is_utc(rows.zones) else after_own_midnights(rows, times, *sources)


def _known_to(source: PriceSource, rows: Stamps, stamp: Stamp | None, same_close: bool) -> I64:
    if stamp == "open":
        times = periods_known_at(rows, source)
        remedy = "Stamp each row with the last bar that it uses, and set its sleeve's stamp = 'close'."
        refuse_longer_periods(rows.stamps, times, np.zeros_like(times), ["A table of weights"], remedy)
        return times
    if stamp is None and _is_in_doubt(rows, source):
        raise ConfigError(
            f"A table of weights has fewer rows than {source.label} has bars, and its stamps could mark either end "
            "of the periods between them. Set its sleeve's stamp = 'open' if a row uses prices from the period "
            "that begins at its stamp, as after pandas' resample(…).last(), or stamp = 'close' if it uses none "
            "after the bar with its stamp."
        )
    times = source.known_at(rows)
    # Filling at Friday's close on a row dated Sunday would use what happened over the weekend.
    if not rows.dated or rows.last_days is not None or same_close or source.clock.bar > DAY:
        return times
    days = rows.stamps // DAY + _evening_shift(source)
    # A row for a shut day gives way to the last session's own row, if there is one.
    alone = source.market.roll_back(days) > np.append(np.iinfo(np.int64).min, days[:-1])
    if (shut := alone & ~source.market.is_open(days)).any():
        times = times.copy()
        times[shut] = source.known_at(replace(rows, last_days=days[shut]))
    return np.maximum.accumulate(times)


def periods_known_at(rows: Stamps, source: PriceSource) -> I64:
    """When the last bar closes of the period that begins at each stamp."""
    if rows.last_days is not None or len(rows.stamps) < 2:
        return source.known_at(rows)
    clock, market = source.clock, source.market
    if not rows.dated and (source.timing.dated or is_finer(rows.stamps, clock.bar or source.bar)):
        return _period_ends(replace(rows, stamps=source.instants(rows)))  # these periods hold no bar
    if _are_the_bars_periods(rows, source):
        return after_own_midnights(rows, source.known_at(rows), source)
    ends = _period_ends(rows)
    if rows.dated:
        times = source.known_at(replace(rows, last_days=ends // DAY - 1 + _evening_shift(source)))
        last_days = replace(rows, stamps=ends - DAY, zones=rows.zones or _zones_of_times(source))
        return after_own_midnights(last_days, times, source)
    times = source.known_at(
        replace(rows, stamps=ends - ((clock.bar or source.bar) if clock.stamp == "open" else 0))
    )
    if clock.dating or source.resampled or source.hours.runs_late:
        return times
    days = market.sessions_after(times - 1)  # a period may end long after the session that it covers
    return np.where(times <= market.opens(days), market.closes(source.last_sessions(days - 1)), times)


def _are_the_bars_periods(rows: Stamps, source: PriceSource) -> bool:
    """Whether the period that begins at each stamp is that of the bar with that stamp.

    pandas cuts periods on a frame's own clock, and its business days hold the weekend's prices too.
    """
    if is_sparse(rows, source, least=2) or source.clock.stamp == "close":
        return False
    if rows.dated:
        return not (source.resampled or source.market.seven_day)
    return not source.resampled or (source.bar < DAY and not (source.instants(rows) % source.bar).any())


def _zones_of_times(source: PriceSource) -> tuple[str, ...]:
    return () if source.catalog.store.midnights else source.timing.zones


def _evening_shift(source: PriceSource) -> int:
    """1 if a date's rows may belong to the next day's bar, as a currency's do on Sunday evening."""
    clock, head = source.clock, source.catalog.store.head
    if clock.dating is None:
        return int(source.market.open < 0 and source.bar >= DAY)
    dates = dates_of(head) if source.timing.dated else head // DAY
    return int((clock.dating(head) > dates).any())


def _period_ends(rows: Stamps) -> I64:
    """Where the next period begins: at the next row, unless an even table has some rows missing."""
    stamps, gaps = rows.stamps, np.diff(rows.stamps)
    days, months = stamps // DAY, months_of(stamps // DAY)
    if rows.dated and (days - first_days(months) < 7).all() and np.diff(months).min() > 0:
        firsts = first_days(months + commonest(np.diff(months)))
        are_business_months = (days != first_days(months)).any()
        return (MARKETS["us_equity"].roll_forward(firsts) if are_business_months else firsts) * DAY
    if rows.dated and (weekdays(days) <= FRIDAY).all() and _are_even(steps := _weekdays_between(days)):
        following: I64 = np.busday_offset(days.astype("datetime64[D]"), commonest(steps)).astype(np.int64)
        return following * DAY
    usual = commonest(gaps)
    if (whole := gaps % usual == 0).mean() >= _EVEN:
        gaps = np.where(whole, usual, gaps)
    else:
        usual = gaps.max()
    ends: I64 = stamps + np.append(gaps, usual)
    return ends


def is_sparse(rows: Stamps, source: PriceSource, least: int) -> bool:
    bar = max(source.bar, DAY) if rows.dated else source.bar
    return len(rows.stamps) >= least and commonest(np.diff(rows.stamps)) > 1.5 * bar


def is_finer(stamps: I64, bar: int) -> bool:
    return len(stamps) > 2 and commonest(np.diff(stamps)) < 0.9 * bar


def _is_in_doubt(rows: Stamps, source: PriceSource) -> bool:
    """Deciding as each period begins is ordinary, and looks the same as labelling a period by its start."""
    rows = known_so_far(rows, source)
    if rows.last_days is not None or not is_sparse(rows, source, _PATTERN):
        return False
    if rows.dated:
        return _dates_in_doubt(rows.stamps // DAY, source)
    if source.timing.dated:
        return False
    bar, instants = source.clock.bar, source.instants(rows)
    if are_even_times(rows.stamps, bar) or could_begin_days(instants, source):
        return True
    return bool(bar and not source.has_stamps_like(instants).all())


def could_begin_days(instants: I64, source: PriceSource) -> bool:
    """Whether they are whole days apart, where resample("24h", offset=…) could have put each day's start.

    Days that begin within an exchange's session have rows on Sundays too. A market that never closes has no such
    sign, so there only a session's last bar is clear.
    """
    market, bar, gap = source.market, source.clock.bar, commonest(np.diff(instants))
    if gap % DAY:
        return False
    opens = instants - bar * (source.clock.stamp == "close")
    days = market.sessions_after(opens)
    clear = opens + bar >= market.closes(days) if market.round_the_clock else opens > market.opens(days)
    return bool(clear.mean() < _EVEN or _span_the_prices(instants, gap, source))


def _span_the_prices(stamps: I64, period: int, source: PriceSource) -> bool:
    """Labelled by their start, periods begin no later than the prices, and some prices come after the last."""
    lead, tail = source.catalog.pieces[0].first - stamps[0], source.last_stamp - stamps[-1]
    return bool(0 < lead < min(period, WEEK) or (lead == 0 and 0 < tail < period))


def known_so_far(rows: Stamps, source: PriceSource) -> Stamps:
    """Rows that are added as a session runs cannot have seen later prices, so they are left out."""
    return rows if source.whole else replace(rows, stamps=rows.stamps[rows.stamps <= source.last_stamp])


def are_even_times(stamps: I64, bar: int) -> bool:
    """Whether they lie on a grid, as pandas' resample puts them, and are not its periods' last bars.

    One time of each day is no such grid.
    """
    gaps = np.diff(stamps)
    gap = commonest(gaps)
    if gap % DAY == 0 or (0 < bar < gap and not ((stamps + bar) % gap).any()):
        return False
    return bool((gaps == gap).mean() >= 0.5 and (gaps % gap == 0).mean() >= _EVEN)


def begin_even_periods(days: I64, source: PriceSource) -> bool:
    """Whether the dates are evenly spaced in days, weekdays or half months, unless they end weeks or months.

    Releases come on one day of the week too, so weeks count only from Monday or from the prices' first day.
    """
    gaps = np.diff(days)
    usual, weekday = commonest(gaps), commonest(weekdays(days))
    if (ends := _end_months(days, source))[:-1].all():
        return False
    if (ends | np.isin(days - first_days(months_of(days)) + 1, (1, 15, 16))).all() and usual < 3 * 7:
        return True
    if usual % 7 == 0 and weekday == MONDAY:
        return bool((gaps == usual).mean() >= 0.5)
    if len(days) < 5 or not (_are_even(gaps) or _are_even(_weekdays_between(days))):
        return False
    if usual % 7 or (weekdays(days) == weekday).mean() < 0.5:
        return True
    if weekday >= FRIDAY:
        return len(days) >= 8 and _span_the_prices(days * DAY, usual * DAY, source)
    return bool(weekday == weekdays(dates_of(source.catalog.store.head[:1]))[0])


def _weekdays_between(days: I64) -> I64:
    dates = days.astype("datetime64[D]")
    return np.asarray(np.busday_count(dates[:-1], dates[1:]), np.int64)


def _are_even(gaps: I64) -> bool:
    return bool((gaps == commonest(gaps)).mean() >= _EVEN)


def _dates_in_doubt(days: I64, source: PriceSource) -> bool:
    """Weights are no releases, so any weeks and months count, and so do dates without a bar."""
    gaps, market, are_days = np.diff(days), source.market.usual, source.clock.bar <= DAY
    usual = commonest(gaps)
    if _end_months(days, source)[:-1].all():
        return False
    if ((weekdays(days) >= FRIDAY) | ~market.is_open(days + 1)).all():
        return are_days and begin_even_periods(days, source)
    day_of_month = days - first_days(months_of(days)) + 1
    if np.isin(day_of_month, (1, 15, 16)).all() or (usual > 7 and commonest(period_months(days))):
        return True
    are_weeks = usual % 7 == 0 and _are_even(gaps) and len(days) >= 8
    return are_days and (are_weeks or begin_even_periods(days, source) or not market.is_open(days).all())


def _end_months(days: I64, source: PriceSource) -> Flags:
    """Whether no session, or no weekday, of its month comes after each date."""
    markets = source.market, MARKETS["us_equity"]
    later = np.max([market.roll_forward(days + 1) for market in markets], axis=0)
    ends: Flags = months_of(later) != months_of(days)
    return ends
