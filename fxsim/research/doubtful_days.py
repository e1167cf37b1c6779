"""Whether a PASS rests on dates whose days begin or end at other hours than they are taken to."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fxsim.engine.base.durations import DAY
from fxsim.engine.base.words import listed
from fxsim.feeds.base.rows import previous_values
from fxsim.feeds.calendar.markets import SATURDAY, weekdays
from fxsim.feeds.calendar.zones import NEW_YORK, offsets_of
from fxsim.feeds.config.specs import MarketSpec
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.prices.trading_days import are_cut_elsewhere
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan
from fxsim.research.bar_shapes import BEYOND_CHANCE
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.doubtful_times import delayed, has_news_while_shut, is_alone, labels, survives_waiting


def _close_times(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """One table of daily bars may hold several markets'.

    Tokyo's close is gone when New York's is known, and a future's next open when a coin's close is.
    """
    mixed = [
        each
        for each in plan.inputs.sources
        if each.market_inferred and len(each.symbols) > 1 and each.clock.dating
    ]
    is_exposed = any(setup.blueprint.same_close or "open" in each.fields for each in mixed)
    if is_exposed and not survives(delayed(plan, DAY), NEARLY_ALL):
        yield (
            "market",
            "All instruments are taken to open and close at one time, and deciding one bar later the book would not "
            "pass. Give the data's `market`, with a [[data]] for each one that keeps other hours.",
        )


def _fixings(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Where trading goes on all night, a day's one price is often a fixing or a settlement, hours before the close."""
    unsaid = [
        each
        for each in dict.fromkeys(plan.traded_sources.values())
        if each.clock.dating and "open" not in each.fields and not _has_stated_hours(each)
        if each.market.open < 0 and not each.market.seven_day
    ]
    if unsaid and has_news_while_shut(plan) and not survives(delayed(plan, DAY), NEARLY_ALL):
        yield (
            "market",
            f"The daily prices of {labels(unsaid)} are taken to be those of the market's close. If they are fixings "
            "or settlements, other data shows what came after, and deciding one bar later the book would not pass. "
            "Give the `market` as a table, with `priced` if they are of an earlier hour.",
        )


def _night_sessions(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """An exchange's calendar has only its daytime session, and a future's daily bar may open the night before."""
    instruments = setup.blueprint.instruments
    unsaid = [
        each
        for i, each in plan.traded_sources.items()
        if each.clock.dating and "open" in each.fields and not instruments[i].funded
        if each.market.exchange and not each.market.round_the_clock
    ]
    if unsaid and has_news_while_shut(plan) and not survives(delayed(plan, DAY), NEARLY_ALL):
        yield (
            "market",
            f"The bars of {labels(unsaid)} are taken to open with the exchange's daytime session. If they include a "
            "night session, that open had gone, and deciding one bar later the book would not pass. Give the "
            "`market` as a table of the hours that the bars cover.",
        )


def _other_days(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Daily bars may cover other hours than the days of the market that is named for them."""
    if is_alone(plan):
        return
    span = setup.blueprint.start, plan.end()[0]
    daily = [each for each in plan.inputs.sources if each.clock.dating and each.clock.bar == DAY]
    signs = [
        sign for each in daily if not _has_stated_hours(each) for sign in _signs_of_other_days(each, *span)
    ]
    if signs and not survives(delayed(plan, DAY), NEARLY_ALL):
        yield (
            "market",
            f"{' '.join(signs)} Deciding a day later, the book would not pass. Give the `market` as a table of the "
            'hours that the bars cover. For UTC\'s days, that is {zone = "UTC", open = "00:00", close = "24:00"}.',
        )


def _missing_weekends(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """After `resample("B")`, a coin's Friday has Sunday's price."""
    short = [
        each
        for each in plan.inputs.sources
        if each.clock.dating and each.clock.bar == DAY and each.market.seven_day
        if (weekdays(each.clock.days(each.catalog.store.head)[1]) < SATURDAY).all()
    ]
    if short and not is_alone(plan) and not survives_waiting(plan, 3 * DAY, survives):
        yield (
            "data",
            f"{labels(short)} has no weekend bars, though its market is open then. If Friday's bar has Sunday's "
            "price, it shows other data early, and three days later the book would not pass. Give all its days.",
        )


def _series_days(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Dates with `stamp = "open"` are taken to be the bars' own, though the series' day may end hours later.

    That does no harm where the next trade comes after New York's midnight.
    """
    is_exposed = setup.blueprint.same_close or any(
        each.market.round_the_clock or each.market.zone != NEW_YORK for each in plan.traded_sources.values()
    )
    names = [
        f"'{name}'"
        for name, series in plan.series_for_plugins.items()
        if series.day is not None and series.stamp_marks == "open" and not series.spec.timezone
        if not series.zones or (setup.blueprint.same_close and offsets_of(series.zones) == {0})
        if series.time.sum(dtype=float) < plan.inputs.series[name].time.sum(dtype=float)
    ]
    if names and is_exposed and not survives_waiting(plan, DAY, survives):
        yield (
            "timezone",
            f"The dates of the series {listed(names)} are taken to end with the bars'. If its days end later, it "
            "shows prices early, and a day later the book would not pass. Give the `timezone` whose days it covers. "
            "If it comes from these bars, give it as a column of theirs or as a function.",
        )


def _has_stated_hours(source: PriceSource) -> bool:
    return isinstance(source.timing.stated_market, MarketSpec)


def _signs_of_other_days(source: PriceSource, start: int, end: int) -> Iterator[str]:
    if odd := _moving_at_weekends(source, start, end):
        yield (
            f"The daily bars of {listed(odd)} move at weekends, when their market is shut. If local midnights were "
            "converted to UTC, or each bar has the next day's date, correct the dates."
        )
    if are_cut_elsewhere(source.catalog.store.head, source.market):
        yield f"The stamps of {source.label} are not at the hour when its market's day begins."
    if source.spec.hours == "extended" and not source.market.round_the_clock:
        yield f"The daily bars of {source.label} have extended hours, but are taken to be those of the session."


def _moving_at_weekends(source: PriceSource, start: int, end: int) -> list[str]:
    market, count = source.market, len(source.symbols)
    last_close, totals = np.full(count, np.nan), np.zeros(count)
    for bars in () if market.seven_day else source.bars(Counter(), start=start, end=end, as_written=True):
        moved = bars["close"] != previous_values(bars["instrument"], bars["close"], last_close)
        days = market.days_after(bars["time"] - 1)
        is_odd = moved & (weekdays(days) >= SATURDAY) & ~market.is_open(days)
        totals += np.bincount(bars["instrument"][is_odd], minlength=count)
    return [source.symbols[i] for i in np.flatnonzero(totals > BEYOND_CHANCE)]


DAY_CHECKS = _close_times, _fixings, _night_sessions, _other_days, _missing_weekends, _series_days
