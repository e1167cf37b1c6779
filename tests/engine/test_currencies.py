import pandas as pd
import pytest
from support import bars, buy, near, script, trades

import fxsim


def test_a_yen_profit_is_converted_at_the_latest_rate():
    result = fxsim.backtest({"USDJPY": bars(150, (150, 151))}, script(buy(100_000)), currency="USD")
    assert result.summary["net_pnl"] == near(662.25, 0.005)


def test_a_foreign_contract_is_paid_for_with_its_multiplier():
    data = [
        {"path": bars(4_000, (4_000, 4_010)), "symbol": "STOXX"},
        {"path": bars(1.25, 1.25), "symbol": "EURUSD", "tradable": False},
    ]
    contract = {"STOXX": {"currency": "EUR", "multiplier": 10}}
    result = fxsim.backtest(data, script(buy(2)), market="fx", instruments=contract)
    assert result.summary["net_pnl"] == near(2 * 10 * 10 * 1.25)


def test_a_cross_is_converted_through_a_pair_that_is_not_traded():
    data = [
        {"path": bars(0.85, (0.85, 0.855)), "symbol": "EURGBP"},
        {"path": bars(1.25, 1.25), "symbol": "GBPUSD", "tradable": False},
    ]
    assert fxsim.backtest(data, script(buy(100_000)), market="fx").summary["net_pnl"] == near(625)


def test_conversion_can_take_two_pairs():
    data = {"EURJPY": bars(160, (160, 162)), "EURUSD": bars(1.1, (1.1, 1.08))}
    result = fxsim.backtest(data, script(0.55, symbols=["EURJPY"]), market="fx")
    assert trades(result) == [(500_000, 160)]
    assert result.summary["net_pnl"] == near(1_000_000 / 162 * 1.08)


def test_a_profit_is_converted_when_it_is_taken():
    result = fxsim.backtest({"USDJPY": bars(150, 150, 151, 100)}, script(buy(100_000), buy(-100_000)))
    assert result.equity["equity"][-1] - 1e6 == near(100_000 / 151)


def test_a_foreign_stock_is_sized_in_the_accounts_currency():
    data = [
        {"path": bars(50, 50), "symbol": "A", "market": "us_equity"},
        {"path": bars(1.25, 1.25), "symbol": "EURUSD", "market": "fx", "tradable": False},
    ]
    assert trades(fxsim.backtest(data, script(1.0), currency="EUR", cash=1_000)) == [(25, 50)]


def test_a_missing_route_is_an_error():
    with pytest.raises(fxsim.ConfigError, match="nothing in the data converts that to USD"):
        fxsim.backtest({"EURGBP": bars(0.85, 0.85)}, script(), currency="USD")


def test_a_rate_that_is_not_known_yet_is_an_error():
    data = {"EURGBP": bars(0.85, 0.85, 0.85, 0.85), "GBPUSD": bars(1.25, 1.25, start="2024-01-10")}
    sleeve = script(1.0, symbols=["EURGBP"])
    with pytest.raises(fxsim.DataError, match="no rate from GBP to USD is known yet"):
        fxsim.backtest(data, sleeve, market="fx")
    assert fxsim.backtest(data, sleeve, market="fx", start="2024-01-10").summary["fills"] == 1


@pytest.mark.parametrize(
    ("symbol", "currency", "note"), [("EURGBP", "GBP", "account is in GBP"), ("BTCUSDT", "USD", "USDT")]
)
def test_an_assumed_currency_is_stated(symbol, currency, note):
    summary = fxsim.backtest({symbol: bars(1, 1)}, script()).summary
    assert summary["currency"] == currency
    assert any(note in each for each in summary["assumptions"])


def test_quotes_pay_their_own_spread_and_are_marked_at_mid():
    times = pd.date_range("2024-01-08 10:00", periods=3, freq="137ms")
    ticks = pd.DataFrame({"time": times, "bid": [1.0, 1.0999, 1.1998], "ask": [1.0, 1.1001, 1.2002]})
    result = fxsim.backtest({"EURUSD": ticks}, script(buy(10_000), buy(-10_000)))
    assert trades(result) == [(10_000, 1.1), (-10_000, 1.2)]
    assert result.equity["equity"][1] == near(1e6 - 1)
    assert result.summary["costs"] == {"spread": near(3)}
    assert result.summary["net_pnl"] == near(10_000 * (1.1998 - 1.1001))


def test_a_free_hedge_and_a_stale_rate_are_stated():
    data = [
        {"path": bars(*[50] * 6), "symbol": "A", "market": "us_equity"},
        {"path": bars(1.25, 1.25), "symbol": "EURUSD", "market": "fx", "tradable": False},
    ]
    notes = " ".join(
        fxsim.backtest(data, script(1.0), currency="EUR", instruments={"A": {"hedged": True}}).summary[
            "assumptions"
        ]
    )
    assert "A: hedged by borrowing" in notes
    assert "EURUSD is stale" in notes
