"""The report of two results, side by side."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.reporting import plotting as draw
from fxsim.reporting.attribution import pnl_by
from fxsim.reporting.credentials import hide_in_settings
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import MOST_ROWS, Chart, Facts, Page, PageTable, Provenance, section
from fxsim.reporting.text import (
    Column,
    Row,
    chance,
    money,
    number,
    percent,
    profit,
    setting,
    signed,
    span_of,
    whole,
)
from fxsim.results.comparing import compare, side_by_side
from fxsim.verdict.comparison import Comparison

START = 100.0  # both curves' value on the first day that they share

_SHADES = (draw.BLUE, draw.ORANGE)
_FIGURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "initial_cash": ("Starting cash", money),
    "net_pnl": ("Net P&L", money),
    "total_return": ("Total return", percent),
    "cagr": ("CAGR", percent),
    "volatility": ("Volatility", percent),
    "sharpe": ("Sharpe", number),
    "sortino": ("Sortino", number),
    "max_drawdown": ("Max drawdown", percent),
    "calmar": ("Calmar", number),
    "alpha": ("Alpha", percent),
    "beta": ("Beta", number),
    "max_leverage": ("Max leverage", number),
    "turnover": ("Turnover a year", number),
    "fills": ("Fills", whole),
    "trades.count": ("Closed trades", whole),
    "trades.win_rate": ("Win rate", percent),
    "trades.profit_factor": ("Profit factor", number),
    "trades.expectancy": ("Expectancy", money),
}

Side = tuple[Ledger, Provenance]


def comparison_page(a: Side, b: Side) -> Page:
    (first, first_origin), (second, second_origin) = a, b
    if first.currency != second.currency:
        compare(first.result, second.result)  # which refuses, and says why
    names = [
        f"{letter}: {each.name}" if each.name else letter
        for letter, (_, each) in zip("AB", (a, b), strict=True)
    ]
    ledgers = dict(zip(names, (first, second), strict=True))
    remarks = [f"{name} covers {span_of(each.summary)}." for name, each in ledgers.items()]
    try:
        found = compare(first.result, second.result)
        headline, facts = _headline(found), _facts(found)
    except (ConfigError, DataError) as error:
        headline, facts = "The two cannot be tested against each other.", []
        remarks.append(str(error))
    remarks.append("This allows for no other runs that were tried: `fxsim study` does.")
    cuts = ["sleeve", *(("side", "symbol", "year") if first.has("profits") and second.has("profits") else ())]
    sections = [
        section("Side by side", [_figure_table(first, second), _settings(first_origin, second_origin)]),
        section("Over time", _charts(ledgers)),
        section("Where the money came from", (_cut_table(first, second, cut) for cut in cuts)),
    ]
    notes = [each.summary["assumptions"] for each in (first, second)]
    assumptions = [note for note in notes[0] if note in notes[1]]
    assumptions += [
        f"{name}: {note}"
        for name, own in zip("AB", notes, strict=True)
        for note in own
        if note not in assumptions
    ]
    origin = Provenance(note="Each result's own report has its hashes, command and settings.")
    head = "Comparison", " against ".join(names), "NOT VALIDATED", headline, remarks
    return Page(*head, facts, sections, assumptions, origin)


def _headline(found: Comparison) -> str:
    low, high = found.interval
    if not found.uplift:
        return "A and B have the same Sharpe ratio."
    luck = "is unlikely to be luck alone" if low > 0 or high < 0 else "could be luck"
    side = "above" if found.uplift > 0 else "below"
    return f"A's Sharpe ratio is {number(abs(found.uplift))} {side} B's, which {luck}."


def _facts(found: Comparison) -> Facts:
    return [
        ("Shared days", whole(found.periods)),
        ("A's Sharpe on them", number(found.sharpe)),
        ("B's Sharpe on them", number(found.baseline_sharpe)),
        ("A less B", signed(found.uplift)),
        ("90% interval", " to ".join(map(signed, found.interval))),
        ("p-value that A is no better", chance(found.p_value)),
    ]


def _figure_table(a: Ledger, b: Ledger) -> PageTable:
    found = {row["figure"]: row for row in side_by_side(a.summary, b.summary).to_dicts()}
    amounts = {
        key: (key.replace(".", ": ", 1).capitalize(), money)
        for key in found
        if key.startswith(("carry.", "costs."))
    }
    rows = []
    for key, (name, show) in (_FIGURES | amounts).items():
        if row := found.get(key):
            ours, theirs = ((row[side] or 0.0) if key in amounts else row[side] for side in "ab")
            gap = None if None in (ours, theirs) else ours - theirs
            texts = {"name": name, "a_text": show(ours), "b_text": show(theirs), "gap_text": show(gap)}
            rows.append(row | texts | {"difference": gap})
    columns = [
        Column("name", "Figure"),
        *(
            Column(f"{key}_text", heading, str)
            for key, heading in (("a", "A"), ("b", "B"), ("gap", "A less B"))
        ),
    ]
    note, exported = "Each is of the whole of its own run.", ("figure", "a", "b", "difference")
    return PageTable("figures", "Figures", columns, rows, note, wide=False, exported=exported, sortable=False)


def _settings(a: Provenance, b: Provenance) -> PageTable | None:
    if not (a.config and b.config):
        return None
    ours, theirs = (dict(_leaves(hide_in_settings(each.config))) for each in (a, b))
    for leaves, origin in ((ours, a), (theirs, b)):
        for kind in ("data", "plugin"):
            hashes = origin.manifest.get(f"{kind}_hashes", {})
            leaves |= {f"SHA-256 of {name}": digest[:12] for name, digest in hashes.items()}
    rows = [
        {"key": key, "a": ours.get(key), "b": theirs.get(key)}
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]
    columns = [Column("key", "Setting"), Column("a", "A"), Column("b", "B")]
    note = "" if rows else "Their settings and data are the same."
    return PageTable("settings", "What differs", columns, rows[:MOST_ROWS], note, wide=False, shown=20)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each setting by its dotted key, in which a plugin is named."""
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        names = [each.get("name") for each in value]
        value = dict(
            zip(
                names if all(names) and len(set(names)) == len(names) else range(len(value)),
                value,
                strict=True,
            )
        )
    if not isinstance(value, dict):
        yield path, setting(value)
        return
    for key, each in value.items():
        yield from _leaves(each, f"{path}.{key}" if path else str(key))


def _by_date(columns: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Frames of a `date` and a `value` as one. A day that only the other has keeps the value before it."""
    ours, theirs = (frame.rename({"value": name}) for name, frame in columns.items())
    joined = ours.join(theirs, "date", "full", coalesce=True).sort("date")
    values = pl.exclude("date")
    return joined.with_columns(pl.when(values.backward_fill().is_not_null()).then(values.forward_fill()))


def _timeline(frame: pl.DataFrame, scale: Mapping[str, Any], height: int) -> dict[str, Any]:
    noon = frame["date"].to_numpy().astype("datetime64[ns]") + np.timedelta64(12, "h")
    curves = {column.name: column.to_numpy() for column in frame.drop("date")}
    return draw.timeline(draw.over_time(noon.astype(np.int64), curves, shades=_SHADES), dict(scale), height)


def _charts(ledgers: Mapping[str, Ledger]) -> Iterator[Chart]:
    if not all(len(each.result.days) for each in ledgers.values()):
        return
    growth = (1 + pl.col("return")).cum_prod()
    grown = _by_date(
        {name: each.result.returns.select("date", value=growth) for name, each in ledgers.items()}
    )
    levels, shared = pl.exclude("date"), grown.drop_nulls()
    is_rebased = len(shared) and shared["date"][0] != grown["date"][0]
    equity = grown.with_columns(
        pl.col(name) * START / (shared[name][0] if is_rebased else 1.0) for name in ledgers
    )
    note = f"Both are {START:g} " + (
        f"on {shared['date'][0]}, the first day that they share." if is_rebased else "at their start."
    )
    yield Chart("equity", "Equity", _timeline(equity, draw.axis(hoverformat=draw.MONEY), 340), note)
    if len(shared):
        ours, theirs = ledgers
        lead = equity.drop_nulls().select("date", (pl.col(ours) / pl.col(theirs) - 1).alias("A's lead"))
        yield Chart(
            "lead", "A against B", _timeline(lead, draw.shares(), 220), "How far A's equity is above B's."
        )
    falls = grown.with_columns((-levels / levels.cum_max().clip(lower_bound=1.0) + 1).clip(upper_bound=1.0))
    scale = draw.shares("Below the peak", autorange="reversed", rangemode="nonnegative")
    yield Chart("drawdown", "Drawdown", _timeline(falls, scale, 220), "Of daily marks.")
    if all(each.has("holdings") for each in ledgers.values()):
        for side in ("gross", "net"):
            frames = {name: each.result.exposure.select("date", value=side) for name, each in ledgers.items()}
            figure = _timeline(_by_date(frames), draw.shares(rangemode="tozero"), 240)
            yield Chart(f"{side}_exposure", f"{side.capitalize()} exposure", figure, wide=False)


def _cut_table(a: Ledger, b: Ledger, cut: str) -> PageTable | None:
    ours, theirs = (
        pnl_by(each, cut).select(cut, pl.col("net").alias(name)) for name, each in (("a", a), ("b", b))
    )
    joined = (
        ours.join(theirs, cut, "full", coalesce=True)
        .fill_null(0.0)
        .with_columns(gap=pl.col("a") - pl.col("b"))
    )
    joined = joined.sort(cut) if cut == "year" else joined.sort(-pl.col("gap").abs().round(2), cut)
    name = "instrument" if cut == "symbol" else cut
    columns = [
        Column(cut, name.capitalize()),
        Column("a", "A", money),
        Column("b", "B", money),
        Column("gap", "A less B", profit),
    ]
    total: Row = {cut: "Book", **joined.select(pl.col("a", "b", "gap").sum()).row(0, named=True)}
    rows = joined.head(MOST_ROWS).to_dicts()
    title = f"Net P&L by {name}, {a.currency}"
    return (
        PageTable(f"pnl_by_{cut}", title, columns, rows, wide=False, shown=15, total=total) if rows else None
    )
