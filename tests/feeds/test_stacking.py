"""A dict of many frames is read as one table, and runs as if each frame were read by itself."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fxsim
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.feeds.prices import stacking
from fxsim.planning.inputs import Inputs


def frames(index, count=20):
    """As yfinance gives them. Some are listed late or end early."""
    random, found = np.random.default_rng(0), {}
    for k in range(count):
        close = 100 * np.exp(random.normal(0, 0.01, len(index)).cumsum())
        opening = close * random.normal(1, 0.002, len(index))
        bars = {
            "Open": opening,
            "High": np.maximum(opening, close) * 1.001,
            "Low": np.minimum(opening, close) * 0.999,
            "Close": close,
            "Volume": random.integers(1000, 9000, len(index)),
            "Score": random.normal(size=len(index)),
        }
        found[f"S{count - k}"] = pd.DataFrame(bars, index.rename("Date"))[k % 3 * 7 : len(index) - k % 4 * 5]
    return found


DAYS = pd.bdate_range("2024-01-02", periods=90)
INDEXES = {
    "dates": (DAYS, {"market": "us_equity"}),
    "dates in a zone": (DAYS.tz_localize("America/New_York"), {"market": "us_equity"}),
    "hours": (pd.date_range("2024-03-09", periods=90, freq="h", tz="UTC"), {"market": "crypto"}),
    "local hours": (
        pd.date_range("2024-03-09", periods=90, freq="h"),
        {"market": "crypto", "timezone": "Asia/Tokyo", "resample": "2h"},
    ),
    "weeks": (pd.date_range("2020-01-03", periods=90, freq="W-FRI"), {"market": "us_equity"}),
}


class ByScore(fxsim.Sleeve):
    def features(self):
        return {"score": fxsim.column("Score"), "mean": fxsim.sma(3)}

    def on_bar(self, bar):
        bar.target[:] = 0.04 * ((bar.score > 0) & (bar.close > bar.mean))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("stamps", INDEXES)
def test_stacked_frames_run_as_separate_ones(stamps, library, monkeypatch):
    index, settings = INDEXES[stamps]
    data = frames(index)
    data["S1"] = data["S1"].drop(index[40])  # a halt
    data["S2"] = data["S2"].assign(Volume=0)
    data["S3"] = data["S3"].iloc[::-1]
    if library == "polars":
        data = {symbol: pl.from_pandas(frame.reset_index()) for symbol, frame in data.items()}
    config = fxsim.configure(data, fxsim.SmaCross(2, 5) if "resample" in settings else ByScore(), **settings)
    stacked, inputs = fxsim.run(config), Inputs(config)
    assert sorted(len(source.symbols) for source in inputs.sources) == [1, 1, 1, 17]

    monkeypatch.setattr(stacking, "FEWEST_FRAMES", 1000)
    separate = fxsim.run(config)
    assert len(separate.fills) > 100
    assert stacked.fills.equals(separate.fills) and stacked.equity.equals(separate.equity)
    assert stacked.summary["sharpe"] == separate.summary["sharpe"]
    assert sorted(inputs.fingerprints(()).values()) == sorted(Inputs(config).fingerprints(()).values())


def test_a_bad_bar_is_placed_in_its_own_frame():
    data = frames(DAYS)
    data["S19"] = data["S19"].copy()
    data["S19"].iloc[10, :4] = -1.0
    with pytest.raises(DataError, match=r"row 10 \(S19"):
        fxsim.backtest(data, "buy_hold", market="us_equity")


def test_stacked_frames_still_need_their_market():
    with pytest.raises(ConfigError, match="needs a `market`"):
        fxsim.backtest(frames(DAYS), "buy_hold")


def test_a_run_folder_describes_each_frame(tmp_path):
    fxsim.backtest(data := frames(DAYS), "buy_hold", market="us_equity", out=tmp_path / "run")
    tables = json.loads((tmp_path / "run" / "config.json").read_text())["data"]
    assert [(table["symbol"], table["bar"]) for table in tables] == [(symbol, "1d") for symbol in data]
