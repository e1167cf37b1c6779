"""Whether a session's bars, gone through again, lead to the book that its journal has."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from fxsim.engine.io.batch import Batch
from fxsim.engine.loop.events import Fill
from fxsim.engine.running.simulation import Simulation
from fxsim.papertrade.store.event_tables import Record, records_of
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.packing import unpack

BOOK = ("time", "fills", "equity", "positions")


def other_figure(now: Record, then: Record, keys: Iterable[str] = (*BOOK, "wanted")) -> str | None:
    """The first figure in which two statuses differ, in words."""
    for key in keys:
        if not _is_same(now[key], then[key]):
            return f"{key} of {now[key]}, where the journal has {then[key]}"
    return None


def first_other_fill(journal: Journal, fresh: Simulation, bars: Iterable[Batch], steps: int) -> str | None:
    """The first fill of a new simulation's steps that is not the journal's, in words."""
    for now, then in zip_longest(_fills_made(fresh, bars, steps), _fills_stored(journal)):
        if not _is_same(now, then):
            return f"{_in_words(now)}, where the journal has {_in_words(then)}"
    return None


def _fills_made(simulation: Simulation, bars: Iterable[Batch], steps: int) -> Iterator[Record]:
    made: list[Fill] = []
    simulation.bus.subscribe(Fill, made.append)
    for batch in bars:
        if simulation.steps >= steps:
            return
        simulation.feed(batch)
        simulation.step(steps - simulation.steps)
        yield from (asdict(fill) | {"type": Fill.log, "time": fill.time.isoformat()} for fill in made)
        made.clear()


def _fills_stored(journal: Journal) -> Iterator[Record]:
    fields = journal.get_json("events")[Fill.log]
    for _, commit in journal.commits():
        if commit.fills and commit.events:
            yield from records_of(Fill.log, fields, unpack(commit.events)[Fill.log])


def _in_words(fill: Record | None) -> str:
    if fill is None:
        return "no further fill"
    return "a fill of {quantity:.10g} {symbol} at {price:.10g}, costing {cost:.10g}, at {time}".format(**fill)


def _is_same(now: Any, then: Any) -> bool:
    """Equal but for rounding, which another release may do in another order."""
    if isinstance(now, dict) and isinstance(then, dict):
        return now.keys() == then.keys() and all(_is_same(now[key], then[key]) for key in now)
    return math.isclose(now, then, rel_tol=1e-9) if type(now) is type(then) is float else bool(now == then)
