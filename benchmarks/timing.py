"""Timing and tables for the benchmark scripts. Run a script as `python benchmarks/NAME.py`."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def best_times(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    *,
    warm_up: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each contender's shortest time in seconds, by default on the wall clock.

    They take turns, so that a busy spell on the machine slows them all. The warm-up call is not
    timed, which leaves compiling out.
    """
    if warm_up:
        for run in contenders.values():
            run()
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def duration(seconds: float) -> str:
    """`seconds` to three figures, in the unit that suits it."""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, ready to paste into the docs."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=200, markup=False, highlight=False).print(table)


def print_comparison(times_by_work: Mapping[str, Mapping[str, float]]) -> None:
    """One row a piece of work: the time under the name "fxsim" beside the fastest of the others."""
    rows = []
    for work, times in times_by_work.items():
        ours = times["fxsim"]
        theirs, peer = min((seconds, name) for name, seconds in times.items() if name != "fxsim")
        rows.append((work, duration(ours), peer, duration(theirs), f"{theirs / ours:.1f}x"))
    print_table(("Work", "fxsim", "Fastest peer", "Its time", "Ratio"), rows)
