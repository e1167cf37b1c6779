"""Training a config's learner on windows of its data, and keeping what is finished."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from fxsim.backtesting.backtest import provenance, resolved_config
from fxsim.config.config import Config
from fxsim.engine.base.durations import format_instant, to_datetime
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.loop.events import Event
from fxsim.engine.plugins.base import parameters
from fxsim.identity.plugin_hashes import plugin_hashes
from fxsim.identity.value_hashes import object_hash
from fxsim.planning.plan import Plan
from fxsim.results.folder import to_json
from fxsim.strategies.learning.envs.episodes import Decisions, Runner, Timeline
from fxsim.strategies.learning.models.model import Actor, Model, ModelCard, TrainingRow
from fxsim.strategies.learning.trainers.log import Trained
from fxsim.training.learners import FitTask, agents, learner_keys
from fxsim.training.setting import Setting

STACK = 32  # learners trained at once: more gain little, and each has a replay memory
PPO_LANES = 16
FEWEST_DECISIONS = 50

OnRow = Callable[[TrainingRow], None]


@dataclass(frozen=True, slots=True)
class Training(Event):
    """An event with a `row` of the training log, whose `learner` counts the tasks. The time is the wall clock's.

    >>> subscribe = {fxsim.Training: lambda event: print(event.row.step, event.row.reward)}  # for `train`
    """

    row: TrainingRow


def fit(config: Config, tasks: list[FitTask], *, store: Path | None = None) -> list[dict[str, Any]]:
    """For each task, the changes to the config that give its learners their trained models.

    Nothing after a task's end reaches its models. `store` is a folder that keeps finished and unfinished
    models, so that the same call after an interruption goes on from them.
    """
    until = max((task.end for task in tasks), default=None)
    models = fit_in_order(Plan(config), dict.fromkeys(keys_to_train(config), tasks), store, until)
    return [_given(models, k) for k in range(len(tasks))]


def keys_to_train(config: Config) -> list[str]:
    """The learners without a model or, if each has one, all of them."""
    found = {key: plugin for key, plugin, _ in agents(config)}
    if keys := learner_keys(config) or [key for key, plugin in found.items() if plugin._algorithm]:
        return keys
    if found:
        raise ConfigError(f"{next(iter(found))} is no learner. Subclass fxsim.Dqn or fxsim.Ppo.")
    raise ConfigError('The config has nothing to train. Add a policy or a sleeve with use = "dqn" or "ppo".')


def fit_in_order(
    plan: Plan,
    tasks: Mapping[str, Sequence[FitTask]],
    store: Path | None,
    until: int | None = None,
    on_row: OnRow = lambda row: None,
) -> dict[str, list[Model]]:
    """Train the learner at each key on its tasks. A row's `learner` counts the tasks of all the keys.

    A policy's k-th task is trained over the k-th model of each learner before it.
    """
    models: dict[str, list[Model]] = {}
    for key, own in tasks.items():
        numbers = range(done := sum(map(len, models.values())), done + len(own))
        if key.startswith("sleeves.") or not models:
            models[key] = Trainer(Setting(plan, key, list(tasks), until), on_row).fit(own, numbers, store)
            continue
        found = []
        for k, task in enumerate(own):
            book = Plan(plan.config.with_values(_given(models, k)), plan.inputs, plan.catalog)
            found += Trainer(Setting(book, key, list(tasks), until), on_row).fit([task], [numbers[k]], store)
        models[key] = found
    return models


def _given(models: Mapping[str, Sequence[Model]], k: int) -> dict[str, Any]:
    """The changes that give each learner its k-th model."""
    changes: dict[str, Any] = {}
    for key, own in models.items():
        changes |= {f"{key}.model": own[k], f"{key}.seed": own[k].actor().seed}
    return changes


class Trainer:
    """Trains one learner in one book."""

    def __init__(self, setting: Setting, on_row: OnRow) -> None:
        self.setting, self._on_row = setting, on_row
        self._algorithm: Any = setting.agent._algorithm
        self.settings = setting.agent.learner_settings()

    @cached_property
    def _timeline(self) -> Timeline:
        return self.setting.timeline()

    def fit(self, tasks: Sequence[FitTask], numbers: Sequence[int], store: Path | None) -> list[Model]:
        """Train a model for each task, whose number is its rows' `learner`. `store` is as for `fit`."""
        paths = [store and store / f"{self._name([task])}.safetensors" for task in tasks]
        models = {k: Model.load(path) for k, path in enumerate(paths) if path and path.exists()}
        waiting = [k for k in range(len(tasks)) if k not in models]
        windows = {k: self._window(tasks[k]) for k in waiting}
        size = STACK if self._algorithm == "dqn" else 1
        for group in (waiting[first : first + size] for first in range(0, len(waiting), size)):
            checkpoint = store and store / f"{self._name([tasks[k] for k in group])}.checkpoint"
            train = self._train_dqn if self._algorithm == "dqn" else self._train_ppo
            seeds = [tasks[k].seed for k in group]
            results = train(
                [windows[k] for k in group], seeds, self._numbering([numbers[k] for k in group]), checkpoint
            )
            for k, trained in zip(group, results, strict=True):
                models[k] = self._model(trained, windows[k])
                if path := paths[k]:
                    models[k].save(path, overwrite=True)
            if checkpoint:
                checkpoint.unlink(missing_ok=True)
        return [models[k] for k in range(len(tasks))]

    def _window(self, task: FitTask) -> Decisions:
        window = self._timeline.window(task.start, task.end)
        if (count := window.last - window.first) < FEWEST_DECISIONS:
            first, last = (format_instant(self._timeline.times[each]) for each in window)
            raise ConfigError(
                f"There are {count} decisions to train on, from {first} to {last}, and a learner needs at "
                f"least {FEWEST_DECISIONS}. Lengthen the period."
            )
        return window

    def _numbering(self, numbers: list[int]) -> OnRow:
        return lambda row: self._on_row(replace(row, learner=numbers[row.learner]))

    def _train_dqn(
        self, windows: list[Decisions], seeds: list[int], on_row: Any, checkpoint: Path | None
    ) -> list[Trained]:
        from fxsim.strategies.learning.dqn import train_dqn
        from fxsim.strategies.learning.envs.environments import EngineVectorEnv

        share = self.settings.validation
        splits = [last - (max(round(share * (last - first)), 1) if share else 0) for first, last in windows]
        env = EngineVectorEnv(
            self._timeline, [Decisions(w.first, s) for w, s in zip(windows, splits, strict=True)]
        )
        judge = Runner(self._timeline)

        def mean_reward(learner: int, actor: Actor) -> float:
            episodes = self._timeline.whole_episodes(Decisions(splits[learner], windows[learner].last))
            rewards = [env.lanes.rewards_of(judge.play(actor, each)) for each in episodes]
            return float(np.concatenate(rewards).mean())

        validate = mean_reward if share else None
        return train_dqn(env, self.settings, seeds, validate=validate, on_row=on_row, checkpoint=checkpoint)

    def _train_ppo(
        self, windows: list[Decisions], seeds: list[int], on_row: Any, checkpoint: Path | None
    ) -> list[Trained]:
        from fxsim.strategies.learning.envs.environments import EngineVectorEnv
        from fxsim.strategies.learning.ppo import train_ppo
        from fxsim.strategies.learning.sb3 import Sb3VecEnv

        env = Sb3VecEnv(EngineVectorEnv(self._timeline, windows * PPO_LANES))
        return [train_ppo(env, self.settings, seeds[0], on_row=on_row, checkpoint=checkpoint)]

    def _model(self, trained: Trained, window: Decisions) -> Model:
        agent, times = self._timeline.agent, self._timeline.times
        log: Any = [asdict(replace(row, learner=0)) for row in trained.log]
        kept: Any = {"seed": trained.actor.seed, "step": trained.step, "validation": trained.validation}
        card = ModelCard(
            algorithm=self._algorithm,
            observation=tuple(agent.input_names),
            action=agent.action,
            outputs=tuple(agent.outputs()),
            terms=agent.all_terms(),
            train_start=to_datetime(times[window.first]),
            train_end=to_datetime(times[window.last]),
            details={"settings": self.settings.model_dump(mode="json"), "seeds": [kept], "log": log},
        )
        return Model(card, [trained.actor])

    @cached_property
    def _identity(self) -> str:
        """All that a model depends on, other than its task."""
        plan = self.setting.plan
        tables, origin = resolved_config(plan), provenance(plan)
        kept = {name: tables.get(name) for name in _SHAPING}
        kept["run"] = {name: value for name, value in tables["run"].items() if name not in ("start", "end")}
        plugins = [*plan.blueprint.sleeves, *plan.blueprint.policies, *plan.blueprint.costs]
        code = [_own_code(plugins), _held_in_memory(plugins), self.settings.model_dump(mode="json")]
        return to_json([kept, origin["data_hashes"], origin["plugin_hashes"], code])

    def _name(self, tasks: Sequence[FitTask]) -> str:
        facts = json.dumps([[int(number) for number in task] for task in tasks])
        return hashlib.sha256((self._identity + facts).encode()).hexdigest()[:24]


_SHAPING = "account", "data", "series", "instruments", "sleeves", "policies", "costs", "limits"


def _own_code(plugins: Sequence[Any]) -> dict[str, str]:
    functions = [
        each for plugin in plugins for each in vars(plugin).values() if isinstance(each, FunctionType)
    ]
    return plugin_hashes((), [*map(type, plugins), *functions])


def _held_in_memory(plugins: Sequence[Any]) -> list[str | None]:
    """Hash the parameters that are models, arrays or frames, of which the config's JSON has only the type."""
    values = [getattr(plugin, name) for plugin in plugins for name in parameters(type(plugin))]
    return [
        object_hash(each)
        for each in values
        if isinstance(each, Model | np.ndarray) or hasattr(each, "to_numpy")
    ]
