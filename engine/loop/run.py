"""The loop: one pass for each instant at which a bar closes or a market event happens.

| In each pass | What happens | In |
| --- | --- | --- |
| `_take_prices` | The opens since the last pass, then the closes, move the marks | `prices.py` |
| | Orders meet those prices | `orders/work.py` |
| | Waiting trades are sized, priced and settled | `sizing.py`, `execution.py` |
| | Round trips take in the fills | `round_trips.py` |
| | The margin is checked | `margin.py` |
| | Series, carry and corporate actions apply | `market_events.py`, `carry.py` |
| `_observe` | Features advance, and records are valued | `bar_views.py`, `ledger.py` |
| `run_sleeves` | Sleeves set targets and place orders | `targets.py` |
| `_act_on_decisions` | Trading starts, once the warm-up is over | `starting.py` |
| | Policies move capital | `allocation.py`, `copying.py` |
| `_record` | The book is valued, and a day that has ended is marked | `running_stats.py`, `days.py` |

`run_stage(state.stages.x, ...)` calls a part that is compiled apart, and only for runs that use it.
`state.Stages` names each one's function. `rarely` and `likely` are hints, and change nothing.
"""

from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.bar_views import advance_features, gather
from fxsim.engine.loop.calendar import day_is_over, is_book_bar
from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import (
    AFTER_DECISIONS,
    AT_CLOSE,
    AT_DECISION,
    AT_OPEN,
    AT_SAME_CLOSE,
    BEFORE_DECISIONS,
    DAY_END,
    RUINED,
    SERIES,
)
from fxsim.engine.loop.days import end_day_soon
from fxsim.engine.loop.ledger import revalue, revalue_group
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import (
    convert,
    enter_bars,
    is_awaited,
    leave_bars,
    offer,
    reaches_orders,
    read_closes,
    read_opens,
)
from fxsim.engine.loop.round_trips import note_ranges
from fxsim.engine.loop.running_stats import follow
from fxsim.engine.loop.starting import starts_now
from fxsim.engine.loop.state import ClockState, Rows, State
from fxsim.engine.loop.targets import accept_targets, end_decision, freeze, prepare_decision, wants_rebalance
from fxsim.engine.native.intrinsics import interrupted, likely, prefetch, rarely, run_stage


def run(state: State, rows: Rows) -> None:
    """Take steps until the batch is used up, `control.last_step` is done or something needs Python."""
    clock = state.clock
    control = state.control
    extras = _has_extras(state)
    resumes = clock.deciding  # the last call paused between an instant's prices and its decisions
    clock.deciding = False
    while rarely(resumes) or (clock.steps < control.last_step and not clock.stop):
        if likely(not resumes):
            if rarely(not _take_prices(state, clock, rows, extras)):
                return
            _observe(state, clock)
            if rarely(extras) and _observe_extras(state, clock):
                clock.deciding = True
                return
        resumes = False
        run_sleeves(state, clock)
        if rarely(extras | state.orders_changed | (not clock.trading)):
            _act_on_decisions(state, clock)
        _record(state, clock, extras)
        if rarely(clock.steps & 31 == 0):
            _prefetch_opens(rows)
            _prefetch_equity_log(state)
            if control.watch_signals and not clock.fault and interrupted():
                return


def end_step(state: State, clock: ClockState) -> None:
    """Do what follows `run_sleeves` in a step that Python has taken apart, as it does to hand a book over."""
    clock.deciding = False
    _act_on_decisions(state, clock)
    _record(state, clock, True)


def _has_extras(state: State) -> bool:
    """Whether the run uses anything that most do not. A step is so short that a test for each would be felt."""
    pauses = state.control.pause_each_bar or state.control.pause_each_day
    has_stages = (state.stages.allocate | state.stages.margin | state.stages.limits) != 0
    return state.clock.same_close or state.clock.sizes_at_decision or pauses or has_stages


def _prefetch_opens(rows: Rows) -> None:
    """Prefetch the coming opens, which are read too seldom for the processor to predict."""
    for row in range(rows.row + 32, rows.row + 64, 8):
        prefetch(rows.open_time, row)
        prefetch(rows.open_price, row)


def _prefetch_equity_log(state: State) -> None:
    log = state.logs.equity
    for row in range(log.count + 64, log.count + 96, 8):
        prefetch(log.time, row)
        prefetch(log.equity, row)


def _take_prices(state: State, clock: ClockState, rows: Rows, extras: bool) -> bool:
    """Move to the next instant that has closes or market events. Returns false if the loop must stop first."""
    if rarely(rows.row >= len(rows.time)):
        return False
    next_close = rows.time[rows.row]
    has_orders = state.resting and _orders_need_a_look(state, rows, next_close)
    is_busy = extras or has_orders or (state.resting and len(rows.spread) > 0)  # an open has its own spread
    if rarely(rows.next_event < next_close or is_busy or not _opens_are_idle(state, rows, next_close)):
        if not _take_opens(state, clock, rows, min(next_close, rows.next_event)):
            return False
        if rows.next_event < next_close:
            clock.now = clock.closed = rows.next_event
            clock.stepping = False
            _take_market_events(state, clock, rows)
            return True
        has_orders = state.resting and _orders_need_a_look(state, rows, next_close)
    clock.now = clock.closed = next_close
    _take_closes(state, clock, rows, extras, has_orders)
    if rarely(rows.next_event == next_close):
        _take_market_events(state, clock, rows)
    return True


def _orders_need_a_look(state: State, rows: Rows, next_close: int) -> bool:
    """Most bars come nowhere near an order, and then skipping the orders changes nothing."""
    return next_close >= state.orders_due or reaches_orders(state.market, rows, next_close)


def _opens_are_idle(state: State, rows: Rows, next_close: int) -> bool:
    """Whether the opens can be skipped: nothing waits for one, and the closes will replace every mark."""
    waiting = state.market.waiting
    last_row = rows.row + len(waiting) - 1
    if last_row > rows.row and (last_row >= len(rows.time) or rows.time[last_row] != next_close):
        return False
    busy = False
    for i in range(len(waiting)):
        busy |= waiting[i]
    return not busy


def _take_opens(state: State, clock: ClockState, rows: Rows, before: int) -> bool:
    """Go through the opens before an instant. Returns false if the loop must stop."""
    _skip_idle_opens(state, clock, rows)
    while rows.open_row < len(rows.open_time) and rows.open_time[rows.open_row] < before:
        clock.now = clock.opened = rows.open_time[rows.open_row]
        awaited = read_opens(state.market, rows, clock.now)
        convert(state.market)
        if awaited or clock.now >= state.orders_due or state.stages.margin:
            _trade_at(state, clock, AT_OPEN)
        if clock.stop:
            return False
    return True


def _skip_idle_opens(state: State, clock: ClockState, rows: Rows) -> None:
    row = rows.open_row
    guess = rows.row - len(state.market.mark)  # nearly there, where every bar has an open
    if row < guess < len(rows.open_time) and rows.open_time[guess] < clock.closed:
        row = guess
    while row < len(rows.open_time) and rows.open_time[row] < clock.closed:
        row += 1
    rows.open_row = row


def _take_closes(state: State, clock: ClockState, rows: Rows, extras: bool, has_orders: bool) -> None:
    clock.steps += 1
    clock.last_step = clock.now
    clock.stepping = True
    first_row = rows.row
    awaited = read_closes(state.market, rows, clock.now)
    clock.day_stepped = not _has_several(state) or clock.day_stepped or is_book_bar(state)
    convert(state.market)
    if likely(not (awaited | has_orders | extras)):
        note_ranges(state, rows, first_row)
        return
    watches_bars = has_orders or state.stages.margin != 0
    if watches_bars:
        enter_bars(state)
        if has_orders:
            run_stage(state.stages.orders, state, clock)
        if state.stages.margin:
            run_stage(state.stages.margin, state, clock)
        leave_bars(state.market)
    note_ranges(state, rows, first_row)
    if state.tally.filled_inside:
        run_stage(state.stages.follow_traded_bars, state, clock)
    if awaited or watches_bars:
        _trade_at(state, clock, AT_CLOSE)


def _has_several(state: State) -> bool:
    """Whether there are several instruments. In an arena this is a constant, so the test is compiled out."""
    return len(state.market.mark) > 1


def _trade_at(state: State, clock: ClockState, moment: int) -> None:
    """Work the orders, the waiting trades and the margin at the prices on offer."""
    offer(state.market, clock, moment)
    if state.resting:
        run_stage(state.stages.orders, state, clock)
    elif is_awaited(state.market):
        run_stage(state.stages.trade, state, clock)
    if state.stages.margin:
        run_stage(state.stages.margin, state, clock)


def _take_market_events(state: State, clock: ClockState, rows: Rows) -> None:
    market = state.market
    while rows.next_event == clock.now:
        row = rows.event_row
        slot = rows.event_slot[row]
        if rows.event_kind[row] == SERIES:
            if slot < len(market.series):  # runs share batches, which may bring columns that only others read
                market.series[slot] = rows.event_value[row]
                market.series_time[slot] = clock.now
                market.series_total[slot] += rows.event_value[row]
                market.series_count[slot] += 1.0
        elif rows.event_kind[row] == DAY_END:
            end_day_soon(clock, slot, int(rows.event_value[rows.event_row]))
        else:
            run_stage(state.stages.market_event, state, rows)
        rows.event_row = row + 1
        rows.next_event = rows.event_time[row + 1] if row + 1 < len(rows.event_time) else NEVER
    if state.stages.accrue:
        run_stage(state.stages.accrue, state, clock)


def _observe(state: State, clock: ClockState) -> None:
    """Advance the features and value the records, for the decisions to read."""
    if rarely(not clock.stepping):
        return
    for view in state.views:
        if rarely(_has_several(state) and view.narrow):
            gather(view, state.market.bars)
            if not view.active:
                continue
        advance_features(clock, view)
    for sleeve in state.sleeves:
        record = sleeve.record_account
        equity = revalue(record, state.market)
        is_lowest = follow(sleeve.stats, equity)
        if rarely(is_lowest) and equity <= 0.0 and not (record.frozen or record.unallocated):
            sleeve.ruined = True
            freeze(record, state.market)
            freeze(sleeve.book_account, state.market)


def _observe_extras(state: State, clock: ClockState) -> bool:
    """Show the records to the policies. Returns whether to pause before the decisions."""
    if state.stages.observe_sleeves:
        run_stage(state.stages.observe_sleeves, state, clock)
    if state.control.pause_each_bar:
        return clock.stepping
    return state.control.pause_each_day and day_is_over(clock)


def run_sleeves(state: State, clock: ClockState) -> None:
    if rarely(clock.now >= state.orders_due):
        clock.moment = BEFORE_DECISIONS
        run_stage(state.stages.orders, state, clock)
    for sleeve in state.sleeves:
        if likely(clock.stepping & sleeve.bars.active):
            clock.sleeves_ran = True
            if rarely(sleeve.needs_care):
                prepare_decision(state, sleeve)
            call(clock, sleeve.call)
            if rarely(sleeve.needs_care):
                end_decision(state, sleeve)
            if rarely(wants_rebalance(sleeve)):
                accept_targets(state, sleeve)


def _act_on_decisions(state: State, clock: ClockState) -> None:
    if state.orders_changed and not state.stages.orders:
        call(clock, state.link_orders)
    if clock.fault:
        return
    if starts_now(state, clock):
        run_stage(state.stages.keep_days, state, clock)
    if state.orders_changed:
        clock.moment = AFTER_DECISIONS
        run_stage(state.stages.orders, state, clock)
    if state.stages.allocate:
        run_stage(state.stages.allocate, state, clock)
    if clock.same_close and clock.stepping and not clock.fault:
        _trade_at(state, clock, AT_SAME_CLOSE)
    elif clock.sizes_at_decision and not clock.fault:
        offer(state.market, clock, AT_DECISION)
        if is_awaited(state.market):
            run_stage(state.stages.trade, state, clock)


def _record(state: State, clock: ClockState, extras: bool) -> None:
    """Value the book, check its limits, and mark the day if it has ended."""
    if rarely(clock.fault):
        return
    if likely(clock.stepping & clock.trading):
        book = state.book
        if likely(state.lone & (not extras)):  # its record has just been valued, and nothing has traded since
            book.equity = book.reserve + book.accounts[0].equity
        else:
            revalue_group(book, state.market)
        equity = state.step_equity = book.equity
        log = state.logs.equity
        if log.on:
            log.equity[claim(state, log, 1)] = equity
        is_lowest = follow(state.book.stats, equity)
        if rarely(is_lowest) and equity <= 0.0:
            fail(clock, RUINED, 0, 0)
        elif rarely(extras) and state.stages.limits:
            run_stage(state.stages.limits, state, clock)
    if rarely(clock.day_ending):
        run_stage(state.stages.keep_days, state, clock)
