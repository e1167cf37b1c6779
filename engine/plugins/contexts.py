"""What each kind of plugin is handed. Arrays are live and, unless said otherwise, read-only."""

from typing import TYPE_CHECKING

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.loop.state import MarketState
from fxsim.engine.native.structs import Context
from fxsim.engine.plugins.order_entry import OrderEntry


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
    out: F64  # writable: the feature's values, for `update_all`
    _series: F64
    _series_time: I64
    _series_total: F64
    _series_count: F64
    _closes: F64  # of all the book's instruments
    _closed_at: I64
    _crowded: bool
    _market: MarketState  # only for a feature that asks


class Bar(Prices, OrderEntry):
    """What a sleeve's `on_bar` sees. Each array has a value for each of its `n` instruments, not for each bar.

    Write weights to `target`, or call `order`. Read `open`, `high`, `low`, `close`, `volume`, `spread`, `fresh` (the
    bar closed just now), `position` (units), `equity`, `time` (nanoseconds), and each feature under its name.

    >>> def on_bar(self, bar: fxsim.Bar) -> None:
    ...     bar.target[:] = (bar.close > bar.open) / bar.n
    """

    day: int  # the book's day, counted from 1970-01-01
    month: int  # counted from January 1970
    target: F64  # writable: weights of the sleeve's capital, which persist
    position: F64  # units, in the sleeve's record
    entry_price: F64  # the position's average, before costs; NaN when flat
    entry_time: I64  # when it was opened; 0 when flat
    open_pnl: F64  # its profit since then, in the account currency
    equity: float  # of the record, after costs
    trading: bool  # false during the warm-up, after which the record starts again from its capital
    rebalancing: bool  # false where the sleeve's schedule will ignore this bar's targets
    _peak: float  # the record's highest equity since trading began
    _trading: bool  # these are out of reach of a feature that hides a field
    _instrument: U32
    _unit: F64

    def unit_value(self, i: int) -> float:
        """What one unit is worth in the account currency; 0 before its first price."""
        return float(self._unit[self._instrument[i]])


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
    _trading: bool  # false during the warm-up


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
    maker: F64  # 1 where a resting limit order made liquidity and 0 where it was taken; between, for a mix
    equity: float  # just before the trade
    traded: float  # the notional of the instruments that this cost applies to
    flow: float  # their buys minus their sells
    turnover: float  # their notional over equity, earlier in the book's day
    switched: float  # the capital whose rule or targets have changed
    _is_live: bool  # the trade is the book's, and not a record's
    _worth: F64  # multiplier times exchange rate
    _applies: Flags
    _cost: F64
    _total: float
