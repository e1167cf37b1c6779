"""A sleeve's orders: the table that the sleeve adds rows to, and that the loop works."""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import NEVER
from fxsim.engine.native.structs import Struct

END = -1  # of a list of rows
NO_REFUSAL = -1

# Each field with its value in a new row. A level that is NaN is absent or, in an amendment, unchanged.
_FIELDS = {
    "id": 0,
    "next": END,  # the instrument's next row, in the order of placing
    "kind": 0,  # one of `codes.ORDER_KINDS`
    "is_amendment": False,  # the row changes the order with its `id`, once it is due
    "live": True,
    # When it works.
    "due": 0,  # the count of the sleeve's decisions from which it may
    "cancel_due": NEVER,
    "armed": False,  # it has met a price, so it was there when the current bar opened
    "is_new": False,  # it has not rested through a price yet, so a fill would take liquidity
    "until": NEVER - 1,
    "bars": -1,  # left until it expires; -1 for no limit
    "session_close": NEVER,  # when an order at the close fills
    # The entry.
    "side": 0.0,  # 1 to buy and -1 to sell; for protection, the side of the position that `best` is of
    "quantity": 0.0,  # signed, and still to fill
    "limit": math.nan,
    "stop": math.nan,
    "triggered": False,  # its stop has been touched
    "volume_share": math.inf,
    "capped": False,  # the volume allows no more at this price
    "oco": 0,  # shared by orders that cancel one another
    "reduce_only": False,
    "met_position": False,  # a reduce-only order lapses with the position that it met
    # The exits.
    "stop_loss": math.nan,
    "take_profit": math.nan,
    "trail": math.nan,
    "trail_distance": math.nan,
    "best": math.nan,  # the price that a trail is measured from
    "guarded": 0.0,  # the units that the exits would close, unsigned; infinite for protection
    "entered": 0.0,  # units that the entry has asked for, which are guarded once they are traded
    "entered_inside": False,  # during the latest bar, whose best price may have come before
    # Events that are still to be logged.
    "log_placed": True,
    "log_cancelled": False,
    "refusal": NO_REFUSAL,  # one of `codes.REFUSALS`
    "refused_quantity": 0.0,
}
_NAMES = sorted(_FIELDS, key=lambda name: type(_FIELDS[name]) is bool)  # flags last, so that they pack
ORDER = np.dtype([(name, np.array(_FIELDS[name]).dtype) for name in _NAMES], align=True)
BLANK = np.array([tuple(_FIELDS[name] for name in _NAMES)] * 2, ORDER)
LEVELS = ("limit", "stop", "stop_loss", "take_profit", "trail", "trail_distance")

OrderTable: TypeAlias = Annotated[NDArray[np.void], ORDER]


class Orders(Struct):
    """Each instrument's rows form a list through `next`, and so do the rows that are free again."""

    table: OrderTable
    blank: OrderTable
    first: I64  # by instrument
    last: I64
    placed: I64  # how many ids each instrument has given out
    free: int = END
    used: int = 0  # rows from here on have never been used
    open_count: int = 0
    most: int  # that may be open at once
    decisions: int = 0  # counted only under a delay
    delay: int
    overflow: float = 0.0  # the quantity that found no room
    overflow_j: int = END
    expected: F64  # working space: the position that the latest fills should leave


def is_open(order: np.void) -> bool:
    """Whether the sleeve should count on an order. One that it has cancelled may still work in an open bar."""
    return bool(order["live"] and not order["is_amendment"] and order["cancel_due"] == NEVER)


def trails(order: np.void) -> bool:
    return not (math.isnan(order["trail"]) and math.isnan(order["trail_distance"]))


def has_exits(order: np.void) -> bool:
    return trails(order) or not (math.isnan(order["stop_loss"]) and math.isnan(order["take_profit"]))


def withdraw(order: np.void) -> None:
    """End an order and its exits, as a broker would without being asked."""
    order["log_cancelled"] |= is_open(order)
    order["live"] = False


def withdraw_all(orders: Orders, j: int) -> None:
    k = orders.first[j]
    while k != END:
        withdraw(orders.table[k])
        k = orders.table[k]["next"]


def drop_entry(order: np.void) -> None:
    """End what is left of an order's entry. Its exits go on guarding what it has opened."""
    order["quantity"] = 0.0
    order["live"] &= order["guarded"] + order["entered"] > 0.0


def refuse_entry(order: np.void, reason: int) -> None:
    order["refusal"] = reason
    order["refused_quantity"] = order["quantity"]
    drop_entry(order)
