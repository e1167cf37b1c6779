"""A last price is no price at which anybody could still trade."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import STATED, Hold, stocks, verdict, walk

import fxsim

ALL_WEEKDAYS = {"zone": "America/New_York", "open": "09:30", "close": "16:00"}


def fallen_stocks():
    """Each falls to 20, and then gains 2% a day against a chance of 1 in 26 that it fails and pays half."""
    random, days = np.random.default_rng(0), walk(0, 700).index
    closes, payouts = pd.DataFrame({"SAFE": walk(1, 700)["close"]}), []
    for k in range(60):
        life = min(random.geometric(1 / 26), 90)
        path = [100, 80, 60, 45, 35, 26, *20 * np.cumprod(random.normal(1.02, 0.01, life))]
        closes[f"S{k}"] = pd.Series(path, days[9 * k : 9 * k + len(path)])
        payouts.append({"date": days[9 * k + len(path) - 1], "symbol": f"S{k}", "value": path[-1] / 2})
    return closes, pd.DataFrame(payouts)


@pytest.mark.parametrize(
    ("given", "expected"), [(False, ("UNTESTED", ["delisting"])), (True, ("REJECT", []))]
)
def test_buying_fallen_stocks_needs_the_payouts_of_those_that_fail(given, expected):
    closes, payouts = fallen_stocks()
    sleeve = fxsim.Weights(lambda closes: (closes.cummax() > 2 * closes.cummin()) * 0.02, blank="zero")
    keys = {"series": {"p": payouts}, "instruments": {"*": {"delisting": "p"}}} if given else {}
    config = fxsim.configure(closes, sleeve, market=ALL_WEEKDAYS, adjusted=True, **keys, **STATED)
    assert verdict(config, baseline="cash") == expected


@pytest.mark.parametrize(("days", "expected"), [(150, ("UNTESTED", ["data"])), (600, ("REJECT", []))])
def test_inflation_is_no_edge_once_the_exchange_rate_ends(days, expected):
    lira = walk(2, drift=0.002, step=0.001)[["close"]] / 10
    data = [
        {"path": walk(1, step=0.005)[["close"]] * lira, "symbol": "A", "currency": "TRY"},
        {"path": lira[:days], "symbol": "USDTRY", "tradable": False},
    ]
    assert verdict(stocks(data, Hold(), **STATED), baseline="cash") == expected
