"""The loop's whole state. Index `i` counts the book's instruments and `j` those of one sleeve or group."""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64, U8, U32, Flags
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.loop.event_logs import Logs
from fxsim.engine.native.structs import Struct

_EXPIRY = [("until", "i8"), ("bars", "i8")]
ORDER = np.dtype(
    [
        ("j", "i8"),
        ("kind", "i8"),
        ("armed", "i8"),
        ("cancelled", "i8"),
        *_EXPIRY,
        *((name, "f8") for name in ("quantity", "limit", "stop", "volume_share")),
    ],
    align=True,
)
BRACKET = np.dtype(
    [
        ("live", "i8"),
        *_EXPIRY,
        *((name, "f8") for name in ("side", "stop_loss", "take_profit", "trail", "best")),
    ],
    align=True,
)
OrderTable: TypeAlias = Annotated[NDArray[np.void], ORDER]
BracketTable: TypeAlias = Annotated[NDArray[np.void], BRACKET]


class Rows(Struct):
    """The batch being read: three streams, each in time order. A column that the data lacks is empty."""

    _saved = False
    open_row: int = 0
    open_time: I64
    open_instrument: U32
    open_price: F64
    open_spread: F64
    row: int = 0
    time: I64
    instrument: U32
    open: F64
    high: F64
    low: F64
    close: F64
    volume: F64
    spread: F64
    event_row: int = 0
    next_event: int = NEVER  # the time of that row
    event_time: I64
    event_kind: U8
    event_slot: I64
    event_value: F64


class ClockState(Struct):
    now: int = LONG_AGO
    opened: int = LONG_AGO  # the latest instant whose opens are done
    closed: int = LONG_AGO  # the latest instant whose closes and market events are done
    steps: int = 0  # instants at which a bar closed
    stepping: bool = False  # a bar closed at this instant
    moment: int = 0  # which prices are on offer
    start: int = LONG_AGO
    sleeves_ran: bool = False  # some sleeve has had a bar
    trading: bool = False
    first_step: int = NEVER  # the first step at or after `start`
    first_day: int = 0
    last_step: int = LONG_AGO
    same_close: bool
    long_bars: bool  # no bar is shorter than a day
    day: int = 0  # the book's day, counted from 1970-01-01
    week: int = 0
    month: int = 0
    marks_empty_days: bool
    marks_each: int  # a schedule
    day_stepped: bool = False
    mark_put_off: bool = False
    day_ending: bool = False
    next_day: int = 0
    next_session: int = 0  # that day or, if it is a holiday, the next on which a market is open
    deciding: bool = False  # paused between an instant's prices and its decisions
    stop: bool = False  # return to Python once this instant is done
    fault: int = 0
    culprit: int = 0  # the plugin or instrument that a fault is about
    fault_detail: int = 0


class Control(Struct):
    """How Python wants this call of the loop to run."""

    _saved = False
    last_step: int = 0
    watch_signals: bool = False
    pause_each_bar: bool = False
    pause_each_day: bool = False


class CalendarState(Struct):
    """The instruments whose bars make a day one of the book's. Data that nobody trades adds no days."""

    _saved = False
    instrument: U32


class Call(Struct):
    """A call to a plugin: an entry point and two structs, or 0 and the ids of a function and its arguments."""

    _saved = False
    entry_point: int = 0
    first: int = 0
    second: int = 0
    plugin: int = 0


class Stages(Struct):
    """Addresses of the parts that are compiled apart. A part that the run does not use is 0."""

    _saved = False
    trade: int = 0  # sizing.trade
    execute: int = 0  # execution.execute
    keep_days: int = 0  # days.keep_days
    orders: int = 0  # orders.work_orders
    margin: int = 0  # margin.watch_margin
    restrict: int = 0  # restrictions.restrict
    limits: int = 0  # margin.watch_limits
    accrue: int = 0  # carry.accrue
    market_event: int = 0  # market_events.apply_market_event
    observe_sleeves: int = 0  # allocation.observe_sleeves
    allocate: int = 0  # allocation.allocate


class View(Struct):
    """The latest closed bar of some instruments. A view of them all shares the market's own arrays."""

    instrument: U32
    narrow: bool = False
    active: bool = True  # one of them closed a bar at this step
    time: int = LONG_AGO
    open: F64
    high: F64
    low: F64
    close: F64
    volume: F64
    spread: F64
    fresh: Flags
    features: list[Call]


class Resampled(Struct):
    """Builds longer `bars` out of those of `source`."""

    source: View
    forming: View
    bars: View
    length: int  # nanoseconds, or 0 to follow `schedule`
    schedule: int
    period: int = LONG_AGO


class MarketState(Struct):
    bars: View
    mark: F64  # the latest price, open or close
    spread: F64  # ask minus bid at that price
    worth: F64  # multiplier times exchange rate; 0 while the rate is unknown
    unit_value: F64  # mark times worth: one unit in the account currency
    opened_at: I64
    closed_at: I64
    has_opens: Flags
    offered: Flags
    waiting: Flags  # somebody wants to trade it at its next price
    delisted: Flags
    any_delisted: bool = False
    taken: F64  # quantity traded since the close at...
    taken_since: I64  # ...this instant
    multiplier: F64
    lot: F64
    has_lots: bool
    currency: U32
    rate: F64  # of each currency, in the account's; the account's own is the first
    rate_pair: U32  # the instrument that prices each currency...
    rate_parent: U32  # ...against this earlier one
    rate_inverted: Flags
    series: F64
    series_time: I64
    series_total: F64  # of all its rows so far...
    series_count: F64  # ...and their number


class AccountState(Struct):
    """Cash and positions: a sleeve's share of the book, or its stand-alone record."""

    instrument: U32
    place: I64  # `j` for each `i`; -1 where the sleeve does not trade it
    cash: F64
    position: F64
    equity: float
    weight: F64
    rebalance_pending: Flags  # trade to `weight` at the next price
    pending_quantity: F64  # and trade this quantity
    order_controlled: Flags  # an order, not a weight, set the position
    copies_record: Flags  # the weight is read from the sleeve's record
    frozen: bool = False  # ruined or halted: it may only close positions
    unallocated: bool = False
    sleeve: int
    wanted: F64  # this instant's trade, before any limit
    resize: Flags  # what is left of it is sized afresh at the next price
    trade: F64
    funded: float = 0.0
    costs: float = 0.0
    carry: float = 0.0


class CostState(Struct):
    call: Call
    name: int
    applies: Flags
    narrow: bool
    traded: float = 0.0  # notional of the trade being priced
    flow: float = 0.0  # its buys minus its sells
    turnover: float = 0.0  # earlier in the book's day
    charge: float = 0.0
    paid: float = 0.0


class RunningStats(Struct):
    """Running statistics of an equity curve. Returns are daily and in excess of what cash earns."""

    initial: float
    peak: float
    trough: float  # the equity below which the maximum drawdown grows
    max_drawdown: float = 0.0
    marked: float
    marked_cash: float = 1.0
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    downside: float = 0.0
    turnover: float = 0.0


class AccountGroup(Struct):
    """Accounts that trade as one: the book, or a record on its own."""

    accounts: list[AccountState]
    instrument: U32
    is_book: bool
    nets: bool  # false for a lone account, whose `trade` is `net` itself
    costs: list[CostState]
    stats: RunningStats
    reserve: float = 0.0  # cash allocated to no sleeve
    equity: float
    net: F64
    gross: F64
    notional: F64
    cost: F64
    kept: F64  # the part of the wanted net trade that may go ahead
    bought: F64  # wanted by the accounts that buy...
    sold: F64  # ...and by those that sell
    scratch: F64
    traded: float = 0.0
    flow: float = 0.0
    charge: float = 0.0
    switched: float = 0.0  # capital whose rule or targets changed since the last trade


class Orders(Struct):
    table: OrderTable
    count: int = 0
    overflow: float = 0.0  # quantity that found the table full
    overflow_j: int = 0
    next_brackets: BracketTable  # takes over from `brackets` at the instrument's next price
    brackets: BracketTable


class Offer(Struct):
    """Working space: each instrument's unit, or 0 if it cannot be traded now. Shared as a view's bars are."""

    _saved = False
    unit_value: F64
    only_sleeve: int = -1  # these are set while one order fills at a price of its own
    only_instrument: int = -1


class MonthEnds(Struct):
    """When the last of a sleeve's markets closes each month, and then NEVER. Empty unless it rebalances then."""

    _saved = False
    closes: I64


class SleeveState(Struct):
    bars: View
    call: Call
    schedule: int
    period: int = LONG_AGO
    month_ends: MonthEnds
    target: F64
    accepted: F64
    record_account: AccountState
    record_group: AccountGroup
    book_account: AccountState
    copies_record: bool = False
    scale: float = 1.0  # the share's quantity for each unit that the sleeve orders
    level: float = 1.0  # policies see the record times this, so that a new record can continue an old one
    switched: bool = False
    sizes_from_equity: bool = False
    kept_quantities: bool = False  # through a change of capital that would have changed them
    days_without_data: int = 0
    offer: Offer
    orders: Orders


class PolicyState(Struct):
    allocates: bool
    multiplies: bool
    call: Call
    schedule: int
    period: int = LONG_AGO
    allocation: F64
    given: F64  # the allocations that it was handed at its latest decision


class Allocator(Struct):
    policies: list[PolicyState]
    base: F64
    allocation: F64
    band: float
    days: View  # the sleeves' records, in excess of cash, as if they were prices
    bars: View
    watches_bars: bool
    paused: Flags
    decisions: int = 0
    selects: bool
    rule: int = -1
    rule_traded: int = -1
    switches: int = 0


class Carry(Struct):
    triple_day: I64  # the weekday whose roll pays for the weekend; -1 for no swap
    swap_long: F64
    swap_short: F64
    swap_in_price: Flags  # those two are price units a night, not fractions a year
    base_rate: I64  # series slots; -1 where the swap is given outright
    quote_rate: I64
    borrow_fee: F64
    funded: Flags  # buying it takes cash, which then earns nothing
    cash_series: int
    cash_rate: float
    debit_spread: float
    accrued_at: int = LONG_AGO
    cash_index: float = 1.0
    totals: F64
    split_call: Call
    split_instrument: int = 0
    split_ratio: float = 1.0


class Risk(Struct):
    margin: F64  # a fraction of notional
    close_out: float
    volume_share: F64  # infinite where fills are not capped
    max_drawdown: float = math.inf
    max_exposure: float = math.inf
    halted_by: int = -1
    halted_at: int = NEVER
    close_outs: int = 0
    ambiguous_bars: int = 0
    refusals: I64
    far: F64  # working space for the path through a bar
    end: F64
    borrowed: bool = False
    shorted: bool = False  # something that has to be borrowed to be sold


class State(Struct):
    clock: ClockState
    calendar: CalendarState
    control: Control
    stages: Stages
    market: MarketState
    offer: Offer
    views: list[View]
    sleeves: list[SleeveState]
    book: AccountGroup
    allocator: Allocator
    carry: Carry
    risk: Risk
    logs: Logs
    link_orders: Call  # compiles the orders stage when a plain sleeve first needs it
    resting: bool = False  # some sleeve has an open order or a bracket
    step_equity: float
    fills: int = 0
