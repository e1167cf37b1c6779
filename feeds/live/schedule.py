"""When a source's next bar can open, and when it is due."""

import numpy as np

from fxsim.engine.base.durations import DAY, LONG_AGO, NEVER
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.prices.resample import Resampler
from fxsim.feeds.prices.source import PriceSource


class Schedule:
    """A market that is shut holds nobody back, unless its source has given bars while it was shut."""

    def __init__(self, source: PriceSource, resampler: Resampler | None) -> None:
        self._resampler = resampler
        self._source, self._clock, self._market = source, source.clock, source.market
        # The latest instant asked about, and the open, close and break of the session after it.
        self._session: tuple[int, ...] = (NEVER,) * 5
        self.keeps_hours = True
        # A feed, which alone has a `since`, gives splits and dividends with a day's bar. They belong to the step
        # at its open, so that step waits too.
        self._brings_actions = bool(source.spec.since and source.clock.dating)

    def observe(self, rows: Rows) -> None:
        if self.keeps_hours and not (self._market.always_open or self._clock.dating):
            starts = rows["time"] - self._clock.bar if "open_time" not in rows else rows["open_time"]
            open_, close = self._session[1:3]
            if not open_ <= starts[0] <= starts[-1] < close:
                days = self._market.sessions_after(rows["time"] - bool(self._clock.bar))
                early = (rows["time"] if self._clock.regular_hours else starts) < self._market.opens(days)
                self.keeps_hours = not early.any()

    def next_bar(self, after: int) -> tuple[int, int]:
        """Given every row up to `after`: the latest instant that can be stepped, and the next bar's close."""
        if after in (LONG_AGO, NEVER):
            return after, after
        bar, has_open = self._clock.bar, "open" in self._source.fields
        if self._clock.dating:
            open_, close = self._hours_after(after)
            frontier, due = max(open_ if has_open else close - 1, after), close + bar - DAY
        else:
            shuts = self.keeps_hours and not self._market.always_open
            open_, close = self._hours_after(after) if shuts else (after, NEVER)
            open_ = max(open_, after)
            pause, resume = self._session[3:] if shuts else (NEVER, NEVER)
            if pause <= open_ < resume:
                open_ = resume
            due = open_ + bar
            if self._clock.regular_hours:
                due = pause if open_ < pause < due <= resume else min(due, close)
            frontier = open_ if has_open and bar else due - 1
        if self._resampler:
            frontier, due = (int(each[0]) for each in self._resampler.spans(np.array([due])))
        return frontier - (self._brings_actions and frontier > after), due

    def _hours_after(self, instant: int) -> tuple[int, int]:
        """The open and close of the first trading day that ends after `instant`."""
        asked, _, close = self._session[:3]
        if not asked <= instant < close:
            day = self._market.sessions_after(np.array([instant]))
            hours = self._market.opens(day), self._market.closes(day), *self._market.breaks(day)
            self._session = instant, *(int(each[0]) for each in hours)
        return self._session[1], self._session[2]
