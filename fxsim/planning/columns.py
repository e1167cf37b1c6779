"""Further columns of the prices, which are read only for a run whose plugins ask for one."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.features.columns import column
from fxsim.engine.features.computed import Lookup, computed
from fxsim.engine.plugins.feature import by_name, walk
from fxsim.engine.plugins.kinds import Cost, Feature, Sleeve
from fxsim.engine.plugins.scope import COLUMN, Scope, SeriesSlots
from fxsim.engine.setup.assembly import choose_instruments, name_of
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.planning.inputs import Inputs


def column_slots(inputs: Inputs) -> dict[str, SeriesSlots]:
    """Where the loop keeps each further column, after the series.

    One reader brings in all the columns, so that a sweep may vary which it reads.
    """
    symbols: dict[str, list[str]] = {}
    for source in inputs.sources:
        source.read_further_columns()
        for name in source.further_columns:
            symbols.setdefault(name, []).extend(source.symbols)
    slots, first = {}, sum(each.size for each in inputs.slots.values())
    for name, keys in sorted(symbols.items()):
        slots[name] = SeriesSlots(first, tuple(keys))
        first += len(keys)
    return slots


def slots_by_source(inputs: Inputs, slots: Mapping[str, SeriesSlots]) -> list[dict[str, I64]]:
    """For each source and each of its columns, the slot of each of its instruments."""
    return [
        {
            name: slots[name].slot(source.symbols[0]) + np.arange(len(source.symbols))
            for name in source.further_columns
            if name in slots
        }
        for source in inputs.sources
    ]


def columns_asked_for(inputs: Inputs, blueprint: Blueprint) -> set[str]:
    """The names that plugins give to `fxsim.column`. A function of the bars is given every column."""
    further = {name.removeprefix(COLUMN) for source in inputs.sources for name in source.further_columns}
    features = features_of(blueprint) if further else []
    if features is None or any(isinstance(each, computed) for each in features):
        return further
    arguments = [
        value for each in features if isinstance(each, Lookup) for value in each._arguments().values()
    ]
    return {each.name for each in (*features, *arguments) if isinstance(each, column)}


def asks_for(blueprint: Blueprint, is_wanted: Callable[[Feature], bool]) -> bool:
    """Whether a sleeve or a cost has such a feature, which is told without building the run."""
    features = features_of(blueprint)
    return features is None or any(map(is_wanted, features))


def features_of(blueprint: Blueprint) -> list[Feature] | None:
    """Those of the sleeves and costs, or None if one of them fails to say."""
    features: list[Feature] = []
    whole = Scope(series=blueprint.series, symbols=tuple(blueprint.symbols))
    plugins: list[Sleeve | Cost] = [*blueprint.sleeves, *blueprint.costs]
    for plugin in plugins:
        instruments = tuple(
            blueprint.instruments[i] for i in choose_instruments(blueprint, plugin, name_of(plugin))
        )
        names, bar = tuple(each.symbol for each in instruments), min(each.bar for each in instruments)
        try:
            twin = plugin._for_run(replace(whole, names=names, instruments=instruments, bar=bar))
            twin.symbols = list(names)
            asked = list(walk(by_name(twin.features()).values()))
        except Exception:  # the run itself reports this, with the plugin's name and line
            return None
        features += asked
    return features
