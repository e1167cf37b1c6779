"""Brings observations to a common size, with figures taken from training data alone."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat, model_validator

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.settings import Settings
from fxsim.strategies.learning.settings import Scaling
from fxsim.strategies.learning.vector import Lanes, discrete_actions, observation_width


class Scaler(Settings):
    """(observation - centre) / spread. Later values outside the training range are not clipped.

    >>> Scaler.fit([[10], [20]], "max_abs").transform([40])
    array([2.])
    """

    centre: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.centre) != len(self.spread):
            raise ValueError(f"{len(self.centre)} centres do not match {len(self.spread)} spreads")
        return self

    @classmethod
    def identity(cls, inputs: int) -> Self:
        return cls(centre=(0.0,) * inputs, spread=(1.0,) * inputs)

    @classmethod
    def fit(cls, observations: ArrayLike, scaling: Scaling = "standard") -> Self:
        """Fit to (rows, inputs), leaving out rows that are not finite, as features are until warm."""
        rows = np.asarray(observations, np.float64)
        if scaling == "none":
            return cls.identity(rows.shape[1])
        finite = np.isfinite(rows)
        if not finite.all(axis=1).any():
            raise DataError(
                f"None of the {len(rows)} training observations is finite throughout, so no scaler can be "
                "fitted. Train on a period in which every feature is warm."
            )
        rows = rows[finite.all(axis=1)]
        size = np.abs(rows).max(axis=0)
        centre, spread = (rows.mean(axis=0), rows.std(axis=0)) if scaling == "standard" else (0 * size, size)
        # A constant input has only rounding for a spread, and dividing by that would make it huge later.
        return cls(centre=centre.tolist(), spread=np.where(spread > 1e-9 * size, spread, 1.0).tolist())

    def transform(self, observations: ArrayLike) -> F64:
        return (np.asarray(observations, np.float64) - self.centre) / self.spread

    def packed(self) -> F64:
        """The `scaling` array of the functions in `forward`."""
        return np.array(self.centre + self.spread)


def random_actions(space: Any, seed: int, steps: int) -> NDArray[Any]:
    generator = np.random.default_rng(seed)
    if (actions := discrete_actions(space)) is not None:
        return generator.integers(actions, size=steps)
    return generator.uniform(-1, 1, (steps, *space.shape)).astype(space.dtype)


def sample_scalers(env: Lanes, seeds: Sequence[int], scaling: Scaling, steps: int) -> list[Scaler]:
    """A scaler a lane, fitted to what that lane shows under random actions."""
    if scaling == "none":
        return [Scaler.identity(observation_width(env.single_observation_space))] * len(seeds)
    plan = np.stack([random_actions(env.single_action_space, seed, steps) for seed in seeds], axis=1)
    env.reset(seed=list(seeds))
    seen = np.stack([env.step(actions)[0].copy() for actions in plan], axis=1)
    return [Scaler.fit(lane, scaling) for lane in seen]
