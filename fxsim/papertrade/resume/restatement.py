"""How a session's past differs from what its data now says: by dividends and splits, or in some other way."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.words import count_of
from fxsim.engine.io.batch import OPENS, Batch, no_closes, no_rows
from fxsim.engine.loop import codes
from fxsim.feeds.base.rows import Rows, between, concat, size, take
from fxsim.planning.payments import KINDS
from fxsim.planning.plan import Plan

NOISE = 2e-6  # Yahoo works its adjusted prices out anew for each download, in single precision
MOST_NAMED = 5
FEWEST_BARS = 5  # that must move together to show a late dividend, since fewer may be a correction
MOST_LATE = 3  # dividends of one symbol at a time
LEAST_FACTOR = 0.5  # of its price that a dividend leaves
_SMALLEST_SPLIT = 5 / 6  # of its price that it leaves, so a deeper fall may hide one
_WITH_A_SPLIT = 0.95  # the least that it leaves, when a split comes with it
_COMMON_RATIOS = [each**sign for each in (1.5, 2, 3, 4, 5, 10, 15, 20) for sign in (1, -1)]
_FIELDS = ("close", "open", "high", "low")
_EVENT = ("kind", "slot", "time", "value")
_CHANGED = "{row} was {value:.10g} and is now {now:.10g}"
_KIND_NAMES = {code: name for name, code in KINDS.items()}


class Adjustment(NamedTuple):
    """A split of `ratio` since the latest step, and then a dividend that left `factor` of the price."""

    instrument: int
    ratio: float
    factor: float
    amount: float  # of the dividend, for each new share


class LateDividend(NamedTuple):
    instrument: int
    after: int  # the last close before its ex-date
    amount: float  # for each share, in the prices that the session last had
    factor: float = 1.0  # by which it has moved the earlier prices


class LateEvent(NamedTuple):
    """A split's ratio or a rate of funding, which its series has listed after its time."""

    instrument: int
    time: int
    value: float


@dataclass
class Restatement:
    adjustments: list[Adjustment] = field(default_factory=list)
    late: list[LateDividend] = field(default_factory=list)
    splits: list[LateEvent] = field(default_factory=list)
    funding: list[LateEvent] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # the first few of the other changes
    others: int = 0

    def add(self, count: int, words: Iterable[str]) -> None:
        """Count changes that no dividend or split explains. Only the first few are put into words."""
        self.others += count
        self.named += (each for _, each in zip(range(MOST_NAMED - len(self.named)), words, strict=False))

    def in_words(self) -> str:
        more = self.others - len(self.named)
        return "; ".join([*self.named, *([f"and {count_of(more, 'more change')}"] if more > 0 else [])])

    def all_adjustments(self) -> list[Adjustment]:
        return [*(Adjustment(i, ratio, 1.0, 0.0) for i, _, ratio in self.splits), *self.adjustments]

    def actions(self, symbols: list[str]) -> Iterator[str]:
        for i, after, amount, _ in self.late:
            yield f"{symbols[i]} paid a dividend of {amount:.6g} after {format_instant(after)}"
        for i, time, rate in self.funding:
            yield f"{symbols[i]} had funding of {rate:.6g} at {format_instant(time)}"
        for i, ratio, _, amount in self.all_adjustments():
            if ratio != 1.0:
                shares = Fraction(ratio).limit_denominator(1000)
                yield f"{symbols[i]} split {shares.numerator} for {shares.denominator}"
            if amount:
                yield f"{symbols[i]} paid a dividend of {amount:.6g}"


def is_owed(events: Rows) -> np.ndarray:
    """Whether each market event, if it comes late, is still due to those who held the instrument at its time."""
    return np.isin(events["kind"], (codes.FUNDING, codes.SPLIT, codes.DIVIDEND))


def joined(batches: Iterable[Batch]) -> Batch:
    parts = list(batches)
    if not parts:
        return Batch(no_closes())
    opens = [part.opens for part in parts if size(part.opens)] or [no_rows(OPENS)]
    events = [part.market_events for part in parts]
    return Batch(concat([part.closes for part in parts]), concat(opens), concat(events))


def matched(old: Rows, new: Rows, by: str = "instrument") -> tuple[I64, I64]:
    """The positions of the rows that have the same time and `by` in both, in order of time."""
    if np.array_equal(old["time"], new["time"]) and np.array_equal(old[by], new[by]):
        return np.arange(size(old)), np.arange(size(new))
    instants = np.union1d(old["time"], new["time"])
    width = int(max(old[by].max(initial=0), new[by].max(initial=0))) + 1
    keys = (instants.searchsorted(rows["time"]) * width + rows[by].astype(np.int64) for rows in (old, new))
    _, in_old, in_new = np.intersect1d(*keys, return_indices=True)  # type: ignore[call-overload]
    return in_old, in_new


def _names(events: Rows) -> Iterator[tuple[int, int]]:
    return zip(events["key"].tolist(), events["time"].tolist(), strict=True)


def _unmatched(rows: Rows, found: I64) -> Rows:
    return take(rows, np.isin(np.arange(size(rows)), found, invert=True))


class Comparison:
    """Of the bars that a session took with those that its data has now, up to the same instant."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._symbols = plan, plan.inputs.symbols
        self._settings = plan.settings
        self.found = Restatement()

    def bars(self, old: Batch, new: Batch, fewest: int = 2) -> None:
        """A symbol needs the `fewest` bars to show an adjustment."""
        in_old, in_new = matched(old.closes, new.closes)
        for rows, words in (
            (
                _unmatched(old.closes, in_old),
                "{file} no longer has the bar of {bar}, which closed at {close:.10g}",
            ),
            (
                _unmatched(new.closes, in_new),
                "{file} has gained a bar of {bar}, which closed at {close:.10g}",
            ),
        ):
            self.found.add(size(rows), self._each_bar(rows, words))
        names = [name for name in old.closes if name in new.closes]
        then, now = take(old.closes, in_old), take(new.closes, in_new)
        differs = np.zeros(len(in_old), bool)
        for name in names:
            differs |= ~_are_near(now[name], then[name], 0.0) if then[name].dtype == float else False
        order = np.argsort(then["instrument"], kind="stable")
        starts = then["instrument"][order].searchsorted(np.arange(len(self._symbols) + 1))
        for i in np.unique(then["instrument"][differs]).tolist():
            own = order[starts[i] : starts[i + 1]]
            before, after = ({name: each[name][own] for name in names} for each in (then, now))
            self._one_symbol(i, before, after, _latest_opens(old, new, i, int(before["time"][-1])), fewest)
        self._doubt_large_dividends()

    def _doubt_large_dividends(self) -> None:
        """Prices cannot tell a large dividend from a split with a small one, so the user must accept it."""
        actions: list[Adjustment | LateDividend] = [*self.found.adjustments, *self.found.late]
        doubts = [
            f"{self._symbols[each.instrument]}'s earlier prices fell by {1 - each.factor:.1%}, which may be a "
            "split as well as a dividend (to book both, first run on prices restated for the split alone)"
            for each in actions
            if each.factor < _SMALLEST_SPLIT and self._may_have(each.instrument, "splits")
        ]
        self.found.add(len(doubts), doubts)

    def _one_symbol(
        self, i: int, then: Rows, now: Rows, opened: tuple[float, float] | None, fewest: int
    ) -> None:
        old, new = then["close"], now["close"]
        if opened:  # the session has taken the open of a bar that it has yet to close
            old, new = np.append(old, opened[0]), np.append(new, opened[1])
        step = max(_last_digit(old), _last_digit(new))
        factors = self._explain(i, then["time"], old, new, step) if len(old) >= fewest else np.ones(len(old))
        factors = factors[: size(then)]
        is_scaled = factors != 1.0
        wrong = {}
        for name in (*_FIELDS, *sorted(then.keys() - {*_FIELDS, "time", "instrument"})):
            if name == "volume" and name in then:  # vendors differ in how they adjust it
                wrong[name] = ~is_scaled & ~_are_near(now[name], then[name], 0.0)
            elif name in then:
                slack = is_scaled * (2 * step * (1 + factors) + NOISE * np.abs(now["close"]))
                wrong[name] = ~_are_near(now[name], then[name] * factors, slack)
        rows = np.flatnonzero(np.any(list(wrong.values()), axis=0))
        words = (
            f"in {self._file(i, time)} the {name.replace('_', ' ')} of {self._bar(i, time)} was "
            f"{then[name][row]:.10g} and is now {now[name][row]:.10g}"
            for row, time in zip(rows, then["time"][rows], strict=True)
            for name in [next(name for name in wrong if wrong[name][row])]
        )
        self.found.add(len(rows), words)

    def _explain(self, i: int, times: I64, old: F64, new: F64, step: float) -> F64:
        """Note the dividends and splits that the closes show. Returns the factor that they give each close."""
        factors = np.ones(len(old))
        if min(old.min(), new.min()) <= 0.0:
            return factors
        error = (step / 2 * (1 + new / old) + 2 * NOISE * new) / old
        stretches = _stretches(new / old, error, MOST_LATE + 1)
        first, low, high = stretches[0]
        latest = new[-1] / old[-1]
        if not _are_near(new[first:], old[first:], 0.0).all():
            is_plain = len(old) - first >= FEWEST_BARS or first == 0
            if not (is_plain and (adjustment := self._adjustment(i, latest, low, high, old[-1]))):
                return self._despite_corrections(i, old, new, error)
            self.found.adjustments.append(adjustment)
            factors[:] = (low + high) / 2
        late, scaled = [], factors.copy()
        for (end, after_low, _), (start, low, high) in pairwise(stretches):
            factor = (low + high) / 2 / scaled[end]
            if not (end - start >= FEWEST_BARS and high < after_low and self._is_dividend(i, factor)):
                return factors
            late.append(
                LateDividend(i, int(times[end - 1]), float(old[end - 1] * (1 - factor)), float(factor))
            )
            scaled[:end] *= factor
        if stretches[-1][0] > 0:
            return factors
        self.found.late += late[::-1]
        return scaled

    def _despite_corrections(self, i: int, old: F64, new: F64, error: F64) -> F64:
        """The factors, where nearly all the closes share one although some of the latest do not."""
        ratios = new / old
        usual = float(np.median(ratios))
        agrees = np.abs(ratios - usual) <= 2 * error
        is_shared = len(old) >= FEWEST_BARS and agrees.mean() >= 0.8 and agrees[-FEWEST_BARS:].any()
        spread = float(np.median(error))
        if is_shared and (found := self._adjustment(i, usual, usual - spread, usual + spread, old[-1])):
            self.found.adjustments.append(found)
            return np.full(len(old), usual)
        return np.ones(len(old))

    def _adjustment(self, i: int, factor: float, low: float, high: float, price: float) -> Adjustment | None:
        """What would multiply all earlier prices by `factor`, which for all the rounding is from `low` to `high`."""
        if self._may_have(i, "splits") and not low <= 1.0 <= high:
            if ratio := _split_ratio(low, high):
                return Adjustment(i, ratio, 1.0, 0.0)
            for ratio in _COMMON_RATIOS:
                if _WITH_A_SPLIT < factor * ratio < 1.0 and self._may_have(i, "dividends"):
                    return Adjustment(i, ratio, factor * ratio, price / ratio - price * factor)
        if self._is_dividend(i, factor) and high < 1.0:
            return Adjustment(i, 1.0, factor, price - price * factor)
        return None

    def _is_dividend(self, i: int, factor: float) -> bool:
        is_split = _split_ratio(factor * (1 - 1e-4), factor * (1 + 1e-4))
        return LEAST_FACTOR < factor < 1.0 and not is_split and self._may_have(i, "dividends")

    def _may_have(self, i: int, key: str) -> bool:
        """Whether prices may be adjusted for these. If the config lists them for raw prices, they would count twice."""
        symbol, instrument = self._symbols[i], self._plan.blueprint.instruments[i]
        source = self._plan.inputs.sources[self._plan.inputs.source_of[symbol]]
        if symbol in source.adjusted_and_raw[0]:
            return True
        is_share = not instrument.base and instrument.multiplier == 1.0
        # Yahoo's `Close` is adjusted for splits, and is raw as to dividends.
        is_stated_raw = instrument.stated_raw and key == "dividends"
        return is_share and not (is_stated_raw or getattr(self._settings[symbol], key))

    def market_events(self, old: Rows, new: Rows, withdrawn: list[list[int]]) -> None:
        """Series' rows, and the payments that they list. Call `bars` first.

        `withdrawn` has the key and time of payments that were booked and then went from the data, and gains more.
        """
        then, now = self._listed(old), self._listed(new)
        in_old, in_new = matched(then, now, "key")
        gone, gained = _unmatched(then, in_old), _unmatched(now, in_new)
        then, now = take(then, in_old), take(now, in_new)
        expected, is_dividend = then["value"].copy(), then["kind"] == codes.DIVIDEND
        expected[is_dividend] /= self._ratios()[then["slot"][is_dividend]]
        differs = ~_are_near(now["value"], expected, (expected != then["value"]) * 1e-4)
        changed = take(then | {"now": now["value"]}, differs)
        booked = set(map(tuple, withdrawn))
        withdrawn += map(list, _names(take(gone, is_owed(gone))))
        is_late = np.array([each not in booked for each in _names(gained)], bool)
        is_late &= is_owed(gained) | self._is_of_series(gained, "funding")
        self.late_events(take(gained, is_late))
        for rows, words in (
            (changed, _CHANGED),
            (gone, "{row} was {value:.10g} and is gone"),
            (take(gained, ~is_late), "{row} was absent and is now {value:.10g}"),
        ):
            self.found.add(size(rows), self._each_event(rows, words))

    def late_events(self, events: Rows) -> None:
        """Note those that are owed, of events that a series has listed after their time. Call `bars` first."""
        ratios = self._ratios()
        for kind, i, time, value in zip(*(events[name].tolist() for name in _EVENT), strict=True):
            if kind == codes.DIVIDEND:
                self.found.late.append(LateDividend(i, time, float(value * ratios[i])))
            elif kind == codes.SPLIT:
                self.found.splits.append(LateEvent(i, time, value))
            elif kind == codes.FUNDING:
                self.found.funding.append(LateEvent(i, time, value))

    def _ratios(self) -> F64:
        """Of each instrument's split, or 1."""
        ratios = np.ones(len(self._symbols))
        for each in self.found.adjustments:
            ratios[each.instrument] = each.ratio
        return ratios

    def changed_series(self, old: Rows, new: Rows) -> None:
        """In a live session, whose late rows were taken at other times than their own and cannot be matched."""
        then, now = self._listed(old), self._listed(new)
        in_old, in_new = matched(then, now, "key")
        rows = take(then, in_old) | {"now": now["value"][in_new]}
        rows = take(rows, ~_are_near(rows["now"], rows["value"], 0.0))
        self.found.add(size(rows), self._each_event(rows, _CHANGED))
        if not size(rows):
            self.found.add(1, ["a [[series]] has gained or lost rows before those that it gave"])

    def _listed(self, events: Rows) -> Rows:
        """The rows of a series of dividends or splits count only as the payments that they make."""
        kind, slot = events["kind"], events["slot"]
        kept = ~(
            np.isin(kind, (codes.DAY_END, codes.ROLL)) | self._is_of_series(events, "dividends", "splits")
        )
        return take(events | {"key": slot * (codes.DAY_END + 1) + kind}, kept)

    def _is_of_series(self, events: Rows, *keys: str) -> np.ndarray:
        """Whether each is a row of a series that some instrument names under one of these keys."""
        slot, found = events["slot"], np.zeros(size(events), bool)
        for name in filter(None, {getattr(spec, key) for spec in self._settings.values() for key in keys}):
            slots = self._plan.inputs.slots[name]
            found |= (
                (events["kind"] == codes.SERIES) & (slot >= slots.first) & (slot < slots.first + slots.size)
            )
        return found

    def _each_event(self, rows: Rows, words: str) -> Iterator[str]:
        for row in range(size(rows)):
            kind, slot = int(rows["kind"][row]), int(rows["slot"][row])
            if kind == codes.SERIES:
                name, slots = next(
                    (name, each)
                    for name, each in self._plan.blueprint.series.items()
                    if each.first <= slot < each.first + each.size
                )
                key = "".join(f" of {each}" for each in slots.keys[slot - slots.first :][:1])
            else:
                name = getattr(self._settings[self._symbols[slot]], _KIND_NAMES[kind])
                key = f" of {self._symbols[slot]}"
            series = self._plan.inputs.series.get(name)
            place = f"in {series.origin.label} the series '{name}'" if series else f"the {name}"
            what = f"{place}{key} at {format_instant(rows['time'][row])}"
            yield words.format(row=what, **{name: column[row] for name, column in rows.items()})

    def _each_bar(self, rows: Rows, words: str) -> Iterator[str]:
        for time, i, close in zip(rows["time"], rows["instrument"], rows["close"], strict=True):
            yield words.format(file=self._file(i, time), bar=self._bar(i, time), close=close)

    def _bar(self, i: int, time: int) -> str:
        return f"{self._symbols[i]} at {format_instant(time)}"

    def _file(self, i: int, time: int) -> str:
        """The file that has the bar, or else its source."""
        symbol, inputs = self._symbols[i], self._plan.inputs
        source = inputs.sources[inputs.source_of[symbol]]
        catalog, code = source.catalog, source.symbols.index(symbol)
        pieces = [each for each in catalog.pieces if code in catalog.codes(each) and each.reader.table.file]
        spans = (source.clock.closes(np.array([each.first, each.last])) for each in pieces)
        around = [each for each, (first, last) in zip(pieces, spans, strict=True) if first <= time <= last]
        labels = {each.reader.table.label for each in around or pieces}
        return labels.pop() if len(labels) == 1 else source.label


def _are_near(new: F64, old: F64, slack: F64 | float) -> np.ndarray:
    return np.isclose(new, old, rtol=NOISE, atol=slack, equal_nan=True)


def _latest_opens(old: Batch, new: Batch, i: int, closed: int) -> tuple[float, float] | None:
    """The instrument's open in each, if it has had one since its latest close."""
    since = (between(each.opens, closed, None) for each in (old, new))
    then, now = (take(opens, opens["instrument"] == i) for opens in since)
    if size(then) and size(now) and now["time"][-1] == then["time"][-1]:
        return then["price"][-1], now["price"][-1]
    return None


def _last_digit(prices: F64) -> float:
    """The step to which a vendor has rounded these, from a cent down, or 0."""
    recent = prices[-256:]
    steps = (10.0**-digits for digits in range(2, 7))
    return next((step for step in steps if np.abs(recent / step - np.round(recent / step)).max() < 1e-3), 0.0)


def _stretches(ratios: F64, error: F64, most: int) -> list[tuple[int, float, float]]:
    """From the end back, the runs of ratios that could all be one: where each begins, and the least and most it is."""
    found: list[tuple[int, float, float]] = []
    end = len(ratios)
    while end and len(found) < most:
        low = np.maximum.accumulate((ratios - error)[:end][::-1])
        high = np.minimum.accumulate((ratios + error)[:end][::-1])
        length = int(np.count_nonzero(low <= high))
        end -= length
        found.append((end, float(low[length - 1]), float(high[length - 1])))
    return found


def _split_ratio(low: float, high: float) -> float | None:
    """The new shares for each old one, if a plain ratio such as 3 for 2 scales prices by `low` to `high`."""
    for fewer in range(1, 6):
        for ratio in (
            round(fewer * 2 / (low + high)) / fewer,
            fewer / max(round(fewer * (low + high) / 2), 1),
        ):
            if ratio and low <= 1 / ratio <= high and abs(math.log(ratio)) > math.log(1.15):
                return ratio
    return None
