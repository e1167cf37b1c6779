"""Deep Q-learning for many independent learners at once: learner j acts in lane j of a vector environment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import ConfigError
from fxsim.strategies.learning.models.model import Actor, TrainingRow
from fxsim.strategies.learning.models.model_file import read_file, require_same, write_file
from fxsim.strategies.learning.models.scaler import Scaler, sample_scalers
from fxsim.strategies.learning.settings import DqnSettings
from fxsim.strategies.learning.trainers.ensemble import Ensemble
from fxsim.strategies.learning.trainers.explorer import Explorer
from fxsim.strategies.learning.trainers.hardware import check_device, torch_threads
from fxsim.strategies.learning.trainers.log import Tally, Trained
from fxsim.strategies.learning.trainers.replay import Replay, empty_batch
from fxsim.strategies.learning.trainers.rng import make_streams
from fxsim.strategies.learning.trainers.stack import QStack
from fxsim.strategies.learning.trainers.stopping import EarlyStopping
from fxsim.strategies.learning.vector import (
    Lanes,
    check_lanes,
    discrete_actions,
    final_observations,
    observation_width,
)

CHECKPOINT_VERSION = 1
Validator = Callable[[int, Actor], float]


def train_dqn(
    env: Lanes,
    settings: DqnSettings,
    seeds: Sequence[int],
    *,
    scalers: Sequence[Scaler] | None = None,
    validate: Validator | None = None,
    on_row: Callable[[TrainingRow], object] | None = None,
    checkpoint: str | Path | None = None,
) -> list[Trained]:
    """Train a learner a lane. Each result depends on its own seed and lane alone.

    `validate(learner, actor)` scores a learner on data that it does not train on, higher being better, and
    turns early stopping on. With `checkpoint`, the same call after an interruption goes on to the same
    result; `on_row` then hears the earlier rows again.
    """
    trainer = DqnTrainer(env, settings, seeds, scalers, validate, on_row)
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    if path and path.exists():
        trainer.resume(path)
    while not trainer.finished:
        # Whole log intervals, so that no sums are pending in a checkpoint.
        trainer.advance(math.ceil(settings.checkpoint_every / settings.log_every) * settings.log_every)
        if path:
            trainer.save(path)
    return trainer.results()


class DqnTrainer:
    """`train_dqn`, a few steps at a time."""

    def __init__(
        self,
        env: Lanes,
        settings: DqnSettings,
        seeds: Sequence[int],
        scalers: Sequence[Scaler] | None = None,
        validate: Validator | None = None,
        on_row: Callable[[TrainingRow], object] | None = None,
    ) -> None:
        check_device(settings.device)
        inputs, actions = _sizes(env, seeds)
        self._env, self._settings, self._validate, self._on_row = env, settings, validate, on_row
        self._seeds = seeds = [int(seed) for seed in seeds]
        if scalers is None:
            scalers = sample_scalers(env, seeds, settings.scaling, settings.scaler_steps)

        self._streams = make_streams(seeds)
        self._ensemble = ensemble = Ensemble(inputs, actions, seeds, scalers, settings)
        self._stack = QStack(ensemble.first_weights(), ensemble.trained_widths, ensemble.networks, settings)
        self._weights = self._stack.plain_weights()
        self._batch = empty_batch(ensemble.networks, settings.batch_size, inputs, actions)
        self._explorer = Explorer(settings, len(seeds), actions, history=settings.log_every)
        self._stopping = EarlyStopping(
            len(seeds), len(ensemble.own_weights(self._weights, 0)), settings.patience
        )
        self._tally = Tally(seeds, inputs)
        self._log: list[TrainingRow] = []

        self.step = 0
        self._states = ensemble.states(env.reset(seed=seeds)[0])
        # A step fills two slots at most.
        self._replay = Replay(self._states, min(settings.replay_size, 2 * settings.steps + 1))
        self._taken = np.zeros((settings.steps, len(seeds)), np.min_scalar_type(actions))

    @property
    def finished(self) -> bool:
        return self.step >= self._settings.steps or not self._stopping.running

    def advance(self, steps: int = 1) -> None:
        with torch_threads(self._settings.threads):
            for _ in range(steps):
                if self.finished:
                    break
                self._act_and_learn()

    def _act_and_learn(self) -> None:
        settings = self._settings
        q = self._ensemble.values(self._weights, self._states, self._streams)
        self._take(self._explorer.act(q, self.step, self._streams))

        learning = self.step > settings.warmup_steps
        if learning and self.step % settings.train_every == 0:
            self._replay.sample(self._batch, settings.n_step, settings.gamma, self._streams)
            self._stack.learn(self._batch, self._ensemble.dropout_masks(self._streams))
            self._weights = self._stack.plain_weights()
        if self.step % settings.target_every == 0:
            self._stack.sync_target()
        if self._validate and self._stack.updates and self._is_due(settings.validate_every):
            self._score(self._validate)
        if self._is_due(settings.log_every):
            self._report()

    def _is_due(self, every: int) -> bool:
        return self.step % every == 0 or self.finished

    def _take(self, actions: I64) -> None:
        self._taken[self.step] = actions
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        rewards, ended = np.asarray(rewards, np.float64), terminated | truncated
        reached = self._states = self._ensemble.states(observations)
        if np.count_nonzero(ended):
            # A terminal state has no value, so its observation is never read and need not be finite.
            reached = self._ensemble.states(final_observations(observations, truncated & ~terminated, info))
        self._tally.add(self._explorer.epsilon, rewards, self._states)
        self._replay.add(actions, rewards, reached, terminated, ended, self._states)
        self._explorer.observe(info)
        self.step += 1

    def _latest(self, learner: int) -> Actor:
        return self._ensemble.actor(self._ensemble.own_weights(self._weights, learner), learner)

    def _score(self, validate: Validator) -> None:
        for learner in self._stopping.running:
            actor = self._latest(learner)
            score = self._tally.validation[learner] = float(validate(learner, actor))
            self._stopping.offer(learner, score, self.step, actor.weights)

    def _report(self) -> None:
        loss = self._stack.take_loss().reshape(len(self._seeds), -1).mean(axis=1)
        for row in self._tally.rows(self.step, self._explorer, loss):
            # A learner that has stopped still moves with the stack, but nothing more of it is kept.
            if row.learner in self._stopping.running or row.validation is not None:
                self._record(row)
        self._tally.clear()

    def _record(self, row: TrainingRow) -> None:
        self._log.append(row)
        if self._on_row:
            self._on_row(row)

    def results(self) -> list[Trained]:
        """Each learner at its best validation score, or without one as it is now."""
        best, results = self._stopping, []
        for j in range(len(self._seeds)):
            log = [row for row in self._log if row.learner == j]
            if best.steps[j]:
                actor = self._ensemble.actor(best.weights[j].copy(), j)
                results.append(Trained(actor, int(best.steps[j]), float(best.scores[j]), log))
            else:
                results.append(Trained(self._latest(j), self.step, None, log))
        return results

    def _identity(self) -> dict[str, Any]:
        settings = self._settings.model_dump(mode="json", exclude={"device", "threads", "checkpoint_every"})
        shape = {"layers": list(self._ensemble.trained_widths), "early stopping": self._validate is not None}
        return settings | shape | {"seeds": self._seeds}

    def save(self, path: Path) -> None:
        """Call it just after log rows: sums towards the next row are not kept."""
        log = [asdict(row) for row in self._log]
        header = {"identity": self._identity(), "experience": self._replay.fingerprint(), "log": log}
        own = {"streams": self._streams, "actions": self._taken[: self.step]}
        arrays = self._stack.save() | self._stopping.save() | own
        write_file(path, "checkpoint", CHECKPOINT_VERSION, header, arrays, overwrite=True)

    def resume(self, path: Path) -> None:
        """Take the saved actions again, which rebuilds the environment and the replay."""
        header, arrays = read_file(path, "checkpoint", CHECKPOINT_VERSION)
        require_same(path, header["identity"], self._identity())
        for actions in arrays["actions"].astype(np.int64):
            self._take(actions)
        require_same(path, header, {"experience": self._replay.fingerprint()})

        self._stack.restore(arrays)
        self._stopping.restore(arrays)
        self._streams[:] = arrays["streams"]
        self._weights = self._stack.plain_weights()
        self._tally.clear()
        for row in header["log"]:
            self._record(TrainingRow(**row))


def _sizes(env: Lanes, seeds: Sequence[int]) -> tuple[int, int]:
    """The numbers of inputs and of actions."""
    check_lanes(env)
    if len(seeds) != env.num_envs or min(seeds, default=-1) < 0:
        raise ConfigError(
            f"Give a seed of 0 or more for each of the {env.num_envs} lanes, not {list(seeds)}."
        )
    actions = discrete_actions(env.single_action_space)
    if actions is None:
        raise ConfigError(
            f"DQN needs discrete actions from 0, not {env.single_action_space}. Use PPO instead."
        )
    return observation_width(env.single_observation_space), actions
