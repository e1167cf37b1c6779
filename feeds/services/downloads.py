"""Bringing one `[[data]]` or `[[series]]` up to date in its store, and knowing how far it is complete."""

import datetime
import logging
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import (
    DAY,
    HOUR,
    LONG_AGO,
    MINUTE,
    NEVER,
    SECOND,
    format_instant,
    parse_duration,
    to_instant,
)
from fxsim.engine.base.errors import FeedError, Unavailable, UnknownSymbol
from fxsim.feeds.base.rows import Rows, concat, size, take
from fxsim.feeds.calendar.markets import Market
from fxsim.feeds.config.specs import DataSpec, SeriesSpec, build_market
from fxsim.feeds.prices.bar_checks import OUTSIDE_LIMIT
from fxsim.feeds.services import client as clients
from fxsim.feeds.services.client import Client
from fxsim.feeds.services.pages import pages, tidy
from fxsim.feeds.store.layout import ACTIONS, folder_of, shared_settings
from fxsim.feeds.store.store import LARGE_ROWS, Extent, Store

SAVE_SECONDS = 5.0  # the most work that a kill can lose
RETRY = SECOND // 2  # before a row that is due is asked for again
BAR_PATIENCE = 10 * SECOND  # and four times the service's lag: a bar this overdue is taken not to exist
EMPTY_TRIES = 3  # further requests for a page that cannot really be empty
FUNDING_LAG = 2 * SECOND
FUNDING_PATIENCE = 5 * MINUTE  # for a payment that the last two foretell
LATE_START = 7 * DAY  # after `since`, from which a first row is remarked on
RESTATED = 0.05  # a stored close that the service now gives this much higher or lower

log = logging.getLogger("fxsim")
Progress = Callable[[float], object]  # with the fraction that is done


class Download(ABC):
    """`known` is, for each symbol, the instant up to which all its rows are in the store."""

    bar: int | None = None

    def __init__(self, spec: DataSpec | SeriesSpec, store: Path, client: Client) -> None:
        self.client, self.service, self.symbols = client, client.service, spec.symbols or []
        self.store = Store(folder_of(spec, store))
        self.known = dict.fromkeys(self.symbols, LONG_AGO)
        self.added = dict.fromkeys(self.symbols, 0)
        self.settled = LONG_AGO  # the least of `known`, once the rows are saved
        self.limit = NEVER  # later rows wait, as bars do for their funding
        self._since = spec.since
        self._settings: dict[str, dict[str, Any]] = {}
        self._stored: dict[str, Extent] = {}
        self._last: dict[str, int] = {}  # the latest stamp of each symbol, saved or not
        self._asked = dict.fromkeys(self.symbols, LONG_AGO)
        self._unsaved: defaultdict[Store, defaultdict[str, list[Rows]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._unsaved_rows, self._saved_at = 0, time.monotonic()
        self._delisted: set[str] = set()

    def prepare(self) -> None:
        """Ask about each symbol that the store lacks, so that a mistake shows before a long download."""
        stored = self.store.extents()
        for symbol in (symbol for symbol in self.symbols if symbol not in self._settings):
            if symbol in stored:
                self._settings[symbol] = stored[symbol].settings
            else:
                described = self.client.ask(self.service.describe, symbol, self.bar)
                self._settings[symbol] = described | {"since": self._start(stored)}

    def _start(self, stored: Mapping[str, Extent]) -> int:
        """A `since` that is a length of time counts back from the store's first fetch."""
        if isinstance(self._since, datetime.datetime):
            return to_instant(self._since)
        if isinstance(self._since, datetime.date):
            return to_instant(datetime.datetime.combine(self._since, datetime.time()))
        for settings in (*(extent.settings for extent in stored.values()), *self._settings.values()):
            return int(settings["since"])
        return (self.client.now() - parse_duration(self._since or "")) // MINUTE * MINUTE

    def update(self, now: int, progress: Progress | None = None, is_live: bool = False) -> list[FeedError]:
        """Fetch what is due by `now`. Returns the errors of symbols that could not be fetched.

        A live feed gives each row its lag first, in which a stream may bring it.
        """
        refusals: list[FeedError] = []
        has_failed = False
        self._stored = self.store.extents()
        self._last = {symbol: extent.last for symbol, extent in self._stored.items()}
        try:
            self._take_what_came()
            for k, symbol in enumerate(self.symbols):
                self._note_last(symbol)
                due = self._due(symbol)
                if due > self.limit or (self._next_try(symbol, due) if is_live else due) > now:
                    continue
                try:
                    self._fetch(symbol, now, partial(self._report, progress, k))
                    has_failed = False
                except Unavailable as error:
                    if has_failed or error.wait:  # so it is the service that fails, and not one symbol
                        raise
                    refusals.append(error)
                    has_failed = True
                except FeedError as error:
                    if isinstance(error, UnknownSymbol) and symbol in self._last:
                        self._pass_over(symbol, now, error)
                    else:
                        refusals.append(error)
        finally:
            self._save()
        self._report(progress, len(self.symbols), 0.0)
        return refusals

    def _report(self, progress: Progress | None, k: int, part: float) -> None:
        if progress:
            progress((k + part) / len(self.symbols))

    def _pass_over(self, symbol: str, now: int, error: UnknownSymbol) -> None:
        """A symbol that has been delisted must not hold up the others."""
        if symbol not in self._delisted:
            log.warning("%s Its rows end at %s.", error, format_instant(self._last[symbol]))
        self._delisted.add(symbol)
        self._asked[symbol] = now
        self.known[symbol] = max(self.known[symbol], self._known_after_asking(symbol, now))

    def next_due(self) -> int:
        """When it is worth calling `update` again."""
        dues = ((symbol, self._due(symbol)) for symbol in self.symbols)
        return min((self._next_try(symbol, due) for symbol, due in dues if due <= self.limit), default=NEVER)

    def _next_try(self, symbol: str, due: int) -> int:
        return max(due + self._lag, self._asked[symbol] + max(RETRY, self._lag // 6))

    def _fetch(self, symbol: str, now: int, progress: Progress) -> None:
        self._asked[symbol] = now
        since = self._settings[symbol]["since"]
        window = self.client.ask(self.service.window, symbol, self.bar, paced=False)
        last = self._last.get(symbol)
        start = since if last is None else max(last - self.service.overlap, since)
        if window and self.known[symbol] > start + window:  # it has long been found to have no more
            start = self.known[symbol] - window // 2
        end = self._last_stamp(symbol, now)
        answered = last is None or not start <= last < end

        def ask(at: int) -> Rows:
            nonlocal answered
            rows = self.client.ask(self._page, symbol, at)
            for seconds in clients.BACK_OFF[:EMPTY_TRIES]:
                if size(rows) or at > self._last.get(symbol, LONG_AGO):
                    break
                self.client.wait(seconds)  # the page should have had a row that came before
                rows = self.client.ask(self._page, symbol, at)
            answered |= bool(size(rows))
            progress(min((self._last.get(symbol, start) - start) / max(end - start, 1), 1.0))
            return rows

        for rows in pages(ask, start, since - 1 if last is None else last, end, window):
            self._warn_of_gap(symbol, start, int(rows["time"][0]))
            self._take(symbol, take(rows, rows["time"] >= since), now)
            if self._unsaved_rows >= LARGE_ROWS or time.monotonic() > self._saved_at + SAVE_SECONDS:
                self._save()
        if symbol not in self._last:
            raise FeedError(f"{self.client.feed} has nothing for {symbol} since {format_instant(since)}.")
        self._note_last(symbol)
        if not answered:  # pages that lack even the last stored row show nothing
            raise Unavailable(f"{self.client.feed}, {symbol}: its answers were empty.")
        self.known[symbol] = max(self.known[symbol], self._known_after_asking(symbol, now))

    def _warn_of_gap(self, symbol: str, start: int, first: int) -> None:
        """Some exchanges keep only their latest bars, and give those whatever is asked for."""
        last = self._last.get(symbol)
        if first > start + LATE_START if last is None else start <= last < first - (self.bar or HOUR * 8):
            span = f"{format_instant(last or start)} and {format_instant(first)}"
            log.warning("%s has nothing for %s between %s.", self.client.feed, symbol, span)

    def _add(self, symbol: str, rows: Rows) -> None:
        rows = take(rows, slice(rows["time"].searchsorted(self._last.get(symbol, LONG_AGO), "right"), None))
        if size(rows):
            self._unsaved[self.store][symbol].append(rows)
            self._unsaved_rows += size(rows)
            self._last[symbol] = int(rows["time"][-1])
            self.added[symbol] += size(rows)

    def _save(self) -> None:
        """Its own store comes last, so that no bar is stored without its split."""
        for store in sorted(self._unsaved, key=lambda store: store is self.store):
            if rows := {symbol: concat(each) for symbol, each in self._unsaved[store].items()}:
                store.add(rows, self._settings)
            del self._unsaved[store]
        self._unsaved_rows, self._saved_at = 0, time.monotonic()
        self.settled = min(self.known.values())

    def _take_what_came(self) -> None:  # noqa: B027
        """Rows that the service sent unasked."""

    def _note_last(self, symbol: str) -> None:  # noqa: B027
        """Move `known` to what the symbol's last row shows."""

    @property
    @abstractmethod
    def _lag(self) -> int: ...

    @abstractmethod
    def _page(self, symbol: str, since: int) -> Rows: ...

    @abstractmethod
    def _take(self, symbol: str, rows: Rows, now: int) -> None: ...

    @abstractmethod
    def _due(self, symbol: str) -> int:
        """The first instant at which there may be another row."""

    @abstractmethod
    def _last_stamp(self, symbol: str, now: int) -> int:
        """That of the latest row that there can be."""

    @abstractmethod
    def _known_after_asking(self, symbol: str, now: int) -> int: ...


class Bars(Download):
    bar: int

    def __init__(self, spec: DataSpec, store: Path, client: Client) -> None:
        super().__init__(spec, store, client)
        self.bar, self._spec = parse_duration(spec.bar or ""), spec
        self._actions = {kind: Store(folder_of(spec, store, kind)) for kind in ACTIONS}
        self._streamed: defaultdict[str, dict[int, Rows]] = defaultdict(dict)
        self._market: Market | None = None

    def prepare(self) -> None:
        super().prepare()
        shared = shared_settings(self._spec, self._settings)
        self._market = build_market(self._spec.market or shared["market"])

    def offer(self, bars: Mapping[str, Rows]) -> None:
        """Closed bars from a stream. Each waits until it follows on from the symbol's last."""
        for symbol, rows in bars.items():
            for k, stamp in enumerate(rows["time"].tolist()):
                self._streamed[symbol].setdefault(stamp, take(rows, slice(k, k + 1)))

    def _take_what_came(self) -> None:
        for symbol, waiting in self._streamed.items():
            last = self._last.get(symbol, LONG_AGO)
            while last + self.bar in waiting and last + 2 * self.bar <= self.limit:
                last += self.bar
                self._add(symbol, waiting[last])
            self._streamed[symbol] = {stamp: rows for stamp, rows in waiting.items() if stamp > last}

    def closes(self, stamps: I64) -> I64:
        if self._market and self._is_dated(int(stamps[0])):
            return self._market.closes(stamps // DAY)
        return stamps + self.bar

    def _is_dated(self, stamp: int) -> bool:
        return self.bar == DAY and not stamp % DAY

    def stamp_by(self, instant: int, like: int) -> int:
        """That of the last bar to close by `instant`. `like` is the stamp of any bar."""
        if self._market and self._is_dated(like):
            return int(self._market.days_after(np.array([instant]))[0] - 1) * DAY
        return like + ((instant - like) // self.bar - 1) * self.bar

    def close_of(self, stamp: int) -> int:
        return int(self.closes(np.array([stamp]))[0]) if self._is_dated(stamp) else stamp + self.bar

    @property
    def _lag(self) -> int:
        return self.service.lag

    def _page(self, symbol: str, since: int) -> Rows:
        rows = tidy(self.service.bars(symbol, self.bar, since))
        if size(rows) and rows.keys().isdisjoint(("close", "bid_close")):
            raise FeedError("a page of bars must have a `close`, or a `bid_close` and an `ask_close`.")
        return rows

    def _take(self, symbol: str, rows: Rows, now: int) -> None:
        if not size(rows):
            return
        closes = self.closes(rows["time"])
        is_closed = closes <= min(now, self.limit)
        is_closed[-1] &= closes[-1] + self._lag <= now  # a later bar shows that the others are final
        rows = take(rows, is_closed)
        actions = {kind: rows.pop(kind) for kind in ACTIONS if kind in rows}
        stamps = rows["time"]
        rows = self._possible(symbol, rows)
        self._refuse_restated(symbol, rows)
        for kind, values in actions.items():
            # A symbol's first row is kept even if it is 0, so that the series has all its keys from the start.
            kept = (values > 0) | ((np.arange(len(values)) == 0) & (symbol not in self._last))
            self._unsaved[self._actions[kind]][symbol].append({"time": stamps[kept], kind: values[kept]})
        self._add(symbol, rows)

    def _possible(self, symbol: str, rows: Rows) -> Rows:
        """Less the bars that would stop every run, since nobody can edit a store."""
        side = "" if "close" in rows else "bid_"
        close = rows[f"{side}close"]
        high, low = rows.get(f"{side}high", close), rows.get(f"{side}low", close)
        is_outside = (close > high + OUTSIDE_LIMIT * abs(high)) | (close < low - OUTSIDE_LIMIT * abs(low))
        has_range = (high != 0) | (low != 0)  # vendors write zeros on a day without trades
        is_bad = (close == 0) | np.isinf(close) | (high < low) | (is_outside & has_range)
        for stamp in rows["time"][is_bad & (rows["time"] > self._last.get(symbol, LONG_AGO))][:1].tolist():
            feed, when = self.client.feed, format_instant(stamp)
            log.warning("%s gives %s impossible prices at %s. Such bars are left out.", feed, symbol, when)
        return take(rows, ~(is_bad | np.isnan(close)))

    def _refuse_restated(self, symbol: str, rows: Rows) -> None:
        """New bars on another scale than the stored ones would be booked as a real move."""
        stored = self._stored.get(symbol)
        if stored is None or not stored.close or "close" not in rows:
            return
        for close in rows["close"][rows["time"] == stored.last].tolist():
            if abs(close / stored.close - 1) > RESTATED:
                raise FeedError(
                    f"{self.client.feed} now gives {symbol} a close of {close:.10g} at {format_instant(stored.last)}, "
                    f"where the store has {stored.close:.10g}. A service may be a day late with a split, so try "
                    f"again later. If it has corrected its history, remove {self.store.folder.parent} and fetch again."
                )

    def _note_last(self, symbol: str) -> None:
        if symbol in self._last:
            self.known[symbol] = max(self.known[symbol], self.close_of(self._last[symbol]))

    def _due(self, symbol: str) -> int:
        if symbol not in self._last:
            return LONG_AGO
        stamp = self.stamp_by(self.known[symbol], self._last[symbol]) + self.bar
        if self._market and self._is_dated(stamp):
            stamp = int(self._market.roll_forward(np.array([stamp // DAY]))[0]) * DAY
        return self.close_of(stamp)

    def _last_stamp(self, symbol: str, now: int) -> int:
        """The forming bar's, if only that can show the one before it to be final."""
        like = self._last.get(symbol, 0)
        stamp = self.stamp_by(min(now, self.limit), like)
        return stamp + (self.close_of(stamp) + self._lag > now)

    def _known_after_asking(self, symbol: str, now: int) -> int:
        overdue = min(now - BAR_PATIENCE - 4 * self._lag, self.limit)
        return self.close_of(self.stamp_by(overdue, self._last[symbol]))


class Funding(Download):
    """Exchanges pay funding on the hour, and list it a moment later."""

    _lag = FUNDING_LAG

    def _page(self, symbol: str, since: int) -> Rows:
        return tidy(self.service.funding(symbol, since))

    def _take(self, symbol: str, rows: Rows, now: int) -> None:
        self._add(symbol, take(rows, (rows["time"] <= now) & ~np.isnan(rows["funding"])))

    def _due(self, symbol: str) -> int:
        return self.known[symbol] + 1

    def _last_stamp(self, symbol: str, now: int) -> int:
        return now // HOUR * HOUR

    def _known_after_asking(self, symbol: str, now: int) -> int:
        stamps = [rows["time"] for rows in self._unsaved[self.store].get(symbol, ())]
        if stored := self.store.extents().get(symbol):
            stamps.insert(0, np.array([stored.previous, stored.last]))
        hours = (np.concatenate(stamps)[-2:] + MINUTE) // HOUR * HOUR
        last, foretold = int(hours[-1]), int(2 * hours[-1] - hours[0])
        known = max((now - FUNDING_LAG) // HOUR * HOUR, last) + HOUR
        return (min(known, foretold) if last < foretold and now < foretold + FUNDING_PATIENCE else known) - 1
