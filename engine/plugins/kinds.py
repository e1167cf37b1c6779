"""The four kinds of plugin."""

import copy
import math
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from fxsim.engine.base.durations import parse_duration
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.plugins.base import Plugin
from fxsim.engine.plugins.contexts import Bar, Book, Input, Trade

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Symbols = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Buffer = Annotated[float, Field(ge=0, lt=1)]
BarLength = Annotated[str, AfterValidator(lambda text: text if parse_duration(text) else None)]
Rebalance = Literal["change", "bar", "day", "week", "month", "month_end", "quarter"]
Period = Literal["bar", "day", "week", "month"]


class Feature(Plugin):
    """A number for each instrument, worked out bar by bar and NaN until warm. Subclass it and write `update`.

    `of` is its input: a bar field (by default "close") or another feature. `on` runs it on longer bars. With
    `partial=True`, a built-in rolling feature gives values before its window is full.

    >>> class Squared(fxsim.Feature):
    ...     def update(self, bar, i):
    ...         return bar.value[i] ** 2
    >>> variance = fxsim.sma(20, of=Squared(of=fxsim.returns()))
    """

    _entry = "_advance"
    _duty = "update"
    _reserved: ClassVar[tuple[str, ...]] = ("of",)
    _period = None
    keeps_units: ClassVar[bool] = False  # given prices it gives prices, as a mean does and a return does not

    of: Any = "close"

    def update(self, bar: Input, i: int) -> float:
        """Take in `bar.value[i]`, and return instrument `i`'s new value, or NaN until there is one."""
        raise NotImplementedError

    def rescale(self, i: int, factor: float) -> None:
        """After a split, restate what is remembered of instrument `i` as if its input were times `factor`."""
        if any(isinstance(value, np.ndarray) for value in vars(self).values()):
            raise ConfigError(
                "it remembers prices from before a split. Give it `rescale`, or use adjusted prices."
            )

    def on(self, period: str) -> Self:
        """The same feature of longer bars, such as "1h", "1d", "1w" or "1mo", as known at each moment."""
        twin = copy.copy(self)
        vars(twin)["_period"] = period
        return twin

    def _output(self, n: int) -> NDArray[np.float64]:
        return np.full(n, np.nan)

    def _advance(self, bar: Input) -> None:
        """Called when some instrument has closed a bar, which a lone one therefore has."""
        for i in range(bar.n):
            if (bar.n == 1 or bar.fresh[i]) and not math.isnan(bar.value[i]):
                bar.out[i] = self.update(bar, i)


class Stage(Plugin):
    """A plugin that a config lists, and that may ask for features."""

    _label = ""  # the name under which a config found it

    name: str | None = None

    def features(self) -> dict[str, Feature]:
        """Each appears under its name on what the plugin is handed."""
        return {}


class Sleeve(Stage):
    """A strategy: it says what to hold, in weights of its own capital. Subclass it and write `on_bar`.

    Annotated attributes are its parameters. Every sleeve also takes `symbols` (by default all), `allocation` (a
    fraction of the cash; by default an equal share) and `rebalance` (on each "change" of its targets, or by period).
    With `every="1h"` it decides on hourly bars, while its orders fill on the data's own.

    >>> class Trend(fxsim.Sleeve):
    ...     window: int = 50
    ...     def features(self):
    ...         return {"mean": fxsim.sma(self.window)}
    ...     def on_bar(self, bar):
    ...         bar.target[:] = (bar.close > bar.mean) / bar.n
    >>> result = fxsim.backtest("prices.csv", Trend(window=100), market="ecb")
    """

    _entry = _duty = "on_bar"
    _reserved = ("name", "allocation", "symbols", "rebalance")
    _yielding: ClassVar = {"every": BarLength | None, "buffer": Buffer | None}
    max_orders: ClassVar[int] = 64  # open at once, beyond four an instrument
    sizes_from_equity: ClassVar[bool] = False  # so the warm-up's orders are scaled to the starting capital

    allocation: Amount | None = None
    symbols: Symbols | None = None
    rebalance: Rebalance = "change"
    every = None  # the length of the bars that it decides on, such as "1h"
    buffer = None  # it trades an instrument only when that far, in weight, from its target

    def on_bar(self, bar: Bar) -> None:
        """Called when one of the sleeve's instruments closes a bar."""
        raise NotImplementedError

    def rescale(self, i: int, factor: float) -> None:
        """After a split, multiply any remembered prices of instrument `i` by `factor`."""


class Policy(Stage):
    """Shares the book's equity among its sleeves; the rest is cash. Subclass it and write `decide`.

    It decides `every` "bar", "day" (the default), "week" or "month". No capital moves until some sleeve is `band`
    of equity (by default 0) from its allocation.

    >>> class Half(fxsim.Policy):
    ...     def decide(self, book):
    ...         book.allocation[:] *= 0.5
    >>> result = fxsim.backtest("prices.csv", "buy_hold", policies=[Half(every="month")], market="ecb")
    """

    _entry = _duty = "decide"
    _reserved = ("name", "every", "band")
    selects: ClassVar[bool] = False  # it sets `book.rule`, and each change counts as a switch
    allocates: ClassVar[bool] = True  # false if it only pauses, so that its decisions move no capital
    multiplies: ClassVar[bool] = False  # it only multiplies each allocation, so its factor shows on a trace
    outright: ClassVar[bool] = False  # it sets allocations rather than scaling them, and so holds them

    every: Period = "day"
    band: Annotated[float, Field(ge=0, le=1)] = 0.0

    def decide(self, book: Book) -> None:
        """Change `book.allocation`, which arrives as the config or the previous policy left it."""
        raise NotImplementedError


class Cost(Stage):
    """Prices the book's net trades in `symbols` (by default all). Subclass it and write `charge`.

    >>> class Ticket(fxsim.Cost):
    ...     def charge(self, trade, i):
    ...         return 5.0
    >>> fxsim.backtest("prices.csv", "buy_hold", costs=[Ticket(symbols=["EURUSD"])], market="ecb").summary["costs"]
    {'ticket': 5.0}
    """

    _entry = "_charge_all"
    _duty = "charge"
    _reserved = ("name", "symbols")

    symbols: Symbols | None = None

    def charge(self, trade: Trade, i: int) -> float:
        """The cost of the trade in instrument `i`, in the account currency.

        One trade may be priced at several sizes while buys are fitted to cash, so count nothing here.
        """
        raise NotImplementedError

    def _charge_all(self, trade: Trade) -> None:
        total = 0.0
        for i in range(trade.n):
            if trade.quantity[i] != 0.0 and trade._applies[i]:
                cost = self.charge(trade, i)
                trade._cost[i] += cost
                total += cost
        trade._total = total
