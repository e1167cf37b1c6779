"""When a series is known, if it was worked out from bars and has their stamps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, LONG_AGO
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.base.rows import distinct
from fxsim.feeds.calendar.bar_clock import commonest
from fxsim.feeds.calendar.zones import split_zone, to_utc
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.prices.weight_labels import periods_known_at
from fxsim.feeds.series.series import Series
from fxsim.feeds.series.values import Stamps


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
    for source, own in zip(sources, owned, strict=True):
        if not (rows := np.flatnonzero((own | ~np.any(owned, axis=0))[series.key])).size:
            continue
        labels = Stamps(distinct(stamps[rows]), series.day is not None, series.naive, None, series.zones)
        keyed = len(rows) / len(labels.stamps) / len(distinct(series.key[rows]))
        if (known := _known_at(series, labels, keyed, source)) is not None:
            times[rows] = np.maximum(times[rows], known[labels.stamps.searchsorted(stamps[rows])])
    if (times == LONG_AGO).all():
        return series
    times = np.where(times == LONG_AGO, series.time, times + series.lag)
    order = np.lexsort((series.key, times))
    columns = {name: each[order] for name, each in vars(series).items() if isinstance(each, np.ndarray)}
    return replace(series, **columns | {"time": times[order]})  # type: ignore[arg-type]


def _known_at(series: Series, rows: Stamps, filled: float, source: PriceSource) -> I64 | None:
    """None if the rows are not on this source's stamps. `filled` is the share of keys that a stamp has."""
    if rows.naive and not rows.dated and not source.timing.dated:
        rows = _in_the_prices_zone(series, rows, source)
    if series.stamp_marks == "open":
        return periods_known_at(rows, source)
    if not rows.dated:
        return source.clock.closes(rows.stamps) if _are_bars_times(rows.stamps, source) else None
    # Announcements fall on trading days too, but each company has few.
    return source.known_at(rows) if filled > 0.25 and _are_bars_dates(rows, source) else None


def _in_the_prices_zone(series: Series, rows: Stamps, source: PriceSource) -> Stamps:
    """Times that give no zone are read as the prices' own are, if those give none either."""
    zones = source.timing.zones
    if all(split_zone(zone) == ("UTC", 0) for zone in zones):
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
    if source.timing.dated or not source.clock.bar:
        return False
    is_finer = len(stamps) > 2 and commonest(np.diff(stamps)) < 0.9 * source.clock.bar
    return not is_finer and source.has_stamps_like(stamps).mean() > 0.9


def _are_bars_dates(rows: Stamps, source: PriceSource) -> bool:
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
            is_same = len(ours) > 1 and np.array_equal(ours, theirs)
            if is_same or not source.resampled:
                return is_same
    # These bars are yet to come, or to be built, so the series is held against the market's sessions.
    span = np.arange(days[0], days[-1] + 1)
    known = distinct(source.known_at(replace(rows, stamps=span[market.is_open(span)] * DAY)))
    return bool(np.isin(known, source.known_at(rows)).mean() > 0.95 and len(days) <= 1.5 * len(known))
