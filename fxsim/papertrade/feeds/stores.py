"""A session's feeds. Other threads fill their stores, and the session takes only what is stored."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.config.config import Config
from fxsim.engine.base.durations import LONG_AGO, NEVER
from fxsim.engine.base.errors import Unavailable
from fxsim.feeds.live.buffer import Arrival, SourceBuffer
from fxsim.feeds.live.events import Report
from fxsim.feeds.live.late_rows import Archive
from fxsim.feeds.live.reader import LiveReader
from fxsim.feeds.live.source import LiveSource
from fxsim.feeds.live.unfinished import Unfinished
from fxsim.feeds.readers.frames import open_frame
from fxsim.feeds.readers.json_rows import ArrowRows, Complain
from fxsim.feeds.services.downloads import Bars
from fxsim.feeds.store.store import Store, stamps_of, write_durably
from fxsim.fetching import fetch_with, fetchers_of

ROWS_AT_ONCE = 1 << 16

log = logging.getLogger("fxsim")


class Stores:
    """It begins by fetching all that is missing."""

    def __init__(self, config: Config, is_resumed: bool) -> None:
        self._config, self._is_following = config, False
        with ExitStack() as stack:
            self._fetchers, self._downloads = stack.enter_context(fetchers_of(config))
            if self._fetchers:
                log.info("Fetching what the store lacks.")
            try:
                fetch_with(self._fetchers)
            except Unavailable as error:
                if not is_resumed:
                    raise
                log.warning("%s The session waits for it.", error)
            self._stack = stack.pop_all()
        self._funding = [each for k, each in self._downloads.items() if k >= len(config.data)]
        self._series = {spec.name: Store(spec.path) for spec in config.series_sources() if spec.feed}
        self._extents = {name: store.extents() for name, store in self._series.items()}
        self.horizon = LONG_AGO if self._funding else NEVER  # steps wait for their funding

    def __bool__(self) -> bool:
        return bool(self._fetchers)

    def open(self, k: int, copy: Path, cursors: Any | None, report: Report, archive: Archive) -> SourceBuffer:
        """`cursors` are where an earlier process had got to. The first makes `copy`, of the history."""
        spec, bars = self._config.source(k), self._downloads[k]
        assert isinstance(bars, Bars)
        if cursors is None:
            cursors = _freeze(bars, copy)
        frozen = spec.model_copy(update={"path": copy, "feed": None})
        source = LiveSource(frozen, alone=len(self._config.data) == 1, label=spec.feed)
        source.settle(np.empty(0, np.int64))
        return StoreBuffer(source, StoreStream(source, bars, cursors), report, archive)

    def changed_series(self) -> list[str]:
        """The names of those that have gained rows. It also starts the feeds, and raises what has stopped one."""
        for fetcher in self._fetchers:
            if not self._is_following:
                fetcher.follow()
            if fetcher.error:
                raise fetcher.error
        self._is_following = True
        self.horizon = min((each.settled for each in self._funding), default=NEVER)
        before, self._extents = self._extents, {name: store.extents() for name, store in self._series.items()}
        return [name for name, extents in self._extents.items() if extents != before[name]]

    def close(self) -> None:
        self._stack.close()


class StoreStream:
    """Gives a stamp's bars once those of every symbol are stored, or are known not to exist."""

    ended = is_essential = False

    def __init__(self, source: LiveSource, bars: Bars, cursors: dict[str, int]) -> None:
        self._source, self._bars, self._cursors = source, bars, dict(cursors)
        self._store = Store(bars.store.folder)
        self._reader: LiveReader | None = None
        self._given = max(cursors.values())  # the stamp up to which rows have been given
        self._extents: object = None
        self.complete_until = LONG_AGO

    def arrivals(self, complain: Complain) -> Iterator[Arrival]:
        if (settled := self._bars.settled) == LONG_AGO:
            return
        extents = self._store.extents()
        if settled <= self.complete_until and extents is self._extents:
            return
        last = self._bars.stamp_by(settled, self._given)
        while True:
            until = min(last, self._given + self._bars.bar * max(ROWS_AT_ONCE // len(self._cursors), 1))
            rows = self._store.rows(self._cursors, until)
            self._given = max(until, self._given)
            if rows is not None or until == last:
                break
        if rows is not None:
            self._cursors |= dict(zip(rows["symbol"].to_pylist(), stamps_of(rows).tolist(), strict=True))
            source = self._source
            self._reader = self._reader or LiveReader(
                open_frame(rows), source.spec, source.catalog.index, source.catalog.further
            )
            yield Arrival(
                self._reader, ArrowRows(1, rows.combine_chunks().to_batches()[0], rows.column_names)
            )
        self.complete_until = self._bars.close_of(until)
        self._extents = extents if until == last else None

    def position(self) -> dict[str, int]:
        return self._cursors


class StoreBuffer(SourceBuffer):
    """A feed's gap is always filled, so steps wait for it however long it is down."""

    stream: StoreStream
    may_be_skipped = may_be_unfinished = False

    def __init__(self, source: LiveSource, stream: StoreStream, report: Report, archive: Archive) -> None:
        super().__init__(source, stream, report, archive, history=True)
        # Stored bars have closed, even if this machine's clock is slow, so none is held back.
        self.unfinished = Unfinished(0, self._group)

    def read(self, released: int) -> None:
        super().read(released)
        np.maximum(self.after, self.stream.complete_until, out=self.after)


def _freeze(bars: Bars, copy: Path) -> dict[str, int]:
    """Copy the store up to the stamp at which it is complete, and return each symbol's last stamp there."""
    extents = bars.store.extents()
    last = bars.stamp_by(bars.settled, extents[bars.symbols[0]].last)
    last = max(last, *(extents[symbol].first for symbol in bars.symbols))  # every symbol needs a row
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    cursors = dict.fromkeys(bars.symbols, LONG_AGO)
    for number, rows in enumerate(bars.store.tables(bars.symbols, last)):
        write_durably(rows, copy / f"part-{number}.parquet")
        ends = rows.group_by("symbol").aggregate([("time", "max")]).rename_columns(["symbol", "time"])
        cursors |= dict(zip(ends["symbol"].to_pylist(), stamps_of(ends).tolist(), strict=True))
    return cursors
