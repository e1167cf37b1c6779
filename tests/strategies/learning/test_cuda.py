"""Training on a GPU, against the same training on the CPU. These are skipped where there is none."""

import numpy as np
import pandas as pd
import pytest
import torch
from rigs.toys import Market, quick

import fxsim
from fxsim.strategies.learning.dqn import train_dqn
from fxsim.strategies.learning.ppo import train_ppo
from fxsim.strategies.learning.sb3 import Sb3VecEnv
from fxsim.strategies.learning.settings import PpoSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

SIGNALS = [[-0.01, 100], [0.01, 100]]
VARIANTS = [
    {},
    {"profile": "aggressive", "dueling": True, "n_step": 3},
    {"ensemble": "dropout", "bonus": True},
    {"members": 1, "double_q": False, "huber_delta": 1},
]


def interrupt_at(step):
    def on_row(row):
        if row.step == step:
            raise KeyboardInterrupt

    return on_row


def ppo(device, steps=1_024, **options):
    small = {"rollout_steps": 256, "hidden": (16,), "epochs": 4, "scaler_steps": 200, "learning_rate": 0.01}
    settings = PpoSettings(steps=steps, gamma=0, device=device, **small)
    return train_ppo(Sb3VecEnv(Market(8, continuous=True)), settings, 0, **options)


@pytest.mark.parametrize("changes", VARIANTS)
def test_dqn_learns_the_weights_that_it_learns_on_the_cpu(changes):
    on_gpu, on_cpu = (train_dqn(Market(2), quick(device=name, **changes), [0, 1]) for name in ("cuda", "cpu"))
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours.actor.weights, expected.actor.weights, atol=1e-3)


@pytest.mark.parametrize(("later_device", "tolerance"), [("cuda", 0), ("cpu", 1e-3)])
def test_dqn_resumes_on_either_device(tmp_path, later_device, tolerance):
    first, later = (quick(checkpoint_every=200, device=name) for name in ("cuda", later_device))
    [whole] = train_dqn(Market(1), first, [0])
    with pytest.raises(KeyboardInterrupt):
        train_dqn(Market(1), first, [0], checkpoint=tmp_path / "saved", on_row=interrupt_at(300))
    [resumed] = train_dqn(Market(1), later, [0], checkpoint=tmp_path / "saved")
    np.testing.assert_allclose(resumed.actor.weights, whole.actor.weights, rtol=0, atol=tolerance)


def test_ppo_learns_and_resumes_to_the_same_weights(tmp_path):
    whole = ppo("cuda", 2_048)
    short, long = whole.actor.predict(SIGNALS).ravel()
    assert short < -0.5 < 0.5 < long
    with pytest.raises(KeyboardInterrupt):
        ppo("cuda", 2_048, checkpoint=tmp_path / "saved", on_row=interrupt_at(768))
    assert np.array_equal(
        ppo("cuda", 2_048, checkpoint=tmp_path / "saved").actor.weights, whole.actor.weights
    )


def test_ppo_leaves_the_gpus_generator_alone():
    torch.manual_seed(5)
    expected = torch.rand(3, device="cuda").tolist()
    torch.manual_seed(5)
    ppo("cuda", 256)
    assert torch.rand(3, device="cuda").tolist() == expected


@pytest.mark.parametrize("use", ["dqn", "ppo"])
def test_a_validation_does_not_depend_on_the_processes_that_share_the_gpu(use):
    steps = 0.01 * np.random.default_rng(0).standard_normal(1_100)
    closes = pd.DataFrame({"A": 100 * np.cumprod(1 + steps)}, pd.bdate_range("2015-01-05", periods=1_100))
    config = fxsim.configure(closes, [{"use": use, "steps": 2_000, "device": "cuda"}], market="fx")
    alone, shared = (fxsim.validate(config, seeds=2, workers=count) for count in (1, 2))
    assert alone.book["fills"] > 0
    assert shared.uplift == pytest.approx(alone.uplift)
