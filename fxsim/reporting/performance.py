"""The charts of any book's record: equity, drawdown, rolling figures and months."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import to_instant
from fxsim.engine.kernels.rolling import rolling_sharpe, rolling_volatility
from fxsim.reporting import plotting as draw
from fxsim.reporting.page import Chart, PageTable
from fxsim.reporting.text import Column, Row, percent
from fxsim.reporting.thinning import Curve, trace

SHORTEST_WINDOW = 5
LOG_ABOVE = 20  # the ratio of highest to lowest equity that a linear axis still shows well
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
        time, initial = instants(days), summary["initial_cash"]
        marks = np.append(to_instant(datetime.fromisoformat(summary["start"])), time)
        curve = trace([(marks, initial * np.cumprod(np.append(1.0, 1 + returns)))], len(marks), initial)
        return cls(name, time, returns, days["cash_return"].to_numpy(), curve)


def _styled(tracks: Sequence[Track]) -> Iterator[tuple[Track, str]]:
    """Each track with its colour. The book comes last, so that it is drawn on top."""
    return reversed(list(zip(tracks, (draw.BLUE, draw.GREY), strict=False)))


def equity_chart(tracks: Sequence[Track], currency: str, note: str) -> Chart:
    """Chart the equity of `tracks`: the book, and perhaps what it is set against."""
    lines = [
        draw.line(each.name, draw.stamps(each.curve.time), each.curve.equity, shade)
        for each, shade in _styled(tracks)
    ]
    values = np.concatenate([each.curve.equity for each in tracks])
    is_log = bool(0 < LOG_ABOVE * values.min() < values.max())
    title = f"{currency}, log scale" if is_log else currency
    scale = draw.axis(title, type="log" if is_log else "linear", hoverformat=draw.MONEY)
    ticks = {"dtick": "D2", "tickformat": ",.3~r"} if is_log else {}
    figure = draw.timeline(lines, scale | ticks, 340, showlegend=True)
    figure["layout"]["legend"]["traceorder"] = "reversed"
    return Chart("equity", "Equity", figure, note)


def drawdown_chart(tracks: Sequence[Track], note: str) -> Chart:
    lines = [
        draw.line(each.name, draw.stamps(each.curve.time), each.curve.drawdown, shade, 1)
        for each, shade in _styled(tracks)
    ]
    lines[-1] |= {"fill": "tozeroy", "fillcolor": "rgba(31,102,179,0.16)"}
    scale = draw.shares("Below the peak", autorange="reversed", rangemode="nonnegative")
    return Chart("drawdown", "Drawdown", draw.timeline(lines, scale, 220, showlegend=False), note)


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
        lines = [
            draw.over_time(
                each.name, each.time, measure(each.returns - each.cash, window, periods_per_year), shade, 400
            )
            for each, shade in _styled(tracks)
        ]
        yield Chart(name, title, draw.timeline(lines, scale, 240, showlegend=False), note, wide=False)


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
    cells = {
        "type": "heatmap",
        "x": [*MONTHS, "Year"],
        "y": [row["year"] for row in rows],
        "z": list(map(draw.numbers, (values / np.maximum(reach, 1e-9)).round(3))),
        "text": [[percent(row[key]) if key in row else "" for key in keys] for row in rows],
        "texttemplate": "%{text}",
        "textfont": {"size": 11, "color": draw.INK},
        "hovertemplate": "%{x} %{y}: %{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": draw.LOSS_TO_GAIN,
        "showscale": False,
        "zmin": -1,
        "zmax": 1,
        "xgap": 2,
        "ygap": 2,
    }
    axes = draw.categories(side="top"), draw.categories(autorange="reversed")
    columns = [Column("year", "Year"), *(Column(key, key) for key in keys)]
    note = "Net of costs. The first and last month and year may be partial."
    export = PageTable("monthly", "Monthly returns", columns, rows)
    return Chart(
        "monthly", export.title, draw.figure([cells], *axes, 66 + 22 * len(rows)), note, export=export
    )
