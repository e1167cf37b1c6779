import dataclasses

import pyarrow as pa
import pytest
from support import bars, random_bars, script, stocks

import fxsim
from fxsim.engine.loop import events
from fxsim.planning.plan import Plan


def test_events_arrive_frozen_and_in_the_order_that_they_happened():
    heard = []
    stocks(bars(10, 10), script(0.5), costs=fxsim.Fee(bps=1), subscribe={events.Event: heard.append})
    assert [type(event).__name__ for event in heard] == [
        *("Target", "Equity"),
        *("Charge", "SleeveFill", "Fill", "Equity", "Day", "Holding", "SleeveDay", "Profit", "RoundTrip"),
    ]
    assert (heard[4].symbol, heard[4].quantity, heard[4].time.hour) == ("A", 50_000, 14)
    with pytest.raises(dataclasses.FrozenInstanceError):
        heard[4].quantity = 0


def test_batches_hold_what_single_events_do_and_other_types_are_not_written():
    data = {"A": random_bars(0, 40_000, freq="min", step=1e-4)}
    plan, batches, singles = Plan(fxsim.configure(data, script(0.5, rebalance="bar"))), [], []
    simulation = plan.simulation()
    simulation.bus.subscribe_batches(events.Fill, batches.append)
    simulation.bus.subscribe(events.Fill, singles.append)
    for batch in plan.batches():
        simulation.run(batch)
    assert len(batches) > 1
    assert len(singles) == 39_999
    assert [events.Fill(**row) for row in pa.Table.from_batches(batches).to_pylist()] == singles
    assert not simulation.state.logs.equity.on
