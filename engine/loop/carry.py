"""Money that positions and cash earn or owe for being held."""

import math

from fxsim.engine.base.durations import LONG_AGO, YEAR
from fxsim.engine.loop.calls import fail
from fxsim.engine.loop.codes import (
    BORROW_FLOW,
    INTEREST_FLOW,
    NO_BORROW_FEE,
    NO_CASH_RATE,
    NO_SWAP_RATE,
    SWAP_FLOW,
)
from fxsim.engine.loop.ledger import cash_value
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.state import AccountGroup, AccountState, ClockState, State


def pay(state: State, i: int, if_long: float, if_short: float, flow: int) -> None:
    """Credit each holder its signed position times an amount in price units."""
    if not state.lone:
        for sleeve in state.sleeves:
            _pay_group(state, sleeve.record_group, i, if_long, if_short, flow)
    _pay_group(state, state.book, i, if_long, if_short, flow)


def _pay_group(state: State, group: AccountGroup, i: int, if_long: float, if_short: float, flow: int) -> None:
    """The broker sees the net position, so that decides the rate for every account."""
    market, net = state.market, 0.0
    for account in group.accounts:
        net += account.position[account.place[i]] if account.place[i] >= 0 else 0.0
    amount = if_long if net > 0.0 else if_short if net < 0.0 else (if_long + if_short) / 2
    if math.isnan(amount):
        if group.is_live and net != 0.0:
            fail(state.clock, NO_BORROW_FEE if flow == BORROW_FLOW else NO_SWAP_RATE, i, 0)
        return
    for account in group.accounts:
        if account.place[i] >= 0:
            payment = account.position[account.place[i]] * amount * market.worth[i]
            account.cash += payment
            account.carry += payment
            if group.is_live:
                state.sleeves[account.sleeve].round_trips.carry[account.place[i]] += payment
    if group.is_live and net * amount != 0.0:
        report_flow(state, i, flow, net * amount * market.worth[i])


def report_flow(state: State, i: int, flow: int, amount: float) -> None:
    state.carry.totals[flow] += amount
    log = state.logs.flow
    if log.on:
        row = claim(state, log, 1)
        log.symbol[row] = i
        log.kind[row] = flow
        log.amount[row] = amount


def roll(state: State, weekday: int) -> None:
    """The swap for one night, or three when the roll takes settlement over a weekend."""
    carry, market = state.carry, state.market
    for i in range(len(carry.triple_day)):
        if carry.triple_day[i] >= 0:
            long, short = carry.swap_long[i], carry.swap_short[i]
            if carry.base_rate[i] >= 0:
                difference = market.series[carry.base_rate[i]] - market.series[carry.quote_rate[i]]
                long, short = long + difference, short - difference
            nights = 3.0 if weekday == carry.triple_day[i] else 1.0
            scale = nights if carry.swap_in_price[i] else nights * abs(market.mark[i]) / 365
            pay(state, i, long * scale, -short * scale, SWAP_FLOW)


def accrue(state: State, clock: ClockState) -> None:
    """Interest and borrow fees since the last accrual, which comes before every trade and each day."""
    carry, market = state.carry, state.market
    years = (clock.now - carry.accrued_at) / YEAR if carry.accrued_at != LONG_AGO else 0.0
    carry.accrued_at = clock.now
    if years > 0.0:
        if math.isnan(carry.cash_rate):
            if clock.trading:
                fail(clock, NO_CASH_RATE, 0, 0)
        else:
            carry.cash_index *= 1.0 + carry.cash_rate * years
            for sleeve in state.sleeves:
                _pay_interest(state, sleeve.record_group, years)
            if clock.trading and not state.lone:
                _pay_interest(state, state.book, years)
        for i in range(len(carry.borrow_fee)):
            if carry.borrow_fee[i] != 0.0:
                pay(state, i, 0.0, carry.borrow_fee[i] * years * abs(market.mark[i]), BORROW_FLOW)
    if carry.cash_series >= 0:
        carry.cash_rate = market.series[carry.cash_series]
    for i in range(len(carry.borrow_series)):
        if carry.borrow_series[i] >= 0:
            carry.borrow_fee[i] = market.series[carry.borrow_series[i]]


def _balance(state: State, account: AccountState) -> float:
    """Cash that earns interest. Pairs, perpetuals and futures are held on margin and take none."""
    balance = cash_value(account, state.market)
    for j in range(len(account.position)):
        if not state.carry.funded[account.instrument[j]]:
            balance += account.position[j] * state.market.unit_value[account.instrument[j]]
    return balance


def _pay_interest(state: State, group: AccountGroup, years: float) -> None:
    balance = group.reserve
    for account in group.accounts:
        balance += _balance(state, account)
    growth = (state.carry.cash_rate + (state.carry.debit_spread if balance < 0.0 else 0.0)) * years
    if group.is_live:
        state.tally.interest += group.reserve * growth
    group.reserve += group.reserve * growth
    for account in group.accounts:
        interest = _balance(state, account) * growth
        account.cash += interest
        account.carry += interest
        if group.is_live:
            state.sleeves[account.sleeve].round_trips.interest += interest
    if group.is_live and balance * growth != 0.0:
        report_flow(state, len(state.market.mark), INTEREST_FLOW, balance * growth)
