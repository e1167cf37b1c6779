"""The book as it stands, in plain values: what it holds, and what it wants to trade next."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.loop import codes
from fxsim.engine.loop.copying import leverage_cap, weight_in_record
from fxsim.engine.loop.ledger import capital_of, group_cash
from fxsim.engine.loop.order_table import END, LEVELS, Orders, is_open
from fxsim.engine.loop.quantities import DUST, whole_lots
from fxsim.engine.loop.state import SleeveState
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.running.statistics import live_accounts, money_of

_TERMS = ("quantity", "bars", "until", *LEVELS)
STANDING = tuple(f"open order's {term}" for term in _TERMS)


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
        held = [0.0] * len(symbols)
        for account in live_accounts(state):
            book_index = self._book_index[account.sleeve]
            for i, quantity in zip(book_index, account.position.tolist(), strict=True):
                held[i] += quantity
        return {
            "time": clock.last_step if clock.steps else None,
            "steps": clock.steps,
            "trading": clock.trading,
            "currency": self._currency,
            "initial_cash": self._cash,
            "equity": equity,
            "cash": float(group_cash(state.book, state.market)) if clock.trading else self._cash,
            "drawdown": max(1 - equity / stats.peak, 0.0),
            "max_drawdown": stats.max_drawdown,
            "fills": state.fills,
            "halted": codes.LIMITS[state.risk.halted_by] if state.risk.halted_by >= 0 else None,
            "positions": {
                symbols[i]: {"quantity": quantity, "price": marks[i], "value": quantity * units[i]}
                for i, quantity in enumerate(held)
                if quantity
            },
            "wanted": self._wanted(marks, units),
            "orders": list(self._resting()) if state.resting else [],
            "sleeves": {name: self._sleeve(k) for k, name in enumerate(self._names)},
            "uncertainty": {each.who: _uncertainty(each) for each in self._learners},
        }

    def next_orders(self) -> list[dict[str, Any]]:
        """The net trades that wait for a price, and then the sleeves' open orders."""
        state = self._state
        if state.clock.fault == codes.RUINED:
            return []
        wanted = self._wanted(state.market.mark.tolist(), state.market.unit_value.tolist())
        found = [{"symbol": symbol, "kind": "target", **each} for symbol, each in wanted.items()]
        for order in self._resting() if state.resting else ():
            i = self._symbols.index(order["symbol"])
            value = order["quantity"] * state.market.unit_value.item(i)
            found.append(order | {"price": state.market.mark.item(i), "value": value})
        return found

    def _wanted(self, marks: list[float], units: list[float]) -> dict[str, dict[str, float]]:
        state, wanted = self._state, [0.0] * len(self._symbols)
        for account in live_accounts(state):
            for j, quantity in self._next_trades(state.sleeves[account.sleeve], units):
                wanted[self._book_index[account.sleeve][j]] += quantity
        dust = DUST * state.step_equity
        return {
            self._symbols[i]: {"quantity": quantity, "price": marks[i], "value": quantity * units[i]}
            for i, quantity in enumerate(wanted)
            if quantity and (abs(quantity * units[i]) > dust or units[i] == 0.0)
        }

    def _sleeve(self, k: int) -> dict[str, float]:
        money = money_of(self._state, k)
        allocation = self._state.allocator.allocation.item(k)
        return {"allocation": allocation, "capital": money["capital"], "net_pnl": money["net_pnl"]}

    def policy_allocations(self) -> list[F64]:
        """What each policy chose at its latest decision."""
        return [policy.allocation.copy() for policy in self._state.allocator.policies]

    def standing(self) -> Iterator[tuple[str, str, str, float]]:
        """The kind, sleeve, symbol and value of each decision that has no event yet."""
        for k, (name, sleeve) in enumerate(zip(self._names, self._state.sleeves, strict=True)):
            for j, order in _open_orders(sleeve.orders):
                symbol = self._symbols[self._book_index[k][j]]
                for kind, term in zip(STANDING, _TERMS, strict=True):
                    yield kind, name, symbol, float(order[term])
            yield "pause", name, "", float(self._state.allocator.paused[k])

    def _next_trades(self, sleeve: SleeveState, unit_values: list[float]) -> Iterator[tuple[int, float]]:
        """The sleeve's trades at the next price, were that the latest. Weights are sized afresh at the fill."""
        state, account = self._state, sleeve.book_account
        is_due, pending = account.rebalance_pending.tolist(), account.pending_quantity.tolist()
        if not (any(is_due) or any(pending)):
            return
        rebalances = not (state.allocator.paused[account.sleeve] or account.frozen)
        capital = capital_of(account)
        cap = float(leverage_cap(state, sleeve)) if sleeve.copies_record else 1.0
        weights, positions, lots = (
            account.weight.tolist(),
            account.position.tolist(),
            state.market.lot.tolist(),
        )
        for j, i in enumerate(self._book_index[account.sleeve]):
            if is_due[j] and account.copies_record[j]:
                weights[j], pending[j] = weight_in_record(state, sleeve, j) * cap, 0.0
            value = capital * weights[j]
            is_far = abs(value - positions[j] * unit_values[i]) >= sleeve.buffer * capital
            if is_due[j] and rebalances and unit_values[i] > 0 and is_far:
                yield j, whole_lots(value / unit_values[i], lots[i]) - positions[j] + pending[j]
            elif pending[j]:
                yield j, pending[j]

    def _resting(self) -> Iterator[dict[str, Any]]:
        """Open orders and protection, in the book's units. One whose entry has filled is shown by its exits."""
        for name, sleeve, book_index in zip(self._names, self._state.sleeves, self._book_index, strict=True):
            for j, order in _open_orders(sleeve.orders):
                kind, quantity = order["kind"], float(order["quantity"]) * sleeve.scale
                levels: tuple[str, ...] = LEVELS
                if order["quantity"] == 0.0:
                    held = float(sleeve.book_account.position[j]) if self._state.clock.trading else 0.0
                    closed = (
                        min(abs(held), order["guarded"] * sleeve.scale)
                        if kind != codes.PROTECTION
                        else abs(held)
                    )
                    kind, quantity, levels = codes.PROTECTION, 0.0 - math.copysign(closed, held), LEVELS[2:]
                yield {
                    "sleeve": name,
                    "symbol": self._symbols[book_index[j]],
                    "id": int(order["id"]),
                    "kind": codes.ORDER_KINDS[kind],
                    "quantity": quantity,
                    **{level: float(order[level]) for level in levels if not math.isnan(order[level])},
                }


def _open_orders(orders: Orders) -> Iterator[tuple[int, np.void]]:
    """A copy of each open order as it has been amended, with its instrument."""
    for j in np.flatnonzero(orders.first != END).tolist():
        found: dict[int, np.void] = {}
        k = orders.first[j]
        while k != END:
            row = orders.table[k]
            if is_open(row):
                found[row["id"]] = row.copy()
            elif row["is_amendment"] and row["id"] in found:
                for term in ("quantity", *LEVELS):
                    if not math.isnan(row[term]):
                        found[row["id"]][term] = row[term]
            k = row["next"]
        yield from ((j, order) for order in found.values())


def _uncertainty(binding: Binding) -> float | None:
    """The mean, where a plugin has one for each instrument."""
    with binding.in_python() as plugin:
        values = np.asarray(plugin.uncertainty, float).ravel()
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
