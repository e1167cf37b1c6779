import numpy as np
import pandas as pd
import pytest
from rigs.strategies import DAY, assert_targets, by_stamp, monthly, run, walks

import fxsim


def test_buy_hold_buys_once_and_lets_weights_drift():
    closes = pd.DataFrame({"A": [10, 20, 30.0], "B": [10, 10, 5.0]}, pd.date_range("2020-01-01", periods=3))
    equal = run(closes, "buy_hold", cash=1000)
    assert equal.fills.quantity.tolist() == [50, 50]
    assert equal.summary["final_equity"] == 50 * 30 + 50 * 5
    tilted = run(closes, fxsim.BuyHold({"A": 0.2, "B": -0.1}), cash=1000)
    assert tilted.summary["final_equity"] == pytest.approx(1000 + 20 * 20 + 10 * 5)


@pytest.mark.parametrize(("weights", "final"), [(None, 1500), ({"A": 0.25, "DEAD": 0.75}, 1250)])
def test_buy_hold_keeps_no_equal_share_for_what_died_before_the_start(weights, final):
    days = pd.date_range("2020-01-01", periods=150)
    closes = pd.DataFrame(10.0, days, ["A", "DEAD", "DIES", "LATE"])
    closes.loc["2020-05-20":, "A"], closes.loc["2020-05-20":, "LATE"] = 20, 15
    closes.loc["2020-01-10":, "DEAD"] = closes.loc["2020-03-10":, "DIES"] = np.nan
    closes.loc[:"2020-05-01", "LATE"] = np.nan
    result = run(closes, fxsim.BuyHold(weights), cash=1000, start="2020-03-01")
    assert result.summary["final_equity"] == pytest.approx(final)
    assert result.fills.symbol.is_unique


def test_weights_earn_the_next_bars_returns():
    closes = walks("ABC", 40)
    table = pd.DataFrame(np.random.default_rng(1).dirichlet([1] * 3, 40), closes.index, closes.columns)
    result = run(closes, fxsim.Weights(table), cash=1)
    assert_targets(result, table)
    growth = 1 + (table.shift() * closes.pct_change()).sum(axis=1)
    assert result.summary["final_equity"] == pytest.approx(growth.prod(), rel=1e-12)


def test_weights_can_name_the_one_instrument_of_an_unnamed_table():
    bars = pd.DataFrame({"close": [10.0, 12.0]}, pd.date_range("2020-01-01", periods=2))
    table = pd.DataFrame({"asset": 0.5}, bars.index)
    assert run(bars, fxsim.Weights(table), cash=100).summary["final_equity"] == pytest.approx(110)


@pytest.mark.parametrize(("blank", "middle"), [("zero", 0.0), ("hold", 0.5)])
def test_a_blank_weight_means_what_the_user_says(blank, middle):
    closes = walks("AB", 3)
    table = pd.DataFrame({"A": [0.5, np.nan, 0.2], "B": 0.1}, closes.index)
    assert_targets(run(closes, fxsim.Weights(table, blank)), table.fillna(middle))
    with pytest.raises(fxsim.ConfigError, match="blank"):
        run(closes, fxsim.Weights(table))


def test_weights_written_as_percentages_are_refused_and_leverage_is_not():
    closes = walks("AB", 3)
    table = pd.DataFrame({"A": [60, np.nan, 33.3], "B": [0, 100, 66.6]}, closes.index)
    for sleeve in (fxsim.BuyHold({"A": 60, "B": 40}), fxsim.Weights(table, "zero")):
        with pytest.raises(fxsim.ConfigError, match="add up to 100"):
            run(closes, sleeve)
    assert run(closes, fxsim.BuyHold({"A": 6, "B": 4})).targets.weight.tolist() == [6, 4]


def test_sma_cross_is_long_where_the_fast_mean_is_above():
    closes = walks("AB", 200)
    assert_targets(
        run(closes, fxsim.SmaCross(5, 20)), (closes.rolling(5).mean() > closes.rolling(20).mean()) / 2
    )


def test_tsmom_is_signed_by_trend_and_sized_by_inverse_volatility():
    closes = walks("ABC", 600) ** [1, 2, 0.5]
    raw = np.sign(closes.pct_change(365)) / closes.pct_change().rolling(90).std()
    assert_targets(run(closes, "tsmom"), monthly(raw.div(raw.abs().sum(axis=1), axis=0).fillna(0)))


def test_tsmom_gives_no_weight_to_an_instrument_whose_prices_have_stopped():
    closes = walks("ABC", 600)
    raw = np.sign(closes.pct_change(365)) / closes.pct_change().rolling(90).std()
    closes.loc["2021-03-10":, "A"] = raw.loc["2021-03-10":, "A"] = np.nan
    assert_targets(run(closes, "tsmom"), monthly(raw.div(raw.abs().sum(axis=1), axis=0).fillna(0)))


def test_tsmom_sizes_a_coin_and_a_stock_by_their_risk_over_a_year():
    def zigzag(freq):
        days = pd.date_range("2020-01-01", "2020-03-15", freq=freq)
        return pd.DataFrame({"close": np.resize([1.02, 0.99], len(days)).cumprod()}, days)

    data = {
        "COIN": {"path": zigzag("D"), "market": "crypto"},
        "STOCK": {"path": zigzag("B"), "market": "us_equity"},
    }
    coin, stock = run(data, fxsim.Tsmom(20, 20)).targets.weight[:2]
    assert [coin * 365**0.5, coin + stock] == pytest.approx([stock * 252**0.5, 1])


def top_third(scores):
    held = np.ceil(scores.count(axis=1) / 3)
    return scores.rank(axis=1, ascending=False, method="first").le(held, axis=0).div(held, axis=0).fillna(0)


def test_eqmom_holds_the_top_third_of_those_with_a_full_history():
    closes = walks("ABCDEFG", 900)
    closes.iloc[:300, 0] = np.nan
    expected = monthly(top_third(closes.shift(31) / closes.shift(365)))
    assert set(expected.max(axis=1)) == {0, 1 / 2, 1 / 3}
    assert_targets(run(closes, "eqmom"), expected)


def test_eqmom_drops_a_winner_whose_prices_stop_and_waits_a_year_after_they_return():
    closes = walks("ABCD", 1100)
    closes["A"] *= np.exp(np.arange(1100) / 100)
    closes.loc["2021-03-10":"2021-07-10", "A"] = np.nan
    scores = closes.shift(31) / closes.shift(365)
    scores.loc["2021-03-10":"2022-07-10", "A"] = np.nan
    expected = monthly(top_third(scores))
    assert expected.A[["2021-03-01", "2021-04-01", "2022-07-01", "2022-08-01"]].tolist() == [0.5, 0, 0, 0.5]
    assert_targets(run(closes, "eqmom"), expected)


def test_eqmom_counts_months_on_monthly_bars():
    closes = walks("ABCDEF", 60, "ME", volatility=0.1)
    assert_targets(run(closes, "eqmom"), top_third(closes.shift(1) / closes.shift(12)))


def test_eqmom_counts_days_on_intraday_bars():
    closes = walks("ABC", 500, "6h")
    expected = monthly(top_third(closes.shift(4 * 5) / closes.shift(4 * 30)))
    assert_targets(run(closes, fxsim.Eqmom("30d", "5d")), expected, DAY / 4)


def test_eqmom_breaks_ties_by_position_and_refuses_a_skip_as_long_as_its_lookback():
    closes = walks("A", 70).assign(B=lambda frame: frame.A, C=lambda frame: frame.A)
    assert run(closes, fxsim.Eqmom("20d", None)).targets.symbol.tolist() == ["A"]
    with pytest.raises(fxsim.ConfigError, match="shorter than lookback"):
        run(closes, fxsim.Eqmom("1mo"))


@pytest.mark.parametrize(("freq", "a_day"), [("D", 1), ("8h", 3)])
def test_gate60_holds_its_basket_while_sixty_days_are_up(freq, a_day):
    closes = walks(["BTCUSD", "ETHUSD"], 400 * a_day, freq)
    closes.iloc[: 100 * a_day, 1] = np.nan
    gain = closes.pct_change(60 * a_day)
    expected = gain.notna().div(gain.count(axis=1), axis=0).mul(gain.mean(axis=1) > 0, axis=0).fillna(0)
    assert set(expected.BTCUSD) == {0, 0.5, 1}
    assert_targets(run(closes, "gate60"), expected, DAY / a_day)


def test_gate60_does_not_stay_open_on_a_dead_coins_last_gain():
    days = pd.date_range("2020-01-01", periods=100)
    closes = pd.DataFrame({"BTCUSD": 200.0 - np.arange(100), "ETHUSD": 100.0 + 5 * np.arange(100)}, days)
    closes.iloc[70:, 1] = np.nan
    held = by_stamp(run(closes, "gate60").targets, "symbol", "weight", closes)
    assert held.BTCUSD.tolist() == [0] * 60 + [0.5] * 16 + [0] * 24  # a bar and five days after its last


def pead_days(rows, sleeve="pead", columns=("surprise",), **series):
    closes = walks("AB", 200, "B")
    frame = pd.DataFrame(rows, columns=["date", "symbol", *columns]).astype({"date": "M8[ns]"})
    names = zip(("earnings", "estimates"), columns, strict=False)
    given = {name: {"path": frame, "column": column, **series} for name, column in names if column != "when"}
    targets = run(closes, sleeve, series=given, market="us_equity").targets
    return [(f"{row.time:%m-%d}", row.symbol, row.weight) for row in targets.itertuples()]


def test_pead_acts_at_the_first_close_after_a_release_and_holds_sixty_days():
    rows = [("2020-01-14", "A", 0.1), ("2020-01-14", "B", 0.0), ("2020-05-01", "B", -0.2)]
    assert pead_days(rows) == [("01-15", "A", 0.5), ("03-16", "A", 0)]  # day 60 is a Sunday


def test_pead_extends_on_a_second_beat_and_leaves_on_a_miss():
    rows = [
        ("2020-01-14", "A", 0.1),
        ("2020-02-11", "A", 0.1),
        ("2020-01-14", "B", 0.1),
        ("2020-02-11", "B", -0.1),
    ]
    assert pead_days(rows) == [("01-15", "A", 0.5), ("01-15", "B", 0.5), ("02-12", "B", 0), ("04-13", "A", 0)]


def test_pead_sees_a_release_before_the_open_on_its_own_day():
    rows = [("2020-01-14", "A", 0.1, "pre"), ("2020-01-14", "B", 0.1, "post")]
    found = pead_days(rows, fxsim.Pead(slots=1), ("surprise", "when"), release="when")
    assert found[:3] == [("01-14", "A", 1), ("01-15", "A", 0.5), ("01-15", "B", 0.5)]


def test_pead_sets_earnings_only_against_their_own_estimate():
    rows = [("2020-01-14", "A", -1, -2), ("2020-01-14", "B", 1, 2), ("2020-04-14", "B", 3, None)]
    found = pead_days(rows, fxsim.Pead(estimates="estimates"), ("actual", "estimate"))
    assert found == [("01-15", "A", 0.5), ("03-16", "A", 0)]


def test_tsmom_sizes_weekly_and_daily_bars_by_their_risk_over_a_year():
    def zigzag(freq):
        days = pd.date_range("2020-01-01", "2020-09-15", freq=freq)
        return {"path": pd.DataFrame({"close": np.resize([1.02, 0.99], len(days)).cumprod()}, days)}

    data = {"DAILY": zigzag("B"), "WEEKLY": zigzag("W-FRI")}
    daily, weekly = run(data, fxsim.Tsmom(20, 20), market="us_equity").targets.groupby("symbol").weight.last()
    assert weekly / daily == pytest.approx((252 / (365 / 7)) ** 0.5)
