"""The rule that a book whose gross target is at most its equity never borrows."""

from fxsim.engine.loop.ledger import capital_of, slot
from fxsim.engine.loop.netting import cut_trades, price_trades
from fxsim.engine.loop.quantities import trades_in_lots
from fxsim.engine.loop.state import AccountGroup, AccountState, MarketState, SleeveState, State

UNLEVERED = 1.0 + 1e-9
CLOSE_ENOUGH = 1e-13  # of equity
TOO_SMALL = 1e-9  # of equity: what is left of the buys is not worth a trade
ROUNDS = 30


def is_unlevered(state: State, group: AccountGroup) -> bool:
    for d in range(len(group.scratch)):
        group.scratch[d] = 0.0
    for account in group.accounts:
        overstatement = _overstatement(account, state.sleeves[account.sleeve], state.market)
        for j in range(len(account.position)):
            value = _target_value(account, j, state.market)
            group.scratch[slot(group, account, j)] += (
                value / overstatement if _has_weight(account, j) else value
            )
    gross, capital = 0.0, group.reserve
    for account in group.accounts:
        capital += capital_of(account)  # above equity when a gap has taken some sleeve below nothing
    for d in range(len(group.scratch)):
        gross += abs(group.scratch[d])
    return gross <= UNLEVERED * max(group.equity, capital)


def _has_weight(account: AccountState, j: int) -> bool:
    return bool(account.rebalance_pending[j] or not account.order_controlled[j])


def _overstatement(account: AccountState, sleeve: SleeveState, market: MarketState) -> float:
    """Weights read from a record at different prices can add up to leverage that the sleeve never had."""
    record, gross, stated, held = sleeve.record_account, 0.0, 0.0, 0.0
    for j in range(len(account.position)):
        if _has_weight(account, j):
            gross += abs(account.weight[j])
            stated += abs(account.weight[j] if account.order_controlled[j] else sleeve.accepted[j])
            held += abs(record.position[j]) * market.unit_value[account.instrument[j]]
    if stated > UNLEVERED or gross <= UNLEVERED:
        return 1.0
    return max(gross / max(held / record.equity, 1.0), 1.0)


def _target_value(account: AccountState, j: int, market: MarketState) -> float:
    if account.frozen:
        return 0.0
    if not _has_weight(account, j):
        quantity = account.position[j] + account.wanted[j] + account.pending_quantity[j]
        return float(quantity * market.unit_value[account.instrument[j]])
    return float(capital_of(account) * account.weight[j])


def sale_is_pending(group: AccountGroup, market: MarketState) -> bool:
    for account in group.accounts:
        for j in range(len(account.position)):
            held = account.position[j] * market.unit_value[account.instrument[j]]
            rebalances_down = account.rebalance_pending[j] and _target_value(account, j, market) < held
            if (
                rebalances_down
                or account.pending_quantity[j] < 0.0
                or account.wanted[j] < account.trade[j] <= 0.0
            ):
                return True
    return False


def shrink_buys(state: State, group: AccountGroup, cash: float) -> None:
    """Scale every buy alike until cash covers the trades and their costs.

    Costs may be any rising function of size, so this is a secant search. Its first guess is exact for
    proportional costs.
    """
    buys = slope = 0.0
    in_lots = trades_in_lots(state, group.is_book)
    for d in range(len(group.net)):
        if group.net[d] > 0.0:
            buys += group.notional[d]
            slope += group.notional[d] + max(group.cost[d], 0.0)
    share, shortfall, done = 1.0, group.flow + group.charge - cash, False
    for attempt in range(ROUNDS + 1):
        # Without the cost in the slope, the step is long enough whatever the costs are.
        guess = min(share - shortfall / (slope if attempt < ROUNDS else buys), 1.0)
        if done or (attempt == ROUNDS and shortfall <= 0.0):
            guess = share
        if guess * buys < TOO_SMALL * group.equity:
            guess = 0.0
        done |= guess == share or attempt == ROUNDS
        cut_trades(group, state.market, guess, done and in_lots)
        price_trades(state, group)
        if done:
            return
        left = group.flow + group.charge - cash
        slope = max((shortfall - left) / (share - guess), buys)
        share, shortfall = guess, left
        done = abs(shortfall) <= CLOSE_ENOUGH * group.equity
        if done and not in_lots:
            return
