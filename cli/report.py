"""`fxsim report`, and what `--report` does on the other commands."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from fxsim.cli.terminal import say
from fxsim.engine.base.atomic import refuse_existing
from fxsim.engine.base.errors import DataError

_RESUMING = ("sweep", "validate", "study")


@click.command("report", short_help="Write one offline HTML file from saved results.")
@click.argument("source", metavar="DIR|MODEL", type=click.Path(path_type=Path))
@click.argument("other", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The file to write. Default: DIR/report.html, the model's name with .html, or comparison.html.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def command(source: Path, other: Path | None, out: Path | None, overwrite: bool) -> None:
    """Report on a folder that --out wrote, or on a trained model's file. It prints the report's path.

    Two folders are set side by side.

    \b
      fxsim report results
      fxsim report results other-results
      fxsim report model.safetensors --out training.html
    """
    from fxsim.reporting.writing import report

    say(report([source, other] if other else source, out, overwrite=overwrite))


def run_and_report(run: Callable[..., None], target: str, options: dict[str, Any]) -> None:
    """An empty `target` is the default place. It is checked before the work begins."""
    out, path = options["out"], _checked_path(target, options["out"], options["overwrite"])
    with tempfile.TemporaryDirectory(prefix="fxsim-") as scratch:
        home = Path(scratch) if out is None else out
        try:
            run(**options | {"out": home})
        except (BrokenPipeError, SystemExit):  # a reader such as `head` left while the summary was printed
            with suppress(DataError):
                _write(home, path, is_kept=out is not None)
            raise
        _write(home, path, is_kept=out is not None)


def _checked_path(target: str, out: Path | None, overwrite: bool) -> Path:
    from fxsim.reporting.writing import check_target
    from fxsim.results.folder import REPORT, is_report

    name = click.get_current_context().command.name
    default = Path(REPORT) if out is None else out.with_suffix(".html") if name == "train" else out / REPORT
    path = Path(target).expanduser() if target else default
    if out is not None and path.resolve() == out.resolve():
        raise click.UsageError(f"--out and --report would both write {path}. Give --report another file.")
    # A command that resumes in a folder brings that folder's report up to date, along with its results.
    overwrite |= out is not None and path.resolve() == (out / REPORT).resolve() and is_report(path)
    resumes = name == "paper" or (name in _RESUMING and out is not None)
    if resumes and path.is_file():
        # The usual advice, --overwrite, would discard the work in the folder.
        refuse_existing(path, overwrite, "Give --report another file, or delete this one.")
    check_target(path, overwrite)
    return path


def _write(home: Path, path: Path, is_kept: bool) -> None:
    from fxsim.reporting.writing import page_of, write

    page = page_of(home)
    if not is_kept:
        page.origin.name = ""
    write(page, path)
    say(f"Wrote {path}", err=True)
