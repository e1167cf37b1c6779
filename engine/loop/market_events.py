"""Rolls, funding and corporate actions, as they fall due."""

import numpy as np

from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.carry import pay, roll
from fxsim.engine.loop.codes import BAD_DIVIDEND, DIVIDEND, DIVIDEND_FLOW, FUNDING, FUNDING_FLOW, ROLL, SPLIT
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import set_mark
from fxsim.engine.loop.state import AccountState, MarketState, Orders, Rows, State


def apply_market_event(state: State, rows: Rows) -> None:
    row, market = rows.event_row, state.market
    kind, i, value = rows.event_kind[row], rows.event_slot[row], rows.event_value[row]
    if kind == ROLL:
        roll(state, i)
    elif market.mark[i] == 0.0:
        return  # not listed yet, so nobody holds it
    elif kind == DIVIDEND and value >= market.bars.close[i] and _is_held(state, i):
        fail(state.clock, BAD_DIVIDEND, i, 0)
    elif kind == FUNDING or kind == DIVIDEND:
        amount = value if kind == DIVIDEND else -value * market.mark[i]
        pay(state, i, amount, amount, DIVIDEND_FLOW if kind == DIVIDEND else FUNDING_FLOW)
        if kind == DIVIDEND and value < market.mark[i]:
            set_mark(market, i, market.mark[i] - value)  # or else equity counts it twice until the open
    elif kind == SPLIT:
        _split(state, i, value)
    else:
        _delist(state, i, value)


def _is_held(state: State, i: int) -> bool:
    held = False
    for sleeve in state.sleeves:
        j = sleeve.record_account.place[i]
        held |= j >= 0 and (
            sleeve.record_account.position[j] != 0.0 or sleeve.book_account.position[j] != 0.0
        )
    return held


def _split(state: State, i: int, ratio: float) -> None:
    set_mark(state.market, i, state.market.mark[i] / ratio)
    state.market.spread[i] /= ratio
    state.market.taken[i] *= ratio
    for sleeve in state.sleeves:
        j = sleeve.record_account.place[i]
        if j >= 0:
            for account in (sleeve.record_account, sleeve.book_account):
                account.position[j] *= ratio
                account.pending_quantity[j] *= ratio
            _split_orders(sleeve.orders, j, ratio)
    if state.clock.trading:
        log = state.logs.split
        if log.on:
            row = claim(state, log, 1)
            log.symbol[row] = i
            log.ratio[row] = ratio
    state.carry.split_instrument, state.carry.split_ratio = i, ratio
    call(state.clock, state.carry.split_call)  # bars and features are restated in Python


def _split_orders(orders: Orders, j: int, ratio: float) -> None:
    for k in range(orders.count):
        order = orders.table[k]
        if order["j"] == j:
            order["quantity"] *= ratio
            order["limit"] /= ratio
            order["stop"] /= ratio
    _split_bracket(orders.next_brackets[j], ratio)
    _split_bracket(orders.brackets[j], ratio)


def _split_bracket(bracket: np.void, ratio: float) -> None:
    bracket["stop_loss"] /= ratio
    bracket["take_profit"] /= ratio
    bracket["best"] /= ratio


def _delist(state: State, i: int, payout: float) -> None:
    held = 0.0
    state.market.delisted[i] = state.market.any_delisted = True
    for sleeve in state.sleeves:
        j = sleeve.record_account.place[i]
        if j >= 0:
            held += sleeve.book_account.position[j]
            for account in (sleeve.record_account, sleeve.book_account):
                _pay_out(account, state.market, j, payout)
            sleeve.orders.next_brackets[j]["live"] = sleeve.orders.brackets[j]["live"] = 0
    if state.clock.trading:
        log = state.logs.delisting
        if log.on:
            row = claim(state, log, 1)
            log.symbol[row] = i
            log.quantity[row] = held
            log.payout[row] = payout


def _pay_out(account: AccountState, market: MarketState, j: int, payout: float) -> None:
    i = account.instrument[j]
    account.cash[market.currency[i]] += account.position[j] * payout * market.multiplier[i]
    account.position[j] = account.pending_quantity[j] = 0.0
