"""Bars of bids dip while the spread is wide, in the hour after a currency's day ends."""

import numpy as np
import pandas as pd
import pytest

import fxsim
from fxsim.engine.io.batch import Batch
from fxsim.research import untradable

PIP = 1e-4
TIMES = pd.date_range("2024-01-08", periods=48 * 300, freq="30min", tz="America/New_York", name="time")
TIMES = TIMES[(TIMES + pd.Timedelta("7h")).day_of_week < 5]
SPREADS = np.where(TIMES.hour == 17, 20 * PIP, PIP)


class BuysDips(fxsim.Sleeve):
    def features(self):
        return {"change": fxsim.returns(1)}

    def on_bar(self, bar):
        bar.target[0] = bar.change[0] < -6 * PIP


def bids(reversion=0.0):
    shocks = np.random.default_rng(0).normal(0, 3 * PIP, len(TIMES) + 1)
    mid = 1 + np.cumsum(shocks[1:] - reversion * shocks[:-1])
    bars = pd.DataFrame({"open": np.append(1, mid[:-1]), "close": mid}, TIMES).sub(SPREADS / 2, axis=0)
    return bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))


class BuysFalls(BuysDips):
    def on_bar(self, bar):
        bar.target[0] = bar.change[0] < 0


class BuysEvenings(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = 21 <= bar.time // 3_600_000_000_000 % 24 <= 22


def on_clock(bars, hours_ahead):
    return bars.set_axis(bars.index.tz_localize(None) + pd.Timedelta(hours=hours_ahead))


def four_hourly(bars):
    rules = {"open": "first", "high": "max", "low": "min", "close": "last"}
    bars = on_clock(bars, 0).resample("4h", offset="1h").agg(rules).dropna()
    return bars.tz_localize("America/New_York")


def with_made_up_asks(bars):
    return bars.assign(open_spread=bars["open"] * PIP, close_spread=bars["close"] * PIP)


def reverting_days():
    shocks = np.random.default_rng(0).normal(0, 50 * PIP, 601)
    close = 1 + np.cumsum(shocks[1:] - 0.9 * shocks[:-1])
    days = pd.bdate_range("2020-01-06", periods=600, name="time")
    bars = pd.DataFrame({"open": np.append(1, close[:-1]), "close": close}, days)
    return bars.assign(high=bars.max(axis=1), low=bars.min(axis=1))


class TradesEachBar(BuysDips):
    def on_bar(self, bar):
        if bar.change[0] < 0:
            bar.order(0, 500_000)
            bar.order(0, -500_000, at="close")


class BidsBelowEachEvening(fxsim.Sleeve):
    def on_bar(self, bar):
        if 21 <= bar.time // 3_600_000_000_000 % 24 <= 22:
            bar.order(0, 500_000, limit=bar.close[0] - 5 * PIP, bars=1)
        elif bar.position[0]:
            bar.order(0, -bar.position[0])


MIDS = bids(reversion=0.5).add(SPREADS / 2, axis=0)
NARROWEST = np.minimum(SPREADS, 2 * PIP)


@pytest.mark.parametrize(
    ("bars", "sleeve", "expected"),
    [
        (bids(), BuysDips, ("UNTESTED", ["columns"])),
        (bids().assign(open_spread=SPREADS, close_spread=SPREADS), BuysDips, ("REJECT", [])),
        (bids().assign(open_spread=NARROWEST, close_spread=NARROWEST), BuysDips, ("UNTESTED", ["columns"])),
        (bids().assign(close_spread=NARROWEST), BuysDips, ("UNTESTED", ["columns"])),
        (with_made_up_asks(bids()), BuysDips, ("UNTESTED", ["columns"])),
        (bids()[["close"]].assign(close_spread=PIP), BuysEvenings, ("UNTESTED", ["columns"])),
        (bids().assign(open_spread=NARROWEST, close_spread=PIP), BuysDips, ("PASS", [])),
        (on_clock(bids(), 7), BuysDips, ("UNTESTED", ["timezone"])),
        (on_clock(bids(), 0), BuysDips, ("UNTESTED", ["timezone"])),
        (four_hourly(bids()), BuysEvenings, ("UNTESTED", ["columns"])),
        (four_hourly(bids()), BidsBelowEachEvening, ("UNTESTED", ["columns"])),
        (MIDS, BuysDips, ("PASS", [])),
        (on_clock(MIDS, 7), BuysDips, ("PASS", [])),
        (four_hourly(bids(reversion=0.9).add(SPREADS / 2, axis=0)), BuysFalls, ("PASS", [])),
        (reverting_days(), TradesEachBar, ("PASS", [])),
    ],
    ids=[
        "bids",
        "with their spreads",
        "with one spread for each bar",
        "with a spread for closes only",
        "with asks worked out from the bids",
        "closes with one spread for all",
        "a dip in real quotes",
        "on a broker's clock",
        "on New York's clock",
        "four-hour bars",
        "limit orders in four-hour bars",
        "mid prices that truly revert",
        "those, with no zone",
        "those, in four-hour bars",
        "days that truly revert, held from open to close",
    ],
)
def test_the_evening_dip_in_bids_is_no_edge(bars, sleeve, expected):
    config = fxsim.configure(
        {"EURUSD": bars},
        sleeve(),
        costs=[fxsim.Spread(pips=1)],
        instruments={"*": {"swap_long": 0, "swap_short": 0}},
        market="fx",
        cash_rate=0,
    )
    found = fxsim.validate(config, baseline="cash", resamples=500, placebos=20, workers=1)
    assert (found.verdict, [*found.unstated]) == expected


def test_a_pair_without_a_name_is_known_by_its_market():
    swaps = {"*": {"swap_long": 0, "swap_short": 0}}
    config = fxsim.configure(
        bids(), BuysDips(), costs=[fxsim.Spread(bps=1)], instruments=swaps, market="fx", cash_rate=0
    )
    found = fxsim.validate(config, baseline="cash", resamples=500, placebos=20, workers=1)
    assert (found.verdict, [*found.unstated]) == ("UNTESTED", ["columns"])


def test_a_gap_is_taken_out_of_the_open_and_of_the_range_that_it_led_to():
    def rows(times, instruments, **prices):
        prices = {name: np.array(values, float) for name, values in prices.items()}
        return {"time": np.array(times), "instrument": np.uint32(instruments), **prices}

    batches = [
        Batch(
            rows([2, 3], [0, 1], open=[9, 50], high=[11, 52], low=[8, 49], close=[10, 51]),
            rows([0, 1, 2], [0, 1, 0], price=[9, 50, 8]),
        ),
        Batch(
            rows(
                [4, 5, 6], [0, 1, 0], open=[8, 55, 14], high=[13, 56, 16], low=[6, 54, 11], close=[12, 55, 14]
            ),
            rows([3, 4], [1, 0], price=[55, 14]),
        ),
    ]
    first, second = untradable._without_gaps(lambda: batches, [0], 2)
    assert [first.opens["price"].tolist(), second.opens["price"].tolist()] == [[9, 50, 10], [55, 12]]
    assert second.closes["open"].tolist() == [10, 55, 12]
    assert second.closes["low"].tolist() == [8, 54, 11]
    assert second.closes["high"].tolist() == [13, 56, 14]


def test_a_fixing_has_no_evening():
    swaps = {"*": {"swap_long": 0, "swap_short": 0}}
    moves = np.random.default_rng(0).normal(0, 50 * PIP, 603)
    fixings = pd.Series(1 + np.cumsum(moves[3:] + moves[1:-2]), reverting_days().index, name="EURUSD")
    follows = fxsim.Weights(lambda closes: np.sign(closes.diff()) / 2)
    config = fxsim.configure(fixings, follows, market="ecb", costs=[], instruments=swaps, cash_rate=0)
    found = fxsim.validate(config, baseline="cash", resamples=500, placebos=20, workers=1)
    assert (found.verdict, found.unstated) == ("PASS", {})
