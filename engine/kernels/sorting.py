"""Sorting inside the loop, where nothing may be allocated."""

import numpy as np

from fxsim.engine.base.arrays import F64, U32

BUCKETS = 4  # for each key
SAMPLE = 32  # keys, from which their centre and spread are judged
PATIENCE = 8  # moves for each key, after which a merge sort is quicker than going on


def sort_pairs(keys: F64, owners: U32, out_keys: F64, out_owners: U32, work: U32, count: int) -> None:
    """Copy the first `count` keys, all finite, in rising order with their owners. The inputs are then spoilt.

    `work` has room for `BUCKETS + 1` numbers a key, and one more. Buckets put the keys nearly in order without
    the comparisons that a processor cannot predict, which makes this several times quicker than merging alone.
    """
    _distribute(keys, owners, out_keys, out_owners, work, count)
    if not _insertion_sort(out_keys, out_owners, count):
        _merge_sort(out_keys, out_owners, keys, owners, count)


def _distribute(keys: F64, owners: U32, out_keys: F64, out_owners: U32, work: U32, count: int) -> None:
    """`work` holds each key's bucket, and then where each bucket starts."""
    centre, spread = _centre_and_spread(keys, count)
    buckets = BUCKETS * count
    for at in range(count):
        gap = keys[at] - centre
        share = 0.5 + 0.5 * gap / (spread + abs(gap))  # from 0 to 1, or NaN after an overflow
        work[at] = count + np.int32(share * (buckets - 1) if share > 0.0 else 0.0)
    for at in range(count, count + buckets + 1):
        work[at] = 0
    for at in range(count):
        work[work[at] + 1] += 1
    total = 0
    for at in range(count, count + buckets):
        total += int(work[at])
        work[at] = total
    for at in range(count):
        place = work[work[at]]
        work[work[at]] = place + 1
        out_keys[place], out_owners[place] = keys[at], owners[at]


def _centre_and_spread(keys: F64, count: int) -> tuple[float, float]:
    stride = count // SAMPLE + 1
    each, centre, spread = 1.0 / ((count - 1) // stride + 1), 0.0, 0.0
    for at in range(0, count, stride):
        centre += keys[at] * each
    for at in range(0, count, stride):
        spread += abs(keys[at] - centre) * each
    return centre, spread or 1.0


def _insertion_sort(keys: F64, owners: U32, count: int) -> bool:
    """Returns false if it gives up, as when an outlier has squeezed the other keys into a few buckets."""
    moves = 0
    for at in range(1, count):
        if keys[at] < keys[at - 1]:
            key, owner, gap = keys[at], owners[at], at
            while gap > 0 and key < keys[gap - 1]:
                keys[gap], owners[gap] = keys[gap - 1], owners[gap - 1]
                gap -= 1
            keys[gap], owners[gap] = key, owner
            moves += at - gap
            if moves > PATIENCE * count:
                return False
    return True


def _merge_sort(keys: F64, owners: U32, spare_keys: F64, spare_owners: U32, count: int) -> None:
    width = 1
    while width < count:
        _merge_runs(keys, owners, spare_keys, spare_owners, count, width)
        _merge_runs(spare_keys, spare_owners, keys, owners, count, 2 * width)
        width *= 4


def _merge_runs(keys: F64, owners: U32, out_keys: F64, out_owners: U32, count: int, width: int) -> None:
    first = 0
    while first < count:
        middle, last = min(first + width, count), min(first + 2 * width, count)
        left, right = first, middle
        for at in range(first, last):
            takes_right = int(right < last and (left >= middle or keys[right] < keys[left]))
            source = right if takes_right else left
            out_keys[at], out_owners[at] = keys[source], owners[source]
            left, right = left + 1 - takes_right, right + takes_right
        first = last
