"""Yahoo restates its past at each split. The store does not."""

import numpy as np
import pytest
from mock_services.books import book, stocks, stored
from mock_services.server import DAY, HOUR, candles, ms

import fxsim

HOLD = {"use": "buy_hold"}


def test_prices_are_stored_as_traded_whenever_they_are_fetched(yahoo, tmp_path):
    yahoo.splits["AAA"] = {"2024-02-01": 3.0, "2024-04-15": 0.1, "2024-04-18": 7.0}
    yahoo.dividends["AAA"] = {"2024-01-17": 0.9, "2024-04-16": 2.0}
    for now in ("2024-01-20", "2024-04-15T16:00", "2024-04-17", "2024-05-01"):  # the second is on an ex-date
        yahoo.time = ms(now)
        fxsim.fetch(book(tmp_path / "often", stocks(yahoo, symbols=["AAA"])))
    fxsim.fetch(book(tmp_path / "once", stocks(yahoo, symbols=["AAA"])))
    for folder in (tmp_path / "often", tmp_path / "once"):
        rows = stored(folder)
        traded = yahoo.as_traded("AAA", yahoo.sessions()[0])
        np.testing.assert_allclose(rows.select("open", "high", "low", "close", "volume"), traded, rtol=1e-4)
        assert stored(folder, "splits")["splits"].to_list() == [0, 3, 0.1, 7]
        assert stored(folder, "dividends")["dividends"].to_list() == pytest.approx([0, 0.9, 2.0])


def test_the_holder_gets_the_shares_and_the_payments(yahoo, tmp_path):
    yahoo.splits["AAA"], yahoo.dividends["AAA"] = {"2024-02-01": 4.0}, {"2024-01-17": 1.0, "2024-03-01": 0.5}
    config = book(tmp_path, stocks(yahoo, symbols=["AAA"]), sleeve=HOLD, account={"cash": 1000})
    fxsim.fetch(config)
    bought, last = candles("AAA", [ms("2024-01-03"), ms("2024-04-12")], DAY)[[0, 1], [0, 3]]
    shares = 1000 / bought
    expected = shares * (last + 1.0 + 4 * 0.5)
    assert fxsim.run(config).summary["final_equity"] == pytest.approx(expected, rel=1e-6)


def test_a_dividend_that_is_listed_late_is_stored_on_its_date(yahoo, tmp_path):
    fxsim.fetch(config := book(tmp_path, stocks(yahoo, symbols=["AAA"])))
    yahoo.dividends["AAA"] = {"2024-04-10": 0.25}
    yahoo.time += DAY
    fxsim.fetch(config)
    assert stored(tmp_path, "dividends").row(-1) == (ms("2024-04-10"), "AAA", 0.25)


def test_a_split_that_is_applied_but_not_yet_listed_is_refused(yahoo, tmp_path):
    fxsim.fetch(config := book(tmp_path, stocks(yahoo)))
    yahoo.splits["AAA"], yahoo.lists_splits = {"2024-04-16": 2.0}, False
    yahoo.time += 2 * DAY
    with pytest.raises(fxsim.FeedError, match=r"now gives AAA a close of .* at 2024-04-12.*try again later"):
        fxsim.fetch(config)
    yahoo.lists_splits = True
    assert [row["added"] for row in fxsim.fetch(config)] == [2, 0]
    assert stored(tmp_path, "splits").filter(symbol="AAA")["splits"].to_list() == [0, 2]


def test_a_day_is_taken_half_an_hour_after_its_close(yahoo, tmp_path):
    for now, last in (("20:29", 12), ("20:30", 15)):
        yahoo.time = ms(f"2024-04-15T{now}")
        assert fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["AAA"])))[0]["last"].day == last


def test_the_listing_gives_the_market_and_currency_or_they_are_asked_for(yahoo, tmp_path):
    yahoo.listings |= {"CCC": ("LSE", "GBp"), "DDD": ("???", "USD")}
    with pytest.raises(fxsim.ConfigError, match=r"AAA \(us_equity\), CCC \(XLON\) differ in their market"):
        fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["AAA", "CCC"])))
    with pytest.raises(fxsim.ConfigError, match=r"which market DDD trades\. Set `market`"):
        fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["DDD"])))
    fxsim.fetch(config := book(tmp_path, stocks(yahoo, symbols=["CCC"])))
    assert (config.source(0).market, config.source(0).currency) == ("XLON", "GBp")


def test_a_daily_job_fetches_goes_on_through_actions_and_knows_when_it_is_stale(yahoo, tmp_path, monkeypatch):
    config = book(tmp_path, stocks(yahoo, symbols=["AAA"]), sleeve=HOLD, account={"cash": 1000})
    monkeypatch.setattr("fxsim.papertrade.run.time_ns", lambda: yahoo.now() * 10**6)

    def job(now):
        yahoo.time = ms(now)
        return fxsim.paper(config, out=tmp_path / "out", daily=True).summary

    assert job("2024-04-15T16:00")["paper"]["stale"] == []
    yahoo.splits["AAA"], yahoo.dividends["AAA"] = {"2024-04-16": 4.0}, {"2024-04-10": 0.25}  # listed late
    assert [each["symbol"] for each in job("2024-04-16T20:10")["paper"]["stale"]] == ["AAA"]
    summary = job("2024-04-16T21:00")
    assert summary["paper"]["stale"] == []
    bought, last = candles("AAA", [ms("2024-01-03"), ms("2024-04-16")], DAY)[[0, 1], [0, 3]]
    assert summary["final_equity"] == pytest.approx(1000 / bought * (last + 0.25), rel=1e-5)


def test_prices_that_change_from_pence_to_pounds_are_refused(yahoo, tmp_path):
    yahoo.listings["AAA"], yahoo.splits["AAA"] = ("LSE", "GBp"), {"2024-03-01": 100.0}
    fxsim.fetch(book(tmp_path / "listed", stocks(yahoo, symbols=["AAA"])))
    usual = yahoo.as_traded
    yahoo.as_traded = lambda symbol, days: (
        usual(symbol, days) / np.where(days < ms("2024-02-01"), 100, 1)[:, None]
    )
    with pytest.raises(
        fxsim.FeedError, match="100 times over on 2024-02-01, as when Yahoo mixes GBp with GBP"
    ):
        fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["AAA"])))
    assert fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["AAA"], since="2024-04-08")))[0]["rows"] == 6


def test_a_dividend_in_another_currency_is_refused(yahoo, tmp_path):
    yahoo.dividends["AAA"], yahoo.paid_in = {"2024-01-17": 7.8}, "HKD"
    with pytest.raises(fxsim.FeedError, match="dividend of 2024-01-17 is in HKD, and its prices are in USD"):
        fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["AAA"])))


def test_a_day_is_not_taken_before_yahoo_ends_it_whatever_the_market(yahoo, tmp_path):
    yahoo.listings["GC=F"], yahoo.day_ends = ("CMX", "USD"), 9.5 * HOUR
    for now, last in (("22:59", 12), ("23:00", 15)):
        yahoo.time = ms(f"2024-04-15T{now}")
        assert (
            fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["GC=F"], market="fx")))[0]["last"].day == last
        )


def test_a_currencys_day_is_known_at_midnight_in_london(yahoo, tmp_path):
    yahoo.listings["EURUSD=X"] = ("CCY", "USD")
    with pytest.raises(fxsim.ConfigError, match=r"known early\. Leave out `market`"):
        fxsim.fetch(book(tmp_path, stocks(yahoo, symbols=["EURUSD=X"], market="fx")))
    fxsim.fetch(config := book(tmp_path, stocks(yahoo, symbols=["EURUSD=X"])))
    closes = fxsim.run(config).equity["time"].dt.convert_time_zone("Europe/London")
    assert len(closes) > 20 and set(closes.dt.hour()) == {0}


def test_a_buyer_at_the_open_of_an_ex_date_gets_neither_the_shares_nor_the_payment(yahoo, tmp_path):
    yahoo.splits["AAA"], yahoo.dividends["AAA"] = {"2024-01-03": 4.0}, {"2024-01-03": 1.0}
    config = book(tmp_path, stocks(yahoo, symbols=["AAA"]), sleeve=HOLD, account={"cash": 1000})
    fxsim.fetch(config)
    bought, last = candles("AAA", [ms("2024-01-03"), ms("2024-04-12")], DAY)[[0, 1], [0, 3]]
    assert fxsim.run(config).summary["final_equity"] == pytest.approx(1000 / bought * last, rel=1e-6)
