"""Data that a run would turn into a wrong number stops it, and the error's advice works."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import closes, random_bars, rows

import fxsim
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.inspect.describe import describe_prices
from fxsim.feeds.prices.source import open_prices

RESEARCH = Path(__file__).parents[3] / "shared" / "data" / "research"
real = pytest.mark.skipif(not RESEARCH.is_dir(), reason="the real data is not here")
TRUE = random_bars(1, 40, start="2024-07-08", step=0.004)
EX_DATE = TRUE.index[20]


def stocks(prices, sleeve, **settings):
    prices = {"A": prices} if isinstance(prices, pd.DataFrame) and "close" in prices else prices
    return fxsim.backtest(prices, sleeve, **{"market": "us_equity", **settings})


def unadjusted(ratio, columns=TRUE.columns):
    raw = TRUE.copy()
    raw.loc[EX_DATE:, ["open", "high", "low", "close"]] /= ratio
    raw["volume"] = np.where(raw.index >= EX_DATE, 5000 * ratio, 5000)
    return raw[columns]


def gain(prices, ratio=None, **settings):
    if ratio:
        settings |= {"series": {"s": rows([EX_DATE], split=[ratio])}, "instruments": {"A": {"splits": "s"}}}
    return stocks(prices, fxsim.BuyHold(), **settings).summary["total_return"]


@pytest.mark.parametrize("columns", [TRUE.columns, ["close"]])
@pytest.mark.parametrize(
    ("ratio", "words"), [(1.5, "3 for 2"), (2, "2 for 1"), (4, "4 for 1"), (0.1, "1 for 10")]
)
def test_a_raw_split_is_refused_until_it_is_listed_or_denied(columns, ratio, words):
    raw = unadjusted(ratio, columns)
    for settings in ({}, {"market": None}, {"resample": "1w"}, {"adjusted": False}):
        with pytest.raises(
            fxsim.DataError, match=f"on 2024-08-05, .* split of {words}.*`splits`.*adjusted = true"
        ):
            gain(raw, **settings)
    assert describe_prices(open_prices(DataSpec(path=raw)))["possible_splits"]["count"] == 1
    assert gain(raw, ratio) == pytest.approx(gain(TRUE[columns]))
    assert 1 + gain(raw, adjusted=True) == pytest.approx((1 + gain(TRUE[columns])) / ratio)


def test_a_split_that_the_run_never_meets_does_not_stop_it():
    assert gain(unadjusted(4), end="2024-08-02") == gain(TRUE, end="2024-08-02")
    both = pd.DataFrame({"A": TRUE["close"], "B": unadjusted(4)["close"]})
    assert stocks(both, fxsim.BuyHold(symbols=["A"])).summary["total_return"] == gain(TRUE[["close"]])


def test_a_doubling_is_a_split_only_if_volume_falls():
    with pytest.raises(fxsim.DataError, match="1 for 2"):
        gain(unadjusted(0.5))
    assert gain(unadjusted(0.5, ["close"])) > 0.9


def test_a_crash_on_heavy_trading_is_no_split():
    crash = unadjusted(2)
    crash.loc[EX_DATE, "volume"] *= 5
    assert 1 + gain(crash) == pytest.approx((1 + gain(TRUE)) / 2)


@pytest.mark.parametrize("ratio", [2, 1.5, 0.1])
def test_a_split_that_is_given_upside_down_is_refused(ratio):
    with pytest.raises(fxsim.DataError, match=f"so this one is {ratio}\\."):
        gain(unadjusted(ratio), 1 / ratio)


@pytest.mark.parametrize("ratio", [1.03, 1.05, 1.1, 1.25, 4 / 3, 0.8])
def test_a_small_split_that_the_prices_do_not_show_is_refused(ratio):
    with pytest.raises(fxsim.DataError, match="leave out `splits`"):
        gain(TRUE, ratio)
    assert gain(unadjusted(ratio), ratio) == pytest.approx(gain(TRUE))


def test_a_small_split_that_a_rise_hid_is_applied_to_prices_stated_to_be_raw():
    flat = closes(start="2024-07-08", close=[20.0] * 30)
    with pytest.raises(fxsim.DataError, match="adjusted = false"):
        gain(flat, 1.05)
    assert gain(flat, 1.05, adjusted=False) == pytest.approx(0.05)


@pytest.mark.parametrize("market", [None, "crypto"])
def test_a_stock_filled_forward_beside_a_coin_needs_its_own_market(market):
    coin = random_bars(2, 56, start="2024-07-08", freq="D")["close"]
    table = pd.DataFrame({"BTC-USD": coin, "MSTR": TRUE["close"]}).ffill()
    sleeve = fxsim.BuyHold(rebalance="day")
    with pytest.raises(fxsim.DataError, match=r"weekend rows of MSTR .* each market, with its `symbols`"):
        fxsim.backtest(table, sleeve, market=market)
    markets = {"BTC-USD": "crypto", "MSTR": "us_equity"}
    fills = fxsim.backtest(
        [{"path": table, "symbols": [s], "market": m} for s, m in markets.items()], sleeve
    ).fills
    assert set(fills.filter(symbol="MSTR")["time"].dt.weekday()) == {1, 2, 3, 4, 5}


def test_currencies_stamped_hours_after_their_close_must_say_where_their_days_end():
    prices = {"EURUSD": TRUE.tz_localize("America/New_York")}
    settings = {"series": {"x": rows(["2024-07-08"], value=[1.0])}}
    with pytest.raises(fxsim.ConfigError, match="hours after the market's close"):
        fxsim.backtest(prices, fxsim.BuyHold(), market="fx", **settings)
    for open_, close, first in (("00:00", "24:00", "09 04"), ("17:00", "17:00", "08 21")):
        market = {"zone": "America/New_York", "open": open_, "close": close}
        result = fxsim.backtest(prices, fxsim.BuyHold(), market=market, **settings)
        assert f"{result.equity['time'][0]:%d %H}" == first


def test_apples_halving_in_2000_is_no_split():
    path = Path(__file__).parents[2] / "data_samples" / "us_stocks.parquet"
    assert stocks(path, fxsim.BuyHold(symbols=["AAPL"])).fills.height == 1


@real
@pytest.mark.parametrize("name", ["us_stocks_adj_close_1d", "us_etfs_adj_close_1d", "us_ohlcv_adj_1d"])
def test_real_crashes_and_earnings_gaps_run(name):
    assert stocks(RESEARCH / f"{name}.parquet", fxsim.BuyHold()).summary["total_return"] > 0


@real
@pytest.mark.parametrize("name", ["us_etfs_adj_close_1d", "us_ohlcv_adj_1d"])
def test_spy_has_the_sessions_of_xnys_and_runs_the_same_when_filled_forward(name):
    table = pd.read_parquet(RESEARCH / f"{name}.parquet").astype({"Date": "M8[ns]"}).set_index("Date")
    spy = table[["SPY"]] if "SPY" in table else table[table["Symbol"] == "SPY"]
    found = describe_prices(open_prices(DataSpec(path=spy, market="XNYS")))
    assert (found["gaps"]["count"], found["blemishes"], found["bars"]) == (0, {}, len(spy))
    plain, filled = (
        fxsim.backtest(each, fxsim.SmaCross(rebalance="month_end"), market="XNYS")
        for each in (spy, spy.asfreq("D").ffill())
    )
    assert plain.fills.height > 20
    assert all(getattr(plain, name).equals(getattr(filled, name)) for name in ("fills", "equity", "days"))


def test_a_stock_may_triple_in_a_quarter():
    prices = pd.DataFrame({"A": [10.0, 11, 33, 30, 10]}, pd.date_range("2023-01-01", periods=5, freq="QE"))
    assert fxsim.backtest(prices, fxsim.BuyHold(), market="us_equity").fills.height == 1


def test_dates_whose_day_and_month_were_swapped_are_refused():
    prices = pd.DataFrame({"close": np.linspace(10, 20, 500)}, pd.bdate_range("2020-01-06", periods=500))
    swapped = prices.set_axis(
        [each.replace(month=each.day, day=each.month) if each.day <= 12 else each for each in prices.index]
    )
    with pytest.raises(fxsim.DataError, match="day and the month swapped"):
        fxsim.backtest(swapped, "buy_hold")
    monthly = prices.set_axis(pd.date_range("1980-01-01", periods=500, freq="MS"))
    assert fxsim.backtest(monthly, "buy_hold").summary["fills"] == 1


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Tokyo"])
def test_days_that_are_stamped_at_two_exchanges_midnights_are_not_read_as_hours(zone, tmp_path):
    zones = {"A": zone, "B": "America/New_York"}
    frames = {name: TRUE.tz_localize(each).tz_convert("UTC") for name, each in zones.items()}
    table = pd.concat([frame.assign(symbol=name) for name, frame in frames.items()])
    with pytest.raises(fxsim.DataError, match="evenly further apart"):
        fxsim.backtest(table, "buy_hold")
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv", index_label="time")
    with pytest.raises(fxsim.DataError, match=r"stamps at least 1d apart|evenly further apart"):
        fxsim.backtest(tmp_path, "buy_hold")
    data = [
        {"path": frames[name], "symbol": name, "market": market}
        for name, market in (("A", "XETR" if "Berlin" in zone else "XTKS"), ("B", "XNYS"))
    ]
    assert fxsim.backtest(data, "buy_hold").summary["fills"] == 2


HOURS = pd.Series(np.linspace(10, 20, 2400), pd.date_range("2024-01-01", periods=2400, freq="h", tz="UTC"))


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    "columns",
    [
        {"A": HOURS[::4], "B": HOURS},
        {"A": HOURS[::2], "B": HOURS[1::2]},
        {"A": HOURS[1200::24], "B": HOURS},
        {
            "A": HOURS.set_axis(pd.bdate_range("2010-01-04", periods=2400))[::5],
            "B": HOURS.set_axis(pd.bdate_range("2010-01-04", periods=2400)),
        },
    ],
    ids=["two lengths", "two grids", "a later listing", "weeks among days"],
)
def test_a_symbol_with_longer_bars_than_its_table_is_refused(columns, is_wide):
    table = pd.concat(columns, axis=1, sort=True).rename_axis(index="time", columns="symbol")
    table = table if is_wide else table.stack().dropna().rename("close").reset_index()
    with pytest.raises(fxsim.DataError, match=r"the rows of A.* are evenly further apart"):
        fxsim.backtest(table, "buy_hold")
    assert fxsim.backtest(table, "buy_hold", stamp="close").summary["fills"] == 2


def test_a_symbol_that_seldom_trades_has_no_longer_bars():
    table = pd.DataFrame(
        {"A": HOURS.iloc[np.cumsum(np.random.default_rng(0).integers(2, 40, 60))], "B": HOURS}
    )
    assert fxsim.backtest(table, "buy_hold").summary["fills"] == 2


def half_hours():
    times = pd.date_range("2024-01-08", periods=48 * 60, freq="30min", name="time")
    times = times[times.indexer_between_time("09:30", "15:30")]
    return pd.DataFrame({"close": 100 + np.random.default_rng(0).normal(0, 0.1, len(times)).cumsum()}, times)


@pytest.mark.parametrize("shape", ["one", "newest first", "long", "wide"])
def test_a_clock_that_has_lost_its_pm_is_refused(shape):
    bars = half_hours()
    bars.index = pd.to_datetime(bars.index.strftime("%Y-%m-%d %I:%M")).rename("time")
    table = {
        "one": bars,
        "newest first": bars[::-1],
        "long": pd.concat([bars.assign(symbol="A"), (2 * bars).assign(symbol="B")]),
        "wide": bars.set_axis(["A"], axis=1).assign(B=5.0),
    }[shape]
    with pytest.raises(fxsim.DataError, match="join up better as the rows stand"):
        fxsim.backtest(table, "buy_hold")
    assert fxsim.backtest(table.sort_index(), "buy_hold").summary["fills"] > 0


def test_true_stamps_may_come_in_any_order():
    bars = half_hours()
    as_text = np.argsort(bars.index.strftime("%Y-%m-%d ") + bars.index.hour.astype(str), kind="stable")
    expected = fxsim.backtest(bars, "buy_hold").summary["final_equity"]
    for table in bars.iloc[as_text], bars.sort_values("close"), bars.sample(frac=1, random_state=0):
        assert fxsim.backtest(table, "buy_hold").summary["final_equity"] == expected
