"""A policy that switches among allocation rules."""

import math
from typing import Annotated, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import Book, Feature, Policy, compiled, latest, returns, sharpe, std, trailing
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.kernels.formulas import FLAT_DEVIATION, sharpe_ratio
from fxsim.strategies.allocation import Days, Volatility, marks_in, scale_to_volatility
from fxsim.strategies.invested import invested_returns

Rule = Literal["equal_weight", "inverse_volatility", "best_sharpe", "target_vol", "cash"]
RULES: tuple[Rule, ...] = get_args(Rule)
EQUAL_WEIGHT, INVERSE_VOLATILITY, BEST_SHARPE, TARGET_VOL, CASH = range(5)
TIE = 1e-6  # in a daily Sharpe ratio: rules that differ only in scale score alike, up to rounding


@compiled
class Selector(Policy):
    """Follows the one of `rules` whose last `window` decisions had the best Sharpe ratio on the sleeves' records.

    The rules are "equal_weight", "inverse_volatility", "best_sharpe", "target_vol" (at `target` a year) and "cash",
    all by default. A new rule is held for `hold_period` decisions. Override `choose` to pick another way.

    >>> policy = fxsim.Selector(window=60, hold_period=5, target=0.10)  # the defaults
    """

    selects = outright = True

    rules: Annotated[list[Rule], Field(min_length=1)] = list(RULES)  # noqa: RUF012 (each plugin gets a copy)
    window: Days = 60
    hold_period: Annotated[int, Field(ge=1)] = 5
    target: Volatility = 0.10
    _decisions: int = 0
    _locked: int = 0  # decisions for which the rule must still be held

    kinds: I64
    proposals: F64  # each rule's latest allocations
    earned: F64  # a ring of each rule's returns between decisions
    previous: F64

    def features(self) -> dict[str, Feature]:
        self.marks = marks_in(self.window, self.scope)
        invested = invested_returns(of=returns())
        return {
            "record": latest(),
            "past": trailing(self.marks, of=returns()).on("1d"),
            "volatility": std(self.marks, of=invested).on("1d"),
            "last_move": latest(of=invested).on("1d"),
            "sharpe": sharpe(self.marks).on("1d"),
        }

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.daily_target = self.target / math.sqrt(self.scope.periods_per_year)
        return {
            "kinds": np.array([RULES.index(rule) for rule in self.rules]),
            "proposals": np.zeros((len(self.rules), n)),
            "earned": np.full((len(self.rules), self.marks), np.nan),
            "previous": np.full(n, np.nan),
        }

    def decide(self, book: Book) -> None:
        self._review(book)
        wish = self.choose(book)
        self._locked -= 1
        if wish != book.rule and self._locked <= 0:
            self._locked = self.hold_period if book.rule >= 0 else 0
            book.rule = wish
        for k in range(book.n):
            book.allocation[k] = self.proposals[book.rule, k]

    def choose(self, book: Book) -> int:
        """The index in `rules` to follow: the first until the scores are warm, and on a tie."""
        best, best_score = 0, -math.inf
        for rule in range(len(self.kinds)):
            score = self.score(rule)
            if score > best_score + TIE:
                best, best_score = rule, score
        return best

    def score(self, rule: int) -> float:
        """A rule's Sharpe ratio; NaN until warm. A rule that earned the same every time, as cash does, scores 0."""
        mean = squares = 0.0
        for k in range(self.marks):
            mean += self.earned[rule, k] / self.marks
        for k in range(self.marks):
            squares += (self.earned[rule, k] - mean) * (self.earned[rule, k] - mean)
        ratio = sharpe_ratio(mean, math.sqrt(squares / (self.marks - 1)))
        return 0.0 if math.isnan(ratio) and not math.isnan(mean) else ratio

    def _review(self, book: Book) -> None:
        """Credit each rule with what its last proposal earned, and take its new one."""
        for rule in range(len(self.kinds)):
            earned = 0.0
            for k in range(book.n):
                earned += self.proposals[rule, k] * (book.record[k] / self.previous[k] - 1.0)
            self.earned[rule, self._decisions % self.marks] = earned
            self._propose(book, self.kinds[rule], self.proposals[rule])
        self._decisions += 1
        for k in range(book.n):
            self.previous[k] = book.record[k]

    def _propose(self, book: Book, kind: int, allocation: F64) -> None:
        best = -1
        for k in range(book.n):
            allocation[k] = book.allocation[k] if kind == TARGET_VOL else 0.0 if kind == CASH else 1 / book.n
            if book.sharpe[k] > (book.sharpe[best] + TIE if best >= 0 else -math.inf):
                best = k
        if kind == TARGET_VOL:
            scale_to_volatility(allocation, book.past, self.daily_target, 1.0)
        elif kind == INVERSE_VOLATILITY:
            _share_by_inverse_volatility(allocation, book.volatility, book.last_move)
        elif kind == BEST_SHARPE and best >= 0:
            for k in range(book.n):
                allocation[k] = 1.0 if k == best else 0.0


def _share_by_inverse_volatility(allocation: F64, volatility: F64, last_move: F64) -> None:
    """Turn equal allocations into ones of equal risk, once some sleeve's volatility is known.

    A sleeve with too few invested days to tell keeps its share, and one that has had none gets nothing.
    """
    total = kept = 0.0
    for k in range(len(allocation)):
        total += _inverse(volatility[k])
    if total == 0.0:
        return
    for k in range(len(allocation)):
        if math.isnan(last_move[k]) or not math.isnan(volatility[k]):
            allocation[k] = 0.0
        kept += allocation[k]
    for k in range(len(allocation)):
        allocation[k] += (1.0 - kept) * _inverse(volatility[k]) / total


def _inverse(volatility: float) -> float:
    """One over a volatility, or 0 where it is unknown or the record is flat up to rounding."""
    return 1.0 / volatility if volatility >= FLAT_DEVIATION else 0.0
