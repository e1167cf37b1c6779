"""The end of each of the book's days."""

from fxsim.engine.loop.benchmark import mark_benchmark
from fxsim.engine.loop.calendar import month_of, period_ends_now, week_of
from fxsim.engine.loop.exposure import mark_holdings
from fxsim.engine.loop.ledger import revalue, revalue_group
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import has_price
from fxsim.engine.loop.round_trips import follow_extremes, log_open_round_trips
from fxsim.engine.loop.running_stats import excess_return, mark_day
from fxsim.engine.loop.starting import start_trading, starts_now
from fxsim.engine.loop.state import AccountState, ClockState, State
from fxsim.engine.native.intrinsics import run_stage


def keep_days(state: State, clock: ClockState) -> None:
    if starts_now(state, clock):
        start_trading(state, clock)
    else:
        _end_day(state, clock)


def end_day_soon(clock: ClockState, next_day: int, shut_days: int) -> None:
    """Decide whether the day that ends at this instant is marked, and shown to policies.

    The marks must be as many a year as the ratios assume, whichever markets happen to have bars.
    """
    clock.day_ending, clock.next_day = True, next_day
    clock.next_session = next_day + shut_days
    clock.day_stepped |= clock.marks_empty_days and clock.sleeves_ran
    if not period_ends_now(clock, clock.marks_each):
        clock.mark_put_off, clock.day_stepped = clock.day_stepped, False
        clock.first_day = next_day if clock.first_day == clock.day else clock.first_day


def day_has_return(clock: ClockState) -> bool:
    """The first mark of a run is only a starting point, unless time has passed within its day."""
    if not (clock.trading and clock.day_stepped):
        return False
    return clock.first_day != clock.day or not (clock.long_bars or clock.last_step == clock.first_step)


def gross_pnl(account: AccountState) -> float:
    return account.equity - account.funded + account.costs - account.carry


def _end_day(state: State, clock: ClockState) -> None:
    if state.stages.close_the_dead and clock.day_ending:
        run_stage(state.stages.close_the_dead, state, clock)
    if day_has_return(clock):
        _mark_day(state, clock)
    if clock.trading and state.logs.round_trip.on and (len(state.market.rate) > 1 or not clock.day_ending):
        follow_extremes(state)  # at this day's exchange rates
    if clock.trading and (month_of(clock.next_day) != clock.month or not clock.day_ending):
        log_open_round_trips(state, not clock.day_ending)
    for c in range(len(state.costs)):
        state.book.day_turnover[c] = 0.0
        for sleeve in state.sleeves:
            sleeve.record_group.day_turnover[c] = 0.0
    clock.day_began = clock.now
    clock.day, clock.week, clock.month = clock.next_day, week_of(clock.next_day), month_of(clock.next_day)
    clock.day_stepped, clock.mark_put_off, clock.day_ending = clock.mark_put_off, False, False


def _has_prices(state: State, account: AccountState) -> bool:
    for j in range(len(account.position)):
        if has_price(state.market, account.instrument[j]):
            return True
    return False


def _borrows_units(state: State, account: AccountState) -> bool:
    has_shorts = False
    for j in range(len(account.position)):  # this vectorises, and spares a long-only book the search
        has_shorts |= account.position[j] < 0.0
    if has_shorts:
        for j in range(len(account.position)):
            if account.position[j] < 0.0 and state.carry.funded[account.instrument[j]]:
                return True
    return False


def _mark_day(state: State, clock: ClockState) -> None:
    book = state.book
    cash_index = state.carry.cash_index
    if not clock.stepping:
        revalue_group(book, state.market)
    cash_return = cash_index / book.stats.marked_cash - 1.0
    excess = excess_return(book.stats, book.equity, cash_index)
    benchmark_return = mark_benchmark(state.benchmark, state.market, clock.now, excess, cash_return)
    log = state.logs.day
    if log.on:
        row = claim(state, log, 1)
        log.equity[row] = book.equity
        log.book_return[row] = book.equity / book.stats.marked - 1.0
        log.cash_return[row] = cash_return
        log.benchmark_return[row] = benchmark_return
        log.day[row] = clock.day
    mark_holdings(state)
    mark_day(book.stats, book.equity, cash_index)
    for sleeve in state.sleeves:
        record, account = sleeve.record_account, sleeve.book_account
        if not clock.stepping:
            revalue(record, state.market)
        mark_day(sleeve.stats, record.equity, cash_index)
        sleeve.days_without_data += not _has_prices(state, account)
        state.risk.shorted = state.risk.shorted or _borrows_units(state, account)
        log = state.logs.sleeve_day
        if log.on:
            row = claim(state, log, 1)
            log.sleeve[row] = account.sleeve
            log.record[row] = record.equity
            log.capital[row] = account.equity
            log.pnl[row] = gross_pnl(account)
            log.carry[row] = account.carry
            log.costs[row] = account.costs
