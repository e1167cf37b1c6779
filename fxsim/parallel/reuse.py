"""Each thread keeps its last simulation, to run the next trial in."""

from contextlib import suppress

from fxsim.engine.io.events import Day
from fxsim.engine.running.reuse import Refit
from fxsim.engine.running.simulation import Simulation
from fxsim.parallel.event_columns import Tape
from fxsim.parallel.run_cache import Bench, Setup


def built(bench: Bench, setup: Setup) -> tuple[Simulation, Tape]:
    """A simulation before its first step, and a tape of its days. This thread's next call spoils both."""
    refit, tape, history = vars(bench.local).pop("run", (None, None, None))
    is_ready = False
    if history is setup.history:
        with suppress(Exception):  # building afresh raises it again, in the plugin's name
            is_ready = refit.to(setup.blueprint)
    if not is_ready:
        tape = Tape(Day)
        refit = Refit(tape.listen(setup.simulation()))
    tape.clear()
    bench.local.run = refit, tape, setup.history
    return refit.simulation, tape
