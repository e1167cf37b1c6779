"""What the tests of expressions, indicators and cross-sections share."""

import numpy as np
import pandas as pd

import fxsim


def table(data, named, **settings):
    """`fxsim.features` on the US stock calendar. A lone frame is the symbol A."""
    is_lone = isinstance(data, pd.DataFrame) and "close" in data and "symbol" not in data
    data = {"A": data} if is_lone else data
    adjusted = {} if "series" in settings else {"adjusted": True}
    return fxsim.features(data, named, **{"market": "us_equity", **adjusted, **settings})


def same(found, expected, name=""):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=name)


def mixed(fast=4, slow=12, longer="1w"):
    trend = (fxsim.ema(fast) - fxsim.ema(slow)) / fxsim.std(slow)
    link = fxsim.correlation(slow, fxsim.demeaned(fxsim.returns()))
    return fxsim.ranked(fxsim.where(fxsim.latest() > fxsim.sma(2).on(longer), trend, link * fast)) - 0.5


@fxsim.compiled
class Hold(fxsim.Sleeve):
    signal: fxsim.Feature

    def features(self):
        return {"signal": self.signal}

    def on_bar(self, bar):
        for i in range(bar.n):
            bar.target[i] = 0.0 if np.isnan(bar.signal[i]) else bar.signal[i] / bar.n
