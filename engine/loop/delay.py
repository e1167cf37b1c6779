"""Holding a sleeve's targets back by some of its bars. Its orders count the same decisions."""

import math

from fxsim.engine.loop.state import SleeveState, State


def hold_back(state: State, sleeve: SleeveState) -> None:
    """Queue the decision that has just been made, and release the one from `delay` decisions ago."""
    n, slots = len(sleeve.target), len(sleeve.held_rebalancing)
    newest = sleeve.orders.decisions % slots
    oldest = (newest + 1) % slots
    sleeve.held_rebalancing[newest] = sleeve.rebalancing
    sleeve.rebalances = sleeve.held_rebalancing[oldest]
    for j in range(n):
        target = sleeve.target[j]
        sleeve.held_targets[newest * n + j] = target
        sleeve.released[j] = sleeve.held_targets[oldest * n + j]
        if not math.isfinite(target) and sleeve.rebalancing:  # the error is raised at once
            sleeve.released[j] = target
            sleeve.rebalances = True
