"""No way of indexing in a compiled plugin reaches memory outside its array."""

import numba
import numpy as np
import pytest
from numba.experimental import jitclass
from numpy.lib.stride_tricks import as_strided
from support import closes, stocks

import fxsim

PRICES = closes(A=[10, 11, 12], B=[20, 21, 22])


@numba.njit
def jitted(values, at):
    return values[at]


HELPERS = (jitted,)
jitted.compile("float64(float64[::1], int64)")  # as the host program might have, without checks


@jitclass([])
class Reader:
    def __init__(self):
        pass

    def read(self, values, at):
        return values[at]


def write_flat(values, at):
    values.flat[at] = 7.0
    return values[at]


def write_by_array(values, at):
    values[np.full(1, at)] = 7.0
    return values[at]


def add_in_place(values, at):
    values += np.ones(at + 1)
    return values[0]


def run(read, at):
    """The value that `read(values, at)` gives in a compiled sleeve, where the values are [10, 20]."""

    @fxsim.compiled
    class Indexing(fxsim.Sleeve):
        at: int = 0

        def on_bar(self, bar):
            if bar.close[0] == 10:
                bar.order(0, read(bar.close.copy(), self.at))

    return stocks(PRICES, Indexing(at=at)).fills["quantity"].item()


WAYS = {
    "flat": lambda values, at: values.flat[at],
    "flat from the end": lambda values, at: values.flat[-1 - at],
    "flat with strides": lambda values, at: values[::-1].flat[at],
    "writing flat": write_flat,
    "an array": lambda values, at: values[np.full(1, at)][0],
    "writing by an array": write_by_array,
    "a tuple": lambda values, at: values.reshape(1, 2)[0, at],
    "a mask": lambda values, at: values[np.arange(at + 1) == 0][0],
    "take": lambda values, at: np.take(values.reshape(1, 2), np.full(1, at), axis=1)[0, 0],
    "take_along_axis": lambda values, at: np.take_along_axis(values, np.full(1, at), 0)[0],
    "in place": add_in_place,
    "njit helpers": lambda values, at: HELPERS[0](values, at) + jitted(values, 0),
}


@pytest.mark.filterwarnings("ignore:First-class function")
@pytest.mark.parametrize("way", WAYS)
def test_an_index_gives_what_numpy_gives_or_an_error(way):
    read = WAYS[way]
    assert run(read, 1) == read(np.array([10.0, 20.0]), 1)
    for at in (2, 10**6):
        with pytest.raises(fxsim.PluginError, match=r"IndexError|ValueError"):
            run(read, at)


@pytest.mark.parametrize(
    "read",
    [
        lambda values, at: as_strided(values, (at + 1,), (8,))[at],
        lambda values, at: numba.carray(values.ctypes, at + 1)[at],
        lambda values, at: values.ctypes.data * 0.0,
        lambda values, at: Reader().read(values, at),
    ],
    ids=["as_strided", "carray", "ctypes", "jitclass"],
)
def test_what_has_no_bounds_is_refused(read):
    with pytest.raises(fxsim.PluginError, match="does not compile"):
        run(read, 1)


def test_the_error_quotes_the_line():
    with pytest.raises(fxsim.PluginError, match=r"(?s)IndexError.*values\.flat\[at\] = 7"):
        run(write_flat, 10**12)


def test_an_njit_helper_is_not_run_unchecked_to_find_the_line():
    with pytest.raises(fxsim.PluginError, match=r"(?s)IndexError.*return values\[at\]"):
        run(lambda values, at: jitted(values, at), 10**12)
    assert jitted(np.array([10.0, 20.0])[:1], 1) == 20  # afterwards it is the host's own again


def test_the_hosts_own_numba_code_stays_unchecked():
    run(WAYS["flat"], 1)
    assert numba.njit(lambda values: values.flat[1])(np.array([10.0, 20.0])[:1]) == 20
