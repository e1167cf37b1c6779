"""`fxsim.fetch`: bring the stores of a config's feeds up to date."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from fxsim.backtesting.backtest import Given, as_config
from fxsim.config.config import Config
from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import ConfigError, FeedError, Unavailable
from fxsim.engine.base.words import count_of
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.services.downloads import Download
from fxsim.feeds.services.fetcher import Fetcher

STEPS = 1000  # of progress, for each table
MOST_SHOWN = 5  # errors
LOG_SECONDS = 10.0  # between lines of progress, where there is no bar

log = logging.getLogger("fxsim")


def fetch(
    config: Given,
    changes: Mapping[str, Any] | None = None,
    *,
    progress: Callable[[int, int | None], object] | None = None,
) -> list[dict[str, Any]]:
    """Bring the store of each `feed` in a config up to date, and return a dict for each of its symbols.

    Each has the `feed`, `table` (a bar's length or "funding"), `symbol`, rows `added`, `rows` in all, `first` and
    `last` stamps, and `folder`. A `FeedError` is raised once all that could be fetched is stored.

    Args:
        config, changes: As for `run`.
        progress: Called with the work done and the total.

    >>> fxsim.fetch("book.toml")  # it reads only files
    []
    """
    with fetchers_of(as_config(config, changes)) as (fetchers, downloads):
        fetch_with(fetchers, progress)
        return [row for download in downloads.values() for row in _described(download)]


@contextmanager
def fetchers_of(config: Config) -> Iterator[tuple[list[Fetcher], dict[int, Download]]]:
    """One for each service, and each table's download by its position in `[[data]]` and then `[[series]]`."""
    fetchers: dict[tuple[str, str | None], Fetcher] = {}
    downloads = {}
    specs: list[DataSpec | SeriesSpec] = [*config.data, *config.series]
    with ExitStack() as stack:
        for k, spec in enumerate(specs):
            if spec.feed:
                if (key := (spec.feed, spec.url)) not in fetchers:
                    fetchers[key] = stack.enter_context(closing(Fetcher(*key)))
                downloads[k] = fetchers[key].add(spec, config.locate(spec.store))
                _refuse_overlap(config, downloads[k].store.folder)
        yield list(fetchers.values()), downloads


def fetch_with(fetchers: list[Fetcher], progress: Callable[[int, int | None], object] | None = None) -> None:
    """A service that fails does not keep the others from being fetched."""
    downloads = [download for fetcher in fetchers for download in fetcher.downloads]
    errors: list[FeedError] = []
    due = time.monotonic() + LOG_SECONDS

    def report(download: Download, done: float) -> None:
        nonlocal due
        if progress:
            progress(int(STEPS * (downloads.index(download) + done)), STEPS * len(downloads))
        elif time.monotonic() >= due:
            due = time.monotonic() + LOG_SECONDS
            log.info(
                "Fetching %s from %s: %.0f%%.", download.store.folder.name, download.client.feed, 100 * done
            )

    for fetcher in fetchers:
        try:
            fetcher.prepare()
            errors += fetcher.update(report)
        except FeedError as error:
            errors.append(error)
    if errors:
        lines = [str(error) for error in errors[:MOST_SHOWN]]
        if len(errors) > MOST_SHOWN:
            lines.append(f"There were {count_of(len(errors) - MOST_SHOWN, 'more error')}.")
        if all(isinstance(error, Unavailable) for error in errors):
            raise Unavailable(
                " ".join([*lines, "What had come is stored, and the next fetch goes on from there."])
            )
        raise FeedError(" ".join(lines))


def _refuse_overlap(config: Config, folder: Path) -> None:
    for spec in (*config.data, *config.series):
        path = config.locate(spec.path)
        if isinstance(path, Path) and folder.resolve().is_relative_to(path.resolve()):
            raise ConfigError(
                f"A feed's store would be inside {path}, whose files are all read as data. Give it another `store`."
            )


def _described(download: Download) -> Iterator[dict[str, Any]]:
    extents, folder = download.store.extents(), download.store.folder
    for symbol in download.symbols:
        yield {
            "feed": download.client.feed,
            "table": folder.name.partition("-")[0],
            "symbol": symbol,
            "added": download.added[symbol],
            "rows": extents[symbol].count,
            "first": to_datetime(extents[symbol].first),
            "last": to_datetime(extents[symbol].last),
            "folder": folder,
        }
