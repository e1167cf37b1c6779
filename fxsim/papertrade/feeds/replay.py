"""Bars from files that are read as they stand. They can be read again, so the journal keeps only a checksum."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson

from fxsim.engine.base.durations import LONG_AGO, format_instant
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch
from fxsim.engine.running.simulation import Simulation
from fxsim.papertrade.feeds.ending import head_of, settled_until
from fxsim.papertrade.feeds.feed import Feed, Unsaved, parts_of
from fxsim.papertrade.feeds.growing_weights import row_hashes
from fxsim.papertrade.feeds.series_slots import Slots
from fxsim.papertrade.resume.identity import START_AFRESH
from fxsim.papertrade.store.journal import Journal
from fxsim.planning.plan import Plan, plugin_tables


class Checksums:
    """A running CRC of each column of the bars and of plugins' tables, whatever the size of the batches."""

    def __init__(self, plan: Plan, sums: dict[str, int], until: int = LONG_AGO) -> None:
        self.sums, self.until = sums, until
        self._tables = {
            name: {"time": table.times, "rows": row_hashes(table)}
            for name, table in plugin_tables(plan.blueprint).items()
        }

    def add(self, batch: Batch, until: int) -> None:
        for part, columns in (parts_of(batch) | self._tables).items():
            side: Any = "left" if part == "opens" else "right"  # an instant's opens come after its closes
            first, last = columns["time"].searchsorted([self.until, until], side)
            for name, column in columns.items() if last > first else ():
                key, rows = f"{part}.{name}", np.ascontiguousarray(column[first:last])
                self.sums[key] = zlib.crc32(rows.data, self.sums.get(key, 0))
        self.until = max(until, self.until)


class ReplayFeed(Feed):
    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._slots = Slots(plan, journal)
        self.plan = self._slots.pinned(plan)
        self._provenance = super().provenance()
        self._files, self._files_then = self._provenance["data_hashes"], journal.get_json("files")
        self._checksums = Checksums(self.plan, *journal.get_json("checksums") or [{}])
        self._read_all = True
        self._remainder: Iterable[Batch] = ()

    def check_past(self, until: int) -> None:
        """Files may have grown, or changed after `until`."""
        then, now = self._files_then, Checksums(self.plan, {})
        if then == self._files:
            return
        for batch in self.history():
            now.add(batch, min(until, int(batch.closes["time"][-1])))
            if now.until >= until:
                break
        if now.sums != self._checksums.sums:
            names = sorted(name for name in {*then, *self._files} if then.get(name) != self._files.get(name))
            raise DataError(
                f"Past data changed: {listed(names)} no longer gives what this session went through up "
                f"to {format_instant(until)}. {START_AFRESH}"
            )

    def batches(self, simulation: Simulation) -> Iterator[Batch]:
        batches, until = self._unseen(simulation), settled_until(self.plan)
        for batch in batches:
            if batch.closes["time"][-1] <= until:
                yield batch
                continue
            self._remainder = chain([batch], batches)
            if head := head_of(batch, until):
                yield head
            return

    def remainder(self) -> Iterable[Batch]:
        return self._remainder

    def _unseen(self, simulation: Simulation) -> Iterator[Batch]:
        if not simulation.steps:
            return self.history()
        self._read_all = False
        # Whether a bar is filler depends on the one before it, so each instrument's latest is read again.
        closed_at, fields = simulation.close_times(), self.plan.inputs.fields
        latest = closed_at[closed_at > LONG_AGO]
        has_filler = {"volume", "high"} <= fields or any(
            each.knows_shut_days for each in self.plan.inputs.sources
        )
        since = int(latest.min() if has_filler else latest.max())
        return self.plan.batches(since=since - 2 * max(source.bar for source in self.plan.inputs.sources))

    def history(self) -> Iterator[Batch]:
        return self.plan.batches()

    def unsaved(self, batch: Batch | None, until: int) -> Unsaved:
        if batch:
            self._checksums.add(batch, until)
        state = {"checksums": orjson.dumps([self._checksums.sums, self._checksums.until])}
        if self._files_then != self._files:
            state["files"], self._files_then = orjson.dumps(self._files), self._files
        state, self._slots.unsaved = state | self._slots.unsaved, {}
        return Unsaved(state)

    def departures(self) -> list[str]:
        return list(self._slots.departures(self.plan))

    def provenance(self) -> dict[str, Any]:
        return self._provenance

    def summary(self, simulation: Simulation, ended: bool) -> dict[str, Any]:
        if ended and not self._read_all:
            deque(self.history(), 0)  # the notes on the data count the rows of one whole pass
        return self.plan.summary(simulation)
