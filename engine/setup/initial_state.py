"""The loop's structs as they are before the first bar."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, U32, Flags
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.loop import codes
from fxsim.engine.loop.state import (
    BRACKET,
    ORDER,
    AccountGroup,
    AccountState,
    Call,
    Carry,
    CostState,
    MarketState,
    Orders,
    Risk,
    RunningStats,
    View,
)
from fxsim.engine.plugins.scope import Swap
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.currencies import conversion_links

PRICE_FIELDS = ("open", "high", "low", "close", "spread")
BAR_FIELDS = (*PRICE_FIELDS, "volume")


def flags(n: int) -> Flags:
    return np.zeros(n, bool)


def zeros(n: int, *names: str) -> dict[str, Any]:
    return {name: np.zeros(n) for name in names}


def new_view(instrument: U32, narrow: bool = False) -> View:
    n = len(instrument)
    prices: dict[str, Any] = {name: np.full(n, 0.0 if name == "spread" else np.nan) for name in BAR_FIELDS}
    return View(instrument=instrument, narrow=narrow, fresh=flags(n), features=[], **prices)


def alias_view(view: View) -> View:
    """The same bars, with features of its own."""
    return View(
        instrument=view.instrument,
        fresh=view.fresh,
        features=[],
        **{name: getattr(view, name) for name in BAR_FIELDS},
    )


def new_market(blueprint: Blueprint, traded: Collection[int]) -> MarketState:
    instruments, n = blueprint.instruments, len(blueprint.instruments)
    links = conversion_links(instruments, traded, blueprint.currency)
    numbers = {currency: c for c, currency in enumerate([blueprint.currency, *links])}
    currency = np.array([numbers.get(each.currency, 0) for each in instruments], np.uint32)
    rate = np.array([1.0] + [0.0] * len(links))
    multiplier, lot = (_column(instruments, name, float) for name in ("multiplier", "lot"))
    slots = max(
        sum(each.size for each in blueprint.series.values()), 2
    )  # 1 would be another layout to compile
    return MarketState(
        bars=new_view(np.arange(n, dtype=np.uint32)),
        **zeros(n, "mark", "spread", "unit_value", "taken"),
        worth=multiplier * rate[currency],
        opened_at=np.full(n, LONG_AGO),
        closed_at=np.full(n, LONG_AGO),
        taken_since=np.full(n, LONG_AGO),
        has_opens=_column(instruments, "has_opens", bool),
        offered=flags(n),
        waiting=flags(n),
        delisted=flags(n),
        multiplier=multiplier,
        lot=lot,
        has_lots=bool(lot.any()),
        currency=currency,
        rate=rate,
        rate_pair=np.array([0, *(link.pair for link in links.values())], np.uint32),
        rate_parent=np.array([0, *(numbers[link.parent] for link in links.values())], np.uint32),
        rate_inverted=np.array([False, *(link.inverted for link in links.values())]),
        series=np.full(slots, np.nan),
        series_time=np.zeros(slots, np.int64),
        **zeros(slots, "series_total", "series_count"),
    )


def new_account(
    market: MarketState, instrument: U32, sleeve: int, cash: float, weight: F64, order_controlled: Flags
) -> AccountState:
    n, place = len(instrument), np.full(len(market.mark), -1)
    place[instrument] = np.arange(n)
    balances = np.zeros(len(market.rate))
    balances[0] = cash
    return AccountState(
        instrument=instrument,
        place=place,
        sleeve=sleeve,
        cash=balances,
        equity=cash,
        weight=weight,
        order_controlled=order_controlled,
        rebalance_pending=flags(n),
        copies_record=flags(n),
        resize=flags(n),
        **zeros(n, "position", "pending_quantity", "wanted", "trade"),
    )


def new_group(accounts: list[AccountState], instrument: U32, equity: float, is_book: bool) -> AccountGroup:
    n, costs = len(instrument), list[CostState]()
    nets = len(accounts) > 1 or not np.array_equal(accounts[0].instrument, instrument)
    return AccountGroup(
        accounts=accounts,
        instrument=instrument,
        is_book=is_book,
        nets=nets,
        costs=costs,
        stats=RunningStats(initial=equity, peak=equity, trough=equity, marked=equity),
        reserve=equity if is_book else 0.0,
        equity=equity,
        net=np.zeros(n) if nets else accounts[0].trade,
        **zeros(n, "gross", "notional", "cost", "kept", "bought", "sold", "scratch"),
    )


def new_orders(n: int, spare: int) -> Orders:
    return Orders(
        table=np.zeros(4 * n + spare, ORDER),
        next_brackets=np.zeros(n, BRACKET),
        brackets=np.zeros(n, BRACKET),
    )


def new_carry(blueprint: Blueprint) -> Carry:
    instruments, none = blueprint.instruments, Swap(triple_day=-1)
    swaps = [each.swap or none for each in instruments]
    return Carry(
        triple_day=_column(swaps, "triple_day", np.int64),
        swap_long=_column(swaps, "long", float),
        swap_short=_column(swaps, "short", float),
        swap_in_price=_column(swaps, "in_price", bool),
        base_rate=_column(swaps, "base_slot", np.int64),
        quote_rate=_column(swaps, "quote_slot", np.int64),
        borrow_fee=_column(instruments, "borrow_fee", float),
        funded=_column(instruments, "funded", bool),
        cash_series=blueprint.cash_slot,
        cash_rate=blueprint.cash_rate if blueprint.cash_slot < 0 else math.nan,
        debit_spread=blueprint.debit_spread,
        totals=np.zeros(len(codes.FLOWS)),
        split_call=Call(plugin=-1),
    )


def new_risk(blueprint: Blueprint) -> Risk:
    instruments = blueprint.instruments
    return Risk(
        margin=np.array([1 / each.leverage if each.leverage else 0.0 for each in instruments]),
        close_out=blueprint.close_out,
        volume_share=np.where(_column(instruments, "has_volume", bool), blueprint.volume_share, math.inf),
        max_drawdown=blueprint.max_drawdown,
        max_exposure=blueprint.max_exposure,
        refusals=np.zeros(len(codes.REFUSALS), np.int64),
        **zeros(len(instruments), "far", "end"),
    )


def _column(items: Sequence[object], name: str, dtype: Any) -> NDArray[Any]:
    return np.array([getattr(item, name) for item in items], dtype)
