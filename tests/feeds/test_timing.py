from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from fxsim.engine.base.durations import DAY, HOUR, MINUTE, MONTH, WEEK
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.feeds.series.weights import read_weights


def bars(*stamps):
    return ("time,open,close", *(f"{stamp},{10 + row},{10.5 + row}" for row, stamp in enumerate(stamps)))


def instants(*stamps):
    return np.array(stamps, "datetime64[ns]").astype(np.int64)


def test_an_intraday_bar_is_known_at_its_close(load, write):
    path = write(*bars("2024-01-02 09:00", "2024-01-02 10:00", "2024-01-02 12:00"))
    opened, closed = load(path), load(path, stamp="close")
    assert opened.source.bar == HOUR
    assert opened["time"] == ["2024-01-02 10:00", "2024-01-02 11:00", "2024-01-02 13:00"]
    assert (
        closed["time"] == opened["open_time"] == ["2024-01-02 09:00", "2024-01-02 10:00", "2024-01-02 12:00"]
    )
    assert "taken as UTC" in opened.notes


@pytest.mark.parametrize(
    "stamps",
    [
        ("2024-03-08", "2024-03-11"),
        ("2024-03-08 00:00:00", "2024-03-11 00:00:00"),
        ("2024-03-08 00:00:00-05:00", "2024-03-11 00:00:00-04:00"),
        ("2024-03-08T00:00:00+09:00", "2024-03-11T00:00:00+09:00"),
        ("2024-03-08T05:00:00Z", "2024-03-11T04:00:00Z"),
        ("2024-03-08T14:30:00Z", "2024-03-11T13:30:00Z"),
        ("2024-03-08 16:00:00-05:00", "2024-03-11 16:00:00-04:00"),
        ("1709856000", "1710115200"),
        ("20240308", "20240311"),
    ],
)
def test_daily_bars_take_the_markets_hours_however_they_are_stamped(load, write, stamps):
    loaded = load(write(*bars(*stamps)), market="us_equity")
    assert loaded.source.bar == DAY
    assert loaded["open_time"] == ["2024-03-08 14:30", "2024-03-11 13:30"]
    assert loaded["time"] == ["2024-03-08 21:00", "2024-03-11 20:00"]


@pytest.mark.parametrize("time", [" 22:00Z", ""])
def test_fx_days_stamped_on_the_evening_before_close_the_next_day(load, write, time):
    evenings = [f"2024-01-{day:02}{time}" for day in (7, 8, 9, 10, 11, 14)]
    loaded = load(write(*bars(*evenings)), symbol="EURUSD")
    assert loaded["time"] == [f"2024-01-{day:02} 22:00" for day in (8, 9, 10, 11, 12, 15)]
    assert "evening before" in loaded.notes


def test_weekend_stubs_of_a_currency_are_left_out(load, write):
    loaded = load(write(*bars("2024-01-05", "2024-01-06", "2024-01-07", "2024-01-08")), market="fx")
    assert (loaded["close"], loaded.counts) == ([10.5, 13.5], {"weekend": 2})


@pytest.mark.parametrize(
    ("stamps", "bar", "opens", "known"),
    [
        (("2024-01-08", "2024-01-16", "2024-01-22"), WEEK, "01-08 01-15 01-22", "01-12 01-19 01-26"),
        (("2024-01-07", "2024-01-14", "2024-01-21"), WEEK, "01-08 01-15 01-22", "01-12 01-19 01-26"),
        (("2024-03-15", "2024-03-22", "2024-03-28"), WEEK, "03-11 03-18 03-25", "03-15 03-22 03-28"),
        (("2024-01-01", "2024-02-01", "2024-03-01"), MONTH, "01-01 02-01 03-01", "01-31 02-29 03-29"),
        (("2024-01", "2024-02", "2024-03"), MONTH, "01-01 02-01 03-01", "01-31 02-29 03-29"),
        (("2024-01-31", "2024-02-29", "2024-03-28"), MONTH, "01-01 02-01 03-01", "01-31 02-29 03-28"),
        (("2024-02-01", "2024-03-01", "2024-03-31"), MONTH, "02-01 03-01 04-01", "02-29 03-29 04-30"),
    ],
)
def test_weekly_and_monthly_bars_are_known_at_the_end_of_their_period(load, write, stamps, bar, opens, known):
    loaded = load(write(*bars(*stamps)))
    assert loaded.source.bar == bar
    assert [time[5:10] for time in loaded["open_time"]] == opens.split()
    assert [time[5:10] for time in loaded["time"]] == known.split()


def test_a_last_row_for_today_joins_its_month(load, write):
    loaded = load(write(*bars("2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01", "2024-04-19")))
    assert (loaded["open"][-1], loaded["close"][-1], loaded.counts) == (13, 14.5, {"same_period": 1})


def test_a_fixing_opens_when_it_is_priced(load, write):
    loaded = load(write("Date,EURUSD", "2024-01-02,1.1", "2024-01-03,1.2"), market="ecb")
    assert loaded["open"] == loaded["close"] == [1.1, 1.2]
    assert (loaded["open_time"][0], loaded["time"][0]) == ("2024-01-02 13:15", "2024-01-02 15:00")


def test_a_short_bar_ends_when_the_next_begins(load, write):
    path = write(*bars(*(f"2024-01-02 {time}" for time in ("14:15", "15:00", "16:00", "17:00"))))
    for rows in (1, 2, 100):
        assert [time[-5:] for time in load(path, rows)["time"]] == ["15:00", "16:00", "17:00", "18:00"]
    assert load(path, stamp="close")["open_time"][1] == "2024-01-02 14:15"


def test_the_last_hourly_bar_of_a_session_ends_at_the_close(load, write):
    stamps = [f"2024-01-0{day} {hour}:30" for day in (2, 3) for hour in range(9, 16)]
    loaded = load(write(*bars(*stamps)), timezone="America/New_York", market="us_equity")
    assert loaded["time"][5:8] == ["2024-01-02 20:30", "2024-01-02 21:00", "2024-01-03 15:30"]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("step", [60, 20])
def test_the_hour_that_daylight_saving_repeats_is_read_in_order(load, write, step, newest_first):
    utc = pd.date_range("2024-11-03 03:00", "2024-11-03 09:00", freq=f"{step}min", tz="UTC")
    header, *rows = bars(*utc.tz_convert("America/New_York").strftime("%F %R"))
    loaded = load(write(header, *(rows[::-1] if newest_first else rows)), timezone="America/New_York")
    assert loaded["open_time"] == list(utc.strftime("%F %R"))
    assert loaded["open"] == sorted(loaded["open"])


def test_a_time_that_daylight_saving_skips_is_an_error(load, write):
    with pytest.raises(DataError, match=r"line 3: 2024-03-10T02:00:00 never happened"):
        load(write(*bars("2024-03-10 01:00", "2024-03-10 02:00")), timezone="America/New_York")


@pytest.mark.parametrize(
    ("name", "first"), [("Gmt time", "09:00"), ("Time (ET)", "14:00"), ("time (UTC+2)", "07:00")]
)
def test_a_column_name_may_give_the_zone(load, write, name, first):
    path = write(f"{name},open,close", "2024-01-02 09:00,1,2", "2024-01-02 10:00,1,2")
    assert load(path, alone=False, market="fx")["open_time"][0] == f"2024-01-02 {first}"


@pytest.mark.parametrize(
    ("symbol", "frequency", "market"),
    [
        ("EURUSD", "B", "fx"),
        ("XAUUSD", "B", "fx"),
        ("BTC-USD", "B", "crypto"),
        ("ABC", "B", "us_equity"),
        ("ABC", "D", "crypto"),
        ("ABC", "h", "crypto"),
        ("ABC", "W", "us_equity"),
    ],
)
def test_a_lone_sources_market_follows_its_symbols_and_calendar(load, symbol, frequency, market):
    loaded = load(pd.Series(1.0, pd.date_range("2024-01-01", periods=400, freq=frequency), name=symbol))
    assert (loaded.source.market.name, loaded.source.market_inferred) == (market, True)
    assert f"taken to be {market}" in loaded.notes


def test_minute_bars_that_run_through_weekends_are_seven_day(load):
    stamps = instants("2000-01-03") + MINUTE * np.arange(100_000)
    source = load({"ts": stamps, "close": np.ones(len(stamps))}).source
    assert (source.market.name, source.bar) == ("crypto", MINUTE)


def test_one_source_among_several_must_give_its_market_and_zone(load, write):
    path = write(*bars("2024-01-02 09:00", "2024-01-02 10:00"))
    with pytest.raises(ConfigError, match="needs a `market`"):
        load(path, alone=False)
    with pytest.raises(ConfigError, match="needs a `timezone`"):
        load(path, alone=False, market="fx")
    assert not load(path, alone=False, market="fx", timezone="UTC").notes
    assert not load(write(*bars("2024-01-02")), alone=False, market="fx").notes


def test_quotes_and_uneven_trades_are_ticks_known_at_their_stamps(load, write):
    times = ["2024-01-02 09:00", "2024-01-02 09:01", "2024-01-02 09:03", "2024-01-02 09:07"]
    quotes = load(write("time,bid,ask", *(f"{time},1,2" for time in times[:2])))
    trades = load(write("time,price,size", *(f"{time},1,2" for time in times)))
    assert (quotes.source.bar, quotes["time"]) == (0, times[:2])
    assert (trades.source.bar, trades["time"]) == (0, times)


def test_a_daily_file_among_hourly_ones_is_refused(load, write, tmp_path):
    start = datetime(2024, 1, 1)
    write(*bars(*(start + timedelta(hours=step) for step in range(50))), name="A.csv")
    write(*bars(*(start + timedelta(days=step) for step in range(20))), name="B.csv")
    with pytest.raises(DataError, match=r"B\.csv has stamps at least 1d apart"):
        load(tmp_path)


def row(stamp):
    return read_weights(pd.DataFrame({"time": [stamp], "A": 1.0}))


def test_known_at_gives_the_close_of_the_bar_with_a_stamp(load, write):
    hourly = write(*bars("2024-01-02 09:00", "2024-01-02 10:00"))
    source = load(hourly, timezone="America/New_York", market="us_equity").source
    assert source.known_at(row("2024-01-02T09:00")) == instants("2024-01-02T15")
    assert source.known_at(row("2024-01-02T14:00Z")) == instants("2024-01-02T15")
    assert source.known_at(row("2024-01-02")) == instants("2024-01-02T21")
    longer = load(hourly, resample="4h").source
    assert longer.known_at(row("2024-01-02T08:00Z")) == instants("2024-01-02T12")
    monthly = load(write(*bars("2024-01-01", "2024-02-01", "2024-03-01"))).source
    assert monthly.known_at(row("2024-02-01")) == instants("2024-02-29T21")


def test_last_times_are_each_symbols_own(load):
    frame = pd.DataFrame({"A": 1.0, "B": [1.0] + [np.nan] * 2999}, pd.date_range("2000-01-01", periods=3000))
    last = load(frame).source.last_times()
    assert [last["A"], last["B"]] == list(instants("2008-03-19", "2000-01-02"))


@pytest.mark.parametrize("other", ["SPY", "BTC-USD"])
def test_daily_currencies_beside_another_market_must_be_told_apart(load, other):
    closes = pd.DataFrame({"EURUSD": 1.1, other: 100.0}, pd.bdate_range("2024-01-08", periods=3))
    with pytest.raises(ConfigError, match=f"EURUSD beside {other}.*`symbols` and `market`"):
        load(closes)
    assert load(closes, symbols=["EURUSD"])["time"][0] == "2024-01-08 22:00"
    assert load(closes, market="us_equity")["time"][0] == "2024-01-08 21:00"
    hourly = closes.set_axis(pd.date_range("2024-01-08 15:00", periods=3, freq="h"))
    assert load(hourly)["time"][0] == "2024-01-08 16:00"
    with pytest.raises(ConfigError, match="EURUSD beside"):
        load(hourly, resample="1d")


def test_fortnightly_dates_are_bars_of_two_weeks(load):
    loaded = load(pd.Series(1.0, pd.date_range("2024-01-12", periods=12, freq="2W-FRI")))
    assert (loaded.source.bar, loaded["time"][0]) == (2 * WEEK, "2024-01-12 21:00")


@pytest.mark.parametrize(("frequency", "days"), [("SME", 15), ("2B", 2)])
def test_dates_at_other_intervals_are_not_taken_for_daily_bars(load, frequency, days):
    closes = pd.Series(1.0, pd.date_range("2023-01-09", periods=30, freq=frequency))
    with pytest.raises(DataError, match=f"most often {days} days apart.*--bar {days}d.*--bar 1d"):
        load(closes)
    assert load(closes, bar="1d").frame.height == 30


@pytest.mark.parametrize(
    ("market", "zone", "hours", "day", "week"),
    [
        ("fx", "UTC", range(24), "2024-01-03T00", "2024-01-08T00"),
        ("fx", "America/New_York", range(24), "2024-01-03T05", "2024-01-08T05"),
        ("us_equity", "America/New_York", range(4, 20), "2024-01-03T05", "2024-01-08T05"),
        ("us_equity", "America/New_York", range(10, 16), "2024-01-02T21", "2024-01-05T21"),
        ("crypto", "UTC", range(24), "2024-01-03T00", "2024-01-08T00"),
    ],
)
def test_a_dated_row_of_weights_waits_for_every_bar_of_its_date(load, write, market, zone, hours, day, week):
    hourly = write(*bars(*(f"2024-01-02 {hour:02}:00" for hour in hours)))
    source = load(hourly, market=market, timezone=zone).source
    assert source.known_at(row("2024-01-02")) == instants(day)
    assert source.known_at(row(pd.Period("2024-01-07", "W"))) == instants(week)
