"""The signal of the configs `momentum-stocks` and `momentum-g10`."""

import fxsim


def momentum(slow="12mo", fast="1mo"):
    return fxsim.returns(slow) - fxsim.returns(fast)
