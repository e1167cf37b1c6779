"""Chart indicators, which start up as TA-Lib's do. Most are expressions of simpler features."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.features.choice import where
from fxsim.engine.features.extremes import highest, lowest
from fxsim.engine.features.history import lagged, latest
from fxsim.engine.features.moments import population_std, sma
from fxsim.engine.features.rolling import LONGEST_WINDOW
from fxsim.engine.features.sessions import session_total
from fxsim.engine.features.smoothing import ema
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import Feature, Outputs

_SUMS = ("ups", "downs", "high", "low")  # in units of price
_ADX_STATE = np.dtype([("seen", "i8"), ("level", "f8"), *((name, "f8") for name in _SUMS)], align=True)


@dataclass(frozen=True, eq=False, repr=False)
class Macd(Outputs):
    line: Feature
    signal: Feature
    histogram: Feature


@dataclass(frozen=True, eq=False, repr=False)
class Bands(Outputs):
    upper: Feature
    middle: Feature
    lower: Feature


@dataclass(frozen=True, eq=False, repr=False)
class Stochastic(Outputs):
    k: Feature
    d: Feature


def macd(fast: int | str = 12, slow: int | str = 26, signal: int | str = 9, *, of: Any = "close") -> Macd:
    """Three features: `line` is the fast EMA less the slow, `signal` its own EMA, and `histogram` their difference.

    >>> rising = fxsim.macd().histogram > 0
    """
    quick, steady = ema(fast, of=of), ema(slow, of=of)
    if isinstance(quick.window, int) and isinstance(steady.window, int):
        if quick.window >= steady.window:
            raise ConfigError(f"macd: fast = {fast} must be shorter than slow = {slow}.")
        # Both averages' first windows end on the same bar.
        quick = ema(fast, of=where(lagged(steady.window - quick.window, of=of), of, of))
    line = quick - steady
    smoothed = ema(signal, of=line)
    return Macd(line, smoothed, line - smoothed)


def bollinger(window: int | str = 20, width: float = 2.0, *, of: Any = "close") -> Bands:
    """Three features: `middle` is the mean, and `upper` and `lower` are `width` deviations (ddof 0) from it.

    >>> oversold = fxsim.latest() < fxsim.bollinger(20, 2).lower
    """
    middle, reach = sma(window, of=of), population_std(window, of=of) * width
    return Bands(middle + reach, middle, middle - reach)


def stochastic(window: int | str = 14, k: int | str = 3, d: int | str = 3) -> Stochastic:
    """Two features from 0 to 100, of the close's place in the window's range. It is 50 where nothing moves.

    `k` is that place's mean over `k` bars, and `d` is the mean of `k` over `d` bars.

    >>> turning_up = fxsim.crossed_above(*fxsim.stochastic(14, 3, 3))
    """
    low = lowest(window)
    span = highest(window) - low
    smoothed = sma(k, of=where(span, 100 * (latest() - low) / span, 50))
    return Stochastic(smoothed, sma(d, of=smoothed))


def vwap(window: int | str | None = None, *, of: Any = None) -> Feature:
    """The mean price by volume, since the market last closed or else over `window`. NaN without any volume.

    A bar's price is the mean of its high, low and close, unless `of` gives another.

    >>> stretch = fxsim.latest() / fxsim.vwap() - 1
    """
    price = (latest(of="high") + "low" + "close") / 3 if of is None else of
    value = latest(of="volume") * price
    volume = where(value, "volume", "volume")  # left out wherever the price is
    if window is None:
        return session_total(of=value) / session_total(of=volume)
    return sma(window, of=value) / sma(window, of=volume)


@compiled
class adx(Feature):
    """Wilder's average directional index over `window` bars (by default 14): a trend's strength, from 0 to 100.

    >>> trending = fxsim.adx(14) > 25
    """

    window: Annotated[int, Field(ge=2, le=LONGEST_WINDOW)] = 14
    states: NDArray[np.void]

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if self.of != "close":
            raise ConfigError("adx reads highs and lows, so it takes no `of`.")
        return {"states": np.zeros(n, _ADX_STATE)}

    def update(self, bar: Input, i: int) -> float:
        state, window = self.states[i], self.window
        rise, fall = bar.high[i] - state["high"], state["low"] - bar.low[i]
        state["high"], state["low"] = bar.high[i], bar.low[i]
        moves = state["seen"]
        state["seen"] += 1
        if moves == 0:
            return math.nan
        kept = 1.0 - 1.0 / window if moves >= window else 1.0
        state["ups"] = kept * state["ups"] + (rise if rise > max(fall, 0.0) else 0.0)
        state["downs"] = kept * state["downs"] + (fall if fall > max(rise, 0.0) else 0.0)
        # The true range divides both directional indicators, so it cancels here.
        total = state["ups"] + state["downs"]
        if moves >= window and total > 0.0:
            index = 100.0 * abs(state["ups"] - state["downs"]) / total
            state["level"] += (index - (state["level"] if moves >= 2 * window else 0.0)) / window
        return float(state["level"]) if moves >= 2 * window - 1 else math.nan

    def rescale(self, i: int, factor: float) -> None:
        for name in _SUMS:
            self.states[name][i] *= factor
