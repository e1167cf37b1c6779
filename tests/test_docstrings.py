"""Every public name has a docstring with an example, which runs in a folder made by `fxsim init`."""

import doctest
import inspect

import numpy as np
import pytest

import fxsim

CANNOT_HOLD_ONE = ("DAY", "HOUR", "MINUTE", "Window", "__version__")
NEEDS = {"train": "torch", "make_env": "gymnasium", "make_vector_env": "gymnasium"}


@pytest.mark.parametrize("name", sorted(set(fxsim.__all__) - set(CANNOT_HOLD_ONE)))
def test_a_public_names_example_runs(name, tmp_path, monkeypatch, fxsim_command):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name])
    monkeypatch.chdir(tmp_path)
    fxsim_command("init", ".")
    public = getattr(fxsim, name)
    scope = {"__name__": "__main__", "fxsim": fxsim, "np": np}
    text = inspect.cleandoc(public.__doc__ or "")  # unlike `getdoc`, this takes none from a base class
    test = doctest.DocTestParser().get_doctest(text, scope, name, None, 0)
    assert test.examples, f"fxsim.{name} has no example"
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    for example in test.examples:
        if "# the defaults" in example.source:
            assert repr(eval(example.source.partition(" = ")[2], scope)) == f"{name}()"


@pytest.mark.parametrize("name", CANNOT_HOLD_ONE)
def test_the_package_describes_its_constants(name):
    assert f"`{name}`" in fxsim.__doc__
