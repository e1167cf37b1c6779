"""What the book's net positions are worth: its leverage, and its holdings at the end of each day."""

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.netting import net_positions
from fxsim.engine.loop.state import State
from fxsim.engine.native.intrinsics import prefetch


def follow_leverage(state: State, equity: float) -> None:
    if state.sheet.nets:
        net_positions(state, state.book, False)
        gross = _gross_value(state.sheet.held, state.market.unit_value)
    else:
        gross = _gross_value(state.book.accounts[0].position, state.market.unit_value)
    if equity > 0.0:
        state.risk.max_leverage = max(state.risk.max_leverage, gross / equity)


def _gross_value(held: F64, unit_value: F64) -> float:
    """Four sums at once, or each addition would wait for the last."""
    first = second = third = fourth = 0.0
    in_fours = len(held) & ~3
    for i in range(0, in_fours, 4):
        first += abs(held[i] * unit_value[i])
        second += abs(held[i + 1] * unit_value[i + 1])
        third += abs(held[i + 2] * unit_value[i + 2])
        fourth += abs(held[i + 3] * unit_value[i + 3])
    for i in range(in_fours, len(held)):
        first += abs(held[i] * unit_value[i])
    return (first + second) + (third + fourth)


def mark_holdings(state: State) -> None:
    follow_leverage(state, state.book.equity)
    if state.logs.holding.on:
        _log_holdings(state, state.sheet.held if state.sheet.nets else state.book.accounts[0].position)


def _log_holdings(state: State, held: F64) -> None:
    log = state.logs.holding
    first = claim(state, log, 1) * len(held)
    for i in range(len(held)):
        log.value[first + i] = held[i] * state.market.unit_value[i]
    for ahead in range(first + len(held), first + 2 * len(held), 8):
        prefetch(log.value, ahead)
