"""One network on several instruments."""

import numpy as np
import pandas as pd
import pytest
from rigs.agents import QUICK, SHORT, episode, gapless, trending
from support import random_bars

import fxsim
from fxsim.engine.base.durations import to_instant
from fxsim.training.learners import FitTask
from fxsim.training.trainer import fit

PRICES = {name: random_bars(seed, 200) for seed, name in enumerate("ABC")}


def book(sleeve, prices=PRICES, **settings):
    return fxsim.configure(prices, sleeve, **{"market": "us_equity", **settings})


def two_calendars(sleeve, **settings):
    """A stock, a stock that lists late and stops early, and a coin."""
    data = [
        {"path": PRICES["A"], "symbol": "A", "market": "us_equity"},
        {"path": PRICES["B"][100:150], "symbol": "B", "market": "us_equity"},
        {"path": random_bars(2, 280, freq="D"), "symbol": "BTCUSD", "market": "crypto"},
    ]
    return fxsim.configure(data, sleeve, **settings)


def targets(config, changes=None):
    seen = []
    fxsim.run(config, changes, subscribe={fxsim.events.Target: seen.append})
    return [(each.symbol, each.time, each.weight) for each in seen]


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("torch")
    return fxsim.train(book(fxsim.DqnSleeve(**SHORT, **QUICK, episode=20)))


@pytest.mark.parametrize("limit_orders", [False, True])
def test_each_instrument_has_an_equal_share(limit_orders):
    prices = {"A": gapless([100, 100, 110]), "B": gapless([50, 50, 40])}
    result = fxsim.run(book(fxsim.AgentSleeve(actions=[3], limit_orders=limit_orders), prices, cash=1000))
    assert result.fills["quantity"].to_list() == pytest.approx([2.5, 5])
    assert result.summary["final_equity"] == pytest.approx(1000 + 25 - 50)


def test_each_instrument_gets_what_the_model_would_do_with_it_alone(model):
    config = two_calendars(fxsim.DqnSleeve(**SHORT, model=model), start="2024-02-01")
    together = targets(config)
    for symbol in ("A", "B", "BTCUSD"):
        alone = [(time, weight / 3) for _, time, weight in targets(config, {"sleeves.0.symbols": [symbol]})]
        assert len(alone) > 3
        assert [(time, weight) for each, time, weight in together if each == symbol] == alone


def test_a_model_of_one_instrument_is_refused_for_several():
    pytest.importorskip("torch")
    config = book(fxsim.DqnSleeve(**SHORT, **QUICK))
    lone = fxsim.train(config, {"sleeves.0.symbols": ["A"]})
    with pytest.raises(fxsim.ConfigError, match=r"return_2\[A\].*but the config has \['return_2'"):
        fxsim.run(config, {"sleeves.0.model": lone})


def test_an_instrument_that_is_never_warm_is_named(model):
    prices = PRICES | {"NEW": random_bars(5, 200)[-3:]}
    notes = fxsim.run(book(fxsim.DqnSleeve(**SHORT, model=model), prices)).summary["assumptions"]
    assert any("never traded NEW," in note for note in notes)


@pytest.mark.parametrize("limit_orders", [False, True])
def test_an_episode_steps_through_one_instruments_own_bars_and_replays(limit_orders):
    sleeve = fxsim.AgentSleeve(**SHORT, episode=10, limit_orders=limit_orders)
    env, drawn = fxsim.make_env(two_calendars(sleeve, costs=fxsim.Fee(bps=5))), set()
    for seed in range(40):
        observations, rewards, infos = episode(env, seed=seed)
        assert len(rewards) == 10 and np.isfinite(observations).all()
        assert (infos["market_return"][1:] != 0).all()
        if env.symbol not in drawn:
            result = fxsim.run(env.replay())
            assert set(result.fills["symbol"]) == {env.symbol}
            assert result.summary["final_equity"] == infos["equity"].iloc[-1]
        drawn.add(env.symbol)
    assert drawn == {"A", "B", "BTCUSD"}


def test_an_episode_pays_the_costs_of_its_true_size():
    class Ticket(fxsim.Cost):
        def charge(self, trade, i):
            return 5.0

    prices = {"A": gapless([100, 100, 100]), "B": gapless([50, 50, 50])}
    sleeve = fxsim.AgentSleeve(observation=["action"], episode="whole")
    infos = episode(fxsim.make_env(book(sleeve, prices, cash=1000, costs=Ticket())), [3])[2]
    assert infos["portfolio_return"][1] == pytest.approx(-5 / 500)


def test_the_sharpe_window_starts_from_the_episodes_own_instrument():
    sleeve = fxsim.AgentSleeve(**SHORT, episode=1, reward="sharpe_level", reward_window=4)
    env, times = fxsim.make_env(two_calendars(sleeve)), PRICES["A"].index
    seed = next(seed for seed in range(20) if env.reset(seed=seed) and env.symbol == "A")
    _, rewards, infos = episode(env, [2], seed)
    row = times.searchsorted(np.datetime64(int(infos["time"][0]), "ns"), "right")
    window = [*PRICES["A"]["close"].pct_change()[row - 3 : row], 0]
    assert rewards[0] == pytest.approx(np.mean(window) / np.std(window, ddof=1) * 365**0.5)


def test_nothing_after_the_end_reaches_the_model_not_even_a_later_listing():
    pytest.importorskip("torch")
    task = FitTask(0, to_instant(PRICES["A"].index[120].to_pydatetime().replace(hour=23)), 0)
    altered = {name: frame.copy() for name, frame in PRICES.items()}
    altered["B"].iloc[121:] = random_bars(9, 79, level=PRICES["B"]["close"].iloc[120]).to_numpy()
    weights = []
    for prices, listing in ((PRICES, 130), (altered, 160)):
        config = book(fxsim.DqnSleeve(**SHORT, **QUICK, episode=20), prices | {"C": PRICES["C"][listing:]})
        weights.append(fit(config, [task, task._replace(end=2**62)])[0]["sleeves.0.model"].actor().weights)
    assert np.array_equal(*weights)


def test_early_stopping_scores_each_instruments_own_bars_up_to_the_end():
    pytest.importorskip("torch")
    config = two_calendars(fxsim.DqnSleeve(**SHORT, **QUICK, episode="whole", validation=0.5))
    task = FitTask(0, to_instant(PRICES["A"].index[80].to_pydatetime()), 0)
    short, long = (
        fit(config, [task, *more])[0]["sleeves.0.model"] for more in ([], [task._replace(end=2**62)])
    )
    assert short.log == long.log and short.kept[0]["validation"] != 0


def test_an_instrument_outside_the_universe_is_neither_held_nor_trained_on():
    days = PRICES["A"].index
    members = pd.DataFrame({"A": 1, "B": np.repeat([1, 0, 1], [50, 100, 50]), "C": 0}, index=days)
    config = book(fxsim.AgentSleeve(**SHORT, episode=30), series={"universe": members})
    held = targets(config, {"sleeves.0.actions": [4] * 200})
    assert [(symbol, time.date(), weight) for symbol, time, weight in held] == [
        (symbol, days[row].date(), weight)
        for symbol, row, weight in (("A", 0, 1 / 3), ("B", 0, 1 / 3), ("B", 50, 0), ("B", 150, 1 / 3))
    ]
    env, spans = fxsim.make_env(config), {"A": [], "B": []}
    for seed in range(20):
        times = episode(env, seed=seed)[2]["time"]
        spans[env.symbol] += (days.searchsorted(pd.to_datetime(times)) - 1).tolist()
    assert set(spans["A"]) & set(range(50, 150)) and spans["B"] and not set(spans["B"]) & set(range(50, 150))


@pytest.mark.parametrize("every", [None, "1d"])  # with `every`, features are not cached
def test_an_episode_observes_expressions_across_all_the_instruments(every):
    observation = [
        fxsim.ranked(fxsim.returns(3)),
        fxsim.sma(2) / fxsim.sma(4) - 1,
        fxsim.computed(lambda bars: bars.close.diff()),
        fxsim.computed(lambda bars: bars.close.diff(2)),
    ]
    closes = pd.DataFrame({name: frame["close"] for name, frame in PRICES.items()})
    expected = [
        (closes.pct_change(3).rank(axis=1) - 1) / 2,
        closes.rolling(2).mean() / closes.rolling(4).mean() - 1,
        closes.diff(),
        closes.diff(2),
    ]
    env = fxsim.make_env(book(fxsim.AgentSleeve(observation=observation, episode=5, every=every)))
    for seed in range(4):
        observations, _, infos = episode(env, seed=seed)
        rows = closes.index.searchsorted(pd.to_datetime(infos["time"])) - 1
        assert pytest.approx(np.array([each[env.symbol].iloc[rows] for each in expected])) == observations.T


def test_an_indicator_with_several_outputs_gives_an_input_for_each():
    env = fxsim.make_env(book(fxsim.AgentSleeve(observation=[fxsim.macd(2, 4, 3)])))
    line, signal, histogram = env.reset(seed=0)[0]
    assert histogram == pytest.approx(line - signal) and histogram != 0


def test_a_model_refuses_another_expression_under_the_same_name():
    pytest.importorskip("torch")

    def config(window=3, sign=1, change=lambda bars: bars.close.diff(), **values):
        class Own(fxsim.DqnSleeve):
            def features(self):
                return {"signal": sign * fxsim.ranked(fxsim.returns(window)) + fxsim.computed(change)}

        return book(Own(**SHORT, **QUICK, **values))

    trained = fxsim.train(config())
    assert fxsim.run(config(model=trained)).summary["periods"] > 0
    for values, message in (
        ({"window": 4}, "= 3, but the config has 4"),
        ({"sign": -1}, r"number = 1\.0, but the config has -1"),
        ({"change": lambda bars: bars.close.diff(2)}, r"function\.code"),
    ):
        with pytest.raises(fxsim.ConfigError, match=message):
            fxsim.run(config(model=trained, **values))


@pytest.mark.parametrize(
    "sleeve",
    [
        fxsim.DqnSleeve(steps=3_000, train_every=4, learning_rate=2e-3, validate_every=1_000, episode=20),
        fxsim.PpoSleeve(steps=3_000, rollout_steps=512, gamma=0.5, learning_rate=2e-3, episode=20, epochs=4),
    ],
)
def test_one_network_finds_a_trend_that_is_planted_in_each(sleeve):
    pytest.importorskip("torch")
    config = book(sleeve, {f"S{k}": trending(k, 300) for k in range(4)})
    trained = fxsim.train(config, {"run.end": "2024-08-30"})
    assert fxsim.run(config, {"run.start": "2024-09-01", "sleeves.0.model": trained}).summary["sharpe"] > 10


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"drawdown_penalty": 1}, "cannot observe the drawdown of them all"),
        ({"only": "D"}, "'D' is not among its symbols"),
        ({"buffer": 0.4}, "has only 0.333 of the capital"),
    ],
)
def test_mistakes_are_explained(values, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.make_env(book(fxsim.AgentSleeve(**values)))
