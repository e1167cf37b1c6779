"""Seeded synthetic markets, and the sleeve, that the benchmarks share."""

import numpy as np
import pandas as pd

import fxsim

CASH = 1e8
UNITS = 100_000.0


class Trend(fxsim.Sleeve):
    fast: int = 20
    slow: int = 50

    def features(self):
        return {"fast": fxsim.sma(self.fast), "slow": fxsim.sma(self.slow)}

    def on_bar(self, bar):
        for i in range(bar.n):
            bar.target[i] = 1 / bar.n if bar.fast[i] > bar.slow[i] else 0.0


class Bracketed(Trend):
    """Buys when the fast mean crosses above the slow one. It sells at a stop, at a target or as they cross back."""

    risk: float = 0.001
    reward: float = 0.002
    _above: bool = False

    def on_bar(self, bar):
        above = bar.fast[0] > bar.slow[0]
        if above and not self._above:
            close = bar.close[0]
            bar.order(0, UNITS, stop_loss=close * (1 - self.risk), take_profit=close * (1 + self.reward))
        elif self._above and not above:
            bar.order(0, -bar.position[0])
        self._above = above


class Momentum(fxsim.Sleeve):
    """Plain NumPy. It holds the instruments that have risen, in proportion to their rise."""

    window: int = 60

    def features(self):
        return {"rise": fxsim.returns(self.window)}

    def on_bar(self, bar):
        rises = np.fmax(bar.rise, 0.0)
        bar.target[:] = rises * (0.95 / (rises.sum() or 1.0))


CompiledTrend = fxsim.compiled(Trend)
CompiledBracketed = fxsim.compiled(Bracketed)


def minute_bars(count, seed=1):
    """One instrument's OHLCV: a random walk on a slow wave, which lets a crossover earn about its fees."""
    random = np.random.default_rng(seed)
    wave = 0.00125 * np.sin(2 * np.pi * np.arange(count) / 400)
    close = 100 * np.exp(random.normal(0, 2e-4, count).cumsum() + wave)
    opening = np.r_[close[0], close[:-1]] * random.normal(1, 2e-5, count)
    bars = {
        "open": opening,
        "high": np.maximum(opening, close) * 1.00002,
        "low": np.minimum(opening, close) * 0.99998,
        "close": close,
        "volume": np.full(count, 1e9),
    }
    return pd.DataFrame(bars, pd.date_range("2000-01-03", periods=count, freq="min", unit="ns", name="time"))


def portfolio(days, instruments, seed=2):
    """Wide frames of daily closes and of slowly changing long-only weights that sum to 0.95."""
    random = np.random.default_rng(seed)
    moves = random.normal(0, 0.01, (days, 1)) + random.normal(0, 0.01, (days, instruments))
    liking = 1.1 + np.sin(random.normal(0, 0.1, (days, instruments)).cumsum(axis=0))
    labels = pd.date_range("2000-01-03", periods=days, unit="ns"), [f"S{i:04d}" for i in range(instruments)]
    weights = 0.95 * liking / liking.sum(axis=1, keepdims=True)
    return pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), *labels), pd.DataFrame(weights, *labels)
