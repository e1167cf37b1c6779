"""Vendors' conventions, one row each. The user's own settings override a row's."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

from fxsim.engine.base.durations import HOUR
from fxsim.engine.base.errors import ConfigError, suggestion


@dataclass(frozen=True)
class Format:
    name: str
    aliases: str = ""
    # Sets of column names, lower case and without punctuation, any of which identifies the vendor.
    headers: tuple[str, ...] = ()
    title: str = ""  # a pattern in the lines above the data that does so too
    # For files without a header: a pattern of the first line, its fields joined by "|", and their names.
    bare: tuple[tuple[str, str], ...] = ()
    file_name: str = ""  # a pattern that identifies such a file, and whose group, if any, is its symbol
    # Roles whose columns have unusual names; "" switches off one that a name suggests wrongly.
    columns: Mapping[str, str] = field(default_factory=dict)
    identity: str = ""  # a column that tells instruments apart, but not by a lasting name
    timezone: str | None = None
    stamp: Literal["open", "close"] | None = None
    closed_bar: int | None = None  # bars of this length alone are stamped at their close
    market: str | None = None
    utc_days: bool = False  # daily bars run from midnight to midnight in UTC, whatever the market's hours
    changes_only: bool = False  # a quote leaves blank the side that did not move
    local_epochs: bool = False  # epochs count the wall clock, not UTC
    day_first: bool | None = None  # settles only dates that do not show their own order
    time_format: str | None = None  # of stamps that are numbers
    adjusted: bool = False
    scale: float = 1.0  # prices are divided by this
    scaled_from: float = 0.0  # but only in a file whose first prices reach this size
    base: str = ""  # a wide file's columns are the quote currencies of this one
    missing: tuple[float, ...] = ()
    one_table: bool = False  # other tables follow the first, which alone is read
    series: bool = False  # holds rates or returns more often than prices
    returns: bool = False  # even its interest is each period's return, not a rate a year
    by: str | None = None
    # Applies to tables that have the column and no quotes.
    where: Mapping[str, str | bool] = field(default_factory=dict)
    note: str = ""


def _numbers(count: int) -> str:
    return rf"(\|[^|]*){{{count}}}"


def _sided(side: str) -> str:
    return f"{side}_open {side}_high {side}_low {side}_close"


_OHLCV = "open high low close volume"
_DOTTED, _CLOCK, _PACKED = r"\d{4}\.\d\d\.\d\d", r"\d\d:\d\d(:\d\d)?", r"\d{8} \d{6}"
_EPOCH = r"\d{9,16}(\.\d+)?"

PLAIN = Format("plain")

FORMATS = (
    Format(
        "metatrader",
        aliases="mt4 mt5 metatrader4 metatrader5",
        headers=(
            "date open close tickvol spread",
            "time open close tickvolume spread",
            "date bid ask flags",
            "timemsc bid ask flags",
        ),
        title="^<DATE>.<TIME>.<BID>.<ASK>",
        bare=(
            (rf"{_DOTTED}\|{_CLOCK}\.\d{{3}}(\|[^|]*){{2,5}}", "date time bid ask"),
            (rf"{_DOTTED} {_CLOCK}\.\d{{3}}(\|[^|]*){{2,5}}", "time bid ask"),
            (rf"{_DOTTED}\|{_CLOCK}{_numbers(5)}", f"date time {_OHLCV}"),
            (rf"{_DOTTED}\|{_CLOCK}{_numbers(7)}", f"date time {_OHLCV} - -"),
            (rf"{_DOTTED}( {_CLOCK})?{_numbers(6)}", f"time {_OHLCV} -"),
            (rf"{_DOTTED}( {_CLOCK})?{_numbers(5)}", f"time {_OHLCV}"),
        ),
        local_epochs=True,
        changes_only=True,
        note="MetaTrader stamps are in the broker's server time, often 'America/New_York+7'. Its bars are "
        "bids, and their spread column is not charged.",
    ),
    Format(
        "histdata",
        bare=(
            (_PACKED + _numbers(5), f"time {_OHLCV}"),
            (rf"{_DOTTED}\|{_CLOCK}{_numbers(5)}", f"date time {_OHLCV}"),
            (rf"{_PACKED}\d{{3}}{_numbers(3)}", "time bid ask -"),
        ),
        timezone="America/New_York",
        market="fx",
        note="HistData documents its clock as UTC-5 all year, but its weeks end at 17:00 in summer too, so "
        "it is read as New York time unless `timezone` is set. Its bars are bids.",
    ),
    Format(
        "ninjatrader",
        bare=(
            (rf"\d{{8}}( \d{{6}})?{_numbers(5)}", f"time {_OHLCV}"),
            (rf"{_PACKED}( \d{{7}})?{_numbers(2)}", "time price volume"),
            (rf"{_PACKED}( \d{{7}})?{_numbers(4)}", "time - bid ask volume"),
        ),
        timezone="UTC",
        stamp="close",
    ),
    Format(
        "binance",
        headers=(
            "opentime closetime takerbuyvolume",
            "price time isbuyermaker",
            "aggtradeid transacttime",
            "updateid bestbidprice transactiontime",
        ),
        bare=(
            (_EPOCH + _numbers(11), f"time {_OHLCV} - - - - - -"),
            (r"\d+(\|[\d.]+){3}\|\d{13,16}(\|(?i:true|false)){1,2}", "- price volume - time - -"),
            (r"\d+(\|[\d.]+){4}\|\d{13,16}(\|(?i:true|false)){1,2}", "- price volume - - time - -"),
        ),
        timezone="UTC",
        market="crypto",
    ),
    Format(
        "kraken",
        bare=(
            (_EPOCH + _numbers(6), f"time {_OHLCV} -"),
            (_EPOCH + _numbers(7), "time open high low close - volume -"),
            (_EPOCH + _numbers(2), "time price volume"),
        ),
        timezone="UTC",
        market="crypto",
    ),
    Format(
        "ccxt",
        aliases="freqtrade",
        bare=((r"\d{13}(\.0)?" + _numbers(5), f"time {_OHLCV}"),),
        file_name=r"(?i)\.json(?:\.\w+)?$",
        timezone="UTC",
        market="crypto",
    ),
    Format(
        "tardis",
        headers=("exchange symbol localtimestamp side price amount",),
        columns={"volume": "amount"},
        market="crypto",
    ),
    Format(
        "lean",
        aliases="quantconnect",
        bare=(
            (rf"(\d{{1,8}}|\d{{8}} {_CLOCK})(\|\d+){{5}}", f"time {_OHLCV}"),
            (r"\d{1,8}(\|\d*){10}", f"time {_sided('bid')} - {_sided('ask')} -"),
        ),
        file_name=r"(?i)^\d{8}_(.+)_(?:second|minute)_(?:trade|quote)\.csv$",
        timezone="America/New_York",
        market="us_equity",
        time_format="milliseconds",
        scale=10_000,
        note="LEAN's files are taken to be of US shares, in ten-thousandths of a dollar.",
    ),
    Format(
        "truefx",
        bare=((rf"\w{{3}}/\w{{3}}\|\d{{8}} [\d:.]+{_numbers(2)}", "symbol time bid ask"),),
        timezone="UTC",
        market="fx",
    ),
    Format(
        "dukascopy",
        headers=("gmttime", "localtime volume", "localtime askvolume"),
        day_first=True,
        utc_days=True,
    ),
    Format(
        "oanda",
        headers=("time midc", "time bidc", "time askc", "time volume complete"),
        timezone="UTC",
        where={"complete": True},
    ),
    Format(
        "fxcm",
        headers=("bidclose askclose tickqty",),
        title="^DateTime,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose\\s*$",
        timezone="UTC",
        day_first=False,
    ),
    Format(
        "cryptodatadownload",
        headers=("unix date symbol close",),
        title="(?i)cryptodatadownload",
        timezone="UTC",
        market="crypto",
    ),
    Format(
        "databento",
        headers=("tsevent rtype publisherid",),
        timezone="UTC",
        scale=1e9,  # unless they were asked for with decimals
        scaled_from=2e6,  # above any price in decimals, and 0.002 in billionths
        missing=(2.0**63,),
        utc_days=True,
        identity="instrument_id",
        where={"action": "T"},  # in a list of orders, the trades
    ),
    Format(
        "coingecko",
        headers=("snappedat price",),
        columns={"volume": ""},  # it is in dollars
        timezone="UTC",
        market="crypto",
        stamp="close",
    ),
    Format("tradingview"),
    Format("yahoo", aliases="yfinance", headers=("close dividends stocksplits",), adjusted=True),
    Format(
        "stooq",
        headers=("ticker per date openint",),
        timezone="Europe/Warsaw",
        closed_bar=HOUR,
        adjusted=True,
    ),
    Format("nasdaq", headers=("date closelast",), day_first=False, missing=(0,)),
    Format("investing", headers=("date price open change",)),
    Format("cboe", market="us_equity", day_first=False),
    Format("ibkr", aliases="interactivebrokers"),
    Format(
        "lobster",
        headers=("time type orderid direction askprice bidprice",),
        columns={"volume": ""},  # `size` is an order's, not a trade's
        timezone="America/New_York",
        market="us_equity",
        time_format="seconds",
        scale=10_000,
        missing=(-9_999_999_999, 9_999_999_999),
    ),
    Format(
        "ecb",
        headers=("date usd jpy czk dkk cyp", "date usd jpy czk dkk isk idr"),
        title=r"\(EXR\.\w\.\w{3}\.EUR\.",
        market="ecb",
        base="EUR",
    ),
    Format("fred", headers=("observationdate",), series=True),
    Format(
        "kenfrench",
        aliases="french",
        headers=("mktrf",),
        title=r"This file was created .*using the \d{6} \w+ database",
        missing=(-99.99, -999),
        one_table=True,
        returns=True,
        series=True,
    ),
    Format(
        "oecd",
        headers=("location indicator frequency time value",),
        series=True,
        by="LOCATION",
        where={"FREQUENCY": "M"},
    ),
)
_HEADERS = [(frozenset(header.split()), row) for row in FORMATS for header in row.headers]


def find_format(name: str) -> Format:
    known = {word: row for row in FORMATS for word in (row.name, *row.aliases.split())}
    if row := known.get(re.sub(r"\W|_", "", name.lower())):
        return row
    raise ConfigError(f"'{name}' is not a format. {suggestion(name, known)}")


def recognise(keys: Set[str], title: str) -> Format:
    """The vendor whose header this is. Rates against the euro have no column for the euro."""
    titled = (row for row in FORMATS if title and row.title and re.search(row.title, title))
    headed = (row for names, row in _HEADERS if names <= keys and not (row.base and row.base.lower() in keys))
    return next(titled, None) or next(headed, PLAIN)


def recognise_bare(file_name: str, cells: Sequence[str]) -> Format:
    """The vendor that names a file without a header in this way, and lays it out like these cells."""
    named = (row for row in FORMATS if row.file_name and re.search(row.file_name, file_name))
    return next((row for row in named if bare_names(row, cells)), PLAIN)


def bare_names(row: Format, cells: Sequence[str]) -> list[str] | None:
    """The names of the fields of a line from a file without a header, if it is one of this vendor's."""
    line = "|".join(cells).rstrip("|")
    return next((names.split() for pattern, names in row.bare if re.fullmatch(pattern, line)), None)
