"""Crypto exchanges, through ccxt."""

import asyncio
import itertools
import logging
import re
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

import numpy as np

from fxsim.engine.base.durations import DAY, HOUR, MINUTE, SECOND
from fxsim.engine.base.errors import ConfigError, FeedError, Unavailable, UnknownSymbol, suggestion
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.calendar.bar_clock import format_bar
from fxsim.feeds.services.service import TIMEOUT, ServerClock, Service, date_of, feeds_extra, http_error

with feeds_extra():
    import ccxt

MILLISECOND = 10**6
CANDLES_A_PAGE = 100  # where ccxt does not know the exchange's own limit
PAYMENTS_A_PAGE = 100  # which every large exchange allows
FUNDING_WINDOW = 28 * DAY
SETTLING = 15 * SECOND  # after its close, for a candle that no later one shows to be final
GATHER_SECONDS = 0.02  # for a step's streamed candles, so that they are stored together
SYMBOLS_A_SUBSCRIPTION = 200
_CREDENTIALS = {"apiKey": "API_KEY", "secret": "SECRET", "password": "PASSWORD"}
_COLUMNS = ("open", "high", "low", "close", "volume")
_SILENT = logging.Logger("ccxt", logging.CRITICAL + 1)  # ccxt's own would show each request's headers

# Where ccxt leaves an exchange's own ways as they are.
_LAGS = {"coinbaseexchange": 8 * MINUTE}  # its candles come from a cache
_COUNT_CONTRACTS = (ccxt.gate, ccxt.kucoin, ccxt.mexc)  # as their volume
_PAGE_NUMBERS = {"bitget": "pageNo", "mexc": "page_num"}  # their funding is newest first, whatever the start
_PAID_RATES = {"deribit": "interest_1h"}  # ccxt gives each hour the rate for eight


class Ccxt(Service):
    lag = 2 * SECOND

    def __init__(self, venue: str, url: str | None) -> None:
        super().__init__(venue, url)
        if venue not in ccxt.exchanges:
            raise ConfigError(
                f"feed = 'ccxt:{venue}' must name an exchange, as in 'ccxt:binance'. "
                f"{suggestion(venue, ccxt.exchanges)}"
            )
        keys = {key: self.secret(f"FXSIM_{venue.upper()}_{name}") for key, name in _CREDENTIALS.items()}
        self._exchange = self._made(getattr(ccxt, venue), {key: each for key, each in keys.items() if each})
        self._exchange.session.hooks["response"].append(self._note_response)
        self._status, self._headers = 0, dict[str, Any]()
        self._clock, self.lag = ServerClock(), _LAGS.get(venue, self.lag)

    def _made(self, kind: Any, settings: dict[str, Any]) -> Any:
        uses_proxy = not self.is_local  # the user's, if the environment names one
        proxies = dict.fromkeys(("requests_trust_env", "aiohttp_trust_env"), uses_proxy)
        exchange = kind({"timeout": int(TIMEOUT * 1000), "logger": _SILENT, **proxies, **settings})
        if self.url:
            exchange.urls["api"] = _moved(exchange.urls["api"], self.url)
        return exchange

    def _note_response(self, response: Any, **_: Any) -> None:
        self._status, self._headers = response.status_code, response.headers

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """ccxt takes a refusal such as 403 or 451 for an outage, and some outages for a mistake."""
        self._status = 0
        try:
            yield
        except ccxt.AuthenticationError as error:
            names = f"FXSIM_{self.venue.upper()}_API_KEY and FXSIM_{self.venue.upper()}_SECRET"
            raise FeedError(f"check {names}, since the exchange refuses access: {error}") from None
        except ccxt.BadSymbol as error:
            raise UnknownSymbol(str(error)) from None
        except ccxt.BaseError as error:
            is_limit = isinstance(
                error, ccxt.RateLimitExceeded | ccxt.DDoSProtection
            )  # some come as 400 or 403
            if self._status in (418, 429) or (self._status >= 400 and not is_limit):
                raise http_error(self._status, self._headers, str(error)) from None
            if isinstance(error, ccxt.OperationFailed) or isinstance(error.__cause__, OSError):
                raise Unavailable(f"{type(error).__name__}: {error}") from None
            raise FeedError(str(error)) from None

    def _market(self, symbol: str) -> dict[str, Any]:
        with self._translated():
            markets: dict[str, dict[str, Any]] = self._exchange.load_markets()
        if symbol not in markets:
            raise UnknownSymbol(f"the exchange has no such symbol. {suggestion(symbol, markets)}")
        return markets[symbol]

    def describe(self, symbol: str, bar: int | None) -> dict[str, Any]:
        market = self._market(symbol)
        if bar is None and not (market["swap"] and self._exchange.has.get("fetchFundingRateHistory")):
            raise ConfigError("ccxt has no funding for it. A perpetual is named as in 'BTC/USDT:USDT'.")
        if bar is not None:
            self._timeframe(bar)
        return {"market": "crypto", "currency": market["quote"]}

    def _timeframe(self, bar: int) -> str:
        names = self._exchange.timeframes if self._exchange.has.get("fetchOHLCV") else None
        names = [
            name for name in names or () if re.fullmatch(r"\d+[smhd]", name)
        ]  # ccxt cannot read them all
        lengths = {self._exchange.parse_timeframe(name) * SECOND: str(name) for name in names}
        if bar not in lengths:
            offered = (
                ", ".join(format_bar(length) for length in sorted(lengths) if length <= DAY) or "no length"
            )
            raise ConfigError(
                f"the exchange has bars of {offered}. Give one as `bar`, and any other as `resample`."
            )
        return lengths[bar]

    def _limit(self, symbol: str) -> int:
        market = self._market(symbol)
        features = (self._exchange.features or {}).get(market["type"]) or {}
        features = features.get(market.get("subType")) or features
        return int((features.get("fetchOHLCV") or {}).get("limit") or CANDLES_A_PAGE)

    def window(self, symbol: str, bar: int | None) -> int:
        return FUNDING_WINDOW if bar is None else (self._limit(symbol) - 3) * bar

    def bars(self, symbol: str, bar: int, since: int) -> Rows:
        """Exchanges differ in whether a page's first and last instants count, so pages overlap."""
        timeframe, limit = self._timeframe(bar), self._limit(symbol)
        start, now = max(since - bar, 0) // MILLISECOND, self._clock.now()
        with self._translated():
            rows = _rows_of(self._exchange.fetch_ohlcv(symbol, timeframe, start, limit))
        if len(rows["time"]) and rows["time"][last := rows["time"].argmax()] + bar + SETTLING > now:
            rows["close"][last] = np.nan  # so it is not stored, and still shows the one before to be final
        market = self._market(symbol)
        if market["contract"] and isinstance(self._exchange, _COUNT_CONTRACTS):
            rows["volume"] *= market["contractSize"] / (rows["close"] if market["inverse"] else 1)
        return rows

    def funding(self, symbol: str, since: int) -> Rows:
        page = (self._numbered if self.venue in _PAGE_NUMBERS else self._earliest)(
            symbol, since // MILLISECOND
        )
        stamps = np.array([each["timestamp"] for each in page], np.int64) * MILLISECOND
        if len(gaps := np.diff(np.unique(stamps))) and np.median(gaps) < HOUR // 2:
            raise FeedError("its funding rates are minutes apart, so they are quotes and not payments.")
        key = _PAID_RATES.get(self.venue)
        rates = [each["info"][key] if key else each["fundingRate"] for each in page]
        return {"time": stamps, "funding": np.array(rates, float)}

    def _numbered(self, symbol: str, start: int) -> list[dict[str, Any]]:
        """Every page back to `start`. ccxt's own paging would pass over one that fails."""
        found: dict[int, dict[str, Any]] = {}
        for number in itertools.count(1):
            query, before = {_PAGE_NUMBERS[self.venue]: number}, len(found)
            page = self._payments(symbol, start, query) or self._payments(symbol, start, query)
            found |= {each["timestamp"]: each for each in page}
            if len(page) < PAYMENTS_A_PAGE or len(found) == before:
                break
        return list(found.values())

    def _earliest(self, symbol: str, start: int) -> list[dict[str, Any]]:
        """Some exchanges fill a page from its end, so a full one that begins late is asked for up to there."""
        end = min(start + FUNDING_WINDOW // MILLISECOND, (self._clock.now() + MINUTE) // MILLISECOND)
        page = self._payments(symbol, start, {"until": end})
        while len(page) >= PAYMENTS_A_PAGE and page[0]["timestamp"] > start:
            if not (earlier := self._payments(symbol, start, {"until": page[0]["timestamp"] + 1})):
                raise Unavailable("a page of its funding was empty, which a moment before was not.")
            if earlier[0]["timestamp"] >= page[0]["timestamp"]:
                break
            page = earlier
        return page

    def _payments(self, symbol: str, start: int, query: dict[str, int]) -> list[dict[str, Any]]:
        self._market(symbol)
        with self._translated():
            found = self._exchange.fetch_funding_rate_history(symbol, start, PAYMENTS_A_PAGE, query)
        return sorted(found, key=lambda each: each["timestamp"])

    def now(self) -> int:
        if self._clock.is_old:
            self._clock.hear(self._server_time())
        return self._clock.now()

    def _server_time(self) -> int:
        with self._translated():
            self._exchange.load_markets()  # once, and before a stream needs them
            if not self._exchange.has.get("fetchTime"):
                return time.time_ns()
            try:
                return int(self._exchange.fetch_time()) * MILLISECOND
            except ccxt.BaseError:
                if self._status != 404:  # as from a gateway that passes on only market data
                    raise
        return date_of(self._headers) or time.time_ns()

    def watch(self, symbols: list[str], bar: int, stop: Event) -> Iterator[Mapping[str, Rows]]:
        """Only Binance's stream is used. ccxt drops the flag that says closed, and each exchange has its own."""
        symbols = [symbol for symbol in symbols if symbol in self._exchange.markets]
        if not (symbols and isinstance(self._exchange, ccxt.binance)):
            return
        with asyncio.Runner() as runner:
            candles = self._closed_candles(symbols, self._timeframe(bar), stop)
            try:
                while (bars := runner.run(_next_of(candles))) is not None:
                    yield bars
            finally:
                runner.run(candles.aclose())  # type: ignore[attr-defined]

    async def _closed_candles(
        self, symbols: list[str], timeframe: str, stop: Event
    ) -> AsyncIterator[dict[str, Rows]]:
        from ccxt import pro

        class ClosedOnly(getattr(pro, self.venue)):  # type: ignore[misc]
            def handle_ohlcv(self, client: Any, message: Any) -> None:
                if message["k"]["x"]:
                    super().handle_ohlcv(client, message)

        # A client for each, since ccxt tells a coin's spot candles from its perpetual's by the stream's host.
        groups = list(_subscriptions([self._exchange.markets[symbol] for symbol in symbols]))
        exchanges = [self._made(ClosedOnly, {}) for _ in groups]
        tasks = [
            asyncio.create_task(_listen(*each, timeframe)) for each in zip(exchanges, groups, strict=True)
        ]
        try:
            while not stop.is_set():
                for failed in (await asyncio.wait(tasks, timeout=GATHER_SECONDS))[0]:
                    raise Unavailable(f"its stream broke: {failed.exception()}")
                # What `watch_ohlcv` returns misses the candles that come between two calls. Its cache has them all.
                caches: dict[str, Any] = {}
                for exchange in exchanges:
                    caches |= exchange.ohlcvs
                    exchange.ohlcvs = {}
                if caches:
                    yield {symbol: _rows_of(list(each[timeframe])) for symbol, each in caches.items()}
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for exchange in exchanges:
                with suppress(ccxt.BaseError):
                    await exchange.close()

    def close(self) -> None:
        self._exchange.session.close()


async def _next_of(candles: AsyncIterator[dict[str, Rows]]) -> dict[str, Rows] | None:
    return await anext(candles, None)


async def _listen(exchange: Any, markets: list[dict[str, Any]], timeframe: str) -> None:
    exchange.set_markets(markets)
    while True:
        await exchange.watch_ohlcv_for_symbols([[market["symbol"], timeframe] for market in markets])


def _subscriptions(markets: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Spot, linear and inverse markets each have their own stream."""
    kinds: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for market in markets:
        kinds.setdefault((market["type"], market["subType"]), []).append(market)
    for alike in kinds.values():
        for first in range(0, len(alike), SYMBOLS_A_SUBSCRIPTION):
            yield alike[first : first + SYMBOLS_A_SUBSCRIPTION]


def _rows_of(candles: list[list[Any]]) -> Rows:
    cells = np.array(candles, float).T if candles else np.empty((1 + len(_COLUMNS), 0))
    return {"time": cells[0].astype(np.int64) * MILLISECOND, **dict(zip(_COLUMNS, cells[1:], strict=False))}


def _moved(addresses: Any, url: str) -> Any:
    """ccxt's table of addresses, with every host replaced."""
    if isinstance(addresses, dict):
        return {key: _moved(each, url) for key, each in addresses.items()}
    if not isinstance(addresses, str):
        return addresses
    base = url.replace("http", "ws", 1) if addresses.startswith("ws") else url
    return re.sub(r"^\w+://[^/]*", lambda _: base, addresses)
