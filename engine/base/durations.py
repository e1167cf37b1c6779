"""Instants and durations, both in whole nanoseconds; instants count from 1970-01-01 UTC."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from fxsim.engine.base.errors import ConfigError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365 * DAY
MONTH = YEAR // 12

NEVER = 2**63 - 1
LONG_AGO = -NEVER
LONGEST_HOLE = "30d"  # after it a symbol's history starts again, as when a ticker is reused

_UNITS = {"ms": 10**6, "s": SECOND, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK, "mo": MONTH, "y": YEAR}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST = 100 * YEAR


def parse_duration(text: str) -> int:
    """Nanoseconds in text such as "90s", "5min", "4h", "60d", "2w", "6mo" or "1y" (365 days)."""
    match = re.fullmatch(r"(\d{1,12}) ?([a-z]+)", text.strip().lower())
    if match and match[2] == "m":
        raise ConfigError(f"'{text}' could be minutes or months: write '{match[1]}min' or '{match[1]}mo'.")
    if not match or match[2] not in _UNITS:
        raise ConfigError(f"'{text}' is not a duration: give a whole number and one of {', '.join(_UNITS)}.")
    length = int(match[1]) * _UNITS[match[2]]
    if length > _LONGEST:
        raise ConfigError(f"'{text}' is longer than the limit of 100 years.")
    return length


def to_datetime(instant: int) -> datetime:
    """The instant in UTC, to the microsecond."""
    return _EPOCH + timedelta(microseconds=int(instant) // 1000)


def to_datetimes(instants: Any) -> Iterator[datetime]:
    """The same for a NumPy array of them, several times as fast."""
    return map(_EPOCH.__add__, (instants // 1000).view("timedelta64[us]").tolist())


def to_instant(moment: datetime) -> int:
    """A naive `moment` is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def format_instant(instant: int) -> str:
    """Write an instant (nanoseconds since 1970 UTC, such as `bar.time`) as text.

    >>> fxsim.format_instant(fxsim.DAY + 2 * fxsim.HOUR)
    '1970-01-02 02:00:00 UTC'
    """
    return to_datetime(instant).isoformat(sep=" ").replace("+00:00", " UTC")


def longest_gap(bar: int) -> int:
    """The most time between two closes of one history, for bars of that length."""
    return parse_duration(LONGEST_HOLE) + 2 * bar
