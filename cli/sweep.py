"""`fxsim sweep`."""

from collections.abc import Mapping
from typing import Any

import click

from fxsim.cli.options import (
    config_options,
    folder_options,
    json_option,
    load_config,
    print_json,
    report_option,
)
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import consume, grid_options, parse_grid, search_lines, worker_options

_SHARES = ("total_return", "cagr", "volatility", "max_drawdown")
_COLUMNS = ("sharpe", "total_return", "max_drawdown", "turnover")


@click.command("sweep", short_help="Run a backtest for each combination of values.")
@config_options
@grid_options
@click.option(
    "--rank", default="sharpe", show_default=True, metavar="FIGURE", help="What to order trials by."
)
@click.option(
    "--top", type=click.IntRange(1), default=10, show_default=True, help="How many trials to print."
)
@worker_options
@json_option
@folder_options
@report_option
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
        _print(found.summary, found.tables["trials"].slice(0, top).to_pylist())


def _print(summary: Mapping[str, Any], trials: list[dict[str, Any]]) -> None:
    from fxsim.cli.summary import PrintableConsole, print_assumptions, table
    from fxsim.reporting.text import number, percent, short_keys

    console = PrintableConsole()
    keys = summary["keys"]
    figures = list(dict.fromkeys([summary["rank_by"], *_COLUMNS]))
    rows = (
        (
            str(trial["rank"]),
            *(str(trial[key]) for key in keys),
            *((percent if name in _SHARES else number)(trial[name]) for name in figures),
        )
        for trial in trials
        if trial["error"] is None
    )
    headings = (
        "Rank",
        *short_keys(keys).values(),
        *(name.replace("_", " ").capitalize() for name in figures),
    )
    console.print(table(rows, headings, text_columns=0))
    console.print()
    console.print(table(search_lines(summary)))
    for failure in summary["errors"][:3]:
        console.print(f"Trial {failure['trial']} failed: {failure['error']}")
    console.print("\nThese figures are in sample. `fxsim validate --grid` tests the search out of sample.")
    print_assumptions(console, summary["best_summary"]["assumptions"])
