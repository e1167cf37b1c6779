"""The rule that a book whose gross target is at most its equity does not borrow to buy."""

from fxsim.engine.loop.ledger import capital_of
from fxsim.engine.loop.netting import net_positions, net_trades, price_trades
from fxsim.engine.loop.quantities import trades_in_lots, whole_lots
from fxsim.engine.loop.state import AccountGroup, AccountState, State

UNLEVERED = 1.0 + 1e-9
CLOSE_ENOUGH = 1e-13  # of equity
TOO_SMALL = 1e-9  # of equity: what is left of the buys is not worth a trade
ROUNDS = 30


def is_unlevered(state: State, group: AccountGroup) -> bool:
    """Whether all that the group's sleeves ask for comes to no more than it has."""
    asked = state.sheet.held
    for i in range(len(asked)):
        asked[i] = 0.0
    capital = group.reserve
    for account in group.accounts:
        capital += capital_of(account)  # above equity when a gap has taken some sleeve below nothing
        for j in range(len(account.position)):
            asked[account.instrument[j]] += _value_asked(state, account, j)
    gross = 0.0
    for i in range(len(asked)):
        gross += abs(asked[i])
    return gross <= UNLEVERED * max(group.equity, capital)


def _value_asked(state: State, account: AccountState, j: int) -> float:
    """The value of the sleeve's target, or of the position that its orders lead to."""
    if account.frozen:
        return 0.0
    if not account.order_controlled[j]:
        return float(capital_of(account) * state.sleeves[account.sleeve].accepted[j])
    if account.rebalance_pending[j]:
        return float(capital_of(account) * account.weight[j])
    quantity = account.position[j] + account.wanted[j] + account.pending_quantity[j]
    return float(quantity * state.market.unit_value[account.instrument[j]])


def sale_is_pending(state: State, group: AccountGroup) -> bool:
    """Whether a sale waits for a closed market or for volume, and will bring cash in."""
    for account in group.accounts:
        for j in range(len(account.position)):
            i = account.instrument[j]
            if state.market.delisted[i]:
                continue  # a short target may stand, but will never be traded
            held = account.position[j] * state.market.unit_value[i]
            rebalances_down = account.rebalance_pending[j] and capital_of(account) * account.weight[j] < held
            if rebalances_down or account.pending_quantity[j] < 0.0:
                return True
    return False


def _is_on_margin(state: State, account: AccountState, j: int) -> bool:
    """Whether the trade is an order for which a broker would ask margin, and not cash."""
    i = account.instrument[j]
    is_order = account.order_controlled[j] and not account.rebalance_pending[j]
    return bool(is_order and (state.risk.margin[i] > 0.0 or not state.carry.funded[i]))


def _mark_optional(state: State, group: AccountGroup) -> float:
    """Find the part of each buy that may be cut, and return its value.

    That is what neither covers a short, the sleeve's or the group's, nor crosses with another sleeve's sale,
    nor is ordered on margin.
    """
    sheet = state.sheet
    net_positions(state, group, False)
    for i in range(len(sheet.quantity)):
        sheet.bought[i] = 0.0
    for account in group.accounts:
        for j in range(len(account.wanted)):
            account.optional[j] = max(account.wanted[j] + min(account.position[j], 0.0), 0.0)
            sheet.bought[account.instrument[j]] += account.optional[j]
    value = 0.0
    for account in group.accounts:
        for j in range(len(account.wanted)):
            i = account.instrument[j]
            opening = sheet.quantity[i] + min(sheet.held[i], 0.0)
            if opening <= 0.0 or state.market.unit_value[i] <= 0.0 or _is_on_margin(state, account, j):
                account.optional[j] = 0.0
            elif opening < sheet.bought[i]:
                account.optional[j] *= opening / sheet.bought[i]
            value += account.optional[j] * state.market.unit_value[i]
    return value


def _cut_buys(state: State, group: AccountGroup, share: float, in_lots: bool) -> None:
    for account in group.accounts:
        for j in range(len(account.wanted)):
            optional = account.optional[j]
            quantity = (account.wanted[j] - optional) + optional * share
            if in_lots and optional > 0.0 and share < 1.0:
                position = account.position[j]
                quantity = max(
                    whole_lots(quantity, state.market.lot[account.instrument[j]]), min(-position, quantity)
                )
            account.trade[j] = quantity
    net_trades(state, group)


def shrink_buys(state: State, group: AccountGroup, cash: float) -> None:
    """Scale every buy alike until cash covers the trades and their costs, or only covering is left.

    Costs may be any rising function of size, so this is a secant search. Its first guess is exact for
    proportional costs.
    """
    sheet = state.sheet
    buys = _mark_optional(state, group)
    if buys == 0.0:
        return
    in_lots = trades_in_lots(state, group.is_live)
    slope = buys * (1.0 + max(sheet.charge, 0.0) / sheet.traded)
    shortfall = sheet.flow + sheet.charge - cash
    share, done = 1.0, False
    for attempt in range(ROUNDS + 1):
        # Without the cost in the slope, the step is long enough whatever the costs are.
        guess = min(share - shortfall / (slope if attempt < ROUNDS else buys), 1.0)
        if done or (attempt == ROUNDS and shortfall <= 0.0):
            guess = share
        if guess * buys < TOO_SMALL * group.equity:
            guess = 0.0
        done |= guess == share or attempt == ROUNDS
        _cut_buys(state, group, guess, done and in_lots)
        price_trades(state, group)
        if done:
            return
        left = sheet.flow + sheet.charge - cash
        slope = max((shortfall - left) / (share - guess), buys)
        share, shortfall = guess, left
        done = abs(shortfall) <= CLOSE_ENOUGH * group.equity
        if done and not in_lots:
            return
