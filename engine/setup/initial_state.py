"""Each of the loop's structs as it is before the first bar."""

import math
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, U32, Flags
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.loop import codes
from fxsim.engine.loop.order_table import BLANK, END, ORDER, Orders
from fxsim.engine.loop.path_state import Paths
from fxsim.engine.loop.state import (
    AccountGroup,
    AccountState,
    Call,
    Carry,
    MarketState,
    Risk,
    RoundTrips,
    RunningStats,
    Sheet,
    SleeveState,
    View,
)
from fxsim.engine.plugins.scope import Swap
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.currencies import conversion_links

PRICE_FIELDS = ("open", "high", "low", "close", "spread")
BAR_FIELDS = (*PRICE_FIELDS, "volume")
SPARE = 2  # added to a length that varies, since an array of one item is compiled as another layout
MOST_QUEUED = 8  # full tables of orders that a delay may hold back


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
    hedged = _column(instruments, "hedged", bool) & (currency != 0)
    rate = np.array([1.0] + [0.0] * len(links))
    multiplier, lot = (_column(instruments, name, float) for name in ("multiplier", "lot"))
    slots = sum(each.size for each in blueprint.series.values()) + SPARE
    return MarketState(
        bars=new_view(np.arange(n, dtype=np.uint32)),
        **zeros(
            n, "mark", "spread", "unit_value", "open_spread", "bid_high", "bid_low", "ask_high", "ask_low"
        ),
        **zeros(n, "highest", "lowest"),
        worth=multiplier * rate[currency],
        opened_at=np.full(n, LONG_AGO),
        closed_at=np.full(n, LONG_AGO),
        has_quotes=any(each.has_quotes for each in instruments),
        watch_above=np.full(n, math.inf),
        watch_below=np.full(n, -math.inf),
        dead_after=blueprint.dead_after,
        silent_sessions=np.zeros(n, np.int64),
        silent_since=np.full(n, LONG_AGO),
        bar_length=_column(instruments, "bar", np.int64),
        hedged=hedged,
        has_hedged=bool(hedged.any()),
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
    n = len(instrument)
    place = np.full(len(market.mark), -1)
    place[instrument] = np.arange(n)
    return AccountState(
        sleeve=sleeve,
        instrument=instrument,
        place=place,
        cash=cash,
        equity=cash,
        loans=np.zeros(len(market.rate)),
        entry_price=np.full(n, np.nan),
        entry_time=np.zeros(n, np.int64),
        weight=weight,
        order_controlled=order_controlled,
        rebalance_pending=flags(n),
        copies_record=flags(n),
        resize=flags(n),
        **zeros(n, "position", "pending_quantity", "closed_dead", "wanted", "optional", "trade"),
    )


def new_round_trips(n: int) -> RoundTrips:
    return RoundTrips(
        **zeros(n, "side", "cash", "loan", "costs", "carry", "entered", "entered_for", "paid", "mae", "mfe"),
        **zeros(n, "logged_gross", "logged_carry", "logged_costs"),
        changed_inside=flags(n),
        entry_time=np.zeros(n, np.int64),
        number=np.zeros(n, np.int64),
        opened_by=np.zeros(n, np.int64),
        latest_order=np.zeros(n, np.int64),
        exit_reason=np.full(n, codes.BY_TARGET),
    )


def new_stats(equity: float) -> RunningStats:
    return RunningStats(initial=equity, peak=equity, trough=equity, marked=equity)


def new_group(market: MarketState, accounts: list[AccountState], equity: float, costs: int) -> AccountGroup:
    n = len(market.mark)
    return AccountGroup(
        accounts=accounts,
        stats=new_stats(equity),
        reserve=equity - sum(account.equity for account in accounts),
        equity=equity,
        taken_since=np.full(n, LONG_AGO),
        day_turnover=np.zeros(costs + SPARE),
        **zeros(n, "entry_price", "taken"),
    )


def new_sheet(n: int, lone_trade: F64 | None) -> Sheet:
    """`lone_trade` is that of an account which is the whole book, and so needs no netting."""
    return Sheet(
        nets=lone_trade is None,
        quantity=np.zeros(n) if lone_trade is None else lone_trade,
        **zeros(n, "gross", "notional", "maker", "cost", "bought", "sold", "held"),
    )


def new_orders(n: int, spare: int, delay: int) -> Orders:
    """The table also has room for protection and amendments, and for cancelled orders that still work."""
    most = 4 * n + spare
    return Orders(
        table=np.zeros((2 + min(delay, MOST_QUEUED)) * (most + n), ORDER),
        blank=BLANK.copy(),
        first=np.full(n, END),
        last=np.full(n, END),
        placed=np.zeros(n, np.int64),
        most=most,
        delay=delay,
        expected=np.zeros(n),
    )


def new_paths(n: int, sleeves: Sequence[SleeveState], nearest: bool) -> Paths:
    """An order triggers at most three times in a bar: its stop, its limit and an exit."""
    rows = [len(sleeve.orders.table) for sleeve in sleeves]
    turns: dict[str, Any] = {
        name: np.empty(3 * max(rows) + 1, np.int64) for name in ("choice", "options", "worst_choice")
    }
    fills = 3 * sum(rows)
    return Paths(
        nearest=nearest,
        saved=np.empty(max(rows), ORDER),
        row=np.empty(fills, np.int64),
        part=np.empty(fills, np.int64),
        price=np.empty(fills),
        at_level=np.empty(fills, bool),
        turn_price=np.empty(n),
        **turns,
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
        borrow_fee=np.array(
            [each.borrow_fee if each.borrow_slot is None else math.nan for each in instruments]
        ),
        borrow_series=np.array(
            [-1 if each.borrow_slot is None else each.borrow_slot for each in instruments], np.int64
        ),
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
        **zeros(len(instruments), "start", "floor", "ceiling"),
    )


def _column(items: Sequence[object], name: str, dtype: Any) -> NDArray[Any]:
    return np.fromiter(map(attrgetter(name), items), dtype, len(items))
