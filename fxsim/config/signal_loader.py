"""Making the features that a config names, and changing them by dotted key."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, get_args

import fxsim
from fxsim.config.plugin_loader import PluginLoader, names_a_signal, split_file_use
from fxsim.engine import api
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.base import Plugin, parameters, per_class
from fxsim.engine.plugins.failures import blamed
from fxsim.engine.plugins.feature import Feature, Operation, made_by


def _takes_features(kind: Any) -> bool:
    return (isinstance(kind, type) and issubclass(kind, Feature)) or any(map(_takes_features, get_args(kind)))


@per_class
def feature_parameters(cls: type[Plugin]) -> frozenset[str]:
    """Those whose type is a feature, or may hold one."""
    return frozenset(name for name, kind in parameters(cls).items() if _takes_features(kind))


class SignalLoader:
    def __init__(self, catalog: PluginLoader, folder: Path) -> None:
        self._catalog, self._folder = catalog, folder

    def values_for(self, plugin: Plugin | type[Plugin], values: Mapping[str, Any]) -> dict[str, Any]:
        """A config's values for a plugin, with features in place of the tables that describe them."""
        taking = feature_parameters(plugin if isinstance(plugin, type) else type(plugin))
        return {
            name: self._made(value, getattr(plugin, name, None), True) if name in taking else value
            for name, value in values.items()
        }

    def signal(self, value: Any) -> Any:
        """The feature that a name, a table or a function stands for."""
        return self._made({"use": value} if isinstance(value, str) else value, None, True)

    def _made(self, value: Any, present: Any, calls: bool = False) -> Any:
        """A table without `use` changes the `present` feature. With `calls`, a bare function makes a feature."""
        if names_a_signal(value) and (calls or isinstance(value, str)):
            value = {"use": value}
        if type(value) in (list, tuple):
            return type(value)(self._made(each, None, calls) for each in value)
        if not isinstance(value, Mapping):
            return value
        if "use" not in value and not (isinstance(present, Feature) or callable(present)):
            held = present if isinstance(present, Mapping) else {}
            kept = {
                key: each for key, each in held.items() if isinstance(each, Feature)
            }  # a dotted key names one
            return kept | {key: self._made(each, held.get(key), calls) for key, each in value.items()}
        keywords = dict(value)
        return self._with(self._find(keywords.pop("use", present)), keywords)

    def _find(self, use: Any) -> Any:
        if not isinstance(use, str):
            return use
        if in_file := split_file_use(use):
            return self._catalog.signal(self._folder, *in_file)
        name, _, output = use.partition(".")
        found: Any = getattr(fxsim, name) if name in dir(fxsim) else None
        if output not in _outputs(found):
            known = [
                f"{each}.{one}".rstrip(".") for each in api.__all__ for one in _outputs(getattr(api, each))
            ]
            raise ConfigError(
                f"'{use}' is not a built-in feature, or as in 'signals.py:name'. {suggestion(use, known)}"
            )
        return wraps(found)(lambda **keywords: getattr(found(**keywords), output)) if output else found

    def _with(self, maker: Any, changes: dict[str, Any]) -> Feature:
        """What a feature, a class or a function gives with these parameters."""
        if not (isinstance(maker, Feature) or callable(maker)):
            raise ConfigError(f"A {type(maker).__name__} is not a feature, or a function that returns one.")
        keywords, period = dict[str, Any](), None
        if isinstance(maker, Feature) and maker._recipe and changes:
            period, (maker, keywords) = maker._period, maker._recipe
        defaults = _defaults(maker)
        if "on" in changes and "on" not in (defaults or {}):
            period = changes.pop("on")
        present = (defaults or {}) | keywords
        keywords = keywords | {name: self._made(each, present.get(name)) for name, each in changes.items()}
        feature = _changed(maker, keywords) if isinstance(maker, Feature) else _called(maker, keywords)
        return feature.on(period) if period else feature


def _outputs(found: Any) -> tuple[str, ...]:
    """The names of a public object's features: "" for its only one, and none if it gives no feature."""
    made = found if isinstance(found, type) else getattr(found, "__annotations__", {}).get("return")
    if isinstance(made, type) and issubclass(made, Feature):
        return () if found is Feature else ("",)
    return tuple(name for name, kind in getattr(made, "__annotations__", {}).items() if kind is Feature)


def _defaults(maker: Any) -> dict[str, Any] | None:
    """Each parameter with its present value, or None if a function takes any name."""
    cls = maker if isinstance(maker, type) else type(maker)
    if issubclass(cls, Feature):
        return {name: getattr(maker, name, None) for name in parameters(cls)}
    with suppress(TypeError, ValueError):
        taken = signature(maker).parameters
        if all(each.kind is not Parameter.VAR_KEYWORD for each in taken.values()):
            return {
                name: None if each.default is each.empty else each.default for name, each in taken.items()
            }
    return None


def _changed(feature: Feature, changes: dict[str, Any]) -> Feature:
    if changes and isinstance(feature, Operation):
        raise ConfigError(
            f"An expression has no parameter '{next(iter(changes))}'. In its place, give a function that takes the "
            "parameter and returns the expression."
        )
    return feature._with(changes) if changes else feature


def _called(maker: Callable[..., Any], keywords: dict[str, Any]) -> Feature:
    name, known = getattr(maker, "__name__", "signal"), None if isinstance(maker, type) else _defaults(maker)
    for key in (key for key in keywords if known is not None and key not in known):
        raise ConfigError(f"`{name}` has no parameter '{key}'. {suggestion(key, known or ())}")
    with blamed(f"The signal `{name}`", "as it was made"):
        return made_by(maker, keywords)
