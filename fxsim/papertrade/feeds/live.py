"""Bars from growing files and standard input. They cannot be read again, so the journal keeps them."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import orjson

from fxsim.config.config import Config
from fxsim.engine.base.durations import LONG_AGO, NEVER, SECOND, format_instant, to_datetime
from fxsim.engine.base.errors import ConfigError, FxsimError
from fxsim.engine.base.words import count_of
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.engine.running.simulation import Simulation
from fxsim.feeds.base.rows import size, take
from fxsim.feeds.batches.market_events import in_event_order
from fxsim.feeds.batches.merge import Merger
from fxsim.feeds.live.buffer import SourceBuffer
from fxsim.feeds.live.events import FeedEvent, LateRow, MalformedRow, PastChangedError, SkippedFeed
from fxsim.feeds.live.pipe import Pipe
from fxsim.feeds.live.step_gate import Gate, Patience
from fxsim.feeds.live.tail import Tail
from fxsim.papertrade.feeds.archive import SourceArchive, journalled, packed
from fxsim.papertrade.feeds.batch_buffer import BatchBuffer
from fxsim.papertrade.feeds.feed import NAP, Feed, Unsaved, batch_of
from fxsim.papertrade.feeds.growing_series import LiveMarketEvents, SideFiles
from fxsim.papertrade.feeds.growing_weights import LiveTables
from fxsim.papertrade.feeds.patching import in_batches, patched
from fxsim.papertrade.feeds.series_slots import Slots, try_out
from fxsim.papertrade.feeds.stores import Stores
from fxsim.papertrade.feeds.streams import is_piped, open_files, open_pipe
from fxsim.papertrade.resume.restatement import Comparison, Restatement, joined
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.packing import pack, unpack
from fxsim.planning.inputs import Inputs
from fxsim.planning.plan import Plan

GLANCE = 0.002  # seconds between looks at followed files, which take a twentieth of the time at most

_DEPARTURES = {
    LateRow.log: "{rows} came late",
    MalformedRow.log: "{rows} could not be used",
    SkippedFeed.log: "steps went on without a silent symbol {times}",
}


class OpenPlan(Plan):
    """More data may always come, so only `run.end` ends it."""

    def end(self) -> tuple[int, None]:
        return NEVER if self.config.run.end is None else self.last_instant(self.config.run.end), None


class LiveFeed(Feed):
    def __init__(
        self,
        config: Config,
        journal: Journal,
        copies: Path,
        follow: bool,
        stdin: IO[bytes] | None,
        patience: Patience,
        stores: Stores,
    ) -> None:
        if sum(map(is_piped, config.data)) > 1:
            raise ConfigError("Only one [[data]] can have the path '-', which is standard input.")
        self._journal, self._next, self._batch_buffer = journal, Unsaved(), BatchBuffer()
        self._is_busy_waiting = patience.busy_wait
        saved = journal.get_json("live") or {}
        self._tally = {source: Counter[str](counts) for source, counts in saved.get("tally", {}).items()}
        self._stores = stores
        self._pipe: Pipe | None = None
        self._archives: list[SourceArchive] = []
        buffers = [self._open(config, k, copies, follow, stdin, saved) for k in range(len(config.data))]
        self._gate = Gate(buffers, patience, self._report, self._merger)
        self._tails = [buffer.stream for buffer in buffers if isinstance(buffer.stream, Tail)]
        self._labels = _told_apart([buffer.source.label for buffer in buffers])
        self._gate.released = saved.get("released", LONG_AGO)
        arrays = unpack(journal.get("lanes") or b"{}\n")
        for k, facts in enumerate(saved.get("lanes", ())):
            buffers[k].load(
                facts, arrays[f"lane {k}"], arrays[f"held {k}"], arrays.get(f"unfinished {k}", {})
            )
        for buffer, noted in zip(buffers, journal.get_json("reviews") or (), strict=False):
            buffer.review.load(noted)
        self._open_plan(OpenPlan(config, Inputs(config, [buffer.source for buffer in buffers])))
        for buffer in buffers:
            buffer.review.finders = self.plan.finders(buffer.source)
            buffer.review.finders.splits.go_on_from(buffer.last, buffer.source.filler.last_close)
        if self._pipe and self.plan.columns:
            self._pipe.read_further_columns()
        self._market_events, self._side_files = LiveMarketEvents(saved.get("notices")), SideFiles(self.plan)
        late, self._series_changed = self._market_events.read(self.plan.market_events, self._gate.released)
        self._report_late_events("[[series]]", late)
        self.has_changed = self._series_changed or size(self._market_events.owed) > 0
        self._files_changed = False
        self._restated: Batch | None = None  # all the bars so far, until the journal has them
        self._end, self._is_new, self._has_news = self.plan.end()[0], not saved, False

    def _open_plan(self, plan: Plan) -> None:
        """Steps are repeated with the tables that they had. Changes since are taken up after that."""
        self._slots, saved = Slots(plan, self._journal), self._journal.get("tables")
        plan = self._slots.pinned(plan)
        self._tables = LiveTables.load(saved) if saved else LiveTables.first(plan)
        self._changed_meanwhile = plan if saved and self._tables.differ_from(plan) else None
        self.plan = self._tables.put_into(plan)
        self._next.state |= self._slots.unsaved | ({} if saved else {"tables": self._tables.save()})

    def _open(
        self,
        config: Config,
        k: int,
        copies: Path,
        follow: bool,
        stdin: IO[bytes] | None,
        saved: dict[str, Any],
    ) -> SourceBuffer:
        spec, alone = config.source(k), len(config.data) == 1
        self._archives.append(
            archive := SourceArchive(self._journal, k, lambda: self.plan.inputs.book_index[k])
        )
        if is_piped(spec):
            source, self._pipe, settled = open_pipe(spec, alone, stdin, self._journal)
            self._next.state |= settled
            return SourceBuffer(source, self._pipe, self._report, archive, history=False)
        cursors = saved["lanes"][k]["stream"] if saved else None
        if spec.feed:
            return self._stores.open(k, copies / str(k + 1), cursors, self._report, archive)
        source, tail = open_files(spec, alone, copies / str(k + 1), follow, cursors)
        return SourceBuffer(source, tail, self._report, archive, history=True)

    def restatement(self) -> Restatement:
        comparison = Comparison(self.plan)
        if self._files_changed or self._series_changed:
            self._compare_past(comparison)
        owed = self._market_events.owed
        comparison.late_events(owed)
        if comparison.found.splits:  # features are worked out anew from the past, which must hold them
            past = self._restated or joined(journalled(self._journal, LONG_AGO))
            events = in_event_order([past.market_events, take(owed, owed["kind"] == codes.SPLIT)])
            self._restated = Batch(past.closes, past.opens, events)
        return comparison.found

    def _compare_past(self, comparison: Comparison) -> None:
        released = self._gate.released
        then = self._restated = joined(journalled(self._journal, LONG_AGO))
        if self._files_changed:
            sources = {}
            for k, buffer in enumerate(self._gate.buffers):
                if isinstance(buffer.stream, Tail):
                    buffer.stream.rewind()
                    sources[k] = buffer.read_again(released)
            self._restated = patched(then, self.plan, {k: bars for k, bars in sources.items() if bars})
            comparison.bars(then, self._restated)
        if self._series_changed:
            now = self.plan.market_events.between(LONG_AGO, released, int(then.closes["time"][0]))
            comparison.changed_series(then.market_events, now)

    def take_restated(self) -> None:
        if self._restated is not None:
            self._next.rewritten = map(packed, in_batches(self._restated))
        self._market_events.note_paid()
        self.has_changed = self._series_changed = self._files_changed = False
        self._has_news = True

    def _read(self) -> bool:
        """Returns whether anything came."""
        for buffer in self._gate.buffers:
            if isinstance(buffer.stream, Tail):
                buffer.stream.expects_updates = buffer.unfinished.sends_updates
        try:
            return self._gate.read()
        except PastChangedError:
            self.has_changed = self._files_changed = True
            return False

    def batches(self, simulation: Simulation) -> Iterator[Batch | None]:
        yield from journalled(self._journal, simulation.closed)
        if self.has_changed:
            return
        if self._changed_meanwhile:
            self._take_up(self._changed_meanwhile, ", ".join(self._side_files.tables) or "table")
            self._changed_meanwhile = None
        gate, due = self._gate, 0.0
        while True:
            came = self._read()
            if (self._side_files or self._stores) and not self.has_changed:
                self._read_side_files()
            if self.has_changed:
                return
            if came and not self._has_news:
                # The rest of a step's bars is often close behind, and a commit would hold it up.
                self._has_news, due = True, time.monotonic() + NAP
            if (batch := self._release()) is not None:
                yield batch
            elif self._has_ended():
                return
            elif came and time.monotonic() < due and not self._next.events:
                continue
            elif not gate.watch():
                if self._next.events or time.monotonic() >= due:
                    yield None
                    due = time.monotonic() + NAP
                if not came:
                    self._nap()

    def _release(self) -> Batch | None:
        horizon = min(self._gate.horizon(), self._last_instant(), self._stores.horizon)
        if (batch := self._gate.release(horizon)) is None:
            return None
        batch, data = self._batch_buffer.load(batch)
        self._next.bars, self._has_news = (self._gate.released, data), True
        return batch

    def _last_instant(self) -> int:
        """The session goes no further than standard input did, so that it can be resumed."""
        if self._pipe and self._pipe.ended:
            buffer = next(buffer for buffer in self._gate.buffers if buffer.stream is self._pipe)
            return min(self._end, int(buffer.held["time"][-1]) if buffer.held else buffer.latest)
        return self._end

    def _has_ended(self) -> bool:
        last = self._last_instant()
        return self._stores.horizon >= last and all(
            (buffer.stream.is_essential and buffer.stream.ended) or buffer.frontier() >= last
            for buffer in self._gate.buffers
        )

    def remainder(self) -> Iterable[Batch]:
        for buffer in self._gate.buffers:
            buffer.expect_no_more()
        return filter(None, [self._release()])

    def _nap(self) -> None:
        """Until something may have come, or for `NAP`."""
        followed = [tail for tail in self._tails if not tail.ended]
        until = time.monotonic() + NAP
        while (began := time.monotonic()) < until and not any(map(Tail.has_changed, followed)):
            seconds = min(max(20 * (time.monotonic() - began), GLANCE), NAP) if followed else NAP
            if self._is_busy_waiting:
                seconds = 0.0
            if not self._pipe or self._pipe.ended:
                time.sleep(seconds)
            elif self._pipe.wait(seconds):
                return

    def _merger(self) -> Merger:
        return self.plan.merger(self._market_events)

    def _read_side_files(self) -> None:
        for name in self._side_files.stuck():
            self._report(MalformedRow, name, 1, "Its last line has no line break, so its changes wait.")
        if not (names := ", ".join([*self._side_files.changed(), *self._stores.changed_series()])):
            return
        config, sources = self.plan.config, self.plan.inputs.sources
        try:
            plan = self._slots.pinned(OpenPlan(config, Inputs(config, sources), self.plan.catalog))
        except FxsimError as error:
            self._report(MalformedRow, names, 1, str(error))
            return
        late, differs = self._market_events.read(plan.market_events, self._gate.released)
        self._report_late_events(names, late)
        if differs:
            self._report(LateRow, names, 1, "Rows whose time has passed were added or changed.")
        self.has_changed = size(self._market_events.owed) > 0
        self._take_up(plan, names)

    def _take_up(self, plan: Plan, names: str) -> None:
        if self._tables.differ_from(plan):
            tables, late = self._tables.updated(plan, self._gate.released)
            try:
                try_out(tables.put_into(plan).blueprint)
            except FxsimError as error:
                self._report(MalformedRow, names, 1, f"{error} Until then the earlier rows stay in use.")
            else:
                self._tables, self._next.state["tables"] = tables, tables.save()
                if late:
                    detail = (
                        "Rows whose time has passed were added, changed or removed. They apply from now on."
                    )
                    self._report(LateRow, names, late, detail)
        self.plan, self._has_news = self._tables.put_into(plan), True

    def _report_late_events(self, source: str, count: int) -> None:
        if count:
            detail = "Rows came after their time. Payments are booked as of then, and plugins see the rest from now."
            self._report(LateRow, source, count, detail)

    def _report(self, kind: type[FeedEvent], source: str, count: int, detail: str) -> None:
        when = self._gate.released if self._gate.released > LONG_AGO else time.time_ns()
        self._next.events.append(kind(to_datetime(when), source, count, detail))
        self._tally.setdefault(source, Counter())[kind.log] += count

    def needs_warming(self) -> bool:
        return self._restated is not None

    def history(self, after: int = LONG_AGO) -> Iterator[Batch]:
        yield from in_batches(self._restated) if self._restated else journalled(self._journal, after)
        if self._next.bars:
            yield batch_of(unpack(self._next.bars[1]))

    def unsaved(self, batch: Batch | None, until: int) -> Unsaved:
        unsaved, self._next, self._restated = self._next, Unsaved(), None
        if self._has_news or self._is_new or unsaved.events:
            self._has_news = self._is_new = False
            facts, arrays = [], {}
            for k, buffer in enumerate(self._gate.buffers):
                each, arrays[f"lane {k}"] = buffer.save()
                arrays[f"held {k}"] = buffer.held
                arrays[f"unfinished {k}"] = buffer.unfinished.rows
                facts.append(each)
            for archive in self._archives:
                unsaved.receipts += archive.unsaved
                archive.unsaved = []
            state = {"released": self._gate.released, "lanes": facts, "tally": self._tally}
            unsaved.state["live"] = orjson.dumps(state | {"notices": self._market_events.save()})
            unsaved.state["lanes"] = pack(arrays)
        return unsaved

    def next_closes(self) -> dict[str, int]:
        """A symbol that has never had a bar is due when its source's first was."""
        return {
            symbol: buffer.schedule.next_bar(last)[1] if last > LONG_AGO else buffer.latest
            for buffer in self._gate.buffers
            for symbol, last in zip(buffer.source.symbols, buffer.last.tolist(), strict=True)
        }

    def noted(self) -> dict[str, bytes]:
        return {"reviews": orjson.dumps([buffer.review.save() for buffer in self._gate.buffers])}

    def sources(self) -> dict[str, dict[str, Any]]:
        return {
            label: {
                "latest": buffer.latest if buffer.latest > LONG_AGO else None,
                "heard_at": buffer.heard_at or None,
                "lag": buffer.heard_at - buffer.latest / SECOND if buffer.heard_at else None,
                "stale": buffer.heard.tolist().count(math.inf),
                "held": len(buffer.held.get("time", ())),
                "unfinished": len(buffer.unfinished.rows.get("time", ())),
            }
            for label, buffer in zip(self._labels, self._gate.buffers, strict=True)
        }

    def _absence(self, buffer: SourceBuffer) -> str | None:
        """Bars that never came, and that no event has told of."""
        label, released = buffer.source.label, self._gate.released
        if buffer.stream is self._pipe:
            unseen = buffer.last == LONG_AGO
            return f"{label}: no bar of {buffer.source.names(unseen)} ever came." if unseen.any() else None
        if buffer.stream.ended and buffer.schedule.next_bar(buffer.latest)[1] < released:
            return (
                f"{label}: it is not followed, and steps went on after its last bar, "
                f"at {format_instant(buffer.latest)}."
            )
        return None

    def summary(self, simulation: Simulation, ended: bool) -> dict[str, Any]:
        return self.plan.summary(simulation) | {"paper": {"feed_events": self._tally}}

    def departures(self) -> list[str]:
        departures = [
            f"{source}: {sentence.format(rows=count_of(counts[kind], 'row'), times=count_of(counts[kind], 'time'))}."
            for source, counts in self._tally.items()
            for kind, sentence in _DEPARTURES.items()
            if counts[kind]
        ]
        departures += filter(None, map(self._absence, self._gate.buffers))
        for buffer in self._gate.buffers:
            departures += (f"{buffer.source.label}: {each}" for each in buffer.review.departures())
        return [*departures, *self._slots.departures(self.plan)]


def _told_apart(labels: list[str]) -> list[str]:
    return [f"{label} ({k + 1})" if label in labels[:k] else label for k, label in enumerate(labels)]
