"""Changing the parameters of a plugin that was made in Python."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.plugins.base import Plugin, engine_value, parameters, reserved
from fxsim.identity.value_hashes import object_hash


def with_changes(plugin: Plugin, changes: Mapping[str, Any]) -> Plugin:
    """A class with its own `__init__` is made again, provided that this gives back the same plugin unchanged."""
    cls, changed = type(plugin), plugin._with(changes)
    own = [name for name in changes if name not in reserved(cls)]
    if cls.__init__ is Plugin.__init__ or not own:
        return changed
    accepted = inspect.signature(cls.__init__).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    names = [
        name for name in parameters(cls) if name not in reserved(cls) and (takes_any or name in accepted)
    ]
    before, after = ({name: getattr(each, name) for name in names} for each in (plugin, changed))
    with suppress(TypeError):
        if _contents(cls(**before)) == _contents(plugin):
            settings = {name: engine_value(changed, name) for name in reserved(cls)}
            remade = cls(**after)._with({name: each for name, each in settings.items() if each is not None})
            made, asked = _contents(remade), _contents(changed)
            if all(made[name] == asked[name] for name in own):
                return remade
    raise ConfigError(
        f"{cls.__name__} has its own __init__, which cannot be run again with the change to '{own[0]}'. "
        "Work out what depends on parameters in `arrays` or `features` instead."
    )


def _contents(plugin: Plugin) -> dict[str, object]:
    values = vars(plugin).items()
    return {
        name: object_hash(each) or id(each) for name, each in values if name not in reserved(type(plugin))
    }
