"""Where a run's money came from: by side, sleeve, instrument and year, and from gross to net."""

from collections.abc import Iterator

import polars as pl

from fxsim.reporting import plotting as draw
from fxsim.reporting.ledger import Ledger, not_recorded
from fxsim.reporting.page import MOST_ROWS, Chart, PageTable, Section, section
from fxsim.reporting.sleeves import Sleeves, sleeve_table
from fxsim.reporting.text import Column, Row, money, profit, units, whole

MOST_BARS = 16
CASH = "(cash)"

AMOUNTS = (
    Column("gross", "Gross P&L", money),
    Column("carry", "Carry", money),
    Column("costs", "Costs", money),
    Column("net", "Net P&L", profit),
)


def money_section(ledger: Ledger, sleeves: Sleeves) -> Section:
    summary, blocks = ledger.summary, list[Chart | PageTable | None]()
    if ledger.has("profits"):
        blocks += [_instrument_chart(ledger), gross_to_net_chart(summary)]
        blocks += [_cut_table(ledger, "side", "By side"), _cut_table(ledger, "year", "By year")]
    else:
        blocks.append(gross_to_net_chart(summary))
    blocks += [_instrument_table(ledger), sleeve_table(summary), sleeves.pnl_chart()]
    note = "" if ledger.has("profits") else not_recorded("the profits of instruments, sides and years")
    return section("Where the money came from", blocks, note=note)


def pnl_by(ledger: Ledger, cut: str) -> pl.DataFrame:
    """`result.pnl`, with a name for interest on cash."""
    return ledger.result.pnl(by=cut).with_columns(pl.col(cut).cast(pl.String).fill_null(CASH))


def by_size(ledger: Ledger) -> pl.DataFrame:
    """Each instrument's P&L, the largest gain or loss first."""
    return pnl_by(ledger, "symbol").sort(pl.col("net").abs().round(2), "symbol", descending=[True, False])


def _total(ledger: Ledger, cut: str) -> Row:
    return {cut: "Book", **ledger.result.pnl().row(0, named=True)}


def _cut_table(ledger: Ledger, cut: str, title: str) -> PageTable | None:
    rows = pnl_by(ledger, cut).to_dicts()
    if not rows or (cut == "year" and len(rows) == 1):
        return None
    columns = [Column(cut, cut.capitalize()), *AMOUNTS]
    return PageTable(f"pnl_by_{cut}", title, columns, rows, wide=False, total=_total(ledger, cut))


def fill_counts(ledger: Ledger) -> pl.DataFrame:
    """Each instrument's `fills` and `buys`, the busiest first."""
    counts = ledger.scan("fills").group_by("symbol").agg(fills=pl.len(), buys=(pl.col("quantity") > 0).sum())
    found = counts.collect(engine="streaming").with_columns(pl.col("symbol").cast(pl.String))
    return found.sort("fills", "symbol", descending=[True, False])


def _instrument_table(ledger: Ledger) -> PageTable | None:
    found, total, note = fill_counts(ledger), None, ""
    if ledger.has("profits"):
        found = by_size(ledger).join(found, "symbol", "left", maintain_order="left").fill_null(0)
        total = _total(ledger, "symbol")
        note = "The largest gain or loss is first."
    if found.is_empty():
        return None
    held = ledger.summary["positions"]
    rows = [
        row | {"sells": row["fills"] - row["buys"], "position": held.get(row["symbol"], 0.0)}
        for row in found.head(MOST_ROWS).to_dicts()
    ]
    columns = [
        Column("symbol", "Instrument"),
        *(AMOUNTS if total else ()),
        *(Column(key, key.capitalize(), whole) for key in ("fills", "buys", "sells")),
        Column("position", "Final units", units),
    ]
    if len(found) > len(rows):
        note += f" These are {len(rows):,} of {len(found):,}."
    return PageTable("instruments", "By instrument", columns, rows, note, shown=12, total=total)


def _instrument_chart(ledger: Ledger) -> Chart | None:
    ranked = by_size(ledger).with_columns(pl.col("net").round(2))
    if len(ranked) < 2:
        return None
    apart = len(ranked) if len(ranked) <= MOST_BARS else MOST_BARS - 1
    rows = ranked.head(apart).sort("net", descending=True).select("symbol", "net").rows()
    if len(rest := ranked.slice(apart)):
        rows.append((f"{len(rest):,} others", rest["net"].sum()))
    names, amounts = zip(*rows, strict=True)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": draw.numbers(amounts),
        "y": list(range(len(rows))),
        "marker": {"color": [draw.GREEN if each >= 0 else draw.RED for each in amounts]},
        "hovertemplate": f"%{{x:{draw.MONEY}}}<extra></extra>",
    }
    figure = draw.figure([bars], draw.axis(ledger.currency), draw.places(names, autorange="reversed"), 340)
    return Chart("instruments", "Net P&L by instrument", figure, "With carry and costs.", wide=False)


def _steps(summary: Row) -> Iterator[tuple[str, float]]:
    yield "Gross P&L", summary["gross_pnl"]
    yield from summary["carry"].items()
    yield from ((name, -amount) for name, amount in summary["costs"].items())
    yield "Net P&L", summary["net_pnl"]


def gross_to_net_chart(summary: Row) -> Chart:
    steps = list(_steps(summary))
    names, amounts = zip(*steps, strict=True)
    bars = {
        "type": "waterfall",
        "x": list(range(len(steps))),  # a cost may share its name with a kind of carry
        "y": draw.numbers(amounts),
        "measure": ["absolute", *["relative"] * (len(steps) - 2), "absolute"],
        "text": list(map(money, amounts)),
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "connector": {"line": {"color": draw.GREY, "width": 1}},
        "increasing": {"marker": {"color": draw.GREEN}},
        "decreasing": {"marker": {"color": draw.RED}},
        "totals": {"marker": {"color": draw.BLUE}},
    }
    rows = [{"item": name, "amount": amount} for name, amount in steps]
    export = PageTable(
        "gross_to_net", "Gross to net", [Column("item", "Item"), Column("amount", "Amount")], rows
    )
    figure = draw.figure([bars], draw.places(names), draw.axis(summary["currency"]), 340)
    note = "From price changes alone, through carry and each cost."
    return Chart(export.name, export.title, figure, note, wide=False, export=export)
