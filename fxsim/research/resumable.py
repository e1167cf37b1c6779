"""Result folders that fill up as the work goes, and that the same command resumes."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow as pa

from fxsim.backtesting.backtest import command_line
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.forks import refuse_forked_polars
from fxsim.engine.base.words import listed
from fxsim.feeds.readers.files import file_hash
from fxsim.parallel.files import digest
from fxsim.results import folder as folders
from fxsim.results.replacing import claimed, earlier_results, refuse_users_files, remove, replacing
from fxsim.results.result import Plotted

WORK = "work"  # the subfolder of journals and models
_SUCCESSOR = ".replacing-"
_DIFFERENCES = {
    "config_hash": "the config has changed",
    "grid_hash": "the grid has changed",
    "study_hash": "the study has changed",
    "fxsim": "fxsim's version has changed",
}


class TrialLog:
    """Finished trials, a line each. A line that a kill cut short is dropped."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> Iterator[Any]:
        with self.path.open("a+b") as file:
            file.seek(0)
            whole = 0
            for line in file:
                try:
                    entry = json.loads(line if line.endswith(b"\n") else b"")
                except ValueError:
                    break
                whole += len(line)
                yield entry
            file.truncate(whole)

    def append(self, entries: Iterable[Any]) -> None:
        with self.path.open("ab") as file:
            file.write("".join(json.dumps(entry) + "\n" for entry in entries).encode())


@contextmanager
def resumable(
    out: str | Path | None, kind: str, identity: Callable[[], Mapping[str, Any]], overwrite: bool
) -> Iterator["ResumableFolder | None"]:
    """The folder `out` for this command alone, or None without one. Only a folder needs the `identity`."""
    if out is None:
        yield None
        return
    folder = Path(out).expanduser()
    with claimed(folder):
        yield ResumableFolder(folder, kind, identity(), overwrite)


def is_finished(out: str | Path, kind: str, identity: Mapping[str, Any]) -> bool:
    """Whether `out` holds the results of this very work. It only reads, so the folder may be read-only."""
    folder = Path(out).expanduser()
    if not (folder / folders.MANIFEST).is_file() or not (folder / folders.SUMMARY).is_file():
        return False
    return bool(folders.read_manifest(folder).get("complete")) and not _difference(folder, kind, identity)


def _difference(place: Path, kind: str, identity: Mapping[str, Any]) -> str | None:
    """How the work in `place` differs. Only the first way is given, since a config also decides what is read."""
    from fxsim.results.version import __version__

    manifest = folders.read_manifest(place)
    if manifest.get("kind") != kind:
        return f"it holds a {manifest.get('kind')}"
    for key, now in {"fxsim": __version__, **identity}.items():
        if key in _DIFFERENCES and manifest.get(key) != now:
            return _DIFFERENCES[key]
        if key.endswith("_hashes") and (then := manifest.get(key, {})) != now:
            names = sorted(name for name in {*then, *now} if then.get(name) != now.get(name))
            what = "the data" if key == "data_hashes" else "a plugin"
            return f"{what} has changed ({listed(names)})"
    return None


class ResumableFolder:
    """A claimed folder that keeps work as it goes. One of another `identity` (all its inputs) is refused.

    Work that is to replace earlier results goes on in a hidden subfolder until it is finished.
    """

    def __init__(self, folder: Path, kind: str, identity: Mapping[str, Any], overwrite: bool) -> None:
        self.folder = folder
        self.complete = False
        self._kind = kind
        self._identity = dict(identity)
        self._place = folder  # where the work goes on
        if not (folder / folders.MANIFEST).is_file():
            self._begin()
            return
        # Its name ties it to this work, and to the results that the user gave up for it.
        name = digest([file_hash(folder / folders.MANIFEST), kind, self._identity])[:12]
        successor = folder / f"{_SUCCESSOR}{name}"
        if overwrite:
            refuse_users_files(folder, earlier_results(folder, overwrite), [WORK])  # before the work is done
            remove(folder, successor.name)
            successor.mkdir()
            self._place = successor
            self._begin()
        elif (successor / folders.MANIFEST).is_file() and not _difference(successor, kind, identity):
            self._place = successor
        elif reason := _difference(folder, kind, identity):
            raise ConfigError(
                f"The {kind} cannot resume in {folder}: {reason}. "
                "Give another folder, or pass --overwrite (overwrite=True)."
            )
        else:
            self.complete = bool(folders.read_manifest(folder).get("complete"))
        self.work.mkdir(exist_ok=True)

    @property
    def work(self) -> Path:
        return self._place / WORK

    def _begin(self) -> None:
        with replacing(self._place) as stage:
            (stage / WORK).mkdir()
            self._write_manifest(stage, complete=False)

    def journal(self, name: str) -> TrialLog:
        return TrialLog(self.work / f"{name}.jsonl")

    def finish(self, findings: "Findings", config: Any) -> None:
        """Write the results. Work that replaces others is copied, so it stays if the replacement fails."""
        import pyarrow.parquet as pq

        in_place = self._place == self.folder
        with replacing(self.folder, keep=(WORK, folders.REPORT) if in_place else ()) as stage:
            folders.write_json(stage / folders.SUMMARY, findings.summary)
            folders.write_json(stage / "config.json", config)
            for name, table in findings.tables.items():
                pq.write_table(table, stage / f"{name}.parquet")
            findings.write_more(stage)
            if not in_place:
                shutil.copytree(self.work, stage / WORK)
            self._write_manifest(stage, complete=True)
        if not in_place:  # abandoned successors go too
            remove(self.folder, *(path.name for path in self.folder.glob(f"{_SUCCESSOR}*")))
        findings.folder = self.folder

    def _write_manifest(self, stage: Path, complete: bool) -> None:
        facts = {"complete": complete, "command": command_line(), **self._identity}
        folders.write_manifest(stage, self._kind, also=[WORK], **facts)


class Findings(Plotted):
    """`summary` is a dict. Its keys are attributes too, unless a table (a polars frame) has the name."""

    shown: ClassVar[tuple[str, ...]] = ()

    def __init__(self, summary: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> None:
        self.summary: dict[str, Any] = folders.as_read_back(summary)
        self.tables = dict(tables)
        self.folder: Path | None = None

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        import pyarrow.parquet as pq

        folder = Path(folder).expanduser()
        manifest = folders.read_manifest(folder)
        if manifest.get("kind") != cls.__name__.lower() or not manifest.get("complete"):
            raise ConfigError(f"{folder} holds no finished {cls.__name__.lower()}.")
        paths = [folder / Path(name).name for name in manifest["files"] if name.endswith(".parquet")]
        tables = {path.stem: pq.ParquetFile(path).read() for path in paths}
        findings = cls(folders.read_json(folder / folders.SUMMARY), tables)
        findings.folder = folder
        return findings

    def write_more(self, folder: Path) -> None:
        """Write what its folder holds beside the summary, the config and the tables."""

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("tables", ()):
            import polars as pl

            refuse_forked_polars()
            return pl.DataFrame(self.tables[name])
        if name in vars(self).get("summary", ()):
            return self.summary[name]
        raise AttributeError(f"A {type(self).__name__.lower()} has no '{name}'.")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables, *self.summary})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={self.summary[key]!r}' for key in self.shown)})"
