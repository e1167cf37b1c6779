"""The charts of any book's record: equity, drawdown, rolling figures and months."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import to_instant
from fxsim.engine.kernels.rolling import rolling_sharpe, rolling_volatility
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, PageTable, Spec
from fxsim.reporting.text import Column, Row, percent
from fxsim.reporting.thinning import Curve, as_of, kept_of

SHORTEST_WINDOW = 5
LOG_ABOVE = 20  # the ratio of highest to lowest equity that a linear axis still shows well
FLATTENS = 3  # times the book's range, past which another line leaves the book's flat
MONTHS = list(calendar.month_abbr)[1:]


def instants(frame: pl.DataFrame) -> I64:
    return frame["time"].to_physical().to_numpy()


@dataclass(frozen=True)
class Track:
    """A return for each of the book's days, and the curve to draw."""

    name: str
    time: I64
    returns: F64
    cash: F64
    curve: Curve

    @classmethod
    def of_days(cls, name: str, days: pl.DataFrame, returns: F64, summary: Row) -> Self:
        time, start = instants(days), to_instant(datetime.fromisoformat(summary["start"]))
        curve = _compounded(np.append(start, time), returns, summary["initial_cash"])
        return cls(name, time, returns, days["cash_return"].to_numpy(), curve)

    @property
    def is_daily(self) -> bool:
        return len(self.curve.time) <= len(self.time) + 1

    def curve_at(self, time: I64) -> Curve:
        """The curve at another's instants. A day's mark counts from the last of them in that day."""
        own = self.curve
        moved = time[np.maximum(time.searchsorted(own.time, "right") - 1, 0)]
        return Curve(time, as_of(moved, own.equity, time), as_of(moved, own.drawdown, time))

    def at_volatility_of(self, other: Self) -> Self:
        """The same returns over cash, scaled."""
        excess = self.returns - self.cash
        returns = self.cash + excess * (other.returns - other.cash).std() / excess.std()
        curve = _compounded(self.curve.time, returns, self.curve.equity[0])
        return replace(self, name="The same, at the book's volatility", returns=returns, curve=curve)


def _compounded(time: I64, returns: F64, initial: float) -> Curve:
    equity = initial * np.cumprod(np.append(1.0, 1 + returns))
    return Curve(time, equity, np.minimum(1 - equity / np.maximum.accumulate(equity), 1.0))


def _flattens(other: Track, book: Track) -> bool:
    """Whether the other line, on the same axis, would hide the shape of the book's."""
    ours, theirs = (
        (each.returns - each.cash).std() if len(each.returns) > 1 else 0.0 for each in (book, other)
    )
    return bool(0 < 2 * ours < theirs and np.ptp(other.curve.equity) > FLATTENS * np.ptp(book.curve.equity))


def _curve_lines(tracks: Sequence[Track], column: str, width: float) -> list[Spec]:
    """A line for each track, at the same instants. The book's comes last, so that it is drawn on top."""
    book, *others = tracks
    styles: list[Spec] = [{} for _ in tracks]
    if others and _flattens(others[0], book):
        others.append(others[0].at_volatility_of(book))
        styles = [{}, {"visible": "legendonly"}, {}]
    curves = [book.curve, *(each.curve_at(book.curve.time) for each in others)]
    values = [getattr(curve, column) for curve in curves]
    kept = kept_of(values)
    time = draw.close_stamps(book.curve.time[kept])
    lines = [
        draw.line(track.name, time, each[kept], draw.BLUE if track is book else draw.GREY, width, **style)
        for track, each, style in zip([book, *others], values, styles, strict=True)
    ]
    return lines[::-1]


def _timeline(lines: list[Spec], scale: Spec, height: int, is_daily: bool = True) -> Spec:
    figure = draw.timeline(lines, scale, height, is_daily)
    figure["layout"]["legend"]["traceorder"] = "reversed"
    return figure


def equity_chart(tracks: Sequence[Track], currency: str, note: str) -> Chart:
    """Chart the equity of `tracks`: the book, and perhaps what it is set against."""
    lines = _curve_lines(tracks, "equity", 1.5)
    if len(lines) > len(tracks):
        note += " It moves so much more than the book that it is drawn scaled; the legend brings back its own line."
    values = np.concatenate([np.array(each["y"], float) for each in lines if "visible" not in each])
    is_log = bool(0 < LOG_ABOVE * np.nanmin(values) < np.nanmax(values))
    title = f"{currency}, log scale" if is_log else currency
    scale = draw.axis(title, type="log" if is_log else "linear", hoverformat=draw.MONEY)
    ticks = {"dtick": "D2", "tickformat": ",.3~r"} if is_log else {}
    return Chart("equity", "Equity", _timeline(lines, scale | ticks, 340, tracks[0].is_daily), note)


def drawdown_chart(tracks: Sequence[Track], note: str) -> Chart:
    lines = _curve_lines(tracks, "drawdown", 1)
    lines[-1] |= {"fill": "tozeroy", "fillcolor": draw.PALE_BLUE}
    scale = draw.shares("Below the peak", autorange="reversed", rangemode="nonnegative")
    return Chart("drawdown", "Drawdown", _timeline(lines, scale, 220, tracks[0].is_daily), note)


def period_charts(tracks: Sequence[Track], periods_per_year: float) -> list[Chart | None]:
    return [*rolling_charts(tracks, periods_per_year), monthly_chart(tracks[0])]


def rolling_charts(tracks: Sequence[Track], periods_per_year: float) -> Iterator[Chart]:
    """Chart volatility and the Sharpe ratio over a rolling year, or over a quarter of a shorter run."""
    window = min(max(round(periods_per_year), 12), len(tracks[0].returns) // 4)
    if window < SHORTEST_WINDOW:
        return
    note = f"Of the last {window:,} returns in excess of cash, annualised at {periods_per_year:g} a year."
    for name, title, measure, scale in (
        ("volatility", "Rolling volatility", rolling_volatility, draw.shares(rangemode="tozero")),
        ("sharpe", "Rolling Sharpe ratio", rolling_sharpe, draw.axis(hoverformat=draw.RATIO)),
    ):
        curves = {each.name: measure(each.returns - each.cash, window, periods_per_year) for each in tracks}
        lines = draw.over_time(tracks[0].time, curves, shades=(draw.BLUE, draw.GREY))
        yield Chart(name, title, _timeline(lines[::-1], scale, 240), note, wide=False)


def monthly_rows(track: Track) -> list[Row]:
    """A row of monthly returns for each year. A day that ends at midnight belongs to the month before."""
    months = (track.time - 1).astype("datetime64[ns]").astype("datetime64[M]").astype(np.int64)
    found, starts = np.unique(months, return_index=True)
    growth = np.multiply.reduceat(1 + track.returns, starts) if len(starts) else np.empty(0)
    years: dict[int, dict[str, float]] = {}
    for month, factor in zip(found.tolist(), growth.tolist(), strict=True):
        row = years.setdefault(1970 + month // 12, {"total": 0.0})
        row[MONTHS[month % 12]], row["total"] = factor - 1, (1 + row["total"]) * factor - 1
    return [{"year": str(year), **row} for year, row in years.items()]


def monthly_chart(track: Track) -> Chart | None:
    if not (rows := monthly_rows(track)):
        return None
    keys = [*MONTHS, "total"]
    values = np.array([[row.get(key, np.nan) for key in keys] for row in rows])
    months, years = np.abs(values[:, :12]), np.abs(values[:, 12])
    reach = np.append(np.full(12, np.nanquantile(months, 0.97)), years.max())
    shades = (values / np.maximum(reach, 1e-9)).round(3)
    figure = _calendar([*MONTHS, "Year"], [row["year"] for row in rows], values, shades)
    # A phone has room for half of a year in a row.
    headings = [f"{first}<br>{second}" for first, second in zip(MONTHS[:6], MONTHS[6:], strict=True)]
    halves = [name for row in rows for name in (row["year"], "")]
    narrow = _calendar([*headings, "Year"], halves, _by_half(values), _by_half(shades))
    columns = [Column("year", "Year"), *(Column(key, key) for key in keys)]
    note = "Net of costs. The first and last month and year may be partial."
    export = PageTable("monthly", "Monthly returns", columns, rows)
    return Chart("monthly", export.title, figure, note, export=export, narrow=narrow)


def _by_half(years: F64) -> F64:
    """Two rows for each year, with its total at the end of the second."""
    return np.insert(years, 6, np.nan, axis=1).reshape(-1, 7)


def _calendar(columns: list[str], rows: list[str], values: F64, shades: F64) -> Spec:
    cells = {
        "type": "heatmap",
        "x": columns,
        "y": list(range(len(rows))),
        "z": list(map(draw.numbers, shades)),
        "text": [["" if each is None else percent(each) for each in draw.numbers(row)] for row in values],
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": draw.LOSS_TO_GAIN,
        "showscale": False,
        "zmin": -1,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
    }
    axes = (
        draw.categories(side="top", tickangle=0, ticks=""),
        draw.places(rows, autorange="reversed", ticks=""),
    )
    return draw.figure([cells], *axes, 50 + 22 * len(rows), margin={"l": 36, "r": 0, "t": 30, "b": 8})
