"""Noticing which files a user's code opens."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from fxsim.config.plugin_loader import PluginLoader
from fxsim.engine.base.ownership import is_engine_module, is_fxsims
from fxsim.planning.plan import Plan

_MAKE_PLUGINS = PluginLoader.__module__, Plan.__module__

_watchers: list[set[Path]] = []


@contextmanager
def opened_files(opened: set[Path]) -> Iterator[None]:
    """Add to `opened` the files that plugins read through Python. Native readers, such as polars, go unseen."""
    _install()
    _watchers.append(opened)
    try:
        yield
    finally:
        _watchers.pop()


@cache
def _install() -> None:
    sys.addaudithook(_hear)  # a hook cannot be removed, so there is only ever one


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watchers:
        return
    path, _, flags = arguments
    if not isinstance(path, int) and not flags & os.O_WRONLY and _asked_by_plugin(sys._getframe(1)):
        _watchers[-1].add(Path(os.path.abspath(os.fsdecode(path))))


def _asked_by_plugin(frame: FrameType | None) -> bool:
    """Whether the nearest of fxsim's own frames is one that calls plugins, rather than one that reads data."""
    while frame and not is_fxsims(module := str(frame.f_globals.get("__name__"))):
        frame = frame.f_back
    return frame is not None and (is_engine_module(module) or module in _MAKE_PLUGINS)
