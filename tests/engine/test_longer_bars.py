"""A sleeve that decides on longer bars than those on which its orders fill."""

import numpy as np
import pandas as pd
import pytest
from support import bars, near, random_bars, script, stamps, trades

import fxsim


def straddle(bar, high, low):
    """Start afresh with a stop beyond each end of a range, and a stop-loss in its middle."""
    bar.cancel(0)
    bar.order(0, -bar.position[0])
    if high > low:
        middle, span = (high + low) / 2, high - low
        long = bar.order(0, 100_000, stop=high, stop_loss=middle, take_profit=high + span)
        bar.order(0, -100_000, stop=low, stop_loss=middle, take_profit=low - span, oco=long)


class Straddle(fxsim.Sleeve):
    def on_bar(self, bar):
        straddle(bar, bar.high[0], bar.low[0])


def hours_of(minutes):
    return (
        minutes.resample("1h").agg({"open": "first", "high": "max", "low": "min", "close": "last"}).dropna()
    )


def straddle_by_the_minute(minutes):
    """Places those orders from pandas' hourly bars, at the first minute's close at which each is known."""
    hours = hours_of(minutes)
    known = (minutes.index + pd.Timedelta("1min")).searchsorted(hours.index + pd.Timedelta("1h"))
    steps = [None] * (len(minutes) + 1)
    for row, high, low in zip(known, hours["high"], hours["low"], strict=True):
        steps[row] = lambda bar, high=high, low=low: straddle(bar, high, low)
    return script(*steps, name="straddle")


def on_eurusd(data, sleeve):
    return fxsim.backtest({"EURUSD": data}, sleeve, market="fx")


def assert_equals_the_orders_worked_on_minutes(minutes, sleeve):
    hourly, by_hand = on_eurusd(minutes, sleeve), on_eurusd(minutes, straddle_by_the_minute(minutes))
    assert set(hourly.triggers["kind"]) == {"market", "stop", "stop_loss", "take_profit"}
    assert hourly.triggers.equals(by_hand.triggers)
    assert hourly.fills.equals(by_hand.fills)
    assert hourly.summary["net_pnl"] == near(by_hand.summary["net_pnl"])
    return hourly.summary


@pytest.fixture(params=["plain", "compiled"])
def hourly_straddle(request):
    return (Straddle if request.param == "plain" else fxsim.compiled(Straddle))(every="1h")


def test_an_hourly_sleeve_equals_its_orders_worked_on_minutes_with_gaps(hourly_straddle):
    minutes = random_bars(0, 4_000, start="2024-01-08 00:00Z", freq="min", level=1.1, step=1e-4)
    is_kept = np.random.default_rng(1).random(len(minutes)) > 0.2
    is_kept[1_000:1_200] = False
    assert_equals_the_orders_worked_on_minutes(minutes[is_kept], hourly_straddle)


def test_on_real_minutes_it_does_too_and_hourly_bars_alone_bound_its_profit(shared):
    minutes = pd.read_parquet(shared / "data/research/histdata_eurusd_1m_bid_2017h1.parquet")
    local = pd.DatetimeIndex(pd.to_datetime(minutes.pop("time"), format="%Y%m%d %H%M%S"))
    minutes = minutes.set_index(local.tz_localize("America/New_York").tz_convert("UTC")).drop(
        columns="volume"
    )
    fine = assert_equals_the_orders_worked_on_minutes(minutes, Straddle(every="1h"))
    coarse = on_eurusd(hours_of(minutes), Straddle()).summary
    assert coarse["net_pnl"] < fine["net_pnl"] < coarse["net_pnl"] + coarse["ambiguous_pnl"]


def seen_by_an_hourly_sleeve(data, features=None, **settings):
    seen = []

    class Watch(fxsim.Sleeve):
        every = "1h"

        def features(self):
            return features or {}

        def on_bar(self, bar):
            names = features or ("open", "high", "low", "close")
            seen.append((f"{pd.Timestamp(bar.time):%H:%M}", *(getattr(bar, name)[0] for name in names)))

    fxsim.backtest({"A": data}, Watch(), market="crypto", **settings)
    return seen


HALF_HOURS = bars((10, 12, 9, 11), (11, 15, 10, 14), (14, 14, 7, 8), (8, 10, 8, 10), 12, 12, freq="30min")


def test_the_sleeve_sees_whole_hours():
    seen = seen_by_an_hourly_sleeve(HALF_HOURS)
    assert seen == [("01:00", 10, 15, 9, 14), ("02:00", 14, 14, 7, 10), ("03:00", 12, 12, 12, 12)]


def test_its_features_run_on_the_hours_unless_they_name_their_own_bars():
    features = {"hours": fxsim.sma(2), "halves": fxsim.sma(2).on("30min"), "pairs": fxsim.latest().on("2h")}
    assert seen_by_an_hourly_sleeve(HALF_HOURS, features)[1:] == [("02:00", 12, 9, 10), ("03:00", 11, 12, 10)]


def test_bars_that_are_already_that_long_are_seen_as_they_are():
    assert seen_by_an_hourly_sleeve(bars(1, 2, freq="h")) == [("01:00", 1, 1, 1, 1), ("02:00", 2, 2, 2, 2)]


@pytest.mark.parametrize("every", ["30min", "soon", "7h"])
def test_a_length_that_the_bars_cannot_make_is_refused(every):
    with pytest.raises(fxsim.ConfigError, match=every):
        fxsim.backtest({"A": bars(*[1] * 9, freq="h")}, script(every=every), market="crypto")


def ticks(**prices):
    times = pd.DatetimeIndex([f"2024-01-08 {clock[1:3]}:{clock[3:]}:07Z" for clock in prices], name="time")
    return pd.DataFrame({"bid": list(prices.values()), "ask": [bid + 2 for bid in prices.values()]}, times)


def test_on_ticks_an_hour_is_known_at_the_next_tick_and_orders_fill_tick_by_tick():
    data = ticks(t0010=99, t0020=103, t0050=100, t0105=101, t0110=102, t0115=104, t0120=97, t0330=98, t0340=1)
    assert seen_by_an_hourly_sleeve(data) == [("01:05", 100, 104, 100, 101), ("03:30", 102, 105, 98, 98)]
    sleeve = script(lambda bar: bar.order(0, 1, stop=bar.high[0] + 1, stop_loss=bar.low[0]), every="1h")
    result = fxsim.backtest({"A": data}, sleeve, market="crypto")
    assert (trades(result), stamps(result.fills)) == ([(1, 105), (-1, 98)], ["Mon 01:15", "Mon 01:20"])
    assert result.summary["net_pnl"] == near(97 - 106)


def test_expiry_and_delay_count_the_sleeves_own_bars():
    data = {"A": bars(*[100] * 10, freq="30min")}
    waiting = script(lambda bar: bar.order(0, 1, limit=90, bars=2), every="1h")
    assert stamps(fxsim.backtest(data, waiting, market="crypto").refusals) == ["Mon 03:00"]
    assert stamps(fxsim.backtest(data, script(0.5, every="1h"), market="crypto", delay=2).fills) == [
        "Mon 03:00"
    ]


def test_a_daily_sleeve_on_hours_decides_at_the_close_and_fills_at_the_next_open():
    days = [
        bars(*range(first, first + 13), start=f"2024-01-{day} 14:30Z", freq="30min")
        for day, first in ((10, 100), (11, 120))
    ]
    sleeve = script(lambda bar: bar.order(0, bar.high[0] - bar.low[0]), every="1d")
    result = fxsim.backtest({"A": pd.concat(days)}, sleeve, market="us_equity")
    assert (trades(result), stamps(result.fills)) == ([(12, 120)], ["Thu 14:30"])


def test_every_and_buffer_give_way_to_a_plugins_own_parameters():
    class Own(fxsim.Sleeve):
        every: str = "1h"
        buffer: float = 0.5

        def on_bar(self, bar):
            bar.target[0] += self.buffer / len(self.every) / 10

    result = fxsim.backtest(
        {"A": bars(*[10] * 4, freq="30min")}, Own(every="2h", buffer=0.2), market="crypto"
    )
    assert trades(result) == [(1_000, 10)] * 3


def test_they_give_way_to_a_constant_of_another_kind_and_to_state():
    class Own(fxsim.Sleeve):
        every = 2

        def arrays(self, n):
            return {"buffer": np.zeros(n)}

        def on_bar(self, bar):
            self.buffer += self.every / 200
            bar.target[:] = self.buffer

    assert (
        trades(fxsim.backtest({"A": bars(*[10] * 4, freq="30min")}, Own(), market="crypto"))
        == [(1_000, 10)] * 3
    )
