"""Corrections for having tried many things: Holm's p-values and the deflated Sharpe ratio.

The Sharpe ratio's formulas are Bailey and López de Prado's (2012, 2014). Every Sharpe ratio here is a
period's: divide an annual one by √periods a year, and an annual variance by periods a year.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.engine.kernels.checks import number, whole_number
from fxsim.verdict.bootstrap import standardised


@dataclass(frozen=True)
class Moments:
    """What the certainty of a Sharpe ratio depends on. `kurtosis` is raw: 3 for normal returns."""

    sharpe: float
    periods: int
    skew: float = 0.0
    kurtosis: float = 3.0

    @classmethod
    def of(cls, excess_returns: F64) -> Self | None:
        """None where there is no Sharpe ratio: under two returns, or returns that do not vary."""
        if not np.isfinite(excess_returns).all():
            raise DataError("Returns with a NaN or an infinity have no moments. Drop those periods.")
        if len(excess_returns) < 2:
            return None
        scores, sharpe = standardised(excess_returns)
        if not scores.any():
            return None
        scores /= scores.std()
        return cls(sharpe, len(scores), float(np.mean(scores**3)), float(np.mean(scores**4)))


def probabilistic_sharpe(moments: Moments, threshold: float = 0.0) -> float:
    """The confidence, from 0 to 1, that the true Sharpe ratio is above `threshold`."""
    sharpe = moments.sharpe
    spread = 1 - moments.skew * sharpe + (moments.kurtosis - 1) / 4 * sharpe**2
    if spread <= 0:  # only returns that take just two values can reach 0
        return float(sharpe > threshold)
    return NormalDist().cdf((sharpe - threshold) * math.sqrt((moments.periods - 1) / spread))


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The best Sharpe ratio to expect from independent trials without skill, whose ratios vary this much."""
    deviation = math.sqrt(number("variance", variance, least=0))
    if whole_number("trials", trials, least=1) == 1:
        return 0.0
    quantile, gamma = NormalDist().inv_cdf, np.euler_gamma
    return deviation * ((1 - gamma) * quantile(1 - 1 / trials) + gamma * quantile(1 - 1 / (trials * math.e)))


def deflated_sharpe(best: Moments, trials: int, variance: float) -> float:
    """The confidence that the `best` of `trials` has a true Sharpe ratio above what luck alone would find.

    `variance` is that of all the trials' Sharpe ratios.
    """
    return probabilistic_sharpe(best, luckiest_sharpe(trials, variance))


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in the order given, raised so that a level bounds the chance of any false PASS."""
    values = np.array(p_values, dtype=np.float64)
    if not ((values >= 0) & (values <= 1)).all():
        raise DataError(f"p-values lie between 0 and 1, unlike some of {list(p_values)}.")
    order = np.argsort(values, kind="stable")
    values[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return [min(1.0, float(value)) for value in values]
