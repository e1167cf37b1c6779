"""Running test windows one after another as one book."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fxsim.config.config import Config, as_tables
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.loop import events
from fxsim.engine.plugins.binding import Snapshot
from fxsim.engine.running.handover import hand_over, record_levels, standing_by, work_done
from fxsim.engine.running.simulation import Simulation
from fxsim.parallel.event_columns import EventColumns
from fxsim.parallel.run_cache import Changes, RunCache, Setup, frozen
from fxsim.parallel.workers import run_through

WORK_WORTH_SNAPSHOTS = 200_000  # steps times positions; less is quicker run again


class Leg(NamedTuple):
    """The changes to the config that decide from one close on."""

    close: int
    changes: Changes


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


def stitch(run_cache: RunCache, legs: Sequence[Leg], with_steps: bool = False) -> Stitched:
    """Trade from the first leg's close, and hand the book over wherever the next leg differs."""
    legs = list({leg.close: leg for leg in legs}.values())  # a window without bars gives way to the next
    event_columns, config = _new_columns(with_steps), run_cache.configured(legs[0].changes)
    setup = run_cache.setup(legs[0].changes).but(start=legs[0].close)
    simulation, successors = event_columns.listen(setup.simulation()), _Successors(legs)
    for leg in legs[1:]:
        following = run_cache.configured(leg.changes)
        sleeves, policies = (_differing(config, following, kind) for kind in ("sleeves", "policies"))
        if not sleeves and not policies:
            continue
        simulation.run_until(setup.history, leg.close)
        if simulation.ruined:
            break
        config, setup = following, run_cache.setup(leg.changes).but(start=leg.close)
        successor = successors.warmed(setup, leg, work_done(simulation))
        if policies and set(levels := record_levels(simulation, successor)) != {1.0}:
            successor = standing_by(setup.simulation(), levels)
            successor.run_until(setup.history, leg.close)
        hand_over(simulation, event_columns.listen(successor), sleeves, policies)
        simulation = successor
    return _finish(simulation, setup, event_columns)


def run_whole(setup: Setup) -> Stitched:
    event_columns = _new_columns(False)
    return _finish(event_columns.listen(setup.simulation()), setup, event_columns)


class _Successors:
    """Simulations that are warmed on the history without trading.

    A choice that comes back goes on from where it was left, if a snapshot holds all of its state.
    """

    def __init__(self, legs: Sequence[Leg]) -> None:
        self._last_use = {frozen(leg.changes): leg.close for leg in legs}
        self._kept: dict[object, tuple[Snapshot, Snapshot]] = {}  # when new, and when last warm

    def warmed(self, setup: Setup, leg: Leg, work: int) -> Simulation:
        simulation, key = standing_by(setup.simulation()), frozen(leg.changes)
        returns = self._last_use[key] > leg.close
        if simulation.needs_python or work < WORK_WORTH_SNAPSHOTS or not (returns or key in self._kept):
            simulation.run_until(setup.history, leg.close)
            return simulation
        new, kept = simulation.snapshot(), self._kept.pop(key, None)
        # A plugin that takes note of when trading starts is another in each window.
        if kept and _as_bytes(kept[0]) == _as_bytes(new):
            simulation.restore(kept[1])
        simulation.run_until(setup.history, leg.close)
        if returns and not simulation.ruined:
            self._kept[key] = new, simulation.snapshot()
        return simulation


def _as_bytes(snapshot: Snapshot) -> dict[str, bytes]:
    return {name: array.tobytes() for name, array in snapshot.items()}


def _differing(config: Config, other: Config, kind: str) -> list[int]:
    pairs = zip(*(map(frozen, as_tables(getattr(each, kind))) for each in (config, other)), strict=True)
    return [k for k, (before, after) in enumerate(pairs) if before != after]


def _new_columns(with_steps: bool) -> EventColumns:
    return EventColumns(events.Day, events.SleeveDay, events.Flow, *([events.Equity] if with_steps else []))


def _finish(simulation: Simulation, setup: Setup, event_columns: EventColumns) -> Stitched:
    run_through(simulation, setup.history)
    simulation.finish()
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
