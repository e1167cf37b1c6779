"""Refuses a plugin whose memory would not come back after a kill."""

import random
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.annotations import own_methods
from fxsim.engine.base.errors import PluginError
from fxsim.engine.base.ownership import is_fxsims
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.running.simulation import Simulation
from fxsim.identity.value_hashes import object_hash

_DATA = (int, float, str, list, dict, set, deque, np.ndarray)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Guard:
    """Compiled code can change only what is saved, so only plain plugins are watched."""

    def __init__(self, simulation: Simulation) -> None:
        self._watched = [
            _Watched(binding)
            for binding in simulation.plugins
            if not binding.is_compiled and not _saves_itself(binding)
        ]

    def check(self) -> None:
        for watched in self._watched:
            watched.check()


def _saves_itself(binding: Binding) -> bool:
    has = [hasattr(binding.plugin, name) for name in ("save", "load")]
    if has[0] != has[1]:
        raise PluginError(f"{binding.who} needs both `save` and `load`, or neither.")
    return has[0]


class _Watched:
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._classes = [cls for cls in type(binding.plugin).__mro__[:-1] if not is_fxsims(cls.__module__)]
        methods = [each for cls in self._classes for each in own_methods(cls).values()]
        self._globals = {
            name: function.__globals__
            for method in methods
            for function, scope in Reach(method).functions.items()
            for name in scope
            if not is_fxsims(function.__module__)
            and isinstance(function.__globals__.get(name), _DATA + _GENERATORS)
        }
        self._before = self._digests(())

    def check(self) -> None:
        stored = {f"`self.{name}`" for name in self._binding.save()}
        now = self._digests(stored)
        if changed := sorted(name for name in now.keys() - stored if now[name] != self._before.get(name)):
            raise PluginError(
                f"{self._binding.who} changes {', '.join(changed)}, which a resumed session would not get back. "
                "Keep it in an attribute, as plain data or annotated in full (`trades: list[Trade]`), or give "
                "the class `save` and `load`."
            )

    def _digests(self, skipped: Collection[str]) -> dict[str, object]:
        """What cannot be hashed, such as a connection, counts by its identity."""
        return {
            name: object_hash(value) or id(value) for name, value in self._memory() if name not in skipped
        }

    def _memory(self) -> Iterator[tuple[str, Any]]:
        for name in self._binding.state_names():
            yield f"`self.{name}`", getattr(self._binding.plugin, name)
        for cls in self._classes:
            for name, value in vars(cls).items():
                if isinstance(value, _DATA + _GENERATORS) and not name.startswith("__"):
                    yield f"`{cls.__name__}.{name}`", value
        yield from ((f"the global `{name}`", scope.get(name)) for name, scope in self._globals.items())
