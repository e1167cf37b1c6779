"""Quoted bars and a sleeve that uses every kind of order, for tests that one run equals another."""

from datetime import timedelta

import numpy as np
import polars as pl
from rigs.paper import MONDAY, config

import fxsim

QUOTES = {"open": "first", "high": "max", "low": "min", "close": "last"}


def quoted(count, symbols=("AAA", "BBB"), minutes=15, seed=0):
    """Bars whose bids and asks have ranges of their own, because the spread changes inside each."""
    random, shape = np.random.default_rng(seed), (len(symbols), count, 6)
    mid = 100 * np.exp(random.normal(0, 0.003, (len(symbols), count * 6)).cumsum(axis=1)).reshape(shape)
    half = random.uniform(0.01, 0.15, shape)
    times = [f"{MONDAY + timedelta(minutes=minutes * row):%Y-%m-%dT%H:%M:%SZ}" for row in range(count)]
    columns = {"time": np.repeat(times, len(symbols)), "symbol": list(symbols) * count}
    for side, ticks in (("bid", (mid - half).round(3)), ("ask", (mid + half).round(3))):
        parts = ticks[..., 0], ticks.max(axis=2), ticks.min(axis=2), ticks[..., -1]
        columns |= {f"{side}_{name}": part.T.ravel() for name, part in zip(QUOTES, parts, strict=True)}
    return pl.DataFrame(columns)


class Manages(fxsim.Sleeve):
    """Brackets the price, moves its stop, scales out and leaves at the close. It remembers its orders' ids."""

    width: float = 1.0

    def features(self):
        return {"range": fxsim.atr(3)}

    def arrays(self, n):
        return {"ids": np.zeros(n, np.int64), "ages": np.zeros(n, np.int64)}

    def on_bar(self, bar):
        for i in range(bar.n):
            if bar.fresh[i] and bar.range[i] > 0:
                self.manage(bar, i, bar.close[i], self.width * bar.range[i])

    def manage(self, bar, i, price, span):
        self.ages[i] += 1
        if len(bar.open_orders(i)) == 0:
            self.ages[i] = 0
            high, low = price + span / 3, price - span / 3
            long = bar.order(i, 400, stop=high, stop_loss=high - span, take_profit=high + 2 * span, bars=6)
            bar.order(i, -400, stop=low, trail_distance=2 * span, oco=long, bars=6)
            self.ids[i] = long
        elif self.ages[i] == 3 and bar.position[i] > 0 and bar.is_open(self.ids[i]) and bar.open_pnl[i] > 0:
            bar.amend(self.ids[i], stop_loss=bar.entry_price[i])
        elif self.ages[i] == 4 and bar.position[i] < 0:
            bar.order(i, 100, limit=price - span / 4, reduce_only=True, bars=2)
        elif self.ages[i] == 5:
            bar.order(i, -bar.position[i], at="close", reduce_only=True)


CompiledManages = fxsim.compiled(Manages)

# What changes a book's rules: keys of its two sleeves, of `[run]` and of its instruments.
RULES = {
    "defaults": {},
    "every": {"sleeves.0.every": "1h", "sleeves.1.every": "30min"},
    "buffer and nearest": {
        "sleeves.1.rebalance": "bar",
        "sleeves.1.buffer": 0.004,
        "run.intrabar": "nearest",
    },
    "delay and decision": {"run.delay": 2, "run.sizing": "decision", "sleeves.0.width": 2},
    "in euros": {"instruments.AAA.currency": "EUR", "instruments.BBB": {"currency": "EUR", "multiplier": 2}},
}


def managed_book(data, sleeve=CompiledManages, rules="defaults", **tables):
    sleeves = [
        {"use": sleeve(), "allocation": 0.3},
        {"use": "sma_cross", "fast": 2, "slow": 5, "allocation": 0.5},
    ]
    costs = [{"use": "fee", "maker_bps": -0.5, "taker_bps": 2}]
    sources = [data]
    if rules == "in euros":
        rate = quoted(700, ["EURUSD"], seed=1)
        sources.append(rate.with_columns(pl.col(pl.Float64) / 100))
        sleeves = [{**each, "symbols": ["AAA", "BBB"]} for each in sleeves]
    return config(*sources, sleeves=sleeves, costs=costs, **tables).with_values(RULES[rules])


def with_a_death(count):
    """BBB has no prices for two days and a half in the middle."""
    prices = quoted(count).with_row_index()
    is_silent = (pl.col("symbol") == "BBB") & pl.col("index").is_between(300, 780)
    return prices.filter(~is_silent).drop("index")
