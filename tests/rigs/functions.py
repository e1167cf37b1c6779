"""Prices, a sleeve and a slow input for the tests of pandas functions."""

import io
import threading
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pytest
from rigs.paper import json_lines
from support import random_bars

import fxsim


def talib():
    return pytest.importorskip("talib")


def prices(count, symbols=("AAA", "BBB", "CCC"), freq="B", seed=0):
    steps = np.random.default_rng(seed).normal(0, 0.01, (count, len(symbols)))
    index = pd.date_range("2021-01-04", periods=count, freq=freq, name="date")
    return pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), index, list(symbols))


def long_rows(count, symbols=("AAA", "BBB", "CCC")):
    """Daily bars in time order, as a feed sends them."""
    parts = [random_bars(k, count).round(4).assign(symbol=symbol) for k, symbol in enumerate(symbols)]
    rows = pd.concat(parts).sort_index(kind="stable").reset_index()
    return pl.from_pandas(rows.assign(time=rows["time"].dt.strftime("%Y-%m-%d")))


@fxsim.compiled
class Follow(fxsim.Sleeve):
    """Holds a feature's values as weights."""

    feature: Any

    def features(self):
        return {"signal": self.feature}

    def on_bar(self, bar):
        for i in range(bar.n):
            bar.target[i] = 0.0 if np.isnan(bar.signal[i]) else bar.signal[i]


class OneByOne(io.RawIOBase):
    """Standard input that holds each time's rows back until the session has stepped on the earlier ones."""

    def __init__(self, rows):
        self._parts, self._sent = rows.partition_by("time", maintain_order=True), 0
        self.stepped = threading.Semaphore(0)

    def read(self, size):
        if self._sent == len(self._parts):
            return b""
        if self._sent:
            assert self.stepped.acquire(timeout=60)
        self._sent += 1
        return json_lines(self._parts[self._sent - 1])


def paper_bar_by_bar(config, rows, out):
    stdin = OneByOne(rows)
    subscribe = {fxsim.events.Equity: lambda event: stdin.stepped.release()}
    return fxsim.paper(config, out=out, stdin=stdin, subscribe=subscribe)
