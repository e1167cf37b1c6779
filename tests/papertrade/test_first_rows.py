"""A pipe settles its columns and clock from its first rows, and names what later ones show to be otherwise."""

import io
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from rigs.paper import assert_same, bars, config, json_lines, piped

import fxsim

NEW_YORK = ZoneInfo("America/New_York")
WEEKDAYS = [date(2024, 4, 1) + timedelta(days) for days in range(28) if days % 7 < 5]


def stamped(stamps):
    return bars(len(stamps), ["AAA"]).with_columns(time=pl.Series([each.isoformat() for each in stamps]))


def sessions(*hours):
    times = [time(int(hour), int(hour % 1 * 60), tzinfo=NEW_YORK) for hour in hours]
    return stamped([datetime.combine(day, each) for day in WEEKDAYS[:6] for each in times])


def in_parts(setup, out, rows, *cuts):
    """Each part is piped into a process of its own."""
    for first, last in zip((0, *cuts), (*cuts, len(rows)), strict=True):
        result = fxsim.paper(setup, out=out, stdin=io.BytesIO(json_lines(rows[first:last])))
    return result


def both(rows, spec, folder, *cuts, **tables):
    (folder / "rows.jsonl").write_bytes(json_lines(rows))
    backtest = fxsim.run(config(piped(["AAA"], **spec) | {"path": folder / "rows.jsonl"}, **tables))
    return in_parts(config(piped(["AAA"], **spec), **tables), folder / "out", rows, *cuts), backtest


STOCKS = {"market": "us_equity"}
SUNDAY_TO_THURSDAY = stamped([day - timedelta(1) for day in WEEKDAYS]), {"market": "fx", "bar": "1d"}
HOLIDAY_FIRST = (
    stamped([date(2024, 3, 28), *(date(2024, 4, 5) + timedelta(weeks=week) for week in range(20))]),
    STOCKS | {"bar": "1w"},
)
FROM_NINE = sessions(9, 11, 13, 15), STOCKS | {"bar": "2h"}


@pytest.mark.parametrize(
    ("rows", "spec", "first"),
    [(*SUNDAY_TO_THURSDAY, 10), (*HOLIDAY_FIRST, 10), (*FROM_NINE, 10), (*FROM_NINE, 1)],
    ids=["Sunday to Thursday", "a holiday first", "from nine", "from nine, one row"],
)
def test_the_first_rows_settle_the_clock_for_every_process(rows, spec, first, tmp_path):
    result, backtest = both(rows, spec, tmp_path, first)
    assert_same(result, backtest)
    assert result.summary["paper"]["departures"] == []


@pytest.mark.parametrize(
    ("rows", "spec", "cure"),
    [
        (*SUNDAY_TO_THURSDAY, "of history"),
        (*HOLIDAY_FIRST, 'stamp = "close"'),
        (sessions(7, 9, 11, 13, 15, 17)[2:], STOCKS | {"bar": "2h"}, 'hours = "extended"'),
    ],
)
def test_a_clock_that_one_row_got_wrong_is_named_with_its_cure(rows, spec, cure, tmp_path):
    result, _ = both(rows, spec, tmp_path, 1, len(rows))
    assert cure in result.summary["paper"]["departures"][-1]


def test_a_bar_that_the_next_came_too_late_to_shorten_is_named(tmp_path):
    rows = sessions(9.5, 10, 11, 12, 13, 14, 15)
    result, _ = both(rows, STOCKS | {"bar": "1h"}, tmp_path, 15)
    assert "closes at 2024-04-03 14:30:00 UTC overlaps" in result.summary["paper"]["departures"][-1]


@pytest.mark.parametrize(("first", "departures"), [(5, 0), (1, 1)])
def test_opens_that_the_first_row_lacks_are_read_or_named(first, departures, tmp_path):
    rows = bars(20, ["AAA"])
    lines = [json_lines(rows[:1].select("time", "symbol", "close")), *json_lines(rows[1:]).splitlines(True)]
    (tmp_path / "rows.jsonl").write_bytes(b"".join(lines))
    for part in (lines[:first], lines[first:], []):
        result = fxsim.paper(config(piped(["AAA"])), out=tmp_path / "out", stdin=io.BytesIO(b"".join(part)))
    assert ["high, low, open" in each for each in result.summary["paper"]["departures"]] == [
        True
    ] * departures
    assert result.fills.equals(fxsim.run(config(tmp_path / "rows.jsonl")).fills) != departures


def test_filler_before_the_first_volume_is_named(tmp_path):
    rows = bars(20, ["AAA"]).with_columns(volume=5.0)
    flat = rows[:3].with_columns(open=100.0, high=100.0, low=100.0, close=100.0, volume=0.0)
    result, backtest = both(pl.concat([flat, rows[3:]]), {}, tmp_path, 3)
    assert len(result.equity) == len(backtest.equity) + 3
    assert "flat bars of AAA" in result.summary["paper"]["departures"][0]


REGULAR, EXTENDED = sessions(*range(10, 16)), sessions(*range(10, 20))


@pytest.mark.parametrize(
    ("rows", "first", "cure"),
    [
        (REGULAR, 12, None),
        (EXTENDED, 20, None),
        (EXTENDED, 1, None),
        (REGULAR, 1, "regular"),
        (pl.concat([REGULAR[:12], EXTENDED[20:]]), 12, "extended"),
    ],
)
def test_dated_weights_are_known_as_in_a_backtest_or_the_hours_are_named(rows, first, cure, tmp_path):
    (tmp_path / "weights.csv").write_text("date,AAA\n2024-04-03,1\n")
    sleeves = [{"use": "weights", "table": tmp_path / "weights.csv"}]
    spec = STOCKS | {"bar": "1h", "timezone": "America/New_York"}
    result, backtest = both(rows, spec, tmp_path, first, sleeves=sleeves)
    assert result.fills.equals(backtest.fills) == (cure is None)
    named = [f'hours = "{cure}"' in each for each in result.summary["paper"]["departures"]]
    assert named == ([True] if cure else [])


def test_rows_that_a_resume_misplaces_in_the_repeated_hour_are_named(tmp_path):
    instants = [datetime.fromisoformat("2024-11-03T04:00Z") + timedelta(minutes=10 * k) for k in range(24)]
    rows = stamped([each.astimezone(NEW_YORK).replace(tzinfo=None) for each in instants])
    result, backtest = both(rows, {"bar": "10min", "timezone": "America/New_York"}, tmp_path, 14)
    assert len(result.equity) == len(backtest.equity) - 4
    assert result.summary["paper"]["departures"] == ["stdin: 4 rows came late."]
