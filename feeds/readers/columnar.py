"""Parquet and Arrow IPC files, read a row group or record batch at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import polars as pl
import pyarrow as pa

from fxsim.engine.base.errors import DataError
from fxsim.feeds.readers.files import File, reading
from fxsim.feeds.readers.tables import BLOCK_ROWS, Block, NoRowsError, RawTable, kind_of_column, refuse_width

SETTINGS_KEY, SETTINGS_VERSION = b"fxsim", 1
_BLOCK_CELLS = 8 * BLOCK_ROWS


def to_series(array: Any) -> pl.Series:
    """An Arrow array, without copying where it can be helped."""
    kind = array.type
    if pa.types.is_timestamp(kind) and re.match(r"[+-]", kind.tz or ""):  # polars has no fixed offsets
        array = array.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or pa.types.is_decimal256(kind):
        return unreadable(len(array))
    if isinstance(array, pa.DictionaryArray) and (words := to_series(array.dictionary)).dtype == pl.String:
        return words.cast(pl.Categorical(pl.Categories.random())).gather(pl.Series(array.indices))
    return pl.Series(array)


def zones_of(schema: pa.Schema) -> dict[int, tuple[str, ...]]:
    return {at: (kind.tz,) for at, kind in enumerate(schema.types) if pa.types.is_timestamp(kind) and kind.tz}


def unreadable(height: int) -> pl.Series:
    """Stands in for a column of lists or objects, which does no harm unless it is asked for."""
    return pl.repeat("(not a plain value)", height, eager=True)


class ColumnarTable(RawTable):
    def __init__(self, file: File, schema: pa.Schema, parts: Sequence[int]) -> None:
        self.file, self.label, self.parts = file, file.label, parts
        with reading(self.label):
            self.names = list(schema.names)
        self._source, self._starts = file, [1, *(1 + total for total in accumulate(parts))]
        refuse_width(self.label, len(self.names))
        if not sum(parts):
            raise NoRowsError(f"{self.label} has no rows.")
        self.settings, self.facts = self._stored(schema)
        self.zones = zones_of(schema)
        plain = [pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in schema.types]
        others = [at for at, number in enumerate(plain) if not number]
        first = next(self.blocks((), others)) if others else None
        self.kinds = [
            kind_of_column(first.column(at)) if first and not number else "number"
            for at, number in enumerate(plain)
        ]

    def blocks(
        self, numeric: Sequence[int], other: Sequence[int], part: int | None = None
    ) -> Iterator[Block]:
        wanted = sorted({*numeric, *other})
        position = {at: place for place, at in enumerate(wanted)}
        # Not by the columns wanted: a part must split into the same blocks each time that it is read.
        height = max(1, min(BLOCK_ROWS, _BLOCK_CELLS // len(self.names)))
        for index in range(len(self.parts)) if part is None else [part]:
            start = self._starts[index]
            with reading(self.label):
                for batch in self._batches(index, wanted, height) if self.parts[index] else ():
                    columns = [to_series(column) for column in batch.columns]
                    yield Block(
                        start, batch.num_rows, {at: columns[position[at]] for at in wanted}.__getitem__
                    )
                    start += batch.num_rows

    def _batches(self, part: int, wanted: list[int], height: int) -> Iterable[pa.RecordBatch]:
        raise NotImplementedError

    def _stored(self, schema: pa.Schema) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        if not (stored := (schema.metadata or {}).get(SETTINGS_KEY)):
            return None, {}
        try:
            content = json.loads(stored)
            if content["version"] == SETTINGS_VERSION:
                return dict(content["settings"]), dict(content.get("facts", {}))
        except (ValueError, KeyError, TypeError):
            pass
        raise DataError(
            f"{self.label} was written by another version of fxsim: upgrade, or convert it again."
        )


class ParquetTable(ColumnarTable):
    def __init__(self, file: File) -> None:
        import pyarrow.parquet as pq

        with reading(file.label), pq.ParquetFile(file.source) as parquet:
            self._metadata, schema = parquet.metadata, parquet.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise DataError(f"{file.label} has two columns of the same name.")
        sizes = [self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups)]
        super().__init__(file, schema, sizes)

    def _batches(self, part: int, wanted: list[int], height: int) -> Iterable[pa.RecordBatch]:
        import pyarrow.parquet as pq

        names = [self.names[at] for at in wanted]
        # A buffer keeps pages streaming; without one each column of the row group is read whole.
        with pq.ParquetFile(
            self._source.source,
            metadata=self._metadata,
            buffer_size=1 << 18,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as parquet:
            for batch in parquet.iter_batches(height, row_groups=[part], columns=names):
                yield batch.select(names)


class IpcTable(ColumnarTable):
    """The file form, which is also Feather's. Record batches are grouped into parts of a useful size."""

    def __init__(self, file: File) -> None:
        self._groups: list[list[int]] = []
        sizes: list[int] = []
        with reading(file.label), pa.OSFile(str(file.path)) as stream:
            schema = pa.ipc.open_file(stream).schema
            reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=[0]))
            for index in range(reader.num_record_batches):
                if not sizes or sizes[-1] >= BLOCK_ROWS:
                    sizes.append(0)
                    self._groups.append([])
                sizes[-1] += reader.get_batch(index).num_rows
                self._groups[-1].append(index)
        super().__init__(file, schema, sizes)

    def _batches(self, part: int, wanted: list[int], height: int) -> Iterable[pa.RecordBatch]:
        with pa.OSFile(str(self._source.path)) as stream:
            reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=wanted))
            table = pa.Table.from_batches([reader.get_batch(index) for index in self._groups[part]])
        table.validate(full=True)
        return [table.slice(at, height) for at in range(0, table.num_rows, height)]


class IpcStream(ColumnarTable):
    """The stream form, which can only be read from its start."""

    def __init__(self, file: File) -> None:
        with reading(file.label), pa.OSFile(str(file.path)) as stream:
            reader = pa.ipc.open_stream(stream)
            schema, count = reader.schema, sum(batch.num_rows for batch in reader)
        super().__init__(file, schema, [count])

    def _batches(self, part: int, wanted: list[int], height: int) -> Iterable[pa.RecordBatch]:
        with pa.OSFile(str(self._source.path)) as stream:
            for batch in pa.ipc.open_stream(stream):
                batch.validate(full=True)
                yield from (batch.select(wanted).slice(at, height) for at in range(0, batch.num_rows, height))
