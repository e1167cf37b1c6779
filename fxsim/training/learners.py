"""Finding the plugins of a config that act on observations, and those that need training."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fxsim.config.config import Config
from fxsim.config.plugin_loader import PluginLoader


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


def learner_keys(config: Config) -> list[str]:
    """The dotted keys, such as "policies.0", of the plugins that need training, in the order in which they get it."""
    return [
        key for key, plugin, values in agents(config) if plugin._algorithm and not can_act(plugin, values)
    ]


def split_key(key: str) -> tuple[str, int]:
    """A key's kind and position: "sleeves.2" gives ("sleeves", 2)."""
    kind, _, position = key.partition(".")
    return kind, int(position)


def positions(keys: Iterable[str], kind: str) -> list[int]:
    return [position for found, position in map(split_key, keys) if found == kind]
