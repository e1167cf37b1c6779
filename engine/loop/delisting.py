"""Closing positions in instruments that are delisted, or that have stopped having prices."""

from fxsim.engine.base.durations import HOUR, LONG_AGO
from fxsim.engine.loop.codes import AS_DEAD, AS_DELISTED, BY_DELISTING, BY_REVISION, BY_SILENCE
from fxsim.engine.loop.ledger import forget_entry, hedge
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.order_table import withdraw_all
from fxsim.engine.loop.prices import has_price, is_dead
from fxsim.engine.loop.round_trips import follow_extremes, follow_payout, reopen
from fxsim.engine.loop.sessions import had_session
from fxsim.engine.loop.state import AccountGroup, ClockState, State


def delist(state: State, i: int, payout: float) -> None:
    """Close every position at the payout. If it was closed as dead, pay the difference from that price."""
    market = state.market
    market.delisted[i] = market.any_delisted = True
    if state.resting:
        state.orders_due = LONG_AGO  # its orders end before the sleeves decide
    _close(state, i, payout, BY_REVISION if is_dead(market, i) else BY_DELISTING)


def close_the_dead(state: State, clock: ClockState) -> None:
    """At the end of a day on which there were prices, count the session against each instrument that had none."""
    market = state.market
    any_silent = False
    for i in range(len(market.mark)):
        any_silent |= market.closed_at[i] <= clock.day_began
    if clock.last_step <= clock.day_began or not any_silent:
        return
    for i in range(len(market.mark)):
        if market.closed_at[i] <= clock.day_began and _missed_session(state, clock, i):
            if market.silent_since[i] != market.closed_at[i]:
                market.silent_since[i] = market.closed_at[i]
                market.silent_sessions[i] = 0
            market.silent_sessions[i] += 1
            if market.silent_sessions[i] == market.dead_after:
                _close(state, i, market.mark[i], BY_SILENCE)
                _wait_for_revival(state, i)


def _missed_session(state: State, clock: ClockState, i: int) -> bool:
    market = state.market
    is_overdue = clock.now - market.bar_length[i] >= market.closed_at[i] - 2 * HOUR  # clocks change
    is_quiet = has_price(market, i) and market.opened_at[i] < market.closed_at[i] and not market.delisted[i]
    return bool(is_quiet and is_overdue and had_session(state, i))


def _wait_for_revival(state: State, i: int) -> None:
    """Orders end. A weight stands, and is bought again if prices come back."""
    for sleeve in state.sleeves:
        record, account = sleeve.record_account, sleeve.book_account
        j = record.place[i]
        if j >= 0:
            withdraw_all(sleeve.orders, j)
            stands = sleeve.accepted[j] != 0.0 and not record.order_controlled[j]
            record.rebalance_pending[j] = stands
            if state.clock.trading:
                account.copies_record[j] &= account.rebalance_pending[j]
                account.rebalance_pending[j] = stands
                account.weight[j] = sleeve.accepted[j]
            state.market.waiting[i] |= stands
    state.orders_changed |= state.resting


def _close(state: State, i: int, price: float, reason: int) -> None:
    if not state.lone:
        for sleeve in state.sleeves:
            _pay_out(state, sleeve.record_group, i, price, reason)
    follow_extremes(state)
    held = _pay_out(state, state.book, i, price, reason)
    if not state.clock.trading or (held == 0.0 and reason != BY_DELISTING):
        return
    state.risk.dead += reason == BY_SILENCE
    log = state.logs.delisting
    if log.on:
        row = claim(state, log, 1)
        log.symbol[row] = i
        log.quantity[row] = held
        log.payout[row] = price
        log.reason[row] = reason


def _pay_out(state: State, group: AccountGroup, i: int, price: float, reason: int) -> float:
    """Returns the group's net quantity that the price applies to."""
    market, total = state.market, 0.0
    for account in group.accounts:
        j = account.place[i]
        if j >= 0:
            if reason == BY_REVISION:
                account.cash += account.closed_dead[j] * (price - market.mark[i]) * market.worth[i]
            else:
                account.cash += account.position[j] * price * market.worth[i]
                account.closed_dead[j] = account.position[j]
            total += account.closed_dead[j]
            account.rebalance_pending[j] &= reason == BY_SILENCE
            account.position[j] = account.pending_quantity[j] = 0.0
            forget_entry(account, j)
            if group.is_live and account.closed_dead[j] != 0.0:
                sleeve, units = state.sleeves[account.sleeve], account.closed_dead[j]
                if reason == BY_REVISION:
                    reopen(state, sleeve, j, units, market.mark[i])
                follow_payout(
                    state, sleeve, j, units, price, AS_DEAD if reason == BY_SILENCE else AS_DELISTED
                )
    if market.has_hedged:
        hedge(group, market)
    return total
