"""Earlier results last until those that replace them are finished."""

import os

import pytest
from rigs.research import Hold, stocks, walk

import fxsim

QUICK = {"resamples": 200, "workers": 1}


class Failing(Hold):
    def on_bar(self, bar):
        raise KeyError("slip")


def book(sleeve="sma_cross"):
    return stocks(walk(1, 600), sleeve)


def validate(config, **options):
    return fxsim.validate(config, **QUICK, **options)


def sweep(config, **options):
    return fxsim.sweep(config, {"account.cash": [100, 200]}, workers=1, **options)


def study(config, **options):
    return fxsim.study(
        {"arms": [{"name": "a"}], "validate": {"resamples": 200}}, config=config, workers=1, **options
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("command", [validate, sweep, study])
def test_a_run_that_fails_replaces_nothing_and_one_that_ends_leaves_only_its_own(tmp_path, command):
    first = command(book(), out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(fxsim.FxsimError, match="slip"):
        command(book(Failing()), out=tmp_path, overwrite=True)
    assert contents(tmp_path) == before
    assert command(book(), out=tmp_path).summary == first.summary

    second = command(book(Hold(0.5)), out=tmp_path, overwrite=True)
    assert fxsim.load(tmp_path).summary == second.summary != first.summary
    assert contents(tmp_path).keys() == before.keys() and not list(tmp_path.glob(".*"))
    for arm in vars(second).get("validations", {}).values():
        assert fxsim.load(arm.folder).summary == arm.summary


@pytest.mark.parametrize("replaced_meanwhile", [False, True])
def test_an_interrupted_replacement_resumes_only_over_the_same_results(tmp_path, replaced_meanwhile):
    def interrupt(done, total):
        raise KeyboardInterrupt

    sweep(book(), out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        sweep(book(Hold()), out=tmp_path, overwrite=True, progress=interrupt)
    with pytest.raises(fxsim.FxsimError, match="slip"):
        sweep(book(Failing()), out=tmp_path, overwrite=True)
    if replaced_meanwhile:
        fxsim.run(book(), out=tmp_path, overwrite=True)
        with pytest.raises(fxsim.ConfigError, match="it holds a"):
            sweep(book(Hold()), out=tmp_path)
    else:
        assert sweep(book(Hold()), out=tmp_path).summary == fxsim.load(tmp_path).summary


def test_a_finished_validation_is_returned_from_a_read_only_folder(tmp_path, monkeypatch):
    first = validate(book(), out=tmp_path)
    access = os.access
    # Permission bits would not stop root.
    monkeypatch.setattr(
        os, "access", lambda path, mode, **more: path != tmp_path and access(path, mode, **more)
    )
    assert validate(book(), out=tmp_path).summary == first.summary
    with pytest.raises(fxsim.ConfigError, match="read-only"):
        validate(book(), out=tmp_path, overwrite=True)
