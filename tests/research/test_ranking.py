"""Ranking a sweep by any figure, under conditions."""

import json

import pytest
from click.testing import CliRunner
from rigs.research import project, stocks, trending

import fxsim
from fxsim.cli.main import main

CONFIG = stocks(trending(1), fxsim.SmaCross(2, 40), costs=[fxsim.Fee(bps=5)], benchmark="A")
SLOW = [4, 10, 40, 120]


def order(**settings):
    trials = fxsim.sweep(CONFIG, {"sleeves.0.slow": SLOW}, workers=1, **settings).trials
    return trials["sleeves.0.slow"].to_list()


@pytest.fixture(scope="module")
def summaries():
    return {slow: fxsim.run(CONFIG, {"sleeves.0.slow": slow}).summary for slow in SLOW}


@pytest.mark.parametrize(
    ("rank", "merit"),
    [
        ("trades.profit_factor", lambda summary: summary["trades"]["profit_factor"]),
        ("costs.fee", lambda summary: -summary["costs"]["fee"]),
        ("+costs.fee", lambda summary: summary["costs"]["fee"]),
        ("-beta", lambda summary: -summary["beta"]),
        ("sleeves.sma_cross.net_pnl", lambda summary: summary["net_pnl"]),
        (None, lambda summary: summary["net_pnl"] / summary["fills"]),
    ],
)
def test_trials_are_ranked_as_their_backtests_would_be(summaries, rank, merit):
    assert order(rank=rank or merit) == sorted(SLOW, key=lambda slow: -merit(summaries[slow]))


def test_the_best_meets_the_conditions_and_a_folder_can_be_ranked_again(summaries, tmp_path):
    least = summaries[4]["trades"]["count"]
    assert order(out=tmp_path)[0] != 4
    assert order(out=tmp_path, where=f"trades.count >= {least}")[0] == 4
    assert order(out=tmp_path, where=[lambda summary: summary["trades"]["count"] == least])[0] == 4
    assert fxsim.load(tmp_path).trials["eligible"].to_list() == [True, False, False, False]
    with pytest.raises(fxsim.DataError, match=f"No trial meets trades.count>{least}.* to {least}"):
        order(where=f"trades.count>{least}")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": "trades.profit"}, "Did you mean 'trades.profit_factor'"),
        ({"where": "trades.count"}, "is not a condition"),
        ({"rank": lambda summary: summary["trades"]}, "must return a number"),
    ],
)
def test_a_bad_ranking_is_refused(settings, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        order(**settings)


def test_the_command_takes_conditions(tmp_path):
    command = ["sweep", str(project(tmp_path)), "--grid", "sleeves.slow.size=0.9,0.1,0.5", "--workers", "1"]
    command += ["--rank", "costs.fee", "--where", "max_leverage>0.3"]
    assert json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["best"] == {
        "sleeves.slow.size": 0.5
    }
    assert "2 of 3 meet max_leverage>0.3" in CliRunner().invoke(main, command).stdout
