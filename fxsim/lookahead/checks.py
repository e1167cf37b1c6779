"""The audit's checks. Each runs the config in another way, and compares the decisions with the usual ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fxsim.engine.base.durations import format_instant, to_datetime
from fxsim.engine.base.errors import LookAhead, PluginError
from fxsim.engine.setup.assembly import name_of
from fxsim.lookahead.findings import REMEDIES, Finding, Kind
from fxsim.lookahead.futures import Future
from fxsim.lookahead.parameters import without_frames
from fxsim.lookahead.reruns import Reruns
from fxsim.lookahead.trace import ABSOLUTE, OF_POLICIES, RELATIVE, Change, Trace, differences

Rerun = Callable[[int | None], Trace]  # runs up to an instant, or to the end


def functions_pass(reruns: Reruns) -> list[Finding]:
    """Report what the check of functions would stop a backtest for."""
    try:
        reruns.check_functions()
    except LookAhead as error:
        return [
            Finding("look_ahead", str(error), time=None if error.time is None else to_datetime(error.time))
        ]
    except PluginError as error:  # the ordinary run has shown that nothing else is wrong
        return [Finding("not_repeatable", str(error))]
    return []


def repeats_without_data(reruns: Reruns) -> list[Finding]:
    """Check that a second run decides the same, with the data's files and frames kept from the plugins.

    This notices readers that Python's audit hook does not, such as polars, even if their error is swallowed.
    """
    withheld = partial(reruns.run_without_data, without_frames(reruns.workspace.config, reruns.plan))
    when = "when the data's files and frames are kept from the plugins"
    found = _compare(reruns, "reads_data", reruns.baseline, withheld, None, when)
    return _unless_random(found, reruns, reruns.baseline, None)


def ignores_the_future(reruns: Reruns, cut: int) -> list[Finding]:
    """Check that the decisions up to the cut are the same, whatever comes after it."""
    expected = reruns.run(cut)
    when = f"when the data after {format_instant(cut)} is altered"
    found = []
    for direction in (1, -1):
        altered = partial(reruns.run, future=Future(cut, direction))
        found += _compare(reruns, "look_ahead", expected, altered, cut, when)
    found = [replace(finding, cut=to_datetime(cut)) for finding in found]
    return _unless_random(found, reruns, expected, cut)


def equals_plain(reruns: Reruns, plugins: Sequence[int]) -> list[Finding]:
    """Check that these compiled plugins decide the same as plain Python."""
    plain = partial(reruns.run, plain=plugins)
    return _compare(reruns, "compiled_differs", reruns.baseline, plain, None, "in plain Python")


def _unless_random(found: list[Finding], reruns: Reruns, expected: Trace, cut: int | None) -> list[Finding]:
    """The findings, unless the same run differs from itself: then that is the finding."""
    if not found:
        return []
    return (
        _compare(reruns, "not_repeatable", expected, reruns.run, cut, "in a second run on the same data")
        or found
    )


def _compare(
    reruns: Reruns, kind: Kind, expected: Trace, other: Rerun, cut: int | None, when: str
) -> list[Finding]:
    """A finding for each plugin that fails or decides differently in the `other` run."""
    try:
        changes = differences(expected, other(cut))
    except PluginError as error:
        return [Finding(kind, f"A plugin fails only {when}. {error}\n{REMEDIES[kind]}")]
    if changes and changes[0].decision in ("cost", "trade") and expected.policies:
        # The cause may be a pause, which has no event but shows when the run stops there.
        time = changes[0].time
        if causes := differences(reruns.run(time), other(time)):
            changes[0] = causes[0]
    return [_finding(reruns, kind, change, other, when) for change in changes]


def _finding(reruns: Reruns, kind: Kind, change: Change, other: Rerun, when: str) -> Finding:
    if change.decision in OF_POLICIES:
        noun = "Policy"
        plugin = _changed_policy(reruns, other, change.time)
        symbol = change.owner
    else:
        noun = "Cost" if change.decision == "cost" else "Sleeve"
        plugin = change.owner
        symbol = change.symbol
    subject = f"{change.decision} for {symbol}" if symbol else "charge"
    message = (
        f"{noun} '{plugin}': its {subject} at {format_instant(change.time)} is {_shown(change.before)}, "
        f"but {_shown(change.after)} {when}. {REMEDIES[kind]}"
    )
    time = to_datetime(change.time)
    return Finding(kind, message, plugin, change.decision, symbol or None, time, change.before, change.after)


def _changed_policy(reruns: Reruns, other: Rerun, time: int) -> str:
    """The first policy whose own answer differs at that instant. Events show only what the last one left."""
    names = [name_of(policy) for policy in reruns.plan.blueprint.policies]
    if len(names) > 1:
        for name, ours, theirs in zip(names, reruns.run(time).policies, other(time).policies, strict=True):
            if not np.allclose(ours, theirs, RELATIVE, ABSOLUTE):
                return name
    return " or ".join(names)


def _shown(value: float | None) -> str:
    return "absent" if value is None else f"{value:.10g}"
