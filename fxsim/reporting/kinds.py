"""From any result, folder or model file to its page."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fxsim.engine.base.errors import ConfigError, DataError, FxsimError
from fxsim.engine.base.forks import refuse_forked_polars
from fxsim.loading import UnderwayError, load
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import Page, Provenance
from fxsim.reporting.run import run_page
from fxsim.reporting.text import Row
from fxsim.results import folder as folders
from fxsim.results.result import Result

_DAMAGE = (KeyError, TypeError, ValueError, IndexError, OSError, pl.exceptions.PolarsError, pa.ArrowException)


def build(source: Any) -> Page:
    refuse_forked_polars()
    if isinstance(source, list | tuple):
        return _comparison(source)
    with _opened(source) as (found, home):
        if isinstance(found, Result):
            return run_page(*_run(found, home))
        return _research(found, home.name if home else "")


def _comparison(sources: Any) -> Page:
    from fxsim.reporting.comparison import comparison_page

    if len(sources) != 2:
        raise ConfigError(f"A report compares two results, not {len(sources)}.")
    with ExitStack() as stack:
        sides = []
        for found, home in (stack.enter_context(_opened(source)) for source in sources):
            if not isinstance(found, Result):
                raise ConfigError(
                    f"Only backtests and paper sessions can be compared, and {home or 'one'} is a "
                    f"{type(found).__name__.lower()}."
                )
            sides.append(_run(found, home))
        return comparison_page(*sides)


@contextmanager
def _opened(source: Any) -> Iterator[tuple[Any, Path | None]]:
    """What a source holds, and the path that it has, if any."""
    if isinstance(source, Result):
        source = _own_folder(source) or source
    if not isinstance(source, str | Path):
        yield source, None
        return
    path = Path(source).expanduser()
    try:
        with ExitStack() as stack:
            try:
                found = load(path)
            except UnderwayError:
                from fxsim.papertrade.results import results_so_far

                found = load(stack.enter_context(results_so_far(path)))
            yield found, path
    except FxsimError:
        raise
    except _DAMAGE as error:
        raise DataError(
            f"The results in {source} are damaged or incomplete ({error!r}). Run them again."
        ) from error


def _own_folder(found: Any) -> Path | None:
    """The folder of a result, if it has one."""
    if found.folder is None or not (found.folder / "summary.json").exists():
        return None
    stored = folders.read_json(found.folder / "summary.json")
    if (
        stored != found.summary and load(found.folder).summary != found.summary
    ):  # loading adds what an old one lacks
        raise DataError(
            f"{found.folder} now holds other results. Report on the folder itself, or run this again."
        )
    return Path(found.folder)


def _origin(folder: Path | None) -> Provenance:
    if folder is None:
        return Provenance(
            note="These results were not saved. Run with `out` for a report with hashes and the config."
        )
    return Provenance(
        folder.resolve().name, folders.read_manifest(folder), folders.read_json(folder / "config.json")
    )


def _run(result: Result, home: Path | None) -> tuple[Ledger, Provenance]:
    if home:
        status = _status(home) if "paper" in result.summary else None
        return Ledger.in_folder(result, status), _origin(result.folder)
    if found := result.look_back and result.look_back():
        manifest, config, digested = found
        market = {name: pl.DataFrame(table).lazy() for name, table in digested.items()}
        note = (
            "The run was not saved, so its prices, features and hashes were read when this report was made."
        )
        return Ledger(result, market), Provenance("", manifest, config, note)
    origin = _origin(None)
    note = f"The data could not be read again as it was, so prices are left out. {origin.note}"
    return Ledger(result), replace(origin, note=note)


def _status(folder: Path) -> Row | None:
    from fxsim.papertrade.status import status

    with suppress(DataError):  # its results may have been copied without the journal
        return status(folder)
    return None


def _research(source: Any, file: str = "") -> Page:
    """The page of a screen, sweep, validation, study or model. A backtest's report is spared these imports."""
    from fxsim.reporting.screen import screen_page
    from fxsim.reporting.study import study_page
    from fxsim.reporting.sweep import sweep_page
    from fxsim.reporting.training import training_page
    from fxsim.reporting.validation import validation_page
    from fxsim.research.study import Study
    from fxsim.research.sweep import Sweep
    from fxsim.research.validation import Validation
    from fxsim.screening.screener import Screen
    from fxsim.strategies.learning.models.model import Model

    if isinstance(source, Screen):
        return screen_page(source)
    if isinstance(source, Model):
        return training_page(source, Provenance(file))
    if not isinstance(source, Sweep | Validation | Study):
        raise ConfigError(f"A {type(source).__name__} has no report. Give a result, a model, or their path.")
    origin = _origin(_own_folder(source))
    if isinstance(source, Sweep):
        return sweep_page(source, origin)
    if isinstance(source, Validation):
        return validation_page(source, origin)
    return study_page(source, origin, lambda arm: _origin(arm.folder if origin.config else None))
