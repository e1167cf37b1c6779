"""A simulation's whole state as named arrays."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.native.layout import Field, Kind
from fxsim.engine.native.structs import Shared, walk
from fxsim.engine.plugins.binding import Snapshot
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.setup.assembly import Assembly


class Snapshots:
    def __init__(self, assembly: Assembly) -> None:
        self._bindings = assembly.wiring.bindings
        self._places = list(places(assembly))

    def of_loop(self) -> Snapshot:
        return {path: np.array(getattr(owner, field.name)) for path, owner, field in self._places}

    def take(self) -> Snapshot:
        snapshot = self.of_loop()
        for number, binding in enumerate(self._bindings):
            snapshot |= {f"plugins.{number}.{name}": array for name, array in binding.save().items()}
        return snapshot

    def put_back(self, snapshot: Snapshot) -> None:
        for path, owner, field in self._places:
            if path not in snapshot or snapshot[path].shape != np.shape(getattr(owner, field.name)):
                raise ConfigError(f"The snapshot is of another run: its {path} does not fit.")
        self.put_loop_back(snapshot)
        saved: defaultdict[int, Snapshot] = defaultdict(dict)
        for path in (path for path in snapshot if path.startswith("plugins.")):
            _, number, name = path.split(".", 2)
            saved[int(number)][name] = snapshot[path]
        for k, binding in enumerate(self._bindings):
            binding.load(saved[k])

    def put_loop_back(self, snapshot: Snapshot) -> None:
        for path, owner, field in self._places:
            if field.kind is Kind.NUMBER:
                setattr(owner, field.name, snapshot[path].item())
            else:
                getattr(owner, field.name)[...] = snapshot[path]


def identity(owner: Shared, field: Field) -> object:
    """Several structs may point at one array."""
    return (id(owner), field.name) if field.kind is Kind.NUMBER else id(getattr(owner, field.name))


def places(assembly: Assembly) -> Iterator[tuple[str, Shared, Field]]:
    """Each number and array once."""
    found = list(walk(assembly.state, "state"))
    for number, resampled in enumerate(assembly.wiring.resampled):
        found += walk(resampled, f"resampled.{number}")
    for number, binding in enumerate(assembly.wiring.bindings):
        if isinstance(binding.context, Input):
            found += [place for place in walk(binding.context, f"outputs.{number}") if place[2].name == "out"]
    seen = set()
    for path, owner, field in found:
        if (place := identity(owner, field)) not in seen:
            seen.add(place)
            yield path, owner, field
