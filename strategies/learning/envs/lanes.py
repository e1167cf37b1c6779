"""Several simulations that take their actions and step in one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import ConfigError, PluginError
from fxsim.engine.native.arena import exact_layout
from fxsim.engine.native.entry_points import native
from fxsim.engine.plugins.failures import blamed
from fxsim.strategies.learning.agents.rewards import EQUITY, REWARD, Outcome
from fxsim.strategies.learning.envs.episodes import Episode, Runner, Timeline
from fxsim.strategies.learning.envs.stepping import (
    BAD_ACTION,
    FAULT,
    SOME_ENDED,
    Fleet,
    fleet_layout,
    step_all,
)

_SIDE_BY_SIDE = "inputs", "wish", "held", "moved", "peeking"


class EngineLanes:
    """Each step overwrites `observations`, `outcomes`, `times`, `terminated` and `truncated`."""

    def __init__(self, timeline: Timeline, count: int) -> None:
        self.timeline, agent = timeline, timeline.agent
        # Side by side, the agents' small arrays take few cache lines, and their inputs need no gathering.
        tables = {name: np.tile(getattr(agent, name), (count, 1)) for name in _SIDE_BY_SIDE}
        self.runners = [
            Runner(timeline, picks=agent.picks, **{name: table[lane] for name, table in tables.items()})
            for lane in range(count)
        ]
        self._kinds, self._own_reward = "iu" if agent.discrete else "iuf", agent.own_reward()
        choices = np.zeros(count if agent.discrete else 0, np.int64)
        wishes = np.zeros((0 if agent.discrete else count, len(agent.wish)))
        self.actions: Any = choices if agent.discrete else wishes
        self.observations: F64 = tables["inputs"]
        self.outcomes = np.zeros((len(Outcome._fields), count))
        self.times = np.zeros(count, np.int64)
        self.terminated, self.truncated = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
        self._fleet = Fleet(
            lanes=[runner.lane for runner in self.runners],
            menu=agent.menu.ravel() if agent.discrete else np.zeros(0),
            choices=choices,
            wishes=wishes.ravel(),
            outcomes=self.outcomes.ravel(),
            times=self.times,
            terminated=self.terminated,
            truncated=self.truncated,
        )
        layout = fleet_layout(exact_layout(self.runners[0].lane.state))
        self._step_all, self._address = native(step_all, layout, layout), self._fleet._address
        self._waiting = set(range(count))  # lanes that have no episode under way

    def begin(self, lane: int, episode: Episode) -> None:
        """Of the lane's outcomes, only its equity is then the new episode's."""
        runner = self.runners[lane]
        self._waiting.add(lane)
        runner.begin(episode)
        self.outcomes[EQUITY, lane], self.times[lane] = runner.lane.equity, runner.simulation.now
        self._waiting.discard(lane)

    def step(self, actions: ArrayLike) -> Sequence[int]:
        """Returns the lanes whose episodes ended. They must begin again before the next step."""
        if self._waiting:
            raise ConfigError("The environment has no episode under way. Call reset() first.")
        given, taken = np.asarray(actions), self.actions
        if given.dtype.kind not in self._kinds:
            self._refuse(given)
        if given.shape != taken.shape:
            if given.size != taken.size or (len(taken) > 1 and len(given) != len(taken)):
                self._refuse(given)
            given = given.reshape(taken.shape)
        taken[...] = given
        try:
            self._step_all(self._address, self._address)
        except Exception as error:
            self._give_up().simulation.blame(error)
        status = self._fleet.status
        if status == FAULT:
            self._give_up().simulation.check()
        if status == BAD_ACTION:
            self._refuse(given)
        ended: Sequence[int] = ()
        if status == SOME_ENDED:
            ended = np.flatnonzero(self.terminated | self.truncated).tolist()
            self._waiting.update(ended)
        if self._own_reward:
            self.outcomes[REWARD] = self.rewards_of(Outcome(*self.outcomes.copy()))
        return ended

    def rewards_of(self, outcome: Outcome) -> F64:
        if self._own_reward is None:
            return outcome.reward
        with blamed("The reward function", "to give a reward"):
            rewards = np.broadcast_to(np.asarray(self._own_reward(outcome), float), outcome.reward.shape)
        if not np.isfinite(rewards).all():
            raise PluginError(f"The reward function gave {rewards[~np.isfinite(rewards)][0]}.")
        return rewards

    def _give_up(self) -> Runner:
        self._waiting.update(range(len(self.runners)))
        return self.runners[self._fleet.culprit]

    def _refuse(self, given: Any) -> None:
        count = len(self.runners)
        if count > 1 and given.shape[:1] != (count,):
            raise ConfigError(f"Give an action for each of the {count} lanes, not an array of {given.shape}.")
        for action in given if count > 1 else [given]:
            self.timeline.agent.wish_of(action.tolist())
