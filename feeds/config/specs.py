"""The `[[data]]` and `[[series]]` tables of a config."""

import codecs
import datetime
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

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


def _market(value: Any) -> Any:
    """Checked here so that a mistake gets one message, not one for each side of the union."""
    if isinstance(value, dict):
        return MarketSpec(**value)
    if isinstance(value, str):
        stated_market(value)
    return value


class FileSpec(Settings):
    """How to read a file or table."""

    path: Any
    format: Annotated[str, AfterValidator(_format)] | None = None
    columns: list[str] | dict[str, str | int] | None = None
    time_format: str | None = None
    timezone: Zone | None = None
    date: datetime.date | None = None  # for stamps that give only the time of day
    decimal: Literal[".", ","] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    sheet: str | None = None
    where: dict[str, str | int | float | bool] = Field(default_factory=dict)


class DataSpec(FileSpec):
    symbol: Annotated[str, Field(min_length=1)] | None = None
    symbols: Annotated[list[str], Field(min_length=1)] | None = None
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
