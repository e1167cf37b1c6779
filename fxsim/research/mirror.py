"""Placebo markets: the real bars, with the direction of every move decided by a coin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U8, U32, Flags, read_only
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.kernels.formulas import split_mix
from fxsim.engine.loop.codes import DELISTING, DIVIDEND, FUNDING, SPLIT
from fxsim.engine.native.jit import jit
from fxsim.engine.plugins.scope import Instrument, Swap
from fxsim.engine.running.simulation import History
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.feeds.base.rows import take
from fxsim.feeds.base.symbols import is_fx

# How a move is mirrored.
BY_RETURN = 0  # up or down by the same share, so that holding earns nothing
BY_RATIO = 1  # times or over the same factor, which keeps cross rates; holding earns half the variance
BY_DIFFERENCE = 2  # for prices that reach zero

Market = tuple[U8, F64, F64]  # by instrument: its rule, and its latest real and placebo prices
# The keys for closes and for opens; the time of each instrument's latest price; the last toss's time and side.
Tosses = tuple[np.ndarray, I64, I64]

_ABSENT = np.empty(0)
_OPPOSITES = {"bid_high": "ask_low", "bid_low": "ask_high", "ask_high": "bid_low", "ask_low": "bid_high"}


def without_carry(blueprint: Blueprint) -> Blueprint:
    """Cash and positions earn nothing. What a broker charges for holding them stays, as other costs do."""
    instruments = [
        each._replace(swap=_markup(each.swap)) if each.swap else each for each in blueprint.instruments
    ]
    return replace(blueprint, instruments=instruments, cash_rate=0.0, cash_slot=-1)


def _markup(swap: Swap) -> Swap:
    """What both sides pay on average. A side that was not given is NaN, and then nothing is known of it."""
    paid = min(0.0, (swap.long + swap.short) / 2)
    return replace(swap, long=paid, short=paid, base_slot=-1, quote_slot=-1)


@dataclass(frozen=True)
class Mirror:
    """Makes placebos of a history, which are the real market up to the close at `start`."""

    history: History
    rules: U8  # by instrument
    start: int

    @classmethod
    def of(cls, history: History, instruments: Sequence[Instrument], start: int) -> Self:
        rules = np.full(len(instruments), BY_RETURN, np.uint8)
        rules[_in_triangles(instruments)] = BY_RATIO
        for batch in history() if any(each.signed for each in instruments) else ():
            lowest = batch.closes.get("low", batch.closes["close"])
            rules[batch.closes["instrument"][lowest <= 0.0]] = BY_DIFFERENCE
        return cls(history, rules, start)

    def batches(self, seed: int, number: int) -> Iterator[Batch]:
        """One placebo market. A toss depends only on the seed, the number and its instant."""
        keys = np.random.SeedSequence([seed, number]).generate_state(2, np.uint64)
        real, placebo = np.full((2, len(self.rules)), np.nan)  # each instrument's latest prices
        seen, coin = np.zeros(len(self.rules), np.int64), np.array([LONG_AGO, 0])
        for batch in self.history():
            yield self._mirrored(batch, (self.rules, real, placebo), (keys, seen, coin))

    def _mirrored(self, batch: Batch, market: Market, tosses: Tosses) -> Batch:
        closes, opens, events = batch.closes, batch.opens, batch.market_events
        bars: Columns = {
            name: closes[name].copy() for name in ("open", "high", "low", "close") if name in closes
        }
        prices, values = opens["price"].copy(), events["value"].copy()
        scale, open_scale = np.ones(len(batch)), np.ones(len(prices))
        flipped = np.zeros(len(batch), bool)
        _mirror(  # columns that may or may not be writable would be compiled for twice
            (read_only(closes["time"]), read_only(closes["instrument"]), bars["close"], scale, flipped),
            (bars.get("open", _ABSENT), bars.get("high", _ABSENT), bars.get("low", _ABSENT)),
            (read_only(opens["time"]), read_only(opens["instrument"]), prices, open_scale),
            (read_only(events["time"]), read_only(events["kind"]), read_only(events["slot"]), values),
            market,
            tosses,
            self.start,
        )
        bars |= _quotes(closes, bars, scale, flipped)
        opens = opens | {"price": prices}
        if "spread" in opens:
            opens["spread"] = opens["spread"] * open_scale
        # A split follows a rise that the placebo never had, and would leave it paying fees on penny shares.
        kept = ~np.isin(events["kind"], (DIVIDEND, FUNDING, SPLIT)) | (events["time"] <= self.start)
        return Batch(closes | bars, opens, take(events | {"value": values}, np.flatnonzero(kept)))


def _in_triangles(instruments: Sequence[Instrument]) -> list[int]:
    """The currency pairs whose price other pairs imply, as EURUSD and USDJPY do EURJPY's.

    Coins are left out: half their variance would be a drift worth 0.4 of a Sharpe ratio.
    """
    pairs = {
        i: frozenset([each.base, each.currency]) for i, each in enumerate(instruments) if is_fx(each.symbol)
    }
    while True:
        names = [name for pair in set(pairs.values()) for name in pair]
        if not (loose := {name for name in names if names.count(name) == 1}):
            return list(pairs)
        pairs = {i: pair for i, pair in pairs.items() if loose.isdisjoint(pair)}


def _quotes(real: Columns, bars: Columns, scale: F64, flipped: Flags) -> Columns:
    """Bids and asks keep their distance from the mid, as a share of the price."""
    quotes = {"spread": real["spread"] * scale} if "spread" in real else {}
    for name, opposite in _OPPOSITES.items() if "ask_high" in real else ():
        end, other_end = name.partition("_")[2], opposite.partition("_")[2]
        distance = np.where(flipped, real[other_end] - real[opposite], real[name] - real[end])
        quotes[name] = bars[end] + distance * scale
    return quotes


def _heads(key: np.uint64, time: int) -> bool:
    return bool(split_mix(split_mix(key ^ np.uint64(time))[1])[1] >> np.uint64(63))


def _toss(
    time: I64, instrument: U32, price: F64, first: int, real: F64, key: np.uint64, seen: I64, coin: I64
) -> bool:
    """The toss for the rows from `first` that share its instant. An open whose `price` has not moved needs none.

    Markets that close at different times stay correlated by sharing the last toss. Nobody can trade on it if it
    came after their previous prices. A toss in the first quarter of a move belongs with the move before.
    """
    now, last, is_stale = time[first], first, False
    while last < len(time) and time[last] == now:
        i = instrument[last]
        has_moved = len(price) == 0 or price[last] != real[i]
        is_stale |= has_moved and coin[0] <= seen[i] + (now - seen[i]) // 4
        seen[i] = now
        last += 1
    if is_stale:
        coin[0], coin[1] = now, _heads(key, now)
    return bool(coin[1])


def _moved(price: float, real: float, placebo: float, rule: int, flips: bool) -> float:
    """Where the placebo goes from its latest price, as the real market goes from its own to `price`."""
    if rule == BY_DIFFERENCE:
        return placebo + (real - price if flips else price - real)
    if rule == BY_RATIO and price > 0.0:
        return placebo * (real / price if flips else price / real)
    # The tanh of the log return: nearly the return itself, and never as much as 100%.
    move = (price - real) * (price + real) / (price * price + real * real)
    return placebo * (1.0 - move if flips else 1.0 + move)


def _mirror_in_place(
    closes: tuple[I64, U32, F64, F64, Flags],
    ranges: tuple[F64, F64, F64],
    opens: tuple[I64, U32, F64, F64],
    events: tuple[I64, U8, I64, F64],
    market: Market,
    tosses: Tosses,
    start: int,
) -> None:
    """Go through a batch in the loop's order: at one instant the closes, the market events, then the opens.

    A gap has a toss of its own, or it would tell which way the rest of its bar goes.
    """
    time, instrument, close, scale, flipped = closes
    bar_open, high, low = ranges
    open_time, open_instrument, open_price, open_scale = opens
    event_time, kind, slot, value = events
    rules, real, placebo = market
    keys, seen, coin = tosses
    row = open_row = event_row = 0
    flips = False
    while row < len(time) or open_row < len(open_time) or event_row < len(event_time):
        next_close = time[row] if row < len(time) else NEVER
        next_open = open_time[open_row] if open_row < len(open_time) else NEVER
        next_event = event_time[event_row] if event_row < len(event_time) else NEVER
        if next_close <= min(next_open, next_event):
            i, price = instrument[row], close[row]
            if row == 0 or time[row - 1] != next_close:
                flips = _toss(time, instrument, close[:0], row, real, keys[0], seen, coin)
            if next_close > start and not np.isnan(real[i]):
                flipped[row] = flips
                close[row] = _moved(price, real[i], placebo[i], rules[i], flips)
                scale[row] = 1.0 if rules[i] == BY_DIFFERENCE else placebo[i] / real[i]
                if len(bar_open):
                    bar_open[row] = _moved(bar_open[row], real[i], placebo[i], rules[i], flips)
                    one = _moved(high[row], real[i], placebo[i], rules[i], flips)
                    other = _moved(low[row], real[i], placebo[i], rules[i], flips)
                    high[row], low[row] = max(one, other), min(one, other)
            real[i], placebo[i] = price, close[row]
            row += 1
        elif next_event <= next_open:
            j, amount = slot[event_row], value[event_row]
            if kind[event_row] == SPLIT:
                real[j] /= amount
                placebo[j] /= amount if next_event <= start else 1.0
            elif kind[event_row] == DIVIDEND and amount < real[j]:
                real[j] -= amount  # the drop that it causes is no move
                placebo[j] -= amount if next_event <= start else 0.0
            elif kind[event_row] == DELISTING and next_event > start and not np.isnan(real[j]):
                flips = _heads(keys[1], next_event - 1)
                value[event_row] = _moved(amount, real[j], placebo[j], rules[j], flips)
            event_row += 1
        else:
            i, price = open_instrument[open_row], open_price[open_row]
            if open_row == 0 or open_time[open_row - 1] != next_open:
                flips = _toss(open_time, open_instrument, open_price, open_row, real, keys[1], seen, coin)
            if next_open >= start and not np.isnan(real[i]):
                open_price[open_row] = _moved(price, real[i], placebo[i], rules[i], flips)
                open_scale[open_row] = 1.0 if rules[i] == BY_DIFFERENCE else open_price[open_row] / price
            real[i], placebo[i] = price, open_price[open_row]
            open_row += 1


_mirror = jit(_mirror_in_place, nogil=True)
