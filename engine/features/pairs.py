"""Rolling statistics of two inputs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import listed
from fxsim.engine.features.history import returns
from fxsim.engine.features.lookups import close_of
from fxsim.engine.features.rolling import Rolling
from fxsim.engine.native.intrinsics import rarely
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import Feature

# The second input's value, and the sums of the two inputs, x and y. Each has its powers of their units.
_POWERS = {"other": (0, 1), "x": (1, 0), "y": (0, 1), "xx": (2, 0), "yy": (0, 2), "xy": (1, 1)}
_SUMS = np.dtype([(name, "f8") for name in _POWERS], align=True)


class _Paired(Rolling):
    of: Any = returns()
    to: str | Feature

    front: NDArray[np.void]  # a ring beside `values`
    back: NDArray[np.void]  # its `other` is the second input's shift
    late: I64  # each instrument's bars on which the latest close of `to` was over half a bar old

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        arrays = super().arrays(n)
        self.half_bar = self.scope.bar // 2
        self.place = self.scope.symbols.index(self.to) if isinstance(self.to, str) and self.half_bar else -1
        return arrays | {
            "front": np.zeros(arrays["values"].shape, _SUMS),
            "back": np.zeros(n, _SUMS),
            "late": np.zeros(n, np.int64),
        }

    def inputs(self) -> dict[str, Any]:
        if not isinstance(self.to, str):
            return {"other": self.to}
        if self.of == "close":
            return {"other": close_of(self.to)}
        if type(self.of) is returns and self.of.of == "close":
            return {"other": self.of._with({"of": close_of(self.to)})}
        raise ConfigError(
            f"against a symbol, `of` must be 'close' or its returns. Otherwise give `to` as a feature, such as one "
            f"of fxsim.close_of('{self.to}')."
        )

    def update_all(self, bar: Input) -> None:
        for i in range(bar.n):
            if bar.fresh[i] and not (math.isnan(bar.value[i]) or math.isnan(bar.other[i])):
                bar.out[i] = self.update(bar, i)
                if self.place >= 0:
                    self.late[i] += bar._closed_at[self.place] < bar.time - self.half_bar

    def notes(self) -> list[str]:
        late = [self.scope.names[i] for i in np.flatnonzero(2 * self.late > self.states["tail"])]
        note = (
            f"{listed(late)}: the {type(self).__name__} against {self.to} is too near 0, because that symbol's "
            "latest close is mostly over half a bar old. Use longer bars, as with .on('1w')."
        )
        return [note] if late else []

    def _spreads(self, bar: Input, i: int) -> tuple[float, float, float]:
        """The two variances and the covariance, each times a common factor. NaN until warm."""
        state, back, mask = self.states[i], self.back[i], len(self.values) - 1
        self.front[state["tail"] & mask, i]["other"] = bar.other[i]
        warm = self._push(bar, i)
        x = y = xx = yy = xy = 0.0
        if rarely(state["head"] >= state["split"]):
            self._sum_front(bar, i)
        else:
            dx, dy = bar.value[i] - state["shift"], bar.other[i] - back["other"]
            x, y = back["x"] + dx, back["y"] + dy
            xx, yy, xy = back["xx"] + dx * dx, back["yy"] + dy * dy, back["xy"] + dx * dy
        back["x"], back["y"], back["xx"], back["yy"], back["xy"] = x, y, xx, yy, xy
        if not warm:
            return math.nan, math.nan, math.nan
        front, count = self.front[state["head"] & mask, i], state["tail"] - state["head"]
        x, y = front["x"] + x, front["y"] + y
        xx, yy, xy = front["xx"] + xx, front["yy"] + yy, front["xy"] + xy
        return count * xx - x * x, count * yy - y * y, count * xy - x * y

    def _sum_front(self, bar: Input, i: int) -> None:
        state, back, mask = self.states[i], self.back[i], len(self.values) - 1
        value, other = bar.value[i], bar.other[i]
        state["split"], state["shift"], back["other"] = state["tail"], value, other
        xs = ys = xx = yy = xy = 0.0
        for position in range(state["tail"] - 1, state["head"] - 1, -1):
            front = self.front[position & mask, i]
            x, y = self.values[position & mask, i] - value, front["other"] - other
            xs, ys, xx, yy, xy = xs + x, ys + y, xx + x * x, yy + y * y, xy + x * y
            front["x"], front["y"], front["xx"], front["yy"], front["xy"] = xs, ys, xx, yy, xy

    def make_room(self) -> None:
        super().make_room()
        self.front = np.concatenate([self.front] * 2)

    def _restate(self, i: int, factors: Mapping[str, float]) -> None:
        super()._restate(i, factors)  # which refuses a factor that is not known
        super().rescale(i, factors["value"])
        for name, (own, other) in _POWERS.items():
            factor = factors["value"] ** own * factors["other"] ** other
            self.front[name][:, i] *= factor
            self.back[name][i] *= factor

    def rescale(self, i: int, factor: float) -> None:
        """`_restate` does it, since each input has its own factor."""


@compiled
class beta(_Paired):
    """The slope of the returns in the last `window` against those of the symbol `to`; NaN if those do not vary.

    `of` may give both other `returns`, or "close". If `to` is a feature, `of` may be any. A bar on which either is NaN
    is skipped.

    >>> market_beta = fxsim.beta(60, "SPY")
    """

    def _power(self, powers: Mapping[str, float]) -> float:
        return powers["value"] - powers["other"]

    def update(self, bar: Input, i: int) -> float:
        _, variance, covariance = self._spreads(bar, i)
        return covariance / variance if variance > 0.0 else math.nan


@compiled
class correlation(_Paired):
    """Pearson's correlation over the last `window`; NaN if either does not vary. `to` and `of` are as for `beta`.

    >>> with_gold = fxsim.correlation(60, "GLD")
    >>> with_volume = fxsim.correlation(20, fxsim.latest(of="volume"), of="close")
    """

    def update(self, bar: Input, i: int) -> float:
        own, other, covariance = self._spreads(bar, i)
        if not (own > 0.0 and other > 0.0):
            return math.nan
        return max(min(covariance / math.sqrt(own * other), 1.0), -1.0)
