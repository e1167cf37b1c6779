"""Rolling volatility, Sharpe ratio and drawdowns of whole series.

Each function takes a NumPy array, a list, or a pandas or polars Series or DataFrame, oldest first, and
returns the same kind and shape (an array for a list). Columns are treated one by one. A rolling result
is NaN until its window is full and while the window holds a missing or infinite value.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.engine.kernels.checks import annual_scale, whole_number
from fxsim.engine.kernels.containers import by_column
from fxsim.engine.kernels.formulas import fall
from fxsim.engine.kernels.threads import run_all
from fxsim.engine.kernels.windows import fill_max_drawdowns, fill_moments
from fxsim.engine.native.jit import jit

PIECE = 2**19  # values in one thread's job: about a millisecond, several times the cost of a thread


def rolling_volatility(returns: Any, window: int, periods_per_year: float | None = None) -> Any:
    """The sample standard deviation (ddof 1) of the last `window` returns.

    It is a period's figure unless `periods_per_year` is given.

    >>> fxsim.rolling_volatility([1.0, 2.0, 3.0, 3.0, 3.0], 3).round(3).tolist()
    [nan, nan, 1.0, 0.577, 0.0]
    """
    return _rolling_moments(returns, window, periods_per_year, as_sharpe=False)


def rolling_sharpe(returns: Any, window: int, periods_per_year: float | None = None) -> Any:
    """The mean of the last `window` returns over their sample standard deviation.

    It is a period's figure unless `periods_per_year` is given, and NaN where the deviation is below
    1e-12. Subtract what cash earns first.

    >>> fxsim.rolling_sharpe([1.0, 2.0, 3.0, 3.0, 3.0], 3).round(3).tolist()
    [nan, nan, 2.0, 4.619, nan]
    """
    return _rolling_moments(returns, window, periods_per_year, as_sharpe=True)


def drawdown(equity: Any) -> Any:
    """How far an equity or price curve is below its highest value so far, as a positive fraction.

    A missing or infinite value gives NaN and leaves the peak alone.

    >>> fxsim.drawdown([100, 80, 88, 110]).tolist()
    [0.0, 0.2, 0.12, 0.0]
    """

    def compute(column: F64, name: str) -> F64:
        out = np.empty(len(column))
        if _drawdowns(column, out) <= 0:
            _length_until_ruin(column, name)  # raises unless this is a true ruin
        return out

    return by_column(compute, equity, "equity")


def rolling_max_drawdown(equity: Any, window: int) -> Any:
    """The deepest fall from peak to later trough, both among the last `window` values of a curve.

    It is a positive fraction, and NaN after the curve has reached zero.

    >>> fxsim.rolling_max_drawdown([100, 80, 88, 110, 99], 3).tolist()
    [nan, nan, 0.2, 0.0, 0.1]
    """
    window = whole_number("window", window, least=2)

    def compute(column: F64, name: str) -> F64:
        out, length = np.empty(len(column)), _length_until_ruin(column, name)
        _roll(_max_drawdowns, column[:length], out[:length], window)
        out[length:] = np.nan
        return out

    return by_column(compute, equity, "equity")


def _rolling_moments(returns: Any, window: int, periods_per_year: float | None, as_sharpe: bool) -> Any:
    window = whole_number("window", window, least=2)
    scale = 1.0 if periods_per_year is None else annual_scale(periods_per_year)

    def compute(column: F64, _: str) -> F64:
        out = np.empty(len(column))
        _roll(_moments, column, out, window, scale, as_sharpe)
        return out

    return by_column(compute, returns, "returns")


def _roll(kernel: Callable[..., None], values: F64, out: F64, window: int, *options: object) -> None:
    # Pieces are whole numbers of windows, so the pivots and the rounding are those of a single pass.
    piece = window * max(1, PIECE // window)
    lead = window - 1
    out[:lead] = np.nan
    run_all(
        [
            partial(
                kernel, values[first - lead : first + piece], out[first : first + piece], window, *options
            )
            for first in range(lead, len(values), piece)
        ]
    )


def _length_until_ruin(equity: F64, name: str) -> int:
    """How many values lead up to and include the first at or below zero, or all if there is none.

    A curve that starts there or comes back is refused: it is most likely returns or P&L.
    """
    ruined = equity <= 0
    if not ruined.any() or not (ruined := ruined & np.isfinite(equity)).any():
        return len(equity)
    row = int(ruined.argmax())
    if not (equity[:row] > 0).any() or (equity[row:] > 0).any():
        raise DataError(
            f"{name} is {equity[row]:g} at position {row}, but a drawdown needs a positive equity or price "
            "curve. Compound returns first, as in numpy.cumprod(1 + returns), or add the capital to P&L."
        )
    return row + 1


def _fill_drawdowns(equity: F64, out: F64) -> float:
    """Also returns the lowest value, which saves a pass to check the input."""
    peak, lowest = 0.0, math.inf
    for i in range(len(equity)):
        value = equity[i] if math.isfinite(equity[i]) else math.nan
        peak = value if value > peak else peak
        lowest = value if value < lowest else lowest
        out[i] = fall(peak, value)
    return lowest


_moments = jit(fill_moments, nogil=True)
_max_drawdowns = jit(fill_max_drawdowns, nogil=True)
_drawdowns = jit(_fill_drawdowns, nogil=True)
