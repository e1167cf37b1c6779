"""A temporary copy of a config's files, laid out as they are, so that relative paths lead to the copies."""

import importlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from fxsim.config.config import Config, PluginSpec
from fxsim.config.plugin_loader import BASES, BUILT_IN, split_file_use
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.ownership import is_fxsims
from fxsim.engine.plugins.base import parameters
from fxsim.feeds.readers.files import find_files
from fxsim.lookahead.nearby import nearby_files, walk


def given_values(spec: PluginSpec) -> dict[str, Any]:
    """A plugin's parameters, whether the config or the constructor set them."""
    own = (
        {}
        if isinstance(spec.use, str)
        else {name: getattr(spec.use, name) for name in parameters(type(spec.use))}
    )
    return own | spec.values


def with_sources(config: Config, change: Callable[[Any], Any]) -> Config:
    """The config with `change` applied to its data, its series and its plugins' parameters."""
    update: dict[str, Any] = {
        kind: [spec.model_copy(update={"path": change(spec.path)}) for spec in getattr(config, kind)]
        for kind in ("data", "series")
    }
    for kind in BASES:
        update[kind] = []
        for spec in getattr(config, kind):
            changed = {
                name: new for name, old in given_values(spec).items() if (new := change(old)) is not old
            }
            update[kind].append(spec.model_copy(update={"options": spec.options | changed}))
    return config.model_copy(update=update)


class Workspace:
    """Each process has its own, within `home`.

    Nothing of the user's is imported to find the files, because an import could write beside them.
    """

    def __init__(self, config: Config, home: Path, include: Sequence[str | Path] = ()) -> None:
        home, self._original = home.resolve(), config
        self._root = home / str(os.getpid())
        specs = [(kind, spec) for kind in BASES for spec in getattr(config, kind)]
        self._plugin_files = {
            spec.use: (config.folder / Path(in_file[0]).expanduser()).resolve()
            for _, spec in specs
            if isinstance(spec.use, str) and (in_file := split_file_use(spec.use))
        }
        extra = [*self._plugin_files.values(), *map(Path, include)]
        for path in (path for path in extra if not path.exists()):
            raise ConfigError(f"{path} does not exist.")
        self._sources = _source_paths(config)
        self._named = [
            value for _, spec in specs for value in given_values(spec).values() if self._names_file(value)
        ]
        needed = [file.path for path in self._sources for file in find_files(config.locate(path))]
        needed += walk([*extra, *map(config.locate, self._named)], home)
        self._folders = [*(path.parent for path in self._plugin_files.values()), config.folder, Path.cwd()]
        self._needed = {path.resolve() for path in needed}
        if not all(_is_built_in(kind, spec) for kind, spec in specs):
            needed += nearby_files(self._folders, self._needed, home)
        self.originals = {self.copy_of(path): path.resolve() for path in needed}
        self._copies: dict[Path, list[Path]] = {}
        for copy, original in self.originals.items():
            self._copies.setdefault(original, []).append(copy)
        self._copied: dict[Path, tuple[int, int]] = {}
        self.config = self._moved()

    def copy_of(self, path: Path) -> Path:
        drive, *parts = Path(os.path.abspath(path)).parts
        return self._root.joinpath(drive.strip("/\\:"), *parts)

    def as_original(self, text: str) -> str:
        """A message about the copies, as if it were about the user's files."""
        return text.replace(str(self._root), "")

    def holds(self, path: Path) -> bool:
        """Only such a file may be altered."""
        return path.resolve() in self.originals

    def original_of(self, copy: Path) -> Path:
        return self.originals[copy.resolve()]

    def aliases(self, copy: Path) -> list[Path]:
        """The other copies of the same file, which links gave several names."""
        return [other for other in self._copies[self.original_of(copy)] if other != copy.resolve()]

    def reset(self) -> None:
        """Undo alterations, and whatever plugins wrote: a cache of theirs would hide the next future."""
        for path in [path for path in self._root.rglob("*") if not path.is_dir()]:
            if self._copied.get(path) != _signature(path):
                path.unlink()
        for folder in self._folders:
            self.copy_of(folder).mkdir(parents=True, exist_ok=True)
        for copy, original in self.originals.items():
            if not copy.exists() and (original in self._needed or original.exists()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, copy)
                stat = original.stat()
                os.utime(copy, ns=(stat.st_atime_ns, stat.st_mtime_ns - 10**10))  # so that any write shows
                self._copied[copy] = _signature(copy)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Work in the copy of the working directory, importing the user's modules from it afresh."""
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if self._is_helper(name)}
        search_path = list(sys.path)
        try:
            with chdir(self.copy_of(self._folders[-1])):
                importlib.invalidate_caches()
                yield
        finally:
            sys.path[:] = search_path
            for name in [name for name in list(sys.modules) if _file_of(name).startswith(str(self._root))]:
                del sys.modules[name]
            sys.modules.update(hidden)

    def _is_helper(self, name: str) -> bool:
        top, file = name.partition(".")[0], _file_of(name)
        homes = (str(path.parent / top) for path in self._plugin_files.values())
        return not (is_fxsims(name) or top == "__main__") and any(
            file.startswith((f"{home}.py", home + os.sep)) for home in homes
        )

    def _names_file(self, value: Any) -> bool:
        return isinstance(value, str | Path) and os.path.isfile(
            self._original.folder / os.path.expanduser(value)
        )

    def _moved(self) -> Config:
        def moved(value: Any) -> Any:
            if not isinstance(value, str | Path):
                return value
            # Any other parameter is left relative, as the plugin may join it to a folder of its own.
            if value in self._sources or (value in self._named and os.path.isabs(os.path.expanduser(value))):
                return type(value)(self.copy_of(self._original.locate(value)))
            return value

        config = with_sources(self._original, moved)
        update: dict[str, Any] = {"folder": self.copy_of(config.folder)}
        for kind in BASES:
            update[kind] = [
                spec.model_copy(update={"use": self._moved_use(spec.use)}) for spec in getattr(config, kind)
            ]
        return config.model_copy(update=update)

    def _moved_use(self, use: Any) -> Any:
        if not (isinstance(use, str) and (in_file := split_file_use(use))):
            return use
        return str(self.copy_of(self._plugin_files[use])) + use.removeprefix(in_file[0])


def _is_built_in(kind: str, spec: PluginSpec) -> bool:
    if isinstance(spec.use, str):
        return spec.use in BUILT_IN[kind]
    return is_fxsims(type(spec.use).__module__)


def _source_paths(config: Config) -> list[str | Path]:
    """The files, folders and globs of its data, its series and its tables of weights."""
    paths = [spec.path for spec in (*config.data, *config.series)]
    paths += [given_values(spec).get("table") for spec in config.sleeves if spec.use == "weights"]
    return [path for path in paths if isinstance(path, str | Path)]


def _signature(path: Path) -> tuple[int, int]:
    stat = path.lstat()
    return stat.st_size, stat.st_mtime_ns


def _file_of(module: str) -> str:
    # Through `vars`, because lazy modules answer any attribute.
    return str(getattr(sys.modules[module], "__dict__", {}).get("__file__") or "")
