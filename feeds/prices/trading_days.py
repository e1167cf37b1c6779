"""Where dated bars' days end, and on which of them the market is open. Assumptions go into `notes`."""

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, HOUR, MINUTE
from fxsim.engine.base.words import listed
from fxsim.feeds.calendar.bar_clock import BarClock, commonest
from fxsim.feeds.calendar.markets import Market
from fxsim.feeds.calendar.zones import NEW_YORK, SEASONS, to_utc
from fxsim.feeds.config.specs import MarketSpec

_FX_SLACK = 3 * HOUR  # vendors date the usual currency day by midnight in London or UTC
_LONG_WEEKEND = 4 * DAY + HOUR


def own_days(
    zones: tuple[str, ...], timezone: str | None, market: Market, notes: list[str]
) -> tuple[MarketSpec | None, str | None]:
    """For stamps at midnight in `zones`: a market whose days they begin, or why none can be told."""
    if not market.round_the_clock:
        return None, None
    if not zones:
        if timezone and are_cut_elsewhere(to_utc(SEASONS * DAY, timezone), market):
            notes.append(
                f"its dates are taken to be days of the market {market.name}, whatever the `timezone`. If they are "
                f"that zone's, set {_setting(timezone, market)}."
            )
        return None, None
    ends = np.array([to_utc((SEASONS + 1) * DAY, zone) for zone in zones])
    if np.abs(ends - market.closes(SEASONS)).max() <= (0 if market.seven_day else _FX_SLACK):
        return None, None
    zone = zones[0] if len(zones) == 1 else timezone
    if not market.seven_day:
        advice = f"If they end at that midnight, set {_setting(zone or zones[0], market)}."
        notes.append(
            f"its bars are stamped at midnight in {zone or zones[0]}, but are taken to end at the close of the "
            f"market {market.name}. {advice}"
        )
        if (ends <= market.closes(SEASONS)).all():  # they are known late, at worst
            return None, None
        return None, (
            f"has bars stamped at midnight in {zone or zones[0]}, hours after the market's close. {advice} If they "
            f'end at 17:00 in New York, set market = {{zone = "{NEW_YORK}", open = "17:00", close = "17:00"}}.'
        )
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


def are_cut_elsewhere(stamps: I64, market: Market) -> bool:
    """Whether daily bars of a market that trades all day are mostly stamped away from the ends of its days."""
    if not market.round_the_clock:
        return False
    apart = np.abs((stamps - market.closes(stamps // DAY) + DAY // 2) % DAY - DAY // 2)
    return bool(np.median(apart) > (MINUTE if market.seven_day else _FX_SLACK))


def has_weekend_stubs(clock: BarClock, head: I64) -> bool:
    """Whether these are currencies' daily bars, of which those dated Saturday or Sunday are left out."""
    if clock.dating is None or clock.bar != DAY or clock.market.name != "fx":
        return False
    return len(head) < 2 or commonest(np.diff(head)) <= _LONG_WEEKEND  # or else such as months' ends


def _setting(zone: str, market: Market) -> str:
    week = ", seven_day = true" if market.seven_day else ""
    return f'market = {{zone = "{zone}", open = "00:00", close = "24:00"{week}}}'
