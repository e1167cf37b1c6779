"""Refusing to use polars in a forked process, where it would wait for ever for its parent's threads."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from fxsim.engine.base.errors import FxsimError

_POLARS_THREAD = re.compile(r"polars-\d|async-executor|tokio")
_threads_were_lost = False
_threads_were_running = False


def refuse_forked_polars() -> None:
    if _threads_were_lost:
        raise FxsimError(
            "This process was forked from one that had used polars, as fxsim does to read data, and polars "
            'hangs after a fork. Spawn it instead: multiprocessing.get_context("spawn"), or context="spawn" '
            "for Gymnasium's AsyncVectorEnv."
        )


def _polars_has_threads() -> bool:
    """Polars starts them when it is first used. Only Linux names a process's threads; elsewhere assume so."""
    if "polars" not in sys.modules or sys.platform != "linux":
        return "polars" in sys.modules
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # the thread has ended
            if _POLARS_THREAD.match(name.read_text(errors="replace")):
                return True
    return False


def _before_fork() -> None:
    global _threads_were_running
    _threads_were_running = _polars_has_threads()


def _in_child() -> None:
    global _threads_were_lost
    _threads_were_lost |= _threads_were_running


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
