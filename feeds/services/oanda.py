"""OANDA's v20 API: candles of the bid and the ask."""

import time
from collections.abc import Iterator, Mapping
from threading import Event
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from fxsim.engine.base.durations import DAY, HOUR, MINUTE, SECOND
from fxsim.engine.base.errors import ConfigError, FeedError, Unavailable, UnknownSymbol
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.calendar.bar_clock import format_bar
from fxsim.feeds.calendar.markets import MARKETS
from fxsim.feeds.services.service import TIMEOUT, ServerClock, Service, date_of, feeds_extra, http_error

with feeds_extra():
    import requests

TOKEN, ACCOUNT = "OANDA_TOKEN", "OANDA_ACCOUNT_ID"
CANDLES_A_PAGE = 5000
SETTLING = 8 * SECOND  # after its end. Only the next price marks a candle complete, and that may take minutes
_HOSTS = {"": "fxpractice", "practice": "fxpractice", "live": "fxtrade"}
_GRANULARITIES = {
    **{count * SECOND: f"S{count}" for count in (5, 10, 15, 30)},
    **{count * MINUTE: f"M{count}" for count in (1, 2, 4, 5, 10, 15, 30)},
    **{count * HOUR: f"H{count}" for count in (1, 2, 3, 4, 6, 8, 12)},
    DAY: "D",
}
_PARTS = {"open": "o", "high": "h", "low": "l", "close": "c"}
_FX = MARKETS["fx"]


class Oanda(Service):
    """Its `volume` counts prices, not trades, and is left out."""

    pause = 0.02

    def __init__(self, venue: str, url: str | None) -> None:
        super().__init__(venue, url)
        if venue not in _HOSTS:
            raise ConfigError(
                f"feed = 'oanda:{venue}' is neither 'oanda', for a practice account, nor 'oanda:live'."
            )
        if not (token := self.secret(TOKEN)):
            raise ConfigError(f"The feed 'oanda' needs an API token in the environment variable {TOKEN}.")
        self._token, self._account = token, self.secret(ACCOUNT)
        self._session, self._clock = self._new_session(), ServerClock()

    def _new_session(self) -> requests.Session:
        def authorise(request: Any) -> Any:  # as a plain header, it would give way to a .netrc file
            request.headers["Authorization"] = f"Bearer {self._token}"
            return request

        session = requests.Session()
        session.auth, session.trust_env = authorise, not self.is_local
        session.headers["Accept-Datetime-Format"] = "RFC3339"
        return session

    def _get(self, session: requests.Session, path: str, query: dict[str, Any], stream: bool = False) -> Any:
        base = self.url or f"https://{'stream' if stream else 'api'}-{_HOSTS[self.venue]}.oanda.com"
        response = session.get(f"{base}/v3/{path}", params=query, timeout=TIMEOUT, stream=stream)
        if response.ok:
            return response
        try:
            detail = str(response.json()["errorMessage"])
        except (ValueError, KeyError, TypeError):
            detail = response.reason
        if response.status_code == 400 and "'instrument'" in detail:
            raise UnknownSymbol(f"HTTP 400: {detail}")
        if response.status_code in (401, 403):
            kinds = "A practice account's needs feed = 'oanda', and a live one's 'oanda:live'."
            detail = f"{detail.rstrip('.')}. Check the token in {TOKEN}. {kinds}"
        raise http_error(response.status_code, response.headers, detail)

    def _candles(self, symbol: str, query: dict[str, Any]) -> list[dict[str, Any]]:
        response = self._get(self._session, f"instruments/{quote(symbol, safe='')}/candles", query)
        self._clock.hear(date_of(response.headers) or time.time_ns())
        try:
            return list(orjson.loads(response.content)["candles"])
        except (ValueError, KeyError, TypeError):
            raise Unavailable("its answer holds no candles.") from None

    def describe(self, symbol: str, bar: int | None) -> dict[str, Any]:
        if bar is None:
            self.funding(symbol, 0)
        if bar not in _GRANULARITIES:
            offered = ", ".join(map(format_bar, _GRANULARITIES))
            raise ConfigError(f"OANDA has bars of {offered}. Give one as `bar`, and any other as `resample`.")
        if "_" not in symbol:
            raise FeedError("OANDA names an instrument as in 'EUR_USD'.")
        self._candles(symbol, {"count": 1})
        return {"market": "fx", "currency": symbol.rpartition("_")[2]}

    def bars(self, symbol: str, bar: int, since: int) -> Rows:
        """Days end at 17:00 in New York and are stamped with their dates. Shorter bars lie on the UTC clock."""
        start = int(_FX.opens(np.array([since // DAY]))[0]) if bar == DAY else since
        if start > (now := self.now()):  # which OANDA refuses
            return {"time": np.empty(0, np.int64)}
        query = {
            "price": "BA",
            "granularity": _GRANULARITIES[bar],
            "from": f"{np.datetime64(start // SECOND, 's')}Z",
            "count": CANDLES_A_PAGE,
            "dailyAlignment": 17 if bar == DAY else 0,
            "alignmentTimezone": _FX.zone if bar == DAY else "UTC",
        }
        candles = [
            candle
            for candle in self._candles(symbol, query)
            if candle["complete"] or _instant(candle["time"]) + bar + SETTLING <= now
        ]
        stamps = np.array([_instant(candle["time"]) for candle in candles], np.int64)
        prices = {
            f"{side}_{name}": np.array([candle[side][letter] for candle in candles], float)
            for side in ("bid", "ask")
            for name, letter in _PARTS.items()
        }
        return {"time": _FX.days_after(stamps) * DAY if bar == DAY else stamps, **prices}

    def now(self) -> int:
        if self._clock.is_old:
            self._clock.hear(date_of(self._get(self._session, "accounts", {}).headers) or time.time_ns())
        return self._clock.now()

    def watch(self, symbols: list[str], bar: int, stop: Event) -> Iterator[Mapping[str, Rows]]:
        """The stream leaves out all but four prices a second, so no candle is made of it. It says when one closes."""
        if not self._account:
            return
        path, forming = f"accounts/{quote(self._account, safe='')}/pricing/stream", None
        query = {"instruments": ",".join(symbols)}
        with self._new_session() as session, self._get(session, path, query, stream=True) as response:
            for line in filter(None, response.iter_lines(chunk_size=None)):
                if stop.is_set():
                    return
                self._clock.hear(instant := _instant(orjson.loads(line)["time"]))
                if forming is None or instant // min(bar, HOUR) > forming:
                    forming = instant // min(bar, HOUR)
                    yield {}
        raise Unavailable("its stream ended.")

    def close(self) -> None:
        self._session.close()


def _instant(text: str) -> int:
    return int(np.datetime64(text.removesuffix("Z"), "ns").astype(np.int64))
