"""Refusing rows that are stamped at the start of their periods, if some periods are longer than the rest.

A table is read with one length of period, so a weekly column beside daily ones would be known after its first day.
"""

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, WEEK, YEAR, format_instant
from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.base.rows import distinct
from fxsim.feeds.calendar.bar_clock import commonest

_RUN = 16  # gaps in a row. Chance spaces so many events evenly about once in a million
_EVEN = 0.75  # the share of them that must be alike, which leaves room for weekends and holidays
_LONGER = 1.5  # times the period
_MONTH = YEAR // 12


def refuse_longer_periods(stamps: I64, known: I64, keys: I64, subjects: list[str], remedy: str) -> None:
    """Each row has a stamp, a time at which it would be known, and a key that is its place among `subjects`."""
    if len(stamps) <= _RUN or len(pooled := distinct(stamps)) <= _RUN:
        return
    order = np.lexsort((stamps, keys))
    stamps, keys = stamps[order], keys[order]
    periods = np.maximum(known[order] - stamps, commonest(np.diff(pooled)))
    is_long = (np.diff(stamps) > _LONGER * periods[:-1]) & (np.diff(keys) == 0)
    edges = np.flatnonzero(np.diff(is_long, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= _RUN].tolist():
        for first in range(start, stop - _RUN + 1, _RUN):
            if _is_even(stamps[first : first + _RUN + 1]):
                raise ConfigError(
                    f"{subjects[keys[first]]} has rows from {format_instant(int(stamps[first]))} that are evenly "
                    "spaced, but further apart than the table's others. With stamp = 'open', it is unclear when "
                    f"their periods end. {remedy}"
                )


def _is_even(stamps: I64) -> bool:
    """Whether most gaps are equal, in months if they are so long, or the stamps recur each week as sessions do."""
    gaps = np.diff(stamps)
    gaps = np.where(gaps < 27 * DAY, gaps, (gaps + _MONTH // 2) // _MONTH * _MONTH)
    recurs = np.isin(stamps + WEEK, stamps)[stamps + WEEK <= stamps[-1]]
    return bool((gaps == commonest(gaps)).mean() >= _EVEN or (len(recurs) > _RUN // 4 and recurs.all()))
