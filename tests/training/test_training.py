import json
import tomllib

import numpy as np
import pytest
from click.testing import CliRunner
from rigs.agents import QUICK, SHORT, one_stock, trending
from support import random_bars

import fxsim
from fxsim.cli.main import main
from fxsim.data_samples import SAMPLES
from fxsim.engine.base.durations import to_instant
from fxsim.training.learners import FitTask, learner_keys
from fxsim.training.trainer import fit

PRICES = random_bars(8, 300)
PPO = {"steps": 128, "rollout_steps": 64, "epochs": 1, "scaler_steps": 64}


def instant(row):
    """The end of that bar's date."""
    return to_instant(PRICES.index[row].to_pydatetime().replace(hour=23))


def learner(prices=PRICES, use="dqn", **values):
    settings = {**SHORT, "episode": 30, **(QUICK if use == "dqn" else PPO), **values}
    return one_stock(prices, "buy_hold", policies={"use": use, "action": "overlay", **settings})


def models(config, tasks, **options):
    return [changes["policies.0.model"] for changes in fit(config, tasks, **options)]


def same(one, other):
    ours, theirs = one.actor(), other.actor()
    return np.array_equal(ours.weights, theirs.weights) and ours.scaler == theirs.scaler


def test_the_learners_are_the_plugins_without_a_model():
    assert learner_keys(learner()) == ["policies.0"]
    assert learner_keys(one_stock(PRICES, fxsim.DqnSleeve())) == ["sleeves.0"]
    assert learner_keys(learner(model="m.safetensors")) == []
    assert learner_keys(learner(actions=[1])) == []
    assert learner_keys(one_stock(PRICES, "buy_hold", policies=fxsim.Agent())) == []
    assert learner_keys(one_stock(PRICES, "dqn", policies="ppo")) == ["sleeves.0", "policies.0"]


@pytest.mark.parametrize("use", ["dqn", "ppo"])
def test_nothing_after_a_tasks_end_reaches_its_model(use):
    tasks = [FitTask(instant(20), instant(150), 0), FitTask(instant(100), instant(299), 0)]
    altered = PRICES.copy()
    altered.iloc[151:] = 3 * random_bars(9, 149).to_numpy()
    before, after = (models(learner(each, use, reward="sharpe_change"), tasks) for each in (PRICES, altered))
    assert same(before[0], after[0]) and before[0].log == after[0].log
    assert not same(before[1], after[1])
    assert before[0].card.train_end.date() == PRICES.index[150].date()


def test_a_task_gives_the_same_model_alone_as_in_a_stack():
    tasks = [FitTask(instant(20), instant(row), seed) for row in (150, 250) for seed in (0, 1)]
    stacked = models(learner(), tasks)
    assert same(stacked[1], models(learner(), tasks[1:2])[0])
    assert not same(stacked[0], stacked[1])


def test_the_validation_slice_is_scored_and_not_trained_on():
    task, altered = FitTask(instant(50), instant(250), 0), PRICES.copy()
    altered.iloc[211:] = random_bars(9, 89, level=PRICES["close"].iloc[210]).to_numpy()
    before, after = (models(learner(each), [task])[0] for each in (PRICES, altered))
    assert [row.loss for row in before.log] == [row.loss for row in after.log]
    assert before.log[-1].validation != after.log[-1].validation
    assert before.kept[0]["validation"] == max(row.validation for row in before.log)

    env = fxsim.make_env(
        learner(episode=1000), {"run.start": PRICES.index[210].date(), "run.end": PRICES.index[250].date()}
    )
    observation, rewards = env.reset()[0], []
    for _ in range(40):
        observation, reward, *_ = env.step(before.actor().predict([observation])[0])
        rewards.append(reward)
    assert before.kept[0]["validation"] == pytest.approx(np.mean(rewards))


def test_a_store_returns_finished_models_unless_anything_changed(tmp_path, monkeypatch):
    tasks = [FitTask(instant(20), instant(150), seed) for seed in (0, 1)]
    first = models(learner(), tasks, store=tmp_path)
    monkeypatch.setattr("fxsim.strategies.learning.dqn.train_dqn", None)
    assert all(map(same, first, models(learner(), tasks, store=tmp_path)))
    for changed in (learner(gamma=0.1), learner(2 * PRICES), learner(reward=lambda outcome: outcome.drift)):
        with pytest.raises(TypeError, match="not callable"):
            models(changed, tasks, store=tmp_path)


def test_a_store_knows_another_agents_model_in_memory(tmp_path):
    sleeve = one_stock(PRICES, fxsim.DqnSleeve(**SHORT, **QUICK))
    first, second = (fxsim.train(sleeve, {"sleeves.0.seed": seed}) for seed in (0, 1))
    first.save(tmp_path / "first")
    for count, model in ((1, first), (1, fxsim.Model.load(tmp_path / "first")), (2, second)):
        config = learner().with_values({"sleeves": [{"use": "dqn", "model": model, **SHORT}]})
        models(config, [FitTask(instant(20), instant(150), 0)], store=tmp_path / "store")
        assert len(list((tmp_path / "store").iterdir())) == count


def test_only_a_model_is_overwritten_even_a_damaged_one(tmp_path):
    config, out = tmp_path / "book.toml", tmp_path / "model"
    config.write_text("mine")
    for path, message in ((config, "is not an fxsim model"), (config / "model", "is not a folder")):
        with pytest.raises(fxsim.ConfigError, match=message):
            fxsim.train(learner(), out=path, overwrite=True)
    assert config.read_text() == "mine"
    model = fxsim.train(learner(), out=out)
    out.write_bytes(out.read_bytes()[:500])
    model.save(out, overwrite=True)
    assert same(fxsim.Model.load(out), model)


def test_a_store_knows_a_reward_by_its_code_and_what_that_reads(tmp_path):
    def trained(scale):
        scope = {"scale": scale}
        exec("def reward(outcome): return sum(scale * each for each in outcome[:1])", scope)
        return models(
            learner(reward=scope["reward"]), [FitTask(instant(20), instant(150), 0)], store=tmp_path
        )[0]

    first, other, again = trained(1), trained(-1), trained(1)
    assert same(first, again) and not same(first, other)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("use", "values"), [("dqn", {"steps": 800, "checkpoint_every": 200}), ("ppo", {"steps": 320})]
)
def test_interrupted_training_resumes_to_the_same_file(tmp_path, use, values):
    config, heard = learner(use=use, **values), []

    def interrupt(event):
        if event.row.step > values["steps"] / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fxsim.train(config, out=tmp_path / "resumed", subscribe={fxsim.Training: interrupt})
    assert [path.suffix for path in tmp_path.rglob("*") if path.is_file()] == [".checkpoint"]
    model = fxsim.train(config, out=tmp_path / "resumed", subscribe={fxsim.events.Event: heard.append})
    fxsim.train(config, out=tmp_path / "straight")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "straight").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "straight"]
    assert [event.row for event in heard] == model.log == fxsim.Model.load(tmp_path / "resumed").log


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (one_stock(PRICES, "buy_hold"), "nothing to train"),
        (one_stock(PRICES, fxsim.AgentSleeve()), "is no learner"),
        (learner(PRICES[:40]), "needs at least 50"),
        (learner(gamma=2), "gamma = 2: Input should be less than or equal to 1"),
        (learner(hidden=[10**6, 10**6]), "hidden = 1000000: Input should be less than or equal to 1024"),
        (learner(replay_size=10**9), "replay_size = 1000000000: Input should be less"),
        (learner(replay_size=7), "greater than or equal to 8"),
        (learner(continuous=True), "DQN needs discrete actions"),
        (learner().with_values({"run.start": "2030-01-01"}), "no two decisions"),
    ],
)
def test_what_cannot_be_trained_is_explained(config, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.train(config)


def test_the_command_trains_and_a_backtest_uses_the_file(tmp_path):
    pytest.importorskip("torch")
    PRICES.to_csv(tmp_path / "A.csv")
    settings = "\n".join(f"{key} = {value}" for key, value in (SHORT | QUICK).items())
    config, out = tmp_path / "book.toml", tmp_path / "m.safetensors"
    config.write_text(
        f'[[data]]\npath = "A.csv"\nmarket = "us_equity"\n[[sleeves]]\nuse = "dqn"\nmodel = "{out.name}"\n{settings}'
    )

    def call(*words):
        return CliRunner().invoke(main, [words[0], str(config), *map(str, words[1:])])

    report = json.loads(call("train", "--out", out, "--end", "2024-09-30", "--seeds", 2, "--json").stdout)
    assert (report["train_end"][:10], [each["seed"] for each in report["seeds"]]) == ("2024-09-30", [0, 1])
    kept, refused = out.read_bytes(), call("train", "--out", out)
    assert (refused.exit_code, "--overwrite" in refused.output, out.read_bytes()) == (2, True, kept)
    assert "In-sample" in call("backtest").output
    later = call("backtest", "--start", "2024-10-01")
    assert later.exit_code == 0 and "In-sample" not in later.output
    assert "Validation reward" in call("train", "--out", out, "--overwrite").output


def test_a_dqn_sleeve_finds_a_planted_trend_out_of_sample():
    sleeve = fxsim.DqnSleeve(steps=4_000, train_every=4, learning_rate=2e-3, validate_every=1_000)
    config = one_stock(trending(0, 1_600), sleeve, costs=fxsim.Fee(bps=2))
    found = fxsim.validate(config, train="4y", test="1y", seeds=2, resamples=500, workers=1)
    assert found.verdict == "PASS" and found.summary["seeds"]["lowest"] > 3


def test_every_arm_of_the_sample_study_runs():
    tables = tomllib.loads((SAMPLES / "studies" / "learning.toml").read_text())
    tables["validate"] |= {"seeds": 1, "test": "9y", "resamples": 500}
    for arm in tables["arms"]:
        arm["config"] = SAMPLES / "studies" / arm.get("config", tables["config"])
        arm["policies"][0] |= {"dqn": QUICK, "ppo": PPO}.get(arm["policies"][0]["use"], {})
    summary = fxsim.study(tables, workers=1).summary
    assert [name for name, verdict in summary["verdicts"].items() if verdict == "UNTESTED"] == ["B-depth"]
    assert summary["stop"][0]["arms"] == ["C", "A", "D"]
    assert all(arm["folds"] >= 10 for arm in summary["arms"] if arm["name"] in ("B-carry", "B-vix"))
