"""The scalar formulas that compiled code shares: array kernels, streaming features and learners."""

import math

import numpy as np

FLAT_DEVIATION = 1e-12  # below this a deviation is rounding noise, and a ratio over it means nothing


def deviation(count: int, total: float, squares: float) -> float:
    """The sample standard deviation (ddof 1) of two or more values, or NaN if any is not finite.

    `total` and `squares` sum the values after one of them has been subtracted from all. That shift
    keeps the subtraction below from cancelling, and makes a constant window exactly 0.
    """
    # Reciprocals, so that a loop over windows of one length hoists the divisions.
    return deviation_by(1.0 / count, 1.0 / (count - 1), total, squares)


def deviation_by(each: float, each_but_one: float, total: float, squares: float) -> float:
    """The same, given the reciprocals of the count and of one less."""
    variance = (squares - total * total * each) * each_but_one
    return math.sqrt(0.0 if variance < 0.0 else variance)


def sharpe_ratio(mean: float, deviation: float) -> float:
    """The Sharpe ratio a period, or NaN for returns that do not vary."""
    return mean / deviation if deviation >= FLAT_DEVIATION else math.nan


def fall(peak: float, value: float) -> float:
    """How far `value` is below a positive `peak`, as a fraction of the peak."""
    return (peak - value) / peak


def joined_drawdown(
    earlier_drawdown: float, earlier_peak: float, later_drawdown: float, later_trough: float
) -> float:
    """The maximum drawdown of two adjacent stretches: it lies within one, or runs across the join."""
    return max(earlier_drawdown, later_drawdown, fall(earlier_peak, later_trough))


def split_mix(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """SplitMix64: the next state and 64 random bits. Calling NumPy's generator would double the run time."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))
