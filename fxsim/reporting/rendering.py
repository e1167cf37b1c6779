"""A page as one HTML document, with plotly inside it."""

import base64
import json
import re
import shlex
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from plotly.offline import get_plotlyjs

from fxsim.reporting.page import Page, PageTable, Provenance
from fxsim.reporting.text import Column, csv_text
from fxsim.results.folder import REPORT_MARK
from fxsim.results.version import __version__

LONGEST_CONFIG = 50_000  # characters
MOST_HASHES = 2500
HIDDEN = "(hidden)"

_TONES = {"PASS": "good", "Met": "good", **dict.fromkeys(("REJECT", "RUINED", "HALTED", "Missed"), "bad")}
_SECRET = (
    r"(?:secret|passw(?:or)?d|token|(?:api|access|private|secret)_?key)"  # how such a parameter's name ends
)


def render(page: Page) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {"csv_link": _csv_link, "with_code": _with_code}
    origin = page.origin
    return REPORT_MARK + templates.get_template("page.html").render(
        page=page,
        tones=_TONES,
        hashes=_hash_table(origin),
        command=shlex.join(map(_without_secrets, origin.manifest.get("command") or ())),
        config=_config(origin),
        made_by=origin.manifest.get("fxsim") or __version__,
        plotly=Markup(get_plotlyjs()),
    )


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _csv_link(table: PageTable) -> str:
    """The table as a data URL. Without its byte order mark, Excel misreads names that are not ASCII."""
    text = csv_text([column.key for column in table.columns], table.rows)
    return (
        "data:text/csv;charset=utf-8;base64," + base64.b64encode(text.encode("utf-8-sig", "replace")).decode()
    )


def _hash_table(origin: Provenance) -> PageTable | None:
    rows = [
        {"kind": kind, "name": name, "sha256": digest}
        for kind in ("plugin", "data")
        for name, digest in origin.manifest.get(f"{kind}_hashes", {}).items()
    ]
    columns = [Column("kind", "Kind"), Column("name", "File or table"), Column("sha256", "SHA-256")]
    note = f"manifest.json has all {len(rows):,}." if len(rows) > MOST_HASHES else ""
    return PageTable("hashes", "Data hashes", columns, rows[:MOST_HASHES], note, shown=20) if rows else None


def _config(origin: Provenance) -> str:
    text = json.dumps(_without_secrets(origin.config), indent=2, ensure_ascii=False) if origin.config else ""
    return text if len(text) <= LONGEST_CONFIG else f"{text[:LONGEST_CONFIG]}\n… config.json has the rest."


def _without_secrets(value: Any) -> Any:
    """Hide passwords and keys, since reports get passed around. Text may be a `--set` or a plugin's repr."""
    if isinstance(value, str):
        return re.sub(rf"({_SECRET}\s*=).*", rf"\1{HIDDEN}", value, flags=re.I | re.S)
    if isinstance(value, dict):
        return {
            key: HIDDEN
            if isinstance(each, str) and re.search(f"{_SECRET}$", key, re.I)
            else _without_secrets(each)
            for key, each in value.items()
        }
    return list(map(_without_secrets, value)) if isinstance(value, list) else value
