"""What a run gives back: a summary, and its events as tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fxsim.engine.io.bus import Bus
from fxsim.engine.loop import events

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from plotly.graph_objects import Figure

# A run's manifest, config and market tables, read afresh; None if its data is no longer the same.
LookBack = Callable[[], tuple[dict[str, Any], dict[str, Any], dict[str, pa.Table]] | None]

# Each table's name, which is also its file's in a run folder.
TABLES: dict[str, type[events.Event]] = {
    "equity": events.Equity,
    "fills": events.Fill,
    "days": events.Day,
    "sleeves": events.SleeveDay,
    "allocations": events.Allocation,
    "flows": events.Flow,
    "triggers": events.Trigger,
    "refusals": events.Refusal,
    "splits": events.Split,
    "delistings": events.Delisting,
    "close_outs": events.CloseOut,
    "halts": events.Halt,
}


class Recording:
    """Keeps a run's tables in memory."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._batches: dict[str, list[pa.RecordBatch]] = {name: [] for name in TABLES}
        for name, kind in TABLES.items():
            bus.subscribe_batches(kind, self._batches[name].append)

    def table(self, name: str) -> pa.Table:
        return pa.Table.from_batches(self._batches[name] or [self._bus.empty_batch(TABLES[name])])


class Plotted:
    """The report's figures, and the report itself as a notebook's view."""

    def plot(self, name: str | None = None) -> Figure:
        """A plotly figure from the report, such as "drawdown". The default is its first."""
        from fxsim.reporting.writing import plot

        return plot(self, name)

    def _repr_html_(self) -> str:
        from fxsim.reporting.writing import notebook_view

        return notebook_view(self)


class Result(Plotted):
    """A run's results: `summary` is a dict of its figures, and each table is a polars frame.

    The tables are `equity`, `fills`, `positions`, `days`, `sleeves` and the others in docs/formats.md.
    `to_pandas()` gives them as pandas frames, and `plot()` a figure.

    >>> result = fxsim.run("book.toml")
    >>> len(result.fills) == result.summary["fills"]
    True
    """

    equity: pl.DataFrame
    fills: pl.DataFrame
    days: pl.DataFrame
    sleeves: pl.DataFrame
    look_back: LookBack | None = None  # for the report of a run that has no folder

    def __init__(
        self, summary: dict[str, Any], read: Callable[[str], pa.Table], folder: Path | None = None
    ) -> None:
        self.summary, self.folder, self._read = summary, folder, read

    def __getattr__(self, name: str) -> pl.DataFrame:
        if name not in TABLES:
            raise AttributeError(f"A result has no '{name}'. It has summary, positions, {', '.join(TABLES)}.")
        import polars as pl

        frame = pl.DataFrame(self._read(name)).with_columns(pl.col(pl.Categorical).cast(pl.String))
        setattr(self, name, frame)
        return frame

    @cached_property
    def positions(self) -> pl.DataFrame:
        """The quantity held from each `time` at which it changed, by `symbol`."""
        from fxsim.results.positions import positions_of

        return positions_of(self.fills, self.splits, self.delistings, self.summary["positions"])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *TABLES]

    def __getstate__(self) -> dict[str, Any]:
        return {
            "summary": self.summary,
            "folder": self.folder,
            **{name: getattr(self, name) for name in TABLES},
        }

    def to_pandas(self) -> PandasResult:
        return PandasResult(self)

    def __repr__(self) -> str:
        shown = ("final_equity", "total_return", "sharpe", "max_drawdown", "fills")
        figures = (f"{key}={self.summary[key]:.6g}" for key in shown if self.summary[key] is not None)
        return f"Result({', '.join(figures)})"


class PandasResult:
    """The same result, with pandas frames. They can be read as attributes or by name."""

    def __init__(self, result: Result) -> None:
        self.summary, self._result = result.summary, result
        vars(self).update({name: getattr(result, name).to_pandas() for name in TABLES})

    @cached_property
    def positions(self) -> pd.DataFrame:
        return self._result.positions.to_pandas()

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.positions if name == "positions" else vars(self)[name]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> pd.DataFrame: ...
