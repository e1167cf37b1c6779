"""The other futures: what each number after a cut becomes."""

from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.lookahead.alter.sheets import Sheet

_PRICES = ("open", "high", "low", "close", "price", "bid", "ask")


class Future(NamedTuple):
    """The two directions mirror each other, so whatever a plugin saw coming, one of them says the opposite."""

    cut: int
    direction: int  # 1 or -1


class Distortion:
    """What a future does to a sheet. `later` are the positions, among its rows, of those after the cut."""

    def __init__(self, sheet: Sheet, future: Future) -> None:
        self.sheet, self._future = sheet, future
        self.later = np.flatnonzero(sheet.rows["unknown_before"] > future.cut)
        self._stamps, self._owners = (sheet.rows[name][self.later] for name in ("stamp", "owner"))
        self._factors: tuple[int, F64, F64] | None = None

    def __call__(self, at: int, values: F64) -> F64:
        """New values for column `at` in the later rows. Blanks stay blank, and whole numbers whole."""
        column, direction = self.sheet.columns[at], self._future.direction
        part, present = (column.role or "").rpartition("_")[2], values[np.isfinite(values)]
        if column.role is None and (present <= 0).any() and present.any():
            # No factor changes a sign or a zero. The new values stay within the range of the old.
            sizes = np.maximum(np.abs(values), np.median(np.abs(present[present != 0])))
            sign = direction if (present < 0).any() else max(direction, 0)
            changed: F64 = sign * sizes * (0.75 + 0.2 * self._noise(column.owner, self._stamps, 4)) + 0.0
        else:
            changed = values * self._factor(column.owner, part)
        if (present == np.round(present)).all():
            changed = np.maximum(np.round(changed), 1.0 if part in _PRICES else -np.inf)
        return changed

    def _factor(self, owner: int, part: str) -> F64:
        """A step of its own size for each symbol, plus noise. The open moves less than the close."""
        if not self._factors or self._factors[0] != owner:  # a bar's fields share them
            step, direction = 0.45 + 0.25 * self._noise(owner, np.int64(0), 1), self._future.direction
            opens = np.exp(direction * (step / 2 + 0.05 * self._noise(owner, self._stamps, 2)))
            closes = np.exp(direction * (step + 0.15 * self._noise(owner, self._stamps, 3)))
            self._factors = owner, opens, closes
        _, opens, closes = self._factors
        if part == "high":
            return np.maximum(opens, closes)
        if part == "low":
            return np.minimum(opens, closes)
        return opens if part == "open" else closes

    def _noise(self, owner: int, stamps: I64 | np.int64, stream: int) -> F64:
        """Between -1 and 1. It is a hash, so that a repeated row stays an exact repeat."""
        mixed = np.zeros(1, np.uint64)
        for word in (np.int64(self._future.cut + stream), self._owners ^ owner, stamps):
            mixed = (mixed ^ word.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        return np.asarray(mixed / 2.0**63 - 1.0)
