"""Whose code is it: the engine's, a built-in strategy's, a library's or a user's?

Every question that depends on a module's name or a file's place is answered here, so that moving a module
cannot change behaviour elsewhere.
"""

import hashlib
import sys
import sysconfig
from pathlib import Path
from typing import Any

import fxsim.engine

_ENGINE_FOLDER = Path(fxsim.engine.__file__).resolve().parent
_LIBRARY_FOLDERS = tuple(map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))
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


def is_installed(file: str) -> bool:
    """Whether a file is Python's or a library's."""
    return file.startswith(_LIBRARY_FOLDERS)


def is_users(module: str) -> bool:
    """Whether a module is a user's, rather than Python's, fxsim's or an installed library's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_pythons = module.partition(".")[0] in sys.builtin_module_names
    return not (is_fxsims(module) or is_pythons or is_installed(file))


def plugin_module_name(path: Path) -> str:
    """The name under which a file that a config names is imported."""
    return _PLUGIN_FILE + hashlib.sha256(bytes(path)).hexdigest()[:12]


def is_plugin_file(module: str) -> bool:
    return module.startswith(_PLUGIN_FILE)
