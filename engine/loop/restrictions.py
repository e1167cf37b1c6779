"""What keeps the book from trading all that it wants: margin and the market's volume."""

import math

from fxsim.engine.loop.borrowing import sale_is_pending
from fxsim.engine.loop.codes import NO_MARGIN
from fxsim.engine.loop.ledger import net_positions
from fxsim.engine.loop.logs import refuse
from fxsim.engine.loop.netting import cut_trades, net_trades, tally_sides
from fxsim.engine.loop.state import AccountGroup, MarketState, State
from fxsim.engine.loop.targets import try_again


def volume_taken(market: MarketState, i: int) -> float:
    return float(market.taken[i]) if market.taken_since[i] == market.closed_at[i] else 0.0


def volume_room(market: MarketState, i: int, share: float) -> float:
    """A share of the latest closed bar's volume: that of a bar still open is not known yet."""
    if share == math.inf:
        return share
    room = share * market.bars.volume[i] - volume_taken(market, i)
    return float(room) if room > 1e-12 * market.bars.volume[i] else 0.0


def margin_needed(state: State) -> float:
    """For the net positions in `book.scratch`, at the marks."""
    needed = 0.0
    for i in range(len(state.book.scratch)):
        needed += abs(state.book.scratch[i]) * state.market.unit_value[i] * state.risk.margin[i]
    return needed


def exceeds_margin(state: State) -> bool:
    return margin_needed(state) > state.book.equity * (1.0 + 1e-9)


def restrict(state: State, book: AccountGroup) -> None:
    if state.stages.margin:
        _refuse_past_margin(state, book)
    tally_sides(book)
    for i in range(len(book.net)):
        if book.net[i] != 0.0:
            book.kept[i] = min(
                1.0, volume_room(state.market, i, state.risk.volume_share[i]) / abs(book.net[i])
            )
    cut_trades(book, state.market, 1.0, state.market.has_lots)


def _refuse_past_margin(state: State, book: AccountGroup) -> None:
    """If the trades together need more margin than the book has, positions may only shrink."""
    net_positions(book, False)
    for i in range(len(book.net)):
        book.scratch[i] += book.net[i]
    if not exceeds_margin(state):
        return
    waits = sale_is_pending(book, state.market)
    net_positions(book, False)
    for account in book.accounts:
        for j in range(len(account.wanted)):
            i, wanted = account.instrument[j], account.wanted[j]
            held, net = book.scratch[i], book.net[i]
            if wanted != 0.0 and state.risk.margin[i] > 0.0 and abs(held + net) > abs(held):
                allowed = -held * (wanted / net) if held * net < 0.0 else 0.0
                account.wanted[j] = account.trade[j] = allowed
                if waits:
                    try_again(account, state.market, j, wanted - allowed)
                else:
                    refuse(state, i, account.sleeve, NO_MARGIN, wanted - allowed)
    net_trades(book)
