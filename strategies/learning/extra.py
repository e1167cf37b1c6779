"""The message for a missing `rl` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from fxsim.engine.base.errors import FxsimError

_LIBRARIES = {"gymnasium", "stable_baselines3", "torch"}


@contextmanager
def rl_extra() -> Iterator[None]:
    """Wrap the imports of the extra's libraries."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in _LIBRARIES:
            raise
        raise FxsimError(
            f"Training needs {library}, which is not installed. It comes with the 'rl' extra of "
            'fxsim-engine: run `pip install ".[rl]"` in a clone of fxsim.'
        ) from error
