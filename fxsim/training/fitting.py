"""Training a config's learner on windows of the data."""

from pathlib import Path
from typing import Any

from fxsim.config.config import Config
from fxsim.training.learners import FitTask


def fit(config: Config, tasks: list[FitTask], *, store: Path | None = None) -> list[dict[str, Any]]:
    """For each task, the changes to the config that give its learner the trained model.

    Nothing after a task's end reaches its model. `store` is a folder that keeps finished and unfinished
    models, so that the same call after an interruption goes on from them.
    """
    from fxsim.training.trainer import Trainer

    trainer = Trainer(config, until=max((task.end for task in tasks), default=None))
    models = trainer.fit(tasks, store)
    return [
        {f"{trainer.key}.model": model, f"{trainer.key}.seed": task.seed}
        for task, model in zip(tasks, models, strict=True)
    ]
