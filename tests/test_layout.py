"""Rules of the layout that import-linter cannot state."""

import pkgutil
import re
from pathlib import Path

import fxsim

ROOT = Path(fxsim.__file__).parent
SOURCES = [path for package in ROOT.iterdir() if package.name != "engine" for path in package.rglob("*.py")]


def test_only_the_engine_reaches_inside_a_simulation():
    inside = re.compile(r"simulation\.(state|assembly|rows|loop)\b")
    assert len(SOURCES) > 100
    assert [str(path) for path in SOURCES if inside.search(path.read_text(encoding="utf-8"))] == []


def test_no_subpackage_has_the_name_of_a_public_function():
    """Importing the subpackage would replace the function."""
    assert {module.name for module in pkgutil.iter_modules([str(ROOT)])} & set(fxsim.__all__) == set()
