"""A validation's result for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from fxsim.cli.research import bar_text, search_lines
from fxsim.cli.summary import PrintableConsole, print_assumptions, table
from fxsim.reporting.text import number, percent, short_keys, signed
from fxsim.reporting.verdicts import evidence, misses

Summary = Mapping[str, Any]

MOST_FOLDS = 40  # printed; the folder and the JSON have them all


def print_verdict(summary: Summary) -> None:
    console = PrintableConsole()
    console.print(_headline(summary), style=f"bold {'green' if summary['verdict'] == 'PASS' else 'red'}")
    console.print(table(_context(summary), text_columns=2))
    console.print()
    console.print(table(_evidence(summary)))
    console.print()
    console.print(table(_side_by_side(summary), ("", "Book", "Baseline")))
    if summary["search"]:
        console.print("\nThe search, in sample over the whole span", style="bold")
        console.print(table(search_lines(summary["search"])))
    console.print()
    console.print(table(*_folds(summary)))
    if len(summary["folds"]) > MOST_FOLDS:
        console.print(f"These are the last {MOST_FOLDS} of {len(summary['folds']):,} windows.", style="dim")
    print_assumptions(console, summary["assumptions"])


def _headline(summary: Summary) -> str:
    reasons = "; ".join(misses(summary)) or "all three conditions are met"
    return f"{summary['verdict']}{' (inconclusive)' if summary['inconclusive'] else ''}: {reasons}.\n"


def _context(summary: Summary) -> Iterator[tuple[str, str]]:
    windows, folds = summary["windows"], summary["folds"]
    yield "Tested", f"{folds[0]['test_start']} to {folds[-1]['test_end']}, {summary['periods']:,} returns"
    yield "Baseline", summary["baseline"]["description"]
    yield "Bar", bar_text(summary["bar"])
    if summary["fitted"]:
        kind = "expanding from" if windows["expanding"] else "rolling"
        yield "Fitted", f"the {summary['fitted']}, {kind} {windows['train']}, every {windows['test']}"
    else:
        yield (
            "Fitted",
            "nothing, so this is out of sample only if the parameters were chosen without this data",
        )


def _evidence(summary: Summary) -> Iterator[tuple[str, str]]:
    yield from evidence(summary)
    if seeds := summary["seeds"]:
        yield (
            f"Uplifts of the {len(seeds['each'])} seeds",
            f"{signed(seeds['lowest'])} to {signed(seeds['highest'])}",
        )


def _side_by_side(summary: Summary) -> Iterator[tuple[str, ...]]:
    books = summary["book"], summary["baseline"]
    for label, key, show in (
        ("Sharpe", "sharpe", number),
        ("  before costs", "gross_sharpe", number),
        ("Total return", "total_return", percent),
        ("  before costs", "gross_return", percent),
        ("Volatility", "volatility", percent),
        ("Max drawdown", "max_drawdown", percent),
        ("Turnover a year", "turnover", number),
    ):
        yield label, *(show(book[key]) for book in books)
    yield "Switches", *(number(book["switches"], 0) for book in books)
    yield f"Costs, {summary['currency']}", *(number(sum(book["costs"].values()), 0) for book in books)


def _folds(summary: Summary) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
    keys = list(summary["folds"][0].get("chosen", ()))
    rows = [
        (
            f"{fold['test_start']} to {fold['test_end']}",
            *(str(fold["chosen"][key]) for key in keys),
            *([number(fold["train_sharpe"])] if keys else []),
            number(fold["sharpe"]),
            number(fold["baseline_sharpe"]),
            signed(fold["uplift"]),
        )
        for fold in summary["folds"][-MOST_FOLDS:]
    ]
    return rows, (
        "Test window",
        *short_keys(keys).values(),
        *(["In training"] if keys else []),
        "Sharpe",
        "Baseline",
        "Uplift",
    )
