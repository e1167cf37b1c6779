"""Carrying live bars to the journal and to the loop."""

import numpy as np

from fxsim.engine.io.batch import Batch
from fxsim.papertrade.feeds.feed import batch_of, parts_of
from fxsim.papertrade.store.packing import pack, unpack

SMALL = 1024  # rows


class BatchBuffer:
    """Live batches mostly have one shape, and refilling the last is quicker than describing and binding another."""

    def __init__(self) -> None:
        self._shape: object = None
        self._kept, self._head = Batch({}), b""
        self._memories: list[memoryview] = []

    def load(self, batch: Batch) -> tuple[Batch, bytes]:
        """A batch with these rows, which the next call may overwrite, and the same packed."""
        parts, shape, contents = parts_of(batch), [], list[bytes]()
        for columns in parts.values():
            shape.append((count := len(columns["time"]), *columns))
            if count:
                contents += map(np.ndarray.tobytes, columns.values())
        if shape != self._shape:
            packed = pack(parts)
            return (self._keep(shape, packed) if len(batch) <= SMALL else batch), packed
        for memory, content in zip(self._memories, contents, strict=True):
            memory[:] = content
        return self._kept, b"".join([self._head, *contents])

    def _keep(self, shape: object, packed: bytes) -> Batch:
        parts = unpack(packed)
        self._shape, self._kept, self._head = shape, batch_of(parts), packed[: packed.index(b"\n") + 1]
        self._memories = [
            each.data.cast("B") for part in parts.values() for each in part.values() if len(each)
        ]
        return self._kept
