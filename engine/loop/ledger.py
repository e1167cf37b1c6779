"""What accounts are worth, and how trades and payments change them."""

import math

from fxsim.engine.base.arrays import F64, U32
from fxsim.engine.loop.state import AccountGroup, AccountState, MarketState


def cash_value(account: AccountState, market: MarketState) -> float:
    """Its cash, less the foreign currency that its hedged positions have borrowed."""
    value = account.cash
    for c in range(1, len(account.loans)):
        value -= account.loans[c] * market.rate[c]
    return value


def plus_worth(value: float, quantity: F64, instrument: U32, unit_value: F64) -> float:
    """Add each quantity times its unit's value. Four at a time, or each addition would wait for the last."""
    in_fours = len(quantity) & ~3
    for j in range(0, in_fours, 4):
        first = quantity[j] * unit_value[instrument[j]] + quantity[j + 1] * unit_value[instrument[j + 1]]
        second = (
            quantity[j + 2] * unit_value[instrument[j + 2]] + quantity[j + 3] * unit_value[instrument[j + 3]]
        )
        value += first + second
    for j in range(in_fours, len(quantity)):
        value += quantity[j] * unit_value[instrument[j]]
    return value


def revalue(account: AccountState, market: MarketState) -> float:
    cash = cash_value(account, market)
    account.equity = plus_worth(cash, account.position, account.instrument, market.unit_value)
    return account.equity


def capital_of(account: AccountState) -> float:
    """The capital that the account's weights apply to: zero with no allocation, whatever P&L it has left."""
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


def average_price(held: float, entry: float, quantity: float, price: float) -> float:
    """A position's average entry price after a trade. Reducing it changes nothing, and turning starts afresh."""
    after = held + quantity
    if held * after <= 0.0:
        return price
    return (held * entry + quantity * price) / after if held * quantity > 0.0 else entry


def settle(account: AccountState, market: MarketState) -> None:
    """Exchange cash for `account.trade` at the marks, converted at the latest rates."""
    for j in range(len(account.position)):
        account.position[j] += account.trade[j]
    account.cash -= plus_worth(0.0, account.trade, account.instrument, market.unit_value)


def note_entries(account: AccountState, market: MarketState, now: int) -> None:
    """Update the entry prices and times for `account.trade`, before it is settled."""
    for j in range(len(account.position)):
        held, quantity = account.position[j], account.trade[j]
        if held + quantity == 0.0:
            forget_entry(account, j)
        elif quantity != 0.0:
            price = market.mark[account.instrument[j]]
            account.entry_price[j] = average_price(held, account.entry_price[j], quantity, price)
            if held * (held + quantity) <= 0.0:
                account.entry_time[j] = now


def forget_entry(account: AccountState, j: int) -> None:
    account.entry_price[j] = math.nan
    account.entry_time[j] = 0


def hedge(group: AccountGroup, market: MarketState) -> None:
    """Make each account borrow, in an instrument's currency, what its hedged positions cost the group.

    Then only the open profit of the group's net position moves with the rate. The rest is converted now.
    """
    for account in group.accounts:
        account.cash = cash_value(account, market)
        for c in range(len(account.loans)):
            account.loans[c] = 0.0
        for j in range(len(account.position)):
            i = account.instrument[j]
            if market.hedged[i]:
                account.loans[market.currency[i]] += (
                    account.position[j] * group.entry_price[i] * market.multiplier[i]
                )
        for c in range(1, len(account.loans)):
            account.cash += account.loans[c] * market.rate[c]


def transfer(group: AccountGroup, account: AccountState, amount: float) -> None:
    """Move cash from the group's reserve to one of its accounts."""
    account.unallocated = account.equity + amount == 0.0
    group.reserve -= amount
    account.cash += amount
    account.equity += amount
    account.funded += amount
