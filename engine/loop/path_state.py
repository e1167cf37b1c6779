"""Working space for following a price through a sleeve's orders. Nothing in it outlasts an instant."""

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.loop.order_table import OrderTable
from fxsim.engine.native.structs import Struct


class Walk(Struct):
    """Where one instrument's price stands among one sleeve's orders."""

    _saved = False
    i: int = 0
    in_bar: bool = False
    price: float = 0.0  # mid
    point: float = 0.0  # the same, but a hair past a limit that it has gone through
    spread: float = 0.0
    scale: float = 0.0  # the size of the price, for telling rounding error
    position: float = 0.0
    traded: float = 0.0
    exits_wait: bool = False
    entries_wait: bool = False
    # The trigger that was last found.
    row: int = 0
    part: int = 0
    next_price: float = 0.0
    next_point: float = 0.0
    close_passes: bool = False
    # The way through a bar.
    first_heading: float = 0.0
    touched_first: bool = False
    touched_second: bool = False
    turns: int = 0


class Paths(Struct):
    """The paths being tried through a bar, and the fills of those that were chosen."""

    _saved = False
    nearest: bool  # take the path to the nearer extreme first, rather than the worst
    saved: OrderTable
    choice: I64  # at each turn of the path being tried
    options: I64
    depth: int = 0
    tried: int = 0
    best: float = 0.0
    worst: float = 0.0
    worst_rule: int = 0
    worst_choice: I64
    worst_depth: int = 0
    first_fingerprint: float = 0.0
    differ: bool = False
    count: int = 0  # of the planned fills in the next four
    row: I64
    part: I64
    price: F64
    at_level: Flags
    turn_price: F64  # by instrument: where it fills next, or NaN
