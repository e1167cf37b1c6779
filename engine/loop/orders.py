"""Working the sleeves' market, limit and stop orders and their brackets against prices and bars."""

import math

import numpy as np

from fxsim.engine.loop import brackets
from fxsim.engine.loop.codes import (
    AT_CLOSE,
    AT_OPEN,
    BELOW_LOT,
    DELISTED,
    EXPIRED,
    IN_RANGE,
    NO_MARGIN,
    TOO_MANY_ORDERS,
)
from fxsim.engine.loop.ledger import net_positions, revalue_group
from fxsim.engine.loop.logs import refuse
from fxsim.engine.loop.order_fills import fill_alone, move_to_level, owe, quote, share_quantity
from fxsim.engine.loop.prices import has_range
from fxsim.engine.loop.quantities import RESIDUE, closes, whole_lots
from fxsim.engine.loop.restrictions import exceeds_margin, volume_room
from fxsim.engine.loop.state import ClockState, SleeveState, State
from fxsim.engine.native.intrinsics import run_stage


def work_orders(state: State, clock: ClockState) -> None:
    in_range = clock.moment == IN_RANGE
    if in_range:
        for i in range(len(state.market.offered)):
            state.market.offered[i] = False
    for sleeve in state.sleeves:
        if in_range:
            _work_brackets(state, clock, sleeve, -1)
        _work_entries(state, clock, sleeve)
    if not in_range:
        run_stage(state.stages.trade, state, clock)
    state.resting = False
    for sleeve in state.sleeves:
        if not in_range:
            _work_brackets(state, clock, sleeve, -1)
        state.resting |= _tidy(state, clock, sleeve)


def _is_priced(state: State, i: int) -> bool:
    return has_range(state.market, i) if state.clock.moment == IN_RANGE else bool(state.market.offered[i])


def _is_open(state: State, i: int) -> bool:
    return bool(state.market.opened_at[i] >= state.market.closed_at[i])


def _has_lapsed(clock: ClockState, order: np.void) -> bool:
    # A bar that opens at the instant of expiry is too late, and one that closes then is not.
    return bool(order["bars"] == 0 or clock.now >= order["until"] + (clock.moment != AT_OPEN))


def _work_entries(state: State, clock: ClockState, sleeve: SleeveState) -> None:
    in_range = clock.moment == IN_RANGE
    for k in range(sleeve.orders.count):
        order = sleeve.orders.table[k]
        j = order["j"]
        i = sleeve.record_account.instrument[j]
        if order["quantity"] == 0.0 or not _is_priced(state, i) or _has_lapsed(clock, order):
            continue
        if order["cancelled"] and not in_range:
            continue
        order["armed"] |= clock.moment == AT_OPEN  # a bar that was already open cannot fill it
        level = _entry_level(state, order, i, in_range) if order["armed"] or not in_range else math.nan
        if math.isnan(level):
            continue
        if in_range:
            move_to_level(state, clock, sleeve, i, level, np.sign(order["quantity"]))
        _accept(state, sleeve, order, i)
        if in_range:
            _fill_in_range(state, clock, sleeve, j)


def _entry_level(state: State, order: np.void, i: int, in_range: bool) -> float:
    """The quote at which the order fills, or NaN. A stop needs a touch; a limit must be traded through."""
    side, market = np.sign(order["quantity"]), state.market
    dearest = cheapest = quote(state, i, market.mark[i], side)
    if in_range:
        high, low = quote(state, i, market.bars.high[i], side), quote(state, i, market.bars.low[i], side)
        dearest, cheapest = (high, low) if side > 0.0 else (low, high)
    stop, limit = float(order["stop"]), float(order["limit"])
    if not math.isnan(stop):
        if side * (dearest - stop) < 0.0:
            return math.nan
        order["stop"] = math.nan  # from now on it is a market order, or a limit order
        if in_range:
            return math.nan if side * (stop - limit) > 0.0 else stop
    if in_range:
        return limit if side * (limit - cheapest) > 0.0 else math.nan
    return math.nan if side * (limit - cheapest) <= 0.0 else cheapest


def _accept(state: State, sleeve: SleeveState, order: np.void, i: int) -> None:
    """Owe as much of a triggered order as the volume allows, or refuse it."""
    market, j, asked = state.market, order["j"], float(order["quantity"])
    if asked == 0.0:
        return
    held = sleeve.record_account.position[j] + sleeve.record_account.pending_quantity[j]
    # A split can leave a fraction of a lot, which an order that closes the position takes with it.
    whole = asked if closes(held, asked) else whole_lots(asked, market.lot[i])
    room = volume_room(market, i, min(order["volume_share"], state.risk.volume_share[i]))
    quantity = (
        whole
        if abs(whole) <= room * (1.0 + RESIDUE)
        else whole_lots(math.copysign(room, whole), market.lot[i])
    )
    if whole == 0.0 or _lacks_margin(state, i, share_quantity(sleeve, j, quantity, market.lot[i])):
        refuse(state, i, sleeve.book_account.sleeve, BELOW_LOT if whole == 0.0 else NO_MARGIN, asked)
        order["quantity"] = 0.0
    elif quantity != 0.0:
        order["quantity"] = whole - quantity
        owe(state, sleeve, j, quantity, order["kind"])


def _lacks_margin(state: State, i: int, quantity: float) -> bool:
    if not (state.stages.margin and state.clock.trading):
        return False
    revalue_group(state.book, state.market)
    net_positions(state.book, True)
    held = state.book.scratch[i]
    state.book.scratch[i] += quantity
    return abs(held + quantity) > abs(held) and exceeds_margin(state)


def _fill_in_range(state: State, clock: ClockState, sleeve: SleeveState, j: int) -> None:
    i, bracket = sleeve.record_account.instrument[j], sleeve.orders.brackets[j]
    entry, was_attached = quote(state, i, state.market.mark[i], 0.0), bracket["side"] != 0.0
    fill_alone(state, clock, sleeve, i)
    if bracket["live"]:
        brackets.attach(state, sleeve, j, 0.0)
        if not was_attached:
            bracket["best"] = quote(state, i, entry, -bracket["side"])
            _work_brackets(state, clock, sleeve, j)


def _work_brackets(state: State, clock: ClockState, sleeve: SleeveState, just_entered: int) -> None:
    """Check every bracket that has a new price, or only that of an entry inside this bar."""
    in_range = clock.moment == IN_RANGE
    first, last = (0, len(sleeve.target)) if just_entered < 0 else (just_entered, just_entered + 1)
    for j in range(first, last):
        bracket = sleeve.orders.brackets[j]
        if not _is_priced(state, sleeve.record_account.instrument[j]):
            continue
        if not in_range:
            if bracket["live"]:
                brackets.attach(state, sleeve, j, 0.0)
            brackets.take_over(state, sleeve, j)
        if not bracket["live"] or bracket["side"] == 0.0 or _has_lapsed(clock, bracket):
            continue
        if in_range:
            level, kind = brackets.exit_in_range(state, sleeve, j, just_entered < 0)
        else:
            level, kind = brackets.exit_at_mark(state, sleeve, j)
        if not math.isnan(level):
            brackets.leave(state, clock, sleeve, j, level, kind, in_range)


def _tidy(state: State, clock: ClockState, sleeve: SleeveState) -> bool:
    """Age the orders and drop those that are done. Returns whether any are left."""
    orders, record = sleeve.orders, sleeve.record_account
    if orders.overflow:
        refuse(state, record.instrument[orders.overflow_j], record.sleeve, TOO_MANY_ORDERS, orders.overflow)
        orders.overflow = 0.0
    kept = 0
    for k in range(orders.count):
        order = orders.table[k]
        i = record.instrument[order["j"]]
        if order["quantity"] == 0.0 or (
            order["cancelled"] and (_is_priced(state, i) or not _is_open(state, i))
        ):
            continue
        _age(state, clock, order, i, order["armed"] != 0)
        if state.market.delisted[i] or _has_lapsed(clock, order):
            refuse(
                state, i, record.sleeve, DELISTED if state.market.delisted[i] else EXPIRED, order["quantity"]
            )
        else:
            orders.table[kept] = order
            kept += 1
    orders.count, guarded = kept, False
    for j in range(len(record.position)):
        bracket = orders.brackets[j]
        if bracket["live"]:
            _age(state, clock, bracket, record.instrument[j], True)
            bracket["live"] = not _has_lapsed(clock, bracket)
        guarded |= bracket["live"] != 0 or orders.next_brackets[j]["live"] != 0
    return kept > 0 or guarded


def _age(state: State, clock: ClockState, order: np.void, i: int, armed: bool) -> None:
    a_bar_is_over = clock.moment == AT_CLOSE or (clock.moment == IN_RANGE and armed)
    if a_bar_is_over and _is_priced(state, i) and order["bars"] > 0:
        order["bars"] -= 1
