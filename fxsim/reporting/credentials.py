"""Hiding passwords and keys, since reports get passed around."""

import re
from typing import Any

HIDDEN = "(hidden)"

_SECRET = (
    r"(?:secret|pass(?:w(?:or)?d|phrase)|token|(?:api|access|private|secret|account)[_-]?key)"  # a name's end
)
_SECRET_IN_URL = r"(?:key|pass|pwd|auth|sig|signature|credentials?)"  # too common a name anywhere else
_IN_TEXT = re.compile(
    rf"""
      (?<=://) () [^\s/?\#]* (?=@)                             # a URL's user and password
    | (?<=://) ([^\s/:]*:) (?!\d+/) \S* (?=@)                  # a password with / ? or # in it
    | ([?&;][\w.-]*(?:{_SECRET}|{_SECRET_IN_URL})=) [^\s&;'"]*  # a URL's or a connection string's parameter
    | ({_SECRET}\s*=\s*) (?:'[^']*'|"[^"]*"|\S+)               # a plugin's parameter
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_secret(name: str) -> bool:
    return bool(re.search(f"{_SECRET}$", name, re.IGNORECASE))


def hide_in_text(text: str) -> str:
    if "=" not in text and "@" not in text:
        return text
    return _IN_TEXT.sub(lambda found: "".join(found.groups("")) + HIDDEN, text)


def hide_in_settings(value: Any) -> Any:
    """Text may be a `--set`, whose value runs to its end."""
    if isinstance(value, str):
        return hide_in_text(re.sub(rf"({_SECRET}\s*=).*", rf"\1{HIDDEN}", value, flags=re.I | re.S))
    if isinstance(value, dict):
        return {
            key: HIDDEN if is_secret(key) and isinstance(each, str | list) else hide_in_settings(each)
            for key, each in value.items()
        }
    return list(map(hide_in_settings, value)) if isinstance(value, list) else value
