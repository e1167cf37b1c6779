"""No bar is taken before it has closed."""

import io
import os
from datetime import timedelta
from types import SimpleNamespace

import polars as pl
import pytest
from rigs.paper import (
    MONDAY,
    Running,
    append,
    assert_same,
    bars,
    config,
    csv_lines,
    json_lines,
    piped,
    status_of,
)

import fxsim

PRICES = bars(12)


def minute(k):
    return PRICES.slice(2 * k, 2)


def partial(rows):
    """The same bars, as they were just after their opens."""
    return rows.with_columns(high="open", low="open", close="open")


def instant(minutes, seconds=0.0):
    return int((MONDAY + timedelta(minutes=minutes)).timestamp()) * 10**9 + int(seconds * 1e9)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=instant(10, 30))
    monkeypatch.setattr("fxsim.feeds.live.unfinished.wall", SimpleNamespace(time_ns=lambda: clock.now))
    return clock


def holds_back(session, count):
    session.until(
        lambda: [each["unfinished"] for each in status_of(session.out)["sources"].values()] == [count]
    )


def test_a_pipes_updates_give_way_to_the_bar_that_comes_after_the_close(clock, tmp_path):
    with Running(config(piped()), tmp_path, pipe=True) as session:
        session.send(json_lines(PRICES.head(20)) + json_lines(partial(minute(10))))
        holds_back(session, 2)
        clock.now = instant(11, 0.1)
        session.stays_at(10)
        session.send(json_lines(partial(minute(10))))  # an update that crossed the close on its way
        session.stays_at(10)
        session.send(json_lines(minute(10)) + json_lines(partial(minute(11))))
        session.reach(11)
        clock.now = instant(12, 0.2)
        session.send(json_lines(minute(11)))
        result = session.result()
    assert_same(result, fxsim.run(config(PRICES)))
    assert session.events == []


def test_a_last_update_is_the_bar_once_the_next_has_begun_and_outlives_a_resume(clock, tmp_path):
    first = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(PRICES.head(22))))
    assert len(first.equity) == 10
    clock.now = instant(11, 5)
    result = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(minute(11))))
    assert_same(result, fxsim.run(config(PRICES.head(22))))


def test_a_slow_clock_only_delays_a_whole_bar(clock, tmp_path):
    clock.now = instant(12, -0.3)
    with Running(config(piped()), tmp_path, pipe=True) as session:
        session.send(json_lines(PRICES))
        holds_back(session, 2)
        session.reach(11)
        clock.now = instant(12, 5)
        session.reach(12)


def test_a_backlog_of_updates_gives_each_bars_last(tmp_path):
    lines = b"".join(json_lines(partial(minute(k))) + json_lines(minute(k)) for k in range(12))
    result = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(lines))
    assert_same(result, fxsim.run(config(PRICES)))
    assert result.summary["paper"]["departures"] == []


def write(path, rows, when):
    draft = path.with_name(".draft")
    rows.write_csv(draft) if path.suffix == ".csv" else rows.write_parquet(draft)
    os.utime(draft, ns=(when, when))
    draft.replace(path)


@pytest.mark.parametrize("name", ["prices.csv", "prices.parquet"])
def test_a_followed_files_last_rows_are_rewritten_until_they_close(name, clock, tmp_path):
    path = tmp_path / name
    write(path, pl.concat([PRICES.head(20), partial(minute(10))]), clock.now)
    with Running(config(path), tmp_path / "out", follow=True) as session:
        holds_back(session, 2)
        session.reach(10)
        clock.now = instant(11, 20)
        write(path, pl.concat([PRICES.head(22), partial(minute(11))]), clock.now)
        session.reach(11)
        clock.now = instant(12, 20)
        write(path, PRICES, instant(12, 1))
        session.reach(12)
        result = session.stop()
    assert_same(result, fxsim.run(config(PRICES)))
    assert session.events == []


def test_a_row_that_was_written_before_its_close_is_not_the_bar_however_late_it_is_read(tmp_path):
    path = tmp_path / "prices.csv"
    write(path, pl.concat([PRICES.head(20), partial(minute(10))]), instant(10, 30))
    with Running(config(path), tmp_path / "out", follow=True) as session:
        holds_back(session, 2)
        session.reach(10)
        append(path, csv_lines(PRICES.slice(20)))
        session.reach(12)
        assert_same(session.stop(), fxsim.run(config(PRICES)))


def test_a_replay_leaves_out_an_unfinished_last_bar_and_takes_it_when_it_is_whole(tmp_path):
    path, out = tmp_path / "prices.csv", tmp_path / "out"
    write(path, pl.concat([PRICES.head(20), partial(minute(10))]), instant(10, 30))
    result, whole = fxsim.paper(config(path), out=out), fxsim.run(config(PRICES.head(20)))
    assert result.equity.equals(whole.equity)
    assert result.next_orders.equals(whole.next_orders)
    assert "AAA, BBB that closes at 2024-03-04 00:11" in result.summary["paper"]["departures"][0]
    write(path, PRICES, 0)  # a date from an archive says nothing
    assert_same(fxsim.paper(config(path), out=out), fxsim.run(config(PRICES)))
