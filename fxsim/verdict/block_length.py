"""The automatic block length of Politis and White (2004), as corrected with Patton (2009)."""

import math

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.kernels.formulas import FLAT_DEVIATION

QUIET_LAGS = 5  # this many insignificant autocorrelations in a row end the series' memory


def automatic_block_length(series: F64) -> float:
    """The mean block length with which a stationary bootstrap best estimates the variance of the mean.

    It grows with the series' autocorrelation, from 1 up to min(3√n, n/3).
    """
    count = len(series)
    centred = series - series.mean()
    if centred.std() < FLAT_DEVIATION:
        return 1.0
    last_lag = min(math.ceil(math.sqrt(count)) + QUIET_LAGS, count - 1)
    covariances = np.array([centred[lag:] @ centred[: count - lag] for lag in range(last_lag + 1)]) / count
    bandwidth = min(2 * _first_quiet_lag(covariances / covariances[0], count), last_lag)

    lags = np.arange(1, bandwidth + 1)
    tapered = np.minimum(1, 2 * (1 - lags / bandwidth)) * covariances[lags]  # the flat-top window
    bias, long_run_variance = 2 * (lags @ tapered), covariances[0] + 2 * tapered.sum()
    with np.errstate(divide="ignore"):
        best = np.cbrt(count * (bias / long_run_variance) ** 2)
    return float(np.clip(best, 1, math.ceil(min(3 * math.sqrt(count), count / 3))))


def _first_quiet_lag(correlations: F64, count: int) -> int:
    quiet = np.abs(correlations) < 2 * math.sqrt(math.log10(count) / count)
    starts = range(1, len(quiet) - QUIET_LAGS)
    return next((lag for lag in starts if quiet[lag : lag + QUIET_LAGS].all()), len(quiet))
