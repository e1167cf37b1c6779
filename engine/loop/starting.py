"""The start of trading after any warm-up, and sending a sleeve from what it holds to what it wants."""

from fxsim.engine.loop.benchmark import benchmark_value
from fxsim.engine.loop.calendar import is_book_bar
from fxsim.engine.loop.ledger import forget_entry, revalue, transfer
from fxsim.engine.loop.order_table import END
from fxsim.engine.loop.quantities import nearest_lot
from fxsim.engine.loop.running_stats import restart
from fxsim.engine.loop.state import AccountGroup, AccountState, ClockState, SleeveState, State
from fxsim.engine.loop.targets import rebalance
from fxsim.engine.native.intrinsics import run_stage


def starts_now(state: State, clock: ClockState) -> bool:
    return not clock.trading and clock.sleeves_ran and clock.now >= clock.start and is_book_bar(state)


def start_trading(state: State, clock: ClockState) -> None:
    """Fund the sleeves. Their records start again from cash, as the book does, and both go to the targets."""
    if state.stages.accrue:
        run_stage(state.stages.accrue, state, clock)
    clock.trading = state.book.is_live = True
    clock.first_step = clock.now
    clock.first_day = clock.day
    book, cash_index = state.book, state.carry.cash_index
    for sleeve in state.sleeves:
        _keep_level(state, sleeve)
        note_goals(state, sleeve, sleeve.stats.initial)
        sleeve.ruined = False
        restart(sleeve.stats, sleeve.stats.initial, cash_index)
        if not state.lone:
            _clear(sleeve.record_group)
            transfer(sleeve.record_group, sleeve.record_account, sleeve.stats.initial)
    _clear(book)
    restart(book.stats, book.equity, cash_index)
    state.benchmark.marked = benchmark_value(state.benchmark, state.market)
    state.benchmark.marked_at = state.clock.now
    for sleeve in state.sleeves:
        account = sleeve.book_account
        transfer(book, account, state.allocator.allocation[account.sleeve] * book.equity)
        go_to_goals(state, sleeve)
    state.orders_changed |= state.resting


def _keep_level(state: State, sleeve: SleeveState) -> None:
    """Policies must see no jump in a record as it is set back to its capital."""
    equity = revalue(sleeve.record_account, state.market)
    last_shown = state.allocator.days.close[sleeve.record_account.sleeve]
    if equity > 0.0:
        sleeve.level *= equity / sleeve.stats.initial
    elif last_shown > 0.0:
        sleeve.level = last_shown * state.carry.cash_index / sleeve.stats.initial


def _clear(group: AccountGroup) -> None:
    """Leave the group with its starting cash in reserve, and nothing else."""
    group.equity = group.reserve = group.stats.initial
    for i in range(len(group.taken)):
        group.taken[i] = 0.0
    for c in range(len(group.day_turnover)):
        group.day_turnover[c] = 0.0
    for account in group.accounts:
        account.cash = account.equity = account.funded = account.costs = account.carry = 0.0
        account.frozen = False
        for c in range(len(account.loans)):
            account.loans[c] = 0.0
        for j in range(len(account.position)):
            account.position[j] = account.pending_quantity[j] = account.closed_dead[j] = 0.0
            forget_entry(account, j)


def note_goals(state: State, sleeve: SleeveState, capital: float) -> None:
    """Note the positions that the sleeve's orders have built, before its record is given another capital.

    A sleeve that sizes from its equity has them, and its open orders, scaled to that capital.
    """
    record, orders = sleeve.record_account, sleeve.orders
    equity = revalue(record, state.market)
    growth = capital / equity if equity > 0.0 and not record.frozen else 0.0
    scale = growth if sleeve.sizes_from_equity else 1.0
    for j in range(len(record.position)):
        lot = state.market.lot[record.instrument[j]] if scale != 1.0 else 0.0
        quantity = record.position[j] + record.pending_quantity[j] if record.order_controlled[j] else 0.0
        sleeve.goal[j] = nearest_lot(quantity * scale, lot)
        sleeve.kept_quantities |= quantity != 0.0 and abs(scale - growth) > 0.05
        k = orders.first[j]
        while k != END and scale != 1.0:
            order = orders.table[k]
            order["live"] &= scale > 0.0
            order["guarded"] *= abs(sleeve.goal[j] / quantity) if quantity != 0.0 else scale
            order["quantity"] *= scale
            k = order["next"]


def go_to_goals(state: State, sleeve: SleeveState) -> None:
    """Send the record and the book's account to the sleeve's weights, and to the positions in `sleeve.goal`."""
    record, account = sleeve.record_account, sleeve.book_account
    if account.frozen:
        return
    if len(state.allocator.policies):
        sleeve.scale = max(account.equity, 0.0) / record.equity
    rebalance(state, sleeve)
    for j in range(len(record.position)):
        if record.order_controlled[j]:
            lot = state.market.lot[record.instrument[j]] if sleeve.scale != 1.0 else 0.0
            _go_to(state, record, j, sleeve.goal[j])
            _go_to(state, account, j, nearest_lot(sleeve.goal[j] * sleeve.scale, lot))


def _go_to(state: State, account: AccountState, j: int, position: float) -> None:
    account.rebalance_pending[j] = account.copies_record[j] = False
    account.pending_quantity[j] = position - account.position[j]
    state.market.waiting[account.instrument[j]] |= account.pending_quantity[j] != 0.0
