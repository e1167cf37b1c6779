"""Whether a PASS rests on a last price, which stays in force when an instrument's data ends."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import LONG_AGO, MONTH, format_instant
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.loop import codes
from fxsim.engine.running.simulation import History
from fxsim.feeds.base.rows import take
from fxsim.feeds.batches.market_events import event_rows, in_event_order
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.doubtful_carry import MOST_SILENCE, tested_spans

FALLEN = 0.5  # of its highest close. A stock that is bought out seldom ends so low
LIKELY_PAYOUT = 0.45  # of the last price, as Shumway and Warther (1999) found for failures on Nasdaq


def _failures(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A stock that fails pays less than its last price, so buying fallen ones gains if the payouts are left out."""
    instruments, (_, lasts) = setup.blueprint.instruments, tested_spans(setup)
    ended = [
        i
        for i in plan.traded
        if LONG_AGO < lasts[i] < lasts.max() - max(MONTH, 2 * instruments[i].bar)
        if not (instruments[i].signed or plan.settings[instruments[i].symbol].delisting)
    ]
    if not ended:
        return
    highest, last = _highest_and_last_closes(setup.history, len(instruments))
    failed = [i for i in ended if last[i] < FALLEN * highest[i]]
    payouts = event_rows(codes.DELISTING, lasts[failed], failed, LIKELY_PAYOUT * last[failed])
    if failed and not survives(partial(_with_payouts, payouts), NEARLY_ALL):
        yield (
            "delisting",
            f"The prices of {listed([instruments[i].symbol for i in failed])} fall and then end, and positions are "
            f"closed at the last one. Had each paid {LIKELY_PAYOUT:.0%} of that, the book would not pass. Give a "
            "series of their payouts as `delisting` under [instruments].",
        )


def _highest_and_last_closes(history: History, count: int) -> F64:
    found = highest, last = np.zeros((2, count))
    for batch in history():
        np.maximum.at(highest, batch.closes["instrument"], batch.closes["close"])
        last.put(batch.closes["instrument"], batch.closes["close"])
    return found


def _with_payouts(payouts: Columns, setup: Setup) -> Setup:
    return setup.but(has_payments=True).on(partial(_with_events, setup.history, payouts))


def _with_events(history: History, rows: Columns) -> Iterator[Batch]:
    for batch in history():
        is_due = rows["time"] <= batch.closes["time"].max(initial=LONG_AGO)
        yield replace(batch, market_events=in_event_order([batch.market_events, take(rows, is_due)]))
        rows = take(rows, ~is_due)


def _old_exchange_rates(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Once a rate ends, a falling currency's inflation shows as a gain."""
    blueprint, instruments = setup.blueprint, setup.blueprint.instruments
    if not (foreign := {instruments[i].currency for i in plan.traded} - {blueprint.currency}):
        return
    firsts, lasts = tested_spans(setup)
    for currency in sorted(foreign):
        priced = [i for i in plan.traded if instruments[i].currency == currency]
        rates = [
            i for i, each in enumerate(instruments) if each.base and currency in (each.base, each.currency)
        ]
        latest = max(
            (plan.inputs.last_times.get(instruments[i].symbol, LONG_AGO) for i in rates), default=None
        )
        first, last = int(firsts[priced].min()), int(lasts[priced].max())
        if latest and first < last and last - latest > MOST_SILENCE * (last - first):
            yield (
                "data",
                f"The exchange rate of {currency} ends at {format_instant(latest)}, long before the prices in it do. "
                "Add the later rates, or set `end`.",
            )


ENDING_CHECKS = _failures, _old_exchange_rates
