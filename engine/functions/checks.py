"""Refusing a function whose value in some row depends on later rows, or whose units are not those it states."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import ConfigError, LookAhead, PluginError
from fxsim.engine.functions.call import Call
from fxsim.engine.functions.cuts import Cut, choose_cuts
from fxsim.engine.functions.frames import Frame
from fxsim.engine.functions.outside import TELLING_ROWS, table_in
from fxsim.engine.functions.results import Result

RELATIVE = 1e-6  # what rounding may change of a value, even in single precision
OF_USUAL_SIZE = 1e-9  # and of the usual size of the function's values, for those that are near zero
SAME_UNITS = 1e-3  # relative, which allows for a small number added to a divisor
MOVED_ROWS = 250  # of another future

_CAUSES = (
    "A row may use only itself and earlier rows. Look for a negative shift, a centred window, a backward fill, a "
    "statistic or a fit of all the rows, or a period that is labelled by its start. For the ends of periods use "
    '`resample("ME").last()` and the like.'
)
_INSTEAD = (
    "Work it out inside the function from the prices. For other data, add a [[series]] and give the function a "
    'parameter such as `vix=fxsim.series("vix")`.'
)


def refuse_outside_tables(call: Call, frames: Sequence[Frame] = ()) -> None:
    """With `frames`, an array that has a row for each of theirs counts as a table too."""
    lengths = {len(frame) for frame in frames if len(frame) >= TELLING_ROWS}
    if name := table_in({"function": partial(call.lookup.function, **call.keywords)}, lengths):
        raise LookAhead(
            f"{call.who}: its function uses `{name}`, a finished table that cannot be checked for look-ahead. "
            f"{_INSTEAD}{call.place}"
        )


def check(call: Call, frames: Sequence[Frame], results: Sequence[Result]) -> None:
    """Call the function again on shorter histories."""
    values = [result.at(frame.times) for frame, result in zip(frames, results, strict=True)]
    used = list(map(call.lookup._as_used, values))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # the whole history has given them once
        _refuse_fixed_length(call, frames, used)
        for cut in choose_cuts(frames, values):
            _check_cut(call, cut, frames[cut.frame], results[cut.frame], used[cut.frame])


def check_growth(call: Call, frame: Frame, result: Result, earlier: Result, count: int) -> None:
    """Compare with the result from before the history grew, whose first `count` rows were complete."""
    if count:
        used = call.lookup._as_used(result.at(frame.times))
        _compare(call, frame, used, earlier, count, f"when the history ended at {frame.name_row(count - 1)}")


def check_units(call: Call, frame: Frame, original: F64, restated: F64) -> None:
    """Both are the values before a split: in the first row's shares, and in those after the split.

    Other features restate what they remember of these values by the lookup's stated units.
    """
    row, power = len(original), call.lookup._power({"value": 1.0})
    with np.errstate(all="ignore"):
        ratios = restated / original * frame.shares[row] ** power
    ratios = ratios[np.isfinite(ratios) & (ratios != 0.0)]
    if np.isnan(power) or not len(ratios) or abs(np.median(ratios) - 1.0) <= SAME_UNITS:
        return
    found = (
        "does not change its function's values as it does prices"
        if power
        else "changes its function's values"
    )
    raise ConfigError(
        f"{call.who}: the split of {frame.symbol} at {frame.name_row(row)} {found}. Set keeps_units=True for "
        f"prices, leave it out for ratios, and set it to False for anything else, such as volumes.{call.place}"
    )


def _check_cut(call: Call, cut: Cut, frame: Frame, whole: Result, used: F64) -> None:
    count, end = cut.row + 1, frame.name_row(cut.row)
    shorter = None if cut.direction else _attempt(call, frame, count)
    if shorter is None:  # a function may need more rows to run at all, and then gets other ones
        length = count + MOVED_ROWS if cut.direction else len(frame)
        if other := _attempt(call, frame.moved_after(cut.row, length, cut.direction or 1)):
            _compare(call, frame, used, other, count, f"when the prices after {end} are different")
        return
    if len(shorter.labels) >= len(whole.labels) > 2 * count + 2:
        raise LookAhead(
            f"{call.who}: its function returns {len(whole.labels):,} rows even when it is given only {count:,}, so "
            f"it has a table of its own, which cannot be checked for look-ahead. {_INSTEAD}{call.place}"
        )
    _compare(call, frame, used, shorter, count, f"when the history ends at {end}")


def _refuse_fixed_length(call: Call, frames: Sequence[Frame], used: Sequence[F64]) -> None:
    """A function whose values need exactly this many rows has brought them from elsewhere."""
    with_values = (frame for frame, each in zip(frames, used, strict=True) if np.nan_to_num(each[:-1]).any())
    try:
        for frame in islice(with_values, 1):
            call(frame, len(frame) - 1)
    except PluginError as error:
        raise LookAhead(
            f"{error}\nIt runs only on the whole history, so it cannot be checked for look-ahead. {_INSTEAD}"
        ) from error


def _attempt(call: Call, frame: Frame, count: int | None = None) -> Result | None:
    with suppress(PluginError):
        return call(frame, count)
    return None


def _compare(call: Call, frame: Frame, used: F64, other: Result, count: int, when: str) -> None:
    as_used = call.lookup._as_used
    theirs = as_used(other.at(frame.times, slice(count)))
    if not (cell := _first_difference(used[:count], theirs)):
        return
    if _first_difference(used, as_used(call(frame).at(frame.times))):
        raise PluginError(
            f"{call.who}: its function gives other values each time that it is called on the same bars. Seed its "
            f"random numbers inside it, and keep nothing between calls.{call.place}"
        )
    row, column = cell
    raise LookAhead(
        f"{call.who} looks ahead: its function gives {used[cell]:.10g} for {frame.symbols[column]} in the row "
        f"{frame.name_row(row)}, but {theirs[cell]:.10g} {when}. {_CAUSES}{call.place}",
        int(frame.times.known[row]),
    )


def _first_difference(ours: F64, theirs: F64) -> tuple[int, int] | None:
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    if not differs.any():
        return None
    sizes = np.abs(ours[np.isfinite(ours) & (ours != 0.0)])
    slack = OF_USUAL_SIZE * np.median(sizes) if len(sizes) else 0.0
    cells = np.argwhere(differs & ~np.isclose(theirs, ours, RELATIVE, slack))
    return (int(cells[0, 0]), int(cells[0, 1])) if len(cells) else None
