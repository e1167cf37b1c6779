"""Each thread keeps its last simulation, to run the next trial in."""

from contextlib import suppress

from fxsim.engine.loop.events import Day
from fxsim.engine.running.reuse import Reuse
from fxsim.engine.running.simulation import Simulation
from fxsim.parallel.event_columns import EventColumns
from fxsim.parallel.run_cache import RunCache, Setup


def built(run_cache: RunCache, setup: Setup) -> tuple[Simulation, EventColumns]:
    """A simulation before its first step, and the columns of its days. This thread's next call spoils both."""
    reuse, event_columns, history = vars(run_cache.local).pop("run", (None, None, None))
    is_ready = False
    if history is setup.history:
        with suppress(Exception):  # building afresh raises it again, in the plugin's name
            is_ready = reuse.to(setup.blueprint)
    if not is_ready:
        event_columns = EventColumns(Day)
        reuse = Reuse(event_columns.listen(setup.simulation()))
    event_columns.clear()
    run_cache.local.run = reuse, event_columns, setup.history
    return reuse.simulation, event_columns
