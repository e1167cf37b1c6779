"""Delivers the loop's events to subscribers, by type. A type that nobody takes is not even written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxsim.engine.base.durations import to_datetimes
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import arrow_array
from fxsim.engine.io.events import LOOP_EVENTS, Event
from fxsim.engine.loop.state import Log, Logs
from fxsim.engine.native.layout import Kind
from fxsim.engine.plugins.base import per_class

Taken = TypeVar("Taken", bound=Event)
Written = list[tuple[type[Event], dict[str, NDArray[Any]]]]  # each type's rows, as the loop's columns

TIME = pa.timestamp("ns", "UTC")
SMALLEST_LOG = 1024
LARGEST_LOG = 400_000

_COLUMNS = {field.name: field.item for field in Log._layout.fields if field.kind is Kind.ARRAY}
_NO_COLUMNS: dict[str, Any] = {name: np.empty(0, dtype) for name, dtype in _COLUMNS.items()}


def new_logs() -> Logs:
    off: Any = Log(**_NO_COLUMNS)
    return Logs(**{kind.log: off for kind in LOOP_EVENTS})


class Bus:
    """Subscribers only observe. Objects arrive in the order that things happened, whatever the batch size."""

    def __init__(
        self, logs: Logs, symbols: Sequence[str], sleeves: Sequence[str], costs: Sequence[str], burst: int
    ):
        self._logs, self._burst = logs, burst  # the most events of a type that one instant can add
        self._labels = {"symbol": [*symbols, ""], "sleeve": list(sleeves), "name": list(costs)}
        self._dictionaries: dict[tuple[type[Event], str], pa.Array] = {}
        self._single: list[tuple[type[Event], Callable[[Any], object]]] = []
        self._batched: dict[type[Event], list[Callable[[pa.RecordBatch], object]]] = {}
        self._open: dict[type[Event], Log] = {}
        self._outlet: Callable[[Written], object] | None = None

    def subscribe(self, kind: type[Taken], handler: Callable[[Taken], object]) -> None:
        """Call `handler` with each event of this type. `Event` itself takes them all."""
        if not (isinstance(kind, type) and issubclass(kind, Event)):
            raise ConfigError(f"Subscribe to a type such as fxsim.events.Fill, not to {kind!r}.")
        self._single.append((kind, handler))
        self._logs.ordered = True
        for each in LOOP_EVENTS:
            if issubclass(each, kind):
                self._turn_on(each)

    def subscribe_batches(self, kind: type[Event], handler: Callable[[pa.RecordBatch], object]) -> None:
        """Call `handler` with Arrow batches of one of the loop's types, which it may keep."""
        self._batched.setdefault(kind, []).append(handler)
        self._turn_on(kind)

    @property
    def delivers_objects(self) -> bool:
        return bool(self._single)

    def publish(self, event: Event) -> None:
        """Deliver an event that arose outside the loop."""
        for kind, handler in self._single:
            if isinstance(event, kind):
                handler(event)

    def empty_batch(self, kind: type[Event]) -> pa.RecordBatch:
        return self.batch(kind, _NO_COLUMNS)

    def expect(self, rows: int) -> None:
        """Size the busiest logs for a run of this many bars, so that the loop seldom has to stop."""
        even = rows // (1 + rows // LARGEST_LOG)  # so that the last is well filled too, and needs no copy
        for kind, log in self._open.items():
            if kind.log in ("equity", "fill") and log.limit < even and not log.count:
                log.limit = even
                for name, column in self._columns(log.limit).items():
                    log._rebind(name, _pooled_like(column) if name in _sources(kind).values() else column)

    def divert(self, outlet: Callable[[Written], object]) -> None:
        """Send every event to `outlet`, numbered. Subscribers hear of none until it calls `deliver`."""
        self._outlet, self._logs.ordered = outlet, True
        for kind in LOOP_EVENTS:
            self._turn_on(kind)

    def flush(self) -> None:
        written = [(kind, self._take(kind, log)) for kind, log in self._open.items() if log.count]
        (self._outlet or self.deliver)(written)

    def deliver(self, written: Written) -> None:
        streams, serials = [], []
        for kind, columns in written:
            if kind in self._batched:
                batch = self.batch(kind, columns)
                for handler in self._batched[kind]:
                    handler(batch)
            if handlers := [handler for taken, handler in self._single if issubclass(kind, taken)]:
                streams.append((self._objects(kind, columns), handlers))
                serials.append(columns["serial"])
        # Each object is made at its turn: the collector would go through a batch of them again and again.
        for turn in _turns(serials):
            events, handlers = streams[turn]
            event = next(events)
            for handler in handlers:
                handler(event)

    def describe(self, kind: type[Event]) -> dict[str, tuple[str, list[str] | None]]:
        """Each field's column in the log and, if it is text, what its codes stand for."""
        return {
            name: (source, list(self._texts(kind, name)) if _COLUMNS[source] == np.uint32 else None)
            for name, source in _sources(kind).items()
        }

    def discard(self) -> None:
        for log in self._open.values():
            log.count = 0

    def _turn_on(self, kind: type[Event]) -> None:
        if kind not in self._open:
            limit = 16 * SMALLEST_LOG
            self._open[kind] = Log(on=True, limit=limit, **self._columns(limit))
            self._logs._rebind(kind.log, self._open[kind])

    def _columns(self, limit: int) -> dict[str, Any]:
        return {name: np.empty(limit + self._burst + 1, dtype) for name, dtype in _COLUMNS.items()}

    def _take(self, kind: type[Event], log: Log) -> dict[str, NDArray[Any]]:
        """A well-filled buffer is handed over whole; from a sparse one the rows are copied."""
        count, log.count = log.count, 0
        names = [*_sources(kind).values(), *(["serial"] if self._logs.ordered else [])]
        columns = {name: getattr(log, name)[:count] for name in names}
        if count < max(log.limit // 2, SMALLEST_LOG):
            return {name: column.copy() for name, column in columns.items()}
        for name in names:
            log._rebind(name, _pooled_like(getattr(log, name)))
        return columns

    def _texts(self, kind: type[Event], name: str) -> Sequence[str]:
        return self._labels.get(name, kind.labels)

    def batch(self, kind: type[Event], columns: dict[str, NDArray[Any]]) -> pa.RecordBatch:
        arrays = {}
        for name, source in _sources(kind).items():
            arrays[name] = arrow_array(columns[source], TIME if name == "time" else None)
            if columns[source].dtype == np.uint32:
                if (kind, name) not in self._dictionaries:
                    self._dictionaries[kind, name] = text_array(self._texts(kind, name))
                arrays[name] = pa.DictionaryArray.from_arrays(
                    arrays[name], self._dictionaries[kind, name], safe=False
                )
        return pa.RecordBatch.from_arrays(list(arrays.values()), names=list(arrays))

    def _objects(self, kind: type[Event], columns: dict[str, NDArray[Any]]) -> Iterator[Event]:
        values: list[Any] = []
        for name, source in _sources(kind).items():
            column: Any = to_datetimes(columns[source]) if name == "time" else columns[source].tolist()
            if columns[source].dtype == np.uint32:
                column = map(self._texts(kind, name).__getitem__, column)
            values.append(column)
        return map(kind, *values)


def _pooled_like(column: NDArray[Any]) -> NDArray[Any]:
    """From Arrow's pool, which keeps its pages: faulting in fresh ones takes a tenth of a simple run."""
    return np.frombuffer(pa.allocate_buffer(column.nbytes), column.dtype)


def _turns(serials: list[NDArray[Any]]) -> list[int]:
    """Whose event is next, each time, given each type's serial numbers."""
    if not serials:
        return []
    owners = np.arange(len(serials)).repeat([len(each) for each in serials])
    turns: list[int] = owners[np.concatenate(serials).argsort(kind="stable")].tolist()
    return turns


@per_class
def _sources(kind: type[Event]) -> dict[str, str]:
    """The log's column for each field."""
    numbers, named = iter("abc"), {"time": "time", "symbol": "instrument", "sleeve": "sleeve"}
    return {
        field.name: named.get(field.name) or ("code" if field.type is str else next(numbers))
        for field in fields(kind)
    }


def text_array(texts: Sequence[str]) -> pa.Array:
    """Built from buffers, because `pa.array` imports pandas."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
