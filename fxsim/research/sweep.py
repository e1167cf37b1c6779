"""Sweeps: one backtest for each combination in a grid."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from fxsim.backtesting.backtest import Given, as_config
from fxsim.backtesting.driving import Progress
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.io.bus import TIME
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.parallel.files import content_hashes, digest
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import Workers
from fxsim.research.grid import Grid
from fxsim.research.resumable import Findings, resumable
from fxsim.research.search import RANKINGS, ranked, search_figures, trial_table
from fxsim.research.stitching import run_whole
from fxsim.research.trials import Outcomes, first_that_builds, run_trials, score, scores_width, suits_threads
from fxsim.results.folder import finite

LISTED = 20  # trials in the summary


class Sweep(Findings):
    """What `sweep` found: `trials` is a frame, best first. `best` has the best one's changes, and `days` its days.

    >>> best = fxsim.sweep("book.toml", {"sleeves.trend.fast": [10, 20]}, workers=1).best
    """

    shown = ("trials", "failed", "best")


@second_ctrl_c_exits()
def sweep(
    config: Given,
    grid: Mapping[str, Any],
    changes: Mapping[str, Any] | None = None,
    *,
    samples: int | None = None,
    seed: int = 0,
    rank: str = "sharpe",
    out: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Backtest every combination of a grid's values, and return a `Sweep`.

    Args:
        config, changes, progress: As for `run`.
        grid: Values by dotted key: lists, ranges, or "start:stop:step", which leaves out the stop.
        samples: Try only this many combinations, picked at random by `seed`.
        rank: The figure that orders the trials, such as "sortino", "cagr" or "max_drawdown".
        out: A folder for the results. The same call again resumes, and `overwrite` starts afresh.
        workers, cluster: How many cores to use (by default all), or the address of a Dask scheduler.

    >>> len(fxsim.sweep("book.toml", {"sleeves.trend.fast": "10:40:10"}, workers=1).trials)
    3
    """
    if rank not in RANKINGS:
        raise ConfigError(f"Trials cannot be ranked by '{rank}'. {suggestion(rank, RANKINGS)}")
    run_cache = RunCache(as_config(config, changes))
    trials = Grid(grid, samples, seed)
    if not trials.axes:
        raise ConfigError("A sweep needs a grid, as in sleeves.trend.fast=5:45:2.")
    if idle := [key for key in trials.axes if key.partition(".")[0] == "validate"]:
        raise ConfigError(
            f"{idle[0]} has no effect on a backtest. To compare validations, use `fxsim study`."
        )
    first, simulation = first_that_builds(run_cache, trials)
    config_hash = digest(run_cache.config.tables())

    def identity() -> dict[str, Any]:
        hashes = content_hashes(run_cache, trials[first], trials.axes)
        return {"grid_hash": trials.digest(), "config_hash": config_hash, **hashes}

    with resumable(out, "sweep", identity, overwrite) as record:
        outcomes = Outcomes(len(trials), scores_width(0))
        journal = record.journal("trials") if record else None
        with Workers(run_cache, workers, cluster, trials.axes) as pool:
            native = suits_threads(simulation, run_cache.plan(trials[first]), trials, pool.size)
            run_trials(pool, trials, score, outcomes, native=native, journal=journal, progress=progress)
        found = _findings(run_cache, trials, outcomes, rank, config_hash)
        if record:
            record.finish(found, finite(run_cache.config.tables()))
    return found


def _findings(run_cache: RunCache, grid: Grid, outcomes: Outcomes, rank: str, config_hash: str) -> Sweep:
    order = ranked(outcomes, rank)
    table, best = trial_table(grid, outcomes, order), run_whole(run_cache.setup(grid[order[0]]))
    summary = {
        **search_figures(outcomes, best.returns - best.cash_returns, best.summary["periods_per_year"]),
        "rank_by": rank,
        "keys": list(grid.axes),
        "best": grid[order[0]],
        "best_summary": best.summary,
        "top": table.slice(0, LISTED).to_pylist(),
        "errors": [
            {"trial": trial, "error": outcomes.errors[trial]} for trial in sorted(outcomes.errors)[:LISTED]
        ],
        "config_hash": config_hash,
    }
    days = {
        "time": pa.array(best.time, TIME),
        "equity": best.summary["initial_cash"] * (1 + best.returns).cumprod(),
        "book_return": best.returns,
        "cash_return": best.cash_returns,
    }
    return Sweep(finite(summary), {"trials": table, "days": pa.table(days)})
