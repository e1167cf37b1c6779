"""Works out, from one written date or time, the pattern that reads all those like it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fxsim.engine.base.errors import ConfigError
from fxsim.feeds.calendar.zones import split_zone

ORDERED = r"^\W*(\d{1,2})[-/.](\d{1,2})[-/.]\d\d"  # day and month, in one order or the other

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*"
# Each way to write a date, and the fields that its words and numbers are. "?" is the day or the month.
_DATES = {
    "ymd": r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    "??y": r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)",
    "dby": rf"\d\d?\.?[- /]?{_MONTH}\.?[- /,]*(?:\d{{4}}|\d\d)",
    "bdy": rf"{_MONTH}\.?[- /]\d\d?[- /,]+\d{{4}}",
    "ybd": rf"\d{{4}}[- /]{_MONTH}[- /]\d\d?",
    "packed": r"\d{8}",
    "ym": r"\d{4}[-/M]\d\d?",
    "my": r"\d\d?/\d{4}",
    "by": rf"{_MONTH}[- ]\d{{4}}",
    "quarter": r"\d{4}[- ]?Q[1-4]",
}
DATE_AND_TIME = re.compile(
    rf"(?P<weekday>{_WEEKDAY},? )?(?P<date>{'|'.join(_DATES.values())})"
    r"(?:(?P<gap>[ T_,-]{0,3}?)(?P<clock>\d\d?:\d\d(?::\d\d)?|\d{6}|\d{4}|\d\d(?=-[AP]M))"
    r"(?:(?P<mark>[.,: ]?)(?P<fraction>\d{1,9}))?(?P<half>[ -]?[APap][Mm])?)?"
    r"(?P<zone> ?(?:Z|(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|[A-Z]{3,4}|[A-Z][A-Za-z]+/[A-Za-z_/]+))?",
    re.ASCII,
)
_ABBREVIATIONS = {"EST": "-5", "EDT": "-4", "CDT": "-5", "PST": "-8", "PDT": "-7", "CEST": "+2", "JST": "+9"}


class Shape(NamedTuple):
    pattern: str
    zone: str | None = None
    months: int = 0  # when it names a month, quarter or year
    year_last: bool = False

    @property
    def kind(self) -> tuple[bool, int, bool]:
        """What a column's stamps must share: a spreadsheet that converts only some dates swaps them."""
        return self.zone is not None, self.months, self.year_last


def shape_of(cell: str, day_first: Callable[[], bool]) -> Shape | None:
    if re.fullmatch(r"\d{4}(\d\d)?", cell):
        return Shape("%Y", months=12) if len(cell) == 4 else Shape("%Y%m", months=1)
    if len(cell) > 64 or not (match := DATE_AND_TIME.fullmatch(cell)):
        return None
    fields = next(fields for fields, pattern in _DATES.items() if re.fullmatch(pattern, match["date"]))
    if fields == "quarter":
        return Shape("", months=3)
    if fields == "??y":
        fields = "dmy" if day_first() else "mdy"
    pattern = "%Y%m%d" if fields == "packed" else _pattern(match["date"], fields)
    pattern = _pattern(match["weekday"] or "", "a") + pattern + _clock(match)
    if not (suffix := match["zone"]):
        return Shape(pattern, None, int(len(fields) == 2), fields[-1] == "y")
    zone = _ABBREVIATIONS.get(suffix.strip(), suffix.strip())
    try:
        plain = split_zone(zone) == ("UTC", 0)
    except ConfigError:
        return None
    return Shape(pattern + suffix, "UTC" if plain else zone, 0, fields[-1] == "y")


def _pattern(text: str, fields: str) -> str:
    remaining = iter(fields)

    def directive(word: re.Match[str]) -> str:
        field = next(remaining)
        if field == "y":
            return "%Y" if len(word[0]) == 4 else "%y"
        return f"%{field.upper() if field in 'ab' and len(word[0]) > 3 else field}"

    return re.sub(r"\d+|[A-Za-z]{3,}", directive, text)


def _clock(match: re.Match[str]) -> str:
    if not (clock := match["clock"]):
        return ""
    fields = ["%I" if match["half"] else "%H", "%M", "%S"][: (len(clock.replace(":", "")) + 1) // 2]
    pattern = match["gap"] + (":" if ":" in clock else "").join(fields)
    if fraction := match["fraction"]:
        if len(fraction) in (3, 6, 9):
            pattern += f"{match['mark']}%{len(fraction)}f"
        else:
            pattern += "%.f" if match["mark"] == "." else f"{match['mark']}%{len(fraction)}f"
    return pattern + re.sub(r"\w+", "%p", match["half"] or "")
