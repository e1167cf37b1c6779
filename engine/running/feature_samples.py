"""Evenly spaced samples of the sleeves' features, in fixed memory, for a report to draw."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop.state import ClockState
from fxsim.engine.native.entry_points import compile_stage
from fxsim.engine.native.intrinsics import rarely
from fxsim.engine.native.structs import Struct
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.wiring import call_each_step

MOST_SAMPLES, FEWEST_SAMPLES, ALL_VALUES = 8192, 64, 1 << 18


class Output(Struct):
    values: F64


class Sampler(Struct):
    """One sleeve's samples. When they fill up, every other one is dropped and the stride doubles."""

    outputs: list[Output]
    times: I64
    samples: F64  # by sample, feature and instrument
    start: int
    taken: int
    stride: int
    wait: int


class Sampled(NamedTuple):
    sleeve: str
    features: list[str]
    instruments: U32
    times: I64
    values: F64  # by sample, feature and instrument


def _sample(clock: ClockState, sampler: Sampler) -> None:
    sampler.wait -= 1
    if rarely(sampler.wait <= 0) and clock.now >= sampler.start:
        _take(clock, sampler)


def _take(clock: ClockState, sampler: Sampler) -> None:
    """A sample ends its stride, as a candle's close does."""
    width = len(sampler.samples) // len(sampler.times)
    if sampler.taken == len(sampler.times):
        sampler.taken //= 2
        for row in range(sampler.taken):
            sampler.times[row] = sampler.times[2 * row + 1]
            for k in range(width):
                sampler.samples[row * width + k] = sampler.samples[(2 * row + 1) * width + k]
        sampler.wait = sampler.stride
        sampler.stride *= 2
        return
    at = sampler.taken * width
    for output in sampler.outputs:
        for j in range(len(output.values)):
            sampler.samples[at + j] = output.values[j]
        at += len(output.values)
    sampler.times[sampler.taken] = clock.now
    sampler.taken += 1
    sampler.wait = sampler.stride


def _do_nothing(clock: ClockState, sampler: Sampler) -> None:
    pass


class FeatureSamples:
    """Samples a simulation's features as it runs. One with several values for an instrument is left out."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, state = simulation, simulation.state
        self._outputs = {k: found for k in range(len(state.sleeves)) if (found := _outputs(simulation, k))}
        widths = {k: sum(map(len, each.values())) for k, each in self._outputs.items()}
        rows = min(max(ALL_VALUES // max(sum(widths.values()), 1), FEWEST_SAMPLES), MOST_SAMPLES) // 2 * 2
        self._samplers = {}
        for k, outputs in self._outputs.items():
            self._samplers[k] = sampler = Sampler(
                outputs=[Output(values=each) for each in outputs.values()],
                times=np.zeros(rows, np.int64),
                samples=np.zeros(rows * widths[k]),
                start=simulation.blueprint.start,
                taken=0,
                stride=1,
                wait=0,
            )
            call_each_step(state.views[k], _sample, state.clock, sampler)

    def __iter__(self) -> Iterator[Sampled]:
        for k, sampler in self._samplers.items():
            names, taken = list(self._outputs[k]), sampler.taken
            values = sampler.samples.reshape(len(sampler.times), len(names), -1)
            sleeve, view = self._simulation.assembly.sleeve_names[k], self._simulation.state.views[k]
            yield Sampled(sleeve, names, view.instrument, sampler.times[:taken], values[:taken])


class FeatureReplay(FeatureSamples):
    """Works the features out again from the bars. No sleeve, policy or cost is called."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(Simulation(replace(blueprint, policies=(), costs=())))
        if self._samplers:
            idle = compile_stage(_do_nothing, ClockState._layout, Sampler._layout)
            for sleeve in self._simulation.state.sleeves:
                sleeve.call.entry_point = idle.address

    @property
    def is_compiled(self) -> bool:
        sleeves = self._simulation.assembly.sleeves
        return all(each.is_compiled or each in sleeves for each in self._simulation.plugins)

    def watching(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._samplers:
                self._simulation.run(batch, deliver=False)
            yield batch


def _outputs(simulation: Simulation, k: int) -> dict[str, F64]:
    assembly = simulation.assembly
    asked = assembly.wiring.asked_by[assembly.sleeves[k].who]
    return {name: values for name, values in asked.items() if values.ndim == 1}
