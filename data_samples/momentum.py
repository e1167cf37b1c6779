"""The signal of the example `long-short`."""

import fxsim


def momentum(slow: str = "12mo", fast: str = "1mo") -> fxsim.Feature:
    """The past year's return without its last month, for each unit of volatility."""
    return (fxsim.returns(slow) - fxsim.returns(fast)) / fxsim.volatility(slow)
