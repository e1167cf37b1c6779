"""The audit's three checks: the run repeats, its past ignores its future, and compiling changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fxsim.engine.base.durations import format_instant, to_datetime
from fxsim.engine.base.errors import PluginError
from fxsim.lookahead.alter.distortion import Future
from fxsim.lookahead.findings import Finding, Kind
from fxsim.lookahead.reruns import Reruns
from fxsim.lookahead.trace import ABSOLUTE, OF_POLICIES, RELATIVE, Trace, differences

Rerun = Callable[[int | None], Trace]  # up to an instant, or to the end

_REMEDIES: dict[Kind, str] = {
    "look_ahead": "It knew the future: take prices from `bar` and features, and other data from [[series]].",
    "not_repeatable": "Seed its random numbers, and keep its state on `self`.",
    "compiled_differs": "Look for integer overflow, sorting with ties, or a global that changes.",
}


def repeats(reruns: Reruns, expected: Trace, cut: int | None = None) -> list[Finding]:
    return _compare(reruns, "not_repeatable", expected, reruns.run, cut, "in a second run on the same data")


def ignores_the_future(reruns: Reruns, cut: int) -> list[Finding]:
    expected, found = reruns.run(cut), []
    when = f"when the data after {format_instant(cut)} is altered"
    for direction in (1, -1):
        altered = partial(reruns.run, future=Future(cut, direction))
        found += _compare(reruns, "look_ahead", expected, altered, cut, when)
    # Chance that seldom shows may have passed the first check, and must not be called look-ahead.
    if found and (unsteady := repeats(reruns, expected, cut)):
        return unsteady
    return [replace(finding, cut=to_datetime(cut)) for finding in found]


def equals_plain(reruns: Reruns, plugins: Sequence[int]) -> list[Finding]:
    plain = partial(reruns.run, plain=plugins)
    return _compare(reruns, "compiled_differs", reruns.baseline, plain, None, "in plain Python")


def _compare(
    reruns: Reruns, kind: Kind, expected: Trace, other: Rerun, cut: int | None, when: str
) -> list[Finding]:
    try:
        changes = differences(expected, other(cut))
    except PluginError as error:
        return [Finding(kind, f"A plugin fails only {when}. {error}")]
    if changes and changes[0]["kind"] in ("cost", "trade") and expected.policies:
        # A pause has no event, but shows when the run stops there.
        time = changes[0]["time"]
        changes[:1] = differences(reruns.run(time), other(time))[:1] or changes[:1]
    findings, names = [], [name for name, _ in expected.policies]
    for change in changes:
        time, decision, before, after = (change[key] for key in ("time", "kind", "before", "after"))
        noun, plugin, symbol = "Cost" if decision == "cost" else "Sleeve", change["owner"], change["symbol"]
        if decision in OF_POLICIES:
            noun, plugin, symbol = "Policy", _policy_at(reruns, names, other, time), plugin
        subject = f"{decision} for {symbol}" if symbol else "charge"
        message = (
            f"{noun} '{plugin}': its {subject} at {format_instant(time)} is {_shown(before)}, "
            f"but {_shown(after)} {when}. {_REMEDIES[kind]}"
        )
        findings.append(
            Finding(kind, message, plugin, decision, symbol or None, to_datetime(time), before, after)
        )
    return findings


def _policy_at(reruns: Reruns, names: list[str], other: Rerun, time: int) -> str:
    """The first policy whose own answer differs at that instant. Events show only what the last one left."""
    if len(names) > 1:
        for (name, ours), (_, theirs) in zip(reruns.run(time).policies, other(time).policies, strict=True):
            if not np.allclose(ours, theirs, RELATIVE, ABSOLUTE):
                return name
    return " or ".join(names)


def _shown(value: float | None) -> str:
    return "absent" if value is None else f"{value:.10g}"
