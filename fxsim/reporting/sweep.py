"""The report of a sweep, and the parts that describe any search."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.words import count_of
from fxsim.reporting import performance, plotting as draw
from fxsim.reporting.credentials import HIDDEN, is_secret
from fxsim.reporting.page import MOST_ROWS, Chart, Page, PageTable, Provenance, Section, Spec, section
from fxsim.reporting.performance import Track
from fxsim.reporting.text import (
    Column,
    Row,
    label,
    money,
    number,
    percent,
    setting,
    short_keys,
    span_of,
    whole,
)
from fxsim.reporting.verdicts import in_sample, sweep_assumptions
from fxsim.research.search import is_lower_better
from fxsim.research.sweep import Sweep

MOST_MAPS, MOST_PLACES = 6, 60  # places along a map's side; further values share them
CONFIDENT = 0.95
OVERFITTED = "Do not trust that choice: the best on half of the days is mostly below the median on the rest."

_LOSSES = [[0, draw.LOSS.format(0.7)], [1, draw.LOSS.format(0.03)]]
_GAINS = [[0, draw.GAIN.format(0.03)], [1, draw.GAIN.format(0.7)]]

FIGURES = {
    column.key: column
    for column in (
        Column("sharpe", "Sharpe", number),
        Column("total_return", "Total return", percent),
        Column("max_drawdown", "Max drawdown", percent),
        Column("turnover", "Turnover", number),
        Column("costs", "Costs", money),
        Column("cagr", "CAGR", percent),
        Column("volatility", "Volatility", percent),
    )
}


def sweep_page(sweep: Sweep, origin: Provenance) -> Page:
    summary, best, days = sweep.summary, sweep.summary["best_summary"], pl.DataFrame(sweep.tables["days"])
    trials = pl.DataFrame(sweep.tables["trials"])
    tracks = [Track.of_days("Best trial, net of costs", days, days["book_return"].to_numpy(), best)]
    record = [
        performance.equity_chart(tracks, best["currency"], "Chosen with hindsight, so it flatters the idea."),
        performance.drawdown_chart(
            tracks, f"Of daily marks. Over every step it is {percent(best['max_drawdown'])}."
        ),
        *performance.period_charts(tracks, best["periods_per_year"]),
    ]
    sections = [
        search_section("The grid", summary, trials, summary["rank_by"]),
        section("The best trial", record),
    ]
    chosen = ", ".join(f"{key} = {setting(value)}" for key, value in summary["best"].items())
    is_overfitted = (summary["overfitting_probability"] or 0) > 0.5
    remarks = [
        f"{_criterion(summary)}: {chosen}.",
        *([OVERFITTED] if is_overfitted else []),
        *(f"Trial {each['trial']} failed: {each['error']}" for each in summary["errors"][:1]),
        in_sample(summary),
    ]
    facts = [("Best trial's Sharpe", number(best["sharpe"])), *search_facts(summary)]
    head = "Sweep", span_of(best), "IN SAMPLE", _headline(summary), remarks
    return Page(*head, facts, sections, sweep_assumptions(summary), origin)


def _is_lowest_first(search: Row, rank_by: str) -> bool:
    """A validation's search does not say, and nor does a sweep of fxsim 0.1.0."""
    return bool(search.get("lowest_first", is_lower_better(rank_by)))


def _criterion(summary: Row) -> str:
    figure = summary["rank_by"]
    text = f"Best by {'lowest ' if _is_lowest_first(summary, figure) else ''}{figure}"
    if where := summary.get("where"):
        text += f", among the {count_of(summary['eligible'], 'trial')} with {' and '.join(where)}"
    return text


def _headline(summary: Row) -> str:
    sharpe, confidence = summary["best_summary"]["sharpe"], summary["deflated_sharpe"]
    best = f"The best of {count_of(summary['trials'], 'trial')}"
    if sharpe is None or confidence is None:
        return f"{best} has no Sharpe ratio to judge."
    luck = "is unlikely to be luck alone" if confidence >= CONFIDENT else "is too little to rule out luck"
    return f"{best} has a Sharpe ratio of {number(sharpe)}, which {luck}."


def search_facts(search: Row) -> list[tuple[str, str]]:
    failed = f" ({search['failed']:,} failed)" if search["failed"] else ""
    return [
        ("Best Sharpe to expect from luck", number(search["luckiest_sharpe"])),
        (f"Deflated Sharpe (confidence; {CONFIDENT} convinces)", number(search["deflated_sharpe"])),
        ("Probability of overfitting", number(search["overfitting_probability"])),
        ("Trials", f"{search['trials']:,}{failed}"),
    ]


def search_section(title: str, search: Row, trials: pl.DataFrame, rank_by: str) -> Section:
    """The maps, histogram and table of a search's `trials`, which are ranked best first."""
    keys = list(search["best"])
    trials = trials.with_columns(_hidden(trials[key]) for key in keys if is_secret(key))
    ranking = FIGURES.get(rank_by) or Column(rank_by, rank_by.replace("_", " ").capitalize(), number)
    maps = list(_maps(trials, keys, ranking, _is_lowest_first(search, rank_by)))
    spread = _spread(trials, search, wide=len(maps) % 2 == 0)
    return section(title, [*maps, spread, _trial_table(trials, keys, ranking)])


def _hidden(values: pl.Series) -> pl.Series:
    """Secrets that a grid varies are told apart by a number."""
    return (
        (f"{HIDDEN} " + values.rank("dense").cast(pl.String)).alias(values.name)
        if values.dtype == pl.String
        else values
    )


def _maps(trials: pl.DataFrame, keys: Sequence[str], ranking: Column, lowest_first: bool) -> Iterator[Chart]:
    varied = [key for key in keys if trials[key].n_unique() > 1] or keys[:1]
    pairs: list[Sequence[str]] = list(islice(combinations(varied, 2), MOST_MAPS)) or [varied]
    headings = short_keys(keys)
    for k, pair in enumerate(pairs):
        name = f"heat_map_{k + 1}" if k else "heat_map"
        yield _heat_map(name, trials, {key: headings[key] for key in pair}, ranking, lowest_first)


def _places(values: pl.Series) -> tuple[I64, list[str]]:
    """Each trial's place along an axis, and the places' labels."""
    distinct = values.unique().sort().to_list()
    size = -(-len(distinct) // MOST_PLACES)
    groups = (distinct[first : first + size] for first in range(0, len(distinct), size))
    labels = [" to ".join(dict.fromkeys(map(setting, (group[0], group[-1])))) for group in groups]
    return (values.rank("dense").to_numpy().astype(np.int64) - 1) // size, list(map(label, labels))


def _heat_map(
    name: str, trials: pl.DataFrame, headings: Mapping[str, str], ranking: Column, lowest_first: bool
) -> Chart:
    keys = list(headings)
    across, columns = _places(trials[keys[0]])
    up, rows = _places(trials[keys[1]]) if len(keys) > 1 else (np.zeros_like(across), [" "])
    filled, best = np.unique(up * len(columns) + across, return_index=True)
    values = np.full((len(rows), len(columns)), np.nan)
    is_eligible = trials["eligible"].to_numpy()[best] if "eligible" in trials.columns else np.True_
    values.flat[filled] = np.where(is_eligible, trials[ranking.key].cast(pl.Float64).to_numpy()[best], np.nan)
    shown = draw.PERCENT if ranking.show is percent else ",.2f"
    both_signs = (values < 0).any() and (values > 0).any()
    shades = _LOSSES if (values < 0).any() else _GAINS
    cells = {
        "type": "heatmap",
        "x": columns,
        "y": rows,
        "z": list(map(draw.numbers, values.round(6))),
        "hovertemplate": f"%{{x}}, %{{y}}: %{{z:{shown}}}<extra></extra>",
        "hoverongaps": False,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": shown},
        "reversescale": lowest_first,
        **({"colorscale": draw.LOSS_TO_GAIN, "zmid": 0} if both_signs else {"colorscale": shades}),
    }
    narrow_cells = cells
    if max(values.shape) <= 12:
        text = [["" if each is None else format(each, shown) for each in draw.numbers(row)] for row in values]
        cells = cells | {"text": text, "texttemplate": "%{text}", "showscale": False}
        narrow_cells = cells if len(columns) <= 6 else narrow_cells
    axes = draw.categories(keys[0]), draw.categories(keys[1] if len(keys) > 1 else "")
    x, y = float(across[0]), float(up[0])
    box: Spec = {"type": "rect", "line": {"color": draw.ORANGE, "width": 3}}
    box |= {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
    note = "The best trial is boxed. A broad plateau is more believable than a lone peak."
    note += " Each cell shows the best of its trials." if len(filled) < len(trials) else ""
    note += "" if is_eligible.all() else " A cell is blank where no trial meets the conditions."
    title = f"{ranking.heading} by {' and '.join(headings.values())}"
    figure, narrow = (draw.figure([each], *axes, 360, shapes=[box]) for each in (cells, narrow_cells))
    return Chart(name, title, figure, note, wide=False, narrow=narrow)


def _spread(trials: pl.DataFrame, search: Row, wide: bool) -> Chart | None:
    if not len(sharpes := trials["sharpe"].drop_nulls().to_numpy()):
        return None
    bars, luck = draw.histogram("Trials", sharpes), search["luckiest_sharpe"]
    mark = draw.upright(f"Best to expect from luck: {number(luck)}", luck, max(bars["y"]), draw.RED, "dash")
    figure = draw.figure(
        [bars, mark], draw.axis("Sharpe ratio"), draw.axis("Trials"), 360, bargap=0.05, showlegend=True
    )
    note = "The dashed line is where the best would fall on average if no trial had any skill."
    return Chart("trials", "All trials", figure, note, wide)


def _trial_table(trials: pl.DataFrame, keys: Sequence[str], ranking: Column) -> PageTable:
    figures = dict.fromkeys([ranking, *islice(FIGURES.values(), 5)])
    columns = [Column("rank", "Rank", whole), *(Column(key, key, setting) for key in keys), *figures]
    if "eligible" in trials.columns:
        columns.append(Column("eligible", "Meets the conditions", lambda meets: "yes" if meets else "no"))
    note = ""
    if len(trials) > MOST_ROWS:
        note = f"These are the best of {len(trials):,} trials; trials.parquet has them all."
    return PageTable("trials", "Best trials", columns, trials.head(MOST_ROWS).to_dicts(), note, shown=10)
