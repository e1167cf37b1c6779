"""Settles a price source's market, zone and bar length, and says what had to be assumed."""

from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np
from pydantic import ValidationError

from fxsim.engine.base.durations import DAY, WEEK
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.base.words import count_of
from fxsim.feeds.base.symbols import is_fx
from fxsim.feeds.calendar.bar_clock import (
    BarClock,
    commonest,
    dated_bar,
    find_clock,
    format_bar,
    infer_market,
    parse_bar,
)
from fxsim.feeds.calendar.markets import FRIDAY, MARKETS, MONDAY, Market
from fxsim.feeds.calendar.zones import dates_of, distinct_zones
from fxsim.feeds.cells.column_names import key_of
from fxsim.feeds.config.specs import DataSpec, MarketSpec, build_market
from fxsim.feeds.prices.index import SourceIndex
from fxsim.feeds.prices.suspicions import refuse_swapped_dates
from fxsim.feeds.prices.trading_days import has_weekend_stubs, own_days
from fxsim.feeds.readers.row_reader import NO_ZONE

_UTC_DAYS = MarketSpec(zone="UTC", open="00:00", close="24:00")


@dataclass(frozen=True)
class Timing:
    clock: BarClock
    dated: bool  # the stamps are dates
    zones: tuple[str, ...]  # the zones or offsets that the stamps are written in, if anything shows them
    zone_assumed: bool
    stated_market: str | MarketSpec | None
    stated_stamp: str | None
    stated_bar: bool
    adjusted: bool | None  # if the settings say
    notes: list[str]
    weekdays_only: bool = False  # bars dated Saturday or Sunday are not traded
    doubt: str | None = None  # why the bars cannot be lined up with other data, and the remedy


def find_timing(catalog: SourceIndex, spec: DataSpec, alone: bool) -> Timing:
    reader, store, label = catalog.readers[0][0], catalog.store, catalog.origin.label
    vendor, spec = catalog.layout.format, _with_stored_settings(catalog, spec)
    bar = _stated_bar(catalog, spec)
    if bar == 0 and spec.bar and spec.stamp != "close" and {"open", "high", "low"} <= catalog.columns:
        raise ConfigError(
            f"{label} has opens, highs and lows, and with bar = 'tick' each close would be known at its stamp. If "
            "it is, set stamp = 'close'. Bars of so many ticks, or so much volume, must be stamped at their end."
        )
    dated = store.midnights and not (bar and bar < DAY)
    if dated:
        refuse_swapped_dates(store.calendar, label)
    notes = [vendor.note] if vendor.note else []
    named = spec.market or vendor.market
    if dated and vendor.utc_days and reader.zone in (None, "UTC") and not isinstance(named, MarketSpec):
        named = _UTC_DAYS
        notes.append("its daily bars cover the UTC day, outside regular hours too, and are known at its end.")
    if named:
        market = build_market(named)
    elif alone:
        # Months begin on every day of the week, so their stamps do not show when the market is open.
        are_months = len(store.head) > 1 and bool(np.diff(store.head).min() > 3 * WEEK)
        market = MARKETS.get(_stored_fact(catalog, "market")) or infer_market(
            catalog.symbols, store.calendar, dated or are_months
        )
        notes.append(
            f"the market is taken to be {market.name}, from the symbols and calendar (set `market`)."
        )
    else:
        raise ConfigError(
            f"{label} needs a `market` ({', '.join(MARKETS)}, an exchange such as XLON, or a table of zone, open "
            "and close), because the book has several sources and their times must line up."
        )
    inferred, doubt = not named, None
    named_close = key_of(catalog.layout.names[catalog.layout.time]) == "closetime"
    marked = spec.stamp or ("close" if named_close else vendor.stamp)
    if dated and marked == "close" and _are_snapshots(catalog, market, bar):
        dated = False
    if dated and not isinstance(named, MarketSpec):
        zones = distinct_zones(zone for reader, _ in catalog.readers for zone in reader.written_zones)
        own, doubt = own_days(zones, spec.timezone, market, notes)
        named, market = (own, own.build()) if own else (named, market)
    if zone_assumed := not dated and any(reader.zone_assumed for reader, _ in catalog.readers):
        if not alone:
            raise ConfigError(
                f"{label} needs a `timezone`, such as 'UTC' or 'America/New_York': its stamps give none, and "
                "the book has several sources whose times must line up."
            )
        notes.append(NO_ZONE)
    stamp = spec.stamp if dated else marked
    stamp = "close" if reader.period_ends else stamp
    clock = find_clock(store.head, market, dated=dated, bar=bar, stamp=stamp, label=label)
    if not stamp and clock.bar == vendor.closed_bar:
        clock = replace(clock, stamp="close", regular_hours=False)
    clock = _with_known_hours(clock, catalog, spec)
    if inferred and (clock.dating or (parse_bar(spec.resample) or 0) >= DAY):
        _refuse_mixed_markets(catalog.symbols, label)
    if not spec.bar:
        _refuse_mixed_lengths(catalog, clock.bar)
    if clock.dating and clock.bar > DAY and not stamp:
        side = "start, so each is known only at its end" if clock.stamp == "open" else "end"
        notes.append(
            f"bars of {format_bar(clock.bar)} are taken to be dated at their period's {side} (set `stamp`)."
        )
    elif (
        clock.dating
        and clock.dating(store.head[:1])[0] > (dates_of(store.head) if dated else store.head // DAY)[0]
    ):
        notes.append("daily bars are stamped on the evening before their trading day.")
    if footer := sum(reader.footer for reader, _ in catalog.readers):
        notes.append(f"{count_of(footer, 'line')} after the data, with no date: left out.")
    weekly = clock.dating is not None and clock.bar % WEEK == 0
    by_pandas = catalog.layout.time in reader.table.pandas_weeks
    if weekly and not stamp and clock.weekday != FRIDAY and (clock.weekday != MONDAY or by_pandas):
        doubt = (
            "has weekly bars whose dates could mark either end of the week. Set stamp = 'close' if they are the "
            "last day, as from pandas' resample, or 'open' if they are the first."
        )
    weekdays_only = has_weekend_stubs(clock, store.head)
    zones = distinct_zones(zone for reader, _ in catalog.readers for zone in reader.zones)
    return Timing(
        clock,
        dated,
        zones,
        zone_assumed,
        named,
        stamp,
        bool(spec.bar),
        spec.adjusted,
        notes,
        weekdays_only,
        doubt,
    )


def _are_snapshots(catalog: SourceIndex, market: Market, bar: int | None) -> bool:
    """Whether daily closes that are stamped at midnight mean that instant, as they do if it has a zone."""
    reader = catalog.readers[0][0]
    is_daily = (bar or dated_bar(dates_of(catalog.store.head))) == DAY
    return market.always_open and is_daily and not (reader.zone_assumed or reader.period_ends)


def stored_hours(catalog: SourceIndex, spec: DataSpec, market: Market) -> dict[str, Any]:
    """The hours that a converted file's original kept, unless it is now read against another clock."""
    hours = _stored_fact(catalog, "hours") or {}
    return hours if hours.get("market") == market.name and not spec.timezone else {}


def _stored_fact(catalog: SourceIndex, name: str) -> Any:
    """What the source's files all say, if they were converted and agree."""
    first, *others = (reader.table.facts.get(name) for reader, _ in catalog.readers)
    return first if all(other == first for other in others) else None


def _with_known_hours(clock: BarClock, catalog: SourceIndex, spec: DataSpec) -> BarClock:
    if _stored_fact(catalog, "resampled"):  # only the original's rows showed where its bars end
        is_cut = stored_hours(catalog, spec, clock.market).get("cut", False)
        return replace(clock, regular_hours=is_cut, resampled=True)
    regular = (
        spec.hours == "regular" if spec.hours else stored_hours(catalog, spec, clock.market).get("regular")
    )
    if regular is None or clock.market.round_the_clock or clock.stamp == "close" or not 0 < clock.bar < DAY:
        return clock
    return replace(clock, regular_hours=regular)


def _refuse_mixed_markets(symbols: list[str], label: str) -> None:
    """A currency's day ends an hour after a stock's and hours before a coin's, so one would see the other early."""
    pair, other = next(filter(is_fx, symbols), None), next(filterfalse(is_fx, symbols), None)
    if pair and other:
        raise ConfigError(
            f"{label} has the currency pair {pair} beside {other}, whose day may end at another time. List the "
            "file in one [[data]] table for each market, with its `symbols` and `market`; or, if all its "
            "prices are taken at one time, set `market` (--market)."
        )


def _refuse_mixed_lengths(catalog: SourceIndex, bar: int) -> None:
    """A daily file among hourly ones would have its closes known after an hour."""
    for label, gap in catalog.store.least_gaps.items():
        if bar and gap >= 2 * bar and len(catalog.readers) > 1:
            raise DataError(
                f"{label} has stamps at least {format_bar(gap)} apart, but other files in "
                f"{catalog.origin.label} have bars of {format_bar(bar)}. Give each length its own [[data]] "
                f"table. If it too has such bars, with some missing, set `bar` (--bar {format_bar(bar)})."
            )


def _with_stored_settings(catalog: SourceIndex, spec: DataSpec) -> DataSpec:
    stored = catalog.readers[0][0].table.settings or {}
    for reader, _ in catalog.readers:
        if (reader.table.settings or {}) != stored:
            raise DataError(
                f"{reader.table.label} was converted with other settings than the files beside it. "
                "Give it its own [[data]] table."
            )
    if not (unset := {key: value for key, value in stored.items() if getattr(spec, key, None) is None}):
        return spec
    try:
        return DataSpec(**dict(spec) | unset)
    except ValidationError as error:
        raise DataError(f"{catalog.origin.label} holds settings that are not valid: {unset}") from error


def _stated_bar(catalog: SourceIndex, spec: DataSpec) -> int | None:
    """The bar's length if the settings, the stamps or the columns give it, and 0 for ticks."""
    layout, store = catalog.layout, catalog.store
    if spec.bar:
        return parse_bar(spec.bar)
    if months := catalog.readers[0][0].months:
        return parse_bar(f"{months}mo")
    if store.midnights:
        return None
    gaps = np.diff(store.head)
    uneven = store.repeats or not len(gaps) or 2 * (gaps == commonest(gaps)).sum() <= len(gaps)
    return 0 if layout.quoted or (layout.traded and uneven) else None
