"""From any result, folder or model file to its page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fxsim.engine.base.errors import ConfigError, DataError, FxsimError
from fxsim.engine.base.forks import refuse_forked_polars
from fxsim.loading import UnderwayError, load
from fxsim.reporting.page import Page, Provenance
from fxsim.reporting.run import run_page
from fxsim.results import folder as folders
from fxsim.results.result import Result, with_all_columns

_RUN_TABLES = ("equity", "fills", "days", "sleeves")
_DAMAGE = (KeyError, TypeError, ValueError, IndexError, OSError, pl.exceptions.PolarsError, pa.ArrowException)


def build(source: Any) -> Page:
    refuse_forked_polars()
    if isinstance(source, Result):
        return build(folder) if (folder := _own_folder(source)) else _run_in_memory(source)
    if not isinstance(source, str | Path):
        return _research(source)
    try:
        return _stored(Path(source).expanduser())
    except FxsimError:
        raise
    except _DAMAGE as error:
        raise DataError(
            f"The results in {source} are damaged or incomplete ({error!r}). Run them again."
        ) from error


def _stored(path: Path) -> Page:
    try:
        found = load(path)
    except UnderwayError:
        from fxsim.papertrade.results import results_so_far

        with results_so_far(path) as copy:
            return _run_in_folder(load(copy))
    return _run_in_folder(found) if isinstance(found, Result) else _research(found, path.name)


def _own_folder(found: Any) -> Path | None:
    """The folder of a result, if it has one."""
    if found.folder is None or not (found.folder / "summary.json").exists():
        return None
    if folders.read_json(found.folder / "summary.json") != found.summary:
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


def _tables_shown(result: Result) -> list[str]:
    """A result lists only the tables that its release recorded, and a report can do without those of orders."""
    return [*_RUN_TABLES, *(name for name in ("orders", "triggers") if name in dir(result))]


def _run_in_folder(result: Result) -> Page:
    assert result.folder
    shown = _tables_shown(result)
    paths = {name: result.folder / f"{name}.parquet" for name in (*shown, "prices", "basket")}
    tables = {
        name: pl.scan_parquet(path, glob=False)
        for name, path in paths.items()
        if name in shown or path.exists()
    }
    tables |= {name: with_all_columns(name, tables[name]) for name in shown}
    return run_page(result.summary, tables, _origin(result.folder))


def _run_in_memory(result: Result) -> Page:
    tables, origin = {name: getattr(result, name).lazy() for name in _tables_shown(result)}, _origin(None)
    if found := result.look_back and result.look_back():
        manifest, config, digested = found
        tables |= {name: pl.DataFrame(table).lazy() for name, table in digested.items()}
        note = "The run was not saved, so its prices and hashes were read when this report was made."
        origin = Provenance("", manifest, config, note)
    else:
        origin = replace(
            origin, note=f"The data could not be read again as it was, so prices are left out. {origin.note}"
        )
    return run_page(result.summary, tables, origin)


def _research(source: Any, file: str = "") -> Page:
    """The page of a sweep, validation, study or model. A backtest's report is spared these imports."""
    from fxsim.reporting.study import study_page
    from fxsim.reporting.sweep import sweep_page
    from fxsim.reporting.training import training_page
    from fxsim.reporting.validation import validation_page
    from fxsim.research.study import Study
    from fxsim.research.sweep import Sweep
    from fxsim.research.validation import Validation
    from fxsim.strategies.learning.models.model import Model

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
