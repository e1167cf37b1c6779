"""The written-out backward pass and optimiser against autograd and torch.optim."""

import numpy as np
import pytest
import torch

from fxsim.strategies.learning.models.forward import split_layers, weight_count
from fxsim.strategies.learning.settings import DqnSettings
from fxsim.strategies.learning.trainers.replay import empty_batch
from fxsim.strategies.learning.trainers.stack import QStack

NETWORKS, BATCH, INPUTS, ACTIONS, HIDDEN = 3, 10, 5, 4, (7, 6)


def q_values(parts, signal, dueling, masks=()):
    for i in range(0, len(parts), 2):
        signal = signal @ parts[i] + parts[i + 1]
        if i + 2 < len(parts):
            signal = signal.relu() * (torch.tensor(masks[i // 2]).mT if masks else 1)
    if dueling:
        advantages = signal[..., :-1]
        return signal[..., -1:] + advantages - advantages.mean(-1, keepdim=True)
    return signal


def errors_of(online, target, batch, masks, settings):
    states, next_states, *columns = map(torch.tensor, batch)
    actions, rewards, discounts, priors, next_priors = (column.mT for column in columns)
    with torch.no_grad():
        priced = q_values(target, next_states, settings.dueling) + next_priors
        picked = (
            q_values(online, next_states, settings.dueling) + next_priors if settings.double_q else priced
        )
        wanted = rewards + discounts * priced.gather(2, picked.argmax(2, keepdim=True))
    return q_values(online, states, settings.dueling, masks).gather(2, actions) + priors - wanted


def random_batch(generator):
    batch = empty_batch(NETWORKS, BATCH, INPUTS, ACTIONS)
    for array in batch:
        array[:] = generator.normal(size=array.shape)
    batch.actions[:] = generator.integers(ACTIONS, size=batch.actions.shape)
    return batch


def make_stack(generator, settings):
    widths = (INPUTS, *HIDDEN, ACTIONS + settings.dueling)
    weights = generator.normal(0, 0.5, weight_count(widths, NETWORKS)).astype(np.float32)
    return QStack(weights, widths, NETWORKS, settings), split_layers(weights, widths, NETWORKS), widths


@pytest.mark.parametrize(
    "changes", [{}, {"double_q": False}, {"dueling": True}, {"huber_delta": 0.7}, {"ensemble": "dropout"}]
)
def test_updates_equal_autograd_and_adam(changes):
    generator = np.random.default_rng(0)
    settings = DqnSettings(batch_size=BATCH, learning_rate=0.02, **changes)
    stack, parts, widths = make_stack(generator, settings)
    online, target = [torch.tensor(p, requires_grad=True) for p in parts], [torch.tensor(p) for p in parts]
    optimiser = torch.optim.Adam(online, lr=0.02)
    dropped = HIDDEN if settings.ensemble == "dropout" else ()
    for _ in range(8):
        batch = random_batch(generator)
        masks = [np.float32(generator.choice([0, 1.25], (NETWORKS, n, BATCH), p=[0.2, 0.8])) for n in dropped]
        errors = errors_of(online, target, batch, masks, settings)
        losses = torch.nn.functional.huber_loss(
            errors, 0 * errors.detach(), reduction="none", delta=settings.huber_delta or 1e9
        )
        optimiser.zero_grad()
        losses.mean(1).sum().backward()
        optimiser.step()
        stack.learn(batch, masks)

        gradients = split_layers(stack.gradient.flat.numpy(), widths, NETWORKS)
        for ours, theirs in zip(gradients, online, strict=True):
            np.testing.assert_allclose(ours, theirs.grad, rtol=1e-3, atol=2e-5)
        np.testing.assert_allclose(stack.take_loss(), errors.detach().square().mean((1, 2)), rtol=1e-4)

    plain = split_layers(stack.plain_weights(), (INPUTS, *HIDDEN, ACTIONS), NETWORKS)
    states = torch.tensor(batch.states)
    expected = q_values(online, states, settings.dueling).detach()
    np.testing.assert_allclose(q_values(list(map(torch.tensor, plain)), states, False), expected, atol=1e-4)


def test_no_tensor_is_left_off_the_device():
    # The meta device stands in for a GPU. It computes nothing, so this checks placement only.
    settings = DqnSettings(batch_size=BATCH, dueling=True).model_copy(update={"device": "meta"})
    generator = np.random.default_rng(0)
    stack, _, _ = make_stack(generator, settings)
    stack.learn(random_batch(generator), [np.ones((NETWORKS, n, BATCH), np.float32) for n in HIDDEN])
    stack.sync_target()
    assert stack.updates == 1
    assert {value.device.type for value in vars(stack).values() if torch.is_tensor(value)} == {"meta"}
