"""What a book held: at the end, through time, and in its worst drawdowns."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from fxsim.engine.base.durations import HOUR, to_instant
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import MOST_ROWS, Chart, Facts, Link, PageTable
from fxsim.reporting.performance import instants
from fxsim.reporting.text import (
    Column,
    Row,
    day_of,
    duration,
    label,
    minute_of,
    money,
    percent,
    price,
    profit,
    units,
)

MOST_WEIGHTS, MOST_DAYS = 24, 1500  # in the chart of weights
MOST_DRAWDOWNS, MOST_NAMED = 5, 4  # rows, and holdings in a row


def last_values(ledger: Ledger) -> dict[str, float] | None:
    """What each position is worth at the end, where that is known."""
    held = ledger.summary["positions"]
    if ledger.has("holdings") and len(ledger.result.days):
        last = ledger.scan("holdings").filter(pl.col("time") == ledger.result.days["time"][-1])
        values = dict(last.select("symbol", "value").collect().rows())
        return {symbol: values.get(symbol, 0.0) for symbol in held}
    known = ledger.status["positions"] if ledger.status else {}
    if all(symbol in known and np.isclose(known[symbol]["quantity"], each) for symbol, each in held.items()):
        return {symbol: known[symbol]["value"] for symbol in held}
    return None


def held_facts(ledger: Ledger) -> Facts:
    if (values := last_values(ledger)) is None:
        return []
    long, short = (sum(side(each, 0.0) for each in values.values()) for side in (max, min))
    return [
        ("Positions", f"{len(values):,}"),
        (f"Long, {ledger.currency}", money(long)),
        (f"Short, {ledger.currency}", money(short)),
        (f"Net, {ledger.currency}", money(long + short)),
    ]


def position_table(ledger: Ledger, title: str, shown: int | None) -> PageTable | None:
    summary, values = ledger.summary, last_values(ledger)
    rows = [{"symbol": symbol, "quantity": quantity} for symbol, quantity in summary["positions"].items()]
    columns = [Column("symbol", "Instrument"), Column("quantity", "Units", units)]
    note = f"As of {minute_of(datetime.fromisoformat(summary['end']))}."
    if values is not None:
        equity = summary["final_equity"]
        for row in rows:
            row["value"] = values[row["symbol"]]
            row["weight"] = row["value"] / equity if equity > 0 else None
        rows.sort(key=lambda row: -abs(row["value"]))
        columns[1:1] = [
            Column("value", f"Value, {ledger.currency}", money),
            Column("weight", "Weight", percent),
        ]
        note += " The largest is first."
    if ledger.has("round_trips"):
        trades = ledger.result.trades.filter(pl.col("exit_time").is_null())
        found = trades.group_by("symbol").agg(pl.col("pnl").sum(), since=pl.col("entry_time").min())
        opened = {
            symbol: {"pnl": pnl, "since": since.date().isoformat()} for symbol, pnl, since in found.rows()
        }
        rows = [row | opened.get(row["symbol"], {}) for row in rows]
        note += " Open P&L is the net profit of the open trades since their entries."
        columns += [Column("pnl", "Open P&L", profit), Column("since", "Held since")]
    if len(rows) > MOST_ROWS:
        note += f" These are {MOST_ROWS:,} of {len(rows):,}."
    return PageTable("positions", title, columns, rows[:MOST_ROWS], note, shown=shown) if rows else None


def next_order_table(ledger: Ledger) -> PageTable | None:
    rows: list[Row] = []
    with suppress(DataError):  # an earlier release did not record them
        rows = list(ledger.result.next_orders.head(MOST_ROWS).to_dicts())
    columns = [
        Column("symbol", "Instrument"),
        Column("sleeve", "Sleeve"),
        Column("kind", "Kind"),
        Column("quantity", "Units", units),
        Column("value", f"Value, {ledger.currency}", money),
        Column("price", "Last price", price),
        *(
            Column(key, key.replace("_", " ").capitalize(), price)
            for key in ("limit", "stop", "stop_loss", "take_profit", "trail", "trail_distance")
        ),
    ]
    columns = [column for column in columns if any(row[column.key] is not None for row in rows)]
    note = "What waits for the next price, sized at the last, and the orders that are open."
    return PageTable("next_orders", "Next orders", columns, rows, note, shown=12) if rows else None


def history_charts(ledger: Ledger) -> Iterator[Chart]:
    if not (ledger.has("holdings") and len(ledger.result.days)):
        return
    exposure = ledger.result.exposure
    if not (exposure["gross"] > 0).any():
        return
    is_two_sided = (exposure["long"] > 0).any() and (exposure["short"] < 0).any()
    shades = {"gross": draw.GREY, "long": draw.GREEN, "short": draw.RED} if is_two_sided else {}
    shades["net"] = draw.BLUE
    curves = {name.capitalize(): exposure[name].round(5).to_numpy() for name in shades}
    lines = draw.over_time(instants(ledger.result.days), curves, shades=list(shades.values()), width=1.2)
    note = "The value of the positions as a share of equity, at each day's end."
    yield Chart("exposure", "Exposure", draw.timeline(lines, draw.shares(rangemode="tozero"), 260), note)
    if ledger.result.weights.width > 2:
        yield _weight_chart(ledger)


def _weights(ledger: Ledger) -> pl.DataFrame:
    """Without the column of dates."""
    return ledger.result.weights[:, 1:].fill_nan(0.0)


def _weight_chart(ledger: Ledger) -> Chart:
    weights = _weights(ledger)
    sizes = np.array([np.abs(column.to_numpy()).mean() for column in weights])
    largest = weights[:, np.argsort(-sizes, kind="stable")[:MOST_WEIGHTS].tolist()]
    kept = np.unique(np.linspace(0, len(weights) - 1, MOST_DAYS).round().astype(int))
    values = largest[kept].to_numpy().T
    reach = float(np.quantile(np.abs(values[values != 0]), 0.98)) if values.any() else 1.0
    cells = {
        "type": "heatmap",
        "x": draw.close_stamps(instants(ledger.result.days)[kept]),
        "y": list(map(label, largest.columns)),
        "z": list(map(draw.numbers, values.round(4))),
        "colorscale": draw.LOSS_TO_GAIN,
        "zmin": -reach,
        "zmax": reach,
        "ygap": 2,
        "showscale": False,
        "hovertemplate": "%{y}, %{x}: %{z:.2%}<extra></extra>",
    }
    rows = draw.categories(autorange="reversed", dtick=1, ticks="")
    figure = draw.timeline([cells], rows, 60 + 20 * largest.width, hovermode="closest", showlegend=False)
    note = f"Blue is long and red is short, at full strength from {100 * reach:.3g}% of equity."
    if largest.width < weights.width:
        note += f" These are the {largest.width} largest on average, of {weights.width:,}."
    if len(kept) < len(weights):
        note += f" {len(kept):,} evenly spaced days are shown."
    return Chart("weights", "Weights", figure, note)


def drawdown_table(ledger: Ledger) -> PageTable | None:
    found = ledger.result.drawdowns
    rows = found.head(MOST_DRAWDOWNS).to_dicts()
    end = datetime.fromisoformat(ledger.summary["end"])
    for row in rows:
        row |= {
            f"{key}_day": day_of(row[key]) if row[key] else "not yet"
            for key in ("start", "bottom", "recovery")
        }
        row["length"] = duration((row["recovery"] or end) - row["start"]) + (
            "" if row["recovery"] else " so far"
        )
    columns = [
        Column("start_day", "Peak"),
        Column("bottom_day", "Bottom"),
        Column("recovery_day", "Recovered"),
        Column("depth", "Depth", percent),
        Column("length", "Under water", str),
    ]
    note = f"The deepest of {count_of(len(found), 'fall')} from a peak. A date zooms the charts to its fall."
    if rows and ledger.has("holdings"):
        weights = _weights(ledger)
        for row in rows:
            row["held"] = _held_between(ledger, weights, row["start"], row["bottom"])
        columns.append(Column("held", "Held on the way down, on average"))

    def link(row: Row) -> Link:
        ends = to_instant(row["start"]), to_instant(row["recovery"] or end)
        return Link("equity", period=draw.period_around(*ends, HOUR))

    exported = "start", "bottom", "recovery", "depth", "held"
    return (
        PageTable(
            "drawdowns", "Worst drawdowns", columns, rows, note, link=link, sortable=False, exported=exported
        )
        if rows
        else None
    )


def _held_between(ledger: Ledger, weights: pl.DataFrame, start: datetime, bottom: datetime) -> str:
    """The largest mean weights of the days' ends from `start` until just before `bottom`, or at the last before."""
    time = instants(ledger.result.days)
    last = time.searchsorted(to_instant(bottom))
    first = max(min(time.searchsorted(to_instant(start)), last - 1), 0)
    means = weights[first : max(last, 1)].mean().row(0, named=True) if weights.width else {}
    held = sorted((item for item in means.items() if item[1]), key=lambda item: -abs(item[1]))
    named = [f"{symbol} {100 * weight:+.1f}%" for symbol, weight in held[:MOST_NAMED]]
    if len(held) > MOST_NAMED:
        named.append(f"{len(held) - MOST_NAMED:,} more")
    return ", ".join(named) or _traded_between(ledger.result.trades, start, bottom)


def _traded_between(trades: pl.DataFrame, start: datetime, bottom: datetime) -> str:
    was_open = (pl.col("entry_time") <= bottom) & (pl.col("exit_time") >= start).fill_null(True)
    symbols = trades.filter(was_open)["symbol"]
    if symbols.is_empty():
        return "Nothing"
    where = symbols[0] if symbols.n_unique() == 1 else count_of(symbols.n_unique(), "instrument")
    return f"Nothing overnight; {count_of(len(symbols), 'trade')} in {where}"
