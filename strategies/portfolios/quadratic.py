"""Minimising a convex quadratic over weights that keep their sum, and lie between 0 and a cap.

Exchanges between two weights find out which lie on a bound, and Newton's steps settle the others exactly.
Each function moves `weights` in place, and keeps `gradient` as the quadratic's gradient there.
"""

import math

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.strategies.portfolios.covariance import IS_SINGULAR
from fxsim.strategies.portfolios.matrices import dot, factorise, product, solve, submatrix

MOST_ROUNDS = 200
NEGLIGIBLE = 1e-12  # of capital


def minimise(hessian: F64, gradient: F64, weights: F64, cap: float) -> None:
    for _ in range(MOST_ROUNDS):
        while _step_meets_bound(hessian, gradient, weights, cap):
            pass
        buy, sell, amount = _best_exchange(hessian, gradient, weights, cap)
        # Weights off their bounds have just been settled, so a gain between two of them is rounding.
        if amount < NEGLIGIBLE or (weights[buy] > 0.0 and weights[sell] < cap):
            return
        exchange(hessian, gradient, weights, cap)
    raise DataError(IS_SINGULAR)


def exchange(hessian: F64, gradient: F64, weights: F64, cap: float) -> None:
    """Come near the minimum by moving weight from one member to another, again and again."""
    for _ in range(2 * len(weights)):
        buy, sell, amount = _best_exchange(hessian, gradient, weights, cap)
        if amount < NEGLIGIBLE:
            return
        amount = min(amount, cap - weights[buy], weights[sell])
        weights[buy] = _snapped(weights[buy] + amount, cap)
        weights[sell] = _snapped(weights[sell] - amount, cap)
        for i in range(len(weights)):
            gradient[i] += amount * (hessian[buy, i] - hessian[sell, i])


def _best_exchange(hessian: F64, gradient: F64, weights: F64, cap: float) -> tuple[int, int, float]:
    """The two members between which the quadratic falls fastest, and how much would move were there no bounds."""
    buy = sell = 0
    lowest = math.inf
    highest = -math.inf
    for i in range(len(weights)):
        if weights[i] < cap and gradient[i] < lowest:
            buy, lowest = i, gradient[i]
        if weights[i] > 0.0 and gradient[i] > highest:
            sell, highest = i, gradient[i]
    curvature = hessian[buy, buy] + hessian[sell, sell] - 2.0 * hessian[buy, sell]
    return buy, sell, (highest - lowest) / curvature if highest > lowest else 0.0


def _step_meets_bound(hessian: F64, gradient: F64, weights: F64, cap: float) -> bool:
    """Move the weights that are off their bounds towards their minimum. Returns whether a bound stopped them."""
    free = np.empty(len(weights), np.int64)
    uphill = np.empty(len(weights))
    count = 0
    for i in range(len(weights)):
        free[count], uphill[count] = i, gradient[i]
        count += 0.0 < weights[i] < cap
    if count < 2:
        return False
    free, uphill = free[:count], uphill[:count]
    factor = submatrix(hessian, free)
    if factorise(factor) == 0.0:
        raise DataError(IS_SINGULAR)
    ones, level = np.ones(count), np.ones(count)
    solve(factor, uphill)
    solve(factor, level)
    balance = dot(uphill, ones) / dot(level, ones)  # so that the direction adds up to 0
    direction = np.empty(count)
    length = 1.0
    for k in range(count):
        direction[k] = balance * level[k] - uphill[k]
        room = cap - weights[free[k]] if direction[k] > 0.0 else weights[free[k]]
        if length * abs(direction[k]) > room:
            length = room / abs(direction[k])
    move = np.zeros(len(weights))
    for k in range(count):
        move[free[k]] = length * direction[k]
        weights[free[k]] = _snapped(weights[free[k]] + length * direction[k], cap)
    change = product(hessian, move)
    for i in range(len(weights)):
        gradient[i] += change[i]
    return length < 1.0


def _snapped(weight: float, cap: float) -> float:
    """A weight that rounding has left beside a bound is put on it."""
    return 0.0 if weight < 1e-15 else cap if weight > cap - 1e-15 else weight
