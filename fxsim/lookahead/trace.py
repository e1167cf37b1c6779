"""What a run decided, as one table, and where two runs first disagree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fxsim.backtesting.driving import drive
from fxsim.config.config import Config
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.ownership import is_the_engines
from fxsim.engine.loop import events
from fxsim.engine.plugins.kinds import Feature
from fxsim.engine.running.book_view import STANDING, BookView
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.assembly import name_of
from fxsim.feeds.base.rows import changes
from fxsim.planning.inputs import Inputs
from fxsim.planning.plan import Plan

RELATIVE, ABSOLUTE = 1e-9, 1e-12  # a smaller difference is rounding

# Each kind of decision: its event and the fields that give its owner and its value.
_EVENTS: dict[str, tuple[type[events.Event], str, str]] = {
    "target": (events.Target, "sleeve", "weight"),
    "order": (events.Trigger, "sleeve", "quantity"),
    "order price": (events.Trigger, "sleeve", "price"),
    "allocation": (events.Allocation, "sleeve", "allocation"),
    "rule": (events.Allocation, "sleeve", "rule"),
    "trade": (events.SleeveFill, "sleeve", "quantity"),
    "cost": (events.Charge, "name", "amount"),
}
OF_SLEEVES = ("target", *STANDING, "order", "order price")
OF_POLICIES = ("allocation", "rule", "pause")
_KINDS = pl.Enum([*OF_SLEEVES, *OF_POLICIES, "cost", "trade"])  # causes before effects
_PERSISTENT = ("target", "allocation")  # these hold until the next event
_SCHEMA: dict[str, Any] = {
    "time": pl.Int64,
    "kind": _KINDS,
    "owner": pl.String,
    "symbol": pl.String,
    "value": pl.Float64,
}
_SUBJECT = ("kind", "owner", "symbol")


@dataclass(frozen=True)
class Trace:
    decisions: pl.DataFrame
    policies: list[tuple[str, F64]]  # each one's name, and its allocations when the run stopped
    last_step: int
    compiled: dict[int, str]  # the plugins and features that were, by their number in the run
    all_compiled: bool


class CutPlan(Plan):
    def __init__(self, config: Config, cut: int | None = None, inputs: Inputs | None = None) -> None:
        super().__init__(config, inputs)
        self._cut = cut

    def end(self) -> tuple[int, str | None]:
        return super().end() if self._cut is None else (self._cut, None)


def record(plan: Plan, simulation: Simulation, whole: bool) -> Trace:
    """A run that is not `whole` may stop before trading starts, and has no summary."""
    batches: dict[type[events.Event], list[pa.RecordBatch]] = {}
    for kind in dict.fromkeys(kind for kind, _, _ in _EVENTS.values()):
        batches[kind] = [simulation.bus.empty_batch(kind)]
        simulation.bus.subscribe_batches(kind, batches[kind].append)
    if whole:
        drive(plan, simulation)
    else:
        for batch in plan.batches():
            simulation.run(batch)
    parts = [
        pl.DataFrame(
            [(simulation.closed, *each) for each in BookView(simulation).standing()], _SCHEMA, orient="row"
        )
    ]
    for name, (kind, owner, value) in _EVENTS.items():
        frame = pl.DataFrame(pa.Table.from_batches(batches[kind]))
        symbol = pl.col("symbol") if "symbol" in frame.columns else pl.lit("")
        parts.append(
            frame.select("time", kind=pl.lit(name), owner=owner, symbol=symbol, value=value).cast(
                pl.Schema(_SCHEMA)
            )
        )
    policies = list(
        zip(map(name_of, plan.blueprint.policies), BookView(simulation).policy_allocations(), strict=True)
    )
    bindings = simulation.plugins
    # The engine's own features are most of a plain run's time, and its tests hold them equal both ways.
    compiled = {
        number: each.who
        for number, each in enumerate(bindings)
        if each.is_compiled and not (isinstance(each.plugin, Feature) and is_the_engines(type(each.plugin)))
    }
    last_step = simulation.last_step
    return Trace(
        pl.concat(parts[::-1]), policies, last_step, compiled, all(each.is_compiled for each in bindings)
    )


def step_times(plan: Plan) -> I64:
    times = (batch.closes["time"] for batch in plan.batches())
    return np.concatenate([each[changes(each)] for each in times])


def differences(expected: Trace, found: Trace) -> list[dict[str, Any]]:
    """Each sleeve's first changed decision. Policies, trades and costs follow from the sleeves, so of
    theirs only a change that comes before all of those is given.
    """
    if expected.decisions.equals(found.decisions):
        return []
    key = ["time", *_SUBJECT, "nth"]
    left, right = (
        each.decisions.with_columns(
            pl.col("value").fill_nan(None), nth=pl.int_range(pl.len()).over("time", *_SUBJECT)
        )
        for each in (expected, found)
    )
    joined = left.rename({"value": "before"}).join(
        right.rename({"value": "after"}), key, how="full", coalesce=True
    )
    values, before, after = pl.col("before", "after"), pl.col("before"), pl.col("after")
    held = pl.when(pl.col("kind").is_in(_PERSISTENT)).then(
        values.forward_fill().over(_SUBJECT).fill_null(0.0)
    )
    same = before.eq_missing(after) | (
        (before - after).abs() <= RELATIVE * before.abs() + ABSOLUTE
    ).fill_null(False)
    changed = joined.sort(key).with_columns(held.otherwise(values)).filter(~same)
    own = changed.filter(pl.col("kind").is_in(OF_SLEEVES)).unique("owner", keep="first", maintain_order=True)
    return pl.concat([changed.head(1), own]).unique(maintain_order=True).drop("nth").to_dicts()
