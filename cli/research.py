"""Options that the commands of many runs share."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, TypeVar

import click

from fxsim.cli.options import all_of

Result = TypeVar("Result")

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


def consume(function: Callable[..., Result], options: dict[str, Any]) -> Result:
    """Call `function` with the options that it names, and leave the others for the command to pass on."""
    return function(**{name: options.pop(name) for name in signature(function).parameters})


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


def search_lines(search: Mapping[str, Any]) -> list[tuple[str, str]]:
    from fxsim.reporting.text import number

    return [
        ("Trials", f"{search['trials']:,}" + (f" ({search['failed']:,} failed)" if search["failed"] else "")),
        ("Best Sharpe to expect from luck", number(search["luckiest_sharpe"])),
        ("Deflated Sharpe (confidence, 0 to 1)", number(search["deflated_sharpe"])),
        ("Probability of overfitting", number(search["overfitting_probability"])),
    ]


def bar_text(bar: Mapping[str, float]) -> str:
    drawdown = 100 * bar["drawdown_limit"]
    return f"uplift > {bar['min_uplift']:g}, p < {bar['max_p_value']:g}, drawdown < {drawdown:g}%"
