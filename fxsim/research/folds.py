"""Cutting a span into training and test windows, in whole days of the book."""

import datetime
from itertools import count, pairwise
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from fxsim.config.validate_table import ValidateSpec, months_and_days
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.errors import TooLittleData
from fxsim.feeds.calendar.book_day import LONGEST_SHUT, BookDay

EPOCH = datetime.date(1970, 1, 1)
SHORTEST_LAST = 0.25  # of a test window; a shorter remainder joins the window before


class Window(NamedTuple):
    """A span of time, by its first and last instants."""

    start: int
    end: int


class Fold(NamedTuple):
    train: Window | None
    test: Window


class Dates:
    """The book's days over a span, worked out at once because each look at a time zone is slow."""

    def __init__(self, book_day: BookDay, span: Window) -> None:
        self._days = book_day.days(min(span) // DAY - LONGEST_SHUT, max(span) // DAY + LONGEST_SHUT)
        self._ends = book_day.ends(self._days)

    def of(self, instant: int) -> datetime.date:
        return EPOCH + datetime.timedelta(int(self._days[self._ends.searchsorted(instant)]))

    def first_instant(self, date: datetime.date) -> int:
        return int(self._ends[self._days.searchsorted((date - EPOCH).days) - 1]) + 1


def make_folds(spec: ValidateSpec, book_day: BookDay, span: Window, fits: bool) -> list[Fold]:
    """Cut the span into folds. Unless something `fits` on training windows, the test windows cover all of it."""
    dates = Dates(book_day, span)
    first, last = dates.of(span.start), dates.of(span.end)
    train, gap, test = (_length(text) for text in (spec.train, spec.gap, spec.test))
    lead = train + gap if fits else relativedelta()

    def instant(date: datetime.date) -> int:
        date = min(date, last + datetime.timedelta(1))
        return min(max(dates.first_instant(date), span.start), span.end + 1)

    def training(k: int) -> Window:
        start = span.start if spec.expanding else instant(first + test * k)
        return Window(start, instant(first + (train + test * k)) - 1)

    folds: list[Fold] = []
    for k, (begins, ends) in enumerate(pairwise(first + (lead + test * n) for n in count())):
        if begins > last or (folds and (last - begins).days + 1 < SHORTEST_LAST * (ends - begins).days):
            break
        window = Window(instant(begins), instant(ends) - 1)
        if window.start <= window.end:  # a short window may fall on a weekend
            folds.append(Fold(training(k) if fits else None, window))
    if not folds or span.start > span.end:
        raise TooLittleData(
            f"The span after warm-up and `start` is {first} to {last}, which leaves nothing to test"
            + (f" after training for {spec.train}. Shorten validate.train, or add data." if fits else ".")
        )
    if len(folds) < spec.min_folds:
        raise TooLittleData(
            f"min_folds asks for {spec.min_folds} test windows, and {first} to {last} has room for "
            f"{len(folds)} of {spec.test}."
        )
    return [*folds[:-1], folds[-1]._replace(test=Window(folds[-1].test.start, span.end))]


def _length(span: str) -> relativedelta:
    months, days = months_and_days(span)
    return relativedelta(months=months, days=days)
