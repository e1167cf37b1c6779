"""The ways in which exchanges page, their funding, and their clocks."""

from contextlib import closing
from unittest import mock

import numpy as np
import pytest
from mock_services.binance import funding_rate
from mock_services.books import book, coins, stored
from mock_services.exchanges import Kraken, Okx
from mock_services.server import DAY, HOUR, MINUTE, SECOND, candles, ms

import fxsim
from fxsim.feeds.services.exchanges import Ccxt

BITCOIN, PERPETUAL = ["BTC/USDT"], "BTC/USDT:USDT"


def hours(first, end="2024-04-15T12:00"):
    return list(range(ms(first), ms(end), HOUR))


def with_funding(binance, folder, since="2024-01-01"):
    feed = {"feed": "ccxt:binance", "url": binance.url, "symbols": [PERPETUAL], "since": since}
    tables = {"series": [feed | {"name": "paid"}], "instruments": {PERPETUAL: {"funding": "paid"}}}
    return book(folder, feed | {"bar": "1h"}, sleeve={"use": "buy_hold"}, **tables)


@pytest.mark.parametrize("sound_pages", [0, 1, 2, 4, 9, 100])
@pytest.mark.parametrize("fault", ["empty", "shuffle"])
def test_okxs_windows_without_candles_are_stepped_over(tmp_path, caplog, sound_pages, fault):
    with Okx(ms("2024-04-15T12:30"), listed=ms("2024-02-01")) as okx:
        okx.holes["BTCUSDT"] = ms("2024-02-20"), ms("2024-03-31T23:00")
        okx.faults += [None] * sound_pages + [fault]
        fxsim.fetch(book(tmp_path, coins(okx, feed="ccxt:okx", symbols=BITCOIN)))
    assert stored(tmp_path)["time"].to_list() == hours("2024-02-01", "2024-02-20") + hours("2024-04-01")
    assert "nothing for BTC/USDT between 2024-01-01 00:00:00 UTC and 2024-02-01" in caplog.text
    assert "between 2024-02-19 23:00:00 UTC and 2024-04-01" in caplog.text


def test_a_first_page_that_is_wrongly_empty_twice_loses_nothing(binance, tmp_path):
    binance.faults += ["empty", None, "empty"]
    fxsim.fetch(book(tmp_path, coins(binance, symbols=BITCOIN)))
    assert stored(tmp_path)["time"].to_list() == hours("2024-01-01")


def test_candles_that_kraken_no_longer_has_are_remarked_on(tmp_path, caplog):
    with Kraken(ms("2024-04-15T12:30")) as kraken:
        config = book(tmp_path, coins(kraken, feed="ccxt:kraken", symbols=BITCOIN, since="2024-04-15"))
        fxsim.fetch(config)
        assert caplog.text == ""
        kraken.time += 32 * DAY
        fxsim.fetch(config)
    assert stored(tmp_path)["time"].to_list() == hours("2024-04-15") + hours("2024-04-17T13", "2024-05-17T12")
    assert "between 2024-04-15 11:00:00 UTC and 2024-04-17 13:00:00 UTC" in caplog.text


def test_a_coin_whose_name_does_not_show_its_currency_is_given_the_exchanges(binance, tmp_path):
    binance.listed["ODDUSDT"], binance.quote = 0, "EUR"
    fxsim.fetch(book(tmp_path, coins(binance, symbols=["BTC/EUR", "ODD/EUR"], since="1d")))
    for symbols, currency in ((["BTC/EUR"], None), (["BTC/EUR", "ODD/EUR"], "EUR")):
        assert book(tmp_path, coins(binance, symbols=symbols, since="1d")).source(0).currency == currency


def test_empty_answers_are_an_error_and_not_the_end_of_the_data(binance, tmp_path):
    config = book(tmp_path, coins(binance, symbols=BITCOIN, since="2024-04-15"))
    fxsim.fetch(config)
    binance.time += DAY
    binance.faults += ["empty"] * 100
    with pytest.raises(fxsim.Unavailable, match="BTC/USDT: its answers were empty"):
        fxsim.fetch(config)


def test_a_candle_is_closed_by_the_exchanges_clock_and_a_moment_after(binance, tmp_path):
    """This machine's clock is years ahead of the stand-in's."""
    config = book(tmp_path, coins(binance, symbols=BITCOIN, since="2024-04-15"))
    binance.holes["BTCUSDT"] = ms("2024-04-15T13:00"), ms("2024-04-16")  # so no later candle shows it
    for now, last in ((-1, "11"), (14 * SECOND, "11"), (15 * SECOND, "12")):
        binance.time = ms("2024-04-15T13:00") + now
        assert f"{fxsim.fetch(config)[0]['last']:%H}" == last


def test_an_answer_from_before_the_close_does_not_become_the_bar(binance, tmp_path):
    """As from a cache: its last candle is the forming one, although the exchange's clock has gone on."""
    config = book(tmp_path, coins(binance, symbols=BITCOIN, since="2024-04-15"))
    cached = binance.rows("BTCUSDT", HOUR, np.array(hours("2024-04-15", "2024-04-15T13:00")))
    binance.time = ms("2024-04-15T13:00") + 3 * SECOND
    with mock.patch.object(binance, "rows", return_value=cached):
        fxsim.fetch(config)
    fxsim.fetch(config)
    expected = candles("BTCUSDT", hours("2024-04-15", "2024-04-15T13:00"), HOUR)
    np.testing.assert_array_equal(stored(tmp_path).drop("time", "symbol"), expected)


def test_an_exchange_is_reached_through_the_users_proxy(binance):
    for url, is_trusted in ((None, True), (binance.url, False)):
        with closing(Ccxt("binance", url)) as service:
            assert service._exchange.session.trust_env == service._exchange.aiohttp_trust_env == is_trusted


def test_daily_candles_end_at_midnight(binance, tmp_path):
    config = book(tmp_path, coins(binance, bar="1d"), sleeve={"use": "buy_hold"})
    fxsim.fetch(config)
    assert stored(tmp_path)["time"].to_list() == 2 * list(range(ms("2024-01-01"), ms("2024-04-15"), DAY))
    fill = fxsim.run(config).fills.row(0, named=True)
    assert f"{fill['time']:%F %H}" == "2024-01-02 00"
    assert fill["price"] == candles("BTCUSDT", [ms("2024-01-02")], DAY)[0, 0]


@pytest.mark.parametrize(("every", "newest_first"), [(8, False), (1, False), (1, True)])
def test_all_funding_is_stored(binance, tmp_path, every, newest_first):
    binance.funding_every, binance.newest_first = every * HOUR, newest_first
    binance.faults += [None, "empty", 429]
    for _ in range(2):
        fxsim.fetch(with_funding(binance, tmp_path, "2024-03-01"))
    stamps = range(ms("2024-03-01") + 3, binance.time, every * HOUR)
    assert stored(tmp_path, "funding").drop("symbol").rows() == [
        (each, funding_rate(each)) for each in stamps
    ]


def test_a_holder_pays_the_stored_funding(binance, tmp_path):
    config = with_funding(binance, tmp_path, "2024-04-14T12:00:00")
    fxsim.fetch(config)
    result = fxsim.run(config)
    stamps = [ms("2024-04-14T16:00"), ms("2024-04-15"), ms("2024-04-15T08:00")]
    prices, quantity = candles("BTCUSDT", stamps, HOUR)[:, 0], result.fills["quantity"][0]
    owed = sum(quantity * price * funding_rate(stamp) for stamp, price in zip(stamps, prices, strict=True))
    assert result.flows["amount"].sum() == pytest.approx(-owed)


def test_a_run_says_when_its_funding_begins_late(binance, tmp_path):
    """OKX keeps three months of it, and years of bars."""
    for since, is_said in (("2024-04-01", False), ("2024-04-10", True)):
        config, changes = with_funding(binance, tmp_path, "2024-04-01"), {"series.0.since": since}
        fxsim.fetch(config, changes)
        notes = " ".join(fxsim.run(config, changes).summary["assumptions"])
        assert ("before which no funding is paid" in notes) == is_said


def test_a_bar_is_not_stored_before_the_funding_at_its_close(binance, tmp_path):
    config = with_funding(binance, tmp_path, "2024-04-14")
    binance.time, binance.funding_delay = ms("2024-04-15T16:01"), 2 * MINUTE
    assert f"{fxsim.fetch(config)[0]['last']:%H}" == "14"
    binance.time += 2 * MINUTE
    assert [f"{row['last']:%H}" for row in fxsim.fetch(config)] == ["15", "16"]


def test_a_length_as_since_counts_back_from_the_first_fetch(binance, tmp_path):
    fxsim.fetch(book(tmp_path, coins(binance, symbols=BITCOIN, since="2d")))
    binance.time += DAY
    fxsim.fetch(book(tmp_path, coins(binance, since="2d")))
    assert stored(tmp_path)["time"].to_list() == 2 * hours("2024-04-13T13:00", "2024-04-16T12:00")


def test_a_config_reads_only_its_own_symbols_and_since(binance, tmp_path):
    own = coins(binance, symbols=["ETH/USDT"], since="2024-04-10")
    fxsim.fetch(book(tmp_path / "alone", own))
    for keys in ({"since": "2024-04-01"}, {"since": "2024-04-10"}):
        fxsim.fetch(book(tmp_path, coins(binance, **keys)))
    assert fxsim.run(book(tmp_path, own)).fills.equals(fxsim.run(book(tmp_path / "alone", own)).fills)
