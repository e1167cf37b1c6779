"""An event-driven backtest and paper-trading engine. Begin with `help(fxsim.backtest)`.

The examples in these docstrings run in a folder made by `fxsim init`, after importing fxsim and numpy as np.
Instants are nanoseconds since 1970 UTC, and `DAY`, `HOUR` and `MINUTE` are in that unit. `Window` is the type of
a parameter that takes a count of bars or a duration such as "60d". `__version__` names the release.
"""

import lazy_loader

import fxsim.engine.base.forks  # noqa: F401 (it must see every fork)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
