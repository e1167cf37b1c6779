import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from rigs.agents import QUICK, SHORT, episode, gapless, one_stock, trending, two_sleeves
from support import random_bars, rows

import fxsim
from fxsim.data_samples import SAMPLES, example_path
from fxsim.planning.plan import Plan
from fxsim.strategies.learning.models.forward import split_layers

SPLIT, NEXT = "2024-10-31", "2024-11-01"


def allocations(**values):
    """The last decision's, for one action on the book of two sleeves."""
    seen = []
    config = two_sleeves(fxsim.Agent(**SHORT, **values), count=30)
    fxsim.run(config, subscribe={fxsim.events.Allocation: seen.append})
    return [event.allocation for event in seen[-2:]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"action": "overlay", "sleeve": "coin", "actions": [0]}, [0.6, 0.2]),
        ({"action": "overlay", "continuous": True, "actions": [0.5]}, [0.75, 0.5]),
        ({"action": "overlay", "continuous": True, "actions": [-7]}, [0.3, 0.2]),
        ({"action": "weights", "actions": [2]}, [0, 1]),
        ({"action": "weights", "continuous": True, "cash": True, "actions": [[1, 0, 0]]}, [0.5, 0.25]),
        ({"action": "weights", "continuous": True, "actions": [[-1, -1]]}, [0.5, 0.5]),
        ({"action": "delta_weights", "continuous": True, "actions": [[0.5, -0.5]]}, [0.6, 0.4]),
        ({"action": "delta_weights", "actions": [2]}, [0.3 / 0.8, 0.5 / 0.8]),
        ({"action": "selector", "actions": [4]}, [0, 0]),
    ],
)
def test_what_an_action_allocates(values, expected):
    assert allocations(**values) == pytest.approx(expected)


@pytest.mark.parametrize(("action", "target"), [(0, 0.05), (1, 0.10), (5, 0.30)])
def test_a_constant_target_is_the_target_vol_policy(action, target):
    ours, rule = fxsim.Agent(**SHORT, actions=[action]), fxsim.TargetVol(target, 5)
    equities = [fxsim.run(two_sleeves(each)).summary["final_equity"] for each in (ours, rule)]
    assert equities[0] == pytest.approx(equities[1], rel=1e-12)


@pytest.mark.parametrize(("hold_period", "switches"), [(1, 125), (5, 25)])
def test_a_rule_is_held_whatever_is_asked(hold_period, switches):
    agent = fxsim.Agent(action="selector", hold_period=hold_period, actions=[0, 4] * 63)
    config = one_stock(random_bars(0, 126), "buy_hold", policies=agent)
    assert fxsim.run(config).summary["switches"] == switches


def test_an_exposure_is_flat_until_its_first_action():
    sleeve = fxsim.AgentSleeve(low=0, high=1, levels=2, actions=[1])
    summary = fxsim.run(one_stock(gapless([100, 50, 60, 66]), sleeve, cash=1000, start="2024-01-10")).summary
    assert summary["final_equity"] == pytest.approx(1100)
    assert summary["sleeves"]["agent_sleeve"]["pnl"] == pytest.approx(100)


def test_orders_are_sized_in_the_accounts_currency():
    sleeve = fxsim.AgentSleeve(limit_orders=True, actions=[3])
    config = fxsim.configure({"USDJPY": gapless([150, 150, 150])}, sleeve, market="fx", cash=1e4)
    assert fxsim.run(config, {"account.currency": "USD"}).fills["quantity"].to_list() == pytest.approx([5000])


@pytest.mark.parametrize(
    ("example", "values", "names"),
    [
        (
            "carry-basis",
            {"perpetual": "BTCUSD-PERP", "spot": "BTCUSD"},
            ["carry_z", "basis_z", "funding_trend"],
        ),
        ("pead", {}, ["vix_ratio"]),
        ("depth-filter", {"every": "bar"}, ["depth_z"]),
    ],
)
def test_an_overlay_observes_the_signals_that_the_config_offers(example, values, names):
    env = fxsim.make_env(example_path(example), {"policies": []}, action="overlay", episode=30, **values)
    observations, _, infos = episode(env)
    assert env.observation_names == [*names, "action.multiplier"]
    assert (observations.std(axis=0) > 0).all()
    assert fxsim.run(env.replay()).summary["final_equity"] == infos["equity"].iloc[-1]


def test_a_method_that_the_action_space_would_hide_is_refused():
    class Own(fxsim.Agent):
        def decide(self, book):
            book.allocation[:] = 0

    with pytest.raises(fxsim.ConfigError, match="Own defines 'decide'"):
        fxsim.run(two_sleeves(Own(actions=[0])))


def learned(kind):
    if kind == "sleeve":
        return one_stock(random_bars(3, 300), fxsim.DqnSleeve(**SHORT, **QUICK)), "sleeves.0"
    if kind == "ppo":
        policy = fxsim.Ppo(action="weights", **SHORT, steps=128, rollout_steps=64, epochs=1, scaler_steps=64)
    else:
        policy = fxsim.Dqn(action=kind, **SHORT, **QUICK)
    return two_sleeves(policy), "policies.0"


@pytest.fixture(scope="module")
def trained():
    config, _ = learned("target_vol")
    return config, fxsim.train(config, {"run.end": SPLIT}, seeds=2)


def torch_outputs(actor, observation):
    """Each member's, from torch's own layers."""
    shape, scaler = actor.architecture, actor.scaler
    parts = [torch.tensor(each) for each in split_layers(actor.weights, shape.widths, shape.networks)]
    signal = torch.tensor(scaler.transform(observation), dtype=torch.float32).expand(shape.networks, 1, -1)
    for layer, (matrix, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        signal = torch.baddbmm(bias, getattr(torch, shape.activation)(signal) if layer else signal, matrix)
    return signal.reshape(-1, shape.members, shape.widths[-1]).sum(0).numpy()


@pytest.mark.parametrize("kind", ["target_vol", "selector", "sleeve", "ppo"])
def test_the_compiled_loop_decides_as_torch_does(kind):
    config, key = learned(kind)
    model, disagreements = fxsim.train(config, {"run.end": SPLIT}), []

    class ByTorch(fxsim.AgentSleeve if kind == "sleeve" else fxsim.Agent):
        def predict(self, observation):
            outputs = torch_outputs(model.actor(), observation)
            disagreements.append(1 - np.bincount(outputs.argmax(1)).max() / len(outputs))
            return outputs[0] if kind == "ppo" else outputs.mean(0).argmax()

    twin = ByTorch(action=model.card.action, continuous=kind == "ppo", **SHORT)
    expected = fxsim.run(config, {key.partition(".")[0]: [{"use": twin}]})
    plan = Plan(config.with_values({f"{key}.model": model}))
    for plain in (False, True):
        simulation, shown = plan.simulation(plain), []
        assert simulation.needs_python == plain
        binding = next(each for each in simulation.plugins if hasattr(each.plugin, "uncertainty"))
        simulation.feed(next(plan.batches()))
        while simulation.step():
            with binding.in_python() as plugin:
                shown.append(plugin.uncertainty)
        assert simulation.summary()["final_equity"] == pytest.approx(
            expected.summary["final_equity"], rel=1e-7
        )
        assert kind == "ppo" or set(shown[20:]) == set(disagreements[5:])
    assert expected.summary["fills"] > 0


def test_a_snapshot_restores_a_learned_policy(trained):
    plan = Plan(trained[0].with_values({"policies.0.model": trained[1]}))
    first, second, batch = plan.simulation(), plan.simulation(), next(plan.batches())
    first.feed(batch)
    first.step(200)
    second.restore(first.snapshot())
    first.run(batch)
    second.run(batch)
    assert first.summary() == second.summary()


@pytest.mark.parametrize(("start", "labelled"), [(None, True), ("2024-10-01", True), (NEXT, False)])
def test_trading_before_the_end_of_training_is_labelled(trained, start, labelled):
    summary = fxsim.run(trained[0], {"policies.0.model": trained[1], "run.start": start}).summary
    assert any(note.startswith("In-sample") for note in summary["assumptions"]) == labelled


def test_a_seed_picks_one_of_a_models_networks(trained):
    config, model = trained

    def equity(model, seed=None):
        return fxsim.run(config, {"policies.0.model": model, "policies.0.seed": seed}).summary["final_equity"]

    second = pickle.loads(pickle.dumps(replace(model, actors=model.actors[1:])))
    assert equity(model) == equity(model, 0) != equity(model, 1) == equity(second)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policies.0.model": None}, "has no model. Make one with `fxsim train"),
        ({"policies.0.action": "overlay"}, "action space 'target_vol', but the config has 'overlay'"),
        ({"policies.0.high": 0.4}, "trained with the actions"),
        ({"policies.0.half_lives": [2, 8]}, r"return_4\[stock\].*return_8\[stock\]"),
        ({"sleeves.0.name": "bond"}, r"return_2\[bond\]"),
        ({"policies.0.every": "week"}, "every = 'day', but the config has 'week'"),
        ({"policies.0.use": "ppo"}, 'trained with use = "dqn"'),
        ({"policies.0.seed": 9}, r"has the seeds \[0, 1\], not 9"),
        ({"policies.0.gama": 0.9}, "Did you mean 'gamma'"),
        ({"policies.0.model": "absent.safetensors"}, "^Policy 'dqn': There is no model file at"),
    ],
)
def test_a_mismatch_with_the_model_is_explained(trained, changes, message):
    with pytest.raises(fxsim.FxsimError, match=message):
        fxsim.run(trained[0].with_values({"policies.0.model": trained[1]}), changes)


def test_a_daily_model_is_refused_on_weekly_bars_unless_its_card_is_too_old_to_tell(trained):
    config, model = trained
    weekly = config.with_values({"data.0.resample": "1w", "data.1.resample": "1w"})
    with pytest.raises(fxsim.ConfigError, match=r"seconds a bar = 86400\.0, but the config has 604800"):
        fxsim.run(weekly, {"policies.0.model": model})
    older = replace(model, card=model.card.model_copy(update={"terms": {"every": "day"}}))
    assert fxsim.run(weekly, {"policies.0.model": older}).summary["fills"] > 0


def test_a_policys_model_may_trade_other_instruments(trained):
    changes = {"policies.0.model": trained[1], "data.0.symbol": "B", "sleeves.0.symbols": ["B"]}
    assert "B" in fxsim.run(trained[0], changes).fills["symbol"].to_list()


def test_a_feature_that_keeps_its_name_must_keep_its_meaning(tmp_path):
    def config(feature, **values):
        class Own(fxsim.DqnSleeve):
            def features(self):
                return {"signal": feature}

        values = {"limit_orders": True, **SHORT, **QUICK, **values}
        return one_stock(random_bars(3, 300), Own(**values))

    model, mean = tmp_path / "model", fxsim.sma(3)
    fxsim.train(config(fxsim.rsi(14, of=mean)), out=model)
    assert fxsim.run(config(fxsim.rsi(14, of=mean), model=model)).summary["periods"] > 0
    for feature, values, message in (
        (fxsim.rsi(20, of=mean), {}, r"signal\.window = 14, but the config has 20"),
        (fxsim.zscore(14, of=mean), {}, "signal = 'rsi', but the config has 'zscore'"),
        (fxsim.rsi(14, of=fxsim.sma(4)), {}, r"signal\.of\.window = 3"),
        (fxsim.rsi(14, of=mean).on("1w"), {}, r"signal\.on = None"),
        (fxsim.rsi(14, of=mean), {"limit_bps": 5}, r"limit_bps = 0\.0"),
    ):
        with pytest.raises(fxsim.ConfigError, match=message):
            fxsim.run(config(feature, model=model, **values))


def test_an_overlays_pair_may_move_only_as_a_whole():
    def config(perpetual, spot, **values):
        data = {name: random_bars(k, 300, freq="D") for k, name in enumerate("ABCD")}
        funding = rows(data["A"].index.tz_localize("UTC"), value=np.sin(np.arange(300.0)) / 1e4)
        policy = fxsim.Dqn(action="overlay", perpetual=perpetual, spot=spot, **QUICK, **values)
        series = {"funding": funding, "other": funding}
        return fxsim.configure(data, "buy_hold", policies=policy, series=series, market="us_equity")

    model = fxsim.train(config("A", "B"))
    assert fxsim.run(config("C", "D", carry="other", model=model)).summary["fills"] > 0
    for pair, carry, key in (
        ("BA", "funding", "perpetual"),
        ("AC", "funding", "spot"),
        ("AB", "other", "carry"),
    ):
        with pytest.raises(fxsim.ConfigError, match=f"trained with {key} = "):
            fxsim.run(config(*pair, carry=carry, model=model))


def test_the_example_trades_out_of_sample_without_torch():
    code = (
        "import sys, fxsim; from fxsim.data_samples import example_path as path;"
        "summary = fxsim.run(path('dqn')).summary;"
        "sys.exit('torch' in sys.modules or 'In-sample' in str(summary) or not summary['fills'])"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_manuals_own_network_trades_and_its_own_feature_is_observed():
    page = (Path(__file__).parents[3] / "docs" / "reference" / "learning.md").read_text()
    blocks, scope = re.findall(r"```python\n(.*?)```", page, re.S), {}
    wanted = [block for block in blocks if re.search(r"class (Careful|Mine)|import example_path", block)]
    exec("\n".join(wanted), scope)
    assert scope["result"].summary["fills"] > 0
    model = fxsim.train(two_sleeves(scope["Careful"](**SHORT, **QUICK)))
    assert "rsi[coin]" in model.card.observation


def test_a_torch_module_is_a_plain_plugin_that_learns_as_it_goes():
    config = fxsim.Config.load(SAMPLES / "own-network" / "book.toml")
    data = [{"path": trending(0, 400), "symbol": "INDEX", "market": "us_equity"}]
    plan = Plan(config.with_values({"data": data, "run": {}}))
    first, second, batch = plan.simulation(), plan.simulation(), next(plan.batches())
    first.feed(batch)
    first.step(300)
    second.restore(first.snapshot())
    first.run(batch)
    second.run(batch)
    assert first.summary()["sharpe"] > 3
    assert second.summary() == first.summary()
