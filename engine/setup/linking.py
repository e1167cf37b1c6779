"""Compiles the parts of the loop that a run uses, and no others."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fxsim.engine.base.durations import DAY
from fxsim.engine.loop.allocation import allocate, observe_sleeves
from fxsim.engine.loop.carry import accrue
from fxsim.engine.loop.copying import copy_records
from fxsim.engine.loop.days import keep_days
from fxsim.engine.loop.delay import hold_back
from fxsim.engine.loop.delisting import close_the_dead
from fxsim.engine.loop.execution import execute
from fxsim.engine.loop.limits import watch_limits
from fxsim.engine.loop.margin import refuse_past_margin, watch_margin
from fxsim.engine.loop.market_events import apply_market_event
from fxsim.engine.loop.orders.work import work_orders
from fxsim.engine.loop.round_trips import follow_traded_bars, turn_round_trips
from fxsim.engine.loop.run import run
from fxsim.engine.loop.sizing import trade
from fxsim.engine.loop.state import AccountGroup, ClockState, Rows, SleeveState, State
from fxsim.engine.loop.volume import cap_volume
from fxsim.engine.native.ahead import compile_ahead
from fxsim.engine.native.arena import either, exact_layout
from fxsim.engine.native.entry_points import EntryPoint, StageSpec, compile_stage
from fxsim.engine.native.structs import Struct
from fxsim.engine.setup.blueprint import Blueprint


def _stage(function: Callable[[State, Any], None], second: type[Struct] = ClockState) -> StageSpec:
    return StageSpec(function, State._layout, second._layout)


_ORDER_STAGES = {"orders": _stage(work_orders), "follow_traded_bars": _stage(follow_traded_bars)}


def entry_point_of(function: Callable[[State, ClockState], None]) -> EntryPoint:
    return compile_stage(*_stage(function))


def link(state: State, blueprint: Blueprint, has_orders: bool) -> EntryPoint:
    """Fill in `state.stages`, and return the loop. `has_orders` says that some sleeve is known to place any."""
    exact = exact_layout(state)
    group = either(exact.of("book"), exact.of("sleeves").of("record_group"))
    loop = StageSpec(run, exact, Rows._layout)
    stages = {
        "trade": StageSpec(trade, exact, ClockState._layout),
        "execute": StageSpec(execute, exact, group),
        "turn_round_trips": StageSpec(turn_round_trips, exact, ClockState._layout),
        "keep_days": _stage(keep_days),
        **_optional_stages(state, blueprint),
    }
    compile_ahead((loop, *stages.values(), *(_ORDER_STAGES.values() if has_orders else ())))
    _fill_in(state, stages)
    if len({each.market for each in blueprint.instruments}) > 1:
        _list_sessions(state, blueprint)
    if has_orders:
        link_orders(state, blueprint)
    return compile_stage(*loop)


def _optional_stages(state: State, blueprint: Blueprint) -> dict[str, StageSpec]:
    stages = {}
    if len(blueprint.instruments) > 1:
        stages["close_the_dead"] = _stage(close_the_dead)
    if blueprint.policies:
        stages["observe_sleeves"] = _stage(observe_sleeves)
        stages["allocate"] = _stage(allocate)
        stages["copy_records"] = _stage(copy_records)
    has_interest = blueprint.cash_rate or blueprint.cash_slot >= 0 or blueprint.debit_spread
    if has_interest or state.carry.borrow_fee.any():
        stages["accrue"] = _stage(accrue)
    if blueprint.has_payments:
        stages["market_event"] = _stage(apply_market_event, Rows)
    if state.risk.margin.any():
        stages["margin"] = _stage(watch_margin)
        stages["follow_traded_bars"] = _stage(follow_traded_bars)
        stages["refuse_past_margin"] = _stage(refuse_past_margin)
    if blueprint.volume_share < math.inf:
        stages["cap_volume"] = _stage(cap_volume, AccountGroup)
    if min(blueprint.max_drawdown, blueprint.max_exposure) < math.inf:
        stages["limits"] = _stage(watch_limits)
    if blueprint.delay:
        stages["hold_back"] = _stage(hold_back, SleeveState)
    return stages


def _fill_in(state: State, stages: dict[str, StageSpec]) -> None:
    for name, stage in stages.items():
        setattr(state.stages, name, compile_stage(*stage).address)


def link_orders(state: State, blueprint: Blueprint) -> None:
    """Add the stage that works orders, once some sleeve may have any."""
    if not state.stages.orders:
        _fill_in(state, _ORDER_STAGES)
        if any(each.bar < DAY for each in blueprint.instruments):
            _list_sessions(state, blueprint)


def _list_sessions(state: State, blueprint: Blueprint) -> None:
    """Orders at the close need them on intraday bars, and so does telling a dead instrument from a shut market."""
    spans, closes = {}, [np.empty(0, np.int64)]
    for market in dict.fromkeys(each.market for each in blueprint.instruments if each.market):
        first = sum(map(len, closes))
        closes.append(market.session_closes())
        spans[market] = first, first + len(closes[-1])
    state.sessions._rebind("closes", closes[1] if len(spans) == 1 else np.concatenate(closes))
    for i, each in enumerate(blueprint.instruments):
        if each.market:
            state.sessions.first[i], state.sessions.last[i] = spans[each.market]
