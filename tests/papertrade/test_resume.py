import io
import json
import random
import signal
import sqlite3
import subprocess
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from unittest import mock

import numpy as np
import orjson
import polars as pl
import pytest
from rigs.paper import (
    Running,
    assert_same,
    bars,
    config,
    crash_after,
    json_lines,
    piped,
    start,
    status_of,
    stop_after,
    until,
)

import fxsim
from fxsim.data_samples import SAMPLES, example_path
from fxsim.papertrade.store import journal as journals
from fxsim.papertrade.store.packing import pack, unpack
from fxsim.results.folder import REPORT_MARK


def change_journal(folder, statement, *values):
    with closing(sqlite3.connect(folder / journals.NAME)) as db, db:
        return db.execute(statement, values).fetchall()


def test_kills_at_random_moments_lose_and_double_nothing(tmp_path):
    bars(3000).write_csv(tmp_path / "prices.csv")
    path, out, lines = tmp_path / "book.toml", tmp_path / "out", tmp_path / "events.jsonl"
    path.write_text('[[data]]\npath = "prices.csv"\nmarket = "crypto"\n[[sleeves]]\nuse = "sma_cross"\n')
    backtest, chance = fxsim.run(path), random.Random(1)
    for _ in range(3):
        before = max(status_of(out)["steps"], 0)
        with start("paper", path, "--out", out, "--speed", 60_000, "--events", lines) as process:
            until(lambda before=before: status_of(out)["steps"] > before)
            time.sleep(chance.uniform(0, 0.3))
            process.kill()
    assert 0 < status_of(out)["steps"] < 3000
    assert_same(fxsim.paper(path, out=out, events=lines), backtest)
    written = [json.loads(line) for line in lines.read_text().splitlines()]
    assert [each["equity"] for each in written if each["type"] == "equity"] == backtest.equity[
        "equity"
    ].to_list()
    assert [each["price"] for each in written if each["type"] == "fill"] == backtest.fills["price"].to_list()


BUY_WITH_STOP = """
import fxsim

class Once(fxsim.Sleeve):
    done: bool = False

    def on_bar(self, bar):
        if not self.done:
            self.done = True
            bar.order(0, 10)
            bar.protect(0, stop_loss=90)
"""
PIPED_BOOK = """
account.cash = 10_000
data = [{path = "-", symbol = "X", market = "crypto", bar = "1d"}]
sleeves = [{use = "once.py:Once"}]
costs = [{use = "fee", minimum = 1}]
"""


def test_a_fill_and_its_stop_survive_a_kill(tmp_path):
    (tmp_path / "once.py").write_text(BUY_WITH_STOP)
    (tmp_path / "book.toml").write_text(PIPED_BOOK)
    out = tmp_path / "out"

    def bar(day, *prices):
        row = dict(zip(("open", "high", "low", "close"), prices, strict=True))
        return orjson.dumps({"date": f"2024-01-0{day}", **row}) + b"\n"

    with start("paper", tmp_path / "book.toml", "--out", out, stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(bar(1, 100, 100, 100, 100) + bar(2, 100, 101, 99, 100))
        until(lambda: status_of(out)["steps"] == 2)
        assert fxsim.status(out)["running"]
        process.kill()
    with Running(tmp_path / "book.toml", out, pipe=True) as session:
        session.send(bar(3, 100, 106, 95, 105))
        session.reach(3)
        found = fxsim.status(out)
        assert (found["cash"], found["equity"], found["fills"]) == (8_999, 10_049, 1)
        assert found["positions"] == {"X": {"quantity": 10, "price": 105, "value": 1050}}
        assert [(order["stop_loss"], order["quantity"]) for order in found["orders"]] == [(90, -10)]
        session.send(bar(4, 104, 104, 85, 88))
        assert session.result().fills.select("quantity", "price").rows() == [(10, 100), (-10, 90)]


def test_a_signal_stops_the_session_and_leaves_results(tmp_path):
    with start("paper", "--example", "book", "--out", tmp_path, "--speed", 1) as process:
        until(lambda: status_of(tmp_path).get("trading"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        assert b"resumes" in process.stderr.read()
    assert not fxsim.load(tmp_path).summary["paper"]["ended"]


class Dice(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0], bar.target[1] = np.random.random() / 2, random.random() / 2


@pytest.mark.parametrize("cls", [Dice, fxsim.compiled(Dice)], ids=["plain", "compiled"])
def test_global_generators_are_saved(cls, tmp_path):
    from fxsim.papertrade.store.randomness import load_generators, save_generators

    setup, before = config(bars(800), sleeves=[{"use": cls()}]), save_generators()
    backtest = fxsim.run(setup)
    load_generators(before)
    stop_after(setup, tmp_path, 100)
    fxsim.run(setup)  # which moves the generators on
    crash_after(setup, tmp_path, 100)
    assert_same(fxsim.paper(setup, out=tmp_path), backtest)


class Counts(fxsim.Sleeve):
    def on_bar(self, bar):
        self.seen = getattr(self, "seen", 0) + 1
        bar.target[0] = self.seen % 7 / 10


class Shares(fxsim.Sleeve):
    calls = 0

    def on_bar(self, bar):
        Shares.calls += 1


GENERATOR = np.random.default_rng(0)


class Draws(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = GENERATOR.random()


@dataclass
class Trade:
    price: float


class Forgets(fxsim.Sleeve):
    last: dict = {}  # noqa: RUF012

    def on_bar(self, bar):
        self.last[0] = Trade(bar.close[0])  # the annotation does not say what it holds


class Filters(fxsim.Sleeve):
    def on_bar(self, bar):
        self.filter = Trade(bar.close[0])


class Views(fxsim.Sleeve):
    def on_bar(self, bar):
        if not hasattr(self, "wanted"):
            self.wanted = bar.target[:1]
        self.wanted += 0.01


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (Filters, "self.filter"),
        (Views, "self.wanted"),
        (Forgets, "self.last"),
        (Shares, "Shares.calls"),
        (Draws, "GENERATOR"),
    ],
)
def test_memory_that_would_be_lost_is_refused_by_name(cls, name, tmp_path):
    with pytest.raises(fxsim.PluginError, match=f"`{name}`"):
        fxsim.paper(config(bars(20), sleeves=[{"use": cls()}]), out=tmp_path)


class Remembers(fxsim.Sleeve):
    recent: deque = deque(maxlen=5)  # noqa: RUF012
    last: dict[int, tuple[float, float]] = {}  # noqa: RUF012

    def on_bar(self, bar):
        self.recent.append(bar.close[0])
        bar.target[0] = float(bar.close[0] > np.mean(self.recent) > self.last.get(0, (0, 0))[0])
        self.last[0] = bar.low[0], bar.high[0]


class Undeclared(fxsim.Sleeve):
    trades: list[Trade] = []  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.before = self.sums = np.zeros(2)
        self.levels = {(0, "low"): deque(maxlen=3)}
        self.lows = self.levels[0, "low"]
        self.dice = random.Random(1)
        self.is_new = True

    def on_bar(self, bar):
        vars(self).pop("is_new", None)
        self.sums = self.sums + bar.close
        self.sums.flags.writeable = False  # as from pandas
        self.lows.append(bar.low[0])
        self.trades.append(Trade(bar.close[0]))
        memory = self.sums[0] + self.before[0] + sum(self.levels[0, "low"]) + self.trades[0].price
        bar.target[0] = (memory + self.dice.random()) % 1


@pytest.mark.parametrize("cls", [Remembers, Counts, Undeclared])
def test_plain_data_comes_back_whether_or_not_it_is_annotated(cls, tmp_path):
    setup = config(bars(300), sleeves=[{"use": cls()}])
    stop_after(setup, tmp_path, 100)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


class SavesItself(Counts):
    def save(self):
        return getattr(self, "seen", 0)

    def load(self, saved):
        self.seen = saved


def test_a_plugin_may_save_and_load_itself(tmp_path):
    setup = config(bars(600), sleeves=[{"use": SavesItself()}])
    stop_after(setup, tmp_path, 100)
    crash_after(setup, tmp_path, 100)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


class ReadsTheTime(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = time.time() % 1


def test_a_past_that_does_not_repeat_is_refused(tmp_path):
    setup = config(bars(300), sleeves=[{"use": ReadsTheTime()}])
    crash_after(setup, tmp_path, 10)
    with pytest.raises(fxsim.ConfigError, match="cannot be resumed"):
        fxsim.paper(setup, out=tmp_path)


def test_a_changed_config_is_refused_with_its_key(tmp_path):
    setup = config(bars(20))
    fxsim.paper(setup, out=tmp_path)
    with pytest.raises(fxsim.ConfigError, match=r"sleeves\.0\.fast was 2 and is now 3"):
        fxsim.paper(setup, {"sleeves.sma_cross.fast": 3}, out=tmp_path)
    fresh = fxsim.paper(setup, {"sleeves.sma_cross.fast": 3}, out=tmp_path, overwrite=True)
    assert_same(fresh, fxsim.run(setup, {"sleeves.sma_cross.fast": 3}))


def test_a_changed_plugin_or_helper_is_refused(tmp_path):
    (tmp_path / "sizes.py").write_text("SIZE = 0.5\n")
    source = "import fxsim, sizes\nclass Hold(fxsim.Sleeve):\n    def on_bar(self, bar): bar.target[0] = sizes.SIZE\n"
    (tmp_path / "hold.py").write_text(source)
    setup = config(bars(20), sleeves=[{"use": f"{tmp_path}/hold.py:Hold"}])
    fxsim.paper(setup, out=tmp_path / "out")
    (tmp_path / "sizes.py").write_text("SIZE = 0.6\n")
    with pytest.raises(fxsim.ConfigError, match=r"sizes\.py is not the same"):
        fxsim.paper(setup, out=tmp_path / "out")


def test_a_learner_shows_its_uncertainty_and_its_model_may_not_change(tmp_path):
    model, out = tmp_path / "model.safetensors", tmp_path / "out"
    model.write_bytes((SAMPLES / "dqn.safetensors").read_bytes())
    setup = fxsim.Config.load(example_path("dqn"), {"policies.dqn.model": str(model)})
    stop_after(setup, out, 50)
    (uncertainty,) = fxsim.status(out)["uncertainty"].values()
    assert 0 <= uncertainty < 1
    data = model.read_bytes()
    model.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    with pytest.raises(fxsim.FxsimError, match=r"model\.safetensors"):
        fxsim.paper(setup, out=out)


def test_a_changed_class_from_a_notebook_is_refused(tmp_path):
    def defined(size):
        class Hold(fxsim.Sleeve):
            def on_bar(self, bar):
                bar.target[0] = size

        return config(bars(20), sleeves=[{"use": Hold()}])

    fxsim.paper(defined(0.5), out=tmp_path)
    fxsim.paper(defined(0.5), out=tmp_path)
    with pytest.raises(fxsim.ConfigError, match="class Hold is not the same"):
        fxsim.paper(defined(0.6), out=tmp_path)


def test_changed_past_data_is_refused_and_a_changed_future_is_not(tmp_path):
    prices, path, out = bars(500), tmp_path / "prices.csv", tmp_path / "out"

    def write_with_change(row):
        prices.with_columns(high=pl.col("high") + (pl.int_range(1000) == row) * 0.01).write_csv(path)

    prices.write_csv(path)
    stop_after(config(path), out, 50)
    write_with_change(30)
    with pytest.raises(
        fxsim.DataError, match=r"in prices\.csv the high of AAA .* was 94\.66 and is now 94\.67"
    ):
        fxsim.paper(config(path), out=out)
    write_with_change(900)
    assert_same(fxsim.paper(config(path), out=out), fxsim.run(config(path)))


def test_a_second_process_is_refused(tmp_path):
    setup = config(bars(20))
    with Running(setup, tmp_path, speed=1) as session:
        session.reach(1)
        with pytest.raises(fxsim.ConfigError, match="Another fxsim command"):
            fxsim.paper(setup, out=tmp_path, overwrite=True)
        session.stays_at(1)


def test_other_results_and_files_are_left_alone(tmp_path):
    setup = config(bars(20))
    fxsim.run(setup, out=tmp_path / "backtest")
    with pytest.raises(fxsim.ConfigError, match="earlier results"):
        fxsim.paper(setup, out=tmp_path / "backtest")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(fxsim.ConfigError, match="not this session's"):
        fxsim.paper(setup, out=tmp_path / "paper", events=tmp_path / "notes.txt")
    with pytest.raises(fxsim.ConfigError, match="earlier results"):
        fxsim.run(setup, out=tmp_path / "paper")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_results_of_an_earlier_stop_go_when_the_session_goes_on(tmp_path):
    setup = config(bars(600))
    stop_after(setup, tmp_path, 10)
    crash_after(setup, tmp_path, 10)
    with pytest.raises(fxsim.DataError):
        fxsim.load(tmp_path)


@mock.patch("fxsim.papertrade.session.MOST_STEPS", 1000)
def test_a_full_disk_stops_the_session_and_loses_nothing(tmp_path, monkeypatch):
    setup, connect, heard = config(bars(20_000)), sqlite3.connect, []

    def small(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 200")
        return db

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", small)
        with pytest.raises(journals.JournalError, match="disk is full"):
            fxsim.paper(setup, out=tmp_path, subscribe={fxsim.events.Equity: heard.append})
    found = fxsim.status(tmp_path)
    assert (found["steps"], found["equity"]) == (len(heard), heard[-1].equity)
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


@pytest.mark.parametrize("change", ["a field is new", "another release"])
def test_a_checkpoint_from_another_release_is_rebuilt_from_the_bars(change, tmp_path):
    setup = config(bars(600))
    stop_after(setup, tmp_path, 100)
    saved = unpack(change_journal(tmp_path, "SELECT value FROM state WHERE key = 'checkpoint'")[0][0])
    saved["simulation"]["state.step_equity"] = np.array(1.0)
    if change == "a field is new":
        del saved["simulation"]["state.clock.day"]
    else:
        saved["fxsim"]["release"] = np.frombuffer(b"0.0.1", np.uint8)
    change_journal(tmp_path, "UPDATE state SET value = ? WHERE key = 'checkpoint'", pack(saved))
    assert_same(fxsim.paper(setup, out=tmp_path), fxsim.run(setup))


def test_a_newer_or_damaged_journal_is_refused(tmp_path):
    fxsim.paper(config(bars(20)), out=tmp_path)
    change_journal(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(fxsim.DataError, match="newer fxsim"):
        fxsim.status(tmp_path)
    (tmp_path / journals.NAME).write_bytes(b"not a database " * 100)
    with pytest.raises(fxsim.DataError, match="damaged"):
        fxsim.paper(config(bars(20)), out=tmp_path)


def test_a_mistake_costs_no_session_even_with_overwrite(tmp_path):
    prices, out = bars(40), tmp_path / "out"
    fxsim.paper(config(piped()), out=out, stdin=io.BytesIO(json_lines(prices.head(40))))
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(fxsim.DataError, match="No file matches"):
        fxsim.paper(config(tmp_path / "mistyped.csv"), out=out, follow=True, overwrite=True)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    fxsim.paper(config(prices), out=out, overwrite=True)
    assert {path.name for path in out.iterdir()} == set(before)


def test_a_kill_before_the_new_session_has_begun_leaves_the_old_one(tmp_path):
    prices = bars(40)
    fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(prices.head(40))))
    aside = tmp_path / ".replaced"  # as release 0.1.0 left it
    earlier = list(tmp_path.iterdir())
    aside.mkdir()
    for path in earlier:
        path.rename(aside / path.name)
    (aside / ".all").touch()
    journals.Journal(tmp_path, write=True).close()
    result = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(prices.slice(40))))
    assert_same(result, fxsim.run(config(prices)))


def test_an_end_that_the_session_has_passed_is_refused(tmp_path):
    fxsim.paper(config(bars(60)), out=tmp_path)
    with pytest.raises(fxsim.ConfigError, match="has reached 2024-03-04 01:00:00"):
        fxsim.paper(config(bars(60)), {"run.end": "2024-03-04T00:20:00Z"}, out=tmp_path)


def test_a_backtest_may_not_overwrite_a_running_session(tmp_path):
    with Running(config(piped()), tmp_path, pipe=True) as session:
        session.send(json_lines(bars(10)))
        session.reach(10)
        with pytest.raises(fxsim.ConfigError, match="Another fxsim command is writing"):
            fxsim.run(config(bars(10)), out=tmp_path, overwrite=True)
        assert len(session.result().equity) == 10


def test_the_disks_sync_does_not_bring_checkpoints_forward(tmp_path, monkeypatch):
    write, checkpoints = journals.Journal.write, []

    def slowly(journal, state, *more):
        time.sleep(0.3 if more and more[0] else 0)
        checkpoints.append("checkpoint" in state)
        write(journal, state, *more)

    fxsim.run(config(bars(20)))  # compiles
    monkeypatch.setattr(journals.Journal, "write", slowly)
    fxsim.paper(config(bars(20)), out=tmp_path)
    assert sum(checkpoints) == 2  # at the start and the end


def test_the_report_of_an_earlier_stop_goes_when_the_session_goes_on(tmp_path):
    fxsim.paper(config(bars(60)), {"run.end": "2024-03-04T00:20:00Z"}, out=tmp_path)
    (report := tmp_path / "report.html").write_text(REPORT_MARK)
    fxsim.paper(config(bars(60)), out=tmp_path)
    assert not report.exists()


class FailsLate(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = 1 / int(bar.time < 1_709_511_660 * 10**9)  # 00:21


def test_an_end_gives_the_results_up_to_a_plugins_error(tmp_path):
    prices, setup = bars(40), config(piped(), sleeves=[{"use": FailsLate()}])
    fxsim.paper(setup, out=tmp_path, stdin=io.BytesIO(json_lines(prices.head(20))))
    with pytest.raises(fxsim.PluginError):
        fxsim.paper(setup, out=tmp_path, stdin=io.BytesIO(json_lines(prices)))
    end = {"run.end": fxsim.status(tmp_path)["time"]}
    result = fxsim.paper(setup, end, out=tmp_path, stdin=io.BytesIO(json_lines(prices)))
    assert_same(result, fxsim.run(config(prices, sleeves=[{"use": FailsLate()}]), end))


class Sized(fxsim.Sleeve):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def on_bar(self, bar):
        bar.target[0] = self.size


@pytest.mark.parametrize(
    ("size", "patterns", "message"),
    [(0.5, ["*", "A*"], "size was 0.25 and is now 0.5"), (0.25, ["A*", "*"], "the order of")],
)
def test_a_change_that_no_key_shows_is_refused(tmp_path, size, patterns, message):
    def session(size, patterns):
        lots = {pattern: {"lot": len(pattern)} for pattern in patterns}
        fxsim.paper(config(bars(9), sleeves=[{"use": Sized(size)}], instruments=lots), out=tmp_path)

    for _ in range(2):
        session(0.25, ["*", "A*"])
    with pytest.raises(fxsim.ConfigError, match=message):
        session(size, patterns)
