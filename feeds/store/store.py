"""A folder of Parquet files to which rows are only ever added, each symbol's in time order.

Every addition is one new file, which appears whole or not at all. A file is named for the additions that it
holds, as in 0000000001-0000000032.parquet. Small files are merged into one that covers their numbers, and a
large one never changes. Writers take a lock, and readers need none.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base.rows import Rows, size, take

LARGE_ROWS = 1 << 17
MOST_SMALL_FILES = 32
ROW_GROUP = 1 << 15
VERSION = 1

_KEY = b"fxsim.store"
_NAME = re.compile(r"(\d{10})-(\d{10})\.parquet")
_TIME = pa.timestamp("ns", "UTC")
_TRIES = 5  # at reading, while a writer merges files
Found = TypeVar("Found")


@dataclass(frozen=True)
class Extent:
    """What a store, or one of its files, holds of a symbol."""

    first: int
    last: int
    previous: int  # the stamp before the last, or else the last
    count: int
    close: float | None  # of the last bar
    settings: dict[str, Any] = field(default_factory=dict)  # keys of [[data]] that its service gave

    def joined(self, later: "Extent") -> "Extent":
        previous = later.previous if later.count > 1 else self.last
        return replace(later, first=self.first, previous=previous, count=self.count + later.count)


@dataclass(frozen=True)
class Part:
    """One of a store's files."""

    path: Path
    numbers: range
    extents: dict[str, Extent]
    is_large: bool

    def overlaps(self, after: Mapping[str, int], until: int) -> bool:
        shared = ((self.extents[symbol], after[symbol]) for symbol in self.extents.keys() & after.keys())
        return any(extent.last > stamp and extent.first <= until for extent, stamp in shared)

    def read(self, after: Mapping[str, int], until: int = NEVER) -> pa.Table:
        """The rows of these symbols that are stamped after each one's own instant, and up to `until`."""
        earliest = min(after.values())
        with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
            spans = (file.metadata.row_group(k).column(0).statistics for k in range(file.num_row_groups))
            groups = [k for k, span in enumerate(spans) if span.max_raw > earliest and span.min_raw <= until]
            table = file.read_row_groups(groups, use_threads=False).replace_schema_metadata()
        symbols = table["symbol"].combine_chunks().dictionary_encode()
        bounds = np.array([after.get(symbol, NEVER) for symbol in symbols.dictionary.to_pylist()], np.int64)
        stamps = stamps_of(table)
        return table.filter(pa.array((stamps > bounds[symbols.indices.to_numpy()]) & (stamps <= until)))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._parts: dict[tuple[str, int], Part] = {}  # by name and time of writing
        self._listed: list[tuple[str, int]] = []
        self._extents: dict[str, Extent] = {}

    def extents(self) -> dict[str, Extent]:
        """Each symbol's, as of now."""
        return self._consistently(lambda _: self._extents)

    def rows(self, after: Mapping[str, int], until: int) -> pa.Table | None:
        """As `Part.read` gives them, from all the files, in time order."""

        def read(parts: list[Part]) -> list[pa.Table]:
            return [part.read(after, until) for part in parts if part.overlaps(after, until)]

        tables = list(filter(len, self._consistently(read)))
        return _in_order(tables) if tables else None

    def snapshot(self, symbols: Collection[str], whole: bool = False) -> tuple[list[Part], pa.Table | None]:
        """The large files that hold these symbols, which will stay, and their rows in the others, which may not.

        With `whole`, all the rows are read.
        """
        after = dict.fromkeys(symbols, LONG_AGO)

        def read(parts: list[Part]) -> tuple[list[Part], pa.Table | None]:
            parts = [part for part in parts if part.overlaps(after, NEVER)]
            tables = [part.read(after) for part in parts if whole or not part.is_large]
            return [] if whole else [part for part in parts if part.is_large], _in_order(
                tables
            ) if tables else None

        return self._consistently(read)

    def tables(self, symbols: Collection[str], until: int) -> Iterator[pa.Table]:
        """These symbols' rows up to a stamp, about a file at a time."""
        parts, recent = self.snapshot(symbols)
        yield from filter(len, (part.read(dict.fromkeys(symbols, LONG_AGO), until) for part in parts))
        if recent is not None and (count := int(stamps_of(recent).searchsorted(until, "right"))):
            yield recent.slice(0, count)

    def add(self, rows: Mapping[str, Rows], settings: Mapping[str, dict[str, Any]]) -> None:
        """Each symbol's rows have a `time`, and are in order. Those that another process has added are left out."""
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            parts = self._consistently(list)
            new = {symbol: self._later(symbol, each) for symbol, each in rows.items()}
            if new := {symbol: each for symbol, each in new.items() if size(each)}:
                self._write(parts, new, settings)

    def _later(self, symbol: str, rows: Rows) -> Rows:
        last = self._extents[symbol].last if symbol in self._extents else LONG_AGO
        return take(rows, slice(rows["time"].searchsorted(last, "right"), None))

    def _write(
        self, parts: list[Part], new: Mapping[str, Rows], settings: Mapping[str, dict[str, Any]]
    ) -> None:
        table = _as_table(new)
        small = [part for part in parts if not part.is_large]
        count = len(table) + sum(extent.count for part in small for extent in part.extents.values())
        merged = small if count >= LARGE_ROWS or len(small) >= MOST_SMALL_FILES else []
        table = _in_order([*(part.read(dict.fromkeys(part.extents, LONG_AGO)) for part in merged), table])
        added = {symbol: _extent_of(rows, settings.get(symbol, {})) for symbol, rows in new.items()}
        extents = _joined([*(part.extents for part in merged), added])
        number = parts[-1].numbers.stop if parts else 1
        first = merged[0].numbers.start if merged else number
        facts = {"version": VERSION, "is_large": count >= LARGE_ROWS, "extents": extents}
        path = self.folder / f"{first:010}-{number:010}.parquet"
        write_durably(table.replace_schema_metadata({_KEY: orjson.dumps(facts)}), path)
        kept = {path.name, *(part.path.name for part in parts if part not in merged)}
        for name in filter(_NAME.fullmatch, set(os.listdir(self.folder)) - kept):
            with suppress(
                OSError
            ):  # Windows removes no open file. It is passed over until the next writer's turn
                (self.folder / name).unlink()

    def _consistently(self, read: Callable[[list[Part]], Found]) -> Found:
        """Call `read` with the files as they stand, and again if a writer removes one meanwhile."""
        for _ in range(_TRIES):
            try:
                return read(self._list())
            except FileNotFoundError as error:
                problem = str(error)
            except (OSError, pa.ArrowException, orjson.JSONDecodeError) as error:
                if isinstance(error, PermissionError):
                    raise
                problem = str(error)
        raise DataError(
            f"The store {self.folder} is damaged: {problem}. Remove that folder, and fetch again."
        )

    def _list(self) -> list[Part]:
        listed = list(self._names())
        if listed != self._listed:
            parts = {key: self._parts.get(key) or _part_at(self.folder / key[0]) for key in listed}
            goes_on = listed[: len(self._listed)] == self._listed
            later = list(parts.values())[len(self._listed) if goes_on else 0 :]
            self._extents = _joined([self._extents if goes_on else {}, *(part.extents for part in later)])
            self._parts, self._listed = parts, listed
        return list(self._parts.values())

    def _names(self) -> Iterator[tuple[str, int]]:
        """In order, less the files that a merged one covers, which a kill may have left."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        found = sorted((int(each[1]), -int(each[2]), each[0]) for each in map(_NAME.fullmatch, names) if each)
        expected = 1
        for first, last, name in found:
            if first > expected:
                raise FileNotFoundError(f"the file before {name} is missing")
            if first == expected:
                expected = 1 - last
                yield name, os.stat(os.path.join(self.folder, name)).st_mtime_ns


def stamps_of(table: pa.Table) -> Any:
    return table["time"].cast(pa.int64()).to_numpy()


def write_durably(table: pa.Table, path: Path) -> None:
    """The file is whole on the disk before it has its name. Only one writer may be in the folder."""
    draft = path.with_name(".writing")
    try:
        with draft.open("wb") as file:
            pq.write_table(
                table,
                file,
                row_group_size=ROW_GROUP,
                compression="zstd",
                use_dictionary=["symbol"],
                column_encoding={"time": "DELTA_BINARY_PACKED"},
                write_statistics=["time"],
                write_page_checksum=True,
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name != "nt":  # or a power cut could keep the removal of merged files, and lose this one's name
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _part_at(path: Path) -> Part:
    stored = (pq.read_schema(path).metadata or {}).get(_KEY, b"{}")
    facts = orjson.loads(stored)
    if facts.get("version") != VERSION:
        raise DataError(f"{path} was not written by this version of fxsim. Upgrade, or give another `store`.")
    first, last = map(int, path.stem.split("-"))
    extents = {symbol: Extent(**each) for symbol, each in facts["extents"].items()}
    return Part(path, range(first, last + 1), extents, facts["is_large"])


def _extent_of(rows: Rows, settings: dict[str, Any]) -> Extent:
    stamps, closes = rows["time"], rows.get("close")
    close = None if closes is None else float(closes[-1])
    return Extent(int(stamps[0]), int(stamps[-1]), int(stamps[-2:][0]), len(stamps), close, settings)


def _joined(in_turn: list[dict[str, Extent]]) -> dict[str, Extent]:
    extents: dict[str, Extent] = {}
    for each in in_turn:
        for symbol, extent in each.items():
            extents[symbol] = extents[symbol].joined(extent) if symbol in extents else extent
    return extents


def _as_table(rows: Mapping[str, Rows]) -> pa.Table:
    parts = list(rows.values())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    symbols = pa.array(list(rows)).take(np.repeat(np.arange(len(parts)), list(map(size, parts))))
    return pa.table({"time": pa.array(columns.pop("time"), _TIME), "symbol": symbols, **columns})


def _in_order(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(np.argsort(stamps_of(table), kind="stable"))
