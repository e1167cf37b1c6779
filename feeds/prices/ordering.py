"""Merges streams of rows in time order, and cuts the result where no bar straddles the cut."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import NEVER, format_instant
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base import limits
from fxsim.feeds.base.rows import Rows, concat, size, take


@dataclass
class _Open:
    stream: Iterator[Rows] | None
    rows: Rows
    usual: int

    def top_up(self, horizon: int) -> None:
        """Reads on when running low, so that every round of the merge moves a useful number of rows."""
        if self.stream and (2 * size(self.rows) <= self.usual or self.rows["time"][-1] <= horizon):
            if more := next(self.stream, None):
                self.rows = concat([self.rows, more]) if size(self.rows) else more
            else:
                self.stream = None


def merged(streams: Iterable[tuple[int, Iterator[Rows]]]) -> Iterator[Rows]:
    """`streams` come with their first times, in that order; each is left unopened until it is needed."""
    waiting = deque(streams)
    active: list[_Open] = []
    while waiting or active:
        if not active:
            stream = waiting.popleft()[1]
            for rows in stream:  # while nothing overlaps it, a stream passes straight through
                if waiting and rows["time"][-1] > waiting[0][0]:
                    active.append(_Open(stream, rows, size(rows)))
                    break
                yield rows
            continue
        while waiting and waiting[0][0] <= min(int(one.rows["time"][-1]) for one in active[-1:] + active[:1]):
            stream = waiting.popleft()[1]
            if first := next(stream, None):
                active.append(_Open(stream, first, size(first)))
        horizon = min(
            [
                waiting[0][0] if waiting else NEVER,
                *(int(one.rows["time"][-1]) for one in active if one.stream),
            ]
        )
        ready = []
        for one in active:
            if cut := int(np.searchsorted(one.rows["time"], horizon)):
                ready.append(take(one.rows, slice(cut)))
                one.rows = take(one.rows, slice(cut, None))
            one.top_up(horizon)
        active = [one for one in active if size(one.rows)]
        if ready:
            rows = concat(ready)
            yield rows if len(ready) == 1 else take(rows, np.argsort(rows["time"], kind="stable"))


def whole_steps(chunks: Iterable[Rows], label: str) -> Iterator[Rows]:
    """The same rows, cut only between two times and where the later bar opens after the earlier closes."""
    held: list[Rows] = []  # has a cut in it only when it is one chunk
    uncut = 0
    for rows in chunks:
        if not held:
            held = [rows]
            continue
        if rows["time"][0] > held[-1]["time"][-1] <= rows.get("open_time", rows["time"])[0]:
            yield concat(held)
            held = [rows]
            continue
        if len(cuts := _cuts(held[-1])):
            yield take(held[-1], slice(cuts[-1]))
            held = [take(held[-1], slice(cuts[-1], None))]
        if len(cuts := _cuts(rows)):
            yield concat([*held, take(rows, slice(cuts[0]))])
            held = [take(rows, slice(cuts[0], None))]
        else:
            uncut = (size(held[0]) if len(held) == 1 else uncut) + size(rows)
            held.append(rows)
            if uncut > limits.ROWS_AT_ONCE:
                raise DataError(
                    f"{label} has over {limits.ROWS_AT_ONCE:,} rows from {format_instant(held[0]['time'][0])} "
                    "that share a time or overlap. Check the time column and `bar`."
                )
    if held:
        yield concat(held)


def _cuts(rows: Rows) -> I64:
    time = rows["time"]
    clear = time[1:] > time[:-1]
    if "open_time" in rows:
        clear &= rows["open_time"][1:] >= time[:-1]
    return np.flatnonzero(clear) + 1
