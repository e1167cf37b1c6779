"""Picks training actions: random in the warm-up and at the rate epsilon, otherwise the ensemble's best."""

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models.forward import best_action
from fxsim.strategies.learning.settings import ExplorationSettings
from fxsim.strategies.learning.trainers.epsilon import AdaptiveEpsilon
from fxsim.strategies.learning.trainers.rng import Streams, below, uniform
from fxsim.strategies.learning.trainers.uncertainty import EnsembleUncertainty
from fxsim.strategies.learning.vector import Info, lane_values


class Explorer:
    def __init__(
        self, settings: ExplorationSettings, learners: int, actions: int, history: int = 1_000
    ) -> None:
        self.rate = AdaptiveEpsilon(settings, learners)
        self.uncertainty = EnsembleUncertainty(learners, actions, settings.betas, history)
        self.epsilon = np.ones(learners)  # as last used
        self._settings = settings
        self._key = f"{settings.volatility_of}_return"

    def act(self, q: F64, step: int, streams: Streams) -> I64:
        """An action a learner, from values of the shape (learners, members, actions). Steps count from 0."""
        measured = self.uncertainty
        measured.update(q)
        self.epsilon[:] = 1.0 if step < self._settings.warmup_steps else self.rate.epsilon
        actions = np.empty(len(q), np.int64)
        preferences = measured.mean + measured.bonus if self._settings.bonus else measured.mean
        _pick_all(preferences, self.epsilon, streams, actions)
        return actions

    def observe(self, info: Info) -> None:
        if (returns := lane_values(info, self._key)) is not None:
            self.rate.update(returns)
        elif self._settings.adapt != "none":
            raise ConfigError(
                f"adapt = '{self._settings.adapt}' needs info['{self._key}'] from every step of the "
                "environment. Provide it, or set adapt = 'none'."
            )


def _pick(preferences: F64, epsilon: F64, streams: Streams, actions: I64) -> None:
    choices = preferences.shape[1]
    for j in range(len(actions)):
        if uniform(streams, j) < epsilon[j]:
            actions[j] = below(streams, j, choices)
        else:
            actions[j] = best_action(preferences[j], 0, choices)


_pick_all = jit(_pick)
