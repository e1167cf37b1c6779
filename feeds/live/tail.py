"""Following a file, folder or glob: lines added to text files, and files that appear or are replaced."""

import codecs
import io
import os
import time as wall
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from fxsim.engine.base.errors import DataError
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.live.buffer import Arrival
from fxsim.feeds.live.events import PastChangedError
from fxsim.feeds.live.file_cursors import (
    CHUNK_BYTES,
    LOCKED,
    SETTLE,
    Cursor,
    files_at,
    grows,
    next_lines,
    root_of,
    stamp_of,
)
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.live.source import LiveSource
from fxsim.feeds.prices.index import bar_columns
from fxsim.feeds.readers.files import File, LockedFileError, reading
from fxsim.feeds.readers.json_rows import Complain, Records, parse_records
from fxsim.feeds.readers.jsonlines import JsonLines, is_json_lines
from fxsim.feeds.readers.open_table import open_file
from fxsim.feeds.readers.tables import Block, NoRowsError, RawTable
from fxsim.feeds.readers.text import TextTable, parse_lines

RECENT_BYTES = 1 << 14  # at the end of a file, that may be rewritten without the rest being read again
PAUSE = 0.25  # seconds without a write, after which files that were restated are taken to be whole


class Tail:
    is_essential = False

    def __init__(
        self, source: LiveSource, path: Path, cursors: Mapping[str, Sequence[int]], follow: bool
    ) -> None:
        self._source, self._path, self._root = source, path, root_of(path)
        self._cursors = {name: Cursor(*values) for name, values in cursors.items()}
        self._files: dict[str, list[File]] = {}
        self._readers: dict[str, tuple[LiveReader, str]] = {}
        self._seen: dict[str, tuple[int, ...]] = {}  # size, time and inode when there was nothing to read
        self._glanced: list[tuple[int, int] | None] = []
        self._verified: dict[str, tuple[int, bytes]] = {}  # each file's landmark when it was last read
        self._locked: dict[str, float | None] = {}  # since when; None once it has been reported
        self._recent: dict[str, tuple[Cursor, bytes]] = {}
        self.expects_updates = False  # its writer has given unfinished bars
        self._listing_due = 0.0
        self._follow = follow  # files that are not followed are read once a process
        self.ended = False

    def has_changed(self) -> bool:
        """Since the last call. This costs a fraction of `arrivals`, so it can be asked much more often."""
        paths = [self._root, *(members[0].path for members in self._files.values())]
        before, self._glanced = self._glanced, list(map(stamp_of, paths))
        return before != self._glanced

    def rewind(self) -> None:
        """Read all the files again from their beginnings, once their writer has paused."""
        deadline = wall.monotonic() + SETTLE
        self._listing_due = 0.0
        self._current_files()
        while self._is_being_written() and wall.monotonic() < deadline:
            wall.sleep(PAUSE / 4)
        for each in (self._cursors, self._readers, self._seen, self._verified, self._recent):
            each.clear()
        self.ended = False

    def _is_being_written(self) -> bool:
        stamps = filter(None, (stamp_of(members[0].path) for members in self._files.values()))
        return any(abs(wall.time() - modified / 1e9) < PAUSE for _, modified in stamps)

    def _is_intact(self, name: str, cursor: Cursor) -> bool:
        crc, left = 0, cursor.offset
        with reading(name), (self._root / name).open("rb") as file:
            while left and (data := file.read(min(left, CHUNK_BYTES))):
                crc, left = zlib.crc32(data, crc), left - len(data)
        return not left and crc == cursor.crc

    def _count_lines(self, name: str) -> int:
        with reading(name), (self._root / name).open("rb") as file:
            return sum(data.count(b"\n") for data in iter(partial(file.read, CHUNK_BYTES), b""))

    def _step_back(self, name: str) -> Cursor:
        """To the first of a file's last lines that has been rewritten, as those of unfinished bars are."""
        start, lines = self._recent.pop(name, (None, b""))
        if not (start and self.expects_updates and self._is_intact(name, start)):
            raise PastChangedError(
                f"Past data changed: {name} no longer has the lines that this session read."
            )
        with reading(name), (self._root / name).open("rb") as file:
            file.seek(start.offset)
            kept = list(takewhile(lambda line: line == file.read(len(line)), io.BytesIO(lines).readlines()))
        same = b"".join(kept)
        self._recent[name] = start, same
        self._cursors[name] = cursor = start.after(same)
        return cursor

    def _remember(self, name: str, cursor: Cursor, data: bytes) -> None:
        """Keep the last lines that were read, with the cursor before them."""
        start, lines = self._recent.get(name) or (replace(cursor), b"")
        lines += data
        cut = (
            lines.rfind(b"\n", 0, max(len(lines) - RECENT_BYTES, 0)) + 1
            if len(lines) > 2 * RECENT_BYTES
            else 0
        )
        self._recent[name] = start.after(lines[:cut]) if cut else start, lines[cut:]

    def _landmark(self, name: str, cursor: Cursor) -> tuple[int, bytes]:
        """The inode and the last bytes read, which show at little cost that a file was only added to."""
        with reading(name), (self._root / name).open("rb") as file:
            file.seek(max(cursor.offset - 256, 0))
            return os.fstat(file.fileno()).st_ino, file.read(min(cursor.offset, 256))

    def arrivals(self, complain: Complain) -> Iterator[Arrival]:
        if self.ended:
            return
        for name, members in self._current_files().items():
            try:
                has_more = yield from self._read(name, members, complain)
                self._locked.pop(name, None)
            except LOCKED as error:
                has_more = self._waits_for(name, error, complain)
            if has_more:
                return  # later files may hold later bars
        self.ended = not self._follow

    def _waits_for(self, name: str, error: Exception, complain: Complain) -> bool:
        """Whether other files wait for a locked one. After `SETTLE` it is reported, and still tried."""
        since = self._locked.setdefault(name, wall.monotonic())
        if since is None:
            return False
        if wall.monotonic() - since < SETTLE:
            return True
        if not self._follow:
            raise error
        complain(str(error))
        self._locked[name] = None
        return False

    def _read(self, name: str, members: list[File], complain: Complain) -> Generator[Arrival, None, bool]:
        """What is new in one file, or a chunk of it. Returns whether there is more."""
        try:
            stat = members[0].path.stat()
        except FileNotFoundError:
            return False
        seen = stat.st_size, stat.st_mtime_ns, stat.st_ino
        if self._seen.get(name) == seen:
            return False
        cursor = self._cursors.get(name) or Cursor()
        if cursor.modified or not grows(members[0].path, self._source.spec):
            if (cursor.offset, cursor.modified) != seen[:2]:
                yield from self._whole(name, members, seen[:2], complain)
            return False
        has_grown = stat.st_size > cursor.offset and self._verified.get(name) == self._landmark(name, cursor)
        if again := not (has_grown or self._is_intact(name, cursor)):
            self._verified.pop(name, None)
            if wall.time() - stat.st_mtime < SETTLE and self._count_lines(name) < cursor.lines:
                return True  # it may be being written out again
            cursor = self._step_back(name)
        start = cursor.offset
        yield from self._added(name, members[0], cursor, complain, again)
        self._verified[name] = self._landmark(name, cursor)
        has_more = stat.st_size - start > CHUNK_BYTES and cursor.offset > start
        if not has_more:
            self._seen[name] = seen
        return has_more

    def _current_files(self) -> dict[str, list[File]]:
        if (began := wall.monotonic()) >= self._listing_due:
            try:
                members = files_at(self._path, True)
            except (DataError, PermissionError):  # a file is missing, locked or half-written for now
                return self._files
            finally:
                self._listing_due = began + 20 * (wall.monotonic() - began)
            self._files = {}
            for member in members:
                self._files.setdefault(member.path.relative_to(self._root).as_posix(), []).append(member)
        return self._files

    def _added(
        self, name: str, file: File, cursor: Cursor, complain: Complain, again: bool
    ) -> Iterator[Arrival]:
        moved = replace(cursor)
        with reading(name), file.path.open("rb") as stream:
            data = next_lines(stream, moved)
            written = os.fstat(stream.fileno()).st_mtime_ns
        if not data:
            return
        try:
            if name not in self._readers:
                kind = _JsonBeginning if is_json_lines(file) else _Beginning
                self._readers[name] = self._reader(kind(file, self._source.spec, moved.offset))
        except NoRowsError:
            return
        except LockedFileError:
            raise
        except DataError as error:
            complain(str(error))
        else:
            reader, symbol = self._readers[name]
            for block in self._blocks(reader, data, cursor.lines, complain):
                yield Arrival(reader, block, symbol, again, written)
        self._remember(name, cursor, data)
        cursor.offset, cursor.crc, cursor.lines = moved.offset, moved.crc, moved.lines
        self._cursors[name] = cursor

    def _blocks(self, reader: LiveReader, data: bytes, before: int, complain: Complain) -> Iterator[Block]:
        table = reader.table
        assert isinstance(table, TextTable)
        if isinstance(table, JsonLines):
            data = data.removeprefix(codecs.BOM_UTF8)
            records = parse_records(data, f"{table.label}, line", before + 1, complain)
            yield Records(before + 1, records, table.names)
            return
        while before < table.dialect.skip and data:
            data, before = data.partition(b"\n")[2], before + 1
        if not data:
            return
        if encoding := self._source.spec.encoding:
            data = data.decode(encoding, "replace").encode()
        lines = data.count(b"\n")
        try:
            block = parse_lines(
                data, before + 1, table.dialect, reader.numeric if table.decimal == "." else (), table.label
            )
            if block.height == lines or lines == 1:
                yield block
                return
        except DataError as error:
            if lines == 1:
                complain(str(error))
                return
        # A stray quotation mark must not swallow the lines after it.
        cut = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.index(b"\n") + 1
        yield from self._blocks(reader, data[:cut], before, complain)
        yield from self._blocks(reader, data[cut:], before + data.count(b"\n", 0, cut), complain)

    def _whole(
        self, name: str, members: list[File], stamp: tuple[int, int], complain: Complain
    ) -> Iterator[Arrival]:
        again = name in self._cursors
        try:
            for member in members:
                reader, symbol = self._reader(open_file(member, self._source.spec))
                for block in reader.table.blocks(reader.numeric, reader.keys):
                    yield Arrival(reader, block, symbol, again, stamp[1])
        except NoRowsError:
            pass
        except LockedFileError:
            raise
        except DataError as error:
            if wall.time() - stamp[1] / 1e9 < SETTLE:
                return
            complain(str(error))
        self._cursors[name] = Cursor(offset=stamp[0], modified=stamp[1])

    def _reader(self, table: RawTable) -> tuple[LiveReader, str]:
        source, catalog = self._source, self._source.catalog
        reader = LiveReader(table, source.spec, catalog.index, catalog.further)
        layout, symbol = reader.layout, source.spec.symbol or catalog.name_of(table, reader.layout)
        if odd := (bar_columns(layout) ^ catalog.columns) - {"volume", "adj_close"}:
            raise DataError(
                f"{table.label} and the session's other files differ in having {', '.join(sorted(odd))}."
            )
        if self._path.is_file():
            symbol = catalog.readers[0][1]
        if (
            layout.key is None
            and not source.spec.symbols
            and catalog.index.keys().isdisjoint(layout.symbols or [symbol])
        ):
            raise DataError(f"{table.label} has none of the symbols that the session began with.")
        return reader, symbol

    def position(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(vars(cursor).values()) for name, cursor in self._cursors.items()}


class _Beginning(TextTable):
    """A growing file up to the end of a line."""

    def __init__(self, file: File, spec: DataSpec, end: int) -> None:
        with reading(file.label), file.path.open("rb") as stream:
            text = stream.read(min(end, CHUNK_BYTES)).removeprefix(codecs.BOM_UTF8)
        self._text = text[: text.rfind(b"\n") + 1].decode(spec.encoding or "utf-8", "replace").encode()
        super().__init__(file, spec)

    def _pieces(self, size: int) -> Iterator[bytes]:
        return (self._text[at : at + size] for at in range(0, len(self._text), size))


class _JsonBeginning(_Beginning, JsonLines):
    def _complain(self, reason: str) -> None:
        """A bad line is reported when its turn comes."""
