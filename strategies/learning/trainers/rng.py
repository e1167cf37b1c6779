"""One stream of random numbers a learner (SplitMix64), so that no learner's draws depend on another's."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Streams: TypeAlias = NDArray[np.uint64]


def make_streams(seeds: Sequence[int]) -> Streams:
    return np.concatenate([np.random.SeedSequence(seed).generate_state(1, np.uint64) for seed in seeds])


def uniform(streams: Streams, learner: int) -> float:
    """The learner's next number in [0, 1). For compiled code: the arithmetic is meant to wrap."""
    streams[learner] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[learner]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


def below(streams: Streams, learner: int, limit: int) -> int:
    return int(uniform(streams, learner) * limit)
