"""Sweeps: one backtest for each combination in a grid."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from fxsim.backtesting.backtest import Given, as_config
from fxsim.backtesting.driving import Progress
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.bus import TIME
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.parallel.files import content_hashes, digest
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import Workers
from fxsim.research.grid import Grid
from fxsim.research.ranking import Rank, Ranking, Where
from fxsim.research.resumable import Findings, resumable
from fxsim.research.search import ranked, search_figures, trial_table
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
    rank: Rank = "sharpe",
    where: Where = None,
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
        rank: The summary's figure that orders the trials, such as "calmar" or "trades.profit_factor", or a
            function of the summary whose highest value is best. "-beta" puts the lowest first.
        where: What the best must meet: text such as "trades.count >= 30", a function of the summary, or a list.
        out: A folder for the results. The same call again resumes, and `overwrite` starts afresh.
        workers, cluster: How many cores to use (by default all), or the address of a Dask scheduler.

    >>> len(fxsim.sweep("book.toml", {"sleeves.trend.fast": "10:40:10"}, workers=1).trials)
    3
    """
    run_cache = RunCache(as_config(config, changes))
    trials = Grid(grid, samples, seed)
    if not trials.axes:
        raise ConfigError("A sweep needs a grid, as in sleeves.trend.fast=5:45:2.")
    if idle := [key for key in trials.axes if key.partition(".")[0] == "validate"]:
        raise ConfigError(
            f"{idle[0]} has no effect on a backtest. To compare validations, use `fxsim study`."
        )
    ranking = Ranking(rank, where, len(trials))
    first, simulation = first_that_builds(run_cache, trials)
    if ranking.more_figures:
        ranking.check_names(simulation.summary())
    config_hash = digest(run_cache.config.tables())

    def identity() -> dict[str, Any]:
        hashes = content_hashes(run_cache, trials[first], trials.axes)
        return {"grid_hash": trials.digest(), "config_hash": config_hash, **hashes}

    with resumable(out, "sweep", identity, overwrite) as record:
        outcomes = Outcomes(len(trials), scores_width(0), ranking.read if ranking.reads_summaries else None)
        trial = partial(score, with_summary=ranking.reads_summaries)
        journal = record.journal("trials") if record else None
        with Workers(run_cache, workers, cluster, trials.axes) as pool:
            native = suits_threads(simulation, run_cache.plan(trials[first]), trials, pool.size)
            run_trials(pool, trials, trial, outcomes, native=native, journal=journal, progress=progress)
        found = _findings(run_cache, trials, outcomes, ranking, config_hash)
        if record:
            record.finish(found, finite(run_cache.config.tables()))
    return found


def _findings(
    run_cache: RunCache, grid: Grid, outcomes: Outcomes, ranking: Ranking, config_hash: str
) -> Sweep:
    figure, eligible = ranking.figure(outcomes, ranking.by), ranking.eligible(outcomes)
    order = ranked(outcomes, -figure if ranking.lowest_first else figure, eligible)
    table = trial_table(grid, outcomes, order, ranking.more_figures)
    if ranking.where:
        table = table.append_column("eligible", pa.array(eligible[order]))
    best = run_whole(run_cache.setup(grid[order[0]]))
    summary = {
        **search_figures(outcomes, best.returns - best.cash_returns, best.summary["periods_per_year"]),
        "rank_by": ranking.by,
        "lowest_first": ranking.lowest_first,
        "where": ranking.where,
        "eligible": int(eligible.sum()),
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
