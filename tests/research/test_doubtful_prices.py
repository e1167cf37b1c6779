"""A PASS may not rest on prices that nobody could have traded at."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import NO_SWAP, STATED, stocks, trending, verdict, walk

import fxsim
from fxsim.engine.io.batch import Batch
from fxsim.engine.plugins.scope import Instrument
from fxsim.research import untradable


class FollowTheDay(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = np.sign(bar.close[0] - bar.open[0])


def test_bars_that_were_filled_forward_are_no_edge():
    """The copy of a bar offers its open again, after its close is known."""
    prices = walk(1)
    filled = prices.mask(pd.Series(np.arange(600) % 3 == 1, prices.index), axis=0).ffill()
    assert verdict(stocks(filled, FollowTheDay(), **STATED), baseline="cash") == ("UNTESTED", ["volume"])
    traded = filled.assign(volume=1000.0 + np.arange(600))
    assert verdict(stocks(traded, FollowTheDay(), **STATED), baseline="cash") == ("PASS", [])


def test_a_bar_loses_its_open_too_when_that_is_in_an_earlier_batch():
    def rows(name, times, instruments, prices):
        return {"time": np.array(times), "instrument": np.uint32(instruments), name: np.array(prices, float)}

    batches = [
        Batch(rows("close", [2, 4], [0, 1], [5, 9]), rows("price", [1, 3, 3], [0, 0, 1], [5, 5, 9])),
        Batch(rows("close", [6, 8], [0, 0], [5, 6]), rows("price", [7], [0], [6])),
    ]
    instruments = [Instrument("A", "USD"), Instrument("B", "USD")]
    repeats = untradable.find_repeats(lambda: batches, instruments, [0, 1], start=0)
    left = list(untradable._without_bars(lambda: batches, repeats.bars, 2))
    assert repeats.instruments == [0]
    assert [each.closes["time"].tolist() for each in left] == [[2, 4], [8]]
    assert [each.opens["price"].tolist() for each in left] == [[5, 9], [6]]


class ShortEachDay(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.order(0, -1000)
        bar.order(0, 1000, at="close", reduce_only=True)


def with_ranges(prices):
    return prices.assign(high=1.002 * prices.max(axis=1), low=prices.min(axis=1) / 1.002)


def test_an_adjusted_close_beside_raw_opens_is_no_edge():
    prices = with_ranges(walk(1))
    prices["close"] *= np.linspace(0.99, 1, 600)
    assert verdict(stocks(prices, ShortEachDay(), **STATED), baseline="cash") == ("UNTESTED", ["columns"])


def test_a_backtest_of_orders_says_that_the_bars_have_no_ranges():
    for prices, is_said in ((walk(1, 9), True), (with_ranges(walk(1, 9)), False)):
        notes = fxsim.run(stocks(prices, ShortEachDay())).summary["assumptions"]
        assert any("flatters stops" in note for note in notes) == is_said


def test_a_real_edge_passes_on_bars_with_repeats_and_missing_opens():
    prices, day = with_ranges(trending(3, 1200)), np.arange(1200)
    prices.loc[day % 20 == 5, "open"] = np.nan
    prices.iloc[10::20] = prices.iloc[9::20].to_numpy()
    assert verdict(stocks(prices, fxsim.SmaCross(2, 8), **STATED)) == ("PASS", [])


@pytest.mark.parametrize(
    ("rate", "window", "days", "expected"),
    [
        (walk(1, 1200), 1, slice(4, None, 5), ("UNTESTED", ["hedged"])),
        (trending(3, 1200), 5, slice(None), ("PASS", [])),
    ],
    ids=["weekly rates", "a real trend"],
)
def test_buying_abroad_at_a_stale_exchange_rate_is_no_edge(rate, window, days, expected):
    """B moves with the euro, and A is a quiet fund in euros."""
    data = [
        {"path": walk(2, 1200, step=0.001), "symbol": "A", "currency": "EUR"},
        {"path": rate, "symbol": "B"},
        {"path": rate[["close"]][days] / 100, "symbol": "EURUSD", "tradable": False, "stamp": "close"},
    ]
    sleeve = fxsim.Weights(lambda closes: np.sign(closes.B.diff(window)).to_frame("A") / 4, blank="zero")
    config = stocks(data, sleeve, start="2015-02-02", **STATED)
    assert verdict(config, baseline="cash") == expected


def follows_b(closes):
    return np.sign(closes.B.diff()).to_frame("A")


def test_an_open_that_copies_the_last_close_is_no_edge():
    """New York's afternoon reaches London's next close, and this open is from before it."""
    news, days = np.random.default_rng(0).normal(0, 0.01, 601), walk(1).index
    london = pd.DataFrame({"close": 100 * np.cumprod(1 + news[:-1] / 4 + news[1:] / 100)}, days)
    data = [
        {"path": london.assign(open=london["close"].shift().bfill()), "symbol": "A", "market": "XLON"},
        {"path": pd.DataFrame({"close": 100 * np.cumprod(1 + news[1:])}, days), "symbol": "B"},
    ]
    sleeve = fxsim.Weights(follows_b, blank="zero")
    assert verdict(stocks(data, sleeve, **STATED), baseline="cash") == ("UNTESTED", ["columns"])


def test_a_stock_with_a_few_bars_is_not_taken_for_heikin_ashi():
    prices = trending(3, 1200)
    brief = pd.DataFrame({"open": [10, 11, 12.0], "close": [12, 13, 12.5]}, prices.index[300:303])
    config = stocks({"A": prices, "B": brief}, fxsim.SmaCross(2, 8), **STATED)
    assert verdict(config) == ("PASS", [])


def test_hours_that_all_have_the_days_open_are_no_edge():
    hours = pd.date_range("2024-01-01", periods=24 * 60, freq="h", tz="UTC", name="time")
    real = walk(1, len(hours), step=0.002).set_axis(hours)
    logged = real.assign(open=real["open"].groupby(hours.date).transform("first"))

    def judged(bars):
        follows = fxsim.Weights(lambda closes: np.sign(closes.diff(6)) / 4)
        config = fxsim.configure({"BTCUSD": bars}, follows, market="crypto", **STATED)
        return verdict(config, baseline="cash")

    assert judged(logged) == ("UNTESTED", ["columns"])
    assert judged(logged[["close"]]) == judged(real) == ("REJECT", [])


@pytest.mark.parametrize(
    ("fill", "expected"), [("same_close", ("UNTESTED", ["fill"])), ("next_open", ("REJECT", []))]
)
def test_closes_that_copy_their_opens_are_no_edge(fill, expected):
    real = walk(1, step=0.005)
    bars = real.assign(high=real.max(axis=1), low=real.min(axis=1), close=real["open"])

    class Follows(fxsim.Sleeve):
        def features(self):
            return {"side": np.sign(fxsim.highest(1) + fxsim.lowest(1) - 2 * fxsim.latest())}

        def on_bar(self, bar):
            bar.target[0] = bar.side[0] / 2

    assert verdict(stocks(bars, Follows(), fill=fill, **STATED), baseline="cash") == expected


def test_heikin_ashi_bars_are_no_edge():
    real = walk(1, step=0.005)
    close = real[["open", "close"]].mean(axis=1)
    averages = pd.DataFrame(
        {"open": close.shift().bfill().ewm(alpha=0.5, adjust=False).mean(), "close": close}
    )
    assert verdict(stocks(real, fxsim.SmaCross(2, 5), **STATED)) == ("REJECT", [])
    assert verdict(stocks(averages.round(2), fxsim.SmaCross(2, 5), **STATED)) == ("UNTESTED", ["columns"])


@pytest.mark.parametrize(("stamp", "expected"), [(None, ("UNTESTED", ["stamp"])), ("close", ("REJECT", []))])
def test_bars_that_are_read_an_hour_late_are_no_edge(stamp, expected):
    at_opens = walk(1, 1500, step=0.002).set_axis(pd.date_range("2024", periods=1500, freq="h", tz="UTC"))
    data = [
        {"path": at_opens.shift(freq="h"), "symbol": "A", "market": "crypto", "stamp": stamp},
        {"path": at_opens, "symbol": "B", "market": "crypto", "stamp": "open"},
    ]
    config = fxsim.configure(data, fxsim.Weights(follows_b, blank="zero"), **STATED)
    assert verdict(config, baseline="cash") == expected


class CatchesUp(fxsim.Sleeve):
    def features(self):
        return {"leader": fxsim.close_of("B")}

    def on_bar(self, bar):
        bar.target[0] = -0.5 if bar.leader[0] < bar.close[0] else 0.5


@pytest.mark.parametrize(
    ("stamp", "fill", "expected"),
    [
        (None, "same_close", ("UNTESTED", ["stamp"])),
        ("close", "same_close", ("REJECT", [])),
        (None, None, ("REJECT", [])),
    ],
)
def test_prices_of_each_months_first_day_are_gone_by_its_end(stamp, fill, expected):
    daily = walk(1, 2000)[["close"]]
    data = [
        {"path": daily.resample("BMS").first(), "symbol": "A", "market": "fx", "stamp": stamp},
        {"path": daily, "symbol": "B", "market": "fx", "tradable": False},
    ]
    config = fxsim.configure(
        data, CatchesUp(), instruments={"A": NO_SWAP}, **STATED, **({"fill": fill} if fill else {})
    )
    assert verdict(config, baseline="cash") == expected


def test_one_table_of_closes_from_two_time_zones_is_no_edge():
    new_york = walk(1)["close"]
    closes = pd.DataFrame({"A": new_york.shift().bfill(), "B": new_york})
    config = fxsim.configure(closes, fxsim.Weights(follows_b, blank="zero"), fill="same_close", **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["market"])


def test_bars_that_were_interpolated_are_no_edge():
    """A made-up close foretells the rest of its line."""
    closes = walk(1, 1200)[["close"]]
    filled = closes.mask(pd.Series(np.arange(1200) % 8 > 2, closes.index), axis=0).interpolate()
    follow = fxsim.Weights(lambda closes: np.sign(closes.diff()) / 2)
    assert verdict(stocks(filled, follow, **STATED), baseline="cash") == ("UNTESTED", ["volume"])


def test_the_bar_that_is_left_out_is_the_one_midway():
    closes = np.array([5, 7, 8.1, 9.2, 3, 4])
    rows = {"time": np.arange(1, 7), "instrument": np.zeros(6, np.uint32), "close": closes}
    repeats = untradable.find_repeats(lambda: [Batch(rows)], [Instrument("A", "USD")], [0], start=0)
    assert closes[repeats.bars].tolist() == [8.1]


def test_buying_the_lowest_adjusted_prices_is_no_edge():
    """Stocks that rose have split, which lowered their earlier prices."""
    closes = {f"S{k}": walk(k, 1200)[["close"]] for k in range(30)}
    adjusted = {name: 100 * each / each.iloc[-1] for name, each in closes.items()}
    cheap = fxsim.LongShort(-fxsim.latest())
    assert verdict(stocks(adjusted, cheap, adjusted=True, **STATED)) == ("UNTESTED", ["adjusted"])
    assert verdict(stocks(adjusted, cheap, adjusted=False, **STATED)) == ("UNTESTED", ["adjusted"])
    splits = pd.DataFrame({"split": 0.0}, closes["S0"].index[:1])
    none = {"series": {"s": splits}, "instruments": {"S0": {"splits": "s"}}}
    assert verdict(stocks(adjusted, cheap, adjusted=False, **none, **STATED)) == ("PASS", [])


def test_a_real_edge_passes_whatever_the_levels_of_its_prices():
    data = {"A": trending(3, 1200), "B": trending(4, 1200) / 50}
    assert verdict(stocks(data, fxsim.SmaCross(2, 8), adjusted=True, **STATED)) == ("PASS", [])


class TowardsTheRange(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = np.sign(bar.high[0] + bar.low[0] - 2 * bar.close[0]) / 4


@pytest.mark.parametrize(
    ("early", "keys"), [("range", ["columns"]), ("open", ["columns", "fill"]), ("evening", ["fill"])]
)
def test_parts_of_the_next_bar_are_no_edge_at_the_same_close(early, keys):
    prices = walk(1)
    if early == "range":
        prices = prices.join(with_ranges(prices)[["high", "low"]].shift(-1))
    elif early == "evening":  # the range takes in trading after the close, up to the next open
        opens = prices["close"].shift().bfill() * (1 + 0.9 * prices["close"].pct_change().fillna(0))
        prices = with_ranges(prices.assign(open=opens, later=opens.shift(-1))).drop(columns="later")
    else:
        prices = with_ranges(prices.assign(open=prices["close"].shift(-1)))
    config = stocks(prices.dropna(), TowardsTheRange(), fill="same_close", **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", keys)


def test_an_edge_that_is_still_there_at_the_next_open_passes_at_the_same_close():
    config = stocks(trending(1), fxsim.SmaCross(2, 8), fill="same_close", **STATED)
    assert verdict(config) == ("PASS", [])


def follows_the_last_bar():
    return fxsim.Weights(lambda closes: np.sign(closes.diff()) / 4)


def test_opens_that_were_filled_forward_are_no_edge():
    prices = walk(1, 2400)
    prices["open"] = prices["open"].mask(np.arange(2400) % 6 == 1).ffill()
    config = stocks(prices, follows_the_last_bar(), **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


def test_asks_that_are_a_bar_late_are_no_edge():
    mid = walk(1, 2400, step=0.001)
    quotes = (mid - 0.001).add_prefix("bid_").join((mid.shift() + 0.001).add_prefix("ask_")).dropna()
    config = stocks(quotes, follows_the_last_bar(), **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


class Overnight(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.order(0, -bar.position[0])
        bar.order(0, 1000, at="close")


def test_a_raw_open_a_little_above_an_adjusted_close_is_no_edge():
    prices = walk(1)
    config = stocks(prices.assign(open=1.002 * prices["open"]), Overnight(), **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


def test_hours_that_all_have_the_days_range_are_no_edge():
    prices = walk(1, 2400, step=0.002).set_axis(pd.date_range("2024-01-01", periods=2400, freq="h", tz="UTC"))
    days = prices.index.date
    prices["high"] = prices.max(axis=1).groupby(days).transform("max")
    prices["low"] = prices.min(axis=1).groupby(days).transform("min")
    config = stocks(prices, TowardsTheRange(), market="crypto", **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


def test_bars_that_take_in_both_their_ends_are_no_edge():
    """`loc[t : t + 4h]` also has the next bar's first hour."""
    hours = walk(1, 4801, step=0.003)["close"].to_numpy()
    times = pd.date_range("2024-01-01", periods=1199, freq="4h", tz="UTC", name="time")
    bars = pd.DataFrame({"open": hours[:4796:4], "close": hours[5:4801:4]}, times)
    config = stocks(bars, follows_the_last_bar(), market="crypto", **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


class FadesGaps(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.cancel(0)
        bar.order(0, -bar.position[0])
        bar.order(0, 1000, limit=0.997 * bar.close[0], take_profit=0.9999 * bar.close[0], bars=1)


def test_a_true_high_and_low_are_no_edge():
    path = 100 * np.cumprod(1 + np.random.default_rng(0).normal(0, (0.008, 0.003), (1200, 2))).reshape(-1, 2)
    bars = pd.DataFrame(path, walk(1, 1200).index, ["open", "close"])
    ends = bars.assign(last=bars["close"].shift())
    config = stocks(bars.assign(high=ends.max(axis=1), low=ends.min(axis=1)), FadesGaps(), **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["columns"])


def test_nobody_buys_on_a_day_that_is_locked_at_its_limit():
    """News of 33% up or down takes three days to pass a limit of 10%."""
    prices = with_ranges(walk(1, 1200))
    for day in range(20, 1180, 20):
        for step in range(3):
            factor = 1.1 if day % 40 else 1 / 1.1
            locked = prices["close"].iloc[day + step - 1] * factor
            prices.iloc[day + step :] *= locked / prices["close"].iloc[day + step]
            prices.iloc[day + step] = locked
    sleeve = fxsim.Weights(lambda closes: (closes.pct_change() > 0.09) * 0.1)
    assert verdict(stocks(prices, sleeve, adjusted=True, **STATED), baseline="cash") == ("UNTESTED", ["data"])
