"""Altering the parsed bars, series and tables after a cut."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, Flags
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.loop import codes
from fxsim.engine.plugins.scope import Table


class Future(NamedTuple):
    """Other data for the time after `cut`.

    The two directions mirror each other, so whatever a plugin saw coming, one of them says the opposite.
    """

    cut: int
    direction: int  # 1 or -1

    def table(self, table: Table) -> Table:
        """A copy of the table, with the rows that become known after the cut altered."""
        later = table.times > self.cut
        values = table.values.astype(np.float64)
        for column in range(values.shape[1]):
            values[later, column] = self._values(values[later, column], column)
        return replace(table, values=values)

    def batch(self, batch: Batch, has_splits: bool) -> Batch:
        """A copy of the batch, with the bars and the series' values after the cut altered."""
        later = batch.closes["time"] > self.cut
        if has_splits:
            # The engine checks a split against the instrument's next close, so that close must stay true.
            _, firsts = np.unique(batch.closes["instrument"][later], return_index=True)
            later[np.flatnonzero(later)[firsts]] = False
        closes = self._bars(batch.closes, later)
        # Decisions come before the opens of their instant.
        opens = self._bars(batch.opens, batch.opens["time"] >= self.cut)
        events = batch.market_events
        later = (events["time"] > self.cut) & (events["kind"] == codes.SERIES)
        values = events["value"].copy()
        values[later] = self._values(values[later], 0)
        return Batch(closes, opens, events | {"value": values})

    def _bars(self, bars: Columns, later: Flags) -> Columns:
        """Scale each number of the later bars by its own factor."""
        altered = dict(bars)
        for seed, (name, column) in enumerate(bars.items()):
            if column.dtype == np.float64:
                altered[name] = column.copy()
                altered[name][later] *= self._factors(int(later.sum()), seed)
        return altered

    def _values(self, values: F64, seed: int) -> F64:
        """Alter one column of a table or a series. Blanks stay blank, and whole numbers whole."""
        present = values[np.isfinite(values)]
        if not present.any():
            return values
        if (present > 0).all():
            altered = values * self._factors(len(values), seed)
        else:
            # No factor changes a sign or a zero, so these get one sign, within the range of the old values.
            sizes = np.maximum(np.abs(values), np.median(np.abs(present[present != 0])))
            sign = self.direction if (present < 0).any() else max(self.direction, 0)
            altered = sign * sizes * self._random(seed).uniform(0.55, 0.95, len(values))
        is_whole = (present == np.round(present)).all()
        return np.round(altered) if is_whole else altered

    def _factors(self, count: int, seed: int) -> F64:
        """Factors from 1.05 to 2.3, or their inverses: one step for the whole column, and noise by row."""
        random = self._random(seed)
        return np.exp(self.direction * (random.uniform(0.2, 0.7) + random.uniform(-0.15, 0.15, count)))

    def _random(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([abs(self.cut), seed])
