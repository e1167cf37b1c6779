"""Rows on standard input: JSON lines, or an Arrow IPC stream."""

import codecs
import io
import logging
import os
import queue
import select
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.live.buffer import Arrival, ignore
from fxsim.feeds.live.first_row import LABEL, labelled, one_row, with_later_keys
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.readers.json_rows import (
    ArrowRows,
    Complain,
    Records,
    parse_records,
)
from fxsim.feeds.readers.lines import TOO_LONG, WholeLines
from fxsim.feeds.readers.roles import price_layout
from fxsim.feeds.readers.tables import Block

MOST_PREAMBLE = 20  # lines, such as a vendor's greeting, that may come before the first bar
MESSAGE_BYTES = 1 << 30
_EXPECTED = "Standard input takes bars as JSON objects, one a line, or as an Arrow IPC stream."
_ARROW = b"\xff"
_READ_BYTES = 1 << 16
_READ_AHEAD = 16
_ARROW_ROWS = 1 << 15
_FIRST_BYTES = 1 << 22  # of history that are looked at before the session begins
_PAUSE = 0.02  # seconds without a row, after which history has all come

Item: TypeAlias = bytes | pa.RecordBatch | DataError | None  # bytes are whole lines, and None is the end

log = logging.getLogger("fxsim")


class Pipe:
    """A thread reads, so that nothing waits on a half-written message.

    Lines on a plain descriptor need none after the first, which saves waking two threads for each bar.
    """

    is_essential = True

    def __init__(self, stream: IO[bytes] | None) -> None:
        raw = stream or io.FileIO(0, closefd=False)
        if raw.isatty():
            raise ConfigError("A [[data]] path of '-' reads standard input. Pipe a feed into the command.")
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._pending: list[Item] = []
        self._row, self.ended = 1, False
        self._reader: LiveReader | None = None
        self._raw = raw
        self._direct: Iterator[Item] | None = None
        threading.Thread(target=self._pump, daemon=True, name="fxsim-stdin").start()

    def _pump(self) -> None:
        items = _items(getattr(self._raw, "read1", self._raw.read))
        first = next(items)
        if isinstance(first, bytes) and isinstance(self._raw, io.FileIO) and os.name == "posix":
            self._direct = items
            self._queue.put(first)
        else:
            for item in chain([first], items):
                self._put(item)

    def _put(self, item: Item) -> None:
        """A client that is far ahead has to wait. A bounded queue would do this too, and wake more slowly."""
        self._queue.put(item)
        while self._queue.qsize() >= _READ_AHEAD:
            time.sleep(0.002)

    def wait(self, seconds: float | None) -> bool:
        """Returns as soon as something comes, and says whether it did."""
        if self._direct and self._queue.empty():
            if not select.select([self._raw], [], [], seconds)[0]:
                return False
            self._pending.append(next(self._direct, None))
            return True
        try:
            self._pending.append(self._queue.get(timeout=seconds))
        except queue.Empty:
            time.sleep(0)  # a caller that never waits would keep the GIL from the thread that reads
            return False
        return True

    def first_row(self, spec: DataSpec, seconds: float) -> pa.Table:
        """With the keys of the rows that are close behind it, for up to `seconds`. None of them is used up."""
        row, until = self._first_bar(spec), time.monotonic() + seconds
        while (
            isinstance(self._pending[-1], bytes | pa.RecordBatch)
            and sum(map(_bytes_in, self._pending)) < _FIRST_BYTES
            and time.monotonic() < until
            and self.wait(_PAUSE)
        ):
            pass
        return with_later_keys(row, parse_records(_text_of(self._pending), LABEL, 1, ignore), spec)

    def first_stamps(self, reader: LiveReader) -> I64:
        """Those of the rows that have come. `reader` is not the one that will read them in earnest."""
        block = self._block(self._pending, ignore)
        stamps = [parsed.rows["stamp"] for parsed in reader.readable(block, ignore)] if block else []
        return np.unique(np.concatenate([np.empty(0, np.int64), *stamps]))

    def _first_bar(self, spec: DataSpec) -> pa.Table:
        """Waits for a row with a time and a price, which shows what the rows are like."""
        reason, passed = f"{LABEL} ended before its first row.", 0
        while passed < MOST_PREAMBLE:
            self.wait(None)
            if (item := self._pending[-1]) is None:
                break
            if isinstance(item, DataError):
                raise item
            if isinstance(item, bytes) and not item.strip():  # there may be no end of these
                self._pending.pop()
                self._row += item.count(b"\n")
                continue
            rows = filter(bytes.strip, item.splitlines()) if isinstance(item, bytes) else [item.slice(0, 1)]
            for row in rows:
                try:
                    table = one_row(row)
                    price_layout(labelled(table), spec)
                    return table
                except DataError as error:
                    if not isinstance(row, bytes):
                        raise
                    if row == TOO_LONG:
                        raise DataError(f"{LABEL}: {error} {_EXPECTED}") from None
                    reason, passed = f"{error} {_EXPECTED}", passed + 1
                    if passed == MOST_PREAMBLE:
                        break
                    log.warning("Waiting for a first bar: %s", error)
        raise DataError(reason)

    def read_as(self, sample: pa.Table, spec: DataSpec, index: Mapping[str, int]) -> None:
        self._new_reader = partial(LiveReader, labelled(sample), spec, index)
        self._reader = self._new_reader()
        self._names, self._name = sample.column_names, next(iter(index))

    def read_further_columns(self) -> None:
        self._reader = self._new_reader(further=True)

    def arrivals(self, complain: Complain) -> Iterator[Arrival]:
        while self._may_have_more() and self.wait(0):
            pass
        items, self._pending = self._pending, []
        if block := self._block(items, complain):
            assert self._reader is not None
            self._row += block.height
            yield Arrival(self._reader, block, self._name)
        for item in items:
            if isinstance(item, DataError):
                raise item
            self.ended |= item is None

    def _may_have_more(self) -> bool:
        """A short read has emptied the descriptor."""
        if self.ended or len(self._pending) >= _READ_AHEAD:
            return False
        last = self._pending[-1] if self._pending else None
        return not (self._direct and isinstance(last, bytes) and len(last) < _READ_BYTES // 2)

    def _block(self, items: list[Any], complain: Complain) -> Block | None:
        if text := _text_of(items):
            return Records(self._row, parse_records(text, f"{LABEL}, row", self._row, complain), self._names)
        if not (batches := [item for item in items if isinstance(item, pa.RecordBatch)]):
            return None
        if missing := set(self._names).difference(batches[0].schema.names):
            raise DataError(f"{LABEL} lacks {', '.join(sorted(missing))}, which the session began with.")
        return ArrowRows(
            self._row, batches[0] if len(batches) == 1 else pa.concat_batches(batches), self._names
        )

    def position(self) -> None:
        return None


def _text_of(items: list[Item]) -> bytes:
    return b"".join([item for item in items if isinstance(item, bytes)])


def _bytes_in(item: Any) -> int:
    return len(item) if isinstance(item, bytes) else item.nbytes


def _items(read: Callable[[int], bytes]) -> Iterator[Item]:
    """Each item of lines takes one read."""
    try:
        data = read(_READ_BYTES)
        if data.startswith(_ARROW):
            for batch in pa.ipc.open_stream(_Exactly(read, data)):
                batch.validate(full=True)
                yield from (batch.slice(at, _ARROW_ROWS) for at in range(0, batch.num_rows, _ARROW_ROWS))
        elif data:
            lines = WholeLines()
            yield lines.add(data.removeprefix(codecs.BOM_UTF8))
            while data := read(_READ_BYTES):
                yield lines.add(data)
            yield lines.add(b"\n") if lines.rest else b""
    except (OSError, ValueError, pa.ArrowException) as error:
        yield DataError(f"{LABEL} cannot be read any further: {error}")
    yield None


class _Exactly(io.RawIOBase):
    """Arrow takes a short read for the end of its stream."""

    def __init__(self, read: Callable[[int], bytes], first: bytes) -> None:
        self._read, self._held = read, bytearray(first)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        if size > MESSAGE_BYTES:
            raise ValueError(f"an Arrow message is over the limit of {MESSAGE_BYTES:,} bytes")
        while len(self._held) < size and (more := self._read(_READ_BYTES)):
            self._held += more
        data = bytes(self._held[:size])
        del self._held[:size]
        return data
