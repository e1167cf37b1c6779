"""López de Prado's hierarchical risk parity. The weights add up to 1, for which the cap must leave room."""

import math

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.strategies.portfolios.matrices import dot, product, submatrix


def hrp(correlation: F64, covariance: F64, cap: float, ward: bool) -> F64:
    """Halve the clustered members again and again, and share each part's weight by its halves' inverse variances."""
    order = _clustered_order(correlation, ward)
    weights = np.empty(len(order))
    parts = [(0, len(order), 1.0)]
    while parts:
        first, end, weight = parts.pop()
        if end - first == 1:
            weights[order[first]] = min(weight, cap)
            continue
        middle = (first + end) // 2
        left = _variance(covariance, order[first:middle])
        right = _variance(covariance, order[middle:end])
        share = min(weight * right / (left + right), cap * (middle - first))
        share = max(share, weight - cap * (end - middle))
        parts.append((first, middle, share))
        parts.append((middle, end, weight - share))
    return weights


def _variance(covariance: F64, members: I64) -> float:
    """Of those members, held by their inverse variances."""
    among = submatrix(covariance, members)
    sizes = np.empty(len(members))
    total = 0.0
    for i in range(len(members)):
        sizes[i] = 1.0 / among[i, i]
        total += sizes[i]
    return dot(sizes, product(among, sizes)) / (total * total)


def _clustered_order(correlation: F64, ward: bool) -> I64:
    """The leaves of the tree that Ward's or single linkage builds, with each join's older branch first."""
    n = len(correlation)
    distance = 1.0 - correlation  # squared. A cluster has the row of its first leaf
    size = np.ones(n)  # 0 once a cluster has joined another
    born = np.arange(n)
    last = np.arange(n)
    following = np.arange(n)
    nearest = np.arange(n)
    for i in range(n):
        nearest[i] = _nearest(distance, size, i)
    kept = 0
    for join in range(n - 1):
        kept = _closest(distance, size, nearest)
        gone = nearest[kept]
        if born[gone] < born[kept]:
            kept, gone = gone, kept
        _join(distance, size, kept, gone, ward)
        born[kept] = n + join
        following[last[kept]] = gone
        last[kept] = last[gone]
        for i in range(n):
            if size[i] > 0.0 and (i == kept or nearest[i] == kept or nearest[i] == gone):
                nearest[i] = _nearest(distance, size, i)
    order = np.arange(n)
    for place in range(n):
        order[place] = following[order[place - 1]] if place else kept
    return order


def _nearest(distance: F64, size: F64, cluster: int) -> int:
    found, least = cluster, math.inf
    for i in range(len(size)):
        if i != cluster and size[i] > 0.0 and distance[cluster, i] < least:
            found, least = i, distance[cluster, i]
    return found


def _closest(distance: F64, size: F64, nearest: I64) -> int:
    """One of the two clusters that are closest of all."""
    found, least = 0, math.inf
    for i in range(len(size)):
        if size[i] > 0.0 and distance[i, nearest[i]] < least:
            found, least = i, distance[i, nearest[i]]
    return found


def _join(distance: F64, size: F64, kept: int, gone: int, ward: bool) -> None:
    """Give `kept` the distances of the two clusters together, by Lance and Williams' formula."""
    between = distance[kept, gone]
    for i in range(len(size)):
        if size[i] > 0.0 and i != kept and i != gone:
            joined = min(distance[kept, i], distance[gone, i])
            if ward:
                both = (size[kept] + size[i]) * distance[kept, i] + (size[gone] + size[i]) * distance[gone, i]
                joined = (both - size[i] * between) / (size[kept] + size[gone] + size[i])
            distance[kept, i] = distance[i, kept] = joined
    size[kept] += size[gone]
    size[gone] = 0.0
