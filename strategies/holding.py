"""Sleeves that hold weights given in advance."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.api import Bar, ConfigError, Feature, Sleeve, Table, compiled, format_instant
from fxsim.engine.base.arrays import F64, I64, read_only
from fxsim.engine.plugins.kinds import Rebalance
from fxsim.strategies.liveness import LONGEST_HOLE, live_until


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

    >>> sleeve = fxsim.Weights(table="weights.csv", blank="hold")
    """

    table: Table
    blank: Literal["zero", "hold"] | None = None
    stamp: Literal["open", "close"] | None = None
    _row: int = 0
    times: I64
    rows: F64
    columns: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        place = {symbol: i for i, symbol in enumerate(self.scope.names)}
        columns = np.array(
            [place[each] if each in place else self.scope.index(each) for each in self.table.symbols]
        )
        rows = self.table.values
        if np.isnan(totals := rows.sum(axis=1)).any():
            rows = self._filled(rows)
            totals = rows.sum(axis=1)
        _refuse_percentages(totals)
        return {"times": read_only(self.table.times), "rows": read_only(rows), "columns": read_only(columns)}

    def _filled(self, values: F64) -> F64:
        blank = np.isnan(values)
        latest = np.maximum.accumulate(np.where(blank, 0, np.arange(len(values))[:, None]), axis=0)
        held = np.take_along_axis(np.where(blank, 0.0, values), latest, axis=0)
        if self.blank is None and (unclear := np.argwhere(blank & (held != 0.0))).size:
            row, column = unclear[0]
            raise ConfigError(
                f"the weight of {self.table.symbols[column]} is blank in the row known at "
                f"{format_instant(self.table.times[row])}. Set blank = 'zero' to close such positions, or 'hold' "
                "to keep the weight before."
            )
        return np.where(blank, 0.0, values) if self.blank == "zero" else held

    def on_bar(self, bar: Bar) -> None:
        row = self._row
        while row < len(self.times) and self.times[row] <= bar.time:
            row += 1
        if row > self._row:
            self._row, weights = row, self.rows[row - 1]
            for column in range(len(weights)):
                bar.target[self.columns[column]] = weights[column]
