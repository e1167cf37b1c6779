"""The `[[data]]` and `[[series]]` tables of a config."""

import codecs
import datetime
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fxsim.engine.base.durations import DAY, HOUR, MINUTE, MONTH, parse_duration
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.settings import Settings
from fxsim.feeds.calendar.markets import Market, stated_market
from fxsim.feeds.calendar.zones import checked_zone
from fxsim.feeds.config.vendors import find_format


def _duration(text: str) -> str:
    parse_duration(text)
    return text


def _written(length: Any) -> Any:
    """Python's and pandas' lengths of time, as a config writes them."""
    if isinstance(length, datetime.timedelta):
        units = {"d": "days", "h": "hours", "min": "minutes", "s": "seconds", "ms": "milliseconds"}
        for name, unit in ((name, datetime.timedelta(**{word: 1})) for name, word in units.items()):
            if not length % unit:
                return f"{length // unit}{name}"
    if not isinstance(length, str):
        raise ConfigError(f"{length!r} is not a length of time such as '5d', '4h' or '1mo'.")
    return length


def _period(text: str) -> str:
    length = parse_duration(text)
    if length != DAY and (not length or length % MONTH):
        raise ConfigError(f"'{text}' is neither '1d' nor a number of months, such as '1mo', '3mo' or '12mo'.")
    return text


def _length(text: str) -> str:
    if not parse_duration(text):
        raise ConfigError(f"a bar of '{text}' has no length.")
    return text


def _bar(text: str) -> str:
    return text if text == "tick" else _length(text)


def _format(name: str) -> str:
    return find_format(name).name


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ConfigError(f"'{name}' is not a text encoding; try 'utf-8' or 'cp1252'.") from None
    name = codecs.lookup(name).name
    return "utf-8-sig" if name == "utf-8" else name  # a byte order mark would hide the first cell


def _time_of_day(value: Any) -> str:
    text = value.strftime("%H:%M") if isinstance(value, datetime.time) else str(value)
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d|24:00", text):
        raise ConfigError(f"'{value}' is not a time of day such as '09:30'.")
    return text


def _since_midnight(text: str) -> int:
    hours, minutes = text.split(":")
    return int(hours) * HOUR + int(minutes) * MINUTE


Zone = Annotated[str, AfterValidator(checked_zone)]
Length = Annotated[str, BeforeValidator(_written)]
TimeOfDay = Annotated[str, BeforeValidator(_time_of_day)]


class MarketSpec(Settings):
    """A market of the user's own. An `open` at or after `close` is on the evening before."""

    zone: Zone
    open: TimeOfDay
    close: TimeOfDay
    seven_day: bool = False
    priced: TimeOfDay | None = None

    def build(self) -> Market:
        close = _since_midnight(self.close) or DAY

        def before_close(text: str) -> int:
            time = _since_midnight(text)
            return time if time < close else time - DAY

        priced = None if self.priced is None else before_close(self.priced)
        name = f"{self.zone} {self.open}-{self.close}"
        return Market(name, self.zone, before_close(self.open), close, self.seven_day, priced)


def build_market(given: str | MarketSpec) -> Market:
    return given.build() if isinstance(given, MarketSpec) else stated_market(given)


def _market(value: Any) -> Any:
    """Checked here so that a mistake gets one message, not one for each side of the union."""
    if isinstance(value, dict):
        return MarketSpec(**value)
    if isinstance(value, str):
        stated_market(value)
    return value


def _since(value: Any) -> Any:
    """A date, a time in UTC, or a length of time."""
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch(r"\d+ ?[a-z]+", value):
        return _length(value)
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.datetime.fromisoformat(value)
    if not isinstance(value, datetime.date) or not 1900 <= value.year < 2250:
        raise ConfigError("give a date such as 2022-01-01, a time, or a length of time such as '30d'.")
    if isinstance(value, datetime.datetime):
        value = value.astimezone(datetime.UTC) if value.tzinfo else value.replace(tzinfo=datetime.UTC)
        return value.date() if value.time() == datetime.time() else value
    return value


class FileSpec(Settings):
    """How to read a file, a table, or the store of a feed."""

    path: Any = None
    feed: Annotated[str, Field(min_length=1)] | None = None
    symbols: Annotated[list[str], Field(min_length=1)] | None = None
    since: Annotated[Any, BeforeValidator(_since)] = None
    store: str | Path = "data"
    url: str | None = None
    format: Annotated[str, AfterValidator(_format)] | None = None
    columns: list[str] | dict[str, str | int] | None = None
    time_format: str | None = None
    timezone: Zone | None = None
    date: datetime.date | None = None  # for stamps that give only the time of day
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None
    where: dict[str, str | int | float | bool] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_file_or_feed(self) -> Self:
        if ("path" in self.model_fields_set and self.path is not None) == bool(self.feed):
            raise ConfigError(
                "give either a `path` or a `feed`." if self.feed else "`path` or `feed` is missing."
            )
        if not self.feed:
            for key in (key for key in ("since", "url") if getattr(self, key) is not None):
                raise ConfigError(f"`{key}` is for a `feed`, not a `path`.")
            return self
        for key in (key for key in ("symbols", "since") if getattr(self, key) is None):
            raise ConfigError(f"a `feed` needs `{key}`.")
        if len(set(self.symbols or ())) < len(self.symbols or ()):
            raise ConfigError("`symbols` has one of them twice.")
        parts = urlsplit(self.url or "http://host")
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search("[@?#]", self.url or ""):
            raise ConfigError(
                "`url` is an address such as https://host:8443, with no user, password or query. Credentials come "
                "from the environment."
            )
        return self


class DataSpec(FileSpec):
    symbol: Annotated[str, Field(min_length=1)] | None = None
    market: Annotated[str | MarketSpec | None, BeforeValidator(_market)] = None
    stamp: Literal["open", "close"] | None = None
    hours: Literal["regular", "extended"] | None = None
    bar: Annotated[Length, AfterValidator(_bar)] | None = None
    resample: Annotated[Length, AfterValidator(_length)] | None = None
    wide: bool | None = None
    adjusted: bool | None = None
    currency: str | None = None
    tradable: bool = True
    _contracts: tuple[
        str, ...
    ] = ()  # patterns of the symbols with a multiplier, whose prices may be negative

    @model_validator(mode="after")
    def _suits_its_feed(self) -> Self:
        if not self.feed:
            return self
        if self.bar in (None, "tick") or DAY % parse_duration(self.bar or ""):
            raise ConfigError(
                "a `feed` needs a `bar` that divides a day, such as '1h'. `resample` builds longer ones."
            )
        if self.symbol or self.adjusted or self.stamp == "close":
            raise ConfigError(
                "a `feed` gives bars as they were traded, under their own names and stamped at their open. "
                "Leave out `symbol`, `adjusted` and `stamp`."
            )
        return self


class SeriesSpec(FileSpec):
    name: str
    column: str | None = None
    by: str | None = None
    stamp: Literal["open", "close"] | None = None
    period: Annotated[Length, AfterValidator(_period)] | None = None
    lag: Annotated[Length, AfterValidator(_duration)] | None = None
    unit: Literal["percent", "fraction"] | None = None
    release: str | None = None
    repeats: Literal["error", "last", "sum"] | None = None

    @model_validator(mode="after")
    def _chooses_only_from_a_feed(self) -> Self:
        if self.symbols and not self.feed:
            raise ConfigError("`symbols` is for a `feed`. A file's rows are chosen with `where`.")
        return self
