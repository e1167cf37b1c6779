"""Numbering the book's days, weeks and months."""

from fxsim.engine.loop.codes import EACH_BAR, EACH_DAY, EACH_QUARTER, EACH_WEEK
from fxsim.engine.loop.state import ClockState, State


def week_of(day: int) -> int:
    return (day + 3) // 7  # weeks begin on Monday, and day 0 was a Thursday


def month_of(day: int) -> int:
    """Months since January 1970. Years are counted from March, which puts the leap day last."""
    era, day_of_era = divmod(day + 719_468, 146_097)
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    return (era * 400 + year - 1970) * 12 + (5 * day_of_year + 2) // 153 + 2


def period_of(clock: ClockState, schedule: int) -> int:
    if schedule == EACH_BAR:
        return clock.steps
    if schedule == EACH_DAY:
        return clock.day
    if schedule == EACH_QUARTER:
        return clock.month // 3
    return clock.week if schedule == EACH_WEEK else clock.month


def is_book_bar(state: State) -> bool:
    """Whether an instrument on the book's calendar has closed a bar at this instant."""
    for k in range(len(state.calendar.instrument) if state.clock.stepping else 0):
        if state.market.bars.fresh[state.calendar.instrument[k]]:
            return True
    return False


def day_is_over(clock: ClockState) -> bool:
    return clock.day_ending and clock.day_stepped


def period_ends_now(clock: ClockState, schedule: int) -> bool:
    if not clock.day_ending or schedule == EACH_DAY:
        return clock.day_ending
    if schedule == EACH_WEEK:
        return week_of(clock.next_session) != clock.week
    return month_of(clock.next_session) != clock.month
