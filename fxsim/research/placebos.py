"""Ranking an uplift among those that the same book and baseline get on markets where no edge can exist."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from fxsim.backtesting.driving import Progress
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import FxsimError
from fxsim.engine.running.simulation import History
from fxsim.parallel.run_cache import RunCache, kept_if_short
from fxsim.parallel.workers import Workers
from fxsim.research.contest import Contest, varied
from fxsim.research.judging import Calendar
from fxsim.research.mirror import Mirror, without_carry
from fxsim.research.resumable import TrialLog
from fxsim.research.stitching import Stretch, daily_returns
from fxsim.research.trials import CHUNK_SECONDS
from fxsim.verdict.comparison import TIE

MOST_ROWS_KEPT = 2_000_000  # each worker holds a placebo; a longer one is mirrored again for each run
MOST_BY_PLACEBOS = 0.5  # the share of a PASS's uplift that placebos may gain too


class Placebo(NamedTuple):
    uplift: float | None  # None if a run failed
    error: str | None = None
    alpha: float = 0.0


@dataclass(frozen=True)
class PlaceboTest:
    """Whether `uplift` stands out among `count` placebos. The p-value is charged for `tried` ideas."""

    uplift: float
    count: int
    seed: int
    tried: int
    max_p_value: float
    alpha: float | None  # if the baseline lost to cash, which adds to the real uplift and to no placebo's

    def is_matched_by(self, placebo: Placebo) -> bool:
        """A placebo that fails counts against the book."""
        if placebo.uplift is None or placebo.uplift >= self.uplift - TIE:
            return True
        return self.alpha is not None and placebo.alpha >= self.alpha - TIE

    def failed(self, placebos: Sequence[Placebo]) -> list[str]:
        """Where the placebos gain most of the uplift, what is left may be any small way in which they differ."""
        figures = self.figures(placebos)
        if figures["p_value"] >= self.max_p_value:
            return ["placebo_p_value"]
        return ["placebo_mean"] if figures["mean_uplift"] >= MOST_BY_PLACEBOS * self.uplift > 0.0 else []

    def p_value(self, matched: int, run: int) -> float:
        """The real market counts as one more."""
        return min(1.0, self.tried * (1 + matched) / (1 + run))

    def figures(self, placebos: Sequence[Placebo]) -> dict[str, Any]:
        uplifts = [each.uplift for each in placebos if each.uplift is not None]
        matched = sum(map(self.is_matched_by, placebos))
        return {
            "p_value": self.p_value(matched, len(placebos)),
            "planned": self.count,
            "run": len(placebos),
            "matched": matched,
            "failed": len(placebos) - len(uplifts),
            "first_error": next((each.error for each in placebos if each.error), None),
            "mean_uplift": fmean(uplifts) if uplifts else None,
        }

    def run(
        self,
        workers: Workers,
        contest: Contest,
        calendar: Calendar,
        native: bool,
        journal: TrialLog | None,
        progress: Progress | None,
    ) -> list[Placebo]:
        """The placebos in order, up to the one that makes failure sure. Workers may finish them in any order."""
        done = {number: Placebo(*rest) for number, *rest in (journal.read() if journal else ())}
        work = partial(run_placebos, contest, calendar, self.seed)
        found: list[Placebo] = []
        matched, size = 0, 1

        def is_settled() -> bool:
            nonlocal matched
            while len(found) in done and self.p_value(matched, self.count) < self.max_p_value:
                found.append(done[len(found)])
                matched += self.is_matched_by(found[-1])
            return len(found) == self.count or self.p_value(matched, self.count) >= self.max_p_value

        left = [number for number in reversed(range(self.count)) if number not in done]
        chunks = iter(lambda: [left.pop() for _ in range(min(size, len(left)))], [])
        # The first runs alone, and so here unless on a cluster: it compiles, and Ctrl-C must be heard.
        for tasks in ([next(chunks, [])], chunks):
            if is_settled():
                break
            for numbers, (seconds, placebos) in workers.map(work, tasks, native=native):
                size = max(min(int(CHUNK_SECONDS * len(numbers) / seconds), 4 * size), 1)
                done |= zip(numbers, placebos, strict=True)
                if journal:
                    journal.append((number, *done[number]) for number in numbers)
                if progress:
                    progress(len(done), self.count)
                if is_settled():
                    break
        return found


def run_placebos(
    contest: Contest, calendar: Calendar, seed: int, run_cache: RunCache, numbers: Sequence[int]
) -> tuple[float, list[Placebo]]:
    """The seconds that these placebos took, and their outcomes."""
    began, runs = time.perf_counter(), contest.runs(run_cache)
    calendar = replace(calendar, cash=np.zeros(len(calendar.time)))
    runs = [
        varied(run, lambda setup: replace(setup, blueprint=without_carry(setup.blueprint))) for run in runs
    ]
    instruments = runs[0][0].setup.blueprint.instruments
    mirror = cache(lambda history: Mirror.of(history, instruments, contest.start))

    def on_placebo(number: int) -> Placebo:
        @cache
        def placebo_of(history: History) -> History:
            return kept_if_short(partial(mirror(history).batches, seed, number), MOST_ROWS_KEPT)

        def returns(role: int, run: Sequence[Stretch]) -> F64:
            run = varied(run, lambda setup: setup.on(placebo_of(setup.history)))
            return calendar.fit(*daily_returns(run_cache, run, role))

        try:
            *books, baseline = (returns(role, run) for role, run in enumerate(runs))
        except FxsimError as error:
            return Placebo(None, str(error))
        book = np.mean(books, axis=0)
        return Placebo(calendar.uplift(book, baseline), alpha=calendar.alpha(book, baseline))

    placebos = [on_placebo(number) for number in numbers]
    return time.perf_counter() - began, placebos
