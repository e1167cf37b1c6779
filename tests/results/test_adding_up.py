"""Whatever a book does, each way of explaining it adds up to the book."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from busy_book import Scenario, scenarios
from hypothesis import example, given, settings
from reference.books import random_book
from reference.bridge import run_fxsim

import fxsim
from fxsim import events

CUTS = [(), "symbol", "sleeve", "side", "year", "month", ["sleeve", "symbol", "side", "month"]]


def near(amount):
    return pytest.approx(amount, abs=1e-6)


def totals(table, key, column):
    return dict(table.group_by(key).agg(pl.col(column).sum()).drop_nulls().iter_rows())


def check_money(result):
    summary, trades = result.summary, result.trades
    carry, costs = sum(summary["carry"].values()), sum(summary["costs"].values())
    for cut in CUTS:
        sums = result.pnl(by=cut).select(pl.col("gross", "carry", "costs", "net").sum()).row(0)
        assert sums == near((summary["gross_pnl"], carry, costs, summary["net_pnl"])), cut
    assert trades["pnl"].sum() + summary["carry"].get("interest", 0.0) == near(summary["net_pnl"])
    for key in ("symbol", "side"):
        assert totals(trades, key, "pnl") == near(totals(result.pnl(by=key), key, "net"))
    by_sleeve = totals(result.pnl(by="sleeve"), "sleeve", "net")
    for name, sleeve in summary["sleeves"].items():
        assert by_sleeve.get(name, 0.0) == near(sleeve["net_pnl"])
        last = result.sleeves.filter(sleeve=name).row(-1, named=True)
        assert last["pnl"] + last["carry"] - last["costs"] == near(sleeve["net_pnl"])


def check_trades(result):
    closed = result.trades.drop_nulls("exit_time")["pnl"].to_numpy()
    assert result.summary["trades"] == pytest.approx(
        {
            "count": len(closed),
            "win_rate": (closed > 0).mean(),
            "profit_factor": closed[closed > 0].sum() / -closed[closed < 0].sum(),
            "expectancy": closed.mean(),
        }
    )
    gross = pl.col("pnl") + pl.col("costs") - pl.col("carry")
    assert result.trades.filter(~gross.is_between(pl.col("mae") - 1e-6, pl.col("mfe") + 1e-6)).is_empty()
    assert result.trades.filter((pl.col("mae") > 0) | (pl.col("mfe") < 0)).is_empty()
    in_dollars = result.trades.drop_nulls("exit_time").filter(pl.col("symbol") != "USDJPY")
    side = pl.when(side="long").then(1).otherwise(-1)
    by_prices = side * pl.col("quantity") * (pl.col("exit_price") - pl.col("entry_price"))
    assert in_dollars.select((gross - by_prices).abs().max()).item() < 1e-6


def check_days(result):
    summary, exposure = result.summary, result.exposure
    assert np.prod(1 + result.returns["return"].to_numpy()) == pytest.approx(1 + summary["total_return"])
    weights = result.weights.drop("date").to_numpy()
    assert exposure["net"].to_numpy() == near(weights.sum(axis=1))
    assert exposure["gross"].to_numpy() == near(np.abs(weights).sum(axis=1))
    assert exposure["gross"].max() <= summary["max_leverage"] + 1e-12
    assert result.drawdowns["depth"][0] == pytest.approx(summary["max_drawdown"])
    february = result.days.filter(result.returns["date"] < date(2024, 3, 1))["equity"][-1]
    assert result.pnl(by="month").row(0)[::4] == (date(2024, 2, 1), near(february - summary["initial_cash"]))


@given(scenarios)
@example(Scenario(1, policy=None, leverage=0.5))
@settings(max_examples=12)
def test_every_cut_and_the_trades_add_up_to_the_book(scenario):
    heard = []
    result = fxsim.run(scenario.config(), subscribe={events.SleeveFill: heard.append})
    check_money(result)
    check_trades(result)
    check_days(result)
    costs = totals(pl.DataFrame(heard), "symbol", "cost")
    assert totals(result.pnl(by="symbol"), "symbol", "costs") == near(costs)
    paid = totals(result.flows.filter(pl.col("symbol") != ""), "symbol", "amount")
    carry = totals(result.pnl(by="symbol"), "symbol", "carry")
    assert carry == near(dict.fromkeys(carry, 0.0) | paid)


def test_they_add_up_on_the_references_random_books():
    reasons = set()
    for seed in range(60):
        result, _ = run_fxsim(random_book(seed))
        check_money(result)
        reasons.update(result.trades["exit_reason"])
    assert {"dead", "delisted", "policy", "trailing_stop"} <= reasons
