"""Dates of weights or of a series that are in another zone than the bars."""

from collections.abc import Collection

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY
from fxsim.feeds.calendar.zones import offsets_of, to_utc
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.series.values import Stamps


def is_in_other_zone(zones: Collection[str], source: PriceSource) -> bool:
    """Whether dates in these zones may end later than the days of the bars, whose own clock they are not on."""
    market = source.market
    ours = [market.zone] if market.always_open or not market.round_the_clock else []
    if source.catalog.store.midnights or not market.round_the_clock:
        ours += source.timing.zones
    # UTC may stand for no zone, and an exchange's next open comes after its midnight anyway.
    if is_utc(zones):
        return market.round_the_clock and not any(is_utc([zone]) for zone in ours)
    return not offsets_of(zones) <= offsets_of(ours)


def is_utc(zones: Collection[str]) -> bool:
    return offsets_of(zones) == {0}


def after_own_midnights(rows: Stamps, times: I64, *sources: PriceSource) -> I64:
    """A date in New York is not over when Tokyo's bar of that date closes."""
    if not rows.dated or not all(each.bar >= DAY and is_in_other_zone(rows.zones, each) for each in sources):
        return times
    ends = (rows.stamps if rows.last_days is None else rows.last_days * DAY) + DAY
    later: I64 = np.max([times, *(to_utc(ends, zone) for zone in rows.zones)], axis=0)
    return later
