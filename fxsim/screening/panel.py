"""Signals and the returns that followed, as arrays with a row for each period and a column for each instrument."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fxsim.backtesting.feature_table import record
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, MONTH, WEEK
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.io.batch import Batch
from fxsim.engine.running.assumptions import NO_TRADES
from fxsim.feeds.calendar.book_day import BookDay
from fxsim.planning.plan import Plan
from fxsim.screening.returns import Prices

COUNTS = "_counts"  # the name under which `in_universe` is recorded


@dataclass(frozen=True)
class Panel:
    time: I64  # of each period's last close, when all its signals are known
    signals: dict[str, F64]  # NaN where an instrument has no bar or does not count
    returns: dict[int, F64]  # by horizon
    symbols: Sequence[str]
    periods_a_bar: float  # above 1 where calendars differ, so that returns overlap for longer
    notes: list[str]


def read_panel(plan: Plan, horizons: Sequence[int]) -> Panel:
    """`plan` is of a config from `watching`, which asks for the signals and for `COUNTS`."""
    bar, batches = _bar_length(plan), list[Batch]()

    def keep(read: Iterable[Batch]) -> Iterator[Batch]:
        for batch in read:
            batches.append(batch)
            yield batch

    recorder, summary = record(plan, keep)
    parts = [part for part in recorder.parts() if len(part.time)]
    steps = np.concatenate([part.time[np.append(part.time[1:] != part.time[:-1], True)] for part in parts])
    steps = steps[steps >= plan.blueprint.start]
    if not len(steps):
        raise DataError("No bar closes at or after `start`.")
    period = _periods(steps, bar, plan.book_day)
    time = steps[np.append(period[1:] != period[:-1], True)]

    shape = len(time), len(recorder.symbols)
    signals = {name: np.full(shape, np.nan) for name in recorder.names if name != COUNTS}
    has_bar = np.zeros(shape, bool)
    for part in parts:
        first = int(part.time.searchsorted(plan.blueprint.start))
        sizes = np.diff(part.time[first:].searchsorted(time, "right"), prepend=0)
        cells = (np.arange(shape[0]) * shape[1]).repeat(sizes) + part.place[first:]
        has_bar.ravel()[cells] = True
        counts = part.columns[COUNTS][first:] > 0
        for name, grid in signals.items():
            values = part.columns[name][first:]
            grid.ravel()[cells] = np.where(counts & np.isfinite(values), values, np.nan)

    prices = Prices(batches, plan.blueprint)
    returns = prices.forward_returns(recorder.symbols, time, horizons)
    notes = [*prices.notes(), *(note for note in summary["assumptions"] if note != NO_TRADES)]
    return Panel(time, signals, returns, recorder.symbols, _periods_a_bar(has_bar), notes)


def _bar_length(plan: Plan) -> int:
    by_length = {each.bar: each.symbol for each in (plan.blueprint.instruments[i] for i in plan.traded)}
    if len(by_length) > 1:
        one, other, *_ = by_length.values()
        raise ConfigError(
            f"A horizon is a count of bars, and those of {one} and {other} differ in length. Screen them apart, "
            "or set `tradable = false` on data that the signal only reads."
        )
    return next(iter(by_length))


def _periods(steps: I64, bar: int, book_day: BookDay) -> I64:
    """A number for each step, shared by those at which different markets close the same day, week or month."""
    if bar < DAY:
        return steps
    days = book_day.days(int(steps[0]) // DAY - 2, int(steps[-1]) // DAY + 4)
    day: I64 = days[book_day.ends(days).searchsorted(steps)]
    if bar == WEEK:
        return (day + 3) // 7  # day 0 was a Thursday
    return day.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) if bar == MONTH else day


def _periods_a_bar(has_bar: np.ndarray) -> float:
    spans = len(has_bar) - has_bar[::-1].argmax(axis=0) - has_bar.argmax(axis=0)
    return float(spans[has_bar.any(axis=0)].sum() / has_bar.sum())
