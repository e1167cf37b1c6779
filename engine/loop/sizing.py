"""Sizing the trades that were waiting for the prices now on offer."""

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop.calls import fail
from fxsim.engine.loop.codes import AT_SAME_CLOSE, BELOW_LOT, DELISTED, NO_CONVERSION
from fxsim.engine.loop.ledger import capital_of, revalue, revalue_group
from fxsim.engine.loop.logs import refuse
from fxsim.engine.loop.quantities import DUST, closes, nearest_lot, trades_in_lots, whole_lots
from fxsim.engine.loop.state import AccountState, ClockState, SleeveState, State
from fxsim.engine.native.intrinsics import rarely, run_stage


def trade(state: State, clock: ClockState) -> None:
    """Each record trades first, because a policy reads the sleeve's weights from it."""
    market = state.market
    if state.stages.accrue:
        run_stage(state.stages.accrue, state, clock)
    is_blocked = _take_offer(state)
    revalue_group(state.book, market)
    book_trades = False
    for sleeve in state.sleeves:
        if clock.moment != AT_SAME_CLOSE or state.stages.accrue:  # or else its value is this step's
            revalue(sleeve.record_account, market)
        sleeve.record_group.equity = sleeve.record_account.equity
        for j in range(len(sleeve.target) if sleeve.bars.narrow else 0):
            sleeve.offer.unit_value[j] = state.offer.unit_value[sleeve.record_account.instrument[j]]
        if _size(state, sleeve.record_account, sleeve.offer.unit_value, is_blocked, False):
            run_stage(state.stages.execute, state, sleeve.record_group)
        if sleeve.copies_record and _rebalances(state, sleeve.book_account, True):
            _read_weights(state, sleeve)
        book_trades |= _size(state, sleeve.book_account, sleeve.offer.unit_value, is_blocked, True)
    if book_trades and not clock.fault:
        _count_switches(state)
        run_stage(state.stages.execute, state, state.book)
    state.book.switched = 0.0


def _count_switches(state: State) -> None:
    for sleeve in state.sleeves:
        if sleeve.switched and not state.allocator.selects and _trades(sleeve.book_account):
            state.book.switched += max(sleeve.book_account.equity, 0.0)
            sleeve.switched = False
    if state.allocator.rule != state.allocator.rule_traded:
        state.allocator.rule_traded = state.allocator.rule
        state.book.switched = state.book.equity


def _trades(account: AccountState) -> bool:
    for j in range(len(account.wanted)):
        if account.wanted[j] != 0.0:
            return True
    return False


def _read_weights(state: State, sleeve: SleeveState) -> None:
    share, following = sleeve.book_account, False
    for j in range(len(share.copies_record)):
        follows = share.copies_record[j] = share.copies_record[j] & share.rebalance_pending[j]
        following |= follows
        if follows:
            share.weight[j], share.pending_quantity[j] = weight_in_record(state, sleeve, j), 0.0
    sleeve.copies_record = following


def weight_in_record(state: State, sleeve: SleeveState, j: int) -> float:
    """Its pending target, or else what it has drifted to. A ruined record's would mean nothing."""
    record = sleeve.record_account
    if record.rebalance_pending[j]:
        return float(record.weight[j])
    value = (record.position[j] + record.pending_quantity[j]) * state.market.unit_value[record.instrument[j]]
    return float(value / record.equity if record.equity > 0.0 else sleeve.book_account.weight[j])


def _rebalances(state: State, account: AccountState, in_book: bool) -> bool:
    """Weights wait while one order fills at a price of its own, and while a policy pauses the sleeve."""
    return state.offer.only_sleeve < 0 and not (in_book and state.allocator.paused[account.sleeve])


def _take_offer(state: State) -> bool:
    """Returns whether an instrument has a price now, yet cannot be traded."""
    market, is_blocked = state.market, False
    for i in range(len(market.unit_value)):
        offered, delisted, unit = market.offered[i], market.delisted[i], market.unit_value[i]
        state.offer.unit_value[i] = unit if offered & (not delisted) else 0.0
        is_blocked |= offered & (delisted | (unit == 0.0))
    if state.offer.only_sleeve < 0:
        for i in range(len(market.waiting)):
            market.waiting[i] &= not market.offered[i]
    return is_blocked


def _size(state: State, account: AccountState, units: F64, is_blocked: bool, in_book: bool) -> bool:
    """Fill in `account.wanted`, and return whether there is anything to trade."""
    takes_part = state.offer.only_sleeve < 0 or state.offer.only_sleeve == account.sleeve
    has_more = _size_weights(state, account, units, in_book)
    if takes_part and rarely(has_more | is_blocked | account.frozen | trades_in_lots(state, in_book)):
        _size_the_rest(state, account, in_book)
    trades = False
    for j in range(len(account.wanted)):
        account.trade[j] = wanted = account.wanted[j]
        trades |= wanted != 0.0
    return trades


def _dust(state: State, account: AccountState, in_book: bool) -> float:
    return DUST * (state.book.equity if in_book else capital_of(account))


def _size_weights(state: State, account: AccountState, units: F64, in_book: bool) -> bool:
    """The trades that take positions to their weights. Returns whether others wait for these prices."""
    capital, rebalances = capital_of(account), _rebalances(state, account, in_book)
    dust, has_more = _dust(state, account, in_book), False
    for j in range(len(account.position)):
        unit, held, due, value = (
            units[j],
            account.position[j],
            account.rebalance_pending[j],
            capital * account.weight[j],
        )
        resizes = due & rebalances & (unit != 0.0)
        is_dust = (abs(value - held * unit) <= dust) & (value != 0.0)
        change = value / unit - held
        account.wanted[j] = change if resizes & (not is_dust) else 0.0
        account.resize[j], account.rebalance_pending[j] = resizes, due != resizes
        has_more |= (unit != 0.0) & ((due != resizes) | (account.pending_quantity[j] != 0.0))
    return has_more


def _size_the_rest(state: State, account: AccountState, in_book: bool) -> None:
    """Lots, quantities that are owed, and what cannot be traded now."""
    market = state.market
    for j in range(len(account.position)):
        i, held = account.instrument[j], account.position[j]
        if state.offer.only_sleeve >= 0 and i != state.offer.only_instrument:
            continue
        if not (
            market.offered[i]
            and (account.resize[j] or account.rebalance_pending[j] or account.pending_quantity[j] != 0.0)
        ):
            continue
        if market.delisted[i] or market.unit_value[i] == 0.0:
            _cannot_trade(state, account, j, in_book)
        else:
            if account.wanted[j] != 0.0 and market.lot[i] > 0.0 and trades_in_lots(state, in_book):
                account.wanted[j] = _goal_in_lots(state, account, j, in_book) - held
            if account.frozen or account.pending_quantity[j] != 0.0:
                _add_owed(account, j, _dust(state, account, in_book) / market.unit_value[i])
        market.waiting[i] |= account.rebalance_pending[j]


def _add_owed(account: AccountState, j: int, crumb: float) -> None:
    held, wanted = account.position[j], account.wanted[j] + account.pending_quantity[j]
    if account.frozen or closes(held, wanted):
        wanted = -held
    elif abs(wanted) <= crumb:
        wanted = 0.0
    account.wanted[j], account.resize[j], account.pending_quantity[j] = wanted, False, 0.0


def _goal_in_lots(state: State, account: AccountState, j: int, in_book: bool) -> float:
    i = account.instrument[j]
    exact, lot = capital_of(account) * account.weight[j] / state.market.unit_value[i], state.market.lot[i]
    # An order's quantity has been rounded down once already.
    goal = (
        nearest_lot(exact, lot)
        if account.copies_record[j] and account.order_controlled[j]
        else whole_lots(exact, lot)
    )
    if in_book and goal == 0.0 and exact != 0.0 and account.position[j] == 0.0:
        refuse(state, i, account.sleeve, BELOW_LOT, exact)
    return goal


def _cannot_trade(state: State, account: AccountState, j: int, in_book: bool) -> None:
    i = account.instrument[j]
    if state.market.delisted[i]:
        if in_book:
            refuse(state, i, account.sleeve, DELISTED, account.pending_quantity[j])
        account.rebalance_pending[j], account.pending_quantity[j] = False, 0.0
    elif in_book:
        fail(state.clock, NO_CONVERSION, i, 0)
    else:
        state.market.waiting[i] = True  # a record may wait for a rate while it warms up
