"""Keeping features' values at every bar, for `fxsim.features`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop.state import ClockState
from fxsim.engine.native.structs import Struct
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Bar
from fxsim.engine.plugins.kinds import Feature, Sleeve
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.wiring import call_each_step


@compiled
class Watcher(Sleeve):
    """Asks for features and holds nothing. It is not handed them, so it compiles once whatever they are."""

    _label = "features"
    _is_handed_features = False

    asked: dict[str, Any]

    def features(self) -> dict[str, Feature]:
        return self.asked

    def on_bar(self, bar: Bar) -> None:
        pass


class Column(Struct):
    values: F64  # a feature's output
    rows: F64


class Kept(Struct):
    """A row for each bar that has closed, in arrays with room for more."""

    fresh: Flags
    count: int = 0
    time: I64
    place: U32  # among the sleeve's instruments
    columns: list[Column]


def _keep(clock: ClockState, kept: Kept) -> None:
    first = last = kept.count
    for j in range(len(kept.fresh)):
        if kept.fresh[j]:
            kept.time[last], kept.place[last] = clock.now, j
            last += 1
    for column in kept.columns:
        for row in range(first, last):
            column.rows[row] = column.values[kept.place[row]]
    kept.count = last


class Recorded(NamedTuple):
    time: I64
    place: U32
    columns: Mapping[str, F64]


class Recorder:
    """Records the features of a simulation's first sleeve. Make it before the first step.

    It keeps them in parts of about `expected` rows: a few large arrays are quicker to fill than many small ones.
    """

    def __init__(self, simulation: Simulation, expected: int) -> None:
        self._expected, self._full = expected, list[Recorded]()
        sleeve, view = simulation.assembly.sleeves[0], simulation.state.sleeves[0].bars
        self.symbols = sleeve.plugin.scope.names
        outputs = simulation.assembly.wiring.asked_by[sleeve.who]
        for name in (name for name, values in outputs.items() if values.ndim > 1):
            raise ConfigError(
                f"'{name}' has a row of values at each bar, and a column holds one. Use `lagged`."
            )
        self.names = list(outputs)
        columns = [Column(values=values, rows=np.empty(0)) for values in outputs.values()]
        self._kept = Kept(
            fresh=view.fresh, time=np.empty(0, np.int64), place=np.empty(0, np.uint32), columns=columns
        )
        call_each_step(view, _keep, simulation.state.clock, self._kept)

    def make_room(self, batch: Batch) -> None:
        """Call it before the simulation is fed each batch."""
        if self._kept.count + len(batch) > len(self._kept.time):
            self._full.append(self._part())
            self._kept.count, rows = 0, max(len(batch), self._expected)
            for struct, name in self._arrays():
                struct._rebind(name, np.empty(rows, getattr(struct, name).dtype))

    def parts(self) -> list[Recorded]:
        return [*self._full, self._part()]

    def _part(self) -> Recorded:
        time, place, *columns = (getattr(struct, name)[: self._kept.count] for struct, name in self._arrays())
        return Recorded(time, place, dict(zip(self.names, columns, strict=True)))

    def _arrays(self) -> Iterator[tuple[Struct, str]]:
        yield from ((self._kept, "time"), (self._kept, "place"))
        yield from ((column, "rows") for column in self._kept.columns)
