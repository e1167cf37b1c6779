"""Orders, and the rules of fills and money, give one result however the book is run."""

import io
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from rigs.agents import SHORT, episode
from rigs.orders import QUOTES, RULES, CompiledManages, Manages, managed_book, quoted, with_a_death
from rigs.paper import MONDAY, Running, append, assert_same, config, crash_after, csv_lines, json_lines, piped

import fxsim
from fxsim.cli.main import main
from fxsim.engine.base.durations import to_instant
from fxsim.engine.running.handover import hand_over, standing_by
from fxsim.papertrade.store import checkpoints
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import run_through
from fxsim.research.grid import Grid
from fxsim.research.stitching import Leg, run_whole, stitch
from fxsim.results.result import TABLES

PRICES = with_a_death(700)
RUN = {"dead_after": 1, "start": "2024-03-04T05:00:00Z"}
POLICY = [{"use": "equal_weight"}]
each_rule = pytest.mark.parametrize("rules", RULES)


def book(rules, sleeve=CompiledManages, **tables):
    return managed_book(PRICES, sleeve, rules, run=RUN, **tables)


def assert_same_tables(one, other, but=()):
    for name in TABLES:
        ours, theirs = (getattr(each, name).drop(but, strict=False) for each in (one, other))
        assert ours.equals(theirs), name


def hours(count):
    return to_instant(MONDAY + timedelta(hours=count))


@each_rule
def test_the_book_uses_every_order_and_trades_the_same_compiled_and_plain(rules):
    result = fxsim.run(book(rules))
    assert set(result.orders["action"]) == {"placed", "amended", "cancelled"}
    assert set(result.triggers["kind"]) >= {
        "stop",
        "stop_loss",
        "take_profit",
        "trailing_stop",
        "limit",
        "close",
    }
    assert result.summary["dead"] > 0
    assert_same_tables(fxsim.run(book(rules, Manages)), result)


@pytest.mark.parametrize("sleeve", [CompiledManages, Manages], ids=["compiled", "plain"])
@pytest.mark.parametrize("rules", ["defaults", "in euros"])
@pytest.mark.parametrize(
    "grid",
    [
        {"sleeves.0.every": ["15min", "1h", "2h"], "sleeves.0.width": [1, 2]},
        {"sleeves.1.buffer": [0, 0.3, 0.6], "sleeves.1.every": ["30min", "1h"]},
        {"run.delay": [0, 1, 3], "run.sizing": ["fill", "decision"]},
        {"run.intrabar": ["worst", "nearest"], "run.dead_after": [1, 5]},
    ],
    ids=lambda grid: next(iter(grid)),
)
def test_each_trial_of_a_sweep_equals_its_own_backtest(grid, rules, sleeve):
    setup, cells = book(rules, sleeve), Grid(grid)
    trials = fxsim.sweep(setup, grid, workers=1).trials
    assert trials["final_equity"].n_unique() >= 4
    for trial in trials.to_dicts():
        summary = fxsim.run(setup, cells[trial["trial"]]).summary
        assert (trial["final_equity"], trial["fills"]) == (summary["final_equity"], summary["fills"])


@each_rule
@pytest.mark.parametrize(
    ("sleeve", "policies"), [(CompiledManages, POLICY), (Manages, [])], ids=["compiled", "plain"]
)
def test_a_killed_session_resumes_to_its_backtest(rules, sleeve, policies, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_COMMITS", 2)
    setup = book(rules, sleeve, policies=policies)
    for _ in range(3):
        crash_after(setup, tmp_path, 150)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


@each_rule
@pytest.mark.parametrize("policies", [[], POLICY], ids=["alone", "policy"])
def test_handing_the_book_over_unchanged_changes_nothing(rules, policies):
    setup = RunCache(book(rules, policies=policies)).setup({})
    running = setup.simulation()
    for close in map(hours, (20.25, 48, 80, 101.5)):
        successor = standing_by(setup.simulation())
        for simulation in (running, successor):
            simulation.run_until(setup.history, close)
        hand_over(running, successor, (), ())
        running = successor
    run_through(running, setup.history)
    running.finish()
    assert running.summary() == {**run_whole(setup).summary, "assumptions": running.summary()["assumptions"]}


class Tagged(Manages):
    tag: int = 0  # changes nothing


@each_rule
@pytest.mark.parametrize("lone", [True, False])
def test_a_changed_sleeve_that_trades_alike_keeps_its_orders_across_windows(rules, lone):
    setup = book(rules, Tagged)
    run_cache = RunCache(setup.with_values({"sleeves": setup.tables()["sleeves"][:1]}) if lone else setup)
    closes = list(map(hours, (0.25, 20.25, 48, 80, 101.5)))
    same = stitch(run_cache, [Leg(close, {}) for close in closes])
    changed = stitch(run_cache, [Leg(close, {"sleeves.0.tag": k}) for k, close in enumerate(closes)])
    assert changed.summary["fills"] == same.summary["fills"] > 40
    assert changed.returns == pytest.approx(same.returns, abs=1e-12)


@pytest.mark.parametrize(("before", "after"), [("15min", "1h"), ("1h", "15min")])
def test_a_window_may_change_a_sleeves_bars(before, after):
    data = quoted(400, ["AAA"])
    run_cache = RunCache(
        config(data, sleeves=[{"use": "sma_cross", "fast": 2, "slow": 5, "rebalance": "bar"}])
    )
    legs = [Leg(hours(10), {"sleeves.0.every": before}), Leg(hours(30), {"sleeves.0.every": after})]
    whole = stitch(run_cache, [Leg(hours(10), {"sleeves.0.every": after})])
    assert stitch(run_cache, legs).returns[2:] == pytest.approx(whole.returns[2:], abs=1e-12)


def test_a_window_may_change_a_sleeves_buffer():
    sleeves = [{"use": "buy_hold", "weights": {"AAA": 0.5}, "rebalance": "bar"}]
    run_cache = RunCache(config(quoted(400, ["AAA"]), sleeves=sleeves))
    legs = [Leg(hours(10), {"sleeves.0.buffer": 0.4}), Leg(hours(30), {"sleeves.0.buffer": 0})]
    # It buys once and waits, and then trades at each of the 280 opens from the 30th hour on.
    assert stitch(run_cache, legs).summary["fills"] == 1 + 280


@each_rule
@pytest.mark.parametrize("sleeve", [CompiledManages, Manages], ids=["compiled", "plain"])
def test_an_episode_equals_its_replay(rules, sleeve):
    env = fxsim.make_env(book(rules, sleeve), action="weights", every="bar", episode=300, **SHORT)
    for seed in range(2):
        equity = episode(env, seed=seed)[2]["equity"]
        result = fxsim.run(env.replay())
        assert len(result.triggers) > 10
        assert result.summary["final_equity"] == equity.iloc[-1]


@each_rule
def test_each_lane_of_a_vector_equals_an_environment_of_its_own(rules):
    from gymnasium.vector import SyncVectorEnv
    from gymnasium.wrappers.vector import DictInfoToList

    setup, terms = book(rules), {"action": "weights", "every": "bar", "episode": 100, **SHORT}
    lanes = fxsim.make_vector_env(setup, 3, **terms)
    singles = SyncVectorEnv([lambda: fxsim.make_env(setup, **terms)] * 3, autoreset_mode="SameStep")
    actions = np.random.default_rng(0).integers(3, size=(250, 3))
    ours, theirs = (
        [env.reset(seed=1), *map(env.step, actions)] for env in map(DictInfoToList, (lanes, singles))
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("run", [{}, {"delay": 2, "sizing": "decision"}])
@pytest.mark.parametrize("terms", [{"every": "1h"}, {"buffer": 0.6}, {"every": "1h", "limit_orders": True}])
def test_a_learned_sleeves_episode_equals_its_replay(terms, run):
    sleeves = [{"use": fxsim.AgentSleeve(episode=20, **SHORT, **terms)}]
    env = fxsim.make_env(config(quoted(400, ["AAA"]), sleeves=sleeves, run=run))
    infos = episode(env)[2]
    assert set(infos["time"].diff().dropna()) == {fxsim.HOUR if "every" in terms else fxsim.HOUR // 4}
    result = fxsim.run(env.replay())
    assert result.summary["fills"] > 2
    assert result.summary["final_equity"] == infos["equity"].iloc[-1]


def test_a_learned_sleeve_with_every_sees_and_earns_what_it_would_on_those_bars():
    def history(data, **terms):
        sleeve = fxsim.AgentSleeve(episode="whole", reward="sharpe_change", reward_window=5, **SHORT, **terms)
        env = fxsim.make_env(config(data, sleeves=[{"use": sleeve}]))
        return np.concatenate([each.ravel() for each in episode(env)[:2]])

    prices = quoted(200, ["AAA"])
    assert history(prices, every="1h") == pytest.approx(history({"path": prices, "resample": "1h"}))


@each_rule
def test_the_audit_passes(rules):
    assert fxsim.audit(book(rules, policies=POLICY), cuts=3).findings == []


@pytest.mark.parametrize("policies", [[], [{"use": "equal_weight", "every": "bar"}]], ids=["alone", "policy"])
@pytest.mark.parametrize("delay", [0, 1])
def test_sized_at_the_decision_the_trades_wanted_are_the_next_fills(delay, policies, tmp_path):
    sleeves = [
        {"use": "sma_cross", "fast": 2, "slow": 3},
        {"use": "buy_hold", "rebalance": "bar", "buffer": 0.002},
    ]
    rules = {"run": {"sizing": "decision", "delay": delay}, "instruments": {"AAA": {"lot": 1}}}
    setup = config(quoted(30), sleeves=sleeves, policies=policies, **rules)
    fills, seen = fxsim.run(setup).fills, 0
    for step in range(1, 20):
        now = MONDAY + timedelta(minutes=15 * step)
        fxsim.paper(setup, {"run.end": now}, out=tmp_path)
        wanted = {symbol: each["quantity"] for symbol, each in fxsim.status(tmp_path)["wanted"].items()}
        assert wanted == pytest.approx(
            dict(fills.filter(time=now).select("symbol", "quantity").rows()), rel=1e-12
        )
        seen += len(wanted)
    assert seen > 10


class ReadsCloses(Manages):
    def features(self):
        return {"range": fxsim.std(8)}  # a mid's range is only estimated, and more closely from finer bars


def test_resampled_quotes_keep_each_sides_own_range():
    fine = quoted(900, minutes=5)
    sides = {f"{side}_{name}": how for side in ("bid", "ask") for name, how in QUOTES.items()}
    coarse = fine.group_by(pl.int_range(pl.len()).alias("bar") // 6, "symbol", maintain_order=True).agg(
        pl.first("time"), *(getattr(pl.col(name), how)() for name, how in sides.items())
    )
    result = fxsim.run(managed_book({"path": fine, "resample": "15min"}, ReadsCloses))
    # The highest mid of the finer bars need not lie halfway between the highest bid and ask.
    assert_same_tables(result, fxsim.run(managed_book(coarse.drop("bar"), ReadsCloses)), but=["mae", "mfe"])


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_converted_quotes_keep_each_sides_own_range(suffix, tmp_path):
    quoted(300).write_csv(text := tmp_path / "prices.csv")
    out = tmp_path / f"prices.{suffix}"
    done = CliRunner().invoke(main, ["data", str(text), "--market", "crypto", "--out", str(out)])
    assert done.exit_code == 0, done.output
    assert_same_tables(fxsim.run(managed_book(out)), fxsim.run(managed_book(text)))


@pytest.mark.parametrize("spec", [{}, {"resample": "30min"}], ids=["as they come", "resampled"])
def test_piped_quotes_keep_each_sides_own_range_across_a_stop(spec, tmp_path):
    prices, setup = quoted(300), managed_book(piped(bar="15min", **spec))
    for part in (prices.head(200), prices.slice(200)):
        result = fxsim.paper(setup, out=tmp_path, stdin=io.BytesIO(json_lines(part)))
    assert_same(result, fxsim.run(managed_book({"path": prices, **spec})))


def test_followed_quotes_keep_each_sides_own_range(tmp_path):
    prices, path = quoted(200), tmp_path / "prices.csv"
    prices.head(40).write_csv(path)
    with Running(managed_book(path), tmp_path / "out", follow=True) as session:
        for step in range(20, 40):
            session.reach(step)
            append(path, csv_lines(prices.slice(2 * step, 2)))
        append(path, csv_lines(prices.slice(80)))
        session.reach(200)
        assert_same(session.stop(), fxsim.run(managed_book(prices)))
