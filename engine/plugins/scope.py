"""What a plugin may know about its run before the first bar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, LONG_AGO
from fxsim.engine.base.errors import ConfigError, suggestion

# The loop holds each further column of the prices as a series, keyed by symbol, with this before its name.
# Rows carry it under the same name: a longer bar takes the last value of whatever begins with "close".
COLUMN = "close's "


@dataclass(frozen=True)
class Swap:
    """What holding a pair overnight earns: `long` and `short` are fractions a year, negative to pay."""

    long: float = 0.0
    short: float = 0.0
    in_price: bool = False  # they are price units a night instead
    base_slot: int = -1  # series of the two interest rates, whose difference is added
    quote_slot: int = -1
    triple_day: int = 2  # Wednesday


class Sessions(Protocol):
    """A market's calendar, as read-only instants in order."""

    def session_closes(self) -> I64: ...

    def month_closes(self) -> I64:
        """The close of each month's last session."""

    def closes(self, days: I64) -> I64:
        """When each date's session closes. Dates count from 1970-01-01."""

    def days_after(self, instants: I64) -> I64:
        """For each instant, the first date that closes later than it."""

    def roll_forward(self, days: I64) -> I64: ...

    def roll_back(self, days: I64) -> I64: ...


class Instrument(NamedTuple):
    symbol: str
    currency: str  # of its prices
    base: str | None = None  # the first currency of a pair
    bar: int = DAY  # nanoseconds; 0 for ticks
    seven_day: bool = False
    has_opens: bool = True
    has_volume: bool = False
    has_quotes: bool = False
    tradable: bool = True
    multiplier: float = 1.0
    lot: float = 0.0
    pip: float | None = None
    leverage: float | None = None
    funded: bool = True
    hedged: bool = False  # if it is foreign, only its profit feels the exchange rate
    signed: bool = False  # its prices may be zero or less
    borrow_fee: float = 0.0
    swap: Swap | None = None
    market: Sessions | None = None
    stated_raw: bool = False  # its data says adjusted = false
    labels: tuple[tuple[str, str], ...] = ()  # such as ("sector", "energy")
    borrow_slot: int | None = None  # of a series of borrow fees; -1 if that has no rows for it


@dataclass(frozen=True)
class SeriesSlots:
    """Where the loop keeps a series' latest values: from `first` on, one a key, or one if it has no keys."""

    first: int
    keys: Sequence[str] = ()

    @property
    def size(self) -> int:
        return max(len(self.keys), 1)

    def slot(self, key: str) -> int:
        """-1 if the series has nothing for `key`."""
        if not self.keys:
            return self.first
        return self.first + self.keys.index(key) if key in self.keys else -1


@dataclass(frozen=True, eq=False)
class Table:
    """The type of a parameter that is given as a file or a frame, and reaches the plugin parsed.

    It has `times` (the instants at which rows become known), `symbols`, and `values` by row and symbol.

    >>> class Follow(fxsim.Sleeve):
    ...     scores: fxsim.Table
    """

    times: I64  # when each row becomes known, ascending
    symbols: Sequence[str]
    values: F64  # a row a time and a column a symbol; NaN where blank


@dataclass(frozen=True)
class Scope:
    names: tuple[str, ...] = ()  # what the plugin's index counts: symbols, or for a policy its sleeves
    instruments: tuple[Instrument, ...] = ()  # empty for a policy
    bar: int = DAY  # the shortest bar that it sees
    periods_per_year: float = 252.0
    currency: str = "USD"
    series: Mapping[str, SeriesSlots] = field(default_factory=dict)
    symbols: tuple[str, ...] = ()  # all that the data has
    start: int = LONG_AGO  # earlier bars only warm up

    def index(self, name: str) -> int:
        if name not in self.names:
            kind = "symbols" if self.instruments else "sleeves"
            raise ConfigError(f"'{name}' is not among its {kind}. {suggestion(name, self.names)}")
        return self.names.index(name)

    def find_series(self, name: str) -> SeriesSlots:
        if name not in self.series:
            raise ConfigError(f"there is no [[series]] named '{name}'. {suggestion(name, self.series)}")
        return self.series[name]
