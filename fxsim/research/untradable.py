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
from fxsim.engine.base.durations import DAY, HOUR
from fxsim.engine.io.batch import SIDED_RANGES, Batch, Columns
from fxsim.engine.loop.codes import DELISTING, DIVIDEND
from fxsim.engine.plugins.scope import Instrument
from fxsim.engine.running.simulation import History
from fxsim.feeds.base.rows import previous_values, size, take
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.feeds.prices.source import PriceSource
from fxsim.parallel.run_cache import Setup

FEW = 0.01  # of an instrument's or a source's bars: so few cannot carry a verdict
LIKE_SPREADS = 0.1  # a made-up ask, such as bid * 1.0001, changes the spread by less
LIKE_A_SPLIT = 0.25  # a return
LEAST_LIMIT = 0.02  # a return; exchanges' daily limits are wider
THIN_AFTER_ROLL = HOUR  # currency dealers' spreads are many times their usual width

ROUNDING = 1e-12  # of a value

_PRICES = {"open", "high", "low", "close", "price", "spread", *SIDED_RANGES}


class Repeats(NamedTuple):
    instruments: list[int]  # those that have more than a few
    bars: I64  # by `_numbered`, of equal bars all but the first
    early: I64  # or all but the last, which after bfill is the real one


def find_repeats(
    history: History, instruments: Sequence[Instrument], among: list[int], start: int
) -> Repeats:
    """The bars after `start` that have nothing new, as after pandas' ffill or interpolate. Any quote can be traded."""
    count = len(instruments)
    watched = np.zeros(count, bool)
    watched[among] = [instruments[i].bar > 0 and not instruments[i].has_quotes for i in among]
    seen, tested = np.zeros((2, count), np.int64)
    copies, midway = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    last, ends = np.full((3, 2, count), np.nan), []
    for batch in history() if watched.any() else ():
        instrument = batch.closes["instrument"]
        counts = watched[instrument] & (batch.closes["time"] > start)
        tested += np.bincount(instrument[counts], minlength=count)
        numbers, (repeats, in_line) = _numbered(instrument, seen), _steps_like(batch.closes, last)
        copies.append(numbers[counts & repeats])
        midway.append(numbers[counts & in_line] - count)  # the bar before lies midway
        ends.append(numbers[-1])  # a batch must end with a close
    kept = np.array([*ends, *range(count)], np.int64)  # and a first bar may be the only exchange rate so far
    bars, early = (
        np.setdiff1d(np.concatenate([np.concatenate(copies) - back, *midway]), kept) for back in (0, count)
    )
    has_many = np.bincount(bars % count, minlength=count) > FEW * tested
    return Repeats(
        np.flatnonzero(has_many).tolist(), *(each[has_many[each % count]] for each in (bars, early))
    )


def _steps_like(closes: Columns, last: F64) -> tuple[Flags, Flags]:
    """Whether each bar repeats its instrument's last, and whether it goes on in line with the last two.

    That is asked of the close, and of a range and a volume that are not nil. `last` has their values and steps.
    """
    instrument, close = closes["instrument"], closes["close"]
    spans = closes.get("high", close) - closes.get("low", close)
    repeats, in_line = np.ones((2, len(close)), bool)
    for values, latest in zip((close, spans, closes.get("volume", np.zeros(len(close)))), last, strict=True):
        steps = values - previous_values(instrument, values, latest[0])
        bends = np.abs(steps - previous_values(instrument, steps, latest[1]))
        is_nil = False if values is close else ~(values > 0)
        repeats &= is_nil | (steps == 0)
        in_line &= is_nil | (bends <= ROUNDING * np.maximum(np.abs(close), values))
    return repeats, in_line


def _numbered(instrument: U32, seen: I64) -> I64:
    """A number for each bar that its open and its close share, in whichever batches they are. `seen` is updated."""
    counts = np.bincount(instrument, minlength=len(seen))
    places = np.empty(len(instrument), np.int64)
    places[np.argsort(instrument, kind="stable")] = np.arange(len(instrument))
    places += (seen - (counts.cumsum() - counts))[instrument]
    seen += counts
    numbers: I64 = places * len(seen) + instrument
    return numbers


def has_own_spreads(source: PriceSource, start: int, end: int) -> bool:
    """Whether each of its prices has the spread of its instant. One figure for a bar, or for all bars, is not that."""
    last = np.full(len(source.symbols), np.nan)
    for bars in source.bars(Counter(), start=start, end=end) if "close_spread" in source.fields else ():
        spread = bars["close_spread"]
        if "open" in source.fields:
            before = bars.get("open_spread", spread)
        else:
            before = previous_values(bars["instrument"], spread, last)
        if (np.abs(spread - before) > LIKE_SPREADS * spread).any():
            return True
    return False


def bars_after_rolls(setup: Setup, among: list[int], roll: int | None = None) -> I64:
    """These instruments' tested bars that close in the hour after a currency's day ends, by `_numbered`.

    `roll` is the time of day in UTC at which it ends, if that is not 17:00 in New York.
    """
    seen, found = np.zeros(len(setup.blueprint.instruments), np.int64), [np.empty(0, np.int64)]
    for batch in setup.history() if among else ():
        instrument, times = batch.closes["instrument"], batch.closes["time"]
        days = np.arange(times[0] // DAY - 2, times[-1] // DAY + 1)
        rolls = MARKETS["fx"].closes(days) if roll is None else days * DAY + roll
        is_thin = times - rolls[rolls.searchsorted(times) - 1] <= THIN_AFTER_ROLL
        is_thin[-1] = False  # a batch must end with a close
        is_tested = np.isin(instrument, among) & (times > setup.blueprint.start)
        found.append(_numbered(instrument, seen)[is_thin & is_tested])
    return np.concatenate(found)


def locked_bars(setup: Setup, among: list[int]) -> I64:
    """These instruments' tested bars that jump and have no range, as at a daily price limit, by `_numbered`."""
    count = len(setup.blueprint.instruments)
    seen, last, found = np.zeros(count, np.int64), np.full(count, np.nan), [np.empty(0, np.int64)]
    for batch in setup.history() if among else ():
        closes, instrument = batch.closes, batch.closes["instrument"]
        before = previous_values(instrument, closes["close"], last)
        is_locked = closes["high"] == closes["low"]
        is_locked &= np.abs(closes["close"] - before) > LEAST_LIMIT * np.abs(before)
        is_locked[-1] = False  # a batch must end with a close
        is_tested = np.isin(instrument, among) & (closes["time"] > setup.blueprint.start)
        found.append(_numbered(instrument, seen)[is_locked & is_tested])
    return np.concatenate(found)


def without_bars(bars: I64, setup: Setup) -> Setup:
    return setup.on(partial(_without_bars, setup.history, bars, len(setup.blueprint.instruments)))


def _without_bars(history: History, bars: I64, count: int) -> Iterator[Batch]:
    seen = np.zeros((2, count), np.int64)
    for batch in history():
        closes, opens = (
            take(rows, ~np.isin(_numbered(rows["instrument"], so_far), bars))
            for rows, so_far in zip((batch.closes, batch.opens), seen, strict=True)
        )
        yield Batch(closes, opens, batch.market_events)


def without_gaps(chosen: list[int], setup: Setup) -> Setup:
    """These instruments open at their last close, and the end of a bar's range that its gap led to moves back."""
    return setup.on(partial(_without_gaps, setup.history, chosen, len(setup.blueprint.instruments)))


def _without_gaps(history: History, chosen: list[int], count: int) -> Iterator[Batch]:
    last_close, last_price = np.full((2, count), np.nan)

    def at_last_close(rows: Columns, name: str, before: F64) -> F64:
        is_gap = np.abs(rows[name] - before) < LIKE_A_SPLIT * np.abs(before)
        return np.where(np.isin(rows["instrument"], chosen) & is_gap, before, rows[name])

    for batch in history():
        closes, opens = dict(batch.closes), dict(batch.opens)
        # In time order, an instrument's opens and closes take turns.
        order = np.argsort(np.concatenate([closes["time"], opens["time"]]), kind="stable")
        instrument = np.concatenate([closes["instrument"], opens["instrument"]])[order]
        before = np.concatenate([closes["close"], opens["price"]])
        before[order] = previous_values(instrument, before[order], last_price)
        opens["price"] = at_last_close(opens, "price", before[len(batch) :])

        close = closes["close"]
        opened = at_last_close(closes, "open", previous_values(closes["instrument"], close, last_close))
        gap = closes["open"] - opened
        closes["open"] = opened
        if "high" in closes:
            closes["high"] = np.maximum(closes["high"] - np.maximum(gap, 0.0), np.maximum(opened, close))
            closes["low"] = np.minimum(closes["low"] - np.minimum(gap, 0.0), np.minimum(opened, close))
        yield Batch(closes, opens, batch.market_events)


def has_many(blemishes: Sequence[str], source: PriceSource, start: int, end: int) -> bool:
    """Whether more than a few of its bars had one of these blemishes repaired."""
    counts = Counter[str]()
    rows = sum(map(size, source.bars(counts, start=start, end=end, as_written=True)))
    return sum(counts[name] for name in blemishes) > FEW * rows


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


def from_one_level(chosen: list[int], setup: Setup) -> Setup:
    """These instruments all begin at the typical first close among them, and keep their returns and traded value."""
    first = np.full(len(setup.blueprint.instruments), np.nan)
    for batch in setup.history():
        present, rows = np.unique(batch.closes["instrument"], return_index=True)
        first[present] = np.where(np.isnan(first[present]), batch.closes["close"][rows], first[present])
    scale = np.ones(len(first))
    scale[chosen] = np.nan_to_num(np.nanmedian(first[chosen]) / first[chosen], nan=1.0)
    return setup.on(partial(_rescaled, setup.history, scale))


def _rescaled(history: History, scale: F64) -> Iterator[Batch]:
    for batch in history():
        closes, opens = dict(batch.closes), dict(batch.opens)
        for rows in closes, opens:
            rows.update({name: rows[name] * scale[rows["instrument"]] for name in _PRICES & rows.keys()})
        if "volume" in closes:
            closes["volume"] = closes["volume"] / scale[closes["instrument"]]
        events = batch.market_events
        values = events["value"].copy()
        per_share = np.isin(events["kind"], (DIVIDEND, DELISTING))
        values[per_share] *= scale[events["slot"][per_share]]
        yield Batch(closes, opens, events | {"value": values})
