"""Markets, which say when they are open and give trading dates their instants. Days count from 1970-01-01."""

from dataclasses import dataclass

import numpy as np

from fxsim.engine.base.arrays import I64, Flags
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

    @property
    def always_open(self) -> bool:
        return self.seven_day and self.round_the_clock

    def is_open(self, days: I64) -> Flags:
        """Whether the market has a session on each date."""
        return weekdays(days) <= (SUNDAY if self.seven_day else FRIDAY)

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

    def sessions_after(self, instants: I64) -> I64:
        """For each instant, the date of the session that is under way or, if none is, of the next."""
        return self.roll_forward(self.days_after(instants))

    def roll_forward(self, days: I64) -> I64:
        """Each date or, if the market is shut then, the next on which it is open."""
        return self._rolled(days, 1)

    def roll_back(self, days: I64) -> I64:
        """Each date or, if the market is shut then, the last on which it was open."""
        return self._rolled(days, -1)

    def open_time(self, since: I64, until: I64) -> I64:
        """For how long the market is open between each pair of instants."""
        if not len(since):
            return since
        days = np.arange(since.min() // DAY - 2, until.max() // DAY + 3)
        opens = self.opens(days)
        lengths = (self.close - self.open) * self.is_open(days)
        totals = lengths.cumsum() - lengths

        def so_far(instants: I64) -> I64:
            at = self.days_after(instants) - days[0]
            total: I64 = totals[at] + (instants - opens[at]).clip(0, lengths[at])
            return total

        return so_far(until) - so_far(since)

    def _rolled(self, days: I64, step: int) -> I64:
        while (shut := ~self.is_open(days)).any():
            days = days + step * shut
        return days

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
