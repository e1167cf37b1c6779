import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from rigs.toys import Market, card

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models import forward
from fxsim.strategies.learning.models.model import Actor, Architecture, Model
from fxsim.strategies.learning.models.model_file import read_file, write_file
from fxsim.strategies.learning.models.scaler import Scaler, sample_scalers


def random_actor(widths=(3, 8, 2), seed=0, **shape):
    generator, shape = np.random.default_rng(seed), Architecture(widths=widths, **shape)
    weights = generator.normal(0, 0.3, forward.weight_count(widths, shape.networks)).astype(np.float32)
    return Actor(seed, shape, Scaler.fit(generator.normal(1, 2, (9, widths[0]))), weights)


def members_in_torch(actor, observations):
    shape, signal = actor.architecture, torch.tensor(actor.scaler.transform(observations)).float()
    parts = [torch.tensor(part) for part in forward.split_layers(actor.weights, shape.widths, shape.networks)]
    for i in range(0, len(parts), 2):
        signal = (getattr(signal, shape.activation)() if i else signal) @ parts[i] + parts[i + 1]
    return signal.view(-1, shape.members, *signal.shape[1:]).sum(0).numpy()


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    Model(card(3, 2), [random_actor(seed=4), random_actor(seed=5, members=2, priors=True)]).save(path)
    return path


@pytest.mark.parametrize("widths", [(16, 64, 64, 6), (5, 33, 7, 3), (1, 2), (3, 70, 41)])
@pytest.mark.parametrize("shape", [{}, {"members": 3, "priors": True}, {"activation": "tanh"}])
def test_the_forward_pass_equals_torch(widths, shape):
    actor, rows = random_actor(widths, **shape), np.random.default_rng(1).normal(size=(50, widths[0]))
    expected = members_in_torch(actor, rows).mean(axis=0)
    np.testing.assert_allclose(actor.values(rows), expected, atol=2e-5)
    assert np.array_equal(actor.predict(rows), expected.argmax(axis=1))


def test_plain_and_compiled_decisions_are_identical_and_allocate_nothing():
    actor, compiled = random_actor((5, 9, 4), members=5, priors=True), jit(forward.evaluate, _nrt=False)
    rows = np.random.default_rng(2).normal(size=(10, 5))
    for row, members in zip(rows, members_in_torch(actor, rows).swapaxes(0, 1), strict=True):
        plain, native = actor.buffers(), actor.buffers()
        assert forward.evaluate(*plain[:3], row, *plain[3:]) and compiled(*native[:3], row, *native[3:])
        assert np.array_equal(plain.values, native.values)
        np.testing.assert_allclose(plain.values[4:], members.ravel(), atol=2e-5)


def test_ties_take_the_lowest_action():
    actor = Actor(0, Architecture(widths=(1, 3)), Scaler.identity(1), np.float32([0, 1, 1, 0, 0, 0]))
    assert actor.predict([[1], [0]]).tolist() == [1, 0]


def test_a_continuous_action_is_clipped():
    shape = Architecture(widths=(1, 3), continuous=True)
    actor = Actor(0, shape, Scaler.identity(1), np.float32([0, 0, 0, -2, 0.5, 2]))
    assert actor.predict([[0]]).tolist() == [[-1, 0.5, 1]]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_there_is_no_decision_until_every_input_is_finite(value):
    assert random_actor().predict([[0, value, 0]])[0] == forward.NO_ACTION
    assert np.isnan(random_actor().values([[0, value, 0]])).all()


def test_observations_of_another_width_are_refused():
    with pytest.raises(DataError, match=r"\(rows, 3\)"):
        random_actor().predict([[1, 2]])


def test_max_abs_scaling_knows_the_training_data_only():
    assert Scaler.fit([[10], [20]], "max_abs").transform([[10], [20], [40]]).ravel().tolist() == [0.5, 1, 2]


def test_standard_scaling_skips_cold_rows_and_does_not_magnify_a_constant():
    scaler = Scaler.fit([[math.nan, 5, 5], *[[1, 0.1, 0], [5, 0.1, 0]] * 3])
    assert scaler.transform([7, 0.2, 1]) == pytest.approx([2, 0.1, 1])
    with pytest.raises(DataError, match="warm"):
        Scaler.fit([[math.nan, 1]])


def test_a_sampled_scaler_depends_on_its_own_lane_only():
    _, stacked = sample_scalers(Market(2), [1, 2], "standard", 500)
    assert [stacked] == sample_scalers(Market(1), [2], "standard", 500)
    assert stacked.centre == pytest.approx((0, 100), abs=0.2)
    assert stacked.spread == pytest.approx((0.01, 1), rel=0.1)


def test_a_model_comes_back_as_it_was_saved(saved):
    model, rows = Model.load(saved), np.eye(3)
    assert model.card == card(3, 2)
    assert [actor.seed for actor in model.actors] == [4, 5]
    assert np.array_equal(
        model.actors[1].values(rows), random_actor(seed=5, members=2, priors=True).values(rows)
    )


def test_a_model_is_overwritten_only_when_asked(saved):
    other = Model(card(3, 2), [random_actor(seed=9)])
    with pytest.raises(ConfigError, match="already exists"):
        other.save(saved)
    assert len(Model.load(saved).actors) == 2
    other.save(saved, overwrite=True)
    assert len(Model.load(saved).actors) == 1
    assert list(saved.parent.iterdir()) == [saved]


def test_a_path_that_cannot_be_written_is_named(saved):
    with pytest.raises(ConfigError, match="Cannot write"):
        Model.load(saved).save(saved / "inside a file")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-5], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b"2021-01-01", b"2020-06-01"), "checksum"),
        (lambda data: pickle.dumps({"weights": [1]}), "not an fxsim model"),
        (lambda data: safetensors.numpy.save({"w": np.ones(2)}), "another program's"),
        (lambda data: safetensors.numpy.save({}, {"fxsim": json.dumps([1])}), "damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 2'), "version 2.*Upgrade"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(saved, spoil, message):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(DataError, match=rf"model\.safetensors .*{message}"):
        Model.load(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match="no model file"):
        Model.load(tmp_path / "absent")


def test_weights_that_do_not_fit_the_architecture_are_refused(saved):
    header, arrays = read_file(saved, "model", 1)
    write_file(saved, "model", 1, header, arrays | {"actor.0": arrays["actor.0"][1:]}, overwrite=True)
    with pytest.raises(DataError, match="needs 50 float32 weights"):
        Model.load(saved)


@pytest.mark.parametrize(
    "change",
    [{"action": "selector"}, {"outputs": ["action 0"]}, {"observation": ["input 1", "input 0", "input 2"]}],
)
def test_a_config_that_means_something_else_is_refused(saved, change):
    model = Model.load(saved)
    same = model.card.model_dump(include={"observation", "action", "outputs"})
    model.require(**same)
    with pytest.raises(ConfigError, match="was trained with"):
        model.require(**same | change)


WITHOUT_THE_EXTRA = """
import importlib, sys
sys.modules.update(torch=None, gymnasium=None, stable_baselines3=None)
from fxsim.engine.base.errors import FxsimError
from fxsim.strategies.learning.models.model import Model
print(Model.load(sys.argv[1]).actors[0].predict([[1, 2, 3]])[0])
for name in "dqn", "ppo", "sb3":
    try:
        importlib.import_module(f"fxsim.strategies.learning.{name}")
    except FxsimError as error:
        print(error)
"""


def test_without_the_extra_a_model_decides_and_training_says_what_to_install(saved):
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_EXTRA, saved], text=True)
    action, *messages = output.splitlines()
    assert int(action) == random_actor(seed=4).predict([[1, 2, 3]])[0]
    assert ['pip install ".[rl]"' in message for message in messages] == [True] * 3
