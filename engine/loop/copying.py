"""After a policy's decision: giving each sleeve its capital, and copying its record's weights into the book."""

from fxsim.engine.loop.ledger import transfer
from fxsim.engine.loop.quantities import nearest_lot
from fxsim.engine.loop.state import ClockState, SleeveState, State


def reset_capital(state: State) -> None:
    """Give every sleeve allocation times equity. Moving only some could allocate more than the book has."""
    book = state.book
    for sleeve in state.sleeves:
        account, record = sleeve.book_account, sleeve.record_account
        transfer(book, account, state.allocator.allocation[account.sleeve] * book.equity - account.equity)
        if record.equity > 0.0:
            sleeve.scale = max(account.equity, 0.0) / record.equity


def copy_records(state: State, clock: ClockState) -> None:
    """Just before a trade is sized, so that capital and weights are those of the fill."""
    is_due = False
    for sleeve in state.sleeves:
        if state.filling:
            _note_ordered_gross(state, sleeve)
        is_due |= _read_weights(state, sleeve)
    if is_due:
        reset_capital(state)


def weight_in_record(state: State, sleeve: SleeveState, j: int) -> float:
    """The record's pending target, or else what it has drifted to. A ruined record's would mean nothing."""
    record = sleeve.record_account
    if record.rebalance_pending[j]:
        return float(record.weight[j])
    value = (record.position[j] + record.pending_quantity[j]) * state.market.unit_value[record.instrument[j]]
    return float(value / record.equity if record.equity > 0.0 else sleeve.book_account.weight[j])


def leverage_cap(state: State, sleeve: SleeveState) -> float:
    """The factor that brings the record's gross exposure down to what the sleeve last asked for.

    What orders built may drift up to 1, or to the exposure that it had at their latest fill.
    """
    record = sleeve.record_account
    gross = targets = ordered = 0.0
    is_filling = False
    for j in range(len(record.position)):
        if state.market.delisted[record.instrument[j]]:
            continue
        weight = abs(weight_in_record(state, sleeve, j))
        gross += weight
        if record.order_controlled[j]:
            ordered += weight
            is_filling |= record.pending_quantity[j] != 0.0
        else:
            targets += abs(sleeve.accepted[j])
    asked = targets + (ordered if is_filling else min(ordered, max(sleeve.ordered_gross, 1.0)))
    return asked / gross if gross > asked else 1.0


def _note_ordered_gross(state: State, sleeve: SleeveState) -> None:
    ordered, is_filling = 0.0, False
    for j in range(len(sleeve.filling)):
        is_filling |= sleeve.filling[j]
        ordered += abs(weight_in_record(state, sleeve, j)) * sleeve.record_account.order_controlled[j]
    if is_filling:
        sleeve.ordered_gross = ordered


def _read_weights(state: State, sleeve: SleeveState) -> bool:
    """Returns whether any of the weights that were read is about to be traded."""
    account, record, market = sleeve.book_account, sleeve.record_account, state.market
    if not sleeve.copies_record or state.allocator.paused[account.sleeve]:
        return False
    cap = leverage_cap(state, sleeve)
    sleeve.copies_record = is_due = False
    for j in range(len(account.position)):
        i = account.instrument[j]
        account.copies_record[j] &= account.rebalance_pending[j]
        sleeve.copies_record |= account.copies_record[j]
        if account.copies_record[j]:
            account.weight[j] = weight_in_record(state, sleeve, j) * cap
        if account.copies_record[j] and market.offered[i]:
            is_due = True
            account.pending_quantity[j] = 0.0
            if market.unit_value[i] <= 0.0 and not record.rebalance_pending[j]:  # no weight can say it
                reset_capital(state)  # for the scale at this price
                goal = (record.position[j] + record.pending_quantity[j]) * sleeve.scale * cap
                account.pending_quantity[j] = nearest_lot(goal, market.lot[i]) - account.position[j]
                account.rebalance_pending[j] = False
    return is_due
