"""A config's data and series, opened once and shared by all the runs that use them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.config.config import Config
from fxsim.engine.base.durations import WEEK
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.scope import SeriesSlots, Table
from fxsim.feeds.calendar.markets import MONDAY
from fxsim.feeds.prices import notes
from fxsim.feeds.prices.index import UNNAMED
from fxsim.feeds.prices.series_times import with_bars_times
from fxsim.feeds.prices.source import PriceSource, open_prices
from fxsim.feeds.prices.stacking import with_frames_stacked
from fxsim.feeds.prices.weight_labels import Stamp, name_own_bars, weights_known_at
from fxsim.feeds.series.series import Series, read_series
from fxsim.feeds.series.weights import read_weights
from fxsim.identity.plugin_hashes import by_label

# What one column of weights is called when it is not named for its instrument. A Series keeps its prices' name.
NAMELESS = {"0", "adj close", "close", "position", "signal", "target", "value", "weight", "weights"}


def _refuse_doubt(source: PriceSource) -> None:
    """A wrong guess at the span of its bars would show other data early or late."""
    if source.timing.doubt:
        raise ConfigError(f"{source.label} {source.timing.doubt}")


def _is_pandas_mondays(source: PriceSource) -> bool:
    """Such tables move together, whichever end of the week their dates mark."""
    return bool(source.timing.doubt) and source.clock.bar == WEEK and source.clock.weekday == MONDAY


class Inputs:
    """`sources` stands in for the config's own, as a live feed does."""

    def __init__(self, config: Config, sources: list[PriceSource] | None = None) -> None:
        tables = [config.source(k) for k in range(len(config.data))]
        alone = len(tables) == 1
        if not sources:
            tables = with_frames_stacked(tables)
        self.specs = list({id(spec): spec for spec in tables}.values())
        self.sources = sources or [open_prices(spec, alone=alone) for spec in self.specs]
        opened = dict(zip(map(id, self.specs), self.sources, strict=True))
        self.sources_by_table = [opened[id(spec)] for spec in tables]  # stacked frames share theirs
        if config.series or (not alone and not all(map(_is_pandas_mondays, self.sources))):
            for source in self.sources:
                _refuse_doubt(source)
        self.source_of: dict[str, int] = {}
        for k, source in enumerate(self.sources):
            for symbol in source.symbols:
                if self.source_of.setdefault(symbol, k) != k:
                    raise ConfigError(
                        f"{symbol} is in both {self.sources[self.source_of[symbol]].label} and {source.label}. "
                        "Name each with `symbol`, or choose with `symbols`."
                    )
        self.symbols = sorted(self.source_of)  # so that the order of files and columns never matters
        self.index = {symbol: i for i, symbol in enumerate(self.symbols)}
        self.book_index = [
            np.array([self.index[each] for each in source.symbols], np.uint32) for source in self.sources
        ]
        self.fields = frozenset[str]().union(*(source.fields for source in self.sources))
        for name, count in Counter(spec.name for spec in config.series).items():
            if count > 1:
                raise ConfigError(f"Two [[series]] are named '{name}'.")
        self.series_specs = {spec.name: spec for spec in config.series_sources()}
        self.series = {name: read_series(spec) for name, spec in self.series_specs.items()}
        self._other_columns: dict[tuple[str, str], Series] = {}
        self._on_bars: dict[str, tuple[Series, Series]] = {}
        self.slots: dict[str, SeriesSlots] = {}
        for name, series in self.series.items():
            self.slots[name] = SeriesSlots(sum(each.size for each in self.slots.values()), tuple(series.keys))
        self._tables: dict[object, tuple[Any, Any, Table]] = {}

    @cached_property
    def last_times(self) -> dict[str, int]:
        return {symbol: time for source in self.sources for symbol, time in source.last_times().items()}

    @property
    def _read(self) -> list[PriceSource | Series]:
        return [*self.sources, *self.series.values()]

    def find_series(self, name: str, key: str) -> Series:
        if name not in self.series:
            raise ConfigError(
                f"{key}: there is no [[series]] named '{name}'. {suggestion(name, self.series)}"
            )
        return self.series[name]

    def on_bars(self, series: Series) -> Series:
        """The series, known at the bars' closes if it has their stamps."""
        kept = self._on_bars.get(series.name)
        if kept is None or kept[0] is not series:
            kept = self._on_bars[series.name] = series, with_bars_times(series, self.sources)
        return kept[1]

    def column_of(self, name: str, column: str) -> Series:
        """The series with its values taken from that column."""
        if (name, column) not in self._other_columns:
            spec = self.series_specs[name].model_copy(update={"column": column})
            self._other_columns[name, column] = read_series(spec)
        return self._other_columns[name, column]

    def interest_rates(self, name: str, key: str, are_fees: bool = False) -> SeriesSlots:
        """A wrong guess at the unit would be off a hundredfold, so there is no default."""
        series = self.find_series(name, key)
        if series.returns:
            raise ConfigError(
                f"{key}: '{name}' is in Ken French's format, whose RF is the return of one month or day, not a "
                "rate a year. Use a yearly rate, such as FRED's DTB3, or a table of only the dates and RF times "
                "12 (252 if daily)."
            )
        if series.unit is None:
            raise ConfigError(
                f'{key}: give the series \'{name}\' its `unit`, "percent" or "fraction" a year.'
            )
        may_be_high = are_fees and series.unit == "percent"  # as for a stock that is hard to borrow
        if np.median(np.abs(series.value)) > 0.5 and not may_be_high:
            raise ConfigError(
                f"{key}: most rates in '{name}' are over 50% a year. Is its `unit` \"percent\"?"
            )
        return self.slots[name]

    def table(self, given: Any, stamp: Stamp | None = None, same_close: bool = False) -> Table:
        """A row is known at the latest close among its instruments' bars of that stamp."""
        if isinstance(given, Table):
            return given
        key = given if isinstance(given, Path) else id(given), stamp, same_close
        if key not in self._tables:
            weights = read_weights(given)
            symbols = self._owners(weights.symbols)
            sources = self._sources_of(symbols)
            for source in sources:
                if source.timing.doubt and not name_own_bars(weights, source):
                    _refuse_doubt(source)
            times = weights_known_at(weights, sources, stamp, same_close)
            self._tables[key] = given, weights, Table(times, symbols, weights.values)
        return self._tables[key][2]

    def read_as(self, tables: Iterable[Table]) -> list[tuple[Any, Table]]:
        """Those of the tables that were read here, each after the weights that it was made from."""
        used = set(map(id, tables))
        return [(weights, table) for _, weights, table in self._tables.values() if id(table) in used]

    def _sources_of(self, symbols: Iterable[str]) -> list[PriceSource]:
        return [self.sources[k] for k in sorted({self.source_of[symbol] for symbol in symbols})]

    def _owners(self, columns: list[str]) -> list[str]:
        """A lone column is a lone instrument's, unless the two are named as if for different ones."""
        tradable = [symbol for symbol in self.symbols if self.specs[self.source_of[symbol]].tradable]
        if len(columns) == len(tradable) == 1 and (tradable == [UNNAMED] or columns[0].lower() in NAMELESS):
            return tradable
        for name in (name for name in columns if name not in self.index):
            raise ConfigError(
                f"A table of weights has the column '{name}', which is not a symbol in the data. "
                f"Name each column after its instrument. {suggestion(name, self.symbols)}"
            )
        return columns

    def files(self) -> list[Path]:
        """The files of the data, of the series and of the tables that have been read so far."""
        read = [*self._read, *(weights for _, weights, _ in self._tables.values())]
        return [file for each in read for file in each.origin.files]

    def fingerprints(self, tables: Iterable[Table]) -> dict[str, str]:
        """A hash of the contents of each file or frame: the data's, the series' and those of these `tables`."""
        read = [*self._read, *(weights for weights, _ in self.read_as(tables))]
        return by_label(item for each in read for item in each.origin.fingerprints())

    def notes(self, series: Mapping[str, Series], columns: Collection[str]) -> list[str]:
        """What was assumed, and then what was found. A run has these `series`, and reads these further `columns`."""
        sources = sorted(self.sources, key=lambda source: source.label)  # whatever the order of [[data]]
        of_series = ((name, note) for name, each in series.items() for note in each.remarks)
        return [*notes.assumed(sources), *notes.one_line_each(of_series), *notes.found(sources, columns)]
