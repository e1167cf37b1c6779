"""Holds a source's rows as pieces, each in time order, whatever order its files are in.

Large Parquet and Arrow files that are in order stay where they are. Everything else is parsed once and
kept in memory or, past a budget, in a temporary file.
"""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
from fxsim.feeds.base.rows import Rows, by_stamp, changes, distinct, is_sorted, size, take
from fxsim.feeds.prices.row_order import refuse_misleading_stamps
from fxsim.feeds.readers.row_reader import Parsed, RowReader

MEMORY_BUDGET = 64 << 20
SMALL_ROWS = 500_000  # a source up to this size is read once and kept
MOST_OPEN_PARTS = 8
SAMPLE = 1000


@dataclass
class Piece:
    first: int
    last: int
    count: int
    symbols: list[str]
    read: Callable[[int], Iterator[Rows]]  # in slices of at most this many rows
    reader: RowReader
    part: int | None = None  # set while the rows are still in the file

    @property
    def width(self) -> int:
        return len(self.reader.layout.symbols) or 1


class Store:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.midnights = True
        self.head: I64 = np.empty(0, np.int64)  # the first distinct stamps
        self.repeats = False  # whether an instrument has two of those rows at one stamp
        self.least_gaps: dict[str, int] = {}  # between the first stamps of each file
        self._spread: list[I64] = []
        self._held = 0
        self._crowded, self._counted = False, 0  # and how many pieces there were when that was last asked
        self._spill: Spill | None = None

    @property
    def calendar(self) -> I64:
        """Stamps from all through the data."""
        return np.concatenate(self._spread)

    def add(self, reader: RowReader, name: str, in_place: bool) -> None:
        """`name` is the symbol of rows that do not give their own."""
        if in_place and len(self.pieces) > 2 * self._counted:  # spares later files a pass in vain
            self._counted = len(self.pieces)
            self._move_if_crowded()
        if reader.carries or self._crowded or not (in_place and reader.table.parts):
            self._keep_all(reader, name, None)
            return
        for part in range(len(reader.table.parts)):
            if not self._leave_in_place(reader, name, part):
                self._keep_all(reader, name, part)

    def close(self) -> None:
        self._move_if_crowded()
        self.pieces.sort(key=lambda piece: (piece.first, piece.last))

    def _move_if_crowded(self) -> None:
        """Too many files open at the same stamps would take too much memory, so then their rows are moved."""
        if depth([piece for piece in self.pieces if piece.part is not None]) > MOST_OPEN_PARTS:
            pieces, self.pieces, self._crowded = self.pieces, [], True
            for piece in pieces:
                if piece.part is None:
                    self.pieces.append(piece)
                else:
                    self._keep_all(piece.reader, piece.symbols[0], piece.part)

    def _leave_in_place(self, reader: RowReader, name: str, part: int) -> bool:
        symbols: set[str] = set()
        ends: list[int] = []
        count = 0
        for parsed in reader.parse(part, values=False):
            stamps = parsed.rows["stamp"]
            if not (parsed.ordered or is_sorted(stamps)) or (ends and stamps[0] < ends[-1]):
                for _ in reader.parse(part, values=False):  # the wall clock must see every block in order
                    pass
                return False
            self._survey(parsed, reader.table.label)
            symbols.update(parsed.symbols or [name])
            ends += [int(stamps[0]), int(stamps[-1])]
            count += len(stamps)
        if count:
            names = sorted(symbols)
            read = partial(_read_part, reader, part, names)
            self.pieces.append(Piece(ends[0], ends[-1], count, names, read, reader, part))
        return True

    def _keep_all(self, reader: RowReader, name: str, part: int | None) -> None:
        for parsed in reader.parse(part):
            rows = parsed.rows if parsed.ordered else by_stamp(parsed.rows)
            if rows is not parsed.rows:
                refuse_misleading_stamps(parsed.rows, reader.table.label)
            parsed.rows = rows
            self._survey(parsed, reader.table.label)
            self._held += sum(column.nbytes for column in rows.values())
            read: Callable[[int], Iterator[Rows]] = partial(_slices, rows)
            if self._held > MEMORY_BUDGET and reader.table.file:
                self._spill = self._spill or Spill()
                read = self._spill.write(rows)
            first, last = map(int, rows["stamp"][[0, -1]])
            self.pieces.append(Piece(first, last, size(rows), parsed.symbols or [name], read, reader))

    def _survey(self, parsed: Parsed, label: str) -> None:
        stamps = parsed.rows["stamp"]
        self.midnights &= parsed.midnights
        thinning = 1 if len(self._spread) < 20 else 97  # keeps the sample small however long the data is
        self._spread.append(stamps[:: _stride(stamps) * thinning].copy())
        if label not in self.least_gaps:
            gaps = np.diff(stamps[:SAMPLE])
            self.least_gaps[label] = int(gaps[gaps > 0].min()) if np.count_nonzero(gaps) >= 10 else 0
        if len(self.head) < SAMPLE or stamps[0] < self.head[-1]:
            count = 2 * SAMPLE
            while len(first := stamps[:count][changes(stamps[:count])]) < SAMPLE and count < len(stamps):
                count *= 8
            self.head = distinct(np.append(self.head, first[:SAMPLE]))[:SAMPLE]
            keys = [
                column[:SAMPLE] for name, column in parsed.rows.items() if name in ("stamp", "instrument")
            ]
            self.repeats |= not changes(*keys).all()


class Spill:
    """Columns in a temporary file, which goes when its source does."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(prefix="fxsim-")  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, rows: Rows) -> Callable[[int], Iterator[Rows]]:
        places = {}
        for name, column in rows.items():
            places[name] = (self._file.tell(), column[:0].copy())
            self._file.write(np.ascontiguousarray(column).data)
        return partial(self._read, places, size(rows))

    def _read(self, places: dict[str, tuple[int, np.ndarray]], count: int, height: int) -> Iterator[Rows]:
        for first in range(0, count, height):
            rows = {}
            for name, (offset, like) in places.items():
                rows[name] = column = np.empty((min(height, count - first), *like.shape[1:]), like.dtype)
                with self._lock:
                    self._file.seek(offset + first * column[:1].nbytes)
                    self._file.readinto(column.data)  # type: ignore[attr-defined]
            yield rows


def depth(pieces: list[Piece]) -> int:
    """The most pieces that cover any one stamp."""
    if len(pieces) < 2:
        return len(pieces)
    firsts, lasts = np.sort([piece.first for piece in pieces]), np.sort([piece.last for piece in pieces])
    return int((np.arange(1, len(pieces) + 1) - np.searchsorted(lasts, firsts)).max())


def has_values(piece: Piece, name: str) -> Flags:
    """Which of a wide piece's symbols have any value in the matrix `name`."""
    found = np.zeros(len(piece.symbols), bool)
    for rows in piece.read(piece.count):
        found |= ~np.isnan(rows[name][0])
        found[~found] = ~np.isnan(rows[name][:, ~found]).all(axis=0)
        if found.all():
            break
    return found


def _stride(stamps: I64) -> int:
    """Prime to the rows in a day or a week, so that the sample is not all of one hour or weekday."""
    return len(stamps) // 500 // 210 * 210 + (11 if len(stamps) > 5000 else 1)


def _slices(rows: Rows, height: int) -> Iterator[Rows]:
    return (take(rows, slice(first, first + height)) for first in range(0, size(rows), height))


def _read_part(reader: RowReader, part: int, symbols: list[str], height: int) -> Iterator[Rows]:
    index = {symbol: code for code, symbol in enumerate(symbols)}
    for parsed in reader.parse(part):
        if "instrument" in parsed.rows and parsed.symbols != symbols:
            codes = np.array([index[symbol] for symbol in parsed.symbols], np.uint32)
            parsed.rows["instrument"] = codes[parsed.rows["instrument"]]
        yield from _slices(parsed.rows, height)
