"""A sleeve that follows the drift after an earnings surprise."""

from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Bar, Feature, Sleeve, compiled, series, series_age
from fxsim.engine.base.durations import parse_duration
from fxsim.strategies.liveness import Duration, live_until


@compiled
class Pead(Sleeve):
    """Goes long for `hold` after a positive surprise: the series `earnings`, less `estimates` if it is named.

    Only a symbol's latest release counts. Each position gets 1 / `slots` of the capital, by default 1/n.

    >>> sleeve = fxsim.Pead(earnings="earnings", hold="60d", stale="5d")  # the defaults
    """

    earnings: str = "earnings"
    estimates: str | None = None
    hold: Duration = "60d"
    slots: Annotated[int, Field(ge=1)] | None = None
    stale: Duration = "5d"

    def features(self) -> dict[str, Feature]:
        estimates = self.estimates or self.earnings
        return {
            "reported": series(self.earnings),
            "age": series_age(self.earnings),
            "estimate": series(estimates),
            "estimate_age": series_age(estimates),
            "live_until": live_until(self.stale),
        }

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.days = parse_duration(self.hold) / DAY
        self.places = self.slots or n
        self.has_estimates = self.estimates is not None
        return {}

    def on_bar(self, bar: Bar) -> None:
        held = 0
        for i in range(bar.n):
            held += self._drifts(bar, i)
        for i in range(bar.n):
            bar.target[i] = 1.0 / max(self.places, held) if self._drifts(bar, i) else 0.0

    def _drifts(self, bar: Bar, i: int) -> bool:
        # A release without an estimate must not be set against the quarter before's.
        is_recent = bar.age[i] < self.days and bar.estimate_age[i] == bar.age[i]
        beats = bar.reported[i] > (bar.estimate[i] if self.has_estimates else 0.0)
        return bool(is_recent and beats and bar.time <= bar.live_until[i])
