"""The buffers that the loop writes events into: a struct for each type, with a column for each field."""

from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from fxsim.engine.base.annotations import dtype_of
from fxsim.engine.base.arrays import F64, I64, U32
from fxsim.engine.loop.events import LOOP_EVENTS, Event
from fxsim.engine.native.structs import Struct

_ARRAY_OF: dict[Any, Any] = {datetime: I64, int: I64, float: F64, float | None: F64, str: U32}


class Generated(Struct):
    """A struct whose fields are worked out from the events' own."""

    _saved = False

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


def _struct(name: str, annotations: dict[str, Any]) -> Any:
    return type(name, (Generated,), {"__annotations__": annotations})


def _arrays(kind: type[Event]) -> dict[str, Any]:
    return {field.name: _ARRAY_OF[field.type] for field in fields(kind)}


# The dtype of each of a type's fields, in order.
COLUMNS = {kind: {name: dtype_of(each) for name, each in _arrays(kind).items()} for kind in LOOP_EVENTS}
# The fields that may be None, which a log holds as NaN.
OPTIONAL = {kind: {each.name for each in fields(kind) if each.type == float | None} for kind in LOOP_EVENTS}
# The fields that are instants.
TIMES = {kind: {each.name for each in fields(kind) if each.type is datetime} for kind in LOOP_EVENTS}

_HEADER = {
    "on": bool,  # somebody subscribes
    "count": int,
    "capacity": int,  # past this many rows the loop returns to Python, which empties the log
    "serial": I64,  # each row's place among the events of all types
}
_LOG_OF = {kind: _struct(f"{kind.__name__}Log", _HEADER | _arrays(kind)) for kind in LOOP_EVENTS}

if TYPE_CHECKING:
    Logs = Generated
else:
    # `ordered` asks for serial numbers, and `serial` is the next one.
    Logs = _struct(
        "Logs", {"ordered": bool, "serial": int} | {kind.log: _LOG_OF[kind] for kind in LOOP_EVENTS}
    )


def new_log(kind: type[Event], capacity: int, spare: int, symbols: int = 0) -> Generated:
    """An empty log with `spare` rows past its capacity. One with no capacity is off."""
    columns = {
        name: np.empty((capacity + spare) * (symbols if name == kind.per_symbol else 1), dtype)
        for name, dtype in COLUMNS[kind].items()
    }
    serial = np.empty(capacity + spare, np.int64)
    log: Generated = _LOG_OF[kind](on=capacity > 0, count=0, capacity=capacity, serial=serial, **columns)
    return log


_OFF = {kind.log: new_log(kind, 0, 0) for kind in LOOP_EVENTS}  # never written, so all runs share them


def new_logs() -> Logs:
    """A run's logs, all of them off."""
    blank: dict[str, Any] = {"ordered": False, "serial": 0, **_OFF}
    return Logs(**blank)
