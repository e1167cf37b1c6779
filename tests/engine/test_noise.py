"""No way of placing orders earns money on a driftless walk, and finer bars settle what coarse ones cannot."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import MONDAY

import fxsim

STEPS = 60  # of one tick each, in an hour
THROUGH = 1e-3  # a limit this far inside a tick is traded through by a touch of that tick
MARKET, LIMIT, STOP, STOP_LIMIT, AT_THE_CLOSE = range(5)
CHANCE = 3.5  # standard errors


@fxsim.compiled
class Gambler(fxsim.Sleeve):
    """Starts afresh every `hold` bars. Distances are in ticks, and 0 leaves an exit out."""

    entry: int = STOP
    side: int = 1
    away: int = 2
    rungs: int = 1
    two_sided: bool = False
    stop_loss: int = 0
    take_profit: int = 0
    trail: int = 0
    scale_out: int = 0
    protects: bool = False
    tightens: bool = False
    hold: int = 1
    seen: int = 0

    def on_bar(self, bar):
        close = bar.close[0]
        if self.seen % self.hold == 0:
            bar.cancel(0)
            bar.order(0, -bar.position[0])
            for rung in range(1, self.rungs + 1):
                first = self.enter(bar, self.side, rung * self.away, 0)
                if self.two_sided:
                    self.enter(bar, -self.side, rung * self.away, first)
            if self.scale_out:
                target = close + self.side * (self.away + self.scale_out - THROUGH)
                bar.order(0, -self.side, limit=target, reduce_only=True)
        elif self.tightens and bar.position[0] != 0:
            for number in bar.open_orders(0):
                bar.amend(number, stop_loss=close - 2 * np.sign(bar.position[0]))
        self.seen += 1

    def enter(self, bar, side, away, oco):
        price = bar.close[0] + side * away * (0, -1, 1, 1, 0)[self.entry]
        stop = price if self.entry == STOP or self.entry == STOP_LIMIT else None
        price -= 2 * side * (self.entry == STOP_LIMIT)
        limit = price + side * THROUGH if self.entry == LIMIT or self.entry == STOP_LIMIT else None
        stop_loss = price - side * self.stop_loss if self.stop_loss else None
        take_profit = price + side * (self.take_profit - THROUGH) if self.take_profit else None
        trail = self.trail if self.trail else None
        if self.entry == AT_THE_CLOSE:
            return bar.order(0, 2 * side, stop_loss=stop_loss, take_profit=take_profit, oco=oco, at="close")
        if self.protects and not self.two_sided:
            bar.protect(0, stop_loss=stop_loss, take_profit=take_profit, trail_distance=trail)
            return bar.order(0, 2 * side, limit, stop)
        return bar.order(
            0,
            2 * side,
            limit,
            stop,
            stop_loss=stop_loss,
            take_profit=take_profit,
            trail_distance=trail,
            oco=oco,
        )


def some_way(seed, trails=True, tightest=1):
    random = np.random.default_rng(seed)

    def distance():
        return int(random.choice([0, tightest, 3, 6, 15]))

    entry = seed % 5
    return {
        "entry": entry,
        "side": int(random.choice([1, -1])),
        "away": int(random.choice([2, 4, 7])),
        "rungs": int(random.choice([1, 1, 2, 3])),
        "two_sided": random.random() < 0.4,
        "stop_loss": distance(),
        "take_profit": distance(),
        "trail": distance() * trails * (random.random() < 0.5),
        "scale_out": distance() * (random.random() < 0.5),
        "protects": random.random() < 0.3,
        "tightens": random.random() < 0.3,
        "hold": 30 if entry == AT_THE_CLOSE else int(random.choice([1, 1, 3])),
    }


def walk(seed, hours):
    steps = np.random.default_rng(seed).choice([-1.0, 1.0], hours * STEPS)
    return 100_000 + np.r_[0, steps.cumsum()]


def cut(path, steps, prefix=""):
    """Bars of `steps` minutes. Each opens where the last closed."""
    spans = np.lib.stride_tricks.sliding_window_view(path, steps + 1)[::steps]
    prices = {"open": spans[:, 0], "high": spans.max(1), "low": spans.min(1), "close": spans[:, -1]}
    times = pd.date_range(MONDAY, periods=len(spans), freq=f"{steps}min", tz="UTC", name="time")
    return pd.DataFrame(prices, times).add_prefix(prefix)


def quoted(path, steps, half_spread):
    return cut(path - half_spread, steps, "bid_").join(cut(path + half_spread, steps, "ask_"))


def gamble(data, way, **settings):
    return fxsim.backtest({"A": data}, Gambler(**way), market="crypto", cash=1e8, **settings)


def t_statistic(result):
    changes = np.diff(result.equity["equity"].to_numpy())
    return changes.sum() / np.sqrt((changes**2).sum())


@pytest.fixture(scope="module")
def noise():
    path = walk(0, 10_000)
    # The spread is mostly nothing, so that it cannot hide a profit, and now and then widens for some minutes.
    half_spread = np.random.default_rng(1).choice([0, 1, 8], len(path) // 5 + 1, p=[0.94, 0.03, 0.03])
    return {"trades": cut(path, STEPS), "quotes": quoted(path, STEPS, half_spread.repeat(5)[: len(path)])}


@pytest.mark.parametrize("prices", ["trades", "quotes"])
@pytest.mark.parametrize("seed", range(30))
def test_no_way_of_placing_orders_earns_more_than_chance(noise, prices, seed):
    result = gamble(noise[prices], some_way(seed))
    assert result.summary["fills"] > 100
    assert t_statistic(result) < CHANCE


def test_the_noise_is_enough_to_show_a_rule_that_flatters_a_tight_stop(noise):
    way = {"entry": STOP, "stop_loss": 1, "take_profit": 3}
    assert t_statistic(gamble(noise["trades"], way, intrabar="nearest")) > 2 * CHANCE
    assert t_statistic(gamble(noise["trades"], way)) < 0


def sorted_triggers(result):
    return sorted(result.triggers.select("id", "kind", "quantity", pl.col("price").round(6)).rows())


@pytest.mark.parametrize("half_spread", [0, 1])
def test_where_no_bar_is_ambiguous_the_fills_are_those_of_the_fine_path(half_spread):
    compared = 0
    for seed in range(60):
        path, way = (
            walk(seed, 30 if seed % 5 == AT_THE_CLOSE else 7),
            some_way(seed, trails=False, tightest=2),
        )
        coarse = gamble(quoted(path, STEPS, half_spread), way)
        if coarse.summary["ambiguous_bars"] == 0:
            fine = gamble(quoted(path, 1, half_spread), way | {"every": "1h"})
            assert sorted_triggers(coarse) == sorted_triggers(fine), seed
            assert coarse.summary["net_pnl"] == pytest.approx(fine.summary["net_pnl"], abs=1e-5)
            compared += len(coarse.triggers)
    assert compared > 100
