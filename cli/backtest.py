"""`fxsim backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fxsim.cli.options import (
    config_options,
    freeze_imports,
    load_config,
    parse_changes,
    print_json,
    result_options,
)
from fxsim.cli.progress import progress_bar
from fxsim.cli.reading import given, reader_options

if TYPE_CHECKING:
    from fxsim.config.config import Config


@click.command("backtest", short_help="Run one backtest.")
@config_options
@click.option(
    "--sleeve",
    "sleeves",
    metavar="NAME",
    multiple=True,
    help="Run this sleeve on a price file given as CONFIG.",
)
@click.option("--fee-bps", type=float, metavar="BPS", help="With --sleeve: a fee on each trade.")
@result_options
@reader_options
def command(
    path: Path | None,
    example: str | None,
    changes: tuple[str, ...],
    start: str | None,
    end: str | None,
    sleeves: tuple[str, ...],
    fee_bps: float | None,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
    **reading: Any,
) -> None:
    """Run a config, a bundled example, or sleeves on a price file.

    The options from --format on say how to read that file, as for `fxsim data`.

    \b
      fxsim backtest book.toml --set sleeves.trend.fast=10
      fxsim backtest --example fx-trend
      fxsim backtest prices.csv --sleeve sma_cross --fee-bps 1
    """
    if path is None or path.suffix.lower() == ".toml":
        for name in given({"sleeve": sleeves or None, "fee_bps": fee_bps, **reading}):
            raise click.UsageError(
                f"--{name.replace('_', '-')} goes with a price file. In a config, use --set."
            )
        config = load_config(path, example, changes, start, end)
    elif not sleeves:
        raise click.UsageError(
            f"{path} is not a .toml config. For a price file, name a sleeve: --sleeve sma_cross."
        )
    elif example:
        raise click.UsageError("Give a price file or --example NAME, not both.")
    else:
        data = {"path": str(path), **given(reading)}
        config = _config_of_file(data, sleeves, fee_bps, parse_changes(changes, start, end))
    from fxsim.backtesting.backtest import run

    freeze_imports()
    with progress_bar("Backtest") as progress:
        result = run(config, out=out, overwrite=overwrite, progress=progress)
    if as_json:
        print_json(result.summary)
    else:
        from fxsim.cli.summary import print_summary

        print_summary(result.summary)


def _config_of_file(
    data: dict[str, Any], sleeves: tuple[str, ...], fee_bps: float | None, changes: dict[str, Any]
) -> "Config":
    from fxsim.config.config import Config

    tables = {
        "data": [data],
        "sleeves": [{"use": name} for name in sleeves],
        "costs": [] if fee_bps is None else [{"use": "fee", "bps": fee_bps}],
    }
    return Config.from_tables(tables, Path.cwd(), changes)
