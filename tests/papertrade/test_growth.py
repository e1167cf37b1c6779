"""Bars, weights and series that gain rows, symbols and keys while a session goes through them."""

import io
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from rigs.paper import (
    CrashError,
    Running,
    append,
    assert_same,
    bars,
    config,
    csv_lines,
    json_lines,
    piped,
)

import fxsim
from fxsim.feeds.live.events import MalformedRow

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
THREE = ("AAA", "BBB", "CCC")
LONG = "time,symbol,weight\n"


def at(minute):
    return f"2024-03-04T00:{minute:02}:00Z"


def send(setup, out, rows, **options):
    return fxsim.paper(setup, out=out, stdin=io.BytesIO(json_lines(rows)), **options)


class LatestRow(fxsim.Sleeve):
    """Its arrays are writable, as a user would leave them."""

    table: fxsim.Table

    def arrays(self, n):
        columns = np.array([self.scope.index(symbol) for symbol in self.table.symbols])
        return {"columns": columns, "rows": np.nan_to_num(self.table.values)}

    def on_bar(self, bar):
        if row := self.table.times.searchsorted(bar.time, "right"):
            bar.target[self.columns] = self.rows[row - 1]


@pytest.mark.parametrize("live", [True, False], ids=["pipe", "replay"])
@pytest.mark.parametrize("own", [False, True], ids=["built in", "a user's"])
@pytest.mark.parametrize("planned", ["", f"{at(15)},CCC,1\n"], ids=["added", "corrected"])
def test_a_future_weight_may_name_another_symbol(planned, own, live, tmp_path):
    prices, path, weights = bars(20, THREE), tmp_path / "prices.csv", tmp_path / "weights.csv"
    sleeve = (
        {"use": LatestRow(str(weights))} if own else {"use": "weights", "table": weights, "blank": "zero"}
    )
    setup = config(piped(THREE) if live else path, sleeves=[sleeve])
    for rows, future in ((30, planned), (60, f"{at(15)},AAA,1\n")):
        weights.write_text(f"{LONG}{at(2)},BBB,1\n{future}")
        prices.head(rows).write_csv(path)
        result = send(setup, tmp_path / "out", prices.head(rows))
    assert list(result.summary["positions"]) == ["AAA"]
    assert result.summary["paper"]["departures"] == []
    assert_same(result, fxsim.run(config(path, sleeves=[sleeve])))


@pytest.mark.parametrize("killed", [False, True], ids=["stopped", "killed"])
@pytest.mark.parametrize(
    ("rows", "minute"),
    [
        (f"{at(2)},AAA,1\n{at(5)},BBB,1\n", 11),
        (f"{at(2)},BBB,1\n", 11),
        (f"{at(8)},BBB,1\n", 11),
        (f"{at(15)},BBB,1\n", 16),
    ],
    ids=["added late", "changed", "only a past row", "only a future row"],
)
def test_past_weights_that_differ_on_resuming_are_named_and_apply_next(rows, minute, killed, tmp_path):
    prices, weights, out = bars(20), tmp_path / "weights.csv", tmp_path / "out"
    setup = config(piped(), sleeves=[{"use": "weights", "table": weights, "blank": "zero"}])
    weights.write_text(f"{LONG}{at(2)},AAA,1\n")

    def crash(event):
        raise CrashError

    if killed:
        with pytest.raises(CrashError):
            send(setup, out, prices.head(20), subscribe={fxsim.events.Fill: crash})
    else:
        send(setup, out, prices.head(20))
    weights.write_text(LONG + rows)
    for _ in range(2):
        result = send(setup, out, prices.slice(20))
        assert result.fills["time"].dt.minute().to_list() == [3, minute, minute]
        assert list(result.summary["positions"]) == ["BBB"]
        assert result.summary["paper"]["departures"] == ["weights.csv: 1 row came late."]


@pytest.mark.parametrize("table", ["weights", "weights/*.csv"])
def test_a_folder_of_weights_grows_and_loses_files(table, tmp_path):
    prices, path, folder = bars(30), tmp_path / "prices.csv", tmp_path / "weights"
    prices.head(20).write_csv(path)
    folder.mkdir()
    for minute, row in ((2, "1,0"), (12, "0,0")):
        (folder / f"{minute}.csv").write_text(f"time,AAA,BBB\n{at(minute)},{row}\n")
    setup = config(path, sleeves=[{"use": "weights", "table": tmp_path / table}])
    with Running(setup, tmp_path / "out", follow=True) as session:
        session.reach(10)
        (folder / "12.csv").unlink()
        (folder / "15.csv").write_text(f"time,AAA,BBB\n{at(15)},0,1\n")
        append(folder / "2.csv", f"{at(25)},0.5,0.5\n".encode())
        session.stays_at(10)
        append(path, csv_lines(prices.slice(20)))
        session.reach(30)
        assert_same(session.stop(), fxsim.run(setup))


def test_long_weights_may_be_written_a_line_at_a_time(tmp_path):
    prices, path, weights = bars(20), tmp_path / "prices.csv", tmp_path / "weights.csv"
    prices.head(20).write_csv(path)
    weights.write_text(f"{LONG}{at(2)},AAA,0.5\n{at(2)},BBB,0.5\n")
    setup = config(path, sleeves=[{"use": "weights", "table": weights}])
    with Running(setup, tmp_path / "out", follow=True) as session:
        session.reach(10)
        append(weights, f"{at(15)},AAA,1\n".encode())
        assert "weight of BBB is blank" in session.heard(MalformedRow)[0].detail
        append(weights, f"{at(15)},BBB,0\n".encode())
        append(path, csv_lines(prices.slice(20)))
        session.reach(20)
        assert_same(session.stop(), fxsim.run(setup))


class Signalled(fxsim.Sleeve):
    key: str | list[str] | None = None

    def features(self):
        return {"signal": fxsim.series("signal", self.key), "level": fxsim.series("level")}

    def on_bar(self, bar):
        bar.target[:] = np.nan_to_num(bar.signal * bar.level)


def with_series(source, folder, **sleeve):
    (folder / "level.csv").write_text(f"time,value\n{at(1)},0.5\n{at(13)},0.4\n")
    return config(
        source,
        sleeves=[{"use": Signalled(**sleeve)}],
        series=[{"name": name, "path": folder / f"{name}.csv"} for name in ("paid", "signal", "level")],
        instruments={"*": {"dividends": "paid"}},
    )


@pytest.mark.parametrize("mode", ["replay", "pipe", "follow"])
def test_a_symbol_may_get_its_first_dividend_and_its_first_signal(mode, tmp_path):
    prices, path, out = bars(20), tmp_path / "prices.csv", tmp_path / "out"
    prices.head(20).write_csv(path)
    for name in ("paid", "signal"):
        (tmp_path / f"{name}.csv").write_text(f"time,symbol,value\n{at(4)},BBB,1\n")
    setup = with_series(piped() if mode == "pipe" else path, tmp_path)

    def grow():
        append(tmp_path / "signal.csv", f"{at(12)},AAA,0.5\n".encode())
        append(tmp_path / "paid.csv", f"{at(16)},AAA,2\n{at(17)},BBB,1\n{at(17)},ZZZ,1\n".encode())
        append(path, csv_lines(prices.slice(20)))

    if mode == "follow":
        with Running(setup, out, follow=True) as session:
            session.reach(10)
            grow()
            session.reach(20)
            result = session.stop()
    else:
        send(setup, out, prices.head(20))
        grow()
        result = send(setup, out, prices.slice(20))
    assert set(result.flows["symbol"]) == {"AAA", "BBB"}
    assert result.summary["paper"]["departures"] == []
    assert_same(result, fxsim.run(with_series(path, tmp_path)))


def test_a_new_key_that_plugins_are_not_shown_is_named(tmp_path):
    bars(20).write_csv(path := tmp_path / "prices.csv")
    (tmp_path / "paid.csv").write_text(f"time,symbol,value\n{at(4)},BBB,1\n")
    (tmp_path / "signal.csv").write_text(f"time,symbol,value\n{at(4)},USD,1\n")
    setup = with_series(path, tmp_path, key=["USD", "EUR"])
    fxsim.paper(setup, {"run.end": at(10)}, out=tmp_path / "out")
    append(tmp_path / "signal.csv", f"{at(12)},EUR,0.5\n".encode())
    [departure] = fxsim.paper(setup, out=tmp_path / "out").summary["paper"]["departures"]
    assert "'signal' gained EUR" in departure


def test_a_replay_of_currencies_beside_coins_goes_on_day_by_day(tmp_path):
    pair, coin = bars(12, ["EURUSD"], DAY), bars(12, ["BTCUSD"], DAY, seed=1)
    setup = config({"path": tmp_path / "fx.csv", "market": "fx"}, tmp_path / "coin.csv")
    for days in (9, 10, 11):
        pair.head(days).write_csv(tmp_path / "fx.csv")
        coin.head(days).write_csv(tmp_path / "coin.csv")
        assert_same(fxsim.paper(setup, out=tmp_path / "out"), fxsim.run(setup))
    assert fxsim.status(tmp_path / "out")["time"] == "2024-03-14T21:00:00+00:00"


@pytest.mark.parametrize(
    ("spec", "rows", "committed"),
    [({"resample": "4h"}, 204, 25), ({"resample": "4h"}, 207, 25), ({}, 205, 102), ({}, 204, 102)],
    ids=["mid-bar", "a bar's last row is missing", "mid-step", "whole"],
)
def test_a_replayed_file_may_end_part_way_through_a_step(spec, rows, committed, tmp_path):
    prices, path, out = bars(200, step=HOUR), tmp_path / "prices.csv", tmp_path / "out"
    setup = config({"path": path, **spec})
    prices.head(rows).write_csv(path)
    assert_same(fxsim.paper(setup, out=out), fxsim.run(setup))
    assert fxsim.status(out)["steps"] == committed
    prices.write_csv(path)
    assert_same(fxsim.paper(setup, out=out), fxsim.run(setup))


def test_a_source_that_stopped_long_ago_holds_no_replayed_step_back(tmp_path):
    fxsim.paper(config(bars(50, ["AAA"]), bars(10, ["BBB"])), out=tmp_path)
    assert fxsim.status(tmp_path)["steps"] == 50


def test_a_split_is_checked_against_a_close_that_comes_after_a_resume(tmp_path):
    prices = bars(20).filter((pl.col("symbol") == "BBB") | ~pl.col("time").is_in([at(8), at(9), at(10)]))
    (tmp_path / "splits.csv").write_text("time,symbol,ratio\n2024-03-04T00:08:30Z,AAA,4\n")
    series = [{"name": "splits", "path": tmp_path / "splits.csv"}]
    setup = config(piped(), series=series, instruments={"AAA": {"splits": "splits"}})
    assert len(send(setup, tmp_path / "out", prices.filter(pl.col("time") <= at(10))).splits) == 1
    with pytest.raises(fxsim.DataError, match="AAA has a split of 4"):
        send(setup, tmp_path / "out", prices.filter(pl.col("time") > at(10)))


class EachRowOnce(fxsim.Sleeve):
    table: fxsim.Table

    def arrays(self, n):
        return {"done": np.zeros(len(self.table.times), bool)}

    def on_bar(self, bar):
        for row in np.flatnonzero(~self.done & (self.table.times[: len(self.done)] <= bar.time)):
            self.done[row], bar.target[:] = True, self.table.values[row]


@pytest.mark.parametrize("live", [True, False], ids=["pipe", "replay"])
def test_state_for_each_row_grows_with_its_table(live, tmp_path):
    prices, path, weights = bars(20), tmp_path / "prices.csv", tmp_path / "weights.csv"
    setup = config(piped() if live else path, sleeves=[{"use": EachRowOnce(str(weights))}])
    for rows, future in ((20, ""), (40, f"{at(15)},0,1\n")):
        weights.write_text(f"time,AAA,BBB\n{at(2)},1,0\n{future}")
        prices.head(rows).write_csv(path)
        result = send(setup, tmp_path / "out", prices.head(rows))
    assert_same(result, fxsim.run(config(path, sleeves=[{"use": EachRowOnce(str(weights))}])))
    assert list(result.summary["positions"]) == ["BBB"]


def test_state_for_each_row_grows_while_the_session_runs(tmp_path):
    prices, weights = bars(20), tmp_path / "weights.csv"
    weights.write_text(f"time,AAA,BBB\n{at(2)},1,0\n")
    sleeves = [{"use": EachRowOnce(str(weights))}]
    with Running(config(piped(), sleeves=sleeves), tmp_path / "out", pipe=True) as session:
        session.send(json_lines(prices.head(20)))
        session.reach(10)
        append(weights, f"{at(15)},0,1\n".encode())
        session.send(json_lines(prices.slice(20)))
        result = session.result()
    assert_same(result, fxsim.run(config(prices, sleeves=sleeves)))


@pytest.mark.parametrize("live", [True, False], ids=["pipe", "replay"])
def test_borrow_fees_may_gain_rows_and_symbols(live, tmp_path):
    prices, path, fees = bars(20, THREE), tmp_path / "prices.csv", tmp_path / "fees.csv"
    weights = tmp_path / "weights.csv"
    weights.write_text(f"{LONG}{at(2)},BBB,-0.5\n{at(15)},AAA,-0.5\n")
    tables = {
        "sleeves": [{"use": "weights", "table": weights, "blank": "hold"}],
        "series": [{"name": "fees", "path": fees, "unit": "percent"}],
        "instruments": {"*": {"borrow_fee": "fees"}},
    }
    setup = config(piped(THREE) if live else path, **tables)
    for rows, later in ((30, ""), (60, f"{at(12)},AAA,90\n{at(13)},BBB,40\n{at(18)},AAA,20\n")):
        fees.write_text(f"time,symbol,fee\n{at(1)},BBB,5\n{at(1)},CCC,1\n{later}")
        prices.head(rows).write_csv(path)
        result = send(setup, tmp_path / "out", prices.head(rows))
    assert set(result.flows["symbol"]) == {"AAA", "BBB"}
    assert result.summary["paper"]["departures"] == []
    assert_same(result, fxsim.run(config(path, **tables)))
