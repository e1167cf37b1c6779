"""The book of a validation as an ordinary result. The verdict keeps only its days, so it is run again."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fxsim.backtesting.backtest import describe_run, in_memory
from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import DataError
from fxsim.engine.running.simulation import Simulation
from fxsim.parallel.run_cache import RunCache
from fxsim.planning.plan import Plan
from fxsim.research.stitching import Leg, stretches_of, trade
from fxsim.results import folder as folders
from fxsim.results.market_digest import MarketDigest
from fxsim.results.result import Recording, Result

FOLDER = "book"  # within the validation's


class NotRepeatableError(DataError):
    """The book did not do the same when it was run again."""


class JudgedResult:
    """`summary` is that of the run that was judged, and `notes` are added to its assumptions."""

    def __init__(
        self, run_cache: RunCache, legs: Sequence[Leg], summary: dict[str, Any], notes: list[str]
    ) -> None:
        self._run_cache, self._legs = run_cache, legs
        self._summary: dict[str, Any] = summary | {"assumptions": [*summary["assumptions"], *notes]}

    def in_memory(self) -> Result:
        recording = Recording()
        simulation = self._run(recording.listen)
        return in_memory(self._plan(), simulation, self._summary, recording)

    def write(self, folder: Path) -> None:
        folder.mkdir()
        with folders.event_writers(folder) as listen:
            simulation = self._run(listen)
        plan = self._plan()
        digest = MarketDigest(plan)
        digest.read(self._run_cache.data_cache.history(plan)(), simulation.last_step)
        describe_run(folder, plan, simulation, self._summary, digest)

    def _plan(self) -> Plan:
        """With the last window's choice, which is what the book would trade next."""
        start = to_datetime(self._legs[0].close)
        return self._run_cache.plan({**self._legs[-1].changes, "run.start": start})

    def _run(self, listen: Callable[[Simulation], Simulation]) -> Simulation:
        run = stretches_of(self._run_cache, self._legs)
        simulation, _ = trade(run, listen(run[0].setup.simulation()), listen)
        now, then = simulation.figures(), self._summary
        if now["fills"] != then["fills"] or not math.isclose(now["final_equity"], then["final_equity"]):
            raise NotRepeatableError(
                f"The book ended with {then['final_equity']:,.2f} when it was judged, and with "
                f"{now['final_equity']:,.2f} when it was run again for its trades. The data has changed, or a "
                "plugin draws random numbers without a seed of its own, or reads the time or a file."
            )
        return simulation
