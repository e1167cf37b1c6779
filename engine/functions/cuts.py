"""Choosing the rows after which the history is cut, to see whether a function's earlier values change.

A function that peeks a few bars ahead shows it only in the last rows before a cut, and one that peeks rarely only
if the cut is at such a row. So most cuts go where something happens, in the result or in the prices.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, Flags, Item
from fxsim.engine.functions.frames import Frame

EACH_KIND = 4  # cuts at each kind of row, among all of a function's frames
MOST_PASSES = 12  # the cuts' rows add up to at most this many histories,
FREE_ROWS = 300_000  # or to this many rows


class Cut(NamedTuple):
    frame: int
    row: int  # the last that is left as it is
    direction: int = 0  # 1 or -1 if the prices go on in another way, rather than end


def choose_cuts(frames: Sequence[Frame], results: Sequence[F64]) -> list[Cut]:
    """The shortest come first. The same frames and results always give the same cuts."""
    starts = np.cumsum([0, *map(len, frames)])
    random = np.random.default_rng(0)
    picks = []
    for kind in zip(*map(_kinds_of_row, frames, results), strict=True):
        scores = np.nan_to_num(np.concatenate([each.scores for each in kind]))
        scores[starts[1:] - 1] = 0.0  # nothing comes after a frame's last row
        rows = np.flatnonzero(scores > 0.0)
        keys = scores[rows] / (random.exponential(size=len(rows)) if kind[0].is_drawn else 1.0)
        best = (
            np.argpartition(-keys, EACH_KIND)[:EACH_KIND] if len(keys) > EACH_KIND else np.arange(len(keys))
        )
        for turn, row in enumerate(rows[best[np.argsort(-keys[best])]].tolist()):
            k = int(starts.searchsorted(row, "right")) - 1
            picks.append((turn, Cut(k, row - int(starts[k]), kind[0].direction)))
    cuts, left = [], max(MOST_PASSES * int(starts[-1]), FREE_ROWS)
    for cut in dict.fromkeys(cut for _, cut in sorted(picks, key=lambda pick: pick[0])):
        if cut.row < left:
            cuts.append(cut)
            left -= cut.row
    return sorted(cuts, key=lambda cut: (abs(cut.direction), cut.row))


class _Kind(NamedTuple):
    scores: F64  # by row
    is_drawn: bool = True  # rows are drawn in proportion to their scores, rather than the highest taken
    direction: int = 0


def _kinds_of_row(frame: Frame, values: F64) -> Iterator[_Kind]:
    numbers = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    steps = np.abs(np.diff(numbers, axis=0, prepend=0.0))
    blank = np.isnan(values)
    changes = (steps > 0.0) | (blank != _before(blank))
    is_zero = numbers == 0.0
    gap_ends = frame.gaps & ~_next(frame.gaps)
    with np.errstate(all="ignore"):
        moves = np.nan_to_num(np.abs(_next(frame.closes) / frame.closes - 1.0), posinf=0.0)
    has_begun = np.logical_or.accumulate(changes.any(axis=1))

    yield _Kind(has_begun * 1.0)
    yield _Kind(has_begun / np.maximum(has_begun.cumsum(), 1))  # early rows, where whole samples differ most
    yield _Kind(_rarity(changes))
    yield _Kind(_rarity(_next(changes)))
    yield _Kind(_rarity(changes & ~_next(changes)))  # a backward fill repeats the next row
    yield _Kind(_rarity(is_zero & ~_before(is_zero)))
    yield _Kind(_rarity(~is_zero & _before(is_zero)))
    yield _Kind(_rarity(gap_ends & _before(np.logical_or.accumulate(~frame.gaps))))
    yield _Kind(_rarity(gap_ends))
    yield _Kind(moves.max(axis=1) * has_begun, is_drawn=False)
    yield _Kind((moves * _before(moves)).max(axis=1), is_drawn=False)  # spikes, which get cleaned away
    yield _Kind((steps * moves).max(axis=1), is_drawn=False)  # where a peek would pay best
    # A peek may only ever hold a signal back, which leaves no trace. Another future holds back other signals.
    for direction in (1, -1):
        yield _Kind(_rarity(changes & ~is_zero), direction=direction)


def _rarity(flags: Flags) -> F64:
    """Scores that give each column's flags the same total, so that a column with few is not crowded out."""
    scores: F64 = (flags / np.maximum(flags.sum(axis=0), 1)).sum(axis=1)
    return scores


def _before(values: NDArray[Item]) -> NDArray[Item]:
    return np.concatenate([values[:1], values[:-1]])


def _next(values: NDArray[Item]) -> NDArray[Item]:
    return np.concatenate([values[1:], values[-1:]])
