"""Small markets and scripted plugins for tests that are worked by hand."""

import numpy as np
import pandas as pd
import pytest

import fxsim

MONDAY = "2024-01-08"


def bars(*rows, start=MONDAY, freq="B", volume=None):
    """A row is (open, high, low, close), (open, close) or one price for all four."""
    full = []
    for row in rows:
        row = (row, row) if np.isscalar(row) else row
        full.append((row[0], max(row), min(row), row[1]) if len(row) == 2 else row)
    index = pd.date_range(start, periods=len(rows), freq=freq, name="time")
    frame = pd.DataFrame(full, index, ["open", "high", "low", "close"], dtype=float)
    return (
        frame if volume is None else frame.assign(volume=np.broadcast_to(np.array(volume, float), len(rows)))
    )


def closes(start=MONDAY, freq="B", **columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame(columns, pd.date_range(start, periods=length, freq=freq, name="time"), dtype=float)


def rows(times, **columns):
    return pd.DataFrame({"time": pd.to_datetime(times), **columns})


def random_bars(seed, count, start=MONDAY, freq="B", level=100.0, step=0.01):
    random = np.random.default_rng(seed)
    close = level * np.exp(random.normal(0, step, count).cumsum())
    opening = np.r_[level, close[:-1]] * np.exp(random.normal(0, step / 3, count))
    high = np.maximum(opening, close) * np.exp(random.exponential(step / 2, count))
    low = np.minimum(opening, close) * np.exp(-random.exponential(step / 2, count))
    volume = random.integers(2_000, 9_000, count)
    return bars(*zip(opening, high, low, close, strict=True), start=start, freq=freq, volume=volume)


def script(*steps, **settings):
    """A plain sleeve that does `steps[k]` at its kth bar: sets these targets, or calls this with the bar."""

    class Script(fxsim.Sleeve):
        seen: int = 0

        def on_bar(self, bar):
            step = steps[self.seen] if self.seen < len(steps) else None
            self.seen += 1
            if callable(step):
                step(bar)
            elif step is not None:
                bar.target[:] = step

    return Script(**settings)


def buy(quantity, i=0, protect=None, **terms):
    def place(bar):
        bar.order(i, quantity, **terms)
        if protect:
            bar.protect(i, **protect)

    return place


def allocate(*steps, **settings):
    """A plain policy that sets `steps[k]` at its kth decision, and the last from then on."""

    class Allocate(fxsim.Policy):
        seen: int = 0

        def decide(self, book):
            book.allocation[:] = steps[min(self.seen, len(steps) - 1)]
            self.seen += 1

    return Allocate(**settings)


def stocks(data, sleeves, **settings):
    """A backtest on the US stock calendar. A lone frame is the symbol A."""
    data = {"A": data} if isinstance(data, pd.DataFrame) and "close" in data else data
    # Prices that are worked by hand halve and treble, and those are no splits.
    adjusted = {} if "series" in settings else {"adjusted": True}
    return fxsim.backtest(data, sleeves, **{"market": "us_equity", **adjusted, **settings})


def watch(data, features, **settings):
    """Each feature's values at each bar, as a sleeve sees them, with their times under "time"."""
    seen = {name: [] for name in ("time", *features)}

    class Watch(fxsim.Sleeve):
        def features(self):
            return features

        def on_bar(self, bar):
            for name, values in seen.items():
                values.append(np.copy(getattr(bar, name)))

    stocks(data, Watch(), **settings)
    return {name: np.array(values) for name, values in seen.items()}


def trades(result):
    return [pytest.approx(row, rel=1e-9) for row in result.fills.select("quantity", "price").rows()]


def stamps(frame):
    return frame["time"].dt.strftime("%a %H:%M").to_list()


def near(value, within=1e-6):
    return pytest.approx(value, abs=within)
