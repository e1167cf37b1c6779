"""Seeded markets, and a run that is checked against its plain self."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import fxsim
from fxsim.backtesting.driving import drive
from fxsim.planning.plan import Plan

KINDS = {
    "targets": fxsim.events.Target,
    "allocations": fxsim.events.Allocation,
    "fills": fxsim.events.Fill,
    "records": fxsim.events.SleeveDay,
}
DAY = pd.Timedelta("1D")


def walks(symbols, count, freq="D", seed=0, volatility=0.02):
    steps = np.random.default_rng(seed).normal(0, volatility, (count, len(symbols)))
    index = pd.date_range("2020-01-01", periods=count, freq=freq, name="time")
    return pd.DataFrame(100 * np.exp(np.cumsum(steps, axis=0)), index, list(symbols))


def _run(config, plain):
    plan = Plan(config)
    simulation, batches = plan.simulation(plain=plain), {name: [] for name in KINDS}
    assert all(each.is_compiled != plain for each in simulation.plugins)
    for name, kind in KINDS.items():
        batches[name].append(simulation.bus.empty_batch(kind))
        simulation.bus.subscribe_batches(kind, batches[name].append)
    summary = drive(plan, simulation)
    frames = {name: pd.concat(batch.to_pandas() for batch in each) for name, each in batches.items()}
    return SimpleNamespace(summary=summary, **{name: _tidy(frame) for name, frame in frames.items()})


def _tidy(frame):
    names = dict.fromkeys(frame.columns.intersection(["sleeve", "symbol"]), str)
    return frame.astype(names).assign(time=frame.time.dt.tz_localize(None)).reset_index(drop=True)


def run(data, sleeves, **settings):
    """In the crypto market, where a bar dated D closes at D + 1 day."""
    config = fxsim.configure(data, sleeves, **{"market": "crypto", "fill": "same_close"} | settings)
    native, plain = _run(config, False), _run(config, True)
    for name in KINDS:
        pd.testing.assert_frame_equal(getattr(native, name), getattr(plain, name), rtol=1e-9, atol=1e-9)
    return native


def by_stamp(events, column, value, like, bar=DAY):
    """The value in force after each of `like`'s bars."""
    table = events.assign(time=events.time - bar).pivot(index="time", columns=column, values=value)
    return table.ffill().reindex(like.index, method="ffill").reindex(columns=like.columns).fillna(0.0)


def assert_targets(result, expected, bar=DAY):
    assert expected.abs().sum().sum() > 0
    np.testing.assert_allclose(
        by_stamp(result.targets, "symbol", "weight", expected, bar), expected, atol=1e-12
    )


def monthly(weights):
    """Each month's first row, held through the month."""
    return weights.groupby(weights.index.to_period("M")).transform("first")
