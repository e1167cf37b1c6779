"""`fxsim list`."""

import inspect
from pathlib import Path
from typing import Any

import click

from fxsim.cli.options import json_option, print_json


@click.command("list", short_help="Show the plugins and examples.")
@json_option
def command(as_json: bool) -> None:
    """Show the built-in and installed plugins with their parameters, and the bundled examples."""
    from fxsim.config.plugin_loader import BUILT_IN, PluginLoader, installed
    from fxsim.data_samples import examples

    catalog = PluginLoader()
    found: dict[str, Any] = {
        kind: {use: _describe(catalog.find(kind, use, Path.cwd())) for use in (*names, *installed(kind))}
        for kind, names in BUILT_IN.items()
    }
    found["examples"] = {
        name: {"description": text, "parameters": {}} for name, text in examples(live=True).items()
    }
    if as_json:
        print_json(found)
        return
    from fxsim.cli.summary import PrintableConsole, table

    console = PrintableConsole()
    for kind, entries in found.items():
        console.print(kind.capitalize(), style="bold")
        console.print(table(((f"  {name}", _text(entry)) for name, entry in entries.items()), text_columns=2))
        console.print()


def _describe(plugin: Any) -> dict[str, Any]:
    from fxsim.engine.plugins.base import parameters, reserved

    own = [name for name in parameters(plugin) if name not in reserved(plugin)]
    return {
        "description": (inspect.getdoc(plugin) or "").partition("\n\n")[0].replace("\n", " "),
        "parameters": {name: getattr(plugin, name, "required") for name in own},
    }


def _text(entry: dict[str, Any]) -> str:
    values = ", ".join(
        name if value in (None, "required") else f"{name} = {value!r}"
        for name, value in entry["parameters"].items()
    )
    return str(entry["description"]) + (f"\n({values})" if values else "")
