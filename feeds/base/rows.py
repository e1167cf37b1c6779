"""Rows as named NumPy columns of one length, which every stage takes and gives."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.io.batch import SIDED_RANGES

Rows: TypeAlias = dict[str, NDArray[Any]]


def size(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def take(rows: Rows, which: slice | Flags | I64) -> Rows:
    return {name: column[which] for name, column in rows.items()}


def concat(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def between(rows: Rows, start: int | None, end: int | None) -> Rows:
    """Those of `rows`, which are in time order, with `time` in [start, end]."""
    first = 0 if start is None else np.searchsorted(rows["time"], start)
    return take(rows, slice(first, None if end is None else np.searchsorted(rows["time"], end, side="right")))


def changes(*columns: NDArray[Any]) -> Flags:
    """Marks the first row, and each that differs from the one before in any of `columns`."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """In order. For the few thousand values of a calendar, `np.unique` takes ten times as long."""
    values = np.sort(values)
    return values[changes(values)]


def is_sorted(values: NDArray[Any]) -> bool:
    return not (values[1:] < values[:-1]).any()


def in_order(rows: Rows) -> Rows:
    """By time and then instrument; rows that share both stay in the order given."""
    time, instrument = rows["time"], rows["instrument"]
    if not is_sorted(time):
        return take(rows, np.lexsort((instrument, time)))
    key = np.cumsum(changes(time)) << 32 | instrument
    return rows if is_sorted(key) else take(rows, np.argsort(key, kind="stable"))


def combine(rows: Rows) -> Rows:
    """One bar for each run of rows with the same time and instrument."""
    starts = changes(rows["time"], rows["instrument"])
    if starts.all():
        return rows
    first = np.flatnonzero(starts)
    last = np.append(first[1:], len(starts)) - 1
    bars: Rows = {}
    for name, column in rows.items():
        if name == "volume":  # bincount adds in order, so the sum is the same however rows are batched
            bars[name] = np.bincount(np.cumsum(starts) - 1, weights=column)
        elif name in ("high", "low", *SIDED_RANGES):
            bars[name] = (np.maximum if name.endswith("high") else np.minimum).reduceat(column, first)
        else:
            bars[name] = column[last if name.startswith("close") else first]
    return bars


def sided_ranges(bars: Rows) -> Rows:
    """The highs and lows of the bid and the ask, each wide enough for that side's open and close.

    Where the bars do not give them, they are the mid's, half the closing spread to either side.
    """
    half = bars["close_spread"] / 2
    half_at_open = bars.get("open_spread", bars["close_spread"]) / 2
    found = {}
    for side, sign in (("bid", -1.0), ("ask", 1.0)):
        ends = bars.get("open", bars["close"]) + sign * half_at_open, bars["close"] + sign * half
        for part, widest in (("high", np.fmax), ("low", np.fmin)):
            own = bars.get(f"{side}_{part}", bars[part] + sign * half)
            found[f"{side}_{part}"] = widest(widest(*ends), own)
    return found


def previous_of(instrument: NDArray[Any]) -> I64:
    """The position of the row before each one of the same instrument, or -1."""
    narrow = instrument.astype(np.min_scalar_type(instrument.max(initial=0)))  # these sort in linear time
    order = np.argsort(narrow, kind="stable")
    previous = np.empty(len(order), np.int64)
    previous[order] = np.where(changes(instrument[order]), -1, np.roll(order, 1))
    return previous


def previous_values(instrument: NDArray[Any], values: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
    """The value before each row's, of the same instrument. `last` has each one's latest, and is updated."""
    previous = previous_of(instrument)
    before = np.where(previous >= 0, values[previous], last[instrument])
    last.put(instrument, values)
    return before


def by_stamp(rows: Rows) -> Rows:
    """Rows of one stamp keep their order, which in a newest-first file is from the bottom up."""
    stamps = rows["stamp"]
    if is_sorted(stamps):
        return rows
    if (stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum():
        return take(rows, len(stamps) - 1 - np.argsort(stamps[::-1], kind="stable"))
    return take(rows, np.argsort(stamps, kind="stable"))
