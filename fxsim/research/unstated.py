"""What a PASS would rest on though the config never said it."""

import inspect
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, MINUTE
from fxsim.engine.base.ownership import is_users
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.engine.plugins.base import tables_of
from fxsim.engine.plugins.scope import SeriesSlots, Table
from fxsim.engine.running.simulation import History
from fxsim.engine.setup.assembly import choose_instruments, name_of, sleeve_names
from fxsim.feeds.base.rows import distinct, take
from fxsim.feeds.base.symbols import is_fx
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.feeds.series.series import Series
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.doubtful_carry import CARRY_CHECKS
from fxsim.research.doubtful_days import DAY_CHECKS
from fxsim.research.doubtful_dividends import check_dividends
from fxsim.research.doubtful_endings import ENDING_CHECKS
from fxsim.research.doubtful_prices import PRICE_CHECKS
from fxsim.research.doubtful_times import TIME_CHECKS, ZONES_APART
from fxsim.research.stitching import Stretch, fills_of

LIKELY_CASH_RATE = 0.05
UNEVEN_MONTHS = 0.1  # of a period's length


def unstated(plan: Plan, runs: Sequence[Sequence[Stretch]], survives: Survives) -> dict[str, str]:
    """Each key that must be stated, with a sentence on why and how. `runs` are the books and their baseline."""
    setup = runs[0][0].setup
    found = _costs(plan), _swap(plan, runs), _cash_rate(plan, survives), _stamps(plan, runs, survives)
    checks = _zones, *CARRY_CHECKS, check_dividends, *TIME_CHECKS, *DAY_CHECKS, *PRICE_CHECKS, *ENDING_CHECKS
    reasons: dict[str, str] = {}
    for key, reason in chain(
        *found, _own_tables(setup), _own_actions(setup), *(check(plan, setup, survives) for check in checks)
    ):
        reasons[key] = f"{reasons[key]} {reason}" if key in reasons else reason
    return reasons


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
    """A hedge of a currency pays the gap between two interest rates, as a pair does."""
    blueprint = plan.blueprint
    free = [each for each in blueprint.instruments if each.swap is None]
    hedged = {
        each.symbol for each in free if each.funded and each.hedged and each.currency != blueprint.currency
    }
    in_fx = {blueprint.symbols[i] for i, source in plan.traded_sources.items() if source.market.name == "fx"}
    pairs = hedged | {each.symbol for each in free if is_fx(each.symbol) or each.symbol in in_fx}
    if pairs and (held := sorted(pairs & {symbol for run in runs for symbol in _held_overnight(run)})):
        how = " The cost of a hedge is its `swap_long` and `swap_short`, with `funded = true`."
        yield (
            "swap",
            f"The book or its baseline holds {listed(held)} overnight with no swap. Give `swap_rates`, or "
            f"`swap_long` and `swap_short`, under [instruments]. They may be 0.{how if hedged & {*held} else ''}",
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
        if _may_be_early(series) and not survives(partial(_with_later_series, blueprint.series[name])):
            names.append(f"the series '{name}'")
    if names:
        yield (
            "stamp",
            f"With {listed(names)} one row later, the book would not pass. Give each its `stamp`: 'open' if a row "
            "uses prices from the period that begins at its stamp, or 'close' if it uses none after that instant. "
            "An indicator on bars that are stamped at their open is 'open'. "
            "A function in place of a table is checked for look-ahead instead.",
        )


def _zones(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Local times from further west than they are taken to be put each row hours before it was known."""
    names = [
        f"'{name}'"
        for name, series in plan.series.items()
        if series.day is None and series.reader.zone_assumed
        if not survives(
            partial(_with_later_series, setup.blueprint.series[name], lag=ZONES_APART), NEARLY_ALL
        )
    ]
    if names:
        yield (
            "timezone",
            f"The times of the series {listed(names)} give no zone, and if they are on a clock further west than "
            "was assumed, the book would not pass. Give each its `timezone`, such as 'UTC' or 'America/New_York'.",
        )


def _own_tables(setup: Setup) -> Found:
    """A table that a plugin holds itself has no times at which its rows become known, so nothing holds them back."""
    blueprint = setup.blueprint
    ready = [each.plugin for each in setup.simulation().plugins]  # `features` or `arrays` may load a table
    if not (plugins := [each for each in ready if is_users(type(each).__module__)]):
        return
    from fxsim.engine.functions.outside import TELLING_ROWS, table_in  # which imports pandas

    counts = np.zeros(len(blueprint.instruments), np.int64)
    for batch in setup.history():
        counts += np.bincount(batch.closes["instrument"], minlength=len(counts))
    longest = int(counts.max())  # a table may have lost the rows of its warm-up
    nearly = set(range(max(longest * 4 // 5, 4 * TELLING_ROWS), longest)) - {len(counts)}
    lengths = nearly.union(counts[counts >= TELLING_ROWS].tolist())
    for plugin in plugins:
        methods = {
            name: getattr(plugin, name) for name, _ in inspect.getmembers(type(plugin), inspect.isfunction)
        }
        if name := table_in(methods, lengths):
            yield (
                "series",
                f"{type(plugin).__name__} reads `{name}`, a table of its own in which it can see the future. Work it "
                "out in a feature or a function, or give it as a [[series]].",
            )


def _own_actions(setup: Setup) -> Found:
    """An episode's actions are a finished table, and a model that chose them may have been trained on these bars."""
    plugins: list[Any] = [*setup.blueprint.sleeves, *setup.blueprint.policies]
    if any(
        hasattr(each, "_algorithm") and each.actions is not None and np.ptp(each.actions, axis=0).any()
        for each in plugins
    ):
        yield (
            "model",
            "A learner replays a list of `actions`, which may have been chosen with hindsight. Give it the `model` "
            "instead, or neither, so that it is trained before each window.",
        )


def _unstamped(plugin: Any) -> dict[str, Table]:
    return {} if getattr(plugin, "stamp", None) in ("open", "close") else tables_of(plugin)


def _may_be_early(series: Series) -> bool:
    """Whether its stamps could mark the start of periods, though nothing says that they do not.

    Funding, quotes, depth and a series with a `lag` keep their own times unasked. But they too may have been resampled,
    if their stamps lie on a grid and each row is known within one step of it. Empty periods may have no row.
    """
    spec = series.spec
    if series.stamp_marks is None:
        return True
    if spec.stamp or spec.period or spec.release or spec.feed or series.reader.layout.format.series:
        return False
    if not len(gaps := np.diff(distinct(series.stamp))):
        return False
    usual = np.median(gaps)
    is_even = np.isclose(gaps, usual, rtol=UNEVEN_MONTHS).mean() > 0.5
    step = usual if is_even else np.gcd.reduce(gaps)
    is_grid = is_even or step >= MINUTE  # any stamps lie on the grid of their clock's last digit
    return bool(is_grid and np.median(series.time - series.stamp) < step)


def _with_later_tables(setup: Setup) -> Setup:
    def later(plugin: Any) -> Any:
        tables = _unstamped(plugin).items()
        return plugin._with(
            {name: Table(each.times[1:], each.symbols, each.values[:-1]) for name, each in tables}
        )

    return setup.but(**{kind: list(map(later, getattr(setup.blueprint, kind))) for kind in BASES})


def _with_later_series(slots: SeriesSlots, setup: Setup, lag: int = 0) -> Setup:
    return setup.on(partial(_later_rows, setup.history, slots, lag))


def _later_rows(history: History, slots: SeriesSlots, lag: int) -> Iterator[Batch]:
    """The batches, with each row of a series giving the value of the latest earlier row that is `lag` old."""
    earlier = defaultdict[int, deque[tuple[int, float]]](deque)  # each slot's times and values
    for batch in history():
        events = batch.market_events
        slot: I64 = events["slot"]
        values, kept = events["value"].copy(), np.ones(len(slot), bool)
        is_own = (events["kind"] == codes.SERIES) & (slot >= slots.first) & (slot < slots.first + slots.size)
        for row in np.flatnonzero(is_own):
            rows, now = earlier[slot[row]], events["time"][row]
            while len(rows) > 1 and rows[1][0] <= now - lag:
                rows.popleft()
            kept[row] = bool(rows) and rows[0][0] <= now - lag
            rows.append((now, values[row]))
            values[row] = rows[0][1]
        yield Batch(batch.closes, batch.opens, take(events | {"value": values}, np.flatnonzero(kept)))
