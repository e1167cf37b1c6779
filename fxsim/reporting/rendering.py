"""A page as one HTML document, with plotly inside it."""

import base64
import gzip
import json
import re
import shlex
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from fxsim.reporting.credentials import hide_in_settings, hide_in_text
from fxsim.reporting.page import MOST_ROWS, Chart, Link, Page, PageTable, Provenance
from fxsim.reporting.text import Column, csv_text, profit
from fxsim.results.folder import REPORT_MARK
from fxsim.results.version import __version__

LONGEST_CONFIG = 50_000  # characters
LONGEST_UNBROKEN = 24  # characters of a cell that stay on one line

_TONES = {
    **dict.fromkeys(("PASS", "Met"), "good"),
    **dict.fromkeys(("REJECT", "RUINED", "HALTED", "Missed"), "bad"),
    "UNTESTED": "doubt",
    "RUNNING": "live",
}


def render(page: Page) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: hide_in_text(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = _anchor, _cell_class, _csv_link, _link_attributes, _packed, _settings, _with_code
    templates.filters |= {each.__name__.removeprefix("_"): each for each in filters}
    origin = page.origin
    return REPORT_MARK + templates.get_template("page.html").render(
        page=page,
        tones=_TONES,
        hashes=_hash_table(origin),
        command=Markup.escape(shlex.join(map(hide_in_settings, origin.manifest.get("command") or ()))),
        made_by=origin.manifest.get("fxsim") or __version__,
        plotly=Markup(get_plotlyjs()),
    )


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(hide_in_text(text)))))


def _anchor(name: str, kind: str = "chart") -> str:
    return f"{kind}-{quote(name, safe='', errors='replace')}"


def _link_attributes(link: Link) -> dict[str, Any]:
    start, end = link.period or (None, None)
    return {
        "href": f"#{_anchor(link.name, link.kind)}",
        "data-choice": link.choice,
        "data-from": start,
        "data-to": end,
    }


def _cell_class(column: Column, text: str) -> str | None:
    if column.show is profit and text not in ("", "0.00", "n/a"):
        return "number loss" if text.startswith("-") else "number gain"
    if column.show:
        return "number"
    if column.key in ("verdict", "result"):
        return _TONES.get(text)
    return "hash" if column.key == "sha256" else "short" if len(text) <= LONGEST_UNBROKEN else "long"


def _packed(chart: Chart) -> Markup:
    """A chart's figures as gzipped JSON, which is a quarter of the size."""
    figures = {"figures": list(chart.choices.values()) or [chart.figure], "narrow": chart.narrow}
    text = json.dumps(figures, separators=(",", ":"), allow_nan=False)
    return Markup(base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode())


def _csv_link(table: PageTable) -> Markup:
    """The table as a data URL. Without its byte order mark, Excel misreads names that are not ASCII."""
    text = csv_text(table.exported or [column.key for column in table.columns], table.rows)
    encoded = base64.b64encode(text.encode("utf-8-sig", "replace")).decode()
    return Markup(f"data:text/csv;charset=utf-8;base64,{encoded}")


def _hash_table(origin: Provenance) -> PageTable | None:
    rows = [
        {"kind": kind, "name": name, "sha256": digest}
        for kind in ("plugin", "data")
        for name, digest in origin.manifest.get(f"{kind}_hashes", {}).items()
    ]
    columns = [Column("kind", "Kind"), Column("name", "File or table"), Column("sha256", "SHA-256")]
    note = f"manifest.json has all {len(rows):,}." if len(rows) > MOST_ROWS else ""
    return PageTable("hashes", "Data hashes", columns, rows[:MOST_ROWS], note, shown=20) if rows else None


def _settings(origin: Provenance) -> Markup:
    text = json.dumps(hide_in_settings(origin.config), indent=2, ensure_ascii=False)
    return escape(
        text if len(text) <= LONGEST_CONFIG else f"{text[:LONGEST_CONFIG]}\n… config.json has the rest."
    )
