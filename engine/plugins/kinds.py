"""The kinds of plugin that a config lists. The fourth kind, `Feature`, is in `feature.py`."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from fxsim.engine.base.durations import parse_duration
from fxsim.engine.plugins.base import Plugin
from fxsim.engine.plugins.contexts import Bar, Book, Trade
from fxsim.engine.plugins.feature import Feature as Feature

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


class Stage(Plugin):
    """A plugin that a config lists, and that may ask for features."""

    _label = ""  # the name under which a config found it
    _is_handed_features: ClassVar[bool] = True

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
