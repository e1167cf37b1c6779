"""An instrument's chart: its candles or closes, the sleeves' features, and what was traded."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import polars as pl

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import DAY, HOUR, to_instant
from fxsim.reporting import markers, plotting as draw
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.levels import level_lines
from fxsim.reporting.page import Chart, Link, Spec
from fxsim.reporting.performance import LOG_ABOVE, instants
from fxsim.reporting.text import label
from fxsim.reporting.thinning import as_of

MOST_OVERLAYS, MOST_PANES = 5, 3  # features on the prices, and under them
FEATURE_VALUES = 100_000  # on the whole page
NEAR_THE_PRICE = 0.2  # the typical distance, as a share of the price, of a feature that is drawn on it
PRICE_HEIGHT, PANE_HEIGHT = 400, 100
BARS_AROUND = 20  # on each side of a trade that is zoomed to

_FEATURE_SHADES = ("#9467c9", "#3aa6c9", "#b39b00", "#d065a3", "#9a7753", "#6b7f95", draw.BLUE, draw.ORANGE)


class PriceCharts:
    """A figure for each of `symbols`. Every one of the `listed` trades is marked on it."""

    def __init__(
        self,
        ledger: Ledger,
        symbols: Sequence[str],
        trades: pl.DataFrame | None = None,
        listed: pl.DataFrame | None = None,
    ) -> None:
        self._ledger, self._symbols = ledger, list(symbols)
        self._market = {
            name: ledger.market[name].filter(pl.col("symbol").cast(pl.String).is_in(self._symbols)).collect()
            for name in ("prices", "candles", "features")
            if name in ledger.market
        }
        self._marks = markers.Marks(ledger, self._symbols, trades, listed)
        self._bar = {symbol: _spacing(self._drawn(symbol)) for symbol in symbols}
        self._remarks: list[str] = []

    def chart(self, note: str) -> Chart | None:
        if not self._symbols:
            return None
        figures = {symbol: self._figure(symbol) for symbol in self._symbols}
        if "features" not in self._market and "candles" in self._market:
            self._remarks.append("Features were not recorded for this result.")
        if "prices" not in self._market:
            self._remarks.append("The prices were not recorded.")
        notes = [*self._marks.notes(), *dict.fromkeys(self._remarks), note]
        return Chart.with_menu("trades", "Trades on prices", figures, " ".join(notes))

    def link(self, symbol: str, start: int, end: int | None) -> Link | None:
        if symbol not in self._symbols:
            return None
        end = end or to_instant(datetime.fromisoformat(self._ledger.summary["end"]))
        period = draw.period_around(start, end, BARS_AROUND * self._bar[symbol])
        return Link("trades", choice=self._symbols.index(symbol), period=period)

    def _of(self, table: str, symbol: str) -> pl.DataFrame:
        if table not in self._market:
            return pl.DataFrame(schema={"time": pl.Int64, "close": pl.Float64})
        return self._market[table].filter(pl.col("symbol") == symbol)

    def _drawn(self, symbol: str) -> pl.DataFrame:
        """The candles, or the closes where the data has only one price a bar."""
        candles = self._of("candles", symbol)
        has_ranges = len(candles) and ((candles["high"] > candles["low"]) & (candles["bars"] == 1)).any()
        is_joined = len(candles) and candles["bars"][0] > 1
        return candles if has_ranges or is_joined else self._of("prices", symbol)

    def _figure(self, symbol: str) -> Spec:
        drawn, traces = self._drawn(symbol), []
        time, closes = instants(drawn), drawn["close"].to_numpy()
        if "open" in drawn.columns:
            traces.append(_candles(symbol, drawn, self._bar[symbol]))
            if drawn["bars"][0] > 1:
                self._remarks.append("Long histories have several bars in each candle.")
        elif len(drawn):
            hover = f"%{{x}}: %{{y:{draw.PRICE}}}<extra></extra>"
            traces.append(
                draw.line(symbol, draw.close_stamps(time), closes, draw.GREY, 1.2, hovertemplate=hover)
            )
        overlays, panes = self._features(symbol, time, closes)
        levels, remarks = level_lines(self._ledger, symbol, self._marks.trades(symbol), time)
        self._remarks += remarks
        traces += [*overlays, *levels, *self._marks.traces(symbol)]
        traces += [each | {"yaxis": f"y{k}", "showlegend": False} for k, each in enumerate(panes, 2)]
        height = PRICE_HEIGHT + PANE_HEIGHT * len(panes)
        share, is_daily = PANE_HEIGHT / height, self._bar[symbol] >= DAY
        scale = draw.axis("Price", domain=[share * len(panes), 1])
        if len(closes) and 0 < LOG_ABOVE * closes.min() < closes.max():
            scale |= draw.axis("Price, log scale", type="log", dtick="D2", tickformat=",.3~r")
        figure = draw.timeline(traces, scale, height, is_daily, hovermode="closest")
        figure["layout"]["xaxis"] |= {"rangeslider": {"visible": False}, "anchor": "free", "position": 0}
        for k, pane in enumerate(panes):
            bottom = share * (len(panes) - 1 - k)
            pane_scale = draw.axis(domain=[bottom, bottom + 0.8 * share], fixedrange=True, nticks=4)
            pane_scale["title"] |= {"text": pane["name"], "font": {"size": 11}}
            figure["layout"][f"yaxis{k + 2}"] = pane_scale
        return figure

    def _features(self, symbol: str, time: I64, closes: F64) -> tuple[list[Spec], list[Spec]]:
        """The lines that lie near the price, and the others."""
        overlays: list[Spec] = []
        panes: list[Spec] = []
        for name, at, values in self._samples(symbol):
            prices = as_of(time, closes, at)
            is_near = (np.abs(values - prices) < NEAR_THE_PRICE * np.abs(prices)).mean() > 0.5
            if not is_near and len(values) > BARS_AROUND and (np.diff(values) > 0).all():
                continue  # a count of bars, or a time
            lines, most = (overlays, MOST_OVERLAYS) if is_near else (panes, MOST_PANES)
            if len(lines) == most:
                self._remarks.append("Some features are left out for want of room.")
                continue
            shade = _FEATURE_SHADES[len(overlays) + len(panes)]
            hover = f"{label(name)}, %{{x}}: %{{y:{draw.PRICE}}}<extra></extra>"
            lines.append(draw.line(name, draw.close_stamps(at), values, shade, 1, hovertemplate=hover))
        return overlays, panes

    def _samples(self, symbol: str) -> Iterator[tuple[str, I64, F64]]:
        if (features := self._of("features", symbol)).is_empty():
            return
        stride = -(-len(self._market["features"]) // FEATURE_VALUES)
        is_shared = features["sleeve"].n_unique() > 1
        for (sleeve, name), samples in features.group_by("sleeve", "feature", maintain_order=True):
            kept = samples.gather_every(stride, stride - 1)
            if len(kept):
                values = kept["value"].round_sig_figs(7).to_numpy()
                yield f"{sleeve}: {name}" if is_shared else str(name), instants(kept), values


def _spacing(bars: pl.DataFrame) -> int:
    return int(np.median(np.diff(instants(bars)))) if len(bars) > 1 else DAY


def _candles(symbol: str, candles: pl.DataFrame, spacing: int) -> Spec:
    """Each is drawn just before its close, so that what was traded inside it lies on it."""
    closed = instants(candles)
    time = closed - spacing // 4
    if candles["bars"][-1] < candles["bars"][0]:  # plotly makes all as thin as the least gap
        time[-1] = time[-2] + spacing
    if spacing >= DAY - HOUR:
        when = [each[:10] for each in draw.close_stamps(closed)]
    else:
        when = [f"To {each.replace('T', ' ')}" for each in draw.stamps(closed)]
    styles = {
        name: {"line": {"color": shade, "width": 1}, "fillcolor": shade}
        for name, shade in (("increasing", "rgba(29,154,118,0.6)"), ("decreasing", "rgba(210,79,62,0.6)"))
    }
    return {
        "type": "candlestick",
        "name": label(symbol),
        "x": draw.stamps(time),
        **{name: draw.numbers(candles[name].round_sig_figs(8)) for name in ("open", "high", "low", "close")},
        "text": when,
        "hoverinfo": "y+text",
        **styles,
    }
