"""Five expressions on 500 instruments and 2,500 days, beside pandas and py-alpha-lib.

Each peer is handed the layout that suits it, and checks nothing. fxsim's time includes checking the bars.
py-alpha-lib needs Python 3.12 or later.
"""

import time

import alpha
import numpy as np
import pandas as pd
import polars as pl
from timing import best_times, duration, print_table

import fxsim

INSTRUMENTS, DAYS = 500, 2_500
WARM = 400  # days after which the peers' averages have forgotten how they began

CLOSE = fxsim.latest()
SIGNALS = {
    "momentum": fxsim.ranked(fxsim.lagged(21) / fxsim.lagged(252) - 1),
    "trend": (fxsim.ema(12) - fxsim.ema(26)) / fxsim.std(20),
    "reversal": fxsim.standardised(-fxsim.returns(5) / fxsim.volatility(20)),
    "with_volume": fxsim.correlation(20, fxsim.latest(of="volume"), of="close"),
    "pullback": fxsim.where(fxsim.sma(50) < CLOSE, CLOSE / fxsim.highest(20, of="close") - 1, 0),
}


def with_pandas(close, volume):
    reversal = -close.pct_change(5) / close.pct_change().rolling(20).std()
    places = (close.shift(21) / close.shift(252) - 1).rank(axis=1)
    gap = close.ewm(span=12, adjust=False).mean() - close.ewm(span=26, adjust=False).mean()
    return {
        "momentum": (places - 1) / (INSTRUMENTS - 1),
        "trend": gap / close.rolling(20).std(),
        "reversal": reversal.sub(reversal.mean(axis=1), axis=0).div(reversal.std(axis=1), axis=0),
        "with_volume": close.rolling(20).corr(volume),
        "pullback": (close / close.rolling(20).max() - 1).where(close > close.rolling(50).mean(), 0),
    }


def with_alpha(close, volume):
    risk = alpha.STDDEV(close / alpha.REF(close, 1) - 1, 20)
    return {
        "momentum": alpha.CC_RANK(alpha.REF(close, 21) / alpha.REF(close, 252) - 1),
        "trend": (alpha.EMA(close, 12) - alpha.EMA(close, 26)) / alpha.STDDEV(close, 20),
        "reversal": alpha.CC_ZSCORE(-(close / alpha.REF(close, 5) - 1) / risk),
        "with_volume": alpha.CORR2(close, volume, 20),
        "pullback": np.where(close > alpha.MA(close, 50), close / alpha.HHV(close, 20) - 1, 0),
    }


def check(ours, by_pandas, by_alpha):
    by_alpha["momentum"] = (by_alpha["momentum"] * INSTRUMENTS - 1) / (INSTRUMENTS - 1)
    for name in SIGNALS:
        found = ours[name].to_numpy().reshape(DAYS, INSTRUMENTS)[WARM:]
        for theirs in (by_pandas[name].to_numpy(), by_alpha[name].reshape(INSTRUMENTS, DAYS).T):
            np.testing.assert_allclose(found, theirs[WARM:], rtol=1e-5, atol=1e-6, err_msg=name)


def contenders():
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, 0.015, (DAYS, INSTRUMENTS)).cumsum(axis=0))
    volume = random.lognormal(12, 0.5, close.shape).round()
    dates, symbols = pd.date_range("2015-01-01", periods=DAYS), [f"S{k:03}" for k in range(INSTRUMENTS)]
    keys = {
        "date": dates.repeat(INSTRUMENTS).to_numpy(),
        "symbol": pl.Series(symbols * DAYS, dtype=pl.Categorical),
    }
    long = pl.DataFrame(keys | {"close": close.ravel(), "volume": volume.ravel()})
    wide = [pd.DataFrame(each, dates, symbols) for each in (close, volume)]
    flat = [each.T.ravel() for each in (close, volume)]
    alpha.set_ctx(groups=INSTRUMENTS, flags=alpha.FLAG_STRICTLY_CYCLE)
    return {
        "fxsim": lambda: fxsim.features(long, SIGNALS, market="crypto"),
        "pandas": lambda: with_pandas(*wide),
        "py-alpha-lib": lambda: with_alpha(*flat),
    }


def main():
    runs = contenders()
    check(*(run() for run in runs.values()))
    wall, cpu = (best_times(runs, 7, clock=clock) for clock in (time.perf_counter, time.process_time))
    rows = [
        (name, *(text for times in (wall, cpu) for text in (duration(times[name]), ratio(times, name))))
        for name in runs
    ]
    print_table(("Library", "Wall time", "Over fxsim's", "CPU time", "Over fxsim's"), rows)


def ratio(times, name):
    return f"{times[name] / times['fxsim']:.1f}x"


if __name__ == "__main__":
    main()
