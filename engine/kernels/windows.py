"""Loops that fill `out[i]` with a statistic of `values[i : i + window]`.

Every `window`-th value is a pivot, so each window holds exactly one. The window is then a stretch that
runs back from its pivot joined to one that runs forward, and one scan each way serves all the windows
around a pivot. Nothing is ever removed from a running total, so a spike or a NaN leaves no trace in the
windows after it.
"""

import math

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.kernels.formulas import deviation, fall, joined_drawdown, sharpe_ratio

TILE = 512  # windows summed at a time: enough to vectorise, and few enough to stay in the fastest cache


def fill_moments(values: F64, out: F64, window: int, scale: float, as_sharpe: bool) -> None:
    """`scale` times each window's standard deviation, or its Sharpe ratio."""
    tile = window * max(1, TILE // window)
    sums, shift = np.empty((4, tile)), np.empty(tile)
    back_total, back_squares, total, squares = sums[0], sums[1], sums[2], sums[3]
    for first in range(0, len(out), tile):
        results = out[first : first + tile]
        for slot in range(0, len(results), window):
            pivot = first + slot + window - 1
            _sum_around(values, pivot, window, sums, slot)
            if as_sharpe:
                shift[slot : slot + window] = values[pivot]
        for i in range(len(results)):
            window_total = back_total[i] + total[i]
            result = deviation(window, window_total, back_squares[i] + squares[i])
            if as_sharpe:
                result = sharpe_ratio(shift[i] + window_total * (1.0 / window), result)
            results[i] = scale * result


def _sum_around(values: F64, pivot: int, window: int, sums: F64, slot: int) -> None:
    """Running sums of distances from the pivot's value, for the windows from `slot` on that hold it."""
    shift = values[pivot]
    back_total = back_squares = total = squares = 0.0
    # One loop for both directions lets the processor overlap them. Unsigned indices skip numba's
    # check for negative ones.
    for step in range(window):
        behind = values[np.uintp(pivot - step)] - shift
        ahead = values[np.uintp(min(pivot + step, len(values) - 1))] - shift
        back_total += behind
        back_squares += behind * behind
        total += ahead
        squares += ahead * ahead
        starting_here, ending_here = np.uintp(slot + window - 1 - step), np.uintp(slot + step)
        sums[0, starting_here], sums[1, starting_here] = back_total, back_squares
        sums[2, ending_here], sums[3, ending_here] = total, squares


def fill_max_drawdowns(equity: F64, out: F64, window: int) -> None:
    """Each window's deepest fall from a peak inside it."""
    back_peak, back_drawdown = np.empty(window), np.empty(window)
    for first in range(0, len(out), window):
        pivot = first + window - 1
        peak = trough = equity[pivot]
        deepest = gap = 0.0  # `gap` stays 0 until a value is NaN or infinite, and is NaN from then on
        for step in range(1, window):
            value = equity[pivot - step]
            peak, trough, gap = max(peak, value), min(trough, value), gap + 0.0 * value
            deepest = max(deepest, fall(value, trough))
            back_peak[window - 1 - step], back_drawdown[window - 1 - step] = peak, deepest + gap
        peak = trough = back_peak[-1] = equity[pivot]
        deepest = gap = back_drawdown[-1] = 0.0
        for step in range(min(window, len(out) - first)):
            value = equity[pivot + step]
            peak, trough, gap = max(peak, value), min(trough, value), gap + 0.0 * value
            deepest = max(deepest, fall(peak, value) if peak > 0.0 else 0.0)
            joined = joined_drawdown(back_drawdown[step], back_peak[step], deepest, trough)
            out[first + step] = math.nan if math.isnan(back_drawdown[step] + gap) else joined
