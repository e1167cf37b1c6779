"""Running a config in its copy: as it is, up to a cut, with another future, in plain Python or without data."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from fxsim.backtesting.driving import drive
from fxsim.config.config import Config
from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import FxsimError, PluginError
from fxsim.engine.functions.history import SharedHistory
from fxsim.engine.io.batch import Batch
from fxsim.engine.plugins.base import Plugin, table_parameters
from fxsim.engine.plugins.failures import raised
from fxsim.engine.running.simulation import History, Simulation
from fxsim.feeds.base.rows import changes
from fxsim.lookahead.futures import Future
from fxsim.lookahead.trace import Recorder, Trace
from fxsim.lookahead.workspace import Workspace
from fxsim.parallel.run_cache import kept_if_short
from fxsim.planning.opened_files import opened_files
from fxsim.planning.plan import Plan

MOST_ROWS_KEPT = 3_000_000  # by each worker; longer data is checked and merged again for each run


class Reruns:
    """The runs of one process. They share the parsed data, and each has fresh plugins and a fresh copy."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.opened: set[Path] = set()  # by plugins, in any run
        with self._fresh_copy():
            self.plan = Plan(workspace.config, workspace.inputs)
        self._history = kept_if_short(self.plan.batches, MOST_ROWS_KEPT)
        self.data_files = {workspace.original_of(file) for file in workspace.inputs.files()}

    @cached_property
    def baseline(self) -> Trace:
        """The ordinary run, to the end."""
        return self.run()

    def run(self, cut: int | None = None, future: Future | None = None, plain: Sequence[int] = ()) -> Trace:
        """Run up to `cut`, or to the end. `plain` are the numbers of compiled plugins to run as Python."""
        with self._fresh_copy():
            return self._trace(self.workspace.config, cut, future, plain)

    def run_without_data(self, config: Config, cut: int | None) -> Trace:
        """Run `config` in a copy that lacks the data files. Any failure is a plugin's, given a good baseline."""
        with self._fresh_copy(without=self.data_files):
            try:
                return self._trace(config, cut)
            except FxsimError as error:
                raise PluginError(str(error)) from error
            except Exception as error:
                raise raised("A plugin", "as it was made", error) from error

    def check_functions(self) -> None:
        """Build the run as a backtest does, which refuses a function that looks ahead."""
        with self._fresh_copy():
            Plan(self.workspace.config, self.workspace.inputs).simulation()

    def steps(self) -> I64:
        """The instants at which the baseline's bars closed."""
        times = (batch.closes["time"] for batch in self._history())
        steps = np.concatenate([each[changes(each)] for each in times])
        return steps[steps <= self.baseline.last_step]

    def _trace(
        self, config: Config, cut: int | None, future: Future | None = None, plain: Sequence[int] = ()
    ) -> Trace:
        plan = Plan(config, self.workspace.inputs)
        if future:
            plugins = {
                kind: [_with_future(plugin, future) for plugin in getattr(plan.blueprint, kind)]
                for kind in BASES
            }
            plan.blueprint = replace(plan.blueprint, **plugins)  # type: ignore[arg-type]
        # Functions are checked apart. Here they get the altered future too.
        history = partial(_batches, self._history, future, plan.blueprint.has_splits)
        simulation = Simulation(plan.blueprint, history=SharedHistory(history, checks=False))
        if plain:
            simulation.make_plain(plain)
        recorder = Recorder(simulation)
        if cut is None:
            drive(plan, simulation)
        else:
            _run_up_to(cut, history(), simulation)
        return recorder.trace()

    @contextmanager
    def _fresh_copy(self, without: Collection[Path] = ()) -> Iterator[None]:
        self.workspace.reset(without)
        try:
            with self.workspace.entered(), opened_files(self.opened):
                yield
        except FxsimError as error:
            error.args = (self.workspace.as_original(str(error)),)
            raise


def _with_future(plugin: Plugin, future: Future) -> Plugin:
    tables = {name: getattr(plugin, name) for name in table_parameters(type(plugin))}
    return plugin._with({name: future.table(table) for name, table in tables.items() if table is not None})


def _batches(history: History, future: Future | None, has_splits: bool) -> Iterator[Batch]:
    for batch in history():
        if future and batch.closes["time"][-1] > future.cut:
            batch = future.batch(batch, has_splits)
        yield batch


def _run_up_to(cut: int, batches: Iterable[Batch], simulation: Simulation) -> None:
    """Take the steps up to and including the cut. The last batch keeps its later rows, as in a backtest."""
    for batch in batches:
        times = batch.closes["time"]
        if times[-1] > cut:
            simulation.feed(batch)
            simulation.step(int(changes(times[times <= cut]).sum()))
            return
        simulation.run(batch)
