"""How a triggered order reaches the sleeve's record and its share of the book."""

from fxsim.engine.loop.codes import IN_RANGE
from fxsim.engine.loop.logs import claim
from fxsim.engine.loop.prices import set_mark
from fxsim.engine.loop.quantities import nearest_lot
from fxsim.engine.loop.state import ClockState, SleeveState, State
from fxsim.engine.native.intrinsics import run_stage


def share_quantity(sleeve: SleeveState, j: int, quantity: float, lot: float) -> float:
    """What the book trades when the record trades `quantity`.

    Costs and policies make the two positions differ, so closing a part of one closes the same part of
    the other, and closing all of it leaves both flat.
    """
    recorded = sleeve.record_account.position[j] + sleeve.record_account.pending_quantity[j]
    held = sleeve.book_account.position[j] + sleeve.book_account.pending_quantity[j]
    if recorded * quantity >= 0.0:
        return nearest_lot(quantity * sleeve.scale, lot)
    if abs(quantity) < abs(recorded):
        return nearest_lot(quantity * (held / recorded), lot)
    return float(nearest_lot((quantity + recorded) * sleeve.scale, lot) - held)


def owe(state: State, sleeve: SleeveState, j: int, quantity: float, kind: int) -> None:
    i = sleeve.record_account.instrument[j]
    if state.clock.trading:
        sleeve.book_account.pending_quantity[j] += share_quantity(sleeve, j, quantity, state.market.lot[i])
        log = state.logs.trigger
        if log.on:
            row = claim(state, log, 1)
            log.symbol[row] = i
            log.sleeve[row] = sleeve.book_account.sleeve
            log.kind[row] = kind
            log.quantity[row] = quantity
            log.price[row] = state.market.mark[i]
    sleeve.record_account.pending_quantity[j] += quantity
    sleeve.record_account.order_controlled[j] = state.market.waiting[i] = True


def quote(state: State, i: int, mid: float, side: float) -> float:
    """The ask for a buy (`side` 1), the bid for a sale (-1)."""
    return float(mid + side * state.market.spread[i] / 2)


def move_to_level(
    state: State, clock: ClockState, sleeve: SleeveState, i: int, level: float, side: float
) -> None:
    """Go back inside the bar to where the quote reached `level`. The margin may give out on the way."""
    bars = state.market.bars
    set_mark(state.market, i, min(max(quote(state, i, level, -side), bars.low[i]), bars.high[i]))
    if state.stages.margin:
        state.offer.only_sleeve = sleeve.book_account.sleeve
        run_stage(state.stages.margin, state, clock)
        state.offer.only_sleeve = -1


def fill_alone(state: State, clock: ClockState, sleeve: SleeveState, i: int) -> None:
    """Trade what one sleeve owes in one instrument, at its mark."""
    market = state.market
    state.offer.only_sleeve, market.offered[i], state.offer.only_instrument = (
        sleeve.book_account.sleeve,
        True,
        i,
    )
    run_stage(state.stages.trade, state, clock)
    state.offer.only_sleeve = -1
    if clock.moment == IN_RANGE:
        market.offered[i] = False
        set_mark(market, i, market.bars.close[i])
