"""Turning series into market events: their own rows, and the funding and corporate actions that they list."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from fxsim.config.config import InstrumentSpec
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, MINUTE, format_instant
from fxsim.engine.base.errors import ConfigError, DataError, suggestion
from fxsim.engine.base.words import listed
from fxsim.engine.io.batch import Columns
from fxsim.engine.loop import codes
from fxsim.feeds.batches.market_events import event_rows
from fxsim.feeds.calendar.markets import Market
from fxsim.feeds.calendar.zones import to_utc, to_wall
from fxsim.feeds.cells.column_names import DIVIDENDS, SPLITS, VALUES, key_of, role_of
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.series.series import Series
from fxsim.planning.inputs import Inputs

KINDS = {
    "funding": codes.FUNDING,
    "splits": codes.SPLIT,
    "dividends": codes.DIVIDEND,
    "delisting": codes.DELISTING,
}
HEADINGS = {"splits": SPLITS, "dividends": DIVIDENDS}
HIGHEST_FUNDING = 0.1  # of notional, at one event


def series_events(inputs: Inputs, timed: Mapping[str, Series]) -> list[Columns]:
    return [
        event_rows(
            codes.SERIES, series.time, inputs.slots[name].first + series.key.astype(np.int64), series.value
        )
        for name, series in timed.items()
    ]


def payment_events(inputs: Inputs, settings: dict[str, InstrumentSpec]) -> tuple[list[Columns], list[str]]:
    """The market events, and what was assumed."""
    users: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for symbol, spec in settings.items():
        for key in KINDS:
            if name := getattr(spec, key):
                users[key, name].append(symbol)
    market_events, notes = [], []
    for (key, name), symbols in users.items():
        series = inputs.find_series(name, f"instruments.{symbols[0]}.{key}")
        if key in HEADINGS and inputs.series_specs[name].column is None:
            series = _column_for(inputs, series, key)
        _check_match(series, key, symbols)
        if series.has_added_copies:
            raise DataError(
                f"The {key} series '{name}' has equal rows, as where downloads overlap, and repeats = 'sum' would pay "
                "each. Remove the copies. If they really are separate payments, add them up in one row."
            )
        if key in HEADINGS:
            if adjusted := {each for each in symbols if _is_adjusted(inputs, each, key)}:
                notes.append(
                    f"{listed(sorted(adjusted))}: prices are adjusted, so {key} are not applied again."
                )
            symbols = [symbol for symbol in symbols if symbol not in adjusted]
        market_events += _market_events(inputs, series, key, symbols)
    return market_events, notes


def _column_for(inputs: Inputs, series: Series, key: str) -> Series:
    """A vendor's history has its dividends and splits beside its prices."""
    layout = series.reader.layout
    numeric = (layout.names[at] for at in layout.numeric(series.reader.table))
    named = next((name for name in numeric if key_of(name) in HEADINGS[key]), series.column)
    others = {heading for other in HEADINGS.keys() - {key} for heading in HEADINGS[other]}
    if named not in inputs.index and (role_of(named) in VALUES or key_of(named) in others):
        raise ConfigError(
            f"The {key} series '{series.name}' would take its values from '{named}', which does not look like "
            f"{key}. Name the right one with `column`."
        )
    return series if named == series.column else inputs.column_of(series.name, named)


def _is_adjusted(inputs: Inputs, symbol: str, key: str) -> bool:
    source = inputs.sources[inputs.source_of[symbol]]
    adjusted, raw = source.adjusted_and_raw
    if symbol in adjusted and symbol in raw:
        raise ConfigError(
            f"{source.label} has adjusted prices for {symbol} in some files and raw ones in others, so its "
            f"{key} would be missed or applied twice. Set adjusted = false to use `Close` throughout."
        )
    return symbol in adjusted


def _check_match(series: Series, key: str, symbols: list[str]) -> None:
    if not series.keys and len(symbols) > 1:
        raise ConfigError(
            f"The {key} series '{series.name}' has no symbols, so it cannot serve {listed(symbols)}."
        )
    if series.keys and set(series.keys).isdisjoint(symbols):
        hint = suggestion(symbols[0], series.keys)
        raise ConfigError(f"The {key} series '{series.name}' has no rows for {listed(symbols)}. {hint}")


def _market_events(inputs: Inputs, series: Series, key: str, symbols: list[str]) -> list[Columns]:
    wanted = set(symbols)
    owners = series.keys or symbols or [""]
    instrument = np.array([inputs.index[each] if each in wanted else -1 for each in owners])[series.key]
    source = np.array([inputs.source_of[each] if each in wanted else -1 for each in owners])[series.key]
    does_something = series.value != 0 if key != "delisting" else True  # vendors write 0 on ordinary days
    market_events = []
    for k in np.unique(source[source >= 0]).tolist():
        rows = np.flatnonzero((source == k) & does_something)
        time = series.time[rows]
        if key == "funding":
            time = _funding_times(inputs.sources[k].market, series, rows)
        elif series.day is not None and series.spec.feed and inputs.sources[k].bar >= DAY:
            # A feed gives these with the day's bar, for which a session's steps wait only from its open.
            time = inputs.sources[k].market.opens(series.day[rows])
        elif series.day is not None:
            time = _action_times(inputs.sources[k].market, series.day[rows], key)
        elif key in HEADINGS:
            time = _timed_actions(inputs.sources[k].market, time, key)
        if key == "splits" and len(rows):
            _check_bars(inputs.sources[k])
        _check_values(series.name, key, time, series.value[rows])
        market_events.append(event_rows(KINDS[key], time, instrument[rows], series.value[rows]))
    return market_events


def _funding_times(market: Market, series: Series, rows: I64) -> I64:
    """A date's funding is paid as that day ends in its market. Any later, the next day's position would collect it."""
    time = series.time[rows]
    if series.day is not None and not (series.spec.timezone or series.lag):
        is_daily = time < (series.day[rows] + 2) * DAY
        time = np.where(is_daily, market.closes(series.day[rows]), time)
    return time // MINUTE * MINUTE  # exchanges stamp it some milliseconds after its hour


def _action_times(market: Market, days: I64, key: str) -> I64:
    """A split or dividend applies before its ex-date's first price, and a delisting after its last."""
    if key == "delisting":
        return market.closes(days)
    return np.minimum(market.opens(days), to_utc(days * DAY, market.zone))


def _timed_actions(market: Market, times: I64, key: str) -> I64:
    """Where the market shuts, a stamp gives only the ex-date: a bar that opens before 09:30 is already ex-dividend."""
    if market.round_the_clock:
        return times
    days = np.where(times % DAY, to_wall(times, market.zone), times) // DAY  # UTC's midnight is a date
    return _action_times(market, days, key)


def _check_bars(source: PriceSource) -> None:
    """Such a bar's high may be from before the split, and its low from after."""
    if source.bar > DAY and "high" in source.fields:
        raise ConfigError(
            f"{source.label} has bars longer than a day, whose ranges a split would fall within. "
            "Use daily bars with `splits`, or adjusted prices."
        )


def _check_values(name: str, key: str, time: I64, values: F64) -> None:
    wrong = np.abs(values) > HIGHEST_FUNDING if key == "funding" else values < 0
    if wrong.any():
        row = int(wrong.argmax())
        hint = (
            " Funding is a fraction an event; set the series' `unit` or `column`."
            if key == "funding"
            else " None may be negative."
        )
        raise DataError(
            f"The {key} series '{name}' has {values[row]:g} at {format_instant(time[row])}.{hint}"
        )
