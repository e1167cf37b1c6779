"""Whose code is it: the engine's, a built-in strategy's, a library's or a user's?

Every question that depends on a module's name or a file's place is answered here, so that moving a module
cannot change behaviour elsewhere.
"""

import hashlib
import sys
import sysconfig
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import fxsim.engine

_ENGINE_FOLDER = Path(fxsim.engine.__file__).resolve().parent
_PYTHON_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib")}
_PLUGIN_FILE = "fxsim_plugin_"


def is_in(module: str | None, package: str) -> bool:
    """Whether a module is the package itself, or anywhere inside it."""
    return f"{module}.".startswith(f"{package}.")


def is_fxsims(module: str | None) -> bool:
    return is_in(module, "fxsim")


def is_engine_module(module: str | None) -> bool:
    return is_in(module, "fxsim.engine")


def is_the_engines(code: Any) -> bool:
    """Whether a class or function is one of the engine's own, which are compiled without bounds checks."""
    return is_engine_module(code.__module__)


def is_engine_file(file: str) -> bool:
    return _ENGINE_FOLDER in Path(file).resolve().parents


@cache
def is_installed(file: str) -> bool:
    """Whether a file is Python's, or was put in place by an installer. An editable install's files are not."""
    path = Path(file)
    return any(
        folder in _PYTHON_FOLDERS
        or folder.name in ("site-packages", "dist-packages")
        or inside.name in _installed_in(folder)
        for inside, folder in pairwise([path, *path.parents])
    )


@cache
def _installed_in(folder: Path) -> set[str]:
    """The names in a folder that an installer has on record, as after `pip install --target`."""
    lines = (
        line
        for record in folder.glob("*.dist-info/RECORD")
        for line in record.read_text("utf-8").splitlines()
    )
    return {line.partition(",")[0].partition("/")[0] for line in lines}


def is_users(module: str) -> bool:
    """Whether a module is a user's, rather than Python's, fxsim's or an installed library's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_pythons = module.partition(".")[0] in sys.builtin_module_names
    return not (is_fxsims(module) or is_pythons or is_installed(file))


def belongs_with(home: str, module: str) -> bool:
    """Whether a module counts as part of a plugin from the module `home`: a user's, or of the same package."""
    return is_in(module, home.partition(".")[0]) or is_users(module)


def plugin_module_name(path: Path) -> str:
    """The name under which a file that a config names is imported."""
    return _PLUGIN_FILE + hashlib.sha256(bytes(path)).hexdigest()[:12]


def is_plugin_file(module: str) -> bool:
    return module.startswith(_PLUGIN_FILE)
