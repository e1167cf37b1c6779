"""Where a feed's rows are stored, and the tables by which a run reads them."""

import datetime
import re
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fxsim.engine.base.durations import DAY, parse_duration
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.base.words import listed
from fxsim.feeds.base.symbols import split_pair
from fxsim.feeds.calendar.bar_clock import format_bar
from fxsim.feeds.config.specs import DataSpec, MarketSpec, SeriesSpec, build_market

ACTIONS = ("splits", "dividends")  # columns of a service's bars that are stored as series of their own
_WINTER_AND_SUMMER = np.array(["2024-01-17", "2024-07-17"], "datetime64[D]").astype(np.int64)
Spec = TypeVar("Spec", DataSpec, SeriesSpec)


def folder_of(spec: DataSpec | SeriesSpec, store: Path, kind: str | None = None) -> Path:
    """Each `since` has its own folder, so that one config never changes what another reads."""
    kind = kind or (format_bar(parse_duration(spec.bar or "")) if isinstance(spec, DataSpec) else "funding")
    since = spec.since
    start = f"since-{since}" if isinstance(since, datetime.date) else f"first-{since}"
    return store / _plain(spec.feed or "") / _plain(f"{kind}-{start.removesuffix('+00:00')}")


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "-", name)


def as_stored(spec: Spec, store: Path) -> Spec:
    """The table with its folder as `path`, and with what the service said of its symbols, such as their market."""
    from fxsim.feeds.store.store import Store

    folder, symbols = folder_of(spec, store), spec.symbols or []
    extents = Store(folder).extents()
    if missing := [symbol for symbol in symbols if symbol not in extents]:
        raise DataError(
            f"{folder} has nothing from {spec.feed} for {listed(missing)}. Run `fxsim fetch` with this config."
        )
    if isinstance(spec, SeriesSpec):
        return spec.model_copy(update={"path": folder, "column": "funding", "stamp": "close"})
    shared = shared_settings(spec, {symbol: extents[symbol].settings for symbol in symbols})
    return spec.model_copy(update={**shared, "path": folder, "stamp": "open", "adjusted": False})


def shared_settings(spec: DataSpec, by_symbol: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The `market` and `currency`, if the table leaves them to its service. One source has one of each."""
    by_symbol = {
        symbol: settings | {"market": _market_in(settings)} for symbol, settings in by_symbol.items()
    }
    _refuse_early_close(spec, {settings["market"]: symbol for symbol, settings in by_symbol.items()})
    shared = {}
    for key in (key for key in ("market", "currency") if getattr(spec, key) is None):
        examples = {settings.get(key): symbol for symbol, settings in by_symbol.items()}
        if key == "currency" and all(_names_it(symbol, each.get(key)) for symbol, each in by_symbol.items()):
            continue
        if key == "market" and None in examples:
            raise ConfigError(
                f"{spec.feed} does not say in which market {examples[None]} trades. Set `market` in its [[data]]."
            )
        if len(examples) > 1:
            cases = [f"{symbol} ({value})" for value, symbol in examples.items()]
            raise ConfigError(f"{listed(cases)} differ in their {key}. Give each {key} its own [[data]].")
        shared[key] = next(iter(examples))
    return shared


def _market_in(settings: dict[str, Any]) -> str | MarketSpec | None:
    market = settings.get("market")
    return MarketSpec(**market) if isinstance(market, dict) else market


def _refuse_early_close(spec: DataSpec, examples: dict[str | MarketSpec | None, str]) -> None:
    """A daily bar is known at its market's close, so an earlier close than the service's would look ahead."""
    if spec.market is None or parse_duration(spec.bar or "") < DAY:
        return
    for market, symbol in examples.items():
        if market and market != spec.market:
            stated, own = (
                build_market(each).usual.closes(_WINTER_AND_SUMMER) for each in (spec.market, market)
            )
            if (stated < own).any():
                raise ConfigError(
                    f"{spec.feed} ends the day of {symbol} after your `market` has closed, so its bars would be known "
                    "early. Leave out `market`."
                )


def _names_it(symbol: str, currency: str | None) -> bool:
    pair = split_pair(symbol)
    return pair is not None and pair[1] == currency


def action_series(spec: DataSpec, store: Path, number: int) -> list[SeriesSpec]:
    """The splits and dividends that came with the bars of the `[[data]]` with this position."""
    keys = {"feed": spec.feed, "symbols": spec.symbols, "since": spec.since}
    return [
        SeriesSpec(name=f"data.{number}.{kind}", column=kind, **keys).model_copy(update={"path": folder})
        for kind in ACTIONS
        if (folder := folder_of(spec, store, kind)).is_dir()
    ]
