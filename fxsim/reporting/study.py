"""The report of a study."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.credentials import hide_in_settings
from fxsim.reporting.page import Chart, Link, Page, PageTable, Provenance, section
from fxsim.reporting.text import Column, Row, chance, label, number, percent, setting, signed
from fxsim.reporting.validation import validation_page
from fxsim.reporting.verdicts import CONDITIONS, shared_assumptions
from fxsim.research.study import Study
from fxsim.research.validation import Validation

MOST_DETAILED = 16  # arms whose reports have charts
_NOT_PARAMETERS = ("name", "description")


def study_page(study: Study, origin: Provenance, origin_of: Callable[[Validation], Provenance]) -> Page:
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
    best_first = sorted(
        (arm for arm in tested if arm["name"] in study.validations), key=lambda arm: bool(arm["failed"])
    )
    detailed = [arm["name"] for arm in best_first[:MOST_DETAILED]]
    parts = {
        arm["name"]: _arm_page(arm, bar, validation, origin_of(validation), arm["name"] in detailed)
        for arm in tested
        if (validation := study.validations.get(arm["name"]))
    }

    def link(arm: Row) -> Link | None:
        return Link(arm["name"], "part") if arm["name"] in parts else None

    verdicts, designs = (
        replace(each, link=link) for each in (_verdict_table(arms), _designs(arms, parts, origin))
    )
    sections = [section("The arms", [verdicts, _interval_chart(tested, bar), designs])]
    span = f"{min(arm['start'] for arm in tested)} to {max(arm['end'] for arm in tested)}"
    waiting = [f"{arm['name']} is untested. {arm['reason']}" for arm in tested if arm["reason"]]
    verdict = "PASS" if passed else "UNTESTED" if waiting else "REJECT"
    head = "Study", span, verdict, headline, [*waiting, *_stop_rules(summary)]
    return Page(*head, facts, sections, shared_assumptions(tested), origin, parts)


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
    return PageTable("arms", "Verdicts", columns, rows, note)


def _designs(arms: Sequence[Row], parts: Mapping[str, Page], origin: Provenance) -> PageTable:
    given = {arm["name"]: arm for arm in (origin.config or {}).get("arms", ())}
    rows = [
        {
            **arm,
            "parameters": _parameters(hide_in_settings(given.get(arm["name"], {}))),
            "tested": f"{arm['start']} to {arm['end']}" if arm["start"] else "",
            "why": arm["reason"] or (parts[arm["name"]].headline if arm["name"] in parts else ""),
            "seeds": " to ".join(map(signed, arm["seed_uplifts"] or ())),
        }
        for arm in arms
    ]
    columns = [
        Column("name", "Arm"),
        *(Column(key, key.capitalize()) for key in ("description", "parameters", "baseline", "tested")),
        Column("seeds", "Seeds' uplifts"),
        Column("why", "Reason for the verdict"),
    ]
    note = (
        "Parameters are what an arm changes in the config."
        if given
        else "A saved study lists parameters too."
    )
    columns = [column for column in columns if any(row[column.key] for row in rows)]
    return PageTable("designs", "What was tested", columns, rows, note)


def _parameters(arm: Row) -> str:
    changes = {key: value for key, value in arm.items() if key not in (*_NOT_PARAMETERS, "set")} | arm.get(
        "set", {}
    )
    return "; ".join(f"{key} = {setting(value)}" for key, value in changes.items())


def _interval_chart(arms: Sequence[Row], bar: Row) -> Chart:
    points = {
        "type": "scatter",
        "mode": "markers",
        "x": [arm["uplift"] for arm in arms],
        "y": [label(arm["name"]) for arm in arms],
        "marker": {
            "size": 10,
            "color": [draw.GREEN if arm["verdict"] == "PASS" else draw.BLUE for arm in arms],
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


def _arm_page(arm: Row, bar: Row, validation: Validation, origin: Provenance, has_charts: bool) -> Page:
    """An arm's own report, under the study's verdict. Its charts and files are named for the arm."""
    page = validation_page(validation, origin, is_arm=True)
    sections = [
        replace(
            each,
            blocks=[
                _named(block, arm["name"])
                for block in each.blocks
                if has_charts or isinstance(block, PageTable)
            ],
        )
        for each in page.sections
    ]
    remarks = list(page.remarks)
    if arm["folder"] and not has_charts:
        remarks.append(f"`fxsim report` on the study's {arm['folder']} draws its charts.")
    headline = page.headline if arm["verdict"] == page.verdict else _too_many_arms(arm, bar)
    return replace(page, verdict=arm["verdict"], headline=headline, remarks=remarks, sections=sections)


def _named(block: Chart | PageTable, arm: str) -> Chart | PageTable:
    return replace(block, name=f"{arm}.{block.name}")


def _too_many_arms(arm: Row, bar: Row) -> str:
    missed = " and ".join(f"{CONDITIONS[key]} is {chance(arm[key])}" for key in arm["failed"])
    return f"It meets the bar alone, but allowing for the other arms its {missed}, not below {bar['max_p_value']:g}."
