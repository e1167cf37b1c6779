import numpy as np
import pytest

from fxsim.strategies.learning.trainers.replay import Replay, empty_batch
from fxsim.strategies.learning.trainers.rng import make_streams


def transitions(steps, n_step, capacity=100):
    """Every transition sampled, by first state. A step is (reward, state reached, how it ended)."""
    replay = Replay(np.zeros((1, 1), np.float32), capacity)
    for reward, reached, ending in steps:
        states = np.float32([[reached]]), np.float32([[reached + 100 * bool(ending)]])
        flags = np.array([ending == "terminated"]), np.array([bool(ending)])
        replay.add(np.array([reward % 2]), np.array([reward], float), states[0], *flags, states[1])
    batch = empty_batch(1, 300, 1, 2)
    replay.sample(batch, n_step, 0.5, make_streams([0]))
    columns = batch.states, batch.actions, batch.rewards, batch.next_states, batch.discounts
    return {state: tuple(rest) for state, *rest in zip(*(c.ravel().tolist() for c in columns), strict=True)}


@pytest.mark.parametrize(("ending", "kept"), [("terminated", 0), ("truncated", 1)])
def test_n_step_returns_stop_at_an_episode_end_and_at_the_newest_step(ending, kept):
    steps = [(1, 1, None), (2, 2, None), (4, 3, None), (8, 4, ending), (16, 105, None), (33, 106, None)]
    assert transitions(steps, n_step=3) == {
        0: (1, 1 + 1 + 1, 3, 0.125),
        1: (0, 2 + 2 + 2, 4, 0.125 * kept),
        2: (0, 4 + 4, 4, 0.25 * kept),
        3: (0, 8, 4, 0.5 * kept),
        104: (0, 16 + 16.5, 106, 0.25),
        105: (1, 33, 106, 0.5),
    }


def test_a_full_ring_forgets_the_oldest_steps_and_never_joins_its_ends():
    steps = [(2, state, None) for state in range(1, 11)]
    assert transitions(steps, n_step=2, capacity=4) == {
        7: (0, 3, 9, 0.25),
        8: (0, 3, 10, 0.25),
        9: (0, 2, 10, 0.5),
    }


def test_each_head_gets_its_own_priors():
    replay, no = Replay(np.float32([[0, 1, 2, 3, 4]]), 8), np.array([False])
    reached = np.float32([[9, 5, 6, 7, 8]])
    replay.add(np.array([1]), np.zeros(1), reached, no, no, reached)
    batch = empty_batch(2, 1, 1, 2)
    replay.sample(batch, 1, 0.5, make_streams([0]))
    assert batch.priors.ravel().tolist() == [2, 4]
    assert batch.next_priors[..., 0].tolist() == [[5, 6], [7, 8]]
