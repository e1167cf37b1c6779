"""What the loop reports. Amounts are in the account currency, and times are in UTC.

Each type has a log in the loop, named by its `log`, with a column for each field. A text column holds
codes: a book's symbols, sleeves and costs by their positions, and anything else by the type's `labels`.

>>> fills = []
>>> result = fxsim.run("book.toml", subscribe={fxsim.events.Fill: fills.append})
"""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from fxsim.engine.loop import codes


@dataclass(frozen=True, slots=True)
class Event:
    log: ClassVar[str] = ""
    labels: ClassVar[dict[str, tuple[str, ...]]] = {}  # what each field's codes stand for
    per_symbol: ClassVar[str] = ""  # a field for which each row of the log has every instrument's number

    time: datetime


@dataclass(frozen=True, slots=True)
class Equity(Event):
    """The book's value after each step."""

    log = "equity"
    equity: float


@dataclass(frozen=True, slots=True)
class Fill(Event):
    """A net trade of the book, at the mid price. The spread is part of `cost`."""

    log = "fill"
    symbol: str
    quantity: float
    price: float
    cost: float


@dataclass(frozen=True, slots=True)
class SleeveFill(Event):
    """One sleeve's part of a trade, before netting."""

    log = "sleeve_fill"
    sleeve: str
    symbol: str
    quantity: float
    price: float
    cost: float


@dataclass(frozen=True, slots=True)
class Charge(Event):
    """One named cost of an instant's trades."""

    log = "charge"
    name: str
    amount: float


@dataclass(frozen=True, slots=True)
class Flow(Event):
    """Carry that the book received, or paid if negative. Interest has an empty symbol."""

    log = "flow"
    labels: ClassVar = {"kind": codes.FLOWS}
    kind: str
    symbol: str
    amount: float


@dataclass(frozen=True, slots=True)
class Target(Event):
    """A sleeve's new weight, warm-up included."""

    log = "target"
    sleeve: str
    symbol: str
    weight: float


@dataclass(frozen=True, slots=True)
class Allocation(Event):
    """What the policies gave a sleeve. `rule` is a selector's choice, or -1."""

    log = "allocation"
    sleeve: str
    allocation: float
    rule: float


@dataclass(frozen=True, slots=True)
class Day(Event):
    """The book's mark at the end of its day, with its return and those of cash and of any benchmark.

    `day` is its date, counted from 1970-01-01.
    """

    log = "day"
    equity: float
    book_return: float
    cash_return: float
    benchmark_return: float | None = None
    day: int = 0


@dataclass(frozen=True, slots=True)
class Holding(Event):
    """What a net position is worth at a `Day`'s mark."""

    log = "holding"
    per_symbol = "value"
    symbol: str
    value: float


@dataclass(frozen=True, slots=True)
class Profit(Event):
    """What a sleeve's position has earned since its last such event: as it closes, and at each month's end.

    Interest has an empty symbol and side and, on cash that no sleeve has, an empty sleeve.
    """

    log = "profit"
    labels: ClassVar = {"side": codes.SIDES}
    day: int
    sleeve: str
    symbol: str
    side: str
    gross: float
    carry: float
    costs: float


@dataclass(frozen=True, slots=True)
class RoundTrip(Event):
    """A round trip that has ended, or is "open" as the run ends. A revised payout sends it again.

    `number` counts the sleeve's round trips in the instrument, and `order` is the id of what opened it, or 0.
    """

    log = "round_trip"
    labels: ClassVar = {"side": codes.SIDES, "exit_reason": codes.EXIT_REASONS}
    sleeve: str
    symbol: str
    number: int
    side: str
    entry_time: datetime
    entry_price: float
    exit_price: float | None
    quantity: float
    pnl: float
    costs: float
    carry: float
    mae: float
    mfe: float
    exit_reason: str
    order: int


@dataclass(frozen=True, slots=True)
class SleeveDay(Event):
    """A sleeve's record, its capital in the book, and its gross P&L, carry and costs so far."""

    log = "sleeve_day"
    sleeve: str
    record: float
    capital: float
    pnl: float
    carry: float = 0.0
    costs: float = 0.0


@dataclass(frozen=True, slots=True)
class Order(Event):
    """A sleeve's order was placed, amended or cancelled. A term is None if absent or left unchanged."""

    log = "order"
    labels: ClassVar = {"action": codes.ORDER_ACTIONS, "kind": codes.ORDER_KINDS}
    sleeve: str
    symbol: str
    id: int
    action: str
    kind: str
    quantity: float | None
    limit: float | None
    stop: float | None
    stop_loss: float | None
    take_profit: float | None
    trail: float | None
    trail_distance: float | None
    oco: int


@dataclass(frozen=True, slots=True)
class NextOrder(Event):
    """A row of `next_orders` is new, has changed or has ended. A paper session sends these last in each commit.

    It replaces any earlier one with its `sleeve`, `symbol` and `id`. The book's net trade at the next price has the
    kind "target", an empty sleeve and the id 0.
    """

    log = "next_order"
    sleeve: str
    symbol: str
    id: int
    kind: str
    quantity: float
    limit: float | None = None
    stop: float | None = None
    stop_loss: float | None = None
    take_profit: float | None = None
    trail: float | None = None
    trail_distance: float | None = None
    trail_stop: float | None = None
    guarded: float | None = None
    oco: int | None = None
    reduce_only: bool | None = None
    is_open: bool = True


@dataclass(frozen=True, slots=True)
class Trigger(Event):
    """A sleeve's order met its price."""

    log = "trigger"
    labels: ClassVar = {"kind": codes.ORDER_KINDS}
    sleeve: str
    symbol: str
    kind: str
    quantity: float
    price: float
    id: int = 0


@dataclass(frozen=True, slots=True)
class Refusal(Event):
    """An order or a target that was not carried out."""

    log = "refusal"
    labels: ClassVar = {"reason": codes.REFUSALS}
    sleeve: str
    symbol: str
    reason: str
    quantity: float
    id: int = 0  # of the order, or 0 for a whole trade


@dataclass(frozen=True, slots=True)
class Split(Event):
    """`in_lieu` new shares were fractions, and were paid in cash."""

    log = "split"
    symbol: str
    ratio: float
    in_lieu: float = 0.0


@dataclass(frozen=True, slots=True)
class Delisting(Event):
    """`quantity` units were paid out at `payout` each, in the instrument's currency.

    A "dead" instrument is closed at its last price. If it is delisted later, that payout is "revised".
    """

    log = "delisting"
    labels: ClassVar = {"reason": codes.CLOSING_REASONS}
    symbol: str
    quantity: float
    payout: float
    reason: str = "delisted"


@dataclass(frozen=True, slots=True)
class CloseOut(Event):
    log = "close_out"
    equity: float
    margin: float


@dataclass(frozen=True, slots=True)
class Halt(Event):
    """A limit was passed. The book flattens and trades no more."""

    log = "halt"
    labels: ClassVar = {"limit": codes.LIMITS}
    limit: str
    value: float


LOOP_EVENTS: tuple[type[Event], ...] = (
    Equity,
    Fill,
    SleeveFill,
    Charge,
    Flow,
    Target,
    Allocation,
    Day,
    SleeveDay,
    Holding,
    Profit,
    RoundTrip,
    Order,
    Trigger,
    Refusal,
    Split,
    Delisting,
    CloseOut,
    Halt,
)
