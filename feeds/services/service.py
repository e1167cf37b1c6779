"""What fxsim asks of a data service, and finding one by the name in a config."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import EntryPoint, entry_points
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from fxsim.engine.base.durations import to_instant
from fxsim.engine.base.errors import ConfigError, FeedError, FxsimError, Unavailable, suggestion
from fxsim.feeds.base.rows import Rows

GROUP = "fxsim.feeds"
# As pyproject.toml declares them. An editable install does not see entry points that were added after it.
BUILT_IN = {
    "ccxt": "fxsim.feeds.services.exchanges:Ccxt",
    "oanda": "fxsim.feeds.services.oanda:Oanda",
    "yahoo": "fxsim.feeds.services.yahoo:Yahoo",
}
TIMEOUT = 20.0  # seconds for one request


class Service:
    """A source of bars for `feed = "name"` or `"name:venue"`. Register a subclass in the entry points `fxsim.feeds`.

    It only answers requests. fxsim pages, retries, sorts, leaves out forming bars and stores the rest.
    Instants and lengths are in nanoseconds, and rows are a dict of arrays.

    >>> class Flat(fxsim.Service):
    ...     def describe(self, symbol, bar):
    ...         return {"market": "crypto"}
    ...     def bars(self, symbol, bar, since):
    ...         return {"time": since + bar * np.arange(500), "close": np.ones(500)}
    """

    lag = 0  # after its close, by when a bar is final
    overlap = 0  # how far before the last stored row each fetch begins, for dividends that are listed late
    pause = 0.0  # the fewest seconds between requests

    def __init__(self, venue: str, url: str | None) -> None:
        self.venue, self.url = venue, url and url.rstrip("/")
        self.secrets: list[str] = []

    def describe(self, symbol: str, bar: int | None) -> dict[str, Any]:
        """The symbol's `market` and `currency`, where known. `bar` is None when its funding is wanted."""
        return {}

    def bars(self, symbol: str, bar: int, since: int) -> Rows:
        """One page from `since` on: `time`, at each bar's open or its date's midnight, and its prices as traded.

        Columns named `splits` and `dividends` are applied to the instrument.
        """
        raise NotImplementedError

    def funding(self, symbol: str, since: int) -> Rows:
        """One page from `since` on: `time` and `funding`."""
        raise ConfigError("it has no funding rates, which are all that a [[series]] takes from a feed.")

    def window(self, symbol: str, bar: int | None) -> int | None:
        """The time that one page covers, if an empty page may be followed by more rows."""
        return None

    def now(self) -> int:
        """The time by the service's own clock, or a little before."""
        return time.time_ns()

    def watch(self, symbols: list[str], bar: int, stop: Event) -> Iterator[Mapping[str, Rows]]:
        """Closed bars by symbol as they come, until `stop`. An empty dict says that it is time to ask for some.

        This runs in a thread of its own, and is called again if it fails. Without it, bars are asked for when due.
        """
        return iter(())

    def close(self) -> None:
        """Let go of any connections."""

    def secret(self, variable: str) -> str | None:
        """A credential from the environment. It is taken out of every message."""
        if not (value := os.environ.get(variable, "").strip()):
            return None
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"{variable} holds a line break or another character that no credential has.")
        if self.url and urlsplit(self.url).scheme != "https" and not self.is_local:
            raise ConfigError(f"{variable} would be sent unencrypted. Give a `url` that begins with https.")
        self.secrets.append(value)
        return value

    @property
    def is_local(self) -> bool:
        """Whether `url` is on this machine, which no proxy should stand before."""
        return urlsplit(self.url or "").hostname in ("localhost", "127.0.0.1", "::1")


def open_service(feed: str, url: str | None) -> Service:
    name, _, venue = feed.partition(":")
    points = {name: EntryPoint(name, target, GROUP) for name, target in BUILT_IN.items()}
    points |= {point.name: point for point in entry_points(group=GROUP)}
    if name not in points:
        raise ConfigError(f"There is no feed '{name}'. {suggestion(name, points)}")
    service: Service = points[name].load()(venue, url)
    return service


@contextmanager
def feeds_extra() -> Iterator[None]:
    """Wrap the imports of the extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FxsimError(
            f"This feed needs {error.name}, which is not installed. It comes with the 'feeds' extra of "
            'fxsim-engine: run `pip install ".[feeds]"` in a clone of fxsim.'
        ) from error


def http_error(status: int, headers: Mapping[str, Any], detail: str) -> FeedError:
    """`Unavailable` if the status says that a later request may succeed."""
    message = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
    if status < 500 and status not in (408, 418, 429):
        return FeedError(message)
    asked = str(headers.get("Retry-After") or "")
    if until := _instant(asked):
        return Unavailable(message, (until - (date_of(headers) or time.time_ns())) / 1e9)
    return Unavailable(message, float(asked) if asked.isdecimal() else 0.0)


def date_of(headers: Mapping[str, Any]) -> int | None:
    """The server's clock as it answered, rounded down to a second."""
    return _instant(str(headers.get("Date") or ""))


def _instant(text: str) -> int | None:
    with suppress(ValueError):
        return to_instant(parsedate_to_datetime(text))
    return None


class ServerClock:
    """A service's time, never ahead of it, whatever this machine's clock says."""

    LIFE = 60.0  # seconds after which the service is asked again

    def __init__(self) -> None:
        self._told = 0, -float("inf")  # an instant, and when it was heard

    def hear(self, instant: int) -> None:
        if self.is_old or instant > self.now():
            self._told = instant, time.monotonic()

    @property
    def is_old(self) -> bool:
        return time.monotonic() - self._told[1] >= self.LIFE

    def now(self) -> int:
        instant, heard = self._told
        return instant + int(min(time.monotonic() - heard, self.LIFE) * 1e9)
