"""A row that is stamped at its period's start is never known before that period ends."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import Hold, stocks, walk

import fxsim
from fxsim.planning.plan import Plan

PRICES = walk(1, 2600)
DAILY = PRICES["close"].pct_change().dropna()


def by(rule, **options):
    return PRICES["close"].resample(rule, label="left", closed="left", **options).last()


def known(table, prices=PRICES, **keys):
    config = stocks(prices, Hold(), series={"s": {"path": table, "stamp": "open", **keys}})
    return pd.to_datetime(Plan(config).series["s"].time, utc=True)


@pytest.mark.parametrize(
    "table",
    [
        pd.concat({"day": DAILY, "week": by("W-MON")}, axis=1, sort=True),
        pd.concat([by("W-MON")[:"2016-12-31"], DAILY["2017":]]).rename("value"),
        pd.concat([by("QS")[:"2020-06-30"], by("MS")["2020-07":]]).rename("value"),
    ],
    ids=["a weekly column", "weeks and then days", "quarters and then months"],
)
def test_longer_periods_among_shorter_ones_are_refused(table):
    with pytest.raises(fxsim.ConfigError, match="further apart than the table's others"):
        known(table)


def test_the_longer_column_alone_is_known_at_its_periods_end():
    table = pd.concat({"day": DAILY, "week": by("W-MON")}, axis=1, sort=True)
    assert known(table, column="week")[0] == pd.Timestamp("2015-01-09 21:00Z")


def test_periods_within_sessions_are_refused_beside_shorter_ones():
    hours = pd.date_range("2021-01-04", periods=24 * 60, freq="h", tz="UTC", name="time")
    hours = hours[(hours.day_of_week < 5) & (hours.hour >= 15) & (hours.hour < 20)]
    prices = walk(1, len(hours)).set_axis(hours)
    table = pd.concat(
        {"hour": prices["close"], "half": prices["close"].resample("6h").last()}, axis=1, sort=True
    )
    with pytest.raises(fxsim.ConfigError, match="under half"):
        known(table.dropna(how="all"), prices)


def test_irregular_news_of_many_stocks_is_known_on_its_day():
    random = np.random.default_rng(0)
    has_news = random.random((len(PRICES), 200)) < random.uniform(0.01, 0.6, 200)
    news = pd.DataFrame(np.where(has_news, 1.0, np.nan), PRICES.index, [f"S{k}" for k in range(200)])
    assert set(known(news).date) == set(PRICES.index.date)


def test_weights_for_weeks_and_then_days_are_refused():
    weights = np.sign(pd.concat([by("W-MON")[:"2016-12-31"], DAILY["2017":]])).to_frame("A")
    with pytest.raises(fxsim.ConfigError, match="A table of weights has rows from 2015-01-05"):
        Plan(stocks(PRICES, fxsim.Weights(weights, stamp="open")))


@pytest.mark.parametrize(
    ("market", "zone", "first"),
    [
        ("crypto", "UTC", "2015-01-07 00:00"),
        ("crypto", "America/Los_Angeles", "2015-01-07 08:00"),
        ("fx", "America/New_York", "2015-01-07 05:00"),
        ("us_equity", "America/New_York", "2015-01-06 21:00"),
    ],
)
def test_a_day_in_another_zone_is_known_at_its_own_midnight(market, zone, first):
    series = {"s": {"path": DAILY.tz_localize(zone), "stamp": "open"}}
    plan = Plan(stocks(PRICES, Hold(), market=market, series=series))
    assert pd.Timestamp(plan.series["s"].time[0]) == pd.Timestamp(first)


HOURS = walk(1, 24 * 40).set_axis(
    pd.date_range("2021-01-04", periods=24 * 40, freq="h", tz="UTC", name="time")
)
IN_NEW_YORK = HOURS.tz_convert("America/New_York")
DAYS = HOURS.resample("D").last()


@pytest.mark.parametrize(
    ("prices", "keys", "rule", "zone", "first_known"),
    [
        (HOURS, {"resample": "4h"}, "4h", "UTC", "2021-01-08 04:00"),
        (
            IN_NEW_YORK,
            {"resample": "4h"},
            "4h",
            "America/New_York",
            "2021-01-08 08:00",
        ),  # from 01:00 to 05:00
        (HOURS, {"resample": "1d"}, "D", "UTC", "2021-01-09 00:00"),
        (IN_NEW_YORK, {"resample": "1d"}, "D", "America/New_York", "2021-01-09 05:00"),
        (HOURS, {"stamp": "close"}, "h", "UTC", "2021-01-08 01:00"),
        (DAYS, {"stamp": "close"}, "D", "UTC", "2021-01-09 00:00"),
        (DAYS, {}, "D", "America/New_York", "2021-01-09 05:00"),
        (DAYS, {}, "B", "UTC", "2021-01-11 00:00"),  # Friday's row has Sunday's price
    ],
)
def test_a_weight_is_not_known_before_its_own_period_ends(prices, keys, rule, zone, first_known):
    weights = (
        HOURS["close"].tz_convert(zone).resample(rule).last()[pd.Timestamp("2021-01-08", tz="UTC") :] / 200
    )
    config = fxsim.configure(
        {"A": prices}, fxsim.Weights(weights.to_frame("A"), stamp="open"), market="crypto", **keys
    )
    assert pd.Timestamp(Plan(config).blueprint.sleeves[0].table.times[0]) == pd.Timestamp(first_known)


@pytest.mark.parametrize(
    ("zone", "symbols", "first_known"),
    [
        ("UTC", ["SPY"], "2021-01-04 21:00"),
        ("America/New_York", ["SPY", "BTCUSD"], "2021-01-05 00:00"),
        ("America/New_York", ["BTCUSD"], "2021-01-05 05:00"),
    ],
)
def test_weights_wait_for_their_midnight_only_in_a_zone_that_none_of_their_bars_has(
    zone, symbols, first_known
):
    days = DAYS.tz_localize(None)[:5]
    data = [
        {"path": days, "symbol": "SPY", "market": "us_equity"},
        {"path": days, "symbol": "BTCUSD", "market": "crypto"},
    ]
    weights = pd.DataFrame(0.5, days.index.tz_localize(zone), symbols)
    table = Plan(fxsim.configure(data, fxsim.Weights(weights))).blueprint.sleeves[0].table
    assert pd.Timestamp(table.times[0]) == pd.Timestamp(first_known)


def test_a_period_is_not_ignored_on_midnights_that_are_written_in_utc():
    with pytest.raises(fxsim.ConfigError, match="`period` is for dates"):
        known(DAILY.tz_localize("America/New_York").tz_convert("UTC"), period="1d")
