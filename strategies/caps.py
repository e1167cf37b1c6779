"""Sharing capital out under a cap on each weight."""

import numpy as np

from fxsim.engine.base.arrays import F64

SLACK = 1e-9  # so that three caps of 1/3 leave room for everything


def share_out(sizes: F64, total: float, cap: float) -> F64:
    """Weights in proportion to the sizes. What is over the cap goes to the others, until they are all at it."""
    weights = np.zeros(len(sizes))
    capped = True
    while capped:
        left = total
        claims = 0.0
        for i in range(len(sizes)):
            if weights[i] == cap:
                left -= cap
            else:
                claims += sizes[i]
        capped = False
        for i in range(len(sizes)):
            if weights[i] < cap and sizes[i] > 0.0:
                weights[i] = min(max(left, 0.0) * sizes[i] / claims, cap)
                capped |= weights[i] == cap
    return weights
