"""When each instrument's market closes."""

from fxsim.engine.base.durations import DAY
from fxsim.engine.loop.codes import AT_OPEN
from fxsim.engine.loop.state import Sessions, State


def next_close(sessions: Sessions, i: int, earliest: int) -> int:
    """The first close of the instrument's market at or after an instant, or that instant if none is known."""
    low, high = sessions.first[i], sessions.last[i]
    while low < high:
        middle = (low + high) // 2
        if sessions.closes[middle] < earliest:
            low = middle + 1
        else:
            high = middle
    return int(sessions.closes[low]) if low < sessions.last[i] else earliest


def had_session(state: State, i: int) -> bool:
    """Whether the instrument's market has closed during the book's day, which is now ending."""
    return next_close(state.sessions, i, state.clock.day_began + 1) <= state.clock.now


def session_close(state: State, i: int) -> int:
    """When the session of the instrument's latest price ends. A daily or longer bar is a whole session."""
    earliest = state.clock.now + (state.clock.moment == AT_OPEN)
    return earliest if state.market.bar_length[i] >= DAY else next_close(state.sessions, i, earliest)
