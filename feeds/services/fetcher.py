"""All of a config's tables that one service fills: fetching them once, and following them."""

import logging
import queue
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from threading import Thread

from fxsim.engine.base.durations import LONG_AGO, NEVER, SECOND
from fxsim.engine.base.errors import FeedError, Unavailable
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.services import client as clients
from fxsim.feeds.services.client import Client, Stopped
from fxsim.feeds.services.downloads import Bars, Download, Funding
from fxsim.feeds.services.pages import tidy

LONGEST_NAP = 10.0  # seconds, after which the time is looked at again, as it must be when a laptop wakes

log = logging.getLogger("fxsim")


class Fetcher:
    """The tables share one client, and so its rate limit."""

    def __init__(self, feed: str, url: str | None) -> None:
        self.client = Client(feed, url)
        self.downloads: list[Download] = []
        self.error: BaseException | None = None  # what ended `follow`
        self._streamed = queue.SimpleQueue[tuple[Bars, Mapping[str, Rows]] | None]()
        self._thread: Thread | None = None

    def add(self, spec: DataSpec | SeriesSpec, store: Path) -> Download:
        download = (
            Bars(spec, store, self.client)
            if isinstance(spec, DataSpec)
            else Funding(spec, store, self.client)
        )
        self.downloads.append(download)
        self.downloads.sort(key=lambda each: isinstance(each, Bars))
        return download

    def prepare(self) -> None:
        for download in self.downloads:
            download.prepare()

    def update(self, progress: Callable[[Download, float], object] | None = None) -> list[FeedError]:
        """Bring every table up to one instant. Returns the errors of symbols that could not be fetched."""
        now, refusals = self.client.now(), list[FeedError]()
        for download in self.downloads:
            if isinstance(download, Bars):  # a run must not go through a bar before its funding is stored
                funding = (each.settled for each in self.downloads if isinstance(each, Funding))
                download.limit = min(funding, default=NEVER)
            if download.limit > LONG_AGO:
                refusals += download.update(now, progress and partial(progress, download), bool(self._thread))
        return refusals

    def follow(self) -> None:
        """Keep the stores up to date from another thread, until `close`."""
        self._thread = Thread(target=self._follow, name=f"fxsim {self.client.feed}", daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        is_watching = False
        try:
            while True:
                try:
                    self.prepare()
                    for refusal in sorted(self._take_turn(), key=lambda each: isinstance(each, Unavailable)):
                        raise refusal
                except Unavailable as error:
                    log.warning("%s The session waits for it.", error)
                    self.client.wait(max(clients.BACK_OFF[-1], error.wait))
                    continue
                if not is_watching:
                    is_watching = True
                    for download in (each for each in self.downloads if isinstance(each, Bars)):
                        Thread(target=self._watch, args=[download], daemon=True).start()
        except Stopped:
            pass
        except BaseException as error:
            self.error = error

    def _take_turn(self) -> list[FeedError]:
        """Wait until a row is due or a stream sends some, and then store what there is."""
        seconds = (min(each.next_due() for each in self.downloads) - self.client.now()) / SECOND
        try:
            came = [self._streamed.get(timeout=min(max(seconds, 0), LONGEST_NAP))]
        except queue.Empty:
            came = []
        came += [self._streamed.get() for _ in range(self._streamed.qsize())]
        self.client.wait(0)
        for download, bars in filter(None, came):
            download.offer(bars)
        return self.update()

    def _watch(self, download: Bars) -> None:
        """A stream only brings bars sooner. While it is down they are asked for, so nothing stops for its sake."""
        failures, stop = 0, self.client.stop
        while not stop.is_set():
            try:
                for bars in self.client.service.watch(download.symbols, download.bar, stop):
                    self._streamed.put((download, {symbol: tidy(rows) for symbol, rows in bars.items()}))
                    failures = 0
                return
            except Exception as raised:
                error = self.client.safe(self.client.feed, raised)
            if not (failures or stop.is_set()):
                log.info("%s Bars are asked for until it is back.", error)
            stop.wait(clients.BACK_OFF[min(failures, len(clients.BACK_OFF) - 1)])
            failures += 1

    def close(self) -> None:
        self.client.stop.set()
        self._streamed.put(None)
        if self._thread:
            self._thread.join(1.0)  # a request that hangs is left to its timeout
        self.client.service.close()
