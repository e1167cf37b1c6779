"""DQN training and decisions beside Stable-Baselines3 and SBX, on one core.

Everyone trains a 16-64-64-6 network on batches of 64, once every 4 steps of an environment that costs almost
nothing, stepping included. The peers' DQN has no double Q, which costs fxsim a third forward pass.
SBX (`pip install sbx-rl`) may live in an environment of its own: pass that interpreter as --sbx-python.
"""

import argparse
import importlib
import os
import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv

INPUTS, ACTIONS, EPISODE, TRAIN_EVERY = 16, 6, 1_000, 4
OBSERVATIONS = np.random.default_rng(0).standard_normal((EPISODE + 1, INPUTS), np.float32)
OBSERVATION_SPACE = gymnasium.spaces.Box(-10, 10, (INPUTS,), np.float32)
PEER_STEPS = 2_048


class Cheap(gymnasium.Env):
    """Action a earns input a."""

    observation_space, action_space = OBSERVATION_SPACE, gymnasium.spaces.Discrete(ACTIONS)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return OBSERVATIONS[0], {}

    def step(self, action):
        self.at += 1
        return OBSERVATIONS[self.at], OBSERVATIONS.item(self.at - 1, action), False, self.at == EPISODE, {}


class CheapLanes:
    single_observation_space, single_action_space = Cheap.observation_space, Cheap.action_space

    def __init__(self, lanes):
        self.num_envs, self.never = lanes, np.zeros(lanes, bool)
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
        self.observations = np.repeat(OBSERVATIONS[:, None], lanes, axis=1)

    def reset(self, *, seed=None):
        self.at = 0
        return self.observations[0], {}

    def step(self, actions):
        rewards = OBSERVATIONS[self.at, actions]
        info = {"market_return": 0.01 * rewards, "final_obs": self.observations[EPISODE]}
        self.at = (self.at + 1) % EPISODE
        return self.observations[self.at], rewards, self.never, self.never if self.at else ~self.never, info


def peer_agent(library, lanes):
    every = max(1, TRAIN_EVERY // lanes)
    agent = importlib.import_module(library).DQN(
        "MlpPolicy",
        DummyVecEnv([Cheap] * lanes),
        policy_kwargs={"net_arch": [64, 64]},
        batch_size=64,
        buffer_size=100_000,
        learning_starts=256,
        train_freq=every,
        gradient_steps=every * lanes // TRAIN_EVERY,
        target_update_interval=1_000,
        exploration_initial_eps=0.05,
        exploration_final_eps=0.05,
        seed=0,
        device="cpu",
    )
    return agent.learn(512)


def peer_training(library, lanes):
    agent = peer_agent(library, lanes)
    return lambda: agent.learn(PEER_STEPS, reset_num_timesteps=False)


def serve_sbx(lanes):
    """Train for a round whenever a line arrives, so that SBX takes its turns with the others."""
    train = peer_training("sbx", lanes)
    for _ in sys.stdin:
        train()
        print("done", flush=True)


def sbx_training(python, lanes):
    command = [python, __file__, "--serve-sbx", str(lanes)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def train():
        print(file=worker.stdin, flush=True)
        if worker.stdout.readline() != "done\n":
            raise SystemExit(f"SBX did not run under {python}")

    return train


def own_trainer(learners, **changes):
    from fxsim.strategies.learning.dqn import DqnTrainer  # not at the top: SBX's interpreter may lack fxsim
    from fxsim.strategies.learning.settings import DqnSettings

    shared = {"hidden": (64, 64), "warmup_steps": 256, "epsilon": 0.05, "train_every": TRAIN_EVERY}
    settings = DqnSettings(steps=100_000, **shared | changes)
    return DqnTrainer(CheapLanes(learners), settings, range(learners))


def own_training(learners, members, steps, **changes):
    """A round of training, and how many updates of a network it makes."""
    trainer = own_trainer(learners, members=members, **changes)
    trainer.advance(512)

    def train():
        trainer.advance(steps)
        if trainer.finished:
            raise SystemExit("The learners ran out of steps. Ask for fewer rounds.")

    return train, learners * members * steps // TRAIN_EVERY


def compare_training(timing, sbx_python, rounds):
    peers = {f"SB3, {n} env": peer_training("stable_baselines3", n) for n in (1, 16)}
    if sbx_python:
        peers |= {f"SBX, {n} env": sbx_training(sbx_python, n) for n in (1, 16)}
    work = {name: (train, PEER_STEPS // TRAIN_EVERY) for name, train in peers.items()} | {
        "fxsim, 1 learner": own_training(1, 1, 2_048),
        "fxsim, 5 learners of 3 heads with priors": own_training(5, 3, 512),
        "fxsim, 20 learners": own_training(20, 1, 512),
        "fxsim, 20 learners, no double Q": own_training(20, 1, 512, double_q=False),
        "fxsim, 50 learners": own_training(50, 1, 256),
    }
    times = timing.best_times({name: train for name, (train, _) in work.items()}, rounds)
    rates = {name: updates / times[name] for name, (_, updates) in work.items()}
    sbx = max((rate for name, rate in rates.items() if name.startswith("SBX")), default=None)
    rows = [
        (name, f"{rate:,.0f}", f"{rate / rates['SB3, 1 env']:.1f}x", f"{rate / sbx:.1f}x" if sbx else "-")
        for name, rate in rates.items()
    ]
    timing.print_table(("Training", "Updates a second", "Against SB3, 1 env", "Against SBX's best"), rows)


def compare_decisions(timing, rounds):
    from fxsim.strategies.learning.settings import DqnSettings, ExplorationSettings
    from fxsim.strategies.learning.trainers.epsilon import AdaptiveEpsilon

    agent, count = peer_agent("stable_baselines3", 1), len(OBSERVATIONS)
    single, ensemble = (own_trainer(1, members=members).results()[0].actor for members in (1, 3))
    default = own_trainer(1, hidden=DqnSettings().hidden).results()[0].actor
    times = timing.best_times(
        {
            "SB3's predict": lambda: [agent.predict(row, deterministic=True) for row in OBSERVATIONS],
            "fxsim in compiled code": lambda: single.predict(OBSERVATIONS),
            "the same, 3 heads with priors (6 networks)": lambda: ensemble.predict(OBSERVATIONS),
            "the default model (6 networks of 16-32-32-6)": lambda: default.predict(OBSERVATIONS),
        },
        rounds,
    )
    peer = times["SB3's predict"]
    rows = [(name, timing.duration(time / count), f"{peer / time:.0f}x") for name, time in times.items()]
    timing.print_table(("A decision", "Time", "Against SB3"), rows)

    rows = []
    for learners in 1, 20:
        rate = AdaptiveEpsilon(ExplorationSettings(), learners)
        returns = list(np.random.default_rng(0).normal(0, 0.01, (10_000, learners)))

        def follow(rate=rate, returns=returns):
            for row in returns:
                rate.update(row)
                rate.epsilon[0]

        time = timing.best_times({"": follow}, rounds)[""]
        rows.append((learners, timing.duration(time / len(returns) / learners)))
    timing.print_table(("Learners", "An epsilon update and read from Python, a learner"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sbx-python", default=sys.executable if find_spec("sbx") else None)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve-sbx", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # JAX starts a thread for every core that it may use
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    if options.serve_sbx:
        serve_sbx(options.serve_sbx)
        return
    import timing

    compare_training(timing, options.sbx_python, options.rounds)
    compare_decisions(timing, options.rounds)


if __name__ == "__main__":
    main()
