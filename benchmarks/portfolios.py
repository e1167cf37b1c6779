"""One rebalance of each risk-based portfolio beside skfolio's fit, on 100 instruments and 252 days of returns.

fxsim's time is a whole backtest's, from the frame to the summary, over its number of rebalances. skfolio's is the
fit alone, with its default sample covariance, and for `hrp` without its slow ordering of leaves and count of clusters.
Times are the processor's, so a busy machine matters little.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads would count as time

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_times, print_comparison

import fxsim

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rigs.portfolios import skfolios

INSTRUMENTS, WINDOW, REBALANCES = 100, 252, 200


def market(seed=0):
    """Closes that move with the market and with one of ten sectors."""
    random, days = np.random.default_rng(seed), WINDOW + REBALANCES
    moves = random.normal(0, 0.009, (days, 1)) * random.uniform(0.4, 1.5, INSTRUMENTS)
    moves += random.normal(0, 0.007, (days, 10))[:, random.integers(10, size=INSTRUMENTS)]
    moves += random.standard_t(5, (days, INSTRUMENTS)) * random.uniform(0.006, 0.02, INSTRUMENTS)
    labels = pd.date_range("2020-01-01", periods=days), [f"S{i:03d}" for i in range(INSTRUMENTS)]
    return pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), *labels)


def last_weights(book, symbols):
    targets = []
    fxsim.run(book, subscribe={fxsim.events.Target: targets.append})
    return pd.Series({each.symbol: each.weight for each in targets}).reindex(symbols, fill_value=0.0)


def compare(closes, use, cap):
    returns = closes.pct_change().tail(WINDOW)
    sleeve = {"use": use, "window": WINDOW, "max_weight": cap, "rebalance": "day"}
    book = fxsim.configure(closes, sleeve, market="crypto")
    expected = skfolios(use, cap).fit(returns).weights_
    np.testing.assert_allclose(
        last_weights(book, closes.columns), expected, atol=1e-3
    )  # skfolio's own tolerance
    contenders = {
        "fxsim": partial(fxsim.run, book),
        "skfolio": partial(skfolios(use, cap, shrinkage=0).fit, returns),
    }
    times = best_times(contenders, clock=time.process_time)
    return times | {"fxsim": times["fxsim"] / REBALANCES}


def main():
    closes = market()
    cases = [(use, cap) for use in ("risk_parity", "min_variance", "hrp") for cap in (1.0, 0.0125)]
    print_comparison({f"`{use}`, `max_weight` {cap:g}": compare(closes, use, cap) for use, cap in cases})


if __name__ == "__main__":
    main()
