"""What a trainer needs from a vector environment. Gymnasium's `VectorEnv` with same-step autoreset fits."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, Flags
from fxsim.engine.base.errors import ConfigError

Info = dict[str, Any]


class Lanes(Protocol):
    """`num_envs` independent environments, stepped together, each repeatable from its seed and actions.

    A lane whose episode ends is reset within the same step: its observation is the new episode's first,
    and `info["final_obs"][lane]` is the old one's last. `info["market_return"]` and
    `info["portfolio_return"]` hold each lane's return over the step, or for such a lane `info["final_info"]`
    may. Arrays may be reused from step to step.
    """

    num_envs: int
    metadata: dict[str, Any]
    single_observation_space: Any  # a one-dimensional gymnasium.spaces.Box
    single_action_space: Any  # Discrete, or for PPO also a Box over [-1, 1]

    def reset(self, *, seed: Any = None) -> tuple[NDArray[Any], Info]:
        """`seed` is a list with a seed a lane."""

    def step(self, actions: NDArray[Any], /) -> tuple[NDArray[Any], NDArray[Any], Flags, Flags, Info]:
        """Returns observations, rewards, terminated, truncated and info."""


def check_lanes(env: Lanes) -> None:
    mode = env.metadata.get("autoreset_mode")
    if getattr(mode, "value", mode) != "SameStep":
        raise ConfigError(
            f"The environment's autoreset mode is {mode}. Training needs "
            "gymnasium.vector.AutoresetMode.SAME_STEP in metadata['autoreset_mode']."
        )


def observation_width(space: Any) -> int:
    if space.shape is None or len(space.shape) != 1:
        raise ConfigError(f"A learner observes one flat vector, not {space}. Flatten the observation.")
    return int(space.shape[0])


def discrete_actions(space: Any) -> int | None:
    """The number of actions, if they are 0, 1, 2, …"""
    return int(space.n) if getattr(space, "start", None) == 0 and space.shape == () else None


def final_observations(observations: NDArray[Any], ended: Flags, info: Info) -> NDArray[Any]:
    """Where each lane's action led, before any reset."""
    reached = observations.copy()
    for lane in np.flatnonzero(ended):
        reached[lane] = info["final_obs"][lane]
    return reached


def lane_values(info: Mapping[str, Any], key: str) -> F64 | None:
    """`info[key]`. Gymnasium's own vector classes move the entries of ended lanes to `final_info`."""
    values, final = info.get(key), info.get("final_info")
    if final is not None and key in final:
        values = np.where(final[f"_{key}"], final[key], np.nan if values is None else values)
    return None if values is None else np.ascontiguousarray(values, np.float64)
