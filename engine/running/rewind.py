"""Copying a simulation's state in microseconds, which is what makes an episode cheap to start.

A `Simulation.snapshot` names every array so that it can be stored. This one is the same memory as raw bytes,
and fits only simulations of the same blueprint in the same process.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fxsim.engine.base.arrays import U8
from fxsim.engine.native.entry_points import native
from fxsim.engine.native.layout import Field, Kind
from fxsim.engine.native.structs import Shared, Struct
from fxsim.engine.plugins.base import Plugin
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.state import copy_attributes
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.linking import link_orders


class Span(Struct):
    memory: U8


class Spans(Struct):
    spans: list[Span]


def _gather(spans: Spans, packed: Span) -> None:
    at = 0
    for span in spans.spans:
        for k in range(len(span.memory)):
            packed.memory[at + k] = span.memory[k]
        at += len(span.memory)


def _scatter(spans: Spans, packed: Span) -> None:
    at = 0
    for span in spans.spans:
        for k in range(len(span.memory)):
            span.memory[k] = packed.memory[at + k]
        at += len(span.memory)


class Saved(NamedTuple):
    packed: Span
    plain: list[tuple[Plugin, dict[str, Any]]]  # each plugin that runs as Python, and its attributes


class Rewinder:
    """Saves a simulation and takes it back there. Make it once the simulation has its batch.

    No window may grow afterwards. `running` are the plugins whose state is worth copying.
    """

    def __init__(self, simulation: Simulation, running: list[Binding]) -> None:
        self._state = simulation.state
        self._blueprint = simulation.blueprint
        self._plain = [each.plugin for each in running if not each.is_compiled]
        self._spans = Spans(spans=[Span(memory=memory) for memory in _memories(simulation, running)])
        self._gather = native(_gather, Spans._layout, Span._layout)
        self._scatter = native(_scatter, Spans._layout, Span._layout)
        self.size = sum(len(span.memory) for span in self._spans.spans)

    def save(self) -> Saved:
        packed = Span(memory=np.empty(self.size, np.uint8))
        self._gather(self._spans._address, packed._address)
        return Saved(packed, [(each, copy_attributes(vars(each), each, each)) for each in self._plain])

    def restore(self, saved: Saved) -> None:
        self._scatter(self._spans._address, saved.packed._address)
        if self._plain:
            for plugin, (source, attributes) in zip(self._plain, saved.plain, strict=True):
                plugin.__dict__ = copy_attributes(attributes, source, plugin)
            if self._state.resting:
                link_orders(self._state, self._blueprint)


def _changing(simulation: Simulation, running: list[Binding]) -> Iterator[tuple[Shared, Field]]:
    rows = simulation.rows
    yield from ((each.owner, each.field) for each in simulation.state_map.loop)
    yield from ((rows, field) for field in rows._layout.fields if field.kind is Kind.NUMBER)
    for this in (each._this for each in running if each._this):
        yield from ((this, field) for field in this._layout.fields if field.writable)


def _memories(simulation: Simulation, running: list[Binding]) -> Iterator[U8]:
    """The state's memory, in which a struct's neighbouring numbers make one span."""
    runs: list[tuple[Shared, list[int]]] = []
    for owner, field in _changing(simulation, running):
        at = owner._layout.offsets[field.name]
        if field.kind is Kind.ARRAY:
            yield getattr(owner, field.name).reshape(-1).view(np.uint8)
        elif runs and runs[-1][0] is owner and runs[-1][1][-1] == at - 1:
            runs[-1][1].append(at)
        else:
            runs.append((owner, [at]))
    yield from (owner._words[words[0] : words[-1] + 1].view(np.uint8) for owner, words in runs)
