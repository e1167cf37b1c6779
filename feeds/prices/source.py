"""One `[[data]]` table as a stream of checked bars, each with the instant at which it becomes known."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial

import numpy as np
import pyarrow as pa

from fxsim.engine.base.arrays import I64, U32, Flags
from fxsim.engine.base.durations import DAY, HOUR, WEEK
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.io.batch import SIDED_RANGES
from fxsim.engine.plugins.scope import COLUMN
from fxsim.feeds.base.rows import Rows, between, distinct, size, take
from fxsim.feeds.calendar.bar_clock import parse_bar
from fxsim.feeds.calendar.zones import dates_of, to_utc
from fxsim.feeds.cells.stamps import EARLIEST, LATEST
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices.adjustment import adjusted_and_raw
from fxsim.feeds.prices.bad_bars import located
from fxsim.feeds.prices.bar_checks import BLEMISHES, BadBarError, Checker
from fxsim.feeds.prices.filler import Filler
from fxsim.feeds.prices.hours import Hours
from fxsim.feeds.prices.index import SourceIndex, further_columns
from fxsim.feeds.prices.ordering import merged, whole_steps
from fxsim.feeds.prices.resample import Resampler
from fxsim.feeds.prices.store import Piece, depth
from fxsim.feeds.prices.suspicions import Finders, LengthFinder, SplitFinder, WeekendFinder
from fxsim.feeds.prices.timing import find_timing
from fxsim.feeds.readers.tables import BLOCK_ROWS
from fxsim.feeds.series.values import Stamps

COLUMNS = (
    "time",
    "instrument",
    "close",
    "open",
    "open_time",
    "high",
    "low",
    "volume",
    "close_spread",
    "open_spread",
    *SIDED_RANGES,
)
Watch = Callable[[Rows], None]
_TYPES = {"time": pa.int64(), "open_time": pa.int64(), "instrument": pa.uint32()}


class PriceSource:
    def __init__(self, spec: DataSpec, *, alone: bool = True, whole: bool = False) -> None:
        """`whole` says that no rows will come after those that are there now."""
        self.spec = spec
        self.whole = whole
        self.catalog = catalog = SourceIndex(spec)
        self.origin, self.label, self.symbols = catalog.origin, catalog.origin.label, catalog.symbols
        self.signed = np.zeros(len(self.symbols), bool)
        for pattern in spec._contracts:
            self.signed |= [symbol == pattern or fnmatchcase(symbol, pattern) for symbol in self.symbols]
        self.timing = find_timing(catalog, spec, alone)
        self.clock, self.market = self.timing.clock, self.timing.clock.market
        self.market_inferred = self.timing.stated_market is None
        self.hours = Hours(catalog, self.timing, spec, whole)
        self.counts: Counter[str] = Counter()  # of blemishes, in the latest pass
        self._resample = parse_bar(spec.resample) if parse_bar(spec.resample) != self.clock.bar else None
        self.bar, self.resampled = self._resample or self.clock.bar, bool(self._resample)
        self.new_resampler(Counter())  # refuses a length that cannot be built
        self._is_fixing = self.market.priced is not None and self.clock.dating is not None
        parts = {name.removeprefix("bid_") for name in catalog.columns}
        self._has_open = bool(self.clock.bar) and ("open" in parts or self._is_fixing)
        self.fields = self._find_fields(parts)
        count = sum(piece.count * piece.width for piece in catalog.pieces)
        self.rows: int | None = None if self._resample else count

    def batches(
        self,
        rows: int = BLOCK_ROWS,
        start: int | None = None,
        end: int | None = None,
        watch: Watch | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Bars known in [start, end], by time and then instrument, in batches of about `rows`."""
        self.counts = Counter()
        return map(to_batch, self.bars(self.counts, rows, start, end, watch=watch))

    def bars(
        self,
        counts: Counter[str],
        rows: int = BLOCK_ROWS,
        start: int | None = None,
        end: int | None = None,
        *,
        stamps: bool = False,
        as_written: bool = False,
        watch: Watch | None = None,
    ) -> Iterator[Rows]:
        """`stamps` adds each bar's own; `as_written` keeps filler and weekend bars and does not resample.

        `watch` is shown the bars before they are resampled.
        """
        start, end = (None if time is None else min(max(time, EARLIEST), LATEST) for time in (start, end))
        resampler = None if as_written else self.new_resampler(counts)
        empty = start is None and end is None
        for chunk in self._checked(counts, max(1, rows), start, end, stamps, as_written):
            if watch:
                watch(chunk)
            bars = between(resampler.push(chunk) if resampler else chunk, start, end)
            if size(bars):
                empty = False
                yield bars
        if resampler and (last := resampler.flush()) and size(last := between(last, start, end)):
            yield last
        elif empty:
            rule = next(
                (rule for name, rule in BLEMISHES.items() if counts[name]), BLEMISHES["missing_close"]
            )
            raise DataError(f"{self.label} has no usable prices. It has rows {rule}.")

    def last_times(self) -> dict[str, int]:
        return dict(self._last_times)

    def known_at(self, rows: Stamps) -> I64:
        """When this source's bars with each row's stamp close, or the last of its date or period."""
        stamps, market = self.instants(rows), self.market
        resampler = self.new_resampler(Counter())
        if rows.last_days is not None:
            closes = market.closes(self.last_sessions(rows.last_days))
            if self.bar < DAY:
                return self.hours.date_ends(closes, rows.last_days, rows.zones)
            return np.maximum(resampler.spans(closes)[1], closes) if resampler else closes
        if rows.dated and self.timing.dated and self.clock.resampled:  # as in the file's original
            times = market.closes(stamps // DAY)
            resampler = Resampler(
                self.bar, replace(self.clock, bar=DAY), Counter(), self.label, self._keeps_hours
            )
        elif rows.dated == self.timing.dated:
            times = self.clock.closes(stamps)
        elif not rows.dated:
            return stamps
        elif self.catalog.store.midnights and self.clock.bar == DAY and rows.zones:  # on snapshots' own index
            times = np.max([to_utc(stamps, zone) for zone in rows.zones], axis=0)
        else:
            times = market.closes(stamps // DAY)
            if self.bar < DAY:
                return self.hours.date_ends(times, stamps // DAY, rows.zones)
        return np.maximum(resampler.spans(times)[1], times) if resampler else times

    def instants(self, rows: Stamps) -> I64:
        """The stamps, with times that give no zone read in this source's."""
        return to_utc(rows.stamps, self.hours.zone) if rows.naive and not rows.dated else rows.stamps

    def last_sessions(self, days: I64) -> I64:
        """Each date or the last session before it. A shut day counts as one if it has a bar."""
        sessions = self.market.roll_back(days)
        if self.clock.bar > DAY or (sessions == days).all() or not len(extra := self._shut_days_with_bars):
            return sessions
        at = extra.searchsorted(days, "right") - 1
        return np.where(at >= 0, np.maximum(sessions, extra[at]), sessions)

    @cached_property
    def _shut_days_with_bars(self) -> I64:
        market, dated, found = self.market, self.clock.dating is not None, [np.empty(0, np.int64)]
        for bars in filter(size, self._checked(Counter(), BLOCK_ROWS, None, None, False, False)):
            if (shut := market.on_shut_days(bars["time"], dated)) is not None:
                found.append(distinct(market.days_after(bars["time"][shut] - 1)))
        days = distinct(np.concatenate(found))
        return days[~market.is_open(days)]

    def has_stamps_like(self, stamps: I64) -> Flags:
        """Whether a bar could have each stamp. Only the minutes count, as clocks change by the hour."""
        step = int(np.gcd(self.clock.bar, HOUR))
        return np.isin(stamps % step, self.catalog.store.head % step)

    @property
    def last_stamp(self) -> int:
        return max(piece.last for piece in self.catalog.pieces)

    @cached_property
    def dates(self) -> I64:
        """Those of all the rows, filler included, if they are stamped at midnight."""
        return distinct(np.concatenate([distinct(dates_of(stamps)) for stamps in self.catalog.stamps()]))

    @cached_property
    def further_columns(self) -> list[str]:
        """The names under which rows carry the columns that are no part of a bar, once those are read."""
        return sorted(
            {name for each, _ in self.catalog.readers for name in further_columns(each.table, each.layout)}
        )

    def read_further_columns(self) -> None:
        if self.further_columns and not self.catalog.further:
            self.catalog = SourceIndex(self.spec, further=True)

    def finders(self, watched: Flags, unsplit: Flags) -> Finders:
        """What looks for trouble in the `watched` symbols. Splits are sought in the `unsplit` raw shares."""
        raw = self.adjusted_and_raw[1]
        unsplit = watched & unsplit & ~self.signed & [symbol in raw for symbol in self.symbols]
        facts = self.symbols, self.market, self.clock.bar
        # A close that is stamped at its own time is right whatever its bar's length.
        is_settled = self.timing.stated_bar or (
            self.timing.stated_stamp == "close" and "open" not in self.fields
        )
        lengths = LengthFinder(self.symbols, self.clock.bar, np.full(len(watched), not is_settled))
        return Finders(SplitFinder(*facts, unsplit), WeekendFinder(*facts, watched), lengths)

    @property
    def adjusted(self) -> bool:
        return bool(self.adjusted_and_raw[0])

    @cached_property
    def adjusted_and_raw(self) -> tuple[set[str], set[str]]:
        return adjusted_and_raw(self.catalog, self.timing.adjusted)

    @cached_property
    def _last_times(self) -> dict[str, int]:
        """Reads back from the end, further each time, until every symbol has been met."""
        pieces, last = self.catalog.pieces, np.full(len(self.symbols), EARLIEST - 1)
        first, end = pieces[0].first, self.last_stamp
        span = 16 * max(self.bar, 10**9)
        while True:
            start = end - span if end - span > first else None
            for bars in self.bars(Counter(), start=start):
                last[bars["instrument"]] = bars["time"]
            if start is None or (last >= EARLIEST).all():
                return {self.symbols[i]: int(last[i]) for i in np.flatnonzero(last >= EARLIEST)}
            span *= 64

    def _find_fields(self, parts: set[str]) -> frozenset[str]:
        fields = parts & {"volume", "close_spread"} | (parts & {"high", "low"} if self.clock.bar else set())
        if "ask_close" in parts:
            fields.add("close_spread")
        if self._resample:
            fields |= {"high", "low"}
        if self._has_open or self._resample:
            fields |= {"open", "open_time", *(["open_spread"] if "close_spread" in fields else [])}
        if {"close_spread", "high"} <= fields:
            fields |= set(SIDED_RANGES)
        return frozenset(fields)

    def new_filler(self, counts: Counter[str], traded: Callable[[], Flags]) -> Filler:
        market, bar = self.market, self.clock.bar
        on_shut_days = out_of_hours = None
        if self.knows_shut_days:
            on_shut_days = partial(market.on_shut_days, dated=self.clock.dating is not None)
            if bar < DAY and market.exchange and self.spec.hours != "extended":
                out_of_hours = partial(market.out_of_hours, bar=bar)
        return Filler(len(self.symbols), counts, traded, on_shut_days, out_of_hours)

    @property
    def knows_shut_days(self) -> bool:
        """Whether a flat bar is filler on a day when the market is shut. An inferred market proves nothing."""
        if self.market_inferred or self.market.seven_day or self.timing.weekdays_only:
            return False
        return 0 < self.clock.bar <= DAY

    def new_resampler(self, counts: Counter[str]) -> Resampler | None:
        if not self._resample:
            return None
        return Resampler(self._resample, self.clock, counts, self.label, self._keeps_hours)

    def _keeps_hours(self) -> bool:
        self.hours.used = True
        return self.hours.keeps_hours

    def _checked(
        self,
        counts: Counter[str],
        rows: int,
        start: int | None,
        end: int | None,
        stamps: bool,
        as_written: bool,
    ) -> Iterator[Rows]:
        clock, catalog = self.clock, self.catalog
        checker = Checker(
            counts,
            clock,
            None if as_written else self.new_filler(counts, lambda: catalog.traded),
            self.signed,
        )
        # Enough beyond the range to finish a resampled bar, and to see that a bar was cut short.
        if start is not None and self._resample:
            start -= self._resample + (WEEK if self._resample > DAY else DAY if self._resample == DAY else 0)
        if start is not None and clock.bar > DAY:  # a long bar's open may depend on the bar before
            start -= 2 * clock.bar
        if end is not None and self._has_open and not clock.dating:
            end += 2 * clock.bar
        ends = clock.closes(
            np.array([(piece.first, piece.last) for piece in catalog.pieces]).ravel()
        ).reshape(-1, 2)
        wanted = [
            (int(first), piece)
            for (first, last), piece in zip(ends, catalog.pieces, strict=True)
            if (start is None or last >= start) and (end is None or first <= end)
        ]
        others = max(1, depth([piece for _, piece in wanted]) - 1)
        # Each slice of a piece has a fixed cost, and the merge holds a slice of every piece at once.
        height = max(min(rows, 256), rows // others, min(rows, 2048, (1 << 20) // others))
        streams = ((first, self._stream(piece, height, start, end, stamps)) for first, piece in wanted)
        for chunk in whole_steps(merged(streams), self.label):
            try:
                bars = checker.check(chunk)
            except BadBarError as error:
                raise located(error, catalog, clock, self.label) from None
            yield bars if as_written else self._on_trading_days(bars, counts)

    def _on_trading_days(self, bars: Rows, counts: Counter[str]) -> Rows:
        if not (self.timing.weekdays_only and size(bars)):
            return bars
        if (shut := self.market.on_shut_days(bars["time"], dated=True)) is None:
            return bars
        counts["weekend"] += int(shut.sum())
        return take(bars, ~shut)

    def _stream(
        self, piece: Piece, height: int, start: int | None, end: int | None, stamps: bool
    ) -> Iterator[Rows]:
        """One piece's rows, with their times and the source's instruments and columns."""
        codes, wide = self.catalog.codes(piece), bool(piece.reader.layout.matrices)
        for raw in piece.read(max(1, height // piece.width)):
            if end is not None and raw["stamp"][0] > end + WEEK:
                return
            rows = one_row_a_bar(between(self._timed(raw, stamps), start, end), codes, wide)
            if size(rows):
                self._fill(rows)
                yield rows

    def _timed(self, raw: Rows, stamps: bool) -> Rows:
        """The source's columns, with when each row opens and becomes known."""
        clock, stamp = self.clock, raw["stamp"]
        rows = {
            name: column
            for name, column in raw.items()
            if name in self._raw_columns or name.startswith(COLUMN)
        }
        rows["time"] = clock.each(clock.closes, stamp)
        if self._has_open:
            rows["open_time"] = clock.each(clock.opens, stamp)
        if stamps or clock.bar > DAY:
            rows["stamp"] = stamp
        return rows

    @cached_property
    def _raw_columns(self) -> set[str]:
        """Ticks have no open, high or low."""
        names = self.catalog.columns | {"instrument"}
        return {name for name in names if self.clock.bar or not name.endswith(("open", "high", "low"))}

    def _fill(self, rows: Rows) -> None:
        """Columns that some of the source's files lack, and the open of a fixing."""
        close = rows.get("close", rows.get("bid_close"))
        if "volume" in self.fields and "volume" not in rows:
            rows["volume"] = np.full(size(rows), np.nan)
        if close is not None and "adj_close" in self.catalog.columns:
            rows.setdefault("adj_close", close)
        if self.catalog.further:
            rows |= {name: np.full(size(rows), np.nan) for name in self.further_columns if name not in rows}
        if self._is_fixing and "bid_open" not in rows:
            rows.setdefault(
                "open", rows["close"] if "close" in rows else (rows["bid_close"] + rows["ask_close"]) / 2
            )


def open_prices(spec: DataSpec, *, alone: bool = True) -> PriceSource:
    """`alone=False` says that the book has other sources, so that the market and zone may not be assumed."""
    if spec.symbol and spec.symbols and spec.symbols != [spec.symbol]:
        raise ConfigError(
            "Give `symbol` to name one instrument or `symbols` to choose among several, not both."
        )
    return PriceSource(spec, alone=alone, whole=True)


def to_batch(bars: Rows) -> pa.RecordBatch:
    """Without copying, and without `pa.array`, which would import pandas."""
    names = [name for name in COLUMNS if name in bars] + [name for name in bars if name.startswith(COLUMN)]
    buffers = ([None, pa.py_buffer(np.ascontiguousarray(bars[name]))] for name in names)
    arrays = [
        pa.Array.from_buffers(_TYPES.get(name, pa.float64()), size(bars), buffer)
        for name, buffer in zip(names, buffers, strict=True)
    ]
    return pa.RecordBatch.from_arrays(arrays, names)


@lru_cache(maxsize=2)
def _tiled(codes: bytes, count: int) -> U32:
    """Every full batch of a wide table has the same instruments."""
    return np.frombuffer(codes * count, np.uint32)


def one_row_a_bar(rows: Rows, codes: I64, wide: bool) -> Rows:
    """With the source's instrument numbers. Symbols with a code of -1 are left out."""
    count, wanted = len(rows["time"]), codes >= 0
    if wide:
        columns = slice(None) if wanted.all() else wanted
        width = int(wanted.sum())
        rows = {
            name: column[:, columns].ravel() if column.ndim == 2 else np.repeat(column, width)
            for name, column in rows.items()
        }
        rows["instrument"] = _tiled(codes[columns].astype(np.uint32).tobytes(), count)
    elif "instrument" not in rows:
        rows["instrument"] = np.full(count, codes[0], np.uint32)
    elif (codes != np.arange(len(codes))).any():
        if not wanted.all():
            rows = take(rows, wanted[rows["instrument"]])
        rows["instrument"] = codes.astype(np.uint32)[rows["instrument"]]
    return rows
