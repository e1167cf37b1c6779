"""The training log, and the result that carries it."""

import math
from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import F64, Flags
from fxsim.engine.base.errors import DataError
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models.forward import F32
from fxsim.strategies.learning.models.model import Actor, TrainingRow
from fxsim.strategies.learning.trainers.epsilon import REGIMES
from fxsim.strategies.learning.trainers.explorer import Explorer

_EPSILON, _REWARD, _WIN = range(3)
_MOST_CELLS = 6563  # the first prime above 3 ** 8, so that larger grids fold evenly


@dataclass(frozen=True)
class Trained:
    """What training gives for one learner."""

    actor: Actor
    step: int  # when its weights were taken
    validation: float | None
    log: list[TrainingRow]


class Tally:
    """Sums what happens between two rows."""

    def __init__(self, seeds: list[int], inputs: int) -> None:
        self._seeds, self._inputs = seeds, inputs
        self._sums, self._steps = np.zeros((len(seeds), 3)), 0
        self._visited = np.zeros((len(seeds), min(3**inputs, _MOST_CELLS)), np.bool_)
        self.validation: dict[int, float] = {}

    def add(self, epsilon: F64, rewards: F64, states: F32) -> None:
        if rewards.shape != epsilon.shape:
            raise DataError(
                f"The environment gave rewards of the shape {rewards.shape}, not {epsilon.shape}."
            )
        self._steps += 1
        lane = _add_all(self._sums, self._visited, self._inputs, epsilon, rewards, states)
        if lane >= 0:
            raise DataError(f"Lane {lane} gave the reward {rewards[lane]}. Rewards must be finite.")

    def rows(self, step: int, explorer: Explorer, loss: F64) -> list[TrainingRow]:
        means, measures = self._sums / self._steps, explorer.uncertainty.recent(self._steps)
        return [
            TrainingRow(
                learner=j,
                seed=seed,
                step=step,
                reward=float(means[j, _REWARD]),
                win_rate=float(means[j, _WIN]),
                loss=None if math.isnan(loss[j]) else float(loss[j]),
                epsilon=float(means[j, _EPSILON]),
                regime=REGIMES[explorer.rate.regime[j]],
                variance=float(measures["variance"][:, j].mean()),
                disagreement=float(measures["disagreement"][:, j].mean()),
                entropy=float(measures["entropy"][:, j].mean()),
                uncertainty=float(measures["score"][:, j].mean()),
                coverage=float(self._visited[j].mean()),
                validation=self.validation.get(j),
            )
            for j, seed in enumerate(self._seeds)
        ]

    def clear(self) -> None:
        self._sums[:], self._steps = 0, 0
        self.validation.clear()


def _add(sums: F64, visited: Flags, inputs: int, epsilon: F64, rewards: F64, states: F32) -> int:
    """Returns the first lane whose reward is not finite, or -1."""
    for j in range(len(sums)):
        if not math.isfinite(rewards[j]):
            return j
        sums[j, _EPSILON] += epsilon[j]
        sums[j, _REWARD] += rewards[j]
        sums[j, _WIN] += rewards[j] > 0
        cell = 0
        for i in range(inputs):  # each scaled input is low, middling or high
            cell = (3 * cell + (states[j, i] > -0.5) + (states[j, i] > 0.5)) % _MOST_CELLS
        visited[j, cell] = True
    return -1


_add_all = jit(_add)
