"""What each kind of plugin is handed. Arrays are live and, unless said otherwise, read-only."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.brackets import CANCELLED
from fxsim.engine.loop.codes import LIMIT, MARKET, STOP
from fxsim.engine.loop.state import Orders
from fxsim.engine.native.structs import Context


class WithFeatures(Context):
    n: int
    time: int  # nanoseconds since 1970 UTC

    if TYPE_CHECKING:

        def __getattr__(self, feature: str) -> F64: ...


class Prices(WithFeatures):
    """Each instrument's latest closed bar; NaN before its first."""

    open: F64
    high: F64
    low: F64
    close: F64
    volume: F64
    spread: F64  # ask minus bid
    fresh: Flags  # the bar closed just now


class Input(Prices):
    """What a feature's `update` sees: its input in `value`, `time`, and the prices that a `Bar` has.

    >>> def update(self, bar: fxsim.Input, i: int) -> float:
    ...     return (bar.high[i] - bar.low[i]) / bar.value[i]
    """

    value: F64  # what `of` names
    out: F64
    _series: F64
    _series_time: I64
    _series_total: F64
    _series_count: F64
    _closes: F64  # of all the book's instruments
    _closed_at: I64
    _crowded: bool


class Bar(Prices):
    """What a sleeve's `on_bar` sees. Each array has a value for each of its `n` instruments, not for each bar.

    Write weights to `target`, or call `order`. Read `open`, `high`, `low`, `close`, `volume`, `spread`, `fresh` (the
    bar closed just now), `position` (units), `equity`, `time` (nanoseconds), and each feature under its name.

    >>> def on_bar(self, bar: fxsim.Bar) -> None:
    ...     bar.target[:] = (bar.close > bar.open) / bar.n
    """

    day: int  # the book's day, counted from 1970-01-01
    month: int  # counted from January 1970
    target: F64  # writable: weights of the sleeve's capital, which persist
    position: F64  # units, in the sleeve's stand-alone record
    equity: float  # of that record
    trading: bool  # false during the warm-up, after which the record is set back to its capital
    _now: int  # these are out of reach of a feature that hides a field
    _peak: float  # the record's highest equity since trading began
    _trading: bool
    _orders: Orders
    _close: F64
    _position: F64
    _instrument: U32
    _unit: F64
    _resting: bool

    def unit_value(self, i: int) -> float:
        """What one unit is worth in the account currency; 0 before its first price."""
        return float(self._unit[self._instrument[i]])

    def order(
        self,
        i: int,
        quantity: float,
        limit: float | None = None,
        stop: float | None = None,
        bars: int = 0,
        until: int = 0,
        volume_share: float = math.inf,
    ) -> None:
        """Buy `quantity` units, or sell if it is negative: at the next price, or at a limit or a stop.

        The order lapses after `bars` of the instrument's bars or at the instant `until`, and takes at most
        `volume_share` of a bar's volume at a time.
        """
        _check(self, i, bars, until)
        limit_price, stop_price = _level(limit), _level(stop)
        if not (math.isfinite(quantity) and volume_share > 0.0):
            raise ValueError("an order needs a finite quantity and a positive volume_share")
        orders = self._orders
        if orders.count == len(orders.table):
            orders.overflow, orders.overflow_j = orders.overflow + quantity, i
        elif quantity != 0.0:
            order = orders.table[orders.count]
            orders.count += 1
            order["j"], order["quantity"], order["volume_share"], order["armed"] = (
                i,
                quantity,
                volume_share,
                0,
            )
            order["cancelled"] = 0
            order["limit"], order["stop"] = limit_price, stop_price
            order["kind"] = STOP if stop_price > 0.0 else LIMIT if limit_price > 0.0 else MARKET
            _set_expiry(order, bars, until)
        self._resting = True

    def protect(
        self,
        i: int,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        trail: float | None = None,
        bars: int = 0,
        until: int = 0,
    ) -> None:
        """Close the position, held or about to be, at a price or `trail` (a fraction) from its best.

        This replaces the instrument's earlier protection, and lapses with the position.
        """
        _check(self, i, bars, until)
        if _level(trail) >= 1.0:
            raise ValueError("trail is a fraction of the price, between 0 and 1")
        wish = self._orders.next_brackets[i]
        wish["live"], wish["side"], wish["best"] = 1, np.sign(self._position[i]), self._close[i]
        wish["stop_loss"], wish["take_profit"], wish["trail"] = (
            _level(stop_loss),
            _level(take_profit),
            _level(trail),
        )
        _set_expiry(wish, bars, until)
        self._resting = True

    def cancel(self, i: int) -> None:
        """Withdraw the instrument's open orders and its protection."""
        _check(self, i, 0, 0)
        orders, kept = self._orders, 0
        for k in range(orders.count):
            order = orders.table[k]
            order["cancelled"] |= order["j"] == i
            if order["j"] != i or order["armed"]:  # a bar that is still open may have filled it already
                orders.table[kept] = orders.table[k]
                kept += 1
        orders.count = kept
        orders.next_brackets[i]["live"] = CANCELLED if orders.brackets[i]["live"] else 0

    def on_order(self, i: int) -> float:
        """The signed quantity of the instrument's open orders."""
        quantity = 0.0
        for k in range(self._orders.count):
            if self._orders.table[k]["j"] == i and not self._orders.table[k]["cancelled"]:
                quantity += self._orders.table[k]["quantity"]
        return quantity


def _check(bar: Bar, i: int, bars: int, until: int) -> None:
    if not 0 <= i < bar.n:
        raise IndexError("an order's instrument is not between 0 and bar.n - 1")
    if bars < 0 or (until != 0 and until < bar._now):
        raise ValueError("an order cannot expire in the past; `until` is an instant, such as bar.time + DAY")


def _level(price: float | None) -> float:
    """NaN stands for no level in the loop, so a NaN from a feature that is not warm must not get there."""
    if price is None:
        return math.nan
    if not 0.0 < price < math.inf:
        raise ValueError("an order's levels must be positive and finite")
    return float(price)


def _set_expiry(order: Any, bars: int, until: int) -> None:
    order["bars"], order["until"] = bars if bars else -1, until if until else NEVER - 1


class Book(WithFeatures):
    """What a policy's `decide` sees. Its index counts sleeves, and its features run on their stand-alone records.

    Write fractions of equity to `allocation`, or set `paused`. Read `n`, `time`, `equity` and its `peak` so far.

    >>> def decide(self, book: fxsim.Book) -> None:
    ...     book.allocation[:] *= book.equity / book.peak
    """

    day: int
    month: int
    equity: float
    peak: float  # the book's highest equity so far
    allocation: F64  # writable: fractions of equity
    paused: Flags  # writable: the sleeve's rebalances wait while this is set
    rule: int  # writable by a selector


class Trade(WithFeatures):
    """What a cost's `charge` sees: the book's net trade at one instant. Money is in the account currency.

    `quantity` (signed), `price`, `spread` and `notional` are by instrument. `traded` is the total notional.

    >>> def charge(self, trade: fxsim.Trade, i: int) -> float:
    ...     return 0.005 * trade.notional[i] if trade.quantity[i] > 0 else 0.0
    """

    quantity: F64  # signed
    price: F64  # mid
    spread: F64  # ask minus bid; 0 without quotes
    notional: F64  # not signed
    equity: float  # just before the trade
    traded: float  # the notional of the instruments that this cost applies to
    flow: float  # their buys minus their sells
    turnover: float  # their notional over equity, earlier in the book's day
    switched: float  # the capital whose rule or targets have changed
    _applies: Flags
    _cost: F64
    _total: float
