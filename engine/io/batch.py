"""What a simulation is fed: Arrow columns of closes, opens and market events, each in time order."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.state import ClockState, Rows

Columns: TypeAlias = dict[str, NDArray[Any]]

OPENS = {"time": np.int64, "instrument": np.uint32, "price": np.float64}
SIDED_RANGES = ("bid_high", "bid_low", "ask_high", "ask_low")
MARKET_EVENTS = {"time": np.int64, "kind": np.uint8, "slot": np.int64, "value": np.float64}

_ABSENT = np.empty(0)
_DTYPES = {pa.int64(): np.int64, pa.uint32(): np.uint32, pa.uint8(): np.uint8, pa.float64(): np.float64}


def no_rows(dtypes: dict[str, Any]) -> Columns:
    return {name: np.empty(0, dtype) for name, dtype in dtypes.items()}


def no_closes() -> Columns:
    return no_rows({"time": np.int64, "instrument": np.uint32, "close": np.float64})


def columns_of(batch: pa.RecordBatch) -> Columns:
    """NumPy views of Arrow columns without nulls. Nothing is copied, and pandas is not imported."""
    return {
        name: np.frombuffer(
            column.buffers()[1], _DTYPES[column.type], len(column), column.offset * column.type.byte_width
        )
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }


def arrow_array(values: NDArray[Any], kind: pa.DataType | None = None) -> pa.Array:
    """An Arrow view of a contiguous array."""
    return pa.Array.from_buffers(
        kind or pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]
    )


@dataclass(frozen=True)
class Batch:
    """A stretch of the run. It ends with the closes and market events of an instant, and has all before them.

    `closes` has time, instrument and close, and may have open, high, low, volume, spread and the `SIDED_RANGES`.
    `opens` has time, instrument and price, and may have spread. A market event's `slot` is a series slot, an
    instrument, a roll's weekday or the number of the day that begins, with the days until the next session as
    its `value`.
    """

    closes: Columns
    opens: Columns = field(default_factory=lambda: no_rows(OPENS))
    market_events: Columns = field(default_factory=lambda: no_rows(MARKET_EVENTS))
    _rows: dict[bool, Rows] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.closes, self.opens, self.market_events)

    def __len__(self) -> int:
        return len(self.closes["time"])

    def rows(self, whole_bars: bool = True) -> Rows:
        """Without `whole_bars`, plugins are not shown the open, high, low and volume of closed bars."""
        if whole_bars not in self._rows:
            self._rows[whole_bars] = self._new_rows(whole_bars)
        return self._rows[whole_bars]._twin()

    def _new_rows(self, whole_bars: bool) -> Rows:
        closes, opens, close = self.closes, self.opens, self.closes["close"]
        columns: dict[str, Any] = {
            **{name: closes[name] for name in ("time", "instrument", "close")},
            **{name: closes.get(name, close) for name in ("high", "low")},
            "has_ranges": "high" in closes,
            "open": closes.get("open", close) if whole_bars else _ABSENT,
            "volume": closes.get("volume", _ABSENT) if whole_bars else _ABSENT,
            "spread": closes.get("spread", _ABSENT),
            **{name: closes.get(name, _ABSENT) for name in SIDED_RANGES},
            **{f"open_{name}": opens[name] for name in OPENS},
            "open_spread": opens.get("spread", _ABSENT),
            **{f"event_{name}": self.market_events[name] for name in MARKET_EVENTS},
        }
        return Rows(**columns)


def seek(rows: Rows, clock: ClockState) -> None:
    """Skip what the clock has already seen, so that a batch may overlap the one before."""
    rows.row = int(rows.time.searchsorted(clock.closed, "right"))
    rows.event_row = int(rows.event_time.searchsorted(clock.closed, "right"))
    rows.next_event = int(rows.event_time[rows.event_row]) if rows.event_row < len(rows.event_time) else NEVER
    rows.open_row = int(rows.open_time.searchsorted(max(clock.opened, clock.closed - 1), "right"))
