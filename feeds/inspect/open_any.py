"""Opens a file that may hold prices or a series, as `fxsim data` must."""

from typing import Any

import numpy as np

from fxsim.feeds.base.symbols import is_fiat
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.prices.index import SourceIndex
from fxsim.feeds.prices.source import PriceSource, open_prices
from fxsim.feeds.readers.roles import NotPricesError
from fxsim.feeds.series.series import Series, read_series
from fxsim.feeds.series.values import WhichColumnError, is_funding


def open_either(
    settings: dict[str, Any], series: bool | None = None, guess: bool = True
) -> PriceSource | Series:
    """Prices, unless the file or the settings, which are those of either table, show a series.

    `guess` takes the first of several columns that could be the series.
    """
    of_series = settings.keys() - DataSpec.model_fields.keys()
    if series is False or not (series or of_series):
        try:
            source = open_prices(DataSpec(**settings))
            if series is False or not _is_series(source.catalog):
                return source
        except NotPricesError as error:
            if series is False or error.has_bars:
                raise
    shared = {
        key: value for key, value in settings.items() if key in of_series or key in SeriesSpec.model_fields
    }
    spec = SeriesSpec(name="series", **shared)
    try:
        return read_series(spec)
    except WhichColumnError as error:
        if not guess:
            raise
        return read_series(spec.model_copy(update={"column": error.choices[0]}))


def _is_series(catalog: SourceIndex) -> bool:
    """One impossible price is a fault in a file of prices; many, under no heading of a price, are rates."""
    layout, piece = catalog.layout, catalog.pieces[0]
    if "column" in piece.reader.table.facts:
        return True
    close = next(piece.read(piece.count)).get("close", np.ones(1))
    if layout.format.series or not close.any() or (layout.matrices and any(map(is_funding, layout.names))):
        return True
    is_wide = layout.matrices.keys() == {"close"}
    return is_wide and (all(map(is_fiat, layout.symbols)) or int((close <= 0).sum()) >= 10)
