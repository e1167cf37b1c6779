"""The results of sessions that have not stopped cleanly, or whose input stopped part way."""

import io
from datetime import timedelta

import pytest
from rigs.paper import Running, assert_same, bars, config, crash_after, json_lines, piped

import fxsim
from fxsim.data_samples import example_path
from fxsim.papertrade.results import results_so_far
from fxsim.papertrade.store import checkpoints


def steps_saved(folder):
    try:
        with results_so_far(folder) as copy:
            return len(fxsim.load(copy).equity)
    except fxsim.DataError:
        return 0


def test_a_running_session_has_the_results_of_its_backtest_so_far(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "IDLE_SECONDS", 0.0)
    prices, out = bars(100, step=timedelta(hours=1)), tmp_path / "out"
    backtest = fxsim.run(config(prices.head(120)), out=tmp_path / "backtest")
    with Running(config(piped(bar="1h")), out, pipe=True) as session:
        session.send(json_lines(prices.head(120)))
        session.reach(60)
        session.until(lambda: steps_saved(out) == 60)
        with results_so_far(out) as copy:
            assert_same(fxsim.load(copy), backtest)  # with the half of a day that is still open
            assert (copy / "basket.parquet").read_bytes() == (backtest.folder / "basket.parquet").read_bytes()
        assert "was running" in fxsim.report(out).read_text(encoding="utf-8")
        session.send(json_lines(prices.slice(120)))
        assert_same(session.result(), fxsim.run(config(prices)))


def test_a_killed_replay_is_reported_as_of_its_checkpoint_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_COMMITS", 3)
    monkeypatch.setattr(checkpoints, "MOST_SECONDS", 100)
    crash_after(config(bars(600)), tmp_path, 300)
    with results_so_far(tmp_path) as copy:
        result = fxsim.load(copy)
        assert_same(result, fxsim.run(config(bars(600).head(2 * 3 * 64))))
    assert "it had reached 2024-03-04 05:20:00 UTC" in result.summary["assumptions"][-1]
    assert "it had reached" in fxsim.report(tmp_path).read_text(encoding="utf-8")


def test_a_session_without_a_checkpoint_of_results_says_so(tmp_path):
    crash_after(config(bars(600)), tmp_path, 10)
    with pytest.raises(fxsim.DataError, match="no results yet"):
        fxsim.report(tmp_path)


def test_marking_the_open_day_at_every_checkpoint_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_COMMITS", 1)
    monkeypatch.setattr("fxsim.papertrade.session.MOST_STEPS", 37)
    book, end = example_path("book"), {"run.end": "2003-01-01"}
    assert_same(fxsim.paper(book, end, out=tmp_path), fxsim.run(book, end))


@pytest.mark.parametrize(
    ("spec", "cut"),
    [({}, 61), ({"bar": "1min", "resample": "5min"}, 64)],
    ids=["one of two bars", "resampled"],
)
def test_a_step_that_a_pipe_left_unfinished_counts_and_is_taken_afresh_on_resuming(spec, cut, tmp_path):
    prices, setup = bars(100), config(piped(**spec))
    result = fxsim.paper(setup, out=tmp_path, stdin=io.BytesIO(json_lines(prices.head(cut))))
    assert_same(result, fxsim.run(config({"path": prices.head(cut), **spec})))
    assert "takes it afresh" in result.summary["assumptions"][-1]
    assert fxsim.status(tmp_path)["steps"] == len(result.equity) - 1
    result = fxsim.paper(setup, out=tmp_path, stdin=io.BytesIO(json_lines(prices.slice(cut))))
    assert_same(result, fxsim.run(config({"path": prices, **spec})))
    assert result.summary["paper"]["feed_events"] == {}
