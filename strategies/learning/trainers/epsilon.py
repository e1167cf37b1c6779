"""A rate of random actions that follows volatility and how unsettled its regime is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.settings import ExplorationSettings

REGIMES = ("low", "medium", "high")
LOW, MEDIUM, HIGH = range(3)

_COPIED = (
    "cold_volatility",
    "low_volatility",
    "high_volatility",
    "low_multiplier",
    "high_multiplier",
    "min_epsilon",
    "max_epsilon",
    "level_window",
)
_LEARNER = np.dtype(
    [
        *((name, np.float64) for name in (*_COPIED, "base", "entropy_weight")),
        *((name, np.float64) for name in ("volatility", "level", "entropy", "epsilon")),
        ("seen", np.int64),
        ("regime", np.int64),
        ("transitions", np.int64, (3, 3)),
        ("relative", np.bool_),
        ("adapts", np.bool_),
    ],
    align=True,
)


class AdaptiveEpsilon:
    """Each attribute has one value a learner, and follows `update`.

    >>> rate = AdaptiveEpsilon(ExplorationSettings(adapt="volatility", mode="absolute"))
    >>> rate.update(np.array([0.01]))
    >>> round(float(rate.epsilon[0]), 4)
    0.2625
    """

    def __init__(self, settings: ExplorationSettings, learners: int = 1) -> None:
        self._state = state = np.zeros(learners, _LEARNER)
        self._windows = np.zeros((learners, settings.volatility_window))
        for name in _COPIED:
            state[name] = getattr(settings, name)
        state["base"] = settings.epsilon
        state["entropy_weight"] = settings.entropy_weight if settings.adapt == "blend" else 0.0
        state["relative"] = settings.mode == "relative"
        state["adapts"] = settings.adapt != "none"
        state["volatility"] = settings.cold_volatility
        for learner in state:
            _set_epsilon(learner, False)
        self.epsilon: F64 = state["epsilon"]
        self.volatility: F64 = state["volatility"]
        self.regime: I64 = state["regime"]  # an index into REGIMES
        self.entropy: F64 = state["entropy"]  # of the transitions out of the current regime, in [0, 1]

    def update(self, returns: F64) -> None:
        """Take one return a learner. One that is not finite is skipped."""
        _update_all(self._state, self._windows, returns)


def _deviation(windows: F64, row: int) -> float:
    size = windows.shape[1]
    total = squares = 0.0
    for i in range(size):
        total += windows[row, i]
    for i in range(size):
        squares += (windows[row, i] - total / size) ** 2
    return math.sqrt(squares / size)


def _position(learner: Any, warm: bool) -> float:
    """Where volatility stands: 0 at the low threshold and 1 at the high one."""
    volatility, span = learner["volatility"], learner["high_volatility"] - learner["low_volatility"]
    if not learner["relative"]:
        return float((volatility - learner["low_volatility"]) / span)
    # Volatility at its own trailing level is placed where the multiplier is 1.
    ordinary = (1 - learner["low_multiplier"]) / (learner["high_multiplier"] - learner["low_multiplier"])
    ratio = volatility / learner["level"] if warm and learner["level"] > 1e-12 else 1.0
    return float(ordinary + (ratio - 1) * (ordinary + learner["low_volatility"] / span))


def _row_entropy(transitions: I64, regime: int) -> float:
    total = transitions[regime, LOW] + transitions[regime, MEDIUM] + transitions[regime, HIGH]
    entropy = 0.0
    for following in range(3):
        if 0 < transitions[regime, following] < total:
            share = transitions[regime, following] / total
            entropy -= share * math.log(share)
    return entropy / math.log(3)


def _clamp(learner: Any, epsilon: float) -> float:
    return float(min(max(epsilon, learner["min_epsilon"]), learner["max_epsilon"]))


def _set_epsilon(learner: Any, warm: bool, count_transition: bool = False) -> None:
    position = _position(learner, warm)
    regime = LOW if position < 0 else HIGH if position > 1 else MEDIUM
    if count_transition:
        learner["transitions"][learner["regime"], regime] += 1
    learner["regime"] = regime
    learner["entropy"] = _row_entropy(learner["transitions"], regime)

    base, weight, low = learner["base"], learner["entropy_weight"], learner["low_multiplier"]
    multiplier = low + (learner["high_multiplier"] - low) * min(max(position, 0.0), 1.0)
    blend = weight * base * (0.5 + learner["entropy"]) + (1 - weight) * _clamp(learner, base * multiplier)
    learner["epsilon"] = _clamp(learner, blend) if learner["adapts"] else base


def _update(state: NDArray[np.void], windows: F64, returns: F64) -> None:
    if len(returns) != len(state):
        raise ValueError("update() takes one return a learner")
    size = windows.shape[1]
    for j in range(len(state)):
        if not math.isfinite(returns[j]):
            continue
        learner = state[j]
        windows[j, learner["seen"] % size] = returns[j]
        learner["seen"] += 1
        measured = learner["seen"] - size + 1
        if measured > 0:
            learner["volatility"] = _deviation(windows, j)
            # A plain mean at first, then an exponentially weighted one.
            learner["level"] += (learner["volatility"] - learner["level"]) / min(
                measured, learner["level_window"]
            )
            _set_epsilon(learner, True, measured > 1)


# It allocates nothing, and the call is cheaper without reference counts.
_update_all = jit(_update, _nrt=False)
