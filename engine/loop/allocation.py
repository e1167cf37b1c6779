"""Policies: showing them the sleeves' records, and moving capital when they decide."""

import math

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop.bar_views import advance_features
from fxsim.engine.loop.calendar import day_is_over, is_book_bar, period_of
from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import BAD_ALLOCATION, EACH_BAR
from fxsim.engine.loop.ledger import revalue, revalue_group, transfer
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
    revalue_group(state.book, state.market)
    for sleeve in state.sleeves:
        equity = revalue(sleeve.record_account, state.market)
        if equity > 0.0:  # a ruined record stays where it was
            view.close[sleeve.record_account.sleeve] = equity * sleeve.level / state.carry.cash_index
    advance_features(state.clock, view)


def allocate(state: State, clock: ClockState) -> None:
    allocator = state.allocator
    first = clock.trading and allocator.decisions == 0
    if not (first or day_is_over(clock) or (allocator.watches_bars and is_book_bar(state))):
        return
    revalue_group(state.book, state.market)
    rule, decided = allocator.rule, False
    for k in range(len(allocator.base)):
        allocator.allocation[k] = allocator.base[k]
    for policy in allocator.policies:
        due = _is_due(state, clock, policy) or first
        _apply(clock, allocator, policy, due)
        decided |= due and (policy.allocates or first)
    if not decided or clock.fault:
        return
    allocator.decisions += 1
    begins = not clock.trading or clock.now == clock.first_step
    if begins or rule < 0:
        allocator.rule_traded = allocator.rule
    else:
        allocator.switches += allocator.rule != rule
    if clock.trading:
        _reset_capital(state, 0.0 if begins else allocator.band)


def _is_due(state: State, clock: ClockState, policy: PolicyState) -> bool:
    if not (is_book_bar(state) if policy.schedule == EACH_BAR else day_is_over(clock)):
        return False
    previous, policy.period = policy.period, period_of(clock, policy.schedule)
    return policy.period != previous


def _apply(clock: ClockState, allocator: Allocator, policy: PolicyState, due: bool) -> None:
    """Pass the allocations through one policy, which decides afresh if it is due."""
    current = allocator.allocation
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


def _reset_capital(state: State, band: float) -> None:
    """All sleeves are reset or none: moving only some could allocate more than the book has."""
    book, allocation, drift = state.book, state.allocator.allocation, 0.0
    for share in book.accounts:
        drift = max(drift, abs(allocation[share.sleeve] * book.equity - share.equity))
        log = state.logs.allocation
        if log.on:
            row = claim(state, log, 1)
            log.sleeve[row] = share.sleeve
            log.allocation[row] = allocation[share.sleeve]
            log.rule[row] = state.allocator.rule
    if drift > max(band, DUST) * book.equity:
        for sleeve in state.sleeves:
            share = sleeve.book_account
            transfer(book, share, allocation[share.sleeve] * book.equity - share.equity)
            _follow_record(state, sleeve)


def _follow_record(state: State, sleeve: SleeveState) -> None:
    record, share = sleeve.record_account, sleeve.book_account
    if record.frozen:
        return
    sleeve.scale = max(share.equity, 0.0) / record.equity
    following = sleeve.copies_record
    for j in range(len(record.position)):
        follows = (record.position[j] != 0.0) | (share.position[j] != 0.0) | record.rebalance_pending[j]
        share.copies_record[j] |= follows
        share.rebalance_pending[j] |= follows
        following |= follows
    sleeve.copies_record = following
    await_prices(share, state.market)
