"""Rows whose stamps would sort them out of their true order."""

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, format_instant
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base.rows import Rows, previous_of, take

_MOST_ROWS = 50_000  # that are looked at
_TELLING_STEPS = 10  # against the rows' direction
_MOST_AGAINST = 0.25  # the share of such steps; more show that the rows were not written in time order
_ROUGHER = 1.5  # as a multiple of the squared moves from row to row


def refuse_misleading_stamps(rows: Rows, label: str) -> None:
    """Sorting by true stamps makes prices join up better. Sorting by false ones makes jumps, which then revert."""
    rows = take(rows, slice(_MOST_ROWS))
    stamps, prices = rows["stamp"], rows.get("close", rows.get("bid_close"))
    steps = np.diff(stamps)
    if prices is None or min((steps < 0).sum(), (steps > 0).sum()) < _TELLING_STEPS:
        return
    instrument = rows.get("instrument", np.zeros(len(stamps), np.uint32))
    previous = previous_of(instrument)
    steps = np.where(previous >= 0, stamps - stamps[previous], 0)
    against = min(np.flatnonzero(steps < 0), np.flatnonzero(steps > 0), key=len)
    short = against[np.abs(steps[against]) < DAY]  # a longer step may begin another series
    if len(short) < _TELLING_STEPS or len(against) > _MOST_AGAINST * np.count_nonzero(steps):
        return

    def roughness(*keys: np.ndarray) -> F64:
        order = np.lexsort((*keys, instrument))
        later, earlier = prices[order[1:]], prices[order[:-1]]
        with np.errstate(invalid="ignore"):
            moves = (later - earlier) / (np.abs(later) + np.abs(earlier))
        total: F64 = np.nansum(moves[np.diff(instrument[order]) == 0] ** 2)
        return total

    if roughness(stamps) > _ROUGHER * roughness():
        first, second = (format_instant(stamps[row]) for row in (previous[short[0]], short[0]))
        raise DataError(
            f"{label} has stamps that are often out of order, such as {second} after {first}, and its prices join "
            "up better as the rows stand. Correct the stamps: a 12-hour clock may have lost its PM, or evening bars "
            "may have the next day's trade date. If they are right, sort the rows by them."
        )
