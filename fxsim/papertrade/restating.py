"""What a session does about restated data: refuse it, or warm up on it and give holders what is due."""

import time

import numpy as np

from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import listed
from fxsim.engine.plugins.base import table_parameters
from fxsim.engine.running.handover import standing_by
from fxsim.engine.running.restating import adjust, pay_late
from fxsim.engine.running.simulation import Simulation
from fxsim.feeds.live.events import Restated
from fxsim.papertrade.feeds.ending import heads_of
from fxsim.papertrade.feeds.feed import Feed
from fxsim.papertrade.resume.holdings import held_at
from fxsim.papertrade.resume.restatement import Restatement
from fxsim.papertrade.store.checkpoints import Checkpoints
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.randomness import load_generators, save_generators

KEEP_BOOK = "--keep-book (keep_book=True) to go on from the stored book"


def allowed_restatement(feed: Feed, keep_book: bool) -> Restatement:
    """How the data's past has changed. Unless the book is to be kept, only dividends and splits are allowed."""
    found = feed.restatement()
    if found.others and not keep_book:
        actions = listed(list(found.actions(feed.plan.inputs.symbols)), "; ")
        raise DataError(
            f"Past data changed: {found.in_words()}. Put it back as it was, or pass {KEEP_BOOK}"
            f"{f', and take it that {actions}' if actions else ''}. --overwrite starts again."
        )
    return found


def warmed_up(feed: Feed, checkpoints: Checkpoints, until: int) -> Simulation:
    """A simulation that has gone through the history up to an instant, and has not traded."""
    generators = save_generators()
    checkpoints.rewind_generators()
    simulation = standing_by(Simulation(feed.plan.blueprint, history=feed.history))
    for batch in heads_of(feed.history(), until):
        simulation.run(batch)
    load_generators(generators)
    return simulation


def with_tables(simulation: Simulation) -> list[int]:
    """The plugins whose state may count the rows of a table that has changed."""
    return [k for k, binding in enumerate(simulation.plugins) if table_parameters(type(binding.plugin))]


def book_actions(simulation: Simulation, found: Restatement, feed: Feed, journal: Journal) -> list[Restated]:
    """Pay the dividends and split the shares. Returns an event for each, and one for any other changes."""
    symbols = feed.plan.inputs.symbols
    for i, after, amount in found.late:
        times = (np.unique(batch.closes["time"]) for batch in heads_of(feed.history(), after))
        steps = sum(int(np.count_nonzero(each >= simulation.first_step)) for each in times)
        pay_late(simulation, i, amount, held_at(journal, symbols[i], steps))
    for i, ratio, factor, _ in found.adjustments:
        adjust(simulation, i, ratio, factor)
    when = to_datetime(simulation.closed if simulation.steps else time.time_ns())
    events = [Restated(when, "data", 1, f"{action}.") for action in found.actions(symbols)]
    if found.others:
        events.append(Restated(when, "data", found.others, f"Past data changed: {found.in_words()}."))
    return events
