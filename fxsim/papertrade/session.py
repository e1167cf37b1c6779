"""One process's part of a paper session: step, commit, and only then tell anybody."""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson

from fxsim.backtesting.backtest import Subscribers
from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import Batch
from fxsim.engine.io.bus import Written
from fxsim.engine.loop.events import LOOP_EVENTS, Order
from fxsim.engine.running.book_view import BookView
from fxsim.engine.running.simulation import Simulation
from fxsim.feeds.live.events import as_record
from fxsim.papertrade.feeds.feed import Feed
from fxsim.papertrade.pace import Controls, Pacer
from fxsim.papertrade.resume.drift import first_other_fill, other_figure
from fxsim.papertrade.resume.guard import Guard
from fxsim.papertrade.resume.identity import identity, refuse_changes
from fxsim.papertrade.status import iso_time
from fxsim.papertrade.store.checkpoints import Checkpoints, Memory, origin
from fxsim.papertrade.store.event_tables import EventLines, Fields, joined
from fxsim.papertrade.store.journal import Commit, Journal
from fxsim.papertrade.store.outcome import SessionOutcome
from fxsim.papertrade.store.packing import pack
from fxsim.papertrade.store.randomness import load_generators, save_generators

BEAT = 0.05  # seconds of work in one commit, when steps are not held back
FIRST_STEPS, MOST_STEPS = 64, 1 << 17
GUARD_SHARE = 0.02  # of the time, at most, goes on looking for unsaved attributes

log = logging.getLogger("fxsim")


class Session:
    def __init__(self, feed: Feed, journal: Journal, controls: Controls, subscribers: Subscribers) -> None:
        self.feed, self._journal, self._controls, self._subscribers = feed, journal, controls, subscribers
        self._checkpoints, self._pacer = Checkpoints(journal), Pacer(feed.plan, controls)
        self._written: list[Written] = []
        self._described: dict[str, Fields] = {}
        self._repeated: set[str] = set()  # the types of event in the steps that were gone through again
        self._gross_until: int | None = None  # the last instant whose stored records paid no costs
        self._most_steps, self._guard_due = FIRST_STEPS, 0.0
        self._batches: Iterator[Batch | None] = iter(())
        self.lines: EventLines | None = None
        self.on_first_step: Callable[[], object] | None = None
        self._build()

    def _build(self) -> None:
        self._plan = self.feed.plan
        self.simulation = Simulation(self._plan.blueprint, history=self.feed.history)
        self._view, self._guard = BookView(self.simulation), Guard(self.simulation)
        self._memory = Memory(self.simulation)
        self._fed: Batch | None = None
        for kind, handler in self._subscribers.items():
            self.simulation.bus.subscribe(kind, handler)
        self.simulation.bus.divert(self._written.append)

    def begin(self, facts: dict[str, Any]) -> None:
        state = {"session": orjson.dumps({"identity": identity(self._plan, self.simulation), **facts})}
        closed = self.simulation.closed
        state |= self.feed.unsaved(None, closed).state
        state |= origin() | self._checkpoints.take(self._memory)
        self._journal.write(state | self._description() | {"status": orjson.dumps(self._status(closed))})
        self._batches = self.feed.batches(self.simulation)

    def resume(self) -> None:
        """Restore the checkpoint, and repeat in silence the steps that were committed after it."""
        journal, simulation = self._journal, self.simulation
        status = journal.get_json("status")
        session = journal.get_json("session")
        now = identity(self._plan, simulation)
        refuse_changes(session["identity"], now)
        end = self._plan.config.run.end
        if end is not None and self._plan.last_instant(end) < status["instant"]:
            raise ConfigError(
                f"This session has reached {format_instant(status['instant'])}, so it cannot end at {end}. "
                "Give a later end, or none."
            )
        self.feed.check_past(status["instant"])
        if not self._checkpoints.restore(self._memory):
            log.info("fxsim or a table has changed, so the session's bars are gone through again.")
        self._guard = Guard(simulation)
        self._batches = self.feed.batches(simulation)
        self._batches = chain(self._repeat(self._batches, status["steps"]), self._batches)
        self._refuse_drift(status)
        if self._is_of_first_release() and status["trading"]:
            session["gross_until"] = status["instant"]
        self._gross_until = session.get("gross_until")
        self._checkpoint(self._description() | {"session": orjson.dumps(session | {"identity": now})})
        if status["steps"]:
            log.info("Resuming after %s.", format_instant(status["instant"]))

    def _repeat(self, batches: Iterator[Batch | None], steps: int) -> list[Batch]:
        """In silence, up to that many steps. Returns any batch that is left part way."""
        simulation = self.simulation
        while simulation.steps < steps and (batch := next(batches, None)):
            simulation.feed(batch)
            simulation.step(steps - simulation.steps)
            self._repeated.update(kind.log for part in self._written for kind, _ in part)
            self._written.clear()
            if simulation.rows_read < len(batch):
                return [batch]
        return []

    def _refuse_drift(self, then: dict[str, Any]) -> None:
        now = orjson.loads(orjson.dumps(self._view.now()))
        now["time"], then["time"] = iso_time(now["time"]), iso_time(then["time"])
        if not (difference := other_figure(now, then)):
            return
        self._checkpoints.rewind_generators()
        fresh = Simulation(self._plan.blueprint, history=self.feed.history)
        difference = first_other_fill(self._journal, fresh, self.feed.history(), then["steps"]) or difference
        cause = "Another release of fxsim traded differently, or a plugin reads the time or a file."
        if self._is_of_first_release():
            cause = "fxsim 0.1.0 had other rules for fills and money, which the changelog lists."
        raise ConfigError(
            f"This session cannot be resumed: going through its bars again gives {difference}. {cause} "
            "Its journal and results are unchanged. Give another folder, or pass --overwrite to start again."
        )

    def _is_of_first_release(self) -> bool:
        """Whether fxsim 0.1.0, which stored no orders, was the last to run the session."""
        return Order.log not in self._journal.get_json("events")

    def _description(self) -> dict[str, bytes]:
        """What the journal's columns of events mean. A field stays in the column that it was first stored in.

        A type is `unrecorded` if the session has had such events under a release that did not store them.
        """
        stored = self._journal.get_json("events") or {}
        for kind in LOOP_EVENTS:
            columns = {name: column for name, (column, _) in stored.get(kind.log, {}).items()}
            fields = self.simulation.bus.describe(kind).items()
            self._described[kind.log] = {name: (columns.get(name, name), texts) for name, texts in fields}
        unrecorded = {*(self._journal.get_json("unrecorded") or ()), *(self._repeated - stored.keys())}
        return {"events": orjson.dumps(self._described), "unrecorded": orjson.dumps(sorted(unrecorded))}

    def run(self) -> bool:
        """Returns whether the data ended, rather than the session being stopped."""
        while not (self._controls.stop or self.simulation.ruined):
            batch = next(self._batches, False)
            if self.feed.plan is not self._plan:
                self._rebuild()
            if batch is False:
                break
            if isinstance(batch, Batch):
                self._go_through(batch)
            else:
                self._commit(None)
                self._rest()
        self._commit(None)
        self._checkpoint()
        return not self._controls.stop

    def _rebuild(self) -> None:
        self._guard.check()
        snapshot, generators = self._memory.take(), save_generators()
        steps = self.simulation.steps
        self._build()
        if self._memory.fits(snapshot):
            self.simulation.restore(snapshot)
        else:
            self._checkpoints.rewind_generators()
            self._repeat(self.feed.history(), steps)
            self._refuse_drift(self._journal.get_json("status"))
        load_generators(generators)
        self._guard = Guard(self.simulation)
        self._checkpoint()

    def _go_through(self, batch: Batch) -> None:
        simulation, rows = self.simulation, len(batch)
        if batch is self._fed:  # refilled, so the loop already has its columns
            simulation.feed_again()
        else:
            simulation.feed(batch)
            self._fed = batch
        self._pacer.begin(batch, simulation.last_step)
        if self._controls.paused or self._controls.speed < np.inf:
            self._commit(None)  # rows that wait for the clock must not be lost
        while (row := simulation.rows_read) < rows and not (self._controls.stop or simulation.ruined):
            if count := self._pacer.allowed(row, self._most_steps):
                began = time.monotonic()
                steps = simulation.step(count)
                took = max(time.monotonic() - began, 1e-9)
                self._commit(batch, began)
                if steps == self._most_steps:
                    self._most_steps = min(max(int(steps * min(BEAT / took, 16)), 1), MOST_STEPS)
            else:
                self._rest()

    def _rest(self) -> None:
        if self._checkpoints.is_old():
            self._checkpoint()

    def _commit(self, batch: Batch | None, began: float | None = None) -> None:
        """Without a batch no step was taken, but the feed may have news."""
        simulation, began = self.simulation, began or time.monotonic()
        closed, written = simulation.closed, self._written[:]
        self._written.clear()
        unsaved, stepped = self.feed.unsaved(batch, closed), batch is not None
        if not (stepped or unsaved.state):
            return
        if stepped and self.on_first_step:
            self.on_first_step()
            self.on_first_step = None
        status, events, commit = self._status(closed), joined(written, self._described), None
        if stepped or unsaved.events:
            commit = Commit(
                closed,
                status["equity"] if status["trading"] else None,
                len(events["fill"]["time"]) if "fill" in events else 0,
                orjson.dumps(list(map(as_record, unsaved.events))) if unsaved.events else None,
                pack(events) if events else None,
            )
        unsaved.state["status"] = orjson.dumps(status)
        worked = time.monotonic() - began  # a resumed session repeats the steps, and not the disk's sync
        self._journal.write(unsaved.state, commit, unsaved.bars, unsaved.receipts)
        for event in unsaved.events:
            simulation.bus.publish(event)
        for part in written:
            simulation.bus.deliver(part)
        self._after_commit(worked)

    def _after_commit(self, worked: float) -> None:
        if self.lines:
            self.lines.catch_up()
        now = time.monotonic()
        if self._checkpoints.count(worked):
            self._checkpoint()
        elif now >= self._guard_due:
            self._guard.check()
            self._guard_due = now + (time.monotonic() - now) / GUARD_SHARE

    def _status(self, instant: int) -> dict[str, Any]:
        status = self._view.now()
        status["instant"], status["committed_at"] = instant, time.time()
        status["behind"], status["sources"] = float(self._pacer.behind), self.feed.sources()
        return status

    def _checkpoint(self, more: dict[str, bytes] | None = None) -> None:
        self._guard.check()
        state = self._checkpoints.take(
            self._memory, lambda: self._outcome(False).packed() | self.feed.noted()
        )
        self._journal.write(state | (more or {}) | (self.lines.place() if self.lines else {}))
        self._journal.tidy()

    def final_outcome(self, ended: bool) -> SessionOutcome:
        """No commit may follow. Part of a step counts as in a backtest, but its other bars may yet be sent."""
        notes = [] if ended else ["The paper session was stopped here, and can be resumed."]
        steps = self.simulation.steps
        for batch in self.feed.remainder() if ended else ():
            if not self.simulation.ruined:
                self.simulation.run(batch)
        if self.simulation.steps > steps:
            notes.append(
                f"The input ended before the step at {format_instant(self.simulation.closed)} was "
                "known to be whole. These results include it, and a resumed session takes it afresh."
            )
        outcome = self._outcome(ended)
        outcome.summary["assumptions"] += notes
        return outcome

    def _outcome(self, ended: bool) -> SessionOutcome:
        blueprint = self._plan.blueprint
        summary = self.feed.summary(self.simulation, ended)
        if not self.simulation.trading:
            summary["assumptions"].append(
                "No bar has closed since the run's start, so trading has not begun."
            )
        if self._gross_until is not None:
            summary["assumptions"].append(
                f"Up to {format_instant(self._gross_until)} the records in the table `sleeves` are before costs, "
                "as fxsim 0.1.0 stored them."
            )
        departures = self.feed.departures()
        summary["assumptions"] += [f"Unlike a backtest, {each}" for each in departures]
        summary["paper"] = {"ended": ended, "departures": departures, **summary.get("paper", {})}
        self.simulation.preview_finish()
        events = joined(self._written, self._described)
        self._written.clear()
        market = list(blueprint.symbols), self._plan.traded, blueprint.start
        commit, last_step = self._journal.last_id(), self.simulation.last_step
        return SessionOutcome(commit, last_step, summary, *market, events, self._view.next_orders())
