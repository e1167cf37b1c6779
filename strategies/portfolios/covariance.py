"""A covariance whose correlations are shrunk towards zero, and whose volatilities are kept."""

import math

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import DataError
from fxsim.strategies.portfolios.matrices import centred, dot, factorise, mean_products, scale_both_ways

SINGULAR = 1e-8  # the share of a member's variance that the others leave unexplained
IS_SINGULAR = (
    "The covariance is singular: some returns follow from the others, or there are too few days for so many. "
    "Set `shrinkage` above 0, such as 0.1, or lengthen `window`."
)


def deviation(values: F64) -> float:
    """The standard deviation, with ddof 1."""
    moves = centred(values)
    return math.sqrt(dot(moves, moves) / (len(values) - 1))


def shrunk_correlation(returns: F64, members: I64, shrinkage: float) -> F64:
    """Of those rows of `returns`, none of which is flat. A `shrinkage` of NaN is estimated."""
    n, days = len(members), returns.shape[1]
    scores = np.empty((days, n))
    for i in range(n):
        moves = centred(returns[members[i]])
        scale = math.sqrt(days / dot(moves, moves))
        for t in range(days):
            scores[t, i] = moves[t] * scale
    correlation = mean_products(scores)
    if math.isnan(shrinkage):
        shrinkage = _ledoit_wolf(scores, correlation)
    scale_both_ways(correlation, np.full(n, math.sqrt(1.0 - shrinkage)))
    for i in range(n):
        correlation[i, i] = 1.0
    if shrinkage < SINGULAR and factorise(correlation.copy()) < SINGULAR:
        raise DataError(IS_SINGULAR)
    return correlation


def _ledoit_wolf(scores: F64, correlation: F64) -> float:
    """The share of the correlations' distance from the identity that is sampling error."""
    days, n = scores.shape
    squares = fourths = 0.0
    for i in range(n):
        squares += dot(correlation[i], correlation[i])
    for t in range(days):
        length = dot(scores[t], scores[t])
        fourths += length * length
    error = max(fourths / days - squares, 0.0) / days
    return error / (squares - n) if error < squares - n else 1.0


def covariance_of(correlation: F64, volatility: F64) -> F64:
    covariance = correlation.copy()
    scale_both_ways(covariance, volatility)
    return covariance
