"""Each learner's memory of its own lane, sampled as n-step transitions."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models.forward import F32, NO_ACTION
from fxsim.strategies.learning.trainers.rng import Streams, below

# A slot is one row, so that a sample touches few cache lines: these columns, the scaled observation, then
# each head's prior values. Priors never change, so storing them saves two forward passes an update.
ACTION, REWARD, CONTINUES, STATE = range(4)


class Minibatch(NamedTuple):
    """A separate sample for every network. Priors are zero where there are none."""

    states: F32  # (networks, batch, inputs)
    next_states: F32
    actions: I64  # (networks, 1, batch)
    rewards: F32  # the discounted sum over the steps taken
    discounts: F32  # what the next state's value counts for: 0 after termination
    priors: F32  # of the action taken
    next_priors: F32  # (networks, actions, batch)


def empty_batch(networks: int, size: int, inputs: int, actions: int) -> Minibatch:
    def zeros(*shape: int) -> F32:
        return np.zeros((networks, *shape), np.float32)

    taken = np.zeros((networks, 1, size), np.int64)
    states, scalars = [zeros(size, inputs) for _ in range(2)], [zeros(1, size) for _ in range(3)]
    return Minibatch(states[0], states[1], taken, scalars[0], scalars[1], scalars[2], zeros(actions, size))


class Replay:
    """A ring of slots a learner. An episode's last state, like the newest, has a slot without an action."""

    def __init__(self, first_states: F32, capacity: int) -> None:
        learners, width = first_states.shape
        self._slots = np.zeros((learners, capacity, STATE + width), np.float32)
        self._slots[:, 0, :STATE] = NO_ACTION, 0, 1
        self._slots[:, 0, STATE:] = first_states
        self._written = np.ones(learners, np.int64)

    def add(
        self, actions: I64, rewards: F64, reached: F32, terminated: Flags, ended: Flags, states: F32
    ) -> None:
        """`reached` is where the actions led. `states` differs from it where an episode `ended`."""
        _add_all(self._slots, self._written, actions, rewards, reached, terminated, ended, states)

    def sample(self, batch: Minibatch, n_step: int, gamma: float, streams: Streams) -> None:
        _sample_all(self._slots, self._written, n_step, gamma, streams, *batch)

    def fingerprint(self) -> int:
        return zlib.crc32(self._slots.data)


def _append(slots: F32, written: I64, j: int, state: F32, continues: bool) -> None:
    at = written[j] % slots.shape[1]
    slots[j, at, ACTION], slots[j, at, REWARD], slots[j, at, CONTINUES] = NO_ACTION, 0, continues
    for i in range(len(state)):
        slots[j, at, STATE + i] = state[i]
    written[j] += 1


def _add(
    slots: F32,
    written: I64,
    actions: I64,
    rewards: F64,
    reached: F32,
    terminated: Flags,
    ended: Flags,
    states: F32,
) -> None:
    for j in range(len(slots)):
        newest = (written[j] - 1) % slots.shape[1]
        slots[j, newest, ACTION], slots[j, newest, REWARD] = actions[j], rewards[j]
        # A truncated episode would have gone on, so its last state keeps its value.
        _append(slots, written, j, reached[j], not terminated[j])
        if ended[j]:
            _append(slots, written, j, states[j], True)


def _follow(ring: F32, start: Any, n_step: int, gamma: float) -> tuple[int, float, float]:
    """Up to `n_step` steps on from `start`: the slot reached, the reward on the way and the discount left."""
    at, reward, discount = start, 0.0, 1.0
    for _ in range(n_step):
        reward += discount * ring[at, REWARD]
        discount *= gamma
        at = at + 1 if at + 1 < len(ring) else 0
        if ring[at, ACTION] == NO_ACTION:
            break
    return at, reward, discount * ring[at, CONTINUES]


def _sample(
    slots: F32,
    written: I64,
    n_step: int,
    gamma: float,
    streams: Streams,
    states: F32,
    next_states: F32,
    actions: I64,
    rewards: F32,
    discounts: F32,
    priors: F32,
    next_priors: F32,
) -> None:
    networks, size, inputs = states.shape
    heads, choices = networks // len(slots), next_priors.shape[1]
    starts, ends = np.empty(size, np.uint32), np.empty(size, np.uint32)
    # Several short loops rather than one long one, so that the processor waits for many slots at once.
    for n in range(networks):
        j = n // heads
        ring, filled = slots[j], min(written[j], slots.shape[1])
        for b in range(size):
            starts[b] = below(streams, j, filled)
            while ring[starts[b], ACTION] == NO_ACTION:
                starts[b] = below(streams, j, filled)
        for b in range(size):
            actions[n, 0, b] = ring[starts[b], ACTION]
            ends[b], rewards[n, 0, b], discounts[n, 0, b] = _follow(ring, np.int64(starts[b]), n_step, gamma)
        prior = STATE + inputs + n % heads * choices
        if prior < ring.shape[1]:
            for b in range(size):
                priors[n, 0, b] = ring[starts[b], prior + actions[n, 0, b]]
            for a in range(choices):
                for b in range(size):
                    next_priors[n, a, b] = ring[ends[b], np.uint32(prior + a)]
        _copy_states(ring, starts, states[n])
        _copy_states(ring, ends, next_states[n])


def _copy_states(ring: F32, slots: U32, states: F32) -> None:
    for b in range(len(slots)):
        slot = slots[b]
        for i in range(states.shape[1]):
            states[b, i] = ring[slot, STATE + i]


_add_all, _sample_all = jit(_add), jit(_sample)
