"""Every container and shape of the same bars, at every batch size."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, strategies as st

from fxsim.engine.base.errors import DataError
from fxsim.feeds.base import limits
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices import store
from fxsim.feeds.prices.source import open_prices
from fxsim.feeds.readers import columnar

FIELDS = ["open", "high", "low", "close", "volume"]


def long_bars(seed=0, steps=40, symbols=("A", "B", "C")):
    """Hourly, with holes, by time and symbol."""
    random = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(
        [pd.date_range("2024-01-02 09:00", periods=steps, freq="h"), symbols], names=["time", "symbol"]
    )
    close = random.integers(50, 90, len(index)).astype(float)
    frame = pd.DataFrame(
        dict(zip(FIELDS, [close + 1, close + 2, close - 1, close, close * 10], strict=True)), index
    )
    return frame[(random.random(len(index)) < 0.8) | (np.arange(len(index)) < 3 * len(symbols))].reset_index()


def assert_same(loaded, bars):
    assert loaded["symbol"] == list(bars["symbol"])
    assert loaded["open_time"] == list(bars["time"].dt.strftime("%F %R"))
    assert loaded.frame.select(FIELDS).rows() == list(bars[FIELDS].itertuples(index=False, name=None))


@pytest.fixture(params=["in memory", "streamed"])
def budget(request, monkeypatch):
    """Makes small files go the way of large ones: left in place if in order, and otherwise spilled."""
    if request.param == "streamed":
        monkeypatch.setattr(store, "SMALL_ROWS", 0)
        monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
        monkeypatch.setattr(store, "MOST_OPEN_PARTS", 2)
        monkeypatch.setattr(columnar, "BLOCK_ROWS", 11)


def wide(bars):
    return bars.pivot(index="time", columns="symbol")


FRAMES = {
    "pandas": lambda bars: bars,
    "pandas with a time index": lambda bars: bars.set_index("time").rename_axis(None),
    "pandas with two levels of index": lambda bars: bars.set_index(["symbol", "time"]).rename_axis(
        [None, None]
    ),
    "pandas in a zone": lambda bars: bars.set_index("time").tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "pandas in seconds": lambda bars: bars.astype({"time": "datetime64[s]", "symbol": "category"}),
    "pandas of objects": lambda bars: bars.astype(object),
    "pandas of nullable types": lambda bars: bars.convert_dtypes(),
    "pandas of Arrow types": lambda bars: bars.convert_dtypes(dtype_backend="pyarrow"),
    "pandas of text": lambda bars: bars.astype(str),
    "field then symbol": wide,
    "symbol then field": lambda bars: wide(bars).swaplevel(axis=1),
    "two levels with the time as a column": lambda bars: wide(bars).reset_index(),
    "polars": pl.from_pandas,
    "polars, lazy and in single precision": lambda bars: (
        pl.from_pandas(bars).lazy().cast({pl.Float64: pl.Float32})
    ),
    "polars with other columns": lambda bars: pl.from_pandas(bars).with_columns(tags=[1, 2], flag=True),
    "Arrow": pa.Table.from_pandas,
    "Arrow in chunks": lambda bars: pa.Table.from_batches(pa.Table.from_pandas(bars).to_batches(7)),
    "Arrow at an offset": lambda bars: pa.table(
        bars.assign(time=bars["time"].dt.tz_localize("UTC").dt.tz_convert("+05:30"))
    ),
    "shuffled": lambda bars: bars.sample(frac=1, random_state=1),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_the_same_bars(load, kind):
    assert_same(load(FRAMES[kind](long_bars()), rows=17), long_bars())


def save_ipc(bars, path, writer):
    table = pa.Table.from_pandas(bars)
    with writer(str(path), table.schema) as file:
        file.write_table(table, 5)


def save_each(bars, folder, by, name, **options):
    for key, part in bars.groupby(by):
        path = folder / name.format(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = part.drop(columns=by) if isinstance(by, str) else part
        part.to_csv(path, index=False) if ".csv" in name else part.to_parquet(path, index=False, **options)


FILES = {
    "csv": lambda bars, path: bars.to_csv(path),
    "csv under two rows of header": lambda bars, path: wide(bars).to_csv(path),
    "csv with symbols above fields": lambda bars, path: wide(bars).swaplevel(axis=1).to_csv(path),
    "parquet": lambda bars, path: bars.to_parquet(path, row_group_size=25),
    "parquet with an index": lambda bars, path: bars.set_index("time").rename_axis(None).to_parquet(path),
    "parquet by symbol": lambda bars, path: bars.sort_values(["symbol", "time"]).to_parquet(
        path, row_group_size=9
    ),
    "parquet newest first": lambda bars, path: bars[::-1].to_parquet(path, row_group_size=25),
    "parquet of two levels": lambda bars, path: wide(bars).to_parquet(path),
    "feather": lambda bars, path: bars.to_feather(path),
    "ipc from polars": lambda bars, path: pl.from_pandas(bars).write_ipc(path),
    "ipc file": lambda bars, path: save_ipc(bars, path, pa.ipc.new_file),
    "ipc stream": lambda bars, path: save_ipc(bars, path, pa.ipc.new_stream),
    "a file a symbol": lambda bars, path: save_each(bars, path, "symbol", "{}.csv.gz"),
    "a folder a symbol": lambda bars, path: save_each(
        bars, path, "symbol", "{}/part-0.parquet", row_group_size=20
    ),
    "a file a day": lambda bars, path: save_each(bars, path, bars["time"].dt.date, "{}.csv"),
    "partitions": lambda bars, path: pq.write_to_dataset(pa.table(bars), path, ["symbol"]),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_bars(load, tmp_path, budget, kind):
    bars, path = long_bars(), tmp_path / "bars"
    FILES[kind](bars, path)
    assert_same(load(path, rows=8), bars)
    wanted = bars[
        bars["symbol"].isin(["A", "C"]) & bars["time"].between("2024-01-02 19:00", "2024-01-03 04:00")
    ]
    assert_same(load(path, symbols=["C", "A"], start="2024-01-02T20:00", end="2024-01-03T05:00"), wanted)


@given(seed=st.integers(0, 1000), rows=st.integers(1, 60), parts=st.integers(1, 6))
def test_bars_do_not_depend_on_batch_size_or_on_how_files_split_them(
    load, tmp_path_factory, seed, rows, parts
):
    bars, folder = long_bars(seed, steps=12), tmp_path_factory.mktemp("split")
    scattered = pd.concat([bars, bars.sample(5, random_state=seed)], ignore_index=True)
    save_each(scattered, folder, np.random.default_rng(seed).integers(0, parts, len(scattered)), "{}.parquet")
    loaded = load(folder, rows)
    assert_same(loaded, bars)
    assert loaded.counts == {"duplicate": 5}


def test_rows_out_of_the_date_range_are_not_read(load, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SMALL_ROWS", 0)
    bars = long_bars().astype({"close": str})
    bars.loc[0, "close"] = "unreadable"
    bars.drop(columns="volume").to_parquet(tmp_path / "bars.parquet", row_group_size=20)
    assert load(tmp_path / "bars.parquet", start="2024-01-03")["time"][0] == "2024-01-03 00:00"
    with pytest.raises(DataError, match="row 1: 'unreadable'"):
        load(tmp_path / "bars.parquet")


def test_partitions_of_other_symbols_are_not_opened(load, write, tmp_path):
    write("date,close", "2024-01-02,1", name="symbol=A%2FB/year=2024/data.csv")
    write(b"PAR1 damaged", name="symbol=C/year=2024/data.parquet")
    assert load(tmp_path, symbols=["A/B"])["symbol"] == ["A/B"]


def test_files_of_successive_periods_are_one_instrument(load, write, tmp_path):
    for month in ("01", "02"):
        write("date,close", f"2024-{month}-02,1", name=f"my [data]/BTCUSDT-1d-2024-{month}.csv")
    write(b"", name="my [data]/BTCUSDT-1d-2024-03.csv")
    assert load(tmp_path / "my [data]" / "*.csv")["symbol"] == ["BTCUSDT-1d"] * 2
    assert load(str(tmp_path / "**" / "*.csv"), symbol="BTC")["symbol"] == ["BTC"] * 2


def test_files_named_by_number_are_separate_instruments(load, write, tmp_path):
    for code in ("0005", "2019", "7203"):
        write("date,close", "2024-01-02,1", name=f"{code}.csv")
    assert load(tmp_path)["symbol"] == ["0005", "2019", "7203"]


def test_a_wide_frame_has_a_bar_wherever_it_has_a_close(load):
    closes = pd.DataFrame(
        {"B": [1, np.nan], "A": [3.0, 4], "EMPTY": np.nan}, pd.to_datetime(["2024-01-02", "2024-01-03"])
    )
    for frame in (closes, closes.tz_localize("Asia/Tokyo"), pl.from_pandas(closes.reset_index())):
        loaded = load(frame)
        assert (loaded.source.symbols, loaded["symbol"], loaded["close"]) == (
            ["A", "B"],
            ["A", "B", "A"],
            [3, 1, 4],
        )
        assert loaded["time"][0] == "2024-01-02 21:00"


def test_a_clean_frame_is_not_copied_or_changed():
    frame = pl.from_pandas(long_bars(symbols=("A",)).drop(columns="symbol"))
    batch = next(open_prices(DataSpec(path=frame)).batches())
    assert np.shares_memory(batch["close"].to_numpy(), frame["close"].to_numpy())


def test_a_fingerprint_follows_the_content(load, write):
    bars = long_bars()
    prints = [
        load(frame).source.origin.fingerprints() for frame in (bars, bars.copy(), bars.assign(volume=1.0))
    ]
    assert prints[0] == prints[1] != prints[2]
    assert dict(load(write("date,close", "2024-01-02,1")).source.origin.fingerprints()) == {
        "prices.csv": "85bcd2e2866a16276a799b97fc2731394f50dea4810cba01dc69bdfba1296b93"
    }


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (
            long_bars(symbols=("SPY", "QQQ")),
            {"symbols": ["SPYY"]},
            "no prices for 'SPYY'. Did you mean 'SPY'",
        ),
        (long_bars().drop(columns="time"), {}, "no column of dates or times"),
        (long_bars().head(0), {}, "no rows"),
        (
            long_bars().assign(time=lambda bars: bars["time"].where(bars.index != 3)),
            {},
            "row 3: column 'time' is empty",
        ),
        (long_bars(), {"columns": {"close": "klose"}}, "Did you mean 'close'"),
        (np.ones(3), {}, "not ndarray"),
        ("no/such/*.csv", {}, "No file matches"),
    ],
)
def test_a_source_that_cannot_be_read_says_why(load, table, settings, message):
    with pytest.raises(DataError, match=message):
        load(table, **settings)


def test_too_many_symbols_are_refused(load, monkeypatch):
    monkeypatch.setattr(limits, "INSTRUMENTS", 2)
    with pytest.raises(DataError, match="limit of 2 symbols"):
        load(long_bars())


def test_too_many_rows_at_one_time_are_refused(load, monkeypatch):
    ticks = pl.DataFrame({"time": [1_704_164_645] * 50, "bid": 1.0, "ask": 2.0})
    assert load(ticks, rows=7)["close"] == [1.5]
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 49)
    with pytest.raises(DataError, match="over 49 rows from 2024-01-02 03:04:05"):
        load(ticks, rows=7)


@pytest.mark.parametrize("other", ["tpc", "TPC.", "\uff34\uff30\uff23"])
def test_a_symbol_spelt_two_ways_is_refused_unless_both_are_listed(other):
    table = pd.DataFrame(
        {"date": ["2024-01-08", "2024-01-09"], "symbol": ["TPC", other], "close": [1.0, 2.0]}
    )
    with pytest.raises(DataError, match="has both 'TPC' and"):
        open_prices(DataSpec(path=table))
    assert list(open_prices(DataSpec(path=table, symbols=["TPC", other])).symbols) == ["TPC", other]
