"""Finding out before a long run that its file could not be written."""

import os
from pathlib import Path

from fxsim.engine.base.errors import ConfigError


def check_writable(path: Path) -> None:
    """It makes nothing. Missing folders are fine if they can be made."""
    nearest = next(each for each in path.absolute().parents if os.path.lexists(each))
    if not nearest.is_dir():
        raise ConfigError(f"Cannot write {path}: {nearest} is not a folder. Give another path.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ConfigError(f"Cannot write {path}: the folder {nearest} is read-only. Give another path.")
