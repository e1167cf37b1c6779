"""A run's bars as a bounded number of candles, for its report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.io.batch import Columns, arrow_array
from fxsim.engine.io.bus import TIME, text_array
from fxsim.engine.native.jit import jit

PRICES = ("open", "high", "low", "close")
MOST_CANDLES, FEWEST_CANDLES, ALL_CANDLES = 8192, 64, 1 << 16  # an instrument's, and everybody's together

_OPEN, _HIGH, _LOW, _CLOSE = range(4)
_COUNT, _LEFT, _WIDTH = range(3)  # an instrument's cursor


class Candles:
    """Each instrument's candles start at one bar each, and are joined in pairs whenever they fill up."""

    def __init__(self, symbols: Sequence[str], traded: Flags, start: int) -> None:
        self._symbols, self._traded, self._start = symbols, traded, start
        count = len(symbols)
        room = min(max(ALL_CANDLES // count, FEWEST_CANDLES), MOST_CANDLES) // 2 * 2
        self._price, self._when = np.zeros((room, count, 4)), np.zeros((room, count), np.int64)
        self._cursor = np.tile(np.array([0, 0, 1]), (count, 1))

    def add(self, closes: Columns, rows: int) -> None:
        """Take in the first `rows` bars. Prices without highs and lows make no candles."""
        if "high" in closes and "low" in closes:
            part = slice(closes["time"].searchsorted(self._start), rows)
            time, instrument, high, low, close = (
                closes[name][part] for name in ("time", "instrument", *PRICES[1:])
            )
            opens = closes.get("open", closes["close"])[part]
            _add_all(
                time, instrument, opens, high, low, close, self._traded, self._cursor, self._price, self._when
            )

    def table(self, until: int) -> pa.Table:
        """`time` is a candle's last close, and `bars` how many it holds."""
        count, left, width = self._cursor.T
        kept = (np.arange(len(self._when)) < count[:, None]) & (until >= self._when.T)
        owner, place = np.nonzero(kept)
        bars = width[owner] - np.where(place == count[owner] - 1, left[owner], 0)
        symbols = pa.DictionaryArray.from_arrays(
            arrow_array(owner.astype(np.uint32)), text_array(self._symbols), safe=False
        )
        prices = (arrow_array(self._price[place, owner, k]) for k in range(4))
        columns = [arrow_array(self._when[place, owner], TIME), symbols, *prices, arrow_array(bars)]
        return pa.Table.from_arrays(columns, ["time", "symbol", *PRICES, "bars"])


def _add(
    time: I64,
    instrument: NDArray[Any],
    opens: F64,
    highs: F64,
    lows: F64,
    closes: F64,
    traded: Flags,
    cursor: I64,
    price: F64,
    when: I64,
) -> None:
    for row in range(len(time)):
        i = instrument[row]
        if not traded[i]:
            continue
        if cursor[i, _LEFT] == 0:
            _begin(cursor, price, when, i, opens[row])
        k = cursor[i, _COUNT] - 1
        cursor[i, _LEFT] -= 1
        price[k, i, _HIGH] = max(price[k, i, _HIGH], highs[row])
        price[k, i, _LOW] = min(price[k, i, _LOW], lows[row])
        price[k, i, _CLOSE] = closes[row]
        when[k, i] = time[row]


def _begin(cursor: I64, price: F64, when: I64, i: int, opening: float) -> None:
    k = cursor[i, _COUNT]
    if k == len(price):
        k //= 2
        cursor[i, _WIDTH] *= 2
        for pair in range(k):
            first, second = 2 * pair, 2 * pair + 1
            price[pair, i, _OPEN] = price[first, i, _OPEN]
            price[pair, i, _HIGH] = max(price[first, i, _HIGH], price[second, i, _HIGH])
            price[pair, i, _LOW] = min(price[first, i, _LOW], price[second, i, _LOW])
            price[pair, i, _CLOSE] = price[second, i, _CLOSE]
            when[pair, i] = when[second, i]
    cursor[i, _COUNT] = k + 1
    cursor[i, _LEFT] = cursor[i, _WIDTH]
    price[k, i, _OPEN] = opening
    price[k, i, _HIGH] = -np.inf
    price[k, i, _LOW] = np.inf


_add_all = jit(_add, nogil=True)
