"""Finding a config's learner, and training it on windows of the data."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fxsim.config.config import Config
from fxsim.config.plugin_loader import Catalog
from fxsim.engine.base.errors import ConfigError
from fxsim.planning.plan import Plan


class FitTask(NamedTuple):
    """A training window's first and last instants, and a seed."""

    start: int
    end: int
    seed: int


def agents(config: Config) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each plugin that acts on observations: its dotted key, its class or itself, and the config's values."""
    catalog = Catalog()
    for kind in ("sleeves", "policies"):
        for position, spec in enumerate(getattr(config, kind)):
            plugin = catalog.find(kind, spec.use, config.folder) if isinstance(spec.use, str) else spec.use
            if hasattr(plugin, "_algorithm"):
                yield f"{kind}.{position}", plugin, spec.values


def can_act(plugin: Any, values: Mapping[str, Any]) -> bool:
    """Whether an agent has a model, or a list of actions in its place."""
    return any(values.get(name, getattr(plugin, name)) is not None for name in ("model", "actions"))


def learner_key(config: Config) -> str | None:
    """The dotted key, such as "policies.0", of the plugin that needs training before it can act."""
    keys = [
        key for key, plugin, values in agents(config) if plugin._algorithm and not can_act(plugin, values)
    ]
    if len(keys) > 1:
        raise ConfigError(
            f"{' and '.join(keys)} have no model. Train one at a time, and give each its `model`."
        )
    return keys[0] if keys else None


def check_learner(plan: Plan, key: str) -> None:
    """Raise what training would for a mistake in the config, and run nothing."""
    from fxsim.training.setting import Setting

    Setting(plan, key).check()


def fit(config: Config, tasks: list[FitTask], *, store: Path | None = None) -> list[dict[str, Any]]:
    """For each task, the changes to the config that give its learner the trained model.

    Nothing after a task's end reaches its model. `store` is a folder that keeps finished and unfinished
    models, so that the same call after an interruption goes on from them.
    """
    from fxsim.training.trainer import Trainer

    trainer = Trainer(config, until=max((task.end for task in tasks), default=None))
    models = trainer.fit(tasks, store)
    return [
        {f"{trainer.key}.model": model, f"{trainer.key}.seed": task.seed}
        for task, model in zip(tasks, models, strict=True)
    ]
