"""What a file holds, what was assumed about it and what was found wrong, as plain values."""

from collections import Counter
from typing import Any

import numpy as np

from fxsim.engine.base.durations import DAY, to_datetime
from fxsim.feeds.base.rows import Rows, size
from fxsim.feeds.calendar.bar_clock import format_bar
from fxsim.feeds.calendar.zones import dates_of
from fxsim.feeds.inspect.gaps import SHOWN, Gaps
from fxsim.feeds.prices import notes
from fxsim.feeds.prices.complete_spec import complete_series_spec, complete_spec
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.prices.suspicions import Jump
from fxsim.feeds.series.series import Series


class Ends:
    """Each symbol's count of rows, and its first and last."""

    def __init__(self, symbols: list[str], dated: bool) -> None:
        self._symbols, self._dated = symbols, dated
        self._rows = np.zeros(len(symbols), np.int64)
        self._ends: dict[str, dict[int, tuple[int, int, float]]] = {"first": {}, "last": {}}

    def add(self, rows: Rows) -> None:
        codes, positions = rows["instrument"], np.arange(size(rows))
        counts = np.bincount(codes, minlength=len(self._symbols))
        first, last = np.zeros_like(counts), np.zeros_like(counts)
        first[codes[::-1]], last[codes] = positions[::-1], positions
        for code in np.flatnonzero(counts).tolist():
            for end, row in (("first", first[code]), ("last", last[code])):
                if end == "last" or not self._rows[code]:
                    self._ends[end][code] = (
                        int(rows["stamp"][row]),
                        int(rows["time"][row]),
                        float(rows["close"][row]),
                    )
        self._rows += counts

    def by_symbol(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for code in np.flatnonzero(self._rows).tolist():
            entry = found.setdefault(self._symbols[code], {"rows": int(self._rows[code])})
            for end, ends in self._ends.items():
                stamp, known, close = ends[code]
                written = _iso(int(dates_of(np.array(stamp))) * DAY)[:10] if self._dated else _iso(stamp)
                entry |= {end: written, f"{end}_close": close, f"{end}_known": _iso(known)}
        return found


def describe_prices(source: PriceSource) -> dict[str, Any]:
    """`symbols` gives the bars as the file has them; `bars` counts those that a run would see."""
    ends = Ends(source.symbols, source.timing.dated)
    for bars in source.bars(Counter(), stamps=True, as_written=True):
        ends.add(bars)
    source.counts = Counter()
    everything = np.ones(len(source.symbols), bool)
    finders = source.finders(everything, everything)
    jumps: list[Jump] = []
    gaps, count = Gaps(source.symbols, source.market, source.bar), 0
    for bars in source.bars(source.counts, watch=lambda bars: jumps.extend(finders.add(bars))):
        gaps.add(bars)
        count += size(bars)
    doubts = finders.problems()
    layout = source.catalog.layout
    columns = {"time": layout.time, "time_of_day": layout.clock, "symbol": layout.key} | layout.values
    return {
        "kind": "prices",
        "files": len(source.origin.files),
        "format": layout.format.name,
        "columns": {role: layout.names[at] for role, at in columns.items() if at is not None},
        "unused": list(source.catalog.unused),
        "spec": complete_spec(source),
        "market": source.market.name,
        "bar": format_bar(source.bar),
        "adjusted": source.adjusted,
        "rows": sum(piece.count for piece in source.catalog.pieces),
        "bars": count,
        "symbols": ends.by_symbol(),
        "notes": [
            note.removeprefix(f"{source.label}: ")
            for note in (*doubts, *notes.assumed([source]), *notes.blemishes([source]))
        ],
        "blemishes": dict(+source.counts),
        "gaps": {
            "count": gaps.count,
            "longest": [gap | {"from": _iso(gap["from"]), "to": _iso(gap["to"])} for gap in gaps.longest],
        },
        "possible_splits": {
            "count": len(jumps),
            "first": [jump._asdict() | {"time": _iso(jump.time)} for jump in jumps[:SHOWN]],
        },
    }


def describe_series(series: Series) -> dict[str, Any]:
    ends = Ends(series.keys or [series.column], series.day is not None)
    stamps = series.stamp if series.day is None else series.day * DAY
    ends.add({"instrument": series.key, "stamp": stamps, "time": series.time, "close": series.value})
    layout = series.reader.layout
    columns = {"time": layout.time, "time_of_day": layout.clock, "key": layout.key}
    return {
        "kind": "series",
        "files": len(series.origin.files),
        "columns": {role: layout.names[at] for role, at in columns.items() if at is not None}
        | ({"value": series.column} if series.column else {}),
        "unused": [layout.names[at] for at in layout.unused() if layout.names[at] != series.spec.release],
        "spec": complete_series_spec(series),
        "rows": series.rows_read,
        "symbols": ends.by_symbol(),
        "notes": series.remarks,
    }


def _iso(instant: int) -> str:
    return to_datetime(instant).isoformat()
