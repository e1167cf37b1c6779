"""Configs with several learners."""

import json

import numpy as np
import pytest
from rigs.agents import QUICK, SHORT
from support import random_bars

import fxsim

pytest.importorskip("torch")

PRICES = {name: random_bars(seed, 300) for seed, name in enumerate("AB")}
LEARNER = {"use": "dqn", "episode": 30, **SHORT, **QUICK}
SLEEVES = [
    LEARNER | {"symbols": ["A"], "allocation": 0.75},
    LEARNER | {"symbols": ["B"], "allocation": 0.25, "seed": 7},
]
POLICIES = [LEARNER | {"action": "weights"}, LEARNER | {"action": "overlay"}]


def book(sleeves=SLEEVES, policies=POLICIES, prices=PRICES, **settings):
    return fxsim.configure(prices, sleeves, policies=policies, market="us_equity", **settings)


def weights(model, seed=None):
    return model.actor(seed).weights.tolist()


def test_sleeves_train_apart_and_each_policy_over_what_comes_before_it():
    rows = []
    found = fxsim.train(book(), seeds=2, subscribe={fxsim.Training: lambda event: rows.append(event.row)})
    assert list(found) == ["sleeves.0.model", "sleeves.1.model", "policies.0.model", "policies.1.model"]
    assert list({row.learner: row.seed for row in rows}.values()) == [0, 1, 7, 8, 0, 1, 0, 1]

    alone = fxsim.train(book([SLEEVES[1] | {"allocation": None, "seed": 8}], [], cash=250_000))
    assert weights(alone) == weights(found["sleeves.1.model"], 8)

    changes = {"sleeves.0.seed": 1, "sleeves.1.seed": 8}
    changes |= {key: found[key] for key in ("sleeves.0.model", "sleeves.1.model")}
    for k in (0, 1):
        changes[f"policies.{k}.seed"] = 1
        changes[f"policies.{k}.model"] = by_hand = fxsim.train(book(policies=POLICIES[: k + 1]), changes)
        assert weights(by_hand) == weights(found[f"policies.{k}.model"], 1)
    assert fxsim.run(book(), found).summary["fills"] > 0


def test_a_validation_trains_them_all_on_each_window_and_sees_no_later_data():
    altered = {name: frame.copy() for name, frame in PRICES.items()}
    altered["B"].iloc[230:] = random_bars(9, 70, level=PRICES["B"]["close"].iloc[229]).to_numpy()
    settings = {"train": "5mo", "test": "4mo", "seeds": 1, "resamples": 200, "workers": 1}
    before, after = (
        fxsim.validate(book(policies=POLICIES[:1], prices=each), **settings) for each in (PRICES, altered)
    )
    assert before.fitted == "learner" and len(before.folds) > 1
    assert before.baseline["description"].startswith(
        "equal weights in the instruments of dqn, the instruments of dqn_2"
    )
    assert not any("In-sample" in note for note in before.assumptions)
    ours, theirs = (each.days["book_return"].to_numpy() for each in (before, after))
    assert np.array_equal(ours[:-70], theirs[:-70]) and not np.array_equal(ours[-70:], theirs[-70:])


def test_a_mistake_in_the_last_learner_is_found_before_any_training():
    config, rows = book(policies=[LEARNER | {"observation": ["retruns"]}]), []
    with pytest.raises(fxsim.ConfigError, match="cannot be observed"):
        fxsim.train(config, subscribe={fxsim.Training: rows.append})
    assert not rows


def test_the_command_writes_a_file_for_each(tmp_path, fxsim_command):
    config, out = tmp_path / "book.toml", tmp_path / "models"
    PRICES["A"].to_csv(tmp_path / "A.csv")
    keys = "".join(f"{key} = {value!r}\n" for key, value in LEARNER.items())
    tables = [
        f'[[{kind}]]\nmodel = "models/{kind}.0.safetensors"\n{keys}' for kind in ("sleeves", "policies")
    ]
    config.write_text('[[data]]\npath = "A.csv"\nmarket = "us_equity"\n' + "".join(tables))
    assert "Name a folder" in fxsim_command("train", config, "--out", tmp_path / "m.safetensors").output
    assert "shows one model" in fxsim_command("train", config, "--out", out, "--report").output
    printed = json.loads(fxsim_command("train", config, "--out", out, "--json").stdout)
    assert {key: each["action"] for key, each in printed.items()} == {
        "sleeves.0": "exposure",
        "policies.0": "target_vol",
    }
    assert sorted(path.name for path in out.iterdir()) == ["policies.0.safetensors", "sleeves.0.safetensors"]
    assert "In-sample" in fxsim_command("backtest", config).output
    assert "--overwrite" in fxsim_command("train", config, "--out", out).output
