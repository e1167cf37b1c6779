"""Finding the plugins of a config that act on observations, and the one that needs training."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fxsim.config.config import Config
from fxsim.config.plugin_loader import PluginLoader
from fxsim.engine.base.errors import ConfigError


class FitTask(NamedTuple):
    """A training window's first and last instants, and a seed."""

    start: int
    end: int
    seed: int


def agents(config: Config) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each plugin that acts on observations: its dotted key, its class or itself, and the config's values."""
    catalog = PluginLoader()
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
