from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from fxsim.engine.base.durations import HOUR, to_datetime, to_instant
from fxsim.feeds.base.symbols import is_fiat, split_pair
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.feeds.calendar.zones import to_utc, to_wall
from fxsim.feeds.config.specs import DataSpec, MarketSpec


def days(*dates):
    return np.array([(date.fromisoformat(text) - date(1970, 1, 1)).days for text in dates])


def written(instants):
    return [to_datetime(instant).strftime("%m-%d %H:%M") for instant in instants]


def test_the_fx_day_ends_at_five_in_new_york_through_daylight_saving():
    closes = MARKETS["fx"].closes(days("2024-03-08", "2024-03-11", "2024-11-01", "2024-11-04"))
    assert written(closes) == ["03-08 22:00", "03-11 21:00", "11-01 21:00", "11-04 22:00"]


@pytest.mark.parametrize(
    ("market", "opens", "closes"),
    [
        (MARKETS["fx"], "06-30 21:00", "07-01 21:00"),
        (MARKETS["crypto"], "07-01 00:00", "07-02 00:00"),
        (MARKETS["us_equity"], "07-01 13:30", "07-01 20:00"),
        (MARKETS["ecb"], "07-01 12:15", "07-01 14:00"),
        (MarketSpec(zone="Asia/Tokyo", open="09:00", close="15:30").build(), "07-01 00:00", "07-01 06:30"),
        (
            MarketSpec(zone="America/Chicago", open="17:00", close="16:00").build(),
            "06-30 22:00",
            "07-01 21:00",
        ),
    ],
)
def test_a_market_gives_a_date_its_instants(market, opens, closes):
    assert written([*market.opens(days("2024-07-01")), *market.closes(days("2024-07-01"))]) == [opens, closes]


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Australia/Sydney", "Asia/Kolkata"])
def test_wall_times_agree_with_the_standard_library(zone):
    moments = [datetime(2005, 1, 1, tzinfo=UTC) + timedelta(minutes=211 * step) for step in range(8000)]
    local = [moment.astimezone(ZoneInfo(zone)) for moment in moments]
    instants = np.array([to_instant(moment) for moment in moments])
    wall = np.array([to_instant(moment.replace(tzinfo=None)) for moment in local])
    second = np.array([moment.fold for moment in local], bool)
    assert (to_wall(instants, zone) == wall).all()
    assert (np.where(second, to_utc(wall, zone, later=True), to_utc(wall, zone)) == instants).all()


@pytest.mark.parametrize(("zone", "hours"), [("UTC-5", 5), ("+02:00", -2), ("America/New_York+7", -2)])
def test_a_zone_may_be_an_offset_or_carry_one(zone, hours):
    assert to_utc(np.array([0]), zone)[0] == hours * HOUR


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"timezone": "New York"}, "not a time zone"),
        ({"timezone": "localtime"}, "not a time zone"),
        ({"market": "forex"}, "not a market"),
        ({"market": {"zone": "UTC", "open": "9am", "close": "16:00"}}, "not a time of day"),
        ({"format": "binanse"}, "Did you mean 'binance'"),
        ({"bar": "5m"}, "minutes or months"),
        ({"resample": "0h"}, "no length"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        DataSpec(path="prices.csv", **settings)


@pytest.mark.parametrize(
    ("pair", "symbols"),
    [
        (
            ("EUR", "USD"),
            ["EURUSD", "EUR/USD", "EUR_USD", "EURUSD=X", "EURUSD_H1", "EURUSD60", "FX_EURUSD, 1D"],
        ),
        (("EUR", "USD"), ["EURUSDDaily", "EURUSDH1", "EURUSDm", "EURUSD.pro", "EUR_USD Historical Data"]),
        (("USD", "JPY"), ["fxcm_usdjpy_1m", "JPY=X"]),
        (("BTC", "USD"), ["BTC-USD", "btc_usd_1d"]),
        (("BTC", "USDT"), ["BTCUSDT", "BTC/USDT:USDT", "binance_btcusdt_perp_1h", "BTCUSDT-1m"]),
        (("ETH", "BTC"), ["ETH/BTC", "ETHBTC"]),
        (("WIF", "USDT"), ["WIFUSDT"]),
        (None, ["SPY", "GOOGLE", "BRK-B", "USD", "S001", "prices", "AMAZON", "SPY_USD"]),
    ],
)
def test_pairs_are_split_however_they_are_written(pair, symbols):
    assert {symbol: split_pair(symbol) for symbol in symbols} == dict.fromkeys(symbols, pair)


def test_only_national_currencies_are_fiat():
    assert [is_fiat(code) for code in ("USD", "jpy", "USDT", "BTC", "XAU")] == [
        True,
        True,
        False,
        False,
        False,
    ]
