"""The command group. A command's module loads only when it is asked for."""

import gc
from importlib import import_module
from typing import Any

import click

from fxsim.cli.options import show_messages
from fxsim.cli.terminal import printable
from fxsim.engine.base.errors import FxsimError, suggestion

# Command name to its module, which defines `command` and imports heavy libraries inside it.
COMMANDS: dict[str, str] = {
    "backtest": "backtest",
    "fetch": "fetch",
    "screen": "screen",
    "sweep": "sweep",
    "validate": "validate",
    "study": "study",
    "train": "train",
    "paper": "paper",
    "status": "status",
    "report": "report",
    "init": "init",
    "list": "catalog",
    "data": "data",
    "audit": "audit",
}


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f".{COMMANDS[cmd_name]}", __package__).command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:  # click suggests only loaded commands
            raise click.UsageError(f"No such command '{args[0]}'. {suggestion(args[0], COMMANDS)}", ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has gone
        except (FxsimError, OSError) as error:
            raise BadInput(printable(str(error))) from error
        except click.ClickException as error:  # it may quote a file's name
            vars(error)["message"] = printable(error.message)
            raise
        except MemoryError as error:
            raise BadInput(f"There is not enough memory for this run. {error}".strip()) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fxsim-engine")
def main() -> None:
    """Backtest and paper-trade FX, stocks and crypto."""
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    show_messages()
