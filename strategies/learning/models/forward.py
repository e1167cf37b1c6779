"""A trained network's decision, as plain functions that numba can compile and that allocate nothing.

A stack of equally shaped networks is one flat float32 array, layer by layer: every network's matrix of
(inputs, outputs), then every network's bias. `layout` describes it; `work` holds one network's activations.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64

F32: TypeAlias = NDArray[np.float32]

# Positions in `layout`. The widths of the layers, input first, run from WIDTHS to the end.
MEMBERS, NETWORKS, TANH, WIDTHS = range(4)
NO_ACTION = -1


def make_layout(widths: Sequence[int], members: int, networks: int, tanh: bool = False) -> I64:
    """Network n counts towards member n % members, so priors follow the networks that they are added to."""
    return np.array([members, networks, tanh, *widths], np.int64)


def weight_count(widths: Sequence[int], networks: int) -> int:
    return networks * sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def layer_slices(widths: Sequence[int], networks: int) -> list[tuple[slice, tuple[int, int, int]]]:
    """Where each matrix and each bias lies in the flat array, and its shape."""
    slices, start = [], 0
    for inputs, outputs in pairwise(widths):
        for rows in (inputs, 1):
            stop = start + networks * rows * outputs
            slices.append((slice(start, stop), (networks, rows, outputs)))
            start = stop
    return slices


def split_layers(weights: F32, widths: Sequence[int], networks: int) -> list[F32]:
    """Views of the flat array: matrix, bias, matrix, bias, …"""
    return [weights[part].reshape(shape) for part, shape in layer_slices(widths, networks)]


def _accumulate(weights: F32, matrix: int, work: F32, source: int, inputs: int, outputs: int) -> None:
    """Add inputs @ matrix to the outputs, which follow the inputs in `work`."""
    # Unsigned indices let the inner loops vectorise; four inputs a pass save loads and stores of the sums.
    row, width, out = np.uint64(matrix), np.uint64(outputs), np.uint64(source + inputs)
    whole = inputs - inputs % 4
    for i in range(source, source + whole, 4):
        a, b = work[np.uint64(i)], work[np.uint64(i + 1)]
        c, d = work[np.uint64(i + 2)], work[np.uint64(i + 3)]
        row_b = row + width
        row_c = row_b + width
        row_d = row_c + width
        for j in range(width):
            first = a * weights[row + j] + b * weights[row_b + j]
            work[out + j] += first + (c * weights[row_c + j] + d * weights[row_d + j])
        row = row_d + width
    for i in range(source + whole, source + inputs):
        a = work[np.uint64(i)]
        for j in range(width):
            work[out + j] += a * weights[row + j]
        row += width


def run_network(layout: I64, weights: F32, network: int, work: F32, mask: F32 | None) -> int:
    """Run one network on the inputs at the start of `work`, and return where its outputs begin.

    `mask`, indexed like `work`, multiplies the hidden units.
    """
    networks, last = layout[NETWORKS], len(layout) - 2
    start, source = 0, 0
    for layer in range(WIDTHS, last + 1):
        inputs, outputs = layout[layer], layout[layer + 1]
        width, out = np.uint64(outputs), np.uint64(source + inputs)
        bias = np.uint64(start + (networks * inputs + network) * outputs)
        for j in range(width):
            work[out + j] = weights[bias + j]
        _accumulate(weights, start + network * inputs * outputs, work, source, inputs, outputs)
        if layer < last:
            _activate(work, out, width, layout[TANH], mask)
        start += networks * (inputs + 1) * outputs
        source += inputs
    return source


def _activate(work: F32, out: np.uint64, width: np.uint64, tanh: int, mask: F32 | None) -> None:
    if tanh:
        for j in range(width):
            work[out + j] = math.tanh(work[out + j])
    else:
        for j in range(width):
            work[out + j] = max(work[out + j], np.float32(0))
    if mask is not None:
        for j in range(width):
            work[out + j] *= mask[out + j]


def scale_inputs(scaling: F64, observation: F64, inputs: int, work: F32) -> bool:
    """Start `work` with the scaled observation. `scaling` holds the centres, then the spreads."""
    finite = True
    for i in range(inputs):
        work[i] = (observation[i] - scaling[i]) / scaling[inputs + i]
        finite &= math.isfinite(work[i])
    return finite


def evaluate(layout: I64, weights: F32, scaling: F64, observation: F64, work: F32, values: F64) -> bool:
    """Fill `values` with the members' mean output, then each member's. False if an input is not finite."""
    members, outputs = layout[MEMBERS], layout[len(layout) - 1]
    finite = scale_inputs(scaling, observation, layout[WIDTHS], work)
    for i in range((members + 1) * outputs):
        values[i] = 0.0 if finite else math.nan
    if not finite:
        return False
    for network in range(layout[NETWORKS]):
        out = run_network(layout, weights, network, work, None)
        own = (1 + network % members) * outputs
        for a in range(outputs):
            values[own + a] += work[out + a]
            values[a] += work[out + a] / members
    return True


def best_action(values: F64 | I64, start: int, actions: int) -> int:
    """Ties take the lowest action."""
    best = 0
    for a in range(1, actions):
        if values[start + a] > values[start + best]:
            best = a
    return best
