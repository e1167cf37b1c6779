"""Minimum variance and risk parity. The weights add up to 1, for which the cap must leave room."""

import math

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.strategies.caps import share_out
from fxsim.strategies.portfolios.covariance import IS_SINGULAR
from fxsim.strategies.portfolios.matrices import always_compiled, dot, product
from fxsim.strategies.portfolios.quadratic import MOST_ROUNDS, exchange, minimise

CLOSE = 1e-3  # a relative change of weights below which Newton's whole step is safe
SETTLED = 1e-6  # one after which the error is about its square


def min_variance(covariance: F64, cap: float) -> F64:
    weights = _inverse_volatility(covariance, cap)
    gradient = product(covariance, weights)
    exchange(covariance, gradient, weights, cap)
    minimise(covariance, gradient, weights, cap)
    return weights


def risk_parity(covariance: F64, cap: float) -> F64:
    """The least volatility over the weights' geometric mean. Unless a cap binds, each adds the same risk."""
    weights = _inverse_volatility(covariance, cap)
    for _ in range(MOST_ROUNDS):
        goal = _newtons_goal(covariance, weights, cap)
        change = 0.0
        for i in range(len(weights)):
            change = max(change, abs(goal[i] / weights[i] - 1.0))
        if change < SETTLED:
            return goal
        before = _log_ratio(covariance, weights)
        while change > CLOSE and _log_ratio(covariance, goal) >= before:
            for i in range(len(weights)):
                goal[i] = (goal[i] + weights[i]) / 2.0
            change /= 2.0
        weights = goal
    raise DataError(IS_SINGULAR)


def _inverse_volatility(covariance: F64, cap: float) -> F64:
    sizes = np.empty(len(covariance))
    for i in range(len(sizes)):
        sizes[i] = 1.0 / math.sqrt(covariance[i, i])
    return share_out(sizes, 1.0, cap)


def _log_ratio(covariance: F64, weights: F64) -> float:
    """What risk parity minimises: n times the log of volatility over the weights' geometric mean."""
    total = len(weights) / 2.0 * math.log(dot(weights, product(covariance, weights)))
    for i in range(len(weights)):
        total -= math.log(weights[i]) if weights[i] > 0.0 else -math.inf
    return total


@always_compiled
def _hessian(covariance: F64, scale: float, radial: F64, weights: F64) -> F64:
    """That of the convex y'Cy / 2 - sum(log y), with the best scale of y taken out.

    The constant added to it makes it definite, and changes nothing while the weights keep their sum.
    """
    n = len(weights)
    hessian = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            hessian[i, j] = scale * covariance[i, j] - radial[i] * radial[j] * (0.5 / n) + 2.0 * n
        hessian[i, i] += 1.0 / (weights[i] * weights[i])
    return hessian


def _newtons_goal(covariance: F64, weights: F64, cap: float) -> F64:
    """The minimum of a convex quadratic that matches `_log_ratio` near the weights."""
    n = len(weights)
    marginal = product(covariance, weights)
    scale = n / dot(weights, marginal)
    gradient = np.empty(n)
    radial = np.empty(n)
    for i in range(n):
        gradient[i] = scale * marginal[i] - 1.0 / weights[i]
        radial[i] = scale * marginal[i] + 1.0 / weights[i]
    hessian = _hessian(covariance, scale, radial, weights)
    goal = weights.copy()
    minimise(hessian, gradient, goal, cap)
    return goal
