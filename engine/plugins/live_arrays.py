"""What can be told about a plugin from its code and its attributes."""

import sys
from collections import deque
from types import FunctionType
from typing import Any

import numpy as np

from fxsim.engine.base.ownership import is_fxsims, is_installed, is_the_engines
from fxsim.engine.loop.state import SleeveState
from fxsim.engine.native.code_graph import read_code
from fxsim.engine.native.structs import Context
from fxsim.engine.plugins.base import Plugin, per_class


@per_class
def reads_equity(cls: type[Plugin]) -> bool:
    """Whether its methods, or the functions and modules that they name, mention `equity`."""
    classes = [base for base in cls.__mro__[:-1] if not is_the_engines(base)]
    waiting = [value for base in classes for value in vars(base).values() if isinstance(value, FunctionType)]
    seen = set(waiting)
    while waiting:
        function = waiting.pop()
        names = read_code(function.__code__)[1]
        if "equity" in names:
            return True
        named = [function.__globals__.get(name) for name in names]
        named += [vars(each).get(name) for each in named if isinstance(each, type(sys)) for name in names]
        helpers = {each for each in named if isinstance(each, FunctionType) and _is_users(each)} - seen
        waiting += helpers
        seen |= helpers
    return False


def _is_users(function: FunctionType) -> bool:
    return not (is_installed(function.__code__.co_filename) or is_fxsims(function.__module__))


class WatchedEquity(np.ndarray[Any, Any]):
    """The cell behind `bar.equity`, for plain code that may reach it in a way that cannot be told beforehand."""

    sleeve: SleeveState

    def item(self, *_: Any) -> Any:
        self.sleeve.reads_equity = True
        return super().item()


def equity_cell(sleeve: SleeveState) -> Any:
    cell: Any = sleeve.record_account._cell("equity")
    if not sleeve.reads_equity:
        cell = cell.view(WatchedEquity)
        cell.sleeve = sleeve
    return cell


def kept_live_array(plugin: Plugin, context: Context) -> tuple[str, str] | None:
    """An attribute that holds one of the context's changing arrays, not a copy, and that array's name."""
    fields = vars(context).items()
    live = {name: each for name, each in fields if isinstance(each, np.ndarray) and not each.flags.writeable}
    for attribute, value in vars(plugin).items():
        kept: Any = value[-1] if isinstance(value, list | deque) and value else value
        for name, array in live.items() if isinstance(kept, np.ndarray) else ():
            if np.may_share_memory(kept, array):
                return attribute, name
    return None
