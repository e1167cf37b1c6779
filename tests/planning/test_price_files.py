"""Runs on prices in minor units, prices below zero and several sources, and on the files that once went wrong."""

import json

import pytest
from support import bars, buy, closes, near, rows, script

import fxsim


def hundred_shares(*prices, **settings):
    return fxsim.backtest({"A": bars(*prices)}, script(buy(100)), market="us_equity", cash=1e5, **settings)


def in_units(unit, account, **settings):
    data = [{"path": bars(400, 400, 440), "symbol": "A", "market": "XLON", "currency": unit}]
    return fxsim.backtest(data, script(buy(100)), cash=1e5, currency=account, **settings).summary


@pytest.mark.parametrize(
    ("unit", "account", "gain"),
    [
        *((unit, "GBP", 40) for unit in ("GBp", "GBX", "GBx", "gbx")),
        *((unit, "GBP", 4000) for unit in ("GBP", "gbp")),
        ("ZAc", "ZAR", 40),
        ("ZAr", "ZAR", 40),
        ("ILA", "ILS", 40),
        ("USX", "USD", 40),
        ("BWp", "BWP", 40),
        ("KWF", "KWD", 4),
        ("GBp", "GBX", 4000),
        ("GBp", None, 40),
    ],
)
def test_prices_in_a_minor_unit_are_valued_in_the_accounts(unit, account, gain):
    assert in_units(unit, account)["final_equity"] == near(1e5 + gain)


def test_pence_are_converted_through_the_pound_and_pay_dividends_in_pence():
    data = [
        {"path": bars(400, 400, 440), "symbol": "A", "market": "XLON"},
        {"path": closes("2024-01-05", GBPUSD=[1.25] * 4), "market": "fx", "tradable": False},
    ]
    settings = {
        "instruments": {"A": {"currency": "GBp", "dividends": "paid"}},
        "series": {"paid": rows(["2024-01-10"], dividend=[8.0])},
    }
    result = fxsim.backtest(data, script(buy(100)), cash=1e5, currency="USD", **settings)
    assert result.summary["final_equity"] == near(1e5 + (40 + 8) * 1.25)


def test_a_future_may_pass_through_zero_and_is_not_watched_for_splits():
    prices = (20, 20, 10, 0, -10, 5, 15)
    with pytest.raises(fxsim.DataError, match=r"`multiplier` under \[instruments.A\]"):
        hundred_shares(*prices)
    result = hundred_shares(*prices, instruments={"A": {"multiplier": 10}})
    assert result.equity["equity"].to_list() == [1e5 + 1000 * (price - 20) for price in prices]


def test_assumptions_come_before_findings_with_one_line_a_kind(tmp_path):
    for name in "AB":
        (tmp_path / f"{name}.csv").write_text(
            f"date,close,of {name}\n2024-01-08,5,x\n2024-01-09,,x\n2024-01-10,6,x\n2024-01-11,6,x\n"
        )
    data = [{"path": tmp_path / f"{name}.csv", "market": "XNYS"} for name in "BA"]
    assert fxsim.backtest(data, fxsim.BuyHold()).summary["assumptions"][-3:] == [
        "The data has no opens, so orders fill at the next close.",
        "A.csv, B.csv: 2 rows without a close: left out.",
        "A.csv, B.csv: columns not used: of A, of B.",
    ]


def test_two_sources_are_told_what_they_must_state():
    data = [{"path": closes(freq="h", close=[5, 5, 6])} for _ in "AB"]
    for key, values in (("market", ["fx"] * 2), ("timezone", ["UTC"] * 2), ("symbol", "AB")):
        with pytest.raises(fxsim.ConfigError, match=f"`{key}`"):
            fxsim.backtest(data, fxsim.BuyHold())
        data = [each | {key: value} for each, value in zip(data, values, strict=True)]
    assert fxsim.backtest(data, fxsim.BuyHold()).summary["total_return"] == near(0.2)


def test_a_rate_is_asked_for_its_unit_until_it_is_plausible():
    def interest(**unit):
        series = {"bills": {"path": rows(["2024-01-02"], value=[5.0]), **unit}}
        return hundred_shares(1, 1, 1, series=series, cash_rate="bills").summary["final_equity"]

    for unit in ({}, {"unit": "fraction"}):
        with pytest.raises(fxsim.ConfigError, match=r'`unit`,? "percent"'):
            interest(**unit)
    assert interest(unit="percent") == near(hundred_shares(1, 1, 1, cash_rate=0.05).summary["final_equity"])


@pytest.fixture
def faults(shared, monkeypatch):
    if not (folder := shared / "faults" / "files").is_dir():
        pytest.skip("../shared/faults is absent")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.chdir(folder)


@pytest.mark.parametrize(
    ("name", "equity"),
    [("pence", 100_040), ("akshare", 9_500), ("weekend", 11_000), ("coingecko_midnight", 10_000 * 170 / 140)],
)
def test_shared_configs_end_with_the_right_equity(faults, name, equity):
    assert fxsim.run(f"{name}.toml").summary["final_equity"] == near(equity)


@pytest.mark.parametrize(
    ("arguments", "count", "first_and_last", "last_known"),
    [
        ("20240304_trade.zip", 12, (100.01, 100.12), "03-04T14:42"),
        ("BTC_USDT-1h.json", 8, (60_010, 60_080), "03-04T08:00"),
        ("barchart_daily.csv", 10, (0.661, 0.67), "01-19T21:00"),
        ("cdd_rounded_unix.csv", 6, (59_600, 60_100), "03-16T00:00"),
        ("coingecko.csv", 13, (100.5, 112.5), "03-13T00:00"),
        ("databento_venues.csv --where publisher_id=40", 5, (50.4, 54.4), "03-09T00:00"),
        ("empty_adj.csv", 6, (501, 506), "03-04T16:00"),
        ("halted_zero_open.csv", 4, (50_200, 52_300), "03-08T21:00"),
        ("negative_future.csv --multiplier 1000", 8, (20, 16), "03-13T20:00"),
        ("netease_gbk.csv --encoding gbk", 5, (10, 11), "03-08T21:00"),
        ("nse_series.csv --where Series=EQ", 5, (500, 504), "03-08T21:00"),
        ("trades_amount.csv", 6, (60_000, 60_005), "03-04T00:00"),
    ],
)
def test_shared_files_give_the_right_bars(
    faults, fxsim_command, arguments, count, first_and_last, last_known
):
    found = json.loads(fxsim_command("data", *arguments.split(), "--json").stdout)
    (ends,) = found["symbols"].values()
    assert (found["bars"], ends["last_known"][5:16]) == (count, last_known)
    assert (ends["first_close"], ends["last_close"]) == first_and_last
    assert ("volume" in found["columns"]) != ("total_volume" in found["unused"])  # CoinGecko's is in dollars


def test_the_shared_half_day_ends_at_one(faults):
    settings = {"market": "us_equity", "timezone": "America/New_York", "resample": "1d"}
    result = fxsim.backtest([{"path": "half_day.csv", **settings}], fxsim.BuyHold(), fill="same_close")
    assert (f"{result.equity['time'][1]:%d %R}", result.equity["equity"].n_unique()) == ("29 18:00", 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("small_split.toml", "leave out `splits`"),
        ("raw_split.csv --sleeve buy_hold", "2024-03-11, which looks like a split of 5 for 1"),
        ("carry_columns.csv --sleeve buy_hold", "NEAR_MONTH, TRADE_MONTH"),
        ("databento_venues.csv --sleeve buy_hold", "--where publisher_id=40"),
        ("nse_series.csv --sleeve buy_hold", "--where Series=EQ"),
    ],
)
def test_shared_files_that_are_unclear_stop_a_run(faults, fxsim_command, arguments, words):
    result = fxsim_command("backtest", *arguments.split())
    assert (result.exit_code, words in result.stderr) == (2, True)
