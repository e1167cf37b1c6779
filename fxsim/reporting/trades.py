"""A run's round trips: their figures, a list of them, and their chart."""

import polars as pl

from fxsim.engine.base.durations import to_instant
from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.attribution import by_size, fill_counts
from fxsim.reporting.ledger import Ledger, not_recorded
from fxsim.reporting.orders import order_table
from fxsim.reporting.page import Chart, Facts, Link, PageTable, Section, section
from fxsim.reporting.prices import PriceCharts
from fxsim.reporting.text import (
    Column,
    Row,
    duration,
    minute_of,
    money,
    number,
    percent,
    price,
    profit,
    units,
    whole,
)

MOST_INSTRUMENTS = 12  # in the chart's menu
MOST_LISTED, EXTREMES = 1000, 250  # trades, of which so many are the best and so many the worst

_PNL, _IS_CLOSED = pl.col("pnl"), pl.col("exit_time").is_not_null()


def trade_section(ledger: Ledger) -> Section:
    symbols = fill_counts(ledger)["symbol"].to_list()
    if not ledger.has("round_trips"):
        chart = PriceCharts(ledger, symbols[:MOST_INSTRUMENTS]).chart(_menu_note(symbols, "most fills"))
        note = not_recorded("round trips, candles or features")
        return section("Trades", [chart, order_table(ledger)], note=note)
    trades, traded = ledger.result.trades, set(symbols)
    symbols = [symbol for symbol in by_size(ledger)["symbol"] if symbol in traded]
    listed = _listed(trades)
    charts = PriceCharts(ledger, symbols[:MOST_INSTRUMENTS], trades, listed)
    closed = trades.filter(_IS_CLOSED)
    blocks = [
        charts.chart(_menu_note(symbols, "largest gain or loss")),
        _trade_table(ledger, listed, charts),
        _spread(closed, ledger.currency),
        _exit_table(closed),
        order_table(ledger),
    ]
    return section("Trades", blocks, _facts(ledger.summary, trades, closed))


def _menu_note(symbols: list[str], measure: str) -> str:
    if len(symbols) <= MOST_INSTRUMENTS:
        return ""
    return f"The menu has the {MOST_INSTRUMENTS} of {len(symbols):,} instruments with the {measure}."


def _facts(summary: Row, trades: pl.DataFrame, closed: pl.DataFrame) -> Facts:
    figures = summary["trades"]
    counts = [("Closed", whole(figures["count"])), ("Open", whole(len(trades) - len(closed)))]
    if closed.is_empty():
        return counts if len(trades) else []
    found = closed.select(
        win=_PNL.filter(_PNL > 0).mean(),
        loss=_PNL.filter(_PNL < 0).mean(),
        best=_PNL.max(),
        worst=_PNL.min(),
        held=(pl.col("exit_time") - pl.col("entry_time")).median(),
    ).row(0, named=True)
    return [
        *counts,
        ("Win rate", percent(figures["win_rate"])),
        ("Profit factor", number(figures["profit_factor"])),
        ("Expectancy", money(figures["expectancy"])),
        ("Average win", money(found["win"])),
        ("Average loss", money(found["loss"])),
        ("Best", money(found["best"])),
        ("Worst", money(found["worst"])),
        ("Median hold", duration(found["held"])),
    ]


def _listed(trades: pl.DataFrame) -> pl.DataFrame:
    """The latest first. Of too many, the best and the worst are kept, so that sorting by P&L finds them."""
    if len(trades) > MOST_LISTED:
        rank = _PNL.rank("ordinal")
        is_extreme = (rank <= EXTREMES) | (rank > len(trades) - EXTREMES)
        is_latest = (~is_extreme).cum_sum(reverse=True) <= MOST_LISTED - 2 * EXTREMES
        trades = trades.filter(is_extreme | is_latest)
    return trades.sort("entry_time", "symbol", "sleeve", descending=[True, False, False], maintain_order=True)


def _trade_table(ledger: Ledger, listed: pl.DataFrame, charts: PriceCharts) -> PageTable | None:
    if listed.is_empty():
        return None
    rows = [
        row | {"entered": minute_of(row["entry_time"]), "left": minute_of(row["exit_time"]) or "open"}
        for row in listed.to_dicts()
    ]
    columns = [
        Column("entered", "Entry"),
        Column("left", "Exit"),
        Column("symbol", "Instrument"),
        *([Column("sleeve", "Sleeve")] if len(ledger.summary["sleeves"]) > 1 else []),
        Column("side", "Side"),
        Column("quantity", "Units", units),
        Column("entry_price", "Entry price", price),
        Column("exit_price", "Exit price", price),
        Column("pnl", "Net P&L", profit),
        *(Column(key, key.capitalize(), money) for key in ("costs", "carry") if (listed[key] != 0).any()),
        Column("mae", "MAE", money),
        Column("mfe", "MFE", money),
        Column("exit_reason", "Closed by"),
    ]
    note = "Prices are averages. MAE and MFE are a trade's lowest and highest P&L before costs and carry."
    if len(listed) < (count := len(ledger.result.trades)):
        note += (
            f" Of {count_of(count, 'trade')}, these are the {EXTREMES} best, the {EXTREMES} worst and the latest "
            "others; result.trades has them all."
        )

    def link(row: Row) -> Link | None:
        end = to_instant(row["exit_time"]) if row["exit_time"] else None
        return charts.link(row["symbol"], to_instant(row["entry_time"]), end)

    return PageTable(
        "trades", "Each trade", columns, rows, note, shown=15, link=link, exported=listed.columns
    )


def _spread(closed: pl.DataFrame, currency: str) -> Chart | None:
    if len(closed) < 10:
        return None
    bars = draw.histogram("Trades", closed["pnl"].to_numpy())
    bars["marker"] = {"color": [draw.GREEN if middle >= 0 else draw.RED for middle in bars["x"]]}
    figure = draw.figure([bars], draw.axis(f"Net P&L, {currency}"), draw.axis("Trades"), 240, bargap=0.05)
    return Chart("trade_pnl", "Closed trades by their P&L", figure, wide=False)


def _exit_table(closed: pl.DataFrame) -> PageTable | None:
    found = closed.group_by("exit_reason", "side").agg(
        trades=pl.len(), win_rate=(_PNL > 0).mean(), pnl=_PNL.sum()
    )
    columns = [
        Column("exit_reason", "Closed by"),
        Column("side", "Side"),
        Column("trades", "Trades", whole),
        Column("win_rate", "Win rate", percent),
        Column("pnl", "Net P&L", profit),
    ]
    rows = found.sort("exit_reason", "side").to_dicts()
    return PageTable("exits", "How they ended", columns, rows, wide=False) if rows else None
