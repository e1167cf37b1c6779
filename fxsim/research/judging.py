"""From stitched books to the verdict and its evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fxsim.config.validate_table import BAR_KEYS, ValidateSpec
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import ConfigError, TooLittleData
from fxsim.engine.io.bus import TIME
from fxsim.feeds.calendar.book_day import BookDay
from fxsim.research.folds import Dates, Fold, Window
from fxsim.research.stitching import Stitched
from fxsim.verdict.comparison import MOST_RESAMPLES, Comparison, annual_sharpe, compare, compounded_drawdown
from fxsim.verdict.inputs import FEWEST_PERIODS

TEN_DAYS = 10  # over so many, a lag of one day hides only a tenth of the variance that it hides in one


@dataclass(frozen=True)
class Calendar:
    """The days under test."""

    time: I64
    cash: F64
    periods_per_year: float

    @classmethod
    def of(cls, runs: Sequence[Stitched]) -> Self:
        longest = max(runs, key=lambda run: (not run.summary["ruined"], len(run.time)))
        if len(longest.time) < FEWEST_PERIODS:
            cause = " before the book and its baseline were ruined" if longest.summary["ruined"] else ""
            raise TooLittleData(
                f"A verdict needs at least {FEWEST_PERIODS} returns, and the test windows have "
                f"{len(longest.time)}{cause}. Add data, or shorten the training window or the warm-up."
            )
        for run in runs:  # the last mark of a ruined book is at its ruin
            marks = run.time[:-1] if run.summary["ruined"] else run.time
            assert np.array_equal(marks, longest.time[: len(marks)]), "the books must have the same days"
        return cls(longest.time, longest.cash_returns, longest.summary["periods_per_year"])

    def fit(self, returns: F64, own_cash: F64) -> F64:
        """Restate a run's returns on these days. A ruined book loses at most everything, and then earns as cash.

        Interest compounds at each trade, so runs' cash returns differ in the ninth place. Set against another
        run's, a book that holds only cash would get a huge Sharpe ratio from that.
        """
        restated = np.where(returns > -1.0, returns + (self.cash[: len(returns)] - own_cash), -1.0)
        return np.concatenate([restated, self.cash[len(returns) :]])

    def sharpe(self, returns: F64, days: slice = slice(None)) -> float | None:
        return annual_sharpe(returns[days] - self.cash[days], self.periods_per_year)

    def uplift(self, returns: F64, baseline: F64) -> float:
        return (self.sharpe(returns) or 0.0) - (self.sharpe(baseline) or 0.0)

    def ten_day_uplift(self, returns: F64, baseline: F64) -> float:
        """The uplift, with each volatility taken from the sums of every ten returns in a row.

        A move that reaches a book over two days, as when its markets close hours apart, makes its days look calm.
        """
        sharpes = []
        for excess in (returns - self.cash, baseline - self.cash):
            sums = np.convolve(excess - excess.mean(), np.ones(TEN_DAYS))
            sharpe = annual_sharpe(excess, self.periods_per_year)
            variance = sums @ sums / TEN_DAYS / (len(excess) - 1)
            sharpes.append(sharpe * excess.std(ddof=1) / variance**0.5 if sharpe else 0.0)
        return float(sharpes[0] - sharpes[1])

    def hedged(self, returns: F64, baseline: F64) -> F64:
        """The returns above cash's, less their beta times the baseline's. A negative beta counts as 0."""
        ours, theirs = returns - self.cash, baseline - self.cash
        beta = max(np.cov(ours, theirs)[0, 1] / (theirs.var(ddof=1) or 1.0), 0.0)
        hedged: F64 = ours - beta * theirs
        return hedged

    def alpha(self, returns: F64, baseline: F64) -> float:
        """The Sharpe ratio of the hedged returns."""
        return annual_sharpe(self.hedged(returns, baseline), self.periods_per_year) or 0.0


class JudgedBook:
    """The average of some runs: each has an equal share of the capital every day."""

    def __init__(self, runs: Sequence[Stitched], calendar: Calendar) -> None:
        self.runs, self.calendar = runs, calendar
        self.each = [calendar.fit(run.returns, run.cash_returns) for run in runs]
        self.returns: F64 = np.mean(self.each, axis=0)
        self.gross_returns: F64 = np.mean(
            [calendar.fit(run.gross_returns, run.cash_returns) for run in runs], axis=0
        )
        self.equity = runs[0].summary["initial_cash"] * np.cumprod(1 + self.returns)

    def max_drawdown(self) -> float:
        if len(self.runs) == 1 or any(run.summary["ruined"] for run in self.runs):
            return float(max(run.summary["max_drawdown"] for run in self.runs))
        steps = np.mean([run.step_returns for run in self.runs if run.step_returns is not None], axis=0)
        return max(compounded_drawdown(steps), compounded_drawdown(self.returns))

    def figures(self) -> dict[str, Any]:
        calendar, summaries = self.calendar, [run.summary for run in self.runs]
        excess = self.returns - calendar.cash
        return {
            "sharpe": calendar.sharpe(self.returns),
            "gross_sharpe": calendar.sharpe(self.gross_returns),
            "total_return": float(np.prod(1 + self.returns) - 1),
            "gross_return": float(np.prod(1 + self.gross_returns) - 1),
            "volatility": float(excess.std(ddof=1) * calendar.periods_per_year**0.5),
            "max_drawdown": self.max_drawdown(),
            **{key: fmean(each[key] or 0 for each in summaries) for key in ("turnover", "switches", "fills")},
            "costs": {
                name: fmean(each["costs"][name] for each in summaries) for name in summaries[0]["costs"]
            },
            "ruined": any(each["ruined"] for each in summaries),
        }


def judge(book: JudgedBook, baseline: JudgedBook, spec: ValidateSpec) -> Comparison:
    calendar = book.calendar
    return compare(
        book.returns - calendar.cash,
        baseline.returns - calendar.cash,
        calendar.periods_per_year,
        spec.resamples,
        spec.seed,
        max_drawdown=book.max_drawdown(),
        tried=spec.tried,
        **{key: getattr(spec, key) for key in BAR_KEYS},
    )


def with_enough_draws(spec: ValidateSpec, arms: int) -> ValidateSpec:
    """The settings, with as many resamples and placebos as it takes to resolve a p-value that is charged for
    every idea tried, and for a study's arms. By default a PASS survives one placebo that does better.
    """
    fewest = math.floor(spec.tried * arms / spec.max_p_value)
    counts = {
        "resamples": max(spec.resamples, min(20 * fewest, MOST_RESAMPLES)),
        "placebos": max(3 * fewest, 200) - 1,
    }
    counts |= spec.model_dump(include=set(counts), exclude_unset=True, exclude_none=True)
    for key, count in counts.items():
        if 0 < count < fewest:
            raise ConfigError(f"With so few {key}, nothing could pass. Raise `{key}` to at least {fewest:,}.")
    return spec.model_copy(update=counts)


def break_even_bps(book: Mapping[str, Any], baseline: Mapping[str, Any]) -> float | None:
    """The cost on traded notional, paid by both, that would cancel the gross uplift.

    None if there is no gross uplift, or if costs would take more from the baseline's Sharpe ratio.
    """
    uplift = (book["gross_sharpe"] or 0.0) - (baseline["gross_sharpe"] or 0.0)
    ours, theirs = (
        each["turnover"] / each["volatility"] if each["sharpe"] else 0 for each in (book, baseline)
    )
    return float(1e4 * uplift / (ours - theirs)) if uplift > 0 and ours > theirs else None


def fold_rows(
    folds: Sequence[Fold], opening: int, book_day: BookDay, book: JudgedBook, baseline: JudgedBook
) -> list[dict[str, Any]]:
    """A row a window. The books start at the close `opening`, so one that begins there is dated by its first return."""
    calendar, rows = book.calendar, []
    dates = Dates(book_day, Window((folds[0].train or folds[0].test).start, folds[-1].test.end))
    ends = calendar.time.searchsorted([fold.test.end for fold in folds[:-1]], "right")
    edges = [0, *ends, len(calendar.time)]
    for number, fold in enumerate(folds):
        days = slice(edges[number], edges[number + 1])
        periods = len(calendar.time[days])
        ours, theirs = calendar.sharpe(book.returns, days), calendar.sharpe(baseline.returns, days)
        start = fold.test.start if fold.test.start > opening else min(int(calendar.time[0]), fold.test.end)
        rows.append(
            {
                "fold": number + 1,
                "train_start": fold.train and dates.of(fold.train.start),
                "train_end": fold.train and dates.of(fold.train.end),
                "test_start": dates.of(start),
                "test_end": dates.of(fold.test.end),
                "periods": periods,
                "sharpe": ours,
                "baseline_sharpe": theirs,
                "uplift": (ours or 0.0) - (theirs or 0.0) if periods > 1 else None,
                "total_return": float(np.prod(1 + book.returns[days]) - 1),
                "baseline_return": float(np.prod(1 + baseline.returns[days]) - 1),
            }
        )
    return rows


def median_uplift(rows: Sequence[Mapping[str, Any]]) -> float | None:
    uplifts: list[float] = [row["uplift"] for row in rows if row["uplift"] is not None]
    return median(uplifts) if uplifts else None


def seed_figures(seeds: Sequence[int], book: JudgedBook, baseline: JudgedBook) -> dict[str, Any]:
    each = [
        {
            "seed": seed,
            "sharpe": book.calendar.sharpe(returns),
            "uplift": book.calendar.uplift(returns, baseline.returns),
            **{key: run.summary[key] for key in ("max_drawdown", "turnover", "switches")},
        }
        for seed, run, returns in zip(seeds, book.runs, book.each, strict=True)
    ]
    uplifts = [row["uplift"] for row in each]
    spread = stdev(uplifts) if len(uplifts) > 1 else None
    return {"lowest": min(uplifts), "highest": max(uplifts), "deviation": spread, "each": each}


def day_table(book: JudgedBook, baseline: JudgedBook, seeds: Sequence[int]) -> pa.Table:
    columns = {"time": pa.array(book.calendar.time, TIME), "cash_return": book.calendar.cash}
    for name, each in (("book", book), ("baseline", baseline)):
        columns |= {
            f"{name}_equity": each.equity,
            f"{name}_return": each.returns,
            f"{name}_gross_return": each.gross_returns,
        }
    return pa.table(columns | {f"seed_{seed}_return": book.each[k] for k, seed in enumerate(seeds)})
