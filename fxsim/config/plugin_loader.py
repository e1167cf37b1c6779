"""Finding a plugin's class from a config's `use`: a built-in, a user's file or an entry point."""

import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import fxsim
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.base.ownership import is_fxsims, plugin_module_name
from fxsim.engine.plugins.base import snake_case
from fxsim.engine.plugins.failures import blamed
from fxsim.engine.plugins.kinds import Cost, Feature, Policy, Sleeve, Stage

BASES: dict[str, type[Stage]] = {"sleeves": Sleeve, "policies": Policy, "costs": Cost}


def _by_use(names: str) -> dict[str, str]:
    """Map each `use` to its class's public name: "sma_cross" to "SmaCross", and "dqn" to "DqnSleeve"."""
    return {snake_case(name.removesuffix("Sleeve")): name for name in names.split()}


# Names rather than classes, so that each loads only when it is used.
BUILT_IN = {
    "sleeves": _by_use(
        "BuyHold Weights SmaCross Tsmom Eqmom Gate60 Pead FxCarry FundingCarry "
        "LongShort RiskParitySleeve MinVarianceSleeve HrpSleeve DqnSleeve PpoSleeve"
    ),
    "policies": _by_use(
        "EqualWeight TargetVol RiskParity MinVariance Hrp Selector VixGate CarryBasis DepthFilter Dqn Ppo"
    ),
    "costs": _by_use("Fee Spread Impact SoftTurnover PerSwitch"),
}


def installed(kind: str) -> dict[str, Any]:
    """Entry points in the group `fxsim.sleeves`, `fxsim.policies` or `fxsim.costs`."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=f"fxsim.{kind}")}


def split_file_use(use: str) -> tuple[str, str] | None:
    """The file and the class in "my_file.py:Trend"."""
    file, _, name = use.rpartition(":")
    return (file, name) if file.endswith(".py") else (use, "") if use.endswith(".py") else None


def names_a_signal(value: Any) -> bool:
    """Whether it is short for the table `{ use = value }`, where a feature is wanted."""
    return (
        bool(split_file_use(value))
        if isinstance(value, str)
        else isinstance(value, Feature) or callable(value)
    )


def _located(folder: Path, file: str) -> Path:
    return (folder / Path(file).expanduser()).resolve()


class PluginLoader:
    """Finds plugins' classes. It reads each user's file once, so only a new loader sees later edits."""

    def __init__(self) -> None:
        self._modules: dict[Path, ModuleType] = {}
        self._sleeves: dict[tuple[Path, str], type[Sleeve]] = {}  # made of functions, by file and name
        self.files: list[Path] = []  # the users' files that were read, with the helpers that they imported

    def find(self, kind: str, use: str, folder: Path) -> type[Stage]:
        found = self._look_up(kind, use, folder)
        if not (isinstance(found, type) and issubclass(found, BASES[kind])):
            raise ConfigError(
                f"'{use}' is not a subclass of fxsim.{BASES[kind].__name__}, so it cannot be in [[{kind}]]."
            )
        return found

    def _look_up(self, kind: str, use: str, folder: Path) -> Any:
        if use in BUILT_IN[kind]:
            return getattr(fxsim, BUILT_IN[kind][use])
        if in_file := split_file_use(use):
            return self._in_file(kind, _located(folder, in_file[0]), in_file[1])
        if use in (points := installed(kind)):
            with blamed(f"The entry point '{use}'", "to load"):
                return points[use].load()
        raise ConfigError(f"'{use}' is not one of the {kind}. {suggestion(use, [*BUILT_IN[kind], *points])}")

    def signal(self, folder: Path, file: str, name: str) -> Any:
        """A feature in a user's file, or its class, or a function that returns one."""
        module = self._module(path := _located(folder, file))
        if not hasattr(module, name):
            own = [
                key
                for key, value in vars(module).items()
                if isinstance(value, Feature) or (callable(value) and value.__module__ == module.__name__)
            ]
            problem = (
                f"has no signal '{name}'" if name else f"needs a name after it, as in '{path.name}:name'"
            )
            raise ConfigError(f"{path} {problem}. {suggestion(name, own)}")
        return getattr(module, name)

    def _module(self, path: Path) -> ModuleType:
        if path not in self._modules:
            self._modules[path] = self._import(path)
        return self._modules[path]

    def _in_file(self, kind: str, path: Path, name: str) -> Any:
        module = self._module(path)
        own = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type)
            and issubclass(value, BASES[kind])
            and value.__module__ == module.__name__
        ]
        functions = [
            key
            for key, value in vars(module).items()
            if kind == "sleeves" and isinstance(value, FunctionType) and value.__module__ == module.__name__
        ]
        if not name and len(own) == 1:
            name = own[0]
        if not hasattr(module, name):
            problem = (
                f"has no class '{name}'" if name else f"needs a class after it, as in '{path.name}:Name'"
            )
            raise ConfigError(f"{path} {problem}. {suggestion(name, [*own, *functions])}")
        found = getattr(module, name)
        if kind != "sleeves" or isinstance(found, type) or not callable(found):
            return found
        from fxsim.strategies.holding import FunctionWeights

        return self._sleeves.setdefault((path, name), FunctionWeights.named(name, found))

    def _import(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise ConfigError(f"The plugin file {path} does not exist.")
        module = ModuleType(plugin_module_name(path))
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # annotations are resolved through it
        self.files.append(path)
        linecache.checkcache()
        with blamed(path.name, "to load"), self._helpers_beside(path.parent):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        return module

    @contextmanager
    def _helpers_beside(self, folder: Path) -> Iterator[None]:
        """Let a plugin import its neighbours, afresh: Python's own caches can miss a quick edit.

        A package that the caller has already imported is left alone, since it may be a library.
        """
        singles = [
            name for name in list(sys.modules) if "." not in name and (folder / f"{name}.py").is_file()
        ]
        callers = {name: sys.modules.pop(name) for name in _neighbours(singles, folder)}
        before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            sys.dont_write_bytecode = wrote_bytecode
            new = sorted(set(sys.modules) - before)
            helpers = _neighbours(new, folder)
            self.files += helpers.values()
            tops = {name.partition(".")[0] for name in helpers}  # a folder without __init__.py has no file
            for name in (name for name in new if name.partition(".")[0] in tops):
                del sys.modules[name]
            sys.modules.update(callers)


def _neighbours(names: list[str], folder: Path) -> dict[str, Path]:
    """Those of the loaded modules that came from `folder`, with their files."""
    found = {}
    for name in names:
        top, file = name.partition(".")[0], Path(getattr(sys.modules[name], "__file__", None) or "")
        is_beside = file.name == f"{top}.py" and file.parent.resolve() == folder
        if not (is_fxsims(name) or top == "__main__") and (is_beside or folder / top in file.parents):
            found[name] = file
    return found
