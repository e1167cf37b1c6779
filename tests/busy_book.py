"""A seeded book that uses every kind of flow, order and limit at once, for tests of what must always hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from support import closes, random_bars, rows

import fxsim

PRICES = ["open", "high", "low", "close"]
FIRST_DAY = "2024-02-19"  # New York's clocks change three weeks on


@fxsim.compiled
class Restless(fxsim.Sleeve):
    """Changes targets and places orders of every kind, by a generator whose state is saved."""

    sizes_from_equity = True

    state: int = 1

    def features(self):
        return {
            "range": fxsim.atr(3),
            "mean": fxsim.sma("20d", partial=True),
            "daily": fxsim.latest().on("1d"),
        }

    def roll(self):
        self.state = (self.state * 48_271) % 2_147_483_647
        return self.state / 2_147_483_647

    def on_bar(self, bar):
        for i in range(bar.n):
            dice, side = self.roll(), 1.0 if self.roll() < 0.6 else -1.0
            if not bar.fresh[i] or not bar.range[i] < bar.close[i] / 4:
                continue
            size, away = side * np.ceil(0.2 * bar.equity / bar.close[i]), side * bar.range[i] / 2
            if dice < 0.10:
                bar.target[i] = side * (0.3 if bar.close[i] > bar.mean[i] else 0.6)
            elif dice < 0.16:
                bar.order(i, size, limit=bar.close[i] - away, bars=3)
            elif dice < 0.22:
                bar.order(i, size, stop=bar.close[i] + away, until=bar.time + 2 * fxsim.DAY)
            elif dice < 0.32:
                bar.protect(i, stop_loss=bar.close[i] - 2 * away, take_profit=bar.close[i] + 2 * away)
            elif dice < 0.38 and bar.close[i] > bar.daily[i]:
                bar.protect(i, trail=0.01)
            elif dice < 0.42:
                bar.order(i, -bar.position[i] / 2)
            elif dice < 0.48:
                price = bar.close[i]
                first = bar.order(i, size, stop=price + away, stop_loss=price, trail_distance=bar.range[i])
                bar.order(i, -size, stop=price - away, take_profit=price - 3 * away, oco=first, bars=4)
            elif dice < 0.52:
                bar.order(i, -bar.position[i], reduce_only=True, at="close")
            elif dice < 0.60:
                for number in bar.open_orders(i):
                    if side > 0:
                        bar.amend(number, trail=0.02)
                    else:
                        bar.cancel(i, number)


@dataclass(frozen=True)
class Scenario:
    seed: int
    fill: str = "next_open"
    policy: str | None = "target_vol"
    lots: bool = True
    leverage: float | None = 1.5
    capped: bool = True
    warm_up: bool = True

    def prices(self):
        stock, other = (
            random_bars(self.seed, 30, FIRST_DAY),
            random_bars(self.seed + 1, 22, FIRST_DAY, level=40),
        )
        stock.loc[stock.index[12:], PRICES] /= 2
        yen = random_bars(self.seed + 2, 30, FIRST_DAY, level=150, step=0.004)[PRICES]
        return {
            "A": stock,
            "B": other[["close", "volume"]],
            "BTCUSD": random_bars(self.seed + 3, 160, FIRST_DAY, freq="6h", level=900, step=0.02),
            "USDJPY": pd.concat([(yen - 0.01).add_prefix("bid_"), (yen + 0.01).add_prefix("ask_")], axis=1),
        }

    def series(self):
        random = np.random.default_rng(self.seed)
        fundings = pd.date_range(f"{FIRST_DAY} 08:00Z", periods=118, freq="8h")
        rates = closes(start="2024-02-15", USD=random.uniform(3, 6, 32), JPY=random.uniform(0, 1, 32))
        return {
            "funding": {"path": rows(fundings, rate=random.normal(1e-4, 2e-4, 118))},
            "rates": {"path": rates, "unit": "percent"},
            "splits": {"path": rows(["2024-03-06"], symbol=["A"], value=[2.0])},
            "dividends": {"path": rows(["2024-02-28", "2024-03-12"], symbol=["B", "A"], value=[0.4, 0.3])},
            "gone": {"path": rows(["2024-03-20"], symbol=["B"], value=[25.0])},
        }

    def config(self, prices=None, series=None):
        markets = {"A": "us_equity", "B": "us_equity", "BTCUSD": "crypto", "USDJPY": "fx"}
        data = [
            {"path": frame, "symbol": symbol, "market": markets[symbol], "timezone": "UTC"}
            for symbol, frame in (prices or self.prices()).items()
        ]
        stock = {"borrow_fee": 0.05, "dividends": "dividends", "splits": "splits", "lot": float(self.lots)}
        policies = {
            "target_vol": fxsim.TargetVol(0.05, 5),
            "selector": fxsim.Selector(window=4, hold_period=2),
            None: (),
        }
        return fxsim.configure(
            data,
            [
                Restless(state=self.seed + 1, allocation=0.4),
                fxsim.SmaCross(2, 5, symbols=["USDJPY", "BTCUSD", "A"], allocation=0.3),
                fxsim.BuyHold(rebalance="week", allocation=0.3),
            ],
            policies=policies[self.policy],
            costs=[
                fxsim.Fee(bps=2, minimum=1),
                fxsim.Spread(bps=1),
                fxsim.Impact(window=3, symbols=["A", "BTCUSD"]),
                fxsim.SoftTurnover(),
                fxsim.PerSwitch(bps=1),
            ],
            series=series or self.series(),
            instruments={
                "A": stock,
                "B": stock | {"delisting": "gone"},
                "BTCUSD": {"funding": "funding"},
                "USDJPY": {"swap_rates": "rates", "swap_markup": 0.01},
            },
            cash_rate="rates",
            debit_spread=0.02,
            fill=self.fill,
            leverage=self.leverage,
            close_out=1.0,
            volume_share=0.2 if self.capped else None,
            start="2024-02-26" if self.warm_up else None,
        )


scenarios = st.builds(
    Scenario,
    seed=st.integers(0, 10_000),
    fill=st.sampled_from(["next_open", "same_close"]),
    policy=st.sampled_from(["target_vol", "selector", None]),
    lots=st.booleans(),
    leverage=st.sampled_from([None, 0.5, 1.5]),
    capped=st.booleans(),
    warm_up=st.booleans(),
)
