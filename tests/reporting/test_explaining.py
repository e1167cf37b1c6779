"""Trades, attribution, holdings and comparisons on the page."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rigs.pages import Page, command, trace
from support import bars, closes, near, random_bars, script

import fxsim
from fxsim.engine.loop.events import Fill
from fxsim.engine.running import feature_samples
from fxsim.reporting import trades
from fxsim.results import candles
from fxsim.results.lock import locked

LONG_AND_SHORT = closes(A=[10, 10, 8, 12, 15], B=[20, 20, 22, 21, 24])


def page_of(result, tmp_path):
    return Page(fxsim.report(result, tmp_path / "page.html", overwrite=True))


def long_and_short(**settings):
    return fxsim.backtest(LONG_AND_SHORT, script([0.2, -0.6]), adjusted=True, cash=1_000, **settings)


def test_sides_instruments_and_holdings_are_those_worked_by_hand(tmp_path):
    # It buys 20 of A at 10, and sells 30 of B at 20.
    result = long_and_short()
    exports = page_of(result, tmp_path).exports
    assert {row["side"]: float(row["net"]) for row in exports["pnl_by_side.csv"]} == near(
        {"long": 100, "short": -120}
    )
    assert [row["symbol"] for row in exports["instruments.csv"]] == ["B", "A"]
    assert [float(row["value"]) for row in exports["positions.csv"]] == near([-720, 300])
    assert trace(result.plot("exposure"), "Gross").y[-1] == near(1_020 / 980, 1e-4)
    fall = exports["drawdowns.csv"][0]
    assert (fall["bottom"][:10], float(fall["depth"])) == ("2024-01-10", near(0.1))
    assert fall["held"] == "B -60.0%, A +20.0%"


def test_a_sleeves_line_ends_at_its_net_profit():
    result = long_and_short(costs=fxsim.Fee(bps=100), cash_rate=0.5)
    assert result.summary["carry"] and result.summary["costs"]
    assert result.plot("pnl").data[0].y[-1] == pytest.approx(result.summary["net_pnl"], abs=0.01)


def test_a_marker_is_at_its_fill_and_gives_its_trades_profit():
    data = closes(A=[10, 10, 20, 30, 30])
    orders = (lambda bar, size=size: bar.order(0, size) for size in (1, 3, -4))
    figure = fxsim.backtest(data, script(*orders), adjusted=True, cash=1_000).plot("trades")
    marks = [trace(figure, name) for name in ("Long entry", "Buy", "Exit with a gain")]
    assert [each.y for each in marks] == [(10,), (20,), (30,)]  # though the average entry is 17.5
    assert all("+50.00 USD" in each.text[0] for each in marks)


def test_a_stop_is_drawn_from_the_entry_through_its_amendment_to_the_exit():
    def enter(bar):
        bar.order(0, 1, stop_loss=90, take_profit=130)
        bar.order(0, 1, limit=50, stop_loss=40)  # never fills

    data = bars(100, 100, (100, 110), (110, 111, 100, 101), 101)
    figure = fxsim.backtest(
        data, script(enter, None, lambda bar: bar.amend(1, stop_loss=105)), market="crypto"
    )
    stops, target = (trace(figure.plot("trades"), name) for name in ("Stop loss", "Take profit"))
    assert stops.y == (90, 90, None, 105, 105, None) and set(target.y) == {130, None}
    assert [stops.x[k][:10] for k in (0, 1, 3, 4)] == ["2024-01-09", "2024-01-11", "2024-01-11", "2024-01-12"]


def test_protection_that_lapsed_is_not_drawn_on_a_later_trade():
    def protected(bar):
        bar.target[0] = 1.0
        bar.protect(0, stop_loss=80)

    sleeve = script(lambda bar: bar.protect(0, stop_loss=70), None, 1.0, 0.0, None, protected)
    figure = fxsim.backtest(bars(*range(100, 109)), sleeve, market="crypto").plot("trades")
    assert set(trace(figure, "Stop loss").y) == {80, None}


@pytest.mark.parametrize("saved", [False, True])
def test_joined_candles_and_sampled_features_agree_with_pandas(tmp_path, monkeypatch, saved):
    monkeypatch.setattr(candles, "MOST_CANDLES", 64)
    monkeypatch.setattr(feature_samples, "MOST_SAMPLES", 64)
    data = random_bars(0, 202)
    figure = fxsim.backtest({"A": data}, fxsim.SmaCross(2, 8), out=tmp_path if saved else None).plot("trades")
    rules = {"open": "first", "high": "max", "low": "min", "close": "last"}
    expected = data.groupby(np.arange(202) // 4).agg(rules)
    for name in rules:
        np.testing.assert_allclose(figure.data[0][name], expected[name], rtol=1e-7)
    np.testing.assert_allclose(trace(figure, "slow").y, data.close.rolling(8).mean()[7::4], rtol=1e-6)


def test_plotting_an_unsaved_run_calls_no_sleeve_and_puts_a_ratio_under_the_prices():
    calls = []

    class Watcher(fxsim.Sleeve):
        def features(self):
            return {"change": fxsim.returns()}

        def on_bar(self, bar):
            calls.append(bar.time)
            bar.target[:] = 1.0

    result = fxsim.backtest(closes(A=[10, 11, 12.1]), Watcher(), adjusted=True)
    change = trace(result.plot("trades"), "change")
    assert (list(change.y), change.yaxis, len(calls)) == (near([0.1, 0.1]), "y2", 3)


def test_a_long_list_keeps_the_best_the_worst_and_the_latest(book, tmp_path, monkeypatch):
    monkeypatch.setattr(trades, "MOST_LISTED", 10)
    monkeypatch.setattr(trades, "EXTREMES", 3)
    result = fxsim.run(book)
    listed = [float(row["pnl"]) for row in page_of(result, tmp_path).exports["trades.csv"]]
    ranked = result.trades["pnl"].sort().to_list()
    assert len(listed) == 10 and {*ranked[:3], *ranked[-3:], result.trades["pnl"][-1]} <= set(listed)


def test_a_benchmark_is_the_reference_and_is_scaled_where_it_would_flatten_the_book(tmp_path):
    data = random_bars(0, 100)
    result = fxsim.backtest({"A": data}, script(0.01), benchmark="A", cash=100)
    scaled, own, book = result.plot().data
    assert (own.name, own.visible) == ("The benchmark, A", "legendonly")
    assert own.y[-1] == near(100 * data.close.iloc[-1] / data.close.iloc[0])
    assert np.ptp(scaled.y) == pytest.approx(np.ptp(book.y), rel=0.3)
    assert result.plot("drawdown").layout.showlegend and "Beta" in page_of(result, tmp_path).text


def test_a_running_session_says_so_and_leads_with_what_it_holds(book):
    controls = fxsim.Controls()
    stop = {Fill: lambda fill: setattr(controls, "stop", True)}
    result = fxsim.paper(book, out="run", controls=controls, subscribe=stop)
    Path("run/summary.json").unlink()
    with locked(Path("run")):
        page = page_of("run", Path())
    assert "RUNNING" in page.text and "STOPPED" not in page.text
    assert page.text.index("Positions") < page.text.index("Equity")
    (held,) = page.exports["positions.csv"]
    assert float(held["value"]) == near(fxsim.status("run")["positions"][held["symbol"]]["value"])
    assert float(held["quantity"]) == near(result.summary["positions"][held["symbol"]])


def test_an_old_folder_says_what_it_lacks(tmp_path):
    page = page_of(Path(__file__).parents[1] / "stored" / "run-1", tmp_path)
    assert all(f"did not record {what}" in page.text for what in ("round trips", "weights", "the profits"))
    assert "Buy" in [each["name"] for each in page.figures["trades"]["data"]]


def test_two_folders_side_by_side(book):
    a, b = (
        fxsim.run(book, out="a"),
        fxsim.run(book, {"sleeves.trend.fast": 2, "run.start": "2024-06-03"}, out="b"),
    )
    assert command("report", "a", "b").output == "comparison.html\n"
    page = Page(Path("comparison.html"))
    assert f"{abs(fxsim.compare(a, b).uplift):.2f}" in page.text.strip().splitlines()[1]
    assert {"sleeves.trend.fast", "run.start"} == {row["key"] for row in page.exports["settings.csv"]}
    gaps = [float(row["gap"]) for row in page.exports["pnl_by_sleeve.csv"]]
    assert sum(gaps) == near(a.summary["net_pnl"] - b.summary["net_pnl"])
    first = b.returns["date"][0]
    growth = (1 + a.returns.filter(pl.col("date") > first)["return"]).product()
    assert page.figures["equity"]["data"][0]["y"][-1] == near(100 * growth)


def test_runs_too_short_to_test_still_compare_and_other_results_do_not(book, tmp_path):
    assert "cannot be tested" in page_of([long_and_short(), long_and_short()], tmp_path).text
    fxsim.sweep(book, {"sleeves.trend.fast": [2]}, workers=1, out="sweep")
    outcome = command("report", "sweep", "sweep")
    assert outcome.exit_code == 2 and "is a sweep" in outcome.output


def test_a_validations_book_is_explained_with_the_data_gone(book):
    found = fxsim.validate(book, {"validate.test": "10d"}, workers=1, out="v")
    shutil.move("prices.csv", "gone.csv")
    page = Page(fxsim.report("v"))
    assert len(page.exports["trades.csv"]) == len(found.result.trades)
    assert len(found.folds) > 40 and str(found.folds["test_start"][-1]) in page.text
    assert float(page.exports["bar.csv"][0]["found"]) == found.uplift


def test_a_sweep_over_fees_does_not_say_that_none_were_charged(book):
    outcome = command("sweep", book, "--grid", "costs.fee.bps=0,5", "--workers", 1, "--report")
    for text in (outcome.stdout, Page(Path("report.html")).text):
        assert "No costs were charged" not in text and "though others did" in " ".join(text.split())


def test_an_arm_has_its_parameters_its_reason_and_its_report(book):
    arms = [{"name": "fast", "set": {"sleeves.trend.fast": 2}}, {"name": "thin", "min_folds": 50}]
    page = Page(fxsim.report(fxsim.study({"config": book, "arms": arms}, workers=1, out="s")))
    fast, thin = page.exports["designs.csv"]
    assert fast["parameters"] == "sleeves.trend.fast = 2" and "is not" in fast["why"] and "50" in thin["why"]
    assert {"fast.bar.csv", "fast.folds.csv", "fast.pnl_by_side.csv"} <= page.exports.keys()
    assert [attrs["href"] for _, attrs in page.tags if "part-" in attrs.get("href", "")] == ["#part-fast"] * 2
