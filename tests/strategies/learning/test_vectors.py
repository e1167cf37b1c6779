"""The vector environment and its adapter against the libraries' own vectors of single environments."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from rigs.agents import SHORT, one_stock, two_sleeves
from stable_baselines3.common.vec_env import DummyVecEnv
from support import random_bars

import fxsim
from fxsim.strategies.learning.sb3 import Sb3VecEnv

# The limit ends some of the sleeve's episodes early, so that its lanes do not all end together.
CONFIGS = {
    "policy": two_sleeves(fxsim.Agent(action="delta_weights", episode=6, **SHORT)),
    "sleeve": one_stock(random_bars(3, 200), fxsim.AgentSleeve(episode=6, **SHORT), max_drawdown=0.01),
}
ACTIONS = np.random.default_rng(0).integers(5, size=(15, 3))


@pytest.mark.parametrize("kind", CONFIGS)
def test_lanes_are_what_gymnasium_makes_of_single_environments(kind):
    def history(env):
        env, partly = DictInfoToList(env), {"reset_mask": np.array([True, True, False])}
        steps = [env.reset(seed=10), *map(env.step, ACTIONS), env.reset(seed=[None, 3, 4], options=partly)]
        return [*steps, *map(env.step, ACTIONS), env.reset()]

    ours = fxsim.make_vector_env(CONFIGS[kind], 3)
    theirs = SyncVectorEnv(
        [lambda: fxsim.make_env(CONFIGS[kind])] * 3, autoreset_mode=AutoresetMode.SAME_STEP
    )
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    steps = history(ours)
    np.testing.assert_equal(steps, history(theirs))
    assert all(step[0] in ours.observation_space for step in steps)
    assert any(step[2].any() for step in steps[1:16]) == (kind == "sleeve")


def test_the_adapter_is_what_stable_baselines_makes_of_single_environments():
    def history(env):
        steps = [env.reset(), list(env.reset_infos)]
        return steps + [(env.step(actions), list(env.reset_infos)) for actions in ACTIONS]

    ours = Sb3VecEnv(fxsim.make_vector_env(CONFIGS["sleeve"], 3))
    theirs = DummyVecEnv([lambda: fxsim.make_env(CONFIGS["sleeve"])] * 3)
    theirs._seeds = list(ours.seed(0))
    np.testing.assert_equal(history(ours), history(theirs))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"seed": [1, 2]}, "one for each of the 3"), ({"options": {"reset_mask": [0, 2]}}, "True or False")],
)
def test_a_reset_that_does_not_fit_the_lanes_is_refused(arguments, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.make_vector_env(CONFIGS["sleeve"], 3).reset(**arguments)


def test_actions_with_a_column_a_lane_are_refused():
    env = fxsim.make_vector_env(CONFIGS["policy"], 3, continuous=True)
    env.reset()
    with pytest.raises(fxsim.ConfigError, match=r"each of the 3 lanes, not an array of \(2, 3\)"):
        env.step(np.zeros((2, 3)))
