"""A feature that fits an estimator to the rows whose labels are known, and predicts the next return."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import LONG_AGO, NEVER, longest_gap, parse_duration
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.features.across import in_universe
from fxsim.engine.features.estimators import checked_estimator, described, fitted_copy, predictions
from fxsim.engine.features.history import latest, returns
from fxsim.engine.features.rolling import LARGEST_RING, LONGEST_WINDOW
from fxsim.engine.native.jit import jit
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import Feature, Outputs, by_name, label

COMPARED_ROWS = 1000  # on which two fits must agree
ROUNDING = 1e-9  # of the largest prediction: threads may add in another order


def _by_name(given: Any) -> dict[str, Any]:
    """A list's features are named by their places, so that a dotted key can reach them."""
    if isinstance(given, Feature | Outputs | str):
        given = [given]
    if isinstance(given, list | tuple):
        given = {str(place): each for place, each in enumerate(given)}
    if not (isinstance(given, Mapping) and given):
        raise ValueError("Give a list or a dict of features.")
    return {name: latest(of=each) if isinstance(each, str) else each for name, each in by_name(given).items()}


def _duration(text: Any) -> Any:
    if not isinstance(text, str) or parse_duration(text) <= 0:
        raise ValueError("Give a duration, such as '6mo'.")
    return text


Duration = Annotated[str, BeforeValidator(_duration)]


class forecast(Feature):
    """What `model` predicts from `features`: each instrument's return over `horizon` bars, from its next open.

    `model` is any estimator with `fit(x, y)` and `predict(x)`. Every `refit`, a fresh copy is fitted to the rows of
    all instruments whose labels became known in the last `train`. It is NaN until the first fit.

    >>> class Linear:
    ...     def fit(self, x, y):
    ...         self.slopes = np.linalg.lstsq(x, y, rcond=None)[0]
    ...
    ...     def predict(self, x):
    ...         return x @ self.slopes
    >>> expected = fxsim.forecast(Linear(), [fxsim.returns(5), fxsim.returns("6mo")], horizon=20, train="2y")
    """

    model: Annotated[Any, AfterValidator(checked_estimator)]
    features: Annotated[dict[str, Feature], BeforeValidator(_by_name)]
    horizon: Annotated[int, Field(ge=1, le=LONGEST_WINDOW)] = 5
    train: Duration = "3y"
    refit: Duration = "6mo"

    _waiting: F64  # each instrument's last `horizon + 1` rows, which have no labels yet
    _is_usable: Flags  # of those rows
    _bars_seen: I64
    _closed_at: I64
    _x: F64  # labelled rows, oldest first, with room for more
    _y: F64
    _known_at: I64
    _count: int = 0
    _trained_on: int = 0  # the latest fit had this many of the first rows
    _due: int = NEVER  # the next fit's time

    def inputs(self) -> dict[str, Any]:
        # The close stands in for a missing open, so either way this starts where a market order would be filled.
        columns = {f"column{place}": each for place, each in enumerate(self.features.values())}
        return columns | {"label": returns(self.horizon, of="open"), "counts": in_universe()}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if not self.scope.instruments:
            raise ConfigError("it forecasts instruments' returns, and a policy has only sleeves' records.")
        if self.of != "close":
            raise ConfigError("it reads its `features`, so it takes no `of`.")
        slots, width = self.horizon + 1, len(self.features)
        if slots * n * width > LARGEST_RING:
            raise ConfigError(f"its horizon would hold more than {LARGEST_RING:,} values.")
        self._columns = [f"column{place}" for place in range(width)]
        # Months and days vary in length, so each duration ends at the nearest bar.
        self._train, self._refit = (
            parse_duration(each) - self.scope.bar // 2 for each in (self.train, self.refit)
        )
        if parse_duration(self.train) < self.scope.bar:
            raise ConfigError(f"train = '{self.train}' is shorter than one bar.")
        self._longest_gap = longest_gap(max(self.scope.bar, *(each.bar for each in self.scope.instruments)))
        self._fitted: Any = None
        self._is_known_to_repeat = False
        return {
            "_waiting": np.zeros((slots, n, width)),
            "_is_usable": np.zeros((slots, n), np.bool_),
            "_bars_seen": np.zeros(n, np.int64),
            "_closed_at": np.full(n, LONG_AGO),
            "_x": np.zeros((0, width)),
            "_y": np.zeros(0),
            "_known_at": np.zeros(0, np.int64),
        }

    def update_all(self, bar: Input) -> None:
        first = self._count
        if first + bar.n > len(self._y):
            room = 2 * (first + bar.n)
            self._x, self._y, self._known_at = (_grown(each, first, room) for each in self._labelled())
        columns = np.array([getattr(bar, name) for name in self._columns])
        _drop_across_holes(bar.fresh, bar.time, self._longest_gap, self._closed_at, self._is_usable)
        waiting = self._waiting, self._is_usable, self._bars_seen
        self._count, rows, owners = _take_bars(
            bar.fresh, bar.counts, columns, bar.label, *waiting, self._x, self._y, first, bar.out
        )
        if self._count > first:
            self._known_at[first : self._count] = bar.time
            self._fit_if_due(bar.time)
        if self._fitted is not None and len(rows):
            bar.out[owners] = predictions(self._fitted, rows)

    def _fit_if_due(self, now: int) -> None:
        if self._due == NEVER:
            self._due = now + self._train
        if now >= self._due:
            self._forget_until(now - self._train)
            self._trained_on, self._due = self._count, now + self._refit
            self._fitted, self._is_known_to_repeat = self._fit(), False

    def _labelled(self) -> tuple[NDArray[Any], ...]:
        return self._x, self._y, self._known_at

    def _forget_until(self, time: int) -> None:
        old = int(self._known_at[: self._count].searchsorted(time, "right"))
        for each in self._labelled():
            kept = each[old : self._count].reshape(-1)  # NumPy moves a flat array without a spare copy
            each.reshape(-1)[: len(kept)] = kept
        self._count -= old

    def _fit(self) -> Any:
        return fitted_copy(self.model, self._x[: self._trained_on], self._y[: self._trained_on])

    def save(self) -> list[float]:
        """A checkpoint holds the rows and not the fitted model, so fitting again must give the same one."""
        if self._fitted is None:
            return []
        expected = self._sample(self._fitted)
        if not self._is_known_to_repeat:
            self._refuse_other(expected, self._fitted)
            self._refuse_other(expected, self._fit())
            self._is_known_to_repeat = True
        return list(map(float, expected))

    def load(self, saved: list[float]) -> None:
        self._fitted = self._fit() if self._trained_on else None
        if self._fitted is not None:
            self._refuse_other(np.array(saved), self._fitted)
        self._is_known_to_repeat = True

    def _sample(self, fitted: Any) -> F64:
        """Its predictions for the newest rows, with those that wait for labels and so cannot have been memorised."""
        labelled = self._x[max(self._count - COMPARED_ROWS, 0) : self._count]
        rows = np.concatenate([labelled, self._waiting[self._is_usable]])
        return predictions(fitted, rows[-COMPARED_ROWS:])

    def _refuse_other(self, expected: F64, fitted: Any) -> None:
        if np.abs(self._sample(fitted) - expected).max() > ROUNDING * np.abs(expected).max():
            raise ConfigError(
                f"{type(self.model).__name__} gives other predictions from the same rows, and a session is resumed by "
                "fitting it again. Give it a seed, and let it depend on nothing but its rows."
            )

    def notes(self) -> list[str]:
        if self._trained_on:
            return []
        return [
            f"The forecast by {type(self.model).__name__} has no values, because the data has not yet given it "
            f"{self.train} of labelled rows."
        ]

    def _restate(self, i: int, factors: Mapping[str, float]) -> None:
        """Its rows stay as they were known, and `returns` restates the prices behind the labels."""

    def _shared_with_runs(self) -> dict[int, Any]:
        """The model is copied for each fit, and the features when their own turn comes."""
        return super()._shared_with_runs() | {id(each): each for each in (self.model, self.features)}

    def __repr__(self) -> str:
        features = ", ".join(map(label, self.features.values()))
        settings = f"horizon={self.horizon}, train={self.train!r}, refit={self.refit!r}"
        return f"forecast({described(self.model)}, [{features}], {settings})"


@jit
def _drop_across_holes(fresh: Flags, now: int, longest: int, closed_at: I64, is_usable: Flags) -> None:
    """Rows that wait from before a long gap get no label, since the ticker may now be another company's."""
    for i in range(len(fresh)):
        if fresh[i]:
            if closed_at[i] < now - longest:
                for slot in range(len(is_usable)):
                    is_usable[slot, i] = False
            closed_at[i] = now


@jit
def _take_bars(
    fresh: Flags,
    counts: F64,
    columns: F64,
    labels: F64,
    waiting: F64,
    is_usable: Flags,
    bars_seen: I64,
    x: F64,
    y: F64,
    count: int,
    out: F64,
) -> tuple[int, F64, I64]:
    """Each closed bar labels its instrument's oldest waiting row, which joins `x`, and puts a new row in that slot.

    Returns how many rows `x` now has, and the new rows that can be forecast, with their instruments.
    """
    width, n = columns.shape
    rows, owners, wanted = np.empty((n, width)), np.empty(n, np.int64), 0
    for i in range(n):
        if not fresh[i]:
            continue
        slot = bars_seen[i] % len(waiting)
        bars_seen[i] += 1
        if is_usable[slot, i] and math.isfinite(labels[i]):
            for k in range(width):
                x[count, k] = waiting[slot, i, k]
            y[count] = labels[i]
            count += 1
        usable = counts[i] > 0.0
        for k in range(width):
            waiting[slot, i, k] = rows[wanted, k] = columns[k, i]
            usable &= math.isfinite(columns[k, i])
        is_usable[slot, i], owners[wanted], out[i] = usable, i, math.nan
        wanted += usable
    return count, rows[:wanted], owners[:wanted]


def _grown(array: NDArray[Any], used: int, size: int) -> NDArray[Any]:
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger
