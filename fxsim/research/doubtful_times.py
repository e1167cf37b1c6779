"""Whether a PASS rests on bars that are read as earlier or later than they were, so that other data foretells them.

Placebos cannot show this: they toss a coin for each instant as it is read, and leave series as they were.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from fxsim.config.config import LONGEST_DELAY
from fxsim.engine.base.durations import DAY, HOUR, MINUTE, WEEK
from fxsim.engine.base.words import listed
from fxsim.feeds.base.rows import previous_values, size
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.prices.suspicions import UNEVEN_BARS
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan, plugin_tables
from fxsim.research.bar_shapes import BEYOND_CHANCE
from fxsim.research.contest import NEARLY_ALL, Found, Survives, Variation
from fxsim.research.untradable import FEW

ZONES_APART = 18 * HOUR  # as San Francisco's clocks are behind Sydney's
LONGEST_TICK = MINUTE  # prices that are further apart may be bars


def _bar_stamps(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Bars that are stamped at their close, and read as stamped at their open, can be foretold from other data.

    A price of a week's or month's first day is gone by the period's end, but only `same_close` trades at it then.
    """
    if is_alone(plan):
        return
    unsaid = [
        each
        for each in dict.fromkeys(plan.traded_sources.values())
        if not each.timing.stated_stamp
        if 0 < each.clock.bar < DAY
        or (each.clock.bar == DAY and each.market.always_open)  # it closes at the next midnight
        or (each.clock.bar > DAY and each.clock.stamp == "open" and setup.blueprint.same_close)
    ]
    if unsaid and not survives(delayed(plan, max(each.clock.bar for each in unsaid)), NEARLY_ALL):
        has_days = any(each.clock.bar == DAY for each in unsaid)
        yield (
            "stamp",
            f"The stamps of {labels(unsaid)} are taken to mark each bar's open. If they mark its close, other data "
            "shows those bars early, and one bar later the book would not pass. Give the data's `stamp`, with a "
            "[[data]] for each way of stamping."
            + (" A date marks the midnight at which a bar closed only if it has a `timezone`." * has_days),
        )


def _week_ends(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Weeks that are dated Friday are taken to end then. After `resample("7D")` from a Friday, they begin then."""
    unsaid = [
        each
        for each in plan.inputs.sources
        if each.clock.dating and each.clock.bar % WEEK == 0
        if each.clock.stamp == "close" and not each.timing.stated_stamp
    ]
    has_others = len(plan.inputs.sources) > 1
    if unsaid and has_others and not survives_waiting(plan, max(each.clock.bar for each in unsaid), survives):
        yield (
            "stamp",
            f"The weeks of {labels(unsaid)} are taken to end on their dates. If they begin then, they show other "
            "prices early, and one bar later the book would not pass. Give the data's `stamp`.",
        )


def _last_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A session's last bar is cut short at the close. If it holds later trades, it foretells a market that goes on."""
    unsaid = [
        each
        for each, spec in zip(plan.inputs.sources, plan.inputs.specs, strict=True)
        if each.clock.regular_hours and not (spec.hours or each.clock.resampled)
        if (each.clock.closes(head := each.catalog.store.head) < head + each.clock.bar).mean() > FEW
    ]
    has_others = len({each.market for each in plan.inputs.sources}) > 1
    if unsaid and has_others and not survives_waiting(plan, max(each.clock.bar for each in unsaid), survives):
        yield (
            "hours",
            f"Each session's last bar of {labels(unsaid)} is taken to end at the close. If it goes on, it shows "
            "other markets early, and one bar later the book would not pass. Give the data's `hours`.",
        )


def _bar_lengths(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A source has one length of bar, which its first stamps show. A longer bar among them is known too early.

    So is every bar if its symbols keep different grids, since their stamps are then less than a bar apart, or so
    uneven that they are read as ticks.
    """
    if is_alone(plan):
        return
    span = setup.blueprint.start, plan.end()[0]
    unsaid = [each for each in plan.inputs.sources if not each.timing.stated_bar]
    spacings = {symbol: gap for each in unsaid for symbol, gap in _spaced_out(each, *span).items()}
    if spacings and not survives_waiting(plan, max(spacings.values()), survives):
        yield (
            "bar",
            f"Many rows of {listed(list(spacings))} are further apart than the bars or ticks that they were read as. "
            "If they are longer bars, their prices were known too early, and after waiting for them the book may not "
            "pass. Give the data's `bar`, with a [[data]] for each length or market. It is 'tick' if each price is "
            "that of its stamp.",
        )


def _spaced_out(source: PriceSource, start: int, end: int) -> dict[str, int]:
    """The symbols that often have bars missing on both sides of a row, each with its mean gap after such rows."""
    count, longest = len(source.symbols), UNEVEN_BARS * source.clock.bar or LONGEST_TICK
    last, (rows, lone, gaps) = np.full((2, count), np.nan), np.zeros((3, count))
    for bars in filter(size, source.bars(Counter(), start=start, end=end, stamps=True, as_written=True)):
        instrument, stamps = bars["instrument"], bars["stamp"].astype(float)
        gap = stamps - previous_values(instrument, stamps, last[0])
        is_lone = np.minimum(gap, previous_values(instrument, gap, last[1])) > longest
        rows += np.bincount(instrument, minlength=count)
        lone += np.bincount(instrument[is_lone], minlength=count)
        gaps += np.bincount(instrument[is_lone], gap[is_lone], count)
    return {
        source.symbols[i]: int(gaps[i] / lone[i]) for i in np.flatnonzero(lone > FEW * rows + BEYOND_CHANCE)
    }


def _zones(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Local times that are read as UTC lag whatever keeps a clock further west: a series, a table or a symbol."""
    inputs = plan.inputs
    tables = inputs.read_as(plugin_tables(plan.blueprint).values())
    has_clocks = any(
        each.day is not None or not each.reader.zone_assumed for each in plan.series_for_plugins.values()
    ) or any(not (rows.naive or rows.dated) for rows, _ in tables)
    unsaid = [
        each for each in inputs.sources if each.timing.zone_assumed and (has_clocks or len(each.symbols) > 1)
    ]
    if unsaid and not survives_waiting(plan, ZONES_APART, survives):
        yield (
            "timezone",
            f"The stamps of {labels(unsaid)} give no zone, and are read as UTC. If they are local times, a series, a "
            "table or a symbol on another clock may show their prices hours early. Give the data's `timezone`, with "
            "a [[data]] for each clock.",
        )


def has_news_while_shut(plan: Plan) -> bool:
    """Whether a series or another market can show what happens while a market has no prices."""
    return bool(plan.series_for_plugins) or len({each.market for each in plan.inputs.sources}) > 1


def is_alone(plan: Plan) -> bool:
    """Whether there is nothing that could show a symbol's prices early."""
    return len(plan.inputs.symbols) == 1 and not plan.series_for_plugins


def survives_waiting(plan: Plan, length: int, survives: Survives) -> bool:
    """Ticks and very short bars cannot be held back for so long."""
    return _shortest_bar(plan) * LONGEST_DELAY >= length and survives(delayed(plan, length), NEARLY_ALL)


def _shortest_bar(plan: Plan) -> int:
    return min(plan.blueprint.instruments[i].bar for i in plan.traded)


def labels(sources: Iterable[PriceSource]) -> str:
    return listed(list(dict.fromkeys(each.label for each in sources)))


def delayed(plan: Plan, length: int) -> Variation:
    """Holds decisions back for at least `length`, or for one tick."""
    bar = _shortest_bar(plan)
    more = max(1, -(-length // bar)) if bar else 1
    return lambda setup: setup.but(delay=setup.blueprint.delay + more)


TIME_CHECKS = (_bar_stamps, _week_ends, _last_bars, _bar_lengths, _zones)
