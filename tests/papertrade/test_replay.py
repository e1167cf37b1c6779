import json
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from rigs.paper import MONDAY, Running, assert_same, bars, config, status_of, stop_after

import fxsim
from fxsim.data_samples import example_path, examples
from fxsim.papertrade import pace, session


@pytest.mark.parametrize("name", examples())
def test_every_example_equals_its_backtest_though_stopped_and_resumed(name, tmp_path):
    stopped = stop_after(example_path(name), tmp_path, 100)
    assert not stopped.summary["paper"]["ended"]
    steps = len(stopped.equity)
    result, backtest = fxsim.paper(example_path(name), out=tmp_path), fxsim.run(example_path(name))
    assert steps < len(result.equity)
    assert_same(result, backtest)
    assert result.summary["assumptions"] == backtest.summary["assumptions"]


@pytest.mark.parametrize("name", ["book", "dqn"])
def test_built_in_plugins_resume_as_plain_python_too(name, tmp_path, monkeypatch):
    changes = {"run.end": "2009-01-20" if name == "dqn" else "2001-09-01"}
    backtest = fxsim.run(example_path(name), changes)
    monkeypatch.setattr(session, "Simulation", partial(session.Simulation, plain=True))
    fxsim.paper(
        example_path(name), {"run.end": "2009-01-09" if name == "dqn" else "2001-07-15"}, out=tmp_path
    )
    assert_same(fxsim.paper(example_path(name), changes, out=tmp_path), backtest)


class Trend(fxsim.Sleeve):
    bars_seen: int = 0

    def features(self):
        return {"mean": fxsim.sma("90min")}

    def arrays(self, n):
        return {"highest": np.zeros(n)}

    def on_bar(self, bar):
        self.bars_seen += 1
        for i in range(bar.n):
            self.highest[i] = max(self.highest[i] * 0.999, bar.close[i])
            near_high = bar.close[i] > 0.97 * self.highest[i]
            bar.target[i] = 0.4 if near_high and bar.close[i] > bar.mean[i] and self.bars_seen % 50 else 0.0


@pytest.mark.parametrize("cls", [Trend, fxsim.compiled(Trend)], ids=["plain", "compiled"])
def test_a_plugins_state_and_features_come_back(cls, tmp_path):
    setup = config(bars(900), sleeves=[{"use": cls()}])
    for _ in range(3):
        stop_after(setup, tmp_path, 100)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


def test_the_folder_is_an_ordinary_run_folder(tmp_path):
    result = fxsim.paper(config(bars(50)), out=tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text())["kind"] == "paper"
    assert fxsim.load(tmp_path).fills.equals(result.fills)
    assert result.summary["paper"] == {"ended": True, "time": "2024-03-04T00:50:00+00:00", "departures": []}


def test_running_a_finished_session_again_doubles_nothing(tmp_path):
    setup = config(bars(50))
    fxsim.paper(setup, out=tmp_path)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


def test_a_finished_session_goes_on_when_its_file_has_grown(tmp_path):
    prices, path = bars(3000), tmp_path / "prices.csv"
    prices.head(2000).write_csv(path)
    fxsim.paper(config(path), out=tmp_path / "out")
    prices.write_csv(path)
    assert_same(fxsim.paper(config(path), out=tmp_path / "out"), fxsim.run(config(path)))


def test_a_session_may_be_given_a_later_end(tmp_path):
    setup = config(bars(100, step=timedelta(hours=1)))
    fxsim.paper(setup, {"run.end": "2024-03-05"}, out=tmp_path)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


@pytest.mark.parametrize("limit", [{"max_drawdown": 0.05}, {"max_exposure": 1.2}])
def test_a_limit_flattens_and_halts_for_good(limit, tmp_path):
    sleeve = {"use": "buy_hold", "weights": {"AAA": 0.9, "BBB": 0.9}}
    setup = config(bars(600), sleeves=[sleeve], limits=limit)
    stop_after(setup, tmp_path, 300)
    assert fxsim.status(tmp_path)["halted"] == next(iter(limit))
    result = fxsim.paper(setup, out=tmp_path)
    assert_same(result, fxsim.run(setup))
    assert result.summary["positions"] == {}
    assert result.fills["time"].max() == result.halts["time"][0]
    assert result.fills.group_by("symbol").agg(pl.sum("quantity"))["quantity"].abs().max() < 1e-6


def test_events_reach_subscribers_as_in_a_backtest_and_only_once_committed(tmp_path):
    setup, expected, heard = config(bars(200)), [], []
    fxsim.run(setup, subscribe={fxsim.events.Event: expected.append})

    def hear(event):
        heard.append(event)
        if isinstance(event, fxsim.events.Fill):
            assert fxsim.status(tmp_path)["time"] >= event.time.isoformat()

    fxsim.paper(setup, out=tmp_path, subscribe={fxsim.events.Event: hear})
    heard = [event for event in heard if not isinstance(event, fxsim.events.NextOrder)]
    assert heard == expected[: len(heard)]
    assert expected[len(heard) - 1].time == expected[-1].time
    still_open = {type(event).__name__ for event in expected[len(heard) :]}
    assert {"Day"} <= still_open <= {"Day", "SleeveDay", "Holding", "Profit", "RoundTrip"}


class Clock:
    """Stands in for the pacer's clock. Every sleep lasts too long."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 0.003


def step_times(setup, out, speed, monkeypatch):
    clock, times = Clock(), []
    monkeypatch.setattr(pace, "time", clock)
    fxsim.paper(
        setup, out=out, speed=speed, subscribe={fxsim.events.Equity: lambda _: times.append(clock.now)}
    )
    return np.array(times)


def test_the_clock_does_not_drift(tmp_path, monkeypatch):
    times = step_times(config(bars(300)), tmp_path, 600, monkeypatch)
    late = times - 0.1 * np.arange(300)
    assert late.min() >= -1e-6
    assert late.max() < 0.004


def test_closed_hours_and_the_warm_up_take_no_time(tmp_path, monkeypatch):
    days = [MONDAY + timedelta(days=day, hours=14.5) for day in (3, 4, 7)]  # Thursday, Friday and Monday
    prices = pl.concat(bars(13, step=timedelta(minutes=30), first=first) for first in days)
    setup = config({"path": prices, "market": "us_equity"}, run={"start": "2024-03-08"})
    times = step_times(setup, tmp_path, 1800, monkeypatch)
    assert times == pytest.approx(np.arange(26), abs=0.004)


def test_a_paused_session_takes_single_steps(tmp_path):
    with Running(config(bars(50)), tmp_path, speed=1) as running:
        running.reach(1)
        running.controls.paused = True
        running.controls.steps += 2
        running.stays_at(3)
        running.controls.speed, running.controls.paused = pace.MAX, False
        assert running.result().summary["paper"]["ended"]
    assert status_of(tmp_path)["steps"] == 50


@pytest.mark.parametrize("speed", [0, -1, "fast", float("nan")])
def test_a_speed_must_be_positive(speed, tmp_path):
    with pytest.raises(fxsim.ConfigError, match="speed"):
        fxsim.paper(config(bars(10)), out=tmp_path, speed=speed)
