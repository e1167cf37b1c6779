"""Running test windows one after another as one book."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fxsim.config.config import Config, as_tables
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.loop import events
from fxsim.engine.plugins.binding import Snapshot
from fxsim.engine.running.handover import hand_over, record_levels, standing_by, work_done
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.running.warm_up import first_invested
from fxsim.parallel.event_columns import EventColumns
from fxsim.parallel.run_cache import Changes, RunCache, Setup, frozen
from fxsim.parallel.workers import run_through

WORK_WORTH_SNAPSHOTS = 200_000  # steps times positions; less is quicker run again


class Leg(NamedTuple):
    """The changes to the config that decide from one close on."""

    close: int
    changes: Changes


class Stretch(NamedTuple):
    """A leg that is ready to run, with the positions of the plugins that differ from the stretch before."""

    setup: Setup
    choice: object = None  # equal for equal changes
    sleeves: Sequence[int] = ()
    policies: Sequence[int] = ()

    @property
    def close(self) -> int:
        return self.setup.blueprint.start


@dataclass(frozen=True)
class Stitched:
    """A book over the test span. Its days stop early if it is ruined."""

    summary: dict[str, Any]
    time: I64
    returns: F64
    gross_returns: F64  # with the day's costs given back
    cash_returns: F64
    step_returns: F64 | None


def last_closes(setup: Setup, instants: Sequence[int]) -> list[int]:
    """For each instant, the latest close on the book's calendar at or before it."""
    found, calendar = np.full(len(instants), LONG_AGO), setup.blueprint.calendar
    for batch in setup.history():
        times = batch.closes["time"]
        if len(calendar) < len(setup.blueprint.instruments):
            times = times[np.isin(batch.closes["instrument"], calendar)]
        places = times.searchsorted(instants, "right")
        found[places > 0] = times[places[places > 0] - 1]
    return [int(each) for each in found]


def stretches_of(run_cache: RunCache, legs: Sequence[Leg]) -> list[Stretch]:
    """One for the first leg, and for each that differs from the leg before."""
    legs = list({leg.close: leg for leg in legs}.values())  # a window without bars gives way to the next
    stretches, config = list[Stretch](), run_cache.configured(legs[0].changes)
    for leg in legs:
        following = run_cache.configured(leg.changes) if stretches else config
        sleeves, policies = (_differing(config, following, kind) for kind in ("sleeves", "policies"))
        if sleeves or policies or not stretches:
            setup = run_cache.setup(leg.changes).but(start=leg.close)
            stretches.append(Stretch(setup, frozen(leg.changes), sleeves, policies))
        config = following
    return stretches


def first_position(run: Sequence[Stretch]) -> int:
    """The close by which the book first has a position or is about to, or NEVER."""
    for stretch, until in zip(run, [*(each.close for each in run[1:]), NEVER], strict=True):
        if (close := first_invested(stretch.setup.simulation(), stretch.setup.history, until)) < NEVER:
            return close
    return NEVER


def stitch(run_cache: RunCache, legs: Sequence[Leg], with_steps: bool = False) -> Stitched:
    return run_stretches(stretches_of(run_cache, legs), with_steps)


def run_whole(setup: Setup) -> Stitched:
    return run_stretches([Stretch(setup)])


def run_stretches(run: Sequence[Stretch], with_steps: bool = False) -> Stitched:
    columns = EventColumns(
        events.Day, events.SleeveDay, events.Flow, *([events.Equity] if with_steps else [])
    )
    return _figures(*trade(run, columns.listen(run[0].setup.simulation()), columns.listen), columns)


def daily_returns(run_cache: RunCache, run: Sequence[Stretch], role: int) -> tuple[F64, F64]:
    """Only the book's returns and cash's. The simulation that last had this `role` is used again."""
    simulation, columns = run_cache.built(run[0].setup, role)
    trade(run, simulation, columns.listen)
    return columns.column(events.Day, "book_return"), columns.column(events.Day, "cash_return")


def fills_of(run: Sequence[Stretch]) -> tuple[dict[str, tuple[I64, F64]], int]:
    """The times and quantities of each symbol's fills, and the run's last instant."""
    columns = EventColumns(events.Fill)
    simulation, _ = trade(run, columns.listen(run[0].setup.simulation()), columns.listen)
    times, quantities = (columns.column(events.Fill, name) for name in ("time", "quantity"))
    symbols = np.array(columns.texts(events.Fill, "symbol"))
    fills = {each: (times[symbols == each], quantities[symbols == each]) for each in set(symbols.tolist())}
    return fills, simulation.last_step


def holdings_of(run: Sequence[Stretch]) -> Counter[str]:
    """The worth of each symbol's position, long or short, added up over the days."""
    columns = EventColumns(events.Holding)
    trade(run, columns.listen(run[0].setup.simulation()), columns.listen)
    symbols, rows = np.unique(np.array(columns.texts(events.Holding, "symbol"), str), return_inverse=True)
    totals = np.bincount(rows, np.abs(columns.column(events.Holding, "value")))
    return Counter(dict(zip(symbols.tolist(), totals.tolist(), strict=True)))


def trade(
    run: Sequence[Stretch], simulation: Simulation, listen: Callable[[Simulation], Simulation]
) -> tuple[Simulation, Setup]:
    """Run to the end, handing the book over at each stretch. Returns the last simulation, and its set-up."""
    setup, successors = run[0].setup, _Successors(run)
    for stretch in run[1:]:
        simulation.run_until(setup.history, stretch.close)
        if simulation.ruined:
            break
        setup = stretch.setup
        successor = successors.warmed(stretch, work_done(simulation))
        if stretch.policies and set(levels := record_levels(simulation, successor)) != {1.0}:
            successor = standing_by(setup.simulation(), levels)
            successor.run_until(setup.history, stretch.close)
        hand_over(simulation, listen(successor), stretch.sleeves, stretch.policies)
        simulation = successor
    run_through(simulation, setup.history)
    simulation.finish()
    return simulation, setup


class _Successors:
    """Simulations that are warmed on the history without trading.

    A choice that comes back goes on from where it was left, if a snapshot holds all of its state.
    """

    def __init__(self, run: Sequence[Stretch]) -> None:
        self._last_use = {stretch.choice: stretch.close for stretch in run}
        self._kept: dict[object, tuple[Snapshot, Snapshot]] = {}  # when new, and when last warm

    def warmed(self, stretch: Stretch, work: int) -> Simulation:
        setup, key = stretch.setup, stretch.choice
        simulation, returns = standing_by(setup.simulation()), self._last_use[key] > stretch.close
        if simulation.needs_python or work < WORK_WORTH_SNAPSHOTS or not (returns or key in self._kept):
            simulation.run_until(setup.history, stretch.close)
            return simulation
        new, kept = simulation.snapshot(), self._kept.pop(key, None)
        # A plugin that takes note of when trading starts is another in each window.
        if kept and _as_bytes(kept[0]) == _as_bytes(new):
            simulation.restore(kept[1])
        simulation.run_until(setup.history, stretch.close)
        if returns and not simulation.ruined:
            self._kept[key] = new, simulation.snapshot()
        return simulation


def _as_bytes(snapshot: Snapshot) -> dict[str, bytes]:
    return {name: array.tobytes() for name, array in snapshot.items()}


def _differing(config: Config, other: Config, kind: str) -> list[int]:
    if config is other:  # as in every window of a book with nothing to fit
        return []
    pairs = zip(*(map(frozen, as_tables(getattr(each, kind))) for each in (config, other)), strict=True)
    return [k for k, (before, after) in enumerate(pairs) if before != after]


def _figures(simulation: Simulation, setup: Setup, event_columns: EventColumns) -> Stitched:
    column = event_columns.column
    cash = setup.blueprint.cash
    time = column(events.Day, "time")
    pnl = column(events.SleeveDay, "pnl").reshape(len(time), len(setup.blueprint.sleeves)).sum(axis=1)
    flows = np.append(0.0, column(events.Flow, "amount").cumsum())
    before_costs = pnl + flows[column(events.Flow, "time").searchsorted(time, "right")]
    steps = np.append(cash, column(events.Equity, "equity")) if events.Equity in event_columns else None
    return Stitched(
        summary=setup.summary(simulation),
        time=time,
        returns=column(events.Day, "book_return"),
        gross_returns=np.diff(before_costs, prepend=0.0) / np.append(cash, column(events.Day, "equity"))[:-1],
        cash_returns=column(events.Day, "cash_return"),
        step_returns=None if steps is None else steps[1:] / steps[:-1] - 1.0,
    )
