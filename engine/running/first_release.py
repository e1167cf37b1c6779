"""Taking over the book in a snapshot by fxsim 0.1.0, whose loop kept it in other fields."""

import json
import math
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.ownership import is_fxsims
from fxsim.engine.loop.codes import PROTECTION
from fxsim.engine.loop.ledger import hedge, revalue_group
from fxsim.engine.loop.order_table import END, Orders
from fxsim.engine.loop.orders.upkeep import tidy
from fxsim.engine.loop.round_trips import begin_held
from fxsim.engine.loop.state import AccountState, MarketState, SleeveState, State
from fxsim.engine.native.structs import Shared
from fxsim.engine.plugins.base import adapter, attributes, reserved, table_parameters
from fxsim.engine.plugins.binding import Binding, Snapshot
from fxsim.engine.plugins.kinds import Feature
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.running.state_map import locations
from fxsim.engine.setup.linking import link_orders

# Fields that have kept their names and meanings, by struct.
_STATE = ("step_equity", "fills")
_CLOCK = ("steps", "start", "trading", "first_step", "first_day", "day_stepped", "mark_put_off")
_MARKET = ("mark", "spread", "worth", "rate", "waiting")
_ALLOCATOR = ("allocation", "paused", "decisions", "rule", "rule_traded", "switches")
_CARRY = ("accrued_at", "cash_index", "totals")
_RISK = ("halted_by", "halted_at", "close_outs", "ambiguous_bars", "borrowed", "shorted")
_ACCOUNT = ("position", "equity", "frozen", "unallocated", "resize", "funded", "costs", "carry")
_CANCELLED = -1  # a bracket's `live`


class _Old:
    """The part of a snapshot under one path."""

    def __init__(self, snapshot: Snapshot, path: str) -> None:
        self._snapshot, self._path = snapshot, path

    def __getitem__(self, name: str) -> Any:
        return self._snapshot[f"{self._path}.{name}"]

    def part(self, name: str) -> "_Old":
        return _Old(self._snapshot, f"{self._path}.{name}")

    def copy_to(self, struct: Shared, names: Iterable[str] | None = None) -> None:
        for each in locations(struct):
            if each.owner is struct and (names is None or each.field.name in names):
                each.write(self[each.field.name])


def is_of_first_release(snapshot: Snapshot) -> bool:
    return "state.book.track.peak" in snapshot


def take_book(simulation: Simulation, snapshot: Snapshot) -> None:
    """Give the snapshot's money, positions, orders and users' plugins to a simulation that has warmed up to it.

    Features and the built-in plugins keep what they have learnt in the warm-up. Round trips begin here.
    """
    state, old = simulation.state, _Old(snapshot, "state")
    market, book = state.market, state.book
    old.copy_to(state, _STATE)
    for name, fields in {"clock": _CLOCK, "market": _MARKET, "carry": _CARRY, "risk": _RISK}.items():
        old.part(name).copy_to(getattr(state, name), fields)
    old.part("allocator").copy_to(state.allocator, _ALLOCATOR)
    for k, policy in enumerate(state.allocator.policies):
        old.part(f"allocator.policies.{k}").copy_to(policy, ("period", "allocation", "given"))
    state.allocator.rule_in_force = state.allocator.rule
    state.risk.refusals[: len(old["risk.refusals"])] = old["risk.refusals"]
    market.unit_value[:] = old["market.unit"]
    for k, cost in enumerate(state.costs):
        cost.paid = old[f"book.costs.{k}.paid"].item()
        book.day_turnover[k] = old[f"book.costs.{k}.turnover"]
    for k, sleeve in enumerate(state.sleeves):
        _take_sleeve(state, sleeve, old.part(f"sleeves.{k}"))
    if state.clock.trading:
        book.is_live = True
        old.part("book").copy_to(book, ("reserve",))
        old.part("book.track").copy_to(book.stats)
    for group in (book, *(sleeve.record_group for sleeve in state.sleeves)):
        group.entry_price[:] = np.nan_to_num(market.mark)
        if market.has_hedged:
            hedge(group, market)
        revalue_group(group, market)
    for sleeve in state.sleeves if state.clock.trading else ():
        begin_held(state, sleeve)
    _take_plugins(simulation.plugins, snapshot)
    tidy(state)
    if state.resting:
        link_orders(state, simulation.blueprint)
    simulation.bus.discard()


def _take_sleeve(state: State, sleeve: SleeveState, old: _Old) -> None:
    record, account = sleeve.record_account, sleeve.book_account
    shown = sleeve.level * record.equity
    old.copy_to(sleeve, ("period", "target", "accepted", "scale", "days_without_data"))
    old.part("solo.track").copy_to(sleeve.stats)
    if not (state.lone and state.clock.trading):
        _take_account(record, old.part("record"), state.market)
        sleeve.record_group.reserve = 0.0
    if state.clock.trading:
        _take_account(account, old.part("share"), state.market)
        if not state.lone:
            account.weight[:] = old["share.weight"]
            sleeve.copies_record = bool(account.copies_record.any())
        elif record.equity > 0.0:  # its record was before costs, and is now the book
            old_to_new = record.equity / old["record.equity"].item()
            sleeve.stats.peak *= old_to_new
            sleeve.stats.trough *= old_to_new
            sleeve.stats.marked *= old_to_new
    record.order_controlled[:] = old["record.loose"]
    record.switched = account.switched = old["switched"].item()
    sleeve.ruined = record.frozen and record.equity <= 0.0
    if min(shown, record.equity) > 0.0:  # policies must see no jump from the record that they were warmed on
        sleeve.level = shown / record.equity
    _take_orders(sleeve.orders, old.part("orders"), record)


def _take_account(account: AccountState, old: _Old, market: MarketState) -> None:
    """Cash was kept in each currency. Entry prices were not kept, so the marks stand in."""
    old.copy_to(account, _ACCOUNT)
    account.cash = float(old["cash"] @ market.rate)
    account.loans[:] = 0.0
    account.rebalance_pending[:] = old["due"]
    account.pending_quantity[:] = old["owed"]
    account.copies_record[:] = old["follows"]
    is_held = account.position != 0.0
    account.entry_price[:] = np.where(is_held, market.mark[account.instrument], np.nan)
    account.entry_time[:] = np.where(is_held, market.closed_at[account.instrument], 0)


def _take_orders(orders: Orders, old: _Old, record: AccountState) -> None:
    orders.first[:] = orders.free = END
    orders.used = 0
    for each in old["table"][: old["count"]]:
        if each["quantity"] != 0.0 and not each["cancelled"]:
            order = _new_row(orders, each["j"], each, ("kind", "armed", "quantity", "limit", "stop"))
            order["side"] = np.sign(each["quantity"])
            order["volume_share"] = each["share"]
    for j, (wish, in_force) in enumerate(zip(old["wished"], old["brackets"], strict=True)):
        bracket = wish if wish["live"] else in_force
        if bracket["live"] not in (0, _CANCELLED):
            order = _new_row(orders, j, bracket, ("side", "stop_loss", "take_profit", "trail", "best"))
            order["kind"] = PROTECTION
            is_guarding = in_force["live"] and in_force["side"] * record.position[j] > 0.0
            if is_guarding and in_force["trail"] > 0.0:
                order["best"] = in_force["best"]
            if is_guarding and bracket is in_force:
                order["armed"] = True
                order["guarded"] = math.inf


def _new_row(orders: Orders, j: int, old: np.void, terms: Iterable[str]) -> np.void:
    """An order with a new id, which is yet to be logged as placed."""
    k = orders.used
    orders.used += 1
    orders.table[k] = orders.blank[0]
    if orders.first[j] == END:
        orders.first[j] = k
    else:
        orders.table[orders.last[j]]["next"] = k
    orders.last[j] = k
    order: np.void = orders.table[k]
    order["id"] = orders.placed[j] * len(orders.placed) + j + 1
    orders.placed[j] += 1
    for term in ("until", "bars", *terms):
        order[term] = old[term]
    return order


def _take_plugins(bindings: Iterable[Binding], snapshot: Snapshot) -> None:
    """Features were numbered another way, so a user's plugin is found by the names of its attributes."""
    stored: defaultdict[str, Snapshot] = defaultdict(dict)
    for path, array in snapshot.items():
        if path.startswith("plugins."):
            _, number, name = path.split(".", 2)
            stored[number][name] = array
    waiting = [stored[number] for number in sorted(stored, key=int)]
    for binding in bindings:
        cls = type(binding.plugin)
        if isinstance(binding.plugin, Feature) or is_fxsims(cls.__module__):
            continue
        saved, fixed = binding.save(), {*reserved(cls), *table_parameters(cls)}
        needed = {name for name in (*attributes(cls), "save()") if name in saved} - fixed
        fits = (k for k, each in enumerate(waiting) if needed <= each.keys() <= saved.keys())
        if (k := next(fits, None)) is not None:
            _take_plugin(binding, waiting.pop(k))
        elif needed:
            raise ConfigError(f"The checkpoint has no state that fits {binding.who}.")


def _take_plugin(binding: Binding, stored: Snapshot) -> None:
    with binding.in_python() as plugin:
        for name, array in stored.items():
            current = getattr(plugin, name, None)
            if name == "save()":
                plugin.load(json.loads(array.tobytes()))
            elif array.dtype.kind != "S":
                setattr(plugin, name, array.copy() if array.ndim else array.item())
            elif isinstance(current, np.random.Generator):
                current.bit_generator.state = json.loads(array.tobytes())
            elif not isinstance(current, str):  # text may be a path, which has been made anew
                value = adapter(type(plugin), name).validate_json(array.tobytes())
                setattr(plugin, name, deque(value, current.maxlen) if isinstance(current, deque) else value)
