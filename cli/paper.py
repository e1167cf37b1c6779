"""`fxsim paper`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click

from fxsim.cli.options import config_options, consume, json_option, load_config, print_json, report_option
from fxsim.cli.reading import given
from fxsim.cli.terminal import PrintableLines, say
from fxsim.engine.base.words import listed

STALE = 3  # the exit status; 2 is for bad input
SECONDS = click.FloatRange(min=0, min_open=True)


@click.command("paper", short_help="Paper-trade a config; run it again to resume.")
@config_options
@click.option(
    "--out", metavar="DIR", type=click.Path(path_type=Path), required=True, help="The session's folder."
)
@click.option("--overwrite", is_flag=True, help="Discard what is in that folder and start again.")
@click.option("--keep-book", is_flag=True, help="Go on from the stored book although its past has changed.")
@click.option(
    "--speed", default="max", metavar="N|max", show_default=True, help="Seconds of market time a second."
)
@click.option("--follow", is_flag=True, help="Keep reading the data's files and folders as they grow.")
@click.option(
    "--stale-after", type=SECONDS, metavar="SECONDS", help="Report a bar this overdue.  [default: 30]"
)
@click.option(
    "--wait", type=SECONDS, metavar="SECONDS", help="Go on without a bar this overdue.  [default: 60]"
)
@click.option("--busy-wait", is_flag=True, help="Keep a core busy, to take live bars sooner.")
@click.option(
    "--events",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    help="Write every event as a JSON line, to a file or else to standard output.",
)
@click.option("--daily", is_flag=True, help="Fetch any feeds first, and exit with 3 if a bar is overdue.")
@click.option(
    "--orders",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write the next orders as .csv or .json.",
)
@click.option("--no-dashboard", is_flag=True, help="Log lines even in a terminal.")
@json_option
@report_option
def command(
    out: Path, events: str | None, orders: Path | None, no_dashboard: bool, as_json: bool, **options: Any
) -> None:
    """Run a config through the backtest's loop on a clock, with a journal that survives a kill.

    \b
      fxsim paper --example book --out session --speed 500000
      fxsim paper book.toml --out session --follow --start 2025-01-06
      fxsim paper book.toml --out session --daily --orders orders.csv
      my_client | fxsim paper book.toml --out session     (with path = "-" in [[data]])
    """
    to_stdout = events == "-"
    if to_stdout and as_json:
        raise click.UsageError("--json and --events both want standard output. Give --events a file.")
    from fxsim.cli.dashboard import dashboard, has_terminal, log_lines
    from fxsim.cli.order_file import check_order_file, write_orders
    from fxsim.papertrade.pace import Controls
    from fxsim.papertrade.run import paper

    out = out.expanduser()
    if orders:
        check_order_file(orders := orders.expanduser())
    config = consume(load_config, options)
    controls = Controls()
    stdout = sys.stdout
    lines: Any = PrintableLines(stdout.buffer) if stdout.isatty() else stdout.buffer
    is_watched = has_terminal() and not (no_dashboard or (to_stdout and stdout.isatty()))
    with redirect_stdout(sys.stderr):  # what plugins print must not get among the events or the summary
        result = paper(
            config,
            out=out,
            events=lines if to_stdout else events,
            controls=controls,
            watch=partial(dashboard, out, controls) if is_watched else partial(log_lines, out),
            **given(options),
        )
    is_cut_short = options["daily"] and not result.summary["paper"]["ended"]
    if orders and not is_cut_short:
        write_orders(orders, result)
    if as_json:
        print_json(result.summary)
    elif not to_stdout:
        from fxsim.cli.summary import print_summary

        print_summary(result.summary)
    if not result.summary["paper"]["ended"]:
        say("Stopped. The same command resumes the session.", err=True)
    if is_cut_short:
        sys.exit(1)
    if stale := result.summary["paper"].get("stale"):
        overdue = ["{symbol} in {source}, due {due}".format(**each) for each in stale]
        say(f"Stale: no bar of {listed(overdue, '; ')}.", err=True)
        sys.exit(STALE)
