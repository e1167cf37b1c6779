"""What a book that meets the three conditions must also survive."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.backtesting.driving import Progress
from fxsim.config.validate_table import ValidateSpec
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import FxsimError
from fxsim.engine.base.words import count_of
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import Workers
from fxsim.planning.plan import Plan, plugin_tables
from fxsim.research import judging
from fxsim.research.contest import Contest, Variation, varied
from fxsim.research.placebos import PlaceboTest
from fxsim.research.resumable import TrialLog
from fxsim.research.stitching import run_stretches
from fxsim.research.unstated import unstated
from fxsim.verdict.comparison import TIE, Comparison, compare

UNTESTED = "UNTESTED"
NO_CHECKS: dict[str, Any] = {
    "sharpe_without_policies": None,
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
            alone = run_stretches(varied(runs[-1], lambda setup: setup.but(policies=())))
            sharpe = self.calendar.sharpe(self.calendar.fit(alone.returns, alone.cash_returns)) or 0.0
            found["sharpe_without_policies"] = sharpe
            if sharpe >= summary["sharpe"] - TIE:
                return found | {"verdict": "REJECT", "failed": ["sharpe_without_policies"]}, tables
        returns = (days[name].to_numpy() for name in ("book_return", "baseline_return"))
        if alpha := self._alpha(self.calendar, *returns):
            found["alpha_p_value"] = alpha.p_value
            if "p_value" in alpha.failed:
                rejected = {
                    "verdict": "REJECT",
                    "failed": ["alpha_p_value"],
                    "inconclusive": alpha.inconclusive,
                }
                return found | rejected, tables
        if spec.placebos:
            test = PlaceboTest(summary["uplift"], spec.placebos, spec.seed, spec.tried, spec.max_p_value)
            native = native and not any(run[0].setup.calls_functions for run in runs)
            placebos = test.run(workers, self.contest, self.calendar, native, journal, progress)
            tables["placebos"] = pa.table(
                {"uplift": pa.array([each.uplift for each in placebos], pa.float64())}
            )
            figures = test.figures(placebos)
            found |= {"placebo_p_value": figures.pop("p_value"), "placebo_markets": figures}
        found["assumptions"] = [*self._notes(found.get("placebo_markets")), *summary["assumptions"]]
        if spec.placebos and found["placebo_p_value"] >= spec.max_p_value:
            left = summary["interval"][1] - max(figures["mean_uplift"] or 0.0, 0.0)
            found |= {
                "verdict": "REJECT",
                "failed": ["placebo_p_value"],
                "inconclusive": left > spec.min_uplift,
            }
        elif keys := unstated(self.plan, runs, partial(self._survives, workers.run_cache, summary["uplift"])):
            found |= {"verdict": UNTESTED, "unstated": keys}
        return found, tables

    def _survives(
        self, run_cache: RunCache, uplift: float, vary: Variation, enough: float | None = None
    ) -> bool:
        """What is left may meet the conditions by luck, and the uplift would still be mostly a mistake's."""
        planned = self.contest.runs(run_cache)
        try:
            *books, baseline = runs = [run_stretches(varied(run, vary), len(planned) > 2) for run in planned]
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
        ours, theirs = book - calendar.cash, baseline - calendar.cash
        beta = max(np.cov(ours, theirs)[0, 1] / theirs.var(ddof=1), 0.0)
        hedged = ours - beta * theirs
        hedged /= max(
            1.0, 10 * np.abs(hedged).max()
        )  # a hedged return may pass -100%, and only its ratio counts
        spec = self.spec
        return compare(
            hedged,
            np.zeros(len(hedged)),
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
