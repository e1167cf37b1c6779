"""Choosing between two values, and telling when one crosses another."""

from fxsim.engine.features.history import lagged
from fxsim.engine.plugins.feature import Feature, operation

Operand = Feature | float | str


def where(condition: Feature, then: Operand, otherwise: Operand) -> Feature:
    """`then` where the condition is not 0, `otherwise` where it is, and NaN where it is NaN.

    >>> side = fxsim.where(fxsim.ema(12) > fxsim.ema(26), 1, -1)
    """
    if not isinstance(condition, Feature):
        raise TypeError(f"The condition must be a feature, not {condition!r}.")
    return operation("where", condition, then, otherwise)


def crossed_above(first: Operand, second: Operand) -> Feature:
    """1 on a bar where `first` is above `second` and on the bar before was not, and otherwise 0.

    >>> golden_cross = fxsim.crossed_above(fxsim.sma(50), fxsim.sma(200))
    >>> fell_below_30 = fxsim.crossed_above(30, fxsim.rsi(14))
    """
    above = operation("greater", first, second)
    return above > lagged(1, of=above)
