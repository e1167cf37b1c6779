"""Sweeps, validations, studies and models. A figure that `plot` returns has passed plotly's validation."""

import shutil
from pathlib import Path

import pytest
from plotly.graph_objects import Figure
from rigs.pages import Page, command, trace
from support import near

import fxsim

FAST, SLOW, TARGET = "sleeves.trend.fast", "sleeves.trend.slow", "policies.target_vol.target"
LEARNER = 'policies=[{use="dqn",action="target_vol",steps=1200}]'


def checked(path):
    page = Page(Path(path))
    assert all(Figure(figure).data for figure in page.figures.values())
    return page


def test_a_heat_map_has_the_best_trial_of_each_pair_of_values(book):
    found = fxsim.sweep(book, {FAST: [10, 2, 5], SLOW: [20, 100], TARGET: [0.05, 0.1]}, workers=1, out="s")
    cells = found.plot().data[0]
    assert (cells.x, cells.y) == (("2", "5", "10"), ("20", "100"))
    best = found.trials.to_pandas().pivot_table("sharpe", SLOW, FAST, "max")
    assert [each for row in cells.z for each in row] == pytest.approx(best.to_numpy().ravel(), abs=1e-6)
    page = checked(fxsim.report("s"))
    assert {"heat_map_3", "trials", "equity", "monthly"} <= page.figures.keys()
    assert [float(row["sharpe"]) for row in page.exports["trials.csv"]] == found.trials["sharpe"].to_list()


def test_a_long_axis_with_failed_trials_is_grouped(book):
    found = fxsim.sweep(book, {SLOW: [-1, *range(10, 130)]}, rank="max_drawdown", workers=1)
    cells = found.plot().data[0]
    assert (cells.x[:2], len(cells.x)) == (("-1 to 11", "12 to 14"), 41)
    assert min(cells.z[0]) == pytest.approx(found.trials["max_drawdown"][0], abs=1e-6)
    assert "1 failed" in Page(fxsim.report(found)).text


def test_a_validation_leads_with_its_verdict_and_shows_all_its_evidence(book):
    found = fxsim.validate(book, grid={FAST: [2, 5, 10]}, workers=1, out="v")
    page = checked(fxsim.report("v"))
    assert found.verdict in page.text.strip().splitlines()[1]
    assert [row["result"] for row in page.exports["bar.csv"]].count("Missed") == len(found.failed)
    assert sum(found.plot("bootstrap").data[0].y) == 500
    assert list(found.plot("folds").data[0].y) == found.folds["uplift"].to_list()
    assert trace(found.plot(), "Baseline").y[-1] == near(found.days["baseline_equity"][-1])
    assert [int(row[FAST]) for row in page.exports["folds.csv"]] == found.folds[FAST].to_list()
    assert {"heat_map", "drawdown", "volatility", "sharpe", "monthly"} <= page.figures.keys()


def test_a_study_shows_each_arm_tested_or_not(book):
    arms = [{"name": "2020"}, {"name": "<b>fast</b>", "set": {FAST: 2}}, {"name": "thin", "min_folds": 50}]
    stop = {"arms": ["2020"], "conclusion": "Give up."}
    found = fxsim.study({"config": book, "arms": arms, "stop": stop}, workers=1, out="s")
    page = checked(fxsim.report("s"))
    assert {row["name"]: row["verdict"] for row in page.exports["arms.csv"]} == found.verdicts
    assert found.verdicts["thin"] == "UNTESTED" and "The stop rule" in page.text
    assert found.plot().data[0].y == ("2020", "&lt;b&gt;fast&lt;/b&gt;")
    shutil.rmtree("s")
    assert trace(found.plot("2020.equity"), "Book").y[-1] == near(
        page.figures["2020.equity"]["data"][1]["y"][-1]
    )


def test_a_model_has_its_learning_curves(book):
    pytest.importorskip("torch")
    assert (
        command("train", book, "--set", LEARNER, "--seeds", 2, "--out", "m.safetensors", "--report").exit_code
        == 0
    )
    page, log = checked("m.html"), fxsim.Model.load("m.safetensors").log
    for name in ("reward", "epsilon", "uncertainty"):
        assert page.figures[name]["data"][1]["y"] == [getattr(row, name) for row in log if row.seed == 1]
    assert page.exports["hashes.csv"][0]["name"] == "prices.csv"
    assert command("report", "m.safetensors", "--out", "again.html").output == "again.html\n"


def test_many_learners_become_a_median_and_a_range():
    from fxsim.reporting.training import learning_charts
    from fxsim.strategies.learning.models.model import TrainingRow

    logs = [[TrainingRow(0, 0, step, reward * step, 0.5) for step in (1, 2)] for reward in (1.0, 2.0, 9.0)]
    reward, win_rate = learning_charts(logs)
    assert [each.y for each in Figure(reward.figure).data] == [(1, 2), (9, 18), (2, 4)]
    assert win_rate.name == "win_rate"


def test_a_sweep_warns_where_its_choice_is_overfitted(book):
    found = fxsim.sweep(book, {FAST: [2, 5]}, workers=1)
    for probability, warns in ((0.9, True), (0.1, False), (None, False)):
        found.summary["overfitting_probability"] = probability
        assert ("Do not trust" in Page(fxsim.report(found, overwrite=True)).text) == warns


def test_a_sweeps_page_follows_its_ranking_and_its_conditions(book):
    fills = fxsim.sweep(book, {FAST: [2, 5]}, workers=1).trials["fills"]
    found = fxsim.sweep(book, {FAST: [2, 5]}, rank="-sharpe", where=f"fills < {fills.max()}", workers=1)
    cells, page = found.plot("heat_map").data[0], Page(fxsim.report(found))
    assert cells.reversescale and list(cells.z[0]).count(None) == 1
    assert "Best by lowest sharpe, among the 1 trial with fills" in page.text
    assert [row["eligible"].lower() for row in page.exports["trials.csv"]] == ["true", "false"]


def test_a_study_shows_its_arms_own_dates_and_each_arms_page_speaks_of_the_study(book):
    found = fxsim.study({"config": book, "arms": [{"name": "a"}, {"name": "b"}]}, out="study", workers=1)
    page, folds = Page(fxsim.report(found)), found.validations["a"].folds
    span = f"{folds['test_start'][0]} to {folds['test_end'][-1]}"
    assert page.text.count(span) == 3  # in the heading, and for each arm
    assert "one of a study's 2 arms" in Page(fxsim.report("study/work/01-a")).text


def test_grid_keys_that_end_alike_are_shown_whole(book):
    grid = {"sleeves.0.allocation": [0.2, 0.3], "sleeves.1.allocation": [0.4, 0.5]}
    text = Page(fxsim.report(fxsim.validate(book, grid=grid, workers=1))).text
    assert "Sharpe by sleeves.0.allocation and sleeves.1.allocation" in text
    assert all(text.count(key) >= 3 for key in grid)  # the folds, the heat map and the trials


def test_the_sleeves_add_up_to_the_book_with_the_interest_on_unallocated_cash(book):
    printed = command("backtest", book, "--set", "account.cash_rate=0.04", "--out", "run", "--report").stdout
    rows = Page(book.parent / "run" / "report.html").exports["sleeves.csv"]
    assert rows[-1]["sleeve"] == "(unallocated cash)" and rows[-1]["sleeve"] in printed
    assert sum(float(row["net_pnl"]) for row in rows) == pytest.approx(fxsim.load("run").summary["net_pnl"])
    assert "unallocated" not in command("backtest", book).stdout
