"""The paired stationary bootstrap (Politis and Romano, 1994) of a difference in Sharpe ratios.

A resample strings together blocks of periods, the same for both series. Each block starts anywhere,
wraps around the end, and has a geometric length. A Sharpe ratio needs only sums and sums of squares, so
a block costs one subtraction of running totals, and no resample is ever built.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, U32
from fxsim.engine.kernels.formulas import FLAT_DEVIATION, split_mix
from fxsim.engine.kernels.threads import run_all
from fxsim.engine.native.jit import jit
from fxsim.verdict.block_length import automatic_block_length

BATCH = 1000  # resamples in one thread's job
QUANTILES = 4096  # block lengths come from a table, several times faster than taking logarithms
FLAT_VARIANCE = 1e-10  # of the whole series' variance; below it lies the running totals' rounding


def paired_block_length(returns: F64, baseline: F64) -> float:
    """The automatic block length for each period's contribution to the difference in Sharpe ratios.

    To first order the difference is the mean of these contributions, so theirs is the memory that matters.
    """
    return automatic_block_length(_influence(returns) - _influence(baseline))


def sharpe_difference_draws(
    returns: F64, baseline: F64, block_length: float, resamples: int, seed: int
) -> F64:
    """Each resample's Sharpe ratio of `returns` less that of `baseline`, a period. A flat one counts as 0."""
    (ours, our_sharpe), (theirs, their_sharpe) = standardised(returns), standardised(baseline)
    terms = np.column_stack([ours, ours**2, theirs, theirs**2])
    running = np.concatenate([np.zeros((1, 4)), terms, terms]).cumsum(axis=0)  # twice, for blocks that wrap
    lengths = _geometric_quantiles(block_length, longest=len(returns))

    sums = np.empty((resamples, 4))
    seeds = np.random.default_rng(seed).integers(2**64, size=resamples, dtype=np.uint64)
    batches = [slice(first, first + BATCH) for first in range(0, resamples, BATCH)]
    run_all([partial(_resample, running, lengths, seeds[batch], sums[batch]) for batch in batches])
    means = sums / len(returns)
    correction = math.sqrt(1 - 1 / len(returns))  # to ddof 1
    return correction * (_ratios(our_sharpe, *means.T[:2]) - _ratios(their_sharpe, *means.T[2:]))


def standardised(returns: F64) -> tuple[F64, float]:
    """The z-scores and the Sharpe ratio a period (ddof 1), or zeros for returns that do not vary."""
    mean, deviation = returns.mean(), returns.std(ddof=1)
    if deviation < FLAT_DEVIATION:
        return np.zeros(len(returns)), 0.0
    return (returns - mean) / deviation, float(mean / deviation)


def _influence(returns: F64) -> F64:
    scores, sharpe = standardised(returns)
    return scores - sharpe / 2 * scores**2


def _ratios(sharpe: float, mean_score: F64, mean_square: F64) -> F64:
    variance = mean_square - mean_score**2
    return (sharpe + mean_score) / np.sqrt(np.where(variance > FLAT_VARIANCE, variance, np.inf))


def _geometric_quantiles(mean: float, longest: int) -> U32:
    survival = (np.arange(QUANTILES) + 0.5) / QUANTILES
    with np.errstate(divide="ignore"):
        lengths = 1 + np.floor(np.log(survival) / np.log1p(-1 / mean))
    return np.asarray(np.minimum(lengths, longest), dtype=np.uint32)


def _fill_sums(running: F64, lengths: U32, seeds: NDArray[np.uint64], sums: F64) -> None:
    count, half_word = np.uint64(len(running) // 2), np.uint64(32)
    for resample, state in enumerate(seeds):
        our_total = our_squares = their_total = their_squares = 0.0
        left = count
        while left:
            state, bits = split_mix(state)
            start = (bits >> half_word) * count >> half_word  # the high bits, scaled to a period
            length = min(np.uint64(lengths[bits % np.uint64(QUANTILES)]), left)
            stop = start + length
            our_total += running[stop, 0] - running[start, 0]
            our_squares += running[stop, 1] - running[start, 1]
            their_total += running[stop, 2] - running[start, 2]
            their_squares += running[stop, 3] - running[start, 3]
            left -= length
        sums[resample] = our_total, our_squares, their_total, their_squares


_resample = jit(_fill_sums, nogil=True)
