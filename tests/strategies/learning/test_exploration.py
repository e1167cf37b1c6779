import math

import numpy as np
import pytest
from pydantic import ValidationError

from fxsim.engine.base.errors import ConfigError
from fxsim.strategies.learning.settings import DqnSettings, ExplorationSettings
from fxsim.strategies.learning.trainers.epsilon import REGIMES, AdaptiveEpsilon
from fxsim.strategies.learning.trainers.explorer import Explorer
from fxsim.strategies.learning.trainers.rng import make_streams
from fxsim.strategies.learning.trainers.uncertainty import EnsembleUncertainty

FIVE_MEMBERS = np.array([[[10.0, 0, 0], [0, 10, 0], [0, 0, 10], [5, 5, 0], [0, 5, 5]]])


def rate_after(returns, **settings):
    rate = AdaptiveEpsilon(ExplorationSettings(**{"adapt": "volatility", "mode": "absolute"} | settings))
    for value in returns:
        rate.update(np.array([value], float))
    return rate


def swings(volatility, count=20):
    return [volatility, -volatility] * (count // 2)


def measured(q, betas=(0.4, 0.4, 0.2)):
    uncertainty = EnsembleUncertainty(len(q), q.shape[2], betas)
    uncertainty.update(q)
    return uncertainty


@pytest.mark.parametrize(
    ("base", "returns", "epsilon", "regime"),
    [
        (0.3, swings(0.005), 0.15, "low"),
        (0.3, swings(0.03), 0.375, "medium"),
        (0.3, swings(0.08), 0.6, "high"),
        (0.08, swings(0.001), 0.05, "low"),
        (0.6, swings(0.2), 0.95, "high"),
        (0.3, swings(0.2, 10), 0.2625, "medium"),
        (0.3, [], 0.2625, "medium"),
    ],
)
def test_absolute_epsilon(base, returns, epsilon, regime):
    rate = rate_after(returns, epsilon=base)
    assert rate.epsilon[0] == pytest.approx(epsilon, abs=1e-12)
    assert REGIMES[rate.regime[0]] == regime


def test_volatility_is_the_population_deviation_of_the_last_twenty_returns():
    assert rate_after([0.5] * 7 + [0.01, 0.02] * 10).volatility[0] == pytest.approx(0.005, abs=1e-15)
    assert rate_after([0.5] * 19).volatility[0] == 0.02


def test_a_missing_return_is_skipped():
    assert rate_after([*swings(0.03), math.nan]).epsilon[0] == pytest.approx(0.375)


@pytest.mark.parametrize("returns", [[], swings(0.2, 10), swings(1e-4, 300), swings(0.2, 300), [0.0] * 50])
def test_relative_epsilon_is_the_base_when_cold_or_at_ordinary_volatility(returns):
    assert rate_after(returns, mode="relative").epsilon[0] == pytest.approx(0.3, abs=1e-12)


def test_relative_epsilon_feeds_the_formula_volatility_over_its_level():
    returns = np.random.default_rng(0).normal(size=200) * np.repeat([0.004, 0.006], [170, 30])
    deviations = np.lib.stride_tricks.sliding_window_view(returns, 20).std(axis=1)
    fed = 0.07 / 3 * deviations[-1] / deviations.mean()
    expected = 0.3 * np.interp(fed, [0.01, 0.05], [0.5, 2.0])
    assert 0.33 < expected < 0.6
    assert rate_after(returns, mode="relative").epsilon[0] == pytest.approx(expected)
    assert rate_after(returns).epsilon[0] == pytest.approx(0.15)  # absolute mode reads daily FX as low


def test_the_level_forgets():
    rate = rate_after(swings(0.001, 100) + swings(0.01, 400), mode="relative", level_window=20)
    assert rate.epsilon[0] == pytest.approx(0.3, abs=1e-6)


def test_regime_entropy_and_the_blend():
    # Windows of two: low, low, medium, low, high, low. Out of low there is one transition of each kind.
    returns = [0, 0, 0, 0.06, 0.06, 0.26, 0.26]
    rate = rate_after(returns, volatility_window=2, adapt="blend")
    assert rate.entropy[0] == pytest.approx(1.0)
    assert rate.epsilon[0] == pytest.approx(0.5 * 0.3 * 1.5 + 0.5 * 0.15)

    rate = rate_after(returns[:5], volatility_window=2, adapt="blend", entropy_weight=1)
    assert rate.epsilon[0] == pytest.approx(0.3 * (0.5 + math.log(2) / math.log(3)))


def test_a_regime_that_never_changes_has_no_entropy():
    rate = rate_after(swings(0.03, 60), adapt="blend")
    assert rate.entropy[0] == 0
    assert rate.epsilon[0] == pytest.approx(0.5 * 0.3 * 0.5 + 0.5 * 0.375)


def test_the_blend_is_clamped_and_a_fixed_rate_is_not():
    assert rate_after(swings(0.001), adapt="blend", epsilon=0.02).epsilon[0] == 0.05
    assert rate_after(swings(0.2), adapt="none", epsilon=0.02).epsilon[0] == 0.02


def test_each_learner_follows_its_own_returns():
    rate = AdaptiveEpsilon(ExplorationSettings(adapt="volatility", mode="absolute"), 3)
    for returns in np.transpose([swings(0.005), swings(0.03), swings(0.08)]):
        rate.update(returns.copy())
    assert rate.epsilon == pytest.approx([0.15, 0.375, 0.6])
    with pytest.raises(ValueError, match="one return a learner"):
        rate.update(np.zeros(2))


def test_five_members_score_2_67():
    uncertainty = measured(FIVE_MEMBERS)
    row = uncertainty.recent()[0, 0]
    assert uncertainty.variances[0] == pytest.approx([16, 14, 16])
    assert uncertainty.votes[0].tolist() == [2, 2, 1]
    assert (row["majority"], row["disagreement"]) == (0, 0.6)
    assert row["variance"] == pytest.approx(46 / 3)
    assert row["entropy"] == pytest.approx(1.521928)
    assert row["score"] == pytest.approx(2.67, abs=0.005)


def test_the_bonus_of_each_action():
    deviations = np.sqrt([16, 14, 16])
    from_votes = 0.4 * 3 * 0.6 + 0.2 * 2 * 1.521928 / math.log2(3)
    expected = 0.4 * deviations + from_votes * deviations / deviations.sum()
    assert measured(FIVE_MEMBERS).bonus[0] == pytest.approx(expected)


def test_deviations_count_up_to_five():
    uncertainty = measured(FIVE_MEMBERS * 100, betas=(1, 0, 0))
    assert uncertainty.recent()["score"] == 5
    assert uncertainty.bonus[0].tolist() == [5, 5, 5]


@pytest.mark.parametrize("values", [[0.1, 0.7, 0.7], [0.3]])
def test_members_who_agree_give_no_bonus(values):
    uncertainty = measured(np.array([[values] * 3]))
    assert not uncertainty.bonus.any()
    assert uncertainty.recent()["score"] == 0


def test_the_history_is_bounded():
    uncertainty = EnsembleUncertainty(1, 3, (0.4, 0.4, 0.2), history=3)
    for scale in range(1, 6):
        uncertainty.update(FIVE_MEMBERS * scale)
    assert uncertainty.recent()["variance"][:, 0] == pytest.approx(46 / 3 * np.array([9, 16, 25]))
    assert uncertainty.recent(1)["variance"][:, 0] == pytest.approx([46 / 3 * 25])


def actions_for(q, step=0, **settings):
    settings = ExplorationSettings(**{"adapt": "none", "epsilon": 0, "warmup_steps": 0} | settings)
    return Explorer(settings, len(q), q.shape[2], history=1).act(q, step, make_streams(range(len(q))))


def test_the_bonus_changes_actions():
    doubtful = np.array([[[1.0, 0], [1.0, 1.8]]])  # the second action is a little worse, and far less sure
    assert (actions_for(doubtful)[0], actions_for(doubtful, bonus=True)[0]) == (0, 1)

    q = np.random.default_rng(0).normal(size=(2_000, 5, 3))
    assert np.array_equal(actions_for(q), q.mean(axis=1).argmax(axis=1))
    assert 0.1 < np.mean(actions_for(q, profile="aggressive") != actions_for(q)) < 0.5


def test_ties_take_the_lowest_action():
    assert actions_for(np.array([[[0.0, 2, 2]] * 3]), bonus=True)[0] == 1


def test_actions_are_random_in_the_warm_up_and_then_at_the_rate_epsilon():
    q = np.tile([[0.0, 1, 0, 0]], (4_000, 1, 1))
    warm, later = (actions_for(q, step, warmup_steps=10, epsilon=0.2) for step in (9, 10))
    assert np.bincount(warm) / 4_000 == pytest.approx([0.25] * 4, abs=0.03)
    assert np.bincount(later) / 4_000 == pytest.approx([0.05, 0.85, 0.05, 0.05], abs=0.02)


@pytest.mark.parametrize(("source", "epsilon"), [({}, 0.6), ({"volatility_of": "portfolio"}, 0.15)])
def test_a_flat_portfolio_does_not_silence_exploration_by_default(source, epsilon):
    explorer = Explorer(ExplorationSettings(adapt="volatility", mode="absolute", **source), 1, 2)
    for value in swings(0.08):
        explorer.observe({"market_return": np.array([value]), "portfolio_return": np.zeros(1)})
    assert explorer.rate.epsilon[0] == pytest.approx(epsilon)


def test_epsilon_is_fixed_unless_a_key_that_adapts_it_is_given():
    given = ({"epsilon": 0.1}, {"mode": "absolute"}, {"mode": "absolute", "adapt": "none"})
    assert [DqnSettings(**each).adapt for each in given] == ["none", "blend", "none"]


def test_adapting_without_returns_is_refused():
    with pytest.raises(ConfigError, match="market_return"):
        Explorer(ExplorationSettings(adapt="blend"), 1, 2).observe({})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (False, 3, (0.4, 0.4, 0.2))),
        ({"profile": "conservative"}, (False, 3, (0.4, 0.4, 0.2))),
        ({"profile": "aggressive"}, (True, 5, (0.5, 0.3, 0.2))),
        ({"profile": "aggressive", "members": 7}, (True, 7, (0.5, 0.3, 0.2))),
    ],
)
def test_profiles(given, expected):
    settings = DqnSettings(**given)
    assert (settings.bonus, settings.members, settings.betas) == expected


@pytest.mark.parametrize(
    "given", [{"low_volatility": 0.06}, {"min_epsilon": 0.96}, {"steps": 1_000}, {"device": "gpu"}]
)
def test_impossible_settings_are_refused_by_name(given):
    with pytest.raises(ValidationError, match=next(iter(given))):
        DqnSettings(**given)
