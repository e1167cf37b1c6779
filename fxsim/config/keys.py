"""Dotted keys into a config's tables, for `--set` and for saying where a mistake is."""

import csv
import tomllib
from copy import deepcopy
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fxsim.config.plugin_loader import BASES, names_a_signal, split_file_use
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.base import snake_case
from fxsim.engine.plugins.kinds import Stage
from fxsim.engine.setup.assembly import name_of

LISTS = ("data", "series", *BASES)


def parse_value(text: str) -> Any:
    """Read a value as TOML, or else keep it as text, so that words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def default_name(use: str) -> str:
    """A plugin's name when the config gives none: its `use`, or for a file its class."""
    in_file = split_file_use(use)
    return snake_case(in_file[1] or Path(in_file[0]).stem) if in_file else use


def assign(tables: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. A list's entry is picked by name or position from 0, and quotes keep a dot in a name."""
    *path, last = _parts(key)
    if path and path[0] in LISTS and not tables.get(path[0]):
        raise ConfigError(f"Cannot set {key}: the config has no [[{path[0]}]].")
    holder: Any = tables
    for part in path:
        holder = holder[position(holder, part, key)] if isinstance(holder, list) else _inner(holder, part)
        if not isinstance(holder, dict | list):
            raise ConfigError(f"Cannot set {key}: '{part}' is a value, not a table.")
    if isinstance(holder, list):
        raise ConfigError(f"Cannot set {key}: say which entry, as in {'.'.join(path)}.0.{last}.")
    _table_holding(holder, last)[last] = value


def _parts(key: str) -> list[str]:
    return next(csv.reader(key.splitlines(), delimiter="."), None) or [""]


def _table_holding(table: dict[str, Any], name: str) -> dict[str, Any]:
    """The table in which to change `name`: its `options`, if the parameter was given there."""
    options = table.get("options")
    return options if isinstance(options, dict) and name in options and name not in table else table


def _inner(table: dict[str, Any], name: str) -> Any:
    """The table under `name`. For a plugin made in Python it starts as a copy of the plugin's own dict."""
    own = getattr(table.get("use"), name, None)
    holder = _table_holding(table, name)
    if name != "use" and names_a_signal(holder.get(name)):
        holder[name] = {"use": holder[name]}
    return holder.setdefault(name, deepcopy(own) if isinstance(own, dict) else {})


def refuse_without_table(model: type[BaseModel], tables: dict[str, Any], key: str) -> None:
    """Refuse a key that lacks its table, such as `fast` or `trend.fast` for `sleeves.trend.fast`."""
    first, *rest = _parts(key)
    if first in model.model_fields:
        return
    entries = [
        (kind, _entry_name(entry))
        for kind in BASES
        if isinstance(tables.get(kind), list)
        for entry in tables[kind]
    ]
    guesses = [kind for kind, name in entries if name == first]
    guesses += [
        f"{table}.0" if table in LISTS else table
        for table in ("account", "run", "limits", "validate", "data")
        if not rest and first in _model_at(model, [table]).model_fields
    ]
    guesses += [f"{kind}.{name}" for kind, name in entries if not rest]
    if guesses:
        raise ConfigError(f"Cannot set {key}: begin with its table, as in {guesses[0]}.{key}.")


def position(entries: list[Any], name: str, key: str) -> int:
    names = [_entry_name(entry) for entry in entries]
    if names.count(name) == 1:
        return names.index(name)
    stem, _, count = name.rpartition("_")  # as the summary numbers sleeves of one kind
    if count.isdecimal() and 2 <= int(count) <= names.count(stem):
        return [k for k, each in enumerate(names) if each == stem][int(count) - 1]
    if name.isdecimal() and int(name) < len(entries):
        return int(name)
    if name in names:
        raise ConfigError(f"Cannot set {key}: several entries are called '{name}'. Use a position, from 0.")
    choices = [each or str(k) for k, each in enumerate(names)]
    raise ConfigError(f"Cannot set {key}: no entry is called '{name}'. {suggestion(name, choices)}")


def _entry_name(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    use = entry.get("use", "")
    return str(
        entry.get("name")
        or entry.get("symbol")
        or (name_of(use) if isinstance(use, Stage) else default_name(str(use)))
    )


def explain(model: type[BaseModel], error: ValidationError) -> str:
    """The first mistake, an unknown key before others since it often causes them."""
    mistake = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *path, last = mistake["loc"] or ("",)
    where = ".".join(
        str(part) for part in mistake["loc"] if "[" not in str(part) and part not in ("str", "float")
    )
    if mistake["type"] == "extra_forbidden":
        return f"{where} is not a key. {suggestion(str(last), set(_model_at(model, path).model_fields) - {'folder'})}"
    if mistake["type"] == "missing":
        return f"{where} is missing."
    if mistake["type"] == "list_type" and not path:
        return f"{where} is a list of tables: write [[{where}]], with two brackets."
    shown = repr(mistake["input"])
    value = f" = {shown}" if len(shown) < 60 else ""
    return f"{where}{value}: {mistake['msg'].removeprefix('Value error, ')}".rstrip(".") + "."


def _model_at(model: type[BaseModel], path: list[Any]) -> type[BaseModel]:
    for part in path:
        if part in model.model_fields:
            model = next(iter(_models_in(model.model_fields[part].annotation)), model)
    return model


def _models_in(kind: Any) -> list[type[BaseModel]]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return [kind]
    return [model for inner in get_args(kind) for model in _models_in(inner)]
