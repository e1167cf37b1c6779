"""The files that a config names, and hashes that tell whether anything has changed."""

import glob
import hashlib
import inspect
import json
import os
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from types import FunctionType
from typing import Any

from fxsim.config.config import Config
from fxsim.config.plugin_loader import BASES, BUILT_IN, installed, split_file_use
from fxsim.engine.base.ownership import is_users
from fxsim.engine.features.computed import TakesFunction
from fxsim.engine.plugins.base import Plugin, table_parameters
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.identity.plugin_hashes import plugin_hashes
from fxsim.identity.value_hashes import object_hash, set_by_hand
from fxsim.parallel.run_cache import RunCache
from fxsim.results.folder import as_read_back, finite


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value, with the last part of its key."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from leaves(item, str(name).rpartition(".")[2])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, key)
    else:
        yield key, value
        if isinstance(value, Plugin):
            yield from leaves({name: each for name, each in vars(value).items() if name != "scope"})


def files_at(config: Config, key: str, value: Any) -> list[Path]:
    """What a value names on disk. Only a `path` may be a glob or a folder."""
    if not isinstance(value, str | Path) or key in ("name", "symbol", "symbols") or "\0" in str(value):
        return []
    in_file = split_file_use(str(value))
    path = config.locate(in_file[0] if in_file else value)
    found = [str(path)]
    if key == "path":
        found += glob.glob(str(path), recursive=True) + glob.glob(
            f"{glob.escape(str(path))}/**", recursive=True
        )
    return sorted({Path(each) for each in found if os.path.isfile(each)})


def named_files(config: Config, tables: Any) -> set[Path]:
    texts = {(key, value) for key, value in leaves(tables) if isinstance(value, str | Path)}
    return {path for key, value in texts for path in files_at(config, key, value)}


def digest(value: Any) -> str:
    """Of anything that `to_json` takes, whatever the order of its keys, other than instruments' patterns."""
    plain = as_read_back(finite(value), object_hook=_with_patterns_in_order)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _with_patterns_in_order(table: dict[str, Any]) -> dict[str, Any]:
    patterns = table.get("instruments")
    return (
        table | {"instruments": list(patterns.items())} if isinstance(patterns, dict) and patterns else table
    )


def content_hashes(
    run_cache: RunCache, changes: Mapping[str, Any], axes: Any, *others: Blueprint
) -> dict[str, dict[str, str]]:
    """Hashes of the plugins, and of the data: what is read with `changes` or by `others`, and other named files."""
    config = run_cache.config
    plan = run_cache.plan(changes)
    tables = {name: each for name, each in config.tables().items() if name not in ("data", "series")}
    files = named_files(config, [tables, axes]) | set(run_cache.catalog.files)
    hashes = plugin_hashes(sorted(files), home=config.folder)
    plugins = {name: each for name, each in hashes.items() if name.endswith(".py")}
    data = plan.fingerprints(*others) | {name: each for name, each in hashes.items() if name not in plugins}
    texts = {value for _, value in leaves([tables, axes]) if isinstance(value, str)}
    code: list[Any] = [
        run_cache.catalog.find(kind, use, config.folder)
        for kind in BASES
        for use in sorted(texts & (installed(kind).keys() - BUILT_IN[kind].keys()))
    ]
    plugins |= plugin_hashes(Path(inspect.getfile(each)) for each in code)
    # The config's own tables of weights are among the fingerprints.
    stages = (type(each) for kind in BASES for each in getattr(plan.blueprint, kind))
    read = {name for each in stages for name in table_parameters(each)}
    values = [*(each for each in leaves(tables) if each[0] not in read), *leaves(axes)]
    for number, (key, value) in enumerate(values):
        if isinstance(value, Plugin):
            code += [type(value), *([value.function] if isinstance(value, TakesFunction) else [])]
            if attributes := set_by_hand(value):
                plugins[f"{key} ({number})"] = digest(repr(attributes))
        elif isinstance(value, FunctionType):
            code.append(value)
        elif not isinstance(value, int | float | str | Path | date | Iterator | range | None):
            code += [type(value)] if is_users(type(value).__module__) else []
            data[f"{key} ({number})"] = object_hash(value) or type(value).__name__
    return {"data_hashes": data, "plugin_hashes": plugins | plugin_hashes((), code)}
