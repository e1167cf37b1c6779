"""One run of the loop, fed batch by batch. Backtests, sweeps, training and paper trading all use it."""

import math
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import NEVER, format_instant
from fxsim.engine.base.errors import ConfigError, PluginError
from fxsim.engine.features.computed import Lookup
from fxsim.engine.functions.history import SharedHistory
from fxsim.engine.io.batch import Batch, no_closes, seek
from fxsim.engine.io.bus import Bus
from fxsim.engine.loop import codes
from fxsim.engine.loop.days import keep_days
from fxsim.engine.loop.state import Call, ClockState, Rows, State
from fxsim.engine.native.code_graph import uncompiled
from fxsim.engine.plugins.binding import Binding, PythonCall, Snapshot
from fxsim.engine.plugins.failures import blamed, raised
from fxsim.engine.running.faults import fault_error
from fxsim.engine.running.splits import Splits
from fxsim.engine.running.state_map import StateMap
from fxsim.engine.running.statistics import book_figures, summarise
from fxsim.engine.setup.assembly import Assembly
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.engine.setup.linking import entry_point_of, link, link_orders

History = Callable[[], Iterable[Batch]]  # gives a run's batches, from the first

_NO_BARS = Batch(no_closes())


class NativeLoop(NamedTuple):
    """What compiled code needs to step a simulation itself, as an environment does."""

    address: int  # of `run(state, rows)`
    state: State
    rows: Rows


class Simulation:
    """The loop with its state and plugins, taken forward step by step.

    A step is an instant at which a bar closes, with the opens and market events that lead up to it. `plain`
    runs every plugin as Python. `history` gives the batches again from the first, so that a compiled plugin's
    failure can be replayed in Python to find its line. Users' functions are called on it, and again whenever a
    batch goes beyond it. `state` and `assembly` are for the engine alone.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        *,
        plain: bool = False,
        history: History | None = None,
    ) -> None:
        self.blueprint = blueprint
        self.assembly = assembly = Assembly(blueprint, plain)
        self.state = state = assembly.state
        has_orders = any(binding.names & {"order", "protect"} for binding in assembly.sleeves)
        self.loop = link(state, blueprint, has_orders)  # run(state, rows)
        self.rows = self._no_rows = _NO_BARS.rows()
        self._splits = Splits(assembly, self.rows)
        self._callbacks = (
            PythonCall(state.link_orders, link_orders, state, blueprint),
            PythonCall(state.carry.split_call, self._splits.restate),
        )
        self.bus = Bus(
            state.logs, blueprint.symbols, assembly.sleeve_names, assembly.cost_names, self._burst()
        )
        self._whole_bars = assembly.wiring.reads_details() or bool(
            state.stages.orders or state.stages.cap_volume or state.stages.margin
        )
        self._choose_entry()
        self._lookups = [each for each in self.plugins if isinstance(each.plugin, Lookup)]
        self._batch = _NO_BARS
        self.use_history(history)

    def use_history(self, history: History | None) -> None:
        """Before the first step, say which batches are to come."""
        self._history = history
        if self._lookups:
            self._shared = history if isinstance(history, SharedHistory) else SharedHistory(history or tuple)
            self._called_until = self._shared.fill(self._lookups)

    def release_data(self) -> None:
        """Let go of the batches and of what is known of them, as before the first step."""
        self._history, self._batch, self.rows = None, _NO_BARS, self._no_rows
        self._splits.forget(self.rows)

    @property
    def now(self) -> int:
        """The instant that the loop has reached, which may be an open's or a market event's."""
        return self.state.clock.now

    @property
    def closed(self) -> int:
        """The latest instant whose closes and market events are done."""
        return self.state.clock.closed

    @property
    def steps(self) -> int:
        return self.state.clock.steps

    @property
    def last_step(self) -> int:
        """The instant of the latest step."""
        return self.state.clock.last_step

    @property
    def first_step(self) -> int:
        """The instant at which trading started, or NEVER during the warm-up."""
        return self.state.clock.first_step

    @property
    def trading(self) -> bool:
        return self.state.clock.trading

    @property
    def rows_read(self) -> int:
        """How many of the current batch's closes have been taken."""
        return self.rows.row

    @property
    def plugins(self) -> list[Binding]:
        """Every sleeve, cost, policy and feature of this run, in the order that they were bound."""
        return self.assembly.wiring.bindings

    @property
    def native(self) -> NativeLoop:
        return NativeLoop(self.loop.address, self.state, self.rows)

    @property
    def stopped(self) -> bool:
        """Whether ruin or an error has ended the run."""
        return self.state.clock.fault != codes.RUNNING

    @property
    def ruined(self) -> bool:
        return self.state.clock.fault == codes.RUINED

    @property
    def needs_python(self) -> bool:
        return self.blueprint.has_splits or not all(each.is_compiled for each in self.plugins)

    @property
    def calls_functions(self) -> bool:
        return bool(self._lookups)

    def last_closes(self) -> F64:
        """Each instrument's latest close; NaN before its first."""
        return self.state.market.bars.close.copy()

    def close_times(self) -> I64:
        """The instant of each instrument's latest close; LONG_AGO before its first."""
        return self.state.market.closed_at.copy()

    def has_price_after(self, i: int, instant: int) -> bool:
        """Whether an instrument has had a price since the market events of that instant, which its open follows."""
        market = self.state.market
        return bool(market.closed_at[i] > instant or market.opened_at[i] >= instant)

    def ordered_instruments(self) -> set[int]:
        """The instruments for which any sleeve has placed an order."""
        return {
            instrument
            for sleeve in self.state.sleeves
            for instrument in sleeve.record_account.instrument[sleeve.orders.placed > 0].tolist()
        }

    def prepare(self, batch: Batch) -> Batch:
        """Do the part of `feed` that another thread can do while the loop runs."""
        batch.rows(self._whole_bars)
        return batch

    def feed(self, batch: Batch) -> None:
        """Make `batch` the one that steps read. What the simulation has already seen of it is skipped."""
        self._batch = batch
        self.rows = batch.rows(self._whole_bars)
        self.feed_again()

    def feed_again(self) -> None:
        """After the arrays of the latest batch have been filled with other rows."""
        if self._lookups and len(self._batch) and self._batch.closes["time"][-1] > self._called_until:
            self._called_until = self._shared.fill(self._lookups, self._batch)
        seek(self.rows, self.state.clock)
        self._splits.check(self.rows)

    def run(self, batch: Batch, deliver: bool = True) -> None:
        """Feed a batch and go through all of it."""
        self.feed(batch)
        self.step(NEVER, deliver)

    def step(self, count: int = 1, deliver: bool = True) -> int:
        """Take up to `count` steps and return how many there were.

        Without `deliver`, events wait in the bus until it is full or flushed, which makes larger batches.
        """
        state, clock, control = self.state, self.state.clock, self.state.control
        before = clock.steps
        control.last_step = min(before + count, NEVER)
        # Only the main thread hears Ctrl-C. Others let go of the GIL, so that runs can share the cores.
        control.watch_signals = threading.get_ident() == threading.main_thread().ident
        loop = self._with_gil if control.watch_signals else self._off_main_thread
        while not clock.fault:
            try:
                loop(state._address, self.rows._address)
            except Exception as error:
                self.blame(error)
            if deliver or clock.stop:
                self.bus.flush()
            if clock.fault or not clock.stop:
                break
            clock.stop = False
            self.assembly.wiring.make_room()
            if clock.deciding:
                break
        self.check()
        return clock.steps - before

    def run_until(self, history: History, close: int) -> None:
        """Run up to the bars that close at that instant, and pause before anybody decides on them."""
        for batch in history():
            times = batch.closes["time"]
            self.feed(batch)
            if not len(times) or times[-1] < close:
                self.step(NEVER, deliver=False)
                continue
            earlier = times[self.rows_read : times.searchsorted(close)]
            self.step(int(np.count_nonzero(np.diff(earlier))) + bool(len(earlier)), deliver=False)
            self.state.control.pause_each_bar = True
            self.step(1, deliver=False)
            self.state.control.pause_each_bar = False
            return

    def run_part(self, part: Callable[[State, ClockState], None]) -> None:
        """Run one function of the loop on its own."""
        try:
            entry_point_of(part).for_python()(self.state._address, self.state.clock._address)
        except Exception as error:
            self.blame(error)
        self.check()

    def check_traded(self) -> None:
        """Raise if the data has ended and trading never started."""
        if not self.trading:
            last = (
                f"The last closes at {format_instant(self.last_step)}."
                if self.steps
                else "The data begins later."
            )
            raise ConfigError(f"The sleeves have no bars between the run's start and its end. {last}")

    def check(self) -> None:
        """Raise the error for a fault that has stopped the loop. Ruin is not one."""
        if self.state.clock.fault > codes.RUINED:
            self._raise_fault()
        if not math.isfinite(self.state.step_equity):
            when = format_instant(self.state.clock.now)
            raise PluginError(
                f"By {when} the book's equity is no longer a number: a weight or an order is too large."
            )

    def interrupt(self) -> None:
        """From another thread: make the `step` that is running return after its current step."""
        self.state.control.last_step = 0

    def finish(self) -> None:
        """Mark the day that is still open, so that the daily events cover the whole run. No step may follow."""
        if self.state.clock.trading:
            entry_point_of(keep_days).for_python()(self.state._address, self.state.clock._address)
            self.bus.flush()

    def preview_finish(self) -> None:
        """Send out the events that `finish` would, and stay able to step. No plugin is involved."""
        before = self.state_map.save_loop()
        self.finish()
        self.state_map.load_loop(before)

    def make_plain(self, plugins: Iterable[int]) -> None:
        """From now on run these plugins, counted as they were bound, as Python."""
        for number in plugins:
            self.plugins[number].make_plain()
        self._whole_bars = True
        self._choose_entry()

    def snapshot(self) -> Snapshot:
        """Copies of all that changes, plugins included. Subscribers and the batch are not part of it."""
        return self.state_map.save() | self._splits.save()

    def restore(self, snapshot: Snapshot) -> None:
        """Go back, or forward, to a snapshot of a simulation with the same blueprint."""
        self.state_map.load(snapshot)
        self._splits.load(snapshot)
        self.bus.discard()
        if self.state.resting:
            link_orders(self.state, self.blueprint)
        seek(self.rows, self.state.clock)

    def summary(self) -> dict[str, Any]:
        """The statistics so far. Asking changes nothing."""
        return summarise(self.assembly)

    def figures(self) -> dict[str, Any]:
        """The summary's single numbers for the book. It is quick enough for a sweep."""
        return book_figures(self.assembly)

    @cached_property
    def state_map(self) -> StateMap:
        return StateMap(self.assembly)

    def _choose_entry(self) -> None:
        self._with_gil = self.loop.for_python()
        self._off_main_thread = self.loop.for_python(release_gil=not self.needs_python)

    def _burst(self) -> int:
        """More events of one type than any instant can add: a few for each position and order, for each cost."""
        sources = sum(len(sleeve.target) + len(sleeve.orders.table) for sleeve in self.state.sleeves)
        return (4 + 2 * len(self.state.costs)) * (sources + len(self.state.market.mark))

    def _culprit(self) -> tuple[Binding, str]:
        clock = self.state.clock
        return self.plugins[clock.culprit], f"at {format_instant(clock.now)}"

    def blame(self, error: Exception) -> NoReturn:
        """Raise an exception that came out of the loop in the name of the plugin that caused it."""
        if self.state.clock.fault != codes.PLUGIN_FAILED or self.state.clock.culprit < 0:
            raise error
        binding, when = self._culprit()
        raise raised(binding.who, when, error) from error

    def _raise_fault(self) -> NoReturn:
        if self.state.clock.fault != codes.PLUGIN_FAILED:
            raise fault_error(self.assembly)
        binding, when = self._culprit()
        if not binding.is_compiled:
            raise PluginError(f"{binding.who} returned a value {when}, which the engine would ignore.")
        with uncompiled(binding.jitted):
            if self._history:
                self._replay(self._history(), binding.call)
            with blamed(binding.who, when):
                binding.call_plain()
        raise PluginError(f"{binding.who} failed {when} as compiled code, but not when run again as Python.")

    def _replay(self, batches: Iterable[Batch], failed: Call) -> None:
        """Compiled code cannot say where it raised, so run up to the failure and take that step in Python."""
        twin, step = Simulation(self.blueprint), self.state.clock.steps
        twin._whole_bars = True
        if self._lookups:
            twin._shared, twin._called_until = self._shared, self._shared.fill(twin._lookups)
        for batch in batches:
            twin.feed(batch)
            twin.step(max(step - 1 - twin.state.clock.steps, 0))
            if twin.state.clock.steps >= step - 1:
                twin.make_plain([failed.plugin])
                twin.step(step + 1 - twin.state.clock.steps)
            if twin.state.clock.steps > step:
                return
