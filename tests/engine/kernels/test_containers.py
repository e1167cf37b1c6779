from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from numpy.testing import assert_array_equal

from fxsim import DataError, drawdown, rolling_volatility

NAN = np.nan
DAYS = [date(2024, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "Float32", "float64[pyarrow]", "object"])
def test_a_pandas_series_keeps_its_index_and_name(dtype):
    series = pd.Series([100, None, 75], index=pd.to_datetime(DAYS), name="book", dtype=dtype)
    expected = pd.Series([0, NAN, 0.25], index=series.index, name="book")
    pd.testing.assert_series_equal(drawdown(series), expected)


def test_a_polars_series_keeps_its_name_and_nulls_are_gaps():
    result = drawdown(pl.Series("book", [100, None, 75]))
    polars.testing.assert_series_equal(result, pl.Series("book", [0.0, NAN, 0.25]))


def test_a_pandas_frame_goes_column_by_column_and_keeps_its_times():
    times = pd.to_datetime(DAYS, utc=True)
    frame = pd.DataFrame({"time": times, "a": [4, 3, 2], "b": [1.0, 2.0, 1.0]}, index=[7, 7, 9])
    expected = frame.assign(a=[0, 0.25, 0.5], b=[0, 0, 0.5])
    names = ["time", "same", "same"]
    pd.testing.assert_frame_equal(drawdown(frame.set_axis(names, axis=1)), expected.set_axis(names, axis=1))


def test_a_polars_frame_goes_column_by_column_and_keeps_its_times():
    frame = pl.DataFrame({"time": DAYS, "a": [4, 3, 2], "b": [1.0, 2.0, 1.0]})
    expected = pl.DataFrame({"time": DAYS, "a": [0.0, 0.25, 0.5], "b": [0.0, 0.0, 0.5]})
    polars.testing.assert_frame_equal(drawdown(frame), expected)


def test_a_matrix_goes_column_by_column():
    result = rolling_volatility(np.array([[1, 2], [2, 4], [3, 6]]), 3)
    assert_array_equal(result, [[NAN, NAN], [NAN, NAN], [1, 2]])


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i2"])
def test_any_numeric_type_and_stride_works_and_the_input_is_left_alone(dtype):
    values = np.array([2, 0, 3, 0, 4], dtype=dtype)
    assert_array_equal(drawdown(values[::-2]), [0, 0.25, 0.5])
    assert values.tolist() == [2, 0, 3, 0, 4]


def test_masked_values_are_gaps():
    assert_array_equal(drawdown(np.ma.array([4, 999, 3], mask=[0, 1, 0])), [0, NAN, 0.25])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_text_column_is_named(library):
    with pytest.raises(DataError, match=r"equity\['symbol'\] must hold real numbers"):
        drawdown(library.DataFrame({"symbol": ["A", "B"], "close": [1.0, 2.0]}))


@pytest.mark.parametrize(
    "values",
    [["a", "b"], [1j, 2j], [[1], [1, 2]], pd.Series(pd.to_datetime(DAYS)), pl.Series(DAYS), {"a": 1}],
)
def test_anything_but_real_numbers_is_refused(values):
    with pytest.raises(DataError, match="returns must hold real numbers"):
        rolling_volatility(values, 2)


@pytest.mark.parametrize("values", [1.0, np.ones((2, 2, 2))])
def test_scalars_and_cubes_are_refused(values):
    with pytest.raises(DataError, match="dimensions"):
        drawdown(values)
