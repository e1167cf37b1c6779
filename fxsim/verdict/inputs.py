"""Checks that two series of returns can be compared period by period."""

from numbers import Real
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError
from fxsim.engine.kernels.containers import as_floats, is_a
from fxsim.engine.kernels.formulas import FLAT_DEVIATION

FEWEST_PERIODS = 30
IMPLAUSIBLE_RETURN = 0.5  # a series whose every value is above this holds prices or growth factors
IMPLAUSIBLE_INTEREST = 2.0  # a year; above it, an annual rate was most likely given for a period's


def aligned(returns: Any, baseline_returns: Any, cash_returns: Any) -> tuple[F64, F64, F64]:
    """The three as finite arrays of one length, from the first period in which all have a value."""
    given = {"returns": returns, "baseline_returns": baseline_returns, "cash_returns": cash_returns}
    _check_indexes({name: series.index for name, series in given.items() if is_a(series, "pandas", "Series")})
    count = as_floats(returns, "returns").size
    if cash_returns is None or isinstance(cash_returns, Real):
        given["cash_returns"] = np.full(count, cash_returns or 0.0)
    arrays = {name: _one_series(values, name, count) for name, values in given.items()}

    # Differencing prices leaves NaN in the first period, and warm-up in more.
    complete = np.flatnonzero(~np.isnan(list(arrays.values())).any(axis=0))
    first = complete[0] if len(complete) else count
    if count - first < FEWEST_PERIODS:
        raise DataError(
            f"A verdict needs at least {FEWEST_PERIODS} returns, and there are {count - first}. "
            "Test over a longer span."
        )
    for name, array in arrays.items():
        _check_values(array, name, first)
    ours, theirs, cash = (array[first:] for array in arrays.values())
    return ours, theirs, cash


def check_cash(cash: F64, periods_per_year: float) -> None:
    if abs(cash.mean()) * periods_per_year > IMPLAUSIBLE_INTEREST:
        raise DataError(
            f"cash_returns averages {cash.mean():.3g} a period, or {cash.mean() * periods_per_year:.0%} a "
            f"year. If it is an annual rate, divide it by {periods_per_year:g}."
        )


def in_excess(returns: F64, cash: F64, name: str) -> F64:
    excess = returns - cash
    if excess.std(ddof=1) < FLAT_DEVIATION <= abs(excess.mean()):
        raise DataError(
            f"{name} differ from cash by a constant {excess.mean():.6g} a period, so they have no Sharpe "
            "ratio. If that is interest, pass it as cash_returns."
        )
    return excess


def _check_indexes(indexes: dict[str, Any]) -> None:
    first_name = next(iter(indexes), "")
    for name, index in indexes.items():
        if not index.equals(indexes[first_name]):
            raise DataError(
                f"{first_name} and {name} have different indexes, so their periods cannot be paired. "
                "Compute both on the same dates, in the same order."
            )
        is_dated = index.inferred_type in ("date", "datetime", "datetime64", "period")
        if is_dated and not (index.is_monotonic_increasing and index.is_unique):
            raise DataError(f"{name} must run oldest first with each date once. Sort it and drop repeats.")


def _one_series(values: Any, name: str, count: int) -> F64:
    array = as_floats(values, name)
    if array.ndim != 1:
        raise DataError(f"{name} must be one series, but has the shape {array.shape}. Pass a single column.")
    if len(array) != count:
        raise DataError(f"returns has {count} values and {name} has {len(array)}. Pass the same periods.")
    return array


def _check_values(returns: F64, name: str, first: int) -> None:
    used = returns[first:]
    if len(bad := np.flatnonzero(~np.isfinite(used))):
        raise DataError(
            f"{name} is {used[bad[0]]} at position {first + bad[0]}. "
            "Give 0 for a period without a change, or drop it from every series."
        )
    if used.min() > IMPLAUSIBLE_RETURN:
        raise DataError(
            f"{name} is never below {used.min():g}, so it looks like prices or equity. "
            "Pass each period's change, with 0.01 for 1%."
        )
    if len(ruin := np.flatnonzero(used < -1)) and used[ruin[0] + 1 :].any():
        raise DataError(
            f"{name} is {used[ruin[0]]:g} at position {first + ruin[0]}, a loss of more than everything, "
            "and yet goes on. Pass fractions, with 0.01 for 1%."
        )
