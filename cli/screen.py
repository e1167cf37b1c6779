"""`fxsim screen`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fxsim.cli.options import config_options, json_option, load_config, parse_changes, print_json
from fxsim.cli.reading import given, reader_options
from fxsim.cli.terminal import say

if TYPE_CHECKING:
    from fxsim.screening.screener import Screen


def _counts(_context: click.Context, _option: click.Parameter, text: str) -> list[int]:
    try:
        return [int(each) for each in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"'{text}' is not counts of bars, as in 1,5,20.") from None


@click.command("screen", short_help="Test whether a signal predicts returns.")
@config_options
@click.option(
    "--signal",
    "signals",
    metavar="USE",
    multiple=True,
    help="As in signals.py:momentum, rsi or '{use = \"returns\", window = 60}'. Repeat it for several.",
)
@click.option("--horizons", default="1,5,20", show_default=True, callback=_counts, help="Counts of bars.")
@click.option("--quantiles", type=int, default=5, show_default=True, help="How many groups to sort into.")
@json_option
@click.option(
    "--report", metavar="[FILE]", is_flag=False, flag_value="report.html", help="Also write an HTML report."
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier report.")
@reader_options
def command(
    path: Path | None,
    example: str | None,
    changes: tuple[str, ...],
    start: str | None,
    end: str | None,
    signals: tuple[str, ...],
    horizons: list[int],
    quantiles: int,
    as_json: bool,
    report: str | None,
    overwrite: bool,
    **reading: Any,
) -> None:
    """Rank instruments by a signal, and compare that with their later returns.

    CONFIG may also be a file or folder of prices. Without --signal, the signals of the config's sleeves are screened.
    """
    from fxsim.backtesting.backtest import configure
    from fxsim.backtesting.feature_table import is_config
    from fxsim.config.keys import parse_value
    from fxsim.reporting import writing
    from fxsim.screening.screener import screen

    if report:
        writing.check_target(Path(report).expanduser(), overwrite)
    if path is None or example or is_config(path):
        if given(reading):
            raise click.UsageError("A config says how its data is read. Change that with --set.")
        config = load_config(path, example, changes, start, end)
    else:
        config = configure(path, "buy_hold", **given(reading)).with_values(parse_changes(changes, start, end))
    found = screen(config, [parse_value(each) for each in signals] or None, horizons, quantiles)
    if as_json:
        print_json(found.to_dict())
    else:
        _print(found)
    if report:
        say(f"Wrote {writing.report(found, report, overwrite=overwrite)}", err=True)


def _print(found: "Screen") -> None:
    from fxsim.cli.summary import PrintableConsole, table_of
    from fxsim.reporting.screen import CAUTION, IC_COLUMNS, TURNOVER_COLUMNS

    console = PrintableConsole()
    console.print(f"{found.headline}\n", style="bold")
    console.print(table_of(IC_COLUMNS, found.ic.to_dicts()))
    console.print()
    console.print(table_of(TURNOVER_COLUMNS, found.turnover.to_dicts()))
    console.print_list("Assumptions", [CAUTION, *found.assumptions])
