import pandas as pd
import pytest

from fxsim.feeds.inspect.convert import write_prices

TOKYO = {"zone": "Asia/Tokyo", "open": "09:00", "close": "15:00"}


def closes(index):
    return pd.DataFrame({"open": 10.0, "close": range(10, 10 + len(index))}, index)


def days(zone=None, count=28):
    return pd.date_range("2024-03-04", periods=count, tz=zone)


def test_a_coins_days_are_those_of_the_zone_in_its_stamps(load, tmp_path):
    table = closes(days("Asia/Tokyo"))
    table.to_csv(tmp_path / "a.csv")
    write_prices(load(table, market="crypto").source, tmp_path / "a.parquet")
    for path, market in ((table, "crypto"), (tmp_path / "a.csv", "crypto"), (tmp_path / "a.parquet", None)):
        loaded = load(path, market=market)
        assert (loaded["open_time"][0], loaded["time"][0]) == ("2024-03-03 15:00", "2024-03-04 15:00")


def test_a_coins_plain_dates_are_utcs_whatever_the_timezone(load):
    loaded = load(closes(days()), market="crypto", timezone="Asia/Tokyo")
    assert loaded["time"][0] == "2024-03-05 00:00"
    assert "whatever the `timezone`" in loaded.notes


@pytest.mark.parametrize(("zone", "known"), [("UTC", "2024-03-04 00:00"), ("Asia/Tokyo", "2024-03-03 15:00")])
def test_a_frames_snapshots_at_midnight_are_known_at_their_stamps(load, zone, known):
    assert load(closes(days(zone)), market="crypto", stamp="close")["time"][0] == known


def test_offsets_that_change_need_the_zones_name(load, tmp_path):
    closes(days("America/New_York")).to_csv(path := tmp_path / "a.csv")
    assert "Set `timezone`" in load(path, market="crypto").source.timing.doubt
    assert load(path, market="crypto", timezone="America/New_York")["time"][0] == "2024-03-05 05:00"


@pytest.mark.parametrize(("zone", "noted"), [("Europe/London", False), ("Asia/Tokyo", True)])
def test_currencies_keep_their_markets_day(load, zone, noted):
    loaded = load(closes(days(zone, 5)), market="fx")
    assert (loaded["time"][0], "midnight" in loaded.notes) == ("2024-03-04 22:00", noted)


@pytest.mark.parametrize("market", ["us_equity", TOKYO])
def test_filled_weekends_are_left_out(load, market):
    sessions = closes(pd.bdate_range("2024-03-04", periods=15))
    loaded = load(sessions.reindex(days(count=21)).ffill(), market=market)
    assert [time[:10] for time in loaded["time"]] == list(sessions.index.astype(str))
    assert loaded.counts == {"shut_flat": 6}


@pytest.mark.parametrize("market", ["us_equity", TOKYO, None])
@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2024-03-03", periods=20, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        pd.date_range("2024-03-01", periods=8, freq="SME"),
    ],
)
def test_sunday_sessions_and_months_ends_are_kept(load, market, index):
    assert len(load(closes(index), market=market, bar="1d")["time"]) == len(index)
