"""Loading and checking prices: a large CSV beside polars, tables in memory, and streaming from Parquet.

python benchmarks/loading.py [--rows 10000000]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from markets import minute_bars, portfolio
from timing import best_times, duration, print_table

import fxsim
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices.source import open_prices
from fxsim.feeds.series.weights import read_weights

PEAK_MEMORY = """
import re, sys
from fxsim.feeds.prices.source import open_prices
from fxsim.feeds.config.specs import DataSpec
for batch in open_prices(DataSpec(path=sys.argv[1])).batches():
    pass
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def rounded_bars(rows):
    """To four places, as a vendor's file would be."""
    return pl.from_pandas(minute_bars(rows).round(4).assign(volume=1000.0).reset_index())


def load(path):
    return sum(batch.num_rows for batch in open_prices(DataSpec(path=path)).batches())


def large_files(rows, folder):
    bars, pattern = rounded_bars(rows), "%Y-%m-%d %H:%M:%S"
    bars.write_csv(dates := folder / "dates.csv", datetime_format=pattern)
    bars.with_columns(pl.col("time").dt.epoch("ns")).write_csv(epochs := folder / "epochs.csv")
    bars.write_parquet(parquet := folder / "bars.parquet")
    del bars
    peers = {
        "read_csv(try_parse_dates=True)": (dates, lambda: pl.read_csv(dates, try_parse_dates=True)),
        "read_csv, to_datetime(pattern)": (
            dates,
            lambda: pl.read_csv(dates).with_columns(pl.col("time").str.to_datetime(pattern, cache=False)),
        ),
        "read_csv": (epochs, lambda: pl.read_csv(epochs)),
        "read_parquet": (parquet, lambda: pl.read_parquet(parquet)),
    }
    table = []
    for call, (file, work) in peers.items():
        # Not by turns: whatever runs just after polars has freed a large table is a tenth slower.
        ours, theirs = (
            best_times({call: run}, 3, warm_up=False)[call] for run in (partial(load, file), work)
        )
        table.append((file.name, duration(ours), peak(file), call, duration(theirs), f"{ours / theirs:.2f}"))
    print_table((f"{rows:,} rows", "fxsim", "Its peak memory", "polars", "Its time", "fxsim / polars"), table)


def peak(file):
    if sys.platform != "linux":
        return ""
    return subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, file], text=True).strip() + " MB"


def tables_in_memory():
    bars, (closes, weights) = rounded_bars(1_000_000), portfolio(5000, 200)
    long = closes.stack().rename_axis(["date", "symbol"]).reset_index(name="close")
    tables = {
        "1M bars, polars": bars,
        "1M bars, Arrow": bars.to_arrow(),
        "1M bars, pandas": bars.to_pandas().set_index("time"),
        "5,000 x 200 closes, pandas": closes,
        "5,000 x 200 closes, long, polars": pl.from_pandas(long),
        "100 bars, polars": bars.head(100),
    }
    work = {name: partial(load, table) for name, table in tables.items()}
    times = best_times(work | {"5,000 x 200 weights, pandas": partial(read_weights, weights)}, 20)
    print_table(("Table in memory", "fxsim"), ((name, duration(seconds)) for name, seconds in times.items()))


def many_instruments(folder):
    """500 instruments' daily bars, each in its own frame or file."""
    closes = portfolio(2500, 500)[0].round(4).rename_axis("date")
    frames = {symbol: closes[symbol].to_frame("close") for symbol in closes}
    for symbol, frame in frames.items():
        close = frame["close"]
        frame.assign(open=close, high=close + 0.01, low=close * 0.99, volume=1000).round(4).to_csv(
            folder / f"{symbol}.csv"
        )
    backtest = partial(fxsim.backtest, sleeves="sma_cross", market="crypto")
    pairs = {
        "A backtest on a dict of frames, and on one wide frame": (
            partial(backtest, frames),
            partial(backtest, closes),
        ),
        "A folder of CSV files, and polars reading each": (
            partial(load, folder),
            lambda: [pl.read_csv(file, try_parse_dates=True) for file in folder.iterdir()],
        ),
    }
    rows = []
    for work, runs in pairs.items():
        ours, other = best_times(dict(enumerate(runs))).values()
        rows.append((work, duration(ours), duration(other), f"{ours / other:.1f}"))
    print_table(("500 instruments", "First", "Second", "Ratio"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large files; 0 skips them")
    rows = parser.parse_args().rows
    load(rounded_bars(100))
    if rows:
        with tempfile.TemporaryDirectory() as scratch:
            large_files(rows, Path(scratch))
    tables_in_memory()
    with tempfile.TemporaryDirectory() as scratch:
        many_instruments(Path(scratch))
