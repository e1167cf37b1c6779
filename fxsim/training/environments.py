"""`fxsim.make_env` and `fxsim.make_vector_env`. Gymnasium is imported when one is called."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fxsim.config.config import Config
from fxsim.engine.base.errors import ConfigError
from fxsim.training.setting import setting_for

if TYPE_CHECKING:
    from fxsim.strategies.learning.envs.environments import EngineVectorEnv, Env


def make_env(config: str | Path | Config, changes: Mapping[str, Any] | None = None, **agent: Any) -> "Env":
    """A Gymnasium environment whose actions are those of the config's agent, between its start and end.

    `config` and `changes` are as for `run`.
    The keywords are the agent's parameters, such as `action`, `observation`, `reward` and `episode`.

    >>> observation, info = fxsim.make_env("book.toml", action="target_vol").reset(seed=0)
    """
    from fxsim.strategies.learning.envs.environments import Env

    setting = setting_for(config, changes, agent)
    timeline = setting.timeline()
    return Env(timeline, timeline.window(*setting.period), setting.replay)


def make_vector_env(
    config: str | Path | Config, num_envs: int, changes: Mapping[str, Any] | None = None, **agent: Any
) -> "EngineVectorEnv":
    """Make `num_envs` copies of `make_env`'s environment, which step together in one compiled call.

    The other arguments are as for `make_env`.

    >>> observations, infos = fxsim.make_vector_env("book.toml", 4, action="target_vol").reset(seed=0)
    """
    from fxsim.strategies.learning.envs.environments import EngineVectorEnv

    if not isinstance(num_envs, int) or not 1 <= num_envs <= 4_096:
        raise ConfigError(f"num_envs is a whole number from 1 to 4,096, not {num_envs!r}.")
    setting = setting_for(config, changes, agent)
    timeline = setting.timeline()
    return EngineVectorEnv(timeline, [timeline.window(*setting.period)] * num_envs)
