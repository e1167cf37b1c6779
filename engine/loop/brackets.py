"""Stop-losses, take-profits and trailing stops on a sleeve's positions."""

import math

import numpy as np

from fxsim.engine.loop.codes import STOP_LOSS, TAKE_PROFIT, TRAILING_STOP
from fxsim.engine.loop.order_fills import fill_alone, move_to_level, owe, quote
from fxsim.engine.loop.state import ClockState, SleeveState, State

CANCELLED = -1


def take_over(state: State, sleeve: SleeveState, j: int) -> None:
    """Put in force what the sleeve last asked for. Until now the earlier bracket guarded the open bar."""
    wish, bracket = sleeve.orders.next_brackets[j], sleeve.orders.brackets[j]
    if wish["live"] == 0:
        return
    still_trailing = bracket["live"] and bracket["trail"] > 0.0 and bracket["side"] == wish["side"]
    bracket["best"] = bracket["best"] if still_trailing else wish["best"]
    bracket["live"], wish["live"] = wish["live"] != CANCELLED, 0
    bracket["until"], bracket["bars"], bracket["trail"] = wish["until"], wish["bars"], wish["trail"]
    bracket["stop_loss"], bracket["take_profit"] = wish["stop_loss"], wish["take_profit"]
    bracket["side"] = 0.0
    attach(state, sleeve, j, wish["side"])


def attach(state: State, sleeve: SleeveState, j: int, best_side: float) -> None:
    """A bracket guards the first position that it meets, and lapses when that one closes or turns."""
    record, bracket = sleeve.record_account, sleeve.orders.brackets[j]
    side = np.sign(record.position[j])
    if bracket["side"] != 0.0:
        bracket["live"] &= side == bracket["side"]
    elif side != 0.0:
        bracket["side"] = side
        if side != best_side:
            i = record.instrument[j]
            bracket["best"] = quote(state, i, state.market.mark[i], -side)
    elif not (record.rebalance_pending[j] or record.pending_quantity[j] != 0.0 or _has_entry(sleeve, j)):
        bracket["live"] = 0


def _has_entry(sleeve: SleeveState, j: int) -> bool:
    table = sleeve.orders.table
    for k in range(sleeve.orders.count):
        if table[k]["j"] == j and table[k]["quantity"] != 0.0:
            return True
    return False


def _stop(bracket: np.void) -> tuple[float, int]:
    """The nearer of the fixed and the trailing stop, with its kind; NaN if there is neither."""
    side, fixed = bracket["side"], bracket["stop_loss"]
    trailing = bracket["best"] * (1.0 - side * bracket["trail"])
    if math.isnan(fixed) or side * (trailing - fixed) > 0.0:
        return trailing, TRAILING_STOP
    return fixed, STOP_LOSS


def _improve(bracket: np.void, price: float) -> None:
    if bracket["side"] * (price - bracket["best"]) > 0.0:
        bracket["best"] = price


def exit_at_mark(state: State, sleeve: SleeveState, j: int) -> tuple[float, int]:
    """The price and kind of an exit that a single price triggers, as after a gap; or NaN."""
    i, bracket = sleeve.record_account.instrument[j], sleeve.orders.brackets[j]
    side = bracket["side"]
    price = quote(state, i, state.market.mark[i], -side)
    stop, kind = _stop(bracket)
    if side * (price - stop) <= 0.0:
        return price, kind
    _improve(bracket, price)
    return (price if side * (price - bracket["take_profit"]) > 0.0 else math.nan), TAKE_PROFIT


def exit_in_range(state: State, sleeve: SleeveState, j: int, held_from_open: bool) -> tuple[float, int]:
    """The level and kind of an exit inside the bar, or NaN. The order of high and low is unknown.

    So the stop wins over the target, and a position entered inside the bar may count only on the close
    for its best price.
    """
    i, bracket, bars = sleeve.record_account.instrument[j], sleeve.orders.brackets[j], state.market.bars
    side = bracket["side"]
    close = quote(state, i, bars.close[i], -side)
    worst = quote(state, i, bars.low[i] if side > 0.0 else bars.high[i], -side)
    best = quote(state, i, bars.high[i] if side > 0.0 else bars.low[i], -side) if held_from_open else close
    stop, kind = _stop(bracket)
    reaches_target = side * (best - bracket["take_profit"]) > 0.0
    if side * (worst - stop) <= 0.0:
        state.risk.ambiguous_bars += reaches_target and state.clock.trading
        return stop, kind
    if reaches_target:
        return bracket["take_profit"], TAKE_PROFIT
    _improve(bracket, best)
    stop, kind = _stop(bracket)
    return (stop if side * (close - stop) <= 0.0 else math.nan), kind  # the close does follow the best


def leave(
    state: State, clock: ClockState, sleeve: SleeveState, j: int, level: float, kind: int, in_range: bool
) -> None:
    record, bracket = sleeve.record_account, sleeve.orders.brackets[j]
    i = record.instrument[j]
    if in_range:
        move_to_level(state, clock, sleeve, i, level, -bracket["side"])
    if bracket["live"]:
        bracket["live"] = 0
        owe(state, sleeve, j, -(record.position[j] + record.pending_quantity[j]), kind)
        if record.rebalance_pending[j] and record.weight[j] * bracket["side"] < 0.0:
            record.order_controlled[j] = False  # a turn that was decided while the bar was open still stands
        else:
            record.rebalance_pending[j] = sleeve.book_account.rebalance_pending[j] = False
    fill_alone(state, clock, sleeve, i)
