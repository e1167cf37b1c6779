"""A book through time: its daily returns, weights and exposure, and its drawdowns."""

import numpy as np
import polars as pl

from fxsim.engine.kernels.formulas import FLAT_DEVIATION
from fxsim.engine.loop.quantities import RESIDUE

# fxsim 0.1.0 stored no `day`, so its date is that in UTC just before the mark.
_DATE = pl.coalesce(pl.col("day").cast(pl.Date), (pl.col("time") - pl.duration(nanoseconds=1)).dt.date())


def returns_of(days: pl.DataFrame, has_benchmark: bool) -> pl.DataFrame:
    columns = {"return": "book_return", "cash": "cash_return"}
    if has_benchmark:
        columns["benchmark"] = "benchmark_return"
    return days.select(date=_DATE, **columns)


def _held(days: pl.DataFrame, holdings: pl.DataFrame) -> pl.DataFrame:
    """Each holding's `weight`, and its `row` in `days`. A ruined book's weights mean nothing, and are NaN."""
    runs = holdings["time"].rle().struct.unnest()
    row = pl.Series(np.repeat(days["time"].search_sorted(runs["value"]).to_numpy(), runs["len"].to_numpy()))
    equity = days["equity"].gather(row)
    weight = pl.when(equity > 0.0).then(pl.col("value") / equity).otherwise(np.nan)
    held = holdings.select("symbol", row=row, weight=weight)
    return held.filter(pl.col("weight").abs() > RESIDUE)  # what sleeves that offset each other leave


def weights_of(days: pl.DataFrame, holdings: pl.DataFrame) -> pl.DataFrame:
    held = _held(days, holdings)
    symbols = held["symbol"].unique().sort().to_list()
    table = np.zeros((len(symbols), len(days)))
    column = held["symbol"].cast(pl.Enum(symbols)).to_physical()
    table[column.to_numpy(), held["row"].to_numpy()] = held["weight"].to_numpy()
    columns = [pl.Series(symbol, weights) for symbol, weights in zip(symbols, table, strict=True)]
    return days.select(date=_DATE).hstack(columns)


def exposure_of(days: pl.DataFrame, holdings: pl.DataFrame) -> pl.DataFrame:
    held = _held(days, holdings)
    row, weight = held["row"].to_numpy(), held["weight"].to_numpy()
    long = np.bincount(row, np.maximum(weight, 0.0), len(days)).astype(float)
    short = np.bincount(row, np.minimum(weight, 0.0), len(days)).astype(float)
    return days.select(date=_DATE).hstack(
        pl.DataFrame({"long": long, "short": short, "gross": long - short, "net": long + short})
    )


def drawdowns_of(equity: pl.DataFrame, initial_cash: float) -> pl.DataFrame:
    """The starting cash is the first peak, as it is for the summary's `max_drawdown`."""
    time, level = pl.col("time"), pl.col("equity")
    curve = pl.concat([equity.head(1).with_columns(equity=float(initial_cash)), equity])
    depth = (1.0 - level / level.cum_max()).clip(upper_bound=1.0)
    is_below = pl.col("depth") >= FLAT_DEVIATION
    return (
        curve.lazy()
        .with_columns(depth=depth, before=time.shift(1), after=time.shift(-1))
        .with_columns(peaks=(~is_below).cum_sum())
        .filter(is_below)
        .group_by("peaks")
        .agg(
            start=pl.col("before").first(),
            bottom=time.get(level.arg_min()),
            recovery=pl.col("after").last(),
            depth=pl.col("depth").max(),
        )
        .drop("peaks")
        .sort("depth", "start", descending=[True, False])
        .collect()
    )
