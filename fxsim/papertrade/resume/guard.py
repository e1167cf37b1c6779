"""Refuses a plugin whose memory would not come back after a kill."""

import random
from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np

from fxsim.engine.base.annotations import own_methods
from fxsim.engine.base.errors import PluginError
from fxsim.engine.base.ownership import belongs_with, is_fxsims
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.running.simulation import Simulation
from fxsim.identity.value_hashes import object_hash

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_DATA = (int, float, str, list, dict, set, deque, np.ndarray, *_GENERATORS)


class Guard:
    """Watches what no checkpoint holds. Compiled code cannot change that, so only plain plugins are watched."""

    def __init__(self, simulation: Simulation) -> None:
        self._watched = []
        for binding in simulation.plugins:
            if hasattr(binding.plugin, "save") != hasattr(binding.plugin, "load") and not binding.is_compiled:
                raise PluginError(f"{binding.who} needs both `save` and `load`, or neither.")
            if not (binding.is_compiled or hasattr(binding.plugin, "save")):
                scopes = _globals(binding)
                self._watched.append((binding, scopes, _hashes(binding, scopes)))

    def check(self) -> None:
        for binding, scopes, before in self._watched:
            now = _hashes(binding, scopes, binding.save())
            if changed := sorted(name for name in now if now[name] != before.get(name)):
                raise PluginError(
                    f"{binding.who} changes {', '.join(changed)}, which a resumed session would not get back. "
                    "Keep it in an attribute, as plain data or annotated in full (`trades: list[Trade]`), or give "
                    "the class `save` and `load`."
                )


def _classes(binding: Binding) -> list[type]:
    return [cls for cls in type(binding.plugin).__mro__[:-1] if not is_fxsims(cls.__module__)]


def _globals(binding: Binding) -> dict[str, dict[str, Any]]:
    """The global data that a plugin's methods and their helpers name, each with the scope that it is in."""
    home = type(binding.plugin).__module__
    return {
        name: function.__globals__
        for cls in _classes(binding)
        for method in own_methods(cls).values()
        for function, names in Reach(method).functions.items()
        if belongs_with(home, function.__module__ or home) and not is_fxsims(function.__module__)
        for name in names
        if isinstance(function.__globals__.get(name), _DATA)
    }


def _hashes(
    binding: Binding, scopes: dict[str, dict[str, Any]], stored: Collection[str] = ()
) -> dict[str, object]:
    """Hashes of a plugin's globals, class data and attributes, other than those that are `stored`."""
    values = {f"the global `{name}`": scope.get(name) for name, scope in scopes.items()}
    for name in set(binding.state_names()).difference(stored):
        values[f"`self.{name}`"] = getattr(binding.plugin, name)
    for cls in _classes(binding):
        for name, value in vars(cls).items():
            if isinstance(value, _DATA) and not name.startswith("__"):
                values[f"`{cls.__name__}.{name}`"] = value
    # What cannot be hashed, such as a connection, counts by its identity.
    return {name: object_hash(value) or id(value) for name, value in values.items()}
