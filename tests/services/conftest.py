import pytest

pytest.importorskip("ccxt", reason="the feeds extra is not installed")

from mock_services import books, guard, oanda
from mock_services.binance import Binance
from mock_services.server import ms
from mock_services.yahoo import Yahoo

from fxsim.feeds.services import yahoo as yahoo_feed


@pytest.fixture(autouse=True)
def refused(monkeypatch):
    books.hurry(monkeypatch.setattr)
    with guard.only_stand_ins() as refused:
        yield refused
    assert refused == [], "something tried to reach another host"


@pytest.fixture
def binance():
    with Binance(ms("2024-04-15T12:30")) as server:
        yield server


@pytest.fixture
def broker(refused, monkeypatch):
    monkeypatch.setenv("OANDA_TOKEN", oanda.TOKEN)
    with oanda.Oanda(ms("2024-04-15T12:30")) as server:
        yield server


@pytest.fixture
def yahoo(monkeypatch):
    with Yahoo(ms("2024-04-15T16:00")) as server:
        monkeypatch.setattr(yahoo_feed.Yahoo, "now", lambda self: server.now() * 10**6)
        yield server
