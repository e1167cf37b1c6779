"""One signal of every kind, in each way that a book is run."""

import io
import sys

import numpy as np
import pytest
from rigs.agents import episode
from rigs.functions import paper_bar_by_bar
from rigs.paper import assert_same, bars, config, json_lines, piped, stop_after
from rigs.research import NO_SWAP, trending
from rigs.signals import Hold, mixed, same, table
from support import random_bars, rows

import fxsim
from fxsim import latest, sma
from fxsim.backtesting.feature_table import watching
from fxsim.engine.running.handover import hand_over, standing_by
from fxsim.engine.running.reuse import Reuse
from fxsim.planning.plan import Plan

DATA = {name: random_bars(k, 500, start="2021-01-04") for k, name in enumerate("ABCD")}
DATA["D"] = DATA["D"][40:300]
SECTORS = {"*": {"sector": "oil"}, "A": {"sector": "gas"}}
KINDS = {
    "macd": fxsim.macd(3, 6, 2),
    "bands": fxsim.bollinger(4).on("1w"),
    "stochastic": fxsim.stochastic(4),
    "adx": fxsim.adx(3),
    "vwap": fxsim.vwap(),
    "rolling_vwap": fxsim.vwap(4),
    "crossing": fxsim.crossed_above(sma(2), sma(4)),
    "beta": fxsim.beta(5, sma(2, of="volume"), of="close"),
    "correlation": fxsim.correlation("9d", latest(of="volume"), of="high"),
    "turnover": sma(3, of=latest() * "volume"),
    "variance": sma(3, of=(latest() - sma(2)) ** 2),
    "gain": sma(3, of=np.maximum(latest() - "open", 0)),
    "weekly": sma(2, of=latest(of="high") - "low").on("1w"),
    "rank": sma(2, of=fxsim.ranked(fxsim.returns(2))),
    "z": fxsim.standardised(fxsim.returns()),
}


def book(sleeve, **settings):
    return fxsim.configure(DATA, sleeve, market="fx", costs=[], cash_rate=0, **settings)


def test_they_are_the_same_in_plain_python():
    named = KINDS | {"mixed": mixed(), "sector": fxsim.demeaned("close", by="sector")}
    plan = Plan(watching(DATA, named, {"market": "fx", "instruments": SECTORS, "end": "2021-04-30"}))
    native, plain = plan.simulation(), plan.simulation(plain=True)
    for batch in plan.batches(40):
        native.run(batch)
        plain.run(batch)
        for one, other in zip(native.plugins[:-1], plain.plugins[:-1], strict=True):
            assert one.is_compiled and not other.is_compiled
            same(one.context.out, other.context.out, one.who)


def test_no_value_changes_when_later_bars_are_cut_off():
    whole = table(DATA, KINDS | {"mixed": mixed()}, market="fx")
    cut = table(
        {name: each[:"2021-06-16"] for name, each in DATA.items()}, KINDS | {"mixed": mixed()}, market="fx"
    )
    assert cut.equals(whole.head(len(cut)))


def test_a_split_leaves_no_trace():
    adjusted = {name: random_bars(k, 60, start="2024-02-01") for k, name in enumerate("AB")}
    raw = adjusted | {"A": adjusted["A"].copy()}
    raw["A"].loc[:"2024-03-12"] *= [4, 4, 4, 4, 0.25]
    splits = {
        "series": {"splits": rows(["2024-03-13"], value=[4.0])},
        "instruments": {"A": {"splits": "splits"}},
    }
    found, expected = (
        table(raw, KINDS, start="2024-03-13", **splits),
        table(adjusted, KINDS, start="2024-03-13"),
    )
    for name in found.columns[2:]:
        same(found[name], expected[name], name)
    assert table(raw, {"fleeting": np.log(latest()) + 1}, **splits)["fleeting"].is_finite().all()
    for mixture in (latest() - 5, np.log(latest()), fxsim.demeaned("close"), latest() + fxsim.returns()):
        with pytest.raises(fxsim.ConfigError, match="changes by no fixed factor"):
            table(raw, {"x": sma(3, of=mixture)}, **splits)
    given = fxsim.series("splits")  # as with earnings, nothing says whether it is for each share
    for ratio in (given / latest(), "volume" * sma(2, of=2 * given), fxsim.demeaned(given) / "close"):
        with pytest.raises(fxsim.ConfigError, match="series over a price"):
            table(raw, {"x": sma(3, of=ratio)}, **splits)
    for known in (given * fxsim.returns(), (given > 0) * latest(), fxsim.where(given, "close", 0)):
        assert table(raw, {"x": sma(3, of=known)}, **splits)["x"].is_finite().any()


def test_a_sleeve_on_longer_bars_has_its_signal_on_them():
    def equity(sleeve):
        return fxsim.run(book(sleeve)).summary["final_equity"]

    signal = mixed(longer="1mo")
    assert equity(Hold(signal, every="1w")) == equity(Hold(signal.on("1w"))) != equity(Hold(signal))


@pytest.mark.parametrize("threads", [True, False])
def test_a_sweep_equals_separate_runs(threads, monkeypatch):
    """Where `fast` is 12, the two averages are one."""
    monkeypatch.setattr(sys.modules[fxsim.sweep.__module__], "suits_threads", lambda *_: threads)
    grid = {"sleeves.hold.signal.fast": [12, 4, 2, 3], "sleeves.hold.signal.longer": ["1w", "1mo"]}
    trials = fxsim.sweep(book(Hold(mixed), start="2021-06-01"), grid, workers=2).trials
    for fast, longer, found in trials.select(*grid, "final_equity").rows():
        assert (
            found
            == fxsim.run(book(Hold(mixed(fast, longer=longer)), start="2021-06-01")).summary["final_equity"]
        )


def test_a_simulation_serves_again_only_while_shared_parts_stay_equal():
    def serves(first, second):
        one, other = Plan(book(Hold(first))), Plan(book(Hold(second)))
        return Reuse(one.simulation()).to(other.blueprint, other.batches)

    assert serves(mixed(4), mixed(5)) and serves(mixed(4), mixed(12))
    assert not serves(mixed(12), mixed(4))
    assert not serves(sma(2) + 1, sma(2) * 1) and not serves(sma(2) + 1, sma(2) + 0)


def test_a_hand_over_carries_every_part_of_a_signal():
    """The successor has seen only the last ten days, so all else that it knows must be handed to it."""
    plan = Plan(book(Hold(mixed)))
    whole, old, new = plan.simulation(), plan.simulation(), standing_by(plan.simulation())
    (batch,) = plan.batches()
    close = int(np.unique(batch.closes["time"])[200])
    old.run_until(plan.batches, close)
    new.run_until(lambda: plan.batches(since=close - 10 * fxsim.DAY), close)
    hand_over(old, new, [], [])
    for each in (whole, new):
        each.run(batch)
    assert new.summary()["final_equity"] == whole.summary()["final_equity"]


def test_a_verdict_searches_a_signals_parameters_and_runs_it_on_placebo_markets():
    def trend(window=5):
        return np.sign(latest() / sma(window) - 1) + fxsim.demeaned(fxsim.returns())

    prices = {name: trending(k) for k, name in enumerate("AB")}
    changes = {"validate.grid": {"sleeves.hold.signal.window": [4, 60]}, "validate.baseline": "cash"}
    changes |= {"validate.train": "6mo", "validate.test": "6mo", "instruments": {"*": NO_SWAP}}
    found = fxsim.validate(
        fxsim.configure(prices, Hold(trend), market="fx", costs=[], cash_rate=0), changes, workers=1
    )
    assert set(found.folds["sleeves.hold.signal.window"]) == {4}
    assert found.summary["verdict"] == "PASS" and found.summary["placebo_p_value"] < 0.05


def test_an_audit_passes():
    assert fxsim.audit(book(Hold(mixed)), cuts=2).passed


def test_an_episode_that_observes_them_replays():
    sleeve = fxsim.AgentSleeve(
        observation=[mixed(), fxsim.macd(3, 6, 2).line, "action"], episode=30, symbols="A"
    )
    env = fxsim.make_env(book(sleeve))
    infos = episode(env, seed=1)[2]
    assert fxsim.run(env.replay()).summary["final_equity"] == infos["equity"].iloc[-1]


def test_a_live_session_resumes(tmp_path):
    ticks, sleeves = bars(150), [{"use": Hold(mixed(longer="10min") + fxsim.beta("45min", "AAA") / 9)}]
    live = config(piped(), sleeves=sleeves)
    fxsim.paper(live, out=tmp_path, stdin=io.BytesIO(json_lines(ticks[:206])))
    assert_same(paper_bar_by_bar(live, ticks[206:], tmp_path), fxsim.run(config(ticks, sleeves=sleeves)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Hold(fxsim.returns() * 2), Hold(fxsim.returns() * 3)),
        (Hold(fxsim.returns() * 2), Hold(fxsim.returns() / 2)),
        (Hold(2 * fxsim.returns().on("1w")), Hold(2 * fxsim.returns())),
        (
            {"use": Hold(sma(1)), "signal": lambda: fxsim.returns()},
            {"use": Hold(sma(1)), "signal": lambda: -fxsim.returns()},
        ),
    ],
)
def test_another_signal_is_not_resumed(first, second, tmp_path):
    stop_after(book(first), tmp_path / "session", 50)
    with pytest.raises(fxsim.ConfigError, match="changed since this session began"):
        fxsim.paper(book(second), out=tmp_path / "session")
    assert_same(fxsim.paper(book(first), out=tmp_path / "session"), fxsim.run(book(first)))
    fxsim.sweep(book(first), {"run.delay": [0]}, out=tmp_path / "sweep", workers=1)
    with pytest.raises(fxsim.ConfigError):
        fxsim.sweep(book(second), {"run.delay": [0]}, out=tmp_path / "sweep", workers=1)
