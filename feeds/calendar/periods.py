"""Which dates stand for the month, quarter or year that they begin."""

import numpy as np

from fxsim.engine.base.arrays import I64, U32, Flags
from fxsim.feeds.base.rows import changes
from fxsim.feeds.calendar.markets import MARKETS, first_days, months_of

_LENGTHS = (2, 3, 4, 6, 12)  # in months
_WINDOW = 12  # a row is judged by this many up to itself, so that later rows never retime it
_HOLIDAY_MONTHS = (0, 8)  # New Year and Labor Day put off the first business day, to the 4th at the latest


def period_months(days: I64, keys: U32 | None = None) -> I64:
    """The months that each row covers, or 0 if it is only a day's. The rows are in order of date."""
    new = changes(days)
    months: I64 = _in_runs(days[new], np.arange(new.sum()) == 0, least=2)[np.cumsum(new) - 1]
    if keys is not None:  # among many keys, two dates of one may well be firsts by chance
        order = by_key(keys)
        months[order] = np.maximum(months[order], _in_runs(days[order], changes(keys[order]), least=3))
    return months


def by_key(keys: U32) -> I64:
    """The order that brings each key's rows together. Narrow integers sort in linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")


def _in_runs(days: I64, begins: Flags, least: int) -> I64:
    """`begins` marks each key's first row, and `least` is how many firsts of a month make a pattern."""
    month, early, first = (column[days - days.min()] for column in _calendar(days.min(), days.max()))
    steps = np.where(begins, 0, np.diff(month, prepend=month[0]))
    leads = begins | (steps > 0)
    rows = np.flatnonzero(early & leads)
    bounds = np.append(np.flatnonzero(begins), len(days))
    run = np.searchsorted(bounds, rows, side="right")
    low = np.maximum(bounds[run - 1], rows + 1 - _WINDOW)
    high = np.minimum(bounds[run], low + _WINDOW)

    def count(flags: Flags) -> I64:
        totals = np.append(0, np.cumsum(flags))
        within: I64 = totals[high] - totals[low]
        return within

    months, firsts = np.zeros(len(days), np.int64), count(first & leads)
    periodic = (firsts >= least) & (high - low - firsts <= np.maximum(1, firsts // 3))
    if periodic.any():
        length, half = np.minimum(count(steps == 1), 1), np.maximum(1, count(steps > 0) // 2)
        for each in _LENGTHS:
            length[count(steps == each) > half] = each
        months[rows] = length * periodic
    return months


def _calendar(start: int, end: int) -> tuple[I64, Flags, Flags]:
    """Each date's month, whether it is in the first week, and whether it is by the first business day."""
    days = np.arange(start, end + 1)
    month = months_of(days)
    firsts = first_days(month)
    latest = np.where(
        np.isin(month % 12, _HOLIDAY_MONTHS), firsts + 3, MARKETS["us_equity"].roll_forward(firsts)
    )
    return month, days - firsts < 7, days <= latest
