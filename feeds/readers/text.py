"""Delimited text, read a block of lines at a time."""

import codecs
import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice, repeat

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import DataError, SettingNeeded
from fxsim.feeds.base import limits
from fxsim.feeds.cells.numbers import Decimal, find_decimal
from fxsim.feeds.config.specs import FileSpec
from fxsim.feeds.readers.dialect import Dialect, find_dialect
from fxsim.feeds.readers.files import File
from fxsim.feeds.readers.tables import Block, RawTable, refuse_garbled

BLOCK_BYTES = 6 << 20  # larger blocks are given back to the system and faulted in again each time
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 12  # more bytes are read when lines are so long that the head has fewer
_PARSERS = 2


class TextTable(RawTable):
    is_text = True

    def __init__(self, file: File, spec: FileSpec) -> None:
        self.file, self.label = file, file.label
        self._source, self._encoding = file, spec.encoding
        head = self._head()
        self.dialect = dialect = find_dialect(head, self.label)
        self.title = " ".join(head[: dialect.skip])[:1000]
        self.names = dialect.names or [f"column {at + 1}" for at in range(len(dialect.kinds))]
        self.kinds, self.owners = dialect.kinds, dialect.owners
        refuse_garbled(self.label, *self.names, *self.owners or ())
        self.bare = None if dialect.names else dialect.sample[0]
        self.first_row = dialect.sample[0]
        self.decimal = spec.decimal or self._find_decimal()
        del dialect.sample[1:]  # a source may have thousands of files

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        floats, line = numeric if self.decimal == "." else (), self.dialect.skip + 1
        parse = partial(parse_lines, dialect=self.dialect, floats=floats, label=self.label)
        large = self._source.path.stat().st_size > BLOCK_BYTES
        bodies = self._bodies()
        for data, early in _ahead(partial(parse, start=0), bodies) if large else zip(bodies, repeat(None)):
            # A block's first line is known only now, so one that failed is parsed again for its message.
            block = (
                replace(early.result(), start=line) if early and not early.exception() else parse(data, line)
            )
            line += block.height
            yield block

    def _bodies(self) -> Iterator[bytes]:
        """Blocks of whole lines, from the first row of data."""
        skip = self.dialect.skip
        for data in self._whole_lines(BLOCK_BYTES):
            while skip and data:
                data, skip = data.partition(b"\n")[2], skip - 1
            if data:
                yield data

    def _pieces(self, size: int) -> Iterator[bytes]:
        """The text as UTF-8, in pieces that may end anywhere."""
        with self._source.open() as stream:
            encoding = self._encoding or json.detect_encoding(stream.peek(4))  # UTF-8, -16 or -32
            pieces = iter(partial(stream.read, size), b"")
            yield from pieces if encoding == "utf-8" else map(str.encode, codecs.iterdecode(pieces, encoding))

    def _whole_lines(self, size: int) -> Iterator[bytes]:
        rest, line_end = b"", None
        for piece in self._pieces(size):
            line_end = line_end or re.search(rb"\n|\r(?=[^\r\n])", rest + piece)
            if line_end and line_end[0] == b"\r":  # Excel's "CSV (Macintosh)"
                rest, piece = b"", (rest + piece).replace(b"\r", b"\n")
            end = piece.rfind(b"\n") + 1
            if _has_long_line(piece, len(rest)):
                raise DataError(f"{self.label} has a line over the limit of {limits.LINE_BYTES:,} bytes.")
            if end:
                yield rest + piece[:end]  # no copy when the piece is whole lines
                rest = b""
            rest += piece[end:]
        if rest:
            yield rest

    def _head(self) -> list[str]:
        head = b""
        for data in self._whole_lines(_HEAD_BYTES):
            head += data
            if head.count(b"\n") >= _HEAD_LINES:
                break
        if b"\0" in head or head.lstrip()[:2] in (b'{"', b"[{", b"{\n", b"[\n", b"<!", b"<?"):
            raise DataError(
                f"{self.label} is not a CSV, Parquet, Arrow or Excel file: it starts {head[:24]!r}. If it is "
                "an archive, unpack it: only text is read from inside one. If it is JSON, end its name with "
                ".json, or .jsonl for an object on each line."
            )
        return head.decode(errors="replace").split("\n")

    def _find_decimal(self) -> Decimal:
        # A spreadsheet separates fields by semicolons where it groups thousands by points.
        marks = ",." if self.dialect.separator == ";" and not self.bare else ","
        if marks == "," and "," not in "".join(map("".join, self.dialect.sample)):
            return "."
        numeric = [at for at, kind in enumerate(self.kinds) if kind == "number"]
        cells = [row[at] for row in self.dialect.sample for at in numeric if at < len(row)]
        example = next((cell for cell in cells if any(mark in cell for mark in marks)), None)
        if decimal := find_decimal(cells) if example else ".":
            return decimal
        raise SettingNeeded(
            f"{self.label} has numbers such as '{example}', whose mark could be for decimals or thousands.",
            "Set decimal to ',' or '.' (--decimal).",
        )


def parse_lines(data: bytes, start: int, dialect: Dialect, floats: Sequence[int], label: str) -> Block:
    """Whole lines of UTF-8 as columns. Those in `floats` are numbers if all is clean, and otherwise text."""
    separator, width = dialect.separator, len(dialect.kinds)
    if data[::251].count(b"\n") * 251 * width > limits.CELLS_AT_ONCE / 2:  # a sample spares most the count
        _refuse_blank_lines(data, width, f"{label}, from line {start}")
    if separator == " ":
        data = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", data)
    types = dict.fromkeys(dialect.epochs, pl.Int64) | dict.fromkeys(floats, pl.Float64)
    schema = {str(at): types.get(at, pl.String) for at in range(width)}
    try:
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
        overflow = None
    except pl.exceptions.PolarsError:
        frame = _parse_untidy(data, separator, width, f"{label}, from line {start}")
        spare = frame.to_series(width).fill_null("").str.strip_chars()
        overflow = np.asarray((spare != "").to_numpy())
    last_line = data[data.rfind(b"\n") + 1 :]
    cut_short = bool(last_line) and last_line.count(separator.encode()) < len(dialect.sample[0]) - 1
    return Block(
        start, frame.height, frame.to_series, partial(_matrix, frame), overflow=overflow, cut_short=cut_short
    )


def _matrix(frame: pl.DataFrame, columns: Sequence[int]) -> F64 | None:
    wanted = frame[:, list(columns)]
    return wanted.to_numpy(order="c") if set(wanted.dtypes) == {pl.Float64} else None


def _refuse_blank_lines(data: bytes, width: int, place: str) -> None:
    """A blank line is one byte of the file, but takes as much memory as a full row."""
    lines = data.count(b"\n")
    if lines * width > limits.CELLS_AT_ONCE:
        raise DataError(
            f"{place}: {lines:,} lines are mostly blank or short, which under {width:,} columns is over the limit of "
            f"{limits.CELLS_AT_ONCE:,} empty cells. Remove the blank lines."
        )


def _has_long_line(piece: bytes, carried: int) -> bool:
    start = -carried
    while len(piece) - start > limits.LINE_BYTES:
        start = piece.rfind(b"\n", max(start, 0), start + limits.LINE_BYTES + 1) + 1
        if not start:
            return True
    return False


def _parse_untidy(data: bytes, separator: str, width: int, place: str) -> pl.DataFrame:
    """Every field as text, with one more column to show lines that are too long."""
    if b' "' in data and separator != " ":
        data = re.sub(re.escape(separator.encode()) + rb' +"', separator.encode() + b'"', data)
    for quote in ('"', None):  # a lone quotation mark, as in 5" disks, is only a character
        try:
            return pl.read_csv(
                separator.encode() * width + b"\n" + data,
                has_header=False,
                separator=separator,
                quote_char=quote,
                infer_schema=False,
                encoding="utf8-lossy",
                truncate_ragged_lines=True,
            ).slice(1)
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0][:200]
    raise DataError(f"{place}: {reason}")


def _ahead(parse: Callable[[bytes], Block], bodies: Iterator[bytes]) -> Iterator[tuple[bytes, Future[Block]]]:
    """Parses the next blocks while the caller works on this one. One at a time leaves cores idle between them."""
    with ThreadPoolExecutor(_PARSERS) as pool:
        jobs = ((data, pool.submit(parse, data)) for data in bodies)
        coming = deque(islice(jobs, _PARSERS))
        for job in jobs:
            coming.append(job)
            yield coming.popleft()
        yield from coming
