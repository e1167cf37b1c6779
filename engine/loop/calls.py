"""Calling plugins, and stopping when one fails."""

from fxsim.engine.loop.codes import PLUGIN_FAILED, RUNNING
from fxsim.engine.loop.state import Call, ClockState
from fxsim.engine.native.intrinsics import call_python, invoke, rarely


def fail(clock: ClockState, fault: int, culprit: int, detail: int) -> None:
    if clock.fault == RUNNING:
        clock.fault, clock.culprit, clock.fault_detail = fault, culprit, detail
    clock.stop = True


def call(clock: ClockState, plugin: Call) -> None:
    if not rarely(plugin.entry_point == 0):
        succeeded = invoke(plugin.entry_point, plugin.first, plugin.second)
    else:  # Python must not be entered again while an exception is pending
        succeeded = clock.fault == RUNNING and call_python(plugin.first, plugin.second)
    if rarely(not succeeded):
        fail(clock, PLUGIN_FAILED, plugin.plugin, 0)
