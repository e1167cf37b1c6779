"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fxsim.engine.base.errors import ConfigError


def refuse_existing(
    path: Path, overwrite: bool, advice: str = "Give another name, or pass --overwrite (overwrite=True)."
) -> None:
    """Raise if writing to `path` would replace a file without leave."""
    if path.exists() and not overwrite:
        raise ConfigError(f"{path} already exists. {advice}")


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a hidden draft for writing, which replaces `path` only if the block succeeds."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
