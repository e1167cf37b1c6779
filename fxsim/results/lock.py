"""The lock that a command holds on a folder while it writes there. Importing filelock is slow, so it waits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fxsim.engine.base.errors import ConfigError
from fxsim.results.writable import check_writable

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and refuse other commands there. What was made is removed again if it stays empty."""
    from filelock import FileLock, Timeout

    check_writable(folder / LOCK)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0.5)  # `is_locked` holds it for an instant
    except Timeout:
        raise ConfigError(
            f"Another fxsim command is writing to {folder}. Wait for it, stop it, or give another --out."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes no open file, and there the release does it
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


def is_locked(folder: Path) -> bool:
    from filelock import FileLock, Timeout

    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # no command writes to a read-only folder
        return False
