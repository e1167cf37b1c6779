"""A book and its baseline over the test span, in a form that a worker can run again under other conditions."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from fxsim.parallel.run_cache import Changes, RunCache, Setup
from fxsim.research.stitching import Leg, Stretch, stretches_of

NEARLY_ALL = 0.8  # of the uplift. Other fills change it a little by chance, which must not sink a narrow PASS

Variation = Callable[[Setup], Setup]
Found = Iterator[tuple[str, str]]  # keys to state, each with the reason


class Survives(Protocol):
    def __call__(self, vary: Variation, enough: float | None = None) -> bool:
        """Whether, with both books run so, the three conditions hold and half of the uplift is left.

        The conditions are not asked for if the share `enough` is left.
        """


@dataclass(frozen=True)
class BaselineRun:
    changes: Changes
    book: Changes  # whose batches it runs on, to be marked and charged as the book is
    fields: Mapping[str, Any]  # of the blueprint
    has_lots: bool

    def setup(self, run_cache: RunCache) -> Setup:
        plan, book = run_cache.plan(self.changes), run_cache.plan(self.book)
        # The batches must bring the columns that either reads.
        book.columns = book.columns or plan.columns
        setup = Setup(plan.blueprint, run_cache.data_cache.history(book), plan.summary)
        setup = setup.but(series=book.inputs.slots | book.columns, **self.fields)
        return setup if self.has_lots else without_lots(setup)


def without_lots(setup: Setup) -> Setup:
    return setup.but(instruments=[each._replace(lot=0.0) for each in setup.blueprint.instruments])


@dataclass(frozen=True)
class Contest:
    books: Sequence[Sequence[Leg]]  # one for each seed
    baseline: BaselineRun
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def start(self) -> int:
        return self.books[0][0].close

    def runs(self, run_cache: RunCache) -> list[list[Stretch]]:
        """Each seed's book, and last the baseline. A thread plans them once."""
        token, runs = getattr(run_cache.local, "contest", (None, []))
        if token != self._token:
            runs = [stretches_of(run_cache, legs) for legs in self.books]
            runs.append([Stretch(self.baseline.setup(run_cache).but(start=self.start))])
            run_cache.local.contest = self._token, runs
        return runs


def varied(run: Sequence[Stretch], vary: Variation) -> list[Stretch]:
    return [stretch._replace(setup=vary(stretch.setup)) for stretch in run]
