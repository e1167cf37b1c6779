"""What a PASS would rest on though the config never said it."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np

from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.ownership import is_users
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.engine.plugins.base import tables_of
from fxsim.engine.plugins.scope import SeriesSlots, Table
from fxsim.engine.running.simulation import History
from fxsim.engine.setup.assembly import choose_instruments, name_of, sleeve_names
from fxsim.feeds.base.rows import take
from fxsim.feeds.base.symbols import is_fx
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.parallel.run_cache import Setup
from fxsim.planning.columns import features_of
from fxsim.planning.plan import Plan
from fxsim.research import untradable
from fxsim.research.contest import Variation
from fxsim.research.stitching import Stretch, fills_of

LIKELY_CASH_RATE = 0.05
NEARLY_ALL = 0.8  # of the uplift. Other fills change it a little by chance, which must not sink a narrow PASS

Found = Iterator[tuple[str, str]]


class Survives(Protocol):
    def __call__(self, vary: Variation, enough: float | None = None) -> bool:
        """Whether, with both books run so, the three conditions hold and half of the uplift is left.

        The conditions are not asked for if the share `enough` is left.
        """


def unstated(plan: Plan, runs: Sequence[Sequence[Stretch]], survives: Survives) -> dict[str, str]:
    """Each key that must be stated, with a sentence on why and how. `runs` are the books and their baseline."""
    found = _costs(plan), _swap(plan, runs), _cash_rate(plan, survives), _stamps(plan, runs, survives)
    setup = runs[0][0].setup
    prices = (check(plan, setup, survives) for check in (_repeated_bars, _repaired_bars, _stale_rates))
    return dict(chain(*found, _own_tables(setup), *prices))


def _costs(plan: Plan) -> Found:
    blueprint = plan.blueprint
    charged = {i for cost in blueprint.costs for i in choose_instruments(blueprint, cost, name_of(cost))}
    free = [
        blueprint.symbols[i]
        for i in plan.traded
        if i not in charged and not blueprint.instruments[i].has_quotes
    ]
    if free and blueprint.costs:
        yield "costs", f"No cost applies to {listed(free)}. Add one with those `symbols`. It may be 0."
    elif free and "costs" not in plan.config.model_fields_set:
        yield "costs", "Trades cost nothing here. Give `costs`, or `costs = []` if they really are free."


def _swap(plan: Plan, runs: Sequence[Sequence[Stretch]]) -> Found:
    pairs = {each.symbol for each in plan.blueprint.instruments if each.swap is None and is_fx(each.symbol)}
    if pairs and (held := sorted(pairs & {symbol for run in runs for symbol in _held_overnight(run)})):
        yield (
            "swap",
            f"The book or its baseline holds {listed(held)} overnight with no swap. Give `swap_rates`, or "
            "`swap_long` and `swap_short`, under [instruments]. They may be 0.",
        )


def _held_overnight(run: Sequence[Stretch]) -> Iterator[str]:
    fills, end = fills_of(run)
    for symbol, (times, quantities) in fills.items():
        is_open = np.abs(quantities.cumsum()) > 1e-9 * np.abs(quantities).max()
        since, until = times[is_open], np.append(times[1:], end)[is_open]
        days = np.arange(times[0] // DAY - 1, end // DAY + 7)
        rolls = MARKETS["fx"].closes(days[MARKETS["fx"].is_open(days)])
        if ((rolls[rolls.searchsorted(since)] <= until) & (since < until)).any():
            yield symbol


def _cash_rate(plan: Plan, survives: Survives) -> Found:
    if "cash_rate" in plan.config.account.model_fields_set:
        return
    if not survives(lambda setup: setup.but(cash_rate=LIKELY_CASH_RATE)):
        yield (
            "cash_rate",
            f"Cash earns nothing here, and at {LIKELY_CASH_RATE:.0%} a year the book would not pass. "
            "Give `cash_rate` under [account]: a rate, a series' name or 0.",
        )


def _stamps(plan: Plan, runs: Sequence[Sequence[Stretch]], survives: Survives) -> Found:
    """A row that is labelled by the start of its period shows that period's prices early."""
    blueprint = runs[0][0].setup.blueprint
    plugins = [*blueprint.sleeves, *blueprint.policies, *blueprint.costs]
    labels = [*sleeve_names(blueprint.sleeves), *map(name_of, plugins[len(blueprint.sleeves) :])]
    names = [
        f"the table of '{label}'" for label, each in zip(labels, plugins, strict=True) if _unstamped(each)
    ]
    names = [] if not names or survives(_with_later_tables) else names
    for name, series in plan.series_for_plugins.items():
        if series.stamp_marks is None and not survives(partial(_with_later_series, blueprint.series[name])):
            names.append(f"the series '{name}'")
    if names:
        yield (
            "stamp",
            f"With {listed(names)} one row later, the book would not pass. Give each its `stamp`: 'open' if a row "
            "uses prices from the period that begins at its stamp, or 'close' if it uses none after its stamp. "
            "A function in place of a table is checked for look-ahead instead.",
        )


def _repeated_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    blueprint = setup.blueprint
    repeats = untradable.find_repeats(setup.history, blueprint.instruments, plan.traded, blueprint.start)
    if repeats.instruments and not survives(partial(untradable.without_repeats, repeats), NEARLY_ALL):
        yield (
            "volume",
            f"Without the bars of {listed([blueprint.symbols[i] for i in repeats.instruments])} that only repeat "
            "the one before, the book would not pass. If they were filled forward, nobody could trade at them: "
            "leave them blank. If they are real, give the data their `volume`, or bids and asks.",
        )


def _repaired_bars(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A close that stands in for an open, or is adjusted when its open is not, makes the bar's path a sure thing."""
    blueprint, inputs = setup.blueprint, plan.inputs
    places = {i: inputs.source_of[blueprint.symbols[i]] for i in plan.traded}
    span = blueprint.start, plan.end()[0]
    doubted = [
        k for k in sorted(set(places.values())) if untradable.has_many_repairs(inputs.sources[k], *span)
    ]
    chosen = {i for i, k in places.items() if k in doubted}
    if chosen and not survives(partial(untradable.at_closes, chosen), NEARLY_ALL):
        yield (
            "columns",
            f"Many bars of {listed([inputs.sources[k].label for k in doubted])} lack an open, high or low, or have "
            "some that the close does not fit, and trading only at closes the book would not pass. Correct them, "
            'start later, or leave out the opens with `columns = {open = ""}`.',
        )


def _stale_rates(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """A foreign purchase is converted at the latest rate, which other prices may since have left behind."""
    blueprint = setup.blueprint
    traded = [blueprint.instruments[i] for i in plan.traded]
    foreign = [each for each in traded if each.currency != blueprint.currency and not each.hedged]
    if not foreign or survives(_hedged, NEARLY_ALL):
        return
    rate_bar = max(each.bar for each in blueprint.instruments if each.base)
    bar = min(each.bar for each in foreign)
    delay = blueprint.delay + (max(1, -(-rate_bar // bar)) if bar else 1)
    if not survives(lambda setup: setup.but(delay=delay), NEARLY_ALL):
        yield (
            "hedged",
            f"The edge is in the currency of {listed([each.symbol for each in foreign])}, and is gone by the next "
            "exchange rate. Trades are converted at the latest rate, which nobody could still get. Give finer "
            "rates, trade the pair itself, or set `hedged = true`.",
        )


def _hedged(setup: Setup) -> Setup:
    return setup.but(instruments=[each._replace(hedged=True) for each in setup.blueprint.instruments])


def _own_tables(setup: Setup) -> Found:
    """A table that a plugin holds itself has no times at which its rows become known, so nothing holds them back."""
    blueprint = setup.blueprint
    plugins = [*blueprint.sleeves, *blueprint.policies, *blueprint.costs, *(features_of(blueprint) or ())]
    if not (plugins := [each for each in plugins if is_users(type(each).__module__)]):
        return
    from fxsim.engine.functions.checks import TELLING_ROWS  # these import pandas
    from fxsim.engine.functions.outside import table_in

    counts = np.zeros(len(blueprint.instruments), np.int64)
    for batch in setup.history():
        counts += np.bincount(batch.closes["instrument"], minlength=len(counts))
    for plugin in plugins:
        methods = {
            name: getattr(plugin, name) for name, _ in inspect.getmembers(type(plugin), inspect.isfunction)
        }
        if name := table_in(methods, set(counts[counts >= TELLING_ROWS].tolist())):
            yield (
                "series",
                f"{type(plugin).__name__} reads `{name}`, a table of its own in which it can see the future. Work it "
                "out in a feature or a function, or give it as a [[series]].",
            )


def _unstamped(plugin: Any) -> dict[str, Table]:
    return {} if getattr(plugin, "stamp", None) in ("open", "close") else tables_of(plugin)


def _with_later_tables(setup: Setup) -> Setup:
    def later(plugin: Any) -> Any:
        tables = _unstamped(plugin).items()
        return plugin._with(
            {name: Table(each.times[1:], each.symbols, each.values[:-1]) for name, each in tables}
        )

    return setup.but(**{kind: list(map(later, getattr(setup.blueprint, kind))) for kind in BASES})


def _with_later_series(slots: SeriesSlots, setup: Setup) -> Setup:
    return replace(setup, history=partial(_later_rows, setup.history, slots))


def _later_rows(history: History, slots: SeriesSlots) -> Iterator[Batch]:
    """The batches, with each row of a series giving the value of the row before."""
    latest: dict[int, float] = {}
    for batch in history():
        events = batch.market_events
        slot: I64 = events["slot"]
        values, kept = events["value"].copy(), np.ones(len(slot), bool)
        is_own = (events["kind"] == codes.SERIES) & (slot >= slots.first) & (slot < slots.first + slots.size)
        for row in np.flatnonzero(is_own):
            kept[row] = slot[row] in latest
            values[row], latest[slot[row]] = latest.get(slot[row], 0.0), values[row]
        yield Batch(batch.closes, batch.opens, take(events | {"value": values}, np.flatnonzero(kept)))
