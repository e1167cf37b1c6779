import tomllib
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from fxsim.feeds.base.toml_text import toml_value
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices import notes
from fxsim.feeds.prices.complete_spec import complete_spec
from fxsim.feeds.prices.source import PriceSource, open_prices


@dataclass
class Loaded:
    source: PriceSource
    frame: pl.DataFrame

    def __getitem__(self, name):
        """A column as a list, with instants as "2024-01-02 21:00" in UTC and instruments as symbols."""
        if name == "symbol":
            return [self.source.symbols[code] for code in self.frame["instrument"]]
        if name in ("time", "open_time"):
            return self.frame[name].cast(pl.Datetime("ns")).dt.strftime("%F %R").to_list()
        return self.frame[name].to_list()

    @property
    def counts(self):
        return dict(+self.source.counts)

    @property
    def notes(self):
        return " ".join([*notes.assumed([self.source]), *notes.found([self.source])])


def assert_promises_kept(source, batches, frame):
    time, instrument = frame["time"].to_numpy(), frame["instrument"].to_numpy().astype(int)
    assert set(frame.columns) == {"time", "instrument", "close", *source.fields}
    assert ((np.diff(time) > 0) | ((np.diff(time) == 0) & (np.diff(instrument) > 0))).all()
    ends = [batch["time"][at].as_py() for batch in batches for at in (0, -1)]
    assert all(last < first for last, first in zip(ends[1::2], ends[2::2], strict=False))
    prices = [name for name in ("open", "high", "low", "close") if name in frame.columns]
    assert all(frame[name].is_finite().all() and frame[name].min() > 0 for name in prices)
    if "high" in prices:
        assert all(((frame["low"] <= frame[name]) & (frame[name] <= frame["high"])).all() for name in prices)
    if "open" in prices:
        previous = frame.select(pl.col("time").shift().over("instrument")).to_series()
        assert frame["open_time"].is_sorted()
        assert (frame["open_time"] < frame["time"]).all()
        assert (frame["open_time"] >= previous).all()
    assert all((frame[name] >= 0).all() for name in frame.columns if name.endswith("spread"))


@pytest.fixture(scope="session")
def load():
    """Reads a source whole, and checks on the way all that the engine relies on."""

    def load(path, rows=262_144, start=None, end=None, alone=True, **settings):
        source = open_prices(DataSpec(path=path, **settings), alone=alone)
        start, end = (time and int(np.datetime64(time, "ns").astype(np.int64)) for time in (start, end))
        batches = list(source.batches(rows, start, end))
        frame = pl.DataFrame(pa.Table.from_batches(batches))
        assert_promises_kept(source, batches, frame)
        return Loaded(source, frame)

    return load


@pytest.fixture
def write(tmp_path):
    """Saves lines, text or bytes under a name, and gives the path."""

    def write(*content, name="prices.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content[0] if isinstance(content[0], bytes) else ("\n".join(content) + "\n").encode()
        )
        return path

    return write


@pytest.fixture(scope="session")
def assert_spec_is_complete(load):
    """Checks that a source's printed spec reads the same bars, with nothing left to assume."""

    def check(path, **settings):
        inferred = load(path, **settings)
        spec = tomllib.loads(f"spec = {toml_value(complete_spec(inferred.source))}")["spec"]
        stated = load(path, alone=False, **spec)
        assert stated.frame.equals(inferred.frame), (path.name, spec)
        assert stated.source.symbols == inferred.source.symbols
        assert stated.source.adjusted_and_raw == inferred.source.adjusted_and_raw
        assert "(set `" not in stated.notes

    return check
