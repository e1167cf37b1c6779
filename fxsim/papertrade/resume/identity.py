"""What must stay the same for a session to be resumed: the config, the plugins and the instruments."""

import json
import os
from collections.abc import Iterator, Mapping
from glob import has_magic
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.config.config import Config
from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import listed
from fxsim.engine.plugins.base import Plugin, parameters
from fxsim.engine.plugins.kinds import Stage
from fxsim.engine.running.simulation import Simulation
from fxsim.feeds.readers.files import file_hash
from fxsim.identity.code_hashes import code_hashes
from fxsim.identity.value_hashes import is_model, set_by_hand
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
        "plugins": dict(_plugin_hashes(plan, simulation)),
        "instruments": {
            each.symbol: ", ".join(f"{name} {getattr(each, name)}" for name in _INSTRUMENT_FACTS)
            for each in plan.blueprint.instruments
        }
        | {f"the keys of '{name}'": repr(list(slots.keys)) for name, slots in plan.inputs.slots.items()},
    }


def refuse_changes(then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]) -> None:
    for part, noun in (("config", "config"), ("plugins", "plugins"), ("instruments", "data")):
        old, new = then[part], now.get(part, then[part])
        changes = [
            f"{key} is not the same"
            if part == "plugins"
            else f"{key} was {old.get(key, 'absent')} and is now {new.get(key, 'absent')}"
            for key in sorted({*old, *new})
            if old.get(key) != new.get(key)
        ]
        if changes:
            raise ConfigError(
                f"The {noun} changed since this session began: {listed(changes, '; ')}. {START_AFRESH}"
            )


def _stages(plan: Plan) -> list[Stage]:
    return [plugin for kind in BASES for plugin in getattr(plan.blueprint, kind)]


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
        is_whole = isinstance(value, float) and value.is_integer()
        yield key, json.dumps(int(value) if is_whole else value, default=_plain, ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if hasattr(value, "isoformat") or isinstance(value, Path | Plugin):
        return str(value)
    if is_model(value):
        return f"<Model {value.digest()[:16]}>"
    return f"<{type(value).__name__}>"  # a table, whose rows are checked apart


def _plugin_hashes(plan: Plan, simulation: Simulation) -> Iterator[tuple[str, str]]:
    """Users' files, files that parameters name, and the code of classes that came from no such file."""
    files = list(plan.catalog.files)
    for plugin in _stages(plan):
        values = (getattr(plugin, name) for name in parameters(type(plugin)) if name not in plugin._reserved)
        files += filter(
            os.path.isfile, (plan.config.locate(each) for each in values if isinstance(each, str | Path))
        )
    yield from ((_name_of_file(path, plan.config.folder), file_hash(path)) for path in files)
    yield from code_hashes(type(each.plugin) for each in simulation.plugins).items()


def _name_of_file(path: Path, home: Path) -> str:
    return (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
