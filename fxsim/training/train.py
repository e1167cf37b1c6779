"""`fxsim.train`: a config's learners, trained between the config's start and end."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fxsim.backtesting.backtest import Subscribers, as_config, provenance
from fxsim.config.config import Config
from fxsim.engine.base.atomic import refuse_existing
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import listed
from fxsim.engine.io.bus import Bus
from fxsim.engine.loop.event_logs import new_logs
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.planning.plan import Plan
from fxsim.results.lock import locked
from fxsim.results.writable import check_writable
from fxsim.strategies.learning.models.model import Model
from fxsim.strategies.learning.models.model_file import check_replaceable
from fxsim.training.learners import FitTask
from fxsim.training.setting import Setting, check_learners
from fxsim.training.trainer import Training, fit_in_order, keys_to_train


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
) -> Any:
    """Train a config's learner between the config's start and end, and return a `Model`.

    For several learners it returns the changes that give each its model, as in `{"sleeves.0.model": model, ...}`.

    Args:
        config, changes, progress: As for `run`. `subscribe` takes `Training` events.
        out: A file for the model, or a folder for several. After an interruption, the same call resumes. An earlier
            model needs `overwrite`.
        seeds: How many networks to train into each model, counting from the plugin's `seed`.

    >>> brief = fxsim.Dqn(steps=200, warmup_steps=100, scaler_steps=200)
    >>> model = fxsim.train("book.toml", {"policies": [{"use": brief}]}, out="dqn.safetensors")
    """
    if not isinstance(seeds, int) or not 1 <= seeds <= 1000:
        raise ConfigError(f"seeds is a count from 1 to 1,000, not {seeds!r}.")
    config = as_config(config, changes)
    keys, bus = keys_to_train(config), Bus(new_logs(), [], [], [], 0)
    paths = {} if out is None else model_paths(keys, Path(out).expanduser())
    for path in paths.values():
        _check_target(path, overwrite)
    plan = Plan(config)
    check_learners(plan, keys)
    settings = {key: Setting(plan, key, keys) for key in keys}
    for kind, handler in (subscribe or {}).items():
        bus.subscribe(kind, handler)
    if progress:
        steps = sum(each.agent.learner_settings().steps for each in settings.values())
        bus.subscribe(Training, _counter(progress, seeds * steps))
    tasks = {
        key: [FitTask(*each.period, (each.agent.seed or 0) + k) for k in range(seeds)]
        for key, each in settings.items()
    }
    first = paths.get(keys[0])
    store = first and first.with_name(f".{first.name}.training")
    with locked(store) if store else nullcontext():
        fitted = fit_in_order(
            plan, tasks, store, on_row=lambda row: bus.publish(Training(datetime.now(UTC), row))
        )
        models = {key: _merged(fitted[key], provenance(settings[key].plan)) for key in keys}
        for key, path in paths.items():
            models[key].save(path, overwrite=overwrite)
        if store:
            shutil.rmtree(store, ignore_errors=True)
    return models[keys[0]] if len(keys) == 1 else {f"{key}.model": each for key, each in models.items()}


def model_paths(keys: Sequence[str], out: Path) -> dict[str, Path]:
    """The file of each learner's model."""
    if len(keys) == 1:
        return {keys[0]: out}
    if out.suffix == ".safetensors" or out.is_file():
        raise ConfigError(f"{listed(keys)} each get a model. Name a folder for them, not the file {out}.")
    return {key: out / f"{key}.safetensors" for key in keys}


def _check_target(path: Path, overwrite: bool) -> None:
    check_writable(path)
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Name the model's file, such as {path / 'model.safetensors'}.")
    check_replaceable(path, "model")
    refuse_existing(path, overwrite)


def _counter(progress: Callable[[int, int], object], total: int) -> Callable[[Training], None]:
    done: dict[int, int] = {}

    def count(event: Training) -> None:
        done[event.row.learner] = event.row.step
        progress(sum(done.values()), total)

    return count


def _merged(models: list[Model], origin: dict[str, Any]) -> Model:
    details: dict[str, Any] = models[0].card.details | origin
    details["seeds"] = [each for model in models for each in model.kept]
    details["log"] = [asdict(replace(row, learner=k)) for k, model in enumerate(models) for row in model.log]
    card = models[0].card.model_copy(update={"details": details})
    return Model(card, [model.actors[0] for model in models])
