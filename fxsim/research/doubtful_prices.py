"""Whether a PASS rests on prices that were gone, or never there, when the book traded at them."""

from functools import partial

from fxsim.engine.base.durations import DAY, HOUR
from fxsim.engine.base.words import count_of, listed
from fxsim.feeds.base.symbols import is_fx
from fxsim.feeds.prices.source import PriceSource
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan
from fxsim.research import bar_shapes, untradable
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.doubtful_times import delayed, has_news_while_shut

HALF = 0.5  # of the uplift. A fast signal loses some by chance with any hour of the day
MISFITS = "missing_part", "outside", "wild_open"  # blemishes of an open, high or low
LOCAL_ROLLS = 0, 17 * HOUR  # when a currency's day ends on a broker's clock, and on New York's


def _repeated_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A price that was filled forward is stale. One filled backward or interpolated is early, even as a signal."""
    blueprint = setup.blueprint
    every = list(range(len(blueprint.instruments)))
    repeats = untradable.find_repeats(setup.history, blueprint.instruments, every, blueprint.start)
    if repeats.instruments and not all(
        survives(partial(untradable.without_bars, bars), NEARLY_ALL) for bars in (repeats.bars, repeats.early)
    ):
        yield (
            "volume",
            f"Without the bars of {listed([blueprint.symbols[i] for i in repeats.instruments])} that only repeat "
            "the one before or after, or lie midway between them, the book would not pass. If they were filled in, "
            "nobody had those prices then: leave them blank. If they are real, give the data their `volume`, or "
            "bids and asks.",
        )


def _locked_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """At a price limit everybody wants the same side, and the price goes on the next day."""
    among = [i for i, source in plan.traded_sources.items() if source.bar >= DAY and "high" in source.fields]
    bars = untradable.locked_bars(setup, among)
    if len(bars) and not survives(partial(untradable.without_bars, bars), NEARLY_ALL):
        yield (
            "data",
            f"Without the {count_of(len(bars), 'bar')} that jump to a single price, the book would not pass. Such a "
            "bar is locked at a price limit or has a lone trade, so an order would not have filled. Leave them blank.",
        )


def _spreads_at_rolls(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Most brokers' bars are bids, which dip each evening while the spread is wide. The ask rises instead."""
    blueprint, instruments, symbols = setup.blueprint, setup.blueprint.instruments, setup.blueprint.symbols
    sources = {
        i: each
        for i, each in plan.traded_sources.items()
        if is_fx(symbols[i]) or each.market.name == "fx"
        if each.market.priced is None  # a fixing is a mid price
    }
    start, end = blueprint.start, plan.end()[0]
    unquoted = {each for each in set(sources.values()) if not untradable.has_own_spreads(each, start, end)}
    pairs = [i for i, source in sources.items() if source in unquoted]
    fine = [i for i in pairs if instruments[i].bar <= untradable.THIN_AFTER_ROLL]
    # Without a whole longer bar, a true signal would lose too much. Its open shows the dip, and the close before none.
    coarse = [i for i in pairs if i not in fine and instruments[i].has_opens]

    def needs_the_hour_after(roll: int | None) -> bool:
        bars = untradable.bars_after_rolls(setup, fine, roll)
        return len(bars) > 0 and not survives(partial(untradable.without_bars, bars), HALF)

    names = listed([symbols[i] for i in pairs])
    why = (
        "In the hour after 17:00 in New York, spreads are many times their usual width, so bars of bids dip though "
        "nobody could buy lower."
    )
    how = (
        "Give ticks or bars of real bids and asks. One spread for a whole bar, as in MetaTrader's column, does not "
        "show what it was at the open."
    )
    if any(sources[i].timing.zone_assumed for i in fine) and any(map(needs_the_hour_after, LOCAL_ROLLS)):
        yield (
            "timezone",
            f"{why} The stamps of {names} give no zone, and the book would not pass without an hour that may be "
            "that one. Give the data's `timezone`. A broker's is often 'America/New_York+7'.",
        )
    elif needs_the_hour_after(None):
        yield "columns", f"{why} Without the bars of {names} in that hour, the book would not pass. {how}"
    elif coarse and not survives(partial(untradable.without_gaps, coarse), HALF):
        yield (
            "columns",
            f"{why} Bars of {names} may open then, and had each opened at the last close, the book would not pass. "
            f"{how}",
        )


def _doubtful_opens(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """An open, high or low that is made up, or not its close's, makes a part of the bar a sure thing."""
    blueprint, sources = setup.blueprint, plan.traded_sources
    start, end = blueprint.start, plan.end()[0]
    with_opens = {each for each in sources.values() if "open" in each.fields}
    repaired = {each for each in with_opens if untradable.has_many(MISFITS, each, start, end)}
    chosen = {i for i, source in sources.items() if source in repaired}
    chosen.update(bar_shapes.with_true_ranges(setup, plan.traded))
    if has_news_while_shut(plan):
        shut = [i for i, each in sources.items() if each.bar >= DAY and not each.market.round_the_clock]
        chosen.update(bar_shapes.with_copied_opens(setup, shut))

    def at_later_closes(setup: Setup) -> Setup:
        """A part that belongs to the next bar foretells it, and `same_close` trades before that."""
        return untradable.at_closes(chosen, setup).but(same_close=False)

    if chosen and not survives(at_later_closes, NEARLY_ALL):
        yield (
            "columns",
            f"Many bars of {listed([blueprint.symbols[i] for i in sorted(chosen)])} lack an open, high or low, "
            "have some that the close does not fit, or have some that copy the last close. Trading only at later "
            "closes, the book would not pass. Correct them, start later, or leave out the wrong parts, as with "
            '`columns = {open = ""}`.',
        )


def _false_gaps(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """An open that is older than the last close, or raw when that is adjusted, is a price that nobody could get."""
    symbols = setup.blueprint.symbols
    among = [i for i, each in plan.traded_sources.items() if each.market.priced is None]
    for find, sign in (
        (bar_shapes.with_stale_opens, "undo their gaps, as when each overlaps the last or has an older open"),
        (bar_shapes.with_repeated_opens, "jump back to the last open, as after `ffill()`"),
        (bar_shapes.with_offset_opens, "mostly gap one way, as when only the close is adjusted"),
    ):
        if (found := find(setup, among)) and not survives(
            partial(untradable.without_gaps, found), NEARLY_ALL
        ):
            yield (
                "columns",
                f"The bars of {listed([symbols[i] for i in found])} {sign}. Had each opened at the last close, the "
                'book would not pass. Correct the opens, or leave them out with `columns = {open = ""}`.',
            )
            return


def _crossed_quotes(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Asks that are often below their bids are of another instant. Their mid is then an average, which trends."""
    span = setup.blueprint.start, plan.end()[0]
    quoted = [each for each in plan.inputs.sources if "close_spread" in each.fields]
    crossed = [each.label for each in quoted if untradable.has_many(["crossed"], each, *span)]
    if crossed and not survives(delayed(plan, 0), NEARLY_ALL):
        yield (
            "columns",
            f"Many asks of {listed(crossed)} are below their bids, and deciding one bar later the book would not "
            "pass. Give each bid the ask of its own instant.",
        )


def _seen_closes(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A close is gone once it has been seen, and anything in the data that is newer than it foretells the next price.

    Closes alone cannot show what the next price was, so they are trusted unless they are known late.
    """
    blueprint, has_news = setup.blueprint, has_news_while_shut(plan)
    gone = [
        blueprint.symbols[i]
        for i, source in plan.traded_sources.items()
        if blueprint.instruments[i].has_opens or (has_news and _is_known_late(source))
    ]
    if blueprint.same_close and gone and not survives(lambda setup: setup.but(same_close=False), NEARLY_ALL):
        yield (
            "fill",
            f"The book trades {listed(gone)} at closes that it has already seen, and at the next prices it would not "
            'pass. Use `fill = "next_open"`. To trade at a close, decide before it, on finer bars or with an order '
            '`at="close"`.',
        )


def _is_known_late(source: PriceSource) -> bool:
    """Whether it is a fixing, or has intraday bars that are not cut short when trading stops for the day."""
    ends_with_trading = source.market.round_the_clock or source.clock.regular_hours
    return source.market.priced is not None or (0 < source.bar < DAY and not ends_with_trading)


def _averaged_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A Heikin-Ashi open lags the market, so any trend follower buys below it. None of the four prices is real."""
    blueprint = setup.blueprint
    if found := bar_shapes.with_averaged_bars(setup, plan.traded):
        yield (
            "columns",
            f"The bars of {listed([blueprint.symbols[i] for i in found])} open midway between the last open and "
            "close, as Heikin-Ashi bars do. Nobody can trade at such averages. Give the real bars, and work out "
            "the averages in a feature or a function.",
        )


def _shared_ranges(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A longer period's high and low show where its later bars will go, and fill orders at prices of other times."""
    if found := bar_shapes.with_shared_ranges(setup, plan.traded):
        yield (
            "columns",
            f"Most bars of {listed([setup.blueprint.symbols[i] for i in found])} repeat the last one's range, as when "
            'each hour has the day\'s. Give each its own, or leave them out with `columns = {high = "", low = ""}`.',
        )


def _adjusted_levels(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """An adjusted price is low if splits and dividends are still to come, so cheap stocks are later winners.

    Many vendors' unadjusted prices lack only the dividends, so only a list of splits shows that prices are raw.
    """
    instruments = setup.blueprint.instruments
    has_splits = any(spec.splits for spec in plan.settings.values())
    stocks = [
        i
        for i in plan.traded
        if not ((each := instruments[i]).base or each.signed) and each.multiplier == 1
        if not (each.stated_raw and has_splits)
    ]
    if len(stocks) > 1 and not survives(partial(untradable.from_one_level, stocks), NEARLY_ALL):
        yield (
            "adjusted",
            "Had all prices begun at one level, the book would not pass, and an adjusted price's level shows later "
            "splits and dividends. Even Yahoo's `Close` is adjusted for splits. Use raw prices with `adjusted = "
            "false` and their `splits` (one row of 0 if there were none), or only returns and ratios: give one "
            "such as earnings over price as a column of its own.",
        )


def _stale_rates(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A foreign purchase is converted at the latest rate, which other prices may since have left behind."""
    blueprint = setup.blueprint
    traded = [blueprint.instruments[i] for i in plan.traded]
    foreign = [each for each in traded if each.currency != blueprint.currency and not each.hedged]
    if not foreign or survives(_hedged, NEARLY_ALL):
        return
    rate_bar = max(each.bar for each in blueprint.instruments if each.base)
    if not survives(delayed(plan, rate_bar), NEARLY_ALL):
        yield (
            "hedged",
            f"The edge is in the currency of {listed([each.symbol for each in foreign])}, and is gone by the next "
            "exchange rate. Trades are converted at the latest rate, which nobody could still get. Give finer "
            "rates, trade the pair itself, or set `hedged = true`.",
        )


def _hedged(setup: Setup) -> Setup:
    return setup.but(instruments=[each._replace(hedged=True) for each in setup.blueprint.instruments])


PRICE_CHECKS = (
    _repeated_bars,
    _locked_bars,
    _spreads_at_rolls,
    _doubtful_opens,
    _false_gaps,
    _crossed_quotes,
    _seen_closes,
    _averaged_bars,
    _shared_ranges,
    _adjusted_levels,
    _stale_rates,
)
