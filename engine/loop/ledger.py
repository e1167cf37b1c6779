"""What accounts are worth, and how trades and payments change them."""

from fxsim.engine.base.arrays import F64, U32
from fxsim.engine.loop.state import AccountGroup, AccountState, MarketState


def cash_value(account: AccountState, market: MarketState) -> float:
    value: float = account.cash[0]
    for c in range(1, len(account.cash)):
        value += account.cash[c] * market.rate[c]
    return value


def plus_worth(value: float, quantity: F64, instrument: U32, unit: F64) -> float:
    """Adds each quantity times its unit's value. Four at a time, or each addition would wait for the last."""
    in_fours = len(quantity) & ~3
    for j in range(0, in_fours, 4):
        first = quantity[j] * unit[instrument[j]] + quantity[j + 1] * unit[instrument[j + 1]]
        second = quantity[j + 2] * unit[instrument[j + 2]] + quantity[j + 3] * unit[instrument[j + 3]]
        value += first + second
    for j in range(in_fours, len(quantity)):
        value += quantity[j] * unit[instrument[j]]
    return value


def revalue(account: AccountState, market: MarketState) -> float:
    account.equity = plus_worth(
        cash_value(account, market), account.position, account.instrument, market.unit_value
    )
    return account.equity


def capital_of(account: AccountState) -> float:
    """What its weights are of. A sleeve that is allocated nothing does not trade on its last crumbs of P&L."""
    return 0.0 if account.frozen or account.unallocated else max(account.equity, 0.0)


def revalue_group(group: AccountGroup, market: MarketState) -> float:
    value = group.reserve
    for account in group.accounts:
        value += revalue(account, market)
    group.equity = value
    return value


def group_cash(group: AccountGroup, market: MarketState) -> float:
    value = group.reserve
    for account in group.accounts:
        value += cash_value(account, market)
    return value


def slot(group: AccountGroup, account: AccountState, j: int) -> int:
    """Where an account's instrument is in its group's arrays."""
    return int(account.instrument[j]) if group.nets else j


def net_positions(group: AccountGroup, with_owed: bool) -> None:
    """Leaves the group's net position in each instrument in `group.scratch`."""
    for d in range(len(group.scratch)):
        group.scratch[d] = 0.0
    for account in group.accounts:
        for j in range(len(account.position)):
            group.scratch[slot(group, account, j)] += account.position[j] + (
                account.pending_quantity[j] if with_owed else 0.0
            )


def settle(account: AccountState, market: MarketState) -> None:
    """Exchange cash for `account.trade` at the marks, in each instrument's own currency."""
    for j in range(len(account.position)):
        account.position[j] += account.trade[j]
    if len(account.cash) == 1:
        account.cash[0] -= plus_worth(0.0, account.trade, account.instrument, market.unit_value)
        return
    for j in range(len(account.position)):
        i, quantity = account.instrument[j], account.trade[j]
        if quantity != 0.0:
            account.cash[market.currency[i]] -= quantity * market.mark[i] * market.multiplier[i]


def transfer(group: AccountGroup, account: AccountState, amount: float) -> None:
    """Move cash from the group's reserve to one of its accounts."""
    account.unallocated = account.equity + amount == 0.0
    group.reserve -= amount
    account.cash[0] += amount
    account.equity += amount
    account.funded += amount
