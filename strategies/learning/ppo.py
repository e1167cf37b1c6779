"""PPO through Stable-Baselines3, exported to the same model format as DQN."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.strategies.learning.extra import rl_extra
from fxsim.strategies.learning.models.model import Actor, Architecture, TrainingRow
from fxsim.strategies.learning.models.scaler import Scaler, random_actions
from fxsim.strategies.learning.settings import PpoSettings
from fxsim.strategies.learning.trainers import ppo_checkpoint
from fxsim.strategies.learning.trainers.hardware import check_device, torch_threads
from fxsim.strategies.learning.trainers.log import Trained
from fxsim.strategies.learning.vector import discrete_actions, observation_width

with rl_extra():
    import torch
    from gymnasium.spaces import Box
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper


def train_ppo(
    env: VecEnv,
    settings: PpoSettings,
    seed: int,
    *,
    scaler: Scaler | None = None,
    on_row: Callable[[TrainingRow], object] | None = None,
    checkpoint: Path | None = None,
) -> Trained:
    """Train one learner on all the lanes of `env`, in whole rollouts until `settings.steps` is reached.

    With `checkpoint`, the same call after an interruption goes on from the last rollout.
    """
    _is_continuous(env.action_space)
    check_device(settings.device)
    with torch_threads(settings.threads), _own_random_state(settings.device):
        scaler = scaler or _sample_scaler(env, settings, seed)
        recorded = ppo_checkpoint.Recorded(_Scaled(env, scaler))
        agent = PPO(
            "MlpPolicy",
            recorded,
            learning_rate=settings.learning_rate,
            n_steps=max(2, settings.rollout_steps // env.num_envs),
            batch_size=settings.batch_size,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip_range,
            ent_coef=settings.entropy_bonus,
            policy_kwargs={
                "net_arch": list(settings.hidden),
                "optimizer_kwargs": {"eps": 1e-5, "fused": True},
            },
            seed=seed,
            device=settings.device,
        )
        agent.set_logger(Logger(None, []))  # the default one leaves a folder behind on every run
        log = _Log(seed, on_row)
        identity = settings.model_dump(mode="json", exclude={"device", "threads"}) | {"seed": seed}
        if checkpoint and checkpoint.exists():
            for row in ppo_checkpoint.resume(checkpoint, agent, recorded, identity):
                log.add(row)
        while agent.num_timesteps < settings.steps:
            agent.learn(1, log, reset_num_timesteps=False)  # a rollout and its updates
            if checkpoint:
                ppo_checkpoint.save(checkpoint, agent, recorded, identity, log.rows)
    return Trained(export_actor(agent, scaler, seed), agent.num_timesteps, None, log.rows)


def export_actor(agent: PPO, scaler: Scaler, seed: int) -> Actor:
    """The deterministic actor of an `MlpPolicy` with tanh units, whose observations `scaler` scaled."""
    policy = agent.policy
    if policy.activation_fn is not torch.nn.Tanh or policy.squash_output:
        raise ConfigError("Only a policy with tanh units and without squash_output can be exported.")
    layers = [
        m for m in (*policy.mlp_extractor.policy_net, policy.action_net) if isinstance(m, torch.nn.Linear)
    ]
    weights = torch.cat([part.ravel() for layer in layers for part in (layer.weight.T, layer.bias)])
    shape = Architecture(
        widths=(observation_width(agent.observation_space), *(layer.out_features for layer in layers)),
        activation="tanh",
        continuous=_is_continuous(agent.action_space),
    )
    return Actor(seed, shape, scaler, weights.detach().cpu().numpy())


def _is_continuous(space: Any) -> bool:
    if discrete_actions(space) is not None:
        return False
    is_vector = isinstance(space, Box) and len(space.shape) == 1
    if is_vector and (space.low == -1).all() and (space.high == 1).all():
        return True
    raise ConfigError(
        f"PPO needs discrete actions or a vector within [-1, 1], not {space}. Rescale inside the environment."
    )


@contextmanager
def _own_random_state(device: str) -> Iterator[None]:
    """Restore the global generators afterwards, which Stable-Baselines3 seeds and draws from."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[] if device == "cpu" else [torch.device(device)]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _sample_scaler(env: VecEnv, settings: PpoSettings, seed: int) -> Scaler:
    inputs = observation_width(env.observation_space)
    if settings.scaling == "none":
        return Scaler.identity(inputs)
    steps = math.ceil(settings.scaler_steps / env.num_envs)
    plan = random_actions(env.action_space, seed, steps * env.num_envs)
    env.seed(seed)
    env.reset()
    seen = [np.array(env.step(actions)[0]) for actions in np.split(plan, steps)]
    return Scaler.fit(np.concatenate(seen), settings.scaling)


class _Scaled(VecEnvWrapper):
    def __init__(self, env: VecEnv, scaler: Scaler) -> None:
        inputs = observation_width(env.observation_space)
        if len(scaler.centre) != inputs:
            raise ConfigError(
                f"The scaler has {len(scaler.centre)} inputs, but the observation has {inputs}."
            )
        super().__init__(env, Box(-np.inf, np.inf, (inputs,), np.float32))
        self._scaler = scaler

    def _scale(self, observations: Any) -> NDArray[np.float32]:
        return self._scaler.transform(observations).astype(np.float32)

    def _checked(self, observations: Any) -> NDArray[np.float32]:
        return self._scale(_finite("an observation", observations))

    def reset(self) -> NDArray[np.float32]:
        return self._checked(self.venv.reset())

    def step_wait(self) -> tuple[NDArray[np.float32], NDArray[Any], NDArray[Any], list[dict[Any, Any]]]:
        observations, rewards, ended, infos = self.venv.step_wait()
        for lane in np.flatnonzero(ended):
            infos[lane]["terminal_observation"] = self._scale(infos[lane]["terminal_observation"])
        return self._checked(observations), _finite("a reward", rewards), ended, infos


def _finite(what: str, values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        lane = np.argwhere(~np.isfinite(values))[0, 0]
        raise DataError(f"Lane {lane} gave {what} that is not finite: {values[lane].tolist()}.")
    return values


class _Log(BaseCallback):
    """Adds a row to the training log after each rollout."""

    def __init__(self, seed: int, on_row: Callable[[TrainingRow], object] | None) -> None:
        super().__init__()
        self.rows: list[TrainingRow] = []
        self._seed, self._on_row = seed, on_row
        self._rewards: list[NDArray[Any]] = []

    def _on_step(self) -> bool:
        self._rewards.append(self.locals["rewards"].copy())
        return True

    def _on_rollout_end(self) -> None:
        rewards, self._rewards = np.concatenate(self._rewards), []
        loss = self.logger.name_to_value.get(ppo_checkpoint.VALUE_LOSS)  # of the update before this rollout
        row = TrainingRow(
            learner=0,
            seed=self._seed,
            step=self.num_timesteps,
            reward=float(rewards.mean()),
            win_rate=float((rewards > 0).mean()),
            loss=None if loss is None else float(loss),
        )
        self.add(row)

    def add(self, row: TrainingRow) -> None:
        self.rows.append(row)
        if self._on_row:
            self._on_row(row)
