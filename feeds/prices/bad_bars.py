"""Says where in the files a bad bar is, and what to do about it."""

import shlex
from collections.abc import Iterator

import numpy as np
import polars as pl

from fxsim.engine.base.durations import format_instant
from fxsim.engine.base.errors import DataError
from fxsim.feeds.base.toml_text import toml_key, toml_value
from fxsim.feeds.calendar.bar_clock import BarClock
from fxsim.feeds.prices.bar_checks import BadBarError, NotPositiveError, RivalRowsError
from fxsim.feeds.prices.index import SourceIndex
from fxsim.feeds.readers.row_reader import RowReader

_SHOWN = 3


def located(error: BadBarError, catalog: SourceIndex, clock: BarClock, label: str) -> DataError:
    """The error with its rows' places. Reading the files again spares clean data the bookkeeping."""
    symbol = catalog.symbols[error.instrument]
    places: list[str] = []
    advice = "Correct or remove the row."
    for reader, lines in _rows_of(error, catalog, clock):
        if isinstance(error, RivalRowsError) and not places:
            advice = _telling_apart(reader, lines)
        places += map(reader.table.place, lines)
        if len(places) >= _SHOWN:
            break
    if isinstance(error, NotPositiveError):
        advice += (
            f" If it is a future or a spread, set `multiplier` under [instruments.{toml_key(symbol)}] "
            "(fxsim data --multiplier)."
        )
        if catalog.layout.is_wide:
            advice += " If that column holds no prices, choose those that do with `symbols` (--symbols)."
    where = " and ".join(places[:_SHOWN]) or label
    return DataError(f"{where} ({symbol}, known at {format_instant(error.time)}): {error}. {advice}")


def _rows_of(
    error: BadBarError, catalog: SourceIndex, clock: BarClock
) -> Iterator[tuple[RowReader, list[int]]]:
    """The first lines of the bar in each block that has any."""
    holders = {piece.reader for piece in catalog.pieces if error.instrument in catalog.codes(piece)}
    for reader, name in catalog.readers:
        if reader not in holders:
            continue
        for parsed in reader.parse(values=False):
            ours = catalog.codes_of(parsed.symbols or [name]) == error.instrument
            hits = clock.closes(parsed.rows["stamp"]) == error.time
            hits &= ours[parsed.rows["instrument"]] if "instrument" in parsed.rows else ours.any()
            if hits.any():
                yield reader, [parsed.line(row) for row in np.flatnonzero(hits)[:_SHOWN]]


def _telling_apart(reader: RowReader, lines: list[int]) -> str:
    """Advice for rows of one bar, which names the column of few values that they differ in, such as a venue."""
    layout, table = reader.layout, reader.table
    unused = layout.unused()
    block = next(
        each for each in table.blocks((), [layout.time, *unused]) if each.start + each.height > lines[0]
    )
    choices = []
    for at in unused:
        if (cells := block.column(at)).dtype.is_nested():
            continue
        cells = cells.cast(pl.String).str.strip_chars()
        values = set(cells.gather([line - block.start for line in lines]).drop_nulls())
        distinct = cells.drop_nulls().n_unique()
        if len(values) > 1 and (table.kinds[at] == "text" or 2 * distinct <= block.height):
            commonest = max(sorted(values), key=lambda value: (cells == value).sum())
            choices.append((distinct, layout.names[at], commonest))
    if not choices:
        return "Correct or remove one. If they are different instruments, name the symbol's column with `columns`."
    _, name, value = min(choices)
    advice = (
        f"They differ in {name}: keep one kind with where = {toml_value({name: value})} "
        f"(--where {shlex.quote(f'{name}={value}')})."
    )
    if layout.key is None:
        advice += f" If that is the symbol's column, set columns = {{symbol = {toml_value(name)}}}."
    return advice
