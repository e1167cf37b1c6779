"""Which bars share a row of a function's frame, what the row is called, and when it is known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, LONG_AGO, MONTH, WEEK
from fxsim.engine.functions.held_bars import HeldBars
from fxsim.engine.plugins.scope import Instrument, Sessions


class RowTimes(NamedTuple):
    labels: I64  # midnights if `dated`, and otherwise the instants at which bars close
    dated: bool
    known: I64
    last_shut: I64  # for dates, the last label before the next session


def lay_out(
    bars: HeldBars, instruments: Sequence[Instrument], closes: Sequence[I64], longer: int | None
) -> tuple[RowTimes, list[I64]]:
    """The rows for instruments whose bars close at these instants, and the row of each one's bars.

    `longer` is the length of the bars that the loop builds from theirs, if it does.
    """
    length = longer or min(each.bar for each in instruments)
    markets = list(dict.fromkeys(each.market for each in instruments if each.market))
    times, sizes = np.concatenate(closes), list(map(len, closes))
    market_of = np.repeat([markets.index(each.market) if each.market else -1 for each in instruments], sizes)
    if length < DAY:
        keys = labels = -(-times // longer) * longer if longer else times
    else:
        days, sessions = bars.book_days(times) if longer else (_trading_dates(times, market_of, markets),) * 2
        keys, labels = (days if length < WEEK else _last_days(sessions, length)), days * DAY
    periods, rows = np.unique(keys, return_inverse=True)
    labels, known = (_latest(each, rows, len(periods)) for each in (labels, times))
    if length >= DAY and not longer:
        for k, market in enumerate(markets):  # a row waits for each market that has yet to give it a bar
            waiting = np.bincount(rows[market_of == k], minlength=len(periods)) == 0
            if waiting.any():
                known[waiting] = np.maximum(known[waiting], market.closes(market.roll_back(periods[waiting])))
    last_shut = _last_shut(labels, markets) if length >= DAY else labels
    found = RowTimes(labels, length >= DAY, np.maximum.accumulate(known), last_shut)
    return found, np.split(rows, np.cumsum(sizes)[:-1])


def _trading_dates(times: I64, market_of: I64, markets: Sequence[Sessions]) -> I64:
    """The date of the session that ends at each instant or, for a price at another hour, its date in UTC."""
    days = (times - 1) // DAY
    for k, market in enumerate(markets):
        own = market_of == k
        if own.any():
            instants, places = np.unique(times[own], return_inverse=True)
            sessions = market.days_after(instants - 1)
            days[own] = np.where(market.closes(sessions) == instants, sessions, (instants - 1) // DAY)[places]
    return days


def _last_days(days: I64, length: int) -> I64:
    """The last day of each date's week or, for bars of a month or more, of its month."""
    if length % MONTH:
        return days + 6 - (days + 3) % 7
    months: Any = days.astype("datetime64[D]").astype("datetime64[M]") + np.timedelta64(1, "M")
    last: I64 = months.astype("datetime64[D]").astype(np.int64) - 1
    return last


def _latest(values: I64, rows: I64, count: int) -> I64:
    latest = np.full(count, LONG_AGO)
    np.maximum.at(latest, rows, values)
    return latest


def _last_shut(labels: I64, markets: Sequence[Sessions]) -> I64:
    """So that a month which ends on a Sunday is over at Friday's close."""
    coming = labels // DAY + 1
    if markets:
        coming = np.min([market.roll_forward(coming) for market in markets], axis=0)
    coming[:-1] = np.minimum(coming[:-1], labels[1:] // DAY)
    return coming * DAY - 1
