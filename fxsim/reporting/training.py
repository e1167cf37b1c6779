"""The report of a trained model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, Page, PageTable, Provenance, Spec, section
from fxsim.reporting.text import Column, day_of, number, percent, seed_rows, whole
from fxsim.reporting.thinning import thin
from fxsim.strategies.learning.models.model import Model, TrainingRow

MOST_LEARNERS = 8  # drawn apart; more become a median and a range
BUCKETS = 150

Log = Sequence[TrainingRow]

# Each figure of the log, with its chart's title and note.
_CURVES = {
    "reward": ("Training reward", "The mean for each step, exploration included. It is in sample."),
    "validation": (
        "Validation reward",
        "On the end of the period, held back to choose which weights to keep.",
    ),
    "loss": ("Loss", "The mean squared error of the values."),
    "epsilon": ("Exploration rate ε", "The chance of a random action. Trading never explores."),
    "uncertainty": ("Uncertainty", "The ensemble's score, from its variance, disagreement and entropy."),
    "disagreement": ("Disagreement", "The share of members that do not vote with the majority."),
    "win_rate": ("Win rate", "The share of steps with a positive reward."),
    "coverage": ("State coverage", "The share of a coarse grid of observations that has been visited."),
}
_SHARES = ("epsilon", "disagreement", "win_rate", "coverage")


def training_page(model: Model, origin: Provenance) -> Page:
    card, logs = model.card, defaultdict[int, list[TrainingRow]](list)
    for row in model.log:
        logs[row.seed].append(row)
    details: dict[str, Any] = card.details
    origin = replace(
        origin,
        manifest={key: details[key] for key in ("data_hashes", "plugin_hashes", "command") if key in details},
        config=card.model_dump(mode="json", exclude={"details"}) | {"settings": details.get("settings")},
    )
    end = day_of(card.train_end)
    headline = f"A {card.algorithm.upper()} model for {card.action}, trained on data up to {end}."
    remarks = ["Learning curves are not evidence of skill: `fxsim validate` tests a learner out of sample."]
    facts = [
        ("Seeds", whole(len(model.actors))),
        ("Steps a seed", whole(max((row.step for row in model.log), default=None))),
        ("Inputs", whole(len(card.observation))),
        ("Outputs", whole(len(card.outputs))),
        ("Ensemble members", whole(model.actors[0].architecture.members)),
    ]
    sections = [section("Learning", [*learning_charts(list(logs.values())), _seed_table(model)])]
    assumptions = [
        f"The model has seen the data up to {end}, so only later results are out of sample.",
        f"It observes {', '.join(card.observation)}.",
    ]
    head = "Training", f"{day_of(card.train_start)} to {end}", "NOT VALIDATED", headline, remarks
    return Page(*head, facts, sections, assumptions, origin)


def learning_charts(logs: Sequence[Log]) -> Iterator[Chart]:
    """Chart each figure that the algorithm logs, from one log for each learner."""
    steps = draw.axis("Step", range=[0, 1.02 * max((row.step for log in logs for row in log), default=1)])
    for name, (title, note) in _CURVES.items():
        curves = [
            {row.step: getattr(row, name) for row in log if getattr(row, name) is not None} for log in logs
        ]
        if not any(curves):
            continue
        if len(logs) <= MOST_LEARNERS and len({log[0].seed for log in logs}) == len(logs):
            lines = [
                _curve(f"Seed {log[0].seed}", curve, draw.colour(k))
                for k, (log, curve) in enumerate(zip(logs, curves, strict=True))
            ]
        else:
            lines = _median_and_range(curves)
        scale = draw.shares(rangemode="tozero") if name in _SHARES else draw.axis(hoverformat=".4~g")
        figure = draw.figure(lines, steps, scale, 260, hovermode="x", showlegend=True)
        yield Chart(name, title, figure, note, wide=False)


def _curve(name: str, values: dict[int, float], shade: str, **more: Any) -> Spec:
    steps, kept = thin(np.array(list(values), np.int64), np.array(list(values.values())), BUCKETS)
    return draw.line(name, steps.tolist(), kept, shade, **more)


def _median_and_range(curves: Sequence[dict[int, float]]) -> list[Spec]:
    steps = sorted(set[int]().union(*curves))
    table = np.array([[curve.get(step, np.nan) for step in steps] for curve in curves])
    low, middle, high = (
        dict(zip(steps, row, strict=True)) for row in np.nanquantile(table, [0, 0.5, 1], axis=0)
    )
    pale = draw.PALE_BLUE
    return [
        _curve("Lowest", low, pale, width=0, showlegend=False),
        _curve("Highest", high, pale, width=0, showlegend=False, fill="tonexty", fillcolor=pale),
        _curve(f"Median and range of {count_of(len(curves), 'learner')}", middle, draw.BLUE),
    ]


def _seed_table(model: Model) -> PageTable | None:
    rows = seed_rows(model)
    columns = [
        Column("seed", "Seed"),
        Column("step", "Steps", whole),
        Column("kept_at", "Weights kept at", whole),
        Column("reward", "Last training reward", lambda reward: number(reward, 4)),
        Column("validation", "Validation reward", lambda reward: number(reward, 4)),
        Column("disagreement", "Disagreement", percent),
    ]
    return PageTable("seeds", "Seeds", columns, rows) if rows else None
