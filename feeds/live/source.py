"""A price source that goes on after the rows from which it was opened."""

import copy
import time as wall
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.engine.base.durations import DAY, LONG_AGO, WEEK, format_instant
from fxsim.engine.base.errors import FxsimError
from fxsim.engine.base.words import listed
from fxsim.feeds.base.rows import Rows, by_stamp, size, take
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.prices.bar_checks import BadBarError, Checker
from fxsim.feeds.prices.hours import Hours
from fxsim.feeds.prices.source import PriceSource, one_row_a_bar
from fxsim.feeds.prices.store import SAMPLE
from fxsim.feeds.prices.timing import Timing, find_timing
from fxsim.feeds.readers.json_rows import Complain
from fxsim.feeds.readers.row_reader import Parsed

HISTORY_ROWS = 1 << 15


class LiveSource(PriceSource):
    """The rows that it is opened from settle its symbols, columns and clock for the whole session."""

    def __init__(self, spec: DataSpec, *, alone: bool, label: str | None = None) -> None:
        super().__init__(spec, alone=alone)
        self.label = label or self.label
        self.rows = None
        self.resampler = self.new_resampler(self.counts)
        self._alone, self.traded = alone, np.zeros(len(self.symbols), bool)
        self.flat_untraded: list[int] = []  # symbols that had had no volume when a flat bar without any came
        self.filler = self.new_filler(self.counts, self._traded_at_flat_bar)
        self.checker = Checker(self.counts, self.clock, self.filler, self.signed)
        self._closes_before, self._checking = self.filler.last_close, np.empty(0, np.uint32)

    def _traded_at_flat_bar(self) -> Flags:
        if len(untraded := self._checking[~self.traded[self._checking]]):
            self.flat_untraded = sorted({*self.flat_untraded, *untraded.tolist()})
        return self.traded

    def timing_with(self, head: I64) -> Timing:
        """That of a file with these first stamps."""
        catalog = copy.copy(self.catalog)
        catalog.store = copy.copy(catalog.store)
        catalog.store.head = head
        return find_timing(catalog, self.spec, self._alone)

    def settle(self, stamps: I64) -> None:
        """Take the clock and the hours from these stamps too, of rows that it was not opened from."""
        catalog = copy.copy(self.catalog)
        if self.clock.bar:
            with suppress(FxsimError):  # the review tells of this
                head = np.union1d(self.catalog.store.head, stamps)[:SAMPLE]
                self.timing, self.catalog.store.head = self._foreseen(head), head
        if len(stamps):
            first, last, rows = int(stamps[0]), int(stamps[-1]), [{"stamp": stamps}]
            piece = replace(catalog.pieces[0], first=first, last=last, read=lambda _: iter(rows), part=None)
            catalog.pieces = [piece]
        self.clock, self.hours = self.timing.clock, Hours(catalog, self.timing, self.spec, whole=False)

    def _foreseen(self, head: I64) -> Timing:
        """Stamps of a single day are taken to go on to its close, and on the next day again."""
        timing, market, bar = self.timing_with(head), self.market, self.clock.bar
        first, last = market.days_after(head[[0, -1]])
        if bar >= DAY or first < last or market.round_the_clock:
            return timing
        close, next_close = market.closes(np.array([last, last + 1]))
        final = head[-1] + (close - 1 - head[-1]) // bar * bar
        regular = self.timing_with(np.union1d(head, [final, final + next_close - close])).clock.regular_hours
        return replace(timing, clock=replace(timing.clock, regular_hours=regular))

    def read_further_columns(self) -> None:
        head = self.catalog.store.head
        super().read_further_columns()
        self.catalog.store.head = head  # `settle` may have added to it

    def names(self, which: Flags) -> str:
        return listed([self.symbols[i] for i in np.flatnonzero(which)])

    def history(self) -> Iterator[Rows]:
        """Checked, and not resampled."""
        if "volume" in self.fields:
            self.traded |= self.catalog.traded
        return self._checked(self.counts, HISTORY_ROWS, None, None, False, False)

    def groups(self) -> tuple[I64, I64]:
        """For each symbol, a number shared by those that share a file, and when that group's history ends."""
        group, ends = np.arange(len(self.symbols)), np.full(len(self.symbols), LONG_AGO)
        in_file: dict[int, list[int]] = {}
        for piece in self.catalog.pieces:
            codes = [code for code in self.catalog.codes(piece) if code >= 0]
            ends[codes] = np.maximum(ends[codes], self.clock.closes(np.array([piece.last])))
            in_file.setdefault(id(piece.reader), []).extend(codes)
        for codes in filter(None, in_file.values()):
            group[np.isin(group, group[codes])] = group[codes].min()
        np.maximum.at(ends, group, ends.copy())
        return group, ends[group]

    def timed(self, reader: LiveReader, parsed: Parsed, name: str) -> Rows | None:
        """One row a bar, in time order. `name` is the symbol of rows that give none."""
        rows = self._timed(parsed.rows if parsed.ordered else by_stamp(parsed.rows), stamps=False)
        if "instrument" not in rows:  # or else the reader has given the source's own numbers
            codes = self.catalog.codes_of(parsed.symbols or [name])
            rows = one_row_a_bar(rows, codes, bool(reader.layout.matrices))
        self._fill(rows)
        return rows if size(rows) else None

    def checked(self, rows: Rows, latest: int, complain: Complain) -> Iterator[tuple[Rows, Rows]]:
        """Sound rows, and the bars made of them. Rows are halved until their faults stand alone.

        `latest` is the time of the source's latest row.
        """
        counted, self._closes_before = dict(self.counts), self.filler.last_close.copy()
        self._checking = rows["instrument"]
        try:
            self._refuse_future(rows, latest)
            if "volume" in rows and np.count_nonzero(self.traded) < len(self.traded):
                self.traded[rows["instrument"][rows["volume"] > 0]] = True
            bars = self._on_trading_days(self.checker.check(rows), self.counts)
        except BadBarError as error:
            self.counts.subtract(self.counts - Counter(counted))
            if size(rows) == 1:
                complain(f"{self.symbols[error.instrument]} at {format_instant(error.time)}: {error}.")
                return
            for half in (slice(size(rows) // 2), slice(size(rows) // 2, None)):
                yield from self.checked(take(rows, half), latest, complain)
        else:
            yield rows, bars

    def remember_only(self, bars: Rows) -> None:
        """Of those just checked. Filler is known by the close before it, which a late row must not supply."""
        self.filler.last_close[:] = self._closes_before
        self.filler.last_close[bars["instrument"]] = bars["close"]

    def _refuse_future(self, rows: Rows, latest: int) -> None:
        """One mistyped year would make every later row late."""
        last = rows["time"].item(-1)
        if latest > LONG_AGO and last > max(latest, wall.time_ns()) + WEEK + 2 * max(self.clock.bar, DAY):
            raise BadBarError("it is far in the future", last, int(rows["instrument"][-1]))

    def last_times(self) -> dict[str, int]:
        return {}
