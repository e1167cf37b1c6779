"""From a config to a blueprint and the batches that feed it."""

import datetime
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.config.config import Config, PluginSpec
from fxsim.config.keys import default_name
from fxsim.config.plugin_loader import BASES, BUILT_IN, PluginLoader, split_file_use
from fxsim.config.signal_loader import SignalLoader
from fxsim.engine.base.durations import DAY, LONG_AGO, MONTH, NEVER, WEEK, YEAR, format_instant, to_instant
from fxsim.engine.base.errors import ConfigError, FxsimError, suggestion
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.engine.plugins.base import snake_case, tables_of
from fxsim.engine.plugins.failures import raised
from fxsim.engine.plugins.scope import Table
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.assembly import choose_instruments, sleeve_names
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.feeds.base.rows import between
from fxsim.feeds.base.symbols import is_fx
from fxsim.feeds.batches.market_events import MarketEvents
from fxsim.feeds.batches.merge import Merger, merge
from fxsim.feeds.calendar.book_day import BookDay
from fxsim.feeds.prices.source import PriceSource, Watch
from fxsim.feeds.prices.suspicions import Finders, refuse_suspicions
from fxsim.feeds.series.series import Series
from fxsim.planning.columns import column_slots, columns_asked_for, slots_by_source
from fxsim.planning.inputs import Inputs
from fxsim.planning.instruments import describe, settings_by_symbol, settle_currencies
from fxsim.planning.payments import KINDS, payment_events, series_events
from fxsim.planning.remaking import with_changes
from fxsim.planning.universe import check_universe

BATCH_ROWS = 1 << 16

# By a series' use: how long it may be silent before the summary says so, and what follows.
AFTER_A_SERIES = {
    "funding": (2 * DAY, "no funding is paid"),
    "swap_rates": (100 * DAY, "its last rates stay in force"),
    "cash_rate": (100 * DAY, "its last rates stay in force"),
    "borrow_fee": (100 * DAY, "its last fees stay in force"),
    "plugin": (100 * DAY, "plugins get no new values from it"),
}
_EPOCH = datetime.date(1970, 1, 1)


def plugin_tables(blueprint: Blueprint) -> dict[str, Table]:
    """Every plugin's tables, by keys such as `sleeves.0.table`."""
    return {
        f"{kind}.{number}.{name}": table
        for kind in BASES
        for number, plugin in enumerate(getattr(blueprint, kind))
        for name, table in tables_of(plugin).items()
    }


class Plan:
    """Runs of configs with the same `[[data]]` and `[[series]]` may share `inputs` and a `catalog`."""

    def __init__(
        self, config: Config, inputs: Inputs | None = None, catalog: PluginLoader | None = None
    ) -> None:
        self.config, self.catalog = config, catalog or PluginLoader()
        plugins: dict[str, Any] = {
            kind: [self._plugin(kind, spec) for spec in getattr(config, kind)] for kind in BASES
        }
        self.inputs = inputs = inputs or Inputs(config)
        # The files and frames that plugins take as tables.
        self.table_sources = [
            config.locate(table)
            for plugin in chain(*plugins.values())
            for table in tables_of(plugin).values()
        ]
        plugins = {
            kind: [self._with_paths(self._with_tables(plugin)) for plugin in each]
            for kind, each in plugins.items()
        }
        self.settings = settings_by_symbol(config, inputs.symbols)
        draft = Blueprint(instruments=describe(config, inputs, self.settings), series=inputs.slots, **plugins)
        self._chosen = {
            name: choose_instruments(draft, sleeve, f"Sleeve '{name}'")
            for name, sleeve in zip(sleeve_names(draft.sleeves), draft.sleeves, strict=True)
        }
        self.traded = sorted(set[int]().union(*self._chosen.values()))
        if not self.traded:
            raise ConfigError("No [[data]] is tradable.")
        instruments, currency, self._notes = settle_currencies(
            list(draft.instruments), self.traded, config.account.currency
        )
        self.traded_sources = {i: inputs.sources[inputs.source_of[inputs.symbols[i]]] for i in self.traded}
        self._distinct_sources = set(self.traded_sources.values())
        evenings = any(source.bar < DAY and source.hours.has_evenings for source in self._distinct_sources)
        self.book_day = BookDay((source.market for source in self._distinct_sources), evenings)
        payments, notes = payment_events(inputs, self.settings)
        rolls = any(each.swap for each in instruments)
        self.series = {
            name: each if name in self.series_uses else inputs.on_bars(each)
            for name, each in inputs.series.items()
        }
        self.market_events = MarketEvents(
            self.book_day, [*series_events(inputs, self.series), *payments], rolls
        )
        self._notes += notes
        self._columns_read = columns_asked_for(inputs, replace(draft, instruments=instruments))
        self.columns = column_slots(inputs) if self._columns_read else {}
        check_universe(inputs, draft)
        self._weights_begin = min(
            min(
                (int(table.times[0]) for table in tables_of(sleeve).values() if len(table.times)),
                default=LONG_AGO,
            )
            for sleeve in draft.sleeves
        )
        self._delistings = [each for each in payments if codes.DELISTING in each["kind"]]
        self.blueprint = replace(
            draft,
            instruments=instruments,
            series=inputs.slots | self.columns,
            currency=currency,
            has_payments=rolls or bool(payments),
            has_splits=any(codes.SPLIT in each["kind"] for each in payments),
            **self._run_settings(currency),
        )

    def _plugin(self, kind: str, spec: PluginSpec) -> Any:
        signals = SignalLoader(self.catalog, self.config.folder)
        if not isinstance(spec.use, str):
            if not isinstance(spec.use, BASES[kind]):
                name = type(spec.use).__name__
                twin = BUILT_IN[kind].get(snake_case(name.removesuffix("Sleeve")))
                hint = f" Use fxsim.{twin} there." if twin else ""
                raise ConfigError(
                    f"{name} is not a fxsim.{BASES[kind].__name__}, so it cannot be in {kind}.{hint}"
                )
            return with_changes(spec.use, signals.values_for(spec.use, spec.values))
        found = self.catalog.find(kind, spec.use, self.config.folder)
        try:
            plugin = found(**signals.values_for(found, spec.values))
        except FxsimError:
            raise
        except Exception as error:
            raise raised(found.__name__, "as it was made", error) from error
        if plugin.name is None and not split_file_use(spec.use):
            plugin._label = default_name(spec.use)
        return plugin

    def _with_tables(self, plugin: Any) -> Any:
        given = tables_of(plugin).items()
        return plugin._with({name: self._table(plugin, self.config.locate(each)) for name, each in given})

    def _table(self, plugin: Any, given: Any) -> Table:
        """A file or frame as this plugin's table. Its `stamp`, if it has one, says what the stamps mark."""
        stamp = getattr(plugin, "stamp", None)
        return self.inputs.table(
            given, stamp if stamp in ("open", "close") else None, self.config.run.fill == "same_close"
        )

    @cached_property
    def series_uses(self) -> dict[Any, str]:
        """The key that names each series which the engine itself pays or charges by."""
        keys = (*KINDS, "swap_rates", "borrow_fee")
        named = {getattr(spec, key): key for spec in self.settings.values() for key in keys}
        return named | {self.config.account.cash_rate: "cash_rate"}

    @property
    def series_for_plugins(self) -> dict[str, Series]:
        """Those that the engine itself has no use for."""
        return {name: each for name, each in self.series.items() if name not in self.series_uses}

    def _with_paths(self, plugin: Any) -> Any:
        located = {name: self.config.locate(getattr(plugin, name)) for name in plugin._paths}
        for path in located.values():
            if isinstance(path, Path) and path.is_file() and path not in self.catalog.files:
                self.catalog.files.append(path)
        return plugin._with(located)

    def _run_settings(self, currency: str) -> dict[str, Any]:
        account, run, limits = self.config.account, self.config.run, self.config.limits
        if run.volume_share and "volume" not in self.inputs.fields:
            raise ConfigError("run.volume_share needs volumes, and the data has none.")
        start = LONG_AGO if run.start is None else self.first_instant(run.start)
        if run.end is not None and self.last_instant(run.end) < start:
            raise ConfigError(f"The run's end, {run.end}, is before its start, {run.start}.")
        cash_slot = -1
        if isinstance(account.cash_rate, str):
            rates = self.inputs.interest_rates(account.cash_rate, "account.cash_rate")
            if (cash_slot := rates.slot(currency)) < 0:
                raise ConfigError(
                    f"account.cash_rate: '{account.cash_rate}' has several rates, and none is the account's currency."
                )
        symbols = list(self.inputs.symbols)
        if run.benchmark is not None and run.benchmark not in symbols:
            raise ConfigError(
                f"run.benchmark: the data has no '{run.benchmark}'. {suggestion(run.benchmark, symbols)} Add its "
                "prices as [[data]], with `tradable = false` if no sleeve should trade it."
            )
        return {
            "benchmark": -1 if run.benchmark is None else symbols.index(run.benchmark),
            "cash": account.cash,
            "cash_rate": 0.0 if isinstance(account.cash_rate, str) else account.cash_rate,
            "cash_slot": cash_slot,
            "debit_spread": account.debit_spread,
            "close_out": account.close_out,
            "seven_day": self.book_day.seven_day,
            "calendar": self.traded,
            "source_count": len(self._distinct_sources),
            "same_close": run.fill == "same_close",
            "sizes_at_decision": run.sizing == "decision",
            "delay": run.delay,
            "nearest_first": run.intrabar == "nearest",
            "dead_after": run.dead_after,
            "start": start,
            "periods_per_year": run.periods_per_year or self._periods_per_year(),
            "counts_periods": run.periods_per_year is None,
            "volume_share": run.volume_share or math.inf,
            "max_drawdown": limits.max_drawdown or math.inf,
            "max_exposure": limits.max_exposure or math.inf,
        }

    def _periods_per_year(self) -> float:
        bar = max(min(source.bar for source in self._distinct_sources), DAY)
        if bar >= 4 * WEEK and bar % WEEK:
            return round(YEAR / bar) or YEAR / bar
        days = 365 if self.book_day.seven_day else 252
        periods = 52 * WEEK / bar if bar % WEEK == 0 and bar != MONTH else days * DAY / bar
        return int(periods) if periods.is_integer() else periods

    def first_instant(self, moment: datetime.date) -> int:
        if isinstance(moment, datetime.datetime):
            return to_instant(moment)
        return self.book_day.first_instant((moment - _EPOCH).days)

    def last_instant(self, moment: datetime.date) -> int:
        if isinstance(moment, datetime.datetime):
            return to_instant(moment)
        return self.book_day.last_instant((moment - _EPOCH).days)

    def end(self) -> tuple[int, str | None]:
        """The run's last instant, and the sleeve whose data sets it, if one does."""
        count = len(self.inputs.symbols)
        if self.config.run.end is not None:  # data that nobody trades does not prolong the run
            latest = self._data_end(self.traded) if len(self.traded) < count else NEVER
            return min(self.last_instant(self.config.run.end), latest), None
        if all(len(chosen) == count for chosen in self._chosen.values()):
            return NEVER, None
        sleeves = dict(zip(self._chosen, self.blueprint.sleeves, strict=True))
        funded = [name for name, sleeve in sleeves.items() if sleeve.allocation != 0] or sleeves
        ends = {name: self._data_end(self._chosen[name]) for name in funded}
        name = min(ends, key=ends.__getitem__)
        return ends[name], name if ends[name] < max(self.inputs.last_times.values()) else None

    def _data_end(self, chosen: Collection[int]) -> int:
        last, instruments = self.inputs.last_times, self.blueprint.instruments
        end = max(last.get(instruments[i].symbol, LONG_AGO + WEEK) for i in chosen)
        if min(instruments[i].bar for i in chosen) >= DAY:  # other markets may close later that day
            return self.book_day.last_instant(self.book_day.day_of(end))
        return end

    def fingerprints(self, *others: Blueprint) -> dict[str, str]:
        """Of all that was read for this run, and for `others` on the same inputs."""
        tables = [table for each in (self.blueprint, *others) for table in plugin_tables(each).values()]
        return self.inputs.fingerprints(tables)

    def merger(self, market_events: MarketEvents | None = None) -> Merger:
        slots = slots_by_source(self.inputs, self.columns) if self.columns else ()
        return Merger(self.inputs.book_index, self.inputs.fields, market_events or self.market_events, slots)

    def finders(self, source: PriceSource) -> Finders:
        """What looks for longer bars in a source, and for undeclared splits and filled weekends in what is traded."""
        is_traded = np.bincount(self.traded, minlength=len(self.inputs.symbols)) > 0
        traded = is_traded[self.inputs.book_index[self.inputs.sources.index(source)]]
        return source.finders(traded, np.array([not self.settings[each].splits for each in source.symbols]))

    def _watch(self, source: PriceSource, end: int) -> Watch:
        finders = self.finders(source)
        return lambda bars: refuse_suspicions(source.label, finders, between(bars, None, end))

    def batches(self, rows: int = BATCH_ROWS, since: int | None = None) -> Iterator[Batch]:
        """`since` leaves out earlier bars, for a simulation that has been through them."""
        end, sources = self.end()[0], self.inputs.sources
        rows = max(rows // len(sources), min(rows, 4096))
        # A bar that closes after the end may still open before it.
        readers = [
            each.batches(
                rows, since, None if end == NEVER else end + 2 * max(each.bar, DAY), self._watch(each, end)
            )
            for each in sources
        ]
        return merge(self.merger(), readers, rows, end)

    @property
    def rows(self) -> int | None:
        """About how many bars the data has, unless some are resampled."""
        sizes = [source.rows for source in self.inputs.sources]
        return None if None in sizes else sum(size or 0 for size in sizes)

    def simulation(self, plain: bool = False) -> Simulation:
        return Simulation(self.blueprint, plain=plain, history=self.batches)

    def summary(self, simulation: Simulation) -> dict[str, Any]:
        """The engine's summary, with what was assumed about the data."""
        summary = simulation.summary()
        notes = [*summary["assumptions"], *self._notes, *self._unmodelled(simulation)]
        notes += [
            *self._late_weights(simulation),
            *self._short_series(min(simulation.first_step, simulation.last_step), simulation.last_step),
            *self._late_delistings(summary["positions"], simulation.last_step),
        ]
        if (sleeve := self.end()[1]) and not simulation.ruined:
            notes.append(
                f"The run ends at {format_instant(simulation.last_step)}, "
                f"where sleeve '{sleeve}' has no data left."
            )
        notes += self.inputs.notes(self.series, self._columns_read)
        return summary | {"assumptions": list(dict.fromkeys(notes))}

    def _unmodelled(self, simulation: Simulation) -> Iterator[str]:
        traded = [self.blueprint.instruments[i] for i in self.traded]
        if pairs := [
            each.symbol for each in traded if each.base and each.swap is None and is_fx(each.symbol)
        ]:
            yield f"{listed(pairs)}: no swap is paid or earned."
        if (
            not simulation.blueprint.same_close
            and not any(each.has_opens for each in traded)
            and traded[0].bar
        ):
            yield "The data has no opens, so orders fill at the next close."
        if symbols := self._ordered_without_ranges(simulation):
            yield (
                f"{listed(symbols)}: there are no highs and lows, so orders miss every level that a bar came back "
                "from. That flatters stops and wrongs limits."
            )

    def _ordered_without_ranges(self, simulation: Simulation) -> list[str]:
        inputs = self.inputs
        ordered = [inputs.symbols[i] for i in simulation.ordered_instruments()]
        fields = {symbol: inputs.sources[inputs.source_of[symbol]].fields for symbol in ordered}
        return sorted(symbol for symbol, each in fields.items() if "open" in each and "high" not in each)

    def _late_weights(self, simulation: Simulation) -> Iterator[str]:
        """Idle days lower the Sharpe ratio by the root of their share."""
        end = simulation.last_step
        first = min(simulation.first_step, end)
        if self._weights_begin - first > max(2 * MONTH, (end - first) // 10):
            yield (
                f"The weights begin at {format_instant(self._weights_begin)}, long after the prices, and the days "
                "before count in the Sharpe ratio and yearly figures. Set `start` to leave them out."
            )

    def _late_delistings(self, held: Collection[str], end: int) -> Iterator[str]:
        """Vendors date a delisting some days after the last trade, which may be the run's last bar."""
        for rows in self._delistings:
            soon = (rows["time"] > end) & (rows["time"] - end < MONTH)
            for time, i, payout in zip(
                *(rows[name][soon].tolist() for name in ("time", "slot", "value")), strict=True
            ):
                if (symbol := self.inputs.symbols[i]) in held:
                    yield (
                        f"{symbol} is delisted at {format_instant(time)}, just after the run's end, and pays "
                        f"{payout:g}. The results value it at its last price."
                    )

    def _short_series(self, first: int, end: int) -> Iterator[str]:
        """Splits, dividends and delistings are left out: they may well have stopped long ago."""
        for name, series in sorted(self.inputs.series.items()):
            patience, after = AFTER_A_SERIES.get(self.series_uses.get(name, "plugin"), (NEVER, ""))
            if self.series_uses.get(name) == "funding" and int(series.time[0]) - first > patience:
                yield f"The series '{name}' begins at {format_instant(int(series.time[0]))}, before which {after}."
            if end - int(series.time[-1]) > patience:
                yield f"The series '{name}' ends at {format_instant(int(series.time[-1]))}, after which {after}."
