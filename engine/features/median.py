"""The rolling median, kept as two heaps so that a long window costs little more than a short one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.features.rolling import Rolling
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input

_ENTRY = np.dtype([("key", "f8"), ("position", "i8")], align=True)
_LOWER, _UPPER = 0, 1


@compiled
class median(Rolling):
    """The median of the last `window` bars, or of a duration such as "60d".

    >>> usual_volume = fxsim.median(20, of="volume")
    """

    keeps_units = True

    heaps: NDArray[np.void]  # rows 2i and 2i + 1, least key first: the lower half negated, and the upper half
    sizes: I64
    slots: I64  # for each value of the ring, twice its place in its heap, plus its half

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        arrays = super().arrays(n)
        return arrays | {
            "heaps": np.zeros((2 * n, len(arrays["values"]) // 2 + 2), _ENTRY),
            "sizes": np.zeros(2 * n, np.int64),
            "slots": np.zeros(arrays["values"].shape, np.int64),
        }

    def update(self, bar: Input, i: int) -> float:
        return self._middle(bar, i)

    def _middle(self, bar: Input, i: int) -> float:
        state, value, lower, upper = self.states[i], bar.value[i], 2 * i + _LOWER, 2 * i + _UPPER
        oldest, warm = state["head"], self._push(bar, i)
        for position in range(oldest, state["head"]):
            slot = self.slots[position & (len(self.values) - 1), i]
            self._remove(lower + (slot & 1), slot >> 1)
        is_high = self.sizes[upper] > 0 and value > self.heaps[upper, 0]["key"]
        self._add(upper if is_high else lower, value if is_high else -value, state["tail"] - 1)
        while not 0 <= self.sizes[lower] - self.sizes[upper] <= 1:
            fuller = lower if self.sizes[lower] > self.sizes[upper] else upper
            key, position = self.heaps[fuller, 0]["key"], self.heaps[fuller, 0]["position"]
            self._remove(fuller, 0)
            self._add(fuller ^ 1, -key, position)
        below = -self.heaps[lower, 0]["key"]
        above = self.heaps[upper, 0]["key"] if self.sizes[lower] == self.sizes[upper] else below
        return float(below + above) / 2 if warm else math.nan

    def _add(self, heap: int, key: float, position: int) -> None:
        self.sizes[heap] += 1
        self._write(heap, self._rise(heap, self.sizes[heap] - 1, key), key, position)

    def _remove(self, heap: int, at: int) -> None:
        """The gap sinks to the bottom, and the last entry rises from there."""
        size = self.sizes[heap] = self.sizes[heap] - 1
        if at == size:
            return
        while 2 * at + 1 < size:
            left, right = 2 * at + 1, min(2 * at + 2, size - 1)
            goes_right = self.heaps[heap, right]["key"] < self.heaps[heap, left]["key"]
            at = self._move(heap, left + goes_right, at)
        self._move(heap, size, self._rise(heap, at, self.heaps[heap, size]["key"]))

    def _rise(self, heap: int, at: int, key: float) -> int:
        """Move a gap up to where `key` belongs."""
        while at > 0 and self.heaps[heap, (at - 1) >> 1]["key"] > key:
            at = self._move(heap, (at - 1) >> 1, at)
        return at

    def _move(self, heap: int, source: int, gap: int) -> int:
        self._write(heap, gap, self.heaps[heap, source]["key"], self.heaps[heap, source]["position"])
        return source

    def _write(self, heap: int, at: int, key: float, position: int) -> None:
        entry = self.heaps[heap, at]
        entry["key"], entry["position"] = key, position
        self.slots[position & (len(self.values) - 1), heap >> 1] = 2 * at + (heap & 1)

    def make_room(self) -> None:
        super().make_room()
        self.heaps, self.slots = np.tile(self.heaps, 2), np.tile(self.slots, (2, 1))

    def rescale(self, i: int, factor: float) -> None:
        super().rescale(i, factor)
        self.heaps["key"][2 * i : 2 * i + 2] *= factor
