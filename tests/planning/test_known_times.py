"""Whatever is worked out from bars is known when they close: neither sooner nor later."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from support import rows, watch

import fxsim

ZONES = ["UTC", "America/New_York", "Europe/London", "Asia/Tokyo", "Asia/Kolkata"]
SPANS = [
    ("2024-03-04", "2024-04-05"),
    ("2024-10-21", "2024-12-03"),
]  # with holidays and changes of the clocks


def stamps_of(market, bar, span):
    """The opens of bars, or the dates of those a day or longer."""
    name = {"crypto": "24/7", "fx": "24/5", "us_equity": "XNYS"}.get(market, market)
    schedule = exchange_calendars.get_calendar(name).schedule.loc[span[0] : span[1]]
    if bar == "1d":
        return schedule.index
    if bar == "1w":
        return pd.date_range(*span, freq="W-FRI")
    sessions = schedule[["open", "close"]].itertuples(index=False)
    each = [pd.date_range(open_, close, freq=bar, inclusive="left") for open_, close in sessions]
    return each[0].append(each[1:])


class Compare(fxsim.Sleeve):
    """Fails unless the series, the column and the table all show the close that has just been made."""

    table: fxsim.Table
    bars: int = 0

    def features(self):
        return {"series": fxsim.series("copy"), "column": fxsim.column("copy")}

    def arrays(self, n):
        return {"times": self.table.times, "values": self.table.values[:, 0]}

    def on_bar(self, bar):
        self.bars += 1
        row = np.searchsorted(self.times, bar.time, "right") - 1
        if not (row >= 0 and bar.series[0] == bar.column[0] == self.values[row] == bar.close[0]):
            raise ValueError("another bar's close is shown")

    def notes(self):
        return [f"{self.bars} bars"]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    market=st.sampled_from(["crypto", "fx", "us_equity", "XLON", "XTKS"]),
    bar=st.sampled_from(["30min", "1h", "4h", "1d", "1w"]),
    zone=st.sampled_from(ZONES),
    span=st.sampled_from(SPANS),
    naive=st.booleans(),
    at_close=st.booleans(),
    compiled=st.booleans(),
)
def test_a_close_passed_back_in_is_seen_at_that_close(market, bar, zone, span, naive, at_close, compiled):
    index, data = stamps_of(market, bar, span), {"market": market, "symbol": "A", "bar": bar}
    if index.tz is not None:
        index = (index + pd.Timedelta(bar if at_close else 0)).tz_convert(zone)
        data["stamp"] = "close" if at_close else "open"
        if naive and not index.tz_localize(None).has_duplicates:
            index, data["timezone"] = index.tz_localize(None), zone
    close = pd.Series(10 + np.arange(len(index)) / 1000, index.rename("time"))
    sleeve = (fxsim.compiled(Compare) if compiled else Compare)(close.to_frame("A"))
    result = fxsim.backtest(
        pd.DataFrame({"close": close, "copy": close}), sleeve, series={"copy": close.rename("value")}, **data
    )
    assert f"{len(index)} bars" in result.summary["assumptions"]


HOURLY = pd.DataFrame(
    {"close": 10.0 + np.arange(48) / 10}, pd.date_range("2024-01-08", periods=48, freq="h", tz="UTC")
)
DAILY = pd.DataFrame({"close": 10.0 + np.arange(120) / 10}, pd.bdate_range("2024-07-08", periods=120))


def seen(prices, series, name="x", market="crypto", **keys):
    found = watch(prices, {"x": fxsim.series(name)}, series={name: {"path": series, **keys}}, market=market)
    return found["x"][:, 0]


@pytest.mark.parametrize(
    ("column", "keys", "bars_early"),
    [
        ("value", {}, 0),
        ("value", {"lag": "1h"}, 0),
        ("value", {"stamp": "close"}, 1),
        ("funding_rate", {}, 1),
    ],
)
def test_a_stamp_a_lag_and_funding_keep_their_own_times(column, keys, bars_early):
    assert seen(HOURLY, HOURLY["close"].rename(column), **keys)[5] == HOURLY["close"].iloc[5 + bars_early]


def test_a_series_stamped_at_its_periods_open_is_known_at_their_last_bar():
    values = seen(HOURLY, HOURLY.resample("4h").last(), stamp="open")
    assert np.isnan(values[:3]).all()
    assert np.array_equal(values[3::4], HOURLY["close"].iloc[3::4])


def test_announcements_and_another_markets_closes_wait_for_the_end_of_their_date():
    for series in (DAILY.iloc[[3, 60, 100]], DAILY.drop(DAILY.index[50])):
        assert seen(DAILY, series, market="XLON")[60] < DAILY["close"].iloc[60]


def test_a_series_without_a_zone_beside_prices_with_one_is_asked_for_it():
    prices = HOURLY.tz_convert("America/New_York")
    with pytest.raises(fxsim.ConfigError, match="Set the series' `timezone`"):
        seen(prices, prices.tz_localize(None))
    assert np.array_equal(
        seen(prices, prices.tz_localize(None), timezone="America/New_York"), prices["close"]
    )


def targets(prices, table, market="us_equity", fill="next_open", **keys):
    """Each weight, with the close of the bar at which it was first seen."""
    found = []
    sleeve = fxsim.Weights(table.rename(columns={"close": "A"}) / 100, **keys)
    subscribe = {fxsim.events.Target: found.append}
    fxsim.backtest({"A": prices}, sleeve, market=market, fill=fill, subscribe=subscribe)
    closes = watch(prices, {"x": fxsim.latest()}, market=market)
    at = closes["time"].searchsorted([pd.Timestamp(each.time).value for each in found])
    return np.array([each.weight * 100 for each in found]), closes["x"][at, 0]


@pytest.mark.parametrize("market", ["us_equity", "crypto"])
@pytest.mark.parametrize(
    ("rule", "keys"),
    [
        ("5D", {}),
        ("10D", {}),
        ("SMS", {}),
        ("SME", {}),
        ("3B", {}),
        ("5B", {}),
        ("MS", {}),
        ("BMS", {}),
        ("W", {"label": "left", "closed": "left"}),
    ],
)
def test_periods_labelled_by_their_start_are_refused_until_stamp_is_given(market, rule, keys):
    prices = DAILY.asfreq("D").interpolate() if market == "crypto" else DAILY
    table = prices.resample(rule, **keys).last()
    with pytest.raises(fxsim.ConfigError, match="stamp = 'open'"):
        targets(prices, table, market)
    weights, closes = targets(prices, table, market, stamp="open")
    assert len(weights) >= len(table) - 1
    assert weights == pytest.approx(closes)
    assert (
        len(targets(prices, prices.reindex(table.index, method="ffill").dropna(), market, stamp="close")[0])
        > 2
    )


@pytest.mark.parametrize("rule", ["W", "W-FRI", "ME", "BME"])
def test_periods_labelled_by_their_end_are_known_at_their_last_close(rule):
    weights, closes = targets(DAILY, DAILY.resample(rule, closed="right", label="right").last())
    assert len(weights) >= 5
    assert weights == pytest.approx(closes)


def test_hours_labelled_by_their_start_end_with_the_session():
    index = stamps_of("us_equity", "1h", SPANS[1]).tz_convert("America/New_York")[-70:]
    prices = pd.DataFrame({"close": 10 + np.arange(70) / 10}, index)
    table = prices.resample("6h").last().dropna()
    weights, closes = targets(prices, table, stamp="open")
    assert len(weights) == len(table)
    assert weights == pytest.approx(closes)


def test_weights_dated_saturday_fill_at_mondays_open():
    prices = rows(
        ["2024-11-27", "2024-11-29", "2024-12-02", "2024-12-03"],
        open=[100, 100, 100, 110],
        close=[100, 100, 110, 110],
    )
    sleeve = fxsim.Weights(rows(["2024-11-30"], A=[1.0]))
    result = fxsim.backtest({"A": prices}, sleeve, market="us_equity", cash=10_000)
    assert result.equity["equity"][-1] == 11_000


def test_a_row_dated_sunday_does_not_fill_at_fridays_close():
    weights, closes = targets(DAILY, DAILY.resample("W").last(), fill="same_close")
    assert closes == pytest.approx(weights + 0.1)


def test_a_row_dated_sunday_waits_for_a_bar_that_began_that_evening():
    prices = DAILY.set_axis(DAILY.index - pd.Timedelta("1D"))
    weights, closes = targets(prices, prices.resample("W", label="right").last().iloc[1:], market="fx")
    assert weights == pytest.approx(closes)


def test_a_date_waits_for_bars_that_go_on_after_an_early_close():
    days = [pd.date_range(f"{day} 09:30", periods=13, freq="30min") for day in ("2024-11-27", "2024-11-29")]
    prices = pd.DataFrame(
        {"close": 10 + np.arange(26) / 10}, days[0].append(days[1]).tz_localize("America/New_York")
    )
    for kept in (prices, prices.iloc[:20]):
        weights, closes = targets(kept, kept.resample("D").last().dropna())
        assert len(weights) == 2
        assert weights == pytest.approx(closes)


HOURLY_WEEKS = pd.DataFrame(
    {"close": 10.0 + np.arange(336) / 100}, pd.date_range("2024-01-01", periods=336, freq="h", tz="UTC")
)
TICKS = pd.DataFrame(
    {"close": 10.0 + np.arange(300) / 100},
    HOURLY.index[0] + pd.to_timedelta(np.random.default_rng(0).integers(1, 20_000, 300).cumsum(), "ms"),
)


@pytest.mark.parametrize(
    ("prices", "series"),
    [
        (HOURLY, HOURLY.resample("4h").last()),
        (HOURLY, HOURLY.resample("7h").last()),
        (HOURLY.resample("4h").last(), HOURLY),
        (HOURLY.resample("D").last(), HOURLY),
        (HOURLY_WEEKS, HOURLY_WEEKS.resample("24h", offset="17h").last()),
        (HOURLY_WEEKS, HOURLY_WEEKS.resample("24h", offset="23h").last()),
        *((DAILY, DAILY.resample(rule).last()) for rule in ("5D", "2B", "3B", "SME", "SMS")),
        *((DAILY[first:-1], DAILY[first:-1].resample("5B").last()) for first in range(5)),
        (DAILY, DAILY.resample("W-MON", label="left", closed="left").last()),
    ],
)
def test_a_series_of_other_periods_than_the_bars_needs_its_stamp(prices, series):
    market = "fx" if prices.index.freq == DAILY.index.freq else "crypto"
    with pytest.raises(fxsim.ConfigError, match="stamp = 'open'"):
        seen(prices, series, market=market)
    values, closes = seen(prices, series, market=market, stamp="open"), prices["close"].to_numpy()
    assert not (values > closes).any()
    assert (values == closes).sum() >= min(len(series), len(prices)) - 1


def test_releases_on_one_day_of_each_week_need_no_stamp():
    thursdays = DAILY[DAILY.index.day_of_week == 3]
    assert seen(DAILY, thursdays, market="fx")[4] == thursdays["close"].iloc[0]


@pytest.mark.parametrize("rule", ["W-FRI", "ME", "BME", "WOM-1FRI", "WOM-2WED"])
def test_releases_on_fridays_or_once_a_month_need_no_stamp(rule):
    dates = pd.date_range("2023-01-01", DAILY.index[-1], freq=rule)
    assert seen(DAILY, pd.Series(7.0, dates), market="fx")[-1] == 7


def test_irregular_releases_at_one_time_of_day_need_no_stamp():
    times = HOURLY_WEEKS.index[0] + pd.to_timedelta([0, 1, 2, 5, 7, 11], "D") + pd.Timedelta("13h15min")
    assert seen(HOURLY_WEEKS, pd.Series(7.0, times), market="crypto")[13] == 7


def test_a_series_on_the_stamps_of_bars_built_from_ticks_is_known_at_their_closes():
    minutes = TICKS.resample("1min").last()
    found = watch(TICKS, {"x": fxsim.series("x")}, series={"x": minutes}, bar="tick", resample="1min")
    assert np.array_equal(found["x"][:, 0], minutes["close"])


def test_an_indicator_is_on_time_though_one_value_is_missing():
    indicator = DAILY["close"].mask(DAILY.index == DAILY.index[50])
    assert np.array_equal(seen(DAILY, indicator, market="XLON"), indicator.ffill())


def test_an_indicator_beside_bars_with_a_bid_and_an_ask_is_no_quote():
    table = HOURLY.assign(bid=1.0, ask=2.0, signal=HOURLY["close"])
    assert np.array_equal(seen(HOURLY, table, column="signal"), HOURLY["close"])


def test_the_summary_says_that_a_series_was_taken_to_be_on_the_bars():
    for keys, is_said in (({}, True), ({"stamp": "open"}, False), ({"stamp": "close"}, False)):
        result = fxsim.backtest(HOURLY, fxsim.BuyHold(), series={"x": {"path": HOURLY, **keys}})
        assert ("x: the stamps are the bars' own" in " ".join(result.summary["assumptions"])) == is_said


@pytest.mark.parametrize(
    ("prices", "rule", "keys"),
    [
        (DAILY[1:], "7D", {}),
        (DAILY[2:], "14D", {}),
        (DAILY[4:-1], "7D", {}),
        (HOURLY, "7h", {}),
        (HOURLY, "4h", {"offset": "1h"}),
        (HOURLY, "24h", {"offset": "17h"}),
    ],
)
def test_any_even_periods_of_weights_need_their_stamp(prices, rule, keys):
    table, market = prices.resample(rule, **keys).last(), "crypto" if prices is HOURLY else "fx"
    with pytest.raises(fxsim.ConfigError, match="stamp = 'open'"):
        targets(prices, table, market)
    weights, closes = targets(prices, table, market, stamp="open")
    assert len(weights) >= len(table) - 1
    assert weights == pytest.approx(closes)


def test_a_row_for_each_session_needs_its_stamp_unless_each_is_a_later_bars_own():
    index = stamps_of("us_equity", "1h", SPANS[1]).tz_convert("America/New_York")[-70:]
    prices = pd.DataFrame({"close": 10 + np.arange(70) / 10}, index)
    for offset in ("9h30min", "12h30min", "15h30min", "16h"):
        table = prices.resample("24h", offset=offset).last().dropna()
        for run in (targets, seen):
            with pytest.raises(fxsim.ConfigError, match="stamp = 'open'"):
                run(prices, table, market="us_equity")
    weights, closes = targets(prices, prices.at_time("14:30"))
    assert len(weights) >= 5
    assert weights == pytest.approx(closes)
