"""Puts the loop's structs together for one blueprint, before any plugin is bound to them."""

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, MONTH, WEEK
from fxsim.engine.loop import codes, state as loop
from fxsim.engine.loop.event_logs import new_logs
from fxsim.engine.loop.path_state import Walk
from fxsim.engine.plugins.base import engine_value
from fxsim.engine.setup import initial_state
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.month_ends import month_ends


class EmptyState:
    """`base` has the sleeves' allocations, `bar` is the book's shortest, and `costs` counts its costs."""

    def __init__(self, blueprint: Blueprint, base: F64, bar: int, costs: int) -> None:
        self.blueprint = blueprint
        self._base = base
        self._bar = bar
        self._cost_count = costs
        self._lone = len(base) == 1 and not blueprint.policies

    def build(self, chosen: list[list[int]]) -> loop.State:
        blueprint, count = self.blueprint, len(chosen)
        market = initial_state.new_market(blueprint, {blueprint.benchmark}.union(*chosen) - {-1})
        offer = loop.Offer(unit_value=np.zeros(len(market.mark)))
        sleeves = [self._new_sleeve(market, offer, k, instruments) for k, instruments in enumerate(chosen)]
        records = [initial_state.new_view(np.arange(count, dtype=np.uint32)) for _ in range(2)]
        for view in records:
            view.fresh[:] = True
            for name in ("open", "high", "low"):
                view._rebind(name, view.close)
        slots = blueprint.delay + initial_state.SPARE
        allocator = loop.Allocator(
            policies=[],
            base=self._base,
            chosen=self._base.copy(),
            allocation=self._base.copy(),
            held=np.zeros(slots * count),
            held_rule=np.zeros(slots, np.int64),
            is_held=initial_state.flags(slots),
            band=max((policy.band for policy in blueprint.policies), default=0.0),
            days=records[0],
            bars=records[1],
            watches_bars=any(policy.every == "bar" for policy in blueprint.policies),
            paused=initial_state.flags(count),
            selects=blueprint.charges_by_rule,
        )
        n, accounts = len(market.mark), [each.book_account for each in sleeves]
        book = sleeves[0].record_group
        if not self._lone:
            book = initial_state.new_group(market, accounts, blueprint.cash, self._cost_count)
        return loop.State(
            clock=self._new_clock(),
            calendar=loop.CalendarState(instrument=np.array(blueprint.calendar, np.uint32)),
            control=loop.Control(),
            stages=loop.Stages(),
            market=market,
            offer=offer,
            views=[sleeve.bars for sleeve in sleeves],
            sleeves=sleeves,
            lone=self._lone,
            book=book,
            tally=loop.Tally(),
            benchmark=loop.Benchmark(instrument=blueprint.benchmark),
            sheet=initial_state.new_sheet(
                n, accounts[0].trade if self._lone and not sleeves[0].narrow else None
            ),
            costs=[],
            walk=Walk(),
            paths=initial_state.new_paths(n, sleeves, blueprint.nearest_first),
            sessions=loop.Sessions(
                closes=np.empty(0, np.int64), first=np.zeros(n, np.int64), last=np.zeros(n, np.int64)
            ),
            allocator=allocator,
            carry=initial_state.new_carry(blueprint),
            risk=initial_state.new_risk(blueprint),
            logs=new_logs(),
            link_orders=loop.Call(plugin=-1),
            step_equity=blueprint.cash,
        )

    def _new_clock(self) -> loop.ClockState:
        blueprint, bar = self.blueprint, self._bar
        longer = codes.EACH_MONTH if bar >= MONTH else codes.EACH_WEEK
        return loop.ClockState(
            start=blueprint.start,
            same_close=blueprint.same_close,
            sizes_at_decision=blueprint.sizes_at_decision and not blueprint.same_close,
            delay=blueprint.delay,
            long_bars=bar >= DAY,
            marks_empty_days=blueprint.seven_day and bar <= DAY,
            marks_each=longer if bar >= WEEK and blueprint.source_count > 1 else codes.EACH_DAY,
        )

    def _new_sleeve(
        self, market: loop.MarketState, offer: loop.Offer, k: int, chosen: list[int]
    ) -> loop.SleeveState:
        blueprint, plugin, n = self.blueprint, self.blueprint.sleeves[k], len(chosen)
        instrument = np.array(chosen, np.uint32)
        narrow = not np.array_equal(instrument, market.bars.instrument)
        target, accepted, order_controlled = np.zeros(n), np.zeros(n), initial_state.flags(n)
        capital = blueprint.cash * float(self._base[k] or 1.0)  # a policy may yet allocate to it
        record = initial_state.new_account(market, instrument, k, capital, accepted, order_controlled)
        group = initial_state.new_group(
            market, [record], blueprint.cash if self._lone else capital, self._cost_count
        )
        account = record
        if not self._lone:
            account = initial_state.new_account(market, instrument, k, 0.0, np.zeros(n), order_controlled)
        slots = blueprint.delay + 1 if blueprint.delay else 0
        return loop.SleeveState(
            bars=initial_state.new_view(instrument, narrow)
            if narrow
            else initial_state.alias_view(market.bars),
            narrow=narrow,
            call=loop.Call(),
            schedule=codes.SCHEDULES.index(plugin.rebalance),
            month_ends=month_ends(blueprint, plugin, chosen),
            target=target,
            released=np.zeros(n) if blueprint.delay else target,
            held_targets=np.zeros(slots * n),
            held_rebalancing=initial_state.flags(slots),
            accepted=accepted,
            buffer=engine_value(plugin, "buffer") or 0.0,
            record_account=record,
            record_group=group,
            book_account=account,
            round_trips=initial_state.new_round_trips(n),
            stats=initial_state.new_stats(capital) if self._lone else group.stats,
            scale=1.0 if self._base[k] else 0.0,
            offer=loop.Offer(unit_value=np.zeros(n)) if narrow else offer,
            orders=initial_state.new_orders(n, plugin.max_orders, blueprint.delay),
            filling=initial_state.flags(n),
            at_limit=initial_state.flags(n),
            next_fill=np.zeros(n, np.int64),
            last_fill=np.zeros(n, np.int64),
            **initial_state.zeros(n, "open_pnl", "goal", "made"),
        )
