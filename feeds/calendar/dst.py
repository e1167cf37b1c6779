"""Stamps without a zone, through the hours that daylight saving repeats and skips."""

import numpy as np

from fxsim.engine.base.arrays import I64, U32
from fxsim.engine.base.durations import DAY, HOUR
from fxsim.feeds.calendar.zones import split_zone, to_utc, to_wall


class WallClock:
    """In the hour shown twice, an instrument's rows are of the first time round until they step back."""

    def __init__(self, zone: str, ticks: bool) -> None:
        self._zone, self._ticks = zone, ticks
        self._fixed = split_zone(zone)[0] == "UTC"
        self._newest_first: bool | None = None
        self._seen: dict[tuple[str, int], tuple[int, bool]] = {}
        self._decided: dict[int, list[bool]] = {}  # by block, so that a later pass may start anywhere
        self._near: I64 = np.empty(0, np.int64)

    def instants(self, wall: I64, codes: U32 | None, symbols: list[str], block: int) -> I64:
        instants = to_utc(wall, self._zone)
        if self._fixed:
            return instants
        if self._newest_first is None:
            self._newest_first = bool((wall[1:] < wall[:-1]).sum() > (wall[1:] > wall[:-1]).sum())
        self._near = self._near_a_change(wall)
        later = to_utc(wall[self._near], self._zone, later=True)
        differs = later != instants[self._near]
        rows = self._near[differs]
        if len(rows):
            if block not in self._decided:
                self._decided[block] = [
                    self._is_later("" if codes is None else symbols[codes[row]], int(wall[row]))
                    for row in rows
                ]
            instants[rows] = np.where(self._decided[block], later[differs], instants[rows])
        return instants

    def forget_blocks(self) -> None:
        """For rows that are read only once, as a live feed's are."""
        self._decided.clear()

    def first_skipped(self, wall: I64) -> int | None:
        """The first row, of those just given to `instants`, with a time that the clock never showed."""
        near = wall[self._near]
        skipped = self._near[to_wall(to_utc(near, self._zone), self._zone) != near] if len(near) else near
        return int(skipped[0]) if len(skipped) else None

    def _near_a_change(self, wall: I64) -> I64:
        days = wall // DAY
        first = int(days.min())
        noons = to_utc(np.arange(first - 1, int(days.max()) + 2) * DAY + 12 * HOUR, self._zone)
        return np.flatnonzero((noons[2:] - noons[:-2] != 2 * DAY)[days - first])

    def _is_later(self, symbol: str, wall: int) -> bool:
        position = -wall if self._newest_first else wall
        key = (symbol, wall // DAY)
        before, second = self._seen.get(key, (position - 1, False))
        second |= position < before or (position == before and not self._ticks)
        self._seen[key] = (position, second)
        return second != self._newest_first
