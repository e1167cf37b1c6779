"""`fxsim study`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from fxsim.cli.options import folder_options, json_option, parse_changes, print_json, report_option
from fxsim.cli.progress import progress_bar
from fxsim.cli.research import bar_text, consume, worker_options
from fxsim.engine.base.words import count_of

_HEADINGS = (
    "Arm",
    "Verdict",
    "Uplift",
    "90% interval",
    "p",
    "Holm p",
    "Drawdown",
    "Gross uplift",
    "Turnover",
)
_CONDITIONS = {"p_value": "p", "holm_p_value": "Holm p", "max_drawdown": "drawdown", "uplift": "uplift"}


@click.command("study", short_help="Judge several arms under one bar.")
@click.argument("path", metavar="[STUDY]", required=False, type=click.Path(path_type=Path))
@click.option("--example", metavar="NAME", help="Run a bundled study.")
@click.option("--config", type=click.Path(path_type=Path), help="Run the arms on this config instead.")
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Change a key in every arm.")
@click.option("--start", metavar="DATE", help="Train and test from here; earlier bars only warm up.")
@click.option("--end", metavar="DATE", help="Stop after this date.")
@worker_options
@json_option
@folder_options
@report_option
def command(path: Path | None, example: str | None, as_json: bool, **options: Any) -> None:
    """Validate each arm of a study file, and adjust for having tried them all. With --out, it resumes.

    \b
      fxsim study --example rules
      fxsim study study.toml --out results
    """
    if (path is None) == (example is None):
        raise click.UsageError("Give a study file or --example NAME.")
    from fxsim.research.study import study, study_path

    changes = consume(parse_changes, options)
    with progress_bar("Arms") as progress:
        summary = study(path or study_path(example or ""), changes, progress=progress, **options).summary
    if as_json:
        print_json(summary)
    else:
        _print(summary)


def _print(summary: Mapping[str, Any]) -> None:
    from fxsim.cli.summary import PrintableConsole, print_assumptions, table
    from fxsim.research.arms import shared_assumptions

    console = PrintableConsole()
    arms = summary["arms"]
    console.print(
        f"Bar: {bar_text(summary['bar'])}, with p adjusted for {count_of(len(arms), 'arm')}\n", style="bold"
    )
    console.print(table(map(_row, arms), _HEADINGS, text_columns=2))
    if any(arm["inconclusive"] for arm in arms):
        console.print("* Inconclusive: the interval still allows the margin.", style="dim")
    console.print()
    console.print(table(((arm["name"], _remarks(arm)) for arm in arms), text_columns=2))
    tested = [arm for arm in arms if arm["assumptions"] is not None]
    print_assumptions(console, shared_assumptions(tested))
    for rule in summary["stop"]:
        names = ", ".join(rule["arms"])
        if rule["applies"]:
            console.print(f"\nStop rule: {names} are all rejected. {rule['conclusion']}", style="bold")
        else:
            console.print(f"\nThe stop rule does not apply: not all of {names} are rejected.")


def _row(arm: Mapping[str, Any]) -> tuple[str, ...]:
    from fxsim.reporting.text import number, percent, signed

    if arm["reason"]:
        return arm["name"], arm["verdict"], *[""] * (len(_HEADINGS) - 2)
    return (
        arm["name"],
        arm["verdict"] + "*" * arm["inconclusive"],
        signed(arm["uplift"]),
        " to ".join(map(signed, arm["interval"])),
        number(arm["p_value"], 3),
        number(arm["holm_p_value"], 3),
        percent(arm["max_drawdown"]),
        signed(arm["gross_uplift"]),
        number(arm["turnover"], 1),
    )


def _remarks(arm: Mapping[str, Any]) -> str:
    from fxsim.reporting.text import signed

    remarks = [arm["description"], arm["reason"]]
    if not arm["reason"]:
        remarks += [
            f"Against {arm['baseline']}, {arm['start']} to {arm['end']}.",
            arm["failed"] and f"Missed: {', '.join(_CONDITIONS[name] for name in arm['failed'])}.",
            arm["seed_uplifts"] and f"Seeds: {' to '.join(map(signed, arm['seed_uplifts']))}.",
            arm["switches"] and f"Switches: {arm['switches']:,.0f}.",
        ]
    return " ".join(filter(None, remarks))
