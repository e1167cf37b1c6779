"""Merges several sources' bars, and the market events between them, into the engine's batches."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fxsim.engine.base.arrays import I64, U32
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.io.batch import OPENS, SIDED_RANGES, Batch, Columns, columns_of, no_rows
from fxsim.engine.loop import codes
from fxsim.feeds.base.rows import concat, sided_ranges, take
from fxsim.feeds.batches.market_events import MarketEvents, event_rows, in_event_order


class Merger:
    """Holds bars until every source has given all that comes before them.

    `book_index` has, for each source, the book's index of each of its instruments. `fields` are the optional
    columns that any source has. `slots` has, for each source, the series slots of its further columns.
    """

    def __init__(
        self,
        book_index: Sequence[U32],
        fields: Collection[str],
        market_events: MarketEvents,
        slots: Sequence[Mapping[str, I64]] = (),
    ) -> None:
        self._slots = slots
        self._cells: list[list[Columns]] = [[] for _ in slots]
        self._book_index = [
            None if np.array_equal(each, np.arange(len(each))) else each for each in book_index
        ]
        self._fields, self._market_events = fields, market_events
        self._closes: list[list[Columns]] = [[] for _ in book_index]
        self._opens: list[list[Columns]] = [[] for _ in book_index]
        self.released = LONG_AGO  # the last close that has gone out

    def held(self, source: int) -> int:
        return sum(len(part["time"]) for part in self._closes[source])

    def add(self, source: int, bars: Columns) -> None:
        book_index, close = self._book_index[source], bars["close"]
        if not len(close):
            return
        instrument = bars["instrument"] if book_index is None else book_index[bars["instrument"]]
        closes = {"time": bars["time"], "instrument": instrument, "close": close}
        closes |= {name: bars[name] for name in ("open", "high", "low") if name in bars}
        if "open" in self._fields or "high" in self._fields:
            closes.setdefault("open", close)
            if "high" not in closes:
                closes["high"] = np.maximum(closes["open"], close)
                closes["low"] = np.minimum(closes["open"], close)
        if "volume" in self._fields:
            closes["volume"] = bars["volume"] if "volume" in bars else np.full(len(close), np.nan)
        if "close_spread" in self._fields:
            closes["spread"] = bars["close_spread"] if "close_spread" in bars else np.zeros(len(close))
        if "ask_high" in self._fields:
            sided = (
                bars
                if "ask_high" in bars
                else sided_ranges(bars | closes | {"close_spread": closes["spread"]})
            )
            closes |= {name: sided[name] for name in SIDED_RANGES}
        self._closes[source].append(closes)
        if self._slots and (slots := self._slots[source]):
            places = np.column_stack([each[bars["instrument"]] for each in slots.values()]).ravel()
            values = np.column_stack([bars[name] for name in slots]).ravel()
            self._cells[source].append(
                event_rows(codes.SERIES, bars["time"].repeat(len(slots)), places, values)
            )
        if "open" in bars:
            opens = {"time": bars["open_time"], "instrument": instrument, "price": bars["open"]}
            if "spread" in closes:
                opens["spread"] = bars.get("open_spread", closes["spread"])
            self._opens[source].append(opens)

    def take(self, horizon: int) -> Batch | None:
        """All up to the last close at or before `horizon`. No bar still to come may open before that."""
        closes = _interleaved([_split_off(each, horizon) for each in self._closes])
        if not closes:
            return None
        until = int(closes["time"][-1])
        opens = _interleaved([_split_off(each, until - 1) for each in self._opens]) or no_rows(OPENS)
        first_price = int(min([closes["time"][0], *opens["time"][:1]]))
        market_events = self._market_events.between(self.released, until, first_price)
        if any(self._cells):
            cells = [part for each in self._cells for part in _split_off(each, until)]
            market_events = in_event_order([market_events, *cells])
        self.released = until
        return Batch(closes, opens, market_events)


def merge(
    merger: Merger, sources: Sequence[Iterator[pa.RecordBatch]], rows: int, end: int = NEVER
) -> Iterator[Batch]:
    """Read each source a batch ahead, which tells how far the others may go."""
    ahead = [_next_bars(source) for source in sources]
    horizon = LONG_AGO
    while horizon < end:
        for k, source in enumerate(sources):
            bars = ahead[k]
            if bars and (merger.held(k) < rows or _frontier(bars) <= horizon):
                merger.add(k, bars)
                ahead[k] = _next_bars(source)
        horizon = min(end, *map(_frontier, ahead))
        if batch := merger.take(horizon):
            yield batch


def _next_bars(source: Iterator[pa.RecordBatch]) -> Columns:
    return next((columns_of(batch) for batch in source if batch.num_rows), {})


def _frontier(bars: Columns) -> int:
    """The latest instant whose closes come before all of these bars' prices."""
    if not bars:
        return NEVER
    return int(bars["open_time"][0] if "open_time" in bars else bars["time"][0] - 1)


def _split_off(held: list[Columns], until: int) -> list[Columns]:
    """Remove and return the rows up to and including `until`."""
    taken = []
    while held and held[0]["time"][-1] <= until:
        taken.append(held.pop(0))
    if held and (count := int(held[0]["time"].searchsorted(until, "right"))):
        taken.append(take(held[0], slice(count)))
        held[0] = take(held[0], slice(count, None))
    return taken


def _interleaved(sources: Sequence[list[Columns]]) -> Columns:
    parts = [part for source in sources for part in source]
    if len(parts) <= 1:
        return parts[0] if parts else {}
    joined = concat(parts)
    if sum(map(bool, sources)) == 1:
        return joined
    order = np.argsort(joined["time"], kind="stable")
    return {name: column.take(order) for name, column in joined.items()}
