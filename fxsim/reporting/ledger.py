"""A run as its report reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from fxsim.reporting.text import Row
from fxsim.results import market_digest
from fxsim.results.result import Result, with_all_columns


@dataclass(frozen=True)
class Ledger:
    result: Result
    market: Mapping[str, pl.LazyFrame] = field(
        default_factory=dict
    )  # prices, candles and features, where known
    status: Row | None = None  # of a paper session

    @classmethod
    def in_folder(cls, result: Result, status: Row | None = None) -> "Ledger":
        assert result.folder
        paths = {name: result.folder / f"{name}.parquet" for name in market_digest.TABLES}
        market = {name: pl.scan_parquet(path, glob=False) for name, path in paths.items() if path.exists()}
        return cls(result, market, status)

    @property
    def summary(self) -> Row:
        return self.result.summary

    @property
    def currency(self) -> str:
        return str(self.summary["currency"])

    def has(self, table: str) -> bool:
        """A result lists only the tables that its release recorded."""
        return table in dir(self.result)

    def scan(self, table: str) -> pl.LazyFrame:
        """A table that may be too long to hold in memory."""
        if self.result.folder is None:
            frame: pl.DataFrame = getattr(self.result, table)
            return frame.lazy()
        stored = pl.scan_parquet(self.result.folder / f"{table}.parquet", glob=False)
        return with_all_columns(table, stored)


def not_recorded(what: str) -> str:
    return f"The release that wrote these results did not record {what}. Run the config again to see them."
