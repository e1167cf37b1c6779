"""An altered future leaves the past, and the originals, as they were."""

import numpy as np
import pytest

from fxsim import Table
from fxsim.engine.io.batch import Batch
from fxsim.engine.loop import codes
from fxsim.lookahead.futures import Future

TIMES = np.arange(1, 7)


def batch():
    rows = {"time": TIMES, "instrument": np.zeros(6, np.uint32)}
    kinds = np.array([codes.SERIES] * 5 + [codes.SPLIT], np.uint8)
    events = {"time": TIMES, "kind": kinds, "slot": np.zeros(6, np.int64), "value": np.full(6, 2.5)}
    return Batch(rows | {"close": np.full(6, 100.0)}, rows | {"price": np.full(6, 100.0)}, events)


@pytest.mark.parametrize("direction", [1, -1])
def test_bars_and_series_move_only_after_the_cut(direction):
    original = batch()
    altered = Future(3, direction).batch(original, has_splits=False)
    assert (direction * np.sign(altered.closes["close"] - 100)).tolist() == [0, 0, 0, 1, 1, 1]
    assert (direction * np.sign(altered.opens["price"] - 100)).tolist() == [0, 0, 1, 1, 1, 1]
    assert (direction * np.sign(altered.market_events["value"] - 2.5)).tolist() == [0, 0, 0, 1, 1, 0]
    assert (original.closes["close"] == 100).all() and (original.market_events["value"] == 2.5).all()


def test_the_close_that_a_split_is_checked_against_stays():
    closes = Future(3, 1).batch(batch(), has_splits=True).closes["close"]
    assert (closes > 100).tolist() == [False] * 4 + [True] * 2


def test_a_tables_signs_and_zeros_change_but_not_its_blanks():
    values = np.array([[0, 1, 0, 1, 0, 1], [-0.5, 0.5, -0.5, 0.5, np.nan, -0.5]]).T
    table = Table(TIMES, ["A", "B"], values.copy())
    up, down = (Future(2, direction).table(table).values for direction in (1, -1))
    assert up[:, 0].tolist() == [0, 1, 1, 1, 1, 1]
    assert down[:, 0].tolist() == [0, 1, 0, 0, 0, 0]
    np.testing.assert_array_equal(np.sign(up[:, 1]), [-1, 1, 1, 1, np.nan, 1])
    np.testing.assert_array_equal(np.sign(down[:, 1]), [-1, 1, -1, -1, np.nan, -1])
    np.testing.assert_array_equal(table.values, values)
