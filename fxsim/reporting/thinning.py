"""Fewer points for the same picture: each stretch of a curve keeps its lowest and its highest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import F64, I64

BUCKETS = 2000  # about two for each pixel of a wide chart, which leaves some detail to zoom into


def extremes(values: F64, width: int) -> I64:
    """The places, in order, of both ends and of the extremes of each `width` values. A gap keeps one NaN."""
    if width <= 2:
        return np.arange(len(values))
    padded = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts, gaps = np.arange(0, len(values), width), np.isnan(padded)
    found = [padded.argmin(axis=1), padded.argmax(axis=1)]
    if gaps.any():
        found += [
            np.where(gaps, np.inf, padded).argmin(axis=1),
            np.where(gaps, -np.inf, padded).argmax(axis=1),
        ]
    return np.unique(np.concatenate([[0, len(values) - 1], *(starts + each for each in found)]))


def kept_of(curves: Sequence[F64], buckets: int = BUCKETS) -> I64:
    """The places that any of a chart's curves keeps. They all keep them, so that a hover reads one date."""
    width = -(-len(curves[0]) // buckets)
    return np.unique(np.concatenate([extremes(values, width) for values in curves]))


def thin(time: I64, values: F64, buckets: int = BUCKETS) -> tuple[I64, F64]:
    kept = kept_of([values], buckets)
    return time[kept], values[kept]


def as_of(time: I64, values: F64, instants: I64) -> F64:
    """The latest of `values` at each of `instants`; NaN before the first."""
    return np.append(np.nan, values)[time.searchsorted(instants, "right")]


@dataclass(frozen=True)
class Curve:
    """Some of a run's steps, with the drawdown that each had among all of them."""

    time: I64
    equity: F64
    drawdown: F64


def trace(chunks: Iterable[tuple[I64, F64]], rows: int, initial: float, days: I64) -> Curve:
    """Thin `rows` steps, at least one, keeping the last of each of `days`. One chunk is in memory at a time."""
    peak, width, parts = initial, -(-rows // BUCKETS), []
    for time, equity in chunks:
        peaks = np.maximum(np.maximum.accumulate(equity), peak)
        drawdown, peak = np.minimum(1 - equity / peaks, 1.0), peaks[-1]
        marks = np.maximum(time.searchsorted(days, "right") - 1, 0)
        kept = np.unique(np.concatenate([extremes(equity, width), extremes(drawdown, width), marks]))
        parts.append((time[kept], equity[kept], drawdown[kept]))
    return Curve(*map(np.concatenate, zip(*parts, strict=True)))
