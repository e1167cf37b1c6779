"""What a sweep's trials are ranked by, and the conditions that the best must meet."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64, Flags
from fxsim.engine.base.errors import ConfigError, DataError, suggestion
from fxsim.engine.loop import codes
from fxsim.research.search import is_lower_better
from fxsim.research.trials import FIGURES, Outcomes
from fxsim.results.figures import figures_in

OfSummary = Callable[[dict[str, Any]], Any]
Rank = str | OfSummary
Where = str | OfSummary | Sequence[str | OfSummary] | None

SCORE = "score"  # the figure that a function gives
_CONDITION = re.compile(r"\s*(.+?)\s*(>=|<=|==|>|<)\s*([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# A summary leaves these out where they are zero.
_ZEROS = {f"carry.{name}": 0.0 for name in codes.FLOWS} | {f"refusals.{name}": 0.0 for name in codes.REFUSALS}


class Ranking:
    """Functions are called here, on the summaries that trials send back, so they need not reach a worker."""

    def __init__(self, rank: Rank, where: Where, trials: int) -> None:
        if not (isinstance(rank, str) or callable(rank)):
            raise ConfigError(f"`rank` is a figure's name or a function of the summary, not {rank!r}.")
        given = list(where) if isinstance(where, list | tuple) else [] if where is None else [where]
        self._score = None if isinstance(rank, str) else rank
        self.by = rank.lstrip("+-") if isinstance(rank, str) else SCORE
        sign = rank[:1] if isinstance(rank, str) else "+"
        self.lowest_first = sign == "-" or (sign != "+" and is_lower_better(self.by))
        self.where = [
            each if isinstance(each, str) else getattr(each, "__name__", "a function") for each in given
        ]
        self._tests = [each for each in given if callable(each)]
        self._conditions = [_condition(each) for each in given if not callable(each)]
        names = [self.by, *(name for name, _, _ in self._conditions)]
        self.more_figures = {name: np.full(trials, np.nan) for name in names if name not in FIGURES}
        self._passes = np.ones(trials, bool)

    @property
    def reads_summaries(self) -> bool:
        """Whether it needs more than the figures that every trial has."""
        return bool(self.more_figures or self._tests)

    def check_names(self, summary: Mapping[str, Any]) -> None:
        """`summary` is that of any trial, which need not have run."""
        known = _ZEROS | figures_in(summary)
        for name in self.more_figures:
            if name not in known and not (name == SCORE and self._score):
                advice = "It needs run.benchmark." if name in ("alpha", "beta") else suggestion(name, known)
                raise ConfigError(
                    f"Trials cannot be ranked by '{name}': a summary has no such figure. {advice}"
                )

    def read(self, trial: int, summary: dict[str, Any]) -> None:
        figures = _ZEROS | figures_in(summary)
        self._passes[trial] = all(test(summary) for test in self._tests)
        for name, values in self.more_figures.items():
            values[trial] = np.nan if (value := figures.get(name)) is None else value
        if self._score and self._passes[trial] and self._meets(figures):
            score = self._score(summary)
            if not (score is None or isinstance(score, Real)):
                raise ConfigError(
                    f"The function given as `rank` must return a number or None, not {score!r}."
                )
            self.more_figures[SCORE][trial] = np.nan if score is None else score

    def _meets(self, figures: Mapping[str, float | None]) -> bool:
        return all(
            figures.get(name) is not None and holds(figures[name], level)
            for name, holds, level in self._conditions
        )

    def figure(self, outcomes: Outcomes, name: str) -> F64:
        return outcomes.figure(name) if name in FIGURES else self.more_figures[name]

    def eligible(self, outcomes: Outcomes) -> Flags:
        """The trials that ran and meet every condition. One without the figure does not."""
        eligible: Flags = self._passes & ~np.isnan(outcomes.figure("ruined"))
        for name, holds, level in self._conditions:
            eligible &= holds(self.figure(outcomes, name), level)
        if not eligible.any() and len(outcomes.errors) < len(eligible):
            raise DataError(f"No trial meets {' and '.join(self.where)}.{self._ranges(outcomes)}")
        return eligible

    def _ranges(self, outcomes: Outcomes) -> str:
        found = {name: self.figure(outcomes, name) for name, _, _ in self._conditions}
        return "".join(
            f" {name} ranges from {np.nanmin(values):g} to {np.nanmax(values):g}."
            for name, values in found.items()
            if not np.isnan(values).all()
        )


def _condition(text: Any) -> tuple[str, Callable[[Any, float], Any], float]:
    if not (isinstance(text, str) and (found := _CONDITION.fullmatch(text))):
        raise ConfigError(
            f"{text!r} is not a condition. Give a figure, a sign and a number, as in 'trades.count >= 30'."
        )
    return found[1], _OPERATORS[found[2]], float(found[3])
