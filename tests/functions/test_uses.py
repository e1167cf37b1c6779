"""Functions in configs, searches, verdicts, audits and resumed sessions."""

import io
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from rigs.functions import Follow, paper_bar_by_bar, prices
from rigs.paper import assert_same, bars, config, json_lines, piped, stop_after

import fxsim
from fxsim.engine.running.warm_up import warm_instant
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import run_through

SOURCE = """
def trend(closes, window=20):
    return (closes > closes.rolling(window).mean()) / closes.shape[1]
"""


def trend(closes, window=20):
    return (closes > closes.rolling(window).mean()) / closes.shape[1]


def book(sleeve, count=300):
    return fxsim.configure(prices(count), sleeve, market="fx", costs=[])


def written(folder, source=SOURCE):
    prices(300).to_csv(folder / "prices.csv")
    (folder / "mine.py").write_text(source)
    text = '[[data]]\npath = "prices.csv"\nmarket = "fx"\n[[sleeves]]\nuse = "mine.py:trend"\nwindow = 7\n'
    (folder / "book.toml").write_text(text)
    return folder / "book.toml"


@pytest.mark.parametrize("threads", [True, False])
def test_a_sweep_varies_the_keywords(threads, monkeypatch):
    monkeypatch.setattr(sys.modules[fxsim.sweep.__module__], "suits_threads", lambda *_: threads)
    windows = [5, 10, 40, 80]
    sleeve = fxsim.Weights(lambda closes, window: (closes > closes.rolling(window).mean()) / 3)
    found = fxsim.sweep(book(sleeve), {"sleeves.weights.window": windows}, workers=2)
    tables = [fxsim.run(book(fxsim.Weights(trend(prices(300), window)))) for window in windows]
    equities = found.trials.sort("sleeves.weights.window")["final_equity"].to_list()
    assert equities == [each.summary["final_equity"] for each in tables]


def test_a_sweep_varies_what_a_computed_feature_closes_over():
    class Smooth(Follow):
        feature: None = None
        window: int = 2

        def features(self):
            return {"signal": fxsim.computed(lambda bars: bars.close.pct_change(self.window))}

    found = fxsim.sweep(book(Smooth()), {"sleeves.0.window": [2, 9]}, workers=1).trials.sort(
        "sleeves.0.window"
    )
    built_in = [fxsim.run(book(Follow(fxsim.returns(window)))).summary["final_equity"] for window in (2, 9)]
    assert found["final_equity"].to_list() == pytest.approx(built_in, rel=1e-12)


def test_a_config_names_a_function_in_a_file(tmp_path):
    path = written(tmp_path)
    for changes, window in (({}, 7), ({"sleeves.trend.window": 30}, 30)):
        result = fxsim.run(path, changes, out=tmp_path / "out", overwrite=True)
        assert result.fills.equals(fxsim.run(book(fxsim.Weights(trend, window=window))).fills)
        assert list(result.summary["sleeves"]) == ["trend"]
    with pytest.raises(fxsim.ConfigError, match="Did you mean 'trend'"):
        fxsim.run(path, {"sleeves.0.use": "mine.py:trnd"})


def test_a_validation_with_a_grid_equals_that_of_the_same_rule_as_a_class():
    class Trend(fxsim.Sleeve):
        window: int = 20

        def features(self):
            return {"mean": fxsim.sma(self.window)}

        def on_bar(self, bar):
            bar.target[:] = (bar.close > bar.mean) / bar.n

    def blank_at_first(closes, window=20):
        return trend(closes, window).where(closes.rolling(window).mean().notna())

    changes = {
        "validate.grid": {"sleeves.0.window": [5, 60]},
        "validate.train": "6mo",
        "validate.test": "6mo",
    }
    ours, theirs = (
        fxsim.validate(book(sleeve, 700), changes, workers=1)
        for sleeve in (fxsim.Weights(blank_at_first), Trend())
    )
    assert ours.summary["uplift"] == theirs.summary["uplift"]


def test_a_function_is_warm_at_its_first_value():
    def warm_row(function):
        setup = RunCache(book(fxsim.Weights(function))).setup({})
        times = np.unique(next(iter(setup.history())).closes["time"])
        return times.searchsorted(warm_instant(setup.simulation(), setup.history))

    assert (
        warm_row(lambda closes: (closes.expanding().count().shift(30) > 9).where(closes.shift(30) > 0) * 0.1)
        == 30
    )
    assert warm_row(lambda closes: (closes.shift(40) > 0) / 3) == 40


def test_other_batches_get_one_fresh_call():
    calls = []

    def counted(closes):
        calls.append(len(closes))
        return trend(closes)

    run_cache = RunCache(book(fxsim.Weights(counted)))
    setup = run_cache.setup({})
    assert setup.calls_functions
    assert not RunCache(book("buy_hold")).setup({}).calls_functions
    run_cache.built(setup)
    calls.clear()
    inverted = [
        replace(each, closes=each.closes | {"close": 1e4 / each.closes["close"]}) for each in setup.history()
    ]
    other = setup.on(lambda: inverted)
    expected = fxsim.backtest(1e4 / prices(300), fxsim.Weights(trend(1e4 / prices(300))), market="fx")
    for simulation in (other.simulation(), run_cache.built(other)[0]):
        run_through(simulation, other.history)
        assert simulation.figures()["final_equity"] == expected.summary["final_equity"]
    assert calls == [300]


def versions():
    """Two functions with the same name and other code, in each of the ways to give one."""
    pair = (
        lambda closes, window=3: closes.pct_change(window),
        lambda closes, window=3: -closes.pct_change(window),
    )
    yield [fxsim.Weights(each) for each in pair]
    yield [fxsim.Weights(partial(each, window=4)) for each in pair]
    pair = lambda bars: bars.close.pct_change(), lambda bars: -bars.close.pct_change()
    yield [Follow(fxsim.sma(2, of=fxsim.computed(each))) for each in pair]


@pytest.mark.parametrize("sleeves", list(versions()))
def test_other_code_is_not_resumed(sleeves, tmp_path):
    first, second = (book(sleeve, 100) for sleeve in sleeves)
    fxsim.paper(first, {"run.end": "2021-03-01"}, out=tmp_path / "session")
    with pytest.raises(fxsim.ConfigError, match="function <lambda> is not the same"):
        fxsim.paper(second, out=tmp_path / "session")
    assert_same(fxsim.paper(first, out=tmp_path / "session"), fxsim.run(first))
    fxsim.sweep(first, {"run.delay": [0, 1]}, out=tmp_path / "sweep", workers=1)
    fxsim.sweep(first, {"run.delay": [0, 1]}, out=tmp_path / "sweep", workers=1)
    with pytest.raises(fxsim.ConfigError, match="plugin"):
        fxsim.sweep(second, {"run.delay": [0, 1]}, out=tmp_path / "sweep", workers=1)


def test_a_session_of_a_file_resumes_until_the_file_changes(tmp_path):
    path = written(tmp_path)
    stop_after(path, tmp_path / "session", 70)
    assert_same(fxsim.paper(path, out=tmp_path / "session"), fxsim.run(path))
    written(tmp_path, SOURCE.replace(">", "<"))
    with pytest.raises(fxsim.ConfigError, match=r"mine\.py is not the same"):
        fxsim.paper(path, out=tmp_path / "session")


def test_a_live_session_on_longer_bars_resumes(tmp_path):
    rows = bars(120)
    feature = fxsim.computed(lambda bars: (bars.high - bars.low.shift()) / bars.close).on("10min")
    sleeves = [{"use": fxsim.Weights(trend, window=3, every="5min")}, {"use": Follow(feature)}]
    live = config(piped(), sleeves=sleeves)
    fxsim.paper(live, out=tmp_path, stdin=io.BytesIO(json_lines(rows[:126])))
    assert_same(paper_bar_by_bar(live, rows[126:], tmp_path), fxsim.run(config(rows, sleeves=sleeves)))


def test_a_live_session_stops_when_a_new_bar_changes_the_past(tmp_path):
    sleeves = [
        {"use": fxsim.Weights(lambda closes: closes.shift(-1).fillna(0.0) * (len(closes) == 11) / 1000)}
    ]
    with pytest.raises(fxsim.PluginError, match="looks ahead"):
        paper_bar_by_bar(config(piped(), sleeves=sleeves), bars(11), tmp_path)


def test_an_audit_passes_an_honest_function_and_reports_a_leak(tmp_path):
    assert fxsim.audit(written(tmp_path), cuts=2).passed
    found = fxsim.audit(
        written(tmp_path, SOURCE.replace("(window)", "(window, center=True)")), cuts=2
    ).findings
    assert [each.kind for each in found] == ["look_ahead"] * len(found)
    assert any("looks ahead: its function gives" in each.message for each in found)


def test_an_audit_finds_a_sleeve_that_keeps_what_its_function_was_given():
    class Hoarder(fxsim.Sleeve):
        def features(self):
            self.last = []
            return {
                "signal": fxsim.computed(lambda bars: self.last.append(bars.close.iloc[-1]) or bars.close)
            }

        def on_bar(self, bar):
            bar.target[0] = self.last[0] / 1000

    assert [each.kind for each in fxsim.audit(book(Hoarder(), 40), cuts=1).findings] == ["look_ahead"]


def test_a_run_without_functions_does_not_import_pandas(tmp_path):
    code = (
        "import fxsim, sys; fxsim.run(sys.argv[1], {'sleeves': "
        "[{'use': 'buy_hold'}]}); assert not {'pandas', 'fxsim.engine.functions.calling'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, written(tmp_path)], check=True)
