"""Rows that are sent again, as a client does after a kill."""

import io
from datetime import timedelta

import polars as pl
import pytest
from rigs.paper import assert_same, bars, config, json_lines, piped

import fxsim


def piping(setup, out, *frames):
    """Each frame goes to a process of its own."""
    return [fxsim.paper(setup, out=out, stdin=io.BytesIO(json_lines(each))) for each in frames][-1]


def trades():
    ticks = bars(300, step=timedelta(seconds=7))
    return ticks.select("time", "symbol", price="close", volume=1.0 + pl.int_range(pl.len()) % 3)


class ByVolume(fxsim.Sleeve):
    def on_bar(self, bar):
        bar.target[0] = bar.volume[0] % 7 / 10


@pytest.mark.parametrize(
    ("prices", "spec"),
    [
        (lambda: bars(300).with_columns(volume=3.0), {"bar": "1min", "resample": "5min"}),
        (trades, {"bar": "tick", "resample": "1min"}),
        (trades, {"bar": "tick"}),
    ],
    ids=["longer bars", "ticks to bars", "ticks"],
)
def test_rows_sent_again_are_repeats_and_add_no_volume(prices, spec, tmp_path):
    rows, sleeves = prices(), [{"use": ByVolume()}]
    result = piping(config(piped(**spec), sleeves=sleeves), tmp_path, rows.head(304), rows.slice(250))
    assert_same(result, fxsim.run(config({"path": rows, **spec}, sleeves=sleeves)))
    assert result.summary["paper"]["feed_events"] == {"stdin": {"repeated_row": 54}}
    assert result.summary["paper"]["departures"] == []


def test_a_row_that_a_longer_bar_never_had_is_late(tmp_path):
    rows = bars(40)
    lacking = pl.concat([rows.head(44), rows.slice(45)])
    result = piping(config(piped(resample="5min")), tmp_path, lacking, rows.slice(40, 10))
    assert result.summary["paper"]["feed_events"] == {"stdin": {"repeated_row": 9, "late_row": 1}}


def test_a_repeated_row_does_not_hide_the_filler_after_it(tmp_path):
    rows = bars(40, ["AAA"]).with_columns(volume=5.0)
    rows[20, "volume"] = 0.0
    for name in ("open", "high", "low", "close"):
        rows[20, name] = rows["close"][19]
    result = piping(config(piped(["AAA"])), tmp_path, rows.head(20), rows.slice(3, 1), rows.slice(20))
    assert_same(result, fxsim.run(config(rows)))
    assert len(result.equity) == 39
