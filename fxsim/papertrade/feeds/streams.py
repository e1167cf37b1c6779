"""Opening a config's `[[data]]` as live sources, the same way in every process of a session."""

import logging
import time
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import count_of
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.live.file_cursors import freeze, frozen_path, root_of
from fxsim.feeds.live.first_row import LABEL, labelled, off_midnight, sample_of
from fxsim.feeds.live.pipe import Pipe
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.live.source import LiveSource
from fxsim.feeds.live.tail import Tail
from fxsim.papertrade.store.journal import Journal

FEWEST_STAMPS = 5  # from which the length of a bar is inferred
FIRST_ROWS_SECONDS = 0.5  # the first rows settle the symbols, so the rest of their step is given time

log = logging.getLogger("fxsim")


def is_piped(spec: DataSpec) -> bool:
    return isinstance(spec.path, str) and spec.path == "-"


def open_pipe(
    spec: DataSpec, alone: bool, stdin: IO[bytes] | None, journal: Journal
) -> tuple[LiveSource, Pipe, dict[str, bytes]]:
    """Also gives what the first rows settled, for the journal to keep."""
    if not (spec.bar and spec.market):
        raise ConfigError(
            f'The [[data]] on {LABEL} needs its `bar` (such as "1min", "1d" or "tick") and its `market`, which '
            "one row cannot show."
        )
    pipe, sample, stamps = Pipe(stdin), journal.get("sample"), journal.get_json("first_stamps")
    is_new = sample is None
    if sample is None:
        sink = pa.BufferOutputStream()
        table = sample_of(pipe.first_row(spec, FIRST_ROWS_SECONDS), spec)
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        sample = bytes(sink.getvalue())
    table = pa.ipc.open_stream(sample).read_all()
    source = LiveSource(spec.model_copy(update={"path": off_midnight(table, spec)}), alone=alone, label=LABEL)
    pipe.read_as(table, spec, source.catalog.index)
    if is_new:
        stamps = pipe.first_stamps(LiveReader(labelled(table), spec, source.catalog.index)).tolist()
    source.settle(np.array(stamps or (), np.int64))
    return source, pipe, {"sample": sample, "first_stamps": orjson.dumps(stamps)}


def open_files(
    spec: DataSpec, alone: bool, copy: Path, follow: bool, cursors: Any | None
) -> tuple[LiveSource, Tail]:
    """`cursors` are where an earlier process had got to. The first makes `copy`, and waits for a row."""
    if not isinstance(spec.path, Path):
        raise ConfigError(
            "A table in memory cannot grow. Beside a live source, or to be followed, data is a file."
        )
    is_recursive = spec.path.is_dir() or "**" in spec.path.parts
    if is_recursive and copy.resolve().is_relative_to(root_of(spec.path).resolve()):
        raise ConfigError(
            f"The session's folder is inside {spec.path}, so its own files would be read as data. "
            "Give a folder outside that."
        )
    if cursors is None and (cursors := freeze(spec, copy, follow)) is None:
        log.info("Waiting for the first rows of %s.", spec.path)
        while (cursors := freeze(spec, copy, follow)) is None:
            time.sleep(0.1)
        time.sleep(FIRST_ROWS_SECONDS)
        cursors = freeze(spec, copy, follow) or cursors
    source = LiveSource(spec.model_copy(update={"path": frozen_path(spec.path, copy)}), alone=alone)
    if follow and not spec.bar and (stamps := len(source.catalog.store.head)) < FEWEST_STAMPS:
        raise ConfigError(
            f"{source.label} has only {count_of(stamps, 'stamp')} so far, too few to show the length of its "
            'bars. Set `bar` in its [[data]], such as "1min", "1d" or "tick".'
        )
    if follow:
        source.settle(np.empty(0, np.int64))
    return source, Tail(source, spec.path, cursors, follow)
