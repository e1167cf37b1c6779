"""Finding a plugin that keeps one of the loop's live arrays, where it meant to keep a copy."""

from collections import deque
from typing import Any

import numpy as np

from fxsim.engine.native.structs import Context
from fxsim.engine.plugins.base import Plugin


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
