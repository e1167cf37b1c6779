"""Putting a plugin's failure in the user's terms: which plugin, when, and on which line."""

import linecache
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fxsim.engine.base.errors import ConfigError, PluginError, suggestion
from fxsim.engine.base.ownership import is_engine_file, is_installed
from fxsim.engine.native.structs import Context

_FRAMING = ("Failed in", "During:", "- Resolution failure")  # numba's lines around the cause


def raised(who: str, when: str, error: BaseException) -> PluginError:
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    problem = f"{type(error).__name__}: {error}{_quote_line(places)}"
    return PluginError(f"{who} failed {when}: {problem}{_hint(error, problem)}")


def _hint(error: BaseException, problem: str) -> str:
    """For the mistakes that people bring from other backtesters."""
    if isinstance(error, IndexError) and re.search(r"bar\.\w+\[[^\]]*-", problem):
        return "\nThe index counts instruments, not bars. For earlier values see fxsim.lagged and fxsim.trailing."
    if isinstance(error, AttributeError) and isinstance(error.obj, Context) and error.name:
        names = [name for name in error.obj._layout.by_name if not name.startswith("_")]
        return f"\n{suggestion(error.name, names)}"
    return ""


def did_not_compile(who: str, error: Exception) -> PluginError:
    """numba's report runs from the outermost function to the innermost; the cause comes before the first place."""
    report = re.sub(r"\x1b\[\d*m", "", str(error))
    places = [(file, int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', report)]
    lines = report.partition('File "')[0].splitlines()
    cause = [line.strip() for line in lines if line.strip() and not line.startswith(_FRAMING)]
    text = re.sub(r"_[0-9a-f]{24}(_\d)?", "", " ".join(cause[:4]))
    advice = (
        "Compiled code takes numbers, NumPy arrays and math. Without @fxsim.compiled it may use any Python."
    )
    if undeclared := re.search(r"Cannot resolve setattr: \(Self\)\.(\w+)", text):
        advice = f"Declare state on the class, as in `{undeclared[1]}: float = 0.0`."
    return PluginError(f"{who} does not compile: {text}{_quote_line(places[::-1])}\n{advice}")


@contextmanager
def blamed(who: str, when: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{who}: {error}") from error
    except PluginError:
        raise
    except Exception as error:
        raise raised(who, when, error) from error


def _quote_line(places: list[tuple[str, int]]) -> str:
    """The last place in the user's own files, or else the last outside the engine."""
    # A Cython extension, such as pyarrow, names its sources by relative paths that lead nowhere.
    in_python = [place for place in places if not place[0].endswith((".pyx", ".pxi", ".pxd"))]
    outside = [place for place in in_python if not is_engine_file(place[0])]
    own = [place for place in outside if not is_installed(place[0])]
    if not outside:
        return ""
    file, line = (own or outside)[-1]
    return f"\n  {file}, line {line}\n    {linecache.getline(file, line).strip()}"
