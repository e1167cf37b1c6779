"""Options that the commands of many runs share."""

import click

from fxsim.cli.options import all_of

workers_option = click.option(
    "--workers", type=click.IntRange(1, 1024), help="How many cores to use. Default: all."
)
worker_options = all_of(
    workers_option,
    click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers instead."),
)
grid_options = all_of(
    click.option(
        "--grid",
        metavar="KEY=VALUES",
        multiple=True,
        help="A key's values: start:stop:step, or a list such as 5,10,20.",
    ),
    click.option("--samples", type=click.IntRange(1), metavar="N", help="Try only N random combinations."),
    click.option(
        "--seed", type=click.IntRange(0), metavar="N", help="The seed of all that is random. Default: 0."
    ),
)


def parse_grid(grid: tuple[str, ...]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for axis in grid:
        key, equals, values = (part.strip() for part in axis.partition("="))
        if not equals or not key:
            raise click.BadParameter(f"'{axis}' is not KEY=VALUES.", param_hint="--grid")
        if key in axes:
            raise click.BadParameter(f"{key} is given twice. List its values once.", param_hint="--grid")
        axes[key] = values
    return axes
