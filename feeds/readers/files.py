"""From a path, glob, folder or archive to streams of bytes."""

import glob
import hashlib
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from xopen import xopen

from fxsim.engine.base.errors import DataError
from fxsim.feeds.base import limits

ZIP = b"PK\x03\x04"
_DATA = r"csv|tsv|txt|dat|json|jsonl|ndjson|parquet|parq|pq|arrow|arrows|feather|ipc|xlsx|xlsm|xls|ods"
_PACKED = r"gz|bz2|xz|zst|zip"
_SUFFIXES = re.compile(rf"(\.(snappy|zstd|{_DATA}|{_PACKED}))+$", re.IGNORECASE)
JSON_NAME = re.compile(rf"\.json(\.({_PACKED}))?$", re.IGNORECASE)
_T = TypeVar("_T")
_DAMAGE = (OSError, UnicodeError, zipfile.BadZipFile, NotImplementedError, pa.ArrowException)


class LockedFileError(DataError):
    """Access to a file was denied. On Windows that passes once the program that is writing it has done."""


@dataclass(frozen=True)
class File:
    path: Path
    label: str
    partitions: tuple[tuple[str, str], ...] = ()  # from folders named key=value
    member: str | None = None  # in a zip archive
    content: bytes | None = field(default=None, repr=False)  # of a Parquet file that is only in memory

    @cached_property
    def name(self) -> str:
        return Path(self.member or self.path).name

    @property
    def stem(self) -> str:
        return bare_name(self.name)

    @property
    def source(self) -> Path | pa.BufferReader:
        return self.path if self.content is None else pa.BufferReader(self.content)

    def magic(self) -> bytes:
        if self.content is not None:
            return self.content[:8]
        with reading(self.label), self.path.open("rb") as file:
            return file.read(8)

    @contextmanager
    def open(self) -> Iterator["Unpacked"]:
        with reading(self.label):
            if self.member:
                with _archive(self.path).open(self.member) as stream:
                    yield Unpacked(stream, self.label)  # its size was checked when it was listed
            else:
                with self.path.open("rb") as packed, xopen(packed, "rb", threads=0) as stream:
                    yield Unpacked(stream, self.label, packed)


class Unpacked:
    """A file's bytes, up to the limit on expansion of as much of `packed` as has been read."""

    def __init__(self, stream: IO[bytes], label: str, packed: IO[bytes] | None = None) -> None:
        self._stream, self._label, self._packed = stream, label, packed

    def peek(self, size: int) -> bytes:
        with reading(self._label, Exception):  # each decompressor has errors of its own
            return self._stream.peek(size)[:size]  # type: ignore[attr-defined, no-any-return]

    def read(self, size: int) -> bytes:
        """About `size` bytes. A plain file's end with a line, since mending one would mean copying them all."""
        with reading(self._label, Exception):
            if self._stream is self._packed:
                start = self._stream.tell()
                self._stream.seek(start + size)
                size += len(self._stream.readline(limits.LINE_BYTES))
                self._stream.seek(start)
            data = self._stream.read(size)
        if self._packed:
            _refuse_expansion(self._label, self._packed.tell(), self._stream.tell())
        return data


@contextmanager
def reading(label: str, *also: type[Exception]) -> Iterator[None]:
    """Reports a damaged or unreadable file by name."""
    try:
        yield
    except (*_DAMAGE, *also) as error:
        kind = LockedFileError if isinstance(error, PermissionError) else DataError
        raise kind(f"{label} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def find_files(path: str | os.PathLike[str]) -> list[File]:
    """The data files that a path, folder or glob names, with each zip archive's members."""
    given = Path(path).expanduser()
    if given.is_file():
        return _counted(_members(File(given, given.name)), given)
    if given.is_dir():
        root = given
        found: Iterable[str] = _data_files(given)
    elif given.exists():
        raise DataError(f"{given} is not a regular file. Save its contents to one first.")
    else:
        # Folders that exist are taken as written, even if they have brackets in their names.
        root = next((parent for parent in given.parents if parent.is_dir()), Path())
        pattern = str(given.relative_to(root))
        found = (str(root / name) for name in glob.iglob(pattern, root_dir=root, recursive=True))
    paths = sorted(map(Path, _counted(found, given)))
    inside = {file: _within(root, file) for file in paths if file.is_file()}
    files = [
        File(file, str(name), _partitions(name)) for file, name in inside.items() if not _is_hidden(name)
    ]
    if not files:
        raise DataError(f"{given} holds no data files." if given.is_dir() else f"No file matches {given}.")
    return _counted((member for file in files for member in _members(file)), given)


def bare_name(name: str) -> str:
    """Without the endings that give a format, so that BRK.B.csv.gz is BRK.B."""
    return _SUFFIXES.sub("", name)


def file_hash(path: Path) -> str:
    with reading(path.name), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _data_files(folder: Path) -> list[str]:
    """The folder's data files. JSON beside other data is taken to describe it, as a vendor's manifest does."""
    named = (file for file in folder.rglob("*") if is_data_file(file))
    files = [file for file in _counted(named, folder) if not _is_hidden(_within(folder, file))]
    return list(map(str, [file for file in files if not JSON_NAME.search(file.name)] or files))


def _within(folder: Path, file: Path) -> Path:
    """Several times as quick as `relative_to`."""
    return Path(*file.parts[len(folder.parts) :])


def _is_hidden(name: Path) -> bool:
    return any(part.startswith((".", "_", "~$")) or part.lower().startswith("readme") for part in name.parts)


def _partitions(name: Path) -> tuple[tuple[str, str], ...]:
    pairs = (folder.partition("=") for folder in name.parts[:-1])
    return tuple((key, unquote(value)) for key, equals, value in pairs if equals and key.isidentifier())


def _counted(files: Iterable[_T], given: Path) -> list[_T]:
    if len(found := list(islice(files, limits.FILES + 1))) > limits.FILES:
        raise DataError(f"{given} holds more than the limit of {limits.FILES:,} files.")
    return found


def _members(file: File) -> Iterable[File]:
    if not file.magic().startswith(ZIP):
        return [file]
    with reading(file.label):
        entries = _archive(file.path).infolist()
    _refuse_expansion(file.label, file.path.stat().st_size, sum(entry.file_size for entry in entries))
    if any(entry.flag_bits & 1 for entry in entries):
        raise DataError(f"{file.label} has a password. Unpack it first.")
    names = sorted(entry.filename for entry in entries if not entry.is_dir())
    if "[Content_Types].xml" in names or "content.xml" in names:  # a workbook
        return [file]
    names = [name for name in names if not _is_hidden(Path(name))]
    # Vendors put a report in a .txt beside the .csv.
    names = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
    if not names:
        raise DataError(f"{file.label} holds no data files.")
    if len(names) == 1:
        return [File(file.path, file.label, file.partitions, names[0])]
    return (File(file.path, f"{file.label}/{name}", file.partitions, name) for name in names)


def _archive(path: Path) -> zipfile.ZipFile:
    """The latest stays open, or else each of an archive's members would read the list of them all."""
    stat = path.stat()
    return _opened(path, stat.st_ino, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=1)
def _opened(path: Path, *version: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def _refuse_expansion(label: str, packed: int, unpacked: int) -> None:
    if unpacked > max(limits.EXPANSION_FLOOR, limits.EXPANSION * packed):
        raise DataError(
            f"{label} unpacks to more than the limit of {limits.EXPANSION} times its size. "
            "If it really is market data, unpack it first."
        )


def is_data_file(file: Path) -> bool:
    return bool(_SUFFIXES.search(file.name))
