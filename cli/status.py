"""`fxsim status`."""

from pathlib import Path

import click

from fxsim.cli.options import json_option, print_json


@click.command("status", short_help="Show a paper session's positions and next orders.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Show what a paper session holds and wants to trade next. It may be running."""
    from fxsim.papertrade.status import status

    found = status(folder)
    if as_json:
        print_json(found)
        return
    from fxsim.cli import panels
    from fxsim.cli.summary import PrintableConsole

    console = PrintableConsole()
    console.print("Running" if found["running"] else "Not running", style="bold")
    console.print(panels.headline(found))
    for title, body in panels.sections(found).items():
        console.print(f"\n{title}", style="bold")
        console.print(body)
