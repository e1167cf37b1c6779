"""A stream's first row, made into a table from which its source can be opened before the rest has come."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.io.batch import arrow_array
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.readers.columnar import to_series
from fxsim.feeds.readers.frames import open_frame
from fxsim.feeds.readers.json_rows import Records, cells_to_series, parse_record
from fxsim.feeds.readers.roles import price_layout
from fxsim.feeds.readers.row_reader import RowReader, refuse_instruments
from fxsim.feeds.readers.tables import refuse_width

LABEL = "stdin"


def labelled(table: pa.Table) -> Any:
    frame = open_frame(table)
    frame.label = LABEL
    return frame


def one_row(row: bytes | pa.RecordBatch) -> pa.Table:
    if not isinstance(row, bytes):
        refuse_width(LABEL, row.num_columns)
        return pa.Table.from_batches([row])
    record = parse_record(row)
    refuse_width(LABEL, len(record))
    columns = [cells_to_series([value]).alias(name) for name, value in record.items()]
    if not columns:
        raise DataError("{} has no keys.")
    return pl.DataFrame(columns).to_arrow()


def with_later_keys(row: pa.Table, records: list[dict[str, Any]], spec: DataSpec) -> pa.Table:
    """A file's columns are the keys of all its lines, and a first row may lack an open or a symbol."""
    time = row.column_names[price_layout(labelled(row), spec).time]
    later = Records(1, [record for record in records if time in record], row.column_names).other_numbers()
    if not later:
        return row
    refuse_width(LABEL, row.num_columns + len(later))
    more = pl.DataFrame({name: [float(value)] for name, value in later.items()}).to_arrow()
    wider = pa.table([*row.columns, *more.columns], names=[*row.column_names, *later])
    try:
        price_layout(labelled(wider), spec)
    except DataError:
        return row
    return wider


def sample_of(row: pa.Table, spec: DataSpec) -> pa.Table:
    """A table like the stream's, with a row for each symbol, from which a source can be opened."""
    layout = price_layout(labelled(row), spec)
    frame = pl.DataFrame([to_series(each) for each in row.columns])
    frame.columns = row.column_names
    prices = {*layout.values.values(), *(at for each in layout.matrices.values() for at in each)}
    if layout.matrices.keys() == {"close"} and not spec.symbols and spec.wide is None:
        raise ConfigError(f"{LABEL} has no `close`. If each of its keys is a symbol, set wide = true.")
    frame = frame.with_columns(
        *(pl.lit(1.0).alias(frame.columns[at]) for at in prices),
        *(pl.lit(value).alias(frame.columns[at]) for at, value in layout.where.items()),
    )
    symbols = [spec.symbol] if spec.symbol else spec.symbols
    if not (symbols or layout.matrices):
        raise ConfigError(
            f"The [[data]] on {LABEL} needs its `symbol` or `symbols`: the book is set up first."
        )
    if layout.key is not None and symbols:
        refuse_instruments(LABEL, len(symbols))
        frame = frame[[0] * len(symbols)].with_columns(pl.Series(frame.columns[layout.key], symbols))
    return frame.to_arrow()


def off_midnight(sample: pa.Table, spec: DataSpec) -> pa.Table:
    """A first tick that falls on midnight would pass for a date."""
    table = labelled(sample)
    reader = RowReader(table, price_layout(table, spec), spec)
    if spec.bar != "tick" or not next(reader.parse()).midnights:
        return sample
    at, kind = reader.layout.time, pa.timestamp("s", None if reader.naive else "UTC")
    return sample.set_column(
        at, sample.column_names[at], arrow_array(np.ones(sample.num_rows, np.int64), kind)
    )
