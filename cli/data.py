"""`fxsim data`."""

from pathlib import Path
from typing import Any

import click

from fxsim.cli.options import json_option, print_json
from fxsim.cli.reading import given, reader_options
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.words import count_of
from fxsim.feeds.base.toml_text import toml_value

_SHOWN_SYMBOLS = 40


@click.command("data", short_help="Show how a data file is read, or convert it.")
@click.argument("path", metavar="FILE")
@reader_options
@click.option("--multiplier", type=float, help="A future's, whose prices may be zero or less.")
@click.option("--series/--prices", default=None, help="Read it as a series, or as prices.")
@click.option("--column", metavar="NAME", help="A series' column of values.")
@click.option("--by", metavar="NAME", help="A series' column of keys.")
@click.option("--period", metavar="LENGTH", help="What a series' dated row covers: 1d, or months.")
@click.option("--lag", metavar="LENGTH", help="Added to when a series' rows are known.")
@click.option("--unit", type=click.Choice(["percent", "fraction"]), help="Of a series' values.")
@click.option("--release", metavar="NAME", help="A series' column that marks news before the open.")
@click.option(
    "--repeats", type=click.Choice(["error", "last", "sum"]), help="For several values at one time."
)
@click.option("--out", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write Parquet.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@json_option
def command(series: bool | None, out: Path | None, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Show what was read from a file, folder or glob, what was assumed and what was found wrong.

    The options are the keys of a config's [[data]] and [[series]] tables.

    \b
      fxsim data SPY.csv
      fxsim data "DAT_ASCII_EURUSD_M1_*.csv" --format histdata --resample 1h --out eurusd.parquet
    """
    from fxsim.feeds.inspect.convert import write_prices, write_series
    from fxsim.feeds.inspect.describe import describe_prices, describe_series
    from fxsim.feeds.series.series import Series

    if out and out.exists() and not overwrite:
        raise ConfigError(f"{out} exists. Choose another name, or pass --overwrite.")
    source = _open(given(options), series, guess=not out)
    if out and out.exists() and any(out.samefile(file) for file in source.origin.files):
        raise ConfigError(f"{out} is one of the files being read. Choose another name.")
    report = describe_series(source) if isinstance(source, Series) else describe_prices(source)
    if out:
        write_series(source, out) if isinstance(source, Series) else write_prices(source, out)
        report["out"] = str(out)
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _open(settings: dict[str, Any], series: bool | None, guess: bool) -> Any:
    from pydantic import ValidationError

    from fxsim.config.keys import explain
    from fxsim.feeds.config.specs import DataSpec
    from fxsim.feeds.inspect.open_any import open_either

    try:
        return open_either(settings, series, guess)
    except ValidationError as error:
        raise ConfigError(explain(DataSpec, error)) from None


def _print_report(report: dict[str, Any]) -> None:
    from fxsim.cli.summary import PrintableConsole, table

    console = PrintableConsole()
    symbols = report["symbols"]
    console.print(table(_facts(report), text_columns=2))
    value = "close" if report["kind"] == "prices" else "value"
    rows = (
        (
            name,
            _moment(found["first"]),
            _moment(found["last"]),
            f"{found['rows']:,}",
            f"{found['first_close']:.8g}",
            f"{found['last_close']:.8g}",
        )
        for name, found in list(symbols.items())[:_SHOWN_SYMBOLS]
    )
    console.print()
    console.print(table(rows, ("Symbol", "First", "Last", "Rows", f"First {value}", f"Last {value}"), 3))
    if len(symbols) > _SHOWN_SYMBOLS:
        console.print(f"… and {len(symbols) - _SHOWN_SYMBOLS:,} more; --json lists them all.")
    for heading, lines in _remarks(report):
        console.print_list(heading, lines)
    kind, rest = ("data", "path") if report["kind"] == "prices" else ("series", "name and path")
    console.print(f"\nRead as this [[{kind}]] table, with its {rest}:")
    for key, setting in report["spec"].items():
        console.print(f"  {key} = {toml_value(setting)}", soft_wrap=True)
    if "out" in report:
        console.print(f"\nWrote {report['out']}")


def _facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    files = f" in {report['files']:,} files" if report["files"] > 1 else ""
    facts = [("Read", f"{count_of(report['rows'], 'row')}{files}, as {report['kind']}")]
    if report["columns"]:
        facts.append(("Columns", ", ".join(f"{role} = {name}" for role, name in report["columns"].items())))
    if report["unused"]:
        facts.append(("Not used", ", ".join(report["unused"])))
    if report["kind"] == "prices":
        length = "ticks" if report["bar"] == "tick" else f"of {report['bar']}"
        facts += [
            ("Format", report["format"]),
            ("Market", report["market"]),
            ("Bars", f"{report['bars']:,} {length}{', adjusted' if report['adjusted'] else ''}"),
        ]
    return facts


def _remarks(report: dict[str, Any]) -> list[tuple[str, list[str]]]:
    remarks = [("Assumed and found", [note[:1].upper() + note[1:] for note in report["notes"]])]
    if report["kind"] == "prices":
        gaps, splits = report["gaps"], report["possible_splits"]
        longest = [
            f"{gap['symbol']}: {_moment(gap['from'])} to {_moment(gap['to'])}" for gap in gaps["longest"]
        ]
        jumps = [
            f"{jump['symbol']}: {jump['before']:.6g} to {jump['after']:.6g} on {jump['time'][:10]}, "
            f"about {jump['ratio']}"
            for jump in splits["first"]
        ]
        remarks.append((f"Gaps: {gaps['count']:,}, longest first", longest))
        remarks.append((f"Jumps that look like unadjusted splits: {splits['count']:,}", jumps))
    return remarks


def _moment(iso: str) -> str:
    return iso.replace("T", " ").replace("+00:00", " UTC")
