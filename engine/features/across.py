"""Features that compare each instrument with the others, and the rule for which instruments count."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from fxsim.engine.base.arrays import F64, I64, U32, read_only
from fxsim.engine.base.durations import parse_duration
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.base.words import listed
from fxsim.engine.kernels.sorting import BUCKETS, sort_pairs
from fxsim.engine.loop.prices import is_dead
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.feature import MIXED, Stateless

UNIVERSE = "universe"  # the series that says who counts

Stale = Annotated[str, AfterValidator(lambda text: text if parse_duration(text) >= 0 else None)]


@compiled
class in_universe(Stateless):
    """1 for an instrument that counts now, and otherwise 0.

    It counts once it has a price, unless it is delisted, dead, or `stale` overdue for its next bar. Given a series
    named "universe", its latest row there must also be above 0.

    >>> counts = fxsim.in_universe(stale="5d")  # the default
    """

    _fits_any_bars = True
    _reads_market = True

    stale: Stale = "5d"
    places: I64  # among the book's instruments
    slots: I64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        scope = self.scope
        self.grace, self.of_sleeves = parse_duration(self.stale), not scope.instruments
        self.is_listed = UNIVERSE in scope.series and not self.of_sleeves
        slots = [scope.series[UNIVERSE].slot(name) if self.is_listed else 0 for name in scope.names]
        if max(slots) < 0:
            keys = scope.series[UNIVERSE].keys
            raise ConfigError(
                f"the series '{UNIVERSE}' has no rows for '{scope.names[0]}', and it applies to every sleeve. Give "
                f"a 1 to each symbol that counts. {suggestion(scope.names[0], keys)}"
            )
        place = {symbol: i for i, symbol in enumerate(scope.symbols)}
        places = [place.get(name, 0) for name in scope.names]
        return {
            "places": read_only(np.array(places, np.int64)),
            "slots": read_only(np.array(slots, np.int64)),
        }

    def update_all(self, bar: Input) -> None:
        for j in range(bar.n):
            bar.out[j] = 1.0 if self.of_sleeves or self._counts(bar, j) else 0.0

    def _counts(self, bar: Input, j: int) -> bool:
        market, i = bar._market, self.places[j]
        if self.is_listed and not (self.slots[j] >= 0 and market.series[self.slots[j]] > 0.0):
            return False
        if market.closed_at[i] >= bar.time:
            return not market.delisted[i]
        is_due = market.closed_at[i] >= bar.time - market.bar_length[i] - self.grace
        return bool(is_due and not market.delisted[i] and not is_dead(market, i))


class _Across(Stateless):
    """Gathers each group's values, for `_compare` to turn into results."""

    _reserved = ()

    by: str | None = None
    stale: Stale = "5d"

    members: U32  # the instruments, group by group
    ends: I64  # of each group among those
    values: F64  # of one group's instruments that count
    owners: U32

    def inputs(self) -> dict[str, Any]:
        return {"counts": in_universe(self.stale)}

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        _, groups, sizes = np.unique(self._labels(n), return_inverse=True, return_counts=True)
        return {
            "members": read_only(groups.argsort(kind="stable").astype(np.uint32)),
            "ends": read_only(np.cumsum([0, *sizes])),
            "values": np.zeros(n),
            "owners": np.zeros(n, np.uint32),
        }

    def _labels(self, n: int) -> list[str]:
        if self.by is None:
            return [""] * n
        if not self.scope.instruments:
            raise ConfigError("`by` names a label of instruments, and a policy has only sleeves.")
        labels = {each.symbol: dict(each.labels) for each in self.scope.instruments}
        if missing := [symbol for symbol, own in labels.items() if self.by not in own]:
            known = {name for own in labels.values() for name in own}
            hint = f" {suggestion(self.by, known)}" if known and self.by not in known else ""
            raise ConfigError(f"[instruments] gives no label '{self.by}' for {listed(missing)}.{hint}")
        return [own[self.by] for own in labels.values()]

    def update_all(self, bar: Input) -> None:
        for group in range(len(self.ends) - 1):
            count = 0
            for at in range(self.ends[group], self.ends[group + 1]):
                i = self.members[at]
                bar.out[i] = math.nan
                self.values[count], self.owners[count] = bar.value[i], i
                count += int((bar.counts[i] > 0.0) & math.isfinite(bar.value[i]))
            if count:
                self._compare(bar, count)

    def _compare(self, bar: Input, count: int) -> None:
        raise NotImplementedError


@compiled
class ranked(_Across):
    """Each instrument's place among those that count, from 0 for the lowest to 1 for the highest.

    Ties share their mean place, and one alone gets 0.5. `by` names a label under `[instruments]`, to compare only
    those that share it. Those that do not count get NaN: see `in_universe`, which also explains `stale`.

    >>> momentum = fxsim.ranked(fxsim.returns("12mo"), by="sector")
    """

    sorted_values: F64
    sorted_owners: U32
    work: U32

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        return super().arrays(n) | {
            "sorted_values": np.zeros(n),
            "sorted_owners": np.zeros(n, np.uint32),
            "work": np.zeros((BUCKETS + 1) * n + 1, np.uint32),
        }

    def _compare(self, bar: Input, count: int) -> None:
        sort_pairs(self.values, self.owners, self.sorted_values, self.sorted_owners, self.work, count)
        first = 0
        while first < count:
            last = first
            while last + 1 < count and self.sorted_values[last + 1] == self.sorted_values[first]:
                last += 1
            place = (first + last) / (2 * (count - 1)) if count > 1 else 0.5
            while first <= last:
                bar.out[self.sorted_owners[first]] = place
                first += 1


@compiled
class demeaned(_Across):
    """Each instrument's value less the mean of those that count. `by` and `stale` are as for `ranked`.

    >>> relative_return = fxsim.demeaned(fxsim.returns(20), by="sector")
    """

    def _power(self, powers: Mapping[str, float]) -> float:
        return powers["value"] if powers["value"] == 0.0 else MIXED

    def _compare(self, bar: Input, count: int) -> None:
        self._centre(count)
        for at in range(count):
            bar.out[self.owners[at]] = self.values[at]

    def _centre(self, count: int) -> None:
        """The sum is of differences from the first value, so equal values give exactly 0."""
        shift, total = self.values[0], 0.0
        for at in range(count):
            total += self.values[at] - shift
        mean = total / count
        for at in range(count):
            self.values[at] = (self.values[at] - shift) - mean


@compiled
class standardised(demeaned):
    """How many standard deviations (ddof 1) each instrument is from the mean of those that count; 0 if none varies.

    `by` and `stale` are as for `ranked`.

    >>> calm = -fxsim.standardised(fxsim.volatility(60))
    """

    def _power(self, powers: Mapping[str, float]) -> float:
        return 0.0

    def _compare(self, bar: Input, count: int) -> None:
        self._centre(count)
        squares = 0.0
        for at in range(count):
            squares += self.values[at] * self.values[at]
        each = math.sqrt((count - 1) / squares) if squares > 0.0 else 0.0
        for at in range(count):
            bar.out[self.owners[at]] = self.values[at] * each
