import math
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from rigs.toys import Market, annuities, card, quick

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.strategies.learning.dqn import DqnTrainer, train_dqn
from fxsim.strategies.learning.models.model import Model
from fxsim.strategies.learning.models.scaler import Scaler

SIGNALS = [[-0.01, 100], [0.01, 100], [-0.02, 99], [0.02, 101]]
VARIANTS = [
    {},
    {"profile": "aggressive", "dueling": True, "n_step": 3},
    {"ensemble": "dropout", "bonus": True},
]


@pytest.mark.parametrize("changes", [*VARIANTS, {"members": 1, "double_q": False, "huber_delta": 1}])
def test_it_learns_to_follow_a_signal(changes):
    for trained in train_dqn(Market(2), quick(steps=1_200, **changes), [0, 1]):
        assert trained.actor.predict(SIGNALS).tolist() == [0, 2, 0, 2]
        assert trained.log[-1].reward > 0.4


@pytest.mark.parametrize("n_step", [1, 3])
def test_values_run_on_past_truncation_but_not_past_termination(n_step):
    settings = quick(steps=1_200, gamma=0.5, n_step=n_step, train_every=2, scaling="none")
    ends, goes_on = train_dqn(annuities(False, True), settings, [0, 1])
    np.testing.assert_allclose(ends.actor.values([[0], [1]]), [[1.5, 1.5], [1, 1]], atol=0.03)
    np.testing.assert_allclose(goes_on.actor.values([[0]]), [[2, 2]], atol=0.03)


def test_returns_are_read_from_gymnasium_lanes_even_as_episodes_end():
    # Returns alternate 0.01 and 0.02, and the second arrives in final_info.
    settings = quick(
        steps=200, adapt="volatility", mode="absolute", low_volatility=0.004, high_volatility=0.006
    )
    [trained] = train_dqn(annuities(True), settings, [0])
    assert trained.log[-1].epsilon == pytest.approx(0.3 * 1.25)


@pytest.mark.parametrize("changes", VARIANTS)
def test_a_learner_does_not_depend_on_those_stacked_with_it(changes):
    [alone] = train_dqn(Market(1), quick(**changes), [7])
    first, other, _ = train_dqn(Market(3), quick(**changes), [7, 8, 9])
    _, last = train_dqn(Market(2), quick(**changes), [3, 7])
    for stacked in first, last:
        np.testing.assert_allclose(stacked.actor.weights, alone.actor.weights, atol=1e-4)
    assert np.abs(other.actor.weights - alone.actor.weights).max() > 0.1


def test_a_seed_gives_the_same_file_and_leaves_global_state_alone(tmp_path):
    def global_state():
        numpy_state = np.random.get_state()
        states = random.getstate(), numpy_state[1].tolist(), numpy_state[2], torch.get_rng_state().tolist()
        return *states, torch.get_num_threads()

    before = global_state()
    for name in "ab":
        Model(card(2, 3), [t.actor for t in train_dqn(Market(2), quick(), [0, 1])]).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert global_state() == before


@pytest.mark.parametrize("changes", [{}, {"dueling": True}, {"prior_scale": 3}, {"members": 1}])
def test_the_exported_actor_takes_the_trainers_greedy_actions(changes):
    env = Market(2)
    trainer = DqnTrainer(env, quick(epsilon=0, adapt="none", **changes), [0, 1])
    for step in range(150):
        expected = [
            t.actor.predict([row])[0] for t, row in zip(trainer.results(), env.observe(), strict=True)
        ]
        trainer.advance()
        assert step < 40 or env.taken[-1].tolist() == expected


def test_the_log():
    heard, env = [], Market(2, volatility=0.1)
    settings = quick(steps=450, warmup_steps=100, adapt="volatility", mode="absolute")
    results = train_dqn(env, settings, [5, 6], on_row=heard.append)
    assert [(row.step, row.seed) for row in heard] == [
        (n, s) for n in (100, 200, 300, 400, 450) for s in (5, 6)
    ]
    assert results[1].log == heard[1::2]

    first, *_, last = results[0].log
    assert (first.epsilon, first.loss) == (1, None)
    assert (last.epsilon, last.regime) == (pytest.approx(0.6), "high")
    assert first.coverage == last.coverage == 1
    assert min(last.loss, last.variance, last.uncertainty, first.disagreement, first.entropy) > 0

    again = Market(2)
    again.reset(seed=[5, 6])
    rewards = np.array([again.step(actions)[1][0] for actions in env.taken])[400:]
    assert (last.reward, last.win_rate) == pytest.approx((rewards.mean(), np.mean(rewards > 0)))


def test_coverage_is_the_share_of_cells_visited():
    [trained] = train_dqn(annuities(False), quick(steps=100, scaling="none"), [0])
    assert trained.log[0].coverage == pytest.approx(2 / 3)


def test_each_learner_keeps_its_best_weights_and_stops_on_its_own():
    scores = [[1, 3, 2, 3, 9, 9], [math.nan, math.nan, math.nan, 1, 2, 0, 0, 9]]
    seen = [[], []]

    def validate(learner, actor):
        seen[learner].append(actor.weights)
        return scores[learner][len(seen[learner]) - 1]

    env = Market(2)
    early, late = train_dqn(env, quick(steps=900, validate_every=100, patience=2), [0, 1], validate=validate)
    assert (early.step, early.validation, late.step, late.validation) == (200, 3, 500, 2)
    assert np.array_equal(early.actor.weights, seen[0][1])
    assert np.array_equal(late.actor.weights, seen[1][4])
    assert [row.validation for row in early.log] == [1, 3, 2, 3]
    assert len(env.taken) == 700


def interrupt_at(step):
    def on_row(row):
        if row.step == step:
            raise KeyboardInterrupt

    return on_row


@pytest.mark.parametrize("changes", [*VARIANTS, {"replay_size": 64}])
@pytest.mark.parametrize("validate", [None, lambda _, actor: -abs(actor.values([[0.01, 100]])[0, 2] - 0.3)])
def test_interrupted_training_resumes_to_the_same_result(tmp_path, changes, validate):
    settings, path = quick(checkpoint_every=150, validate_every=70, patience=9, **changes), tmp_path / "saved"
    whole = train_dqn(Market(2), settings, [0, 1], validate=validate)
    with pytest.raises(KeyboardInterrupt):
        train_dqn(Market(2), settings, [0, 1], validate=validate, checkpoint=path, on_row=interrupt_at(300))
    assert list(tmp_path.iterdir()) == [path]
    for _ in "resumed", "already finished":
        resumed = train_dqn(Market(2), settings, [0, 1], validate=validate, checkpoint=path)
        for ours, expected in zip(resumed, whole, strict=True):
            assert np.array_equal(ours.actor.weights, expected.actor.weights)
            assert (ours.step, ours.log) == (expected.step, expected.log)


def test_a_checkpoint_of_other_work_is_refused_and_kept(tmp_path):
    path, settings = tmp_path / "saved", quick(steps=100)
    train_dqn(Market(1), settings, [0], checkpoint=path)
    saved, doubled = path.read_bytes(), Market(1)
    doubled.observe = lambda: Market.observe(doubled) ** 2
    with pytest.raises(ConfigError, match=r"gamma = 0\.5, not 0\.9"):
        train_dqn(Market(1), quick(steps=100, gamma=0.9), [0], checkpoint=path)
    with pytest.raises(ConfigError, match="seeds"):
        train_dqn(Market(1), settings, [1], checkpoint=path)
    with pytest.raises(ConfigError, match="other data"):
        train_dqn(doubled, settings, [0], checkpoint=path)
    with pytest.raises(DataError, match="checkpoint, not a model"):
        Model.load(path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("env", "seeds", "options", "message"),
    [
        (Market(2), [0], {}, "each of the 2 lanes"),
        (Market(1), [-1], {}, "seed of 0 or more"),
        (Market(1, continuous=True), [0], {}, "Use PPO"),
        (annuities(True, mode=AutoresetMode.NEXT_STEP), [0], {}, "SAME_STEP"),
        (Market(1), [0], {"scalers": [Scaler.identity(3)]}, "scaler of 2 inputs"),
    ],
)
def test_unsuitable_arguments_are_refused(env, seeds, options, message):
    with pytest.raises(ConfigError, match=message):
        train_dqn(env, quick(), seeds, **options)


@pytest.mark.parametrize(
    ("column", "message"), [(1, "Lane 1 gave an observation"), (2, "Lane 1 gave the reward")]
)
def test_values_that_are_not_finite_stop_training(column, message):
    env = Market(2)
    trainer = DqnTrainer(env, quick(), [0, 1])
    env.draws[1, 1, column] = math.nan
    with pytest.raises(DataError, match=message):
        trainer.advance(2)


def test_divergence_is_an_error_not_a_model():
    with pytest.raises(DataError, match="diverged"):
        train_dqn(Market(1), quick(learning_rate=1e30), [0])


def test_a_missing_gpu_is_named():
    with pytest.raises(ConfigError, match="device = 'cpu'"):
        train_dqn(Market(1), quick(device="cuda:99"), [0])


def test_heads_with_the_bonus_solve_a_deep_sea_that_epsilon_greedy_does_not(monkeypatch):
    benchmarks = Path(__file__).parents[3] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    solve = runpy.run_path(str(benchmarks / "deep_sea.py"))["solving_episodes"]
    assert np.count_nonzero(solve(10, 700, 10, profile="aggressive")) >= 7
    assert np.count_nonzero(solve(10, 700, 10, members=1)) <= 4
