"""The lock that a process holds on a folder while it writes there."""

from pathlib import Path

from filelock import FileLock, Timeout

from fxsim.engine.base.errors import ConfigError

LOCK = ".lock"


def in_use(folder: Path) -> ConfigError:
    return ConfigError(f"Another process is paper trading in {folder}. Stop it, or give another folder.")


def is_running(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # nothing trades in a folder that cannot be written
        return False
