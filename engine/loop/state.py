"""The loop's whole state. Index `i` counts the book's instruments and `j` those of one sleeve or group."""

import math

from fxsim.engine.base.arrays import F64, I64, U8, U32, Flags
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.loop.event_logs import Logs
from fxsim.engine.loop.order_table import Orders
from fxsim.engine.loop.path_state import Paths, Walk
from fxsim.engine.native.structs import Struct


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
    has_ranges: bool = False  # or else `high` and `low` are the close
    volume: F64
    spread: F64
    bid_high: F64
    bid_low: F64
    ask_high: F64
    ask_low: F64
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
    moment: int = 0  # one of the moments in `codes`
    start: int = LONG_AGO
    sleeves_ran: bool = False  # some sleeve has had a bar
    trading: bool = False
    first_step: int = NEVER  # the first step at or after `start`
    first_day: int = 0
    last_step: int = LONG_AGO
    same_close: bool
    sizes_at_decision: bool
    delay: int  # bars by which decisions are held back
    long_bars: bool  # no bar is shorter than a day
    day: int = 0  # the book's day, counted from 1970-01-01
    day_began: int = LONG_AGO  # when the day before it ended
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
    turn_round_trips: int = 0  # round_trips.turn_round_trips
    follow_traded_bars: int = 0  # round_trips.follow_traded_bars
    keep_days: int = 0  # days.keep_days
    orders: int = 0  # orders.work.work_orders
    margin: int = 0  # margin.watch_margin
    refuse_past_margin: int = 0  # margin.refuse_past_margin
    cap_volume: int = 0  # volume.cap_volume
    limits: int = 0  # limits.watch_limits
    accrue: int = 0  # carry.accrue
    market_event: int = 0  # market_events.apply_market_event
    observe_sleeves: int = 0  # allocation.observe_sleeves
    allocate: int = 0  # allocation.allocate
    copy_records: int = 0  # copying.copy_records
    hold_back: int = 0  # delay.hold_back
    close_the_dead: int = 0  # delisting.close_the_dead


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


class Live(Struct):
    _saved = False
    words: I64


class Held(Struct):
    """A copy of one of the market's arrays as it was at the latest bar of a period, which may appear a step later."""

    live: Live
    words: I64


class Resampled(Struct):
    """Builds longer `bars` out of those of `source`."""

    source: View
    forming: View
    bars: View
    held: list[Held]
    length: int  # nanoseconds, or 0 to follow `schedule`
    schedule: int
    period: int = LONG_AGO


class MarketState(Struct):
    """The latest prices, and what else is known of each instrument, currency and series."""

    bars: View
    mark: F64  # the latest price, open or close
    spread: F64  # ask minus bid at that price
    worth: F64  # multiplier times exchange rate; 0 while the rate is unknown
    unit_value: F64  # mark times worth: one unit in the account currency
    highest: F64  # price since the round trips last took note, kept only while trades are logged
    lowest: F64
    opened_at: I64
    closed_at: I64
    has_opens: Flags
    has_quotes: bool  # some instrument has, and then these five are kept for all
    open_spread: F64
    bid_high: F64
    bid_low: F64
    ask_high: F64
    ask_low: F64
    offered: Flags  # whatever waits for it may trade at its mark
    waiting: Flags  # somebody wants to trade it at its next price
    watch_above: F64  # orders need a look once a price is at or above this
    watch_below: F64
    delisted: Flags
    any_delisted: bool = False
    dead_after: int  # sessions without a price
    silent_sessions: I64
    silent_since: I64  # the close that those sessions follow
    bar_length: I64
    multiplier: F64
    lot: F64
    has_lots: bool
    currency: U32
    hedged: Flags  # foreign, and held with borrowed currency, so that only its profit feels the rate
    has_hedged: bool
    rate: F64  # of each currency, in the account's; the account's own is the first
    rate_pair: U32  # the instrument that prices each currency
    rate_parent: U32  # the earlier currency that it is priced against
    rate_inverted: Flags
    series: F64
    series_time: I64
    series_total: F64  # of all its rows so far
    series_count: F64


class Sessions(Struct):
    """When markets close, where the run needs it. Instrument `i` has `closes[first[i]:last[i]]`."""

    _saved = False
    closes: I64
    first: I64
    last: I64


class AccountState(Struct):
    """Cash and positions: a sleeve's part of the book, or its record."""

    sleeve: int
    instrument: U32
    place: I64  # `j` for each `i`; -1 where the sleeve does not trade it
    cash: float  # in the account currency
    loans: F64  # by currency: what hedged positions have borrowed
    position: F64
    equity: float
    keeps_entries: bool = False  # the sleeve may read the next two
    entry_price: F64
    entry_time: I64
    closed_dead: F64  # the position that was closed when the instrument died
    weight: F64
    rebalance_pending: Flags  # trade to `weight` at the next price
    pending_quantity: F64  # and trade this quantity
    order_controlled: Flags  # an order, not a weight, set the position
    copies_record: Flags  # the weight is read from the sleeve's record
    frozen: bool = False  # ruined or halted: it may only close positions
    unallocated: bool = False
    switched: bool = False  # its targets have changed since it last traded
    trades: bool = False  # it has a trade at this instant
    wanted: F64  # that trade, before it is fitted to cash
    resize: Flags  # what is left of it is sized afresh at the next price
    optional: F64  # the part of it that may be cut for want of cash
    trade: F64
    funded: float = 0.0  # capital given to it, less capital taken away
    costs: float = 0.0
    carry: float = 0.0


class RoundTrips(Struct):
    """A sleeve's latest round trip in each of its instruments, in the book."""

    side: F64  # 1 or -1, and 0 once it has ended
    cash: F64  # received less paid, costs and carry aside
    loan: F64  # what a hedged position has borrowed, as units times price
    costs: F64
    carry: F64
    entered: F64  # the units that built the position
    entered_for: F64  # those times their prices
    paid: F64  # every fill's signed quantity times its price
    mae: F64
    mfe: F64
    changed_inside: Flags  # the bar that has just closed
    entry_time: I64
    number: I64
    opened_by: I64  # an order's id
    latest_order: I64  # the last to add to the position
    exit_reason: I64  # of the last to reduce it
    logged_gross: F64  # so far, as profits
    logged_carry: F64
    logged_costs: F64
    interest: float = 0.0  # on the sleeve's cash, and not yet logged


class Tally(Struct):
    """Totals of the book's round trips that have ended."""

    count: int = 0
    wins: int = 0
    gains: float = 0.0
    losses: float = 0.0
    filled_inside: bool = False  # the bars that have just closed
    interest: float = 0.0  # on the reserve, and not yet logged


class Benchmark(Struct):
    """An instrument that is held for comparison. Means and sums are of daily returns in excess of cash."""

    instrument: int  # or -1
    units: float = 1.0  # which splits and dividends multiply
    marked: float = 0.0
    marked_at: int = 0
    count: int = 0
    late: int = 0  # of those returns, the ones whose last price came in the first half of the book's day
    mean: float = 0.0
    book_mean: float = 0.0
    squares: float = 0.0
    products: float = 0.0  # with the book's


class Sheet(Struct):
    """Working space by instrument: the net trade of the group that is trading, as costs read it."""

    _saved = False
    nets: bool  # false where `quantity` is the lone account's own `trade`
    quantity: F64
    gross: F64  # before netting, and unsigned
    notional: F64
    maker: F64  # the part that comes from resting limit orders
    cost: F64
    bought: F64
    sold: F64
    held: F64
    is_live: bool = False
    equity: float = 0.0  # just before the trade
    traded: float = 0.0
    flow: float = 0.0  # buys minus sales
    charge: float = 0.0
    switched: float = 0.0  # capital whose rule or targets have changed


class CostState(Struct):
    call: Call
    name: int
    applies: Flags
    narrow: bool
    traded: float = 0.0  # notional of the trade being priced
    flow: float = 0.0  # its buys minus its sells
    turnover: float = 0.0  # of the group that is trading, earlier in the book's day
    charge: float = 0.0
    paid: float = 0.0  # by the book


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
    """Accounts that trade as one: the book, or a record on its own. Its arrays count the book's instruments."""

    accounts: list[AccountState]
    is_live: bool = False  # it is the book, and trading has started, so its trades are counted and logged
    stats: RunningStats
    reserve: float  # cash allocated to no sleeve
    equity: float
    entry_price: F64  # the average of its net position, where some instrument is hedged
    taken: F64  # the volume that it has traded
    taken_since: I64  # the close since which it has
    day_turnover: F64  # by cost: notional over equity, so far in the book's day


class Offer(Struct):
    """Working space: each instrument's unit value, or 0 if it cannot be traded by weight now."""

    _saved = False
    unit_value: F64


class MonthEnds(Struct):
    """When the last of a sleeve's markets closes each month, and then NEVER. Empty unless it rebalances then."""

    _saved = False
    closes: I64


class SleeveState(Struct):
    bars: View
    narrow: bool  # it trades only some of the instruments, or has them in another order
    call: Call
    needs_care: bool = False  # it has a schedule, longer bars or a delay, or may read `open_pnl`
    has_longer_bars: bool = False
    # Its targets.
    schedule: int
    period: int = LONG_AGO
    month_ends: MonthEnds
    rebalancing: bool = True  # this decision's targets count
    rebalances: bool = True  # those in `released` do
    target: F64  # as the sleeve has written them
    released: F64  # the same array or, under a delay, an earlier decision's
    held_targets: F64  # a ring of the decisions that a delay holds back
    held_rebalancing: Flags
    accepted: F64  # the targets that are in force
    buffer: float
    # Its money. A lone sleeve's record is its account in the book.
    record_account: AccountState
    record_group: AccountGroup
    book_account: AccountState
    round_trips: RoundTrips
    stats: RunningStats  # of the record
    open_pnl: F64
    ruined: bool = False
    copies_record: bool = False  # any of the book account's flags is set
    scale: float = 1.0  # the book's quantity for each unit that the sleeve orders
    level: float = 1.0  # policies see the record times this, so that a new record can continue an old one
    ordered_gross: float = 0.0  # the exposure that orders had built at their latest fill
    sizes_from_equity: bool = False
    goal: F64  # the positions that its orders built, for a record that starts again
    kept_quantities: bool = False  # through a change of capital that would have changed them
    days_without_data: int = 0
    offer: Offer
    # Its orders.
    orders: Orders
    filling: Flags  # an order has triggered, and is about to be traded
    at_limit: Flags  # it has a limit, so what cannot be paid for must not wait for another price
    made: F64  # the part of the trade which makes liquidity
    next_fill: I64  # its planned fills in `Paths`
    last_fill: I64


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
    base: F64  # as in the config
    chosen: F64  # on its way through the policies
    allocation: F64  # in force
    held: F64  # a ring of the decisions that a delay holds back
    held_rule: I64
    is_held: Flags
    book_bars: int = 0  # counted only under a delay
    band: float
    days: View  # the sleeves' records, in excess of cash, as if they were prices
    bars: View
    watches_bars: bool
    paused: Flags
    decisions: int = 0
    selects: bool
    rule: int = -1  # a selector's latest choice
    rule_in_force: int = -1
    rule_traded: int = -1
    switches: int = 0


class Carry(Struct):
    triple_day: I64  # the weekday whose roll pays for the weekend; -1 for no swap
    swap_long: F64
    swap_short: F64
    swap_in_price: Flags  # those two are price units a night, not fractions a year
    base_rate: I64  # series slots; -1 where the swap is given outright
    quote_rate: I64
    borrow_fee: F64  # NaN until its series has a row
    borrow_series: I64  # slots; -1 for none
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
    max_leverage: float = 0.0  # so far
    halted_by: int = -1
    halted_at: int = NEVER
    close_outs: int = 0
    ambiguous_bars: int = 0
    ambiguous_pnl: float = 0.0
    dead: int = 0  # positions closed in dead instruments
    refusals: I64
    start: F64  # working space for the way through a bar: where it begins
    floor: F64  # and how far it may go before an order fills
    ceiling: F64
    more_fills: bool = False
    filled_at: int = LONG_AGO  # the close of the latest bars inside which an order filled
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
    lone: bool  # one sleeve and no policy, so that its record is the book
    book: AccountGroup
    tally: Tally
    benchmark: Benchmark
    sheet: Sheet
    costs: list[CostState]
    walk: Walk
    paths: Paths
    sessions: Sessions
    allocator: Allocator
    carry: Carry
    risk: Risk
    logs: Logs
    link_orders: Call  # compiles the orders stage when a plain sleeve first needs it
    resting: bool = False  # some sleeve has an order or protection
    orders_changed: bool = False  # since they were last tidied
    orders_due: int = NEVER  # from this instant they need a look, whatever the prices
    filling: bool = False  # some order has triggered, and is about to be traded
    step_equity: float
    fills: int = 0
