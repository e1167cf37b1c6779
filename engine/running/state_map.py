"""Where a simulation's state is. Snapshots, reuse, hand-over and rewinding all copy it through this map.

The loop's state is found by walking its structs, so a new field needs no change here. For a plugin's state,
see `plugins/state.py`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.native.layout import Field, Kind
from fxsim.engine.native.structs import Shared, walk
from fxsim.engine.plugins.binding import Snapshot
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.setup.assembly import Assembly


class Location(NamedTuple):
    """One number or array of a struct."""

    path: str
    owner: Shared
    field: Field

    @property
    def key(self) -> object:
        """Equal for locations of the same memory, as when several structs point at one array."""
        return (id(self.owner), self.field.name) if self.field.kind is Kind.NUMBER else id(self.read())

    def read(self) -> Any:
        return getattr(self.owner, self.field.name)

    def write(self, value: Any) -> None:
        if self.field.kind is Kind.NUMBER:
            setattr(self.owner, self.field.name, np.asarray(value).item())
        else:
            self.read()[...] = value


def locations(struct: Shared, path: str = "") -> Iterator[Location]:
    """Every number and array under a struct."""
    return map(Location._make, walk(struct, path))


def copy_struct(source: Shared, target: Shared, skipped: Collection[object] = ()) -> None:
    """Copy everything under one struct into another of its shape, except at the `skipped` keys."""
    sources = {each.path: each for each in locations(source)}
    for location in locations(target):
        if location.key not in skipped:
            location.write(sources[location.path].read())


class StateMap:
    """All that changes as a simulation runs. `loop` has each number and array outside the plugins, once."""

    def __init__(self, assembly: Assembly) -> None:
        self._state = assembly.state
        self._plugins = assembly.wiring.bindings
        found = list(locations(assembly.state, "state"))
        for number, resampled in enumerate(assembly.wiring.resampled):
            found += locations(resampled, f"resampled.{number}")
        for number, binding in enumerate(self._plugins):
            if isinstance(context := binding.context, Input):
                found.append(Location(f"outputs.{number}.out", context, context._layout.by_name["out"]))
        unique: dict[object, Location] = {}
        for location in found:
            unique.setdefault(location.key, location)
        self.loop = list(unique.values())

    def save_loop(self) -> Snapshot:
        return {each.path: np.array(each.read()) for each in self.loop}

    def load_loop(self, snapshot: Snapshot) -> None:
        for each in self.loop:
            if each.path not in snapshot or snapshot[each.path].shape != np.shape(each.read()):
                raise ConfigError(f"The snapshot is of another run: its {each.path} does not fit.")
        for each in self.loop:
            each.write(snapshot[each.path])

    def save(self) -> Snapshot:
        """The loop's and the plugins' state as named arrays, which can be stored."""
        snapshot = self.save_loop()
        for number, binding in enumerate(self._plugins):
            snapshot |= {f"plugins.{number}.{name}": array for name, array in binding.save().items()}
        return snapshot

    def load(self, snapshot: Snapshot) -> None:
        self.load_loop(snapshot)
        saved: defaultdict[int, Snapshot] = defaultdict(dict)
        for path, array in snapshot.items():
            if path.startswith("plugins."):
                _, number, name = path.split(".", 2)
                saved[int(number)][name] = array
        for k, binding in enumerate(self._plugins):
            binding.load(saved[k])

    def blocks(self) -> list[NDArray[Any]]:
        """The few blocks of memory that hold the loop's state. They have pointers, so fit no other simulation."""
        blocks = [self._state.control._words]
        blocks += (each.owner._words if each.field.kind is Kind.NUMBER else each.read() for each in self.loop)
        if (arena := self._state._words.base) is not None:
            blocks = [arena if block.base is arena else block for block in blocks]
        return list({id(block): block for block in blocks if block.flags.writeable}.values())
