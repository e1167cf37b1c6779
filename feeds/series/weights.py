"""Tables of weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY
from fxsim.engine.base.errors import DataError, SettingNeeded
from fxsim.feeds.calendar.zones import dates_of
from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.readers.open_table import Origin
from fxsim.feeds.series.values import Stamps, Values, days_after


@dataclass(frozen=True)
class WeightRows(Stamps):
    """A row of `values` for each stamp."""

    symbols: list[str]
    values: F64
    origin: Origin = field(repr=False)


def read_weights(table: Any) -> WeightRows:
    """From a file or frame with a column a symbol, or with columns for time, symbol and weight."""
    found = _values(table)
    stamps, values = (found.blocks[0][1].rows[name] for name in ("stamp", "value"))
    if (
        len(found.blocks) == 1
        and values.ndim == 2
        and (stamps[1:] > stamps[:-1]).all()
        and not np.isinf(values).any()
    ):
        values = np.ascontiguousarray(values)
    else:
        rows = found.once_each(found.long(), "error", "Remove one of them.")
        stamps = np.unique(np.concatenate([parsed.rows["stamp"] for _, parsed in found.blocks]))
        values = np.full((len(stamps), len(found.keys)), np.nan)
        values[np.searchsorted(stamps, rows["stamp"]), rows["key"]] = rows["value"]
    stamps = dates_of(stamps) * DAY if found.dated else stamps
    last_days = stamps // DAY if found.reader.period_ends else None
    if months := found.reader.months:
        last_days = days_after(stamps // DAY, months) - 1
    return WeightRows(
        stamps,
        found.dated,
        found.reader.zone_assumed,
        last_days,
        found.zones,
        found.keys,
        values,
        found.origin,
    )


def _values(table: Any) -> Values:
    try:
        return Values(SeriesSpec(name="weights", path=table), always_keyed=True)
    except SettingNeeded as error:
        raise DataError(
            f"{error.args[0]} A table of weights takes no settings: save it as UTF-8, with one "
            "column of dates written as 2024-01-31 and numbers written as 0.25, or pass a frame from Python."
        ) from None
