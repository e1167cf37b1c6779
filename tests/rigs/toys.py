"""Small environments with known answers."""

from datetime import UTC, datetime

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from fxsim.strategies.learning.models.model import ModelCard
from fxsim.strategies.learning.settings import DqnSettings


class Market:
    """Short, flat or long on a return that the first input foretells. The second is noise around 100."""

    single_observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    EPISODE = 37

    def __init__(self, lanes, continuous=False, volatility=0.01):
        self.num_envs, self.continuous, self.volatility = lanes, continuous, volatility
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_action_space = Box(-1, 1, (1,), np.float32) if continuous else Discrete(3)
        self.taken = []

    def reset(self, *, seed=None):
        self.draws = np.stack([np.random.default_rng(s).normal(size=(5_000, 3)) for s in seed], axis=1)
        self.at, self.taken = 0, []
        return self.observe(), {}

    def observe(self):
        return self.draws[self.at % 5_000, :, :2] * [0.01, 1] + [0, 100]

    def step(self, actions):
        self.taken.append(actions.copy())
        signal, _, noise = self.draws[self.at % 5_000].T
        market = signal + 0.3 * noise
        rewards = market * (actions[:, 0] if self.continuous else actions - 1)
        self.at += 1
        info = {"market_return": self.volatility * market, "portfolio_return": 0 * rewards}
        truncated = np.full(self.num_envs, self.at % self.EPISODE == 0)
        if truncated.any():
            info["final_obs"] = self.observe()
            self.at += 1
        return self.observe(), rewards, np.zeros(self.num_envs, bool), truncated, info


class Annuity(gymnasium.Env):
    """Pays 1 a step from state 0 to 1 to 2, where it ends. With `truncates`, the state is always 0."""

    observation_space, action_space = Box(0, 2, (1,), np.float32), Discrete(2)

    def __init__(self, truncates):
        self.truncates = truncates

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.at += 1
        over, state = self.at == 2, np.float32([0 if self.truncates else self.at])
        return (
            state,
            1.0,
            over and not self.truncates,
            over and self.truncates,
            {"market_return": self.at / 100},
        )


def annuities(*truncates, mode=AutoresetMode.SAME_STEP):
    return SyncVectorEnv([lambda flag=flag: Annuity(flag) for flag in truncates], autoreset_mode=mode)


def quick(**changes):
    small = {"steps": 400, "warmup_steps": 40, "hidden": (16, 16), "batch_size": 16, "learning_rate": 3e-3}
    return DqnSettings(
        **small | {"scaler_steps": 200, "target_every": 50, "log_every": 100, "train_every": 4} | changes
    )


def card(inputs, outputs):
    return ModelCard(
        algorithm="dqn",
        observation=[f"input {i}" for i in range(inputs)],
        action="exposure",
        outputs=[f"action {a}" for a in range(outputs)],
        train_start=datetime(2020, 1, 1, tzinfo=UTC),
        train_end=datetime(2021, 1, 1, tzinfo=UTC),
    )
