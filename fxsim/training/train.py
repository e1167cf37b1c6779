"""`fxsim.train`: a config's learner, trained between the config's start and end."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fxsim.backtesting.backtest import Subscribers, as_config, provenance
from fxsim.config.config import Config
from fxsim.engine.base.atomic import refuse_existing
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.results.lock import locked
from fxsim.results.writable import check_writable
from fxsim.strategies.learning.models.model import Model
from fxsim.strategies.learning.models.model_file import check_replaceable
from fxsim.training.learners import FitTask
from fxsim.training.trainer import Trainer, Training


@second_ctrl_c_exits()
def train(
    config: str | Path | Config,
    changes: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    seeds: int = 1,
    subscribe: Subscribers | None = None,
    progress: Callable[[int, int | None], object] | None = None,
) -> Model:
    """Train a config's learned plugin between the config's start and end, and return a `Model`.

    Args:
        config, changes, progress: As for `run`. `subscribe` takes `Training` events.
        out: A file for the model. After an interruption, the same call resumes. An earlier model needs `overwrite`.
        seeds: How many learners to train into the model, counting from the plugin's `seed`.

    >>> brief = fxsim.Dqn(steps=200, warmup_steps=100, scaler_steps=200)
    >>> model = fxsim.train("book.toml", {"policies": [{"use": brief}]}, out="dqn.safetensors")
    """
    if not isinstance(seeds, int) or not 1 <= seeds <= 1000:
        raise ConfigError(f"seeds is a count from 1 to 1,000, not {seeds!r}.")
    path = None if out is None else Path(out).expanduser()
    if path:
        _check_target(path, overwrite)
    trainer = Trainer(as_config(config, changes))
    for kind, handler in (subscribe or {}).items():
        trainer.bus.subscribe(kind, handler)
    if progress:
        trainer.bus.subscribe(Training, _counter(progress, seeds, trainer.settings.steps))
    first = trainer.setting.agent.seed or 0
    tasks = [FitTask(*trainer.setting.period, seed) for seed in range(first, first + seeds)]
    if path is None:
        return _merged(trainer.fit(tasks, None), provenance(trainer.setting.plan))
    store = path.with_name(f".{path.name}.training")
    with locked(store):
        model = _merged(trainer.fit(tasks, store), provenance(trainer.setting.plan))
        model.save(path, overwrite=overwrite)
        shutil.rmtree(store, ignore_errors=True)
    return model


def _check_target(path: Path, overwrite: bool) -> None:
    check_writable(path)
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name the model's file, such as {path / 'model.safetensors'}.")
    check_replaceable(path, "model")
    refuse_existing(path, overwrite)


def _counter(progress: Callable[[int, int], object], seeds: int, steps: int) -> Callable[[Training], None]:
    done = [0] * seeds

    def count(event: Training) -> None:
        done[event.row.learner] = event.row.step
        progress(sum(done), seeds * steps)

    return count


def _merged(models: list[Model], origin: dict[str, Any]) -> Model:
    details: dict[str, Any] = models[0].card.details | origin
    details["seeds"] = [each for model in models for each in model.kept]
    details["log"] = [asdict(replace(row, learner=k)) for k, model in enumerate(models) for row in model.log]
    card = models[0].card.model_copy(update={"details": details})
    return Model(card, [model.actors[0] for model in models])
