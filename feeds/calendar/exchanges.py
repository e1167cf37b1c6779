"""Exchanges' sessions, from `exchange_calendars`.

Importing that library and building a calendar takes most of a second, so each table is kept on disk, beside
the compiled code and under the library's version.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import DAY, MINUTE
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.native.cache import disk_cache

# The table's rows. Times are wall-clock minutes from the date's midnight, and a day with no break has an
# empty one at its close.
KIND, OPEN, CLOSE, USUAL_CLOSE, BREAK_START, BREAK_END = range(6)
WEEKEND, HOLIDAY, SESSION = range(3)  # the kinds of day

_SPAN = "1950-01-01", "2069-12-31"  # the library's default is only 20 years back and one ahead
_LAYOUT = 1  # of the stored table; raise it when `_build` changes


@dataclass(frozen=True, eq=False)
class Exchange:
    """`table` has a column for each date from `first_day` on, and then one for each day of an ordinary week."""

    name: str
    zone: str
    first_day: int
    table: NDArray[np.int16]

    def on(self, days: I64, row: int) -> I64:
        """One row's values on these dates. Dates outside the calendar have those of their weekday."""
        places, count = days - self.first_day, self.table.shape[1] - 7
        places = np.where((places >= 0) & (places < count), places, count + (days + 3) % 7)
        values: I64 = self.table[row][places].astype(np.int64)
        return values


@cache
def find_exchange(name: str, others: tuple[str, ...] = ()) -> Exchange:
    """The exchange with this name or alias. `others` are further names that an error may suggest."""
    key = hashlib.sha256(ascii((name, version("exchange_calendars"), _LAYOUT)).encode()).hexdigest()[:16]
    folder = disk_cache(_build).cache_path
    path = Path(folder, f"calendar-{key}.npz") if folder else None
    if path:
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as kept:
            return Exchange(str(kept["name"]), str(kept["zone"]), int(kept["first_day"]), kept["table"])
    exchange = _build(_calendar(name, others))
    if path:
        with suppress(OSError):  # a full disk need not stop the run
            partial = path.with_suffix(f".{os.getpid()}.npz")
            np.savez(partial, **vars(exchange))
            partial.replace(path)
    return exchange


def _calendar(name: str, others: Iterable[str]) -> Any:
    """The library's calendar, over as much of `_SPAN` as it allows."""
    import exchange_calendars
    import pandas as pd

    if name not in (names := exchange_calendars.get_calendar_names()):
        raise ConfigError(f"'{name}' is not a market. {suggestion(name, [*others, *names])}")
    kind = type(exchange_calendars.get_calendar(name))
    start, end = map(pd.Timestamp, _SPAN)
    return kind(start=max(start, kind.bound_min() or start), end=min(end, kind.bound_max() or end))


def _build(calendar: Any) -> Exchange:
    sessions = calendar.sessions.to_numpy("M8[D]").astype(np.int64)

    def minutes(column: str) -> I64:
        times = calendar.schedule[column].fillna(calendar.schedule["close"]).dt.tz_convert(calendar.tz)
        wall = times.dt.tz_localize(None).to_numpy("M8[ns]").astype(np.int64)
        since_midnight: I64 = (wall - sessions * DAY) // MINUTE
        return since_midnight

    hours = np.array([minutes(name) for name in ("open", "close", "close", "break_start", "break_end")])
    full = ~calendar.sessions.isin(calendar.early_closes)
    ordinary = np.flatnonzero(full & ~calendar.sessions.isin(calendar.late_opens))
    days = np.arange(sessions[0], sessions[-1] + 1)
    # A shut day, and each day of the ordinary week, has the hours of the latest ordinary session.
    latest = sessions[ordinary].searchsorted(np.append(days, [days[-1]] * 7), "right") - 1
    works = np.array(list(calendar.weekmask)) == "1"
    kinds = np.append(HOLIDAY * works[(days + 3) % 7], SESSION * works)
    table = np.vstack([kinds, hours[:, ordinary[latest.clip(0)]]])
    places = sessions - days[0]
    hours[USUAL_CLOSE - 1] = np.where(full, hours[CLOSE - 1], table[CLOSE, places].clip(hours[CLOSE - 1]))
    table[KIND, places] = SESSION
    table[OPEN:, places] = hours
    table[BREAK_START:] = np.minimum(table[BREAK_START:], table[CLOSE])
    return Exchange(calendar.name, str(calendar.tz), int(days[0]), table.astype(np.int16))
