"""Turning a sleeve's targets into trades that wait for a price."""

import math

from fxsim.engine.loop.calendar import period_of
from fxsim.engine.loop.calls import fail
from fxsim.engine.loop.codes import BAD_TARGET, DELISTED, MONTH_END, ON_CHANGE
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.state import AccountState, ClockState, MarketState, SleeveState, State
from fxsim.engine.native.intrinsics import rarely, run_stage


def prepare_decision(state: State, sleeve: SleeveState) -> None:
    """Work out what only some sleeves read: whether their schedule is due, and their open profit."""
    sleeve.orders.decisions += state.clock.delay > 0
    if sleeve.schedule != ON_CHANGE:
        sleeve.rebalances = sleeve.rebalancing = _is_due(state.clock, sleeve)
    record = sleeve.record_account
    if record.keeps_entries:
        for j in range(len(record.position)):
            i = record.instrument[j]
            gain = (state.market.mark[i] - record.entry_price[j]) * state.market.worth[i]
            sleeve.open_pnl[j] = record.position[j] * gain if record.position[j] != 0.0 else 0.0


def _is_due(clock: ClockState, sleeve: SleeveState) -> bool:
    """Whether this is the first bar of a period. For month ends, `period` counts those that have passed."""
    previous = sleeve.period
    if sleeve.schedule == MONTH_END:
        sleeve.period = max(previous, 0)
        while sleeve.month_ends.closes[sleeve.period] <= clock.now:
            sleeve.period += 1
    else:
        sleeve.period = period_of(clock, sleeve.schedule)
    return sleeve.period != previous


def end_decision(state: State, sleeve: SleeveState) -> None:
    if sleeve.has_longer_bars:
        sleeve.bars.active = False  # until the next of them is complete
    if state.stages.hold_back:
        run_stage(state.stages.hold_back, state, sleeve)


def wants_rebalance(sleeve: SleeveState) -> bool:
    if sleeve.schedule != ON_CHANGE:
        return sleeve.rebalances
    changed = False
    for j in range(len(sleeve.released)):
        changed |= sleeve.released[j] != sleeve.accepted[j]
    return changed


def accept_targets(state: State, sleeve: SleeveState) -> None:
    """Put the sleeve's targets in force."""
    finite = True
    for j in range(len(sleeve.released)):
        finite &= abs(sleeve.released[j]) < math.inf
    if rarely((not finite) | state.logs.target.on | state.market.any_delisted):
        _review_targets(state, sleeve)
        if not finite:
            return
    record = sleeve.record_account
    is_scheduled = sleeve.schedule != ON_CHANGE
    changed = False
    for j in range(len(sleeve.released)):
        weight = sleeve.released[j]
        is_new = weight != sleeve.accepted[j]
        changed |= is_new
        sleeve.accepted[j] = weight
        # A scheduled rebalance enters again after a stop.
        record.order_controlled[j] &= not (is_new | (is_scheduled & (weight != 0.0)))
    record.switched |= changed
    sleeve.book_account.switched |= changed
    rebalance(state, sleeve)


def _review_targets(state: State, sleeve: SleeveState) -> None:
    """Check and log each target that has changed."""
    record, log = sleeve.record_account, state.logs.target
    for j in range(len(sleeve.released)):
        i, weight = record.instrument[j], sleeve.released[j]
        if not math.isfinite(weight):
            fail(state.clock, BAD_TARGET, sleeve.call.plugin, i)
            return
        if weight != sleeve.accepted[j]:
            if weight != 0.0 and state.market.delisted[i]:
                refuse(state, i, record.sleeve, DELISTED, 0.0, 0)
            if log.on:
                row = claim(state, log, 1)
                log.sleeve[row] = record.sleeve
                log.symbol[row] = i
                log.weight[row] = weight


def rebalance(state: State, sleeve: SleeveState) -> None:
    """Send the record, and the book once it trades, to the accepted targets. Orders' positions are left."""
    record, account = sleeve.record_account, sleeve.book_account
    _send_to_weights(sleeve, record, state.market)
    if state.clock.trading and not state.lone:
        for j in range(len(sleeve.accepted)):
            stays = record.order_controlled[j]
            # Arithmetic, because LLVM does not vectorise a choice between two arrays.
            account.weight[j] = account.weight[j] * stays + sleeve.accepted[j] * (not stays)
            account.copies_record[j] &= stays
        _send_to_weights(sleeve, account, state.market)


def _send_to_weights(sleeve: SleeveState, account: AccountState, market: MarketState) -> None:
    for j in range(len(sleeve.accepted)):
        stays = account.order_controlled[j]
        needed = (sleeve.accepted[j] != 0.0) | (account.position[j] != 0.0)
        account.pending_quantity[j] *= stays
        account.rebalance_pending[j] = (stays & account.rebalance_pending[j]) | (needed & (not stays))
    if sleeve.narrow:
        await_prices(account, market)
    else:  # the same, vectorised
        for i in range(len(market.waiting)):
            market.waiting[i] |= account.rebalance_pending[i]


def await_prices(account: AccountState, market: MarketState) -> None:
    for j in range(len(account.rebalance_pending)):
        market.waiting[account.instrument[j]] |= account.rebalance_pending[j]


def try_again(account: AccountState, market: MarketState, j: int, rest: float) -> None:
    """Leave the rest of a trade for the instrument's next price."""
    market.waiting[account.instrument[j]] = True
    if account.resize[j]:
        account.rebalance_pending[j] = True
    else:
        account.pending_quantity[j] += rest


def flatten(account: AccountState, market: MarketState) -> None:
    """Forget what is pending, and close each position at its next price."""
    for j in range(len(account.position)):
        account.rebalance_pending[j] = False
        account.pending_quantity[j] = -account.position[j]
        market.waiting[account.instrument[j]] |= account.position[j] != 0.0


def freeze(account: AccountState, market: MarketState) -> None:
    account.frozen = True
    flatten(account, market)
