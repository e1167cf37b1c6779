import sys

import numpy as np
import pytest
from numpy.typing import NDArray

import fxsim
from fxsim.engine.base.annotations import dtype_of, is_array


def test_an_array_annotation_gives_its_dtype():
    assert is_array(NDArray[np.uint32]) and is_array(np.ndarray) and not is_array(list[float])
    assert dtype_of(NDArray[np.uint32]) == np.uint32


@pytest.mark.skipif(sys.version_info < (3, 12), reason="there is no `type` statement")
def test_an_alias_of_an_array_is_an_array():
    scope = {"NDArray": NDArray, "np": np}
    exec("type Column[T] = NDArray[T]\ntype Prices = Column[np.float32]", scope)
    assert is_array(scope["Prices"]) and dtype_of(scope["Prices"]) == np.float32


def test_a_subclass_that_only_changes_a_default_stays_compiled():
    class Quick(fxsim.SmaCross):
        fast: int = 2

    assert Quick._compiled
