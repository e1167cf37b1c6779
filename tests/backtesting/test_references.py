"""Whole runs beside calculations that share no code with the engine.

Each comparison runs on the project's own data, and again on real data and the peers' loops if ../shared is there.
"""

import importlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import random_bars

import fxsim

SAMPLES = Path(fxsim.__file__).parent / "data_samples"


@pytest.fixture
def peers(shared, monkeypatch):
    """Run as plain Python, because their folder is read-only and numba could not cache there."""
    monkeypatch.syspath_prepend(shared / "peers")
    monkeypatch.setattr("numba.njit", lambda **_: lambda function: function)
    # By path, because the tests have a package of their own named `reference`.
    reference = SimpleNamespace(**runpy.run_path(shared / "peers" / "reference.py"))
    found = reference, importlib.import_module("workloads")
    monkeypatch.undo()
    return found


def test_a_crossover_on_a_million_bars_equals_the_reference(peers):
    reference, workloads = peers
    bars = workloads.minute_bars(1_000_000)
    result = fxsim.backtest(pd.DataFrame(bars), fxsim.SmaCross(), costs=fxsim.Fee(bps=1), cash=workloads.CASH)
    expected = reference.w1(bars)()
    assert result.summary["final_equity"] == pytest.approx(expected["final_equity"], rel=1e-9)
    assert result.summary["max_drawdown"] == pytest.approx(expected["max_drawdown"], rel=1e-9)


def test_two_hundred_instruments_rebalanced_daily_equal_the_reference(peers):
    reference, workloads = peers
    data = workloads.universe(5_000)
    closes, weights = (
        pd.DataFrame(data[name], pd.to_datetime(data["ts"]), data["symbols"]) for name in ("close", "weights")
    )
    sleeve = fxsim.Weights(weights, rebalance="bar")
    result = fxsim.backtest(closes, sleeve, costs=fxsim.Fee(bps=5), cash=workloads.CASH, fill="same_close")
    assert result.summary["final_equity"] == pytest.approx(reference.w2(data)()["final_equity"], rel=1e-9)


def above(close, fast, slow):
    """Whether to be long during each bar, from the means of the bars before it."""
    windows = np.lib.stride_tricks.sliding_window_view
    signal = windows(close, fast).mean(axis=1)[slow - fast :] > windows(close, slow).mean(axis=1)
    return np.r_[np.zeros(slow, bool), signal[:-1]]


def test_a_crossover_on_seeded_minutes_equals_a_plain_loop():
    bars = random_bars(1, 100_000, freq="min", step=5e-4)
    cash, units, equity = 1e6, 0.0, [1e6]
    for long, opening, close in zip(
        above(bars["close"].to_numpy(), 20, 50), bars["open"], bars["close"], strict=True
    ):
        if long != (units > 0):
            trade = cash / (opening * (1 + 1e-4)) if long else -units  # the cash must cover the fee too
            cash -= trade * opening + 1e-4 * abs(trade) * opening
            units += trade
        equity.append(cash + units * close)

    summary = fxsim.backtest(bars, fxsim.SmaCross(20, 50), costs=fxsim.Fee(bps=1)).summary
    assert summary["fills"] > 1_000
    assert summary["final_equity"] == pytest.approx(equity[-1], rel=1e-9)
    assert summary["max_drawdown"] == pytest.approx(
        (1 - equity / np.maximum.accumulate(equity)).max(), rel=1e-9
    )


def test_two_hundred_seeded_instruments_rebalanced_daily_equal_a_plain_loop():
    random = np.random.default_rng(2)
    days = pd.date_range("2020-01-01", periods=1_000)
    symbols = [f"S{k}" for k in range(200)]
    closes = 50 * np.exp(random.normal(0, 0.02, (len(days), len(symbols))).cumsum(axis=0))
    weights = 0.9 * random.dirichlet(np.ones(len(symbols)), len(days))
    cash, units = 1e6, np.zeros(len(symbols))
    for close, weight in zip(closes, weights, strict=True):
        trades = weight * (cash + units @ close) / close - units
        cash -= trades @ close + 5e-4 * np.abs(trades) @ close
        units += trades

    sleeve = fxsim.Weights(pd.DataFrame(weights, days, symbols), rebalance="bar")
    result = fxsim.backtest(
        pd.DataFrame(closes, days, symbols), sleeve, costs=fxsim.Fee(bps=5), fill="same_close"
    )
    assert result.summary["final_equity"] == pytest.approx(cash + units @ closes[-1], rel=1e-9)


def test_a_sample_stock_coin_and_pair_in_one_book():
    stocks = pd.read_parquet(SAMPLES / "us_stocks.parquet").query("symbol == 'IBM'")
    coins = pd.read_parquet(SAMPLES / "synthetic_crypto.parquet").query("symbol == 'BTCUSD'")
    pair = random_bars(3, 1_400, "2008-01-07", level=1.3, step=0.005).reset_index(names="date")
    check_three_calendars({"IBM": stocks, "BTCUSD": coins, "EURUSD": pair}, "2008-01-07", "2013-02-22")


def test_spy_bitcoin_and_eurusd_in_one_book(shared):
    folder = shared / "data" / "research"
    spy = pd.read_parquet(folder / "us_ohlcv_adj_1d.parquet").rename(columns=str.lower)
    pairs = pd.read_parquet(folder / "fx_g10_1d.parquet").rename(
        columns=lambda name: name.strip("<>").lower()
    )
    coin = pd.read_csv(folder / "btc_usd_1d.csv").rename(columns=str.lower)
    frames = {
        "SPY": spy[spy["symbol"] == "SPY"],
        "BTCUSD": coin,
        "EURUSD": pairs[pairs["symbol"] == "EURUSD"],
    }
    check_three_calendars(frames, "2018-03-12", "2025-06-27")


def check_three_calendars(frames, first, last):
    """A stock, a coin and a pair. Each sleeve holds 90% of its capital while its trend is up, as its own account."""
    frames = {
        symbol: frame.set_index(pd.to_datetime(frame["date"].astype(str).str[:10])).loc[
            first:last, ["open", "close"]
        ]
        for symbol, frame in frames.items()
    }

    class Mostly(fxsim.SmaCross):
        def on_bar(self, bar):
            bar.target[0] = 0.9 if bar.fast[0] > bar.slow[0] else 0.0

    curves = []
    for frame in frames.values():
        cash, units, values = 1e6, 0.0, []
        for long, opening, close in zip(
            above(frame["close"].to_numpy(), 20, 50), frame["open"], frame["close"], strict=True
        ):
            if long != (units > 0):
                trade = 0.9 * cash / opening if long else -units
                cash, units = cash - trade * opening - 2e-4 * abs(trade) * opening, units + trade
            values.append(cash + units * close)
        curves.append(pd.Series(values, frame.index))
    daily = pd.concat(curves, axis=1, sort=True).ffill().sum(axis=1)

    markets = dict(zip(frames, ["us_equity", "crypto", "fx"], strict=True))
    data = [
        {"path": frames[symbol], "symbol": symbol, "market": market} for symbol, market in markets.items()
    ]
    result = fxsim.backtest(
        data, [Mostly(symbols=[symbol]) for symbol in markets], costs=fxsim.Fee(bps=2), cash=3e6
    )
    assert result.summary["final_equity"] == pytest.approx(daily.iloc[-1], rel=1e-9)
    # By midnight the next FX day has opened, so single days differ by that gap; weekends do not.
    saturdays = result.days.to_pandas().set_index("time")["equity"].tz_localize(None).shift(-1, "D")
    saturdays = saturdays[saturdays.index.day_of_week == 5]
    assert saturdays.to_numpy() == pytest.approx(daily[saturdays.index].to_numpy(), rel=1e-9)
    assert result.summary["periods_per_year"] == 365


def test_seeded_usdjpy_quotes_in_a_dollar_account(tmp_path):
    mids = random_bars(4, 30_000, freq="min", level=150, step=1e-4).drop(columns="volume").tz_localize("UTC")
    half_spread = np.random.default_rng(5).uniform(0.001, 0.01, (len(mids), 1))
    quotes = pd.concat(
        [(mids - half_spread).add_prefix("bid_"), (mids + half_spread).add_prefix("ask_")], axis=1
    )
    quotes[quotes.index.day_of_week < 4].to_parquet(tmp_path / "quotes.parquet")
    check_yen_quotes(tmp_path / "quotes.parquet")


def test_usdjpy_minute_quotes_in_a_dollar_account(shared):
    check_yen_quotes(shared / "data" / "research" / "fxcm_usdjpy_1m_bidask.parquet")


def check_yen_quotes(path):
    quotes = pd.read_parquet(path)
    opening, close = (
        (quotes[f"bid_{part}"] + quotes[f"ask_{part}"]).to_numpy() / 2 for part in ("open", "close")
    )
    half_spread = np.maximum(quotes["ask_open"] - quotes["bid_open"], 0).to_numpy() / 2

    class Lots(fxsim.SmaCross):
        def on_bar(self, bar):
            bar.order(0, (100_000 if bar.fast[0] > bar.slow[0] + 1e-7 * np.pi else 0) - bar.position[0])

    rising = pd.Series(close).rolling(30).mean() > pd.Series(close).rolling(200).mean() + 1e-7 * np.pi
    held = 100_000 * rising.shift(fill_value=False).to_numpy()
    trades = np.diff(held, prepend=0)
    # Each round trip's yen are converted at its exit, and those of one still open at the last close.
    entries = opening[trades > 0]
    exits = np.append(opening[trades < 0], close[-1])[: len(entries)]
    expected = 1e6 + 100_000 * np.sum((exits - entries) / exits) - np.abs(trades) @ (half_spread / opening)

    summary = fxsim.backtest(path, Lots(30, 200), symbol="USDJPY", currency="USD").summary
    assert summary["fills"] == np.count_nonzero(trades) > 100
    assert summary["net_pnl"] == pytest.approx(expected - 1e6, rel=1e-9)


def test_the_sample_perpetual_with_funding():
    bars = pd.read_parquet(SAMPLES / "synthetic_perpetual.parquet").query("symbol == 'BTCUSD-PERP'")
    bars = bars.drop(columns="symbol").set_index("time")
    rates = SAMPLES / "synthetic_funding.csv"
    funding = pd.read_csv(rates, index_col="time", parse_dates=True)["rate"]
    due = funding[bars.index + pd.Timedelta("8h")].to_numpy()
    check_perpetual(bars, due, bars, {"path": rates})


def test_the_bitcoin_perpetual_with_funding(shared):
    prices, rates = (
        shared / "data" / "research" / f"binance_btcusdt_{name}.parquet" for name in ("perp_1h", "funding_8h")
    )
    bars, funding = (
        pd.read_parquet(prices).set_index("date"),
        pd.read_parquet(rates).set_index("date")["open"],
    )
    is_filler = (
        (bars["volume"] == 0) & (bars["high"] == bars["low"]) & (bars["close"] == bars["close"].shift())
    )
    assert funding.reindex(bars.index[is_filler] + pd.Timedelta("1h")).isna().all()
    bars = bars[~is_filler]
    due = funding.reindex(bars.index + pd.Timedelta("1h"), fill_value=0.0).to_numpy()
    check_perpetual(bars, due, prices, {"path": rates, "column": "open"})


def check_perpetual(bars, due, prices, funding):
    """`due` is the rate at each bar's close. The engine reads `prices` and `funding`."""

    class Half(fxsim.SmaCross):
        def on_bar(self, bar):
            bar.target[0] = 0.5 if bar.fast[0] > bar.slow[0] else -0.25

    cash, units, paid, weight = 1e6, 0.0, 0.0, 0.0
    wanted = np.r_[0.0, np.where(above(bars["close"].to_numpy(), 24, 240), 0.5, -0.25)[1:]]
    for target, opening, close, rate in zip(wanted, bars["open"], bars["close"], due, strict=True):
        if target != weight:
            trade, weight = (cash + units * opening) * target / opening - units, target
            cash, units = cash - trade * opening - 4e-4 * abs(trade) * opening, units + trade
        cash, paid = cash - units * close * rate, paid + units * close * rate

    summary = fxsim.backtest(
        prices,
        Half(24, 240),
        symbol="BTCUSDT",
        currency="USDT",
        costs=fxsim.Fee(bps=4),
        series={"funding": funding},
        instruments={"BTCUSDT": {"funding": "funding"}},
    ).summary
    assert summary["final_equity"] == pytest.approx(cash + units * close, rel=1e-9)
    assert summary["carry"]["funding"] == pytest.approx(-paid, rel=1e-9)
