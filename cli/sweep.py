"""`fxsim sweep`."""

from typing import Any

import click

from fxsim.cli.options import config_options, consume, load_config, print_json, result_options
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import grid_options, parse_grid, worker_options


@click.command("sweep", short_help="Run a backtest for each combination of values.")
@config_options
@grid_options
@click.option(
    "--rank",
    default="sharpe",
    show_default=True,
    metavar="FIGURE",
    help="The summary's figure to order trials by, such as calmar or trades.profit_factor.",
)
@click.option(
    "--where", multiple=True, metavar="CONDITION", help="What the best must meet, such as 'trades.count>=30'."
)
@click.option(
    "--top", type=click.IntRange(1), default=10, show_default=True, help="How many trials to print."
)
@worker_options
@result_options
def command(grid: tuple[str, ...], seed: int | None, top: int, as_json: bool, **options: Any) -> None:
    """Rank a grid of backtests. With --out, the same command resumes.

    \b
      fxsim sweep book.toml --grid sleeves.trend.fast=5:45:2 --grid sleeves.trend.slow=50,100,200
    """
    if not grid:
        raise click.UsageError("Give at least one --grid KEY=VALUES.")
    axes = parse_grid(grid)
    config = consume(load_config, options)
    from fxsim.research.sweep import sweep

    with progress_bar("Trials") as progress:
        found = sweep(config, axes, seed=seed or 0, progress=progress, **options)
    if as_json:
        print_json(found.summary)
    else:
        from fxsim.cli.findings import print_sweep

        print_sweep(found.summary, found.tables["trials"].slice(0, top).to_pylist())
