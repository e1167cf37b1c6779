"""Result folders: written whole or not at all, and never over earlier results unless asked."""

import datetime
import json
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.io.bus import Bus
from fxsim.engine.plugins.base import Plugin
from fxsim.results.result import TABLES, Result

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
REPORT = "report.html"
REPORT_MARK = "<!DOCTYPE html>\n<!-- An fxsim report. -->\n"
ROW_GROUP = 1 << 18


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False, default=_plain) + "\n"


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


def write_manifest(folder: Path, kind: str, **facts: Any) -> None:
    """Write this last: it lists the folder's files, which are all that a later overwrite may remove."""
    from fxsim.results.version import __version__

    files = sorted({MANIFEST, *(path.name for path in folder.iterdir())})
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


def earlier_results(folder: Path, overwrite: bool) -> list[Path]:
    """The files that writing to `folder` would replace. Raises if they may not be replaced."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. Results go in a folder.")
    if not folder.exists() or not any(not path.name.startswith(".") for path in folder.iterdir()):
        return []
    if not (folder / MANIFEST).exists():
        raise ConfigError(f"{folder} holds other files. Give a new or empty folder.")
    if not overwrite:
        raise ConfigError(
            f"{folder} holds earlier results. Give another folder, or pass --overwrite (overwrite=True)."
        )
    listed = set(read_manifest(folder).get("files", ()))
    if is_report(folder / REPORT):  # it would pass for the new results' report
        listed.add(REPORT)
    return [path for path in folder.iterdir() if path.name in listed]


def check_replaceable(folder: Path, overwrite: bool, names: Iterable[str] = ()) -> None:
    """Raises if the earlier results must stay or are in use, or if one of `names` would replace a user's file."""
    if replaced := earlier_results(folder, overwrite):
        from fxsim.results.lock import LOCK, in_use, is_running

        if (folder / LOCK).exists() and is_running(folder):
            raise in_use(folder)
    _refuse_foreign(folder, names, replaced)


def _refuse_foreign(folder: Path, names: Iterable[str], replaced: list[Path]) -> None:
    for path in (folder / name for name in names):
        if path.exists() and path not in replaced:
            raise ConfigError(f"The results would replace {path}, which fxsim did not write. Move it.")


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to write in. Its files move into `folder` only if the block succeeds."""
    check_replaceable(folder, overwrite)
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield stage
        replaced = earlier_results(folder, overwrite)
        _refuse_foreign(folder, (each.name for each in stage.iterdir()), replaced)
        _swap(replaced, stage, folder)
    finally:
        shutil.rmtree(stage)
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _swap(replaced: list[Path], stage: Path, folder: Path) -> None:
    """By renaming alone, which Ctrl-C does not cut short. No manifest ever lists a mix of old and new."""
    new = sorted(stage.iterdir(), key=lambda path: path.name == MANIFEST)
    old = Path(tempfile.mkdtemp(prefix=".earlier-", dir=stage))
    moves = deque(
        (path, old / path.name) for path in sorted(replaced, key=lambda path: path.name != MANIFEST)
    )
    moves += ((path, folder / path.name) for path in new)

    def go_on() -> None:
        while moves:
            source, target = moves[0]
            if os.path.lexists(source):
                source.replace(target)
            moves.popleft()

    try:
        go_on()
    except KeyboardInterrupt:
        go_on()
        raise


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
def table_writers(folder: Path, bus: Bus) -> Iterator[Mapping[str, TableWriter]]:
    writers = {
        name: TableWriter(folder / f"{name}.parquet", bus.empty_batch(kind).schema)
        for name, kind in TABLES.items()
    }
    try:
        yield writers
    finally:
        for writer in writers.values():
            writer.close()


def load(folder: str | Path) -> Result:
    """The result that a run folder holds."""
    path = Path(folder).resolve()
    summary = (path / "summary.json").read_bytes()

    def read(name: str) -> pa.Table:
        import pyarrow.parquet as pq

        if (path / "summary.json").read_bytes() != summary:
            raise DataError(f"{path} now holds another run's results. Open those with fxsim.load.")
        return pq.ParquetFile(path / f"{name}.parquet").read()

    return Result(read_json(path / "summary.json"), read, path)
