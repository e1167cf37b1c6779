"""Refuses a table that was taken to have a symbol in each column, when its columns are something else."""

import numpy as np

from fxsim.engine.base.arrays import F64, Flags
from fxsim.engine.base.errors import DataError
from fxsim.engine.base.words import listed
from fxsim.feeds.base.symbols import is_fiat
from fxsim.feeds.prices.store import SAMPLE, Piece
from fxsim.feeds.readers.roles import NotPricesError
from fxsim.feeds.series.values import is_funding

WIDE_ADVICE = (
    'Name one instrument\'s prices with columns = {close = "…"} (--columns close=…), choose the columns that '
    "are prices with `symbols` (--symbols), or set wide = true (--wide) if each is a symbol."
)


def refuse_false_symbols(piece: Piece, label: str) -> None:
    """Raise if the piece's columns are a series, dates, or the parts of one instrument's bars."""
    symbols = piece.symbols
    is_series = piece.reader.layout.format.series or "column" in piece.reader.table.facts
    if is_series or any(map(is_funding, symbols)) or (len(symbols) > 1 and all(map(is_fiat, symbols))):
        raise NotPricesError(
            f"{label} looks like a series of rates or returns ({listed(symbols)}), which cannot be traded. "
            "List it under [[series]], or set wide = true (--wide) if its columns are prices."
        )
    values = next(piece.read(max(20, min(SAMPLE, 12 * SAMPLE // piece.width))))["close"]
    if dates := [symbols[at] for at in np.flatnonzero(_hold_dates(values))]:
        raise DataError(f"{label} has months or dates, not prices, in {listed(dates)}. {WIDE_ADVICE}")
    if not all(name.isupper() for name in symbols) and _hold_one_bar(values):
        raise DataError(
            f"{label} has columns {', '.join(symbols)}, which look like one instrument's open, high, low and "
            f"close. {WIDE_ADVICE}"
        )


def _hold_dates(values: F64) -> Flags:
    """Which columns have only numbers such as 202405 or 20240500, as a future's contract months are."""
    if not (values > 195_000).any():  # remainders are slow
        return np.zeros(values.shape[1], bool)
    with np.errstate(invalid="ignore"):
        months = np.where(values > 10**7, values // 100, values)
        is_date = (values % 1 == 0) & (months > 195_000) & (months < 210_000)
        is_date &= (months % 100 >= 1) & (months % 100 <= 12)
    found: Flags = is_date.any(axis=0) & (is_date | np.isnan(values)).all(axis=0)
    return found


def _hold_one_bar(values: F64) -> bool:
    """Whether, of four columns near one another, one is always the highest and one always the lowest."""
    if not 4 <= values.shape[1] <= 12 or len(values) < 5:
        return False
    with np.errstate(all="ignore"):
        near = (np.abs(values[:, :, None] / values[:, None, :] - 1) < 0.1).mean(axis=0) > 0.8
    for columns in near[near.sum(axis=1) >= 4]:
        bars = values[:, columns]
        is_high = (bars == bars.max(axis=1, keepdims=True)).all(axis=0)
        is_low = (bars == bars.min(axis=1, keepdims=True)).all(axis=0)
        inner = bars[:, ~is_high & ~is_low]
        crossing = inner.shape[1] >= 2 and 0.2 < (inner[:, 0] > inner[:, 1]).mean() < 0.8
        if is_high.any() and is_low.any() and crossing:
            return True
    return False
