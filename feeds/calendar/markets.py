"""Markets, which say when they are open and give trading dates their instants. Days count from 1970-01-01."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from fxsim.engine.base.arrays import I64, Flags, read_only
from fxsim.engine.base.durations import DAY, HOUR, MINUTE
from fxsim.feeds.calendar import exchanges
from fxsim.feeds.calendar.zones import NEW_YORK, to_utc

MONDAY, FRIDAY, SATURDAY, SUNDAY = 0, 4, 5, 6

ALL_DAYS = -98_616, 102_700  # from 1700 to 2251, which covers every stamp that can be read


@dataclass(frozen=True)
class Market:
    """A market's sessions. `open`, `close` and `priced` are wall-clock nanoseconds from a date's midnight.

    With an `exchange`, each date has that calendar's hours instead.
    """

    name: str
    zone: str
    open: int
    close: int
    seven_day: bool = False
    priced: int | None = None  # a fixing is priced at this time and published at the close
    exchange: str | None = None
    holidays: bool = False  # the exchange's holidays and early closes apply

    @property
    def round_the_clock(self) -> bool:
        return self.close - self.open == DAY

    @property
    def always_open(self) -> bool:
        return self.seven_day and self.round_the_clock

    @cached_property
    def usual(self) -> "Market":
        """The same market as if it had no holidays or early closes."""
        return replace(self, holidays=False)

    def is_open(self, days: I64) -> Flags:
        """Whether the market has a session on each date."""
        if self.exchange:
            least = exchanges.SESSION if self.holidays else exchanges.HOLIDAY
            return _exchange(self.exchange).on(days, exchanges.KIND) >= least
        return weekdays(days) <= (SUNDAY if self.seven_day else FRIDAY)

    def opens(self, days: I64) -> I64:
        """When each date's session opens. A shut date has the usual hours."""
        return self._instants(days, exchanges.OPEN, self.open if self.priced is None else self.priced)

    def closes(self, days: I64) -> I64:
        return self._instants(days, exchanges.CLOSE if self.holidays else exchanges.USUAL_CLOSE, self.close)

    def breaks(self, days: I64) -> tuple[I64, I64]:
        """When each date's break starts and ends. Without one, both are its close."""
        starts = self._instants(days, exchanges.BREAK_START, self.close)
        return starts, self._instants(days, exchanges.BREAK_END, self.close)

    def days_after(self, instants: I64) -> I64:
        """For each instant, the first date, shut or not, that closes later than it."""
        if not len(instants):
            return instants
        days = days_around(instants)
        found: I64 = days[0] + self.closes(days).searchsorted(instants, "right")
        return found

    def sessions_after(self, instants: I64) -> I64:
        """For each instant, the date of the session that is under way or, if none is, of the next."""
        return self.roll_forward(self.days_after(instants))

    def roll_forward(self, days: I64) -> I64:
        """Each date or, if the market is shut then, the next on which it is open."""
        return self._rolled(days, 1)

    def roll_back(self, days: I64) -> I64:
        """Each date or, if the market is shut then, the last on which it was open."""
        return self._rolled(days, -1)

    def cut_short(self, starts: I64, length: int) -> I64:
        """When bars that begin at `starts` end, if none goes on past a close or into a break."""
        if not len(starts):
            return starts
        days, ends = days_around(starts), starts + length
        for closes in (self.closes(days), self.usual.closes(days)):
            ends = np.minimum(ends, closes[closes.searchsorted(starts, "right")])
        pauses, resumptions = self.breaks(days)
        at = pauses.searchsorted(starts, "right")
        return np.where(ends <= resumptions[at], np.minimum(ends, pauses[at]), ends)

    def open_time(self, since: I64, until: I64) -> I64:
        """For how long the market is open between each pair of instants."""
        if not len(since):
            return since
        starts, stops = self._stretches(days_around(np.append(since, until)))
        lengths = stops - starts
        totals = lengths.cumsum() - lengths

        def so_far(instants: I64) -> I64:
            at = stops.searchsorted(instants, "right")
            total: I64 = totals[at] + (instants - starts[at]).clip(0, lengths[at])
            return total

        return so_far(until) - so_far(since)

    def on_shut_days(self, closes: I64, dated: bool) -> Flags | None:
        """Which of the bars that close at these instants, in order, are of a shut day. None if none is.

        An evening's bars belong to their own date, unless the market's day begins in the evening.
        """
        days = days_around(closes[[0, -1]])
        by_close = dated or self.open < 0 or self.round_the_clock
        ends = self.closes(days) if by_close else to_utc((days + 1) * DAY, self.zone)
        counts, shut = np.diff(closes.searchsorted(ends, "right"), prepend=0), ~self.is_open(days)
        return shut.repeat(counts) if counts[shut].any() else None

    def out_of_hours(self, closes: I64, bar: int) -> Flags | None:
        """Which of the bars that close at these instants, in order, lie wholly outside the sessions.

        None if none does.
        """
        starts, stops = self._stretches(days_around(closes[[0, -1]]))
        starts, stops = starts[starts < stops], stops[starts < stops]
        firsts = np.append(0, closes.searchsorted(stops + bar))
        lasts = np.append(closes.searchsorted(starts, "right"), len(closes))
        if not (found := firsts < lasts).any():
            return None
        outside = np.zeros(len(closes), bool)
        for first, last in zip(firsts[found], lasts[found], strict=True):
            outside[first:last] = True
        return outside

    def session_closes(self) -> I64:
        """The close of every session, in order."""
        return _all_closes(self)[0]

    def month_closes(self) -> I64:
        """The close of each month's last session, in order."""
        return _all_closes(self)[1]

    def _stretches(self, days: I64) -> tuple[I64, I64]:
        """When trading starts and stops, before and after each date's break. A shut date's have no length."""
        pauses, resumptions = self.breaks(days)
        starts = np.column_stack([self.opens(days), resumptions]).ravel()
        stops = np.column_stack([pauses, self.closes(days)]).ravel()
        return np.where(self.is_open(days).repeat(2), starts, stops), stops

    def _rolled(self, days: I64, step: int) -> I64:
        while (shut := ~self.is_open(days)).any():
            days = days + step * shut
        return days

    def _instants(self, days: I64, row: int, time_of_day: int) -> I64:
        days = np.asarray(days, np.int64)
        times = _exchange(self.exchange).on(days, row) * MINUTE if self.exchange else time_of_day
        return to_utc(days * DAY + times, self.zone)


@cache
def _all_closes(market: Market) -> tuple[I64, I64]:
    days = np.arange(*ALL_DAYS)
    months = np.arange(months_of(days[:1])[0], months_of(days[-1:])[0])
    month_ends = market.roll_back(first_days(months + 1) - 1)
    return read_only(market.closes(days[market.is_open(days)])), read_only(market.closes(month_ends))


def days_around(instants: I64) -> I64:
    """Every date whose session could hold one of these instants, with a margin."""
    return np.arange(int(instants.min()) // DAY - 2, int(instants.max()) // DAY + 3)


def weekdays(days: I64) -> I64:
    """Monday is 0."""
    return (days + 3) % 7


def months_of(days: I64) -> I64:
    """Months since January 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def first_days(months: I64) -> I64:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


_ECB_FIXING = 14 * HOUR + 15 * MINUTE

# These have no holidays, as befits a market that was only inferred.
MARKETS = {
    market.name: market
    for market in (
        Market("fx", NEW_YORK, -7 * HOUR, 17 * HOUR),
        Market("crypto", "UTC", 0, DAY, seven_day=True),
        Market("us_equity", NEW_YORK, 9 * HOUR + 30 * MINUTE, 16 * HOUR),
        Market("ecb", "Europe/Berlin", _ECB_FIXING, 16 * HOUR, priced=_ECB_FIXING),
    )
}


def stated_market(name: str) -> Market:
    """The market that a config names: one of `MARKETS`, or an exchange. `us_equity` has XNYS's calendar."""
    if name == "us_equity":
        return replace(MARKETS[name], exchange="XNYS", holidays=True)
    if name in MARKETS:
        return MARKETS[name]
    exchange = _exchange(name)
    week = exchange.table[:, -7:].astype(np.int64)
    open_, close = (int(week[row, 0]) * MINUTE for row in (exchanges.OPEN, exchanges.CLOSE))
    seven_day = bool(week[exchanges.KIND].all())
    return Market(exchange.name, exchange.zone, open_, close, seven_day, exchange=name, holidays=True)


def _exchange(name: str) -> exchanges.Exchange:
    return exchanges.find_exchange(name, tuple(MARKETS))
