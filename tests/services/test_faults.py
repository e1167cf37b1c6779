"""Every feed, through its real client, ends with the right bars or a clear error, whatever its server does."""

import logging
import traceback
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from mock_services import oanda
from mock_services.books import book, coins, pairs, stocks, stored
from mock_services.server import DAY, HOUR, candles, ms
from mock_services.yahoo import HOLIDAYS

import fxsim
from fxsim.feeds.services import client, oanda as oanda_feed

HOURS = np.arange(ms("2024-01-01"), ms("2024-04-15T12:00"), HOUR)
DAYS = pd.bdate_range("2024-01-01", "2024-04-12", freq="C", holidays=HOLIDAYS).as_unit("ms").asi8


@pytest.fixture(params=["ccxt", "oanda", "yahoo"])
def feed(request, tmp_path, monkeypatch):
    """One symbol, with a forming bar at the server. `check` compares the store with the closed ones."""
    monkeypatch.setattr(oanda_feed, "CANDLES_A_PAGE", 700)
    fixture, table, symbol, name, bar, stamps, column = {
        "ccxt": ("binance", coins, "BTC/USDT", "BTCUSDT", HOUR, HOURS, "{}"),
        "oanda": ("broker", pairs, "EUR_USD", "EUR_USD", HOUR, HOURS[oanda.is_open(HOURS)], "bid_{}"),
        "yahoo": ("yahoo", stocks, "AAA", "AAA", DAY, DAYS, "{}"),
    }[request.param]
    server = request.getfixturevalue(fixture)

    def check():
        rows = stored(tmp_path)
        assert rows["time"].to_list() == stamps.tolist()
        prices = rows.select(map(column.format, ("open", "high", "low", "close"))).to_numpy()
        np.testing.assert_allclose(prices, candles(name, stamps, bar)[:, :4], rtol=1e-7)

    config = book(tmp_path, table(server, symbols=[symbol]))
    return SimpleNamespace(name=request.param, server=server, config=config, check=check, count=len(stamps))


def test_all_pages_are_stored_but_for_the_forming_bar(feed):
    (row,) = fxsim.fetch(feed.config)
    feed.check()
    assert (row["added"], row["rows"]) == (feed.count, feed.count)
    assert len(feed.server.requests) == {"ccxt": 3, "oanda": 3, "yahoo": 1}[feed.name]
    assert fxsim.fetch(feed.config)[0]["added"] == 0
    feed.check()


@pytest.mark.parametrize(
    "faults",
    [
        ["short", "short", None, "short"],
        ["empty", None, "empty"],
        [429, 429, None, 500, 503],
        ["drop", None, "cut"],
        ["repeat", "shuffle", "repeat"],
    ],
    ids=str,
)
def test_a_faulty_page_loses_nothing(feed, faults):
    feed.server.time -= 95 * DAY
    feed.server.faults += faults
    fxsim.fetch(feed.config)
    feed.server.time += 95 * DAY
    feed.server.faults.clear()
    feed.server.faults += faults
    fxsim.fetch(feed.config)
    feed.check()


def test_an_outage_keeps_what_came_and_the_next_fetch_goes_on(feed):
    came = {"ccxt": 2, "oanda": 3, "yahoo": 0}[feed.name]  # a short page from Yahoo may lack a split
    feed.server.faults += ["short", *[503] * 20]
    with pytest.raises(fxsim.Unavailable, match=r"HTTP 503.*tried 5 times.*next fetch goes on"):
        fxsim.fetch(feed.config)
    feed.server.faults.clear()
    assert fxsim.fetch(feed.config)[0]["added"] == feed.count - came
    feed.check()


def test_the_wait_that_a_service_asks_for_is_kept(feed, monkeypatch):
    waits = []
    monkeypatch.setattr(client.Client, "wait", lambda self, seconds: waits.append(seconds))
    feed.server.retry_after = 7
    feed.server.faults += [429, 429]
    fxsim.fetch(feed.config)
    assert {seconds for seconds in waits if seconds > 0} == {7}
    feed.server.time += 2 * DAY
    feed.server.retry_after = 7200
    feed.server.faults += [429, 429]
    with pytest.raises(fxsim.Unavailable, match="asks for a wait of 7,200 s"):
        fxsim.fetch(feed.config)


def test_a_refusal_is_not_retried(feed):
    feed.server.faults += [451] * 20
    with pytest.raises(fxsim.FeedError, match="HTTP 451") as raised:
        fxsim.fetch(feed.config)
    assert not isinstance(raised.value, fxsim.Unavailable)
    assert len(feed.server.requests) == 1 + (feed.name == "yahoo")  # yfinance tries a second cookie


def test_an_unknown_symbol_is_named_before_anything_is_fetched(feed, tmp_path):
    wrong, message = {
        "ccxt": (
            "BTCUSDT",
            "ccxt:binance, BTCUSDT: the exchange has no such symbol. Did you mean 'BTC/USDT'",
        ),
        "oanda": ("EUR_XYZ", "oanda, EUR_XYZ: HTTP 400: Invalid value specified for 'instrument'"),
        "yahoo": ("ZZZ", "yahoo, ZZZ: Yahoo has no such symbol"),
    }[feed.name]
    with pytest.raises(fxsim.FeedError, match=message):
        fxsim.fetch(feed.config, {"data.0.symbols": [*feed.config.data[0].symbols, wrong]})
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_token_is_explained_and_not_shown(feed, monkeypatch, caplog):
    """The stand-ins quote the credential in their refusals."""
    secret = "wrong/" + "s3cret"
    for name in ("OANDA_TOKEN", "FXSIM_BINANCE_API_KEY", "FXSIM_BINANCE_SECRET"):
        monkeypatch.setenv(name, secret)
    feed.server.crumb = "another"
    message = {
        "ccxt": "check FXSIM_BINANCE_API_KEY",
        "oanda": "Check the token in OANDA_TOKEN",
        "yahoo": "HTTP 401",
    }
    with caplog.at_level(logging.DEBUG), pytest.raises(fxsim.FeedError, match=message[feed.name]) as raised:
        fxsim.fetch(feed.config)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert raised.value.__context__ is None


def test_a_backtest_reads_only_the_store(feed):
    with pytest.raises(fxsim.DataError, match="Run `fxsim fetch`"):
        fxsim.run(feed.config)
    assert feed.server.requests == []
    fxsim.fetch(feed.config)
    feed.server.is_down = True
    assert len(fxsim.run(feed.config).fills) > 3
