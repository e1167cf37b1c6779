"""Netting a group's trades onto the sheet that costs read, and pricing them there."""

import math

from fxsim.engine.loop.calls import call, fail
from fxsim.engine.loop.codes import BAD_COST
from fxsim.engine.loop.quantities import RESIDUE
from fxsim.engine.loop.state import AccountGroup, AccountState, CostState, Sheet, State

SMALLEST = 1e-300  # spares a branch, which could not be predicted, round a division of 0 by 0


def net_trades(state: State, group: AccountGroup) -> None:
    sheet = state.sheet
    if not sheet.nets:
        return
    for i in range(len(sheet.quantity)):
        sheet.quantity[i] = sheet.gross[i] = 0.0
    for account in group.accounts:
        for j in range(len(account.trade)):
            sheet.quantity[account.instrument[j]] += account.trade[j]
            sheet.gross[account.instrument[j]] += abs(account.trade[j])
    for i in range(len(sheet.quantity)):
        if abs(sheet.quantity[i]) <= RESIDUE * sheet.gross[i]:
            sheet.quantity[i] = 0.0


def share_of_cost(state: State, account: AccountState, j: int) -> float:
    sheet, i = state.sheet, account.instrument[j]
    return float(sheet.cost[i] * (abs(account.trade[j]) / max(sheet.gross[i], SMALLEST)))


def net_positions(state: State, group: AccountGroup, with_pending: bool) -> None:
    """Leave the group's net position in each instrument in `sheet.held`."""
    held = state.sheet.held
    for i in range(len(held)):
        held[i] = 0.0
    for account in group.accounts:
        for j in range(len(account.position)):
            pending = account.pending_quantity[j] if with_pending else 0.0
            held[account.instrument[j]] += account.position[j] + pending


def tally_sides(state: State, group: AccountGroup) -> None:
    """Add up what the accounts want to buy, and what they want to sell."""
    sheet = state.sheet
    for i in range(len(sheet.quantity)):
        sheet.bought[i] = sheet.sold[i] = 0.0
    for account in group.accounts:
        for j in range(len(account.wanted)):
            sheet.bought[account.instrument[j]] += max(account.wanted[j], 0.0)
            sheet.sold[account.instrument[j]] -= min(account.wanted[j], 0.0)


def find_makers(state: State, group: AccountGroup) -> None:
    """Work out the part of each net trade that comes from resting limit orders."""
    sheet = state.sheet
    tally_sides(state, group)
    for account in group.accounts:
        made = state.sleeves[account.sleeve].made
        for j in range(len(account.wanted)):
            i, wanted = account.instrument[j], account.wanted[j]
            if wanted * sheet.quantity[i] > 0.0:
                sheet.maker[i] += made[j] * abs(wanted) / (sheet.bought[i] if wanted > 0.0 else sheet.sold[i])


def price_trades(state: State, group: AccountGroup) -> None:
    """Find the notional and the costs of the net trades. Nothing is paid yet, so this may be done many times."""
    sheet = state.sheet
    traded = flow = 0.0
    for i in range(len(sheet.quantity)):
        value = sheet.quantity[i] * state.market.unit_value[i]
        sheet.notional[i] = abs(value)
        sheet.cost[i] = 0.0
        traded += abs(value)
        flow += value
    sheet.traded = traded
    sheet.flow = flow
    sheet.charge = 0.0
    for c in range(len(state.costs)):
        cost = state.costs[c]
        cost.traded = traded
        cost.flow = flow
        cost.turnover = group.day_turnover[c]
        if cost.narrow:
            _narrow_totals(state, sheet, cost)
        cost.charge = 0.0
        call(state.clock, cost.call)
        if not math.isfinite(cost.charge):
            fail(state.clock, BAD_COST, cost.call.plugin, 0)
        sheet.charge += cost.charge


def _narrow_totals(state: State, sheet: Sheet, cost: CostState) -> None:
    cost.traded = cost.flow = 0.0
    for i in range(len(sheet.quantity)):
        if cost.applies[i]:
            cost.traded += sheet.notional[i]
            cost.flow += sheet.quantity[i] * state.market.unit_value[i]
