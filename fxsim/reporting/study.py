"""The report of a study."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, Page, PageTable, Provenance, Section, section
from fxsim.reporting.text import Column, Row, chance, label, number, percent, signed
from fxsim.reporting.validation import equity_chart, evidence_charts
from fxsim.reporting.verdicts import CONDITIONS, shared_assumptions
from fxsim.research.study import Study
from fxsim.research.validation import Validation

MOST_DETAILED = 16  # arms with charts of their own


def study_page(study: Study, origin: Provenance) -> Page:
    summary, arms, bar = study.summary, study.summary["arms"], study.summary["bar"]
    tested = [arm for arm in arms if arm["uplift"] is not None]
    counts = Counter(arm["verdict"] for arm in arms)
    passed = [arm["name"] for arm in arms if arm["verdict"] == "PASS"]
    headline = f"{len(passed) or 'None'} of {count_of(len(arms), 'arm')} passed"
    headline += f": {', '.join(passed)}." if passed else "."
    facts = [
        ("Passed", str(len(passed))),
        ("Rejected", str(counts["REJECT"])),
        ("Of those, inconclusive", str(sum(bool(arm["inconclusive"]) for arm in tested))),
        ("Untested", str(counts["UNTESTED"])),
        ("Uplift needed", f"> {bar['min_uplift']:g}"),
        ("Holm-adjusted p needed", f"< {bar['max_p_value']:g}"),
        ("Drawdown needed", f"< {100 * bar['drawdown_limit']:g}%"),
    ]
    detailed = sorted(
        (arm for arm in tested if arm["name"] in study.validations), key=lambda arm: bool(arm["failed"])
    )
    sections = [
        section("The arms", [_verdict_table(arms), _interval_chart(tested, bar), _descriptions(arms)]),
        *(_arm_section(arm, study.validations[arm["name"]]) for arm in detailed[:MOST_DETAILED]),
    ]
    span = f"{min(arm['start'] for arm in tested)} to {max(arm['end'] for arm in tested)}"
    waiting = [f"{arm['name']} is untested. {arm['reason']}" for arm in tested if arm["reason"]]
    verdict = "PASS" if passed else "UNTESTED" if waiting else "REJECT"
    head = "Study", span, verdict, headline, [*waiting, *_stop_rules(summary)]
    return Page(*head, facts, sections, shared_assumptions(tested), origin)


def _stop_rules(summary: Row) -> Iterator[str]:
    for rule in summary["stop"]:
        names = ", ".join(rule["arms"])
        if rule["applies"]:
            yield f"The stop rule applies, since {names} are all rejected: {rule['conclusion']}"
        else:
            yield f"The stop rule does not apply: not all of {names} are rejected."


def _verdict_table(arms: Sequence[Row]) -> PageTable:
    columns = [
        Column("name", "Arm"),
        Column("verdict", "Verdict"),
        Column("missed", "Missed"),
        Column("uplift", "Uplift", signed),
        Column("interval_low", "90% from", signed),
        Column("interval_high", "to", signed),
        Column("p_value", "p", chance),
        Column("holm_p_value", "Holm p", chance),
        Column("holm_placebo_p_value", "Holm p of placebos", chance),
        Column("max_drawdown", "Drawdown", percent),
        Column("gross_uplift", "Gross uplift", signed),
        Column("turnover", "Turnover", number),
    ]
    rows = []
    for arm in arms:
        missed = ", ".join(CONDITIONS[name] for name in arm["failed"] or ())
        low, high = arm["interval"] or (None, None)
        missed += " (inconclusive)" if arm["inconclusive"] else ""
        rows.append(
            {
                "holm_placebo_p_value": None,
                **arm,
                "missed": missed,
                "interval_low": low,
                "interval_high": high,
            }
        )
    note = f"Holm p allows for having tried {count_of(len(arms), 'arm')}. Inconclusive: the margin is not ruled out."
    return PageTable("arms", "Verdicts", columns, rows, note, shown=len(rows))


def _descriptions(arms: Sequence[Row]) -> PageTable:
    rows = [
        {
            **arm,
            "tested": arm["reason"] or f"{arm['start']} to {arm['end']}",
            "seeds": " to ".join(map(signed, arm["seed_uplifts"] or ())),
        }
        for arm in arms
    ]
    columns = [
        Column("name", "Arm"),
        *(Column(key, key.capitalize()) for key in ("description", "baseline", "tested")),
    ]
    columns += [Column("seeds", "Seeds' uplifts")] if any(row["seeds"] for row in rows) else []
    return PageTable("designs", "What was tested", columns, rows, shown=len(rows))


def _interval_chart(arms: Sequence[Row], bar: Row) -> Chart:
    points = {
        "type": "scatter",
        "mode": "markers",
        "x": [arm["uplift"] for arm in arms],
        "y": [label(arm["name"]) for arm in arms],
        "marker": {
            "size": 10,
            "color": [draw.GREEN if arm["verdict"] == "PASS" else draw.INK for arm in arms],
        },
        "error_x": {
            "array": [arm["interval"][1] - arm["uplift"] for arm in arms],
            "arrayminus": [arm["uplift"] - arm["interval"][0] for arm in arms],
            "color": draw.GREY,
        },
        "hovertemplate": "%{y}: %{x:+.2f}<extra></extra>",
    }
    dashed = {"color": draw.RED, "dash": "dash", "width": 2}
    margin = draw.band("line", bar["min_uplift"], bar["min_uplift"], line=dashed)
    axes = draw.axis("Sharpe uplift", rangemode="tozero"), draw.categories(range=[len(arms) - 0.5, -0.5])
    figure = draw.figure([points], *axes, 100 + 32 * len(arms), shapes=[margin])
    note = "With 90% intervals, which are not adjusted for the number of arms. The dashed line is the margin needed."
    return Chart("uplifts", "Uplift over each arm's baseline", figure, note)


def _arm_section(arm: Row, validation: Validation) -> Section:
    charts = [equity_chart(validation), *evidence_charts(validation)]
    named = (replace(chart, name=f"{arm['name']}.{chart.name}") for chart in charts)
    return section(f"{arm['name']}: {arm['verdict']}, uplift {signed(arm['uplift'])}", named, folded=True)
