"""Walk-forward validation: does a config beat its baseline out of sample, after costs?"""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.backtesting.backtest import Given, as_config
from fxsim.backtesting.driving import Progress
from fxsim.config.config import Config, as_tables
from fxsim.engine.base.durations import LONG_AGO, NEVER, format_instant, to_instant
from fxsim.engine.base.errors import ConfigError, FxsimError, TooLittleData
from fxsim.engine.base.words import listed
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.engine.running.warm_up import warm_instant
from fxsim.engine.setup.assembly import name_of, sleeve_names
from fxsim.parallel.files import content_hashes, digest
from fxsim.parallel.run_cache import DataCache, RunCache
from fxsim.parallel.workers import Workers
from fxsim.planning.plan import Plan
from fxsim.research import judging
from fxsim.research.baseline import baseline_of, without_learners
from fxsim.research.checks import Checks
from fxsim.research.choosing import Choices, check_grid_keys, search_grid, train_learner
from fxsim.research.contest import BaselineRun, Contest
from fxsim.research.folds import Dates, Fold, Window, make_folds
from fxsim.research.grid import Grid
from fxsim.research.judged_result import JudgedResult
from fxsim.research.resumable import ResumableFolder, is_finished, resumable
from fxsim.research.search import value_column
from fxsim.research.stitching import (
    Leg,
    Stitched,
    first_position,
    last_closes,
    run_whole,
    stitch,
    stretches_of,
)
from fxsim.research.trials import first_that_builds, suits_threads, warm_trials, warm_up_only
from fxsim.research.validation import Validation
from fxsim.results.folder import finite
from fxsim.training.learners import learner_keys

_SHARED_WITH_BASELINE = ("periods_per_year", "seven_day", "calendar", "source_count")


@second_ctrl_c_exits()
def validate(
    config: Given,
    changes: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Validation:
    """Judge whether a config beats its baseline out of sample, after costs, and return a `Validation`.

    Args:
        config, changes, out, overwrite, workers, cluster, progress: As for `sweep`.
        settings: Keys of `[validate]`. A `grid` is searched, or a learner trained, on each `train` window ("3y"),
            and then traded in the next `test` window ("6m"). To pass, the Sharpe ratio must exceed that of
            `baseline` ("equal_weight") by `min_uplift` (0.10), within `max_p_value` (0.05) and `drawdown_limit` (0.30).
            The uplift must then stand out among those on `placebos` (199) markets without an edge. `tried` (1) charges
            the p-values for the number of ideas that this one is the best of.

    >>> fxsim.validate("book.toml", test="5y", grid={"sleeves.trend.fast": [10, 20]}, workers=1).verdict
    'REJECT'
    """
    changes = {**(changes or {}), **{f"validate.{key}": value for key, value in settings.items()}}
    return WalkForward(as_config(config, changes)).run(out, overwrite, workers, cluster, progress)


class WalkForward:
    """One validation. Making it only checks the config. `study_arms` is the number of arms in its study."""

    def __init__(
        self, config: Config, data_cache: DataCache | None = None, study_arms: int | None = None
    ) -> None:
        self._study_arms = study_arms
        self.config = config
        self.spec = judging.with_enough_draws(config.validate, study_arms or 1)
        self.run_cache = RunCache(config, data_cache)
        self.grid = Grid(self.spec.grid, self.spec.samples, self.spec.seed)
        check_grid_keys(self.grid)
        if self.spec.samples and not self.grid.axes:
            raise ConfigError("`samples` picks from a grid, and there is none. Add --grid, or leave it out.")
        self.learners = learner_keys(config)
        if self.learners and self.grid.axes:
            raise ConfigError(
                f"{self.learners[0]} learns on each training window, so a grid cannot be searched there too. "
                "Make each setting an arm of a study."
            )
        self.seeds = list(range(self.spec.seed, self.spec.seed + self.spec.seeds)) if self.learners else []
        self.stand_in = without_learners(self.run_cache, self.learners)  # changes that make the book runnable
        self._sample = None
        if self.learners:
            from fxsim.training.setting import check_learners

            check_learners(self.run_cache.plan({}), self.learners)
        else:
            trial, self._sample = first_that_builds(self.run_cache, self.grid)
            self.stand_in = self.grid[trial]
        self.notes: list[str] = []
        self._never_warm: dict[int, str] = {}
        self._end_trials_together()
        self._set_up()
        if self.spec.baseline != "equal_weight":  # which is made of the book's own sleeves
            with prefixed_errors("validate.baseline", ConfigError):
                self.baseline_setup.simulation()

    def _end_trials_together(self) -> None:
        """A run ends with the data of a sleeve that has an allocation, so a sleeve that any trial funds counts."""
        axes = self.grid.axes.items()
        keys = [key for key, values in axes if key.endswith(".allocation") and 0 in values and any(values)]
        if not keys:
            return
        plan = self.run_cache.plan({**self.stand_in, **dict.fromkeys(keys)})
        end, sleeve = plan.end()
        if sleeve:
            self._end_on(_date_of(plan, end), f"'{sleeve}'")

    def _end_on(self, last: datetime.date, whose: str) -> None:
        self.notes.append(f"Testing ends on {last}, where {whose} has no data left.")
        self.run_cache = RunCache(self.config.with_values({"run.end": last}), self.run_cache.data_cache)

    def _set_up(self) -> None:
        """Set up the baseline on the book's own batches, to be marked and charged as the book is."""
        self.plan = self.run_cache.plan(self.stand_in)
        blueprint = self.plan.blueprint
        self.baseline = baseline_of(self.run_cache, self.learners, self.grid, blueprint)
        changes = {**self.baseline.changes, "account.currency": blueprint.currency}
        fields = {
            **{name: getattr(blueprint, name) for name in _SHARED_WITH_BASELINE},
            "selects": (self.run_cache.plan({}).blueprint if self.learners else blueprint).charges_by_rule,
            # Halted at its worst and left in cash, a baseline would lose to almost anything.
            "max_drawdown": math.inf,
            "max_exposure": math.inf,
        }
        self._baseline_run = BaselineRun(changes, self.stand_in, fields, self.baseline.has_lots)
        with prefixed_errors("validate.baseline", ConfigError):
            plan = self.run_cache.plan(changes)
        self.baseline_setup = self._baseline_run.setup(self.run_cache)
        unended = [self.plan, plan]
        if self.run_cache.config.run.end is not None:
            unended = [self.run_cache.plan({**each, "run.end": None}) for each in (self.stand_in, changes)]
        ours, theirs = (each.end()[0] for each in unended)
        if theirs < ours:
            last = _date_of(plan, theirs)
            if last < _date_of(self.plan, last_closes(self.baseline_setup, [NEVER])[0]):
                self._end_on(last, "the baseline")
                self._set_up()

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "grid_hash": self.grid.digest(),
            "config_hash": digest(self._tables),
            **content_hashes(self.run_cache, self.stand_in, self.grid.axes, self.baseline_setup.blueprint),
        }

    @cached_property
    def _tables(self) -> dict[str, Any]:
        """The config with its grid written out, and all of `[validate]`, so that the bar is on record."""
        tables = self.config.tables()
        return tables | {"validate": as_tables(dict(self.spec)) | {"grid": self.grid.axes}}

    def run(
        self,
        out: str | Path | None,
        overwrite: bool,
        count: int | None,
        cluster: str | None,
        progress: Progress | None,
    ) -> Validation:
        if out is not None and not overwrite and is_finished(out, "validation", self.identity):
            return Validation.load(out)
        with resumable(out, "validation", lambda: self.identity, overwrite) as record:
            if record and record.complete:
                return Validation.load(record.folder)
            validation = self._walk(Workers(self.run_cache, count, cluster, self.grid.axes), record, progress)
            if record:
                record.finish(validation, finite(self._tables))
        return validation

    def _walk(
        self, workers: Workers, record: ResumableFolder | None, progress: Progress | None
    ) -> Validation:
        with workers:
            span = Window(self._first_instant(workers, record), last_closes(self.baseline_setup, [NEVER])[0])
            folds, choices, contest = self._fit(workers, span, record, progress)
            if len(contest.books) == 1:
                runs = [stitch(self.run_cache, contest.books[0])]
            else:
                done = dict(workers.map(partial(_stitch, contest), range(len(contest.books)), native=False))
                runs = [done[k] for k in range(len(done))]
            baseline = run_whole(self.baseline_setup.but(start=contest.start))
            summary, tables, calendar = self._findings(folds, contest.start, choices, runs, baseline)
            if summary["verdict"] == "PASS":
                compares_policies = self.baseline.is_policy and bool(self.config.policies)
                checks = Checks(self.plan, self.spec, contest, calendar, compares_policies)
                native = self._native(workers) and not self.baseline_setup.simulation().needs_python
                journal = record.journal("placebos") if record else None
                summary, placebos = checks.applied(
                    summary, tables["days"], workers, native, journal, progress
                )
                tables |= placebos
        validation = Validation(finite(summary), tables)
        validation._book = JudgedResult(self.run_cache, contest.books[0], runs[0].summary, self._book_notes())
        return validation

    def _book_notes(self) -> list[str]:
        notes = []
        if self.learners or self.grid.axes:
            notes.append("Each test window traded its own choice. The config shown has the last window's.")
        if len(self.seeds) > 1:
            notes.append(
                f"This is the book of seed {self.seeds[0]}. The verdict is on the mean of all {len(self.seeds)}."
            )
        return notes

    def _fit(
        self, workers: Workers, span: Window, record: ResumableFolder | None, progress: Progress | None
    ) -> tuple[list[Fold], Choices, Contest]:
        """Make each window's choice. Testing starts at the book's first position: waiting is no skill."""
        is_fitted = bool(self.learners or self.grid.axes)
        folds = make_folds(self.spec, self.plan.book_day, span, is_fitted)
        closes = self._closes(folds, span)
        if is_fitted and not (run := run_whole(self.baseline_setup.but(start=closes[0]))).summary["ruined"]:
            judging.Calendar.of([run])  # too few days are refused before any training
        choices = self._choose(workers, folds, record, progress)
        contest = self._contest(closes, choices)
        start = NEVER
        for legs in contest.books:
            if (start := min(start, first_position(stretches_of(self.run_cache, legs)))) <= contest.start:
                break
        if not contest.start < start < NEVER:
            return folds, choices, contest
        span = span._replace(start=start)
        if is_fitted:
            idle = sum(fold.test.end <= start for fold in folds[:-1])
            folds, choices = folds[idle:], choices.from_fold(idle)
            folds[0] = folds[0]._replace(test=Window(max(start, folds[0].test.start), folds[0].test.end))
        else:
            folds = make_folds(self.spec, self.plan.book_day, span, is_fitted)
            choices = self._choose(workers, folds, record, progress)
        return folds, choices, self._contest(self._closes(folds, span), choices)

    def _closes(self, folds: Sequence[Fold], span: Window) -> list[int]:
        """The close at which each window's choice takes over."""
        closes = last_closes(self.baseline_setup, [max(fold.test.start - 1, span.start) for fold in folds])
        return [max(close, span.start) for close in closes]

    def _contest(self, closes: Sequence[int], choices: Choices) -> Contest:
        return Contest([list(map(Leg, closes, each)) for each in choices.changes], self._baseline_run)

    def _native(self, workers: Workers) -> bool:
        return self._sample is not None and suits_threads(self._sample, self.plan, self.grid, workers.size)

    def _first_instant(self, workers: Workers, record: ResumableFolder | None) -> int:
        """When the sleeves of every trial and of the baseline are warm, and no model has seen the data."""
        setups = [warm_up_only(self.baseline_setup)]
        instants = [self.plan.blueprint.start, self._trained_until() + 1]
        if self.grid.axes:
            journal = record.journal("warm") if record else None
            warm, found = warm_trials(workers, self.grid, self._native(workers), journal)
            instants.append(warm)
            self._never_warm = found.errors
        else:
            setups.append(warm_up_only(self.run_cache.setup(self.stand_in)))
        return max(*instants, *(warm_instant(each.simulation(), each.history) for each in setups))

    def _trained_until(self) -> int:
        """The end of the latest training period among the models that the config and its baseline bring."""
        blueprints = [self.plan.blueprint, self.baseline_setup.blueprint]
        if self.learners or self.grid.axes:
            blueprints += [self.run_cache.plan(each).blueprint for each in self._with_each_model()]
        plugins: list[Any] = [plugin for each in blueprints for plugin in (*each.sleeves, *each.policies)]
        ends = [_train_end(each.model) for each in plugins if hasattr(each, "_algorithm") and each.model]
        if ends and max(ends) >= max(self.plan.inputs.last_times.values()):
            raise TooLittleData(
                f"A model was trained until {format_instant(max(ends))}, which leaves nothing to test. Add later "
                "data, or leave out `model`, so that one is trained before each window."
            )
        if ends:
            self.notes.append(f"A model was trained until {format_instant(max(ends))}; testing starts later.")
        return max(ends, default=LONG_AGO)

    def _with_each_model(self) -> list[Mapping[str, Any]]:
        axes = {key: values for key, values in self.grid.axes.items() if key.endswith(".model")}
        first = {} if self.learners else self.stand_in
        return [first, *({**first, key: value} for key, values in axes.items() for value in values)]

    def _choose(
        self,
        workers: Workers,
        folds: Sequence[Fold],
        record: ResumableFolder | None,
        progress: Progress | None,
    ) -> Choices:
        windows = [fold.train for fold in folds if fold.train]
        if self.learners:
            store = record.work / "models" if record else None
            return train_learner(workers, windows, self.seeds, store, progress)
        if self.grid.axes:
            journal = record.journal("trials") if record else None
            return search_grid(
                workers, self.grid, windows, self._never_warm, self._native(workers), journal, progress
            )
        return Choices([[{} for _ in folds]], [{} for _ in folds])

    def _findings(
        self,
        folds: Sequence[Fold],
        opening: int,
        choices: Choices,
        runs: Sequence[Stitched],
        baseline_run: Stitched,
    ) -> tuple[dict[str, Any], dict[str, pa.Table], judging.Calendar]:
        calendar = judging.Calendar.of([*runs, baseline_run])
        book, baseline = judging.JudgedBook(runs, calendar), judging.JudgedBook([baseline_run], calendar)
        comparison = judging.judge(book, baseline, self.spec)
        ours, theirs = book.figures(), baseline.figures()
        rows = judging.fold_rows(folds, opening, self.plan.book_day, book, baseline)
        rows = [row | facts for row, facts in zip(rows, choices.facts, strict=True)]
        if np.array_equal(book.returns, baseline.returns):
            self.notes.append(self._why_no_difference())
        elif self._tests_only_allocations():
            self.notes.append(
                "The baseline has the same sleeves, so only their allocations are tested. To judge the sleeves, set "
                'validate.baseline to "cash", "buy_hold" or { without = "name" }.'
            )
        summary = {
            **comparison.to_dict(),
            "start": baseline_run.summary["start"],
            "end": max(run.summary["end"] for run in (*runs, baseline_run)),
            "currency": baseline_run.summary["currency"],
            "initial_cash": baseline_run.summary["initial_cash"],
            "fitted": "learner" if self.learners else "grid" if self.grid.axes else None,
            "windows": self.spec.model_dump(include={"train", "test", "gap", "expanding"}),
            "gross_uplift": calendar.uplift(book.gross_returns, baseline.gross_returns),
            "median_uplift": judging.median_uplift(rows),
            "break_even_bps": judging.break_even_bps(ours, theirs),
            "tried": self.spec.tried,
            "book": {"description": self._description(), **ours},
            "baseline": {"description": self.baseline.description, **theirs},
            "seeds": judging.seed_figures(self.seeds, book, baseline) if self.seeds else None,
            "search": choices.search,
            "study_arms": self._study_arms,
            "folds": rows,
            "config_hash": digest(self._tables),
            "assumptions": self._assumptions(runs, baseline_run),
        }
        tables = {
            "days": judging.day_table(book, baseline, self.seeds),
            "folds": self._fold_table(rows),
            "draws": pa.table({"uplift": comparison.draws}),
        }
        return summary, tables | choices.tables, calendar

    def _description(self) -> str:
        blueprint = self.run_cache.plan({}).blueprint if self.learners else self.plan.blueprint
        sleeves, policies = listed(sleeve_names(blueprint.sleeves)), list(map(name_of, blueprint.policies))
        return f"{sleeves} under {listed(policies, ' then ')}" if policies else sleeves

    def _tests_only_allocations(self) -> bool:
        is_fixed = not (self.learners or self.grid.axes or self.config.policies)
        has_sleeves = len(self.baseline_setup.blueprint.sleeves) > 1
        return is_fixed and has_sleeves and self.spec.baseline == "equal_weight"

    def _why_no_difference(self) -> str:
        ours = self.run_cache.plan({}).blueprint if self.learners else self.plan.blueprint
        if not ours.policies or repr(list(ours.policies)) == repr(
            list(self.baseline_setup.blueprint.policies)
        ):
            return "The book and its baseline are the same. Set validate.baseline to another."
        return (
            "The book has its baseline's returns on every day, so the policies made no difference. "
            "By default a volatility target only scales down, and does nothing while the book is calmer than that."
        )

    def _fold_table(self, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
        columns = {key: pa.array([row[key] for row in rows]) for key in rows[0] if key != "chosen"}
        return pa.table(
            columns | {key: value_column([row["chosen"][key] for row in rows]) for key in self.grid.axes}
        )

    def _assumptions(self, runs: Sequence[Stitched], baseline: Stitched) -> list[str]:
        ours = [note for run in runs for note in run.summary["assumptions"]]
        theirs = [f"Baseline: {note}" for note in baseline.summary["assumptions"] if note not in ours]
        return list(dict.fromkeys([*self.notes, *ours, *theirs]))


@contextmanager
def prefixed_errors(prefix: str, kind: type[FxsimError] = FxsimError) -> Iterator[None]:
    """Put `prefix` before the message of any error of this kind."""
    try:
        yield
    except kind as error:
        raise type(error)(f"{prefix}: {error}") from error


def _date_of(plan: Plan, instant: int) -> datetime.date:
    return Dates(plan.book_day, Window(instant, instant)).of(instant)


def _train_end(model: Any) -> int:
    from fxsim.strategies.learning.models.model import Model

    return to_instant((model if isinstance(model, Model) else Model.load(model)).card.train_end)


def _stitch(contest: Contest, run_cache: RunCache, seed: int) -> Stitched:
    return stitch(run_cache, contest.books[seed], with_steps=True)
