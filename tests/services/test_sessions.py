"""A session that follows feeds has the fills of a backtest on the store."""

import os
import time
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from mock_services import oanda
from mock_services.books import book, coins, pairs, stocks, stored
from mock_services.server import DAY, HOUR, MINUTE, candles, ms
from mock_services.sessions import Running, reached, troubled_session, until

import fxsim
from fxsim.feeds.live.events import StaleFeed

SINCE = "2024-04-12"
BOOK = """
[[data]]
feed = "ccxt:binance"
url = "{url}"
symbols = ["BTC/USDT:USDT", "ETH/USDT"]
bar = "1h"
since = 2024-04-12

[[series]]
name = "funding"
feed = "ccxt:binance"
url = "{url}"
symbols = ["BTC/USDT:USDT"]
since = 2024-04-12

[instruments."BTC/USDT:USDT"]
funding = "funding"

[[sleeves]]
use = "sma_cross"
fast = 2
slow = 5
"""


def assert_is_backtest(result, config, changes=None):
    backtest = fxsim.run(config, changes)
    assert result.summary["paper"]["departures"] == []
    assert len(backtest.fills) > 1
    assert result.fills.equals(backtest.fills)
    assert result.equity.equals(backtest.equity)


def test_streamed_candles_are_taken_once_closed_and_without_asking(binance, tmp_path, monkeypatch):
    monkeypatch.setattr("fxsim.feeds.services.exchanges.Ccxt.lag", 10 * 60 * 10**9)
    config = book(tmp_path, coins(binance, since=SINCE, symbols=["BTC/USDT", "ETH/USDT", "ETH/USDT:USDT"]))
    with Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-15T12:00"))
        until(lambda: binance.subscribed == 3)
        binance.requests.clear()
        for hour in range(13, 19):
            binance.time = ms(f"2024-04-15T{hour}:00")
            session.reach(binance.time)
    assert binance.requests == []
    rows = stored(tmp_path).filter(symbol="ETH/USDT")
    assert rows["time"].to_list() == list(range(ms(SINCE), ms("2024-04-15T18:00"), HOUR))
    np.testing.assert_array_equal(rows.drop("time", "symbol"), candles("ETHUSDT", rows["time"], HOUR))
    assert_is_backtest(session.result, config)


def test_feeds_and_a_file_wait_for_a_feed_that_is_down(binance, broker, tmp_path, monkeypatch):
    monkeypatch.setenv("OANDA_ACCOUNT_ID", oanda.ACCOUNT)
    stamps = np.arange(ms(SINCE), ms("2024-04-15T20:00"), HOUR)
    rows = pl.DataFrame(candles("OWN", stamps, HOUR), ["open", "high", "low", "close", "volume"])
    rows.with_columns(time=pl.Series(stamps).cast(pl.Datetime("ms", "UTC"))).write_csv(tmp_path / "own.csv")
    own = {"path": "own.csv", "market": "crypto"}
    config, stale = book(tmp_path, coins(binance, since=SINCE), pairs(broker, since=SINCE), own), []
    options = {"wait": 0.01, "stale_after": 0.01, "subscribe": {StaleFeed: stale.append}}
    with Running(config, tmp_path / "session", **options) as session:
        session.reach(ms("2024-04-15T12:00"))
        until(lambda: broker.streams)
        broker.is_down = True
        broker.disconnect()
        binance.time = broker.time = ms("2024-04-15T20:30")
        until(lambda: stored_until(tmp_path, "ETH/USDT") == ms("2024-04-15T19:00"))
        time.sleep(0.2)
        assert reached(session.out) == ms("2024-04-15T12:00")
        broker.is_down = False
        session.reach(ms("2024-04-15T20:00"))
    assert "oanda" in {event.source for event in stale}
    assert_is_backtest(session.result, config)
    fxsim.report(session.out)
    for path in filter(os.path.isfile, tmp_path.rglob("*")):
        assert oanda.TOKEN.encode() not in path.read_bytes()
        assert oanda.ACCOUNT.encode() not in path.read_bytes()


def test_a_candle_that_oanda_has_yet_to_mark_complete_is_not_lost(broker, tmp_path):
    config, broker.quiet = book(tmp_path, pairs(broker, since=SINCE)), 5 * MINUTE
    with Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-15T12:00"))
        for hour in (13, 14):
            broker.time = ms(f"2024-04-15T{hour}:00:11")
            session.reach(ms(f"2024-04-15T{hour}:00"))
    assert_is_backtest(session.result, config)


def stored_until(folder, symbol):
    rows = pl.read_parquet(folder / "data" / "ccxt-binance" / "*" / "*.parquet")
    return rows.filter(symbol=symbol)["time"].dt.epoch("ms").max()


def test_a_step_waits_for_its_funding(binance, tmp_path):
    (config := tmp_path / "book.toml").write_text(BOOK.format(url=binance.url))
    binance.funding_delay = 2 * MINUTE
    with Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-15T12:00"))
        binance.time = ms("2024-04-15T16:01")
        session.reach(ms("2024-04-15T15:00"))
        time.sleep(0.2)
        assert reached(session.out) == ms("2024-04-15T15:00")
        binance.time = ms("2024-04-15T17:03")
        session.reach(ms("2024-04-15T17:00"))
    assert len(session.result.flows) == 3
    assert_is_backtest(session.result, config)


def test_symbols_without_a_bar_or_delisted_hold_nobody_up(binance, tmp_path):
    config = book(tmp_path, coins(binance, since=SINCE))
    binance.holes["ETHUSDT"] = ms("2024-04-15T13:00"), ms("2024-04-15T14:00")
    with Running(config, tmp_path / "session", wait=1e6) as session:
        session.reach(ms("2024-04-15T12:00"))
        for hour in (14, 17):
            binance.time = ms(f"2024-04-15T{hour}:30")
            session.reach(ms(f"2024-04-15T{hour}:00"))
    del binance.listed["ETHUSDT"]
    binance.time += 3 * HOUR
    with Running(config, tmp_path / "session", wait=1e6) as session:
        session.reach(ms("2024-04-15T20:00"))
    assert stored(tmp_path).group_by("symbol").len().sort("symbol")["len"].to_list() == [92, 87]
    assert_is_backtest(session.result, config)


def test_a_holder_gets_a_split_and_a_dividend_that_come_live(yahoo, tmp_path):
    yahoo.splits["AAA"], yahoo.dividends["BBB"] = {"2024-04-16": 4.0}, {"2024-04-17": 1.5}
    config = book(tmp_path, stocks(yahoo), sleeve={"use": "buy_hold"})
    with Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-12T20:00"))
        before = fxsim.status(session.out)["positions"]
        for day in (15, 16, 17):
            yahoo.time = ms(f"2024-04-{day}T21:00")
            session.reach(ms(f"2024-04-{day}T20:00"))
    after = fxsim.status(session.out)["positions"]
    assert after["AAA"]["quantity"] == pytest.approx(4 * before["AAA"]["quantity"])
    assert session.result.flows["amount"].to_list() == pytest.approx([1.5 * before["BBB"]["quantity"]])
    assert_is_backtest(session.result, config)


def test_a_session_resumes_while_its_service_is_down_and_stops_at_its_end(binance, tmp_path):
    config = book(tmp_path, coins(binance, since=SINCE, resample="2h"), run={"end": "2024-04-16"})
    with Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-15T12:00"))
    binance.is_down = True
    binance.time += 2 * DAY
    with Running(config, tmp_path / "session") as session:
        until(lambda: fxsim.status(session.out)["running"])
        time.sleep(0.3)
        binance.is_down = False
        session.reach(binance.time)
    assert session.result.summary["paper"]["ended"]
    assert_is_backtest(session.result, config)


def test_a_token_that_is_withdrawn_stops_the_session_with_the_reason(broker, tmp_path, monkeypatch):
    config = book(tmp_path, pairs(broker, since=SINCE))
    with pytest.raises(fxsim.FeedError, match="HTTP 401"), Running(config, tmp_path / "session") as session:
        session.reach(ms("2024-04-15T12:00"))
        monkeypatch.setattr(oanda, "TOKEN", "another")
        session.reach(broker.time + DAY)
    assert reached(session.out) == ms("2024-04-15T12:00")


def test_daily_coins_and_currencies_go_through_a_weekend(binance, broker, tmp_path):
    config = book(tmp_path, coins(binance, bar="1d"), pairs(broker, bar="1d"))
    with Running(config, tmp_path / "session") as session:
        for now, step in (("15T12:30", "14T00:00"), ("19T22:00", "19T00:00"), ("21T00:01", "21T00:00")):
            binance.time = broker.time = ms(f"2024-04-{now}")
            session.reach(ms(f"2024-04-{step}"))
        binance.time = broker.time = ms("2024-04-24T00:01")
        session.reach(ms("2024-04-23T00:00"))
    assert_is_backtest(session.result, config, {"run.end": session.result.equity["time"][-1]})


def test_a_slow_clock_on_this_machine_loses_no_bar(binance, tmp_path):
    binance.time = int(time.time()) // 3600 * HOUR + 3 * HOUR + MINUTE
    config = book(tmp_path, coins(binance, since="2d"))
    with Running(config, tmp_path / "session") as session:
        session.reach(binance.time - MINUTE)
        binance.time += 2 * HOUR
        session.reach(binance.time - MINUTE)
    assert_is_backtest(session.result, config)


def test_disconnections_and_kills_change_no_fill(binance, tmp_path):
    """benchmarks/feeds.py runs fifty."""
    (config := tmp_path / "book.toml").write_text(BOOK.format(url=binance.url))
    counts = troubled_session(config, tmp_path / "session", [binance], troubles=7, kill_every=4)
    assert counts == {"disconnections": 4, "outages": 2, "kills": 1}
    assert_is_backtest(fxsim.load(tmp_path / "session"), config)


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("listing", [("NMS", "USD"), ("LSE", "USD")])
def test_coins_go_on_through_the_night_before_a_split(binance, yahoo, tmp_path, listing, follow):
    """Yahoo lists a split only once its market has opened. London opens as an hour's bar closes."""
    yahoo.listings["AAA"] = listing
    yahoo.splits["AAA"], yahoo.dividends["AAA"] = {"2024-04-16": 4.0}, {"2024-04-16": 0.5}
    data = coins(binance, since=SINCE), stocks(yahoo, symbols=["AAA"], since="2024-04-08")
    config, out = book(tmp_path, *data, sleeve={"use": "buy_hold"}), tmp_path / "session"
    with Running(config, out) if follow else nullcontext() as session:
        for now, step in (("15T22:30", "15T22"), ("16T07:30", "16T06"), ("16T22:30", "16T22")):
            binance.time = yahoo.time = ms(f"2024-04-{now}")
            session.reach(ms(f"2024-04-{step}")) if follow else fxsim.paper(config, out=out, daily=True)
    assert len(fxsim.load(out).flows) == 1
    assert_is_backtest(fxsim.load(out), config)
