"""Wall-clock times to instants and back, a day's offset at a time."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, HOUR, MINUTE
from fxsim.engine.base.errors import ConfigError

NO_TIME = -(2**63)  # NumPy's "not a time"
NEW_YORK = "America/New_York"
SEASONS = np.array([19_737, 19_919])  # a day in January and one in July

_PAGE = 2048  # days of offsets worked out, and kept, at once
_SEASONAL = {"EST": (NEW_YORK, "UTC-5"), "MST": ("America/Denver", "UTC-7"), "GMT": ("Europe/London", "UTC")}
_SHIFTED = re.compile(r"(?!Etc/)(.*?) ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?")


@cache
def split_zone(zone: str) -> tuple[str, int]:
    """A zone's name and the shift added to its clock: "UTC-5", "+02:00", "America/New_York+7"."""
    name, shift = zone.strip(), 0
    if match := _SHIFTED.fullmatch(name):
        name = match[1] or "UTC"
        shift = (int(match[3]) * HOUR + int(match[4] or 0) * MINUTE) * (-1 if match[2] == "-" else 1)
    if name.upper() in ("UTC", "GMT", "Z"):
        return "UTC", shift
    try:
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(name or "?")
    except (pl.exceptions.PolarsError, UnicodeError):
        raise ConfigError(
            f"'{zone}' is not a time zone: give a name such as 'America/New_York', or an offset "
            "such as 'UTC-5'."
        ) from None
    return name, shift


def checked_zone(zone: str) -> str:
    """The same text, if it names one zone."""
    split_zone(zone)
    if meanings := _SEASONAL.get(zone.strip().upper()):
        raise ConfigError(
            f"'{zone}' is also written for local time, which is an hour ahead of it in summer. Give '{meanings[0]}' "
            f"if the times follow daylight saving, or '{meanings[1]}' if they do not."
        )
    return zone


def distinct_zones(zones: Iterable[str]) -> tuple[str, ...]:
    """One spelling of each."""
    return tuple({split_zone(zone): zone for zone in sorted(set(zones))}.values())


def offsets_of(zones: Iterable[str]) -> set[int]:
    """Those that the zones have in winter or in summer, since a file may give either in place of a name."""
    return {offset for zone in zones for offset in (SEASONS * DAY - to_utc(SEASONS * DAY, zone)).tolist()}


def to_utc(wall: I64, zone: str, *, later: bool = False) -> I64:
    """The instants at which the zone's clock shows `wall`.

    A time that is shown twice is the earlier one unless `later`; one that is skipped is an hour on.
    """
    name, shift = split_zone(zone)
    wall = wall - shift if shift else wall
    if name == "UTC" or not len(wall):
        return wall
    days = wall // DAY
    first, last = (int(days.min()) - 1) // _PAGE, (int(days.max()) + 1) // _PAGE
    noons = np.concatenate([_noon_offsets(name, page) for page in range(first, last + 1)])
    days -= first * _PAGE
    instants: I64 = wall - noons[days]
    changing = np.zeros(len(noons), bool)
    changing[1:-1] = noons[:-2] != noons[2:]
    if (near := np.flatnonzero(changing[days])).size:
        instants[near] = _around_changes(wall[near].tobytes(), name, later)
    return instants


def to_wall(instants: I64, zone: str) -> I64:
    """What the zone's clock shows at `instants`."""
    name, shift = split_zone(zone)
    if name != "UTC":
        local = pl.Series(instants).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(name)
        instants = local.dt.replace_time_zone(None).to_physical().to_numpy()
    wall: I64 = instants + shift
    return wall


@lru_cache(maxsize=512)
def _noon_offsets(name: str, page: int) -> I64:
    furthest = 2**63 // DAY - 2
    days = np.arange(page * _PAGE, (page + 1) * _PAGE, dtype=np.int64).clip(-furthest, furthest)
    noons = days * DAY + 12 * HOUR
    offsets: I64 = noons - _exactly(noons, name, later=False)
    return offsets


@lru_cache(maxsize=16)
def _around_changes(wall: bytes, name: str, later: bool) -> I64:
    """A book's sources mostly have the same dates, and each call of polars has a fixed cost."""
    return _exactly(np.frombuffer(wall, np.int64), name, later)


def _exactly(wall: I64, name: str, later: bool) -> I64:
    naive = pl.Series(wall).cast(pl.Datetime("ns"))
    zoned = naive.dt.replace_time_zone(name, ambiguous="latest" if later else "earliest", non_existent="null")
    instants: I64 = zoned.to_physical().fill_null(NO_TIME).to_numpy(writable=True)
    if zoned.null_count():
        skipped = instants == NO_TIME
        instants[skipped] = _exactly(wall[skipped] + HOUR, name, later)
    return instants


def is_midnight(stamps: I64) -> bool:
    """A few rows from all through usually settle it. Missing stamps do not count."""
    if len(stamps) and (first := stamps.item(0)) != NO_TIME and first % DAY:
        return False
    parts = (stamps[:: len(stamps) // 7 + 1], stamps[:64], stamps)
    return all(((part // DAY * DAY == part) | (part == NO_TIME)).all() for part in parts)


def dates_of(midnights: I64) -> I64:
    """The dates of instants that are midnight in some zone from UTC-10 to UTC+13."""
    return (midnights + 27 * HOUR // 2) // DAY
