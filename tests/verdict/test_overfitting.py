from itertools import combinations

import numpy as np
import pytest

from fxsim import ConfigError, DataError
from fxsim.verdict import overfitting
from fxsim.verdict.overfitting import block_sums, overfitting_probability


def sums_of(trials, blocks):
    return np.array([block_sums(returns, blocks) for returns in trials])


def noise(trials, periods, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, (trials, periods))


def by_brute_force(trials, blocks):
    def sharpes(half):
        returns = np.hstack([np.split(trials, blocks, axis=1)[block] for block in half])
        return returns.mean(axis=1) / returns.std(axis=1, ddof=1)

    falls = []
    for half in combinations(range(blocks), blocks // 2):
        later = sharpes(set(range(blocks)) - set(half))
        falls.append(later[sharpes(half).argmax()] < np.median(later))
    return np.mean(falls)


def test_the_worked_example_gives_five_sixths():
    blocks = np.array([(6, 1, 2), (5, 2, 0), (0, 4, 1), (1, 3, 8)], dtype=float)
    swings = np.tile([1000, -1000], 4)  # so large that the Sharpe ratios rank as the means do
    sums = sums_of(blocks.T.repeat(2, axis=1) + swings, blocks=4)
    assert overfitting_probability(sums) == 5 / 6


@pytest.mark.parametrize(("trials", "blocks"), [(2, 2), (3, 4), (4, 6), (7, 8), (600, 8)])
def test_it_equals_ranking_the_returns_themselves(trials, blocks, monkeypatch):
    monkeypatch.setattr(overfitting, "JOB", 500)
    returns = noise(trials, 10 * blocks, seed=trials) * np.arange(1, trials + 1)[:, None]
    assert overfitting_probability(sums_of(returns, blocks)) == by_brute_force(returns, blocks)


def test_searching_noise_overfits_half_the_time():
    estimates = [overfitting_probability(sums_of(noise(50, 80, seed), 8)) for seed in range(60)]
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.07)


def test_a_real_edge_is_not_overfit():
    returns = noise(50, 800)
    returns[17] += 0.004
    assert overfitting_probability(sums_of(returns, 16)) == 0.0


def test_flat_trials_count_as_a_sharpe_ratio_of_zero():
    returns = noise(4, 40) + 0.02
    returns[0], returns[1] = 0.0, 0.013
    assert overfitting_probability(sums_of(returns, 4)) == 0.0
    assert overfitting_probability(sums_of(np.vstack([returns[1], -returns[2]]), 4)) == 0.0


def test_blocks_are_consecutive_and_use_every_return():
    assert block_sums(np.array([1.0, 2, 3, 4, 5]), 2).tolist() == [[2, 3, 5], [3, 12, 50]]


@pytest.mark.parametrize("blocks", [0, 3, 22])
def test_a_bad_number_of_blocks_is_refused(blocks):
    with pytest.raises(ConfigError, match="blocks must be"):
        block_sums(np.zeros(100), blocks)


def test_too_little_or_broken_data_is_refused():
    with pytest.raises(DataError, match="at least 32 returns"):
        block_sums(np.zeros(31))
    with pytest.raises(DataError, match="at least 2 trials"):
        overfitting_probability(sums_of(noise(1, 40), 4))
    with pytest.raises(DataError, match="Trial 1 has a NaN"):
        overfitting_probability(sums_of(noise(2, 40) * [[1], [np.nan]], 4))
