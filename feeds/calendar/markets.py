"""Markets, which give trading dates their instants. Days count from 1970-01-01."""

from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, HOUR, MINUTE
from fxsim.feeds.calendar.zones import NEW_YORK, to_utc

MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6


@dataclass(frozen=True)
class Market:
    """`open`, `close` and `priced` are wall-clock nanoseconds from the trading date's midnight."""

    name: str
    zone: str
    open: int
    close: int
    seven_day: bool = False
    priced: int | None = None  # a fixing is priced at this time and published at the close

    @property
    def round_the_clock(self) -> bool:
        return self.close - self.open == DAY

    def opens(self, days: I64) -> I64:
        return self._instants(days, self.open if self.priced is None else self.priced)

    def closes(self, days: I64) -> I64:
        return self._instants(days, self.close)

    def days_after(self, instants: I64) -> I64:
        """For each instant, the first date, weekends included, that closes later than it."""
        if not len(instants):
            return instants
        first = int(instants.min()) // DAY - 2
        closes = self.closes(np.arange(first, int(instants.max()) // DAY + 3))
        return first + np.searchsorted(closes, instants, side="right")

    def roll_forward(self, days: I64) -> I64:
        """Each date, or the Monday after it if the market is shut for the weekend."""
        return days if self.seven_day else days + np.array([0, 0, 0, 0, 0, 2, 1])[weekdays(days)]

    def roll_back(self, days: I64) -> I64:
        """Each date, or the Friday before it if the market is shut for the weekend."""
        return days if self.seven_day else days - np.array([0, 0, 0, 0, 0, 1, 2])[weekdays(days)]

    def _instants(self, days: I64, time_of_day: int) -> I64:
        return to_utc(np.asarray(days, np.int64) * DAY + time_of_day, self.zone)


def weekdays(days: I64) -> I64:
    """Monday is 0."""
    return (days + 3) % 7


def months_of(days: I64) -> I64:
    """Months since January 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def first_days(months: I64) -> I64:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


_ECB_FIXING = 14 * HOUR + 15 * MINUTE

MARKETS = {
    market.name: market
    for market in (
        Market("fx", NEW_YORK, -7 * HOUR, 17 * HOUR),
        Market("crypto", "UTC", 0, DAY, seven_day=True),
        Market("us_equity", NEW_YORK, 9 * HOUR + 30 * MINUTE, 16 * HOUR),
        Market("ecb", "Europe/Berlin", _ECB_FIXING, 16 * HOUR, priced=_ECB_FIXING),
    )
}
