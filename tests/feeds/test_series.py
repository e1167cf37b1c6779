import numpy as np
import pandas as pd
import polars as pl
import pytest

from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import DataError
from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.series.series import read_series
from fxsim.feeds.series.weights import read_weights


def series(path, **settings):
    return read_series(SeriesSpec(name="test", path=path, **settings))


def written(instants):
    return [f"{to_datetime(instant):%F %R}" for instant in instants]


def rows(found):
    return list(zip(written(found.time), (found.keys[key] for key in found.key), found.value, strict=True))


def test_a_timed_row_applies_at_its_stamp_plus_the_lag(write):
    found = series(write("time,fundingRate", "1704182400000,-0.0001", "1704153600000,0.0002"), lag="1h")
    assert written(found.time) == ["2024-01-02 01:00", "2024-01-02 09:00"]
    assert (list(found.value), found.keys, found.day) == ([0.0002, -0.0001], [], None)


def test_a_dated_row_is_known_when_its_day_ends_in_new_york(write):
    found = series(write("DATE,DTB3", "2024-01-02,5.25", "2024-01-03,.", "2024-07-02,0"), unit="percent")
    assert written(found.time) == ["2024-01-03 05:00", "2024-07-03 04:00"]
    assert (list(found.value), list(found.day)) == ([0.0525, 0], [19724, 19906])
    assert found.remarks == ["1 row without a value: left out."]


@pytest.mark.parametrize(
    ("first", "second", "known"),
    [
        ("2024-01-01", "2024-02-01", "2024-02-01"),
        ("2024-01-31", "2024-02-29", "2024-02-01"),
        ("2024-01", "2024-02", "2024-02-01"),
        ("202401", "202402", "2024-02-01"),
        ("Jan 2024", "Feb 2024", "2024-02-01"),
        ("2023-Q4", "2024-Q1", "2024-01-01"),
        ("2023", "2024", "2024-01-01"),
    ],
)
def test_a_row_for_a_period_is_known_at_its_end(write, first, second, known):
    assert written(series(write("date,rate", f"{first},1", f"{second},2")).time)[0] == f"{known} 05:00"


def test_wide_and_long_series_are_keyed_alike(write):
    wide = series(write("date,USD,EUR", "2024-01-02,5,", "2024-01-03,6,-1"))
    long = write(
        "Area,Kind,Day,Value",
        "USD,M,2024-01-03,6",
        "USD,Q,2024-Q1,9",
        "EUR,M,2024-01-03,-1",
        "USD,M,2024-01-02,5",
    )
    expected = [
        ("2024-01-03 05:00", "USD", 5),
        ("2024-01-04 05:00", "EUR", -1),
        ("2024-01-04 05:00", "USD", 6),
    ]
    assert rows(wide) == rows(series(long, by="area", where={"kind": "M"})) == expected


def test_each_symbol_under_a_two_level_header_is_a_key():
    columns = pd.MultiIndex.from_product([["Close", "Dividends"], ["A", "B"]])
    frame = pd.DataFrame([[1.0, 2, 3, 4]], pd.to_datetime(["2024-01-02"]), columns)
    assert [row[1:] for row in rows(series(frame, column="dividends"))] == [("A", 3), ("B", 4)]


def test_earnings_before_the_open_are_known_at_the_open(write):
    path = write("symbol,date,eps,est,when", "A,1/16/24,1,0,post", "", "B,1/16/24,2,0,pre", "C,1/16/24,3,0,")
    assert rows(series(path, column="eps", release="when")) == [
        ("2024-01-16 14:30", "B", 2),
        ("2024-01-17 05:00", "A", 1),
        ("2024-01-17 05:00", "C", 3),
    ]
    with pytest.raises(DataError, match="set `column` to one of eps, est"):
        series(path)


def test_a_close_of_zeros_is_not_taken_for_the_series(write):
    path = write("date,open,close", "2024-01-02 08:00,0.0001,0")
    with pytest.raises(DataError, match="only zeros in 'close'"):
        series(path)
    assert list(series(path, column="open").value) == [0.0001]


def test_two_values_at_one_time_are_an_error_unless_a_rule_is_given(write):
    path = write("date,value", "2024-01-02,1", "2024-01-02,1", "2024-01-02,2")
    with pytest.raises(DataError, match=r"line 3 and prices\.csv, line 4 give different values .*1 and 2"):
        series(path)
    assert list(series(path, repeats="last").value) == [2]
    assert list(series(path, repeats="sum").value) == [4]


def test_weights_are_the_same_from_wide_and_long_tables(write):
    wide = pd.DataFrame({"B": [0.5, np.nan], "A": [-0.25, 0.0]}, pd.to_datetime(["2024-01-02", "2024-01-03"]))
    long = write("date,symbol,weight", "2024-01-03,A,0", "2024-01-02,B,0.5", "2024-01-02,A,-0.25")
    for table in (wide, wide[::-1], wide.tz_localize("Asia/Tokyo"), pl.from_pandas(wide.reset_index()), long):
        weights = read_weights(table)
        assert (weights.symbols, weights.dated) == (["A", "B"], True)
        assert written(weights.stamps) == ["2024-01-02 00:00", "2024-01-03 00:00"]
        np.testing.assert_array_equal(weights.values, [[-0.25, 0.5], [0, np.nan]])
        assert weights.values.flags.c_contiguous


def test_timed_weights_say_whether_they_gave_a_zone():
    table = pd.DataFrame({"A": [1.0]}, pd.to_datetime(["2024-01-02 09:00"]))
    naive, zoned = read_weights(table), read_weights(table.tz_localize("America/New_York"))
    assert (naive.dated, naive.naive, written(naive.stamps)) == (False, True, ["2024-01-02 09:00"])
    assert (zoned.dated, zoned.naive, written(zoned.stamps)) == (False, False, ["2024-01-02 14:00"])


def test_a_weight_in_percent_is_a_fraction(write):
    np.testing.assert_allclose(read_weights(write("date,A,B", "2024-01-02,60%,0.4")).values, [[0.6, 0.4]])


@pytest.mark.parametrize(
    ("labels", "weekdays", "all_week"),
    [
        (["2024-03", "2024-04"], "2024-03-28 20:00", "2024-04-01 00:00"),
        (["2024-Q1", "2024-Q2"], "2024-03-28 20:00", "2024-04-01 00:00"),
        (pd.period_range("2024-03", periods=2, freq="M"), "2024-03-28 20:00", "2024-04-01 00:00"),
        (pd.period_range("2024-01", periods=2, freq="Q-FEB"), "2024-02-29 21:00", "2024-03-01 00:00"),
        (pd.period_range("2024-03-04", periods=2, freq="W"), "2024-03-08 21:00", "2024-03-11 00:00"),
        (pd.period_range("2024-03-04", periods=2, freq="D"), "2024-03-04 21:00", "2024-03-05 00:00"),
    ],
)
def test_weights_labelled_by_period_are_known_at_its_last_close(load, labels, weekdays, all_week):
    weights = read_weights(pd.DataFrame({"date": labels, "A": [1.0, 0.0]}))
    closes = pd.Series(1.0, pd.bdate_range("2024-01-01", periods=3))
    for market, known in (("us_equity", weekdays), ("crypto", all_week)):
        source = load(closes, market=market).source
        assert written(source.known_at(weights))[0] == known


def test_prices_and_series_by_pandas_period_are_known_at_its_end(load):
    weekly = pd.Series(1.0, pd.period_range("2024-03-04", periods=3, freq="W"), name="close")
    assert load(weekly, market="us_equity")["time"][0] == "2024-03-08 21:00"
    assert written(series(weekly).time)[0] == "2024-03-11 04:00"
    monthly = pd.Series(1.0, pd.period_range("2024-03", periods=3, freq="M"), name="close")
    assert load(monthly, market="us_equity")["time"][:2] == ["2024-03-28 20:00", "2024-04-30 20:00"]
    assert written(series(monthly[:1]).time) == ["2024-04-01 04:00"]
    hourly = pd.DataFrame({"time": pd.date_range("2024-03-04 09:00", periods=3, freq="h"), "close": 1.0})
    assert load(hourly.assign(quarter=hourly["time"].dt.to_period("Q")))["time"][0] == "2024-03-04 10:00"


def test_a_signal_of_booleans_is_weights_of_one_and_zero():
    signal = pd.DataFrame({"A": [True, False]}, pd.to_datetime(["2024-01-02", "2024-01-03"]))
    for table in (signal, signal["A"], pl.from_pandas(signal.reset_index())):
        assert read_weights(table).values.tolist() == [[1], [0]]


@pytest.mark.parametrize("short", ["(0.4)", "(40%)", "0.4-", "($0.40)", "$ (0.40)", "-$0.40", "\u22120.4"])
def test_a_negative_is_read_however_a_spreadsheet_writes_it(write, short):
    assert read_weights(write("date,A,B", f"2024-01-02,0.6,{short}")).values.tolist() == [[0.6, -0.4]]


def test_a_key_spelt_two_ways_is_refused(write):
    with pytest.raises(DataError, match="has both 'USD' and 'usd'"):
        series(write("date,currency,rate", "2024-01-02,USD,5", "2024-01-03,usd,4"))
