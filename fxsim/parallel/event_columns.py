"""Numbers from a few types of event, kept across the simulations that make up one book."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxsim.engine.loop.events import Event
from fxsim.engine.running.simulation import Simulation


class EventColumns:
    def __init__(self, *kinds: type[Event]) -> None:
        self._batches: dict[type[Event], list[pa.RecordBatch]] = {kind: [] for kind in kinds}

    def __contains__(self, kind: type[Event]) -> bool:
        return kind in self._batches

    def listen(self, simulation: Simulation) -> Simulation:
        for kind, batches in self._batches.items():
            simulation.bus.subscribe_batches(kind, batches.append)
        return simulation

    def clear(self) -> None:
        for batches in self._batches.values():
            batches.clear()

    def column(self, kind: type[Event], name: str) -> NDArray[Any]:
        """Times come as instants."""
        dtype = np.int64 if name == "time" else np.float64
        parts = [np.frombuffer(each[name].buffers()[1], dtype, len(each)) for each in self._batches[kind]]
        return np.concatenate([np.empty(0, dtype), *parts])

    def texts(self, kind: type[Event], name: str) -> list[str]:
        return [text for batch in self._batches[kind] for text in batch[name].to_pylist()]
