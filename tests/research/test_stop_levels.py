"""Stops that fill at their levels gain on any market, so a PASS must not rest on them."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import stocks

import fxsim
from fxsim.parallel.run_cache import RunCache
from fxsim.research.stitching import Stretch, run_stretches
from fxsim.research.stop_levels import with_stops_at_closes

DAYS = 600


class StopsAtTheLow(fxsim.Sleeve):
    floor: fxsim.Feature
    margin: float = 1e-4

    def features(self):
        return {"floor": self.floor}

    def on_bar(self, bar):
        if bar.position[0] == 0:
            bar.order(0, 0.4 * bar.equity / bar.close[0])
        bar.protect(0, stop_loss=bar.floor[0] * (1 - self.margin))


class BreaksOut(fxsim.Sleeve):
    """Enters at a finished level, and leaves at one that follows the price."""

    def features(self):
        return {"ceiling": fxsim.column("ceiling")}

    def on_bar(self, bar):
        bar.cancel(0)
        if bar.position[0] == 0:
            bar.order(0, 0.4 * bar.equity / bar.close[0], stop=bar.ceiling[0])
        else:
            bar.order(0, -bar.position[0], stop=bar.low[0])


def judged(floor, drift=0.0, **settings):
    return verdict(StopsAtTheLow(floor=floor, name="s"), 3, drift, **settings)


def verdict(sleeve, market, drift=0.0, **settings):
    """On bars of only four steps, the price jumps far past a stop."""
    steps = np.random.default_rng(market).normal(0, 0.005, (DAYS, 4)) + np.reshape(drift, (-1, 1)) / 4
    path = 100 * np.cumprod(1 + steps).reshape(DAYS, 4)
    bars = pd.DataFrame(
        {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]},
        pd.bdate_range("2015-01-05", periods=DAYS, name="date"),
    )
    bars = bars.assign(level=bars["low"], ratio=bars["low"] / bars["close"], ceiling=bars["high"])
    config = stocks(bars, sleeve, costs=[], cash_rate=0)
    found = fxsim.validate(config, baseline="cash", resamples=500, placebos=20, workers=1, **settings)
    return found.verdict, [*found.failed, *found.unstated]


@pytest.mark.parametrize(
    ("floor", "expected"),
    [
        (fxsim.lowest(1), ("REJECT", ["placebo_p_value"])),
        (fxsim.column("ratio") * fxsim.latest(), ("REJECT", ["placebo_p_value"])),
        (fxsim.column("level"), ("UNTESTED", ["data"])),
    ],
)
def test_a_stop_is_no_edge_wherever_its_level_comes_from(floor, expected):
    assert judged(floor) == expected


def test_exits_that_follow_the_price_do_not_hide_entries_at_finished_levels():
    assert verdict(BreaksOut(), 22) == ("UNTESTED", ["data"])


def test_stops_are_counted_through_a_grids_windows():
    grid = {"sleeves.s.margin": [1e-4, 2e-4]}
    assert judged(fxsim.column("level"), grid=grid, train="3m") == ("UNTESTED", ["data"])


def test_a_real_edge_may_take_its_stops_from_a_column():
    drift = np.resize(np.repeat([0.01, -0.002], 25), DAYS)
    assert judged(fxsim.column("level"), drift) == ("PASS", [])


class StopEntries(fxsim.Sleeve):
    placed: bool = False

    def on_bar(self, bar):
        if not self.placed:
            self.placed = True
            bar.order(0, 10, stop=102)
            bar.order(0, 10, stop=106)
            bar.order(0, 10, limit=99)


def test_only_a_stop_inside_a_bar_loses_its_gain_to_the_close():
    """The first stop gains 10 x 2 x (104 - 102). The second fills at an open, and the limit keeps its price."""
    rows = [[100, 100, 100, 100], [100, 105, 98, 104], [107, 109, 107, 109]]
    bars = pd.DataFrame(
        rows, pd.date_range("2024-01-01", periods=3, name="date"), ["open", "high", "low", "close"]
    )
    contract = {"A": {"multiplier": 2}}
    config = stocks(bars, StopEntries(), market="crypto", cash=10_000, costs=[], instruments=contract)
    returns = with_stops_at_closes([Stretch(RunCache(config).setup({}))]).returns
    assert returns[-2:] == pytest.approx([(140 - 40) / 10_000, (200 + 40) / 10_140])


class DollarBreakout(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.order(0, -bar.position[0])
        for side in 1, -1:
            bar.order(0, side * 1e5 / bar.close[0], stop=bar.close[0] + side * 3, bars=1)


def test_a_stop_that_tightens_as_the_real_price_rises_is_no_edge():
    assert verdict(DollarBreakout(), 0, 0.003) == ("UNTESTED", ["data"])


def test_a_stops_gain_is_converted_at_the_rate_of_its_time():
    """The stop gains 10 x (104 - 102) yen at 102 to the dollar, whatever the rate does later."""
    rows = [[100, 100, 100, 100], [100, 105, 100, 104], [104, 104, 104, 104], [50, 50, 50, 50]]
    bars = pd.DataFrame(
        rows, pd.date_range("2024-01-02", periods=4, name="date"), ["open", "high", "low", "close"]
    )
    config = fxsim.configure({"USDJPY": bars}, StopEntries(), cash=100, currency="USD", costs=[])
    run = [Stretch(RunCache(config).setup({}))]
    taken = run_stretches(run).returns - with_stops_at_closes(run).returns
    assert taken[-3:] == pytest.approx([20 / 102 / 100, 0, 0])
