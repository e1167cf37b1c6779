"""Stopping PPO between two rollouts and going on later, with nothing pickled."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fxsim.strategies.learning.extra import rl_extra
from fxsim.strategies.learning.models.model import TrainingRow
from fxsim.strategies.learning.models.model_file import read_file, require_same, write_file

with rl_extra():
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

VERSION = 1
VALUE_LOSS = "train/value_loss"


class Recorded(VecEnvWrapper):
    """Keeps the actions, which can rebuild the environment, and a digest of what they led to."""

    def __init__(self, env: VecEnv) -> None:
        super().__init__(env)
        self.actions: list[NDArray[Any]] = []
        self.experience = hashlib.sha256()

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: NDArray[Any]) -> None:
        self.actions.append(actions.copy())
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        step = self.venv.step_wait()
        self.experience.update(cast(NDArray[Any], step[0]).tobytes() + step[1].tobytes())
        return step


def save(path: Path, agent: PPO, env: Recorded, identity: dict[str, Any], log: list[TrainingRow]) -> None:
    tensors = {f"policy.{name}": each for name, each in agent.policy.state_dict().items()}
    for number, moments in agent.policy.optimizer.state_dict()["state"].items():
        tensors |= {f"adam.{number}.{name}": each.reshape(-1) for name, each in moments.items()}
    _, keys, *position = cast(tuple[Any, ...], np.random.get_state())
    arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
    arrays |= {"torch": torch.get_rng_state().numpy(), "numpy": keys, "actions": np.array(env.actions)}
    if agent.device.type == "cuda":  # its actions are drawn there
        arrays["cuda"] = torch.cuda.get_rng_state(agent.device).numpy()
    header = {
        "identity": identity,
        "experience": env.experience.hexdigest(),
        "log": [asdict(row) for row in log],
        "position": position,
        "loss": float(agent.logger.name_to_value[VALUE_LOSS]),
    }
    write_file(path, "checkpoint", VERSION, header, arrays, overwrite=True)


def resume(path: Path, agent: PPO, env: Recorded, identity: dict[str, Any]) -> list[TrainingRow]:
    """Returns the log so far."""
    header, arrays = read_file(path, "checkpoint", VERSION)
    require_same(path, header["identity"], identity)
    env.reset()
    for actions in arrays["actions"]:
        agent._last_obs, _, agent._last_episode_starts, _ = env.step(actions)  # type: ignore[assignment]
    require_same(path, header, {"experience": env.experience.hexdigest()})

    policy, tensors = agent.policy, {name: torch.tensor(each) for name, each in arrays.items()}
    policy.load_state_dict({name: tensors[f"policy.{name}"] for name in policy.state_dict()})
    moments = {
        number: {
            "step": tensors[f"adam.{number}.step"][0],
            **{name: tensors[f"adam.{number}.{name}"].view_as(each) for name in ("exp_avg", "exp_avg_sq")},
        }
        for number, each in enumerate(policy.parameters())
    }
    policy.optimizer.load_state_dict(policy.optimizer.state_dict() | {"state": moments})
    torch.set_rng_state(tensors["torch"])
    if agent.device.type == "cuda" and "cuda" in tensors:
        torch.cuda.set_rng_state(tensors["cuda"], agent.device)
    np.random.set_state(cast(Any, ("MT19937", arrays["numpy"], *header["position"])))
    agent.num_timesteps = len(env.actions) * env.num_envs
    agent.logger.record(VALUE_LOSS, header["loss"])
    return [TrainingRow(**row) for row in header["log"]]
