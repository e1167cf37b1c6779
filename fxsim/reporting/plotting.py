"""Plotly's traces and layouts as plain dicts, in one style. Names pass through `label` here."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, SECOND, to_instant
from fxsim.reporting.page import Spec
from fxsim.reporting.text import label
from fxsim.reporting.thinning import BUCKETS, kept_of

# Each colour shows on white and on the dark theme's near black.
BLUE, ORANGE, GREEN, RED, GREY = "#2f7bd0", "#d9822b", "#1d9a76", "#d24f3e", "#8b949e"
PALETTE = (BLUE, ORANGE, GREEN, "#9467c9", RED, "#3aa6c9", "#b39b00", "#d065a3", "#9a7753", "#6b7f95")
PALE_BLUE, CLEAR = "rgba(47,123,208,0.16)", "rgba(0,0,0,0)"
LOSS, GAIN = "rgba(210,79,62,{})", "rgba(47,123,208,{})"  # with an opacity
LOSS_TO_GAIN = [
    [0, LOSS.format(0.7)],
    [0.5, LOSS.format(0.03)],
    [0.5, GAIN.format(0.03)],
    [1, GAIN.format(0.7)],
]
MONEY, PERCENT, RATIO, PRICE = ",.2f", ".2%", ".2f", ",.7~r"


def colour(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def stamps(time: I64) -> list[str]:
    """Instants as text, since plotly would show numbers in the reader's own zone."""
    units = ("m", 60 * SECOND), ("s", SECOND), ("ms", SECOND // 1000)
    unit: Any = next((name for name, length in units if not (time % length).any()), "us")
    return list(np.datetime_as_string(time.astype("datetime64[ns]"), unit).tolist())


def close_stamps(time: I64) -> list[str]:
    """The instants of closes. One at midnight is drawn just before, in the day that it ends."""
    return stamps(np.where(time % DAY == 0, time - SECOND // 1000, time))


def period_around(start: int, end: int, least: int) -> list[str]:
    """A period to zoom to, with some room on each side."""
    room = max((end - start) // 4, least)
    return stamps(np.array([start - room, end + room]))


def numbers(values: ArrayLike) -> list[float | None]:
    return [value if value - value == 0 else None for value in np.asarray(values, float).tolist()]


def line(name: str, x: list[Any], y: ArrayLike, shade: str, width: float = 1.5, **more: Any) -> Spec:
    style = {"color": shade, "width": width, "simplify": False}
    mode = "lines" if len(x) > 1 else "markers"
    return {
        "type": "scatter",
        "mode": mode,
        "name": label(name),
        "x": x,
        "y": numbers(y),
        "line": style,
    } | more


def over_time(
    time: I64, curves: Mapping[str, F64], buckets: int = BUCKETS, shades: Sequence[str] = PALETTE, **more: Any
) -> list[Spec]:
    """A line for each curve, all at the same instants."""
    kept = kept_of(list(curves.values()), max(buckets // len(curves), 1))
    x = close_stamps(time[kept])
    return [
        line(name, x, values[kept], shade, **more)
        for (name, values), shade in zip(curves.items(), shades, strict=False)
    ]


def segments(
    name: str, points: Sequence[tuple[datetime, float] | None], shade: str, dash: str = "solid", **more: Any
) -> Spec:
    """Separate lines as one trace. None ends a line."""
    filled: list[tuple[datetime, float]] = []
    for point in points:
        filled.append(point or (filled[-1][0], np.nan))
    times = np.array([to_instant(time) for time, _ in filled])
    drawn = line(name, stamps(times), [value for _, value in filled], shade, **more)
    drawn["line"]["dash"] = dash
    return drawn


def histogram(name: str, values: F64) -> Spec:
    """A histogram that is already binned, so that the page's size does not depend on how many values there are."""
    width = max(float(np.ptp(values)), 0.02) / min(50, max(len(values) // 4, 5))
    first, last = np.floor(values.min() / width), np.floor(values.max() / width)
    edges = width * np.arange(first, last + 2)  # so that no bin has both gains and losses
    counts = np.bincount((np.floor(values / width) - first).astype(int))
    return {
        "type": "bar",
        "name": name,
        "x": numbers((edges[1:] + edges[:-1]) / 2),
        "y": counts.tolist(),
        "marker": {"color": GAIN.format(0.45)},
        "showlegend": False,
        "hovertemplate": "%{y:,} near %{x:,.2f}<extra></extra>",
    }


def upright(name: str, x: float, height: float, shade: str, dash: str = "solid") -> Spec:
    """A vertical line at `x`. It is a trace so that the legend names it and the axis makes room for it."""
    drawn = line(name, [x, x], [0, height], shade, hoverinfo="name+x")
    unseen = {"size": 8, "opacity": 0}  # plotly leaves room around a marker, but not around a line
    return drawn | {
        "line": {"color": shade, "width": 2.5, "dash": dash},
        "mode": "lines+markers",
        "marker": unseen,
    }


def band(kind: str, left: float, right: float, **more: Any) -> Spec:
    """A plotly shape, such as a "line" or a "rect", over the whole height of a chart."""
    return {"type": kind, "x0": left, "x1": right, "yref": "paper", "y0": 0, "y1": 1} | more


def axis(title: str = "", **more: Any) -> Spec:
    base = {
        "gridcolor": "rgba(139,148,158,0.18)",
        "zerolinecolor": "rgba(139,148,158,0.6)",
        "automargin": True,
        "ticklabelstandoff": 4,
    }
    return base | {"title": {"text": label(title), "standoff": 8}} | more


def categories(title: str = "", **more: Any) -> Spec:
    """An axis of names. Its type is stated, or else a name such as 2020 would be read as a number."""
    return axis(title, type="category", showgrid=False, **more)


def places(names: Sequence[str], **more: Any) -> Spec:
    """An axis with a name for each whole number from 0, for names that need not differ."""
    ticks: Spec = {"tickvals": list(range(len(names))), "ticktext": list(map(label, names))}
    return axis(showgrid=False, zeroline=False, **more) | ticks


def shares(title: str = "", **more: Any) -> Spec:
    return axis(title, tickformat=",.3~%", hoverformat=PERCENT, **more)


def figure(data: list[Spec], xaxis: Spec, yaxis: Spec, height: int = 280, **more: Any) -> Spec:
    layout = {
        "template": {},
        "height": height,
        "margin": {"l": 60, "r": 12, "t": 30, "b": 32},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "plot_bgcolor": CLEAR,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1},
        "xaxis": xaxis,
        "yaxis": yaxis,
    }
    return {"data": data, "layout": layout | more}


def timeline(data: list[Spec], yaxis: Spec, height: int = 280, is_daily: bool = True, **more: Any) -> Spec:
    """A figure over time. On the page, all of these zoom together and their y axes follow."""
    shown = "%Y-%m-%d" if is_daily else "%Y-%m-%d %H:%M UTC"
    dates = axis(type="date", hoverformat=shown, spikethickness=1, spikecolor=GREY)
    options = {"hovermode": "x unified", "showlegend": True, "meta": "timeline"} | more
    return figure(data, dates, yaxis | {"fixedrange": True}, height, **options)
