"""The loop. Within one instant the order is closes, carry, decisions, opens."""

from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.bar_views import advance_features, gather
from fxsim.engine.loop.calendar import day_is_over, is_book_bar
from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import AT_CLOSE, AT_OPEN, AT_SAME_CLOSE, DAY_END, IN_RANGE, RUINED, SERIES
from fxsim.engine.loop.days import end_day_soon
from fxsim.engine.loop.ledger import revalue, revalue_group
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import convert, offer, read_closes, read_opens
from fxsim.engine.loop.running_stats import follow
from fxsim.engine.loop.starting import starts_now
from fxsim.engine.loop.state import ClockState, Rows, State
from fxsim.engine.loop.targets import accept_targets, freeze, wants_rebalance
from fxsim.engine.native.intrinsics import interrupted, prefetch, rarely, run_stage


def run(state: State, rows: Rows) -> None:
    """Go on until the batch is used up, `control.last_step` is done or something needs Python."""
    clock, control = state.clock, state.control
    # One test for what most runs lack: a step is so short that each would be felt.
    extras = clock.same_close or control.pause_each_bar or control.pause_each_day
    extras |= (state.stages.allocate | state.stages.margin | state.stages.limits) != 0
    resumes, clock.deciding = clock.deciding, False
    while rarely(resumes) or (clock.steps < control.last_step and not clock.stop):
        if not rarely(resumes):
            if rarely(not _take_prices(state, clock, rows, extras)):
                return
            _observe(state, clock)
            if rarely(extras) and _observe_extras(state, clock):
                clock.deciding = True
                return
        resumes = False
        _decide(state, clock, extras)
        _record(state, clock, extras)
        if rarely(clock.steps & 31 == 0):
            _fetch_opens(rows)
            if control.watch_signals and not clock.fault and interrupted():
                return


def _fetch_opens(rows: Rows) -> None:
    """They are read too seldom for the processor to see them coming."""
    for row in range(rows.row + 32, rows.row + 64, 8):
        prefetch(rows.open_time, row)
        prefetch(rows.open_price, row)


def _take_prices(state: State, clock: ClockState, rows: Rows, extras: bool) -> bool:
    """Move to the next instant that has closes or notices. Returns false if the loop must stop first."""
    if rarely(rows.row >= len(rows.time)):
        return False
    now = rows.time[rows.row]
    if rarely(rows.next_event < now or extras or not _opens_are_idle(state, rows, now)):
        closes, now = now, min(now, rows.next_event)
        if not _take_opens(state, clock, rows, now):
            return False
        if now < closes:
            clock.now = clock.closed = now
            clock.stepping = False
            _take_market_events(state, clock, rows)
            return True
    clock.now = clock.closed = now
    _take_closes(state, clock, rows, extras)
    if rarely(rows.next_event == now):
        _take_market_events(state, clock, rows)
    return True


def _opens_are_idle(state: State, rows: Rows, now: int) -> bool:
    """Nothing waits for a price, and the coming closes replace every mark before anything reads one."""
    waiting, last = state.market.waiting, rows.row + len(state.market.waiting) - 1
    if last > rows.row and (last >= len(rows.time) or rows.time[last] != now):
        return False
    busy = state.resting
    for i in range(len(waiting)):
        busy |= waiting[i]
    return not busy


def _take_opens(state: State, clock: ClockState, rows: Rows, before: int) -> bool:
    row, likely = rows.open_row, rows.row - len(state.market.mark)  # where every bar has an open
    if row < likely < len(rows.open_time) and rows.open_time[likely] < clock.closed:
        row = likely
    while row < len(rows.open_time) and rows.open_time[row] < clock.closed:
        row += 1  # these were idle
    rows.open_row = row
    while rows.open_row < len(rows.open_time) and rows.open_time[rows.open_row] < before:
        clock.now = clock.opened = rows.open_time[rows.open_row]
        wanted = read_opens(state.market, rows, clock.now)
        convert(state.market)
        if wanted or state.resting or state.stages.margin:
            _trade_at(state, clock, AT_OPEN)
        if clock.stop:
            return False
    return True


def _take_closes(state: State, clock: ClockState, rows: Rows, extras: bool) -> None:
    clock.steps += 1
    clock.last_step, clock.stepping = clock.now, True
    wanted = read_closes(state.market, rows, clock.now)
    clock.day_stepped = not _has_several(state) or clock.day_stepped or is_book_bar(state)
    convert(state.market)
    if rarely(wanted | state.resting | extras):
        watches_bars = state.resting or state.stages.margin != 0
        if watches_bars:
            _trade_at(state, clock, IN_RANGE)
        if wanted or watches_bars:
            _trade_at(state, clock, AT_CLOSE)


def _has_several(state: State) -> bool:
    """A constant where the state is in an arena, so what depends on it is compiled out."""
    return len(state.market.mark) > 1


def _trade_at(state: State, clock: ClockState, moment: int) -> None:
    awaited = offer(state.market, clock, moment)
    if state.resting:
        run_stage(state.stages.orders, state, clock)
    elif awaited and moment != IN_RANGE:
        run_stage(state.stages.trade, state, clock)
    if state.stages.margin:
        run_stage(state.stages.margin, state, clock)


def _take_market_events(state: State, clock: ClockState, rows: Rows) -> None:
    while rows.next_event == clock.now:
        kind, slot = rows.event_kind[rows.event_row], rows.event_slot[rows.event_row]
        if kind == SERIES:
            state.market.series[slot] = rows.event_value[rows.event_row]
            state.market.series_time[slot] = clock.now
            state.market.series_total[slot] += rows.event_value[rows.event_row]
            state.market.series_count[slot] += 1.0
        elif kind == DAY_END:
            end_day_soon(clock, slot)
        else:
            run_stage(state.stages.market_event, state, rows)
        rows.event_row += 1
        rows.next_event = rows.event_time[rows.event_row] if rows.event_row < len(rows.event_time) else NEVER
    if state.stages.accrue:
        run_stage(state.stages.accrue, state, clock)


def _observe(state: State, clock: ClockState) -> None:
    if rarely(not clock.stepping):
        return
    for view in state.views:
        if rarely(_has_several(state) and view.narrow):
            gather(view, state.market.bars)
            if not view.active:
                continue
        advance_features(clock, view)
    for sleeve in state.sleeves:
        equity = revalue(sleeve.record_account, state.market)
        if (
            rarely(follow(sleeve.record_group.stats, equity))
            and equity <= 0.0
            and not sleeve.record_account.frozen
        ):
            freeze(sleeve.record_account, state.market)
            freeze(sleeve.book_account, state.market)


def _observe_extras(state: State, clock: ClockState) -> bool:
    """Returns whether to pause before the decisions."""
    if state.stages.observe_sleeves:
        run_stage(state.stages.observe_sleeves, state, clock)
    if state.control.pause_each_bar:
        return clock.stepping
    return state.control.pause_each_day and day_is_over(clock)


def _decide(state: State, clock: ClockState, extras: bool) -> None:
    for sleeve in state.sleeves:
        if not rarely(not clock.stepping or (_has_several(state) and not sleeve.bars.active)):
            clock.sleeves_ran = True
            call(clock, sleeve.call)
            if rarely(wants_rebalance(clock, sleeve)):
                accept_targets(state, sleeve)
    if rarely(extras | state.resting | (not clock.trading)):
        if state.resting and not state.stages.orders:
            call(clock, state.link_orders)
        if starts_now(state, clock) and not clock.fault:
            run_stage(state.stages.keep_days, state, clock)
        if state.stages.allocate and not clock.fault:
            run_stage(state.stages.allocate, state, clock)
        if clock.same_close and clock.stepping and not clock.fault:
            _trade_at(state, clock, AT_SAME_CLOSE)


def _record(state: State, clock: ClockState, extras: bool) -> None:
    if rarely(clock.fault):
        return
    if not rarely(not (clock.stepping & clock.trading)):
        equity = state.step_equity = revalue_group(state.book, state.market)
        if state.logs.equity.on:
            state.logs.equity.a[claim(state, state.logs.equity, 1)] = equity
        if rarely(follow(state.book.stats, equity)) and equity <= 0.0:
            fail(clock, RUINED, 0, 0)
        elif rarely(extras) and state.stages.limits:
            run_stage(state.stages.limits, state, clock)
    if rarely(clock.day_ending):
        run_stage(state.stages.keep_days, state, clock)
