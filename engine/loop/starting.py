"""The start of trading, after any warm-up."""

from fxsim.engine.loop.calendar import is_book_bar
from fxsim.engine.loop.ledger import revalue, settle, transfer
from fxsim.engine.loop.quantities import nearest_lot, trades_in_lots
from fxsim.engine.loop.running_stats import restart
from fxsim.engine.loop.state import ClockState, MarketState, SleeveState, State
from fxsim.engine.loop.targets import rebalance
from fxsim.engine.native.intrinsics import run_stage


def starts_now(state: State, clock: ClockState) -> bool:
    return not clock.trading and clock.sleeves_ran and clock.now >= clock.start and is_book_bar(state)


def start_trading(state: State, clock: ClockState) -> None:
    """Fund the sleeves. Their records start again from the targets, so that no drift is inherited."""
    if state.stages.accrue:
        run_stage(state.stages.accrue, state, clock)
    clock.trading, clock.first_step, clock.first_day = True, clock.now, clock.day
    book, cash_index = state.book, state.carry.cash_index
    restart(book.stats, book.equity, cash_index)
    for sleeve in state.sleeves:
        record, share = sleeve.record_account, sleeve.book_account
        transfer(book, share, state.allocator.allocation[share.sleeve] * book.equity)
        rebase(state, sleeve, sleeve.record_group.stats.initial)
        restart(sleeve.record_group.stats, record.equity, cash_index)
        go_to_targets(state, sleeve)


def go_to_targets(state: State, sleeve: SleeveState) -> None:
    """From what the share holds to the sleeve's weights, or to the quantities that its orders built."""
    record, share = sleeve.record_account, sleeve.book_account
    if share.frozen:
        return
    if len(state.allocator.policies):
        sleeve.scale = max(share.equity, 0.0) / record.equity
    rebalance(state, sleeve)
    for j in range(len(record.position)):
        if record.order_controlled[j]:
            i, goal = record.instrument[j], (record.position[j] + record.pending_quantity[j]) * sleeve.scale
            share.rebalance_pending[j] = share.copies_record[j] = False
            share.pending_quantity[j] = nearest_lot(goal, state.market.lot[i]) - share.position[j]
            state.market.waiting[i] |= share.pending_quantity[j] != 0.0


def rebase(state: State, sleeve: SleeveState, capital: float) -> None:
    """Make the record worth `capital`, so that orders sized from it fit the book whatever the warm-up earned.

    Its weights stay as they are, except that orders keep their quantities unless the sleeve sizes them from equity.
    """
    record, market = sleeve.record_account, state.market
    equity = revalue(record, market)
    if equity == capital:
        return
    growth = capital / equity if equity > 0.0 else 0.0
    if growth:
        sleeve.level /= growth  # policies see no jump
    elif state.allocator.days.close[record.sleeve] > 0.0:
        sleeve.level = state.allocator.days.close[record.sleeve] * state.carry.cash_index / capital
    for j in range(len(record.position)):
        scale = growth if sleeve.sizes_from_equity or not record.order_controlled[j] or record.frozen else 1.0
        sleeve.kept_quantities |= record.position[j] != 0.0 and abs(scale - growth) > 0.05
        lot = (
            market.lot[record.instrument[j]]
            if record.order_controlled[j] or trades_in_lots(state, False)
            else 0.0
        )
        record.trade[j], record.position[j] = nearest_lot(record.position[j] * scale, lot), 0.0
        record.pending_quantity[j] = nearest_lot(record.pending_quantity[j] * scale, lot)
    if sleeve.sizes_from_equity:
        _scale_orders(sleeve, market, growth)
    for c in range(len(record.cash)):
        record.cash[c] = 0.0 if c else capital
    settle(record, market)
    record.equity, record.frozen, sleeve.book_account.frozen = capital, False, False


def _scale_orders(sleeve: SleeveState, market: MarketState, growth: float) -> None:
    for k in range(sleeve.orders.count):
        order = sleeve.orders.table[k]
        order["quantity"] = nearest_lot(
            order["quantity"] * growth, market.lot[sleeve.record_account.instrument[order["j"]]]
        )
