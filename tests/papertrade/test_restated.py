"""A session goes on when its data's past is restated, and says exactly what it cannot explain."""

import numpy as np
import polars as pl
import pytest
from rigs.daily_job import DAYS, FLAT, PRICES, Job, daily, scaled
from rigs.paper import Running, bars, config, crash_after

import fxsim
from fxsim.feeds.live.events import Restated


def test_a_dividend_is_paid_and_triggers_no_stop(tmp_path):
    job = Job(tmp_path)
    fills = job.run(FLAT).fills
    result = job.run(daily(np.full(9, 98.0)))
    assert result.fills.equals(fills)
    assert result.equity["equity"].to_list() == pytest.approx([1e6] * 9)
    assert result.flows.select("kind", "symbol", "amount").rows() == [("dividends", "X", pytest.approx(202))]
    assert fxsim.status(job.out)["cash"] == pytest.approx(1e6 - 10_100 + 202)
    assert job.orders() == [(-101, pytest.approx(97.02)), (10, pytest.approx(88.2))]
    assert result.trades.select("pnl", "carry").rows() == [pytest.approx((0, 202), abs=1e-6)]
    assert [each.detail for each in job.events if isinstance(each, Restated)] == ["X paid a dividend of 2."]
    assert len(job.run(daily(np.full(10, 98.0))).flows) == 1
    falls = job.run(daily(np.append(np.full(10, 98.0), 96.0), np.full(11, 98.0)))
    assert falls.fills.select("quantity", "price").row(-1) == pytest.approx((-101, 97.02))


@pytest.mark.parametrize(
    ("price", "shares", "cash", "detail"),
    [
        (66.67, 151, 100 / 3, ["X split 3 for 2."]),
        (1000.0, 10, 100, ["X split 1 for 10."]),
        (49.5, 202, 101, ["X split 2 for 1.", "X paid a dividend of 0.5."]),
    ],
)
def test_a_split_changes_the_shares_and_pays_for_a_fraction(price, shares, cash, detail, tmp_path):
    job = Job(tmp_path, instruments={"X": {"lot": 1}})
    job.run(FLAT)
    result = job.run(daily(np.full(9, price)))
    assert result.positions["quantity"].to_list() == [101, shares]
    assert fxsim.status(job.out)["cash"] == pytest.approx(1e6 - 10_100 + cash)
    assert result.equity["equity"][-1] == pytest.approx(1e6, abs=0.6)  # 66.67 is rounded
    assert job.orders()[0] == (-shares, pytest.approx(0.99 * price, rel=1e-4))
    assert [each.detail for each in job.events if isinstance(each, Restated)] == detail


@pytest.mark.parametrize("is_split", [False, True])
def test_a_fall_that_may_be_a_split_with_a_dividend_is_left_to_the_user(is_split, tmp_path):
    job = Job(tmp_path, [{"use": "buy_hold"}])  # 10,000 shares at 100
    job.run(FLAT)
    both = daily(np.full(9, 79.0))  # 5 for 4, and then 1 a share
    with pytest.raises(fxsim.DataError, match=r"fell by 21\.0%, which may be a split as well"):
        job.run(both)
    if is_split:
        job.run(scaled(FLAT, 0.8))
    result = job.run(both, keep_book=not is_split)
    shares, paid = (12_500, 12_500) if is_split else (10_000, 210_000)
    assert result.positions["quantity"][-1] == pytest.approx(shares)
    assert result.flows["amount"].to_list() == pytest.approx([paid])


def test_exits_close_whole_shares_after_a_split(tmp_path):
    class Twice(fxsim.Sleeve):
        def on_bar(self, bar):
            if bar.close[0] == 100 and not bar.position[0]:
                bar.order(0, 101, stop_loss=95)
                bar.order(0, 101, stop_loss=90)

    job = Job(tmp_path, [{"use": Twice()}], instruments={"X": {"lot": 1}})
    job.run(FLAT)
    result = job.run(scaled(daily(np.array([100.0] * 8 + [94, 89])), 2 / 3))
    assert result.fills["quantity"].to_list() == [202, -151, -152]


@pytest.mark.parametrize("sleeves", [1, 2])
def test_the_next_orders_are_in_the_lots_that_will_fill(sleeves, tmp_path):
    class Buys(fxsim.Sleeve):
        def on_bar(self, bar):
            if not bar.position[0] and not bar.on_order(0):
                bar.order(0, 170, limit=95)

    job = Job(
        tmp_path, [{"use": Buys(), "name": name} for name in "ab"[:sleeves]], instruments={"X": {"lot": 100}}
    )
    wanted = job.run(FLAT).next_orders["quantity"].sum()
    assert wanted == job.run(daily(np.array([100.0] * 8 + [94]))).fills["quantity"][0] == 100 * sleeves


def test_a_walk_that_is_restated_again_and_again_trades_as_a_backtest_of_the_final_prices(tmp_path):
    """Positions are resized at each open, so a dividend in cash is worth what it is in an adjusted price."""
    walk = 100 * np.exp(np.random.default_rng(1).normal(0, 0.02, 40).cumsum())
    final, actions = daily(walk, np.append(100, walk[:-1])), {14: 0.99, 20: 0.25, 27: 0.97, 33: 2.0}
    sleeves = [
        {"use": "sma_cross", "fast": 2, "slow": 6, "rebalance": "bar"},
        {"use": fxsim.Weights(lambda closes: (closes > closes.rolling(4).mean()) * 0.5, rebalance="bar")},
    ]
    job = Job(tmp_path, sleeves)
    for count in (*actions, 40):
        to_come = np.prod([factor for day, factor in actions.items() if day >= count])
        result = job.run(scaled(final.head(count), 1 / to_come).cast(dict.fromkeys(PRICES, pl.Float32)))
    backtest = fxsim.run(job.config)
    assert (len(result.splits), len(result.fills)) == (2, len(backtest.fills))
    assert len(result.flows)
    assert result.equity["equity"].to_list() == pytest.approx(backtest.equity["equity"].to_list(), rel=2e-6)


def test_a_session_that_was_killed_repeats_its_steps_on_the_prices_that_it_had(tmp_path):
    job = Job(tmp_path)
    FLAT.write_csv(job.path)
    crash_after(job.config, job.out, 5)
    result = job.run(daily(np.full(9, 50.0)))
    assert result.fills.select("quantity", "price").rows() == [(101, 100)]
    assert result.summary["positions"] == {"X": 202}


@pytest.mark.parametrize("name", ["X.csv", "X.parquet"])
def test_a_followed_file_is_restated_while_the_session_runs(name, tmp_path):
    job = Job(tmp_path, data={"path": (path := tmp_path / name)})
    write = pl.DataFrame.write_csv if name == "X.csv" else pl.DataFrame.write_parquet
    write(FLAT, path)
    with Running(job.config, job.out, follow=True) as session:
        session.reach(8)
        write(daily(np.full(9, 98.0)), path)
        session.reach(9)
        session.stop()
    write(daily(np.full(10, 49.0)), path)
    with Running(job.config, job.out, follow=True) as session:
        session.reach(10)
        result = session.stop()
    assert result.flows["amount"].to_list() == pytest.approx([202])
    assert result.summary["positions"] == {"X": 202}
    assert result.equity["equity"].to_list() == pytest.approx([1e6] * 10)


def test_a_correction_is_named_without_the_files_that_only_grew_and_the_book_can_be_kept(tmp_path):
    (folder := tmp_path / "data").mkdir()
    job = Job(tmp_path, [{"use": "buy_hold"}], {"path": folder})
    job.path = folder / "X.csv"
    FLAT.write_csv(folder / "Y.csv")
    before = job.run(daily(np.append(np.full(7, 100.0), 110.0))).equity
    daily(np.full(9, 100.0)).write_csv(folder / "Y.csv")
    with pytest.raises(fxsim.DataError) as refused:
        job.run(daily(np.full(9, 100.0)))
    assert "changed: in X.csv the close of X at 2024-03-13 20:00" in str(refused.value)
    assert "was 110 and is now 100. Put it back as it was, or pass --keep-book" in str(refused.value)
    assert "Y" not in str(refused.value)
    result = job.run(daily(np.full(9, 100.0)), keep_book=True)
    assert result.equity["equity"].to_list() == pytest.approx([*before["equity"], 1e6])
    assert result.flows.is_empty()
    assert "past data was changed" in result.summary["paper"]["departures"][0]
    assert len(job.run(daily(np.full(10, 100.0))).equity) == 10


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (FLAT.slice(1), "X.csv no longer has the bar of X at 2024-03-04"),
        (scaled(FLAT, 1.03), "was 100 and is now 103; and 3 more changes"),
        (scaled(FLAT, 0.9, before=1), "was 100 and is now 90. Put"),
        (scaled(scaled(FLAT, 0.98), 1.1, before=1), "is now 107.8. .* take it that X paid a dividend of 2"),
        (
            FLAT.with_columns(high=pl.col("high") + 1),
            "the high of X at 2024-03-04 21:00.* was 100 and is now 101",
        ),
    ],
)
def test_other_changes_are_not_taken_for_dividends(rows, words, tmp_path):
    job = Job(tmp_path)
    job.run(FLAT)
    before = fxsim.status(job.out)
    with pytest.raises(fxsim.DataError, match=words):
        job.run(rows)
    assert fxsim.status(job.out) == before


def test_a_changed_weight_is_named(tmp_path):
    (weights := tmp_path / "weights.csv").write_text(f"date,X\n{DAYS[0]},0.5\n")
    job = Job(tmp_path, [{"use": "weights", "table": str(weights), "stamp": "close"}])
    job.run(FLAT)
    weights.write_text(f"date,X\n{DAYS[0]},0.4\n{DAYS[8]},0.1\n")
    with pytest.raises(
        fxsim.DataError, match=r"weights\.csv the value of X at 2024-03-04 .* was 0\.5 and is now 0\.4"
    ):
        job.run(FLAT)
    assert job.run(daily(np.full(10, 100.0)), keep_book=True).fills["quantity"].to_list() == [5000, -4000]


def test_a_replay_too_large_to_keep_goes_by_its_latest_closes(tmp_path, monkeypatch):
    monkeypatch.setattr("fxsim.papertrade.feeds.replay.KEPT_INTRADAY_ROWS", 10)
    prices, path, out = bars(20), tmp_path / "prices.csv", tmp_path / "out"
    prices.write_csv(path)
    before = fxsim.paper(config(path), out=out).summary
    scaled(prices, 0.5).write_csv(path)
    with pytest.raises(fxsim.DataError, match=r"prices\.csv differs .* AAA split 2 for 1; BBB split 2 for 1"):
        fxsim.paper(config(path), out=out)
    after = fxsim.paper(config(path), out=out, keep_book=True).summary
    assert after["positions"] == {symbol: 2 * held for symbol, held in before["positions"].items()} != {}
    assert after["net_pnl"] == pytest.approx(before["net_pnl"])


def test_a_followed_folder_of_resampled_bars_is_corrected_and_adjusted(tmp_path):
    (folder := tmp_path / "data").mkdir()
    prices, out = bars(24), tmp_path / "out"
    setup = config({"path": folder, "resample": "5min"}, sleeves=[{"use": "buy_hold"}])

    def write(rows, factor=1.0):
        scaled(rows.filter(symbol="AAA"), factor).write_csv(folder / "a.csv")
        rows.filter(symbol="BBB").write_csv(folder / "b.csv")

    write(prices.head(34))
    with Running(setup, out, follow=True) as session:
        session.reach(3)
        held = session.stop().summary["positions"]
    write(prices.with_columns(high=pl.col("high") + 9 * (pl.int_range(48) == 1)), 0.5)
    with pytest.raises(
        fxsim.DataError, match=r"in b\.csv the high of BBB at 2024-03-04 00:05.* AAA split 2 for 1"
    ):
        fxsim.paper(setup, out=out, follow=True)
    with Running(setup, out, follow=True, keep_book=True) as session:
        session.reach(4)
        result = session.stop()
    assert result.summary["positions"] == {"AAA": 2 * held["AAA"], "BBB": held["BBB"]}
    assert result.equity["equity"].to_list() == pytest.approx(
        fxsim.run(config({"path": prices.head(40), "resample": "5min"}, sleeves=[{"use": "buy_hold"}]))
        .equity["equity"]
        .to_list()
    )
