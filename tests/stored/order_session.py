"""The script that began order-session-*.sqlite.gz, with the arguments FOLDER 2024-01-20.

For trail-session-1.sqlite.gz, `TRAIL` was 0.03.
"""

import sys
from datetime import date, timedelta

import polars as pl

import fxsim

TRAIL = None


class Dips(fxsim.Sleeve):
    trail: float | None = None

    def on_bar(self, bar):
        if bar.position[0] == 0:
            bar.order(0, 10)
            bar.protect(0, take_profit=bar.close[0] + 8, trail=self.trail)


days = [date(2024, 1, 1) + timedelta(day) for day in range(40)]
opens = [100.0 + day for day in range(40)]
prices = pl.DataFrame({"date": days, "open": opens}).with_columns(
    high=pl.col("open") + 5, low=pl.col("open") - 1, close=pl.col("open") + 1
)
book = fxsim.configure({"X": prices}, Dips(trail=TRAIL), costs=[fxsim.Fee(per_unit=0.1)], market="crypto")

if __name__ == "__main__":
    result = fxsim.paper(book, {"run.end": sys.argv[2]}, out=sys.argv[1])
