"""What each training window hands to its test window: a grid's best trial, or a learner's models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.backtesting.driving import Progress
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.parallel.run_cache import Changes, RunCache, parameters_among
from fxsim.parallel.workers import Workers
from fxsim.research.folds import Window
from fxsim.research.grid import Grid
from fxsim.research.resumable import TrialLog
from fxsim.research.search import ranked, search_figures, trial_table
from fxsim.research.stitching import run_whole
from fxsim.research.trials import Outcomes, run_trials, score, scores_width
from fxsim.training.learners import FitTask


@dataclass(frozen=True)
class Choices:
    changes: Sequence[Sequence[Changes]]  # for each seed, for each fold
    facts: Sequence[dict[str, Any]]  # of each fold
    search: dict[str, Any] | None = None
    tables: dict[str, pa.Table] = field(default_factory=dict)

    def from_fold(self, first: int) -> "Choices":
        return replace(self, changes=[each[first:] for each in self.changes], facts=self.facts[first:])


def check_grid_keys(grid: Grid) -> None:
    parameters = parameters_among(grid.axes)
    for key in grid.axes:
        found = parameters.get(key)
        if not found or found.kind == "costs" or found.name.partition(".")[0] in ("symbols", "name"):
            raise ConfigError(
                f"A validation cannot choose {key}: only the parameters of sleeves and policies, other than "
                "`symbols` and `name`, can change while a book runs. Use --set, or `fxsim sweep`."
            )


def search_grid(
    workers: Workers,
    grid: Grid,
    windows: Sequence[Window],
    never_warm: Mapping[int, str],
    native: bool,
    journal: TrialLog | None,
    progress: Progress | None,
) -> Choices:
    """Pick each window's best trial. A trial runs once over the whole span, and is scored in each window."""
    # A halt would silence a trial in all later windows. The tested book keeps the limit.
    fields: dict[str, Any] = {"start": windows[0].start, "max_drawdown": math.inf}
    outcomes = Outcomes(len(grid), scores_width(len(windows)))
    for number, error in never_warm.items():
        outcomes.add(number, (), error)
    trial = partial(score, windows=windows, **fields)
    run_trials(workers, grid, trial, outcomes, native=native, journal=journal, progress=progress)
    order, facts = ranked(outcomes, outcomes.figure("sharpe")), list[dict[str, Any]]()
    best_run = run_whole(workers.run_cache.setup(grid[order[0]]).but(**fields))
    excess, summary = best_run.returns - best_run.cash_returns, best_run.summary
    for number, sharpes in enumerate(outcomes.window_sharpes.T * summary["periods_per_year"] ** 0.5, 1):
        if np.isnan(sharpes).all():
            raise DataError(
                f"No trial has a Sharpe ratio in training window {number}: each failed, was ruined or had "
                "under two returns there."
            )
        best = int(np.nanargmax(sharpes))
        facts.append({"trial": best, "train_sharpe": float(sharpes[best]), "chosen": grid[best]})
    search = {
        **search_figures(outcomes, excess, summary["periods_per_year"]),
        "best": grid[order[0]],
        "best_sharpe": summary["sharpe"],
    }
    chosen = [grid[each["trial"]] for each in facts]
    return Choices([chosen], facts, search, {"trials": trial_table(grid, outcomes, order)})


def train_learner(
    workers: Workers,
    windows: Sequence[Window],
    seeds: Sequence[int],
    store: Path | None,
    progress: Progress | None,
) -> Choices:
    """Train a model for each window and seed. They train faster together, so each worker takes one share."""
    tasks = [FitTask(*window, seed) for window in windows for seed in seeds]
    count = min(workers.size, len(tasks))
    shares = [tasks[len(tasks) * k // count : len(tasks) * (k + 1) // count] for k in range(count)]
    models: dict[FitTask, Changes] = {}
    work = partial(_fit, store=None if workers.cluster else store)
    if progress:
        progress(0, len(tasks))
    for share, fitted in workers.map(work, shares, native=False):
        models |= dict(zip(share, fitted, strict=True))
        if progress:
            progress(len(models), len(tasks))
    changes = [[models[FitTask(*window, seed)] for window in windows] for seed in seeds]
    return Choices(changes, [{} for _ in windows])


def _fit(run_cache: RunCache, tasks: list[FitTask], store: Path | None) -> list[dict[str, Any]]:
    from fxsim.training.trainer import fit

    return fit(run_cache.config, tasks, store=store)
