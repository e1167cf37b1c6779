"""Sleeves that hold weights given in advance."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import (
    Bar,
    ConfigError,
    Feature,
    Input,
    Sleeve,
    Table,
    compiled,
    format_instant,
    in_universe,
)
from fxsim.engine.base.arrays import F64, I64, read_only
from fxsim.engine.base.durations import LONGEST_HOLE
from fxsim.engine.features.computed import Lookup, TakesFunction
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.strategies.liveness import live_until

Blank = Literal["zero", "hold"] | None


def _filled(values: F64, blank: Blank) -> F64:
    is_blank = np.isnan(values)
    zeroed = np.where(is_blank, 0.0, values)
    if blank == "zero":
        return zeroed
    latest = np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(values))[:, None]), axis=0)
    return np.take_along_axis(zeroed, latest, axis=0)


def _refuse_blanks(values: F64, symbols: Sequence[str], name_row: Callable[[int], str]) -> None:
    """Refuse a blank after a weight that is not 0."""
    for row, column in np.argwhere(np.isnan(values[1:]) & (np.abs(values[:-1]) > 0.0))[:1]:
        raise ConfigError(
            f"the weight of {symbols[column]} is blank in the row {name_row(row + 1)}. Set blank = 'zero' to close "
            "such positions, or 'hold' to keep the weight before."
        )


def _refuse_percentages(totals: F64) -> None:
    """Refuse weights that add up to about 100. Any other total may be leverage that is meant."""
    if (abs(totals - 100.0) <= 1.0).any():
        raise ConfigError("its weights add up to 100. They are fractions of its capital: write 60% as 0.6.")


@compiled
class BuyHold(Sleeve):
    """Holds fixed `weights` by symbol, equal by default. They drift unless `rebalance` is set.

    Equal weights leave out instruments whose prices had stopped before trading started.

    >>> sleeve = fxsim.BuyHold(weights={"EURUSD": 0.6, "EURJPY": 0.4}, rebalance="month")
    """

    weights: dict[str, float] | None = None
    _has_targets: bool = False
    wanted: F64

    def features(self) -> dict[str, Feature]:
        return {"live_until": live_until(LONGEST_HOLE)}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.equal = not self.weights
        wanted = np.zeros(n)
        for symbol, weight in (self.weights or {}).items():
            wanted[self.scope.index(symbol)] = weight
        _refuse_percentages(wanted.sum(keepdims=True))
        return {"wanted": wanted}

    def on_bar(self, bar: Bar) -> None:
        if self._has_targets and bar.trading:
            return
        self._has_targets = True
        for i in range(bar.n):
            has_stopped = bar.time > bar.live_until[i]  # not so before its first price
            bar.target[i] = self.wanted[i] if not self.equal else 0.0 if has_stopped else 1.0
        if self.equal:
            _normalise_targets(bar)


@compiled
class EqualHolding(Sleeve):
    """A lone sleeve's baseline: equal weights in the instruments that have prices, set monthly."""

    rebalance: Rebalance = "month"
    _bars: int = 0

    def features(self) -> dict[str, Feature]:
        return {"live_until": live_until(LONGEST_HOLE)}

    def on_bar(self, bar: Bar) -> None:
        self._bars += 1
        for i in range(bar.n):
            # At the first bar, the other markets may only not have closed yet.
            bar.target[i] = 1.0 if self._bars == 1 or bar.time <= bar.live_until[i] else 0.0
        _normalise_targets(bar)


@compiled
class EqualMembers(EqualHolding):
    """The baseline of a sleeve that keeps to a universe: equal weights in its members."""

    def features(self) -> dict[str, Feature]:
        return {"counts": in_universe(LONGEST_HOLE)}

    def on_bar(self, bar: Bar) -> None:
        bar.target[:] = bar.counts / max(bar.counts.sum(), 1.0)


@compiled
class Cash(Sleeve):
    """The baseline that holds nothing."""

    def on_bar(self, bar: Bar) -> None:
        pass


def _normalise_targets(bar: Bar) -> None:
    total = bar.target.sum()
    for i in range(bar.n):
        bar.target[i] /= total


@compiled
class Weights(Sleeve):
    """Follows a `table` of weights (a file or a frame), with a row for each time and a column for each symbol.

    A row counts once that time's bars have closed. `blank` says what an empty cell means after a weight that is
    not 0: "zero" closes the position, and "hold" keeps it. In a table with fewer rows than there are bars, `stamp`
    says whether a row covers the period that begins at its stamp ("open"), or uses no later bar ("close").

    In its place, a pandas function of the sleeve's closes can be checked for look-ahead, swept and paper-traded.
    Other keywords are passed on to it. The history is then held in memory.

    >>> sleeve = fxsim.Weights(table="weights.csv", blank="hold")
    >>> sleeve = fxsim.Weights(lambda closes, window: (closes > closes.rolling(window).mean()) / 6, window=100)
    """

    table: Table
    blank: Blank = None
    stamp: Literal["open", "close"] | None = None
    _row: int = 0
    times: I64
    rows: F64
    columns: I64

    def __new__(cls, table: Any = None, *ordered: Any, **named: Any) -> Any:
        if callable(table) and cls is Weights:
            return FunctionWeights(table, *ordered, **named)
        return super().__new__(cls)

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        place = {symbol: i for i, symbol in enumerate(self.scope.names)}
        columns = np.array(
            [place[each] if each in place else self.scope.index(each) for each in self.table.symbols]
        )
        rows, times = self.table.values, self.table.times
        if np.isnan(totals := rows.sum(axis=1)).any():
            if self.blank is None:
                _refuse_blanks(rows, self.table.symbols, lambda row: f"known at {format_instant(times[row])}")
            rows = _filled(rows, self.blank or "zero")
            totals = rows.sum(axis=1)
        _refuse_percentages(totals)
        return {"times": read_only(times), "rows": read_only(rows), "columns": read_only(columns)}

    def on_bar(self, bar: Bar) -> None:
        row = self._row
        while row < len(self.times) and self.times[row] <= bar.time:
            row += 1
        if row > self._row:
            self._row, weights = row, self.rows[row - 1]
            for column in range(len(weights)):
                bar.target[self.columns[column]] = weights[column]


@compiled
class _function_weights(Lookup):
    _is_wide = True

    blank: Blank = None

    def _as_used(self, values: F64) -> F64:
        return _filled(values, self.blank or "zero") if np.isnan(values).any() else values

    def _accepted(self, values: F64, name_row: Callable[[int], str], checks: bool) -> F64:
        """The weights, NaN until the function is warm."""
        symbols, weights = self.scope.names, self._as_used(values)
        for row, column in np.argwhere(np.isinf(values))[:1]:
            raise ConfigError(f"the weight of {symbols[column]} is infinite in the row {name_row(row)}.")
        if checks:
            if self.blank is None:
                _refuse_blanks(values, symbols, name_row)
            _refuse_percentages(weights.sum(axis=1))
        # A comparison with NaN gives 0, so a function that does not begin with blanks is warm when it first trades.
        is_warm = weights.any(axis=1)
        if np.isnan(values[0]).all() or not is_warm.any():
            is_warm = ~np.isnan(values).all(axis=1)
        return np.where(np.logical_or.accumulate(is_warm)[:, None], weights, np.nan)

    def update_all(self, bar: Input) -> None:
        row = self._shown[0]
        while row < len(self._times) and self._times[row] <= bar.time:
            row += 1
        if row > self._shown[0]:
            self._shown[0] = row
            for i in range(bar.n):
                bar.out[i] = self._values[(row - 1) * bar.n + i]

    def rescale(self, i: int, factor: float) -> None:
        """Weights have no units."""


@compiled
class FunctionWeights(Sleeve, TakesFunction):
    """What `Weights` makes of a function."""

    _label = "weights"

    blank: Blank = None

    def features(self) -> dict[str, Feature]:
        weights = _function_weights(function=self.function, keywords=self.keywords)
        weights.blank = self.blank
        return {"weights": weights}

    def on_bar(self, bar: Bar) -> None:
        for i in range(bar.n):
            bar.target[i] = 0.0 if math.isnan(bar.weights[i]) else bar.weights[i]

    @classmethod
    def named(cls, name: str, function: Callable[..., Any]) -> type[Sleeve]:
        """The sleeve that a config means by a function in a file."""
        members = {"function": staticmethod(function), "__annotations__": {"function": ClassVar[Any]}}
        return type(name, (cls,), members | {"_label": "", "_compiled": True, "__module__": __name__})
