"""Capping trades at a share of the market's volume. Each record counts only its own trades."""

import math

from fxsim.engine.loop.netting import net_trades, tally_sides
from fxsim.engine.loop.quantities import RESIDUE, trades_in_lots, whole_lots
from fxsim.engine.loop.state import AccountGroup, MarketState, State
from fxsim.engine.loop.targets import try_again


def volume_taken(market: MarketState, group: AccountGroup, i: int) -> float:
    """What the group has traded since the instrument's latest close."""
    return float(group.taken[i]) if group.taken_since[i] == market.closed_at[i] else 0.0


def volume_room(market: MarketState, group: AccountGroup, i: int, share: float, promised: float) -> float:
    """What is left of a share of the latest closed bar's volume: that of a bar still open is not known yet."""
    if share == math.inf:
        return share
    room = share * market.bars.volume[i] - volume_taken(market, group, i) - promised
    return float(room) if room > 1e-12 * market.bars.volume[i] else 0.0


def note_volume(state: State, group: AccountGroup) -> None:
    market = state.market
    for i in range(len(group.taken)):
        group.taken[i] = volume_taken(market, group, i) + abs(state.sheet.quantity[i])
        group.taken_since[i] = market.closed_at[i]


def cap_volume(state: State, group: AccountGroup) -> None:
    """Cut each net trade to the volume's room, and leave the rest for the next price.

    The accounts on the net's side give up the rest pro rata. What crosses between accounts is not cut.
    """
    sheet, market = state.sheet, state.market
    tally_sides(state, group)
    for account in group.accounts:
        for j in range(len(account.trade)):
            i, wanted = account.instrument[j], account.wanted[j]
            net = sheet.bought[i] - sheet.sold[i]
            room = volume_room(market, group, i, state.risk.volume_share[i], 0.0)
            if wanted * net > 0.0 and room * (1.0 + RESIDUE) < abs(net):
                allowed = (
                    wanted
                    * (min(sheet.bought[i], sheet.sold[i]) + room)
                    / max(sheet.bought[i], sheet.sold[i])
                )
                if trades_in_lots(state, group.is_live):
                    allowed = whole_lots(allowed, market.lot[i])
                try_again(account, market, j, wanted - allowed)
                account.wanted[j] = account.trade[j] = allowed
    net_trades(state, group)
