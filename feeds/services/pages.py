"""Going through a service's pages for one symbol, so that a page that is wrongly short or empty loses no row."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fxsim.engine.base.durations import NEVER
from fxsim.engine.base.errors import FeedError
from fxsim.feeds.base.rows import Rows, changes, take

SHORT_STEPS = 4  # to a window
MOST_PASSES = 4  # over a stretch that was given as empty, and then is shown to have rows


def tidy(given: Mapping[str, Any]) -> Rows:
    """A page as arrays, in time order. Of several rows with one stamp, the last stays."""
    rows = {name: np.asarray(each, np.int64 if name == "time" else float) for name, each in given.items()}
    if "time" not in rows or len({each.shape for each in rows.values()}) > 1:
        raise FeedError("a page must have a `time`, and columns that are all of one length.")
    if (np.diff(rows["time"]) > 0).all():
        return rows
    rows = take(rows, np.argsort(rows["time"], kind="stable"))
    return take(rows, np.roll(changes(rows["time"]), -1))


def pages(ask: Callable[[int], Rows], start: int, after: int, end: int, window: int | None) -> Iterator[Rows]:
    """Pages from `start` on that each have a row later than `after` and the pages before, up to a row at `end`.

    Each request begins at the latest row so far, so a short page costs nothing. A stretch with no rows is
    stepped over by the `window` that a page covers, and is believed only when a second pass finds it empty too.
    Some pages cover less than ccxt says, so a stretch's last window is gone through in shorter steps.
    """
    at = start
    doubted = -NEVER  # how far the first pass over an empty stretch went
    passes = 1
    while after < end:
        rows = ask(at)
        is_new = len(rows["time"]) and rows["time"][-1] > after
        step = window or 0
        if at + step > end or at < doubted <= at + step:
            step //= SHORT_STEPS
        is_last = not is_new and (window is None or at + step > end)
        was_missed = is_new and start < at and rows["time"][0] <= at and passes < MOST_PASSES
        if was_missed or ((is_last or (is_new and at > start)) and at > doubted):
            at, doubted, passes = start, max(at, doubted), passes + 1
        elif is_new:
            yield rows
            at = start = after = int(rows["time"][-1])
            doubted, passes = -NEVER, 1
        elif is_last:
            return
        else:
            at += step
