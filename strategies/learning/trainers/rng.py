"""One stream of random numbers a learner (SplitMix64), so that no learner's draws depend on another's."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.kernels.formulas import split_mix

Streams: TypeAlias = NDArray[np.uint64]


def make_streams(seeds: Sequence[int]) -> Streams:
    return np.concatenate([np.random.SeedSequence(seed).generate_state(1, np.uint64) for seed in seeds])


def uniform(streams: Streams, learner: int) -> float:
    """The learner's next number in [0, 1). For compiled code: the arithmetic is meant to wrap."""
    streams[learner], bits = split_mix(streams[learner])
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


def below(streams: Streams, learner: int, limit: int) -> int:
    return int(uniform(streams, learner) * limit)
