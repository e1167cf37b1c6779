"""Replacing the parameters of a config's plugins: paths by their copies, and frames by stand-ins."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fxsim.config.config import Config, PluginSpec
from fxsim.config.plugin_loader import BASES
from fxsim.engine.plugins.base import parameters, table_parameters
from fxsim.engine.plugins.scope import Table
from fxsim.planning.plan import Plan
from fxsim.planning.remaking import with_changes


def given_values(spec: PluginSpec) -> dict[str, Any]:
    """A plugin's parameters, whether the config or the constructor set them."""
    if isinstance(spec.use, str):
        return spec.values
    return {name: getattr(spec.use, name) for name in parameters(type(spec.use))} | spec.values


def with_options(spec: PluginSpec, options: dict[str, Any]) -> PluginSpec:
    return spec.model_copy(update={"options": spec.options | options})


def with_plugins(config: Config, change: Callable[[PluginSpec], PluginSpec]) -> Config:
    """The config with `change` applied to each sleeve, policy and cost."""
    return config.model_copy(update={kind: list(map(change, getattr(config, kind))) for kind in BASES})


def without_frames(config: Config, plan: Plan) -> Config:
    """The config with the frames of its data, series and tables kept from its plugins.

    A `Table` parameter gets the parsed table instead. Any other that holds one of the frames gets it empty.
    """
    tables: dict[int, dict[str, Table]] = {}  # by the identity of their plugin's spec
    frames = [spec.path for spec in (*config.data, *config.series) if _is_frame(spec.path)]
    for kind in BASES:
        for spec, plugin in zip(getattr(config, kind), getattr(plan.blueprint, kind), strict=True):
            given = given_values(spec)
            names = [name for name in table_parameters(type(plugin)) if _is_frame(given.get(name))]
            tables[id(spec)] = {name: getattr(plugin, name) for name in names}
            frames += [given[name] for name in names]

    def change(spec: PluginSpec) -> PluginSpec:
        held = {name: value for name, value in given_values(spec).items() if id(value) in map(id, frames)}
        if not isinstance(spec.use, str):
            # A plugin that cannot be made again is refused here, so that this is not taken for a finding.
            with_changes(spec.use, held)
        parsed = tables[id(spec)]
        emptied = {name: frame[:0] for name, frame in held.items() if name not in parsed}
        return with_options(spec, parsed | emptied)

    return with_plugins(config, change)


def _is_frame(given: Any) -> bool:
    return not isinstance(given, str | Path | Table | None)
