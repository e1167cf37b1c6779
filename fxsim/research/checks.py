"""What a book that meets the three conditions must also survive."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.backtesting.driving import Progress
from fxsim.config.validate_table import ValidateSpec
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import FxsimError
from fxsim.engine.base.words import count_of, listed
from fxsim.feeds.readers.files import is_data_file
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import Workers
from fxsim.planning.opened_files import opened_files
from fxsim.planning.plan import Plan, plugin_tables
from fxsim.research import judging
from fxsim.research.contest import NEARLY_ALL, Contest, Found, Variation, varied
from fxsim.research.handicaps import ANOTHER, handicaps, without_policies
from fxsim.research.placebos import PlaceboTest, run_placebos
from fxsim.research.resumable import TrialLog
from fxsim.research.stitching import Stitched, Stretch, run_stretches
from fxsim.research.stop_levels import ON_STOPS, with_stops_at_closes
from fxsim.research.unstated import unstated
from fxsim.verdict.comparison import TIE, Comparison, compare

UNTESTED = "UNTESTED"
AS_GOOD_AS_RUINED = 0.9  # the share of its capital that a baseline lost
OTHER_MARKETS = 3  # shown to a book before it must repeat itself; one may set no new high or low
NO_CHECKS: dict[str, Any] = {
    "sharpe_without_policies": None,
    "ten_day_uplift": None,
    "alpha_p_value": None,
    "placebo_p_value": None,
    "placebo_markets": None,
    "unstated": {},
}


@dataclass(frozen=True)
class Checks:
    plan: Plan
    spec: ValidateSpec
    contest: Contest
    calendar: judging.Calendar
    compares_policies: bool  # the book and its baseline are two ways to allocate among the same sleeves

    def applied(
        self,
        summary: Mapping[str, Any],
        days: pa.Table,
        workers: Workers,
        native: bool,
        journal: TrialLog | None,
        progress: Progress | None,
    ) -> tuple[dict[str, Any], dict[str, pa.Table]]:
        """The summary of a PASS as the checks leave it, and any table of placebos."""
        spec, runs = self.spec, self.contest.runs(workers.run_cache)
        found, tables = dict(summary), dict[str, pa.Table]()
        if self.compares_policies:  # beating one that churns shows nothing
            alone = run_stretches(varied(runs[-1], without_policies))
            sharpe = self.calendar.sharpe(self.calendar.fit(alone.returns, alone.cash_returns)) or 0.0
            found["sharpe_without_policies"] = sharpe
            if sharpe >= summary["sharpe"] - TIE:
                return found | {"verdict": "REJECT", "failed": ["sharpe_without_policies"]}, tables
        returns = [days[name].to_numpy() for name in ("book_return", "baseline_return")]
        found["ten_day_uplift"] = self.calendar.ten_day_uplift(*returns)
        if found["ten_day_uplift"] <= least_ten_day_uplift(summary):
            return found | {"verdict": "REJECT", "failed": ["ten_day_uplift"]}, tables
        if alpha := self._alpha(self.calendar, *returns):
            found["alpha_p_value"] = alpha.p_value
            if "p_value" in alpha.failed:
                rejected = {
                    "verdict": "REJECT",
                    "failed": ["alpha_p_value"],
                    "inconclusive": alpha.inconclusive,
                }
                return found | rejected, tables
        native = native and not any(run[0].setup.calls_functions for run in runs)
        failed = []
        if spec.placebos:
            hedged = self.calendar.alpha(*returns) if alpha else None
            test = PlaceboTest(
                summary["uplift"], spec.placebos, spec.seed, spec.tried, spec.max_p_value, hedged
            )
            placebos = test.run(workers, self.contest, self.calendar, native, journal, progress)
            tables["placebos"] = pa.table(
                {"uplift": pa.array([each.uplift for each in placebos], pa.float64())}
            )
            figures, failed = test.figures(placebos), test.failed(placebos)
            found |= {"placebo_p_value": figures.pop("p_value"), "placebo_markets": figures}
        found["assumptions"] = [*self._notes(found.get("placebo_markets")), *summary["assumptions"]]
        if failed:
            left = summary["interval"][1] - max(figures["mean_uplift"] or 0.0, 0.0)
            found |= {
                "verdict": "REJECT",
                "failed": failed,
                "inconclusive": left > spec.min_uplift,
            }
            return found, tables
        survives = partial(self._survives, runs, summary["uplift"])
        keys = unstated(self.plan, runs, survives)
        if not survives(lambda setup: setup, NEARLY_ALL, runner=with_stops_at_closes):
            keys["data"] = ON_STOPS
        if reason := self._why_no_rival(runs, summary, days):
            keys["baseline"] = reason
        keys = dict(self._outside_knowledge(workers.run_cache, runs, days)) | keys
        return found | ({"verdict": UNTESTED, "unstated": keys} if keys else {}), tables

    def _outside_knowledge(
        self, run_cache: RunCache, runs: Sequence[Sequence[Stretch]], days: pa.Table
    ) -> Found:
        """What a plugin's Python can learn other than from its bars: from an earlier run, or from a file."""
        with opened_files(opened := set[Path]()):
            repeats = self._repeats(run_cache, runs, days)
        if not repeats:
            yield (
                "arrays",
                "Run again on the same data, the book or its baseline did something else. What a plugin keeps in a "
                "global, a file or an object on its class shows it the future from an earlier run. Make its state "
                "afresh in `arrays`, and seed any random numbers there.",
            )
        elif tables := sorted(each.name for each in opened if _is_users_data(each)):
            yield (
                "series",
                f"A plugin or function reads {listed(tables)} itself, and nothing holds back its later rows. Give "
                "it as a [[series]]. If it has no times, read it once, when your module is imported.",
            )

    def _repeats(self, run_cache: RunCache, runs: Sequence[Sequence[Stretch]], days: pa.Table) -> bool:
        """Whether both books give the returns that were judged, once this process has run them on other markets.

        Placebos do not catch a memory of the real market. Some, such as a running high, change only on another.
        """
        run_placebos(self.contest, self.calendar, self.spec.seed, run_cache, range(OTHER_MARKETS))
        try:
            *books, baseline = map(run_stretches, runs)
        except FxsimError:
            return False
        return all(
            np.allclose(judging.JudgedBook(again, self.calendar).returns, days[column].to_numpy())
            for again, column in ((books, "book_return"), ([baseline], "baseline_return"))
        )

    def _why_no_rival(
        self, runs: Sequence[Sequence[Stretch]], summary: Mapping[str, Any], days: pa.Table
    ) -> str | None:
        """A baseline that is crippled by accident loses to any drift, and placebos have none to show it."""
        if (loss := -summary["baseline"]["total_return"]) > AS_GOOD_AS_RUINED:
            return (
                f"The baseline lost {loss:.0%}, which is no test. Lower its leverage or costs, or {ANOTHER}"
            )
        if summary["gross_uplift"] < NEARLY_ALL * summary["uplift"]:
            gross = (
                days[f"{name}_gross_return"].to_numpy() - self.calendar.cash for name in ("book", "baseline")
            )
            if {"uplift", "p_value"} & {*self._compare(self.calendar, *gross).failed}:
                return (
                    "Before costs the book would not pass, so it only beats a baseline that pays more. Give the "
                    f"account more `cash` if those are minimum fees, or {ANOTHER}"
                )
        for lift, reason in handicaps(runs, is_default="baseline" not in self.spec.model_fields_set):
            if not self._survives(runs, summary["uplift"], lift, NEARLY_ALL, -1):
                return reason
        if not summary["baseline"]["fills"] and self.spec.baseline != "cash":
            return f"The baseline never trades, so the book has only beaten cash. Correct it, or {ANOTHER}"
        return None

    def _survives(
        self,
        planned: Sequence[Sequence[Stretch]],
        uplift: float,
        vary: Variation,
        enough: float | None = None,
        first: int = 0,
        runner: Callable[[Sequence[Stretch], bool], Stitched] = run_stretches,
    ) -> bool:
        """What is left may meet the conditions by luck, and the uplift would still be mostly a mistake's.

        The runs before the `first` stay as they are. The baseline is the last.
        """
        planned = [*planned[:first], *(varied(run, vary) for run in planned[first:])]
        try:
            *books, baseline = runs = [runner(run, len(planned) > 2) for run in planned]
            calendar = judging.Calendar.of(runs)
        except FxsimError:  # as on a placebo, it counts against the book
            return False
        judged = judging.JudgedBook(books, calendar), judging.JudgedBook([baseline], calendar)
        left = calendar.uplift(judged[0].returns, judged[1].returns)
        if enough and left >= enough * uplift:
            return True
        if left < uplift / 2 or judging.judge(*judged, self.spec).failed:
            return False
        alpha = self._alpha(calendar, *(each.returns for each in judged))
        return not alpha or "p_value" not in alpha.failed

    def _alpha(self, calendar: judging.Calendar, book: F64, baseline: F64) -> Comparison | None:
        """The book against cash, with the part that moves with its baseline hedged. None unless the baseline lost.

        Any noise improves the Sharpe ratio of a loser by diluting it, and placebos have no drift to show that.
        """
        if (calendar.sharpe(baseline) or 0.0) >= 0.0:
            return None
        hedged = calendar.hedged(book, baseline)
        # A hedged return may pass -100%, and only its ratio counts.
        hedged /= max(1.0, 10 * np.abs(hedged).max())
        return self._compare(calendar, hedged, np.zeros(len(hedged)))

    def _compare(self, calendar: judging.Calendar, ours: F64, theirs: F64) -> Comparison:
        spec = self.spec
        return compare(
            ours,
            theirs,
            calendar.periods_per_year,
            spec.resamples,
            spec.seed,
            min_uplift=spec.min_uplift,
            max_p_value=spec.max_p_value,
            tried=spec.tried,
        )

    def _notes(self, figures: Mapping[str, Any] | None) -> Iterator[str]:
        if figures is None:
            yield "No placebo markets were run, so the uplift may be one that the book also gets on noise."
        elif figures["failed"]:
            yield (
                f"On {count_of(figures['failed'], 'placebo market')} a run failed, which counts against the book. "
                f"The first: {figures['first_error']}"
            )
        from_bars = any(each is not self.plan.inputs.series[name] for name, each in self.plan.series.items())
        if from_bars or self.plan.columns or plugin_tables(self.plan.blueprint):
            yield (
                "A finished table, column or series is taken on trust: it cannot be checked for look-ahead, or "
                "worked out again on placebo markets. A function can."
            )


def least_ten_day_uplift(summary: Mapping[str, Any]) -> float:
    """The bar for the uplift, but no more than half of it, so that chance does not sink a narrow PASS."""
    return float(min(summary["bar"]["min_uplift"], summary["uplift"] / 2))


def _is_users_data(file: Path) -> bool:
    return is_data_file(file) and "site-packages" not in file.parts
