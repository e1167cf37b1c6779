"""What a report needs of the market, gathered in fixed memory: thinned prices and features, and an index."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.durations import NEVER
from fxsim.engine.io.batch import Batch, arrow_array
from fxsim.engine.io.bus import TIME, text_array
from fxsim.engine.loop.codes import DAY_END, SPLIT
from fxsim.engine.native.jit import jit
from fxsim.engine.running.feature_samples import FeatureSamples
from fxsim.planning.plan import Plan
from fxsim.results.candles import Candles
from fxsim.results.folder import TableWriter

TABLES = ("prices", "basket", "candles", "features")
FILES = tuple(f"{name}.parquet" for name in TABLES)
MOST_BUCKETS, FEWEST_BUCKETS, ALL_BUCKETS = 2048, 128, 1 << 17  # an instrument's, and everybody's together

_LOW, _HIGH = range(2)
_BUCKET, _LEFT, _WIDTH, _CLOSED = range(4)  # an instrument's cursor


class MarketDigest:
    """Each traded instrument keeps the lowest and highest close of buckets that widen as they fill up."""

    def __init__(self, plan: Plan, features: FeatureSamples | None = None) -> None:
        self._symbols, self._start = plan.blueprint.symbols, plan.blueprint.start
        count = len(self._symbols)
        self._traded = np.isin(np.arange(count), plan.traded)
        self._candles, self._features = Candles(self._symbols, self._traded, self._start), features
        buckets = min(max(ALL_BUCKETS // count, FEWEST_BUCKETS), MOST_BUCKETS) // 2 * 2
        self._price, self._when = np.zeros((buckets, count, 2)), np.zeros((buckets, count, 2), np.int64)
        self._cursor = np.tile(np.array([-1, 0, 1, 0]), (count, 1))
        self._last, self._base = np.full((2, count), np.nan)  # closes: the latest, and the day's first mark
        self._first = NEVER
        self._days, self._moves = [np.empty(0, np.int64)], [np.empty(0)]

    def watching(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.add(batch)
            yield batch

    def read(self, batches: Iterable[Batch], until: int) -> None:
        for batch in batches:
            self.add(batch, until)
            if len(batch) and batch.closes["time"][-1] >= until:
                return

    def add(self, batch: Batch, until: int = NEVER) -> None:
        rows, count = (
            each["time"].searchsorted(until, "right") for each in (batch.closes, batch.market_events)
        )
        time, instrument, close = (batch.closes[name][:rows] for name in ("time", "instrument", "close"))
        noticed, kind, slot, value = (
            batch.market_events[key][:count] for key in ("time", "kind", "slot", "value")
        )
        self._candles.add(batch.closes, int(rows))
        if self._first == NEVER:
            begun = time[(time >= self._start) & self._traded[instrument]]
            self._first = int(begun[0]) if len(begun) else NEVER
        moves, ends = np.full(count, np.nan), np.append(time.searchsorted(noticed, "right"), rows)
        marks = self._traded, self._first, self._last, self._base
        thinned = self._cursor, self._price, self._when
        _digest_all(time, instrument, close, ends, kind, slot, value, *marks, *thinned, moves)
        if (marked := (kind == DAY_END) & (noticed >= self._first)).any():
            self._days.append(noticed[marked])
            self._moves.append(moves[marked])

    def ends_at(self, closes: F64) -> bool:
        """Whether these, one for each instrument, are the last closes seen."""
        return len(closes) == len(self._last) and np.allclose(
            closes[self._traded], self._last[self._traded], rtol=1e-12, atol=0, equal_nan=True
        )

    def tables(self, until: int) -> dict[str, pa.Table]:
        """`until` is the run's last step. Bars may have been read beyond it."""
        found = {
            "prices": self._prices(until),
            "basket": self._basket(until),
            "candles": self._candles.table(until),
        }
        if self._features is not None:
            found["features"] = _feature_table(self._features, self._symbols, until)
        return found

    def write(self, folder: Path, until: int) -> None:
        for name, table in self.tables(until).items():
            writer = TableWriter(folder / f"{name}.parquet", table.schema)
            for batch in table.to_batches():
                writer.add(batch)
            writer.close()

    def _prices(self, until: int) -> pa.Table:
        price, when = self._price.transpose(1, 0, 2), self._when.transpose(1, 0, 2)
        backwards = when[..., :1] > when[..., 1:]
        price, when = (np.where(backwards, each[..., ::-1], each) for each in (price, when))
        kept = (np.arange(when.shape[1]) <= self._cursor[:, [_BUCKET]])[..., None] & (when <= until)
        kept[..., 1] &= when[..., 0] != when[..., 1]
        owner = np.repeat(np.arange(len(kept), dtype=np.uint32), kept.sum(axis=(1, 2)))
        symbols = pa.DictionaryArray.from_arrays(arrow_array(owner), text_array(self._symbols), safe=False)
        columns = [arrow_array(when[kept], TIME), symbols, arrow_array(price[kept])]
        return pa.Table.from_arrays(columns, ["time", "symbol", "close"])

    def _basket(self, until: int) -> pa.Table:
        """The index starts from 1, and is brought back to equal weights at the end of each of the book's days."""
        days, moves = np.concatenate(self._days), np.concatenate(self._moves)
        latest = self._cursor[:, _CLOSED].max()
        if self._first < latest and (not len(days) or days[-1] < latest):
            days, moves = np.append(days, latest), np.append(moves, _mean_move(self._last, self._base))
        kept = slice(days.searchsorted(until) + 1)  # with the day in which the run ends
        columns = [arrow_array(days[kept], TIME), arrow_array(np.cumprod(1 + moves)[kept])]
        return pa.Table.from_arrays(columns, ["time", "level"])


def _feature_table(features: FeatureSamples, symbols: Sequence[str], until: int) -> pa.Table:
    """A row for each sample that has a value."""
    sleeves: list[str] = []
    names = list(dict.fromkeys(name for each in features for name in each.features))
    parts = [(np.empty(0, np.int64), *np.empty((3, 0), np.uint32), np.empty(0))]
    for k, each in enumerate(features):
        kept = np.isfinite(each.values) & (each.times <= until)[:, None, None]
        feature, j, row = np.nonzero(kept.transpose(1, 2, 0))
        numbers = np.array(list(map(names.index, each.features)))
        codes = np.array([np.full(len(row), k), each.instruments[j], numbers[feature]], np.uint32)
        parts.append((each.times[row], *codes, each.values[row, feature, j]))
        sleeves.append(each.sleeve)
    time, *coded, value = map(np.concatenate, zip(*parts, strict=True))
    texts = (
        pa.DictionaryArray.from_arrays(arrow_array(codes), text_array(words), safe=False)
        for codes, words in zip(coded, (sleeves, symbols, names), strict=True)
    )
    columns = [arrow_array(time, TIME), *texts, arrow_array(value)]
    return pa.Table.from_arrays(columns, ["time", "sleeve", "symbol", "feature", "value"])


def _digest(
    time: I64,
    instrument: NDArray[Any],
    close: F64,
    ends: I64,
    kind: NDArray[Any],
    slot: I64,
    value: F64,
    traded: Flags,
    first: int,
    last: F64,
    base: F64,
    cursor: I64,
    price: F64,
    when: I64,
    moves: F64,
) -> None:
    """Market event k applies after the closes before row `ends[k]`. The last of `ends` has none."""
    begin = 0
    for k in range(len(ends)):
        for row in range(begin, ends[k]):
            i, now, level = instrument[row], time[row], close[row]
            if not traded[i]:
                continue
            last[i] = level
            if now <= first:
                base[i] = level
                if now < first:
                    continue
            if cursor[i, _LEFT] == 0:
                _open_bucket(cursor, price, when, i, now, level)
            bucket = cursor[i, _BUCKET]
            cursor[i, _LEFT] -= 1
            cursor[i, _CLOSED] = now
            if level < price[bucket, i, _LOW]:
                price[bucket, i, _LOW], when[bucket, i, _LOW] = level, now
            elif level > price[bucket, i, _HIGH]:
                price[bucket, i, _HIGH], when[bucket, i, _HIGH] = level, now
        begin = ends[k]
        if k < len(kind) and kind[k] == SPLIT:
            last[slot[k]] /= value[k]
            base[slot[k]] /= value[k]
        elif k < len(kind) and kind[k] == DAY_END:
            moves[k] = _mean_move(last, base)
            for j in range(len(last)):
                base[j] = last[j]


def _open_bucket(cursor: I64, price: F64, when: I64, i: int, now: int, level: float) -> None:
    bucket = cursor[i, _BUCKET] + 1
    if bucket == len(price):
        bucket //= 2
        cursor[i, _WIDTH] *= 2
        for pair in range(bucket):
            low = 2 * pair + (price[2 * pair + 1, i, _LOW] < price[2 * pair, i, _LOW])
            high = 2 * pair + (price[2 * pair + 1, i, _HIGH] > price[2 * pair, i, _HIGH])
            price[pair, i, _LOW], when[pair, i, _LOW] = price[low, i, _LOW], when[low, i, _LOW]
            price[pair, i, _HIGH], when[pair, i, _HIGH] = price[high, i, _HIGH], when[high, i, _HIGH]
    cursor[i, _BUCKET], cursor[i, _LEFT] = bucket, cursor[i, _WIDTH]
    for side in range(2):
        price[bucket, i, side], when[bucket, i, side] = level, now


def _mean_move(last: F64, base: F64) -> float:
    """An instrument counts from its first price on. One whose market is closed does not move.

    Equal weights mean nothing once a price is zero or less, and the move is then NaN.
    """
    total, count = 0.0, 0
    for i in range(len(last)):
        if base[i] <= 0.0 or last[i] <= 0.0:
            return np.nan
        if base[i] > 0.0:
            total += last[i] / base[i] - 1.0
            count += 1
    return total / max(count, 1)


_digest_all = jit(_digest, nogil=True)
