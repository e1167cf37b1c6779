"""What a sweep, a validation or a study found, for the terminal."""

from collections.abc import Iterator, Sequence

import numpy as np

from fxsim.cli.summary import PrintableConsole, table, table_of
from fxsim.engine.base.words import count_of
from fxsim.reporting.text import Column, Row, number, percent, short_keys, signed
from fxsim.reporting.verdicts import (
    CONDITIONS,
    evidence,
    fold_columns,
    in_sample,
    reasons,
    rivals,
    shared_assumptions,
    sweep_assumptions,
)

MOST_FOLDS = 40  # printed; the folder and the JSON have them all

_SHARES = ("total_return", "cagr", "volatility", "max_drawdown", "alpha", "win_rate")
_TRIAL_FIGURES = ("sharpe", "total_return", "max_drawdown", "turnover")
_COLOURS = {"PASS": "green", "REJECT": "red", "UNTESTED": "yellow"}
_BLOCKS = " ▁▂▃▄▅▆▇█"
_CHART_WIDTH = 48
_ARMS = (
    Column("name", "Arm"),
    Column("verdict", "Verdict"),
    Column("uplift", "Uplift", signed),
    Column("interval", "90% interval", lambda ends: " to ".join(map(signed, ends))),
    Column("p_value", "p", lambda p: number(p, 3)),
    Column("holm_p_value", "Holm p", lambda p: number(p, 3)),
    Column("max_drawdown", "Drawdown", percent),
    Column("gross_uplift", "Gross uplift", signed),
    Column("turnover", "Turnover", lambda turnover: number(turnover, 1)),
)


def print_sweep(summary: Row, trials: Sequence[Row]) -> None:
    columns = [Column("rank", "Rank")]
    columns += [Column(key, heading, str) for key, heading in short_keys(summary["keys"]).items()]
    for name in dict.fromkeys([summary["rank_by"], *_TRIAL_FIGURES]):
        show = percent if name.rpartition(".")[2] in _SHARES else number
        columns.append(Column(name, name.replace("_", " ").replace(".", " ").capitalize(), show))
    columns.append(Column("trades.count", "Trades", lambda count: number(count, 0)))
    shown = (trial for trial in trials if trial["error"] is None and trial.get("eligible", True))
    console = PrintableConsole()
    console.print(table_of(columns, shown, text_columns=0))
    if summary["where"]:
        console.print(
            f"{summary['eligible']:,} of {summary['trials']:,} meet {' and '.join(summary['where'])}."
        )
    console.print()
    console.print(table(_search_lines(summary)))
    for failure in summary["errors"][:3]:
        console.print(f"Trial {failure['trial']} failed: {failure['error']}")
    console.print(f"\n{in_sample(summary)}")
    console.print_list("Assumptions", sweep_assumptions(summary))


def print_verdict(summary: Row, placebos: Sequence[float]) -> None:
    console = PrintableConsole()
    console.print(_headline(summary), style=f"bold {_COLOURS[summary['verdict']]}")
    for key, advice in summary["unstated"].items():
        console.print(f"{key}: {advice}\n")
    console.print(table(_context(summary), text_columns=2))
    console.print()
    console.print(table(_evidence(summary)))
    if placebos:
        console.print("\nUplifts on placebo markets", style="bold")
        console.print("\n".join(_histogram(placebos, summary["uplift"], console.encoding.startswith("utf"))))
    console.print()
    console.print(table(_side_by_side(summary), ("", "Book", "Baseline")))
    if summary["search"]:
        console.print("\nThe search, in sample over the whole span", style="bold")
        console.print(table(_search_lines(summary["search"])))
    console.print()
    columns = [Column("window", "Test window"), *fold_columns(summary["folds"], str)]
    console.print(table_of(columns, map(_fold_row, summary["folds"][-MOST_FOLDS:])))
    if len(summary["folds"]) > MOST_FOLDS:
        console.print(f"These are the last {MOST_FOLDS} of {len(summary['folds']):,} windows.", style="dim")
    console.print_list("Assumptions", summary["assumptions"])


def _headline(summary: Row) -> str:
    doubt = " (inconclusive)" if summary["inconclusive"] else ""
    return f"{summary['verdict']}{doubt}: {'; '.join(reasons(summary))}.\n"


def _histogram(placebos: Sequence[float], real: float, has_blocks: bool) -> list[str]:
    """A line of bars between the lowest and highest uplift, and one that points at the real uplift."""
    counts, edges = np.histogram(placebos, np.histogram_bin_edges([*placebos, real], _CHART_WIDTH))
    shades = _BLOCKS if has_blocks else " ..::||##"
    bars = "".join(shades[height] for height in np.ceil(8 * counts / counts.max()).astype(int))
    left, place = f"{signed(edges[0])} ", min(int(edges.searchsorted(real, "right")), _CHART_WIDTH) - 1
    return [f"{left}{bars} {signed(edges[-1])}", f"{' ' * (len(left) + place)}^ real: {signed(real)}"]


def _context(summary: Row) -> Iterator[tuple[str, str]]:
    windows, folds = summary["windows"], summary["folds"]
    yield from rivals(summary)
    yield "Tested", f"{folds[0]['test_start']} to {folds[-1]['test_end']}, {summary['periods']:,} returns"
    yield "Bar", _bar_text(summary["bar"])
    if summary["fitted"]:
        kind = "expanding from" if windows["expanding"] else "rolling"
        yield "Fitted", f"the {summary['fitted']}, {kind} {windows['train']}, every {windows['test']}"
    else:
        yield (
            "Fitted",
            "nothing, so this is out of sample only if the parameters were chosen without this data",
        )


def _evidence(summary: Row) -> Iterator[tuple[str, str]]:
    yield from evidence(summary)
    if seeds := summary["seeds"]:
        yield (
            f"Uplifts of the {len(seeds['each'])} seeds",
            f"{signed(seeds['lowest'])} to {signed(seeds['highest'])}",
        )


def _side_by_side(summary: Row) -> Iterator[tuple[str, ...]]:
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


def _fold_row(fold: Row) -> Row:
    return {**fold, **fold.get("chosen", {}), "window": f"{fold['test_start']} to {fold['test_end']}"}


def print_study(summary: Row) -> None:
    console = PrintableConsole()
    arms = summary["arms"]
    console.print(
        f"Bar: {_bar_text(summary['bar'])}, with p adjusted for {count_of(len(arms), 'arm')}\n", style="bold"
    )
    console.print(table_of(_ARMS, map(_arm_row, arms), text_columns=2))
    if any(arm["inconclusive"] for arm in arms):
        console.print("* Inconclusive: the interval still allows the margin.", style="dim")
    console.print()
    console.print(table(((arm["name"], _remarks(arm)) for arm in arms), text_columns=2))
    tested = [arm for arm in arms if arm["assumptions"] is not None]
    console.print_list("Assumptions", shared_assumptions(tested))
    for rule in summary["stop"]:
        names = ", ".join(rule["arms"])
        if rule["applies"]:
            console.print(f"\nStop rule: {names} are all rejected. {rule['conclusion']}", style="bold")
        else:
            console.print(f"\nThe stop rule does not apply: not all of {names} are rejected.")


def _arm_row(arm: Row) -> Row:
    if arm["uplift"] is None:
        return {"name": arm["name"], "verdict": arm["verdict"]}
    return {**arm, "verdict": arm["verdict"] + "*" * arm["inconclusive"]}


def _remarks(arm: Row) -> str:
    remarks = [arm["description"], arm["reason"]]
    if arm["uplift"] is not None:
        remarks += [
            f"Against {arm['baseline']}, {arm['start']} to {arm['end']}.",
            arm["failed"] and f"Missed: {', '.join(CONDITIONS[name] for name in arm['failed'])}.",
            arm.get("placebo_p_value")
            and f"Among placebos p = {arm['placebo_p_value']:.3f}, or {arm['holm_placebo_p_value']:.3f} adjusted.",
            arm["seed_uplifts"] and f"Seeds: {' to '.join(map(signed, arm['seed_uplifts']))}.",
            arm["switches"] and f"Switches: {arm['switches']:,.0f}.",
        ]
    return " ".join(filter(None, remarks))


def _search_lines(search: Row) -> list[tuple[str, str]]:
    return [
        ("Trials", f"{search['trials']:,}" + (f" ({search['failed']:,} failed)" if search["failed"] else "")),
        ("Best Sharpe to expect from luck", number(search["luckiest_sharpe"])),
        ("Deflated Sharpe (confidence, 0 to 1)", number(search["deflated_sharpe"])),
        ("Probability of overfitting", number(search["overfitting_probability"])),
    ]


def _bar_text(bar: Row) -> str:
    drawdown = 100 * bar["drawdown_limit"]
    return f"uplift > {bar['min_uplift']:g}, p < {bar['max_p_value']:g}, drawdown < {drawdown:g}%"
