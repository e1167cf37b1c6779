"""Where dated bars' days end, and on which of them the market is open. Assumptions go into `notes`."""

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, HOUR
from fxsim.engine.base.words import listed
from fxsim.feeds.calendar.bar_clock import BarClock, commonest
from fxsim.feeds.calendar.markets import FRIDAY, MARKETS, SUNDAY, Market, weekdays
from fxsim.feeds.calendar.zones import to_utc
from fxsim.feeds.config.specs import MarketSpec

_SEASONS = np.array([19_737, 19_919])  # a day in January and one in July
_FX_SLACK = 3 * HOUR  # vendors date the usual currency day by midnight in London or UTC
_LONG_WEEKEND = 4 * DAY + HOUR


def own_days(
    zones: tuple[str, ...], timezone: str | None, market: Market, notes: list[str]
) -> tuple[MarketSpec | None, str | None]:
    """For stamps at midnight in `zones`: a market whose days they begin, or why none can be told."""
    if not (market.round_the_clock and zones):
        return None, None
    ends = np.array([to_utc((_SEASONS + 1) * DAY, zone) for zone in zones])
    if np.abs(ends - market.closes(_SEASONS)).max() <= (0 if market.seven_day else _FX_SLACK):
        return None, None
    zone = zones[0] if len(zones) == 1 else timezone
    if not market.seven_day:
        notes.append(
            f"its bars are stamped at midnight in {zone or zones[0]}, but are taken to end at 17:00 in New York. "
            f"If they end at that midnight, set {_setting(zone or zones[0], market)}."
        )
        return None, None
    if zone is None:
        return None, (
            f"has bars stamped at midnight in a zone that is not named ({listed(zones)}). Set "
            f"`timezone`, such as 'America/New_York', or {_setting('UTC', market)} if they cover UTC's days."
        )
    notes.append(
        f"its bars are stamped at midnight in {zone}, and are taken to cover that zone's days. If they cover "
        f"UTC's, set {_setting('UTC', market)}."
    )
    return MarketSpec(zone=zone, open="00:00", close="24:00", seven_day=True), None


def shuts_at_weekends(clock: BarClock, head: I64, inferred: bool, notes: list[str]) -> bool:
    """Whether bars dated Saturday or Sunday are left out."""
    market = clock.market
    if clock.dating is None or clock.bar != DAY or market.seven_day:
        return False
    if len(head) > 1 and commonest(np.diff(head)) > _LONG_WEEKEND:  # such as months' ends
        return False
    if market.round_the_clock:
        return market.name == "fx"
    shares = np.bincount(weekdays(clock.dating(head)), minlength=7) / len(head)
    if shares.min() > 0.1:
        notes.append(
            "it has rows for every day of the week. If holidays were filled in too, they are traded at stale "
            "prices: remove those rows."
        )
        return True
    # Some markets trade from Sunday to Thursday.
    return market.name in MARKETS and not inferred and bool(shares[FRIDAY] or not shares[SUNDAY])


def _setting(zone: str, market: Market) -> str:
    week = ", seven_day = true" if market.seven_day else ""
    return f'market = {{zone = "{zone}", open = "00:00", close = "24:00"{week}}}'
