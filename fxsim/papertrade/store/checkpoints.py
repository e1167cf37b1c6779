"""Saving a simulation in the journal, and bringing one back."""

import time
from collections.abc import Callable
from importlib.metadata import version

import numpy as np

from fxsim.engine.plugins.base import table_parameters
from fxsim.engine.plugins.binding import Snapshot
from fxsim.engine.running.simulation import Simulation
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.packing import pack, unpack
from fxsim.papertrade.store.randomness import load_generators, save_generators

# A resumed session repeats at most this much.
MOST_COMMITS = 500
MOST_SECONDS = 0.25
IDLE_SECONDS = 10.0


class Memory:
    """What a simulation has come to know, for a fresh one whose tables may have gained rows and symbols."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self._loop_shapes = _loop_shapes(simulation.snapshot())
        self._as_built: Snapshot = {}
        for number, binding in enumerate(simulation.plugins):
            has_tables = table_parameters(type(binding.plugin))
            for name, array in binding.save().items():
                if has_tables or isinstance(vars(binding.plugin).get(name), str):
                    self._as_built[f"plugins.{number}.{name}"] = array

    def take(self) -> Snapshot:
        """A snapshot without what the fresh one should make anew, unless it has changed since the start.

        That is what plugins made of their tables, and their text, which may be a path or a password.
        """
        snapshot = self.simulation.snapshot()
        for path, array in self._as_built.items():
            if path in snapshot and snapshot[path].tobytes() == array.tobytes():
                del snapshot[path]
        return snapshot

    def fits_loop(self, snapshot: Snapshot) -> bool:
        return _loop_shapes(snapshot) == self._loop_shapes

    def fits(self, snapshot: Snapshot) -> bool:
        """Whether the loop has the snapshot's fields, and no plugin keeps state for a table that has grown."""
        return self.fits_loop(snapshot) and all(
            snapshot[path].shape == array.shape
            for path, array in self._as_built.items()
            if path in snapshot and array.dtype.kind != "S"
        )


def _loop_shapes(snapshot: Snapshot) -> dict[str, object]:
    """The number of unchecked splits varies, so their shape is left out."""
    paths = (path for path in snapshot if not path.startswith("plugins."))
    return {path: path.startswith("splits.") or snapshot[path].shape for path in paths}


class Checkpoints:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._release = np.frombuffer(version("fxsim-engine").encode(), np.uint8)
        self._commits = 0  # since the last checkpoint
        self._seconds = 0.0  # that those took
        self._cost = 0.0  # the seconds that the last checkpoint took
        self._taken = time.monotonic()

    def count(self, seconds: float) -> bool:
        """Note a commit and the time that it took. Returns whether a checkpoint is due."""
        self._commits += 1
        self._seconds += seconds
        return self._commits >= MOST_COMMITS or self._seconds >= max(MOST_SECONDS, 4 * self._cost)

    def is_old(self) -> bool:
        """Whether one is worth taking while there is nothing else to do."""
        return self._commits > 0 and time.monotonic() - self._taken > IDLE_SECONDS

    def take(self, memory: Memory, more: Callable[[], dict[str, bytes]] = dict) -> dict[str, bytes]:
        """`more` gives what is kept with it, whose cost counts too."""
        began = self._taken = time.monotonic()
        groups = {
            "simulation": memory.take(),
            "generators": save_generators(),
            "fxsim": {"release": self._release},
        }
        state = {"checkpoint": pack(groups), **more()}
        self._commits = 0
        self._seconds = 0.0
        self._cost = time.monotonic() - began
        return state

    def restore(self, memory: Memory) -> bool:
        """Returns false if the checkpoint does not fit, as another release's may not. Then all must be repeated."""
        saved = unpack(self._journal.get("checkpoint") or b"{}\n")
        if (
            saved
            and np.array_equal(saved["fxsim"]["release"], self._release)
            and memory.fits(saved["simulation"])
        ):
            memory.simulation.restore(saved["simulation"])
            load_generators(saved["generators"])
            return True
        self.rewind_generators()
        return False

    def restore_generators(self) -> None:
        load_generators(unpack(self._journal.get("checkpoint") or b"")["generators"])

    def rewind_generators(self) -> None:
        load_generators(unpack(self._journal.get("origin") or b"")["generators"])


def stored_snapshot(journal: Journal) -> Snapshot:
    """The latest checkpoint's, whichever release took it."""
    return unpack(journal.get("checkpoint") or b"")["simulation"]


def origin() -> dict[str, bytes]:
    """What it takes, beside the bars, to go through a session from its start."""
    return {"origin": pack({"generators": save_generators()})}
