"""Compiles the parts of the loop that a run uses, and no others."""

import math
from collections.abc import Callable
from typing import Any

from fxsim.engine.loop.allocation import allocate, observe_sleeves
from fxsim.engine.loop.carry import accrue
from fxsim.engine.loop.days import keep_days
from fxsim.engine.loop.execution import execute
from fxsim.engine.loop.margin import watch_limits, watch_margin
from fxsim.engine.loop.market_events import apply_notice
from fxsim.engine.loop.orders import work_orders
from fxsim.engine.loop.restrictions import restrict
from fxsim.engine.loop.run import run
from fxsim.engine.loop.sizing import trade
from fxsim.engine.loop.state import Clock, Desk, Rows, State
from fxsim.engine.native.arena import either, exact_layout
from fxsim.engine.native.entry_points import Unit, compile_stage
from fxsim.engine.native.structs import Struct
from fxsim.engine.setup.blueprint import Blueprint


def unit_of(stage: Callable[[State, Any], None], second: type[Struct] = Clock) -> Unit:
    return compile_stage(stage, State._layout, second._layout)


def _address(stage: Callable[[State, Any], None], second: type[Struct] = Clock) -> int:
    return unit_of(stage, second).address


def link(state: State, blueprint: Blueprint) -> Unit:
    """Fill in `state.stages`, and return the loop."""
    stages = state.stages
    exact = exact_layout(state)
    desk = either(exact.of("book"), exact.of("sleeves").of("solo"))
    stages.trade = compile_stage(trade, exact, Clock._layout).address
    stages.execute = compile_stage(execute, exact, desk).address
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
        stages.notice = _address(apply_notice, Rows)
    if state.risk.margin.any():
        stages.margin = _address(watch_margin)
    if stages.margin or blueprint.volume_share < math.inf:
        stages.restrict = _address(restrict, Desk)
    if min(blueprint.max_drawdown, blueprint.max_exposure) < math.inf:
        stages.limits = _address(watch_limits)
    return compile_stage(run, exact, Rows._layout)


def link_orders(state: State) -> None:
    state.stages.orders = _address(work_orders)
