"""A journal of each format must stay readable, and resumable while the engine trades the same."""

import gzip
import io
import runpy
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from rigs.paper import assert_same, bars, config, json_lines, piped

import fxsim

STORED = Path(__file__).parents[1] / "stored"
LACKING = {
    "days": ["day"],
    "sleeves": ["carry", "costs"],
    "holdings": None,
    "profits": None,
    "round_trips": None,
}


def unpack(name, folder):
    (folder / "journal.sqlite").write_bytes(gzip.decompress((STORED / name).read_bytes()))


@pytest.fixture
def dips():
    """The config of the sessions with orders."""
    return runpy.run_path(str(STORED / "order_session.py"))["book"]


@pytest.mark.parametrize("stored", sorted(STORED.glob("journal-*.sqlite.gz")), ids=lambda path: path.name)
def test_a_stored_journal_opens_and_resumes(stored, tmp_path):
    """Each was made by piping in the first 20 of these 40 minutes."""
    unpack(stored.name, tmp_path)
    prices = bars(40)
    backtest = fxsim.run(config(prices))
    assert fxsim.status(tmp_path)["equity"] == pytest.approx(backtest.equity["equity"][19], rel=1e-12)
    result = fxsim.paper(config(piped()), out=tmp_path, stdin=io.BytesIO(json_lines(prices.slice(40))))
    assert_same(result, backtest, LACKING)
    assert result.returns.equals(backtest.returns)
    assert result.pnl(by="sleeve")["net"][0] == pytest.approx(backtest.summary["net_pnl"])
    with pytest.raises(fxsim.DataError, match="it was not recorded"):
        result.trades  # noqa: B018


def test_a_session_with_open_orders_resumes_whole(dips, tmp_path):
    unpack("order-session-2.sqlite.gz", tmp_path)
    assert [(each["id"], each["take_profit"]) for each in fxsim.status(tmp_path)["orders"]] == [(8, 124)]
    assert_same(fxsim.paper(dips, out=tmp_path), fxsim.run(dips), LACKING)


def test_a_session_of_the_first_release_resumes_and_says_what_it_did_not_record(dips, tmp_path):
    unpack("order-session-1.sqlite.gz", tmp_path)
    fxsim.paper(dips, {"run.end": "2024-01-25"}, out=tmp_path)
    result, backtest = fxsim.paper(dips, out=tmp_path), fxsim.run(dips)
    assert result.fills.equals(backtest.fills)
    was_stored = pl.col("time") <= datetime(2024, 1, 21, tzinfo=UTC)
    assert result.triggers.equals(backtest.triggers.with_columns(id=pl.when(~was_stored).then("id")))
    with pytest.raises(fxsim.DataError, match="'orders': it was not recorded"):
        result.orders  # noqa: B018
    assert result.sleeves.filter(~was_stored).equals(backtest.sleeves.filter(~was_stored))
    assert any("2024-01-21" in each and "before costs" in each for each in result.summary["assumptions"])


def test_a_killed_session_of_the_first_release_is_reported(dips, tmp_path):
    fxsim.paper(dips, out=tmp_path)  # for the manifest and the config
    (tmp_path / "summary.json").unlink()
    unpack("order-session-1.sqlite.gz", tmp_path)
    page = fxsim.report(tmp_path).read_text(encoding="utf-8")
    assert "record, before costs" in page
    assert "1,000,273" in page  # 28 a unit on 10 units, less 7 fills at 1


def test_a_session_that_would_now_trade_otherwise_is_refused_with_the_first_such_fill(dips, tmp_path):
    """A trail of 3% from the high of 106 filled in that same bar. Now it meets the next open, at 102."""
    unpack("trail-session-1.sqlite.gz", tmp_path)
    before = fxsim.status(tmp_path)
    trailing = dips.with_values({"sleeves.0.use": type(dips.sleeves[0].use)(trail=0.03)})
    with pytest.raises(
        fxsim.ConfigError, match=r"-10 X at 102, .*-10 X at 102\.82.* 0\.1\.0 had other rules"
    ):
        fxsim.paper(trailing, out=tmp_path)
    assert fxsim.status(tmp_path) == before
    result = fxsim.paper(trailing, out=tmp_path, keep_book=True)
    assert result.fills["price"][1] == pytest.approx(102.82)
    assert result.equity["equity"][19] == before["equity"]
    # Its open order buys at the next open, and the trail that waited for it sells at the one after.
    assert result.fills.select("quantity", "price").rows()[38:40] == [(10, 120), (-10, 121)]
    assert result.equity["equity"][20] == pytest.approx(before["equity"] + 10 - 1)
    assert "went on from its stored book at 2024-01-21" in result.summary["paper"]["departures"][0]
    assert len(fxsim.paper(trailing, out=tmp_path).equity) == 40


def test_a_session_of_the_first_release_is_split_with_its_protection(dips, tmp_path):
    unpack("order-session-1.sqlite.gz", tmp_path)
    before, prices = fxsim.status(tmp_path), dips.data[0].path
    halved = dips.with_values({"data.0.path": prices.with_columns(pl.exclude("date") / 2)})
    with pytest.raises(fxsim.DataError, match="X split 2 for 1"):
        fxsim.paper(halved, out=tmp_path)
    fxsim.paper(halved, {"run.end": "2024-01-20"}, out=tmp_path, keep_book=True)
    after = fxsim.status(tmp_path)
    assert (after["equity"], after["positions"]["X"]["quantity"]) == (before["equity"], 20)
    assert [(each["quantity"], each["take_profit"]) for each in after["orders"]] == [(-20, 62)]


def test_a_book_of_the_first_release_goes_on_with_its_sleeves_currencies_and_plugins(tmp_path):
    unpack("mixed-session-1.sqlite.gz", tmp_path)
    book, before = runpy.run_path(str(STORED / "mixed_session.py"))["book"], fxsim.status(tmp_path)
    fxsim.paper(book, {"run.end": "2024-02-15"}, out=tmp_path, keep_book=True)
    after = fxsim.status(tmp_path)
    for key in ("equity", "cash", "positions", "sleeves", "max_drawdown"):
        assert after[key] == before[key]
    assert all(old.items() <= new.items() for old, new in zip(before["orders"], after["orders"], strict=True))
    later, backtest = fxsim.paper(book, out=tmp_path).triggers, fxsim.run(book).triggers
    assert later.drop("id").tail(8).equals(backtest.drop("id").tail(8))
