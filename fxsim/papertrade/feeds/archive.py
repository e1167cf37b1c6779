"""Live bars in the journal, and what it can tell a source of the rows that it has given."""

from collections.abc import Callable, Iterator

import numpy as np

from fxsim.engine.base.arrays import I64, U32
from fxsim.engine.io.batch import Batch, no_closes
from fxsim.feeds.base.rows import Rows, between, concat, take
from fxsim.papertrade.feeds.feed import batch_of, parts_of
from fxsim.papertrade.store.journal import Journal, Receipt
from fxsim.papertrade.store.packing import pack, unpack


def journalled(journal: Journal, after: int) -> Iterator[Batch]:
    """The batches that end later than `after`."""
    return (batch_of(unpack(packed)) for packed in journal.bars(after))


def packed(batch: Batch) -> tuple[int, bytes]:
    """As the journal takes it."""
    return int(batch.closes["time"][-1]), pack(parts_of(batch))


class SourceArchive:
    """`places` gives the book's index of each of the source's instruments, once there is a book."""

    def __init__(self, journal: Journal, source: int, places: Callable[[], U32]) -> None:
        self._journal, self._source, self._places = journal, source, places
        self.unsaved: list[Receipt] = []

    def bars(self, first: int, last: int) -> Rows:
        parts = [no_closes()]
        for batch in journalled(self._journal, first - 1):
            parts.append(between({name: batch.closes[name] for name in parts[0]}, first, last))
            if batch.closes["time"][-1] >= last:
                break
        rows, places = concat(parts), self._places()
        rows = take(rows, np.isin(rows["instrument"], places))
        order = places.argsort()
        return rows | {"instrument": order[places.searchsorted(rows["instrument"], sorter=order)]}

    def keep(self, first: int, last: int, hashes: I64) -> None:
        self.unsaved.append(Receipt(self._source, first, last, hashes.tobytes()))

    def hashes(self, first: int, last: int) -> I64:
        parts = [*self._journal.receipts(self._source, first, last), *(each.hashes for each in self.unsaved)]
        return np.frombuffer(b"".join(parts), np.int64)
