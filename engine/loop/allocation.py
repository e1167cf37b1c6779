"""Policies: showing them the sleeves' records, and moving capital when they decide."""

import math

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop.bar_views import advance_features
from fxsim.engine.loop.calendar import day_is_over, is_book_bar, period_of
from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import BAD_ALLOCATION, EACH_BAR
from fxsim.engine.loop.copying import reset_capital
from fxsim.engine.loop.ledger import revalue, revalue_group
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.quantities import DUST
from fxsim.engine.loop.state import Allocator, ClockState, PolicyState, SleeveState, State, View
from fxsim.engine.loop.targets import await_prices

TRACE = 1e-150  # stands for an allocation of nothing, to learn what a policy would multiply it by
NOTHING = 1e-100  # more than any trace becomes


def observe_sleeves(state: State, clock: ClockState) -> None:
    if state.allocator.watches_bars and is_book_bar(state):
        _show_records(state, state.allocator.bars)
    if day_is_over(clock):
        _show_records(state, state.allocator.days)


def _show_records(state: State, view: View) -> None:
    """Show each record as a bar. Its close is its equity in excess of cash, and its volume counts its positions."""
    revalue_group(state.book, state.market)
    for sleeve in state.sleeves:
        record = sleeve.record_account
        equity = revalue(record, state.market)
        if equity > 0.0:  # a ruined record stays where it was
            view.close[record.sleeve] = equity * sleeve.level / state.carry.cash_index
        view.volume[record.sleeve] = 0.0
        for position in record.position:
            view.volume[record.sleeve] += position != 0.0
    advance_features(state.clock, view)


def allocate(state: State, clock: ClockState) -> None:
    """Let the policies that are due decide, and put in force a decision that no delay holds back."""
    allocator = state.allocator
    if clock.delay and is_book_bar(state):
        allocator.book_bars += 1
        _release(state, clock)
    first = clock.trading and allocator.decisions == 0
    if not (first or day_is_over(clock) or (allocator.watches_bars and is_book_bar(state))):
        return
    revalue_group(state.book, state.market)
    count = len(allocator.base)
    for k in range(count):
        allocator.chosen[k] = allocator.base[k]
    decided = False
    for policy in allocator.policies:
        due = _is_due(state, clock, policy) or first
        _apply(clock, allocator, policy, due)
        decided |= due and (policy.allocates or first)
    if decided and not clock.fault:
        allocator.decisions += 1
        slot = (allocator.book_bars + clock.delay) % len(allocator.is_held)
        allocator.is_held[slot] = True
        allocator.held_rule[slot] = allocator.rule
        for k in range(count):
            allocator.held[slot * count + k] = allocator.chosen[k]
        _release(state, clock)


def _is_due(state: State, clock: ClockState, policy: PolicyState) -> bool:
    if not (is_book_bar(state) if policy.schedule == EACH_BAR else day_is_over(clock)):
        return False
    previous, policy.period = policy.period, period_of(clock, policy.schedule)
    return policy.period != previous


def _apply(clock: ClockState, allocator: Allocator, policy: PolicyState, due: bool) -> None:
    """Pass the allocations through one policy, which decides afresh if it is due."""
    current = allocator.chosen
    if due:
        least = TRACE if policy.multiplies else 0.0
        for k in range(len(current)):
            policy.allocation[k] = policy.given[k] = max(current[k], least)
        call(clock, policy.call)
    for k in range(len(current)):
        if not 0.0 <= policy.allocation[k] < math.inf:
            fail(clock, BAD_ALLOCATION, policy.call.plugin, k)
    if policy.multiplies:
        _keep_factors(policy, current)
    elif policy.allocates or due:
        for k in range(len(current)):
            current[k] = policy.allocation[k]


def _keep_factors(policy: PolicyState, current: F64) -> None:
    """Multiply each allocation as the policy last did, but never into leverage that no policy asked for."""
    chosen = handed = total = 0.0
    for k in range(len(current)):
        chosen += policy.allocation[k]
        handed += current[k]
        if policy.given[k] <= TRACE and policy.allocation[k] > NOTHING:  # no factor makes that of nothing
            current[k] = policy.allocation[k]
        else:
            current[k] = policy.allocation[k] * (current[k] / policy.given[k])
        total += current[k]
    most = max(1.0, chosen, handed)
    if total > most + DUST:
        for k in range(len(current)):
            current[k] *= most / total


def _release(state: State, clock: ClockState) -> None:
    allocator, count = state.allocator, len(state.allocator.base)
    slot = allocator.book_bars % len(allocator.is_held)
    if not allocator.is_held[slot]:
        return
    allocator.is_held[slot] = False
    for k in range(count):
        allocator.allocation[k] = allocator.held[slot * count + k]
    previous, allocator.rule_in_force = allocator.rule_in_force, allocator.held_rule[slot]
    begins = not clock.trading or clock.now == clock.first_step
    if begins or previous < 0:
        allocator.rule_traded = allocator.rule_in_force
    else:
        allocator.switches += allocator.rule_in_force != previous
    if clock.trading:
        _move_capital(state, 0.0 if begins else allocator.band)


def _move_capital(state: State, band: float) -> None:
    """Log the allocations and, unless every sleeve is within the band of its own, trade to them."""
    allocator, log = state.allocator, state.logs.allocation
    equity = revalue_group(state.book, state.market)
    drift = 0.0
    for account in state.book.accounts:
        allocation = allocator.allocation[account.sleeve]
        drift = max(drift, abs(allocation * equity - account.equity))
        if log.on:
            row = claim(state, log, 1)
            log.sleeve[row] = account.sleeve
            log.allocation[row] = allocation
            log.rule[row] = allocator.rule_in_force
    if drift > max(band, DUST) * equity:
        reset_capital(state)
        for sleeve in state.sleeves:
            if not sleeve.record_account.frozen:
                _await_copy(state, sleeve)


def _await_copy(state: State, sleeve: SleeveState) -> None:
    record, account = sleeve.record_account, sleeve.book_account
    for j in range(len(record.position)):
        is_held = (record.position[j] != 0.0) | (account.position[j] != 0.0)
        copies = is_held | record.rebalance_pending[j] | (record.pending_quantity[j] != 0.0)
        account.copies_record[j] |= copies
        account.rebalance_pending[j] |= copies
        sleeve.copies_record |= copies
    await_prices(account, state.market)
