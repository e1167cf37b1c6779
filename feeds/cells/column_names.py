"""What a column's name says that it holds."""

import re
import unicodedata
from functools import lru_cache

from fxsim.feeds.base.symbols import is_money
from fxsim.feeds.cells.languages import translations

PARTS = ("open", "high", "low", "close")
SIDED = tuple(f"{side}_{part}" for side in ("bid", "ask") for part in PARTS)
VALUES = (*PARTS, "volume", "adj_close", "price", "bid", "ask", *SIDED, "open_spread", "close_spread")
ROLES = ("time", "date", "symbol", *VALUES)
DIVIDENDS = ("dividends", "dividend", "dividendamount", "divcash")
SPLITS = (
    "stocksplits",
    "stocksplit",
    "splits",
    "split",
    "splitratio",
    "splitfactor",
    "splitcoefficient",
    "ratio",
)
EX_DATES = ("exdate", "exdividenddate", "exdivdate", "exdt", "dividendexdate", "exeffdate", "executiondate")


def _letters_of(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).lower())


# Each role's names in English, best first. `date` and `time` are joined when the second is a time of day.
_NAMES = {
    "time": "tsrecv tsevent timemsc opentime timeopen timestamp datetime unix unixtimestamp epoch "
    "time gmttime localtime utctime timeutc datetimeutc timestamputc timestampms timestampnano ts "
    "windowstart starttime transacttime transactiontime fundingtime calctime closetime",
    "date": "date dates observationdate tradedate tradingdate dtyyyymmdd datadate "
    f"{' '.join(EX_DATES)} day dt month period",
    "symbol": "symbol ticker tickers keysymbol sym instrument pair currencypair tic asset security code "
    "tscode permno stock name",
    "open": "open openprice priceopen pxopen mido midopen opening openingprice",
    "high": "high highprice pricehigh pxhigh midh midhigh",
    "low": "low lowprice pricelow pxlow midl midlow",
    "close": "close closelast closeprice closingprice priceclose pxlast midc midclose closing settle",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjusted",
    "price": "price last lastprice mid midprice px",
    "volume": "volume tickvol tickvolume vol totalvolume basevolume volumefrom tickqty size qty "
    "quantity totalticks totaltradedquantity tottrdqty ttltrdqnty sharestraded noofshares",
    "bid": "bid bidprice bestbid bestbidprice bid1p bidprice1 bidpx bidpx00 bid1",
    "ask": "ask askprice bestask bestaskprice ask1p askprice1 askpx askpx00 ask1 offer",
    "open_spread": "openspread",
    "close_spread": "closespread",
} | {
    f"{side}_{part}": f"{side}{part} {part}{side} {side}{part[0]}"
    for side in ("bid", "ask")
    for part in PARTS
}
# Any English name ranks above these. Accents are dropped, as `key_of` drops them from a heading.
_RANKED = {
    name: (role, rank)
    for role, names in _NAMES.items()
    for rank, name in enumerate([*names.split(), *map(_letters_of, translations(role))])
}
# Also tickers, so they count only when all of o, h, l and c are there.
_LETTERS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume", "t": "time"}
_LAST_RANK = 99
_ZONES = {
    abbreviation: zone
    for zone, abbreviations in {
        "America/New_York": "ET EST EDT",
        "Europe/Berlin": "CET CEST",
        "Europe/Athens": "EET EEST",
    }.items()
    for abbreviation in abbreviations.split()
}


@lru_cache(maxsize=65_536)
def key_of(name: str) -> str:
    """A name without case, accents, punctuation, numbering ("4. close") or a unit in brackets."""
    bare = re.sub(
        r"^\s*\d\. |(?<=\w)\s*[(\[][^)\]]*[)\]]\s*$", "", name.replace("\uff08", "(").replace("\uff09", ")")
    )
    return _letters_of(bare)


@lru_cache(maxsize=65_536)
def role_of(name: str) -> str | None:
    found = _RANKED.get(key_of(name))
    return found[0] if found else None


def find_roles(names: list[str]) -> dict[str, list[int]]:
    """The positions of the columns that could fill each role, best first."""
    keys = [key_of(name) for name in names]
    lettered = len(keys) <= 12 and set("ohlc") <= set(keys)
    ranked = []
    for position, key in enumerate(keys):
        if key in _RANKED:
            role, rank = _RANKED[key]
            ranked.append((rank, position, role))
        elif lettered and key in _LETTERS:
            ranked.append((_LAST_RANK, position, _LETTERS[key]))
        elif key.startswith("volume") and len(key) <= 11 and not is_money(key.removeprefix("volume")):
            ranked.append(
                (_LAST_RANK, position, "volume")
            )  # "Volume BTC" counts coins, and "Volume USD" does not
    roles: dict[str, list[int]] = {}
    for _, position, role in sorted(ranked):
        roles.setdefault(role, []).append(position)
    return roles


def zone_in(name: str) -> str | None:
    """The zone that a time column's name gives: "Gmt time", "timestamp_utc", "Time (UTC+2)", "Date (ET)"."""
    if found := re.search(
        r"(?<![a-z])(?:utc|gmt)(?: ?([+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?))?(?![a-z])", name.lower()
    ):
        return f"UTC{found[1] or ''}"
    if found := re.search(r"\b(Africa|America|Asia|Australia|Europe|Pacific|US)/[A-Z][\w/]+", name):
        return found[0]
    found = re.search(r"\((\w+)\)", name)
    return _ZONES.get(found[1].upper()) if found else None


def split_owner(name: str) -> tuple[str, str] | None:
    """Symbol and field in a flattened name: "SPY_Close", "Close SPY", "SPY.Open", "('Close', 'SPY')"."""
    if pair := re.fullmatch(r"\('(.*)', '(.*)'\)", name):
        halves = [(pair[1], pair[2])]
    else:
        halves = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"[ _.:|-]", name[:80])]
    splits = [split for left, right in halves for split in ((left, right), (right, left))]
    found = [(owner, field) for owner, field in splits if owner and role_of(field) in VALUES]
    return max(found, key=lambda split: len(split[1]), default=None)


@lru_cache(maxsize=65_536)
def is_index(name: str) -> bool:
    """The name of a column of row numbers, as pandas and R write one."""
    return re.fullmatch(r"|unnamed\d+|index|indexlevel\d+|level\d+", key_of(name)) is not None
