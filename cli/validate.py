"""`fxsim validate`."""

from typing import Any

import click

from fxsim.cli.options import config_options, consume, load_config, print_json, result_options
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import grid_options, parse_grid, worker_options


@click.command("validate", short_help="Test a config out of sample against a baseline.")
@config_options
@grid_options
@worker_options
@result_options
def command(grid: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Walk forward, and give PASS, REJECT or UNTESTED. With --out, the same command resumes.

    \b
      fxsim validate --example book
      fxsim validate book.toml --grid sleeves.trend.fast=5:45:2 --set validate.train=2y
    """
    axes = parse_grid(grid)
    config = consume(load_config, options)
    from fxsim.research.grid import dotted
    from fxsim.research.walk_forward import validate

    options = {key: value for key, value in options.items() if value is not None}
    if axes:
        options["grid"] = dotted(config.validate.grid) | axes
    with progress_bar("Training windows, then placebos") as progress:
        found = validate(config, progress=progress, **options)
    if as_json:
        print_json(found.summary)
    else:
        from fxsim.cli.findings import print_verdict

        print_verdict(found.summary, found.placebo_uplifts())
