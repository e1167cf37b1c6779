"""The book as it stands, in plain values: what it holds, and what it wants to trade next."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop import codes
from fxsim.engine.loop.days import gross_pnl
from fxsim.engine.loop.ledger import capital_of, group_cash
from fxsim.engine.loop.quantities import DUST, whole_lots
from fxsim.engine.loop.sizing import weight_in_record
from fxsim.engine.loop.state import SleeveState
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.running.simulation import Simulation

_ORDER_FIELDS = ("quantity", "limit", "stop", "bars", "until")
_BRACKET_FIELDS = ("stop_loss", "take_profit", "trail")
STANDING = (*(f"open order's {field}" for field in _ORDER_FIELDS), *_BRACKET_FIELDS)


class BookView:
    def __init__(self, simulation: Simulation) -> None:
        self._state, assembly = simulation.state, simulation.assembly
        self._symbols, self._names = simulation.blueprint.symbols, assembly.sleeve_names
        self._currency, self._cash = simulation.blueprint.currency, simulation.blueprint.cash
        self._book_index = [sleeve.book_account.instrument.tolist() for sleeve in self._state.sleeves]
        self._learners = [each for each in assembly.wiring.bindings if hasattr(each.plugin, "uncertainty")]

    def now(self) -> dict[str, Any]:
        state, symbols = self._state, self._symbols
        clock, stats, equity = state.clock, state.book.stats, state.step_equity
        marks, units = state.market.mark.tolist(), state.market.unit_value.tolist()
        held, wanted = [0.0] * len(symbols), [0.0] * len(symbols)
        for k, (sleeve, book_index) in enumerate(zip(state.sleeves, self._book_index, strict=True)):
            for i, quantity in zip(book_index, sleeve.book_account.position.tolist(), strict=True):
                held[i] += quantity
            for j, quantity in self._wishes(k, sleeve, units):
                wanted[book_index[j]] += quantity
        return {
            "time": clock.last_step if clock.steps else None,
            "steps": clock.steps,
            "trading": clock.trading,
            "currency": self._currency,
            "initial_cash": self._cash,
            "equity": equity,
            "cash": float(group_cash(state.book, state.market)),
            "drawdown": max(1 - equity / stats.peak, 0.0),
            "max_drawdown": stats.max_drawdown,
            "fills": state.fills,
            "halted": codes.LIMITS[state.risk.halted_by] if state.risk.halted_by >= 0 else None,
            "positions": {
                symbols[i]: {"quantity": quantity, "price": marks[i], "value": quantity * units[i]}
                for i, quantity in enumerate(held)
                if quantity
            },
            "wanted": {
                symbols[i]: {"quantity": quantity, "price": marks[i], "value": quantity * units[i]}
                for i, quantity in enumerate(wanted)
                if abs(quantity * units[i]) > DUST * equity
            },
            "orders": list(self._resting()) if state.resting else [],
            "sleeves": {
                name: {
                    "allocation": allocation,
                    "capital": sleeve.book_account.equity,
                    "net_pnl": gross_pnl(sleeve.book_account)
                    + sleeve.book_account.carry
                    - sleeve.book_account.costs,
                }
                for name, sleeve, allocation in zip(
                    self._names, state.sleeves, state.allocator.allocation.tolist(), strict=True
                )
            },
            "uncertainty": {each.who: _uncertainty(each) for each in self._learners},
        }

    def policy_allocations(self) -> list[F64]:
        """What each policy chose at its latest decision."""
        return [policy.allocation.copy() for policy in self._state.allocator.policies]

    def standing(self) -> Iterator[tuple[str, str, str, float]]:
        """The kind, sleeve, symbol and value of each decision that has no event yet."""
        for k, (name, sleeve) in enumerate(zip(self._names, self._state.sleeves, strict=True)):
            orders = sleeve.orders
            symbols = [self._symbols[i] for i in self._book_index[k]]
            for order in orders.table[: orders.count]:
                for field in _ORDER_FIELDS:
                    yield f"open order's {field}", name, symbols[order["j"]], float(order[field])
            for table in (orders.next_brackets, orders.brackets):
                for j in np.flatnonzero(table["live"] > 0):
                    yield from (
                        (field, name, symbols[j], float(table[j][field])) for field in _BRACKET_FIELDS
                    )
            yield "pause", name, "", float(self._state.allocator.paused[k])

    def _wishes(self, k: int, sleeve: SleeveState, units: list[float]) -> Iterator[tuple[int, float]]:
        """The sleeve's trades at the next price, were that the latest. The fill itself sizes them afresh."""
        state, share = self._state, sleeve.book_account
        due, owed = share.rebalance_pending.tolist(), share.pending_quantity.tolist()
        if not (any(due) or any(owed)):
            return
        rebalances, capital = not (state.allocator.paused[k] or share.frozen), capital_of(share)
        weights, positions, lots = share.weight.tolist(), share.position.tolist(), state.market.lot.tolist()
        for j, i in enumerate(self._book_index[k]):
            if due[j] and sleeve.book_account.copies_record[j]:
                weights[j], owed[j] = weight_in_record(state, sleeve, j), 0.0
            if due[j] and rebalances and units[i] > 0:
                yield j, whole_lots(capital * weights[j] / units[i], lots[i]) - positions[j] + owed[j]
            elif owed[j]:
                yield j, owed[j]

    def _resting(self) -> Iterator[dict[str, Any]]:
        """Open orders and protection, in the book's units."""
        for name, sleeve, book_index in zip(self._names, self._state.sleeves, self._book_index, strict=True):
            orders = sleeve.orders
            for order in orders.table[: orders.count]:
                yield {
                    "sleeve": name,
                    "symbol": self._symbols[book_index[order["j"]]],
                    "kind": codes.ORDER_KINDS[order["kind"]],
                    "quantity": float(order["quantity"]) * sleeve.scale,
                    **_levels(order, ("limit", "stop")),
                }
            for j in np.flatnonzero(orders.next_brackets["live"] | orders.brackets["live"]):
                bracket = (orders.next_brackets if orders.next_brackets["live"][j] else orders.brackets)[j]
                if bracket["live"] == 1:
                    yield {
                        "sleeve": name,
                        "symbol": self._symbols[book_index[j]],
                        "kind": "protection",
                        "quantity": 0.0 - float(sleeve.book_account.position[j]),
                        **_levels(bracket, ("stop_loss", "take_profit", "trail")),
                    }


def _levels(order: np.void, names: tuple[str, ...]) -> dict[str, float]:
    return {name: float(order[name]) for name in names if not math.isnan(order[name])}


def _uncertainty(binding: Binding) -> float | None:
    """The mean, where a plugin has one for each instrument."""
    with binding.in_python() as plugin:
        values = np.asarray(plugin.uncertainty, float).ravel()
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
