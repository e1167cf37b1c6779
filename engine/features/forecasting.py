"""A feature that fits an estimator to the rows whose labels are known, and predicts the next return."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import NEVER, parse_duration
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.features.across import in_universe
from fxsim.engine.features.estimators import checked_estimator, described, fitted_copy, predictions
from fxsim.engine.features.history import latest, returns
from fxsim.engine.features.rolling import LARGEST_RING, LONGEST_WINDOW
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
        slots, width = (self.horizon + 1) * n, len(self.features)
        if slots * width > LARGEST_RING:
            raise ConfigError(f"its horizon would hold more than {LARGEST_RING:,} values.")
        self._columns = [f"column{place}" for place in range(width)]
        # Months and days vary in length, so each duration ends at the nearest bar.
        self._train, self._refit = (
            parse_duration(each) - self.scope.bar // 2 for each in (self.train, self.refit)
        )
        if parse_duration(self.train) < self.scope.bar:
            raise ConfigError(f"train = '{self.train}' is shorter than one bar.")
        self._fitted: Any = None
        self._is_known_to_repeat = False
        return {
            "_waiting": np.zeros((slots, width)),
            "_is_usable": np.zeros(slots, np.bool_),
            "_bars_seen": np.zeros(n, np.int64),
            "_x": np.zeros((0, width)),
            "_y": np.zeros(0),
            "_known_at": np.zeros(0, np.int64),
        }

    def update_all(self, bar: Input) -> None:
        closed = bar.fresh.nonzero()[0]
        columns = np.array([getattr(bar, name) for name in self._columns])
        is_usable = np.isfinite(columns).all(axis=0) & (bar.counts > 0.0)
        rows, is_usable = columns.T.take(closed, axis=0), is_usable[closed]

        # Each new row takes the slot of the row whose label this bar has completed.
        slots = self._bars_seen[closed] % (self.horizon + 1) * bar.n + closed
        labels = bar.label[closed]
        is_labelled = self._is_usable[slots] & np.isfinite(labels)
        self._learn(self._waiting.take(slots[is_labelled], axis=0), labels[is_labelled], bar.time)
        self._waiting[slots], self._is_usable[slots] = rows, is_usable
        self._bars_seen += bar.fresh

        if self._fitted is not None:
            bar.out[closed] = np.nan
            if len(wanted := closed[is_usable]):
                bar.out[wanted] = predictions(self._fitted, rows.compress(is_usable, axis=0))

    def _learn(self, x: F64, y: F64, now: int) -> None:
        if not len(y):
            return
        first, last = self._count, self._count + len(y)
        if last > len(self._y):
            self._x, self._y, self._known_at = (_grown(each, first, 2 * last) for each in self._labelled())
        self._x[first:last], self._y[first:last], self._known_at[first:last] = x, y, now
        self._count = last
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
        """Its predictions for the newest rows. Those without labels are ones that it cannot have memorised."""
        labelled = self._x[max(self._count - COMPARED_ROWS, 0) : self._count]
        return predictions(
            fitted, np.concatenate([labelled, self._waiting[self._is_usable]])[-COMPARED_ROWS:]
        )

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


def _grown(array: NDArray[Any], used: int, size: int) -> NDArray[Any]:
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger
