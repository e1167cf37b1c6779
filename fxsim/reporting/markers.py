"""Entries, exits and the fills between them, as markers that say what their trade made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import polars as pl

from fxsim.engine.base.durations import to_instant
from fxsim.engine.base.words import count_of
from fxsim.reporting import plotting as draw
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import Spec
from fxsim.reporting.text import Row, label, minute_of, money, price, units

MOST_TRADES, MOST_FILLS = 400, 600  # that are spread over one instrument's chart
MOST_TOLD = 4  # trades in one hover

_SYMBOL, _TIME, _IS_BUY = (
    pl.col("symbol").cast(pl.String),
    pl.col("time").to_physical(),
    pl.col("quantity") > 0,
)
_STYLES = {
    "Buy": ("circle", draw.BLUE, 5),
    "Sell": ("circle", draw.ORANGE, 5),
    "Long entry": ("triangle-up", draw.BLUE, 11),
    "Short entry": ("triangle-down", draw.ORANGE, 11),
    "Exit with a gain": ("x", draw.GREEN, 9),
    "Exit with a loss": ("x", draw.RED, 9),
}

Point = tuple[datetime, float]


class Marks:
    """Without `trades`, which an earlier release did not record, only fills are marked."""

    def __init__(
        self, ledger: Ledger, symbols: Sequence[str], trades: pl.DataFrame | None, listed: pl.DataFrame | None
    ) -> None:
        self._currency = ledger.currency
        fills = (
            ledger.scan("fills").select("time", _SYMBOL, "quantity", "price").filter(_SYMBOL.is_in(symbols))
        )
        self._trades: dict[str, list[Row]] = defaultdict(list)
        self._trade_count = 0
        self._prices: dict[tuple[str, datetime, bool], list[float]] = defaultdict(list)
        crowded: list[str] = []
        if trades is not None and listed is not None:
            trades = trades.filter(_SYMBOL.is_in(symbols))
            marked = _spread_trades(trades, listed)
            for trade in marked.sort("entry_time", maintain_order=True).to_dicts():
                self._trades[trade["symbol"]].append(trade)
            for time, symbol, quantity, paid in _fills_at_ends(fills, marked).rows():
                self._prices[symbol, time, quantity > 0].append(paid)
            counts = trades["symbol"].value_counts().rows()
            crowded = [symbol for symbol, count in counts if count > len(self._trades[symbol])]
            self._trade_count = len(trades)
        self._fills, self._fill_count = _spread_fills(fills.filter(~_SYMBOL.is_in(crowded)))

    def trades(self, symbol: str) -> list[Row]:
        """Those that are marked, in the order of their entries."""
        return self._trades[symbol]

    def notes(self) -> Iterator[str]:
        if not self._trade_count:
            yield "The book's net fills."
        else:
            yield "A marker gives its trade's net P&L. Dots are the fills that changed an open trade's size."
        if (marked := sum(map(len, self._trades.values()))) < self._trade_count:
            yield f"{marked:,} of {count_of(self._trade_count, 'trade')} are marked: the listed, and an even spread."
        if len(self._fills) < self._fill_count:
            yield f"{len(self._fills):,} of {count_of(self._fill_count, 'fill')} are marked, spread evenly over time."

    def traces(self, symbol: str) -> list[Spec]:
        points: dict[str, list[Point]] = {name: [] for name in _STYLES}
        told: dict[datetime, list[str]] = defaultdict(
            list
        )  # markers may overlap, so each tells all of its instant
        spans: dict[bool, list[Point | None]] = {True: [], False: []}
        for trade in self._trades[symbol]:
            entry, has_gained = self._point(trade, "entry"), trade["pnl"] > 0
            points[f"{trade['side'].capitalize()} entry"].append(entry)
            told[entry[0]].append(self._tell("Entry", trade))
            if trade["exit_time"]:
                leaving = self._point(trade, "exit")
                points[f"Exit with a {'gain' if has_gained else 'loss'}"].append(leaving)
                told[leaving[0]].append(self._tell(f"Exit ({trade['exit_reason']})", trade))
                spans[has_gained] += [entry, leaving, None]
        ends = set(told)
        for time, quantity, paid in (
            self._fills.filter(symbol == _SYMBOL).select("time", "quantity", "price").rows()
        ):
            if time not in ends:
                side = "Buy" if quantity > 0 else "Sell"
                points[side].append((time, paid))
                told[time].append(f"{side} {units(abs(quantity))} at {price(paid)}")
                told[time] += [
                    self._tell("Part", trade) for trade in self._trades[symbol] if _is_open(trade, time)
                ]
        shades = {True: draw.GREEN, False: draw.RED}
        lines = [
            draw.segments("Trades", each, shades[has_gained], "dot", showlegend=False, hoverinfo="skip")
            for has_gained, each in spans.items()
            if each
        ]
        is_dense = sum(map(len, points.values())) > 300
        return [
            *lines,
            *(_markers(name, sorted(each), told, is_dense) for name, each in points.items() if each),
        ]

    def _point(self, trade: Row, end: str) -> Point:
        """At the price of that instant's fill. Sleeves that trade with each other make none."""
        time, average = trade[f"{end}_time"], trade[f"{end}_price"]
        is_buy = (trade["side"] == "long") == (end == "entry")
        filled = self._prices.get((trade["symbol"], time, is_buy), [average])
        return time, min(filled, key=lambda each: abs(each - average))

    def _tell(self, what: str, trade: Row) -> str:
        made = f"<b>{'+' if trade['pnl'] > 0 else ''}{money(trade['pnl'])} {label(self._currency)}</b>"
        size = f"{units(trade['quantity'])} units from {price(trade['entry_price'])}"
        if trade["exit_time"]:
            size += f" to {price(trade['exit_price'])}"
        else:
            made += " so far"
        return f"{what} of a {trade['side']} in {label(trade['sleeve'])}: {made}<br>{size}"


def _is_open(trade: Row, time: datetime) -> bool:
    return bool(trade["entry_time"] <= time <= (trade["exit_time"] or time))


def _spread_trades(trades: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    place, stride = pl.int_range(pl.len()), (pl.len() - 1) // MOST_TRADES + 1
    even = trades.filter((place % stride == 0).over("symbol"))
    return pl.concat(
        [even, listed.join(even, "symbol", "semi").join(even, even.columns, "anti", nulls_equal=True)]
    )


def _fills_at_ends(fills: pl.LazyFrame, trades: pl.DataFrame) -> pl.DataFrame:
    ends = pl.concat(trades.select("symbol", time=f"{end}_time") for end in ("entry", "exit"))
    return fills.join(ends.lazy(), ["symbol", "time"], "semi").collect(engine="streaming")


def _spread_fills(fills: pl.LazyFrame) -> tuple[pl.DataFrame, int]:
    """All of an instrument's fills if they are few, or else the first buy and sell in each stretch of time.

    Also returns how many there were.
    """
    stretch = (_TIME.max() - _TIME.min()) // (MOST_FILLS // 2) + 1
    widths = fills.group_by("symbol").agg(count=pl.len(), width=stretch).collect(engine="streaming")
    rows = fills.with_row_index().join(widths.lazy(), "symbol", maintain_order="left")
    place = pl.when(pl.col("count") > MOST_FILLS).then(_TIME // pl.col("width")).otherwise("index")
    firsts = rows.group_by("symbol", side=_IS_BUY, place=place).agg(
        pl.col("time", "quantity", "price").first()
    )
    return firsts.collect(engine="streaming").sort("time", "place"), int(widths["count"].sum())


def _markers(name: str, points: Sequence[Point], told: dict[datetime, list[str]], is_dense: bool) -> Spec:
    shape, shade, size = _STYLES[name]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": draw.stamps(np.array([to_instant(time) for time, _ in points])),
        "y": draw.numbers([paid for _, paid in points]),
        "text": ["<br>".join([minute_of(time), *told[time][:MOST_TOLD]]) for time, _ in points],
        "hovertemplate": "%{text}<extra></extra>",
        "marker": {"symbol": shape, "color": shade, "size": 0.75 * size if is_dense else size},
    }
