"""`fxsim fetch`."""

from typing import Any

import click

from fxsim.cli.options import config_options, consume, json_option, load_config, print_json
from fxsim.cli.progress import progress_bar
from fxsim.cli.terminal import say


@click.command("fetch", short_help="Bring the stores of a config's feeds up to date.")
@config_options
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Download what each `feed` in a config has that its store lacks. A fetch that was stopped goes on.

    \b
      fxsim fetch book.toml
    """
    from fxsim.fetching import fetch

    if options["start"] or options["end"]:
        raise click.UsageError(
            "A fetch runs from each feed's `since` until now, so it takes no --start or --end."
        )
    config = consume(load_config, options)
    with progress_bar("Fetching") as progress:
        rows = fetch(config, progress=progress)
    if as_json:
        print_json({"symbols": rows})
    elif not rows:
        say("The config has no `feed`, so there is nothing to fetch.")
    for row in () if as_json else rows:
        say(
            "{feed} {table} {symbol}: {added:,} new, {rows:,} in all, "
            "from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC".format(**row)
        )
