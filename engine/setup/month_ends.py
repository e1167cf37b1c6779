"""When a sleeve with rebalance = "month_end" has its turns."""

from collections.abc import Sequence

import numpy as np

from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.state import MonthEnds
from fxsim.engine.plugins.kinds import Sleeve
from fxsim.engine.setup.blueprint import Blueprint


def month_ends(blueprint: Blueprint, sleeve: Sleeve, chosen: Sequence[int]) -> MonthEnds:
    """Each month's latest close among the markets of the `chosen` instruments."""
    if sleeve.rebalance != "month_end":
        return MonthEnds(closes=np.array([NEVER]))
    markets = {blueprint.instruments[i].market for i in chosen}
    latest = np.max([market.month_closes() for market in markets if market], axis=0)
    return MonthEnds(closes=np.append(latest, NEVER))
