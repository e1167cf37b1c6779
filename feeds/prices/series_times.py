"""When a series is known, if it was worked out from bars and has their stamps."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, LONG_AGO, WEEK
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.base.rows import distinct
from fxsim.feeds.calendar.bar_clock import commonest
from fxsim.feeds.calendar.zones import split_zone, to_utc
from fxsim.feeds.prices.date_zones import is_in_other_zone
from fxsim.feeds.prices.period_lengths import refuse_longer_periods
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.prices.weight_labels import (
    are_even_times,
    begin_even_periods,
    could_begin_days,
    is_finer,
    is_sparse,
    known_so_far,
    periods_known_at,
)
from fxsim.feeds.series.series import Series
from fxsim.feeds.series.values import Stamps

_PATTERN = 5  # fewer rows may be evenly spaced by chance
_FILLED = 0.25  # the share of keys that a stamp has; announcements have less, as each company has few
_ON_THE_BARS = "the stamps are the bars' own, so each row is known at its bar's close (set `stamp`)."


def with_bars_times(series: Series, sources: Sequence[PriceSource]) -> Series:
    """The series with each row known at the close of the bar that has its stamp, if it is on the bars' stamps.

    A key that is a symbol follows that symbol's bars. Other rows wait for all the sources that they fit.
    """
    if series.stamp_marks == "close":
        return series
    stamps = series.stamp if series.day is None else series.day * DAY
    keys = series.keys or [""]
    owned = [np.isin(keys, source.symbols) for source in sources]
    times = np.full(len(stamps), LONG_AGO)
    doubts = []
    for source, own in zip(sources, owned, strict=True):
        if not (rows := np.flatnonzero((own | ~np.any(owned, axis=0))[series.key])).size:
            continue
        labels = Stamps(
            distinct(stamps[rows]), series.day is not None, series.reader.zone_assumed, None, series.zones
        )
        keyed = len(rows) / len(labels.stamps) / len(distinct(series.key[rows]))
        doubts.append(series.stamp_marks is None and _could_begin_periods(labels, keyed, source))
        if not doubts[-1] and (known := _known_at(series, labels, keyed, source)) is not None:
            times[rows] = np.maximum(times[rows], known[labels.stamps.searchsorted(stamps[rows])])
            if series.stamp_marks == "open" and _keeps_other_days(series, labels, source):
                times[rows] = np.maximum(times[rows], series.time[rows] - series.lag)
    if all(doubts):
        raise ConfigError(
            f"The series '{series.name}' has evenly spaced stamps that are not the bars' own, and they could mark "
            "either end of the periods between them. Set its stamp = 'open' if a row covers the period that "
            "begins at its stamp, as a bar does or after pandas' resample(…).last(), or stamp = 'close' if it is "
            "known at its stamp."
        )
    if (times == LONG_AGO).all():
        return series
    times = np.where(times == LONG_AGO, series.time, times + series.lag)
    if series.stamp_marks == "open" and not series.spec.period:
        _check_periods(series, stamps, times - series.lag)
    order = np.lexsort((series.key, times))
    columns = {name: each[order] for name, each in vars(series).items() if isinstance(each, np.ndarray)}
    remarks = series.remarks if series.stamp_marks else [*series.remarks, _ON_THE_BARS]
    return replace(series, **columns | {"time": times[order]}, remarks=remarks)  # type: ignore[arg-type]


def _check_periods(series: Series, stamps: I64, known: I64) -> None:
    whole = f"The series '{series.name}'"
    refuse_longer_periods(
        stamps,
        known,
        series.key.astype(np.int64),
        [f"{whole}, under {key}," for key in series.keys] or [whole],
        "If each row covers one date, set period = '1d'. Otherwise give each length of period a [[series]] of its "
        "own, with `column` or `where`, or stamp each row at its period's end and set stamp = 'close'.",
    )


def _could_begin_periods(rows: Stamps, filled: float, source: PriceSource) -> bool:
    rows = known_so_far(rows, source)
    if len(rows.stamps) < _PATTERN:
        return False
    if rows.dated:
        return is_sparse(rows, source, _PATTERN) and begin_even_periods(rows.stamps // DAY, source)
    gaps = np.diff(rows.stamps)
    if (usual := commonest(gaps)) in (source.bar, source.clock.bar):
        return False
    # Announcements keep to one time of day too, but they are irregular, or weeks apart.
    are_days = source.bar < usual < WEEK and (gaps == usual).mean() >= 0.5 and filled > _FILLED
    return are_even_times(rows.stamps, source.clock.bar) or (
        bool(are_days) and not source.timing.dated and could_begin_days(source.instants(rows), source)
    )


def _known_at(series: Series, rows: Stamps, filled: float, source: PriceSource) -> I64 | None:
    """None if the rows are not on this source's stamps. `filled` is the share of keys that a stamp has."""
    if rows.naive and not rows.dated:
        rows = _in_the_prices_zone(series, rows, source)
    if series.stamp_marks == "open":
        return periods_known_at(rows, source)
    if not rows.dated:
        if not _are_bars_times(rows.stamps, source):
            return None
        return (
            source.clock.closes(rows.stamps) if is_finer(rows.stamps, source.bar) else source.known_at(rows)
        )
    return (
        source.known_at(rows)
        if filled > _FILLED and _are_bars_dates(rows, series.blank_days, source)
        else None
    )


def _keeps_other_days(series: Series, rows: Stamps, source: PriceSource) -> bool:
    """Whether its dates are another market's, whose day may end hours after these bars' does."""
    if not rows.dated:
        return False
    if series.spec.timezone or is_in_other_zone(series.zones, source):
        return True
    if source.bar != DAY or not source.timing.dated or is_sparse(rows, source, least=2):
        return False
    days, bars = rows.stamps // DAY, source.dates
    return not np.isin(days[(days >= bars[0]) & (days <= bars[-1])], bars).all()


def _in_the_prices_zone(series: Series, rows: Stamps, source: PriceSource) -> Stamps:
    """Times that give no zone are read as the prices' own are, if those give none either."""
    zones = source.timing.zones
    if source.timing.dated or all(split_zone(zone) == ("UTC", 0) for zone in zones):
        return replace(rows, naive=False)
    local = to_utc(rows.stamps, zones[0])
    if series.stamp_marks is None and not _are_bars_times(local, source):
        return replace(rows, naive=False)
    if len(zones) > 1 or not source.catalog.readers[0][0].naive:
        raise ConfigError(
            f"The series '{series.name}' has times with no zone, and those of {source.label} are in {zones[0]}. "
            "Set the series' `timezone`, such as 'UTC' or 'America/New_York'."
        )
    return replace(rows, stamps=local, naive=False)


def _are_bars_times(stamps: I64, source: PriceSource) -> bool:
    bar = source.clock.bar or source.bar
    if source.timing.dated or not bar or is_finer(stamps, bar):
        return False
    return bool((source.has_stamps_like(stamps) if source.clock.bar else stamps % bar == 0).mean() > 0.9)


def _are_bars_dates(rows: Stamps, blank_days: Collection[int], source: PriceSource) -> bool:
    """Whether the dates are all of the bars' own, and no others, for as long as both go on.

    Another market's closes have other holidays, and may come hours after these bars.
    """
    days, market = rows.stamps // DAY, source.market
    if source.bar < DAY or len(days) < 2 or not source.catalog.store.midnights | source.resampled:
        return False
    if source.catalog.store.midnights:
        bars = source.dates
        ours, theirs = (
            days[(days >= bars[0]) & (days <= bars[-1])],
            bars[(bars >= days[0]) & (bars <= days[-1])],
        )
        if source.whole or len(ours) > 1:
            blank = theirs[np.isin(theirs, list(blank_days))]  # an indicator is NaN now and then
            is_same = len(ours) > max(1, len(blank)) and np.array_equal(np.union1d(ours, blank), theirs)
            if is_same or not source.resampled:
                return is_same
    # These bars are yet to come, or to be built, so the series is held against the market's sessions.
    span = np.arange(days[0], days[-1] + 1)
    known = distinct(source.known_at(replace(rows, stamps=span[market.is_open(span)] * DAY)))
    return bool(np.isin(known, source.known_at(rows)).mean() > 0.95 and len(days) <= 1.5 * len(known))
