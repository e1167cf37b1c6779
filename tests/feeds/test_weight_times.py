import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices import store
from fxsim.feeds.prices.source import PriceSource, open_prices
from fxsim.feeds.series.weights import read_weights

NEW_YORK = "America/New_York"
SPRING = pd.date_range("2024-03-08", periods=96, freq="h", tz=NEW_YORK)  # clocks change on the 10th


def prices(times):
    return pd.DataFrame({"time": times, "close": 1.0})


def session(day, first, last, step="h"):
    return pd.date_range(f"{day} {first}", f"{day} {last}", freq=step, tz=NEW_YORK)


def known(source, stamp, heading="time"):
    weights = read_weights(pd.DataFrame({heading: [stamp], "A": 1.0}))
    return f"{to_datetime(source.known_at(weights)[0]):%d %R}"


def whole(path, market="crypto", **settings):
    return open_prices(DataSpec(path=path, market=market, **settings))


def live(path, market="us_equity", **settings):
    return PriceSource(DataSpec(path=path, market=market, bar="1h", **settings))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, "parquet"])
def test_weights_without_a_zone_take_that_of_the_prices_own_column(kind, tmp_path):
    prices(SPRING).to_parquet(path := tmp_path / "p.parquet")
    source = whole(path if kind == "parquet" else kind(prices(SPRING)))
    assert known(source, "2024-03-11 09:00") == "11 14:00"
    assert (known(source, "2024-03-08"), known(source, "2024-03-11")) == ("09 05:00", "12 04:00")


@pytest.mark.parametrize("settings", [{}, {"time_format": "%Y-%m-%d %H:%M:%S%z"}])
def test_changing_offsets_do_not_place_weights_that_give_no_zone(write, settings):
    path = write("time,close", *(f"{time},1" for time in SPRING))
    with pytest.raises(ConfigError, match=r"times with no zone.*`timezone`"):
        known(whole(path, **settings), "2024-03-11 09:00")
    assert known(whole(path, **settings), "2024-03-11 09:00-04:00") == "11 14:00"
    assert known(whole(path, **settings), "2024-03-08") == "09 05:00"
    assert known(whole(path, timezone=NEW_YORK, **settings), "2024-03-11 09:00") == "11 14:00"


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_one_offset_is_a_zone_unless_more_rows_may_come(kind):
    table = kind(prices(pd.date_range("2024-01-02 01:00-05:00", periods=30, freq="h")))
    assert known(whole(table), "2024-01-02 09:00") == "02 15:00"
    for stamp in ("2024-01-02 09:00", "2024-01-02"):
        with pytest.raises(ConfigError, match="with no zone"):
            known(live(table, "crypto"), stamp)


def test_a_date_in_utc_waits_for_its_own_midnight_against_prices_from_further_east():
    source = whole(prices(SPRING.tz_convert("Asia/Tokyo")), "fx")
    assert known(source, "2024-03-09") == "09 22:00"
    assert known(source, pd.Timestamp("2024-03-09", tz="UTC")) == "10 00:00"


def test_a_zone_in_the_weights_heading_is_applied_once():
    assert known(whole(prices(SPRING)), "2024-03-11 09:00", "Time (ET)") == "11 14:00"


def test_times_against_dates_are_on_the_markets_clock():
    assert (
        known(whole(prices(pd.bdate_range("2024-01-02", periods=3)), "us_equity"), "2024-01-02 20:00")
        == "03 01:00"
    )


def test_an_evening_in_new_york_belongs_to_its_date_when_stamps_are_in_utc():
    source = whole(prices(session("2024-01-02", "04:00", "19:00").tz_convert("UTC")), "us_equity")
    assert known(source, "2024-01-02") == "03 05:00"


@pytest.mark.parametrize("small_rows", [0, store.SMALL_ROWS])
def test_extended_hours_count_however_late_in_the_file_they_begin(tmp_path, monkeypatch, small_rows):
    monkeypatch.setattr(store, "SMALL_ROWS", small_rows)
    days = [session(f"2024-04-0{day}", "09:30", "15:59", "min") for day in (1, 2, 3)]
    times = np.concatenate([*days, session("2024-04-04", "09:30", "16:00", "min")])
    prices(times).to_parquet(path := tmp_path / "p.parquet")
    assert known(whole(prices(times[:-1]), "us_equity"), "2024-04-04") == "04 20:00"
    assert known(whole(path, "us_equity"), "2024-04-04") == "05 04:00"
    with pytest.raises(ConfigError, match=r"bars after the close.*`hours` is 'regular'"):
        known(whole(path, "us_equity", hours="regular"), "2024-04-04")


def test_a_live_source_waits_for_midnight_until_something_shows_its_hours():
    first = session("2024-04-01", "10:00", "15:00")
    source = live(prices(first))
    assert known(source, "2024-04-04") == "05 04:00"
    assert "hours = 'regular'" in source.hours.notes[0]
    assert known(live(prices(first), hours="regular"), "2024-04-04") == "04 20:00"
    longer = prices(first.append(session("2024-04-02", "10:00", "10:00")))
    assert known(live(longer), "2024-04-04") == "04 20:00"
    assert known(live(longer, hours="extended"), "2024-04-04") == "05 04:00"


def test_stated_hours_settle_the_end_of_a_sessions_last_bar(load):
    table = prices(session("2024-04-01", "14:30", "15:30"))
    for hours, end in (("regular", "20:00"), ("extended", "20:30")):
        assert load(table, market="us_equity", hours=hours)["time"][-1] == f"2024-04-01 {end}"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["date,A", "01/04/2024,1", "01/05/2024,0"], "day first or month first"),
        (["signal_at,filled_at,A", "2024-04-01,2024-04-05,1"], r"dates \(signal_at, filled_at\)"),
        (["date,A,B", "2024-04-01,1,#DIV/0!", "2024-04-02,0,1"], "line 2: '#DIV/0!' in column 'B'"),
        (["date,A", "2024-04-01,1", "2024-04-02,0.5", "2024-04-03,x"], "line 4: 'x' in column 'A'"),
    ],
)
def test_an_error_in_weights_advises_no_setting(write, lines, cause):
    with pytest.raises(DataError, match=f"{cause}.*takes no settings") as error:
        read_weights(write(*lines))
    assert "--" not in str(error.value).split("prices.csv")[-1]
