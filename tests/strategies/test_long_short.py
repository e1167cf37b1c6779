import numpy as np
import pandas as pd
import pytest
from rigs.paper import assert_same, crash_after
from rigs.strategies import by_stamp, run, walks
from support import rows

import fxsim

NAN = np.nan
CLOSES = walks("ABCDEF", 150)


def held(values, **parameters):
    """The weights for these values of a signal, and the summary's notes."""
    closes = walks("ABCDEFGHIJ"[: len(values)], 3)
    scores = rows(["2019-12-01"] * len(values), symbol=list(closes), value=values).dropna()
    sleeve = fxsim.LongShort(fxsim.series("scores"), **parameters)
    result = run(closes, sleeve, series={"scores": scores})
    weights = dict(zip(result.targets.symbol, result.targets.weight, strict=True))
    return [weights.get(name, 0.0) for name in closes], " ".join(result.summary["assumptions"])


@pytest.mark.parametrize(
    ("values", "parameters", "expected"),
    [
        ([3, 1, 5, 2, 4], {}, [0, -0.5, 0.5, 0, 0]),
        ([3, 1, 5, 2, 4, 6], {"gross": 2}, [0, -0.5, 0.5, -0.5, 0, 0.5]),
        ([3, 1, 5, 2, 4], {"quantiles": 2}, [0, -0.25, 0.25, -0.25, 0.25]),
        ([3, 1, 5, 2, 4, 6], {"long_only": True}, [0, 0, 0.5, 0, 0, 0.5]),
        ([3, NAN, 5, NAN, 4], {"quantiles": 3}, [-0.5, 0, 0.5, 0, 0]),
        ([1, 2, 3, 5, 5, 9], {"quantiles": 3}, [-0.25, -0.25, 0, 0.125, 0.125, 0.25]),
        ([0, 0, 0, 0, 0, 1], {"quantiles": 3}, [-0.1] * 5 + [0.5]),
        ([0, 0, 0, 0, 0, 1], {"quantiles": 3, "long_only": True}, [0] * 5 + [1]),
        ([1, 2, 3, 5, 5, 9], {"quantiles": 3, "max_weight": 0.25}, [-0.25, -0.25, 0, 0.125, 0.125, 0.25]),
        ([1, 3, 4, 5, 7], {"weighting": "proportional"}, [-0.375, -0.125, 0, 0.125, 0.375]),
        ([1, 3, 4, 5, 7], {"weighting": "proportional", "max_weight": 0.3}, [-0.3, -0.2, 0, 0.2, 0.3]),
        ([1, 3, 4, 5, 7], {"weighting": "proportional", "long_only": True}, [0, 0, 0, 0.25, 0.75]),
    ],
)
def test_weights_by_hand(values, parameters, expected):
    weights, notes = held(values, **parameters)
    assert weights == pytest.approx(expected, abs=1e-12)
    assert "LongShort" not in notes


@pytest.mark.parametrize(
    ("values", "parameters", "expected", "note"),
    [
        ([1, 2, NAN, 4, 5], {}, [0] * 5, "cash at 1 of 1 rebalances, because fewer than 5"),
        ([7] * 5, {}, [0] * 5, "the same for every instrument"),
        ([0.1] * 7, {"weighting": "proportional", "long_only": True}, [0] * 7, "the same for every"),
        ([0, 0, 0, 0, 1], {"max_weight": 0.2}, [-0.05] * 4 + [0.2], "less than its `gross`"),
        (
            [0.1, 0.2, 0.3, 0.4, 0.5],
            {"weighting": "proportional", "max_weight": 0.4, "long_only": True},
            [0, 0, 0, 0.4, 0.4],
            "`max_weight` of 0.4",
        ),
    ],
)
def test_what_cannot_be_held_is_cash_and_the_summary_says_why(values, parameters, expected, note):
    weights, notes = held(values, **parameters)
    assert weights == pytest.approx(expected, abs=1e-12)
    assert note in notes


@pytest.mark.parametrize(
    ("sleeve", "message"),
    [
        (fxsim.LongShort(fxsim.returns(), 7), "6 instruments are too few for 7 quantiles"),
        (fxsim.LongShort(fxsim.returns(), symbols="A"), "has only one"),
        (fxsim.LongShort(fxsim.returns(), max_weight=0.1), "would hold only 0.6"),
        (fxsim.LongShort(fxsim.trailing(3)), "a row of values"),
    ],
)
def test_what_could_never_work_is_refused(sleeve, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.backtest(CLOSES, sleeve, market="crypto")


def by_quantile(signal, quantiles=5):
    places = np.ceil(signal.count(axis=1) / quantiles).where(signal.count(axis=1) >= quantiles)
    top, bottom = (signal.rank(axis=1, ascending=each).le(places, axis=0) for each in (False, True))
    return (top.astype(float) - bottom).div(2 * places, axis=0).fillna(0)


def test_only_instruments_that_are_listed_alive_and_in_the_universe_are_ranked():
    closes = CLOSES.copy()
    closes.iloc[:40, 0] = closes.iloc[90:, 1] = NAN
    times = ["2019-12-01 12:00Z"] * 6 + ["2020-03-01 12:00Z"]
    universe = rows(times, symbol=[*closes, "C"], value=[1] * 6 + [0])
    sleeve = fxsim.LongShort(fxsim.returns(10), 3, rebalance="day")
    result = run(closes, sleeve, series={"universe": universe})
    signal = closes.pct_change(10).ffill(limit=6)
    signal.loc["2020-03-01":, "C"] = NAN
    np.testing.assert_allclose(by_stamp(result.targets, "symbol", "weight", closes), by_quantile(signal, 3))


@pytest.mark.parametrize("weighting", ["quantile", "proportional"])
def test_real_stocks_earn_what_pandas_says(weighting, shared):
    stocks = pd.read_parquet(shared / "data/research/us_stocks_adj_close_1d.parquet").set_index("Date")
    sleeve = fxsim.LongShort(fxsim.returns(252) - fxsim.returns(21), weighting=weighting)
    result = fxsim.backtest(stocks, sleeve, market="us_equity", adjusted=True, cash=1)
    signal = stocks.pct_change(252) - stocks.pct_change(21)
    centred = signal.sub(signal.mean(axis=1), axis=0)
    weights = (
        by_quantile(signal) if weighting == "quantile" else centred.div(centred.abs().sum(axis=1), axis=0)
    )
    decided = np.flatnonzero(~stocks.index.to_period("M").duplicated())
    filled = stocks.iloc[[*(decided + 1), -1]]  # the data has no opens
    gains = (weights.iloc[decided] * filled.pct_change()[1:].to_numpy()).sum(axis=1)
    assert (gains != 0).sum() > 300
    assert result.summary["final_equity"] == pytest.approx((1 + gains).prod(), rel=1e-9)


def trend(fast=3, slow=12):
    return fxsim.ema(fast) / fxsim.ema(slow)


def book(closes=CLOSES, **parameters):
    sleeve = fxsim.LongShort(trend, 3, rebalance="week", **parameters)
    return fxsim.configure(closes, sleeve, market="crypto", costs=[fxsim.Fee(bps=2)], cash_rate=0.03)


def test_each_trial_of_a_sweep_equals_its_own_backtest():
    grid = {
        "sleeves.0.signal.slow": [8, 20],
        "sleeves.0.weighting": ["quantile", "proportional"],
        "sleeves.0.long_only": [False, True],
    }
    trials = fxsim.sweep(book(), grid, workers=1).trials
    assert trials["final_equity"].n_unique() == 8
    for trial in trials.to_dicts():
        summary = fxsim.run(book(), {key: trial[key] for key in grid}).summary
        assert trial["final_equity"] == summary["final_equity"]


def test_a_paper_session_resumes_to_the_same_fills_and_an_audit_finds_nothing(tmp_path):
    crash_after(book(), tmp_path / "out", 70)
    assert_same(fxsim.paper(book(), out=tmp_path / "out"), fxsim.run(book()))
    assert fxsim.audit(book()).findings == []


def test_a_planted_edge_stands_out_among_placebo_markets():
    noise = walks("ABCDEF", 700).pct_change().fillna(0)
    closes = 100 * (1 + noise + 0.8 * noise.rolling(20, min_periods=1).mean().shift(fill_value=0)).cumprod()
    found = fxsim.validate(book(closes), baseline="cash", placebos=20, resamples=500, workers=1)
    assert (found.verdict, found.placebo_p_value) == ("PASS", 1 / 21)
