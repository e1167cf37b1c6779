"""Sessions that follow growing files."""

import logging
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rigs.paper import (
    Running,
    append,
    assert_same,
    bars,
    config,
    csv_lines,
    json_lines,
    wide,
)

import fxsim
from fxsim.data_samples import example_path
from fxsim.feeds.live.events import MalformedRow, RepeatedRow


def test_a_growing_file_equals_the_backtest_across_a_stop(tmp_path):
    prices, path, out = bars(100), tmp_path / "prices.csv", tmp_path / "out"
    setup, text = config(path, run={"start": "2024-03-04T00:15:00Z"}), prices.write_csv().encode()
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    path.write_bytes(text[: ends[42] - 3])  # a half-written close
    with Running(setup, out, follow=True) as session:
        session.stays_at(20)
        append(path, text[ends[42] - 3 : ends[100] + 9])
        session.reach(50)
        session.stop()
    append(path, text[ends[100] + 9 :])
    with Running(setup, out, follow=True) as session:
        session.reach(100)
        assert_same(session.stop(), fxsim.run(setup))
        assert session.events == []


SAVED_AS = {
    "Windows": lambda frame: b"\xef\xbb\xbf" + frame.write_csv(line_terminator="\r\n").encode(),
    "European": lambda frame: frame.write_csv(separator=";", decimal_comma=True).encode(),
    "quoted, with a title": lambda frame: b"Prices\n\n" + frame.write_csv(quote_style="always").encode(),
    "blank lines": lambda frame: frame.write_csv(line_terminator="\n\n").encode(),
    "UTF-16": lambda frame: frame.write_csv(separator="\t").encode("utf-16"),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_file_is_followed_however_it_is_saved(style, tmp_path):
    prices, path = bars(40), tmp_path / "prices.csv"
    path.write_bytes(first := SAVED_AS[style](prices.head(30)))
    with Running(config(path), tmp_path / "out", follow=True) as session:
        session.reach(15)
        append(path, SAVED_AS[style](prices)[len(first) :])
        session.reach(40)
        assert_same(session.stop(), fxsim.run(config(prices)))
        assert session.events == []


def test_bad_lines_in_a_file_are_named_and_its_past_may_not_change(tmp_path):
    prices, path, out = bars(30), tmp_path / "prices.csv", tmp_path / "out"
    path.write_text("")
    with Running(config(path), out, follow=True) as session:
        prices.head(20).write_csv(path)
        session.reach(10)
        append(path, b'2024-03-04T00:10:00Z,"AAA,1,1,1,1\n' + csv_lines(prices.slice(18)))
        session.reach(30)
        assert "prices.csv, line 22" in session.heard(MalformedRow)[0].detail
        assert sum(event.count for event in session.heard(RepeatedRow)) == 2
        assert_same(session.stop(), fxsim.run(config(prices)))
    path.write_text(path.read_text().replace("AAA", "BBB", 1))
    with pytest.raises(fxsim.DataError, match="Past data changed"):
        fxsim.paper(config(path), out=out, follow=True)
    with pytest.raises(fxsim.ConfigError, match="began with --follow"):
        fxsim.paper(config(prices), out=out)


def test_a_file_may_be_written_out_again_with_more_rows_but_not_with_others(tmp_path):
    prices, path = bars(30), tmp_path / "prices.csv"
    prices.head(20).write_csv(path)
    with Running(config(path), tmp_path / "out", follow=True) as session:
        session.reach(10)
        path.write_text("")
        session.stays_at(10)
        prices.head(40).write_csv(path)
        session.reach(20)
        prices.with_columns(pl.col("close") + 0.001).write_csv(path)
        with pytest.raises(fxsim.DataError, match="Past data changed"):
            session.result()


def test_a_folder_gains_files(tmp_path):
    prices, folder = bars(60), tmp_path / "data"
    folder.mkdir()
    prices.head(40).write_csv(folder / "part-1.csv")
    with Running(config(folder), tmp_path / "out", follow=True) as session:
        session.reach(20)
        prices.slice(40, 40).write_parquet(folder / "part-2.parquet")
        session.reach(40)
        prices.slice(80).write_csv(folder / "part-3.csv")
        session.reach(60)
        assert_same(session.stop(), fxsim.run(config(folder)))


def test_a_session_may_not_be_kept_in_the_folder_that_it_follows(tmp_path):
    bars(20).write_csv(tmp_path / "prices.csv")
    with pytest.raises(fxsim.ConfigError, match="would be read as data"):
        fxsim.paper(config(tmp_path), out=tmp_path / "out", follow=True)


def test_a_file_for_each_symbol_waits_for_the_slowest(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    first, second = (each.drop("symbol") for each in bars(40).partition_by("symbol"))
    first.write_csv(folder / "AAA.csv")
    second.head(10).write_csv(folder / "BBB.csv")
    with Running(config(folder), tmp_path / "out", follow=True) as session:
        session.stays_at(10)
        append(folder / "BBB.csv", csv_lines(second.slice(10)))
        session.reach(40)
        assert_same(session.stop(), fxsim.run(config(folder)))


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_a_replaced_file_gives_only_its_new_rows(tmp_path, kind):
    prices, path = bars(40), tmp_path / f"prices.{kind}"
    write = getattr(pl.DataFrame, f"write_{kind}")
    write(prices.head(40), path)
    with Running(config(path), tmp_path / "out", follow=True) as session:
        session.reach(20)
        write(prices, path)
        session.reach(40)
        assert session.events == []
        assert_same(session.stop(), fxsim.run(config(path)))


class FollowsSeries(fxsim.Sleeve):
    def features(self):
        return {"signal": fxsim.series("signal")}

    def on_bar(self, bar):
        bar.target[0] = np.nan_to_num(bar.signal[0])


def test_a_series_grows_too_and_a_late_row_applies_from_then_on(tmp_path):
    prices, path, signal = bars(30), tmp_path / "prices.csv", tmp_path / "signal.csv"
    prices.head(20).write_csv(path)
    signal.write_text("time,value\n2024-03-04T00:02:00Z,0.1\n")
    setup = config(
        path,
        sleeves=[{"use": FollowsSeries()}],
        series=[{"name": "signal", "path": signal, "stamp": "close"}],
    )
    with Running(setup, tmp_path / "out", follow=True) as session:
        session.reach(10)
        append(signal, b"2024-03-04T00:15:00Z,0.5\n")
        append(path, csv_lines(prices.slice(20, 20)))
        session.reach(20)
        append(signal, b"2024-03-04T00:17:00Z,0.9\n")
        append(path, csv_lines(prices.slice(40)))
        session.reach(30)
        result = session.stop()
    assert result.fills["time"].dt.minute().to_list() == [2, 15, 21]
    assert result.summary["paper"]["departures"] == ["signal.csv: 1 row came late."]
    signal.write_text(signal.read_text().replace("0.5", "0.6"))
    with pytest.raises(fxsim.DataError, match="Past data changed"):
        fxsim.paper(setup, out=tmp_path / "out", follow=True)


def test_a_table_of_weights_grows_too(tmp_path):
    prices, path, weights = bars(20), tmp_path / "prices.csv", tmp_path / "weights.csv"
    prices.head(20).write_csv(path)
    weights.write_text("time,AAA,BBB\n2024-03-04T00:02:00Z,0.5,0.5\n")
    setup = config(path, sleeves=[{"use": "weights", "table": str(weights)}])
    with Running(setup, tmp_path / "out", follow=True) as session:
        session.reach(10)
        append(weights, b"2024-03-04T00:15:00Z,0.1,0.7\n")
        append(path, csv_lines(prices.slice(20)))
        session.reach(20)
        result = session.stop()
    assert len(result.fills) == 4
    assert_same(result, fxsim.run(setup))


@pytest.mark.parametrize("name", ["book", "fx-trend", "funding-carry"])
def test_a_followed_example_equals_its_backtest(name, tmp_path):
    changes = {"run.end": str(fxsim.run(example_path(name)).days["time"][300].date())}
    result = fxsim.paper(example_path(name), changes, out=tmp_path, follow=True)
    assert_same(result, fxsim.run(example_path(name), changes))
    assert result.summary["paper"]["departures"] == []


def test_a_file_of_json_lines_is_followed_across_a_stop(tmp_path):
    prices, path, out = bars(60), tmp_path / "prices.jsonl", tmp_path / "out"
    text = json_lines(prices)
    cuts = [len(json_lines(prices.head(rows))) + 30 for rows in (20, 60)]
    path.write_bytes(b'{"type": "welcome"}\n' + text[: cuts[0]])
    with Running(config(path), out, follow=True) as session:
        session.reach(10)
        append(path, text[cuts[0] : cuts[1]])
        session.reach(30)
    append(path, text[cuts[1] :])
    backtest = fxsim.run(config(path))
    append(path, b"oops\n")
    with Running(config(path), out, follow=True) as session:
        session.reach(60)
        assert "prices.jsonl, line 122" in session.heard(MalformedRow)[0].detail
        assert_same(session.stop(), backtest)
    assert_same(backtest, fxsim.run(config(prices)))
    with pytest.raises(fxsim.DataError, match=r"prices\.jsonl, line 122: 'oops' is not a JSON object"):
        fxsim.run(config(path))


def test_a_key_may_first_appear_late_in_a_file_of_json_lines(tmp_path):
    prices, path = wide(), tmp_path / "prices.ndjson"
    parts = prices.head(50).drop("BBB"), prices.slice(50)
    path.write_bytes(b"".join(map(json_lines, parts)))
    assert_same(fxsim.run(config(path)), fxsim.run(config(pl.concat(parts, how="diagonal"))))


def test_a_minute_at_midnight_is_not_followed_as_a_day(tmp_path):
    bars(1).write_csv(path := tmp_path / "prices.csv")
    with pytest.raises(fxsim.ConfigError, match=r"only 1 stamp so far.*Set `bar`"):
        fxsim.paper(config(path), out=tmp_path / "out", follow=True)


def test_the_first_rows_of_an_empty_file_may_come_one_at_a_time(tmp_path, monkeypatch, caplog):
    prices, path = bars(20), tmp_path / "prices.csv"
    prices.head(0).write_csv(path)
    caplog.set_level("INFO", "fxsim")
    monkeypatch.setattr(logging.getLogger("fxsim"), "propagate", True)
    with Running(config({"path": path, "bar": "1min"}), tmp_path / "out", follow=True) as session:
        session.until(lambda: "Waiting for the first rows" in caplog.text)
        append(path, csv_lines(prices.head(1)))
        time.sleep(0.2)
        append(path, csv_lines(prices.slice(1)))
        session.reach(20)
        assert_same(session.stop(), fxsim.run(config(prices)))


def test_a_series_gains_files_and_one_without_a_last_line_break_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("fxsim.papertrade.feeds.growing_series.SETTLE", 0.1)
    prices, path, signals = bars(20), tmp_path / "prices.csv", tmp_path / "signals"
    prices.head(20).write_csv(path)
    signals.mkdir()
    (signals / "1.csv").write_text("time,value\n2024-03-04T00:02:00Z,0.1\n")
    setup = config(path, sleeves=[{"use": FollowsSeries()}], series=[{"name": "signal", "path": signals}])
    with Running(setup, tmp_path / "out", follow=True) as session:
        session.reach(10)
        (signals / "2.csv").write_text("time,value\n2024-03-04T00:15:00Z,0.5")
        assert "no line break" in session.heard(MalformedRow)[0].detail
        append(signals / "2.csv", b"\n")
        append(path, csv_lines(prices.slice(20)))
        session.reach(20)
        assert_same(session.stop(), fxsim.run(setup))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_that_its_writer_has_locked_is_waited_for(tmp_path, monkeypatch, suffix):
    """On Windows, opening a file that MetaTrader is writing is denied. Each opening in turn is, here."""
    prices, path, opened, denials = bars(60), tmp_path / f"prices.{suffix}", Path.open, []

    def open_or_deny(file, *arguments, **options):
        if file == path and denials and denials.pop():
            raise PermissionError(13, "Permission denied")
        return opened(file, *arguments, **options)

    def write(steps, allowed):
        getattr(prices.head(2 * steps), f"write_{suffix}")(tmp_path / "draft")
        denials[:] = [True] * 3 + [False] * allowed
        (tmp_path / "draft").replace(path)

    monkeypatch.setattr(Path, "open", open_or_deny)
    write(20, 0)
    with Running(config(path), tmp_path / "out", follow=True) as session:
        session.reach(20)
        for allowed in range(8):
            write(25 + 5 * allowed, allowed)
            session.reach(25 + 5 * allowed)
        result = session.stop()
        assert session.events == []
    denials.clear()
    assert_same(result, fxsim.run(config(path)))
