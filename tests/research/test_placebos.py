"""Placebo markets: what they keep, what they destroy, and the verdicts that follow."""

import json

import numpy as np
import pandas as pd
import pytest
from rigs.research import Hold, stocks, trending, walk

import fxsim
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.loop import codes
from fxsim.engine.running.simulation import Simulation
from fxsim.planning.plan import Plan
from fxsim.research.mirror import Mirror, without_carry

QUICK = {"resamples": 500, "workers": 1}


def placebo(config, number=0, rows=1 << 16, start=LONG_AGO):
    """The closes, opens and market events of the real market (`number` None) or of a placebo."""
    plan = Plan(config)
    mirror = Mirror.of(lambda: plan.batches(rows), plan.blueprint.instruments, start)
    batches = list(plan.batches(rows) if number is None else mirror.batches(0, number))
    parts = ("closes", "opens", "market_events")
    return [
        pd.concat([pd.DataFrame(getattr(each, part)) for each in batches], ignore_index=True)
        for part in parts
    ]


def wide(closes):
    return closes.pivot(index="time", columns="instrument", values="close")


def candles(seed, days=300):
    path = 100 * np.cumprod(1 + np.random.default_rng(seed).normal(0, 0.003, (days, 8))).reshape(days, 8)
    columns = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(columns, pd.bdate_range("2015-01-05", periods=days, name="date"))


def test_a_move_goes_up_or_down_by_the_same_share_so_holding_earns_nothing():
    prices = pd.DataFrame({"close": [100.0, 300.0]}, pd.bdate_range("2024-01-08", periods=2, name="date"))
    ends = [placebo(stocks(prices, Hold(), adjusted=True), number)[0]["close"][1] for number in range(40)]
    # (3² - 1) / (3² + 1) is 0.8.
    assert sorted({round(each, 9) for each in ends}) == [20.0, 180.0]


def test_sizes_and_correlations_are_kept_and_a_trend_is_not():
    config = stocks({"A": trending(1, 2000)[["close"]], "B": 2 * trending(1, 2000)[["close"]]}, Hold())
    real, mirrored = (np.log(wide(placebo(config, number)[0])).diff().dropna() for number in (None, 0))
    np.testing.assert_allclose(np.abs(np.expm1(mirrored)), np.abs(np.tanh(real)), atol=1e-12)
    np.testing.assert_allclose(mirrored[0], mirrored[1], atol=1e-12)
    assert real[0].autocorr() > 0.15 > 0.06 > abs(mirrored[0].autocorr())


def test_cross_rates_hold():
    euro, yen = walk(1)["close"] / 90, walk(2)["close"]
    prices = pd.DataFrame({"EURJPY": euro * yen, "EURUSD": euro, "USDJPY": yen})
    real, closes = (
        wide(placebo(fxsim.configure(prices, Hold(), market="fx"), each)[0]) for each in (None, 3)
    )
    np.testing.assert_allclose(closes[0], closes[1] * closes[2], rtol=1e-12)
    assert not np.allclose(closes, real)


def test_holding_a_coin_earns_nothing_though_the_data_has_its_cross():
    days = pd.date_range("2024-01-08", periods=2, name="date")
    prices = pd.DataFrame({"BTCUSD": [100.0, 300.0], "ETHBTC": [0.1, 0.1], "ETHUSD": [10.0, 30.0]}, days)
    config = fxsim.configure([prices], Hold(), market="crypto")
    assert {round(wide(placebo(config, number)[0]).iloc[1, 0], 9) for number in range(20)} == {20.0, 180.0}


def test_markets_that_close_at_different_times_stay_correlated_and_tell_nothing_of_later_moves():
    prices = trending(1, 1000)[["close"]]
    data = [
        {"path": prices.drop(prices.index[5]), "symbol": "A", "market": "XLON"},
        {"path": prices, "symbol": "B", "market": "XNYS"},
    ]
    closes = placebo(fxsim.configure(data, Hold()))[0]
    moves = wide(closes.assign(time=pd.to_datetime(closes["time"]).dt.date)).dropna().pct_change()
    assert moves[0].corr(moves[1]) > 0.95
    assert abs(moves[0].corr(moves[1].shift())) < 0.08 and abs(moves[1].corr(moves[0].shift())) < 0.08


def test_a_market_that_opens_after_another_has_closed_has_its_own_toss():
    prices = candles(1, 1000)[["open", "close"]]
    data = [{"path": prices, "symbol": name, "market": each} for name, each in (("A", "XTKS"), ("B", "XNYS"))]
    bars = placebo(fxsim.configure(data, Hold()))[0]
    days = pd.to_datetime(bars["time"]).dt.date
    moves = wide(bars.assign(time=days, close=bars["close"] / bars["open"]))
    assert abs(moves[0].corr(moves[1])) < 0.15


def test_bars_and_quotes_stay_in_order_and_a_gap_tells_nothing_of_its_bar():
    mid = candles(1)
    mid["close"] = mid["open"] ** 2 / mid["close"].shift().bfill()  # each bar repeats its gap
    mid["high"], mid["low"] = mid.max(axis=1), mid.min(axis=1)
    quotes = pd.concat([mid.add_prefix("bid_") * 0.999, mid.add_prefix("ask_") * 1.001], axis=1)
    bars, opens, _ = placebo(stocks(quotes, Hold(), adjusted=True))
    np.testing.assert_array_equal(bars["open"], opens["price"])
    assert (bars["high"] >= bars[["open", "close"]].max(axis=1)).all()
    assert (bars["low"] <= bars[["open", "close"]].min(axis=1)).all()
    assert (bars["ask_high"] > bars["high"]).all() and (bars["high"] > bars["bid_high"]).all()
    assert (bars["ask_low"] > bars["low"]).all() and (bars["low"] > bars["bid_low"]).all()
    np.testing.assert_allclose(opens["spread"] / opens["price"], 0.002)
    np.testing.assert_allclose(bars["spread"] / bars["close"], 0.002, rtol=0.1)


def test_a_gap_has_its_own_toss():
    close = 100 * np.cumprod(np.full(400, 1.02))
    prices = pd.DataFrame({"open": close / 1.01, "close": close}, walk(0, 400).index)
    bars = placebo(stocks(prices, Hold()))[0]
    agree = (bars["open"] > bars["close"].shift()) == (bars["close"] > bars["open"])
    assert 0.4 < agree.mean() < 0.6


def test_a_placebo_is_the_real_market_until_the_start_and_does_not_depend_on_the_batches():
    coin = candles(2).set_axis(pd.date_range("2015-01-05", periods=300, name="date"))
    data = [
        {"path": candles(1), "symbol": "A", "market": "us_equity"},
        {"path": coin, "symbol": "BTCUSD", "market": "crypto"},
    ]
    config = fxsim.configure(data, Hold())
    real = placebo(config, None)[0]
    whole, pieces = (placebo(config, rows=rows, start=real["time"][100]) for rows in (1 << 16, 7))
    for one, other in zip(whole, pieces, strict=True):
        pd.testing.assert_frame_equal(one, other)
    pd.testing.assert_frame_equal(whole[0][:101], real[:101])
    assert (whole[0]["close"][103:] != real["close"][103:]).all()


def test_a_split_and_a_dividend_go_with_the_drops_that_they_cause():
    days = pd.bdate_range("2024-01-08", periods=4, name="date")
    prices = pd.DataFrame({"close": [100.0, 50.0, 48.0, 48.0]}, days)
    series = {
        "splits": pd.DataFrame({"ratio": [2.0]}, days[1:2]),
        "paid": pd.DataFrame({"amount": [2.0]}, days[2:3]),
    }
    config = stocks(
        prices, Hold(), series=series, instruments={"A": {"splits": "splits", "dividends": "paid"}}
    )
    closes, _, events = placebo(config)
    assert closes["close"].tolist() == [100, 100, 100, 100]
    assert {codes.SPLIT, codes.DIVIDEND}.isdisjoint(events["kind"])
    closes, _, events = placebo(config, start=closes["time"][2])
    assert closes["close"].tolist() == [100, 50, 48, 48]
    assert {codes.SPLIT, codes.DIVIDEND} <= set(events["kind"])


def test_prices_that_cross_zero_are_mirrored_by_differences():
    prices = pd.DataFrame(
        {"close": [3.0, -2.0, 0.0, 4.0]}, pd.bdate_range("2024-01-08", periods=4, name="date")
    )
    closes = placebo(stocks(prices, Hold(), instruments={"A": {"multiplier": 10}}))[0]
    assert closes["close"].diff().abs().tolist()[1:] == [5, 2, 4]


def test_only_the_brokers_share_of_a_swap_is_left():
    swaps = {"EURUSD": {"swap_long": 0.03, "swap_short": -0.05}}
    config = fxsim.configure({"EURUSD": walk(1)}, Hold(), market="fx", instruments=swaps, cash_rate=0.04)
    blueprint = without_carry(Plan(config).blueprint)
    swap = blueprint.instruments[0].swap
    assert (swap.long, swap.short, blueprint.cash_rate) == pytest.approx((-0.01, -0.01, 0.0))


def test_a_series_of_borrow_fees_is_a_cost_that_a_placebo_keeps():
    prices = trending(3, 40)
    fees = {"path": pd.DataFrame({"fee": 36.5}, prices.index), "unit": "percent"}
    terms = {"series": {"fees": fees}, "instruments": {"A": {"borrow_fee": "fees"}}, "start": prices.index[5]}
    plan = Plan(stocks({"A": prices}, fxsim.BuyHold({"A": -0.5}), **terms))
    simulation = Simulation(without_carry(plan.blueprint))
    for batch in Mirror.of(plan.batches, plan.blueprint.instruments, LONG_AGO).batches(0, 0):
        simulation.run(batch)
    days = (prices.index[-1] - prices.index[6]).days
    assert simulation.summary()["carry"] == {"borrow": pytest.approx(-500 * days, rel=0.15)}
    assert plan.series_for_plugins == {}


def edge(**settings):
    return stocks(trending(3, 1200), fxsim.SmaCross(2, 8), **{"costs": [], "cash_rate": 0, **settings})


def test_a_real_edge_stands_out_among_199_placebos():
    found = fxsim.validate(edge(), **QUICK)
    assert (found.verdict, found.placebo_p_value, len(found.placebos)) == ("PASS", 1 / 200, 199)
    assert abs(found.placebos["uplift"].mean()) < 0.1 < found.placebos["uplift"].std()


def test_a_placebos_uplift_is_that_of_a_validation_on_its_prices():
    found = fxsim.validate(edge(), placebos=20, **QUICK)
    start = pd.Timestamp(found.start).value
    bars = placebo(edge(), 7, start=start)[0]
    days = pd.DatetimeIndex(pd.to_datetime(bars["time"]).dt.normalize(), name="date")
    again = fxsim.validate(
        edge().with_values({"data.0.path": bars[["open", "close"]].set_axis(days)}), **QUICK
    )
    assert again.uplift == pytest.approx(found.placebos["uplift"][7], abs=1e-9)


class Churn(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = 1.0 - bar.target[0]


def test_beating_a_baseline_that_only_pays_more_is_no_edge():
    config = stocks(walk(1, step=0.003), Hold(), costs=fxsim.Fee(bps=10))
    found = fxsim.validate(config, baseline=Churn(), **QUICK)
    assert found.p_value < 0.01 and found.uplift > 3
    assert (found.verdict, found.failed) == ("REJECT", ["placebo_p_value"])
    # With nine of 199 as good, the real market is tenth of 200.
    assert found.placebo_markets["matched"] == 9
    assert found.placebo_p_value == 10 / (1 + len(found.placebos))
    unchecked = fxsim.validate(config, {"account.cash_rate": 0}, baseline=Churn(), placebos=0, **QUICK)
    assert list(unchecked.unstated) == ["baseline"] and "No placebo markets" in unchecked.assumptions[0]


class Fussy(fxsim.SmaCross):
    def on_bar(self, bar):
        assert bar.close[0] > self.floor, "too low"
        fxsim.SmaCross.on_bar(self, bar)

    floor: float = 0.0


def test_a_placebo_that_fails_counts_against_the_book():
    prices = trending(3, 1200)
    sleeve = Fussy(2, 8, floor=0.99 * prices["close"].min())
    found = fxsim.validate(stocks(prices, sleeve), **QUICK)
    assert found.failed == ["placebo_p_value"] and found.placebo_markets["failed"] == 9
    assert "too low" in found.assumptions[0]


def test_placebos_depend_on_the_seed_and_not_on_the_workers():
    grid = {"grid": {"sleeves.sma_cross.slow": [6, 8, 12]}, "train": "1y", "test": "2y"}
    settings = {"resamples": 500, "placebos": 25, **grid}
    one, two, other = (
        fxsim.validate(edge(), workers=workers, seed=seed, **settings).placebos["uplift"].to_list()
        for workers, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert one == two and len(one) == 25 and set(one).isdisjoint(other)


def test_placebos_resume_from_the_folder(tmp_path):
    def stop(done, total):
        if done > 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fxsim.validate(edge(), out=tmp_path, placebos=60, progress=stop, **QUICK)
    kept = [json.loads(line)[0] for line in (tmp_path / "work/placebos.jsonl").read_text().splitlines()]
    resumed = fxsim.validate(edge(), out=tmp_path, placebos=60, **QUICK)
    assert 5 < len(kept) < 60 == len((tmp_path / "work/placebos.jsonl").read_text().splitlines())
    assert resumed.summary == fxsim.validate(edge(), placebos=60, **QUICK).summary
    assert fxsim.load(tmp_path).placebos.equals(resumed.placebos)


def test_both_p_values_are_charged_for_the_ideas_tried():
    alone, charged = (fxsim.validate(edge(), tried=tried, **QUICK) for tried in (1, 4))
    assert charged.p_value == pytest.approx(4 * alone.p_value)
    assert (charged.placebo_p_value, len(charged.placebos)) == (4 / 240, 239)
    with pytest.raises(fxsim.ConfigError, match="Raise `placebos` to at least 80"):
        fxsim.validate(edge(), tried=4, placebos=50, **QUICK)


class Breakout(fxsim.Sleeve):
    """Enters on a stop either side of the close, and leaves at the next open."""

    def on_bar(self, bar):
        bar.order(0, -bar.position[0])
        for side in 1, -1:
            bar.order(0, side * 1e5 / bar.close[0], stop=bar.close[0] * (1 + side * 0.008), bars=1)


def jumpy(seed, drift, steps):
    """Bars of few steps, so that the price jumps past a stop's level."""
    moves = np.random.default_rng(seed).normal(drift / steps, 0.01 / steps**0.5, (1000, steps))
    path = 100 * np.cumprod(1 + moves).reshape(moves.shape)
    bars = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(bars, pd.bdate_range("2015-01-05", periods=1000, name="date"))


def test_what_stops_gain_on_any_market_does_not_pass_against_a_baseline_that_fell():
    config = stocks(jumpy(0, -0.002, 60), Breakout(), costs=[], cash_rate=0)
    found = fxsim.validate(config, placebos=39, **QUICK)
    assert found.alpha_p_value < 0.05 and found.uplift > found.placebos["uplift"].max()
    assert found.failed == ["placebo_p_value"]


def test_an_uplift_that_placebos_mostly_gain_too_does_not_pass(fxsim_command, tmp_path):
    """A fee for each share weighs less as the real price rises, and a placebo's price does not rise."""
    config = stocks(jumpy(0, 0.002, 6), Breakout(), costs=fxsim.Fee(per_unit=0.04), cash_rate=0)
    found = fxsim.validate(config, baseline="cash", placebos=39, out=tmp_path, **QUICK)
    assert found.placebo_p_value == 1 / 40 and found.placebos["uplift"].mean() > found.uplift / 2
    assert (found.verdict, found.failed) == ("REJECT", ["placebo_mean"])
    fxsim_command("report", tmp_path)
    assert "which is most of its uplift" in (tmp_path / "report.html").read_text()
