"""Lets a second Ctrl-C end the process when compiled code never comes back to Python.

Python handles a signal only between its own instructions, so it never hears one that arrives while a compiled
plugin loops for ever. The handler here is native code, which needs no GIL.
"""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from fxsim.engine.native.entry_points import compile_stage
from fxsim.engine.native.intrinsics import pass_on_ctrl_c
from fxsim.engine.native.structs import Struct

_get_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
_SIGACTION_BYTES = 256  # more than any platform's `struct sigaction`


class _Unused(Struct):
    unused: int


def _on_ctrl_c(first: _Unused, second: _Unused) -> None:
    pass_on_ctrl_c()


@contextmanager
def second_ctrl_c_exits() -> Iterator[None]:
    """In this block the first Ctrl-C reaches Python's handler as usual, and the second ends the process.

    It costs some microseconds, so it goes round a whole run and not round each step. It is also a decorator.
    """
    in_python = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(in_python):
        yield  # only the main thread hears Ctrl-C, and the process may be ignoring it
        return
    handler = compile_stage(_on_ctrl_c, _Unused._layout, _Unused._layout).c_address
    if _get_handler(signal.SIGINT) == handler:
        yield  # an outer block goes on counting
        return
    restore = _save_handler()
    try:
        _set_handler(signal.SIGINT, handler)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is in_python:  # or else the block set one that is meant to stay
            restore()


def _save_handler() -> Callable[[], object]:
    """Return a function that puts back the present native handler, with its flags. It may be a library's."""
    if sys.platform == "win32":
        return partial(_set_handler, signal.SIGINT, _get_handler(signal.SIGINT))
    saved = ctypes.create_string_buffer(_SIGACTION_BYTES)
    ctypes.pythonapi.sigaction(signal.SIGINT, None, saved)
    return partial(ctypes.pythonapi.sigaction, signal.SIGINT, saved, None)
