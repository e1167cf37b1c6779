"""Checks on the numbers that callers pass to the public statistics."""

import math
from numbers import Integral, Real
from typing import Any

from fxsim.engine.base.errors import ConfigError


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ConfigError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, *, above: float = -math.inf, least: float = -math.inf) -> float:
    """`value` as a float, if it is finite, greater than `above` and no less than `least`."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and above < value < math.inf and value >= least):
        bound = f" above {above:g}" if above > least else f" of at least {least:g}" if least > above else ""
        raise ConfigError(f"{name} must be a finite number{bound}, not {value!r}.")
    return float(value)


def annual_scale(periods_per_year: Any) -> float:
    """What turns a volatility or Sharpe ratio a period into one a year."""
    return math.sqrt(number("periods_per_year", periods_per_year, above=0))
