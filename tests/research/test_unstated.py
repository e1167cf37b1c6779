"""A PASS may not rest on what the config left out."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import QUICK, STATED, Hold, stocks, trending, verdict, walk

import fxsim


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


def test_a_baseline_that_is_crippled_by_accident_is_no_rival():
    days = pd.bdate_range("2015-01-01", periods=1000, name="date")
    returns = np.random.default_rng(0).normal(0, 0.005, 1000)
    returns += 0.001 - returns.mean()
    returns[20] = -0.06
    prices = pd.DataFrame({"close": 100 * np.cumprod(1 + returns)}, days)

    def why_untested(weight, **settings):
        config = stocks(prices, fxsim.BuyHold(), **STATED | settings)
        baseline = {"use": "weights", "table": lambda closes: closes * 0 + weight, "rebalance": "bar"}
        return fxsim.validate(config, baseline=baseline, **QUICK | {"placebos": 0}).unstated["baseline"]

    lots = {"cash": 10_000, "instruments": {"*": {"lot": 1}}}
    assert verdict(stocks(prices, fxsim.BuyHold(), **STATED, **lots), baseline="cash") == ("PASS", [])
    assert "never trades" in why_untested(0)
    assert "lost 100%" in why_untested(20, leverage=50)
    assert "whole lots" in why_untested(0.002, **lots)
    assert "pays more" in why_untested(0.5, cash=1_000, costs=fxsim.Fee(bps=1, minimum=0.5))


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


@pytest.mark.parametrize(
    ("ahead", "keys", "expected"),
    [
        (0, {"lag": "1d"}, ("UNTESTED", ["stamp"])),
        (0, {"lag": "1d", "stamp": "open"}, ("REJECT", [])),
        (1, {"lag": "6d"}, ("PASS", [])),  # a true forecast, which is known once its week is over
    ],
)
def test_a_lag_shorter_than_a_rows_period_does_not_stand_for_its_stamp(ahead, keys, expected):
    prices = walk(1)
    weekly = prices["close"].pct_change().resample("W", label="left").sum().shift(-ahead).dropna()
    series = {"signal": {"path": weekly, **keys}}
    assert verdict(stocks(prices, Follow(), series=series, **STATED)) == expected


@pytest.mark.parametrize("column", ["funding_rate", "depth"])
@pytest.mark.parametrize(("stamp", "expected"), [(None, ("UNTESTED", ["stamp"])), ("open", ("REJECT", []))])
def test_a_resampled_series_needs_its_stamp_whatever_it_is_called(column, stamp, expected):
    hours = pd.date_range("2024-01-01", periods=24 * 60, freq="h", tz="UTC", name="time")
    prices = walk(1, len(hours), step=0.002).set_axis(hours)
    rows = prices["close"].diff().resample("8h").sum().rename(column)
    series = {"signal": {"path": rows, "stamp": stamp}}
    config = fxsim.configure({"BTCUSD": prices}, Follow(), series=series, market="crypto", **STATED)
    assert verdict(config) == expected


@pytest.mark.parametrize(
    ("jitter", "stamp", "expected"),
    [(0, None, ("UNTESTED", ["stamp"])), (0, "close", ("PASS", [])), (600, None, ("PASS", []))],
    ids=["resampled", "stated", "true forecasts, at their own seconds"],
)
def test_a_resampled_series_needs_its_stamp_though_its_empty_periods_have_no_row(jitter, stamp, expected):
    hours = pd.date_range("2024-01-01", periods=24 * 90, freq="h", tz="UTC", name="time")
    prices, random = walk(1, len(hours), step=0.002).set_axis(hours), np.random.default_rng(0)
    rows = prices["close"].diff().resample("8h").sum().sample(frac=0.4, random_state=0).sort_index()
    rows.index += pd.to_timedelta(random.integers(0, jitter + 1, len(rows)), "s")
    series = {"signal": {"path": rows.rename_axis("time"), "lag": "5min", "stamp": stamp}}
    config = fxsim.configure({"BTCUSD": prices}, Follow(), series=series, market="crypto", **STATED)
    assert verdict(config) == expected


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


def test_a_table_that_has_lost_its_first_rows_is_still_found():
    closes = walk(1)["close"]
    is_low = (closes < closes.rolling(11, center=True).mean()).tolist()
    assert verdict(stocks(walk(1), Replay(is_low[:-20]), **STATED)) == ("UNTESTED", ["series"])


class Loads(Replay):
    path: str = ""

    def arrays(self, n):
        return {"weights": np.loadtxt(self.path)}


def test_a_table_that_a_plugin_loads_as_it_starts_does_not_pass(tmp_path):
    closes, path = walk(1)["close"], str(tmp_path / "weights.txt")
    np.savetxt(path, closes < closes.rolling(11, center=True).mean())
    assert verdict(stocks(walk(1), Loads(path=path), **STATED)) == ("UNTESTED", ["series"])


class KeepsCloses(fxsim.Sleeve):
    row: int = 0

    def arrays(self, n):
        return {"closes": np.full(1200, np.nan)}

    def on_bar(self, bar):
        self.closes[self.row] = bar.close[0]
        bar.target[0] = np.nan_to_num(np.sign(bar.close[0] - self.closes[max(self.row - 5, 0)]))
        self.row += 1


def test_room_for_a_plugins_own_history_is_no_table():
    assert verdict(stocks(trending(3, 1200), KeepsCloses(), **STATED)) == ("PASS", [])


class Remembers(fxsim.Sleeve):
    def __init__(self):
        super().__init__()
        self.closes = []

    def on_bar(self, bar):
        self.closes.append(bar.close[0])
        bar.target[0] = bar.close[0] > np.mean(self.closes[-5:])


def test_the_history_that_a_plugin_keeps_as_it_goes_is_no_table():
    assert verdict(stocks(trending(3, 1200), Remembers(), **STATED)) == ("PASS", [])


def test_what_a_plugin_learnt_in_an_earlier_run_is_no_edge():
    after = {}  # the return that last followed each return

    class Learns(fxsim.Sleeve):
        last = 0.0

        def features(self):
            return {"move": fxsim.returns()}

        def on_bar(self, bar):
            if self.last:
                after[self.last] = after.get(self.last, 0.0) + bar.move[0]
            self.last = round(float(np.nan_to_num(bar.move[0])), 4)
            bar.target[0] = np.sign(after.get(self.last, 0.0))

    config = stocks(walk(1, step=0.005), Learns(), **STATED)
    assert verdict(config) == ("REJECT", [])
    assert verdict(config) == ("UNTESTED", ["arrays"])


def test_a_memory_that_the_same_market_leaves_unchanged_is_found_without_placebos():
    seen = {"low": np.inf, "high": 0.0}

    class Fades(fxsim.Sleeve):
        def on_bar(self, bar):
            seen.update(low=min(seen["low"], bar.close[0]), high=max(seen["high"], bar.close[0]))
            bar.target[0] = 1.0 if bar.close[0] < (seen["low"] + seen["high"]) / 2 else -1.0

    config = stocks(walk(5, step=0.005), Fades(), **STATED)
    fxsim.run(config)
    assert list(fxsim.validate(config, **QUICK | {"placebos": 0}).unstated) == ["arrays"]


def test_a_study_does_not_pass_or_reject_an_arm_with_something_unstated():
    arms = [{"name": "free"}, {"name": "stated", "costs": []}, {"name": "held", "sleeves": [{"use": Hold()}]}]
    tables = {"arms": arms, "stop": {"arms": ["free", "held"], "conclusion": "Stop."}}
    found = fxsim.study(tables, config=stocks(trending(3, 1200), fxsim.SmaCross(2, 8)), workers=1)
    assert found.verdicts == {"free": "UNTESTED", "stated": "PASS", "held": "REJECT"}
    assert found.conclusions == [] and "costs" in found.arms["reason"][0]
    assert found.arms["holm_placebo_p_value"].to_list() == [3 / 200, 3 / 200, None]


def test_a_table_that_peeks_needs_its_stamp_though_it_would_also_pass_a_row_later():
    prices = trending(3, 1200)
    slow = np.sign(prices["close"].diff(4)).fillna(0)
    peek = np.sign(prices["open"].shift(-2) - prices["open"].shift(-1)).fillna(0)
    table = (0.25 * slow + 0.75 * peek).to_frame("A")
    config = stocks(prices, fxsim.Weights(table.shift().fillna(0), stamp="close"), **STATED)
    assert verdict(config, baseline="cash", drawdown_limit=0.9) == ("PASS", [])
    config = stocks(prices, fxsim.Weights(table), **STATED)
    assert verdict(config, baseline="cash", drawdown_limit=0.9) == ("UNTESTED", ["stamp"])


def test_a_series_in_local_time_needs_its_timezone():
    hours = pd.date_range("2021-01-01", periods=24 * 60, freq="h", tz="UTC")
    closes = pd.Series(100 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.002, len(hours))), hours)
    mood = closes.pct_change(12).dropna().tz_convert("America/New_York").tz_localize(None)

    def follows(closes, mood=fxsim.series("mood")):  # noqa: B008
        return np.sign(mood).to_frame("BTCUSD")

    def read(**keys):
        data, series = {"BTCUSD": closes.to_frame("close")}, {"mood": {"path": mood, **keys}}
        config = fxsim.configure(data, fxsim.Weights(follows), series=series, stamp="open", **STATED)
        return verdict(config)

    assert read() == ("UNTESTED", ["timezone"])
    assert read(timezone="America/New_York") == ("REJECT", [])
    assert read(timezone="UTC") == ("PASS", [])


def test_holding_a_stock_does_not_pass_by_leaving_out_an_index_that_is_only_a_signal():
    data = {"A": walk(1, 1200, drift=0.001, step=0.005), "INDEX": walk(3, 1200, drift=0.0005, step=0.03)}
    config = stocks(data, fxsim.BuyHold(weights={"A": 1}), **STATED)
    found = fxsim.validate(config, **QUICK)
    assert found.verdict == "UNTESTED" and "never trades INDEX" in found.unstated["baseline"]
    assert verdict(config, baseline="buy_hold") == ("UNTESTED", ["baseline"])
    assert verdict(config, baseline={"use": "buy_hold", "symbols": list(data)}) == ("PASS", [])


def test_a_function_that_reads_a_file_itself_does_not_pass(tmp_path):
    prices = walk(1)
    prices["close"].diff().shift(-1).to_csv(tmp_path / "news.csv")

    def follows_news(closes):
        news = pd.read_csv(tmp_path / "news.csv")["close"].to_numpy()[: len(closes)]
        return np.nan_to_num(np.sign(news))[:, None]

    def keeps_a_log(closes):
        closes.tail(1).to_csv(tmp_path / "log.csv")
        return np.sign(closes.diff(5))

    found = fxsim.validate(stocks(prices, fxsim.Weights(follows_news), **STATED), **QUICK)
    assert found.verdict == "UNTESTED"
    assert "reads news.csv itself" in found.unstated["series"]
    assert verdict(stocks(trending(1), fxsim.Weights(keeps_a_log), **STATED)) == ("PASS", [])


class SameMonth(fxsim.Sleeve):
    look_up: object = None

    def on_bar(self, bar):
        bar.target[0] = self.look_up(pd.Timestamp(bar.time).to_period("M"))


@pytest.mark.parametrize("form", ["groupby", "pairs", "text", "periods", "column"])
def test_a_plugins_own_table_of_months_does_not_pass(form):
    """Each month's result is looked up during that month."""
    prices = walk(1, 1200)
    moves = prices["close"].diff()
    rises = (moves.groupby(moves.index.to_period("M")).sum() > 0).astype(float).rename_axis("month")
    by_pair = rises.groupby([rises.index.year, rises.index.month]).last()
    pairs, texts, periods = by_pair.to_dict(), rises.rename(str).to_dict(), rises.to_dict()
    rows = rises.reset_index()
    look_up = {
        "groupby": lambda month: by_pair[month.year, month.month],
        "pairs": lambda month: pairs[month.year, month.month],
        "text": lambda month: texts[str(month)],
        "periods": lambda month: periods[month],
        "column": lambda month: rows["close"][rows["month"].searchsorted(month)],
    }[form]
    found = fxsim.validate(stocks(prices, SameMonth(look_up), **STATED), placebos=0, resamples=500)
    assert (found.verdict, list(found.unstated)) == ("UNTESTED", ["series"])


@fxsim.compiled
class KnowsTheDrift(fxsim.Sleeve):
    file: str = ""

    def arrays(self, n):
        return {"side": np.sign(pd.read_csv(self.file)[["close"]].diff().mean().to_numpy())}

    def on_bar(self, bar):
        bar.target[:] = self.side


def test_a_compiled_sleeve_that_reads_a_file_itself_does_not_pass(tmp_path):
    prices = walk(1, drift=0.002)
    prices.to_csv(file := tmp_path / "prices.csv")
    config = stocks(prices, KnowsTheDrift(file=str(file)), **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["series"])
