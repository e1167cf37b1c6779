"""A run's batches, together with what users' functions have made of them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from fxsim.engine.io.batch import Batch
from fxsim.engine.plugins.binding import Binding

if TYPE_CHECKING:
    from fxsim.engine.functions.calling import Caller


class SharedHistory:
    """Simulations that are given the same one share their functions' results. It holds nothing until one asks.

    Without `checks`, functions are trusted: they have been checked on the real prices.
    """

    def __init__(self, batches: Callable[[], Iterable[Batch]], checks: bool = True) -> None:
        self._batches, self._checks = batches, checks
        self._caller: Caller | None = None

    def __call__(self) -> Iterable[Batch]:
        return self._batches()

    def fill(self, lookups: Sequence[Binding], latest: Batch | None = None) -> int:
        """Give each lookup its rows, and return the last close that they cover. `latest` may add to the history."""
        from fxsim.engine.functions import calling  # which imports pandas

        with calling.ONE_AT_A_TIME:
            self._caller = caller = self._caller or calling.Caller(self._batches(), self._checks)
            if latest:
                caller.bars.extend([latest])
            for binding in lookups if len(caller.bars) else ():
                binding.replace_constants(caller.rows(binding.plugin, binding.who))  # type: ignore[arg-type]
            return caller.bars.last_close
