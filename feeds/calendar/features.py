"""Features that tell the time: the local clock, the weekday and what is left of the session."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from fxsim.engine.base.arrays import I64, read_only
from fxsim.engine.base.durations import DAY, LONG_AGO, MINUTE, NEVER
from fxsim.engine.features.sessions import InSession
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Input
from fxsim.engine.plugins.kinds import Feature
from fxsim.feeds.calendar.markets import ALL_DAYS
from fxsim.feeds.calendar.zones import checked_zone, to_wall


@cache
def _offsets(zone: str) -> tuple[I64, I64]:
    """The instants from which each of the zone's offsets applies, and then the offsets."""
    days = np.arange(*ALL_DAYS) * DAY
    offsets = to_wall(days, zone) - days
    changes = np.flatnonzero(np.diff(offsets))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = before + (after - before) // 2
        same = to_wall(middle, zone) - middle == offsets[changes]
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    starts = np.concatenate([[LONG_AGO], after, [NEVER]])
    return read_only(starts), read_only(offsets[np.append(0, changes + 1)])


class _LocalTime(Feature):
    zone: Annotated[str, AfterValidator(checked_zone)]
    starts: I64
    offsets: I64
    _season: int = 0

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        starts, offsets = _offsets(self.zone)
        return {"starts": starts, "offsets": offsets}

    def _wall(self, time: int) -> int:
        while self.starts[self._season + 1] <= time:
            self._season += 1
        return int(time + self.offsets[self._season])

    def rescale(self, i: int, factor: float) -> None:
        """No prices are remembered."""


@compiled
class clock(_LocalTime):
    """Minutes after midnight in `zone`, as the bar closes.

    >>> london = fxsim.clock("Europe/London")  # 480 at 08:00, in summer and in winter
    """

    def update(self, bar: Input, i: int) -> float:
        return self._wall(bar.time) % DAY / MINUTE


@compiled
class weekday(_LocalTime):
    """The day of the week in `zone` as the bar closes, from 0 for Monday. It agrees with `clock`.

    >>> day = fxsim.weekday("America/New_York")  # 4 on a Friday
    """

    def update(self, bar: Input, i: int) -> float:
        return float((self._wall(bar.time) // DAY + 3) % 7)


@compiled
class minutes_to_close(InSession):
    """Minutes from the bar's close to that of its market's session, which is 0 at the session's last bar.

    It knows early closes and holidays. While the market is shut, it counts to the next session's close.

    >>> left = fxsim.minutes_to_close()  # 30 at 12:30 in New York on the day after Thanksgiving
    """

    def update(self, bar: Input, i: int) -> float:
        return float((self._next_close(bar, i) - bar.time) / MINUTE)

    def rescale(self, i: int, factor: float) -> None:
        """No prices are remembered."""
