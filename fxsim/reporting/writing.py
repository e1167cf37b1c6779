"""The ways to a report: a file, one figure, or a notebook's view. Each loads its libraries when it is used."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fxsim.engine.base.atomic import open_atomically, refuse_existing
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.results.folder import REPORT
from fxsim.results.writable import check_writable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from fxsim.reporting.page import Chart, Page

COMPARISON = Path("comparison.html")


def report(source: Any, out: str | Path | None = None, *, overwrite: bool = False) -> Path:
    """Write one offline HTML file, and return its path.

    `source` is a folder of results, a model's file, or what a backtest, paper session, sweep, validation,
    study or training returned. `out` defaults to report.html in the results' folder, or else in this one.
    A list of two results or folders sets them side by side, by default in comparison.html.
    An existing file is replaced only with `overwrite`.

    >>> fxsim.report(fxsim.run("book.toml"), "book.html").name
    'book.html'
    """
    home = source if isinstance(source, str | Path) else getattr(source, "folder", None)
    default = COMPARISON if isinstance(source, list | tuple) else _default_path(home)
    path = default if out is None else Path(out).expanduser()
    check_target(path, overwrite)
    write(page_of(source), path)
    return path


def _default_path(home: str | Path | None) -> Path:
    """`home` is a folder of results or a model's file."""
    if home is None:
        return Path(REPORT)
    path = Path(home).expanduser()
    return path.with_suffix(".html") if path.is_file() else path / REPORT


def check_target(path: Path, overwrite: bool) -> None:
    check_writable(path)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise ConfigError(f"A report is an .html file, and {path} is not. Give a name such as {REPORT}.")
    refuse_existing(path, overwrite)


def write(page: "Page", path: Path) -> None:
    """A failure leaves an earlier report whole."""
    from fxsim.reporting.rendering import render

    with open_atomically(path) as file:
        file.write(render(page).encode(errors="replace"))


def page_of(source: Any) -> "Page":
    from fxsim.reporting.kinds import build

    return build(source)


def plot(source: Any, name: str | None = None) -> "Figure":
    from plotly.graph_objects import Figure

    charts = page_of(source).charts()
    figures: dict[str, tuple[Chart, str | None]] = {key: (chart, None) for key, chart in charts.items()}
    figures |= {
        f"{key}.{choice}": (chart, choice) for key, chart in charts.items() for choice in chart.choices
    }
    name = next(iter(figures)) if name is None else name
    if name not in figures:
        raise ConfigError(f"There is no figure '{name}'. {suggestion(name, figures)}")
    chart, choice = figures[name]
    return Figure(chart.alone(choice))


def notebook_view(source: Any) -> str:
    """A frame keeps the page's styles and scripts apart from the notebook's."""
    from fxsim.reporting.rendering import render

    page = html.escape(render(page_of(source)), quote=False).replace('"', "&quot;")
    style = "width:100%;height:760px;border:1px solid #dde1e6"
    return f'<iframe sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe>'
