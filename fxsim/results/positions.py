"""What a book held over time, from what changed it."""

from collections.abc import Mapping

import polars as pl

from fxsim.engine.base.errors import DataError

RESIDUE = 1e-9  # of an instrument's largest trade: rounding error, where the book is flat


def positions_of(
    fills: pl.DataFrame, splits: pl.DataFrame, delistings: pl.DataFrame, at_end: Mapping[str, float]
) -> pl.DataFrame:
    """A row for each instant and symbol at which the quantity held changed."""
    quantity, ratio = pl.col("quantity"), pl.col("ratio")
    changes = [
        splits.select(
            "time", "symbol", quantity=-pl.col("in_lieu").fill_nan(0.0).fill_null(0.0), ratio=ratio
        ),
        fills.select("time", "symbol", quantity, ratio=1.0),
        delistings.filter(pl.col("reason").ne_missing("revised")).select(
            "time", "symbol", -quantity, ratio=1.0
        ),
    ]
    unsplit = quantity / ratio.cum_prod()  # in the shares that there were at the start
    held, residue = unsplit.cum_sum(), RESIDUE * unsplit.abs().cum_max()
    found = (
        pl.concat(changes)
        .sort("time", maintain_order=True)
        .with_columns(
            quantity=(pl.when(held.abs() > residue).then(held).otherwise(0.0) * ratio.cum_prod()).over(
                "symbol"
            ),
            residue=(residue * ratio.cum_prod()).over("symbol"),
        )
        .unique(["time", "symbol"], keep="last", maintain_order=True)
    )
    for row in found.unique("symbol", keep="last").iter_rows(named=True):
        if abs(row["quantity"] - at_end.get(row["symbol"], 0.0)) > 2 * row["residue"]:
            raise DataError(
                f"The positions in {row['symbol']} cannot be worked out: it was traded at the instant of a split."
            )
    moved = quantity != quantity.shift(fill_value=0.0).over("symbol")
    return found.filter(moved).select("time", "symbol", "quantity")
