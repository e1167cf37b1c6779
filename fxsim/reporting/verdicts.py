"""A validation's or a study's verdict in words, for the page and the terminal alike."""

from collections.abc import Callable, Sequence
from typing import Any

from fxsim.engine.base.words import count_of
from fxsim.engine.running.assumptions import NO_COSTS
from fxsim.reporting.text import Column, Row, chance, number, percent, short_keys, signed

HIGHEST_COST = 1000  # basis points; the break-even estimate is linear, and means little above this
CONDITIONS = {
    "uplift": "uplift",
    "p_value": "p",
    "max_drawdown": "drawdown",
    "sharpe_without_policies": "no policy does better",
    "ten_day_uplift": "ten-day uplift",
    "alpha_p_value": "no alpha",
    "placebo_p_value": "placebos",
    "placebo_mean": "placebos gain most of it",
    "holm_p_value": "Holm p",
    "holm_alpha_p_value": "Holm p of the alpha",
    "holm_placebo_p_value": "Holm p of the placebos",
}


def reasons(summary: Row) -> list[str]:
    """Clauses that say why the verdict is what it is."""
    if summary["unstated"]:
        return [f"it would pass, but {' and '.join(summary['unstated'])} must first be stated or corrected"]
    placebos = summary["placebo_markets"]
    passed = f", and the uplift stands out among {placebos['run']:,} placebo markets" if placebos else ""
    return _misses(summary) or [f"all three conditions are met{passed}"]


def rivals(summary: Row) -> list[tuple[str, str]]:
    """The strategy and its baseline, each with its Sharpe ratio."""
    return [
        (name, f"Sharpe {number(book['sharpe'] or 0.0)}: {book.get('description', 'not recorded')}")
        for name, book in (("Strategy", summary["book"]), ("Baseline", summary["baseline"]))
    ]


def charged_for(summary: Row) -> str:
    return f" (times {tried:,} ideas tried)" if (tried := summary.get("tried", 1)) > 1 else ""


def _misses(summary: Row) -> list[str]:
    """A clause for each condition that failed."""
    bar = summary["bar"]
    clauses = {
        "uplift": f"the Sharpe uplift of {summary['uplift']:+.3f} is not above {bar['min_uplift']:g}",
        "p_value": f"the p-value{charged_for(summary)} of {chance(summary['p_value'])} is not below "
        f"{bar['max_p_value']:g}",
        "max_drawdown": f"the drawdown of {percent(summary['max_drawdown'])} is not below "
        f"{100 * bar['drawdown_limit']:g}%",
    }
    if summary["sharpe"] is None:
        clauses["uplift"] = "the book only ever held cash"
    if (alone := summary["sharpe_without_policies"]) is not None:
        clauses["sharpe_without_policies"] = (
            f"the book beats only a poor policy: its sleeves with none have a Sharpe ratio of {number(alone)}"
        )
    if (slow := summary["ten_day_uplift"]) is not None:
        clauses["ten_day_uplift"] = (
            f"the book's moves are only spread over days, as when markets close hours apart: by its volatility over "
            f"ten days, the uplift is {signed(slow)}"
        )
    if alpha := summary["alpha_p_value"]:
        clauses["alpha_p_value"] = (
            f"the baseline lost to cash, and the book may only have held less of it: its alpha has a p-value"
            f"{charged_for(summary)} of {chance(alpha)}"
        )
    if placebos := summary["placebo_markets"]:
        clauses["placebo_p_value"] = (
            f"the book did as well on {placebos['matched']:,} of {count_of(placebos['run'], 'placebo market')}, "
            "where no edge can exist" + (", by its uplift or its alpha" if alpha else "")
        )
        clauses["placebo_mean"] = (
            f"the book also gains {signed(placebos['mean_uplift'])} on placebo markets, where no edge can exist, "
            f"which is most of its uplift of {signed(summary['uplift'])}"
        )
    return [clauses[name] for name in summary["failed"]]


def evidence(summary: Row) -> list[tuple[str, str]]:
    cost, placebo = summary["break_even_bps"], summary["placebo_p_value"]
    break_even = f"{cost:,.1f} bp" if cost and cost <= HIGHEST_COST else f"over {HIGHEST_COST:,} bp"
    return [
        ("Sharpe uplift", signed(summary["uplift"])),
        ("90% interval", " to ".join(map(signed, summary["interval"]))),
        (f"p-value{charged_for(summary)}", chance(summary["p_value"])),
        *([("p-value among placebos", chance(placebo))] if placebo else []),
        *([("Placebos' mean uplift", signed(summary["placebo_markets"]["mean_uplift"]))] if placebo else []),
        ("Smallest detectable uplift", number(summary["detectable"])),
        ("Median window's uplift", signed(summary["median_uplift"])),
        ("Uplift before costs", signed(summary["gross_uplift"])),
        ("Break-even cost", break_even if summary["gross_uplift"] > 0 else "none"),
    ]


def in_sample(sweep: Row) -> str:
    return (
        "These figures are in sample, and validating the best trial alone would often pass noise. Give the same "
        f"--grid to `fxsim validate`, which chooses out of sample, or else set validate.tried={sweep['trials']}."
    )


def sweep_assumptions(sweep: Row) -> list[str]:
    """A sweep keeps only its best trial's assumptions, and that trial may be alone in paying no costs."""
    notes = sweep["best_summary"]["assumptions"]
    if not any(trial["costs"] for trial in sweep["top"]):
        return list(notes)
    cheapest = "The best trial paid no costs, though others did. A sweep over costs favours the lowest."
    return [cheapest if note == NO_COSTS else note for note in notes]


def fold_columns(folds: Sequence[Row], show_value: Callable[[Any], str]) -> list[Column]:
    """The columns of what each fold chose and how it did, for rows that also hold the fold's `chosen` values."""
    keys = list(folds[0].get("chosen", ()))
    return [
        *(Column(key, heading, show_value) for key, heading in short_keys(keys).items()),
        *([Column("train_sharpe", "In training", number)] if keys else []),
        Column("sharpe", "Sharpe", number),
        Column("baseline_sharpe", "Baseline", number),
        Column("uplift", "Uplift", signed),
    ]


def shared_assumptions(arms: Sequence[Row]) -> list[str]:
    """List each assumption once, after the names of the arms that it holds for unless it holds for all."""
    notes = dict.fromkeys(note for arm in arms for note in arm["assumptions"])
    owners = {note: [arm["name"] for arm in arms if note in arm["assumptions"]] for note in notes}
    return [
        note if len(names) == len(arms) else f"{', '.join(names)}: {note}" for note, names in owners.items()
    ]
