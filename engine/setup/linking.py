"""Compiles the parts of the loop that a run uses, and no others."""

import math
from collections.abc import Callable
from typing import Any

from fxsim.engine.loop.allocation import allocate, observe_sleeves
from fxsim.engine.loop.carry import accrue
from fxsim.engine.loop.days import keep_days
from fxsim.engine.loop.execution import execute
from fxsim.engine.loop.margin import watch_limits, watch_margin
from fxsim.engine.loop.market_events import apply_market_event
from fxsim.engine.loop.orders import work_orders
from fxsim.engine.loop.restrictions import restrict
from fxsim.engine.loop.run import run
from fxsim.engine.loop.sizing import trade
from fxsim.engine.loop.state import AccountGroup, ClockState, Rows, State
from fxsim.engine.native.arena import either, exact_layout
from fxsim.engine.native.entry_points import EntryPoint, compile_stage
from fxsim.engine.native.structs import Struct
from fxsim.engine.setup.blueprint import Blueprint


def entry_point_of(stage: Callable[[State, Any], None], second: type[Struct] = ClockState) -> EntryPoint:
    return compile_stage(stage, State._layout, second._layout)


def _address(stage: Callable[[State, Any], None], second: type[Struct] = ClockState) -> int:
    return entry_point_of(stage, second).address


def link(state: State, blueprint: Blueprint) -> EntryPoint:
    """Fill in `state.stages`, and return the loop."""
    stages = state.stages
    exact = exact_layout(state)
    group = either(exact.of("book"), exact.of("sleeves").of("record_group"))
    stages.trade = compile_stage(trade, exact, ClockState._layout).address
    stages.execute = compile_stage(execute, exact, group).address
    stages.keep_days = _address(keep_days)
    if blueprint.policies:
        stages.observe_sleeves, stages.allocate = _address(observe_sleeves), _address(allocate)
    if (
        blueprint.cash_rate
        or blueprint.cash_slot >= 0
        or blueprint.debit_spread
        or state.carry.borrow_fee.any()
    ):
        stages.accrue = _address(accrue)
    if blueprint.has_payments:
        stages.market_event = _address(apply_market_event, Rows)
    if state.risk.margin.any():
        stages.margin = _address(watch_margin)
    if stages.margin or blueprint.volume_share < math.inf:
        stages.restrict = _address(restrict, AccountGroup)
    if min(blueprint.max_drawdown, blueprint.max_exposure) < math.inf:
        stages.limits = _address(watch_limits)
    return compile_stage(run, exact, Rows._layout)


def link_orders(state: State) -> None:
    state.stages.orders = _address(work_orders)
