"""Calling one user's function on a frame."""

import copy
from types import MethodType
from typing import Any

from fxsim.engine.base.errors import PluginError
from fxsim.engine.features.computed import Lookup
from fxsim.engine.functions.frames import Frame
from fxsim.engine.functions.results import Result, Unreadable, read_result
from fxsim.engine.plugins.base import Plugin
from fxsim.engine.plugins.failures import raised


class Call:
    def __init__(self, lookup: Lookup, who: str) -> None:
        self.lookup, self.who = lookup, who
        self.keywords = {
            name: each for name, each in (lookup.keywords or {}).items() if not isinstance(each, Plugin)
        }

    def __call__(self, frame: Frame, count: int | None = None) -> Result:
        """The result for the frame's first `count` rows, or all. Every call has its own copies of the arguments."""
        count = count or len(frame)
        series = {name: each.iloc[:count].copy() for name, each in frame.series.items()}
        try:
            returned = self._copy()(frame.table.iloc[:count].copy(), **copy.deepcopy(self.keywords), **series)
        except Exception as error:
            bars = f"the bars of {frame.symbol}" if frame.symbol else "the closes"
            raise raised(self.who, f"on {bars} up to {frame.name_row(count - 1)}", error) from error
        try:
            return read_result(returned, frame, count)
        except Unreadable as problem:
            raise PluginError(f"{self.who}: its function returns {problem}{self.place}") from None

    @property
    def place(self) -> str:
        """A last line for a message, which says where the function is written."""
        function = self.lookup.function
        code = getattr(getattr(function, "func", function), "__code__", None)
        return f"\n  {code.co_filename}, line {code.co_firstlineno}" if code else ""

    def _copy(self) -> Any:
        """An object that fits itself at its first call must not bring what it learnt to the next."""
        function = self.lookup.function
        if isinstance(function, MethodType) and isinstance(owner := function.__self__, Plugin):
            return MethodType(function.__func__, owner._for_run(owner.scope))
        return copy.deepcopy(function)
