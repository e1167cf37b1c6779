"""Weights, actions and rates against the prices that they are used with."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fxsim
from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.inspect.convert import write_series
from fxsim.feeds.series.series import read_series

DAILY = pd.DataFrame({"A": 100.0 + np.arange(260)}, pd.bdate_range("2023-01-02", periods=260, name="Date"))
HOURLY = pd.DataFrame({"A": 100.0 + np.arange(96)}, pd.date_range("2023-01-02", periods=96, freq="h"))


def held(prices, like, market="us_equity", **settings):
    return fxsim.backtest(prices, fxsim.Weights(table=like * 0 + 0.5), market=market, **settings)


def assumed(result):
    return " ".join(result.summary["assumptions"])


@pytest.mark.parametrize("rule", ["W", "W-MON", "W-WED"])
def test_weeks_of_unclear_dates_take_only_weights_with_those_dates(rule):
    weekly = DAILY.resample(rule).last()
    for weights in (DAILY, DAILY.resample("W-FRI").last(), weekly.to_period()):
        with pytest.raises(fxsim.FxsimError, match="either end of the week"):
            held(weekly, weights)
        assert held(weekly, weights, stamp="close").fills.height
    assert held(weekly, weekly.iloc[::4]).fills.height


def test_mondays_with_no_pandas_frequency_begin_their_weeks():
    weekly = DAILY.resample("W-MON", label="left", closed="left").last().reset_index()
    assert str(held(weekly, DAILY).fills["time"][0].date()) == "2023-01-13"


@pytest.mark.parametrize(
    ("prices", "weights", "settings", "span"),
    [
        (HOURLY, HOURLY.resample("4h").last(), {"market": "crypto"}, "4h"),
        (HOURLY, HOURLY.resample("4h").last(), {"market": "crypto", "resample": "4h"}, None),
        (HOURLY, HOURLY.iloc[3::4], {"market": "crypto"}, None),
        (DAILY, DAILY.resample("MS").last(), {}, "1mo"),
        (DAILY, DAILY.resample("BMS").last(), {}, "1mo"),
        (DAILY, DAILY.iloc[::5], {}, "1w"),
        (DAILY, DAILY.resample("ME").last(), {}, None),
        (DAILY, DAILY.resample("ME").last().to_period(), {}, None),
        (DAILY, DAILY, {}, None),
    ],
)
def test_weights_at_the_starts_of_longer_periods_need_their_stamp(prices, weights, settings, span):
    with pytest.raises(fxsim.ConfigError, match="stamp = 'open'") if span else nullcontext():
        assert held(prices, weights, **settings).fills.height


def test_weights_that_begin_late_are_pointed_out():
    assert "weights begin at 2023-07-03" in assumed(held(DAILY, DAILY["2023-07":]))
    assert "weights begin" not in assumed(held(DAILY, DAILY["2023-07":], start="2023-07-01"))


def test_ken_frenchs_monthly_return_is_not_a_yearly_rate(tmp_path):
    (path := tmp_path / "f.csv").write_text(",Mkt-RF,RF\n202211,1,0.4\n202212,2,0.4\n")
    settings = {"column": "RF", "unit": "percent"}
    write_series(read_series(SeriesSpec(name="r", path=path, **settings)), tmp_path / "f.parquet")
    for series in ({"path": path, **settings}, tmp_path / "f.parquet"):
        with pytest.raises(fxsim.FxsimError, match="not a rate a year"):
            held(DAILY, DAILY, series={"r": series}, cash_rate="r")


@pytest.mark.parametrize("time", ["09:30-05:00", "12:00-05:00", "16:00-05:00", "23:59-05:00"])
@pytest.mark.parametrize(("key", "after", "value"), [("dividends", 99.0, 1.0), ("splits", 25.0, 4.0)])
def test_an_action_stamped_during_its_ex_date_is_not_for_that_days_buyer(time, key, after, value):
    close = pd.Series([100, 100, after, after], DAILY.index[:4])
    action = pd.Series([value], pd.to_datetime([f"2023-01-04 {time}"]), name=key)
    result = held(
        pd.DataFrame({"open": close, "close": close}),
        DAILY.iloc[1:2],
        symbol="A",
        series={"x": action},
        instruments={"A": {key: "x"}},
    )
    assert result.equity["equity"].to_list() == pytest.approx([1e6] * 4)


def traded(data):
    return sorted(fxsim.backtest(data, fxsim.BuyHold(), market="us_equity").fills["symbol"])


def test_parts_of_a_date_are_not_instruments():
    index = DAILY.index
    assert traded(DAILY.assign(year=index.year, Month=index.month, day=index.day, YEAR=50.0)) == ["A", "YEAR"]


@pytest.mark.parametrize("ticker", ["ASK", "TIME"])
def test_a_ticker_may_spell_a_field(ticker):
    prices = DAILY.assign(**{ticker: DAILY["A"] / 3})
    assert traded(prices) == sorted(set(held(prices, prices).fills["symbol"])) == ["A", ticker]


def test_polars_partitions_are_named_by_their_keys():
    long = pl.from_pandas(DAILY.assign(B=5.0).reset_index()).unpivot(
        index="Date", variable_name="symbol", value_name="close"
    )
    assert traded(long.partition_by("symbol", as_dict=True)) == ["A", "B"]
