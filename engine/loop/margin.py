"""Closing out a book whose equity falls to a fraction of its margin, and halting one past its limits."""

from fxsim.engine.loop.codes import DRAWDOWN_LIMIT, EXPOSURE_LIMIT, IN_RANGE
from fxsim.engine.loop.ledger import net_positions, revalue_group
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import convert, has_range
from fxsim.engine.loop.restrictions import margin_needed
from fxsim.engine.loop.state import ClockState, SleeveState, State
from fxsim.engine.loop.targets import flatten, freeze
from fxsim.engine.native.intrinsics import run_stage

HALVINGS = 52


def watch_margin(state: State, clock: ClockState) -> None:
    net_positions(state.book, True)  # with what is owed, so that a close-out under way is not repeated
    if clock.moment == IN_RANGE:
        _walk_bars(state, clock)
    elif _breached(state):
        _close_out(state, clock)


def _breached(state: State) -> bool:
    needed = margin_needed(state)
    return needed > 0.0 and revalue_group(state.book, state.market) <= state.risk.close_out * needed


def _walk_bars(state: State, clock: ClockState) -> None:
    """Find where, on a straight path from the opens, the margin gave out.

    The path of a lone position ends at its worst price. Several end at their closes, because their
    worst prices did not come together. While an order fills inside a bar, the path ends at its price.
    """
    market, held, far, end = state.market, state.book.scratch, state.risk.far, state.risk.end
    positions = 0
    for i in range(len(far)):
        far[i] = end[i] = market.mark[i]
        positions += held[i] != 0.0
    for i in range(len(far)):
        if positions == 1 and held[i] != 0.0 and has_range(market, i) and state.offer.only_sleeve < 0:
            far[i] = market.bars.low[i] if held[i] > 0.0 else market.bars.high[i]
    if _breached_at(state, 1.0) and not _breached_at(state, 0.0):
        safe, breached = 0.0, 1.0
        for _ in range(HALVINGS):
            middle = (safe + breached) / 2
            safe, breached = (safe, middle) if _breached_at(state, middle) else (middle, breached)
        _breached_at(state, breached)
        for i in range(len(far)):
            market.offered[i] = has_range(market, i)
        _close_out(state, clock)
    for i in range(len(far)):
        market.mark[i], market.unit_value[i], market.offered[i] = end[i], end[i] * market.worth[i], False
    convert(market)


def _breached_at(state: State, progress: float) -> bool:
    market = state.market
    for i in range(len(market.mark)):
        if has_range(market, i):
            market.mark[i] = market.bars.open[i] + progress * (state.risk.far[i] - market.bars.open[i])
            market.unit_value[i] = market.mark[i] * market.worth[i]
    convert(market)
    return _breached(state)


def _close_out(state: State, clock: ClockState) -> None:
    """The records close too, so that no sleeve believes in a position that the book has lost."""
    state.risk.close_outs += 1
    log = state.logs.close_out
    if log.on:
        row = claim(state, log, 1)
        log.equity[row] = state.book.equity
        log.margin[row] = margin_needed(state)
    for sleeve in state.sleeves:
        _cancel_orders(sleeve)
        flatten(sleeve.record_account, state.market)
        flatten(sleeve.book_account, state.market)
    filling, state.offer.only_sleeve = state.offer.only_sleeve, -1
    run_stage(state.stages.trade, state, clock)
    state.offer.only_sleeve = filling


def _cancel_orders(sleeve: SleeveState) -> None:
    orders = sleeve.orders
    for k in range(orders.count):
        orders.table[k]["quantity"] = 0.0
    for j in range(len(sleeve.target)):
        orders.next_brackets[j]["live"] = orders.brackets[j]["live"] = 0
        sleeve.record_account.order_controlled[j] = True


def watch_limits(state: State, clock: ClockState) -> None:
    book, risk = state.book, state.risk
    if risk.halted_by >= 0:
        return
    net_positions(book, False)
    exposure = 0.0
    for i in range(len(book.scratch)):
        exposure += abs(book.scratch[i]) * state.market.unit_value[i] / book.equity
    if book.stats.max_drawdown >= risk.max_drawdown:
        risk.halted_by, value = DRAWDOWN_LIMIT, book.stats.max_drawdown
    elif exposure > risk.max_exposure * (1.0 + 1e-9):
        risk.halted_by, value = EXPOSURE_LIMIT, exposure
    else:
        return
    risk.halted_at = clock.now
    log = state.logs.halt
    if log.on:
        row = claim(state, log, 1)
        log.limit[row] = risk.halted_by
        log.value[row] = value
    for account in book.accounts:
        freeze(account, state.market)
