"""Refuses a plugin whose memory would not come back after a kill."""

import inspect
import random
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.annotations import own_methods
from fxsim.engine.base.errors import PluginError
from fxsim.engine.base.ownership import is_built_in_strategy, is_fxsims
from fxsim.engine.native.code_graph import Reach
from fxsim.engine.plugins.base import table_parameters
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.running.simulation import Simulation
from fxsim.identity.value_hashes import object_hash

_DATA = (int, float, str, list, dict, set, deque, np.ndarray)
_NUMBERS = (int, float, np.number, np.bool_)
_EXACT = (*_NUMBERS, str, np.ndarray, np.random.Generator, type(None))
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
        # Built-in strategies declare working space that is filled afresh before each use.
        built_in = filter(is_built_in_strategy, type(binding.plugin).__mro__)
        self._scratch = {name for cls in built_in for name in inspect.get_annotations(cls)}
        self._before = self._digests()

    def check(self) -> None:
        now = self._digests()
        if changed := sorted(
            name for name in {*now, *self._before} if now.get(name) != self._before.get(name)
        ):
            raise PluginError(
                f"{self._binding.who} changes {', '.join(changed)}, which a resumed session would not get back. "
                "Make it an annotated attribute (`count: int = 0`), return it from `arrays`, or give the class "
                "`save` and `load`."
            )

        for name in self._binding.saved_names():
            value = getattr(self._binding.plugin, name)
            if not isinstance(value, _EXACT) and not _alike(value, self._binding.as_reloaded(name)):
                raise PluginError(
                    f"{self._binding.who} keeps in `self.{name}` what would come back changed in a resumed session. "
                    "Annotate it in full, as in `dict[int, tuple[float, float]]`, or drop the annotation and give the "
                    "class `save` and `load`."
                )

    def _digests(self) -> dict[str, object]:
        """What cannot be hashed, such as a connection, counts by its identity."""
        return {name: object_hash(value) or id(value) for name, value in self._unsaved()}

    def _unsaved(self) -> Iterator[tuple[str, Any]]:
        plugin = self._binding.plugin
        kept = {"scope", *self._scratch, *self._binding.saved_names(), *table_parameters(type(plugin))}
        output = getattr(self._binding.context, "out", ())  # a feature's, which the loop saves
        for name, value in vars(plugin).items():
            if name not in kept and not (
                isinstance(value, np.ndarray) and np.may_share_memory(value, output)
            ):
                yield f"`self.{name}`", value
        for cls in self._classes:
            for name, value in vars(cls).items():
                if isinstance(value, _DATA + _GENERATORS) and not name.startswith("__"):
                    yield f"`{cls.__name__}.{name}`", value
        yield from ((f"the global `{name}`", scope.get(name)) for name, scope in self._globals.items())


def _alike(first: Any, second: Any) -> bool:
    if isinstance(first, _NUMBERS) and isinstance(second, _NUMBERS):
        return bool(first == second or (first != first and second != second))
    if type(first) is not type(second) or any(
        getattr(first, name, None) != getattr(second, name, None) for name in ("maxlen", "default_factory")
    ):
        return False
    if isinstance(first, dict):
        return _alike(list(first.items()), list(second.items()))
    if isinstance(first, list | tuple | deque):
        return len(first) == len(second) and all(map(_alike, first, second))
    if first is second:
        return True
    return _alike(vars(first), vars(second)) if hasattr(first, "__dict__") else bool(np.all(first == second))
