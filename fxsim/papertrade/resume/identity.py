"""What must stay the same for a session to be resumed: the config, the plugins and the instruments."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import partial
from glob import has_magic
from pathlib import Path
from types import FunctionType
from typing import Any

from fxsim.config.config import Config
from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.comparable import comparable
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import listed
from fxsim.engine.features.computed import TakesFunction
from fxsim.engine.features.forecasting import forecast
from fxsim.engine.plugins.base import Plugin, parameters, reserved
from fxsim.engine.plugins.feature import Feature
from fxsim.engine.running.simulation import Simulation
from fxsim.identity.plugin_hashes import by_label, plugin_hashes, value_hash
from fxsim.identity.value_hashes import is_model, set_by_hand
from fxsim.parallel.files import leaves
from fxsim.planning.plan import Plan

START_AFRESH = "Put it back as it was, give another folder, or pass --overwrite to start again."
_INSTRUMENT_FACTS = ("currency", "bar", "seven_day", "has_opens", "has_volume", "has_quotes")


def config_identity(config: Config) -> dict[str, dict[str, str]]:
    settings = dict(_flattened(config.tables(), ""))
    settings.pop("run.end", None)  # a session may be given longer
    if len(patterns := [key for key in config.instruments if has_magic(key)]) > 1:
        settings["the order of [instruments]"] = ", ".join(patterns)
    return {"config": settings}


def identity(plan: Plan, simulation: Simulation) -> dict[str, dict[str, str]]:
    return {
        **config_identity(plan.config),
        "plugins": _plugin_hashes(plan, simulation),
        "form": {"plugins": "source"},
        "instruments": {
            each.symbol: ", ".join(f"{name} {getattr(each, name)}" for name in _INSTRUMENT_FACTS)
            for each in plan.blueprint.instruments
        }
        | {f"the keys of '{name}'": repr(list(slots.keys)) for name, slots in plan.inputs.slots.items()},
    }


def refuse_changes(then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]) -> None:
    for part, noun in (("config", "config"), ("plugins", "plugins"), ("instruments", "data")):
        old = then[part]
        new = now.get(part, old)
        changes = [
            f"{key} is not the same"
            if part == "plugins"
            else f"{key} was {old.get(key, 'absent')} and is now {new.get(key, 'absent')}"
            for key in sorted({*old, *new})
            if old.get(key, "[]") != new.get(key, "[]")  # an empty list says nothing
            and ("form" in then or _is_unchanged_in_form(key, old, new))
        ]
        if changes:
            raise ConfigError(
                f"The {noun} changed since this session began: {listed(changes, '; ')}. {START_AFRESH}"
            )


def _is_unchanged_in_form(key: str, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether fxsim 0.1.0 recorded this as it is recorded now.

    It hashed bytecode, and wrote the containers in a plugin from Python another way. Such a session is checked by
    going through all its bars again.
    """
    if ".use." in key:
        return key in old and key in new and not old[key].startswith(("[", '"<'))
    return not key.startswith(("class ", "function "))


def _flattened(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Plugin):
        cls = type(value)
        given = {name: getattr(value, name) for name in parameters(cls)}
        yield key, cls.__name__
        changed = {name: each for name, each in given.items() if repr(each) != repr(getattr(cls, name, ...))}
        value = changed if hasattr(value, "load") else changed | set_by_hand(value)
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _flattened(item, f"{key}.{name}" if key else name)
    else:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        yield key, json.dumps(value, default=partial(comparable, describe=_described), ensure_ascii=False)


def _described(value: Any) -> str:
    if isinstance(value, Plugin):
        return str(value)
    if is_model(value):
        return f"<Model {value.digest()[:16]}>"
    return f"<{type(value).__name__}>"  # a table, whose rows are checked apart


def _plugin_hashes(plan: Plan, simulation: Simulation) -> dict[str, str]:
    """Hashes of the plugins' files and classes, and of the files, functions and estimators that they are given."""
    files = list(plan.catalog.files)
    code: list[Any] = [type(each.plugin) for each in simulation.plugins]
    for plugin in (each for kind in BASES for each in getattr(plan.blueprint, kind)):
        values = [
            getattr(plugin, name) for name in parameters(type(plugin)) if name not in reserved(type(plugin))
        ]
        paths = (plan.config.locate(each) for each in values if isinstance(each, str | Path))
        files += filter(os.path.isfile, paths)
        code += (each for each in values if isinstance(each, FunctionType))
        for _, each in leaves(plugin):
            if isinstance(each, Feature) and each._recipe:
                code.append(each._recipe.function)
            if isinstance(each, TakesFunction):
                code += [each.function, *filter(callable, (each.keywords or {}).values())]
    estimators = by_label(
        (f"the forecast by {type(each.model).__name__}", value_hash((each.model, each.scope.bar)))
        for each in (binding.plugin for binding in simulation.plugins)
        if isinstance(each, forecast)
    )
    return plugin_hashes(files, code, plan.config.folder) | estimators
