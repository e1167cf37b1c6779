"""Instruments whose opens, closes and ranges do not lie as those of real bars do.

Each test scores the bars, so that real ones add up to less than nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.feeds.base.rows import previous_values
from fxsim.parallel.run_cache import Setup

MOST_WITHOUT_GAPS = 0.25  # the share of a stock's sessions that may truly open at the last close
MOST_UNDONE = 0.08  # of the variance; real stocks and currencies undo under half as much
LEAST_GAP = 0.1  # of a bar's range
MOST_AT_LAST_CLOSE = 0.25  # the share of ranges after a gap that may truly end there, where ticks are coarse
MOST_JUMPS_BACK = 0.03  # of the variance, which leaves room for a bounce between coarse ticks
MOST_ONE_WAY = 0.6  # the share of gaps that may truly go up, or down
SMALL_MOVES = 2.5  # so many fit in a shared range. Coarse ticks repeat only a range of one or two
NEAR_MIDWAY = 0.1  # of a bar's move from open to close, which allows for rounded prices
BEYOND_CHANCE = 10  # odd bars beyond their allowed share; a stock with a few bars may have only odd ones


class _Bars(NamedTuple):
    open: F64
    close: F64
    high: F64
    low: F64
    last_open: F64
    last_close: F64
    last_high: F64
    last_low: F64

    @property
    def move(self) -> F64:
        """The distance from the last close."""
        return np.abs(self.close - self.last_close)


def with_copied_opens(setup: Setup, among: list[int]) -> list[int]:
    """Those that too often open exactly at their last close, as some vendors' indices do."""
    return _scoring_over(0, setup, among, lambda bars: (bars.open == bars.last_close) - MOST_WITHOUT_GAPS)


def with_stale_opens(setup: Setup, among: list[int]) -> list[int]:
    """Those whose bars undo their gaps, as when bars overlap, or each hour has the day's open."""

    def score(bars: _Bars) -> F64:
        undone = (bars.last_close - bars.open) * (bars.close - bars.open)
        # A bar that was filled forward is another matter.
        return np.where(bars.move > 0.0, undone - MOST_UNDONE * bars.move**2, 0.0)

    return _scoring_over(0, setup, among, score)


def with_true_ranges(setup: Setup, among: list[int]) -> list[int]:
    """Those whose range too often ends exactly at the last close after a gap, as a true high and low do."""

    def score(bars: _Bars) -> F64:
        is_end = (bars.high == bars.last_close) | (bars.low == bars.last_close)
        has_gap = np.abs(bars.open - bars.last_close) > LEAST_GAP * (bars.high - bars.low)
        return np.where(has_gap & (bars.close != bars.last_close), is_end - MOST_AT_LAST_CLOSE, 0.0)

    return _scoring_over(BEYOND_CHANCE, setup, among, score)


def with_repeated_opens(setup: Setup, among: list[int]) -> list[int]:
    """Those that too often jump back to their last open, as when missing opens were filled forward."""

    def score(bars: _Bars) -> F64:
        jumps = np.where(bars.open == bars.last_open, bars.open - bars.last_close, 0.0)
        return np.where(bars.move > 0.0, jumps**2 - MOST_JUMPS_BACK * bars.move**2, 0.0)

    return _scoring_over(0, setup, among, score)


def with_offset_opens(setup: Setup, among: list[int]) -> list[int]:
    """Those whose gaps go one way too often, as when the open is raw and the close adjusted."""

    def score(side: int, bars: _Bars) -> F64:
        ways = np.sign(np.nan_to_num(bars.open - bars.last_close))
        scores: F64 = (side * ways > 0) - MOST_ONE_WAY * np.abs(ways)
        return scores

    return [i for side in (1, -1) for i in _scoring_over(BEYOND_CHANCE, setup, among, partial(score, side))]


def with_shared_ranges(setup: Setup, among: list[int]) -> list[int]:
    """Those whose closes mostly move a little inside an unchanged range, as when each hour has the day's."""

    def score(bars: _Bars) -> F64:
        is_shared = (bars.high == bars.last_high) & (bars.low == bars.last_low)
        is_shared &= bars.high - bars.low > SMALL_MOVES * bars.move
        return np.where(bars.move > 0.0, np.where(is_shared, 1.0, -1.0), 0.0)

    return _scoring_over(BEYOND_CHANCE, setup, among, score)


def with_averaged_bars(setup: Setup, among: list[int]) -> list[int]:
    """Those that mostly open midway between their last open and close, as Heikin-Ashi bars do."""

    def score(bars: _Bars) -> F64:
        off = np.abs(bars.open - (bars.last_open + bars.last_close) / 2)
        return np.where(off < NEAR_MIDWAY * np.abs(bars.last_close - bars.last_open), 1.0, -1.0)

    return _scoring_over(BEYOND_CHANCE, setup, among, score)


def _scoring_over(limit: float, setup: Setup, among: list[int], score: Callable[[_Bars], F64]) -> list[int]:
    """Those with opens whose tested bars' scores add up to more than `limit`."""
    instruments = setup.blueprint.instruments
    among, count = [i for i in among if instruments[i].has_opens], len(instruments)
    last, totals = np.full((4, count), np.nan), np.zeros(count)
    for batch in setup.history() if among else ():
        closes, tested = batch.closes, batch.closes["time"] > setup.blueprint.start
        instrument, close = closes["instrument"], closes["close"]
        now = closes["open"], close, closes.get("high", close), closes.get("low", close)
        bars = _Bars(*now, *(previous_values(instrument, *each) for each in zip(now, last, strict=True)))
        totals += np.bincount(instrument[tested], score(bars)[tested], count)
    return [i for i in among if totals[i] > limit]
