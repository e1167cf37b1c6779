"""Each refusal of a file is followed here as a user would follow it, and must lead to the right bars."""

import json
import re
import shlex
import tomllib

import pandas as pd
import pytest
from click.testing import CliRunner

from fxsim.cli.main import main
from fxsim.engine.base.errors import DataError


def run(path, options=""):
    arguments = ["data", str(path), "--json", *shlex.split(options)]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def dated(header, *rows):
    return [header, *(f"2024-03-{day},{row}" for day, row in enumerate(rows, 18))]


def spaced(*gaps):
    days = pd.Timestamp("2024-01-02") + pd.to_timedelta(pd.Series([0, *gaps]).cumsum(), "D")
    return ["date,close", *(f"{day:%F},5" for day in days)]


VENUES = [
    "date,venue,close",
    *(f"2024-03-{day},{venue},{venue / 10}" for day in (18, 19) for venue in (40, 41)),
]
IDS = [
    "ts_event,rtype,publisher_id,instrument_id,close",
    "2024-03-18T00:00:00Z,35,2,77,5",
    "2024-03-19T00:00:00Z,35,2,78,6",
]
MONTHS = dated("date,NEAR,FAR,NEAR_MONTH", "5,6,202405", "7,8,202405")
UNKNOWN_HEADINGS = dated(
    "date,Avaus,Ylin,Alin,Loppu", *(f"{50 + k % 2},52,49,{51 - k % 2}" for k in range(5))
)
UNEVEN = spaced(*[15, 15, 17] * 4)
SNAPSHOTS = [
    "time,symbol,close",
    *(f"2024-03-{day} 00:00Z,BTCUSD,{day}" for day in range(11, 23)),
    "2024-03-22 09:15Z,BTCUSD,30",
]
MARCH_18, MARCH_19 = "03-18T20:00", "03-19T20:00"

# The lines, what the error must say, the options that follow it, and the last bar's close and instant.
CASES = {
    "venues": (VENUES, "(--where venue=40)", "--where venue=40", 4, MARCH_19),
    "venues as symbols": (VENUES, 'columns = {symbol = "venue"}', "--columns symbol=venue", 4, MARCH_19),
    "one id": (IDS, "(--where instrument_id=77)", "--where instrument_id=77", 5, "03-19T00:00"),
    "all ids": (IDS, "(--columns symbol=)", "--columns symbol=", 6, "03-20T00:00"),
    "months, one column": (MONTHS, "in NEAR_MONTH. Name", "--columns close=FAR", 8, MARCH_19),
    "months, some columns": (MONTHS, "(--symbols)", "--symbols NEAR", 7, MARCH_19),
    "months, all columns": (MONTHS, "(--wide)", "--wide", 8, MARCH_19),
    "unknown headings": (UNKNOWN_HEADINGS, "(--columns close=…)", "--columns close=Loppu", 51, "03-22T20:00"),
    "no close": (dated("Date,Open,High,Fin", "1,3,2"), "close=…", "--columns close=Fin", 2, MARCH_18),
    "two closes": (dated("date,close,Close", "1,2"), "{close = 2}", "--columns close=2", 1, MARCH_18),
    "no time": (["n,close", "45369,5"], "(--columns time=…)", "--columns time=n", 5, MARCH_18),
    "a future": (dated("date,close", "5", "-2"), "--multiplier", "--multiplier 1000", -2, MARCH_19),
    "a change beside a price": (dated("date,A,change", "5,1", "4,-1"), "(--symbols)", "--symbols A", 4, MARCH_19),
    "day or month": (["date,close", "04/03/2024,5"], "'day_first'", "--time-format day_first", 5, "03-04T21:00"),
    "odd dates": (["date,close", "2024x03x18,5"], "--time-format", "--time-format %Yx%mx%d", 5, MARCH_18),
    "a comma": (["date;close", "2024-03-18;1,234"], "(--decimal)", "--decimal ,", 1.234, MARCH_18),
    "a point": (["date;close", "2024-03-18;980", "2024-03-19;1.020"], "(--decimal)", "--decimal ,", 1020, MARCH_19),
    "one stamp": (["time,close", "2024-03-18 10:00Z,5"], "set `bar`", "--bar 1h", 5, "03-18T11:00"),
    "uneven bars": (UNEVEN, "(--bar 15d)", "--bar 15d", 5, "07-22T20:00"),
    "uneven prices": (UNEVEN, "(--bar 1d)", "--bar 1d", 5, "07-08T20:00"),
    "snapshots": (SNAPSHOTS, "(--stamp close)", "--stamp close", 30, "03-22T09:15"),
    "two markets": (dated("date,EURUSD,SPY", "1,5"), "(--market)", "--market fx", 1, "03-18T21:00"),
    "two spellings": (dated("date,symbol,close", "abc,1", "ABC,2"), "`symbols`", "--symbols ABC", 2, MARCH_19),
    "no header": (
        ["20240318 090000;2;4;1;3;0", "20240318 090100;2;4;1;3;0"],
        "(--format histdata)",
        "--format histdata",
        3,
        "03-18T13:02",
    ),
    "a day of LEAN's": (["20240318 00:00,20000,40000,10000,30000,7"], "(--format lean)", "--format lean", 3, MARCH_18),
}  # fmt: skip


def last_bar(result):
    assert result.exit_code == 0, result.output
    first = next(iter(json.loads(result.stdout)["symbols"].values()))
    return first["last_close"], first["last_known"][5:16]


@pytest.mark.parametrize("case", CASES)
def test_the_advice_leads_to_the_right_bars(write, case):
    lines, advice, options, *expected = CASES[case]
    path = write(*lines)
    refused = run(path)
    assert (refused.exit_code, advice in refused.stderr) == (2, True), refused.output
    assert last_bar(run(path, options)) == tuple(expected)


def test_times_of_day_are_never_taken_for_epochs(write):
    path = write("34200000,2,4,1,3,7", "34260000,2,4,1,3,7")
    options = re.search(r"\((--columns \S+)\)", run(path).stderr)[1] + " --timezone America/New_York"
    assert "milliseconds" in run(path, options).stderr
    options += " --time-format milliseconds"
    assert "(--date)" in run(path, options).stderr
    assert last_bar(run(path, options + " --date 2024-03-18")) == (3, "03-18T13:32")


def test_a_rounded_epoch_gives_way_to_a_named_column(write):
    path = write("time,when,close", "1.71072E+12,2024-03-18,5")
    assert "has rounded" in run(path).stderr
    assert last_bar(run(path, "--columns time=when")) == (5, MARCH_18)


def test_a_time_that_never_happened_is_read_at_a_fixed_offset(write):
    path = write("time,close", "2024-03-10 01:30,5", "2024-03-10 02:30,6")
    assert "'UTC-5'" in run(path, "--timezone America/New_York").stderr
    assert last_bar(run(path, "--timezone UTC-5")) == (6, "03-10T08:30")


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Date,Clôture,Nom"),
        ("cp1251", "Дата,Закрытие,Имя"),
        ("gbk", "日期,收盘价,涨跌额"),
        ("cp932", "日付,終値,前日比"),
        ("cp949", "날짜,종가,대비"),
    ],
)
def test_each_encoding_that_is_advised_reads_its_language(write, encoding, header):
    path = write(f"{header}\n2024-03-18,5,-1\n".encode(encoding))
    assert f"'{encoding}' for" in run(path).stderr
    assert last_bar(run(path, f"--encoding {encoding}")) == (5, MARCH_18)


@pytest.mark.parametrize(
    ("wrong", "right", "text"),
    [
        (".json", ".jsonl", '{"date": "2024-03-15", "close": 4}\n{"date": "2024-03-18", "close": 5}'),
        (".jsonl", ".json", '[\n{"date": "2024-03-18", "close": 5}]'),
        (".txt", ".json", '[{"date": "2024-03-18", "close": 5}]'),
    ],
)
def test_json_under_another_name_is_told_its_ending(write, wrong, right, text):
    assert re.search(rf"name with \{right}\b", run(write(text, name=f"a{wrong}")).stderr)
    assert last_bar(run(write(text, name=f"a{right}"))) == (5, MARCH_18)


@pytest.mark.parametrize("name", ["Series", "Market type", "市场"])
def test_a_filter_can_be_copied_into_a_config(load, write, name):
    path = write(f"date,{name},close", "2024-03-18,EQ,5", "2024-03-19,BL,9", "2024-03-19,EQ,6")
    with pytest.raises(DataError) as refused:
        load(path)
    setting, option = re.search(r"(where = \{.*?\}) \((.*?)\)", str(refused.value)).groups()
    assert load(path, **tomllib.loads(setting))["close"] == [5, 6]
    assert last_bar(run(path, option)) == (6, MARCH_19)


@pytest.mark.parametrize("header", ["observation_date,SP500", "date,USD,CHF", "date,funding_rate"])
def test_what_fxsim_data_shows_as_a_series_is_traded_only_if_it_is_said_to_be_prices(load, write, header):
    path = write(*dated(header, *[",".join("5" * header.count(","))] * 2))
    assert json.loads(run(path).stdout)["kind"] == "series"
    with pytest.raises(DataError, match=r"\[\[series\]\].*wide = true"):
        load(path)
    assert set(load(path, wide=True)["close"]) == {5}
    assert last_bar(run(path, "--wide")) == (5, MARCH_19)


def test_a_thinly_traded_file_among_others_is_given_their_length(write, tmp_path):
    for name, step in (("A", 2), ("B", 1)):
        write(
            "time,close", *(f"2024-03-18 {hour:02}:00Z,5" for hour in range(0, 23, step)), name=f"{name}.csv"
        )
    assert "(--bar 1h)" in run(tmp_path).stderr
    assert last_bar(run(tmp_path, "--bar 1h")) == (5, "03-18T23:00")


def test_bars_after_the_close_are_converted_as_extended_hours(write, tmp_path):
    path = write("time,close", *(f"2024-03-18 {hour}:00-04:00,5" for hour in range(14, 18)))
    options = f"--market XNYS --out {shlex.quote(str(tmp_path / 'out.parquet'))} --hours"
    assert "Set it to 'extended'" in run(path, f"{options} regular").stderr
    assert last_bar(run(path, f"{options} extended")) == (5, "03-18T22:00")


@pytest.mark.parametrize(
    ("lines", "advice", "options", "expected"),
    [
        (["date,symbol,eps,sales", "2024-03-18,A,1,2"], "`column` to one of eps, sales", "--column sales", 2),
        (["date,value,paid", "2024-03-18,0,2"], "Name the values with `column`", "--column paid", 2),
        (["date,value", "2024-03-18,1", "2024-03-18,2"], "repeats", "--repeats sum", 3),
        (
            ["date,reported,value", "2024-01-31,2024-03-18,1"],
            "(--columns time=…)",
            "--columns time=reported",
            1,
        ),
    ],
)
def test_the_advice_leads_to_the_right_series(write, tmp_path, lines, advice, options, expected):
    path, converting = write(*lines), f"--series --out {shlex.quote(str(tmp_path / 'out.parquet'))}"
    assert advice in run(path, converting).stderr
    assert last_bar(run(path, f"{converting} {options}")) == (expected, "03-19T04:00")
