"""`fxsim audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fxsim.cli.options import config_options, consume, json_option, load_config, print_json
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import workers_option

if TYPE_CHECKING:
    from fxsim.lookahead.findings import Audit

_HEADINGS = {
    "look_ahead": "Look-ahead",
    "not_repeatable": "Not repeatable",
    "compiled_differs": "Compiled code differs",
    "reads_data": "A plugin reads the data itself",
}


@click.command("audit", short_help="Look for look-ahead.")
@config_options
@click.option("--cuts", type=int, default=6, show_default=True, help="About how many instants to test.")
@click.option(
    "--include",
    metavar="PATH",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="Also copy this file or folder, which a plugin needs.",
)
@workers_option
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Rerun a config in a temporary copy with its future altered, and see whether earlier decisions change.

    It also checks that no plugin reads the data files itself, that the run repeats, and that compiled plugins
    decide as their plain selves do. The exit status is 1 if anything is found.
    """
    config = consume(load_config, options)
    from fxsim.lookahead.auditor import audit

    with progress_bar("Audit") as progress:
        result = audit(config, progress=progress, **options)
    if as_json:
        print_json(result.to_dict())
    else:
        _print(result)
    if not result.passed:
        raise click.exceptions.Exit(1)


def _print(result: "Audit") -> None:
    from fxsim.cli.summary import PrintableConsole, table
    from fxsim.engine.base.words import listed

    console = PrintableConsole()
    if result.passed:
        console.print("No look-ahead found.\n", style="bold green")
    for finding in result.findings:
        console.print(_HEADINGS[finding.kind], style="bold red")
        console.print(f"{finding.message}\n", soft_wrap=True)
    if result.cuts:
        span = f"from {result.cuts[0]:%Y-%m-%d} to {result.cuts[-1]:%Y-%m-%d}"
        checked = [
            ("Cuts", f"{len(result.cuts)}, {span}, each with two other futures"),
            ("Altered", listed(result.altered)),
            ("Compiled against plain", listed(result.compiled) or "no plugin is compiled"),
        ]
        console.print(table(checked, text_columns=2))
    console.print_list("What this audit cannot see", result.unseen)
