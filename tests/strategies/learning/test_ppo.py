import random

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from rigs.toys import Annuity, Market, annuities, card
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.strategies.learning.models.model import Model
from fxsim.strategies.learning.models.scaler import Scaler
from fxsim.strategies.learning.ppo import export_actor, train_ppo
from fxsim.strategies.learning.sb3 import Sb3VecEnv
from fxsim.strategies.learning.settings import PpoSettings


def quick(**changes):
    small = {"steps": 256, "rollout_steps": 256, "hidden": (16,), "epochs": 4, "scaler_steps": 200}
    return PpoSettings(**small | {"gamma": 0, "learning_rate": 0.01} | changes)


@pytest.mark.parametrize("continuous", [True, False])
def test_the_saved_actor_equals_predict(tmp_path, continuous):
    agent = PPO("MlpPolicy", Sb3VecEnv(Market(2, continuous)), seed=0, device="cpu")
    with torch.no_grad():
        for parameter in agent.policy.parameters():
            parameter.normal_(0, 0.25)
    rows = np.random.default_rng(0).normal(3, 2, (200, 2))
    scaler = Scaler.fit(rows)
    Model(card(2, 1 if continuous else 3), [export_actor(agent, scaler, 0)]).save(tmp_path / "model")

    expected, _ = agent.predict(scaler.transform(rows), deterministic=True)
    np.testing.assert_allclose(Model.load(tmp_path / "model").actors[0].predict(rows), expected, atol=1e-5)
    assert 0 < np.mean(abs(expected) == 1) < 1  # some are clipped; of discrete ones, not all are the same


def test_it_learns_to_follow_a_signal():
    heard = []
    trained = train_ppo(Sb3VecEnv(Market(8, continuous=True)), quick(steps=2_048), 0, on_row=heard.append)
    short, long = trained.actor.predict([[-0.01, 100], [0.01, 100]]).ravel()
    assert short < -0.5 < 0.5 < long
    assert heard == trained.log
    assert [row.step for row in heard] == list(range(256, 2_049, 256))
    assert heard[-1].reward > heard[0].reward + 0.3


def test_a_seed_gives_the_same_actor_and_leaves_global_generators_alone():
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()

    def seed_globals():
        random.seed(5), np.random.seed(5), torch.manual_seed(5)

    seed_globals()
    expected = draws()
    seed_globals()
    first, again, other = (train_ppo(Sb3VecEnv(Market(4, True)), quick(), s).actor.weights for s in (1, 1, 2))
    assert draws() == expected
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_it_trains_on_any_vec_env():
    trained = train_ppo(DummyVecEnv([lambda: Annuity(False)]), quick(), 0)
    assert (trained.log[0].reward, trained.actor.scaler.centre) == (1, (0.5,))


def test_the_adapter_tells_truncation_from_termination():
    env = Sb3VecEnv(annuities(False, True))
    env.reset()
    assert env.step(np.zeros(2, int))[3] == [{"market_return": 0.01, "TimeLimit.truncated": False}] * 2
    observations, _, ended, infos = env.step(np.zeros(2, int))
    assert (observations.tolist(), ended.tolist()) == ([[0], [0]], [True, True])
    assert [info["TimeLimit.truncated"] for info in infos] == [False, True]
    assert infos[0]["terminal_observation"] == [2]


def test_actions_outside_the_unit_box_are_refused():
    env = Market(1, continuous=True)
    env.single_action_space = Box(0, 1, (1,))
    with pytest.raises(ConfigError, match=r"\[-1, 1\]"):
        train_ppo(Sb3VecEnv(env), quick(), 0)


def test_an_observation_that_is_not_finite_stops_training():
    env = Market(2, continuous=True)
    env.observe = lambda: np.array([[0, 0], [0, np.nan]])
    with pytest.raises(DataError, match="Lane 1 gave an observation"):
        train_ppo(Sb3VecEnv(env), quick(), 0)
