"""Small markets, configs and running sessions for the paper-trading tests."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest import mock

import numpy as np
import polars as pl
import pytest

import fxsim
from fxsim.feeds.live.events import FeedEvent
from fxsim.results.result import TABLES

MONDAY = datetime(2024, 3, 4, tzinfo=UTC)
FXSIM = [sys.executable, "-c", "from fxsim.cli.main import main; main()"]
CROSS = {"use": "sma_cross", "fast": 2, "slow": 5}


def bars(count, symbols=("AAA", "BBB"), step=timedelta(minutes=1), first=MONDAY, seed=0):
    """Long rows in time order, stamped at their opens."""
    random, shape = np.random.default_rng(seed), (count, len(symbols))
    close = (100 * np.exp(random.normal(0, 0.01, shape).cumsum(axis=0))).round(3)
    opening = (close * random.normal(1, 0.003, shape)).round(3)
    prices = {
        "open": opening,
        "high": np.maximum(opening, close),
        "low": np.minimum(opening, close),
        "close": close,
    }
    return pl.DataFrame(
        {
            "time": [f"{first + row * step:%Y-%m-%dT%H:%M:%SZ}" for row in range(count) for _ in symbols],
            "symbol": list(symbols) * count,
            **{name: values.ravel() for name, values in prices.items()},
        }
    )


def config(*data, sleeves=(CROSS,), **tables):
    sources = [each if isinstance(each, dict) else {"path": each} for each in data]
    sources = [{"market": "crypto", **each} for each in sources]
    tables = {"data": sources, "sleeves": list(sleeves), "costs": [{"use": "fee", "bps": 2}], **tables}
    return fxsim.Config.from_tables(tables, os.getcwd())


def piped(symbols=("AAA", "BBB"), bar="1min", **more):
    return {"path": "-", "symbols": list(symbols), "bar": bar, **more}


def json_lines(frame):
    return frame.write_ndjson().encode()


def csv_lines(frame):
    return frame.write_csv(include_header=False).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def assert_same(paper, backtest, lacking=None):
    """`lacking` has the columns that a stored journal did not record, or None for a whole table."""
    assert backtest.summary["fills"] > 0
    for name in TABLES:
        columns = (lacking or {}).get(name, [])
        if columns is not None:
            assert getattr(paper, name).drop(columns).equals(getattr(backtest, name).drop(columns)), name
    figures = {key: value for key, value in backtest.summary.items() if key != "assumptions"}
    assert {key: paper.summary[key] for key in figures} == json.loads(json.dumps(figures))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def status_of(folder):
    try:
        return fxsim.status(folder)
    except fxsim.DataError:
        return {"steps": -1, "sources": {}}


@mock.patch("fxsim.papertrade.session.MOST_STEPS", 64)
def stop_after(config, out, steps, **options):
    """Runs a session on the calling thread until it has committed at least this many steps of trading."""
    controls, seen = fxsim.Controls(), []

    def count(event):
        seen.append(event)
        controls.stop = len(seen) >= steps

    return fxsim.paper(config, out=out, controls=controls, subscribe={fxsim.events.Equity: count}, **options)


class CrashError(BaseException):
    """Ends a session as a kill would: after a commit, and without a checkpoint."""


@mock.patch("fxsim.papertrade.session.MOST_STEPS", 64)
def crash_after(setup, out, steps):
    seen = []

    def count(event):
        seen.append(event)
        if len(seen) >= steps:
            raise CrashError

    with pytest.raises(CrashError):
        fxsim.paper(setup, out=out, subscribe={fxsim.events.Equity: count})


class Running:
    """A session on a thread. With `pipe`, `send` writes to its standard input."""

    def __init__(self, config, out, pipe=False, **options):
        self.out, self.controls, self.events = out, fxsim.Controls(), []
        self._input = None
        if pipe:
            reading, writing = os.pipe()
            options["stdin"], self._input = os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)
        self._pool = ThreadPoolExecutor(1)
        subscribe = {FeedEvent: self.events.append}
        self._future = self._pool.submit(
            fxsim.paper, config, out=out, controls=self.controls, subscribe=subscribe, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.controls.stop = True
        if self._input:
            self._input.close()
        self._pool.shutdown()

    def send(self, data):
        self._input.write(data)

    def until(self, condition):
        return until(lambda: (self._future.done() and self._future.result()) or condition())

    def reach(self, steps):
        self.until(lambda: status_of(self.out)["steps"] >= steps)
        assert status_of(self.out)["steps"] == steps

    def stays_at(self, steps):
        self.reach(steps)
        time.sleep(0.15)
        assert status_of(self.out)["steps"] == steps

    def heard(self, kind):
        return self.until(lambda: [event for event in self.events if isinstance(event, kind)])

    def stop(self):
        self.controls.stop = True
        return self.result()

    def result(self):
        if self._input and not self.controls.stop:
            self._input.close()
        return self._future.result(60)


def start(*arguments, **options):
    return subprocess.Popen(
        [*FXSIM, *map(str, arguments)], stderr=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )


def wide():
    return bars(200).pivot("symbol", index="time", values="close")
