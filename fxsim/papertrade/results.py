"""The files of an ordinary run, written from a journal: when its session stops, or for a look meanwhile."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.engine.base.durations import LONG_AGO, format_instant
from fxsim.engine.base.errors import DataError
from fxsim.engine.io.batch import Batch
from fxsim.engine.io.bus import Bus
from fxsim.engine.loop.event_logs import COLUMNS, new_logs
from fxsim.engine.loop.events import Event
from fxsim.engine.running.feature_samples import FeatureReplay
from fxsim.papertrade.feeds.archive import journalled
from fxsim.papertrade.store.event_tables import Fields
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.outcome import SessionOutcome
from fxsim.papertrade.store.packing import Arrays, unpack
from fxsim.results import folder as folders, market_digest
from fxsim.results.result import TABLES

FILES = ("summary.json", folders.NEXT_ORDERS, *market_digest.FILES, *(f"{name}.parquet" for name in TABLES))


def write_results(
    target: Path,
    journal: Journal,
    outcome: SessionOutcome,
    bars: Iterable[Batch] | None,
    features: FeatureReplay | None = None,
) -> None:
    _write_tables(target, journal, outcome)
    if bars is not None:
        plan: Any = SimpleNamespace(blueprint=outcome, traded=outcome.traded)  # all that a digest asks of one
        market = market_digest.MarketDigest(plan, features)
        market.read(features.watching(bars) if features else bars, outcome.last_step)
        market.write(target, outcome.last_step)
    if outcome.next_orders is not None:
        folders.write_json(target / folders.NEXT_ORDERS, outcome.next_orders)
    folders.write_json(target / "summary.json", outcome.summary)


def _write_tables(target: Path, journal: Journal, outcome: SessionOutcome) -> None:
    described = journal.get_json("events")
    bus = Bus(new_logs(), outcome.symbols, list(outcome.summary["sleeves"]), (), 0)
    commits = takewhile(lambda numbered: numbered[0] <= outcome.commit, journal.commits())
    recorded = described.keys() - set(journal.get_json("unrecorded") or ())
    tables = {name: kind for name, kind in TABLES.items() if kind.log in recorded}
    with folders.table_writers(target, bus, tables) as writers:
        for events in chain((unpack(each.events) for _, each in commits if each.events), [outcome.events]):
            for name, kind in tables.items():
                if kind.log in events:
                    writers[name].add(_batch(bus, kind, described[kind.log], events[kind.log]))


def _batch(bus: Bus, kind: type[Event], fields: Fields, stored: Arrays) -> pa.RecordBatch:
    """One commit's events of a type. A field that its release did not record is null."""
    columns = {name: stored[source] for name, (source, _) in fields.items() if source in stored}
    zeros = {name: np.zeros(len(stored["time"]), dtype) for name, dtype in COLUMNS[kind].items()}
    batch = bus.batch(kind, zeros | columns)
    for at, field in enumerate(batch.schema):
        if field.name not in columns:
            batch = batch.set_column(at, field, pa.nulls(len(batch), field.type))
    return batch


@contextmanager
def results_so_far(folder: Path) -> Iterator[Path]:
    """A temporary run folder for a session that is running or was killed. Its own folder is only read."""
    with tempfile.TemporaryDirectory(prefix="fxsim-") as scratch:
        target = Path(scratch) / folder.resolve().name
        target.mkdir()
        with closing(Journal(folder)) as journal:
            if (outcome := SessionOutcome.read(journal)) is None:
                raise DataError(f"The session in {folder} has no results yet. Let it run for ten seconds.")
            outcome.summary["assumptions"].append(_how_far(journal, outcome))
            is_live = journal.get("live") is not None  # the journal has no copy of replayed bars
            write_results(target, journal, outcome, journalled(journal, LONG_AGO) if is_live else None)
        for name in (folders.MANIFEST, "config.json"):
            shutil.copy(folder / name, target)
        yield target


def _how_far(journal: Journal, outcome: SessionOutcome) -> str:
    note, latest = "The paper session was running, or had been killed.", journal.get_json("status")["instant"]
    if latest <= outcome.last_step or outcome.last_step == LONG_AGO:
        return note
    return f"{note} These results are as of its last checkpoint; it had reached {format_instant(latest)}."
