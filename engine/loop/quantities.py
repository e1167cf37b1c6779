"""Rounding quantities to lots, and telling a trade from rounding error."""

import math

from fxsim.engine.loop.state import State

DUST = 1e-11  # of equity: a smaller adjustment is rounding error, and must not pay a minimum fee
RESIDUE = 1e-12  # quantities that cancel to within this part of themselves have cancelled


def whole_lots(quantity: float, lot: float) -> float:
    """Rounded towards zero, forgiving a quantity that misses a multiple by rounding error."""
    if lot == 0.0:
        return quantity
    return math.copysign(math.floor(abs(quantity) / lot * (1.0 + 1e-12) + 1e-9) * lot, quantity)


def nearest_lot(quantity: float, lot: float) -> float:
    """Half a lot rounds away from zero, whichever way rounding error has moved it."""
    return whole_lots(quantity + math.copysign(lot / 2, quantity), lot)


def closes(held: float, quantity: float) -> bool:
    """Whether the trade would leave only rounding error of the position."""
    return bool(abs(held + quantity) <= RESIDUE * abs(held))


def trades_in_lots(state: State, in_book: bool) -> bool:
    """A record that a policy scales must not round, or the book would inherit its error many times over."""
    return state.market.has_lots and (in_book or len(state.allocator.policies) == 0)
