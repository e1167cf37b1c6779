"""Choosing the instants after which the data is altered."""

import math

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.lookahead.trace import Trace
from fxsim.planning.plan import Plan


def choose_cuts(plan: Plan, trace: Trace, steps: I64, count: int) -> list[int]:
    """Choose about `count` cuts in all, and two or more for each sleeve and for the policies.

    A plugin that peeks one bar ahead shows it only in the last decision before a cut, so cuts go where it acted.
    """
    start = min(plan.blueprint.start, int(steps[-2]))
    pools = []
    for times in _decision_times(plan, trace, steps):
        times = np.unique(times[times < steps[-1]])
        after_warm_up = times[times >= start]
        if len(times):
            pools.append(after_warm_up if len(after_warm_up) else times)
    per_pool = max(math.ceil(count / max(len(pools), 1)), 2)
    cuts = {cut for pool in pools for cut in _spread(pool, per_pool)}
    # A plugin that never acts may be held back by what it knows, so ordinary bars get cuts too.
    ordinary = steps[(steps >= start) & (steps < steps[-1])]
    cuts.update(_spread(ordinary, max(count - len(cuts), 1)))
    return sorted(cuts)


def _decision_times(plan: Plan, trace: Trace, steps: I64) -> list[I64]:
    """The instants at which each sleeve acted, and last those at which the policies changed an allocation."""
    kind = pl.col("kind")
    has_opens = {each.symbol: each.has_opens for each in plan.blueprint.instruments}
    # An order's event is its fill. One at an open may share its decision's instant, but one at a close is later.
    fills_at_next_close = ~pl.col("symbol").replace_strict(has_opens) & (not plan.blueprint.same_close)
    latest = pl.col("time") - ((kind == "order") & fills_at_next_close).cast(pl.Int64)
    pools = []
    for _, own in trace.decisions.filter(kind.is_in(["target", "order"])).group_by(
        "owner", maintain_order=True
    ):
        positions = np.searchsorted(steps, own.select(latest).to_series().to_numpy(), side="right") - 1
        pools.append(steps[np.maximum(positions, 0)])
    moves = trace.decisions.filter(kind == "allocation").filter(pl.col("value").diff().over("owner") != 0.0)
    return [*pools, moves["time"].to_numpy()]


def _spread(times: I64, count: int) -> list[int]:
    """The middles of `count` equal parts."""
    return [int(times[(2 * k + 1) * len(times) // (2 * count)]) for k in range(count)]
