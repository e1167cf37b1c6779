"""The report of a walk-forward validation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import count_of
from fxsim.reporting import performance, plotting as draw
from fxsim.reporting.attribution import money_section
from fxsim.reporting.credentials import hide_in_settings
from fxsim.reporting.holdings import drawdown_table
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import Chart, Page, PageTable, Provenance, Section, section
from fxsim.reporting.performance import Track
from fxsim.reporting.run import book_sections
from fxsim.reporting.sleeves import Sleeves
from fxsim.reporting.sweep import search_facts, search_section
from fxsim.reporting.text import (
    Column,
    Row,
    chance,
    money,
    number,
    percent,
    setting,
    signed,
    whole,
)
from fxsim.reporting.training import learning_charts
from fxsim.reporting.verdicts import charged_for, evidence, fold_columns, reasons, rivals
from fxsim.research.checks import least_ten_day_uplift
from fxsim.research.placebos import MOST_BY_PLACEBOS
from fxsim.research.resumable import WORK
from fxsim.research.validation import Validation
from fxsim.results.result import Result
from fxsim.strategies.learning.models.model import Model

MOST_ROWS_OF_AN_ARM = 100  # in a table of where its money came from


def validation_page(validation: Validation, origin: Provenance, is_arm: bool = False) -> Page:
    summary, tracks = validation.summary, tracks_of(validation)
    deepest = (
        f"Of daily marks. The bar judges the book's over every step: {percent(summary['max_drawdown'])}."
    )
    curves = [equity_chart(validation), performance.drawdown_chart(tracks, deepest)]
    sections = [
        section("Against the baseline", [_conditions(summary), *curves, _side_by_side(summary)]),
        section("How sure it is", [*evidence_charts(validation), _fold_table(summary), _seed_table(summary)]),
        section("Over time", performance.period_charts(tracks, summary["periods_per_year"])),
        *_book(validation, is_arm),
        *_fitting(validation),
    ]
    span = (
        f"{summary['folds'][0]['test_start']} to {summary['folds'][-1]['test_end']}, in {summary['currency']}"
    )
    head = "Validation", span, summary["verdict"], _headline(summary), list(_remarks(summary, is_arm))
    return Page(*head, evidence(summary), sections, summary["assumptions"], origin)


def tracks_of(validation: Validation) -> list[Track]:
    days = pl.DataFrame(validation.tables["days"])
    return [
        Track.of_days(name.capitalize(), days, days[f"{name}_return"].to_numpy(), validation.summary)
        for name in ("book", "baseline")
    ]


def equity_chart(validation: Validation) -> Chart:
    note = "Both are net of the same costs. The verdict is on Sharpe ratios, so the higher line need not win."
    chart = performance.equity_chart(tracks_of(validation), validation.summary["currency"], note)
    return replace(chart, title="Equity against the baseline")


def evidence_charts(validation: Validation) -> list[Chart]:
    return [_bootstrap_chart(validation), *_placebo_chart(validation), _fold_chart(validation.summary)]


def _headline(summary: Row) -> str:
    text = ", and ".join(reasons(summary))
    return f"{text[0].upper()}{text[1:]}."


def _remarks(summary: Row, is_arm: bool) -> Iterator[str]:
    yield from summary["unstated"].values()
    yield from (f"{name}, {text}." for name, text in rivals(summary))
    if (arms := summary.get("study_arms") or 1) > 1 and not is_arm:
        yield (
            f"This is one of a study's {arms} arms, judged as if alone. The study's own verdict allows for "
            "having tried them all, and may reject an arm that passes here."
        )
    if summary["inconclusive"]:
        yield f"Inconclusive: the interval still allows an uplift above {summary['bar']['min_uplift']:g}."
    windows = summary["windows"]
    if summary["fitted"]:
        kind = "expanding from" if windows["expanding"] else "rolling over"
        yield f"The {summary['fitted']} was fitted every {windows['test']}, {kind} {windows['train']}."
    else:
        yield "Nothing was fitted, so this is out of sample only if the parameters were chosen without this data."


def _conditions(summary: Row) -> PageTable:
    bar, charged = summary["bar"], charged_for(summary)

    def row(key: str, name: str, found: float, side: str, limit: float, show: Callable[[float], str]) -> Row:
        return {
            "condition": name,
            "found": found,
            "must_be": side,
            "needed": limit,
            "result": "Missed" if key in summary["failed"] else "Met",
            "found_text": show(found),
            "needed_text": f"{side} {show(limit)}",
        }

    ratio, most = partial(number, places=3), bar["max_p_value"]
    rows = [
        row("uplift", "Sharpe uplift", summary["uplift"], "above", bar["min_uplift"], ratio),
        row("p_value", f"p-value, one-sided{charged}", summary["p_value"], "below", most, chance),
        row("max_drawdown", "Max drawdown", summary["max_drawdown"], "below", bar["drawdown_limit"], percent),
    ]
    if (alone := summary["sharpe_without_policies"]) is not None:
        name = "Sharpe ratio, against the same with no policy"
        rows.append(row("sharpe_without_policies", name, summary["sharpe"], "above", alone, ratio))
    if "ten_day_uplift" in summary["failed"]:
        slow, least = summary["ten_day_uplift"], least_ten_day_uplift(summary)
        rows.append(row("ten_day_uplift", "Uplift by ten-day volatility", slow, "above", least, ratio))
    if alpha := summary["alpha_p_value"]:
        name = f"p-value of the alpha, as the baseline lost to cash{charged}"
        rows.append(row("alpha_p_value", name, alpha, "below", most, chance))
    if placebo := summary["placebo_p_value"]:
        rows.append(
            row("placebo_p_value", f"p-value among placebo markets{charged}", placebo, "below", most, chance)
        )
    if "placebo_mean" in summary["failed"]:
        gain, most_gain = summary["placebo_markets"]["mean_uplift"], MOST_BY_PLACEBOS * summary["uplift"]
        rows.append(row("placebo_mean", "Placebos' mean uplift", gain, "below", most_gain, ratio))
    columns = [
        Column(key, key.removesuffix("_text").capitalize())
        for key in ("condition", "found_text", "needed_text", "result")
    ]
    note = "A PASS needs them all. Placebo markets are run only when the others are met."
    exported = "condition", "found", "must_be", "needed", "result"
    return PageTable("bar", "The bar", columns, rows, note, sortable=False, exported=exported)


def _side_by_side(summary: Row) -> PageTable:
    columns = [
        Column("name", ""),
        Column("gross_sharpe", "Gross Sharpe", number),
        Column("sharpe", "Net Sharpe", number),
        Column("gross_return", "Gross return", percent),
        Column("total_return", "Net return", percent),
        Column("costs", f"Costs, {summary['currency']}", money),
        Column("volatility", "Volatility", percent),
        Column("max_drawdown", "Max drawdown", percent),
        Column("turnover", "Turnover", number),
        Column("switches", "Switches", whole),
    ]
    rows = [
        summary[name] | {"name": name.capitalize(), "costs": sum(summary[name]["costs"].values())}
        for name in ("book", "baseline")
    ]
    return PageTable("book_and_baseline", "Gross to net", columns, rows)


def _bootstrap_chart(validation: Validation) -> Chart:
    summary, draws = validation.summary, pl.DataFrame(validation.tables["draws"])["uplift"].to_numpy()
    bars, margin = draw.histogram("Resamples", draws), summary["bar"]["min_uplift"]
    marks = [
        draw.upright(f"Found: {signed(summary['uplift'])}", summary["uplift"], max(bars["y"]), draw.BLUE),
        draw.upright(f"Needed: {signed(margin)}", margin, max(bars["y"]), draw.RED, "dash"),
    ]
    low, high = summary["interval"]
    band = draw.band("rect", low, high, layer="below", fillcolor=draw.GAIN.format(0.1), line={"width": 0})
    axes = draw.axis("Sharpe uplift", hoverformat="+.2f"), draw.axis("Resamples")
    note = (
        f"{len(draws):,} paired resamples of {summary['periods']:,} returns, in blocks averaging "
        f"{summary['block_length']:.1f}. The 90% interval is shaded."
    )
    figure = draw.figure([bars, *marks], *axes, bargap=0.05, showlegend=True, shapes=[band])
    return Chart("bootstrap", "Bootstrap distribution", figure, note, wide=False)


def _placebo_chart(validation: Validation) -> Iterator[Chart]:
    if not (uplifts := validation.placebo_uplifts()):
        return
    uplift, figures = validation.summary["uplift"], validation.summary["placebo_markets"]
    bars = draw.histogram("Placebos", np.array(uplifts))
    real = draw.upright(f"Real: {signed(uplift)}", uplift, max(bars["y"]), draw.BLUE)
    axes = draw.axis("Sharpe uplift", hoverformat="+.2f"), draw.axis("Placebo markets")
    note = (
        f"The same book and baseline on {count_of(figures['run'], 'market')} whose every move a coin has mirrored, "
        f"so that no edge can exist. The book did as well as on the real one in {figures['matched']:,}."
    )
    if validation.summary["alpha_p_value"]:
        note += " The baseline lost to cash, so those in which its alpha was as high count too."
    note += " No more were run once the answer was sure." if figures["run"] < figures["planned"] else ""
    yield Chart(
        "placebos",
        "Placebo markets",
        draw.figure([bars, real], *axes, bargap=0.05, showlegend=True),
        note,
        wide=False,
    )


def _fold_chart(summary: Row) -> Chart:
    folds = [fold for fold in summary["folds"] if fold["uplift"] is not None]
    uplifts = np.array([fold["uplift"] for fold in folds])
    starts, ends = (
        np.array([fold[key] for fold in folds], "datetime64[ms]") for key in ("test_start", "test_end")
    )
    bars = {
        "type": "bar",
        "x": [fold["test_start"] for fold in folds],
        "offset": 0,
        "width": draw.numbers(0.92 * (ends - starts + np.timedelta64(1, "D")).astype(float)),
        "y": draw.numbers(uplifts),
        "customdata": [fold["test_end"] for fold in folds],
        "marker": {"color": np.where(uplifts > 0, draw.BLUE, draw.RED).tolist()},
        "hovertemplate": "%{x|%Y-%m-%d} to %{customdata}: %{y:+.2f}<extra></extra>",
    }
    figure = draw.figure([bars], draw.axis("Test window", type="date"), draw.axis("Sharpe uplift"))
    note = f"The book was ahead in {(uplifts > 0).sum()} of {count_of(len(folds), 'window')}. Each alone is noisy."
    return Chart("folds", "Uplift by fold", figure, note, wide=False)


def _fold_table(summary: Row) -> PageTable:
    dates = ["test_start", "test_end"]
    if summary["fitted"]:
        dates = ["train_start", "train_end", *dates]
    columns = [
        Column("fold", "Fold"),
        *(Column(key, key.replace("_", " ").capitalize()) for key in dates),
        *fold_columns(summary["folds"], setting),
        Column("total_return", "Return", percent),
    ]
    rows = [fold | hide_in_settings(fold.get("chosen", {})) for fold in summary["folds"]]
    return PageTable("folds", "Folds", columns, rows)


def _seed_table(summary: Row) -> PageTable | None:
    columns = [
        Column("seed", "Seed"),
        Column("sharpe", "Sharpe", number),
        Column("uplift", "Uplift", signed),
        Column("max_drawdown", "Max drawdown", percent),
        Column("turnover", "Turnover", number),
        Column("switches", "Switches", whole),
    ]
    note = "The verdict is on the seeds' average book, never on the best seed."
    return PageTable("seeds", "Seeds", columns, summary["seeds"]["each"], note) if summary["seeds"] else None


def _book(validation: Validation, is_arm: bool) -> list[Section]:
    """What the book did in the test windows. A study has room only for where each arm's money came from."""
    is_saved = validation.folder is not None and validation.folder.is_dir()
    if not is_saved and (is_arm or validation.folder):  # every arm would be run again, or the folder has gone
        return []
    try:
        result = validation.result
    except DataError as error:
        return [section("Where the money came from", [], note=str(error))]
    ledger = Ledger.in_folder(result) if result.folder else _in_memory(result)
    sleeves = Sleeves(ledger)
    if is_arm:
        found = money_section(ledger, sleeves)
        small = [
            each for each in found.blocks if isinstance(each, Chart) or len(each.rows) <= MOST_ROWS_OF_AN_ARM
        ]
        first, rest = replace(found, blocks=small), []
    else:
        first, *rest = book_sections(ledger, sleeves)
        rest[0] = replace(rest[0], blocks=[*rest[0].blocks, *filter(None, [drawdown_table(ledger)])])
    note = "From here on, the book is the first seed's." if validation.summary["seeds"] else ""
    return [replace(first, note=note), *rest]


def _in_memory(result: Result) -> Ledger:
    """Features are left out, since each fold may have chosen others."""
    found = result.look_back and result.look_back()
    tables = found[2] if found else {}
    return Ledger(
        result, {name: pl.DataFrame(each).lazy() for name, each in tables.items() if name != "features"}
    )


def _fitting(validation: Validation) -> Iterator[Section]:
    if search := validation.summary["search"]:
        trials = pl.DataFrame(validation.tables["trials"])
        found = search_section("The search, in sample over the whole span", search, trials, "sharpe")
        rows = [{"figure": name, "value": value} for name, value in search_facts(search)]
        luck = PageTable("search", "Luck", [Column("figure", "Figure"), Column("value", "Value", str)], rows)
        yield replace(found, blocks=[*found.blocks, luck])
    if validation.folder:
        paths = sorted((validation.folder / WORK / "models").glob("*.safetensors"))
        yield section(
            "Learning, in the training windows", learning_charts([Model.load(each).log for each in paths])
        )
