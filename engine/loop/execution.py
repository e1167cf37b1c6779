"""Carrying out a group's trades: the volume's cap, costs, cash, settlement and events."""

from fxsim.engine.loop.borrowing import CLOSE_ENOUGH, is_unlevered, sale_is_pending, shrink_buys
from fxsim.engine.loop.codes import NO_CASH
from fxsim.engine.loop.exposure import follow_leverage
from fxsim.engine.loop.ledger import average_price, group_cash, hedge, note_entries, settle
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.netting import find_makers, net_positions, net_trades, price_trades, share_of_cost
from fxsim.engine.loop.round_trips import follow_extremes, follow_fills
from fxsim.engine.loop.state import AccountGroup, AccountState, State
from fxsim.engine.loop.targets import try_again
from fxsim.engine.loop.volume import note_volume
from fxsim.engine.native.intrinsics import prefetch, rarely, run_stage


def execute(state: State, group: AccountGroup) -> None:
    """Trade what the group's accounts want at the marks. `group.equity` is its value just before."""
    sheet = state.sheet
    net_trades(state, group)
    if state.stages.cap_volume:
        run_stage(state.stages.cap_volume, state, group)
    if rarely(state.filling):
        find_makers(state, group)
    sheet.equity = group.equity
    sheet.is_live = group.is_live
    sheet.switched = _switched(state, group)
    price_trades(state, group)
    _fit_to_cash(state, group)
    if state.clock.fault:
        return
    if group.is_live and state.logs.round_trip.on:
        follow_extremes(state)
    _settle(state, group)
    _pay_costs(state, group)
    if group.is_live:
        _report_fills(state)
        follow_fills(state)
        follow_leverage(state, group.equity - sheet.charge)
    if rarely(state.resting or state.stages.cap_volume != 0):
        note_volume(state, group)
        for i in range(len(sheet.maker)):
            sheet.maker[i] = 0.0


def _switched(state: State, group: AccountGroup) -> float:
    """The capital whose targets or, under a selector, whose rule has changed since it last traded."""
    allocator = state.allocator
    if group.is_live and allocator.rule_in_force != allocator.rule_traded:
        allocator.rule_traded = allocator.rule_in_force
        return group.equity
    capital = 0.0
    for account in group.accounts:
        if account.switched and account.trades and not allocator.selects:
            capital += max(account.equity, 0.0)
            account.switched = False
    return capital


def _fit_to_cash(state: State, group: AccountGroup) -> None:
    sheet = state.sheet
    cash = group_cash(group, state.market)
    has_buys = sheet.traded + sheet.flow > 0.0
    if sheet.flow + sheet.charge - cash <= CLOSE_ENOUGH * group.equity or not has_buys:
        return
    if state.clock.sizes_at_decision or not is_unlevered(state, group):
        state.risk.borrowed |= group.is_live
        return
    waits = sale_is_pending(state, group)
    shrink_buys(state, group, cash)
    for account in group.accounts:
        at_limit = state.sleeves[account.sleeve].at_limit
        for j in range(len(account.trade)):
            rest = account.wanted[j] - account.trade[j]
            if rest != 0.0 and waits and not at_limit[j]:
                try_again(account, state.market, j, rest)
            elif rest != 0.0 and account.trade[j] == 0.0 and account.position[j] == 0.0 and group.is_live:
                refuse(state, account.instrument[j], account.sleeve, NO_CASH, rest, 0)


def _settle(state: State, group: AccountGroup) -> None:
    sheet, market = state.sheet, state.market
    if rarely(market.has_hedged):
        net_positions(state, group, False)
        for i in range(len(sheet.quantity)):
            if sheet.quantity[i] != 0.0:
                group.entry_price[i] = average_price(
                    sheet.held[i], group.entry_price[i], sheet.quantity[i], market.mark[i]
                )
    for account in group.accounts:
        if rarely(account.keeps_entries):
            note_entries(account, market, state.clock.now)
        settle(account, market)
    if rarely(market.has_hedged):
        hedge(group, market)
    if group.equity > 0.0:
        group.stats.turnover += sheet.traded / group.equity
    if state.lone and group.accounts[0].equity > 0.0:
        state.sleeves[0].stats.turnover += sheet.traded / group.accounts[0].equity


def _pay_costs(state: State, group: AccountGroup) -> None:
    sheet, log = state.sheet, state.logs.charge
    for c in range(len(state.costs)):
        cost = state.costs[c]
        group.day_turnover[c] += cost.traded / group.equity
        if group.is_live and cost.charge != 0.0:
            cost.paid += cost.charge
            if log.on:
                row = claim(state, log, 1)
                log.name[row] = cost.name
                log.amount[row] = cost.charge
    for account in group.accounts:
        paid = sheet.charge
        if len(group.accounts) > 1:
            paid = 0.0
            for j in range(len(account.trade)):
                paid += share_of_cost(state, account, j)
        account.cash -= paid
        account.equity -= paid
        account.costs += paid
        if group.is_live and state.logs.sleeve_fill.on:
            _report_sleeve_fills(state, account)


def _report_sleeve_fills(state: State, account: AccountState) -> None:
    log = state.logs.sleeve_fill
    for j in range(len(account.trade)):
        if account.trade[j] != 0.0:
            i = account.instrument[j]
            row = claim(state, log, 1)
            log.sleeve[row] = account.sleeve
            log.symbol[row] = i
            log.quantity[row] = account.trade[j]
            log.price[row] = state.market.mark[i]
            log.cost[row] = share_of_cost(state, account, j) if state.sheet.nets else state.sheet.cost[i]


def _report_fills(state: State) -> None:
    sheet, log = state.sheet, state.logs.fill
    fills = 0
    for i in range(len(sheet.quantity)):
        fills += sheet.quantity[i] != 0.0
    state.fills += fills
    if log.on:
        row = claim(state, log, fills)
        for i in range(len(sheet.quantity)):  # a row with nothing to trade is written over by the next
            quantity = sheet.quantity[i]
            log.symbol[row] = i
            log.quantity[row] = quantity
            log.price[row] = state.market.mark[i]
            log.cost[row] = sheet.cost[i]
            row += quantity != 0.0
        for ahead in range(row, row + fills, 8):  # the next trade's rows, which are far from any cache
            prefetch(log.time, ahead)
            prefetch(log.symbol, ahead)
            prefetch(log.quantity, ahead)
            prefetch(log.price, ahead)
            prefetch(log.cost, ahead)
