"""A ranking that is the same in plain and compiled code, whose default sorts break ties differently."""

import numpy as np

from fxsim.engine.base.arrays import F64


def rank(values: F64, descending: bool = False) -> F64:
    """Each value's place from 0, lowest first unless `descending`. Ties go by position, and NaN stays NaN.

    >>> fxsim.rank(np.array([0.3, np.nan, 0.1])).tolist()
    [1.0, nan, 0.0]
    """
    known = np.nonzero(~np.isnan(values))[0]
    order = np.argsort(values[known] * (-1.0 if descending else 1.0), kind="mergesort")
    places = np.full(len(values), np.nan)
    places[known[order]] = np.arange(len(known))
    return places
