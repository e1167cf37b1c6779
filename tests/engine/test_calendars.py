"""Markets with different hours in one book."""

import numpy as np
import pandas as pd
import pytest
from support import (
    allocate,
    bars,
    buy,
    closes,
    near,
    random_bars,
    rows,
    script,
    stamps,
    stocks,
    trades,
    watch,
)

import fxsim

FRIDAY = "2024-01-12"


def book(stock, coin, sleeves, **settings):
    data = [
        {"path": stock, "symbol": "SPY", "market": "us_equity"},
        {"path": coin, "symbol": "BTC", "market": "crypto", "timezone": "UTC"},
    ]
    return fxsim.backtest(data, sleeves, **settings)


def at(moment, action):
    class At(fxsim.Sleeve):
        def on_bar(self, bar):
            if bar.time == pd.Timestamp(moment).value:
                action(bar)

    return At(symbols=["SPY", "BTC"])


def test_a_bar_that_has_already_opened_does_not_offer_its_open():
    result = book(
        bars(100, (103, 104), (107, 108)), bars(*[9] * 72, freq="h"), at("2024-01-09 16:00", buy(1))
    )
    assert trades(result) == [(1, 107)]
    assert stamps(result.fills) == ["Wed 14:30"]


def test_a_bar_that_has_already_opened_cannot_fill_a_limit():
    stock = bars(100, (103, 104, 90, 104), (107, 108))
    assert (
        book(stock, bars(*[9] * 72, freq="h"), at("2024-01-09 16:00", buy(1, limit=95))).summary["fills"] == 0
    )


def test_a_stop_that_is_restated_during_a_bar_still_guards_it():
    class Guard(fxsim.Sleeve):
        def on_bar(self, bar):
            if bar.close[0] == 100:
                bar.target[0] = 0.1
                bar.protect(0, stop_loss=95)

    result = book(bars(100, (100, 101, 90, 92)), bars(*[9] * 48, freq="h"), Guard(symbols=["SPY", "BTC"]))
    assert result.fills["price"].to_list() == [100, 95]


def test_a_closed_market_keeps_its_mark_and_fills_nothing():
    stock, coin = (
        bars(100, 100, 100, start="2024-01-18"),
        bars(50, 50, (50, 45), 45, 45, start="2024-01-18", freq="D"),
    )
    result = book(stock, coin, fxsim.BuyHold(rebalance="bar"), cash=100_000)
    saturday = result.equity.filter(result.equity["time"].dt.weekday() == 7)
    assert saturday["equity"].to_list() == [near(95_000)]
    assert stamps(result.fills.filter(symbol="SPY")) == ["Fri 14:30", "Mon 14:30"]


def test_a_buy_waits_for_the_sale_that_pays_for_it():
    stock, coin = bars(100, 100, 100, start="2024-01-18"), bars(*[50] * 6, start="2024-01-18", freq="D")
    sleeve = script([1, 0], None, [0, 1], symbols=["SPY", "BTC"])
    result = book(stock, coin, sleeve, cash=1_000)
    assert trades(result) == [(10, 100), (-10, 100), (20, 50)]
    assert stamps(result.fills) == ["Fri 14:30", "Mon 14:30", "Tue 00:00"]


def test_new_targets_and_a_new_allocation_trade_once():
    stock = bars(100, 100, 100, 100, start="2024-06-27")  # Thursday; the month turns on Monday
    coin = bars(*[50] * 6, start="2024-06-27", freq="D")
    sleeves = [script(0.5, None, 1.0, symbols=["SPY"], rebalance="month"), script(symbols=["BTC"])]
    policy = allocate(*[[0.5, 0.5]] * 5, [0.8, 0.2])
    result = book(stock, coin, sleeves, policies=policy, cash=1_000)
    assert trades(result) == [(2.5, 100), (5.5, 100)]
    assert stamps(result.fills) == ["Fri 13:30", "Tue 13:30"]


def test_fresh_says_which_instrument_closed_and_features_advance_only_on_it():
    seen = []

    class Look(fxsim.Sleeve):
        def features(self):
            return {"change": fxsim.returns()}

        def on_bar(self, bar):
            seen.append((*bar.fresh, bar.change[0]))

    book(
        bars(100, 110, 110, start="2024-01-11"),
        bars(1, 1, 1, 1, start="2024-01-11", freq="D"),
        Look(symbols=["SPY", "BTC"]),
    )
    assert seen[2:6] == [(True, False, near(0.1)), *[(False, True, near(0.1))] * 3]


def test_the_day_of_a_five_day_book_ends_at_its_latest_close_through_daylight_saving():
    data = [
        {"path": bars(1, 1, 1, start="2024-03-07"), "symbol": "SPY", "market": "us_equity"},
        {"path": bars(1, 1, 1, start="2024-03-07"), "symbol": "EURUSD", "market": "fx"},
    ]
    assert stamps(fxsim.backtest(data, script()).days) == ["Fri 22:00", "Mon 21:00"]


def test_a_fixing_is_not_filled_by_a_decision_made_after_it_was_priced():
    data = [
        {"path": closes(EURUSD=[1.0, 1.1, 1.2]), "market": "ecb"},
        {"path": bars(*[9] * 72, freq="h"), "symbol": "BTC", "market": "crypto", "timezone": "UTC"},
    ]
    sleeve = at("2024-01-09 14:00", buy(1))._with({"symbols": ["EURUSD", "BTC"]})
    assert trades(fxsim.backtest(data, sleeve)) == [(1, 1.2)]


def test_an_hourly_close_appears_only_when_its_hour_is_over():
    quarters = bars(97, 98, 99, 100, 103, 104, 105, 108, 109, start="2024-01-08 09:00", freq="15min")
    seen = watch(
        quarters,
        {"hourly": fxsim.latest().on("1h"), "high": fxsim.latest(of="high").on("1h")},
        market="crypto",
    )
    assert seen["hourly"][:, 0] == pytest.approx([np.nan] * 3 + [100] * 4 + [108] * 2, nan_ok=True)


def test_longer_bars_match_a_resampling_despite_gaps():
    random = np.random.default_rng(3)
    data = bars(*random.uniform(90, 110, (400, 2)), freq="10min", volume=random.integers(1, 9, 400))
    data = data[random.random(400) < 0.6]
    features = {name: fxsim.latest(of=name).on("2h") for name in data} | {"mean": fxsim.sma(3).on("2h")}
    seen = watch(data, features, market="crypto", bar="10min")
    hours = (
        data.resample("2h")
        .agg({"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"})
        .dropna()
    )
    hours = hours.assign(mean=hours["close"].rolling(3).mean()).shift(freq="2h")
    expected = hours.reindex(pd.to_datetime(seen["time"]), method="ffill")
    for name in features:
        assert seen[name][:, 0] == pytest.approx(expected[name].to_numpy(), nan_ok=True)


def test_a_weekly_bar_is_known_at_fridays_close():
    seen = watch(bars(1, 2, 3, 4, 5, 6), {"weekly": fxsim.latest().on("1w")})
    assert seen["weekly"][:, 0] == pytest.approx([np.nan] * 4 + [5, 5], nan_ok=True)


def test_a_dated_series_is_known_at_the_end_of_its_day_plus_its_lag():
    vix = closes(vix=[10, 20, 30, 40])
    features = {"now": fxsim.series("vix"), "late": fxsim.series("late"), "age": fxsim.series_age("vix")}
    seen = watch(
        bars(1, 1, 1, 1),
        features,
        series={"vix": {"path": vix, "stamp": "close"}, "late": {"path": vix, "lag": "1d"}},
    )
    assert seen["now"][:, 0] == pytest.approx([np.nan, 10, 20, 30], nan_ok=True)
    assert seen["late"][:, 0] == pytest.approx([np.nan, np.nan, 10, 20], nan_ok=True)
    assert seen["age"][1, 0] == near(16 / 24)


def test_a_series_by_symbol_reaches_each_instrument():
    news = rows(["2024-01-08 12:00Z", "2024-01-09 21:00Z"], symbol=["B", "A"], value=[7.0, -3.0])
    seen = watch(closes(A=[1, 1], B=[1, 1], C=[1, 1]), {"news": fxsim.series("news")}, series={"news": news})
    assert seen["news"] == pytest.approx(np.array([[np.nan, 7, np.nan], [-3, 7, np.nan]]), nan_ok=True)


def test_a_weights_row_is_known_at_the_latest_close_of_its_stamp():
    table = closes(SPY=[0.5], BTC=[0.5])
    result = book(bars(100, 100), bars(50, 50, freq="D"), fxsim.Weights(table), cash=1_000)
    assert list(zip(result.fills["symbol"], stamps(result.fills), strict=True)) == [
        ("BTC", "Tue 00:00"),
        ("SPY", "Tue 14:30"),
    ]


def test_an_instrument_whose_prices_stop_is_flagged_stale():
    data = closes(A=[50, 50, np.nan, np.nan, np.nan], B=[1] * 5)
    result = stocks(data, script(buy(10), None, buy(-10)), cash=1_000)
    assert result.summary["final_equity"] == 1_000
    assert result.summary["fills"] == 1
    assert list(result.summary["stale"]) == ["A"]


def test_a_seven_day_book_is_marked_every_day_even_before_its_coins_have_data():
    stock = random_bars(0, 60)
    alone, mixed = (
        book(stock, bars(1, 1, start="2030-01-01", freq="D"), sleeves, end=stock.index[-1]).summary
        for sleeves in (
            script(1.0, symbols=["SPY"]),
            [script(1.0, symbols=["SPY"], allocation=1), script(allocation=0)],
        )
    )
    assert (mixed["periods_per_year"], mixed["periods"]) == (365, (stock.index[-1] - stock.index[0]).days)
    assert mixed["volatility"] == pytest.approx(alone["volatility"], rel=0.03)


def test_weekly_bars_on_two_calendars_are_marked_once_a_week():
    stock, coin = (random_bars(seed, 30, freq="W-MON") for seed in (1, 2))
    summary = book(stock, coin, fxsim.BuyHold()).summary
    assert (summary["periods_per_year"], summary["periods"]) == (52, 29)


def test_cancelling_cannot_reach_back_into_a_bar_that_is_open():
    def replace(bar):
        bar.cancel(1)
        if bar.position[1] == 0:
            bar.order(1, 1, limit=90)

    coin = bars(100, (100, 100, 50, 60), 60, freq="D")
    assert trades(book(bars(1, 1, 1), coin, script(*[replace] * 6, symbols=["SPY", "BTC"]))) == [(1, 90)]


def test_a_policys_pending_move_does_not_delay_an_order_inside_a_bar():
    data = [
        {"path": bars(100, 100, (100, 112, 100, 101), 101), "symbol": "EURUSD", "market": "fx"},
        {"path": bars(10, 11, 12, 13, freq="D"), "symbol": "BTC", "market": "crypto"},
    ]
    sleeves = [script(buy(1_000), buy(-1_000, limit=110), symbols=["EURUSD"]), script(1.0, symbols=["BTC"])]
    fills = fxsim.backtest(data, sleeves, policies=fxsim.EqualWeight()).fills.filter(symbol="EURUSD")
    assert fills["price"][-1] == 110
    assert fills["quantity"].sum() == near(0)


def test_a_buy_past_the_margin_waits_for_the_sale_that_frees_it():
    stock, coin = bars(100, 100, 100, start="2024-01-18"), bars(*[50] * 6, start="2024-01-18", freq="D")
    result = book(stock, coin, script([1, 0], None, [0, 1], symbols=["SPY", "BTC"]), cash=1_000, leverage=1)
    assert result.summary["positions"] == {"BTC": 20}


def test_weeks_dated_on_sundays_must_say_which_end_that_is_beside_other_data():
    weeks, series = bars(1, 2, 3, 4, freq="W"), {"vix": closes(vix=[1, 2])}
    with pytest.raises(fxsim.ConfigError, match="either end of the week"):
        stocks(weeks, script(), series=series)
    assert stocks(weeks, script(), series=series, stamp="close").summary["start"].startswith("2024-01-12")


@pytest.mark.parametrize("freq", ["B", "ME"])
@pytest.mark.parametrize("span", [{}, {"start": "2024-03-06", "end": "2032-08-01"}])
def test_data_that_nobody_trades_changes_nothing(freq, span):
    stock = {
        "A": {"path": random_bars(1, 100, freq=freq, step=0.03).drop("2024-01-31"), "market": "us_equity"}
    }
    rates = {"path": random_bars(2, 2_400, start="2023-06-01"), "market": "fx", "tradable": False}
    alone, beside = (
        fxsim.backtest(data, "buy_hold", policies="target_vol", **span)
        for data in (stock, stock | {"EURUSD": rates})
    )
    assert beside.fills.equals(alone.fills)
    for key in ("start", "periods", "periods_per_year", "sharpe"):
        assert beside.summary[key] == alone.summary[key]


def test_an_unlevered_book_waits_for_a_sale_though_a_policy_reads_drifted_weights():
    data = {
        "A": {"path": bars(*[100] * 8), "market": "us_equity"},
        "BTCUSD": {"path": bars(*[100] * 5, (100, 101), *[101] * 4, freq="D"), "market": "crypto"},
    }
    monday_and_friday = pd.to_datetime(["2024-01-08", "2024-01-12"])
    sleeves = [
        fxsim.Weights(pd.DataFrame(weights, monday_and_friday, list(data)), name=name)
        for name, weights in (("a", [[0.4, 0.6], [0.5, 0.5]]), ("b", [[1, 0], [0, 1]]))
    ]
    result = fxsim.backtest(data, sleeves, policies="equal_weight", cash=1_000)
    fills = result.fills.to_pandas()
    assert (fills.quantity * fills.price).groupby(fills.time).sum().cumsum().max() <= 1_000 + 1e-9
    assert result.summary["positions"]["BTCUSD"] == near(0.75 * 1_003 / 101, 0.02)
