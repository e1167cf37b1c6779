"""Opens whatever a config's `path` names as tables."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import polars as pl
import pyarrow as pa

from fxsim.engine.base.errors import DataError
from fxsim.engine.base.forks import refuse_forked_polars
from fxsim.feeds.config.specs import DataSpec, FileSpec
from fxsim.feeds.readers.columnar import SETTINGS_KEY, SETTINGS_VERSION, IpcStream, IpcTable, ParquetTable
from fxsim.feeds.readers.files import JSON_NAME, ZIP, File, file_hash, find_files
from fxsim.feeds.readers.frames import Frame, open_frame
from fxsim.feeds.readers.json_document import JsonDocument
from fxsim.feeds.readers.jsonlines import JsonLines, is_json_lines
from fxsim.feeds.readers.stacked import StackedFrames
from fxsim.feeds.readers.tables import Block, NoRowsError, RawTable, kind_of_cell
from fxsim.feeds.readers.text import TextTable


class Partition(RawTable):
    """A file's table, with the columns that the names of its folders give."""

    def __init__(self, table: RawTable, constants: dict[str, str]) -> None:
        self.take_description(table)
        self._table, self._values = table, dict(enumerate(constants.values(), len(table.names)))
        self.names = [*table.names, *constants]
        self.kinds = [
            *table.kinds,
            *("stamp" if kind_of_cell(x) == "stamp" else "text" for x in constants.values()),
        ]

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        stored = [at for at in other if at not in self._values]
        for block in self._table.blocks(numeric, stored or [0], part):

            def column(at: int, block: Block = block) -> pl.Series:
                return (
                    pl.repeat(self._values[at], block.height, eager=True)
                    if at in self._values
                    else block.column(at)
                )

            yield replace(block, column=column)


class Origin:
    """The files, or the table in memory, that one `path` stands for."""

    def __init__(self, spec: FileSpec) -> None:
        refuse_forked_polars()
        self._spec = spec
        on_disk = isinstance(spec.path, str | os.PathLike)
        self.members = _stored_files(spec) if spec.feed else find_files(spec.path) if on_disk else []
        self._frame: Frame | StackedFrames | None = None
        if not on_disk:
            self._frame = spec.path if isinstance(spec.path, StackedFrames) else open_frame(spec.path)
        self.label = spec.feed or (Path(spec.path).name if on_disk else "table")
        self.files = list(dict.fromkeys(member.path for member in self.members if member.content is None))

    def tables(self, members: Sequence[File] | None = None) -> Iterator[RawTable]:
        if self._frame:
            yield self._frame
            return
        found = False
        for member in self.members if members is None else members:
            try:
                table = open_file(member, self._spec)
            except NoRowsError:
                if len(self.members) == 1:
                    raise
            else:
                found = True
                yield table
        if not found:
            raise DataError(f"No file in {self.label} has any rows.")

    def fingerprints(self) -> list[tuple[str, str]]:
        """The label of each file or frame, with a hash of its contents."""
        if self._frame:
            frames = self._frame.frames() if isinstance(self._frame, StackedFrames) else [self._frame]
            return [(self.label, frame.fingerprint()) for frame in frames]
        if self._spec.feed:
            return [
                (
                    file.label,
                    file_hash(file.path) if file.content is None else sha256(file.content).hexdigest(),
                )
                for file in self.members
            ]
        root = Path(os.path.commonpath([file.parent for file in self.files]))
        return [(file.relative_to(root).as_posix(), file_hash(file)) for file in self.files]


def _stored_files(spec: FileSpec) -> list[File]:
    """A feed's store as it stands now. The rows of files that a fetch may yet merge are held in memory."""
    import pyarrow.parquet as pq

    from fxsim.feeds.store.store import Store

    folder = Path(spec.path)
    name = f"{folder.parent.name}/{folder.name}"
    parts, rows = Store(folder).snapshot(spec.symbols or (), whole=not isinstance(spec, DataSpec))
    files = [File(part.path, f"{name}/{part.path.name}") for part in parts]
    if rows is not None:
        if "funding" in rows.column_names:  # its stamps are instants, even if all are midnights
            facts = {"version": SETTINGS_VERSION, "settings": {}, "facts": {"column": "funding"}}
            rows = rows.replace_schema_metadata({SETTINGS_KEY: json.dumps(facts)})
        pq.write_table(rows, sink := pa.BufferOutputStream(), compression="none")
        files.append(File(folder, name, content=sink.getvalue().to_pybytes()))
    if not files:
        raise DataError(f"{folder} has nothing from {spec.feed}. Run `fxsim fetch` with this config.")
    return files


def open_file(file: File, spec: FileSpec) -> RawTable:
    magic = file.magic()
    if magic.startswith(b"PAR1"):
        table: RawTable = ParquetTable(file)
    elif magic.startswith(b"ARROW1"):
        table = IpcTable(file)
    elif magic.startswith(b"\xff\xff\xff\xff"):
        table = IpcStream(file)
    elif not file.member and magic.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        from fxsim.feeds.readers.workbook import Workbook

        table = Workbook(file, spec)
    elif JSON_NAME.search(file.name):
        table = JsonDocument(file, spec)
    elif is_json_lines(file):
        table = JsonLines(file, spec)
    else:
        table = TextTable(file, spec)
    constants = {key: value for key, value in file.partitions if key not in table.names}
    return Partition(table, constants) if constants else table
