"""Where an order's entry and exits trigger, and which of an instrument's triggers the price meets next.

Levels are prices on the order's own side: asks for buys, and bids for sales. A walk follows the mid.
"""

import math

import numpy as np

from fxsim.engine.loop.order_table import END, Orders
from fxsim.engine.loop.path_state import Walk
from fxsim.engine.loop.state import MarketState

# An order's triggers. At one level they fire in this order.
STOP_EXIT, TARGET_EXIT, ENTRY = range(3)
UP, DOWN, ANY = 1.0, -1.0, 0.0
NUDGE = 1e-12  # of the price: more than rounding error, and far less than a tick


def start_walk(walk: Walk, market: MarketState, i: int, position: float, in_bar: bool) -> None:
    """Stand at the instrument's mark. Inside a bar, that is its open, and the bar's range can be reached."""
    walk.i = i
    walk.in_bar = in_bar
    walk.point = walk.price = market.mark[i]
    walk.spread = market.spread[i]
    walk.position = position
    walk.traded = 0.0
    walk.exits_wait = walk.entries_wait = False
    walk.scale = abs(market.mark[i])


def trailing_level(order: np.void) -> float:
    """The nearer of an order's two trails, or NaN."""
    distance = order["trail"] * abs(order["best"])
    if math.isnan(distance) or order["trail_distance"] < distance:
        distance = order["trail_distance"]
    return float(order["best"] - order["side"] * distance)


def trail_is_nearer(order: np.void) -> bool:
    return bool(
        math.isnan(order["stop_loss"]) or order["side"] * (trailing_level(order) - order["stop_loss"]) > 0.0
    )


def trigger_of(order: np.void, part: int) -> tuple[float, float, bool]:
    """A trigger's level, the side that it trades on and whether it is a stop. The level is NaN if it is idle."""
    side = float(order["side"])
    if part == ENTRY:
        is_stop = not (order["triggered"] or math.isnan(order["stop"]))
        level = order["stop"] if is_stop else order["limit"]
        return (level if order["quantity"] != 0.0 and not order["capped"] else math.nan), side, is_stop
    if order["guarded"] == 0.0:
        return math.nan, side, False
    if part == TARGET_EXIT:
        return order["take_profit"], -side, False
    return (trailing_level(order) if trail_is_nearer(order) else order["stop_loss"]), -side, True


def _threshold(walk: Walk, level: float, side: float) -> float:
    """A stop needs a touch and a limit must be traded through, so either way a buy's level is nudged down."""
    return level - side * NUDGE * (walk.scale + abs(level))


def _extreme(market: MarketState, i: int, side: float, direction: float) -> float:
    """The farthest that the bar's bids or asks went in one direction."""
    if not market.has_quotes:
        return float(market.bars.high[i] if direction == UP else market.bars.low[i])
    if side > 0.0:
        return float(market.ask_high[i] if direction == UP else market.ask_low[i])
    return float(market.bid_high[i] if direction == UP else market.bid_low[i])


def find_next(orders: Orders, j: int, walk: Walk, market: MarketState, heading: float) -> bool:
    """Find the first trigger that the price meets going UP or DOWN, or for ANY the first that it has passed.

    It is left in `walk`. `walk.close_passes` says whether the bar's close is past any trigger on that heading.
    """
    walk.row = END
    walk.close_passes = False
    nearest = math.inf
    k = orders.first[j]
    while k != END:
        order = orders.table[k]
        if order["live"] and order["armed"]:
            for part in range(3):
                level, side, is_stop = trigger_of(order, part)
                waits = walk.entries_wait if part == ENTRY else walk.exits_wait or side * walk.position >= 0.0
                if math.isnan(level) or waits:
                    continue
                direction = side if is_stop else -side
                threshold = _threshold(walk, level, side)
                if walk.in_bar and direction * (threshold - _extreme(market, walk.i, side, direction)) > 0.0:
                    continue
                point = threshold - side * walk.spread / 2
                gap = direction * (point - walk.point)
                if direction != heading and not (heading == ANY and gap <= 0.0):
                    continue
                close = market.bars.close[walk.i] + side * market.bars.spread[walk.i] / 2
                walk.close_passes |= direction * (threshold - close) <= 0.0
                is_tie = abs(gap - nearest) <= NUDGE * walk.scale
                if (part < walk.part) if is_tie else (gap < nearest):
                    nearest = gap
                    walk.row, walk.part = k, part
                    walk.next_point = point
                    walk.next_price = level - side * walk.spread / 2
        k = order["next"]
    return walk.row != END


def is_at_level(walk: Walk) -> bool:
    """Whether the trigger that was found would fill at its own level, rather than at a price past it."""
    return abs(walk.next_price - walk.price) <= NUDGE * walk.scale
