import pickle

import numpy as np
import polars as pl
import pytest
from rigs.pages import Page, trace
from support import closes, near, random_bars, rows, script

import fxsim
from fxsim.reporting import run, thinning, trades

TWO = {"A": [10, 10, 12, 15], "B": [20, 20, 10, 10]}


def test_equity_and_drawdown_keep_the_extremes_of_every_step(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "CHUNK", 30_001)
    walk = 100 * np.exp(np.random.default_rng(0).normal(0, 1e-4, 200_000).cumsum())
    walk[[77_777, 150_001]] *= [1.5, 0.6]  # for one minute each
    result = fxsim.backtest(closes(freq="min", BTCUSD=walk), "buy_hold", out=tmp_path / "run")
    equity, drawdown = (trace(result.plot(name), "Book").y for name in ("equity", "drawdown"))
    assert len(equity) < 2 * thinning.BUCKETS
    assert (min(equity), max(equity)) == (result.equity["equity"].min(), result.equity["equity"].max())
    assert equity[-1] == result.summary["final_equity"]
    assert max(drawdown) == near(result.summary["max_drawdown"])
    prices = trace(result.plot("trades"), "BTCUSD").y
    assert (min(prices), max(prices)) == (walk.min(), walk.max())
    assert len(pl.read_parquet(tmp_path / "run" / "prices.parquet")) <= 4_096


def test_thinning_keeps_a_gap_and_the_extremes_beside_it():
    values = np.array([1, 2, 3, 2, np.nan, 9, -9, 0, 1, 1])
    assert thinning.extremes(values, 4).tolist() == [0, 2, 4, 5, 6, 8, 9]


@pytest.mark.parametrize("saved", [False, True])
def test_one_sleeve_is_set_against_its_instruments_in_equal_shares(tmp_path, saved):
    data = [{"path": closes(**TWO)}, {"path": closes(C=[1, 2, 4, 8])}]
    result = fxsim.backtest(
        data,
        fxsim.BuyHold(symbols=["A", "B"]),
        cash=1_000,
        market="us_equity",
        adjusted=True,
        out=tmp_path if saved else None,
    )
    # The days' mean returns are 0, (20% - 50%) / 2 and 25% / 2. No sleeve trades C.
    assert list(trace(result.plot(), "Equal-weight instruments").y) == near([1_000, 1_000, 850, 956.25])


def test_the_instruments_count_from_the_start_and_from_their_first_price():
    data = closes(A=[1, 5, 10, 12, 12], B=[np.nan, np.nan, np.nan, 20, 30])
    result = fxsim.backtest(data, "buy_hold", adjusted=True, cash=100, start="2024-01-10")
    assert list(trace(result.plot(), "Equal-weight").y) == near([100, 120, 150])
    assert trace(result.plot("trades.A"), "A").y == (10, 12, 12)


def test_the_last_part_of_a_day_counts_for_the_instruments():
    data = closes(freq="5h", BTCUSD=np.arange(10.0, 22.0))
    for end, last in ((None, 21), ("2024-01-09", 18)):
        result = fxsim.backtest(data, "buy_hold", cash=10, end=end)
        assert trace(result.plot(), "Equal-weight").y[-1] == near(last)


def test_a_split_is_no_loss_for_the_instruments():
    result = fxsim.backtest(
        closes(A=[100, 100, 55, 55]),
        "buy_hold",
        cash=100,
        series={"splits": rows(["2024-01-10"], ratio=[2.0])},
        instruments={"A": {"splits": "splits"}},
    )
    assert list(trace(result.plot(), "Equal-weight").y) == near([100, 100, 110, 110])


def test_several_sleeves_are_set_against_their_blend_after_costs():
    sleeves = [
        fxsim.BuyHold(name=name, symbols=[name], allocation=share) for name, share in (("A", 0.6), ("B", 0.2))
    ]
    free, charged = (
        fxsim.backtest(closes(**TWO), sleeves, adjusted=True, cash=1_000, costs=costs)
        for costs in ([], fxsim.Fee(bps=50))
    )
    # Alone, each sleeve pays the fee out of its purchase. Then A gains 20% and 25%, and B halves.
    blend = [1_000, *(level / 1.005 for level in (1_000, 850, 956.25))]
    assert list(trace(charged.plot(), "Equal-weight sleeves, after costs").y) == near(blend)
    assert trace(free.plot("pnl"), "A").y == (0, 120, 300)
    assert trace(free.plot("allocations"), "B").y[-1] == pytest.approx(100 / 1_200, abs=1e-5)
    gross, fee, net = charged.plot("gross_to_net").data[0].y
    assert (fee, gross + fee) == (pytest.approx(-4, abs=0.05), near(net))


def test_a_day_that_ends_at_midnight_belongs_to_its_own_month(tmp_path):
    data = closes(start="2023-12-29", freq="D", BTCUSD=[100, 100, 110, 121, 60.5])
    page = Page(fxsim.report(fxsim.backtest(data, "buy_hold"), tmp_path / "r.html"))
    old, new = page.exports["monthly.csv"]
    assert [float(old["Dec"]), float(new["Jan"]), float(new["total"])] == near([0.1, -0.45, -0.45])


def test_rolling_figures_agree_with_pandas():
    result = fxsim.backtest(random_bars(1, 200), "buy_hold", cash_rate=0.05)
    days = result.to_pandas().days
    window = (days.book_return - days.cash_return).rolling(len(days) // 4)
    for name, expected in (("volatility", window.std()), ("sharpe", window.mean() / window.std())):
        drawn = np.array(trace(result.plot(name), "Book").y, float)
        np.testing.assert_allclose(drawn, expected * 252**0.5, rtol=1e-8)


def test_many_fills_and_instruments_are_thinned_and_the_page_says_so(tmp_path):
    walks = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (40, 2_000)).cumsum(axis=1))
    data = closes(**{f"S{i}": walk for i, walk in enumerate(walks)})
    result = fxsim.backtest(data, fxsim.BuyHold(rebalance="bar"), out=tmp_path)
    page = Page(fxsim.report(tmp_path))
    marks = [
        each for figure in page.menus["trades"] for each in figure["data"] if each["name"] in ("Buy", "Sell")
    ]
    assert len(marks) == 2 * trades.MOST_INSTRUMENTS
    assert all(250 < len(each["x"]) <= 301 for each in marks)
    assert "12 of 40 instruments" in page.text and "spread evenly" in page.text
    assert sum(int(row["fills"]) for row in page.exports["instruments.csv"]) == result.summary["fills"]


@pytest.mark.parametrize(
    ("prices", "steps", "said"),
    [
        ([10], [1.0], "Nothing was traded"),
        ([10, 11, 12], [0.0], "Nothing was traded"),
        ([10, 10, 30, 40, 50], [-1.0], "RUINED"),
    ],
)
def test_odd_runs_have_a_report(tmp_path, prices, steps, said):
    for out in (None, tmp_path):
        result = fxsim.backtest(closes(A=prices), script(*steps), adjusted=True, out=out, overwrite=True)
        page = Page(fxsim.report(result, tmp_path.with_suffix(".html"), overwrite=True))
        assert said in page.text
        assert max(page.figures["drawdown"]["data"][-1]["y"]) == result.summary["max_drawdown"]


def test_prices_that_changed_since_an_unsaved_run_are_left_out(tmp_path):
    path = tmp_path / "prices.csv"
    closes(**TWO).to_csv(path)
    result = fxsim.backtest(path, "buy_hold", adjusted=True)
    assert len(result.plot().data) == 2
    (2 * closes(**TWO)).to_csv(path)
    for each in (result, pickle.loads(pickle.dumps(result))):
        page = Page(fxsim.report(each, tmp_path / "r.html", overwrite=True))
        assert {drawn["name"] for drawn in page.figures["trades"]["data"]} == {"Long entry"}
        assert "prices are left out" in page.text and "hashes.csv" not in page.exports


def test_a_misspelt_figure_gets_a_suggestion():
    with pytest.raises(fxsim.ConfigError, match="drawdown"):
        fxsim.backtest(closes(**TWO), "buy_hold", adjusted=True).plot("drawdwn")
