"""The temporary copy in which plugins run, so that data can be kept from them and their writes do no harm."""

import importlib
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from fxsim.config.config import Config, PluginSpec
from fxsim.config.plugin_loader import BASES, BUILT_IN, split_file_use
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.ownership import is_fxsims
from fxsim.lookahead.nearby import nearby_files, walk
from fxsim.lookahead.parameters import given_values, with_options, with_plugins
from fxsim.planning.inputs import Inputs

# A copy is dated this much before its original, so that any write to it shows in its time.
BACKDATED_NS = 10**10


class Workspace:
    """One process's copy of the files that plugins may open, laid out within `home` as the originals are.

    `config` names the copies of the plugins, and `inputs` is read from the originals. Nothing of the user's is
    imported to find the files, because an import could write beside them.
    """

    def __init__(self, config: Config, home: Path, include: Sequence[str | Path] = ()) -> None:
        home = home.resolve()
        self._root = home / str(os.getpid())
        self._given = config = config.model_copy(update={"folder": config.folder.absolute()})
        self.inputs = Inputs(config)
        specs = [spec for kind in BASES for spec in getattr(config, kind)]
        self._plugin_files = [file for spec in specs if (file := self._plugin_file(spec))]
        self._cwd = Path.cwd()
        self._folders = [*(file.parent for file in self._plugin_files), config.folder, self._cwd]
        self.originals = {self._copy_of(path): path.resolve() for path in self._files(specs, include, home)}
        self._signatures: dict[Path, tuple[int, int]] = {}  # of each copy, as it was made
        self.config = with_plugins(config, self._moved)

    def original_of(self, path: Path) -> Path:
        """The user's file that a path stands for, whether it leads to a copy or not."""
        return self.originals.get(path) or path.resolve()

    def as_original(self, text: str) -> str:
        """A message about the copies, as if it were about the user's files."""
        return text.replace(str(self._root), "")

    def reset(self, without: Collection[Path] = ()) -> None:
        """Restore the copies, but for those of the originals in `without`.

        Whatever plugins wrote is removed, since a cache of theirs would stand in for a file that is withheld.
        """
        for path in [path for path in self._root.rglob("*") if not path.is_dir()]:
            if self._signatures.get(path) != _signature(path) or self.originals[path] in without:
                path.unlink()
        for folder in self._folders:
            self._copy_of(folder).mkdir(parents=True, exist_ok=True)
        for copy, original in self.originals.items():
            if not copy.exists() and original not in without and original.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(original, copy)
                stat = original.stat()
                os.utime(copy, ns=(stat.st_atime_ns, stat.st_mtime_ns - BACKDATED_NS))
                self._signatures[copy] = _signature(copy)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Work in the copy of the working directory, importing the user's modules from it afresh."""
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if self._is_helper(name)}
        search_path = list(sys.path)
        try:
            with chdir(self._copy_of(self._cwd)):
                importlib.invalidate_caches()
                yield
        finally:
            sys.path[:] = search_path
            for name in list(sys.modules):
                if _file_of(name).startswith(str(self._root)):
                    del sys.modules[name]
            sys.modules.update(hidden)

    def _files(self, specs: list[PluginSpec], include: Sequence[str | Path], home: Path) -> list[Path]:
        """The files to copy. Built-in plugins open none themselves."""
        asked = [*self._plugin_files, *map(Path, include)]
        for path in asked:
            if not path.exists():
                raise ConfigError(f"{path} does not exist.")
        values = (value for spec in specs for value in given_values(spec).values())
        named = [self._given.locate(value) for value in values if self._names_file(value)]
        files = list(walk([*asked, *named], home))
        if not all(map(_is_built_in, specs)):
            files += self.inputs.files()
            files += nearby_files(self._folders, {file.resolve() for file in files}, home)
        return files

    def _moved(self, spec: PluginSpec) -> PluginSpec:
        """The spec with its own file, and its parameters' absolute paths, leading to the copies.

        A relative path is left as it is, since the plugin may join it to a folder of its own.
        """
        paths = {
            name: type(value)(self._copy_of(self._given.locate(value)))
            for name, value in given_values(spec).items()
            if self._names_file(value) and Path(value).expanduser().is_absolute()
        }
        if not isinstance(spec.use, str):
            # Giving it again makes the plugin again, so an `__init__` that reads the data does so in the copy.
            paths = {
                name: value for name, value in given_values(spec).items() if self._names_data(value)
            } | paths
        elif in_file := split_file_use(spec.use):
            file, class_name = in_file
            copy = self._copy_of(self._given.locate(file).resolve())
            spec = spec.model_copy(update={"use": f"{copy}:{class_name}"})
        return with_options(spec, paths)

    def _copy_of(self, path: Path) -> Path:
        drive, *parts = Path(os.path.abspath(path)).parts
        return self._root.joinpath(drive.strip("/\\:"), *parts)

    def _plugin_file(self, spec: PluginSpec) -> Path | None:
        if isinstance(spec.use, str) and (in_file := split_file_use(spec.use)):
            return Path(self._given.locate(in_file[0])).resolve()
        return None

    def _names_file(self, value: Any) -> bool:
        # `os.path` takes any text, where `Path` raises on some, such as "~nobody".
        return isinstance(value, str | Path) and os.path.isfile(
            self._given.folder / os.path.expanduser(value)
        )

    def _names_data(self, value: Any) -> bool:
        return self._names_file(value) and any(
            map(Path(self._given.locate(value)).samefile, self.inputs.files())
        )

    def _is_helper(self, module: str) -> bool:
        """Whether a loaded module, or its package, lies beside one of the plugin files."""
        package = module.partition(".")[0]
        if is_fxsims(module) or package == "__main__":
            return False
        places = (str(file.parent / package) for file in self._plugin_files)
        return any(_file_of(module).startswith((f"{place}.py", place + os.sep)) for place in places)


def _is_built_in(spec: PluginSpec) -> bool:
    if isinstance(spec.use, str):
        return any(spec.use in names for names in BUILT_IN.values())
    return is_fxsims(type(spec.use).__module__)


def _signature(path: Path) -> tuple[int, int]:
    stat = path.lstat()
    return stat.st_size, stat.st_mtime_ns


def _file_of(module: str) -> str:
    # Through `__dict__`, because lazy modules answer any attribute.
    return str(getattr(sys.modules[module], "__dict__", {}).get("__file__") or "")
