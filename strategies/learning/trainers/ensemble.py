"""The learners' members as they act: first weights, fixed priors, dropout, and the export of one learner."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models import forward
from fxsim.strategies.learning.models.forward import F32, MEMBERS, WIDTHS, run_network
from fxsim.strategies.learning.models.model import Actor, Architecture
from fxsim.strategies.learning.models.scaler import Scaler
from fxsim.strategies.learning.settings import DqnSettings
from fxsim.strategies.learning.trainers.rng import Streams, uniform

_TRAINED, _PRIOR = 1, 2  # keep a seed's two sets of weights apart


def _draw_weights(widths: Sequence[int], seeds: Sequence[int], heads: int, purpose: int) -> F32:
    """Uniform within 1/sqrt(inputs), as torch.nn.Linear starts, each learner's from its own seed."""
    weights = np.zeros(forward.weight_count(widths, len(seeds) * heads), np.float32)
    parts = forward.split_layers(weights, widths, len(seeds) * heads)
    for j, seed in enumerate(seeds):
        generator = np.random.default_rng([seed, purpose])
        for i, part in enumerate(parts):
            limit = 1 / math.sqrt(widths[i // 2])
            part[j * heads : (j + 1) * heads] = generator.uniform(-limit, limit, (heads, *part.shape[1:]))
    return weights


class Ensemble:
    """Learner j owns the networks from j * heads. A state is a scaled observation, then prior values."""

    def __init__(
        self,
        inputs: int,
        actions: int,
        seeds: Sequence[int],
        scalers: Sequence[Scaler],
        settings: DqnSettings,
    ) -> None:
        if len(scalers) != len(seeds) or any(len(scaler.centre) != inputs for scaler in scalers):
            raise ConfigError(f"Give a scaler of {inputs} inputs for each of the {len(seeds)} learners.")
        self._seeds, self._scalers, self._settings = seeds, scalers, settings
        self._widths = widths = (inputs, *settings.hidden, actions)
        self.networks = len(seeds) * settings.heads
        self.trained_widths = (*widths[:-1], actions + settings.dueling)
        self._layout = forward.make_layout(widths, settings.heads, self.networks)
        self._scaling = np.stack([scaler.packed() for scaler in scalers])
        self._state_width = inputs + settings.has_priors * settings.heads * actions
        self._priors = _draw_weights(widths, seeds, settings.heads, _PRIOR)
        for part in forward.split_layers(self._priors, widths, self.networks)[-2:]:
            part *= settings.prior_scale

        self._dropout = settings.dropout if settings.ensemble == "dropout" else 0.0
        dropped = settings.hidden if self._dropout else ()
        self._masks = [np.zeros((len(seeds), units, settings.batch_size), np.float32) for units in dropped]
        self._work, self._mask = np.zeros((2, sum(widths)), np.float32)
        self._q = np.zeros((len(seeds), settings.members, actions))

    def first_weights(self) -> F32:
        return _draw_weights(self.trained_widths, self._seeds, self._settings.heads, _TRAINED)

    def states(self, observations: NDArray[Any]) -> F32:
        if observations.shape != (len(self._seeds), self._widths[0]):
            raise DataError(
                f"The environment gave observations of the shape {observations.shape}, not "
                f"{len(self._seeds), self._widths[0]}."
            )
        states = np.empty((len(observations), self._state_width), np.float32)
        lane = _describe_all(self._layout, self._priors, self._scaling, observations, self._work, states)
        if lane >= 0:
            raise DataError(
                f"Lane {lane} gave an observation that is not finite: {observations[lane].tolist()}. "
                "Start episodes once every feature is warm."
            )
        return states

    def values(self, weights: F32, states: F32, streams: Streams) -> F64:
        """Q-values with the shape (learners, members, actions). The next call overwrites them."""
        _value_all(self._layout, weights, states, self._dropout, streams, self._work, self._mask, self._q)
        return self._q

    def dropout_masks(self, streams: Streams) -> list[F32]:
        for masks in self._masks:
            _fill_all_masks(masks.reshape(len(masks), -1), self._dropout, streams)
        return self._masks

    def own_weights(self, weights: F32, learner: int) -> F32:
        """A copy of one learner's networks, followed in each layer by its priors."""
        heads = self._settings.heads
        stacks = (weights, self._priors) if self._settings.has_priors else (weights,)
        layers = zip(*(forward.split_layers(s, self._widths, self.networks) for s in stacks), strict=True)
        own = slice(learner * heads, (learner + 1) * heads)
        return np.concatenate([part[own].ravel() for layer in layers for part in layer])

    def actor(self, own_weights: F32, learner: int) -> Actor:
        shape = Architecture(
            widths=self._widths, members=self._settings.heads, priors=self._settings.has_priors
        )
        return Actor(self._seeds[learner], shape, self._scalers[learner], own_weights)


def _describe(layout: I64, priors: F32, scaling: F64, observations: F64, work: F32, states: F32) -> int:
    """Returns the first lane that is not finite, or -1."""
    heads, inputs, actions = layout[MEMBERS], layout[WIDTHS], layout[-1]
    for j in range(len(states)):
        if not forward.scale_inputs(scaling[j], observations[j], inputs, work):
            return j
        for i in range(inputs):
            states[j, i] = work[i]
        for head in range(heads if states.shape[1] > inputs else 0):
            out = run_network(layout, priors, j * heads + head, work, None)
            for a in range(actions):
                states[j, inputs + head * actions + a] = work[out + a]
    return -1


def _fill_mask(mask: F32, dropout: float, streams: Streams, learner: int) -> None:
    for i in range(len(mask)):
        mask[i] = (uniform(streams, learner) >= dropout) / (1 - dropout)


def _fill_masks(masks: F32, dropout: float, streams: Streams) -> None:
    for j in range(len(masks)):
        _fill_mask(masks[j], dropout, streams, j)


def _value(
    layout: I64, weights: F32, states: F32, dropout: float, streams: Streams, work: F32, mask: F32, q: F64
) -> None:
    learners, members, actions = q.shape
    inputs, heads = layout[WIDTHS], layout[MEMBERS]
    for j in range(learners):
        for i in range(inputs):
            work[i] = states[j, i]
        for member in range(members):
            if dropout:
                _fill_mask(mask, dropout, streams, j)
                out = run_network(layout, weights, j, work, mask)
            else:
                out = run_network(layout, weights, j * heads + member, work, None)
            for a in range(actions):
                prior = states[j, inputs + member * actions + a] if states.shape[1] > inputs else 0.0
                q[j, member, a] = work[out + a] + prior


_describe_all, _fill_all_masks, _value_all = jit(_describe), jit(_fill_masks), jit(_value)
