"""Options and set-up that several commands share."""

import gc
import logging
import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from fxsim.cli.terminal import PrintableLog, say

if TYPE_CHECKING:
    from fxsim.config.config import Config

Command = TypeVar("Command", bound=Callable[..., Any])
Result = TypeVar("Result")


def all_of(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


# Passed to a command as `path`, `example`, `changes`, `start` and `end`: the arguments of `load_config`.
config_options = all_of(
    click.argument("path", metavar="[CONFIG]", required=False, type=click.Path(path_type=Path)),
    click.option("--example", metavar="NAME", help="Use a bundled example; `fxsim list` shows them."),
    click.option(
        "--set",
        "changes",
        metavar="KEY=VALUE",
        multiple=True,
        help="Change a key, as in sleeves.trend.fast=10.",
    ),
    click.option("--start", metavar="DATE", help="Trade from here; earlier bars only warm up."),
    click.option("--end", metavar="DATE", help="Stop after this date."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def report_option(command: Command) -> Command:
    """For a command with `out` and `overwrite`. Without a folder, its results last until they are reported."""

    @wraps(command)
    def run(report: str | None, **options: Any) -> None:
        if report is None:
            command(**options)
        else:
            from fxsim.cli.report import run_and_report

            run_and_report(command, report, options)

    option = click.option(
        "--report",
        metavar="[FILE]",
        is_flag=False,
        flag_value="",
        help="Also write an HTML report: to FILE, or else with what --out writes, or to report.html.",
    )
    return cast(Command, option(run))


result_options = all_of(
    json_option,
    click.option(
        "--out", metavar="DIR", type=click.Path(path_type=Path), help="Write the results to this folder."
    ),
    click.option("--overwrite", is_flag=True, help="Replace earlier results in that folder."),
    report_option,
)


def consume(function: Callable[..., Result], options: dict[str, Any]) -> Result:
    """Call `function` with the options that it names, and leave the others for the command to pass on."""
    return function(**{name: options.pop(name) for name in signature(function).parameters})


def parse_changes(changes: tuple[str, ...], start: str | None, end: str | None) -> dict[str, Any]:
    from fxsim.config.keys import parse_value

    parsed = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter(f"'{change}' is not KEY=VALUE.", param_hint="--set")
        parsed[key.strip()] = parse_value(value.strip())
    return parsed | {f"run.{key}": value for key, value in (("start", start), ("end", end)) if value}


def load_config(
    path: Path | None, example: str | None, changes: tuple[str, ...], start: str | None, end: str | None
) -> "Config":
    if (path is None) == (example is None):
        raise click.UsageError("Give a config file or --example NAME.")
    from fxsim.config.config import Config
    from fxsim.data_samples import LIVE, example_path

    freeze_imports()
    config = Config.load(path or example_path(example or ""), parse_changes(changes, start, end))
    return config.model_copy(update={"folder": Path.cwd()}) if example == LIVE else config  # for its store


def freeze_imports() -> None:
    """Spare the exit a walk over the libraries' objects. Call it before plugins load, so that theirs are freed."""
    gc.freeze()


def print_json(value: Any) -> None:
    from fxsim.results.folder import to_json

    say(to_json(value).rstrip())


def show_messages() -> None:
    """Print the library's remarks, such as that it is compiling, on standard error."""
    logger = logging.getLogger("fxsim")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(PrintableLog())
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
