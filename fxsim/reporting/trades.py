"""Fills: a table by instrument, and the busiest instruments' trades on their prices."""

import polars as pl

from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, PageTable, Spec
from fxsim.reporting.performance import instants
from fxsim.reporting.text import Column, Row, label, money, whole

MOST_INSTRUMENTS = 12
MOST_MARKS = 600  # for one instrument
_UNITS_IN_ONE = 2.0**50  # of the book's currency, when costs are summed

_SYMBOL, _TIME, _IS_BUY = pl.col("symbol"), pl.col("time").to_physical(), pl.col("quantity") > 0
_SIDES = ("Buy", _IS_BUY, "triangle-up", draw.GREEN), ("Sell", ~_IS_BUY, "triangle-down", draw.RED)


def by_instrument(fills: pl.LazyFrame) -> pl.DataFrame:
    """Total the fills of each instrument, the busiest first."""
    # Threads add in no fixed order, which changes a sum of floats but not one of whole numbers.
    cost_units = (pl.col("cost") * _UNITS_IN_ONE).round().cast(pl.Int128, strict=False)
    totals = fills.group_by("symbol").agg(
        fills=pl.len(), buys=_IS_BUY.sum(), costs=cost_units.sum(), first=_TIME.min(), last=_TIME.max()
    )
    found = totals.collect(engine="streaming").with_columns(
        _SYMBOL.cast(pl.String), pl.col("costs").cast(pl.Float64) / _UNITS_IN_ONE
    )
    return found.sort("fills", pl.col("costs").round(2), "symbol", descending=[True, True, False])


def instrument_table(totals: pl.DataFrame, summary: Row) -> PageTable | None:
    if totals.is_empty():
        return None
    rows = [
        row | {"sells": row["fills"] - row["buys"], "position": summary["positions"].get(row["symbol"], 0.0)}
        for row in totals.to_dicts()
    ]
    columns = [
        Column("symbol", "Instrument"),
        *(Column(key, key.capitalize(), whole) for key in ("fills", "buys", "sells")),
        Column("costs", f"Costs, {summary['currency']}", money),
        Column("position", "Units held at the end", _units),
    ]
    return PageTable("instruments", "Instruments traded", columns, rows, shown=MOST_INSTRUMENTS)


def _units(quantity: float) -> str:
    return f"{quantity:.4g}" if abs(quantity) < 1 else money(quantity)


def trade_chart(totals: pl.DataFrame, fills: pl.LazyFrame, prices: pl.LazyFrame | None) -> Chart | None:
    busiest = totals.head(MOST_INSTRUMENTS)
    if not (symbols := busiest["symbol"].to_list()):
        return None
    marks, traces = _marks(busiest, fills), []
    closes = None if prices is None else prices.filter(_SYMBOL.is_in(symbols)).collect()
    for k, symbol in enumerate(symbols):
        own = [] if closes is None else [_price_line(symbol, closes.filter(_SYMBOL.eq(symbol)))]
        own += [
            _markers(marks.filter(_SYMBOL.eq(symbol), side), name, *style) for name, side, *style in _SIDES
        ]
        traces += [trace | {"visible": k == 0} for trace in own]
    figure = draw.timeline(traces, draw.axis("Price"), 380, hovermode="closest", showlegend=True)
    figure["layout"]["updatemenus"] = [_menu(symbols, len(traces) // len(symbols))]
    figure["layout"]["legend"]["x"] = 0.3
    notes = ["The book's net fills, on closes. Long histories keep each stretch's highest and lowest close."]
    if len(totals) > len(symbols):
        notes.append(f"The menu has the {len(symbols)} busiest of {len(totals):,} instruments.")
    if len(marks) < (total := int(busiest["fills"].sum())):
        notes.append(
            f"{len(marks):,} of their {count_of(total, 'fill')} are marked, spread evenly over time."
        )
    return Chart("trades", "Trades on prices", figure, " ".join(notes))


def _marks(busiest: pl.DataFrame, fills: pl.LazyFrame) -> pl.DataFrame:
    """All of an instrument's fills if they are few, or else the first buy and sell in each stretch of time."""
    stretch = (pl.col("last") - pl.col("first")) // (MOST_MARKS // 2) + 1
    widths = busiest.select("symbol", width=pl.when(pl.col("fills") > MOST_MARKS).then(stretch))
    rows = fills.with_row_index().with_columns(_SYMBOL.cast(pl.String))
    rows = rows.join(widths.lazy(), "symbol", maintain_order="left")
    place = (_TIME // pl.col("width")).fill_null(pl.col("index"))
    firsts = rows.group_by("symbol", side=_IS_BUY, place=place).agg(
        pl.col("time", "quantity", "price").first()
    )
    return firsts.collect(engine="streaming").sort("time")


def _price_line(symbol: str, closes: pl.DataFrame) -> Spec:
    return draw.over_time(instants(closes), {symbol: closes["close"].to_numpy()}, width=1)[0]


def _markers(fills: pl.DataFrame, name: str, shape: str, shade: str) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": draw.stamps(instants(fills)),
        "y": draw.numbers(fills["price"].to_numpy()),
        "customdata": draw.numbers(fills["quantity"].abs().round_sig_figs(8).to_numpy()),
        "marker": {"symbol": shape, "color": shade, "size": 8 if len(fills) < 100 else 6, "opacity": 0.8},
        "hovertemplate": name + " %{customdata:,.8~g} at %{y:,.7~g}<br>%{x}<extra></extra>",
    }


def _menu(symbols: list[str], traces_each: int) -> Spec:
    buttons = [
        {
            "label": label(symbol),
            "method": "update",
            "args": [
                {"visible": [j // traces_each == k for j in range(traces_each * len(symbols))]},
                {"yaxis.autorange": True},
            ],
        }
        for k, symbol in enumerate(symbols)
    ]
    return {"buttons": buttons, "x": 0, "xanchor": "left", "y": 1.01, "yanchor": "bottom", "bgcolor": "white"}
