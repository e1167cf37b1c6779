"""Opens a file that may hold prices or a series, as `fxsim data` must."""

from typing import Any

import numpy as np

from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.prices.index import SourceIndex
from fxsim.feeds.prices.source import PriceSource, open_prices
from fxsim.feeds.readers.roles import NotPricesError
from fxsim.feeds.series.series import Series, read_series
from fxsim.feeds.series.values import WhichColumnError


def open_either(
    settings: dict[str, Any], series: bool | None = None, guess: bool = True
) -> PriceSource | Series:
    """Prices, unless the file or the settings, which are those of either table, show a series.

    `guess` takes the first of several columns that could be the series. A `multiplier` among the settings
    allows prices of zero or less, as an instrument's does.
    """
    settings = dict(settings)
    is_signed = settings.pop("multiplier", None) is not None
    if series is None and (is_signed or settings.get("wide")):
        series = False
    of_series = settings.keys() - DataSpec.model_fields.keys()
    if series is False or not (series or of_series):
        try:
            prices = DataSpec(**settings)
            prices._contracts = ("*",) if is_signed else ()
            source = open_prices(prices)
            if series is False or not _is_series(source.catalog):
                return source
        except NotPricesError as error:
            if series is False or error.has_bars:
                raise
    shared = {
        key: value for key, value in settings.items() if key in of_series or key in SeriesSpec.model_fields
    }
    shared.pop("symbols", None)  # a series takes them only from a feed
    spec = SeriesSpec(name="series", **shared)
    try:
        return read_series(spec)
    except WhichColumnError as error:
        if not guess:
            raise
        return read_series(spec.model_copy(update={"column": error.choices[0]}))


def _is_series(catalog: SourceIndex) -> bool:
    """One impossible price is a fault in a file of prices; many, under no heading of a price, are rates."""
    piece = catalog.pieces[0]
    close = next(piece.read(piece.count)).get("close", np.ones(1))
    return not close.any() or (catalog.layout.is_wide and int((close <= 0).sum()) >= 10)
