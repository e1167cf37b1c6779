"""An audit from start to end: which checks to make, on how many cores, and what they found."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fxsim.backtesting.backtest import Given, as_config
from fxsim.backtesting.driving import Progress
from fxsim.config.config import Config
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import ConfigError, PluginError
from fxsim.engine.base.words import listed
from fxsim.lookahead import checks
from fxsim.lookahead.cuts import choose_cuts
from fxsim.lookahead.findings import BLIND_SPOTS, Audit, Finding
from fxsim.lookahead.reruns import Opened, Reruns
from fxsim.lookahead.workspace import Workspace
from fxsim.parallel.run_cache import RunCache
from fxsim.parallel.workers import Workers

MOST_CUTS = 1000
MOST_SHARES = 8
SECONDS_WORTH_PROCESSES = 6.0
SECONDS_A_SHARE = 3.0
SECONDS_A_PLAIN_CALL = 3e-6
SECONDS_A_CELL = 2e-7

Check = Callable[[Reruns], list[Finding]]


def audit(
    config: Given,
    changes: Mapping[str, Any] | None = None,
    *,
    cuts: int = 6,
    include: Sequence[str | Path] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Look for look-ahead: rerun a config with its future data altered, and see whether earlier decisions change.

    Args:
        config, changes, progress: As for `run`.
        cuts: About how many instants to alter the data after.
        include: Further files or folders that the plugins need. The reruns are in a temporary copy, which is
            the process's working directory meanwhile.
        workers: How many cores a long audit may use; by default all.

    >>> fxsim.audit("book.toml", {"run.end": "2001-06-30"}, cuts=1).passed
    True
    """
    if not 1 <= cuts <= MOST_CUTS:
        raise ConfigError(f"cuts is {cuts}, but must be from 1 to {MOST_CUTS:,}.")
    run_cache = RunCache(as_config(config, changes))
    with tempfile.TemporaryDirectory(prefix="fxsim-audit-") as home:
        workspace = partial(Workspace, home=Path(home), include=include)
        reruns, steps = _first_run(workspace(run_cache.config))
        run_cache.local.reruns = reruns
        times, began = choose_cuts(reruns.plan, reruns.baseline, steps, cuts), time.perf_counter()
        findings, opened = checks.repeats(reruns, reruns.baseline), reruns.opened()
        if not findings:
            work, seconds = _work(reruns, times, len(steps), time.perf_counter() - began)
            is_short = workers is None and seconds < SECONDS_WORTH_PROCESSES
            with Workers(run_cache, 1 if is_short else workers) as pool:
                findings = _run_checks(pool, workspace, work, opened, progress)
        repeats = not any(each.kind == "not_repeatable" for each in findings)
        skipped = [] if repeats else ["Look-ahead and compiled code, until the run repeats."]
        compiled = reruns.baseline.compiled.values()
        return Audit(
            findings=[*findings, *_outside_reads(reruns, opened)],
            cuts=[to_datetime(time) for time in times if repeats],
            altered=list(dict.fromkeys(sheet.table.label for sheet in reruns.sheets if repeats)),
            compiled=[who for who in compiled if repeats and not who.startswith("Feature")],
            unseen=[*skipped, *_unseen(reruns, opened), *BLIND_SPOTS],
        )


def _first_run(workspace: Workspace) -> tuple[Reruns, I64]:
    try:
        reruns = Reruns(workspace)
        steps = reruns.steps()
    except PluginError as error:
        raise PluginError(
            f"{error}\nThe audit runs in a copy. If a file is missing from it, name that with --include."
        ) from error
    if len(steps) < 2:
        raise ConfigError("The run has only one bar, so there is no future to alter.")
    return reruns, steps


def _work(reruns: Reruns, cuts: list[int], steps: int, run_seconds: float) -> tuple[list[Check], float]:
    """The checks, and roughly how many seconds they take.

    Plain Python is by far the slowest. Where all else is quick, a long run's plugins take turns at being plain,
    so that the turns can share the cores.
    """
    compiled = list(reruns.baseline.compiled)
    plain_seconds = SECONDS_A_PLAIN_CALL * steps * len(reruns.plan.traded) * len(compiled)
    shares = 1 + int(plain_seconds / SECONDS_A_SHARE) if reruns.baseline.all_compiled else 1
    shares = min(shares, MOST_SHARES, len(compiled))
    work: list[Check] = [partial(checks.equals_plain, plugins=compiled[k::shares]) for k in range(shares)]
    work += [partial(checks.ignores_the_future, cut=cut) for cut in cuts]
    cells = sum(sheet.cells for sheet in reruns.sheets)
    return work, plain_seconds + len(cuts) * (1.5 * run_seconds + SECONDS_A_CELL * cells)


def _run_checks(
    pool: Workers,
    workspace: Callable[[Config], Workspace],
    work: list[Check],
    opened: set[Opened],
    progress: Progress | None,
) -> list[Finding]:
    """Each plugin's first finding of each kind. Adds to `opened`."""
    found: dict[Check, list[Finding]] = {}
    if progress:
        progress(0, len(work))
    for check, (findings, files) in pool.map(partial(_run_check, workspace), work, native=False):
        found[check] = findings
        opened |= files
        if any(each.kind == "not_repeatable" for each in findings):
            return findings
        if progress:
            progress(len(found), len(work))
    first: dict[tuple[str, str | None], Finding] = {}
    in_order = (finding for check in work for finding in found[check])
    for finding in sorted(in_order, key=lambda each: (each.time is None, each.time or 0)):
        first.setdefault((finding.kind, finding.plugin), finding)
    return list(first.values())


def _run_check(
    workspace: Callable[[Config], Workspace], run_cache: RunCache, check: Check
) -> tuple[list[Finding], set[Opened]]:
    if not hasattr(run_cache.local, "reruns"):
        run_cache.local.reruns = Reruns(workspace(run_cache.config))
    return check(run_cache.local.reruns), run_cache.local.reruns.opened()


def _inputs(reruns: Reruns) -> set[Path]:
    """The originals of the files that are altered."""
    files = (sheet.table.file for sheet in reruns.sheets)
    return {reruns.workspace.original_of(file.path) for file in files if file}


def _outside_reads(reruns: Reruns, opened: set[Opened]) -> Iterator[Finding]:
    for path in sorted({each.path for each in opened if not each.in_copy} & _inputs(reruns)):
        yield Finding(
            "outside_copy",
            f"A plugin opens {path} itself, where the audit alters nothing, so it may know the future. "
            "Take the data from `bar`, or name the file relative to `__file__`.",
        )


def _unseen(reruns: Reruns, opened: set[Opened]) -> Iterator[str]:
    read = {each.path for each in opened if each.in_copy and each.path.suffix != ".py"} - _inputs(reruns)
    if read:
        names = listed(sorted(path.name for path in read))
        yield f"{names}: read by a plugin, but not in the config, so not altered."
    if reruns.unaltered:
        yield f"{listed(reruns.unaltered)}: not altered, being .xls or .ods, or outside the copy."
