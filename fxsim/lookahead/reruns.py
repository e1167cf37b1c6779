"""Running a config in its copy: as it is, up to a cut, in plain Python or with another future."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fxsim.config.config import Config
from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import I64
from fxsim.engine.base.errors import ConfigError, FxsimError
from fxsim.engine.plugins.base import table_parameters
from fxsim.engine.plugins.scope import Table
from fxsim.lookahead.alter.distortion import Distortion, Future
from fxsim.lookahead.alter.frames import altered_frame
from fxsim.lookahead.alter.rewriting import Rewriter, can_rewrite
from fxsim.lookahead.alter.sheets import Sheet, find_sheets
from fxsim.lookahead.trace import CutPlan, Trace, record, step_times
from fxsim.lookahead.watching import opened_files
from fxsim.lookahead.workspace import Workspace, given_values, with_sources
from fxsim.planning.inputs import Inputs
from fxsim.planning.plan import Plan


class Opened(NamedTuple):
    """A file that a plugin opened, by the original's path."""

    path: Path
    in_copy: bool


class Reruns:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._opened = workspace, set[Path]()
        with self._fresh_copy():
            self.plan = CutPlan(workspace.config)
            sheets = find_sheets(self.plan, _tables(self.plan))
        self.sheets = [sheet for sheet in sheets if self._can_alter(sheet)]
        self.unaltered = [sheet.table.label for sheet in sheets if not self._can_alter(sheet)]
        if not self.sheets:
            raise ConfigError(f"The audit cannot rewrite {self.unaltered[0]}. Save it as .xlsx or CSV.")
        self._rewriter = Rewriter(self.sheets)

    @cached_property
    def baseline(self) -> Trace:
        return self.run()

    def run(self, cut: int | None = None, future: Future | None = None, plain: Sequence[int] = ()) -> Trace:
        """`plain` are the numbers of compiled plugins to run as Python. Only altered prices are read again."""
        with self._fresh_copy():
            config = self._altered(future) if future else self.workspace.config
            plan = CutPlan(config, cut, None if future else Inputs(config, self.plan.inputs.sources))
            simulation = plan.simulation()
            if plain:
                simulation.make_plain(plain)
            return record(plan, simulation, whole=cut is None)

    def steps(self) -> I64:
        with self._fresh_copy():
            steps = step_times(self.plan)
        return steps[steps <= self.baseline.last_step]

    def opened(self) -> set[Opened]:
        originals = self.workspace.originals
        return {Opened(originals.get(path) or path.resolve(), path in originals) for path in self._opened}

    def _can_alter(self, sheet: Sheet) -> bool:
        file = sheet.table.file
        return file is None or (self.workspace.holds(file.path) and can_rewrite(file))

    @contextmanager
    def _fresh_copy(self) -> Iterator[None]:
        self.workspace.reset()
        try:
            with self.workspace.entered(), opened_files(self._opened):
                yield
        except FxsimError as error:
            error.args = (self.workspace.as_original(str(error)),)
            raise

    def _altered(self, future: Future) -> Config:
        for path in self._rewriter.rewrite(future):
            for alias in self.workspace.aliases(path):
                shutil.copyfile(path, alias)
        distortions = (Distortion(sheet, future) for sheet in self.sheets if sheet.table.file is None)
        frames = {each.sheet.identity: altered_frame(each) for each in distortions if len(each.later)}
        return with_sources(self.workspace.config, lambda given: frames.get(id(given), given))


def _tables(plan: Plan) -> list[Any]:
    """The files and frames that plugins take as tables."""
    given = [
        given_values(spec).get(name, getattr(type(plugin), name, None))
        for kind in BASES
        for spec, plugin in zip(getattr(plan.config, kind), getattr(plan.blueprint, kind), strict=True)
        for name in table_parameters(type(plugin))
    ]
    return [plan.config.locate(each) for each in given if not (each is None or isinstance(each, Table))]
