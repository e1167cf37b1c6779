"""Calling a service at its pace, again when it fails, and with its credentials kept out of every error."""

import logging
import re
import time
from collections.abc import Callable
from threading import Event
from typing import Any, TypeVar
from urllib.parse import quote

from fxsim.engine.base.errors import ConfigError, FeedError, FxsimError, Unavailable, UnknownSymbol
from fxsim.feeds.services.service import open_service

BACK_OFF = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)  # seconds before each further try
LONGEST_WAIT = 300.0  # seconds that a service may ask a fetch to wait
LONGEST_DETAIL = 300  # characters of what a service said

log = logging.getLogger("fxsim")
Answer = TypeVar("Answer")


class Stopped(Exception):
    """The client was told to stop."""


class Client:
    def __init__(self, feed: str, url: str | None) -> None:
        self.feed, self.service, self.stop = feed, open_service(feed, url), Event()
        self._free_at = 0.0

    def now(self) -> int:
        return self._retried(self.feed, self.service.now)

    def ask(self, method: Callable[..., Answer], symbol: str, *arguments: Any, paced: bool = True) -> Answer:
        def request() -> Answer:
            if paced:
                self.wait(self._free_at - time.monotonic())
                self._free_at = time.monotonic() + self.service.pause
            return method(symbol, *arguments)

        return self._retried(f"{self.feed}, {symbol}", request)

    def _retried(self, subject: str, request: Callable[[], Answer]) -> Answer:
        waits = iter(BACK_OFF)
        while True:
            try:
                return request()
            except Stopped:
                raise
            except Exception as raised:
                error = self.safe(subject, raised)
            # It is raised out here, so that it does not carry the original, whose text may hold a credential.
            if not isinstance(error, Unavailable) or error.wait > LONGEST_WAIT:
                raise error
            if (wait := next(waits, None)) is None:
                raise Unavailable(f"{error} It was tried {len(BACK_OFF) + 1} times.", error.wait)
            log.info("%s Trying again in %g s.", error, max(wait, error.wait))
            self.wait(max(wait, error.wait))

    def safe(self, subject: str, error: Exception) -> FxsimError:
        """The error as one of fxsim's, without credentials or the queries of addresses."""
        text = str(error) if isinstance(error, FxsimError) else f"{type(error).__name__}: {error}"
        for secret in self.service.secrets:
            text = text.replace(secret, "(hidden)").replace(quote(secret, safe=""), "(hidden)")
        text = " ".join(re.sub(r"\?\w+=\S*", "", text).split())[:LONGEST_DETAIL]
        text = f"{subject}: {text}{'' if text.endswith(('.', '?')) else '.'}"
        if isinstance(error, Unavailable):
            asked = f" It asks for a wait of {error.wait:,.0f} s." if error.wait > LONGEST_WAIT else ""
            return Unavailable(text + asked, error.wait)
        if isinstance(error, OSError):  # as are the errors of requests and curl_cffi
            return Unavailable(text)
        kind = next((each for each in (ConfigError, UnknownSymbol) if isinstance(error, each)), FeedError)
        return kind(text)

    def wait(self, seconds: float) -> None:
        if self.stop.wait(seconds) if seconds > 0 else self.stop.is_set():
            raise Stopped
