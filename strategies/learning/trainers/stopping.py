"""Early stopping, for each learner on its own."""

import numpy as np

from fxsim.strategies.learning.models.forward import F32
from fxsim.strategies.learning.models.model_file import Arrays


class EarlyStopping:
    """Keeps each learner's best weights. It stops after `patience` scores in a row that are no better."""

    def __init__(self, learners: int, weights: int, patience: int) -> None:
        self._patience = patience
        self.weights = np.zeros((learners, weights), np.float32)
        self.scores = np.full(learners, -np.inf)
        self.steps = np.zeros(learners, np.int64)  # when the best weights were seen; 0 before any
        self._misses = np.zeros(learners, np.int64)
        self.running = list(range(learners))

    def offer(self, learner: int, score: float, step: int, weights: F32) -> None:
        if score > self.scores[learner]:
            self.weights[learner], self.scores[learner], self.steps[learner] = weights, score, step
            self._misses[learner] = 0
        elif self.steps[learner]:  # scores that are all NaN so far are no reason to stop
            self._misses[learner] += 1
        self._list_running()

    def _list_running(self) -> None:
        self.running = np.flatnonzero(self._misses < self._patience).tolist()

    def save(self) -> Arrays:
        return {"best": self.weights, "scores": self.scores, "steps": self.steps, "misses": self._misses}

    def restore(self, arrays: Arrays) -> None:
        for name, array in self.save().items():
            array[:] = arrays[name]
        self._list_running()
