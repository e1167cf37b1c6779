"""Settings as a config writes them, for messages that users copy from."""

import json
from typing import Any


def toml_key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else toml_value(key)


def toml_value(value: Any) -> str:
    """A value on one line, with a dict as an inline table."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "{" + ", ".join(f"{toml_key(key)} = {toml_value(each)}" for key, each in value.items()) + "}"
