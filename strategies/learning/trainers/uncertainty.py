"""How far an ensemble's members differ, and the bonus that draws a learner to actions they differ on."""

import math

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models.forward import best_action

MAX_DEVIATION, DISAGREEMENT_SCALE, ENTROPY_SCALE = 5.0, 3.0, 2.0

MEASURES = np.dtype(
    [
        ("variance", np.float64),  # the mean over actions of the members' population variance
        ("majority", np.int64),
        ("disagreement", np.float64),  # the share of members not voting with the majority
        ("entropy", np.float64),  # of the votes, in bits
        ("score", np.float64),
    ]
)


class EnsembleUncertainty:
    """Measures each learner's members. Arrays have a row a learner, and follow `update`."""

    def __init__(
        self, learners: int, actions: int, betas: tuple[float, float, float], history: int = 1_000
    ) -> None:
        self.mean = np.zeros((learners, actions))
        self.variances = np.zeros((learners, actions))
        self.votes = np.zeros((learners, actions), np.int64)
        self.bonus = np.zeros((learners, actions))
        self._betas = np.array(betas, np.float64)
        self._history = np.zeros((history, learners), MEASURES)
        self._updates = 0

    def update(self, q: F64) -> None:
        """`q` has the shape (learners, members, actions)."""
        row = self._history[self._updates % len(self._history)]
        _measure_all(q, self._betas, self.mean, self.variances, self.votes, self.bonus, row)
        self._updates += 1

    def recent(self, steps: int | None = None) -> NDArray[np.void]:
        """The latest MEASURES that are still kept, oldest first, with the shape (steps, learners)."""
        kept = min(self._updates, len(self._history))
        first = self._updates - (kept if steps is None else min(steps, kept))
        return self._history[np.arange(first, self._updates) % len(self._history)]


def _summarise(q: F64, mean: F64, variances: F64, votes: I64) -> None:
    members, actions = q.shape
    for a in range(actions):
        # Shifted by one member's value, so that members who agree have a variance of exactly zero.
        shift = squares = 0.0
        for k in range(members):
            shift += (q[k, a] - q[0, a]) / members
        for k in range(members):
            squares += (q[k, a] - q[0, a] - shift) ** 2
        mean[a], variances[a], votes[a] = q[0, a] + shift, squares / members, 0
    for k in range(members):
        votes[best_action(q[k], 0, actions)] += 1


def _entropy_bits(votes: I64, members: int) -> float:
    entropy = 0.0
    for count in votes:
        if 0 < count < members:
            entropy -= count / members * math.log2(count / members)
    return entropy


def _measure(
    q: F64, betas: F64, mean: F64, variances: F64, votes: I64, bonus: F64, measures: NDArray[np.void]
) -> None:
    learners, members, actions = q.shape
    if (learners, actions) != mean.shape:
        raise ValueError("update() takes values of the shape (learners, members, actions)")
    for j in range(learners):
        _summarise(q[j], mean[j], variances[j], votes[j])
        majority = best_action(votes[j], 0, actions)
        dissent, entropy = 1 - votes[j, majority] / members, _entropy_bits(votes[j], members)
        from_votes = betas[1] * DISAGREEMENT_SCALE * dissent
        if entropy > 0:
            from_votes += betas[2] * ENTROPY_SCALE * entropy / math.log2(actions)

        variance = total_deviation = 0.0
        for a in range(actions):
            variance += variances[j, a] / actions
            total_deviation += math.sqrt(variances[j, a])
        # One score added to every action could not change the choice, so each gets its own share.
        for a in range(actions):
            deviation = math.sqrt(variances[j, a])
            share = deviation / total_deviation if total_deviation > 0 else 0.0
            bonus[j, a] = betas[0] * min(deviation, MAX_DEVIATION) + from_votes * share

        row = measures[j]
        row["variance"], row["majority"] = variance, majority
        row["disagreement"], row["entropy"] = dissent, entropy
        row["score"] = betas[0] * min(math.sqrt(variance), MAX_DEVIATION) + from_votes


_measure_all = jit(_measure)
