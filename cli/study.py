"""`fxsim study`."""

from pathlib import Path
from typing import Any

import click

from fxsim.cli.options import consume, parse_changes, print_json, result_options
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import worker_options


@click.command("study", short_help="Judge several arms under one bar.")
@click.argument("path", metavar="[STUDY]", required=False, type=click.Path(path_type=Path))
@click.option("--example", metavar="NAME", help="Run a bundled study.")
@click.option("--config", type=click.Path(path_type=Path), help="Run the arms on this config instead.")
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change a key in every arm.")
@click.option("--start", metavar="DATE", help="Train and test from here; earlier bars only warm up.")
@click.option("--end", metavar="DATE", help="Stop after this date.")
@worker_options
@result_options
def command(path: Path | None, example: str | None, as_json: bool, **options: Any) -> None:
    """Validate each arm of a study file, and adjust for having tried them all. With --out, it resumes.

    \b
      fxsim study --example rules
      fxsim study study.toml --out results
    """
    if (path is None) == (example is None):
        raise click.UsageError("Give a study file or --example NAME.")
    from fxsim.research.study import study, study_path

    changes = consume(parse_changes, options)
    with progress_bar("Arms") as progress:
        summary = study(path or study_path(example or ""), changes, progress=progress, **options).summary
    if as_json:
        print_json(summary)
    else:
        from fxsim.cli.findings import print_study

        print_study(summary)
