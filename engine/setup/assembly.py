"""Binds a blueprint's plugins to the loop's state: what each is handed, and how it is called."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import read_only
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.costs import QuotedSpread
from fxsim.engine.loop import codes, state as loop
from fxsim.engine.loop.allocation import TRACE
from fxsim.engine.native.arena import packed
from fxsim.engine.plugins.base import engine_value, snake_case
from fxsim.engine.plugins.binding import Binding
from fxsim.engine.plugins.contexts import Bar, Book, Trade
from fxsim.engine.plugins.failures import blamed
from fxsim.engine.plugins.kinds import Cost, Policy, Sleeve, Stage
from fxsim.engine.plugins.scope import Scope
from fxsim.engine.setup import initial_state
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.empty_state import EmptyState
from fxsim.engine.setup.wiring import Wiring, bar_fields

_ENTRY_FIELDS = ("entry_price", "entry_time", "open_pnl")


def name_of(plugin: Stage) -> str:
    return plugin.name or plugin._label or snake_case(type(plugin).__name__)


def sleeve_names(sleeves: Sequence[Sleeve]) -> list[str]:
    """Unnamed sleeves of one kind are numbered from the second on."""
    names, seen = [], Counter[str]()
    for sleeve in sleeves:
        seen[name_of(sleeve)] += 1
        count = seen[name_of(sleeve)]
        names.append(name_of(sleeve) if sleeve.name or count == 1 else f"{name_of(sleeve)}_{count}")
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise ConfigError(f"Two sleeves are named '{name}'. Give each its own `name`.")
    return names


def allocations_of(sleeves: Sequence[Sleeve]) -> list[float]:
    """Sleeves without an allocation share equally what the others leave."""
    given = [sleeve.allocation for sleeve in sleeves if sleeve.allocation is not None]
    rest, open_ = 1.0 - math.fsum(given), len(sleeves) - len(given)
    if rest < -1e-9 or (open_ and rest < 1e-9):
        raise ConfigError(
            f"The sleeves' allocations add up to {1 - rest:g}{', leaving nothing for the rest' if open_ else ''}. "
            "They are fractions of the cash, at most 1 in all; leverage comes from a sleeve's weights."
        )
    return [rest / open_ if sleeve.allocation is None else sleeve.allocation for sleeve in sleeves]


def choose_instruments(blueprint: Blueprint, plugin: Sleeve | Cost, who: str) -> list[int]:
    if plugin.symbols is None:
        return [i for i, each in enumerate(blueprint.instruments) if each.tradable]
    index = {symbol: i for i, symbol in enumerate(blueprint.symbols)}
    for symbol, count in Counter(plugin.symbols).items():
        if symbol not in index:
            raise ConfigError(f"{who}: the data has no symbol '{symbol}'. {suggestion(symbol, index)}")
        if count > 1 or not blueprint.instruments[index[symbol]].tradable:
            raise ConfigError(f"{who}: '{symbol}' is {'listed twice' if count > 1 else 'not tradable'}.")
    return [index[symbol] for symbol in plugin.symbols]


def _check_kind_is_declared(policy: Policy, who: str, earlier: Sequence[Policy]) -> None:
    """What a policy does between its decisions matters only if an earlier one decides meanwhile."""
    if policy.multiplies or policy.outright or not policy.allocates:
        return
    for other in earlier:
        is_slower = policy.every in ("week", "month") or other.every == "bar"
        if other.allocates and other.every != policy.every and is_slower:
            raise ConfigError(
                f"{who} decides every {policy.every}, and '{name_of(other)}' before it every {other.every}. Say on "
                "its class what holds in between: `multiplies = True` keeps the factor that it gave each sleeve, "
                "and `outright = True` keeps its allocations."
            )


class Assembly:
    def __init__(self, blueprint: Blueprint, plain: bool) -> None:
        if not blueprint.sleeves or not any(each.tradable for each in blueprint.instruments):
            raise ConfigError("A run needs at least one sleeve and one tradable instrument.")
        self.blueprint = blueprint
        self.sleeve_names = sleeve_names(blueprint.sleeves)
        self.sleeves: list[Binding] = []
        self._policies: list[Policy] = []
        costs = list(blueprint.costs)
        if quoted := [each.symbol for each in blueprint.instruments if each.has_quotes and each.tradable]:
            costs.insert(0, QuotedSpread(symbols=quoted))
        self.cost_names = list(dict.fromkeys(map(name_of, costs)))
        chosen = [
            choose_instruments(blueprint, sleeve, f"Sleeve '{name}'")
            for sleeve, name in zip(blueprint.sleeves, self.sleeve_names, strict=True)
        ]
        self._base = np.array(allocations_of(blueprint.sleeves))
        self._scope = self._whole_scope()
        with packed(len(blueprint.instruments) == len(chosen) == 1):
            self.state = state = EmptyState(blueprint, self._base, self._scope.bar, len(costs)).build(chosen)
        self.wiring = Wiring(state.clock, state.market, plain)
        for k, sleeve in enumerate(blueprint.sleeves):
            self._bind_sleeve(k, sleeve, chosen[k])
        state._rebind("costs", [self._bind_cost(cost) for cost in costs])
        state.allocator._rebind("policies", [self._bind_policy(policy) for policy in blueprint.policies])

    def _whole_scope(self) -> Scope:
        blueprint = self.blueprint
        bar = min(blueprint.instruments[i].bar for i in blueprint.calendar)
        symbols = tuple(blueprint.symbols)
        scope = Scope((), (), bar, blueprint.periods_per_year, blueprint.currency, blueprint.series, symbols)
        return replace(scope, start=blueprint.start)

    def _scope_of(self, chosen: Sequence[int]) -> Scope:
        instruments = tuple(self.blueprint.instruments[i] for i in chosen)
        names, bar = tuple(each.symbol for each in instruments), min(each.bar for each in instruments)
        return replace(self._scope, names=names, instruments=instruments, bar=bar)

    def _calendar_fields(self, n: int) -> dict[str, Any]:
        clock = self.state.clock
        return {"n": n, "time": clock._cell("now"), "day": clock._cell("day"), "month": clock._cell("month")}

    def _bind_sleeve(self, k: int, original: Sleeve, chosen: list[int]) -> None:
        state, sleeve, who = self.state, self.state.sleeves[k], f"Sleeve '{self.sleeve_names[k]}'"
        record, scope = sleeve.record_account, self._scope_of(chosen)
        home = self.wiring.place(sleeve.bars, scope)
        every = engine_value(original, "every")
        with blamed(who, "while it was set up"):
            place = self.wiring.place_for(home, every)
        if place is not home:
            sleeve._rebind("bars", place.view)
            sleeve.has_longer_bars = True
            place.view.active = False
            longer = (each._replace(bar=max(each.bar, place.scope.bar)) for each in scope.instruments)
            scope = replace(place.scope, instruments=tuple(longer))
        plugin = original._for_run(scope)
        plugin.symbols = list(scope.names)
        sleeve.sizes_from_equity = plugin.sizes_from_equity
        fields = {
            **self._calendar_fields(len(chosen)),
            **bar_fields(sleeve.bars),
            "target": sleeve.target,
            "position": read_only(record.position),
            "entry_price": read_only(record.entry_price),
            "entry_time": read_only(record.entry_time),
            "open_pnl": read_only(sleeve.open_pnl),
            "equity": record._cell("equity"),
            "trading": state.clock._cell("trading"),
            "rebalancing": sleeve._cell("rebalancing"),
            "_now": state.clock._cell("now"),
            "_peak": sleeve.stats._cell("peak"),
            "_trading": state.clock._cell("trading"),
            "_orders": sleeve.orders,
            "_orders_changed": state._cell("orders_changed", writable=True),
            "_close": read_only(sleeve.bars.close),
            "_spread": read_only(sleeve.bars.spread),
            "_position": read_only(record.position),
            "_pending": read_only(record.pending_quantity),
            "_order_controlled": read_only(record.order_controlled),
            "_signed": read_only(np.array([each.signed for each in scope.instruments])),
            "_instrument": read_only(record.instrument),
            "_unit": read_only(state.market.unit_value),
            **self.wiring.outputs(plugin, who, home, every=every),
        }
        binding = self.wiring.bind(plugin, who, Bar.of(fields))
        self.sleeves.append(binding)
        sleeve._rebind("call", binding.call)
        # Compiled code that never names them cannot read them, so they need not be worked out.
        record.keeps_entries = not binding.is_compiled or not binding.names.isdisjoint(_ENTRY_FIELDS)
        is_scheduled = sleeve.schedule != codes.ON_CHANGE
        sleeve.needs_care = (
            record.keeps_entries or is_scheduled or sleeve.has_longer_bars or state.clock.delay > 0
        )

    def _bind_cost(self, original: Cost) -> loop.CostState:
        state, sheet, who = self.state, self.state.sheet, f"Cost '{name_of(original)}'"
        n, view = len(sheet.quantity), initial_state.alias_view(state.market.bars)
        plugin, applies = original._for_run(self._scope_of(range(n))), initial_state.flags(n)
        applies[choose_instruments(self.blueprint, plugin, who)] = True
        name = self.cost_names.index(name_of(plugin))
        cost = loop.CostState(call=loop.Call(), name=name, applies=applies, narrow=plugin.symbols is not None)
        fields = {
            "n": n,
            "time": state.clock._cell("now"),
            "quantity": read_only(sheet.quantity),
            "price": read_only(state.market.mark),
            "spread": read_only(state.market.spread),
            "notional": read_only(sheet.notional),
            "maker": read_only(sheet.maker),
            **{name: sheet._cell(name) for name in ("equity", "switched")},
            "_is_live": sheet._cell("is_live"),
            "_worth": read_only(state.market.worth),
            **{name: cost._cell(name) for name in ("traded", "flow", "turnover")},
            "_applies": read_only(applies),
            "_cost": sheet.cost,
            "_total": cost._cell("charge", writable=True),
            **self.wiring.outputs(plugin, who, self.wiring.place(view, plugin.scope)),
        }
        if view.features:
            state._rebind("views", [*state.views, view])
        cost._rebind("call", self.wiring.bind(plugin, who, Trade.of(fields)).call)
        return cost

    def _bind_policy(self, original: Policy) -> loop.PolicyState:
        state, allocator, who = self.state, self.state.allocator, f"Policy '{name_of(original)}'"
        names = tuple(self.sleeve_names)
        days = self.wiring.place(
            allocator.days, replace(self._scope, names=names, bar=max(self._scope.bar, DAY))
        )
        bars = self.wiring.place(allocator.bars, replace(self._scope, names=names))
        place = bars if original.every == "bar" else days
        plugin = original._for_run(place.scope)
        _check_kind_is_declared(plugin, who, self._policies)
        self._policies.append(plugin)
        allocation = np.maximum(self._base, TRACE if plugin.multiplies else 0.0)
        fields = {
            **self._calendar_fields(len(names)),
            "equity": state.book._cell("equity"),
            "peak": state.book.stats._cell("peak"),
            "allocation": allocation,
            "paused": allocator.paused,
            "rule": allocator._cell("rule", writable=plugin.selects),
            "_trading": state.clock._cell("trading"),
            **self.wiring.outputs(plugin, who, place, days),
        }
        call = self.wiring.bind(plugin, who, Book.of(fields)).call
        schedule = codes.SCHEDULES.index(plugin.every)
        return loop.PolicyState(
            allocates=plugin.allocates,
            multiplies=plugin.multiplies,
            call=call,
            schedule=schedule,
            allocation=allocation,
            given=allocation.copy(),
        )
