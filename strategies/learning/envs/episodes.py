"""An agent's decisions over the data, and simulations that can start trading at any of them."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import NEVER, format_instant
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import listed
from fxsim.engine.features.rolling import Rolling
from fxsim.engine.functions.history import SharedHistory
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop.codes import DAY_END
from fxsim.engine.native.entry_points import native
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.kinds import Policy, Sleeve
from fxsim.engine.running import feature_cache
from fxsim.engine.running.rewind import Rewinder
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.strategies.learning.agents.acting import Acting
from fxsim.strategies.learning.agents.design import decides_every
from fxsim.strategies.learning.agents.rewards import Outcome, Recent, new_payoff, steps_per_year
from fxsim.strategies.learning.envs import stepping
from fxsim.strategies.learning.envs.stepping import EpisodeOutcomes, Lane, Survey
from fxsim.strategies.learning.models.model import Actor

SAVED_BYTES = 64 << 20  # of states to start episodes from
MOST_SAVED = 1024
COUNTED_DAYS = 11  # only the first, so that later data cannot change a reward's scale


class Decisions(NamedTuple):
    """Decisions by number: an episode may act from `first`, and its last observation is at most `last`."""

    first: int
    last: int


class Episode(NamedTuple):
    """The decisions of one episode, and which of a sleeve's instruments it trades. A policy's is 0."""

    first: int
    last: int
    instrument: int


def driven(blueprint: Blueprint, kind: str, position: int) -> Blueprint:
    """Copy the blueprint with an agent that needs no model, since an environment picks its actions."""
    plugins = list(getattr(blueprint, kind))
    plugins[position] = copy.copy(plugins[position])
    plugins[position]._driven = True
    return replace(blueprint, **{kind: plugins})  # type: ignore[arg-type]


class Timeline:
    """The agent is `blueprint.sleeves[position]` or `blueprint.policies[position]`, as `kind` says."""

    def __init__(self, blueprint: Blueprint, batch: Batch, kind: str, position: int) -> None:
        self.blueprint = replace(driven(blueprint, kind, position), start=NEVER)
        self.batch, self.kind, self.position = batch, kind, position
        self.history = SharedHistory(partial(list, [batch]))
        times = batch.closes["time"]
        steps = int(np.count_nonzero(times[1:] != times[:-1])) + 1
        self._prepare_features(steps)
        self.payoff, self.outcome = new_payoff(self.agent), np.zeros(len(Outcome._fields))
        self._survey(Runner(self), steps)
        self.payoff.annualiser = math.sqrt(steps_per_year(self.agent, self._steps_a_day()))

    def binding_in(self, simulation: Simulation) -> Binding:
        """The agent's binding in a simulation of this timeline."""
        kind = Sleeve if self.kind == "sleeves" else Policy
        return [each for each in simulation.plugins if isinstance(each.plugin, kind)][self.position]

    def _prepare_features(self, steps: int) -> None:
        """Cache the features, and let windows that are durations grow: saved states must all have one size."""
        simulation = Simulation(self.blueprint, history=self.history)
        self.agent = cast(Acting, self.binding_in(simulation).plugin)
        self.cached = feature_cache.record(simulation, steps)
        rolling = _rolling(simulation.plugins)
        if self.cached or any(feature.span for feature in rolling.values()):
            simulation.run(self.batch)
        self.ring_sizes = {each.call.plugin: len(feature.values) for each, feature in rolling.items()}

    def _survey(self, runner: "Runner", steps: int) -> None:
        each_bar = decides_every(self.agent) == "bar"
        most = steps if each_bar else int(np.count_nonzero(self.batch.market_events["kind"] == DAY_END))
        agent, width = self.agent, len(self.agent.columns())
        self.found = found = Survey(
            time=np.zeros(most, np.int64),
            step=np.zeros(most, np.int64),
            step_time=np.zeros(most, np.int64),
            signals=runner.signals,
            counts=runner.counts,
            picks=agent.picks,
            width=width,
            ready=np.zeros(most * width, np.bool_),
            market_return=np.full(most * width, np.nan),
        )
        spacing = 1 + most // min(max(SAVED_BYTES // runner.rewinder.size, 1), MOST_SAVED)
        self.saved, saved_times = [runner.rewinder.save()], [-NEVER]
        survey = native(stepping.survey, Lane._layout, Survey._layout)
        while found.count == found.stop < most:
            found.stop = min(found.count + spacing, most)
            runner.call(survey, found)
            if found.count == found.stop:
                self.saved.append(runner.rewinder.save())
                saved_times.append(runner.simulation.now)
        self.times, self.starts = found.time[: found.count], found.step_time[: found.count]
        self.saved_before = np.searchsorted(saved_times, self.starts, "right") - 1
        self._has_bar = ~np.isnan(found.market_return.reshape(most, width)[: found.count])
        self._spells = [(i, own) for i in agent.acts_on() for own in self._spells_of(i)]
        self._within: dict[Decisions, list[tuple[int, I64]]] = {}
        if not self._spells:
            seen = runner.signals[agent.picks].reshape(width, -1)[agent.acts_on()]
            cold = [name for name, x in zip(agent.input_names, seen.T, strict=False) if np.isnan(x).any()]
            raise ConfigError(f"The data ends before the observation is warm: {listed(cold)}.")
        self._warm_from = int(self.times[min(own[0] for _, own in self._spells)])

    def _spells_of(self, i: int) -> list[I64]:
        """An instrument's decisions, in unbroken runs during which it is warm and in the universe."""
        own = np.flatnonzero(self._has_bar[:, i])
        ready = self.found.ready[own * self.found.width + i]
        edges = np.flatnonzero(np.diff(ready, prepend=False, append=False))
        return [own[first:last] for first, last in edges.reshape(-1, 2)]

    def _steps_a_day(self) -> float:
        """Count the decisions in a usual day, since a market may be open for only a part of it."""
        market_events = self.batch.market_events
        times = self.times[
            self._has_bar[:, self._has_bar[0].argmax()]
        ]  # of the instrument whose data begins first
        days = market_events["time"][market_events["kind"] == DAY_END].searchsorted(times)
        return float(np.median(np.unique(days, return_counts=True)[1][:COUNTED_DAYS]))

    def window(self, start: int, end: int) -> Decisions:
        """The decisions between two instants, once the observation is warm."""
        first = int(self.starts.searchsorted(max(start, self._warm_from)))
        last = int(self.times.searchsorted(end, "right")) - 1
        if last <= first:
            raise ConfigError(
                f"The period has no two decisions to learn from: it ends at "
                f"{format_instant(min(end, int(self.times[-1])))}, and the first with a warm observation "
                f"would be at {format_instant(max(start, self._warm_from))}."
            )
        return Decisions(first, last)

    def _decisions_in(self, window: Decisions) -> list[tuple[int, I64]]:
        """Each spell's instrument and its decisions there, if it has two."""
        if window not in self._within:
            parts = [
                (i, own[own.searchsorted(window.first) : own.searchsorted(window.last, "right")])
                for i, own in self._spells
            ]
            self._within[window] = [(i, own) for i, own in parts if len(own) > 1]
        if not self._within[window]:
            first, last = (format_instant(self.times[each]) for each in window)
            raise ConfigError(f"No instrument has two bars with a warm observation from {first} to {last}.")
        return self._within[window]

    def whole_episodes(self, window: Decisions) -> list[Episode]:
        """One for each spell of each instrument, as long as the window lets it be."""
        return [Episode(int(own[0]), int(own[-1]), i) for i, own in self._decisions_in(window)]

    def draw(self, window: Decisions, generator: np.random.Generator) -> Episode:
        """An episode of the agent's length, anywhere in the window. An instrument's chance follows its bars."""
        pool, length = self._decisions_in(window), self.agent.episode
        steps = np.array([len(own) - 1 for _, own in pool])
        i, own = pool[generator.choice(len(pool), p=steps / steps.sum()) if len(pool) > 1 else 0]
        if length == "whole" or length >= len(own) - 1:
            return Episode(int(own[0]), int(own[-1]), i)
        first = generator.integers(len(own) - length)
        return Episode(int(own[first]), int(own[first + length]), i)


def _rolling(bindings: list[Binding]) -> dict[Binding, Rolling]:
    return {each: each.plugin for each in bindings if isinstance(each.plugin, Rolling)}


class Runner:
    """One simulation of a timeline. `arrays` take the place of the agent's own."""

    def __init__(self, timeline: Timeline, **arrays: NDArray[Any]) -> None:
        self._timeline = timeline
        self.simulation = simulation = Simulation(timeline.blueprint, history=timeline.history)
        running = feature_cache.play(simulation, timeline.cached)
        for binding, feature in _rolling(running).items():
            while len(feature.values) < timeline.ring_sizes[binding.call.plugin]:
                with binding.in_python():
                    feature.make_room()
        simulation.feed(timeline.batch)
        self._binding = timeline.binding_in(simulation)
        with self._binding.in_python() as agent:
            vars(agent).update(arrays)
        self.agent: Acting = agent
        self.signals: F64 = self._binding.context.signals
        self.counts: F64 = self._binding.context.counts if timeline.kind == "sleeves" else np.zeros(0)
        loop = simulation.native
        self.lane = Lane(
            state=loop.state,
            rows=loop.rows,
            loop=loop.address,
            agent=self._binding.call,
            is_sleeve=timeline.kind == "sleeves",
            position=timeline.position,
            inputs=agent.inputs,
            first_observed=agent.first_observed,
            wish=agent.wish,
            moved=agent.moved,
            peeking=agent.peeking,
            payoff=timeline.payoff,
            recent=Recent(ring=np.zeros(timeline.payoff.window)),
            outcome=timeline.outcome,
            levels=np.zeros(len(agent.scope.names)),
        )
        self.rewinder = Rewinder(simulation, running)
        self._begin = native(stepping.begin, Lane._layout, Survey._layout)

    def call(self, function: Callable[[int, int], None], second: Any) -> None:
        try:
            function(self.lane._address, second._address)
        except Exception as error:
            self.simulation.blame(error)
        self.simulation.check()

    def begin(self, episode: Episode) -> None:
        timeline = self._timeline
        self.rewinder.restore(timeline.saved[timeline.saved_before[episode.first]])
        timeline.found.at, self.lane.end = episode.first, timeline.times[episode.last]
        self.lane.instrument = episode.instrument
        self.call(self._begin, timeline.found)

    def play(self, actor: Actor, episode: Episode) -> Outcome:
        """What the actor earns over an episode, a value a step. The runner then serves only `play`."""
        self.begin(episode)
        with self._binding.in_python() as agent:
            agent.use_actor(actor)
        width = len(Outcome._fields)
        record = EpisodeOutcomes(outcomes=np.zeros((episode.last - episode.first) * width))
        self.call(native(stepping.play, Lane._layout, EpisodeOutcomes._layout), record)
        return Outcome(*record.outcomes[: record.count * width].reshape(-1, width).T)
