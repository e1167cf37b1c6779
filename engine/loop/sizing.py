"""Sizing the trades that were waiting for the prices now on offer, and handing them to `execution`."""

from fxsim.engine.loop.calls import fail
from fxsim.engine.loop.codes import AT_DECISION, BELOW_LOT, DELISTED, NO_CONVERSION, PRICE_NOT_POSITIVE
from fxsim.engine.loop.ledger import capital_of, revalue_group
from fxsim.engine.loop.logs import refuse
from fxsim.engine.loop.quantities import DUST, closes, nearest_lot, trades_in_lots, whole_lots
from fxsim.engine.loop.state import AccountState, ClockState, SleeveState, State
from fxsim.engine.native.intrinsics import rarely, run_stage


def trade(state: State, clock: ClockState) -> None:
    """Trade in the instruments that are offered, and wherever an order is filling."""
    market, stages = state.market, state.stages
    if stages.accrue and clock.moment != AT_DECISION:
        run_stage(stages.accrue, state, clock)
    is_blocked = _take_offer(state)
    revalue_group(state.book, market)
    if not state.lone:
        for sleeve in state.sleeves:
            revalue_group(sleeve.record_group, market)
        if stages.copy_records:
            run_stage(stages.copy_records, state, clock)
    book_trades = False
    for sleeve in state.sleeves:
        if sleeve.narrow:
            for j in range(len(sleeve.target)):
                sleeve.offer.unit_value[j] = state.offer.unit_value[sleeve.book_account.instrument[j]]
        book_trades |= _size(state, sleeve, sleeve.book_account, is_blocked, True)
        if not state.lone:
            _size(state, sleeve, sleeve.record_account, is_blocked, False)
    if rarely(clock.moment == AT_DECISION):
        for sleeve in state.sleeves:
            _leave_pending(state, sleeve.record_account)
            _leave_pending(state, sleeve.book_account)
        return
    if book_trades and stages.refuse_past_margin and clock.trading:
        run_stage(stages.refuse_past_margin, state, clock)
    for sleeve in state.sleeves:
        if not state.lone and sleeve.record_account.trades and not clock.fault:
            run_stage(stages.execute, state, sleeve.record_group)
    if book_trades and not clock.fault:
        run_stage(stages.execute, state, state.book)


def _take_offer(state: State) -> bool:
    """Note the value of a unit of each offered instrument. Returns whether any cannot be traded by weight."""
    market, is_blocked = state.market, False
    for i in range(len(market.unit_value)):
        offered, unit_value = market.offered[i], market.unit_value[i]
        is_usable = (not market.delisted[i]) & (unit_value > 0.0)
        state.offer.unit_value[i] = unit_value if offered & is_usable else 0.0
        is_blocked |= offered & (not is_usable)
        market.waiting[i] &= not offered
    return is_blocked


def _leave_pending(state: State, account: AccountState) -> None:
    """Keep the quantities that have just been sized for the next prices."""
    for j in range(len(account.wanted)):
        account.pending_quantity[j] += account.wanted[j]
        state.market.waiting[account.instrument[j]] |= account.wanted[j] != 0.0
        account.wanted[j] = 0.0


def _size(state: State, sleeve: SleeveState, account: AccountState, is_blocked: bool, in_book: bool) -> bool:
    """Fill in `account.wanted`, and return whether there is anything to trade."""
    has_more = _size_weights(state, sleeve, account, in_book)
    if rarely(has_more | is_blocked | state.filling | account.frozen | trades_in_lots(state, in_book)):
        _size_the_rest(state, sleeve, account, in_book)
    trades = False
    for j in range(len(account.wanted)):
        account.trade[j] = wanted = account.wanted[j]
        trades |= wanted != 0.0
    account.trades = trades
    return trades


def _dust(state: State, account: AccountState, in_book: bool) -> float:
    return DUST * (state.book.equity if in_book else capital_of(account))


def _size_weights(state: State, sleeve: SleeveState, account: AccountState, in_book: bool) -> bool:
    """Size the trades that take positions to their weights. Returns whether others wait for these prices."""
    capital = capital_of(account)
    is_paused = in_book and state.allocator.paused[account.sleeve]
    dust = _dust(state, account, in_book)
    buffer = sleeve.buffer * capital * (1.0 - 1e-9)
    has_more = False
    for j in range(len(account.position)):
        unit_value = sleeve.offer.unit_value[j]
        held = account.position[j]
        is_due = account.rebalance_pending[j]
        value = capital * account.weight[j]
        resizes = is_due & (not is_paused) & (unit_value != 0.0)
        distance = abs(value - held * unit_value)
        is_in_buffer = (distance < buffer) & (not account.order_controlled[j])  # a policy copies orders whole
        is_near = ((distance <= dust) & (value != 0.0)) | is_in_buffer
        change = value / unit_value - held
        account.wanted[j] = change if resizes & (not is_near) else 0.0
        account.resize[j] = resizes
        account.rebalance_pending[j] = is_due != resizes
        has_more |= (unit_value != 0.0) & ((is_due != resizes) | (account.pending_quantity[j] != 0.0))
    return has_more


def _size_the_rest(state: State, sleeve: SleeveState, account: AccountState, in_book: bool) -> None:
    """Lots, quantities that are pending, and what cannot be traded now."""
    market = state.market
    for j in range(len(account.position)):
        i = account.instrument[j]
        has_work = account.resize[j] or account.rebalance_pending[j] or account.pending_quantity[j] != 0.0
        if not (has_work and (market.offered[i] or sleeve.filling[j])):
            continue
        if market.delisted[i] or market.worth[i] == 0.0:
            _cannot_trade(state, account, j, in_book)
        else:
            if market.unit_value[i] <= 0.0 and market.offered[i] and account.rebalance_pending[j]:
                _size_without_weight(state, account, j, in_book)
            elif account.wanted[j] != 0.0 and market.lot[i] > 0.0 and trades_in_lots(state, in_book):
                account.wanted[j] = _goal_in_lots(state, account, j, in_book) - account.position[j]
            if account.frozen or account.pending_quantity[j] != 0.0:
                _add_pending(account, j, market.unit_value[i], _dust(state, account, in_book))
        market.waiting[i] |= account.rebalance_pending[j]


def _size_without_weight(state: State, account: AccountState, j: int, in_book: bool) -> None:
    """A weight means nothing at a price of zero or less, unless it is to hold nothing."""
    account.rebalance_pending[j] = False
    if capital_of(account) * account.weight[j] == 0.0:
        account.wanted[j] = -account.position[j]
    elif in_book:
        refuse(state, account.instrument[j], account.sleeve, PRICE_NOT_POSITIVE, 0.0, 0)


def _add_pending(account: AccountState, j: int, unit_value: float, dust: float) -> None:
    held = account.position[j]
    wanted = account.wanted[j] + account.pending_quantity[j]
    if account.frozen or closes(held, wanted):
        wanted = -held
    elif unit_value > 0.0 and abs(wanted) * unit_value <= dust:
        wanted = 0.0
    account.wanted[j] = wanted
    account.resize[j] = False
    account.pending_quantity[j] = 0.0


def _goal_in_lots(state: State, account: AccountState, j: int, in_book: bool) -> float:
    i = account.instrument[j]
    exact = capital_of(account) * account.weight[j] / state.market.unit_value[i]
    was_rounded = account.copies_record[j] and account.order_controlled[j]  # down, as an order's quantity is
    goal = nearest_lot(exact, state.market.lot[i]) if was_rounded else whole_lots(exact, state.market.lot[i])
    if in_book and goal == 0.0 and exact != 0.0 and account.position[j] == 0.0:
        refuse(state, i, account.sleeve, BELOW_LOT, exact, 0)
    return goal


def _cannot_trade(state: State, account: AccountState, j: int, in_book: bool) -> None:
    i = account.instrument[j]
    if state.market.delisted[i]:
        if in_book:
            refuse(state, i, account.sleeve, DELISTED, account.pending_quantity[j], 0)
        account.rebalance_pending[j] = False
        account.pending_quantity[j] = 0.0
    elif in_book and state.clock.trading:
        fail(state.clock, NO_CONVERSION, i, 0)
    else:
        state.market.waiting[i] = True  # a record may wait for a rate while it warms up
