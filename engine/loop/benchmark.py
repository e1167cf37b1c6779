"""The benchmark's daily return, and the running regression of the book's on it."""

import math

from fxsim.engine.loop.prices import is_dead
from fxsim.engine.loop.state import Benchmark, MarketState


def benchmark_value(benchmark: Benchmark, market: MarketState) -> float:
    """What a holder has, with dividends reinvested. It is 0 while that is unknown."""
    i = benchmark.instrument
    if i < 0 or market.delisted[i] or is_dead(market, i):
        return 0.0
    return float(benchmark.units * (market.mark[i] if market.hedged[i] else market.unit_value[i]))


def mark_benchmark(
    benchmark: Benchmark, market: MarketState, now: int, book_excess: float, cash: float
) -> float:
    """End its day, given the book's return in excess of cash and that of cash. Returns its own, or NaN."""
    before, benchmark.marked = benchmark.marked, benchmark_value(benchmark, market)
    began, benchmark.marked_at = benchmark.marked_at, now
    if before <= 0.0 or benchmark.marked <= 0.0:
        return math.nan
    own = benchmark.marked / before - 1.0
    surprise = own - cash - benchmark.mean
    priced_at = max(market.closed_at[benchmark.instrument], market.opened_at[benchmark.instrument])
    benchmark.count += 1
    benchmark.late += now - priced_at > priced_at - began
    benchmark.mean += surprise / benchmark.count
    benchmark.book_mean += (book_excess - benchmark.book_mean) / benchmark.count
    benchmark.squares += surprise * (own - cash - benchmark.mean)
    benchmark.products += surprise * (book_excess - benchmark.book_mean)
    return own


def is_out_of_step(benchmark: Benchmark) -> bool:
    """Whether most of its returns are of other hours than the book's, so that a regression would find no beta."""
    return 2 * benchmark.late > benchmark.count
