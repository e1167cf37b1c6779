import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from rigs.agents import SHORT, episode, gapless, one_stock, two_sleeves
from support import bars, random_bars, rows

import fxsim

POLICY_ACTIONS = ["target_vol", "overlay", "selector", "weights", "delta_weights"]
SOLD, FLAT, HALF, LONG = 0, 2, 3, 4


def environment(action, continuous=False, settings=None, **values):
    values = {**SHORT, "continuous": continuous, "episode": 40, **values}
    if action in POLICY_ACTIONS:
        return fxsim.make_env(two_sleeves(**settings or {}), action=action, **values)
    sleeve = fxsim.AgentSleeve(
        **({"limit_orders": True, "limit_bps": 20} if action == "passive" else {}), **values
    )
    return fxsim.make_env(one_stock(random_bars(3, 200), sleeve, costs=fxsim.Fee(bps=5), **settings or {}))


def by_hand(closes, settings=None, **values):
    """Exposure to one stock, observing only its own action, from the first bar to the last."""
    sleeve = fxsim.AgentSleeve(**{"observation": ["action"], "episode": "whole", **values})
    return fxsim.make_env(one_stock(gapless(closes), sleeve, cash=1000, **settings or {}))


def assert_replays(env, seeds=(0, 1, 2)):
    for seed in seeds:
        infos = episode(env, seed=seed)[2]
        result = fxsim.run(env.replay())
        assert result.summary["fills"] > 0
        assert result.summary["final_equity"] == infos["equity"].iloc[-1]


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("action", [*POLICY_ACTIONS, "exposure", "passive"])
def test_each_action_space_passes_the_checker_and_replays_in_a_backtest(action, continuous):
    env = environment(action, continuous)
    check_env(env, skip_render_check=True)
    assert_replays(env)


def test_a_replay_has_the_episodes_equity_at_every_step():
    env = environment("weights")
    infos = episode(env)[2]
    equity = fxsim.run(env.replay()).equity
    by_time = dict(zip(equity["time"].dt.epoch("ns"), equity["equity"], strict=True))
    assert [by_time[time] for time in infos["time"]] == pytest.approx(infos["equity"].tolist(), rel=1e-14)


@pytest.mark.parametrize(
    ("action", "settings", "values"),
    [
        ("target_vol", {"fill": "same_close"}, {}),
        ("exposure", {"fill": "same_close"}, {}),
        ("weights", {"cash_rate": 0.04}, {"every": "week", "episode": 10, "band": 0.05}),
        ("overlay", {}, {"every": "bar"}),
        ("overlay", {"policies": fxsim.TargetVol(0.05, 5)}, {}),
        ("selector", {"costs": fxsim.PerSwitch()}, {"hold_period": 3}),
    ],
)
def test_replays_hold_under_other_rules(action, settings, values):
    assert_replays(environment(action, settings=settings, **values))


def test_a_replay_holds_when_the_day_ends_after_its_last_bar():
    prices = random_bars(4, 24 * 40, freq="h").between_time("08:00", "15:00")
    config = fxsim.configure({"BTCUSD": prices}, "buy_hold", market="crypto", costs=fxsim.Fee(bps=5))
    assert_replays(fxsim.make_env(config, action="overlay", episode=10, **SHORT))


@pytest.mark.parametrize("action", ["exposure", "overlay"])
def test_a_long_duration_window_that_outgrows_its_ring_replays(action):
    assert_replays(environment(action, observation=[fxsim.zscore("100d")]))


@pytest.mark.parametrize("action", ["exposure", "weights"])
def test_features_too_large_to_cache_give_the_same_episodes(action, monkeypatch):
    seen = ["returns", fxsim.latest().on("1w"), fxsim.trailing(2), "action"]
    taped = episode(environment(action, observation=seen))
    monkeypatch.setattr("fxsim.engine.running.feature_cache.CACHE_BYTES", 0)
    live = episode(environment(action, observation=seen))
    assert np.array_equal(taped[0], live[0]) and taped[2].equals(live[2])


def test_a_sleeves_features_are_worked_out_once_and_follow_a_split():
    calls = []

    class previous(fxsim.Feature):
        keeps_units = True
        seen: list[float] = []  # noqa: RUF012

        def update(self, bar, i):
            calls.append(bar.time)
            self.seen.append(bar.value[i])
            return self.seen[-2:][0]

        def rescale(self, i, factor):
            self.seen[-1] *= factor

    splits = {"splits": rows(["2024-01-10"], symbol=["A"], value=[4.0])}
    settings = {"series": splits, "instruments": {"A": {"splits": "splits"}}}
    env = by_hand([80, 84, 22, 23], settings, observation=[previous(), fxsim.sma(2)])
    for _ in range(2):
        assert episode(env)[0].tolist() == [[80, 82], [21, 21.5], [22, 22.5]]
    assert len(calls) == 4


def test_the_log_return_is_net_of_costs_and_in_per_cent():
    env = by_hand([100, 110, 99], {"costs": fxsim.Fee(bps=100)})
    _, rewards, infos = episode(env, [HALF, FLAT])
    # 5 units cost 5 in fees and gain 50; selling them for 550 costs 5.5.
    assert infos["equity"].tolist() == pytest.approx([1000, 1045, 1039.5])
    assert rewards == pytest.approx(100 * np.log([1.045, 1039.5 / 1045]))
    assert infos["market_return"][1:].tolist() == pytest.approx([0.1, -0.1])


def test_holding_cash_earns_no_reward_whatever_its_interest():
    _, rewards, infos = episode(by_hand([100, 110, 99], {"cash_rate": 0.5}), [FLAT, FLAT])
    assert infos["equity"].iloc[-1] > 1002
    assert rewards == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("penalty", "amounts"),
    [
        ("drawdown_penalty", [0.05, 0.05]),  # 20% down, past a limit of 15%
        ("change_penalty", [1, 1]),
        ("turnover_penalty", [1, 1]),
    ],
)
def test_penalties(penalty, amounts):
    plain, fined = (episode(by_hand([100, 80, 88], **each), [LONG, FLAT])[1] for each in ({}, {penalty: 3}))
    assert plain - fined == pytest.approx(3 * np.array(amounts))


def test_drift_is_the_distance_from_equal_weight():
    wishes = [[1, -1], [0, 0], [0.5, -0.5]]
    plain, fined = (episode(environment("weights", True, drift_penalty=each), wishes)[1] for each in (0, 2))
    assert plain - fined == pytest.approx([2, 0, 1])


@pytest.mark.parametrize("reward", ["sharpe_level", "sharpe_change"])
def test_sharpe_rewards_start_from_the_markets_window(reward):
    prices = random_bars(5, 60)
    sleeve = fxsim.AgentSleeve(**SHORT, reward=reward, reward_window=10, episode="whole")
    _, rewards, infos = episode(fxsim.make_env(one_stock(prices, sleeve, start=prices.index[20].date())))
    returns = pd.Series([*prices["close"].pct_change()[11:21], *infos["portfolio_return"][1:]])
    level = (returns.rolling(10).mean() / returns.rolling(10).std()).dropna() * 252**0.5
    assert rewards == pytest.approx((level if reward == "sharpe_level" else level.diff())[1:].tolist())


@pytest.mark.parametrize(("every", "steps_a_year"), [("bar", 8 * 365), ("day", 365), ("week", 52)])
def test_a_sharpe_reward_is_annualised_by_its_own_steps(every, steps_a_year):
    prices = random_bars(4, 24 * 100, freq="h").between_time("08:00", "15:00")
    config = fxsim.configure({"BTCUSD": prices}, "buy_hold", market="crypto")
    values = {"every": every, "reward": "sharpe_level", "reward_window": 5, **SHORT}
    _, rewards, infos = episode(fxsim.make_env(config, action="overlay", episode=8, **values))
    returns = infos["portfolio_return"][-5:]
    assert rewards[-1] == pytest.approx(returns.mean() / returns.std() * steps_a_year**0.5)


@pytest.mark.parametrize("allocation", [None, 0])
def test_a_sleeve_learns_without_the_policies_that_read_its_record(allocation):
    prices, sleeve = random_bars(3, 200), fxsim.AgentSleeve(**SHORT, episode=40)
    alone = fxsim.make_env(one_stock(prices, sleeve))
    config = one_stock(prices, sleeve, policies=[fxsim.EqualWeight(), fxsim.TargetVol(0.01, 5)])
    env = fxsim.make_env(config, allocation=allocation)
    assert episode(env)[1].tolist() == episode(alone)[1].tolist()
    assert_replays(env)


def test_a_limit_without_limit_orders_is_refused():
    with pytest.raises(fxsim.ConfigError, match="no effect without limit_orders"):
        by_hand([100, 110], limit_bps=5)


def test_a_reward_may_be_a_function_or_a_method():
    class Thrifty(fxsim.AgentSleeve):
        def reward(self, outcome):
            return -self.window * outcome.turnover

    env = by_hand([100, 110, 99], reward=lambda outcome: outcome.portfolio_return - outcome.change)
    assert episode(env, [HALF, FLAT])[1] == pytest.approx([0.05 - 0.5, -0.5])
    env = fxsim.make_env(one_stock(gapless([100, 110, 99]), Thrifty(observation=["action"], window=7)))
    assert episode(env, [HALF])[1] == pytest.approx([-3.5])


def test_a_reward_that_is_not_finite_is_refused():
    with pytest.raises(fxsim.PluginError, match="reward function gave nan"):
        episode(by_hand([100, 110], reward=lambda outcome: np.nan))


def test_observations_are_the_features_as_of_each_decision():
    class Own(fxsim.AgentSleeve):
        def features(self):
            return {"mean": fxsim.sma(3)}

    prices = random_bars(6, 30)
    close, gains = prices["close"], prices["close"].pct_change()
    seen = ["returns", "volatility", "mood", fxsim.trailing(2), "action", "drawdown"]
    sleeve = Own(**SHORT, observation=seen, episode="whole")
    mood = rows(prices.index.tz_localize("UTC"), value=np.arange(30.0))
    env = fxsim.make_env(
        one_stock(prices, sleeve, series={"mood": mood.assign(time=mood["time"] + pd.Timedelta("1h"))})
    )
    observations, _, infos = episode(env, [LONG] * 30)
    expected = {
        "return_2[A]": gains.fillna(0).ewm(halflife=2, adjust=False).mean(),
        "return_4[A]": gains.fillna(0).ewm(halflife=4, adjust=False).mean(),
        "volatility_5[A]": gains.rolling(5).std(),
        "mood": np.arange(30),
        "trailing(window=2).1[A]": close.shift(),
        "trailing(window=2).0[A]": close,
        "mean[A]": close.rolling(3).mean(),
        "action.exposure": np.arange(30) > 5,
        "drawdown": [0] * 5 + list(1 - infos["equity"] / infos["equity"].cummax()),
    }
    assert env.observation_names == list(expected)
    assert observations == pytest.approx(np.column_stack([np.array(each) for each in expected.values()])[5:])


def test_an_episode_is_truncated_at_its_length_and_terminated_by_ruin():
    infos = episode(environment("exposure", episode=7))[2]
    assert (len(infos), *infos.iloc[-1][["terminated", "truncated"]]) == (8, False, True)
    env = by_hand([100, 100, 250, 250, 250])
    _, rewards, infos = episode(env, [FLAT, SOLD, SOLD, SOLD])
    assert (len(rewards), *infos.iloc[-1][["terminated", "truncated"]]) == (2, True, False)
    assert rewards[-1] == pytest.approx(100 * np.log(0.01))
    with pytest.raises(fxsim.ConfigError, match="reset"):
        env.step(FLAT)
    assert episode(env, [FLAT] * 4)[2]["equity"].tolist() == [1000] * 5


def test_a_drawdown_limit_terminates():
    infos = episode(by_hand([100, 70, 70, 70, 70], {"max_drawdown": 0.2}), [LONG] * 4)[2]
    assert infos["terminated"].iloc[-1] is True and len(infos) == 3


def test_episodes_stay_between_the_configs_start_and_end():
    env = environment("weights", settings={"start": "2024-03-01", "end": "2024-04-30"}, episode=55)
    times = pd.to_datetime(np.concatenate([episode(env, seed=seed)[2]["time"] for seed in range(30)]))
    assert (str(times.min()), str(times.max())) == ("2024-03-02 00:00:00", "2024-05-01 00:00:00")


def test_a_plain_sleeve_forgets_its_last_episode():
    class Hoarder(fxsim.Sleeve):
        def arrays(self, n):
            self.notebook = SimpleNamespace(closes=[])
            return {}

        def on_bar(self, bar):
            self.notebook.closes.append(bar.close[0])
            bar.target[0] = bar.close[0] / np.mean(self.notebook.closes) / 2

    env = fxsim.make_env(one_stock(random_bars(7, 120), Hoarder()), action="overlay", episode=60, **SHORT)
    assert_replays(env, range(5))


def test_a_plugins_failure_in_an_episode_names_it():
    class Fragile(fxsim.Cost):
        def charge(self, trade, i):
            raise KeyError("tariff")

    with pytest.raises(fxsim.PluginError, match=r"Cost 'fragile' failed at 2024-01-09.*tariff"):
        episode(by_hand([100, 110, 99], {"costs": Fragile()}), [LONG])


def test_training_costs_replace_the_configs():
    def equity(**values):
        env = by_hand([100, 100], {"costs": fxsim.Fee(bps=100)}, **values)
        return episode(env, [HALF])[2]["equity"].iloc[-1]

    assert (equity(), equity(training_costs=[])) == (995, 1000)
    assert equity(training_costs=[{"use": "fee", "bps": 20}]) == 999


@pytest.mark.parametrize(
    ("continuous", "action"),
    [(False, 5), (False, -1), (False, 1.5), (False, [1, 2]), (True, [np.nan]), (True, "a")],
)
def test_a_bad_action_is_refused_and_changes_nothing(continuous, action):
    env = by_hand([100, 110, 99], continuous=continuous)
    env.reset()
    with pytest.raises(fxsim.ConfigError, match="An action is"):
        env.step(action)
    assert env.step([1.0] if continuous else LONG)[4]["equity"] == pytest.approx(1100)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"observation": ["retruns"]}, "'retruns' cannot be observed. Did you mean 'returns'"),
        ({"observation": []}, "observation is empty"),
        ({"window": 5000}, "before the observation is warm: volatility_5000"),
        ({"action": "exposure"}, "is a sleeve's"),
        ({"action": "overlay", "sleeve": "bond"}, "'bond' is not among its sleeves"),
        ({"observation": ["carry_basis"]}, "needs the symbols"),
        ({"low": 0.4}, "must be below high"),
        ({"low": 5, "high": 15}, "15% is 0.15"),
        ({"sleeve": "coin"}, "sleeve = .* has no effect on the action 'target_vol'"),
        ({"cash": True}, "use the action 'weights' or 'delta_weights'"),
        ({"action": "weights", "max_offset": 0.1}, "max_offset = 0.1 has no effect"),
        ({"action": "selector", "levels": 3}, "levels = 3 has no effect"),
    ],
)
def test_mistakes_are_explained(values, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.make_env(two_sleeves(), **values)


def test_what_the_warm_up_earned_shows_in_neither_position_nor_drawdown():
    settings = {"cash_rate": 0.2, "start": "2026-01-05"}
    env = by_hand([100] * 600, settings, observation=["action", "drawdown"], limit_orders=True, episode=4)
    observations = episode(env, [env.action_names.index("0.5 market")] * 4)[0]
    assert observations[1:, 2:] == pytest.approx(np.tile([0.5, 0], (4, 1)), abs=1e-3)


def test_an_unfilled_limit_order_is_placed_again():
    prices = bars(100, 100, (101, 103, 100.5, 102), (102, 102, 100, 101), 101)
    sleeve = fxsim.AgentSleeve(observation=["action"], limit_orders=True, limit_bps=100, episode="whole")
    env = fxsim.make_env(one_stock(prices, sleeve, cash=1000))
    observations = episode(env, [FLAT, *[env.action_names.index("0.5 limit")] * 3])[0]
    assert fxsim.run(env.replay()).fills.select("quantity", "price").rows() == [pytest.approx((5, 100.98))]
    assert observations[:, -1] == pytest.approx([0, 0, 0, 505 / 1000.1, 505 / 1000.1])


def test_an_environment_needs_no_torch():
    code = (
        "import sys, fxsim; from fxsim.data_samples import example_path as path;"
        "env = fxsim.make_env(path('book'), action='weights'); env.reset(); env.step(0);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
