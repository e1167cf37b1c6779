"""Fewer points for the same picture: each stretch of a curve keeps its lowest and its highest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import F64, I64

BUCKETS = 700  # about one for each pixel or two of a wide chart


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


def thin(time: I64, values: F64, buckets: int = BUCKETS) -> tuple[I64, F64]:
    kept = extremes(values, -(-len(values) // buckets))
    return time[kept], values[kept]


@dataclass(frozen=True)
class Curve:
    """Some of a run's steps, with the drawdown that each had among all of them."""

    time: I64
    equity: F64
    drawdown: F64


def trace(chunks: Iterable[tuple[I64, F64]], rows: int, initial: float) -> Curve:
    """`chunks` has `rows` steps in all, at least one. Only one chunk is in memory at a time."""
    peak, width, parts = initial, -(-rows // BUCKETS), []
    for time, equity in chunks:
        peaks = np.maximum(np.maximum.accumulate(equity), peak)
        drawdown, peak = np.minimum(1 - equity / peaks, 1.0), peaks[-1]
        kept = np.union1d(extremes(equity, width), extremes(drawdown, width))
        parts.append((time[kept], equity[kept], drawdown[kept]))
    return Curve(*map(np.concatenate, zip(*parts, strict=True)))
