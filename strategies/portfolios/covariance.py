"""A covariance whose correlations are shrunk towards zero, and whose volatilities are kept."""

import math

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.strategies.portfolios.matrices import dot, factorise, mean_products

SINGULAR = 1e-8  # the share of a member's variance that the others leave unexplained
IS_SINGULAR = (
    "The covariance is singular: some returns follow from the others, or there are too few days for so many. "
    "Set `shrinkage` above 0, such as 0.1, or lengthen `window`."
)


def deviation(values: F64) -> float:
    """The standard deviation, with ddof 1."""
    centred = values - values.sum() / len(values)
    return math.sqrt(dot(centred, centred) / (len(values) - 1))


def shrunk_correlation(returns: F64, shrinkage: float) -> F64:
    """Of returns with a row for each member, none of them flat. A `shrinkage` of NaN is estimated."""
    n, days = returns.shape
    scores = np.empty((days, n))
    for i in range(n):
        centred = returns[i] - returns[i].sum() / days
        scale = math.sqrt(days / dot(centred, centred))
        for t in range(days):
            scores[t, i] = centred[t] * scale
    correlation = mean_products(scores)
    if math.isnan(shrinkage):
        shrinkage = _ledoit_wolf(scores, correlation)
    correlation = correlation * (1.0 - shrinkage)
    for i in range(n):
        correlation[i, i] = 1.0
    if shrinkage < SINGULAR and factorise(correlation.copy()) < SINGULAR:
        raise DataError(IS_SINGULAR)
    return correlation


def _ledoit_wolf(scores: F64, correlation: F64) -> float:
    """The share of the correlations' distance from the identity that is sampling error."""
    days, n = scores.shape
    squares = dot(correlation.ravel(), correlation.ravel())
    fourths = 0.0
    for t in range(days):
        length = dot(scores[t], scores[t])
        fourths += length * length
    error = max(fourths / days - squares, 0.0) / days
    return error / (squares - n) if error < squares - n else 1.0


def covariance_of(correlation: F64, volatility: F64) -> F64:
    return correlation * np.outer(volatility, volatility)
