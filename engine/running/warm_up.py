"""When a config's sleeves have seen enough history to be judged."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import NEVER
from fxsim.engine.base.errors import TooLittleData
from fxsim.engine.loop import codes
from fxsim.engine.loop.state import SleeveState, State
from fxsim.engine.running.simulation import History, Simulation

Sign = Callable[[], bool]


def warm_instant(simulation: Simulation, history: History) -> int:
    """The last close of the first day by whose end every sleeve is warm.

    A sleeve is warm once it has had a bar and each of its features has had a value for some instrument. One
    without features may keep its own history, so it is warm when it first asks to trade, if it ever does.
    One that rebalances weekly or monthly must also have had its turn.
    """
    (needs, hopes), warm = _signs(simulation), NEVER
    for _ in _day_ends(simulation, history):
        left = len(needs) + len(hopes)
        needs, hopes = ({what: met for what, met in each.items() if not met()} for each in (needs, hopes))
        if len(needs) + len(hopes) < left:
            warm = simulation.state.clock.last_step
        if not needs and not hopes:
            break
    for what in needs:
        raise TooLittleData(f"{what}, so there is nothing to test. Give it more data, or shorter windows.")
    return warm


def is_warm_at(simulation: Simulation, history: History, close: int) -> bool:
    """A quicker test of one day's last close. If true, `warm_instant` is no later."""
    simulation.run_until(history, close)
    simulation.step(0)
    return all(met() for signs in _signs(simulation) for met in signs.values())


def first_invested(simulation: Simulation, history: History, until: int) -> int:
    """The run's start, or the first day's last close after it, by which the book has traded or has decided to.

    NEVER if there is none before `until`. Nothing later than that close is looked at.
    """
    simulation.run_until(history, simulation.blueprint.start)
    simulation.step(0)
    for _ in chain([None], _day_ends(simulation, history)):
        if simulation.last_step >= until:
            break
        if simulation.trading and _is_invested(simulation.state):
            return simulation.last_step
    return NEVER


def _is_invested(state: State) -> bool:
    return state.book.stats.turnover > 0.0 or any(
        sleeve.book_account.pending_quantity.any()
        or (sleeve.book_account.equity > 0.0 and sleeve.accepted[~np.isnan(sleeve.bars.close)].any())
        for sleeve in state.sleeves
    )


def _signs(simulation: Simulation) -> tuple[dict[str, Sign], dict[str, Sign]]:
    """Those that must come, and those that may never."""
    needs: dict[str, Sign] = {}
    hopes: dict[str, Sign] = {}
    for binding, sleeve in zip(simulation.assembly.sleeves, simulation.state.sleeves, strict=True):
        own: dict[str, Sign] = {f"{binding.who} never has a bar": partial(_has_value, sleeve.bars.close)}
        names = list(simulation.assembly.wiring.asked_by[binding.who])
        for name in names:
            values = getattr(binding.context, name)
            own[f"{binding.who} never has a value for its feature '{name}'"] = partial(_has_value, values)
        needs |= own
        if not names:
            hopes[binding.who] = own[binding.who] = partial(_has_traded, sleeve)
        if sleeve.schedule >= codes.EACH_WEEK:
            hopes[f"{binding.who} rebalances"] = _Rebalanced(sleeve, list(own.values()))
    return needs, hopes


class _Rebalanced:
    """Whether a sleeve has had a turn to trade since it was ready. It may rightly choose cash."""

    def __init__(self, sleeve: SleeveState, ready: list[Sign]) -> None:
        self._sleeve, self._waiting = sleeve, ready
        self._period: int | None = None

    def __call__(self) -> bool:
        self._waiting = [met for met in self._waiting if not met()]
        if self._waiting:
            return False
        if self._period is None:
            self._period = self._sleeve.period
        return bool(self._sleeve.accepted.any()) or self._sleeve.period != self._period


def _has_value(values: F64) -> bool:
    """Where an instrument has a row of values, it takes them all."""
    missing = np.isnan(values)
    return not (missing if values.ndim == 1 else missing.reshape(len(values), -1).any(axis=1)).all()


def _has_traded(sleeve: SleeveState) -> bool:
    return bool(
        sleeve.target.any() or sleeve.record_account.order_controlled.any() or sleeve.orders.placed.any()
    )


def _day_ends(simulation: Simulation, history: History) -> Iterator[None]:
    """Pause after the decisions that end each of the book's days, and at the end of the data."""
    control, clock = simulation.state.control, simulation.state.clock
    control.pause_each_day = True
    for batch in history():
        simulation.feed(batch)
        simulation.step(NEVER)
        while clock.deciding:
            simulation.step(0)
            yield
            simulation.step(NEVER)
    yield
