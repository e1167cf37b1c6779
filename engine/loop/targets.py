"""Turning a sleeve's targets into trades that wait for a price."""

import math

from fxsim.engine.loop.calendar import period_of
from fxsim.engine.loop.calls import fail
from fxsim.engine.loop.codes import BAD_TARGET, DELISTED, MONTH_END, ON_CHANGE
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.state import AccountState, ClockState, MarketState, SleeveState, State
from fxsim.engine.native.intrinsics import rarely


def wants_rebalance(clock: ClockState, sleeve: SleeveState) -> bool:
    if sleeve.schedule == ON_CHANGE:
        changed = False
        for j in range(len(sleeve.target)):
            changed |= sleeve.target[j] != sleeve.accepted[j]
        return changed
    if rarely(sleeve.schedule == MONTH_END):
        return _month_has_ended(clock, sleeve)
    previous, sleeve.period = sleeve.period, period_of(clock, sleeve.schedule)
    return sleeve.period != previous


def _month_has_ended(clock: ClockState, sleeve: SleeveState) -> bool:
    """Whether this is the first bar, or the first since a month's last close. `period` counts those closes."""
    previous = sleeve.period
    sleeve.period = max(previous, 0)
    while sleeve.month_ends.closes[sleeve.period] <= clock.now:
        sleeve.period += 1
    return sleeve.period != previous


def accept_targets(state: State, sleeve: SleeveState) -> None:
    target, accepted, loose = sleeve.target, sleeve.accepted, sleeve.record_account.order_controlled
    finite = True
    for j in range(len(target)):
        finite &= abs(target[j]) < math.inf
    if rarely((not finite) | state.logs.target.on | state.market.any_delisted):
        _review_targets(state, sleeve)
        if not finite:
            return
    scheduled, changed = sleeve.schedule != ON_CHANGE, False
    for j in range(len(target)):
        weight = target[j]
        is_new = weight != accepted[j]
        changed |= is_new
        accepted[j] = weight
        # A scheduled rebalance enters again after a stop.
        loose[j] &= not (is_new | (scheduled & (weight != 0.0)))
    sleeve.switched |= changed
    rebalance(state, sleeve)


def _review_targets(state: State, sleeve: SleeveState) -> None:
    record = sleeve.record_account
    for j in range(len(sleeve.target)):
        i, weight = record.instrument[j], sleeve.target[j]
        if not math.isfinite(weight):
            fail(state.clock, BAD_TARGET, sleeve.call.plugin, i)
            return
        if weight != sleeve.accepted[j]:
            if weight != 0.0 and state.market.delisted[i]:
                refuse(state, i, record.sleeve, DELISTED, 0.0)
            log = state.logs.target
            if log.on:
                row = claim(state, log, 1)
                log.symbol[row] = i
                log.sleeve[row] = record.sleeve
                log.weight[row] = weight


def rebalance(state: State, sleeve: SleeveState) -> None:
    """Send the record, and the book once it trades, to the accepted targets. Orders' positions are left."""
    record, share, trading = sleeve.record_account, sleeve.book_account, state.clock.trading
    for j in range(len(sleeve.accepted)):
        stays = record.order_controlled[j]
        # Arithmetic, because LLVM does not vectorise a choice between two arrays.
        share.weight[j] = share.weight[j] * stays + sleeve.accepted[j] * (not stays)
        record.pending_quantity[j] *= stays
        share.pending_quantity[j] *= stays
    for j in range(len(sleeve.accepted)):
        stays = record.order_controlled[j]
        needed = (sleeve.accepted[j] != 0.0) | (record.position[j] != 0.0) | (share.position[j] != 0.0)
        record.rebalance_pending[j] = (stays & record.rebalance_pending[j]) | (needed & (not stays))
        share.rebalance_pending[j] = (stays & share.rebalance_pending[j]) | (needed & trading & (not stays))
        share.copies_record[j] &= stays
    await_prices(record, state.market)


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
        account.rebalance_pending[j], account.pending_quantity[j] = False, -account.position[j]
        market.waiting[account.instrument[j]] |= account.position[j] != 0.0


def freeze(account: AccountState, market: MarketState) -> None:
    account.frozen = True
    flatten(account, market)
