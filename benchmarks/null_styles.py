"""Styles of strategy for `null_markets.py`. None has an edge on a random walk."""

from functools import partial

import numpy as np

import fxsim

SYMBOLS = ["A", "B", "C"]


@fxsim.compiled
class Reactive(fxsim.Sleeve):
    """Sets weights from the latest move, or from the fall since the peak."""

    rule: str
    window: int = 20

    def features(self):
        return {"move": fxsim.returns(self.window), "fall": fxsim.current_drawdown()}

    def on_bar(self, bar):
        for i in range(bar.n):
            move, weight = np.nan_to_num(bar.move[i]), 0.0
            if self.rule == "follow":
                weight = np.sign(move)
            elif self.rule == "fade":
                weight = -np.sign(move)
            elif self.rule == "fade in proportion":
                weight = min(max(-10 * move, -1.0), 1.0)
            elif self.rule == "average down":
                weight = min(np.nan_to_num(3 * bar.fall[i]), 1.0)
            elif self.rule == "buy a deep dip":
                weight = 1.0 if bar.fall[i] > 0.06 else 0.0
            elif self.rule == "relative fade":
                weight = min(max(20 * (np.nan_to_num(bar.move.mean()) - move), -1.0), 1.0)
            bar.target[i] = weight / bar.n


@fxsim.compiled
class Orders(fxsim.Sleeve):
    """Trades by orders. Distances are shares of the price."""

    rule: str
    sizes_from_equity = True

    def features(self):
        return {"top": fxsim.highest(20), "bottom": fxsim.lowest(20)}

    def on_bar(self, bar):
        for i in range(bar.n):
            price, held = bar.close[i], bar.position[i]
            size = np.floor(0.9 * bar.equity / bar.n / price)
            if not bar.top[i] > bar.bottom[i] or size < 10:
                continue
            if self.rule == "ladder":
                bar.cancel(i)
                step = np.floor(size / 10)
                if held + step <= size:
                    bar.order(i, step, limit=0.995 * price)
                if held - step >= -size:
                    bar.order(i, -step, limit=1.005 * price)
            elif self.rule == "double down":
                if held == 0.0:
                    bar.order(i, np.floor(size / 8))
                elif price > 1.005 * bar.entry_price[i]:
                    bar.order(i, -held, reduce_only=True)
                elif price < 0.98 * bar.entry_price[i] and 2 * held <= size:
                    bar.order(i, held)
            elif held == 0.0 and len(bar.open_orders(i)) == 0:
                self.enter(bar, i, price, size)

    def enter(self, bar, i, price, size):
        if self.rule == "breakout":
            top, bottom = 1.0001 * bar.top[i], 0.9999 * bar.bottom[i]
            long = bar.order(i, size, stop=top, stop_loss=bottom, take_profit=2 * top - bottom, bars=5)
            bar.order(i, -size, stop=bottom, stop_loss=top, take_profit=2 * bottom - top, bars=5, oco=long)
        elif self.rule == "limit, near target":
            bar.order(i, size, limit=0.997 * price, take_profit=1.002 * price, stop_loss=0.9 * price, bars=1)
        elif self.rule == "stop, tight stop":
            bar.order(i, size, stop=1.002 * price, stop_loss=1.001 * price, take_profit=1.02 * price, bars=1)
        elif self.rule == "stop-limit":
            bar.order(i, size, stop=1.003 * price, limit=1.004 * price, trail=0.01, bars=2)
        elif self.rule == "trail":
            bar.order(i, size, trail=0.003)
        elif self.rule == "target, no stop":
            bar.order(i, size, take_profit=1.01 * price)
        elif self.rule == "open to close":
            bar.order(i, size)
            bar.order(i, -size, at="close", reduce_only=True)


def one_each(make):
    return [make(symbols=[symbol], name=symbol) for symbol in SYMBOLS]


def averaged_down(closes):
    return (3 * (1 - closes / closes.cummax())).clip(upper=1) / closes.shape[1]


GRID = {"sleeves.sma_cross.fast": [5, 10, 20], "sleeves.sma_cross.slow": [40, 80, 160]}

# Each style's arguments of `fxsim.configure`, with any settings of its validation under "validate".
STYLES = {
    "Crossover": {"sleeves": fxsim.SmaCross()},
    "Time-series momentum": {"sleeves": "tsmom"},
    "Follow the month": {"sleeves": Reactive("follow")},
    "Fade the day": {"sleeves": Reactive("fade", 1)},
    "Fade the year, in proportion": {"sleeves": Reactive("fade in proportion", 250)},
    "Fade against the others, against cash": {
        "sleeves": Reactive("relative fade", 120),
        "validate": {"baseline": "cash"},
    },
    "Averaging down": {"sleeves": Reactive("average down", symbols=["A"])},
    "Fade the year, against cash": {
        "sleeves": Reactive("fade in proportion", 250),
        "validate": {"baseline": "cash"},
    },
    "Buy a deep dip": {"sleeves": Reactive("buy a deep dip", symbols=["A"])},
    "Doubling down": {"sleeves": Orders("double down", symbols=["A"])},
    "A grid of limit orders": {"sleeves": Orders("ladder", symbols=["A"])},
    "Breakout, one cancels the other": {"sleeves": Orders("breakout")},
    "Limit entry, near target": {"sleeves": Orders("limit, near target")},
    "Stop entry, tight stop": {"sleeves": Orders("stop, tight stop")},
    "Stop-limit entry": {"sleeves": Orders("stop-limit")},
    "Trailing stop": {"sleeves": Orders("trail")},
    "A target and no stop": {"sleeves": Orders("target, no stop")},
    "Open to close": {"sleeves": Orders("open to close")},
    "Three sleeves, no policy": {"sleeves": one_each(fxsim.SmaCross)},
    "Volatility target": {"sleeves": one_each(fxsim.BuyHold), "policies": fxsim.TargetVol(target=0.04)},
    "Selector": {"sleeves": one_each(fxsim.SmaCross), "policies": fxsim.Selector()},
    "One more sleeve": {
        "sleeves": one_each(partial(Reactive, "follow")),
        "validate": {"baseline": {"without": "C"}},
    },
    "A searched grid": {"sleeves": fxsim.SmaCross(), "validate": {"grid": GRID, "test": "2y"}},
    "Averaging down, as a function": {
        "sleeves": {"use": "weights", "table": averaged_down, "symbols": ["A"]}
    },
    "DQN": {
        "sleeves": fxsim.BuyHold(symbols=["A"]),
        "policies": {"use": "dqn", "action": "target_vol"},
        "validate": {"train": "3y", "test": "7y", "seeds": 1},
    },
}
