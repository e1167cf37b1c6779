"""A result folder is refused once anything in Python that shaped it has changed."""

import subprocess
import sys
from types import ModuleType

import pandas as pd
import pytest
from research.cases import stocks, walk

import fxsim

NOTEBOOK = """
import fxsim
import pandas as pd

SIZE = 0.5

class Sizer:
    def size(self):
        return SIZE * 1.25

class Mine(fxsim.Sleeve):
    signal: pd.DataFrame
    weight: float = 1.0

    def __init__(self, boost):
        super().__init__(signal=pd.DataFrame({"x": [0.75]}))
        self.boost = boost

    @staticmethod
    def scale():
        return Sizer().size() * helper.factor() * len({"a", "b", "c"}) / 3

    def on_bar(self, bar):
        bar.target[0] = self.scale() * self.boost * self.signal.iat[0, 0]

sleeve = Mine(0.125)
instruments = {"*": {"lot": 1}, "A*": {"lot": 100}}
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
        ("1.25", "1.5"),
        ("0.75", "0.7"),
        ("0.125", "0.2"),
        ("0.875", "0.8"),
        ('"*": {"lot": 1}, "A*": {"lot": 100}', '"A*": {"lot": 100}, "*": {"lot": 1}'),
    ],
    ids=["global", "helper class", "frame", "attribute", "helper module", "order of patterns"],
)
def test_a_change_in_a_notebook_is_noticed(tmp_path, old, new):
    first = sweep(tmp_path)
    assert sweep(tmp_path).trials.equals(first.trials)
    assert not sweep(None, old, new).trials.equals(first.trials)
    with pytest.raises(fxsim.ConfigError, match="has changed"):
        sweep(tmp_path, old, new)


def test_the_same_code_has_the_same_hash_in_another_process():
    show = "from fxsim.runs.code_hashes import code_hashes; print(code_hashes([Mine]))"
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
