"""Gymnasium environments over the engine."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, Flags, read_only
from fxsim.engine.base.errors import ConfigError
from fxsim.strategies.learning.agents.acting import Acting
from fxsim.strategies.learning.agents.rewards import EQUITY, REWARD, Outcome
from fxsim.strategies.learning.envs.episodes import Decisions, Timeline
from fxsim.strategies.learning.envs.lanes import EngineLanes
from fxsim.strategies.learning.extra import rl_extra
from fxsim.strategies.learning.vector import Info

with rl_extra():
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space

# From the first and last instants, the actions and a sleeve's symbol, a config.
Replayer = Callable[[int, int, list[Any], str | None], Any]

_LARGEST = float(np.finfo(np.float32).max)
_INFO = [(row, name) for row, name in enumerate(Outcome._fields) if row != REWARD]


def _spaces(agent: Acting) -> tuple[Any, Any]:
    observations = gymnasium.spaces.Box(-_LARGEST, _LARGEST, agent.inputs.shape, np.float64)
    if agent.discrete:
        return observations, gymnasium.spaces.Discrete(len(agent.menu))
    return observations, gymnasium.spaces.Box(-1.0, 1.0, agent.wish.shape, np.float32)


class Env(gymnasium.Env[F64, Any]):
    """An episode is truncated at its length, and terminated by ruin or one of the config's limits."""

    def __init__(self, timeline: Timeline, window: Decisions, replayer: Replayer) -> None:
        self._lanes, self._window, self._replayer = EngineLanes(timeline, 1), window, replayer
        self.observation_space, self.action_space = _spaces(timeline.agent)
        self.observation_names, self.action_names = timeline.agent.input_names, timeline.agent.outputs()
        self._clock = self._lanes.runners[0].lane.state.clock
        self._observation, self._outcome = self._lanes.observations[0], self._lanes.outcomes[:, 0]
        self._taken: list[Any] = []
        self.symbol: str | None = None  # the instrument that a sleeve's episode trades

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[F64, Info]:
        super().reset(seed=seed)
        timeline = self._lanes.timeline
        self._lanes.begin(0, episode := timeline.draw(self._window, self.np_random))
        self.symbol = timeline.agent.scope.names[episode.instrument] if timeline.kind == "sleeves" else None
        self._taken = []
        return self._observation.copy(), {"time": self._clock.now, "equity": self._outcome.item(EQUITY)}

    def step(self, action: Any) -> tuple[F64, float, bool, bool, Info]:
        lanes = self._lanes
        ended = bool(lanes.step(action))
        self._taken += lanes.actions.tolist()
        outcome = self._outcome.tolist()
        info = {name: outcome[row] for row, name in _INFO}
        info["time"] = self._clock.now
        terminated = ended and bool(lanes.terminated[0])
        return self._observation.copy(), outcome[REWARD], terminated, ended and not terminated, info

    def replay(self) -> Any:
        """The config of a backtest that takes this episode's actions so far, under the training costs."""
        if not self._taken:
            raise ConfigError("The episode has no steps to replay.")
        return self._replayer(self._clock.start, self._clock.now, list(self._taken), self.symbol)


class EngineVectorEnv(VectorEnv[F64, Any, Any]):
    """Lane j draws its episodes from `windows[j]`. One that ends is reset within the same step."""

    def __init__(self, timeline: Timeline, windows: Sequence[Decisions]) -> None:
        self.num_envs, self.metadata = len(windows), {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.lanes, self._windows = EngineLanes(timeline, len(windows)), windows
        self.single_observation_space, self.single_action_space = _spaces(timeline.agent)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_names, self.action_names = timeline.agent.input_names, timeline.agent.outputs()
        self._generators = [np.random.default_rng() for _ in windows]
        self._names = [*(name for _, name in _INFO), "time"]
        self._blank_info = dict.fromkeys(self._names) | _masks(self._names, np.ones(self.num_envs, bool))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[F64, Info]:
        """`seed` is one a lane, or a number from which they count up. `options` may hold a `reset_mask`."""
        count = self.num_envs
        seeds = seed if np.ndim(seed) else [None if seed is None else seed + lane for lane in range(count)]
        chosen = np.array((options or {}).get("reset_mask", np.ones(count, bool)))
        if len(seeds) != count:
            raise ConfigError(f"Give one seed, or one for each of the {count} lanes.")
        if chosen.shape != (count,) or chosen.dtype != bool:
            raise ConfigError(f"reset_mask is True or False for each of the {count} lanes, not {chosen}.")
        super().reset(seed=seed if isinstance(seed, int) else None)
        for lane in np.flatnonzero(chosen).tolist():
            if seeds[lane] is not None:
                self._generators[lane] = np.random.default_rng(seeds[lane])
            self._begin(lane)
        return self.lanes.observations.copy(), self._standing() | _masks(("time", "equity"), chosen)

    def _begin(self, lane: int) -> None:
        self.lanes.begin(lane, self.lanes.timeline.draw(self._windows[lane], self._generators[lane]))

    def _standing(self) -> Info:
        return {"time": self.lanes.times.copy(), "equity": self.lanes.outcomes[EQUITY].copy()}

    def step(self, actions: NDArray[Any]) -> tuple[F64, F64, Flags, Flags, Info]:
        lanes = self.lanes
        ended = lanes.step(actions)
        outcomes, info = lanes.outcomes.copy(), self._blank_info.copy()
        for row, name in _INFO:
            info[name] = outcomes[row]
        info["time"], rewards = lanes.times.copy(), outcomes[REWARD]
        if ended:
            info = self._restart(ended, info)
        return lanes.observations.copy(), rewards, lanes.terminated.copy(), lanes.truncated.copy(), info

    def _restart(self, ended: Sequence[int], info: Info) -> Info:
        """As in Gymnasium's own vectors, an ended lane's info moves to `final_info` and its reset's follows."""
        over, last = self.lanes.terminated | self.lanes.truncated, np.full(self.num_envs, None)
        for lane in ended:
            last[lane] = self.lanes.observations[lane].copy()
            self._begin(lane)
        names = self._names
        final = {
            "final_obs": last,
            "final_info": {name: info[name].copy() for name in names} | _masks(names, over),
        }
        standing = self._standing()
        return info | standing | _masks(names - standing.keys(), ~over) | final | _masks(final, over)


def _masks(names: Iterable[str], lanes: Flags) -> Info:
    """Gymnasium's way to say which lanes have each entry."""
    return dict.fromkeys((f"_{name}" for name in names), read_only(lanes))
