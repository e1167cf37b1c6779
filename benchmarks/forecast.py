"""What `forecast` adds to its estimator's own time, on 500 instruments, 2,500 days and five features.

The estimator's own time is the CPU time inside `fit` and `predict`. What `forecast` adds is the rest of the run, less a
run that works out the same features and no forecast. Needs scikit-learn.
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from timing import duration, print_table

import fxsim

DAYS = 2_500
FEATURES = [fxsim.returns(5), fxsim.returns(21), fxsim.returns(126), fxsim.volatility(20), fxsim.zscore(50)]
ESTIMATORS = {"ridge": Ridge(), "boosting": HistGradientBoostingRegressor()}


class Timed(BaseEstimator):
    seconds = 0.0

    def __init__(self, inner):
        self.inner = inner

    def fit(self, x, y):
        self._timed(self.inner.fit, x, y)

    def predict(self, x):
        return self._timed(self.inner.predict, x)

    def _timed(self, method, *arrays):
        start = time.process_time()
        result = method(*arrays)
        Timed.seconds += time.process_time() - start
        return result


def measure(closes, signal):
    """CPU seconds inside the estimator, and outside it."""
    Timed.seconds, start = 0.0, time.process_time()
    fxsim.features(closes, {"signal": signal}, market="fx")
    return Timed.seconds, time.process_time() - start - Timed.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instruments", type=int, default=500)
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    steps = np.random.default_rng(0).normal(0, 0.01, (DAYS, options.instruments))
    closes = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2010-01-04", periods=DAYS))
    closes = closes.add_prefix("S")
    without = min(measure(closes, sum(FEATURES))[1] for _ in range(5))
    rows = []
    for name in options.estimators:
        signal = fxsim.forecast(Timed(ESTIMATORS[name]), FEATURES)
        own, rest = np.min([measure(closes, signal) for _ in range(options.rounds)], axis=0)
        estimator = type(ESTIMATORS[name]).__name__
        rows.append((estimator, duration(own), duration(rest - without), f"{(rest - without) / own:.0%}"))
    print_table(("Estimator", "Its own time", "forecast adds", "Share"), rows)


if __name__ == "__main__":
    main()
