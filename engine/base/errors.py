"""Errors that a user can act on. The command line prints their message alone and exits with 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class FxsimError(Exception):
    """Something in the user's input stopped the run. It is the base of all of fxsim's errors.

    >>> issubclass(fxsim.DataError, fxsim.FxsimError)
    True
    """


class ConfigError(FxsimError, ValueError):
    """A setting or parameter is unknown, missing or out of range.

    >>> fxsim.SmaCross(fats=10)
    Traceback (most recent call last):
    fxsim...ConfigError: ... Did you mean 'fast'?
    """


class DataError(FxsimError, ValueError):
    """A file or table cannot be read as it stands.

    >>> fxsim.backtest("missing.csv", "buy_hold")
    Traceback (most recent call last):
    fxsim...DataError: ...missing.csv...
    """


class SettingNeeded(DataError):
    """A file cannot be read until a setting says how. Its arguments are the problem, and then the advice."""

    def __str__(self) -> str:
        return " ".join(self.args)


class TooLittleData(DataError):
    """A study reports such an arm as untested, and goes on."""


class FeedError(FxsimError):
    """A data service refused a request, or could not be reached. What had been fetched is stored.

    >>> issubclass(fxsim.FeedError, fxsim.FxsimError)
    True
    """


class Unavailable(FeedError):
    """A data service may answer later. `wait` is the seconds that it asked for. A `Service` raises this to be retried.

    >>> fxsim.Unavailable("HTTP 429", wait=2).wait
    2
    """

    def __init__(self, message: str, wait: float = 0.0) -> None:
        super().__init__(message)
        self.wait = wait


class UnknownSymbol(FeedError):
    """A data service has no such symbol. One that is already stored is then taken to have been delisted.

    >>> issubclass(fxsim.UnknownSymbol, fxsim.FeedError)
    True
    """


class PluginError(FxsimError):
    """A sleeve, policy, cost or feature raised, gave an impossible value or did not compile.

    >>> class Broken(fxsim.Sleeve):
    ...     def on_bar(self, bar):
    ...         bar.target[0] = float("nan")
    >>> fxsim.backtest("prices.csv", Broken(), market="ecb")
    Traceback (most recent call last):
    fxsim...PluginError: ...
    """


class LookAhead(PluginError):
    """A function uses later rows, or cannot be shown not to. `time` is when the row at fault is known."""

    def __init__(self, message: str, time: int | None = None) -> None:
        super().__init__(message)
        self.time = time


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest choice, or else a list of them."""
    known = sorted(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    if not known:
        return "There are none to choose from."
    return f"Choose from: {', '.join(known[:20])}{', …' if len(known) > 20 else '.'}"
