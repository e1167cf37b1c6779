"""Choosing the instants after which the data is altered."""

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.lookahead.trace import Trace
from fxsim.planning.plan import Plan


def choose_cuts(plan: Plan, trace: Trace, steps: I64, count: int) -> list[int]:
    """About `count` in all, and two or more for each sleeve and for the policies.

    A plugin that peeks one bar ahead shows it only in the last decision before a cut, so cuts go where it acted.
    """
    start = min(plan.blueprint.start, int(steps[-2]))
    pools = [np.unique(times[times < steps[-1]]) for times in _decision_times(plan, trace, steps)]
    pools = [pool[pool >= start] if (pool >= start).any() else pool for pool in pools if len(pool)]
    each = max(-(-count // max(len(pools), 1)), 2)
    cuts = {cut for pool in pools for cut in _spread(pool, each)}
    # A plugin that never acts may be held back by what it knows.
    cuts |= set(_spread(steps[:-1][steps[:-1] >= start], max(count - len(cuts), 1)))
    return sorted(cuts)


def _decision_times(plan: Plan, trace: Trace, steps: I64) -> list[I64]:
    kind, decisions = pl.col("kind"), trace.decisions
    has_opens = {each.symbol: each.has_opens for each in plan.blueprint.instruments}
    pools = []
    for _, own in decisions.filter(kind.is_in(["target", "order"])).group_by("owner", maintain_order=True):
        # An order's event is its fill: at an open, which may be at the instant of the decision, or at a close.
        is_late = (
            (kind == "order") & ~pl.col("symbol").replace_strict(has_opens) & (not plan.blueprint.same_close)
        )
        times = own.select(pl.col("time") - is_late.cast(pl.Int64)).to_series().to_numpy()
        pools.append(steps[np.maximum(np.searchsorted(steps, times, side="right") - 1, 0)])
    moves = decisions.filter(kind == "allocation").filter(pl.col("value").diff().over("owner") != 0.0)
    return [*pools, moves["time"].to_numpy()]


def _spread(times: I64, count: int) -> list[int]:
    """The middles of `count` equal parts."""
    return [int(times[(2 * k + 1) * len(times) // (2 * count)]) for k in range(count)]
