"""Linear algebra for compiled plugins. numba's own needs SciPy, and its results depend on the processor.

This package writes loops where NumPy has an expression, since each of those takes up to seconds to compile.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fxsim.engine.base.arrays import F64, I64

Function = TypeVar("Function", bound=Callable[..., Any])


def always_compiled(function: Function) -> Function:
    """An audit runs plugins as plain Python, in which these loops would take minutes."""
    return cast(Function, numba.njit(error_model="numpy")(function))


@always_compiled
def _add_outer(matrix: F64, vector: F64, factor: float, first: int) -> None:
    """Add `factor` times the vector's outer product to the upper triangle, from the row `first` on."""
    for i in range(first, len(vector)):
        row = matrix[i, i:]
        tail = vector[i:]
        scale = factor * vector[i]
        for j in range(min(len(row), len(tail))):  # with no bounds left to check, the loop vectorises
            row[j] += scale * tail[j]


@always_compiled
def mean_products(rows: F64) -> F64:
    """The mean over the rows of each column times each other."""
    count, n = rows.shape
    products = np.zeros((n, n))
    for t in range(count):
        _add_outer(products, rows[t], 1.0 / count, 0)
    for i in range(n):
        for j in range(i):
            products[i, j] = products[j, i]
    return products


@always_compiled
def product(symmetric: F64, vector: F64) -> F64:
    result = np.zeros(len(vector))
    for i in range(len(vector)):
        row = symmetric[i]
        for j in range(min(len(row), len(result))):
            result[j] += vector[i] * row[j]
    return result


@always_compiled
def dot(first: F64, second: F64) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@always_compiled
def centred(values: F64) -> F64:
    """The values less their mean."""
    total = 0.0
    for value in values:
        total += value
    result = np.empty(len(values))
    for i in range(len(values)):
        result[i] = values[i] - total / len(values)
    return result


@always_compiled
def scale_both_ways(matrix: F64, factors: F64) -> None:
    """Multiply each row and each column by its factor."""
    for i in range(len(factors)):
        for j in range(len(factors)):
            matrix[i, j] *= factors[i] * factors[j]


@always_compiled
def submatrix(matrix: F64, kept: I64) -> F64:
    """A copy of those rows and columns, in that order."""
    result = np.empty((len(kept), len(kept)))
    for i in range(len(kept)):
        for j in range(len(kept)):
            result[i, j] = matrix[kept[i], kept[j]]
    return result


@always_compiled
def factorise(matrix: F64) -> float:
    """Overwrite the upper triangle with its Cholesky factor. Returns the least pivot, which is 0 if it failed."""
    least = math.inf
    for i in range(len(matrix)):
        row = matrix[i]
        if not row[i] > 0.0:
            return 0.0
        least = min(least, row[i])
        root = math.sqrt(row[i])
        for j in range(i, len(row)):
            row[j] /= root
        _add_outer(matrix, row, -1.0, i + 1)
    return least


@always_compiled
def solve(factor: F64, vector: F64) -> None:
    """Overwrite the vector with its product by the inverse of the matrix that was factorised."""
    n = len(vector)
    for i in range(n):
        vector[i] /= factor[i, i]
        for j in range(i + 1, n):
            vector[j] -= factor[i, j] * vector[i]
    for i in range(n - 1, -1, -1):
        vector[i] = (vector[i] - dot(factor[i, i + 1 :], vector[i + 1 :])) / factor[i, i]
