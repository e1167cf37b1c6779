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
    labels: ClassVar[tuple[str, ...]] = ()  # what the codes stand for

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
    labels = codes.FLOWS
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
    """The book's mark at the end of its day, with its return and that of cash."""

    log = "day"
    equity: float
    book_return: float
    cash_return: float


@dataclass(frozen=True, slots=True)
class SleeveDay(Event):
    """A sleeve's stand-alone record, its capital in the book, and its P&L so far before costs and carry."""

    log = "sleeve_day"
    sleeve: str
    record: float
    capital: float
    pnl: float


@dataclass(frozen=True, slots=True)
class Trigger(Event):
    """A sleeve's order met its price."""

    log = "trigger"
    labels = codes.ORDER_KINDS
    sleeve: str
    symbol: str
    kind: str
    quantity: float
    price: float


@dataclass(frozen=True, slots=True)
class Refusal(Event):
    """An order or a target that was not carried out."""

    log = "refusal"
    labels = codes.REFUSALS
    sleeve: str
    symbol: str
    reason: str
    quantity: float


@dataclass(frozen=True, slots=True)
class Split(Event):
    log = "split"
    symbol: str
    ratio: float


@dataclass(frozen=True, slots=True)
class Delisting(Event):
    """`quantity` units were paid out at `payout` each, in the instrument's currency."""

    log = "delisting"
    symbol: str
    quantity: float
    payout: float


@dataclass(frozen=True, slots=True)
class CloseOut(Event):
    log = "close_out"
    equity: float
    margin: float


@dataclass(frozen=True, slots=True)
class Halt(Event):
    """A limit was passed. The book flattens and trades no more."""

    log = "halt"
    labels = codes.LIMITS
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
    Trigger,
    Refusal,
    Split,
    Delisting,
    CloseOut,
    Halt,
)
