"""Appending events. Each log has room past its capacity for all that one instant can add."""

from fxsim.engine.loop.event_logs import Generated as Log
from fxsim.engine.loop.state import State
from fxsim.engine.native.intrinsics import rarely


def claim(state: State, log: Log, count: int) -> int:
    """Take `count` rows of a log that is on, and return the first. The caller fills in all but the time."""
    first: int = log.count
    log.count = first + count
    for k in range(count):
        log.time[first + k] = state.clock.now
    if rarely(first + count > log.capacity):
        state.clock.stop = True
    if rarely(state.logs.ordered):
        for k in range(count):
            log.serial[first + k] = state.logs.serial + k
        state.logs.serial += count
    return first


def refuse(state: State, instrument: int, sleeve: int, reason: int, quantity: float, order: int) -> None:
    """Count and log a trade that is not carried out. The warm-up's are left out."""
    if not state.clock.trading:
        return
    state.risk.refusals[reason] += 1
    log = state.logs.refusal
    if log.on:
        row = claim(state, log, 1)
        log.sleeve[row] = sleeve
        log.symbol[row] = instrument
        log.reason[row] = reason
        log.quantity[row] = quantity
        log.id[row] = order
