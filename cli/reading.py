"""The options that say how to read a price file. Each is a key of a config's `[[data]]` table."""

from collections.abc import Sequence
from typing import Any

import click

from fxsim.cli.options import all_of


def _columns(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    return _pairs(text.split(",")) if "=" in text else [name.strip() for name in text.split(",")]


def _pairs(texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"'{text}' is not NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}


def _where(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> dict[str, str] | None:
    return _pairs(texts) or None


reader_options = all_of(
    click.option("--format", metavar="VENDOR", help="For a file without a header, such as mt4 or histdata."),
    click.option(
        "--columns", metavar="NAMES", callback=_columns, help="time,open,… in order, or close=Px,…."
    ),
    click.option(
        "--time-format", metavar="FORMAT", help="day_first, month_first, or as in '%d/%m/%Y %H:%M'."
    ),
    click.option("--timezone", metavar="ZONE", help="The zone of stamps that give none."),
    click.option(
        "--stamp", type=click.Choice(["open", "close"]), help="The end of a bar that its stamp marks."
    ),
    click.option(
        "--hours", type=click.Choice(["regular", "extended"]), help="Whether bars end at the close."
    ),
    click.option("--bar", metavar="LENGTH", help="As in 5min or 1d, or tick."),
    click.option("--market", metavar="NAME", help="fx, crypto, us_equity, ecb, or an exchange such as XLON."),
    click.option("--symbol", metavar="NAME", help="The name of the file's one instrument."),
    click.option("--symbols", metavar="A,B", callback=_columns, help="Read only these."),
    click.option("--resample", metavar="LENGTH", help="Build longer bars."),
    click.option("--adjusted/--raw", default=None, help="Whether prices include splits and dividends."),
    click.option("--wide/--no-wide", default=None, help="Whether each column is one symbol's close."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="For text that is not UTF-8 or UTF-16."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet."),
    click.option("--date", metavar="DATE", help="For stamps that give only the time of day."),
    click.option(
        "--where",
        metavar="COLUMN=VALUE",
        multiple=True,
        callback=_where,
        help="Read only the rows that match.",
    ),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
