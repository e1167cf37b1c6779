"""Many independent Q-networks trained as one stack of tensors.

The networks are so small that autograd and an optimiser object would cost more than the arithmetic. So the
weights are one flat tensor (in the layout of `forward`), the backward pass is written out, and every
intermediate has a buffer. Activations have the shape (networks, units, batch), which multiplies fastest.
"""

from collections.abc import Sequence

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.strategies.learning.extra import rl_extra
from fxsim.strategies.learning.models.forward import F32, layer_slices
from fxsim.strategies.learning.models.model_file import Arrays
from fxsim.strategies.learning.settings import DqnSettings
from fxsim.strategies.learning.trainers.replay import Minibatch

with rl_extra():
    import torch
    from torch import Tensor

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Layers:
    """A flat tensor, with views of each layer's part."""

    def __init__(self, values: F32, widths: Sequence[int], networks: int, device: str) -> None:
        # Padded to whole vectors: the scalar tail of a kernel rounds differently, and would make the last
        # network's result depend on its place in the stack.
        self.flat = torch.tensor(np.pad(values, (0, -len(values) % 64)), device=device)
        parts = [self.flat[part].view(shape) for part, shape in layer_slices(widths, networks)]
        self.matrices, self.biases = parts[::2], parts[1::2]
        self.transposed = [(matrix.mT, bias.mT) for matrix, bias in zip(parts[::2], parts[1::2], strict=True)]


class QStack:
    def __init__(self, weights: F32, widths: Sequence[int], networks: int, settings: DqnSettings) -> None:
        """With `dueling`, the last of the outputs in `widths` is the state's value."""
        self._settings, device = settings, settings.device
        self.online = Layers(weights, widths, networks, device)
        self.target = Layers(weights, widths, networks, device)
        self.gradient = Layers(np.zeros_like(weights), widths, networks, device)
        self._momentum = torch.zeros_like(self.online.flat)
        self._scale = torch.zeros_like(self.online.flat)
        self._adam_step = torch.zeros((), device=device)
        self.updates = 0

        def buffer(units: int) -> Tensor:
            return torch.zeros(networks, units, settings.batch_size, device=device)

        self._activations = [buffer(width) for width in widths[1:]]
        self._slopes = [buffer(width) for width in widths[1:-1]]  # of the loss, by each hidden unit
        self._squared_errors, self._errors_summed = buffer(1), 0
        self._last_gradient = torch.zeros(networks, widths[-1], widths[-2], device=device)

        # Q = value + advantage - mean advantage is a fixed linear map of the outputs.
        actions = widths[-1] - 1
        self._dueling = None
        if settings.dueling:
            self._dueling = torch.cat([torch.eye(actions) - 1 / actions, torch.ones(actions, 1)], 1).to(
                device
            )

    @torch.inference_mode()
    def learn(self, batch: Minibatch, masks: Sequence[F32] = ()) -> None:
        """One Adam step for every network. `masks` are dropout's, one a hidden layer."""
        settings, device = self._settings, self.online.flat.device
        states, next_states, actions, rewards, discounts, priors, next_priors = (
            torch.from_numpy(array).to(device) for array in batch
        )
        dropout = [torch.from_numpy(mask).to(device) for mask in masks]

        next_values = self._next_values(next_states.mT, next_priors)
        wanted = torch.addcmul(rewards, discounts, next_values)
        q = self._forward(self.online, states.mT, dropout)
        errors = q.gather(1, actions).add_(priors).sub_(wanted)
        self._squared_errors.addcmul_(errors, errors)
        self._errors_summed += 1

        # The slope of the batch's mean loss: half the squared error, or Huber's.
        if settings.huber_delta is not None:
            errors.clamp_(-settings.huber_delta, settings.huber_delta)
        self._backward(states, q.zero_().scatter_(1, actions, errors.div_(settings.batch_size)), dropout)
        self._adam()

    def _next_values(self, next_states: Tensor, priors: Tensor) -> Tensor:
        if not self._settings.double_q:
            return self._forward(self.target, next_states).add_(priors).amax(1, keepdim=True)
        # The online network picks the action and the target network prices it.
        best = self._forward(self.online, next_states).add_(priors).max(1, keepdim=True).indices
        return self._forward(self.target, next_states).add_(priors).gather(1, best)

    def _forward(self, layers: Layers, signal: Tensor, dropout: Sequence[Tensor] = ()) -> Tensor:
        """Q-values without priors. The next call overwrites them."""
        for i, (matrix, bias) in enumerate(layers.transposed):
            signal = torch.baddbmm(bias, matrix, signal, out=self._activations[i])
            if i < len(self._slopes):
                signal.relu_()
                if dropout:
                    signal.mul_(dropout[i])
        return signal if self._dueling is None else self._dueling.expand(len(signal), -1, -1).bmm(signal)

    def _backward(self, states: Tensor, slope: Tensor, dropout: Sequence[Tensor]) -> None:
        if self._dueling is not None:
            slope = self._dueling.T.expand(len(slope), -1, -1).bmm(slope)
        for i in reversed(range(len(self._activations))):
            inputs = self._activations[i - 1] if i else states.mT
            matrix, bias = self.gradient.transposed[i]
            torch.sum(slope, 2, keepdim=True, out=bias)
            if i == len(self._slopes):
                # A product with only a few columns is four times slower than its transpose.
                matrix.copy_(torch.bmm(slope, inputs.mT, out=self._last_gradient))
            else:
                torch.bmm(inputs, slope.mT, out=self.gradient.matrices[i])
            if i:
                slope = torch.bmm(self.online.matrices[i], slope, out=self._slopes[i - 1])
                _relu_backward(slope, inputs, 0, grad_input=slope)
                if dropout:
                    slope.mul_(dropout[i - 1])

    def _adam(self) -> None:
        self.updates += 1
        torch._fused_adam_(  # the kernel behind torch.optim.Adam(fused=True)
            [self.online.flat],
            [self.gradient.flat],
            [self._momentum],
            [self._scale],
            [],
            [self._adam_step.fill_(self.updates)],
            lr=self._settings.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        if self.updates % 128 == 0:
            # A dead unit's moments decay into denormal numbers, which many processors handle very slowly.
            for moments in self._momentum, self._scale:
                moments.masked_fill_(moments.abs() < 1e-28, 0)

    def sync_target(self) -> None:
        self.target.flat.copy_(self.online.flat)

    def plain_weights(self) -> F32:
        """The online networks as `forward` reads them, with an output an action. It may be a view."""
        flat = self.online.flat
        if self._dueling is not None:
            last = self.online.matrices[-1], self.online.biases[-1]
            to_q = self._dueling.T.expand(len(last[0]), -1, -1)
            flat = torch.cat([flat[: last[0].storage_offset()], *(part.bmm(to_q).ravel() for part in last)])
        return flat.cpu().numpy()

    def take_loss(self) -> F64:
        """Each network's mean squared error since the last call; NaN without an update."""
        total = self._squared_errors.cpu().numpy().mean(axis=(1, 2), dtype=np.float64)
        loss: F64 = total / (self._errors_summed or np.nan)
        self._squared_errors.zero_()
        self._errors_summed = 0
        return loss

    def _learned(self) -> dict[str, Tensor]:
        online, target = self.online.flat, self.target.flat
        return {"online": online, "target": target, "momentum": self._momentum, "scale": self._scale}

    def save(self) -> Arrays:
        tensors = {name: tensor.cpu().numpy() for name, tensor in self._learned().items()}
        return tensors | {"updates": np.array([self.updates])}

    def restore(self, arrays: Arrays) -> None:
        for name, tensor in self._learned().items():
            tensor.copy_(torch.tensor(arrays[name]))
        self.updates = int(arrays["updates"][0])
