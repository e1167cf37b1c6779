"""Exchanges' holidays, early closes and breaks, wherever fxsim asks whether a market is open."""

import subprocess
import sys

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.calendar import exchanges
from fxsim.feeds.calendar.markets import stated_market
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.inspect.describe import describe_prices
from fxsim.feeds.live.schedule import Schedule

NEW_YORK = "America/New_York"


def numbers(dates):
    return pd.DatetimeIndex(dates).to_numpy("M8[D]").astype(np.int64)


def rising(index):
    return pd.DataFrame({"close": 100 + np.arange(len(index)) / 10}, pd.DatetimeIndex(index))


def hours(day, first, last, step, zone=NEW_YORK):
    return pd.date_range(f"{day} {first}", f"{day} {last}", freq=step, tz=zone)


@pytest.mark.parametrize("name", ["XNYS", "LSE", "XTKS", "XTAE", "CMES", "24/7"])
def test_sessions_are_the_librarys_own(name):
    schedule = exchange_calendars.get_calendar(name, start="1999-01-04", end="2026-12-30").schedule
    market, sessions = stated_market(name), numbers(schedule.index)
    days = np.arange(sessions[0], sessions[-1] + 1)
    assert np.array_equal(days[market.is_open(days)], sessions)
    for ours, column in ((market.opens, "open"), (market.closes, "close")):
        assert np.array_equal(ours(sessions), schedule[column].dt.as_unit("ns").astype("int64"))


def test_years_outside_a_calendar_have_its_weekdays():
    week = numbers(pd.date_range("2080-01-01", periods=7))  # from a Monday
    assert stated_market("XSHG").is_open(week).tolist() == [1, 1, 1, 1, 1, 0, 0]
    assert stated_market("XSAU").is_open(week).tolist() == [1, 1, 1, 1, 0, 0, 1]
    assert stated_market("XSHG").closes(week[:1]) == pd.Timestamp("2080-01-01 15:00+08:00").value


def test_an_unknown_market_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'XLON'"):
        DataSpec(path="a.csv", market="xlon")
    with pytest.raises(ConfigError, match="Did you mean 'crypto'"):
        stated_market("cripto")


def test_a_calendar_that_was_built_once_needs_no_pandas():
    stated_market("XLON")
    code = (
        "import sys; from fxsim.feeds.calendar.markets import stated_market\n"
        "print(stated_market('XLON').zone, 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "Europe/London",
        "False",
    ]


def test_a_damaged_calendar_file_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setattr(exchanges, "disk_cache", lambda _: type("Cache", (), {"cache_path": tmp_path}))
    first = exchanges.find_exchange.__wrapped__("24/5")
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:500])
    assert np.array_equal(exchanges.find_exchange.__wrapped__("24/5").table, first.table)


def test_a_half_days_bar_is_known_at_one_unless_the_market_was_only_inferred(load):
    table = rising(["2024-11-26", "2024-11-27", "2024-11-29", "2024-12-02"])
    assert load(table, market="us_equity")["time"][2] == "2024-11-29 18:00"
    assert load(table)["time"][2] == "2024-11-29 21:00"


def test_a_half_day_is_resampled_without_its_afternoon(load):
    table = pd.DataFrame({"close": [100.0] * 7 + [105.0] * 6}, hours("2024-11-29", "09:30", "15:30", "30min"))
    loaded = load(table, market="XNYS", resample="1d")
    assert (loaded["time"], loaded["close"]) == (["2024-11-29 18:00"], [100])


def test_a_week_runs_from_its_first_session_to_its_last(load):
    sessions = exchange_calendars.get_calendar("XLON").sessions_in_range("2024-03-25", "2024-04-05")
    loaded = load(rising(sessions), market="XLON", resample="1w")
    assert loaded["open_time"] == ["2024-03-25 08:00", "2024-04-02 07:00"]
    assert loaded["time"] == ["2024-03-28 16:30", "2024-04-05 15:30"]


def tokyo(*days):
    times = ("09:00", "10:00", "11:00", "12:30", "13:30", "14:30")
    return rising(
        pd.to_datetime([f"{day} {time}" for day in days for time in times]).tz_localize("Asia/Tokyo")
    )


def test_a_break_ends_a_bar_and_is_no_gap(load):
    loaded = load(tokyo("2024-05-01", "2024-05-02", "2024-05-07"), market="XTKS")  # over Golden Week
    assert [time[11:] for time in loaded["time"][:6]] == [
        "01:00",
        "02:00",
        "02:30",
        "04:30",
        "05:30",
        "06:00",
    ]
    assert describe_prices(loaded.source)["gaps"]["count"] == 0


@pytest.mark.parametrize(
    ("after", "due"),
    [("05-02 11:00", "05-02 11:30"), ("05-02 11:30", "05-02 13:30"), ("05-02 15:00", "05-07 10:00")],
)
def test_no_bar_is_due_in_a_break_or_on_a_holiday(load, after, due):
    schedule = Schedule(load(tokyo("2024-04-30", "2024-05-01"), market="XTKS").source, None)
    after, due = (pd.Timestamp(f"2024-{time}+09:00").value for time in (after, due))
    assert schedule.next_bar(after)[1] == due


def test_one_missing_session_is_a_gap_where_holidays_are_known(load):
    table = rising(["2024-11-25", "2024-11-26", "2024-11-27", "2024-12-02", "2024-12-03"])
    counts = [describe_prices(load(table, market=each).source)["gaps"]["count"] for each in ("XNYS", None)]
    assert counts == [1, 0]


@pytest.mark.parametrize("rows", [1, 100])
def test_on_a_holiday_a_flat_bar_is_filler_and_one_that_moves_is_kept(load, rows):
    table = pd.DataFrame(
        {"high": [11, 11, 12, 13.0], "low": [9, 9, 10, 10.0], "close": [10, 10, 11, 11.0]},
        pd.to_datetime(["2024-12-24", "2024-12-25", "2024-12-31", "2025-01-01"]),
    )
    loaded = load(table, rows=rows, market="XNYS", bar="1d")
    assert [time[:10] for time in loaded["time"]] == ["2024-12-24", "2024-12-31", "2025-01-01"]
    assert loaded.counts == {"shut_flat": 1, "shut_moving": 1}
    assert len(load(table, bar="1d")["time"]) == 4


@pytest.mark.parametrize("market", [None, "us_equity", "fx"])
@pytest.mark.parametrize("first", ["01-08 06:00", "01-08 08:00", "01-08 12:00", "01-07 15:00"])
def test_daily_bars_at_an_odd_hour_belong_to_their_session(load, market, first):
    stamps = pd.Timestamp(f"2024-{first}Z") + pd.to_timedelta([0, 1, 2, 3, 4, 7, 8, 9, 10, 11], "D")
    times = load(rising(stamps), market=market)["time"]
    assert [time[:10] for time in times] == list(pd.bdate_range("2024-01-08", "2024-01-19").astype(str))


def test_a_stocks_daily_bars_stamped_after_the_close_are_known_then(load):
    stamps = pd.bdate_range("2024-01-08", periods=10, tz="UTC") + pd.Timedelta("23h")
    assert load(rising(stamps), market="XNYS")["time"][-1] == "2024-01-19 23:00"


def test_snapshots_are_known_at_their_stamps(load, write):
    times = [f"2024-03-{day:02} 00:00:00 UTC" for day in range(1, 11)]
    odd = [*times[:5], "2024-03-06 23:29:55 UTC", *times[6:]]
    for stamps in (times, odd):
        lines = [f"{time},{100 + k}" for k, time in enumerate(stamps)]
        expected = [time[:16] for time in stamps]
        assert load(write("snapped_at,price", *lines))["time"] == expected
        assert load(write("time,price", *lines), market="crypto", stamp="close")["time"] == expected
    with pytest.raises(ValueError, match="set stamp = 'close'"):
        load(write("time,price", *lines), market="crypto")


@pytest.mark.parametrize("first", ["2024-03-01", "2024-03-04"])
@pytest.mark.parametrize("count", [5, 40])
def test_bars_three_days_apart_are_known_after_three_days(load, first, count):
    stamps = pd.date_range(first, periods=count, freq="3D")
    known = load(rising(stamps), market="crypto")["time"]
    assert known == list((stamps + pd.Timedelta("3D")).strftime("%F %R"))


@pytest.mark.parametrize("rows", [3, 1000])
@pytest.mark.parametrize("name", ["XNYS", "XLON", "XTKS", "XHKG"])
def test_bars_filled_through_nights_breaks_and_half_days_are_filler(load, name, rows):
    calendar = exchange_calendars.get_calendar(name)
    index = calendar.trading_index(
        "2024-12-20", "2024-12-27", "30min", intervals=False, force=True, closed="left"
    )
    close = pd.Series(100.0 + np.arange(len(index)), index)
    true = pd.DataFrame({"high": close + 1, "low": close - 1, "close": close, "volume": close})
    filled = true.asfreq("30min", method="ffill")
    for columns in (["close"], true.columns):
        assert load(filled[columns], rows, market=name).frame.equals(load(true[columns], market=name).frame)


def test_a_trade_at_the_last_price_after_hours_is_no_filler(load):
    index = pd.date_range("2024-03-18 15:58", periods=4, freq="min", tz="America/New_York")
    prices = pd.DataFrame({"close": 100.0, "volume": [5, 6, 7, 8]}, index)
    assert len(load(prices, market="us_equity")["close"]) == 4
    assert len(load(prices[["close"]], market="us_equity", hours="extended")["close"]) == 4
    assert load(prices[["close"]], market="us_equity").counts == {"shut_flat": 2}
