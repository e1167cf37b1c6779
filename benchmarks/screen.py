"""A screen of 500 instruments and 2,500 days, beside alphalens-reloaded.

Both give the IC, quantile returns, turnover and the IC by year. alphalens is handed the signal's values, while
fxsim's time includes checking the bars and working the signal out. alphalens runs once.
"""

import contextlib
import io
import time
import warnings

import numpy as np
import pandas as pd
from alphalens import performance, utils
from timing import best_times, duration, print_table

import fxsim

INSTRUMENTS, DAYS, HORIZONS = 500, 2_500, (1, 5, 20)


def with_alphalens(signal, next_close):
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        returns = utils.compute_forward_returns(signal, next_close, HORIZONS, filter_zscore=None)
        # A horizon at a time would keep the last days of the shorter ones, and take three times as long.
        table = utils.get_clean_factor(signal, returns, quantiles=5)
        ic = performance.factor_information_coefficient(table)
        turnover = [
            performance.quantile_turnover(table["factor_quantile"], q, h) for q in (1, 5) for h in HORIZONS
        ]
        return ic, performance.mean_return_by_quantile(table)[0], turnover, ic.groupby(ic.index.year).mean()


def check(ours, ic, quantiles, turnover, _years):
    for horizon, theirs in zip(HORIZONS, ic.to_numpy().T, strict=True):
        np.testing.assert_allclose(
            ours.periods.filter(horizon=horizon)["ic"][: len(theirs)], theirs, atol=1e-12
        )
    np.testing.assert_allclose(ours.quantiles.filter(horizon=20)["excess"], quantiles.iloc[:, -1], atol=1e-12)
    both = [*ours.turnover["bottom"], *ours.turnover["top"]]
    np.testing.assert_allclose(
        both, [each.mean() for each in turnover], atol=1e-3
    )  # it drops the last 21 days


def main():
    steps = np.random.default_rng(0).normal(0, 0.015, (DAYS, INSTRUMENTS))
    dates, symbols = pd.date_range("2015-01-01", periods=DAYS), [f"S{k:03}" for k in range(INSTRUMENTS)]
    close = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, symbols)
    signal = close.pct_change(20).stack().dropna()

    def ours():
        return fxsim.screen(close, fxsim.returns(20), HORIZONS, market="crypto")

    clocks = time.perf_counter, time.process_time
    our_times = [best_times({"fxsim": ours}, clock=clock)["fxsim"] for clock in clocks]
    began = [clock() for clock in clocks]
    theirs = with_alphalens(signal, close.shift(-1)[:-1])
    their_times = [clock() - start for clock, start in zip(clocks, began, strict=True)]
    rows = [
        (name, duration(mine), duration(other), f"{other / mine:.0f}x")
        for name, mine, other in zip(("Wall", "CPU"), our_times, their_times, strict=True)
    ]
    print_table(("Time", "fxsim", "alphalens-reloaded", "Ratio"), rows)
    check(ours(), *theirs)


if __name__ == "__main__":
    main()
