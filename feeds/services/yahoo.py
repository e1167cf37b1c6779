"""Yahoo Finance, through yfinance: daily bars as they were traded, with their splits and dividends."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np

from fxsim.engine.base.durations import DAY, MINUTE, SECOND, WEEK, to_datetime
from fxsim.engine.base.errors import ConfigError, FeedError, Unavailable, UnknownSymbol
from fxsim.feeds.base.currency_units import currency_code, major_unit
from fxsim.feeds.base.rows import Rows
from fxsim.feeds.services.service import TIMEOUT, Service, feeds_extra, http_error

with feeds_extra():
    import yfinance
    from curl_cffi import CurlOpt, requests
    from yfinance.data import YfData
    from yfinance.exceptions import YFPricesMissingError

# Yahoo's codes for exchanges, by the market whose calendar they keep.
_EXCHANGES = {
    "us_equity": "NYQ NMS NGM NCM NAS PCX ASE BTS PNK OQB OQX SNP DJI NIM",
    "crypto": "CCC",
    "XAMS": "AMS",
    "XASX": "ASX",
    "XETR": "GER",
    "XHKG": "HKG",
    "XLON": "LSE",
    "XMAD": "MCE",
    "XMIL": "MIL",
    "XPAR": "PAR",
    "XSTO": "STO",
    "XSWX": "EBS",
    "XTKS": "JPX",
    "XTSE": "TOR",
}
_MARKETS: dict[str, Any] = {code: market for market, codes in _EXCHANGES.items() for code in codes.split()}
_MARKETS["CCY"] = {"zone": "Europe/London", "open": "00:00", "close": "24:00"}  # two hours after `fx`


class _Session(requests.Session):  # type: ignore[type-arg]
    """Sends every request to `url`, if there is one, and keeps the answer, of which yfinance's errors say little."""

    url: str | None = None
    chart: Any = None

    def request(self, method: Any, url: str, *arguments: Any, **options: Any) -> Any:
        url = re.sub(r"^\w+://[^/]*", lambda found: self.url or found[0], url)
        response = super().request(method, url, *arguments, **options)
        if "/finance/chart/" in url:
            self.chart = response
        return response


_ONE_AT_A_TIME = Lock()  # yfinance has one session and one set of options for the whole process


class Yahoo(Service):
    lag = 30 * MINUTE  # its prices are delayed, and closing auctions end after the close
    overlap = 30 * DAY
    pause = 0.25

    def __init__(self, venue: str, url: str | None) -> None:
        super().__init__(venue, url)
        if venue:
            raise ConfigError("The feed is 'yahoo' alone. A symbol names its exchange, as in 'VOD.L'.")
        self._session = _Session(
            impersonate="chrome", curl_options={CurlOpt.NOPROXY: "*"} if self.is_local else {}
        )
        self._session.url = self.url

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Left alone, yfinance gives an empty table for any failure, and keeps even failed answers in its cache."""
        YfData(session=self._session).cache_get.cache_clear()
        hides, self._session.chart = yfinance.config.debug.hide_exceptions, None
        yfinance.config.debug.hide_exceptions = False
        try:
            yield
        except Exception as error:
            response = self._session.chart
            status = 0 if response is None else response.status_code
            if status == 404:
                raise UnknownSymbol("Yahoo has no such symbol, or it has been delisted.") from None
            if status >= 400 and not (status == 400 and isinstance(error, YFPricesMissingError)):
                raise http_error(status, response.headers, response.reason) from None
            if not isinstance(error, YFPricesMissingError):  # which is how it says that a page is empty
                raise Unavailable(f"{type(error).__name__}: {error}") from None
        finally:
            yfinance.config.debug.hide_exceptions = hides

    def _history(self, symbol: str, **period: str) -> Any:
        with _ONE_AT_A_TIME, self._translated():
            ticker = yfinance.Ticker(symbol, session=self._session)
            return ticker.history(interval="1d", auto_adjust=False, keepna=True, timeout=TIMEOUT, **period)
        return None

    def _answer(self) -> dict[str, Any]:
        """The latest, as Yahoo gave it. yfinance's own accessors would make another request."""
        results = self._session.chart.json()["chart"]["result"]
        return dict(results[0]) if results else {"meta": {}}

    def describe(self, symbol: str, bar: int | None) -> dict[str, Any]:
        if bar is None:
            self.funding(symbol, 0)
        if bar != DAY:
            raise ConfigError(
                'only daily bars are taken from Yahoo. Set bar = "1d", and any longer as `resample`.'
            )
        self._history(symbol, period="5d")
        meta = self._answer()["meta"]
        facts = {
            "market": _MARKETS.get(meta.get("exchangeName", "")),
            "currency": meta.get("currency"),
        }
        return {key: value for key, value in facts.items() if value}

    def bars(self, symbol: str, bar: int, since: int) -> Rows:
        """Yahoo divides even "unadjusted" prices and dividends by all later splits. That is undone here.

        So no row changes when another split or dividend comes. The page runs to today, and so has every split.
        """
        now = self.now()
        frame = self._history(symbol, start=to_datetime(since).date().isoformat())
        if frame is None or frame.empty:
            return {"time": np.empty(0, np.int64)}
        frame, answer = frame.sort_index(), self._answer()
        if frame.index[-1].value + WEEK < (answer["meta"].get("regularMarketTime") or 0) * SECOND:
            raise Unavailable("its history stops before its latest trade, and so may lack a split.")
        _refuse_other_units(frame, answer)
        frame.loc[_is_forming(frame.index, answer["meta"], now), "Close"] = np.nan
        splits = frame["Stock Splits"].fillna(0).to_numpy(float)
        ratios = np.where(splits > 0, splits, 1.0)
        later = np.append(np.cumprod(ratios[:0:-1])[::-1], 1.0)
        names = ("Open", "High", "Low", "Close", "Dividends")
        return {
            "time": frame.index.tz_localize(None).to_numpy("datetime64[D]").astype(np.int64) * DAY,
            **{name.lower(): frame[name].to_numpy(float) * later for name in names},
            "volume": frame["Volume"].to_numpy(float) / later,
            "splits": splits,
        }

    def close(self) -> None:
        """yfinance has one session for the whole process, and goes on using this one."""
        self._session.url = None


def _is_forming(dates: Any, meta: dict[str, Any], now: int) -> Any:
    """On an exchange that is not known here, the config's `market` may close before Yahoo's day does."""
    session = (meta.get("currentTradingPeriod") or {}).get("regular")
    if meta.get("exchangeName") in _MARKETS or not session or session["end"] * SECOND <= now:
        return np.zeros(len(dates), bool)
    return dates.date >= to_datetime(session["start"] * SECOND).astimezone(dates.tz).date()


def _refuse_other_units(frame: Any, answer: dict[str, Any]) -> None:
    """Yahoo has stretches of pounds among pence, and yfinance drops the currency that a dividend names."""
    currency, cure = answer["meta"].get("currency") or "", "Give a later `since`, or use files."
    for dividend in answer.get("events", {}).get("dividends", {}).values():
        if (paid := dividend.get("currency") or currency) != currency:
            day = to_datetime(dividend["date"] * SECOND).date()
            raise FeedError(f"its dividend of {day} is in {paid}, and its prices are in {currency}. {cure}")
    major, units = major_unit(currency_code(currency))
    closes = frame["Close"][frame["Close"] > 0]
    if units > 1 and len(days := closes.index[np.log(closes).diff().abs() > np.log(units / 2)]):
        raise FeedError(
            f"its price changes about {units} times over on {days[-1].date()}, as when Yahoo mixes {currency} "
            f"with {major}. {cure} If that day is recent, Yahoo may yet correct it."
        )
