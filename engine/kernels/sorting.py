"""Sorting inside the loop, where nothing may be allocated."""

from fxsim.engine.base.arrays import F64, U32


def sort_pairs(keys: F64, owners: U32, spare_keys: F64, spare_owners: U32, count: int) -> None:
    """Put the first `count` keys, none of them NaN, in rising order with their owners. It is a merge sort."""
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
