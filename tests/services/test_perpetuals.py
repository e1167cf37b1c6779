"""What ccxt leaves to each exchange: the units of volume and funding, and how far a page reaches."""

import ccxt
import numpy as np
import pytest
from aiohttp import web
from mock_services.binance import funding_rate
from mock_services.books import book, stored
from mock_services.server import DAY, HOUR, MINUTE, Server, candles, ms

import fxsim

SYMBOL, NOW = "BTC/USDT:USDT", ms("2024-04-15T12:30")


class Exchange(Server):
    """Answers any request with `reply` of its query. Only its Date header tells the time."""

    def routes(self):
        return {"/{path:.*}": self.any}

    async def any(self, request):
        if request.path.endswith(("time", "timestamp", "ping")):
            return web.Response(status=404)
        return await self.answer(request, self.rows(request.query), self.body)


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetches bars, or without `bar` funding, of a contract for 0.01 coins, and gives what was stored."""

    def fetch(venue, rows, body, since, bar=None, faults=(), **market):
        kind = getattr(ccxt, venue)
        names = {"id": "BTCUSDT", "symbol": SYMBOL, "base": "BTC", "quote": "USDT", "settle": "USDT"}
        terms = {"type": "swap", "swap": True, "contract": True, "linear": True, "contractSize": 0.01}
        market = kind().safe_market_structure(names | terms | {"inverse": False, "stock": False} | market)
        monkeypatch.setattr(kind, "fetch_markets", lambda self, params=None: [market])
        monkeypatch.setattr(kind, "fetch_currencies", lambda self, params=None: {})
        with Exchange(NOW) as server:
            server.rows, server.body = rows, body
            server.faults += faults
            feed = {"feed": f"ccxt:{venue}", "url": server.url, "symbols": [SYMBOL], "since": since}
            if bar:
                fxsim.fetch(book(tmp_path, feed | {"bar": bar}))
            else:
                fxsim.fetch(book(tmp_path, {"path": "unread.csv"}, series=[feed | {"name": "paid"}]))
        return stored(tmp_path, bar or "funding")

    return fetch


def between(start, end, every):
    return range(-(-int(start) // every) * every, min(int(end), NOW) + 1, every)


def listed(stamps, bar):
    return [[stamp, *each] for stamp, each in zip(stamps, candles("BTC", stamps, bar).tolist(), strict=True)]


@pytest.mark.parametrize("is_inverse", [False, True])
def test_kucoins_contracts_are_stored_as_coins(fetch, is_inverse):
    def rows(query):
        return listed(between(query["from"], query["to"], HOUR), HOUR)

    terms = {"linear": False, "inverse": True, "contractSize": 100} if is_inverse else {}
    found = fetch("kucoin", rows, lambda rows: {"code": "200000", "data": rows}, "2024-04-15", "1h", **terms)
    *_, close, contracts = candles("BTC", range(ms("2024-04-15"), NOW - HOUR, HOUR), HOUR).T
    np.testing.assert_allclose(found["volume"], contracts * 100 / close if is_inverse else contracts / 100)


@pytest.mark.parametrize("first", ["2022-05-01", "2022-09-01", "2023-01-01", "2024-04-10"])
def test_bitgets_first_days_are_found_although_a_page_covers_only_ninety(fetch, first):
    def rows(query):
        return listed(between(max(int(query["startTime"]), ms(first)), query["endTime"], DAY), DAY)

    found = fetch("bitget", rows, lambda rows: {"code": "00000", "data": rows}, "2022-01-01", "1d")
    assert found["time"].to_list() == list(range(ms(first), NOW - DAY, DAY))


@pytest.mark.parametrize("faults", [[], [None, "empty"], [None, 429]], ids=str)
def test_bitgets_funding_is_paged_back_to_the_start(fetch, faults):
    def rows(query):
        size, number = int(query["pageSize"]), int(query.get("pageNo", 1))
        stamps = between(0, NOW, 8 * HOUR)[::-1][size * (number - 1) : size * number]
        return [
            {"symbol": "BTCUSDT", "fundingTime": each, "fundingRate": funding_rate(each)} for each in stamps
        ]

    found = fetch("bitget", rows, lambda rows: {"code": "00000", "data": rows}, "2024-01-01", faults=faults)
    stamps = range(ms("2024-01-01"), NOW, 8 * HOUR)
    assert found.drop("symbol").rows() == [(each, funding_rate(each)) for each in stamps]


def deribit(fetch, every):
    def rows(query):
        stamps = between(query["start_timestamp"], query["end_timestamp"], every)
        return [{"timestamp": each, "interest_8h": 8e-5, "interest_1h": 1e-5} for each in stamps]

    return fetch("deribit", rows, lambda rows: {"result": rows}, "2024-04-15")


def test_each_of_deribits_hours_pays_the_rate_for_an_hour(fetch):
    assert deribit(fetch, HOUR)["funding"].to_list() == [1e-5] * 13


def test_quotes_of_a_funding_rate_are_not_taken_for_payments(fetch):
    """Paradex lists its rate for eight hours every five seconds."""
    with pytest.raises(fxsim.FeedError, match="quotes and not payments"):
        deribit(fetch, MINUTE)


def test_a_length_that_ccxt_cannot_read_does_not_hide_the_others(fetch):
    """Phemex has one named 1Y."""
    with pytest.raises(fxsim.ConfigError, match="has bars of 1min, 3min"):
        fetch("phemex", None, None, "2024-04-15", "10min")
