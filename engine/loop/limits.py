"""Halting a book that has passed its drawdown or exposure limit."""

from fxsim.engine.loop.codes import DRAWDOWN_LIMIT, EXPOSURE_LIMIT
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.netting import net_positions
from fxsim.engine.loop.state import ClockState, State
from fxsim.engine.loop.targets import freeze


def watch_limits(state: State, clock: ClockState) -> None:
    book, risk = state.book, state.risk
    if risk.halted_by >= 0:
        return
    net_positions(state, book, False)
    exposure = 0.0
    for i in range(len(state.sheet.held)):
        exposure += abs(state.sheet.held[i] * state.market.unit_value[i]) / book.equity
    if book.stats.max_drawdown >= risk.max_drawdown:
        risk.halted_by = DRAWDOWN_LIMIT
    elif exposure > risk.max_exposure * (1.0 + 1e-9):
        risk.halted_by = EXPOSURE_LIMIT
    else:
        return
    risk.halted_at = clock.now
    log = state.logs.halt
    if log.on:
        row = claim(state, log, 1)
        log.limit[row] = risk.halted_by
        log.value[row] = book.stats.max_drawdown if risk.halted_by == DRAWDOWN_LIMIT else exposure
    for account in book.accounts:
        freeze(account, state.market)
