"""An altered copy keeps its format, and the engine reads the same past and another future from it."""

import bz2
import csv
import gzip
import io
import lzma
import shutil
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fxsim
from fxsim.lookahead.alter.distortion import Distortion, Future
from fxsim.lookahead.alter.frames import altered_frame
from fxsim.lookahead.alter.rewriting import Rewriter
from fxsim.lookahead.alter.sheets import find_sheets
from fxsim.planning.plan import Plan

CLOSE = 1000 + 7.25 * np.arange(30)
BARS = pd.DataFrame(
    {
        "Date": pd.bdate_range("2021-03-01", periods=30),
        "Open": CLOSE - 1,
        "High": CLOSE + 2,
        "Low": CLOSE - 2,
        "Close": CLOSE,
        "Volume": 500 + np.arange(30),
    }
)
TEXT = BARS.to_csv(index=False)
LONG = pd.concat([BARS.assign(symbol=symbol) for symbol in "AB"])


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("A.csv", TEXT)
        archive.writestr("B.csv", TEXT)


def streamed(path):
    table = pa.Table.from_pandas(BARS)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def decorated():
    frame = BARS[::-1].assign(**{name: BARS[name].map("${:,.2f}".format) for name in BARS.columns[1:5]})
    return frame.assign(Volume="1.5K").to_csv(index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n")


TEXTS = {
    "plain": TEXT.encode(),
    "decorated": decorated().encode("utf-8-sig"),
    "european": ("Kurse für März\n\n" + BARS.to_csv(index=False, sep=";", decimal=",")).encode("cp1252"),
    "utf16": ("\ufeff" + BARS.to_csv(index=False, sep="\t")).encode("utf-16-be"),
    "spaces": BARS.to_string(index=False).encode(),
    "old_mac": TEXT.replace("\n", "\r").encode(),
    "blank_lines": TEXT.replace("\n", "\n\n").encode(),
    "notes": BARS.assign(Note=["a, b", "two\nlines"] * 15)[["Date", "Note", "Close"]]
    .to_csv(index=False)
    .encode(),
    "gaps": BARS.assign(Note=["x", None] * 15, Extra=[None, "N/A", 1.5] * 10).to_csv(index=False).encode(),
    "short_lines": TEXT.replace("Volume", "Volume,Extra").replace(",507", ",507,1.5").encode(),
    "repeats": pd.concat([BARS, BARS]).to_csv(index=False).encode(),
    "long": LONG.to_csv(index=False).encode(),
    "wide": BARS[["Date"]].assign(A=CLOSE, B=CLOSE * 2).to_csv(index=False).encode(),
    "two_headers": LONG.pivot(index="Date", columns="symbol").to_csv().encode(),
}
WRITERS = {
    **{f"{name}.csv": lambda path, data=data: path.write_bytes(data) for name, data in TEXTS.items()},
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(TEXT.encode())),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(TEXT.encode())),
    "a.csv.zst": lambda path: path.write_bytes(pa.compress(TEXT.encode(), "zstd", asbytes=True)),
    "a.zip": zipped,
    "a.xlsx": lambda path: BARS.to_excel(path, index=False, engine="xlsxwriter"),
    "a.parquet": lambda path: (
        BARS.set_index("Date").astype({"Open": "f4"}).to_parquet(path, row_group_size=7)
    ),
    "text.parquet": lambda path: BARS.astype(str).to_parquet(path),
    "dressed.parquet": lambda path: (
        BARS[["Date"]].assign(Close=BARS.Close.map("${:,}".format)).to_parquet(path)
    ),
    "partitions": lambda path: LONG.to_parquet(path, partition_cols=["symbol"]),
    "a.feather": BARS.to_feather,
    "a.arrows": streamed,
}


def read(data, **settings):
    plan = Plan(fxsim.configure(data, "buy_hold", **settings))
    return plan, pl.concat(pl.DataFrame(batch) for batch in plan.inputs.sources[0].batches())


def alter(path, direction=1, **settings):
    plan, before = read(path, **settings)
    cut = before["time"][len(before) // 2]
    Rewriter(find_sheets(plan, [])).rewrite(Future(cut, direction))
    return cut, before


def check(cut, before, after):
    past = pl.col("time") <= cut
    assert after.filter(past).equals(before.filter(past))
    later = before.filter(~past).join(after, ["time", "instrument"])
    assert len(later) > len(before) // 3
    assert ((later["close_right"] / later["close"]).log().abs() > 0.04).all()


@pytest.mark.parametrize("name", WRITERS)
def test_only_the_future_changes_in_every_format(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    magic = path.is_file() and path.read_bytes()[:2]
    cut, before = alter(path)
    check(cut, before, read(path)[1])
    assert magic == (path.is_file() and path.read_bytes()[:2])


@pytest.mark.parametrize("name", TEXTS)
def test_nothing_but_digits_changes_in_text(tmp_path, name):
    (path := tmp_path / "a.csv").write_bytes(TEXTS[name])
    alter(path, -1)
    assert path.read_bytes().translate(None, b"0123456789.,\0") == TEXTS[name].translate(
        None, b"0123456789.,\0"
    )


@pytest.mark.parametrize("name", ["decorated.csv", "notes.csv", "a.zip", "a.xlsx"])
def test_a_future_does_not_depend_on_those_written_before(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    original, (plan, before) = path.read_bytes(), read(path)
    rewriter = Rewriter(find_sheets(plan, []))
    rewriter.rewrite(Future(before["time"][3], -1))
    path.write_bytes(original)
    rewriter.rewrite(Future(before["time"][len(before) // 2], 1))
    second = read(path)[1]
    path.write_bytes(original)
    alter(path)
    assert second.equals(read(path)[1])


def test_a_nested_key_in_json_lines_is_not_taken_for_a_column(tmp_path):
    frame = BARS.assign(Close=BARS.Close.astype(str), extra=[{"Close": 1, "note": '"Close": 2}'}] * 30)
    frame.to_json(path := tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    check(*alter(path), read(path)[1])
    assert pd.read_json(path, lines=True).extra.equals(frame.extra)


def test_pandas_reads_the_same_columns_and_types_from_a_copy(tmp_path):
    for name, reader in (
        ("plain.csv", pd.read_csv),
        ("a.parquet", pd.read_parquet),
        ("a.feather", pd.read_feather),
    ):
        WRITERS[name](tmp_path / name)
        before = reader(tmp_path / name)
        alter(tmp_path / name)
        after = reader(tmp_path / name)
        assert after.dtypes.equals(before.dtypes)
        assert after.index.equals(before.index)
        assert after[:16].equals(before[:16])
        assert (after.Volume[16:] != before.Volume[16:]).all()


def test_columns_that_the_engine_ignores_change_but_times_do_not(tmp_path):
    frame = BARS.assign(signal=[0, 1] * 15, close_time=1_600_000_000 + np.arange(30))
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    alter(path, -1)
    after = pd.read_csv(io.BytesIO(path.read_bytes()))
    assert after.signal.tolist() == [0, 1] * 8 + [0] * 14
    assert after.close_time.equals(frame.close_time)


@pytest.mark.parametrize(
    "frame",
    [
        BARS.set_index("Date"),
        BARS.set_index("Date").Close,
        LONG.pivot(index="Date", columns="symbol"),
        pl.from_pandas(LONG),
        pa.Table.from_pandas(BARS),
    ],
    ids=["pandas", "series", "two-levels", "polars", "arrow"],
)
def test_only_the_future_changes_in_a_frame(frame):
    plan, before = read(frame)
    cut = before["time"][len(before) // 2]
    (sheet,) = find_sheets(plan, [])
    check(cut, before, read(altered_frame(Distortion(sheet, Future(cut, 1))))[1])
    assert read(frame)[1].equals(before)


def test_only_the_future_changes_in_vendors_files(shared, tmp_path):
    formats = {
        "mt4": "mt4",
        "mt5_utf16": "mt4",
        "histdata": "histdata",
        "binance": "binance",
        "kraken": "kraken",
        "ninja": "ninjatrader",
    }
    series = ("expected", "fred", "kenfrench")
    files = [
        path for path in sorted((shared / "data/vendor").glob("*.csv")) if not path.name.startswith(series)
    ]
    assert len(files) > 25
    for original in files:
        settings = {"format": next((formats[key] for key in formats if original.name.startswith(key)), None)}
        path = shutil.copyfile(original, tmp_path / original.name)
        check(*alter(path, -1, **settings), read(path, **settings)[1])
