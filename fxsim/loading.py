"""Opening whatever a command wrote."""

from pathlib import Path
from typing import Any

import fxsim
from fxsim.engine.base.errors import DataError
from fxsim.results import folder as folders

RESEARCH = ("sweep", "validation", "study")  # each has a public class of that name


class UnderwayError(DataError):
    """A paper session has a journal, but no tables yet."""


def load(path: str | Path) -> Any:
    """Open the `Result`, `Sweep`, `Validation` or `Study` that a folder holds, or the `Model` in a file.

    >>> fxsim.run("book.toml", out="saved").summary == fxsim.load("saved").summary
    True
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"There is nothing at {path}. Give a folder that --out wrote, or a model's file.")
    if path.is_file():
        return _model(path)
    kind = folders.read_manifest(path).get("kind")
    if not (path / folders.SUMMARY).exists():
        if kind == "paper":
            raise UnderwayError(
                f"The paper session in {path} is running or was killed. `fxsim status` and `fxsim report` read "
                "it as it is. For its tables, stop it or resume it."
            )
        raise DataError(f"The {kind} in {path} has not written its results yet. Run its command again.")
    if kind in RESEARCH:
        return getattr(fxsim, kind.capitalize()).load(path)
    return folders.load(path)


def _model(path: Path) -> Any:
    from fxsim.strategies.learning.models.model import Model

    try:
        return Model.load(path)
    except DataError as error:
        raise DataError(f"{error} Give a model's file, or a folder that --out wrote.") from error
