"""Prices in the data that nobody may have been able to trade at, and the same history without them.

Placebos cannot show an edge that lives on these: a stale price catches up with the real market, and not with a coin.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.plugins.scope import Instrument
from fxsim.engine.running.simulation import History
from fxsim.feeds.base.rows import previous_values, size, take
from fxsim.feeds.prices.source import PriceSource
from fxsim.parallel.run_cache import Setup

FEW = 0.01  # of an instrument's or a source's bars: so few cannot carry a verdict
MOST_WITHOUT_GAPS = 0.25  # the share of a stock's sessions that may truly open at the last close

_REPAIRS = ("missing_part", "outside", "wild_open")


class Repeats(NamedTuple):
    instruments: list[int]  # those that have more than a few
    bars: I64  # by `_numbered`


def find_repeats(
    history: History, instruments: Sequence[Instrument], traded: list[int], start: int
) -> Repeats:
    """The bars after `start` that have nothing new, as after pandas' ffill. An unchanged quote can be traded."""
    count = len(instruments)
    watched = np.zeros(count, bool)
    watched[traded] = [instruments[i].bar > 0 and not instruments[i].has_quotes for i in traded]
    seen, tested, found = np.zeros(count, np.int64), np.zeros(count, np.int64), [np.empty(0, np.int64)]
    last = np.full((3, count), np.nan)
    for batch in history() if watched.any() else ():
        instrument = batch.closes["instrument"]
        counts = watched[instrument] & (batch.closes["time"] > start)
        counts[-1] = False  # a batch must end with a close
        tested += np.bincount(instrument[counts], minlength=count)
        found.append(_numbered(instrument, seen)[counts & _have_nothing_new(batch.closes, last)])
    bars = np.concatenate(found)
    has_many = np.bincount(bars % count, minlength=count) > FEW * tested
    return Repeats(np.flatnonzero(has_many).tolist(), bars[has_many[bars % count]])


def _have_nothing_new(closes: Columns, last: F64) -> Flags:
    """Whether each bar has its instrument's last close, with a range and a volume that are nil or the last too."""
    instrument, close = closes["instrument"], closes["close"]
    repeats: Flags = close == previous_values(instrument, close, last[0])
    spans = closes.get("high", close) - closes.get("low", close)
    for values, latest in zip((spans, closes.get("volume", np.zeros(len(close)))), last[1:], strict=True):
        repeats &= ~(values > 0) | (values == previous_values(instrument, values, latest))
    return repeats


def _numbered(instrument: U32, seen: I64) -> I64:
    """A number for each bar that its open and its close share, in whichever batches they are. `seen` is updated."""
    counts = np.bincount(instrument, minlength=len(seen))
    places = np.empty(len(instrument), np.int64)
    places[np.argsort(instrument, kind="stable")] = np.arange(len(instrument))
    places += (seen - (counts.cumsum() - counts))[instrument]
    seen += counts
    numbers: I64 = places * len(seen) + instrument
    return numbers


def without_repeats(repeats: Repeats, setup: Setup) -> Setup:
    return setup.on(partial(_without_bars, setup.history, repeats.bars, len(setup.blueprint.instruments)))


def _without_bars(history: History, bars: I64, count: int) -> Iterator[Batch]:
    seen = np.zeros((2, count), np.int64)
    for batch in history():
        closes, opens = (
            take(rows, ~np.isin(_numbered(rows["instrument"], so_far), bars))
            for rows, so_far in zip((batch.closes, batch.opens), seen, strict=True)
        )
        yield Batch(closes, opens, batch.market_events)


def has_many_repairs(source: PriceSource, start: int, end: int) -> bool:
    """Whether more than a few of its bars lacked an open, high or low, or had some that the close does not fit."""
    if "open" not in source.fields:
        return False
    counts = Counter[str]()
    rows = sum(map(size, source.bars(counts, start=start, end=end, as_written=True)))
    return sum(counts[name] for name in _REPAIRS) > FEW * rows


def with_copied_opens(
    history: History, instruments: Sequence[Instrument], among: list[int], start: int
) -> list[int]:
    """Those that too often open exactly at their last close, as some vendors' indices do."""
    among, count = [i for i in among if instruments[i].has_opens], len(instruments)
    last, excess = np.full(count, np.nan), np.zeros(count)
    for batch in history() if among else ():
        closes, tested = batch.closes, batch.closes["time"] > start
        copied = closes["open"] == previous_values(closes["instrument"], closes["close"], last)
        excess += np.bincount(closes["instrument"][tested], copied[tested] - MOST_WITHOUT_GAPS, count)
    return [i for i in among if excess[i] > 0.0]


def at_closes(chosen: Collection[int], setup: Setup) -> Setup:
    """These instruments trade only at their closes. Plugins still see their whole bars."""
    instruments = [
        each._replace(has_opens=False) if i in chosen else each
        for i, each in enumerate(setup.blueprint.instruments)
    ]
    history = partial(_without_opens, setup.history, list(chosen))
    return setup.but(instruments=instruments).on(history)


def _without_opens(history: History, chosen: list[int]) -> Iterator[Batch]:
    for batch in history():
        yield replace(batch, opens=take(batch.opens, ~np.isin(batch.opens["instrument"], chosen)))
