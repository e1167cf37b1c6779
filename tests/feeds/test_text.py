"""The same prices, saved in the ways that people, Windows and spreadsheets save them."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from datetime import date
from unittest.mock import Mock

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from fxsim.engine.base.errors import DataError, FxsimError
from fxsim.feeds.base import limits
from fxsim.feeds.inspect.describe import describe_prices
from fxsim.feeds.inspect.open_any import open_either
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.readers import text

BARS = """Date,Open,High,Low,Close,Volume
2024-01-11,1200.5,1210.25,1190.5,1205.75,1500000
2024-01-12,1205.5,1220.25,1201.5,1210.75,2500000
2024-01-16,1211.5,1230.25,1209.5,1225.75,3500000
"""
WIDE = """Date,AAA,C,LOW
2024-01-11,1200.5,,1190.5
2024-01-12,1205.5,1220.25,1201.5
2024-01-16,1211.5,1230.25,1209.5
"""


def each_line(change):
    return lambda clean: "".join(change(line) + "\n" for line in clean.splitlines())


def below_header(line):
    return lambda clean: clean.replace("\n", f"\n{line(clean.split()[0].count(',') + 1)}\n", 1)


def dates(pattern):
    return lambda clean: re.sub(
        r"2024-\d\d-\d\d", lambda day: f"{date.fromisoformat(day[0]):{pattern}}", clean
    )


def numbers(change, separator=","):
    return lambda clean: re.sub(
        r"(?<=[,;])[\d.]+", lambda n: change(float(n[0])), clean.replace(",", separator)
    )


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in members.items():
            writer.writestr(name, content)
    return archive.getvalue()


SAVED = {
    "windows line ends": lambda clean: clean.replace("\n", "\r\n"),
    "old mac line ends": lambda clean: clean.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "byte order mark": lambda clean: clean.encode("utf-8-sig"),
    "utf-16": lambda clean: clean.encode("utf-16"),
    "windows title": lambda clean: f"Kurse für März\n{clean}".encode("cp1252"),
    "semicolons": lambda clean: clean.replace(",", ";"),
    "tabs": lambda clean: clean.replace(",", "\t"),
    "bars": lambda clean: clean.replace(",", "|"),
    "spaces": lambda clean: clean.replace(",,", ",NA,").replace(",", "   "),
    "spaces round separators": lambda clean: clean.replace(",", " , "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda line: line + ","),
    "trailing separators in rows only": lambda clean: re.sub(r"(\d)\n", r"\1,\n", clean),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "row numbers": lambda clean: "".join(f"{row or ''},{line}\n" for row, line in enumerate(clean.split())),
    "row names of R": lambda clean: clean.removeprefix("Date,"),
    "unnamed dates": lambda clean: clean.removeprefix("Date"),
    "newest first": lambda clean: "\n".join([clean.split()[0], *clean.split()[:0:-1]]),
    "title": lambda clean: f"Prices, daily\n\n{clean}",
    "export details": lambda clean: f"sep=,\nExported,2024-02-01\nRows,3\n,,,\n{clean}",
    "padded titles": lambda clean: f"2024-02-01,,,,,\nAccount,12345,,,,\n{clean}",
    "comments": lambda clean: f"# from 2024-01-11, 3 rows\n{clean}",
    "units": below_header(lambda width: ",".join(["", *["USD"] * (width - 1)])),
    "blank rows": lambda clean: clean.replace("\n", "\n\n  \n,,\n"),
    "footer": lambda clean: f"{clean}\nTotal,1,2,3\nCopyright 2024, a vendor\n",
    "joined twice": lambda clean: clean + clean,
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dotted dates": dates("%d.%m.%Y"),
    "month names": dates("%d-%b-%y"),
    "long dates": dates('"%A, %B %d, %Y"'),
    "midnight in twelve hours": dates("%m/%d/%Y 12:00:00 AM"),
    "serial dates": lambda clean: re.sub(r"2024-01-(\d\d)", lambda day: str(45291 + int(day[1])), clean),
    "exponents": numbers("{:e}".format),
    "dollars and thousands": numbers('"${:,}"'.format),
    "decimal commas": numbers(lambda value: str(value).replace(".", ","), ";"),
    "quoted decimal commas": numbers(lambda value: f'"{value}"'.replace(".", ",")),
    "thousands points": numbers(lambda value: f"{value:_}".replace(".", ",").replace("_", "."), ";"),
    "thousands spaces": numbers(lambda value: f"{value:_} €".replace(".", ",").replace("_", "\u00a0"), ";"),
    "gzip": lambda clean: gzip.compress(clean.encode()),
    "bzip2": lambda clean: bz2.compress(clean.encode(), 1),
    "xz": lambda clean: lzma.compress(clean.encode()),
    "zstd": lambda clean: pa.compress(clean.encode(), "zstd", asbytes=True),
    "zip": lambda clean: zipped(
        {"prices.csv": clean, "prices.txt": "A report", "__MACOSX/._prices.csv": "x"}
    ),
}


@pytest.mark.parametrize("clean", [BARS, WIDE], ids=["bars", "wide"])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_is_saved(load, write, clean, way):
    expected, saved = load(write(clean.encode())), SAVED[way](clean)
    loaded = load(write(saved if isinstance(saved, bytes) else saved.encode()))
    assert loaded.source.symbols == expected.source.symbols
    assert loaded.frame.equals(expected.frame)


def test_the_clean_files_read_as_written(load, write):
    assert load(write(BARS)).frame.select("open", "high", "low", "close", "volume").row(0) == (
        1200.5, 1210.25, 1190.5, 1205.75, 1500000
    )  # fmt: skip
    wide = load(write(WIDE))
    assert (wide["symbol"][:3], wide["close"][:3]) == (["AAA", "LOW", "AAA"], [1200.5, 1190.5, 1205.5])


@pytest.mark.parametrize(
    "way", ["windows line ends", "old mac line ends", "utf-16", "gzip", "footer", "title"]
)
def test_the_size_of_a_block_of_text_does_not_matter(load, write, monkeypatch, way):
    expected, saved = load(write(BARS)), SAVED[way](BARS)
    for size in (7, 50, 64):
        monkeypatch.setattr(text, "BLOCK_BYTES", size)
        assert load(write(saved if isinstance(saved, bytes) else saved.encode())).frame.equals(expected.frame)


@pytest.mark.parametrize(
    "header",
    [
        "DATE,OPEN,HIGH,LOW,CLOSE,VOLUME",
        "t,o,h,l,c,v",
        "timestamp,1. open,2. high,3. low,4. close,5. volume",
        "Datum,Eröffnung,Hoch,Tief,Schluss,Volumen",
        "Date,Open (USD),High (USD),Low (USD),Last,Vol.",
        "Date,prices.Open,prices.High,prices.Low,prices.Close,prices.Volume",
    ],
)
def test_columns_are_known_by_their_usual_names(load, write, header):
    assert load(write(header, *BARS.split()[1:])).frame.equals(load(write(BARS)).frame)


@pytest.mark.parametrize(
    "lines",
    [
        "Datum;Eröffnung;Schluss\n2024-01-02;1;1205.5",
        "Date,Symbol,Close\n2024-01-02,Nestlé,1205.5",
        "Date;Close\n2024-01-02;1\u00a0205.5",
    ],
)
def test_a_word_that_is_not_utf8_needs_its_encoding(load, write, lines):
    path = write(lines.encode("cp1252"))
    with pytest.raises(DataError, match=r"is not UTF-8\. .* set `encoding`"):
        load(path)
    assert load(path, encoding="cp1252").frame.equals(load(write(lines)).frame)


def test_stating_utf8_does_not_lose_the_row_after_a_byte_order_mark(load, write):
    path = write("2024-01-02,1\n2024-01-03,2\n".encode("utf-8-sig"))
    assert load(path, encoding="utf-8", columns=["date", "close"])["close"] == [1, 2]


def test_dates_that_fit_either_order_need_a_choice(load, write):
    path = write("Date,Close", "01/02/2024,1", "01/03/2024,2")
    with pytest.raises(
        DataError, match=r"'01/02/2024' that could be day first or month first. Set time_format"
    ):
        load(path)
    assert load(path, time_format="month_first")["time"] == ["2024-01-02 21:00", "2024-01-03 21:00"]
    assert load(path, time_format="%d/%m/%Y")["time"] == ["2024-02-01 21:00", "2024-03-01 21:00"]


def test_a_fault_in_a_later_block_is_given_its_line(load, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 40)
    rows = [f"2024-01-{day},1" for day in range(10, 20)]
    with pytest.raises(DataError, match="line 12: 'x'"):
        load(write("Date,Close", *rows, "2024-01-20,x"))


def test_a_late_row_can_settle_the_order_of_day_and_month(load, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 40)
    path = write("Date,Close", *(f"{day:02}/01/2024,1" for day in range(2, 14)))
    assert load(path)["time"][:2] == ["2024-01-02 21:00", "2024-01-03 21:00"]


def test_a_comma_that_fits_either_use_needs_a_choice(load, write):
    path = write("Date;Close", "2024-01-02;110,123", "2024-01-03;110,456")
    with pytest.raises(DataError, match="'110,123', whose mark could be for decimals or thousands"):
        load(path)
    assert load(path, decimal=",")["close"] == [110.123, 110.456]
    assert load(path, decimal=".")["close"] == [110123, 110456]


@pytest.mark.parametrize(
    ("stamp", "nanoseconds"),
    [
        ("2024-01-02T03:04:05.123456789Z", 123456789),
        ("2024-01-02 05:04:05.5+02:00", 500000000),
        ("20240102 030405123", 123000000),
        ("20240102 030405 1234567", 123456700),
        ("20240102030405", 0),
        ("2024.01.02,03:04:05.120", 120000000),
        ("20240102,30405", 0),
        ("1/2/2024,3:04:05 AM", 0),
        ("20240101 22:04:05 US/Eastern", 0),
        ("Tue Jan 02 2024 11:04:05 GMT+0800", 0),
        ("1704164645.25", 250000000),
        ("1704164645123", 123000000),
        ("1704164645123456", 123456000),
        ("1704164645123456789", 123456789),
    ],
)
def test_stamps_are_read_to_the_nanosecond(load, write, stamp, nanoseconds):
    path = write(f"{'date,' * stamp.count(',')}time,bid,ask", f"{stamp},1,2")
    assert load(path, time_format="month_first").frame["time"].item() == 1704164645 * 10**9 + nanoseconds


def test_two_digit_years_from_fifty_are_in_the_last_century(load, write):
    assert [time[:4] for time in load(write("Date,Close", "1/15/62,1", "1/15/08,2"))["time"]] == [
        "1962",
        "2008",
    ]


def test_epochs_may_change_unit_within_a_file(load, write):
    path = write("time,close", "1735689540000,1", "1735689600000000,2")
    assert load(path)["time"] == ["2025-01-01 00:00", "2025-01-01 00:01"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1210.75", "#DIV/0!", "line 3: '#DIV/0!' in column 'Close' is not a number"),
        ("1210.75", '"1210,75"', "line 3: '1210,75' in column 'Close'"),
        ("1210.75", "1,210.75", "line 3 has more fields than the 6 expected"),
        ("2024-01-12", "2024-02-31", "line 3: '2024-02-31' in column 'Date' is not a date"),
        ("2024-01-11", "2024-13-11", "line 2: '2024-13-11' in column 'Date' is not a date"),
        ("2024-01-16", "9999-12-31", "line 4: '9999-12-31' in column 'Date' is not a date"),
        ("2024-01-12", "holiday", "line 3: 'holiday' in column 'Date'"),
        ("2024-01-12", "", "line 3: column 'Date' is empty"),
        ("25.75,3500000\n", "", "line 4 stops part way"),
        ("Close", "Final", "no column of closing prices among Date, Open"),
        ("High", "close", "'close' in column 3 and 'Close' in column 5"),
        ("2024-01-12", "01/13/2024", "line 3: '01/13/2024' in column 'Date'"),
        (BARS, "Date,A\n2024-01-02,ab\n2024-01-03,1\n2024-01-04,1\n", "line 2: 'ab' in column 'A'"),
        (BARS, "Date,A\n2024-01-02,1,5\n2024-01-03,2,5\n", "line 2 has more fields than the 2 expected"),
        (BARS, "time,close\n2024-01-02 10:00:00.5,1\n2624-01-02 10:00:01.5,1\n", "line 3: '2624-01-02"),
        (BARS, "", "is empty"),
        (BARS, "Date,Close\n", "has no rows of data"),
        (BARS, "<!DOCTYPE html>\n<p>Too many requests</p>", "is not a CSV"),
        (BARS, "time,close\n1.7356E+12,1\n1.7356E+12,2\n", "a spreadsheet has rounded"),
        (BARS, "time,close\n1,1\n2,2\n", "which are not dates"),
        (BARS, "Date,A,A\n2024-01-02,1,2\n", "two columns named 'A'"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line_and_value(load, write, old, new, message):
    with pytest.raises(DataError, match=rf"prices\.csv.*{re.escape(message)}"):
        load(write(BARS.replace(old, new).encode()))


def test_bars_under_unknown_names_are_not_taken_for_four_instruments(load, write):
    rows = [f"2024-01-{day:02},{100 + day % 2},102,99,{101 - day % 2}" for day in range(1, 11)]
    path = write("Dag,Begin,Top,Bodem,Slot", *rows)
    with pytest.raises(DataError, match="look like one instrument's open, high, low and close"):
        load(path)
    assert load(path, columns={"close": "Slot", "open": 2})["open"][:2] == [101, 100]
    assert load(path, columns={"Slot": "close"})["close"][:2] == [100, 101]
    assert len(load(path, wide=True).source.symbols) == 4


def test_tickers_that_spell_a_field_stay_tickers(load, write):
    tickers = ["C", "DAY", "LOW", "PX", "SPY", "SYM", "T", "TS", "V"]
    assert load(write(",".join(["Date", *tickers]), "2024-01-02" + ",1.5" * 9)).source.symbols == tickers


MANY_COLUMNS = f"Date,{','.join(f'S{k}' for k in range(5000))}\n2024-01-02{',1' * 5000}".encode()


def test_expansion_is_refused_before_the_rest_of_a_large_archive_is_unpacked(load, write, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", 1 << 20)
    swollen = gzip.compress(BARS.encode() + b"2024-01-17,1,1,1,1,1\n" * 400_000)
    stored = gzip.compress(b"2024-01-18,1,1,1,1,1\n" * 50_000, 0)  # the whole is within the limit
    monkeypatch.setattr(limits, "EXPANSION", 10)
    with pytest.raises(DataError, match="unpacks to more than the limit"):
        load(write(swollen + stored))


def test_an_archives_list_of_members_is_read_once(load, write, monkeypatch):
    path, opened = write(zipped({f"{name}.csv": BARS for name in "ABC"})), Mock(wraps=zipfile.ZipFile)
    monkeypatch.setattr(zipfile, "ZipFile", opened)
    assert (load(path).source.symbols, opened.call_count) == (["A", "B", "C"], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BARS.encode() + b"9" * (limits.LINE_BYTES + 1) + b"\n" + BARS.encode(), "line over the limit"),
        (b"Date" + b",A" * 30_000 + b"\n2024-01-02" + b",1" * 30_000, "columns, over the limit"),
        (gzip.compress(BARS.encode() + b"\n" * (3 << 20)), "unpacks to more than the limit"),
        (zipped({"a.csv": BARS + "\n" * (3 << 20)}), "unpacks to more than the limit"),
        (zipped({"[Content_Types].xml": " " * (3 << 20)}), "unpacks to more than the limit"),
        (MANY_COLUMNS + b"\n" * 9999, "lines are mostly blank"),
        (b"Date,Close\n2024-01-02,1" + b"\n" * (9 << 20), "lines are mostly blank"),
        (zipped({"a.zip": zipped({"a.csv": BARS})}), "only text is read from inside"),
        (zipped({f"{name}.csv": BARS for name in "abcd"}), "more than the limit of 3 files"),
        (b"A title\n" * 201 + BARS.encode(), "below at most 200 other lines"),
        (b"\n" * 300 + BARS.encode(), "limit of 200 other lines"),
        (gzip.compress(BARS.encode())[:-20], "cannot be read"),
        (gzip.compress(BARS.encode())[:12] + b"\xff" * 99, "cannot be read"),
        (pa.compress(BARS.encode(), "zstd", asbytes=True)[:5] + b"\xff" * 99, "cannot be read"),
        (BARS.encode("utf-16")[:-1], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
    ],
    ids=[
        "line",
        "columns",
        "gzip",
        "zip",
        "workbook",
        "blank under many columns",
        "blank under two",
        "nested",
        "members",
        "titles",
        "blank titles",
        "cut gzip",
        "bad gzip",
        "bad zstd",
        "cut utf-16",
        "cut parquet",
    ],
)
def test_a_file_past_a_limit_or_damaged_is_refused(load, write, monkeypatch, content, message):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", 1 << 20)
    monkeypatch.setattr(limits, "FILES", 3)
    with pytest.raises(DataError, match=message):
        load(write(content))


DAMAGE = st.sampled_from(
    [*',;"\n\r\t -:./09eE\0é', "", "NaN", "inf", "1e999", "2024", "Close", "99999999999999999999"]
)


@settings(max_examples=150)
@given(
    clean=st.sampled_from([BARS, WIDE, "time,symbol,bid,ask\n1704164645,A,1,2\n1704164646,B,1,2\n"]),
    edits=st.lists(st.tuples(st.integers(0, 180), st.integers(0, 12), DAMAGE), min_size=1, max_size=4),
)
def test_damaged_text_is_read_or_refused_clearly(tmp_path_factory, clean, edits):
    for at, length, inserted in edits:
        at %= len(clean) + 1
        clean = clean[:at] + inserted + clean[at + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(clean.encode())
    try:
        source = open_either({"path": path})
        assert not isinstance(source, PriceSource) or describe_prices(source)["bars"] > 0
    except FxsimError as error:
        assert "damaged.csv" in str(error)
