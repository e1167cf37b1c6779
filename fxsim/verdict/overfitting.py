"""The probability of backtest overfitting (Bailey, Borwein, López de Prado and Zhu, 2017).

Time is cut into blocks. For every way of choosing half of them, the trial that is best on that half is
looked up on the other. A trial is needed only as three sums a block, so a sweep keeps no returns.
"""

import math
from functools import partial
from itertools import chain, combinations

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.kernels.checks import whole_number
from fxsim.engine.kernels.formulas import FLAT_DEVIATION, deviation
from fxsim.engine.kernels.threads import run_all
from fxsim.engine.native.jit import jit

MOST_BLOCKS = 20  # 184,756 splits; each two more blocks quadruple them
TILE = 256  # trials added up at a time, so that their sums stay in the fastest cache
JOB = 500_000  # splits times trials in one thread's job: short enough for Ctrl-C to get through
FLAT_SHARE = 1e-6  # of the mean; unshifted squares cannot resolve a smaller deviation


def block_sums(excess_returns: F64, blocks: int = 16) -> F64:
    """One trial's count, sum and sum of squares in each of `blocks` consecutive, near-equal stretches."""
    _check_blocks(blocks)
    if len(excess_returns) < 2 * blocks:
        raise DataError(
            f"{blocks} blocks need at least {2 * blocks} returns, and there are {len(excess_returns)}. "
            "Use fewer blocks or a longer span."
        )
    sums = np.zeros((blocks, 3))
    _add_up(excess_returns, sums)
    return sums


def overfitting_probability(sums: F64) -> float:
    """The share of splits in which the in-sample winner falls strictly below the median out of sample.

    `sums` stacks the trials' `block_sums`: (trials, blocks, 3). A search among noise gives about 0.5, and
    one that finds a real edge about 0. Ties go to the first trial, and a flat trial's Sharpe ratio is 0.
    """
    trials, blocks, _ = sums.shape
    _check_blocks(blocks)
    if trials < 2:
        raise DataError(f"The overfitting probability needs at least 2 trials, not {trials}.")
    if len(broken := np.flatnonzero(~np.isfinite(sums).all(axis=(1, 2)))):
        raise DataError(f"Trial {broken[0]} has a NaN or infinite return. Leave out trials that failed.")

    by_block = np.ascontiguousarray(sums.transpose(1, 2, 0), dtype=np.float64)
    # Listed in order, each half's other half is as far from the end. A split is scored in both directions.
    halves = np.fromiter(chain.from_iterable(combinations(range(blocks), blocks // 2)), np.int64)
    halves = halves.reshape(-1, blocks // 2)
    splits = np.stack([halves, halves[::-1]], axis=1)[: len(halves) // 2]
    batches = np.array_split(splits, min(len(splits), math.ceil(len(splits) * trials / JOB)))
    counts = run_all([partial(_overfit, by_block, batch) for batch in batches])
    return sum(counts) / (2 * len(splits))


def _check_blocks(blocks: int) -> None:
    if whole_number("blocks", blocks, least=2) % 2 or blocks > MOST_BLOCKS:
        raise ConfigError(f"blocks must be even and at most {MOST_BLOCKS}, not {blocks}.")


def _fill_block_sums(returns: F64, sums: F64) -> None:
    for block in range(len(sums)):
        for value in returns[block * len(returns) // len(sums) : (block + 1) * len(returns) // len(sums)]:
            sums[block, 0] += 1.0
            sums[block, 1] += value
            sums[block, 2] += value * value


def _count_overfit(by_block: F64, splits: I64) -> int:
    first, second = np.empty(by_block.shape[2]), np.empty(by_block.shape[2])
    overfit = 0
    for split in splits:
        _score(by_block, split[0], first)
        _score(by_block, split[1], second)
        overfit += _winner_falls(first, second) + _winner_falls(second, first)
    return overfit


def _score(by_block: F64, half: I64, scores: F64) -> None:
    sums = np.empty((3, TILE))
    counts, totals, squares = sums[0], sums[1], sums[2]
    for first in range(0, len(scores), TILE):
        tile = scores[first : first + TILE]
        sums[:] = 0.0
        for block in half:
            for kind in range(3):
                for i in range(len(tile)):
                    sums[kind, i] += by_block[block, kind, np.uintp(first + i)]
        for i in range(len(tile)):
            tile[i] = _sharpe_or_zero(counts[i], totals[i], squares[i])


def _sharpe_or_zero(count: int, total: float, squares: float) -> float:
    mean, spread = total / count, deviation(count, total, squares)
    return mean / spread if spread >= FLAT_DEVIATION + FLAT_SHARE * abs(mean) else 0.0


def _winner_falls(in_sample: F64, out_of_sample: F64) -> int:
    winner, best = 0, in_sample[0]
    for trial in range(len(in_sample)):
        if in_sample[trial] > best:
            winner, best = trial, in_sample[trial]
    # A score is strictly below the median exactly when at least half of the scores beat it.
    better = 0
    for trial in range(len(out_of_sample)):
        better += out_of_sample[trial] > out_of_sample[winner]
    return int(2 * better >= len(out_of_sample))


_add_up = jit(_fill_block_sums)
_overfit = jit(_count_overfit, nogil=True)
