"""Carrying out a group's trades: limits, costs, settlement and events."""

from fxsim.engine.loop.borrowing import CLOSE_ENOUGH, is_unlevered, sale_is_pending, shrink_buys
from fxsim.engine.loop.codes import NO_CASH
from fxsim.engine.loop.ledger import group_cash, settle, slot
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.netting import net_trades, price_trades, tally_sides
from fxsim.engine.loop.restrictions import volume_taken
from fxsim.engine.loop.state import AccountGroup, AccountState, State
from fxsim.engine.loop.targets import try_again
from fxsim.engine.native.intrinsics import run_stage

SMALLEST = 1e-300  # spares a branch, which could not be predicted, round a division of 0 by 0


def execute(state: State, group: AccountGroup) -> None:
    """Trade what the group's accounts want at the marks. `group.equity` is its value just before."""
    market = state.market
    net_trades(group)
    restricted = group.is_book and state.stages.restrict != 0
    if restricted:
        run_stage(state.stages.restrict, state, group)
    price_trades(state, group)
    cash, shrunk, waits = group_cash(group, market), False, False
    if group.flow + group.charge - cash > CLOSE_ENOUGH * group.equity and group.traded + group.flow > 0.0:
        shrunk = is_unlevered(state, group)
        if shrunk:
            waits = sale_is_pending(group, market)
            if not restricted:
                tally_sides(group)
            shrink_buys(state, group, cash)
        elif group.is_book:
            state.risk.borrowed = True
    if state.clock.fault:
        return
    for account in group.accounts:
        settle(account, market)
        if shrunk or restricted:
            _keep_the_rest(state, group, account, waits)
    if group.equity > 0.0:
        group.stats.turnover += group.traded / group.equity
    if group.is_book:
        _pay_costs(state, group)
        _report_fills(state, group)


def _keep_the_rest(state: State, group: AccountGroup, account: AccountState, waits: bool) -> None:
    """What a volume cap or a pending sale held back is tried again at the next price."""
    for j in range(len(account.trade)):
        i, rest = account.instrument[j], account.wanted[j] - account.trade[j]
        if rest == 0.0:
            continue
        if group.kept[slot(group, account, j)] < 1.0 or waits:
            try_again(account, state.market, j, rest)
        elif account.trade[j] == 0.0 and account.position[j] == 0.0 and group.is_book:
            refuse(state, i, account.sleeve, NO_CASH, rest)


def _pay_costs(state: State, book: AccountGroup) -> None:
    for cost in book.costs:
        cost.paid += cost.charge
        cost.turnover += cost.traded / book.equity
        if cost.charge != 0.0:
            log = state.logs.charge
            if log.on:
                row = claim(state, log, 1)
                log.name[row] = cost.name
                log.amount[row] = cost.charge
    for account in book.accounts:
        paid = 0.0 if book.nets else book.charge
        for j in range(len(account.trade) if book.nets else 0):
            paid += _share_of_cost(book, account, j)
        account.cash[0] -= paid
        account.costs += paid
        if state.logs.sleeve_fill.on:
            _report_share(state, book, account)


def _share_of_cost(book: AccountGroup, account: AccountState, j: int) -> float:
    i = account.instrument[j]
    return float(book.cost[i] * (abs(account.trade[j]) / max(book.gross[i], SMALLEST)))


def _report_share(state: State, book: AccountGroup, account: AccountState) -> None:
    for j in range(len(account.trade)):
        i, quantity = account.instrument[j], account.trade[j]
        if quantity != 0.0:
            cost = _share_of_cost(book, account, j) if book.nets else book.cost[i]
            log = state.logs.sleeve_fill
            if log.on:
                row = claim(state, log, 1)
                log.symbol[row] = i
                log.sleeve[row] = account.sleeve
                log.quantity[row] = quantity
                log.price[row] = state.market.mark[i]
                log.cost[row] = cost


def _report_fills(state: State, book: AccountGroup) -> None:
    log, fills = state.logs.fill, 0
    for i in range(len(book.net)):
        fills += book.net[i] != 0.0
    state.fills += fills
    if log.on:
        row = claim(state, log, fills)
        for i in range(len(book.net)):  # a row with nothing to trade is written over by the next
            quantity = book.net[i]
            log.symbol[row] = i
            log.quantity[row] = quantity
            log.price[row] = state.market.mark[i]
            log.cost[row] = book.cost[i]
            row += quantity != 0.0
    if state.stages.restrict:
        for i in range(len(book.net)):
            state.market.taken[i] = volume_taken(state.market, i) + abs(book.net[i])
            state.market.taken_since[i] = state.market.closed_at[i]
