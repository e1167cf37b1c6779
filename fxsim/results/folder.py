"""The files of a results folder: its manifest, its JSON and its tables."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fxsim.engine.base.errors import DataError
from fxsim.engine.io.bus import Bus
from fxsim.engine.plugins.base import Plugin
from fxsim.results.result import TABLES, Result

if TYPE_CHECKING:
    from fxsim.engine.running.simulation import Simulation

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SUMMARY = "summary.json"
NEXT_ORDERS = "next_orders.json"
REPORT = "report.html"
REPORT_MARK = "<!DOCTYPE html>\n<!-- An fxsim report. -->\n"
ROW_GROUP = 1 << 18


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=_plain) + "\n"


def as_read_back(value: Any, **options: Any) -> Any:
    """What `to_json` would store of a value. Without the indents, `json` uses its far quicker C encoder."""
    return json.loads(json.dumps(value, allow_nan=False, default=_plain), **options)


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, which a plugin's parameter or state may be."""
    if isinstance(value, Mapping):
        return {str(key): finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return str(value) if isinstance(value, float) and value - value != 0 else value


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Plugin):
        return repr(value)
    return str(value) if isinstance(value, Path) else f"<{type(value).__name__} in memory>"


def write_json(path: Path, value: Any) -> None:
    path.write_text(to_json(value), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"{path} is damaged: {error}") from None


def write_manifest(folder: Path, kind: str, also: Iterable[str] = (), **facts: Any) -> None:
    """Write the manifest, last. It lists the folder's files and `also`: all that an overwrite may remove."""
    from fxsim.results.version import __version__

    files = sorted({MANIFEST, *also, *(path.name for path in folder.iterdir())})
    head = {"format_version": FORMAT_VERSION, "kind": kind, "fxsim": __version__, "files": files}
    write_json(folder / MANIFEST, head | facts)


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise DataError(f"{folder} is not a folder of fxsim results: it has no {MANIFEST}.")
    manifest = read_json(folder / MANIFEST)
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format_version"), int):
        raise DataError(f"{folder} is not a folder of fxsim results: its {MANIFEST} has no format version.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise DataError(f"{folder} has format {manifest['format_version']}, which needs a newer fxsim.")
    return manifest


def is_report(path: Path) -> bool:
    """Whether fxsim wrote this file, rather than the user."""
    if not path.is_file():
        return False
    with path.open(encoding="latin-1") as file:
        return file.read(len(REPORT_MARK)) == REPORT_MARK


class TableWriter:
    """Streams batches to one Parquet file, in row groups of a useful size."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        texts = [field.name for field in schema if pa.types.is_dictionary(field.type)]
        encodings = {"time": "DELTA_BINARY_PACKED"}
        self._writer = pq.ParquetWriter(
            path, schema, use_dictionary=texts, column_encoding=encodings, store_schema=False
        )
        self._batches: list[pa.RecordBatch] = []
        self._rows = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._rows += batch.num_rows
        if self._rows >= ROW_GROUP or len(self._batches) >= 1024:
            self._write()

    def _write(self) -> None:
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches))
        self._batches, self._rows = [], 0

    def close(self) -> None:
        self._write()
        self._writer.close()


@contextmanager
def table_writers(
    folder: Path, bus: Bus, names: Iterable[str] = TABLES
) -> Iterator[Mapping[str, TableWriter]]:
    writers = {
        name: TableWriter(folder / f"{name}.parquet", bus.empty_batch(TABLES[name]).schema) for name in names
    }
    try:
        yield writers
    finally:
        for writer in writers.values():
            writer.close()


@contextmanager
def event_writers(folder: Path) -> Iterator[Callable[["Simulation"], "Simulation"]]:
    """A function that has a simulation's tables streamed to the folder, after those of any before it."""
    with ExitStack() as stack:
        writers: dict[str, TableWriter] = {}

        def listen(simulation: "Simulation") -> "Simulation":
            if not writers:
                opened = stack.enter_context(table_writers(folder, simulation.bus))
                writers.update(opened)
            for name, kind in TABLES.items():
                simulation.bus.subscribe_batches(kind, writers[name].add)
            return simulation

        yield listen


def load(folder: str | Path) -> Result:
    """The result that a run folder holds."""
    path = Path(folder).resolve()
    summary = (path / SUMMARY).read_bytes()
    files = read_manifest(path).get("files", ())  # a file that it does not list is the user's
    recorded = [name for name in TABLES if f"{name}.parquet" in files and (path / f"{name}.parquet").exists()]

    def read(name: str) -> pa.Table:
        import pyarrow.parquet as pq

        if (path / SUMMARY).read_bytes() != summary:
            raise DataError(f"{path} now holds another run's results. Open those with fxsim.load.")
        return pq.ParquetFile(path / f"{name}.parquet").read()

    has_orders = NEXT_ORDERS in files and (path / NEXT_ORDERS).exists()
    next_orders = read_json(path / NEXT_ORDERS) if has_orders else None
    return Result(read_json(path / SUMMARY), read, path, recorded, next_orders)
