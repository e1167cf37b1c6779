"""What happens to orders between fills: arming, amending, trailing, expiry, events and freeing their rows."""

import math

import numpy as np

from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.loop.codes import (
    AMENDED,
    AT_OPEN,
    AT_THE_CLOSE,
    CANCELLED,
    DELISTED,
    EXPIRED,
    PLACED,
    PROTECTION,
    TOO_MANY_ORDERS,
)
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.order_table import (
    END,
    NO_REFUSAL,
    Orders,
    is_open,
    refuse_entry,
    trails,
    withdraw,
)
from fxsim.engine.loop.orders.triggers import ENTRY, NUDGE, trigger_of
from fxsim.engine.loop.prices import has_range
from fxsim.engine.loop.sessions import session_close
from fxsim.engine.loop.state import ClockState, MarketState, SleeveState, State


def arm(state: State, sleeve: SleeveState, j: int) -> None:
    """At one of the instrument's prices, put in force all that the sleeve has asked for and that is due."""
    orders = sleeve.orders
    i = sleeve.record_account.instrument[j]
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        order["capped"] = False
        if order["cancel_due"] <= orders.decisions:
            order["live"] = False
        elif order["live"] and not order["armed"] and order["due"] <= orders.decisions:
            if order["is_amendment"]:
                _amend(orders, j, order, state.market.bars.close[i], state.market.bars.spread[i])
            else:
                order["armed"] = order["is_new"] = True
                if order["kind"] == AT_THE_CLOSE:
                    order["session_close"] = session_close(state, i)
        k = order["next"]


def _amend(orders: Orders, j: int, change: np.void, close: float, spread: float) -> None:
    change["live"] = False
    k = orders.first[j]
    while orders.table[k]["id"] != change["id"]:
        k = orders.table[k]["next"]
    order = orders.table[k]  # the amendment itself, if its order has ended
    if order["guarded"] > 0.0 and not trails(order):
        order["best"] = close - order["side"] * spread / 2
    if order["quantity"] != 0.0:
        order["quantity"] = _changed(order["quantity"], change["quantity"])
    order["limit"] = _changed(order["limit"], change["limit"])
    order["stop"] = _changed(order["stop"], change["stop"])
    order["stop_loss"] = _changed(order["stop_loss"], change["stop_loss"])
    order["take_profit"] = _changed(order["take_profit"], change["take_profit"])
    order["trail"] = _changed(order["trail"], change["trail"])
    order["trail_distance"] = _changed(order["trail_distance"], change["trail_distance"])
    order["is_new"] |= not (math.isnan(change["limit"]) and math.isnan(change["take_profit"]))


def _changed(old: float, new: float) -> float:
    return old if math.isnan(new) else new


def expire(clock: ClockState, orders: Orders, j: int) -> None:
    """Before a price or a bar is worked. A bar that opens at `until` is too late, and one that closes then is not."""
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        if clock.now >= order["until"] + (clock.moment != AT_OPEN):
            _lapse(order)
        k = order["next"]


def age(state: State, sleeve: SleeveState, j: int) -> None:
    """Before the sleeve decides, so that it sees which of its orders have expired."""
    orders = sleeve.orders
    had_bar = sleeve.bars.active and sleeve.bars.fresh[j] and state.clock.stepping
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        if had_bar and order["armed"] and order["bars"] > 0:
            order["bars"] -= 1
        if order["bars"] == 0 or state.clock.now >= order["until"]:
            _lapse(order)
        k = order["next"]


def _lapse(order: np.void) -> None:
    """Expiry ends an entry or protection. The exits of what an order has opened stay."""
    if order["kind"] == PROTECTION:
        withdraw(order)
    elif order["live"] and order["quantity"] != 0.0:
        refuse_entry(order, EXPIRED)
    order["until"] = NEVER - 1
    order["bars"] = -1


def follow_bar(market: MarketState, orders: Orders, j: int, i: int) -> None:
    """Move the trails to the best price of the bar that has just closed."""
    bars = market.bars
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        side = order["side"]
        best = bars.close[i] - side * bars.spread[i] / 2
        if has_range(market, i) and not order["entered_inside"]:
            if market.has_quotes:
                best = market.bid_high[i] if side > 0.0 else market.ask_low[i]
            else:
                best = bars.high[i] if side > 0.0 else bars.low[i]
        if trails(order) and side * (best - order["best"]) > 0.0:
            order["best"] = best
        order["entered_inside"] = False
        k = order["next"]


def tidy(state: State) -> None:
    """Log what has happened to orders, free the rows of those that have ended, and note what to watch for."""
    market = state.market
    state.resting = state.orders_changed = False
    state.orders_due = NEVER
    for i in range(len(market.mark)):
        market.watch_above[i] = math.inf
        market.watch_below[i] = -math.inf
    for sleeve in state.sleeves:
        orders, record = sleeve.orders, sleeve.record_account
        if orders.overflow_j != END:
            refuse(
                state,
                record.instrument[orders.overflow_j],
                record.sleeve,
                TOO_MANY_ORDERS,
                orders.overflow,
                0,
            )
            orders.overflow = 0.0
            orders.overflow_j = END
        orders.open_count = 0
        for j in range(len(orders.first)):
            if orders.first[j] != END:
                _tidy_instrument(state, sleeve, j)


def _tidy_instrument(state: State, sleeve: SleeveState, j: int) -> None:
    orders, record, market = sleeve.orders, sleeve.record_account, state.market
    i = record.instrument[j]
    bar_is_open = market.opened_at[i] >= market.closed_at[i]
    expects_position = _expects_position(sleeve, j)
    k = orders.first[j]
    orders.first[j] = END
    while k != END:
        order = orders.table[k]
        following = order["next"]
        if order["cancel_due"] <= orders.decisions and not (order["armed"] and bar_is_open):
            order["live"] = False
        if (
            order["kind"] == PROTECTION
            and order["armed"]
            and order["guarded"] == 0.0
            and not expects_position
        ):
            withdraw(order)
        if market.delisted[i] and order["live"]:
            if order["quantity"] != 0.0 and is_open(order):
                refuse_entry(order, DELISTED)
            withdraw(order)
        _log(state, record.sleeve, i, order)
        if order["live"]:
            _keep(orders, j, k)
            _watch(state, i, order)
        else:
            order["next"] = orders.free
            orders.free = k
        k = following


def _expects_position(sleeve: SleeveState, j: int) -> bool:
    """Whether protection has anything to wait for: a position, a weight, or an order's entry."""
    orders, record = sleeve.orders, sleeve.record_account
    expects = record.rebalance_pending[j] or record.position[j] != 0.0 or record.pending_quantity[j] != 0.0
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        expects |= order["live"] and order["quantity"] != 0.0 and not order["is_amendment"]
        k = order["next"]
    return bool(expects)


def _keep(orders: Orders, j: int, k: int) -> None:
    order = orders.table[k]
    order["next"] = END
    order["is_new"] = False
    if orders.first[j] == END:
        orders.first[j] = k
    else:
        orders.table[orders.last[j]]["next"] = k
    orders.last[j] = k
    orders.open_count += is_open(order) and order["kind"] != PROTECTION


def _watch(state: State, i: int, order: np.void) -> None:
    """Say when the loop must next look at an order: at an instant, or once a price passes a level."""
    market = state.market
    state.resting = True
    is_unsettled = not order["armed"] or order["cancel_due"] != NEVER or order["bars"] > 0
    if order["kind"] == PROTECTION:
        is_waiting = order["guarded"] == 0.0  # for a position
    else:  # for volume
        has_level = not math.isnan(trigger_of(order, ENTRY)[0])
        is_waiting = order["quantity"] != 0.0 and not has_level and order["kind"] != AT_THE_CLOSE
    due = LONG_AGO if is_unsettled or is_waiting else min(order["until"], order["session_close"])
    state.orders_due = min(state.orders_due, due)
    for part in range(3):
        level, side, is_stop = trigger_of(order, part)
        _watch_level(market, i, level, side if is_stop else -side)
    if trails(order):
        _watch_level(market, i, order["best"], order["side"])


def _watch_level(market: MarketState, i: int, level: float, direction: float) -> None:
    early = 4 * NUDGE * abs(level)
    if direction > 0.0 and level - early < market.watch_above[i]:
        market.watch_above[i] = level - early
    elif direction < 0.0 and level + early > market.watch_below[i]:
        market.watch_below[i] = level + early


def _log(state: State, sleeve: int, i: int, order: np.void) -> None:
    """An order from the warm-up is logged as placed when trading starts."""
    if not state.clock.trading:
        order["refusal"] = NO_REFUSAL
        return
    if order["log_placed"]:
        _log_order(state, sleeve, i, order, AMENDED if order["is_amendment"] else PLACED)
    if order["refusal"] != NO_REFUSAL:
        refuse(state, i, sleeve, order["refusal"], order["refused_quantity"], order["id"])
    if order["log_cancelled"]:
        _log_order(state, sleeve, i, order, CANCELLED)
    order["log_placed"] = order["log_cancelled"] = False
    order["refusal"] = NO_REFUSAL


def _log_order(state: State, sleeve: int, i: int, order: np.void, action: int) -> None:
    log = state.logs.order
    if log.on:
        row = claim(state, log, 1)
        log.sleeve[row] = sleeve
        log.symbol[row] = i
        log.id[row] = order["id"]
        log.action[row] = action
        log.kind[row] = order["kind"]
        log.quantity[row] = order["quantity"]
        log.limit[row] = order["limit"]
        log.stop[row] = order["stop"]
        log.stop_loss[row] = order["stop_loss"]
        log.take_profit[row] = order["take_profit"]
        log.trail[row] = order["trail"]
        log.trail_distance[row] = order["trail_distance"]
        log.oco[row] = order["oco"]
