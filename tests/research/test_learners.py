import numpy as np
import pytest
from rigs.research import stocks, walk

import fxsim
from fxsim.engine.base.durations import to_datetime
from fxsim.training.learners import FitTask
from fxsim.training.trainer import fit

pytest.importorskip("torch")

LEARNER = {"use": "dqn", "action": "target_vol", "steps": 200, "warmup_steps": 50}
SETTINGS = {"train": "1y", "test": "1y", "seeds": 2, "resamples": 200, "workers": 1}


def book(**learner):
    return stocks(walk(1, 800), "buy_hold", policies=LEARNER | learner, costs=fxsim.Fee(bps=2))


def test_a_learner_is_trained_before_each_window_and_judged_on_its_seeds_average(monkeypatch):
    trained = {}

    def watched_fit(config, tasks, store):
        models = fit(config, tasks, store=store)
        trained.update(zip(tasks, models, strict=True))
        return models

    monkeypatch.setattr("fxsim.training.trainer.fit", watched_fit)
    found = fxsim.validate(book(), **SETTINGS)
    folds, days = found.folds, found.days
    assert found.result.returns["return"].to_list() == days["seed_0_return"].to_list()
    assert [(to_datetime(task.end).date(), task.seed) for task in trained] == [
        (end, seed) for end in folds["train_end"] for seed in (0, 1)
    ]
    assert (folds["train_end"] < folds["test_start"]).all()
    assert not any("In-sample" in note for note in found.assumptions)
    each = [days[f"seed_{seed}_return"].to_numpy() for seed in (0, 1)]
    assert days["book_return"].to_numpy() == pytest.approx(np.mean(each, axis=0))
    assert found.seeds["lowest"] < found.seeds["highest"]
    span = {"run.start": folds["train_end"][0], "run.end": folds["test_end"][0]}
    alone = fxsim.run(book(), next(iter(trained.values())) | span).days["book_return"].to_numpy()
    assert each[0][: len(alone) - 1].tolist() == alone[:-1].tolist()
    # On the last day the next window's model moves the capital, which changes the equity's rounding.
    assert each[0][len(alone) - 1] == pytest.approx(alone[-1], abs=1e-15)


def test_a_given_model_is_not_refitted_nor_tested_on_its_training_period():
    end = walk(1, 800).index[400]
    changes = fit(book(), [FitTask(0, end.value + 86_399 * 10**9, 0)])[0]
    found = fxsim.validate(book(), changes, **SETTINGS)
    assert (found.fitted, found.seeds) == (None, None)
    assert found.days["time"][0].date() > end.date()
    assert not any("In-sample" in note for note in found.assumptions)


def test_a_learner_takes_no_grid_and_is_no_baseline():
    with pytest.raises(fxsim.ConfigError, match="arm of a study"):
        fxsim.validate(book(), grid={"policies.0.gamma": [0.5, 0.9]})
    with pytest.raises(fxsim.ConfigError, match="fixed in advance"):
        fxsim.validate(book(), baseline=LEARNER)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"gamma": 99}, "gamma = 99"),
        ({"observation": ["retruns"]}, "cannot be observed"),
        ({"training_costs": [{"use": "fee", "bp": 1}]}, "no parameter 'bp'"),
        ({"continuous": True}, "needs discrete actions"),
        ({"action": "overlay", "sleeve": "nope"}, "not among its sleeves"),
    ],
)
def test_a_learners_arm_is_checked_before_the_first_arm_runs(tmp_path, slip, message):
    arms = [{"name": "first", "policies": []}, {"name": "second", "policies": [LEARNER | slip]}]
    with pytest.raises(fxsim.ConfigError, match=f"Arm 'second': .*{message}"):
        fxsim.study({"arms": arms}, config=book(), out=tmp_path / "out", workers=1)
    assert not (tmp_path / "out").exists()


def test_a_list_of_actions_is_not_trained_and_a_target_that_never_binds_is_named():
    found = fxsim.validate(book(actions=[5]), **SETTINGS)
    assert (found.fitted, found.seeds, found.uplift) == (None, None, 0)
    assert any("only scales down" in note for note in found.assumptions)


def test_actions_that_were_chosen_with_hindsight_do_not_pass():
    prices = walk(1, 800)
    rises = prices["open"].diff().shift(-2) > 0
    sleeve = fxsim.DqnSleeve(observation=[fxsim.latest()], actions=np.where(rises, 4, 2).tolist())
    found = fxsim.validate(
        stocks(prices, sleeve, costs=[], cash_rate=0), resamples=200, placebos=20, workers=1
    )
    assert (found.verdict, list(found.unstated)) == ("UNTESTED", ["model"])


def test_a_model_that_has_seen_all_the_data_leaves_nothing_to_test():
    with pytest.raises(fxsim.DataError, match=r"A model was trained until .* leaves nothing to test"):
        fxsim.validate(book(model=fxsim.train(book())), **SETTINGS)
