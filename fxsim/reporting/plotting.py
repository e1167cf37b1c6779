"""Plotly's traces and layouts as plain dicts, in one style. Names pass through `label` here."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import SECOND
from fxsim.reporting.text import label
from fxsim.reporting.thinning import BUCKETS, thin

Spec = dict[str, Any]

BLUE, ORANGE, GREEN, RED, GREY, INK = "#1f66b3", "#d9822b", "#1a8a6a", "#c4402f", "#8b949e", "#1c2430"
PALETTE = (BLUE, ORANGE, GREEN, "#8657b8", RED, "#3aa6c9", "#b39b00", "#d065a3", "#7a5c3e", "#4f6072")
LOSS_TO_GAIN = [[0, "#dd7565"], [0.5, "#f7f7f7"], [1, "#5b9bd5"]]
MONEY, PERCENT, RATIO = ",.2f", ".2%", ".2f"


def colour(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def stamps(time: I64) -> list[str]:
    """Instants as text, since plotly would show numbers in the reader's own zone."""
    unit: Any = "us" if (time % SECOND).any() else "s" if (time % (60 * SECOND)).any() else "m"
    return list(np.datetime_as_string(time.astype("datetime64[ns]"), unit).tolist())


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


def over_time(name: str, time: I64, values: F64, shade: str, buckets: int = BUCKETS, **more: Any) -> Spec:
    time, values = thin(time, values, buckets)
    return line(name, stamps(time), values, shade, **more)


def histogram(name: str, values: F64) -> Spec:
    """A histogram that is already binned, so that the page's size does not depend on how many values there are."""
    spread = (values.min() - 0.01, values.max() + 0.01) if np.ptp(values) < 1e-6 else None
    counts, edges = np.histogram(values, min(60, max(len(values) // 3, 5)), spread)
    return {
        "type": "bar",
        "name": name,
        "x": numbers((edges[1:] + edges[:-1]) / 2),
        "y": counts.tolist(),
        "marker": {"color": "#9dbfe3"},
        "showlegend": False,
        "hovertemplate": "%{y:,} near %{x:.2f}<extra></extra>",
    }


def upright(name: str, x: float, height: float, shade: str, dash: str = "solid") -> Spec:
    """A vertical line at `x`. It is a trace so that the legend names it and the axis makes room for it."""
    drawn = line(name, [x, x], [0, height], shade, hoverinfo="name+x")
    return drawn | {"line": {"color": shade, "width": 2, "dash": dash}}


def band(kind: str, left: float, right: float, **more: Any) -> Spec:
    """A plotly shape, such as a "line" or a "rect", over the whole height of a chart."""
    return {"type": kind, "x0": left, "x1": right, "yref": "paper", "y0": 0, "y1": 1} | more


def axis(title: str = "", **more: Any) -> Spec:
    base = {"gridcolor": "#eceff2", "zerolinecolor": "#b6bec7", "automargin": True, "ticklabelstandoff": 4}
    return base | {"title": {"text": label(title), "standoff": 8}} | more


def categories(title: str = "", **more: Any) -> Spec:
    """An axis of names. Its type is stated, or else a name such as 2020 would be read as a number."""
    return axis(title, type="category", showgrid=False, **more)


def shares(title: str = "", **more: Any) -> Spec:
    return axis(title, tickformat=",.3~%", hoverformat=PERCENT, **more)


def figure(data: list[Spec], xaxis: Spec, yaxis: Spec, height: int = 280, **more: Any) -> Spec:
    layout = {
        "template": {},
        "height": height,
        "margin": {"l": 56, "r": 16, "t": 30, "b": 32},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"namelength": -1},
        "xaxis": xaxis,
        "yaxis": yaxis,
    }
    return {"data": data, "layout": layout | more}


def timeline(data: list[Spec], yaxis: Spec, height: int = 280, **more: Any) -> Spec:
    dates = axis(type="date", hoverformat="%Y-%m-%d %H:%M UTC")
    return figure(data, dates, yaxis, height, **{"hovermode": "x"} | more)
