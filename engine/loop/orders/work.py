"""The stage that works every sleeve's orders: at single prices, inside bars, and around each decision."""

import math

import numpy as np

from fxsim.engine.loop.codes import AFTER_DECISIONS, AT_CLOSE, AT_THE_CLOSE, BEFORE_DECISIONS, IN_RANGE
from fxsim.engine.loop.order_table import END
from fxsim.engine.loop.orders.fills import after_trade, fill, stand_at_mark
from fxsim.engine.loop.orders.firing import attach_protection, fit_to_position
from fxsim.engine.loop.orders.paths import plan_bar
from fxsim.engine.loop.orders.triggers import ANY, ENTRY, find_next
from fxsim.engine.loop.orders.upkeep import age, arm, expire, follow_bar, tidy
from fxsim.engine.loop.prices import convert, has_range, is_awaited
from fxsim.engine.loop.state import ClockState, SleeveState, State
from fxsim.engine.native.intrinsics import run_stage


def work_orders(state: State, clock: ClockState) -> None:
    """Do what `clock.moment` calls for."""
    if clock.moment == IN_RANGE:
        _inside_bars(state, clock)
        return  # the closes follow at once
    if clock.moment == BEFORE_DECISIONS:
        for sleeve in state.sleeves:
            for j in range(len(sleeve.target)):
                age(state, sleeve, j)
    elif clock.moment != AFTER_DECISIONS:
        _at_prices(state, clock)
    tidy(state)


def _has_price(state: State, sleeve: SleeveState, j: int) -> bool:
    """Whether the sleeve has orders in the instrument, and any of them could fill at its mark."""
    market = state.market
    i = sleeve.record_account.instrument[j]
    is_priced = market.offered[i] or (state.clock.moment == AT_CLOSE and market.bars.fresh[i])
    return bool(sleeve.orders.first[j] != END and is_priced and not market.delisted[i])


def _at_prices(state: State, clock: ClockState) -> None:
    """All that these prices trigger is one trade. Exits that it starts may make another at the same prices."""
    is_first = True
    while not clock.fault:
        for sleeve in state.sleeves:
            for j in range(len(sleeve.target)):
                if _has_price(state, sleeve, j):
                    _fill_at_mark(state, sleeve, j, is_first)
        if not (state.filling or (is_first and is_awaited(state.market))):
            break
        _trade(state, clock)
        is_first = False
    if clock.moment == AT_CLOSE:
        for sleeve in state.sleeves:
            for j in range(len(sleeve.target)):
                i = sleeve.record_account.instrument[j]
                if state.market.bars.fresh[i]:
                    follow_bar(state.market, sleeve.orders, j, i)


def _trade(state: State, clock: ClockState) -> None:
    run_stage(state.stages.trade, state, clock)
    state.filling = False
    for sleeve in state.sleeves:
        for j in range(len(sleeve.target)):
            is_offered = state.market.offered[sleeve.record_account.instrument[j]]
            if sleeve.filling[j] or (is_offered and sleeve.orders.first[j] != END):
                after_trade(state, sleeve, j, not is_offered)


def _fill_at_mark(state: State, sleeve: SleeveState, j: int, is_first: bool) -> None:
    """Orders without a level go first. The rest follow in the order in which the price has passed them."""
    orders, record, walk = sleeve.orders, sleeve.record_account, state.walk
    is_offered = state.market.offered[record.instrument[j]]  # if not, it is a close whose bar has been worked
    if is_first and is_offered:
        arm(state, sleeve, j)
        expire(state.clock, orders, j)
    stand_at_mark(state, sleeve, j, False)
    held = np.sign(walk.position)
    # An entry must know the position that it adds to or reduces, so a trade that is already due goes first.
    is_due = record.rebalance_pending[j] or record.pending_quantity[j] != 0.0
    walk.entries_wait = is_first and is_offered and is_due
    if not record.rebalance_pending[j]:
        fit_to_position(orders, j, walk.position)
    k = orders.first[j]
    while k != END and not walk.entries_wait:
        if _fills_without_level(state, orders.table[k], walk.i, is_offered):
            walk.row, walk.part = k, ENTRY
            fill(state, sleeve, j, False)
        k = orders.table[k]["next"]
    if not is_offered:
        return
    coming = np.sign(record.weight[j] if record.rebalance_pending[j] else walk.position)
    walk.exits_wait = coming != held  # the position is being closed or turned anyway
    if coming == held:
        attach_protection(orders, j, walk, walk.position)
    while find_next(orders, j, walk, state.market, ANY):
        fill(state, sleeve, j, False)


def _fills_without_level(state: State, order: np.void, i: int, is_offered: bool) -> bool:
    if not (order["live"] and order["armed"]) or order["capped"] or order["quantity"] == 0.0:
        return False
    if order["kind"] == AT_THE_CLOSE:
        return bool(
            state.market.closed_at[i] >= order["session_close"] or state.clock.now > order["session_close"]
        )
    return is_offered and math.isnan(order["limit"]) and (order["triggered"] or math.isnan(order["stop"]))


def _inside_bars(state: State, clock: ClockState) -> None:
    """Plan each sleeve's path through each bar, and trade the fills in turns. The marks are at the opens."""
    state.paths.count = 0
    for sleeve in state.sleeves:
        for j in range(len(sleeve.target)):
            sleeve.next_fill[j] = sleeve.last_fill[j] = 0
            i = sleeve.record_account.instrument[j]
            if sleeve.orders.first[j] != END and has_range(state.market, i) and not state.market.delisted[i]:
                expire(clock, sleeve.orders, j)
                plan_bar(state, sleeve, j)
    while state.paths.count and _find_turn(state) and not clock.fault:
        if state.stages.margin:
            state.risk.more_fills = True
            run_stage(state.stages.margin, state, clock)
            state.risk.more_fills = False
        _take_turn(state)
        if state.filling:
            _trade(state, clock)
            state.risk.filled_at = clock.now


def _find_turn(state: State) -> bool:
    """Find each instrument's next price: of the sleeves' next fills, the nearest to its mark.

    Also narrow `risk.floor` and `risk.ceiling` to how far the price can go before any fill that is to come.
    """
    market, paths, risk = state.market, state.paths, state.risk
    for i in range(len(market.mark)):
        paths.turn_price[i] = math.nan
        risk.floor[i] = market.bars.low[i]
        risk.ceiling[i] = market.bars.high[i]
    found = False
    for sleeve in state.sleeves:
        for j in range(len(sleeve.target)):
            i = sleeve.record_account.instrument[j]
            for planned in range(sleeve.next_fill[j], sleeve.last_fill[j]):
                price = paths.price[planned]
                if price <= market.mark[i]:
                    risk.floor[i] = max(risk.floor[i], price)
                if price >= market.mark[i]:
                    risk.ceiling[i] = min(risk.ceiling[i], price)
                if planned == sleeve.next_fill[j] and _is_sooner(price, paths.turn_price[i], market.mark[i]):
                    paths.turn_price[i] = price
                    found = True
    return found


def _is_sooner(price: float, other: float, mark: float) -> bool:
    """Of two prices as near as each other, the lower is sooner. Any is sooner than NaN."""
    farther = abs(price - mark) - abs(other - mark)
    return price < other if abs(farther) <= 1e-12 * abs(mark) else not farther > 0.0


def _take_turn(state: State) -> None:
    market, paths, walk = state.market, state.paths, state.walk
    for i in range(len(market.mark)):
        if not math.isnan(paths.turn_price[i]):
            market.mark[i] = paths.turn_price[i]
            market.unit_value[i] = market.mark[i] * market.worth[i]
    convert(market)
    for sleeve in state.sleeves:
        for j in range(len(sleeve.target)):
            planned = sleeve.next_fill[j]
            i = sleeve.record_account.instrument[j]
            if planned < sleeve.last_fill[j] and paths.price[planned] == paths.turn_price[i]:
                sleeve.next_fill[j] += 1
                stand_at_mark(state, sleeve, j, True)
                walk.row, walk.part = paths.row[planned], paths.part[planned]
                fill(state, sleeve, j, paths.at_level[planned])
