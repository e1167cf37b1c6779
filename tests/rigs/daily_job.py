"""A daily paper job on one file of prices, whose past a test can change."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from rigs.paper import config

import fxsim

PRICES = ("open", "high", "low", "close")


DAYS = [day for k in range(70) if (day := date(2024, 3, 4) + timedelta(k)).weekday() < 5]


MARKET = {"zone": "America/New_York", "open": "09:30", "close": "16:00"}


def daily(closes, opens=None):
    opens = closes if opens is None else opens
    prices = {
        "open": opens,
        "high": np.maximum(opens, closes),
        "low": np.minimum(opens, closes),
        "close": closes,
    }
    return pl.DataFrame({"date": DAYS[: len(closes)], **prices}).cast(dict.fromkeys(PRICES, pl.Float64))


def scaled(rows, factor, before=99):
    return rows.with_columns(
        pl.col(*PRICES) * pl.when(pl.int_range(pl.len()) < before).then(factor).otherwise(1.0)
    )


class Holder(fxsim.Sleeve):
    """Buys 101 shares with a stop at 99, and bids for 10 more at 90."""

    paid: float = 0.0

    def features(self):
        return {"mean": fxsim.sma(3)}

    def on_bar(self, bar):
        if not self.paid:
            self.paid = bar.close[0]
            bar.order(0, 101, stop_loss=99)
            bar.order(0, 10, limit=90)

    def rescale(self, i, factor):
        self.paid *= factor


class Job:
    """A daily job on one file."""

    def __init__(self, folder, sleeves=None, data=(), **tables):
        self.path, self.out, self.events = folder / "X.csv", folder / "out", []
        source = {"path": self.path, "market": MARKET, "bar": "1d", "adjusted": True, **dict(data)}
        self.config = config(source, sleeves=sleeves or [{"use": Holder()}], costs=[], **tables)

    def run(self, rows, **options):
        rows.write_csv(self.path)
        return fxsim.paper(
            self.config, out=self.out, subscribe={fxsim.events.Event: self.events.append}, **options
        )

    def orders(self):
        return [
            (each["quantity"], each.get("stop_loss") or each["limit"])
            for each in fxsim.status(self.out)["orders"]
        ]


FLAT = daily(np.full(8, 100.0))
