"""Keeping each series' values in the slots that a session began with, whatever keys its files gain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import orjson

from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import listed
from fxsim.engine.plugins.scope import SeriesSlots
from fxsim.engine.setup.assembly import Assembly
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.feeds.series.series import Series
from fxsim.papertrade.resume.identity import START_AFRESH
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.randomness import load_generators, save_generators
from fxsim.planning.inputs import Inputs
from fxsim.planning.instruments import borrowers
from fxsim.planning.plan import Plan


def try_out(blueprint: Blueprint) -> None:
    """Set its plugins up and let them go. Raises what they would raise in a simulation."""
    generators = save_generators()
    try:
        Assembly(blueprint, plain=True)
    finally:
        load_generators(generators)


@dataclass(frozen=True)
class _AskedSlots(SeriesSlots):
    asked: set[str] = field(default_factory=set)

    def slot(self, key: str) -> int:
        self.asked.add(key)
        return super().slot(key)


class _LookUps(dict[str, SeriesSlots]):
    """Notes which series plugins look up."""

    def __init__(self, slots: Mapping[str, SeriesSlots]) -> None:
        super().__init__(slots)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> SeriesSlots:
        self.read.add(name)
        return super().__getitem__(name)


@dataclass(frozen=True)
class _Roomy(SeriesSlots):
    spare: Sequence[str] = ()  # symbols that plugins or borrow fees ask for, and that had no rows at first

    @property
    def size(self) -> int:
        return super().size + len(self.spare)

    def slot(self, key: str) -> int:
        return self.first + len(self.keys) + self.spare.index(key) if key in self.spare else super().slot(key)


class _Pinned(Inputs):
    """Its `series` have only the keys that have a slot. Payments, which need none, are found whole."""

    def __init__(self, inputs: Inputs, layout: Mapping[str, Any]) -> None:
        vars(self).update(vars(inputs))
        self._whole, self.series, self.slots = inputs.series, {}, {}
        for name, series in inputs.series.items():
            keys, spare = layout[name]["keys"], layout[name]["spare"]
            self.series[name] = _with_keys(series, keys + spare)
            self.slots[name] = _Roomy(sum(each.size for each in self.slots.values()), tuple(keys), spare)

    def find_series(self, name: str, key: str) -> Series:
        super().find_series(name, key)
        return self._whole[name]


def _with_keys(series: Series, keys: list[str]) -> Series:
    if series.keys == keys:
        return series
    place = {key: code for code, key in enumerate(keys)}
    codes = np.array([place.get(key, -1) for key in series.keys or [""]])[series.key]
    if not (kept := codes >= 0).any():
        raise DataError(
            f"The series '{series.name}' has none of the keys that the session began with. {START_AFRESH}"
        )
    arrays = (name for name, each in vars(series).items() if isinstance(each, np.ndarray))
    rows = replace(series, **{name: getattr(series, name)[kept] for name in arrays})
    return replace(rows, keys=keys, key=codes[kept].astype(np.uint32))


class Slots:
    def __init__(self, plan: Plan, journal: Journal) -> None:
        saved = journal.get_json("slots")
        self._layout: dict[str, Any] = saved or _first_layout(plan)
        self.unsaved = {"slots": orjson.dumps(self._layout)} if self._layout and not saved else {}

    def pinned(self, plan: Plan) -> Plan:
        layout = self._layout
        if all(
            series.keys == layout[name]["keys"] and not layout[name]["spare"]
            for name, series in plan.inputs.series.items()
        ):
            return plan
        return type(plan)(plan.config, _Pinned(plan.inputs, layout), plan.catalog)

    def departures(self, plan: Plan) -> Iterator[str]:
        for name, first in self._layout.items():
            keys = plan.inputs.find_series(name, "series").keys if first["read"] else ()
            if hidden := sorted(set(keys).difference(first["keys"], first["spare"])):
                yield (
                    f"the series '{name}' gained {listed(hidden)} after the session began, and plugins are not "
                    "shown those rows. A new session would show them."
                )


def _first_layout(plan: Plan) -> dict[str, Any]:
    watched = {name: _AskedSlots(slots.first, slots.keys) for name, slots in plan.inputs.slots.items()}
    look_ups = _LookUps(plan.columns | watched)
    if any(slots.keys for slots in watched.values()):
        try_out(replace(plan.blueprint, series=look_ups))
    for name, symbols in borrowers(plan.settings).items():
        watched[name].asked.update(symbols)
    return {
        name: {
            "keys": list(slots.keys),
            "spare": sorted(slots.asked.intersection(plan.inputs.symbols).difference(slots.keys))
            if slots.keys
            else [],
            "read": name in look_ups.read,
        }
        for name, slots in watched.items()
    }
