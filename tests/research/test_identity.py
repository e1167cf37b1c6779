"""A result folder is refused once anything in Python that shaped it has changed."""

import subprocess
import sys
from types import ModuleType

import pandas as pd
import pytest
from rigs.research import stocks, walk

import fxsim
from fxsim.identity.plugin_hashes import plugin_hashes
from fxsim.research.grid import dotted

NOTEBOOK = """
import multiprocessing
from typing import NamedTuple

import fxsim
import pandas as pd

SIZE = 0.5
BASKETS = [[0, 1], [2]]
DATED = pd.Series([1.0], pd.to_datetime(["2015-01-01"]))

class Sizer(NamedTuple):
    def size(self):
        return SIZE * 1.25 / len(BASKETS[0]) * DATED.asof(pd.Timestamp("2016"))

SIZER, LOCK = Sizer(), multiprocessing.Lock()

class Mine(fxsim.Sleeve):
    signal: pd.DataFrame
    _weight: float = 1.0

    def __init__(self, boost):
        super().__init__(signal=pd.DataFrame({"x": [0.75]}))
        self.boost = {"by": boost, "spare": object()}

    @staticmethod
    def scale():
        return bool(LOCK) * SIZER.size() * helper.factor() * len({"a", "b", "c"}) / 3

    def on_bar(self, bar):
        bar.target[0] = self.scale() * self._weight * self.boost["by"] * self.signal.iat[0, 0]

sleeve = Mine(0.125)
sleeve._weight = 1.75
instruments = {"*": {"lot": 1}, "A*": {"lot": 7}}
"""
HELPER = "def factor():\n    return 0.875\n"


def sweep(out, old="", new=""):
    scope = {"__name__": "notebook", "helper": ModuleType("helper")}
    exec(HELPER.replace(old, new), vars(scope["helper"]))
    exec(NOTEBOOK.replace(old, new), scope)
    config = stocks(walk(0, 40), scope["sleeve"], instruments=scope["instruments"])
    return fxsim.sweep(config, {"sleeves.0.allocation": [0.5, 1]}, out=out, workers=1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.4"),
        ("[[0, 1], [2]]", "[[0], [1, 2]]"),
        ("1.25", "1.5"),
        ("0.75", "0.7"),
        ("0.125", "0.2"),
        ("1.75", "2"),
        ("0.875", "0.8"),
        ('"*": {"lot": 1}, "A*": {"lot": 7}', '"A*": {"lot": 7}, "*": {"lot": 1}'),
    ],
    ids=[
        "global",
        "nesting",
        "helper class",
        "frame",
        "attribute",
        "private",
        "helper module",
        "order of patterns",
    ],
)
def test_a_change_in_a_notebook_is_noticed(tmp_path, old, new):
    first = sweep(tmp_path)
    assert sweep(tmp_path).trials.equals(first.trials)
    assert not sweep(None, old, new).trials.equals(first.trials)
    with pytest.raises(fxsim.ConfigError, match="has changed"):
        sweep(tmp_path, old, new)


def test_the_same_code_has_the_same_hash_in_another_process():
    show = "from fxsim.identity.plugin_hashes import plugin_hashes; print(plugin_hashes((), [Mine]))"
    program = f"import math as helper\n{NOTEBOOK}\n{show}"
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second and b"class Mine" in first


def test_a_change_in_the_baselines_weights_is_noticed(tmp_path):
    def hold(weight):
        return {"use": "weights", "table": pd.DataFrame({"A": [weight]}, pd.to_datetime(["2015-01-05"]))}

    config = stocks(walk(0), hold(1.0))
    for _ in range(2):
        fxsim.validate(config, baseline=hold(0.5), out=tmp_path, workers=1)
    with pytest.raises(fxsim.ConfigError, match="the data has changed"):
        fxsim.validate(config, baseline=hold(-0.5), out=tmp_path, workers=1)


def test_a_module_that_a_method_imports_is_hashed(tmp_path, monkeypatch):
    class Late(fxsim.Sleeve):
        def on_bar(self, bar):
            from late_helpers import sizing

            bar.target[0] = sizing.SIZE

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late_helpers").mkdir()
    hashes = []
    for size in (1, 1, 2):
        (tmp_path / "late_helpers" / "sizing.py").write_text(f"SIZE = {size}")
        hashes.append(plugin_hashes((), [Late]))
    assert hashes[0] == hashes[1] != hashes[2]


def test_keys_may_be_quoted_in_part():
    nested = {"sleeves.0": {"fast": 2}, "instruments": {"BRK.B": {"lot": 1}}, "sleeves.1.weights": {"A": 1}}
    assert dotted(nested, whole=True) == {
        "sleeves.0.fast": 2,
        'instruments."BRK.B".lot': 1,
        "sleeves.1.weights": {"A": 1},
    }


PREAMBLE = """
import collections, dataclasses, functools, numpy, pydantic

def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper

def uses():
    return X
"""


@pytest.mark.parametrize(
    "cell",
    [
        "class X:\n @logged\n def __init__(self): self.size = 111",
        "class X:\n @functools.cache\n def __call__(self): return 111",
        "def size(self): return 111\nclass X:\n __call__ = size",
        "class X:\n _lambda_ = 111",
        "class X:\n size = property(None, lambda self, value: 111)",
        "class X:\n size = functools.partialmethod(lambda self: 111)",
        "@dataclasses.dataclass(slots=True)\nclass X:\n size: int = 111",
        "class X(pydantic.BaseModel):\n size: int = 111",
        "X = numpy.vectorize(lambda price: 111)",
        "X = collections.defaultdict(lambda: 111)",
        "class Size(float): pass\nX = Size(111)\nX.unit = 'lots'",
        "def X(): return X.size\nX.size = 111",
        "class Sized:\n def __call__(self): return 111\nX = functools.update_wrapper(Sized(), logged)",
    ],
)
def test_an_edit_is_noticed_however_the_code_is_held_and_a_comment_is_not(cell):
    def hashes(text):
        scope = {"__name__": "notebook"}
        exec(PREAMBLE + text, scope)
        return plugin_hashes((), [scope["uses"]])

    assert hashes(cell) == hashes(f"# a comment\n{cell}")
    assert hashes(cell) != hashes(cell.replace("111", "222"))
