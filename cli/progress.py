"""A progress bar on standard error, for terminals, once a job has proved to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

PATIENCE = 0.7  # seconds


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """Gives a function of the work done and the total, or None if nobody is watching.

    Meanwhile what plugins print goes to standard error, which keeps standard output for the result.
    """
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield None
            return
        from rich.progress import Progress

        from fxsim.cli.summary import PrintableConsole

        bar = Progress(console=PrintableConsole(stderr=True), transient=True, auto_refresh=False)
        task = bar.add_task(label, total=None)
        due = time.monotonic() + PATIENCE

        def update(done: int, total: int | None) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + 0.1
                bar.start()
                bar.update(task, completed=done, total=total and max(total, done), refresh=True)

        try:
            yield update
        finally:
            if bar.live.is_started:
                bar.stop()
