"""Files that may grow: how much of each has been read, and a copy of them as a session found them."""

import codecs
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import IO, TypeVar

from fxsim.engine.base.errors import DataError
from fxsim.feeds.base import limits
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.readers.files import File, LockedFileError, find_files
from fxsim.feeds.readers.open_table import open_file
from fxsim.feeds.readers.tables import NoRowsError

CHUNK_BYTES = 2 * limits.LINE_BYTES
SETTLE = 5.0  # seconds for which a file that cannot be read may still be being written
_NOT_LINES = re.compile(
    r"\.(parq\w*|pq|arrows?|feather|ipc|json|xls\w?|ods|gz|bz2|xz|zst|zip)$", re.IGNORECASE
)
LOCKED = (LockedFileError, PermissionError)
Found = TypeVar("Found")


@dataclass
class Cursor:
    """How much of a file has been read. One that does not grow by lines is known by its size and time."""

    offset: int = 0
    crc: int = 0
    lines: int = 0
    modified: int = 0

    def after(self, lines: bytes) -> "Cursor":
        return Cursor(self.offset + len(lines), zlib.crc32(lines, self.crc), self.lines + lines.count(b"\n"))


def once_unlocked(read: Callable[[], Found]) -> Found:
    """Call `read`, again and again for up to `SETTLE` seconds while a file's writer keeps it locked."""
    deadline = time.monotonic() + SETTLE
    while True:
        try:
            return read()
        except LOCKED:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def root_of(path: Path) -> Path:
    return path if path.is_dir() else next(parent for parent in path.parents if parent.is_dir())


def freeze(spec: DataSpec, copy: Path, growing: bool) -> dict[str, tuple[int, ...]] | None:
    """Copy the files as they stand, less any half-written line. Returns their cursors, or None if no rows."""
    return once_unlocked(lambda: _freeze(spec, copy, growing))


def _freeze(spec: DataSpec, copy: Path, growing: bool) -> dict[str, tuple[int, ...]] | None:
    path = Path(spec.path)
    root = root_of(path)
    cursors = {}
    shutil.rmtree(copy, ignore_errors=True)
    for file in dict.fromkeys(member.path for member in files_at(path, growing)):
        name = file.relative_to(root)
        target = copy / root.name / name
        target.parent.mkdir(parents=True, exist_ok=True)
        cursor = Cursor()
        with file.open("rb") as given, target.open("wb") as kept:
            if growing and grows(file, spec):
                while data := next_lines(given, cursor):
                    kept.write(data)
            else:
                stat = os.fstat(given.fileno())
                cursor.offset, cursor.modified = stat.st_size, stat.st_mtime_ns
                shutil.copyfileobj(given, kept)
            kept.flush()
            os.fsync(kept.fileno())
            written = os.fstat(given.fileno()).st_mtime_ns
        os.utime(target, ns=(written, written))  # which shows whether its last bar had closed
        cursors[name.as_posix()] = astuple(cursor)
    members = find_files(frozen_path(path, copy)) if cursors else []
    return cursors if not growing or any(_has_rows(member, spec) for member in members) else None


def frozen_path(path: Path, copy: Path) -> Path:
    """Names are kept, because they may give symbols."""
    root = root_of(path)
    return copy / root.name / path.relative_to(root)


def next_lines(stream: IO[bytes], cursor: Cursor) -> bytes:
    stream.seek(cursor.offset)
    data = stream.read(CHUNK_BYTES)
    whole = data[: data.rfind(b"\n") + 1]
    if not whole and len(data) == CHUNK_BYTES:
        raise DataError(f"{Path(stream.name).name} has a line over the limit of {limits.LINE_BYTES:,} bytes.")
    cursor.offset, cursor.crc = cursor.offset + len(whole), zlib.crc32(whole, cursor.crc)
    cursor.lines += whole.count(b"\n")
    return whole


def files_at(path: Path, may_be_empty: bool) -> list[File]:
    try:
        return find_files(path)
    except DataError:
        if may_be_empty and (not any(path.iterdir()) if path.is_dir() else re.search(r"[*?]", path.name)):
            return []
        raise


def grows(path: Path, spec: DataSpec) -> bool:
    """Whether it is text in which a line ends with the one byte."""
    if _NOT_LINES.search(path.name) or (spec.encoding or "").startswith(("utf-16", "utf-32")):
        return False
    return not File(path, path.name).magic().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def stamp_of(path: Path) -> tuple[int, int] | None:
    """Its size and when it was modified, or None if it is missing or locked."""
    try:
        stat = path.stat()
    except (FileNotFoundError, PermissionError):
        return None
    return stat.st_size, stat.st_mtime_ns


def _has_rows(member: File, spec: DataSpec) -> bool:
    try:
        open_file(member, spec)
    except NoRowsError:
        return False
    return True
