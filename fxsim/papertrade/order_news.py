"""Telling subscribers what the book wants to trade, as that changes from one commit to the next."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any

from fxsim.engine.base.durations import to_datetime
from fxsim.engine.loop.events import NextOrder

_TERMS = {field.name for field in fields(NextOrder)}

Key = tuple[str, str, int]  # the sleeve, symbol and id


def _standing(status: dict[str, Any]) -> dict[Key, dict[str, Any]]:
    found = {
        ("", symbol, 0): {
            "sleeve": "",
            "symbol": symbol,
            "id": 0,
            "kind": "target",
            "quantity": each["quantity"],
        }
        for symbol, each in status["wanted"].items()
    }
    for order in status["orders"]:
        found[order["sleeve"], order["symbol"], order["id"]] = {
            name: order[name] for name in order.keys() & _TERMS
        }
    return found


class OrderNews:
    """`status` is that of the latest commit. The orders of one that an earlier release made have not been told."""

    def __init__(self, status: dict[str, Any] | None) -> None:
        self._told = _standing(status) if status and status.get("orders_told") else {}

    def since_last(self, status: dict[str, Any], filled: Collection[str]) -> list[NextOrder]:
        """Ended orders come first. A symbol that has been `filled` may want the same quantity again."""
        status["orders_told"] = True
        before, self._told = self._told, _standing(status) if status["trading"] else {}
        if not (before or self._told):
            return []
        time = to_datetime(status["instant"])
        ended = [
            NextOrder(time, **each, is_open=False) for key, each in before.items() if key not in self._told
        ]
        return ended + [
            NextOrder(time, **each)
            for key, each in self._told.items()
            if each != before.get(key) or (each["kind"] == "target" and each["symbol"] in filled)
        ]
