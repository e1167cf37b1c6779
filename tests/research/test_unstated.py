"""A PASS may not rest on what the config left out."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import Hold, stocks, trending, walk

import fxsim

QUICK = {"resamples": 500, "placebos": 20, "workers": 1}
STATED = {"costs": [], "cash_rate": 0}


def verdict(config, **settings):
    found = fxsim.validate(config, **QUICK, **settings)
    return found.verdict, list(found.unstated)


def test_costs_must_be_stated_or_quoted():
    prices, sleeve = trending(3, 1200), fxsim.SmaCross(2, 8)
    quotes = pd.DataFrame({"bid": prices["close"] * 0.9999, "ask": prices["close"] * 1.0001})
    assert verdict(stocks(prices, sleeve)) == ("UNTESTED", ["costs"])
    assert verdict(stocks(prices, sleeve, costs=[])) == ("PASS", [])
    assert verdict(stocks(quotes, sleeve)) == ("PASS", [])


def test_costs_for_other_symbols_are_not_enough():
    def book(*costs):
        data = {"A": trending(3, 1200), "B": walk(1, 1200)}
        return stocks(data, fxsim.SmaCross(2, 8, symbols=["A"]), costs=list(costs))

    other = fxsim.Fee(bps=5, symbols=["B"])
    assert verdict(book(other)) == ("UNTESTED", ["costs"])
    assert verdict(book(other, fxsim.Spread(bps=0, symbols=["A"]))) == ("PASS", [])


def test_a_rejection_needs_nothing_stated():
    assert verdict(stocks(walk(1), fxsim.SmaCross(2, 8))) == ("REJECT", [])


def test_a_pair_that_is_held_overnight_needs_a_swap():
    def pair(**settings):
        return fxsim.configure({"EURUSD": trending(3, 1200)}, fxsim.SmaCross(2, 8), **STATED, **settings)

    assert verdict(pair()) == ("UNTESTED", ["swap"])
    assert verdict(pair(instruments={"*": {"swap_long": 0, "swap_short": 0}})) == ("PASS", [])


class Mornings(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = 8 <= bar.time // 3_600_000_000_000 % 24 < 12


def test_a_book_that_is_flat_each_night_needs_a_swap_only_for_its_baseline():
    hours = pd.date_range("2024-01-08", periods=24 * 90, freq="h", tz="UTC", name="time")
    hours = hours[hours.day_of_week < 4]
    returns = np.random.default_rng(0).normal(0, 5e-4, len(hours)) + np.where(
        np.isin(hours.hour, (9, 10)), 1e-3, -1e-4
    )
    config = fxsim.configure(
        {"EURUSD": pd.DataFrame({"close": np.cumprod(1 + returns)}, hours)}, Mornings(), **STATED
    )
    assert verdict(config, baseline="cash") == ("PASS", [])
    assert verdict(config) == ("UNTESTED", ["swap"])


def test_a_bill_fund_is_no_skill():
    random, days = np.random.default_rng(0), pd.bdate_range("2010-01-04", periods=2520, name="date")
    returns = 0.04 / 252 + random.normal(0, [0.01, 1e-4], (2520, 2))
    closes = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), days, ["SPY", "BIL"])
    sleeve = fxsim.BuyHold(weights={"SPY": 0.2, "BIL": 0.8}, rebalance="month")
    assert verdict(stocks([closes], sleeve, costs=[])) == ("UNTESTED", ["cash_rate"])
    assert verdict(stocks([closes], sleeve, costs=[], cash_rate=0.04)) == ("REJECT", [])


def test_a_table_whose_edge_is_in_one_row_needs_its_stamp():
    prices = walk(1)
    tomorrow = (prices["close"].shift(-1) > prices["open"].shift(-1)).astype(float).to_frame("A")
    assert verdict(stocks(prices, fxsim.Weights(tomorrow), **STATED)) == ("UNTESTED", ["stamp"])
    stated = fxsim.validate(stocks(prices, fxsim.Weights(tomorrow, stamp="close"), **STATED), **QUICK)
    assert stated.verdict == "PASS" and "taken on trust" in stated.assumptions[0]


def test_a_table_that_survives_a_row_of_delay_needs_no_stamp():
    prices = trending(3, 1200)
    rising = (prices["close"] > prices["close"].rolling(5).mean()).astype(float).to_frame("A")
    assert verdict(stocks(prices, fxsim.Weights(rising), **STATED)) == ("PASS", [])


class Follow(fxsim.Sleeve):
    def features(self):
        return {"signal": fxsim.series("signal")}

    def on_bar(self, bar):
        bar.target[0] = bar.signal[0] > 0


@pytest.mark.parametrize(("stamp", "expected"), [(None, ("UNTESTED", ["stamp"])), ("open", ("REJECT", []))])
def test_a_series_that_is_labelled_by_the_start_of_its_periods_does_not_pass(stamp, expected):
    prices = walk(1)
    weekly = prices["close"].pct_change().resample("W-WED", label="left", closed="left").sum()
    series = {"signal": {"path": weekly, "stamp": stamp}}
    assert verdict(stocks(prices, Follow(), series=series, **STATED)) == expected


def test_a_series_with_a_row_for_each_bar_needs_its_stamp_if_its_edge_is_in_one_row():
    prices = walk(1)
    series = {"signal": prices["close"].diff().shift(-1).fillna(0)}
    assert verdict(stocks(prices, Follow(), series=series, **STATED)) == ("UNTESTED", ["stamp"])


def test_a_series_by_symbol_is_put_one_of_each_symbols_rows_later():
    data = {f"S{k}": walk(k) for k in range(5)}
    ahead = {name: data[name]["close"][k::5].pct_change().shift(-1) for k, name in enumerate(data)}
    rows = pd.concat(ahead, names=["symbol"]).rename("value").dropna().reset_index()
    sleeve = fxsim.Weights(lambda closes, x: np.sign(x).fillna(0) / 5, x=fxsim.series("x"))
    assert verdict(stocks(data, sleeve, series={"x": rows}, **STATED)) == ("UNTESTED", ["stamp"])


class Replay(fxsim.Sleeve):
    weights: object = None
    row: int = 0

    def on_bar(self, bar):
        bar.target[0] = self.weights[self.row % len(self.weights)]
        self.row += 1


def test_a_table_that_a_plugin_holds_itself_does_not_pass():
    closes = walk(1)["close"]
    is_low = closes < closes.rolling(11, center=True).mean()
    found = fxsim.validate(stocks(walk(1), Replay(is_low.to_numpy(float)), **STATED), **QUICK)
    assert found.verdict == "UNTESTED" and "`self.weights`" in found.unstated["series"]
    seasons = Replay(np.repeat([1.0, 0.0], 25))  # too short to be a table of the bars
    assert verdict(stocks(trending(3, 1200), seasons, **STATED)) == ("PASS", [])


def test_a_study_does_not_pass_or_reject_an_arm_with_something_unstated():
    arms = [{"name": "free"}, {"name": "stated", "costs": []}, {"name": "held", "sleeves": [{"use": Hold()}]}]
    tables = {"arms": arms, "stop": {"arms": ["free", "held"], "conclusion": "Stop."}}
    found = fxsim.study(tables, config=stocks(trending(3, 1200), fxsim.SmaCross(2, 8)), workers=1)
    assert found.verdicts == {"free": "UNTESTED", "stated": "PASS", "held": "REJECT"}
    assert found.conclusions == [] and "costs" in found.arms["reason"][0]
    assert found.arms["holm_placebo_p_value"].to_list() == [3 / 200, 3 / 200, None]
