"""Netting the accounts' trades, pricing the net, and cutting it back."""

import math

from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import BAD_COST
from fxsim.engine.loop.ledger import slot
from fxsim.engine.loop.quantities import RESIDUE, whole_lots
from fxsim.engine.loop.state import AccountGroup, CostState, MarketState, State


def net_trades(group: AccountGroup) -> None:
    if not group.nets:
        return
    for d in range(len(group.net)):
        group.net[d] = group.gross[d] = 0.0
    for account in group.accounts:
        for j in range(len(account.trade)):
            group.net[account.instrument[j]] += account.trade[j]
            group.gross[account.instrument[j]] += abs(account.trade[j])
    for d in range(len(group.net)):
        if abs(group.net[d]) <= RESIDUE * group.gross[d]:
            group.net[d] = 0.0


def price_trades(state: State, group: AccountGroup) -> None:
    """The notional and the costs of `group.net`. Nothing is paid yet, so this may be done many times."""
    traded = flow = 0.0
    for d in range(len(group.net)):
        value = group.net[d] * state.market.unit_value[group.instrument[d]]
        group.notional[d], group.cost[d] = abs(value), 0.0
        traded += abs(value)
        flow += value
    group.traded, group.flow, group.charge = traded, flow, 0.0
    for cost in group.costs:
        cost.traded, cost.flow, cost.charge = traded, flow, 0.0
        if cost.narrow:
            _narrow_totals(group, cost)
        call(state.clock, cost.call)
        if not math.isfinite(cost.charge):
            fail(state.clock, BAD_COST, cost.call.plugin, 0)
        group.charge += cost.charge


def _narrow_totals(group: AccountGroup, cost: CostState) -> None:
    cost.traded = cost.flow = 0.0
    for d in range(len(group.net)):
        if cost.applies[d]:
            cost.traded += group.notional[d]
            cost.flow += math.copysign(group.notional[d], group.net[d])


def tally_sides(group: AccountGroup) -> None:
    """Prepare to cut the wanted trades, none of which is cut yet."""
    for d in range(len(group.net)):
        group.bought[d], group.sold[d], group.kept[d] = 0.0, 0.0, 1.0
    for account in group.accounts:
        for j in range(len(account.wanted)):
            group.bought[slot(group, account, j)] += max(account.wanted[j], 0.0)
            group.sold[slot(group, account, j)] -= min(account.wanted[j], 0.0)


def cut_trades(group: AccountGroup, market: MarketState, buy_share: float, in_lots: bool) -> None:
    """Keep `group.kept` of each net trade, and `buy_share` of that if it is a buy.

    The accounts on the net's side give up the rest pro rata. What crosses between accounts is not cut.
    """
    for account in group.accounts:
        for j in range(len(account.wanted)):
            d, quantity = slot(group, account, j), account.wanted[j]
            net = group.bought[d] - group.sold[d]
            kept = group.kept[d] * buy_share if net > 0.0 else group.kept[d]
            if quantity * net > 0.0 and kept < 1.0:
                crossed, side = min(group.bought[d], group.sold[d]), max(group.bought[d], group.sold[d])
                quantity *= (crossed + kept * abs(net)) / side
                if in_lots:
                    quantity = whole_lots(quantity, market.lot[account.instrument[j]])
            account.trade[j] = quantity
    net_trades(group)
