"""What must hold for any run."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from busy_book import Scenario, scenarios
from hypothesis import given, settings, strategies as st
from support import random_bars

import fxsim
from fxsim.backtesting.driving import drive
from fxsim.engine.loop import events
from fxsim.planning.plan import Plan

few = settings(max_examples=12)


def listening(plan, plain=False):
    simulation, heard = plan.simulation(plain), []
    simulation.bus.subscribe(events.Event, heard.append)
    return simulation, heard


def story(config, rows=1 << 17, plain=False):
    """Every event in order, and the summary."""
    plan = Plan(config)
    simulation, heard = listening(plan, plain)
    return heard, drive(plan, simulation, rows=rows)


def test_the_busy_book_meets_every_flow_and_order():
    heard = [
        event for seed in range(6) for event in story(Scenario(seed, leverage=0.5, policy=None).config())[0]
    ]
    assert {type(event) for event in heard} >= set(events.LOOP_EVENTS) - {events.Halt, events.Allocation}
    assert {event.kind for event in heard if isinstance(event, events.Flow)} == set(
        events.Flow.labels["kind"]
    )
    assert {event.kind for event in heard if isinstance(event, events.Trigger)} == set(
        events.Trigger.labels["kind"]
    ) - {"protection"}


class Bookkeeper:
    """A second ledger, kept from the events alone. A profit in yen is converted at the fill that takes it."""

    def __init__(self):
        self.dollars, self.yen_cost, self.held = 1e6, 0.0, Counter()

    def take(self, event):
        if isinstance(event, events.Fill) and event.symbol == "USDJPY":
            self.trade_yen(event.quantity, event.price)
            self.dollars -= event.cost
        elif isinstance(event, events.Fill):
            self.held[event.symbol] += event.quantity
            self.dollars -= event.cost + event.quantity * event.price
        elif isinstance(event, events.Flow):
            self.dollars += event.amount
        elif isinstance(event, events.Split):
            self.held[event.symbol] *= event.ratio
        elif isinstance(event, events.Delisting):
            self.dollars += self.held.pop(event.symbol, 0) * event.payout

    def trade_yen(self, quantity, price):
        held = self.held["USDJPY"]
        closed = min(1.0, -quantity / held) if held * quantity < 0 else 0.0
        self.dollars += closed * (held * price - self.yen_cost) / price
        self.yen_cost = self.yen_cost * (1 - closed) + (quantity + closed * held) * price
        self.held["USDJPY"] += quantity

    def equity(self, marks):
        in_yen = self.held["USDJPY"] * marks["USDJPY"] - self.yen_cost
        in_dollars = sum(
            quantity * marks[symbol] for symbol, quantity in self.held.items() if symbol != "USDJPY"
        )
        return self.dollars + in_dollars + (in_yen and in_yen / marks["USDJPY"])


@few
@given(scenarios)
def test_the_books_balance_at_every_step(scenario):
    plan, keeper = Plan(scenario.config()), Bookkeeper()
    (simulation, heard), totals = listening(plan), defaultdict(float)
    for batch in plan.batches():
        simulation.feed(batch)
        while simulation.step():
            marks = dict(zip(plan.blueprint.symbols, simulation.state.market.mark, strict=True))
            for event in heard:
                keeper.take(event)
                if isinstance(event, events.Flow | events.Charge):
                    totals[type(event)] += event.amount
            heard.clear()
            summary = simulation.summary()
            pnl = sum(sleeve["pnl"] for sleeve in summary["sleeves"].values())
            assert summary["final_equity"] == pytest.approx(keeper.equity(marks), abs=1e-5)
            assert summary["net_pnl"] == pytest.approx(
                pnl + totals[events.Flow] - totals[events.Charge], abs=1e-5
            )
            assert sum(summary["costs"].values()) == pytest.approx(totals[events.Charge], abs=1e-5)
    assert summary["positions"] == pytest.approx(
        {key: each for key, each in keeper.held.items() if abs(each) > 1e-6}, abs=1e-6
    )


@few
@given(scenarios, st.integers(8, 38))
def test_changing_the_future_changes_nothing_earlier(scenario, day):
    cut = pd.Timestamp("2024-02-19") + pd.Timedelta(days=day)
    prices, series = scenario.prices(), scenario.series()
    for symbol, frame in prices.items():
        later = (
            frame.index > cut if symbol == "USDJPY" else frame.index >= cut
        )  # an FX day opens the evening before
        prices[symbol] = frame.mul(np.where(later, 1.04, 1.0), axis=0)
    funding, rates = series["funding"]["path"], series["rates"]["path"]
    funding.loc[funding["time"] > cut.tz_localize("UTC"), "rate"] = 0.01
    rates[rates.index >= cut] = 9.0
    original, changed = story(scenario.config())[0], story(scenario.config(prices, series))[0]
    before = sum(event.time < cut.tz_localize("UTC") for event in original)
    assert changed[:before] == original[:before]
    assert changed != original


@few
@given(scenarios, st.integers(1, 40))
def test_batch_size_and_the_order_of_sources_do_not_matter(scenario, rows):
    reordered = dict(reversed(scenario.prices().items()))
    assert story(scenario.config(reordered), rows) == story(scenario.config())


@few
@given(st.integers(0, 1_000), st.permutations(["A", "B", "C"]))
def test_the_order_of_a_sleeves_symbols_does_not_matter(seed, order):
    data = {symbol: random_bars(seed + k, 40) for k, symbol in enumerate("ABC")}

    def fills(symbols):
        sleeve = fxsim.SmaCross(2, 4, symbols=symbols)
        return fxsim.backtest(data, sleeve, costs=fxsim.Fee(bps=5, minimum=3), market="us_equity").fills

    expected, found = fills(["A", "B", "C"]), fills(order)
    assert found["symbol"].equals(expected["symbol"])
    assert found["quantity"].to_numpy() == pytest.approx(expected["quantity"].to_numpy(), rel=1e-9)


@settings(max_examples=5)
@given(scenarios)
def test_plain_and_compiled_plugins_agree(scenario):
    assert story(scenario.config(), plain=True) == story(scenario.config())


@settings(max_examples=4)
@given(scenarios)
def test_restoring_a_snapshot_after_every_step_equals_an_uninterrupted_run(scenario):
    """Two simulations take turns, so that anything left out of a snapshot falls behind."""
    plan, heard = Plan(scenario.config()), []
    current, other = plan.simulation(), plan.simulation()
    for simulation in (current, other):
        simulation.bus.subscribe(events.Event, heard.append)
    for batch in plan.batches(50):
        current.feed(batch)
        other.feed(batch)
        while current.step():
            other.restore(current.snapshot())
            current, other = other, current
    current.finish()
    assert (heard, plan.summary(current)) == story(scenario.config())


@few
@given(st.integers(0, 1_000), st.integers(1, 59), st.booleans())
def test_one_instrument_runs_as_it_does_beside_another(seed, steps, plain):
    """A lone instrument has its own compiled layout, and skips opens that nothing waits for."""
    data, sleeve = {"A": random_bars(seed, 60)}, fxsim.SmaCross(2, "7d", symbols=["A"])
    terms = {"costs": fxsim.Fee(bps=5), "market": "us_equity", "cash_rate": 0.04}
    plan = Plan(fxsim.configure(data, sleeve, **terms))
    (first, _), (second, heard) = listening(plan, plain), listening(plan, plain)
    (batch,) = plan.batches()
    first.feed(batch)
    first.step(steps)
    second.restore(first.snapshot())
    second.run(batch)
    second.finish()
    expected, summary = story(fxsim.configure(data | {"B": random_bars(0, 30)}, sleeve, **terms))
    assert heard == expected[-len(heard) :]
    assert second.summary()["sharpe"] == summary["sharpe"]


@few
@given(st.integers(0, 1_000), st.booleans())
def test_an_unlevered_book_never_borrows(seed, lots):
    weights = np.random.default_rng(seed).dirichlet(np.ones(3), 40)
    data = {symbol: random_bars(seed + k, 40, step=0.05) for k, symbol in enumerate("ABC")}
    sleeves = [fxsim.Weights(pd.DataFrame(weights, data["A"].index, list(data))), fxsim.SmaCross(2, 3)]
    costs = [fxsim.Fee(bps=20, minimum=5), fxsim.SoftTurnover()]
    result = fxsim.backtest(
        data,
        sleeves,
        policies=fxsim.EqualWeight(),
        costs=costs,
        market="us_equity",
        instruments={"*": {"lot": float(lots)}},
    )
    fills = result.fills.to_pandas()
    spent = (fills["quantity"] * fills["price"] + fills["cost"]).groupby(fills["time"]).sum().cumsum()
    assert spent.max() <= 1e6 + 1e-5
