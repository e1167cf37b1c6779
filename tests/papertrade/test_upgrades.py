"""A session outlives an upgrade of fxsim, Python or a library, but not a change to its plugins."""

import gzip
import importlib
import linecache
import runpy
import sys
from pathlib import Path

import pytest
from rigs.paper import bars, config

import fxsim
from fxsim.engine.base.ownership import is_installed
from fxsim.identity.plugin_hashes import plugin_hashes

STORED = Path(__file__).parents[1] / "stored"
SCRIPT = (STORED / "script_session.py").read_text()


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Run the script, edited or not, on the session that it began under fxsim 0.1.0."""
    (out := tmp_path / "out").mkdir()
    (out / "journal.sqlite").write_bytes(
        gzip.decompress((STORED / "script-session-1.sqlite.gz").read_bytes())
    )

    def run(end, old="", new=""):
        assert old in SCRIPT
        (path := tmp_path / "script.py").write_text(SCRIPT.replace(old, new))
        monkeypatch.setattr(sys, "argv", [str(path), str(out), end])
        return runpy.run_path(str(path), run_name="__main__")["result"]

    return run


def test_a_session_of_the_first_release_resumes_and_is_then_known_by_its_source(resume):
    assert len(resume("2024-01-25").equity) == 25
    assert len(resume("2024-01-30", "SIZE = 0.5", "# A remark.\n\nSIZE = (0.5)").equity) == 30
    edits = [
        ("SIZE = 0.5", "SIZE = 0.4"),
        ("low: float = 98.0", "low: float = 97.0"),
        ("LONG = 1", "LONG = 2"),
        ("[1.0, 0.5]", "[1.0, 0.6]"),
        ("close > Band", "close >= Band"),
        ("lambda x: x, lambda x: -x", "lambda x: -x, lambda x: x"),
    ]
    for edit in edits:
        with pytest.raises(fxsim.ConfigError, match="class Scripted is not the same"):
            resume("2024-02-05", *edit)


def test_a_session_of_the_first_release_is_refused_if_its_plugin_now_trades_otherwise(resume):
    with pytest.raises(fxsim.ConfigError, match="going through its bars again"):
        resume("2024-01-25", "SIZE = 0.5", "SIZE = 0.4")


def test_a_class_has_one_hash_on_every_python():
    """Journals hold these hashes, so a change to how they are made must let earlier sessions resume."""
    cls = runpy.run_path(str(STORED / "script_session.py"))["Scripted"]
    assert plugin_hashes((), [cls]) == {
        "class Scripted": "e1393055f3ee59b51c41dc8d5bd6d8fba3c0feea6af4261113686a8385b14772"
    }


def test_a_notebooks_cell_is_known_by_its_source(tmp_path, monkeypatch):
    imports, function = "import math\n", "def root(x):\n    return math.sqrt(x)\n"
    (path := tmp_path / "script.py").write_text(imports + function)
    monkeypatch.setitem(
        linecache.cache, "cell", (0, None, (imports + "\n" + function).splitlines(True), "cell")
    )
    exec(imports, cell := {"__name__": "notebook"})
    exec(compile("\n\n" + function, "cell", "exec"), cell)
    assert plugin_hashes((), [cell["root"]]) == plugin_hashes((), [runpy.run_path(str(path))["root"]])


def test_an_edit_that_was_never_loaded_is_not_taken_for_the_running_code(tmp_path):
    (path := tmp_path / "script.py").write_text("def gap(a, b):\n    return a - b\n")
    running = runpy.run_path(str(path))["gap"]
    path.write_text("def gap(a, b):\n    return a + b\n")
    assert plugin_hashes((), [running]) != plugin_hashes((), [runpy.run_path(str(path))["gap"]])


def test_a_library_outside_the_environment_is_known_by_name(tmp_path, monkeypatch):
    (library := tmp_path / "added" / "estimators").mkdir(parents=True)
    (library / "__init__.py").write_text("CALLS = []\ndef half():\n    CALLS.append(1)\n    return 0.5\n")
    (record := library.with_name("estimators-1.0.dist-info")).mkdir()
    (record / "RECORD").write_text("estimators/__init__.py,,\n")
    monkeypatch.syspath_prepend(library.parent)
    estimators = importlib.import_module("estimators")

    class Fitted(fxsim.Sleeve):
        def on_bar(self, bar):
            bar.target[0] = estimators.half()

    for end in ("2024-03-04T00:10:00Z", "2024-03-04T00:20:00Z"):
        result = fxsim.paper(
            config(bars(30), sleeves=[{"use": Fitted()}]), {"run.end": end}, out=tmp_path / "out"
        )
    assert len(result.equity) == len(estimators.CALLS) == 20
    assert not is_installed(str(library.with_name("mine.py")))
    assert is_installed(str(tmp_path / ".local/lib/python3.12/site-packages/sklearn/base.py"))
