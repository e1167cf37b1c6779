"""Whether a PASS rests on swaps or funding that nobody would have been paid, or on fees left unpaid.

Placebos leave carry out, so they cannot show a mistake in it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, LONG_AGO, NEVER, YEAR, format_instant
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.engine.plugins.scope import Instrument
from fxsim.engine.running.simulation import History
from fxsim.feeds.base.rows import concat, previous_values, take
from fxsim.feeds.base.symbols import is_fx
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import AFTER_A_SERIES, Plan
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.untradable import LIKE_A_SPLIT

HIGHEST_FIXED_RATE = 0.10  # a year; rates this high, or this far apart, do not stay fixed
FEWEST_RUNS = 20  # of equal rows, to show that they were filled forward
MOST_SILENCE = 0.1  # the share of a test for which a series of carry may have no rows
LONG_WEEKEND = 4  # usual gaps between payments


def _free_swaps(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Swaps that were meant as costs, and lack their minus signs, pay for any position."""

    def surplus(instrument: Instrument) -> float:
        sides = [instrument.swap.long, instrument.swap.short] if instrument.swap else [0.0]
        return max(float(np.nanmean(sides)), 0.0)  # a side that was not given is NaN

    def fair(instrument: Instrument) -> Instrument:
        if not (swap := instrument.swap):
            return instrument
        cut = surplus(instrument)
        return instrument._replace(swap=replace(swap, long=swap.long - cut, short=swap.short - cut))

    def at_fair_swaps(setup: Setup) -> Setup:
        return setup.but(instruments=list(map(fair, setup.blueprint.instruments)))

    instruments = setup.blueprint.instruments
    paid = [instruments[i].symbol for i in plan.traded if surplus(instruments[i])]
    if paid and not survives(at_fair_swaps, NEARLY_ALL):
        yield (
            "swap",
            f"The long and short swaps of {listed(paid)} add up to more than 0, which no broker pays, and without "
            "that the book would not pass. Give both sides. A swap that you pay is negative.",
        )


def _high_swaps(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A swap in percent is a hundred times too high, and one in a broker's points is ten times its pips."""
    instruments = setup.blueprint.instruments
    swaps = {i: swap for i in plan.traded if (swap := instruments[i].swap)}
    earned = {i: float(np.fmax(swap.long, swap.short)) for i, swap in swaps.items()}
    if in_pips := [i for i, swap in swaps.items() if swap.in_price and earned[i] > 0.0]:
        prices = _mean_closes(setup.history, len(instruments))
        earned |= {i: 365 * earned[i] / prices[i] for i in in_pips}
    high = {i: swap for i, swap in swaps.items() if earned[i] > HIGHEST_FIXED_RATE}

    def at_a_tenth(setup: Setup) -> Setup:
        instruments = list(setup.blueprint.instruments)
        for i, swap in high.items():
            tenth = replace(swap, long=swap.long / 10, short=swap.short / 10)
            instruments[i] = instruments[i]._replace(swap=tenth)
        return setup.but(instruments=instruments)

    if high and not survives(at_a_tenth, NEARLY_ALL):
        names = [f"{instruments[i].symbol} ({earned[i]:.0%} a year)" for i in high]
        yield (
            "swap",
            f"With a tenth of the fixed swap of {listed(names)}, the book would not pass. A swap is a fraction, not "
            "a percentage, and a broker's points are often tenths of a pip. If it really paid so much, give its "
            "history as `swap_rates` or `funding`.",
        )


def _high_cash_rate(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A quarter of a percent, written as 0.25, makes any short sale a sure gain."""
    rate = setup.blueprint.cash_rate
    if rate > HIGHEST_FIXED_RATE and not survives(partial(Setup.but, cash_rate=rate / 100), NEARLY_ALL):
        yield (
            "cash_rate",
            f"Cash earns {rate:.0%} a year here, and at {rate:g}% the book would not pass. A rate is a fraction, not a "
            "percentage. If it really was so high, give its history as a series.",
        )


def _mean_closes(history: History, count: int) -> F64:
    sums, rows = np.zeros((2, count))
    for batch in history():
        sums += np.bincount(batch.closes["instrument"], np.abs(batch.closes["close"]), count)
        rows += np.bincount(batch.closes["instrument"], minlength=count)
    means: F64 = np.where(rows > 0, sums, np.nan) / np.maximum(rows, 1)
    return means


def _funding_units(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Exchanges show funding in percent and serve it in fractions. A feed's are known to be fractions."""
    symbols = setup.blueprint.symbols
    names = {i: name for i in plan.traded if (name := plan.settings[symbols[i]].funding)}
    unsaid = {
        i: f"'{name}'"
        for i, name in names.items()
        if not ((series := plan.series[name]).unit or series.spec.feed)
    }
    if unsaid and not survives(partial(with_payments, codes.FUNDING, list(unsaid), 0.01), NEARLY_ALL):
        yield (
            "unit",
            f"If the funding in {listed(sorted({*unsaid.values()}))} is in percent, the book would not pass. Give "
            'the series its `unit`, "percent" or "fraction".',
        )


def _filled_funding(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Funding is paid at every row, so a rate that was filled forward onto the bars is paid many times over."""
    symbols = setup.blueprint.symbols
    if not (paying := [i for i in plan.traded if plan.settings[symbols[i]].funding]):
        return
    rows = concat(
        [take(each.market_events, each.market_events["kind"] == codes.FUNDING) for each in setup.history()]
    )
    own = {i: take(rows, rows["slot"] == i) for i in paying}
    filled = {i: copies for i in paying if (copies := _copies(own[i]["time"], own[i]["value"])) > 1}
    most = max(filled.values(), default=1)
    if filled and not survives(partial(with_payments, codes.FUNDING, list(filled), 1 / most), NEARLY_ALL):
        yield (
            "funding",
            f"Each funding rate of {listed([symbols[i] for i in filled])} stands in about {most} rows, as after "
            "`ffill()`, and every row is paid. Paid once, the book would not pass. Give one row for each payment. "
            "If each row really is one, add up a rate's rows into the last of them.",
        )


def _copies(times: I64, rates: F64) -> int:
    """How many rows in turn nearly every rate has, if that many take no more than a day. Otherwise 1.

    A real rate may rest for weeks, but when it moves it often lasts for one row.
    """
    changes = np.flatnonzero(np.diff(rates))
    if len(changes) <= FEWEST_RUNS or np.quantile(np.diff(times[changes]), 0.1, method="lower") > DAY:
        return 1
    return int(np.quantile(np.diff(changes), 0.1, method="lower"))


def _missing_funding(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Nothing is paid while a series is silent, as after one page of an exchange's history, or under another name."""
    symbols, patience = setup.blueprint.symbols, AFTER_A_SERIES["funding"][0]
    names = {i: name for i in plan.traded if (name := plan.settings[symbols[i]].funding)}
    if not names:
        return
    (firsts, lasts), silent = tested_spans(setup), []
    for i, name in names.items():
        series = plan.series[name]
        is_own = (np.array(series.keys or [symbols[i]]) == symbols[i])[series.key]
        times = np.sort(series.time[is_own])
        usual = np.median(np.diff(times)) if len(times) > 1 else 0
        gaps = np.diff([firsts[i], *times[(times > firsts[i]) & (times < lasts[i])], lasts[i]])
        if (
            firsts[i] < lasts[i]
            and gaps[gaps > max(patience, LONG_WEEKEND * usual)].sum() > MOST_SILENCE * gaps.sum()
        ):
            silent.append(symbols[i])
    if silent:
        yield (
            "funding",
            f"The funding of {listed(silent)} has no rows for much of the test, so none is paid then. Give its whole "
            "history under its own symbol, or set `start` and `end`. Keep `funding` to the instruments that pay it.",
        )


def _old_rates(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A last rate stays in force, however far the real one has moved since. One key of a series may end alone."""
    blueprint, rates = setup.blueprint, ("cash_rate", "swap_rates", "borrow_fee")
    if not (names := [name for name in plan.series if plan.series_uses.get(name) in rates]):
        return
    firsts, lasts = tested_spans(setup)
    for name in names:
        series, key = plan.series[name], plan.series_uses[name]
        ends = np.full(len(series.keys) or 1, LONG_AGO)
        np.maximum.at(ends, series.key, series.time)
        by_key, old = dict(zip(series.keys, ends.tolist(), strict=False)), []
        for i in plan.traded:
            each = blueprint.instruments[i]
            if firsts[i] < lasts[i] and (
                key == "cash_rate" or getattr(plan.settings[each.symbol], key) == name
            ):
                own = [blueprint.currency] if key == "cash_rate" else [each.symbol, each.base, each.currency]
                last = min((by_key[label] for label in own if label in by_key), default=int(ends.max()))
                if lasts[i] - last > max(AFTER_A_SERIES[key][0], MOST_SILENCE * (lasts[i] - firsts[i])):
                    old.append(last)
        if old:
            yield (
                key,
                f"Rates in the series '{name}' end at {format_instant(min(old))}, long before the test does. Add the "
                "later ones, or a last row if they have not changed.",
            )


def tested_spans(setup: Setup) -> tuple[I64, I64]:
    """The times of each instrument's first and last tested close."""
    count = len(setup.blueprint.instruments)
    firsts, lasts = np.full(count, NEVER), np.full(count, LONG_AGO)
    for batch in setup.history():
        tested = batch.closes["time"] > setup.blueprint.start
        instrument, times = batch.closes["instrument"][tested], batch.closes["time"][tested]
        np.minimum.at(firsts, instrument, times)
        np.maximum.at(lasts, instrument, times)
    return firsts, lasts


def _funded(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A fund that is taken for a future is held while cash earns. A future taken for a fund earns on short sales.

    The first comes of a swap of 0 that was meant for the pairs, or of a multiplier for pence.
    """
    blueprint = setup.blueprint
    if not blueprint.cash_rate and blueprint.cash_slot < 0:
        return
    unsaid = [
        each
        for each in (blueprint.instruments[i] for i in plan.traded)
        if (spec := plan.settings[each.symbol]).funded is None and spec.funding is None
        if not is_fx(each.symbol) and (not each.swap or each.swap.long >= 0.0)
    ]
    for is_funded, taken, other_way in (
        (False, "With a swap or a multiplier, buying {} takes no cash, for nothing.", "Paying in cash"),
        (True, "As with a stock, buying {} takes cash, and a short sale's earns interest.", "On margin"),
    ):
        symbols = [each.symbol for each in unsaid if each.funded == is_funded]
        if symbols and not survives(partial(_held_the_other_way, symbols), NEARLY_ALL):
            yield (
                "funded",
                f"{taken.format(listed(symbols))} {other_way}, the book would not pass. Give `funded` under "
                "[instruments]: false for futures and currencies, and true for a stock, a fund or an index's level.",
            )


def _held_the_other_way(symbols: list[str], setup: Setup) -> Setup:
    """What takes no cash is always hedged."""
    instruments = [
        each._replace(funded=not each.funded, hedged=True) if each.symbol in symbols else each
        for each in setup.blueprint.instruments
    ]
    return setup.but(instruments=instruments)


def _free_shorts(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """What is known to fall, such as a geared fund, costs about as much to borrow as it falls by."""
    instruments = setup.blueprint.instruments
    free = [
        i
        for i in plan.traded
        if instruments[i].funded and "borrow_fee" not in plan.settings[instruments[i].symbol].model_fields_set
    ]
    if not free:
        return
    gains = _yearly_gains(setup)
    fees = {i: -gains[i] for i in free if gains[i] < 0.0}

    def paying(setup: Setup) -> Setup:
        instruments = list(setup.blueprint.instruments)
        for i, fee in fees.items():
            instruments[i] = instruments[i]._replace(borrow_fee=fee)
        return setup.but(instruments=instruments)

    if fees and not survives(paying, NEARLY_ALL):
        yield (
            "borrow_fee",
            f"Short sales are free here. Had {listed([instruments[i].symbol for i in fees])} cost as much to borrow "
            "as each fell, the book would not pass. Give `borrow_fee` under [instruments]: a rate, a series' "
            "name or 0.",
        )


def _yearly_gains(setup: Setup) -> F64:
    """Each instrument's tested returns, added up and divided by their years. Moves like a split's are left out."""
    count = len(setup.blueprint.instruments)
    last, (gains, years) = np.full((2, count), np.nan), np.zeros((2, count))
    for batch in setup.history():
        instrument, times, close = (batch.closes[name] for name in ("instrument", "time", "close"))
        before = previous_values(instrument, close, last[0])
        lengths = times - previous_values(instrument, times.astype(float), last[1])
        kept = (np.abs(close - before) < LIKE_A_SPLIT * before) & (times > setup.blueprint.start)
        gains += np.bincount(instrument[kept], close[kept] / before[kept] - 1, count)
        years += np.bincount(instrument[kept], lengths[kept] / YEAR, count)
    yearly: F64 = gains / np.where(years > 0.0, years, np.nan)
    return yearly


def with_payments(kind: int, chosen: list[int], share: float, setup: Setup) -> Setup:
    """These instruments pay only a share of their funding or dividends."""
    return setup.on(partial(_scaled_events, setup.history, kind, chosen, share))


def _scaled_events(history: History, kind: int, chosen: list[int], share: float) -> Iterator[Batch]:
    for batch in history():
        events = batch.market_events
        is_chosen = (events["kind"] == kind) & np.isin(events["slot"], chosen)
        yield replace(
            batch, market_events=events | {"value": events["value"] * np.where(is_chosen, share, 1.0)}
        )


CARRY_CHECKS = (
    _free_swaps,
    _high_swaps,
    _high_cash_rate,
    _funding_units,
    _filled_funding,
    _missing_funding,
    _old_rates,
    _funded,
    _free_shorts,
)
