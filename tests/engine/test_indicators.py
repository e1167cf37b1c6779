import numpy as np
import pandas as pd
import pytest
from rigs.functions import talib
from rigs.signals import same, table
from support import bars, closes, random_bars

import fxsim

NAN = np.nan
HIGH = fxsim.latest(of="high")


def test_macd_starts_both_averages_on_one_bar():
    # At the third bar the averages are (2 + 6) / 2 and 3. Their weights are then 2/3 and 1/2.
    found = table(bars(1, 2, 6, 7, 3), {"m": fxsim.macd(2, 3, 2)})
    same(found["m_line"], [NAN, NAN, 1, 1, 0])
    same(found["m_signal"], [NAN, NAN, NAN, 1, 1 / 3])
    same(found["m_histogram"], [NAN, NAN, NAN, 0, -1 / 3])
    with pytest.raises(fxsim.ConfigError, match="must be shorter"):
        fxsim.macd(26, 12)


def test_bollinger_bands_use_the_populations_deviation():
    found = table(bars(4, 8, 8), {"b": fxsim.bollinger(2, 1.5)})
    same(found.select("b_upper", "b_middle", "b_lower"), [[NAN] * 3, [9, 6, 3], [8, 8, 8]])


def test_the_stochastic_is_the_closes_place_in_the_range():
    prices = bars((5, 8, 4, 5), (5, 9, 5, 8), (8, 8, 6, 6), 6, 6)
    found = table(prices, {"s": fxsim.stochastic(2, 1, 2)})
    same(found["s_k"], [NAN, 80, 25, 0, 50])
    same(found["s_d"], [NAN, NAN, 52.5, 12.5, 25])


def test_adx_by_hand():
    # The moves are +2, +1, -3 and none. Their sums are (2, 0), (2, 0), (1, 3) and (0.5, 1.5).
    prices = bars((10, 11, 9, 10), (10, 13, 10, 12), (12, 14, 11, 13), (13, 13, 8, 9), (9, 12, 9, 10))
    same(table(prices, {"x": fxsim.adx(2)})["x"], [NAN, NAN, NAN, 75, 62.5])


def test_vwap_starts_again_with_each_session():
    prices = bars((9, 12, 9, 9), 20, 30, 40, 50, start="2024-01-08 22:00", freq="h", volume=[1, 3, 0, 2, 6])
    named = {"day": fxsim.vwap(), "two": fxsim.vwap(2), "close": fxsim.vwap(of="close")}
    found = table(prices, named, market="crypto")
    same(found["day"], [10, 17.5, NAN, 40, 47.5])
    same(found["two"], [NAN, 17.5, 20, 40, 47.5])
    same(found["close"], [9, 17.25, NAN, 40, 47.5])


@pytest.mark.parametrize("window", [5, 40, "60h"])
def test_beta_and_correlation_are_of_returns_over_each_instruments_own_bars(window):
    prices = closes(freq="h", **{name: random_bars(k, 300).close.to_numpy() for k, name in enumerate("AM")})
    prices.loc[np.random.default_rng(0).random(300) < 0.2, "A"] = NAN
    named = {"beta": fxsim.beta(window, "M"), "correlation": fxsim.correlation(window, "M")}
    found = table(prices, named, market="crypto").filter(symbol="A")
    changes = prices.dropna().pct_change()
    rolling, known = changes.A.rolling(window), found["beta"].is_not_nan().to_numpy()
    assert known.sum() > 150 and known[known.argmax() :].all()
    same(found["beta"].filter(known), (rolling.cov(changes.M) / changes.M.rolling(window).var())[known])
    same(found["correlation"].filter(known), rolling.corr(changes.M)[known])


def test_beta_takes_both_returns_on_the_same_bars():
    prices = closes(freq="h", **{name: random_bars(k, 200).close.to_numpy() for k, name in enumerate("AM")})
    named = {"outer": fxsim.beta(3, "M").on("1d"), "inner": fxsim.beta(3, "M", of=fxsim.returns().on("1d"))}
    found = table(prices, named, market="crypto").filter(symbol="A")
    daily = prices.iloc[23::24].pct_change()
    same(found["outer"][23::24], daily.A.rolling(3).cov(daily.M) / daily.M.rolling(3).var())
    same(found["inner"], found["outer"])


def test_a_week_that_appears_late_has_other_symbols_and_columns_as_they_were_at_its_end():
    prices = random_bars(0, 30, start="2024-02-01").assign(copy=lambda frame: frame.close)
    prices = prices[prices.index.day_of_week != 4]
    gaps = {"other": fxsim.close_of("A") - "close", "copy": fxsim.column("copy") - "close"}
    named = gaps | {"beta": fxsim.beta(2, "A"), "closes": fxsim.beta(2, "A", of="close")}
    found = table(prices, {name: each.on("1w") for name, each in named.items()}).drop_nans()
    assert len(found) > 5
    same(found.select(*named), [[0, 0, 1, 1]] * len(found))


def test_a_correlation_keeps_nothing_of_a_spike_and_is_unknown_where_nothing_varies():
    prices = bars(*[10] * 9, start="2024-02-01").assign(
        a=1e9 + np.array([1, 1e15, 3, 1, 2, 3, 3, 3, 3]), b=[1, 2, 3, 2, 4, 6, 1, 2, 3]
    )
    found = table(prices, {"x": fxsim.correlation(3, fxsim.column("b"), of=fxsim.column("a"))})["x"]
    same(found[[5, 7, 8]], [1, NAN, NAN])


def test_indicators_equal_ta_libs_on_real_stocks(shared):
    ta, rows = (
        talib(),
        pd.read_parquet(shared / "data/research/us_ohlcv_adj_1d.parquet").rename(columns=str.lower),
    )
    named = {
        "macd": fxsim.macd(),
        "bands": fxsim.bollinger(),
        "stochastic": fxsim.stochastic(),
        "adx": fxsim.adx(),
        "atr": fxsim.atr(),
        "rsi": fxsim.rsi(),
        "ema": fxsim.ema(30),
        "beta": fxsim.beta(60, "SPY"),
        "correlation": fxsim.correlation(30, HIGH, of="low"),
        "vwap": fxsim.vwap(10),
    }
    found, market = table(rows, named), rows[rows.symbol == "SPY"].set_index("date").close
    for symbol, own in rows.groupby("symbol"):
        high, low, close, volume = (own[name].to_numpy(float) for name in ("high", "low", "close", "volume"))
        expected = [
            *ta.MACD(close),
            *ta.BBANDS(close, 20),
            *ta.STOCH(high, low, close, 14),
            *(each(high, low, close) for each in (ta.ADX, ta.ATR)),
            *(ta.RSI(close), ta.EMA(close, 30)),
            *(ta.BETA(market[own.date].to_numpy(), close, 60), ta.CORREL(high, low, 30)),
            ta.SUM(ta.TYPPRICE(high, low, close) * volume, 10) / ta.SUM(volume, 10),
        ]
        for ours, theirs in zip(found.filter(symbol=symbol).drop("time", "symbol"), expected, strict=True):
            # TA-Lib holds each output back until its indicator's last is warm.
            first = np.isnan(theirs).sum() if ours.name in ("macd_line", "stochastic_k") else 0
            np.testing.assert_allclose(
                ours[first:], theirs[first:], 1e-8, 1e-9, err_msg=f"{ours.name} {symbol}"
            )
