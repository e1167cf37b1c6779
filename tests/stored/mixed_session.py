"""The script that began mixed-session-1.sqlite.gz, with the arguments FOLDER 2024-02-15."""

import sys
from datetime import date, timedelta

import numpy as np
import polars as pl

import fxsim


class Counting(fxsim.Sleeve):
    bars_seen: int = 0
    entries: list[float] = []  # noqa: RUF012

    def features(self):
        return {"mean": fxsim.sma(3)}

    def on_bar(self, bar):
        self.bars_seen += 1
        if bar.position[0] == 0 and self.bars_seen % 2:
            self.entries = [*self.entries, float(bar.close[0])]
            bar.order(0, 100)
            bar.protect(0, trail=0.02)
        if self.bars_seen % 5 == 0:
            bar.order(0, 7, limit=bar.close[0] * 0.8, bars=4)


def prices(seed, level):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(70)]
    close = (level * np.exp(np.sin(np.arange(70) * (0.4 + seed / 10)) * 0.05)).round(4)
    opens = np.append(level, close[:-1])
    ranges = {"high": np.maximum(opens, close) * 1.01, "low": np.minimum(opens, close) * 0.99}
    return pl.DataFrame({"date": days, "open": opens, **ranges, "close": close})


book = fxsim.configure(
    [
        {"path": prices(0, 100), "symbol": "X", "market": "crypto"},
        {"path": prices(1, 50), "symbol": "Y", "market": "crypto", "currency": "EUR"},
        {"path": prices(2, 1.1), "symbol": "EURUSD", "market": "crypto"},
    ],
    [Counting(symbols=["X"], allocation=0.3), fxsim.SmaCross(2, 5, allocation=0.6)],
    policies=fxsim.TargetVol(0.1, 5),
    costs=[fxsim.Fee(bps=2)],
    currency="USD",
)

if __name__ == "__main__":
    result = fxsim.paper(book, {"run.end": sys.argv[2]}, out=sys.argv[1])
