"""When the rows of a table of weights become known, and whether its stamps leave that in doubt."""

from dataclasses import replace
from typing import Literal

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.durations import DAY, WEEK
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.calendar.bar_clock import commonest
from fxsim.feeds.calendar.markets import FRIDAY, MARKETS, first_days, months_of, weekdays
from fxsim.feeds.calendar.periods import period_months
from fxsim.feeds.calendar.zones import dates_of, to_utc, to_wall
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


def weights_known_at(rows: Stamps, source: PriceSource, stamp: Stamp | None, same_close: bool) -> I64:
    """When each row is known. `same_close` says that a decision fills at the close that it is made on."""
    if stamp == "open":
        return periods_known_at(rows, source)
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
    if rows.last_days is not None or not _is_sparse(rows, source, least=2):
        return source.known_at(rows)
    ends = _period_ends(rows)
    if rows.dated:
        return source.known_at(replace(rows, last_days=ends // DAY - 1 + _evening_shift(source)))
    clock, market = source.clock, source.market
    times = source.known_at(replace(rows, stamps=ends - (clock.bar if clock.stamp == "open" else 0)))
    if clock.dating or source.resampled or source.hours.runs_late:
        return times
    days = market.sessions_after(times - 1)  # a period may end long after the session that it covers
    return np.where(times <= market.opens(days), market.closes(source.last_sessions(days - 1)), times)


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
    usual = commonest(gaps)
    if (whole := gaps % usual == 0).mean() >= _EVEN:
        gaps = np.where(whole, usual, gaps)
    else:
        usual = gaps.max()
    ends: I64 = stamps + np.append(gaps, usual)
    return ends


def _is_sparse(rows: Stamps, source: PriceSource, least: int) -> bool:
    bar = max(source.bar, DAY) if rows.dated else source.bar
    return len(rows.stamps) >= least and commonest(np.diff(rows.stamps)) > 1.5 * bar


def _is_in_doubt(rows: Stamps, source: PriceSource) -> bool:
    """Deciding as each period begins is ordinary, and looks the same as labelling a period by its start."""
    if not source.whole:  # rows that are added as a session runs cannot have seen later prices
        rows = replace(rows, stamps=rows.stamps[rows.stamps <= source.last_stamp])
    if rows.last_days is not None or not _is_sparse(rows, source, _PATTERN):
        return False
    return _dates_in_doubt(rows.stamps // DAY, source) if rows.dated else _times_in_doubt(rows, source)


def _dates_in_doubt(days: I64, source: PriceSource) -> bool:
    gaps, market = np.diff(days), source.market
    usual = commonest(gaps)
    is_even = (gaps == usual).mean() >= _EVEN
    day_of_month = days - first_days(months_of(days)) + 1
    if _end_months(days, source)[:-1].all() or _end_months(days, source)[day_of_month != 15].all():
        return False
    if (weekdays(days) >= FRIDAY).all():
        # Weeks that are labelled by the Sunday before them begin with one that has no prices yet.
        lead = source.catalog.pieces[0].first - days[0] * DAY
        return bool(is_even and usual == 7 and len(days) >= 8 and 0 < lead < WEEK)
    begin_months = np.isin(day_of_month, (1, 15, 16)).all() or (usual > 7 and commonest(period_months(days)))
    if source.clock.bar > DAY:
        return bool(begin_months)
    is_periodic = is_even and usual % 7 > 0 and len(days) >= 5
    on_mondays = usual % 7 == 0 and commonest(weekdays(days)) == 0 and (gaps == usual).mean() >= 0.5
    return bool(begin_months or is_periodic or on_mondays or not market.usual.is_open(days).all())


def _end_months(days: I64, source: PriceSource) -> Flags:
    """Whether no session, or no weekday, of its month comes after each date."""
    markets = source.market, MARKETS["us_equity"]
    later = np.max([market.roll_forward(days + 1) for market in markets], axis=0)
    ends: Flags = months_of(later) != months_of(days)
    return ends


def _times_in_doubt(rows: Stamps, source: PriceSource) -> bool:
    if source.timing.dated:
        return False
    stamps, gaps = rows.stamps, np.diff(rows.stamps)
    gap = commonest(gaps)
    walls = [stamps, *(to_wall(stamps, zone) for zone in rows.zones)]
    if (gaps == gap).mean() >= 0.5 and gap < DAY and any((wall % gap == 0).mean() > 0.5 for wall in walls):
        return True
    instants = to_utc(stamps, source.hours.zone) if rows.naive else stamps
    return bool(source.clock.bar) and not source.has_stamps_like(instants).all()
