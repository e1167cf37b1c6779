"""Writing results to a folder, so that earlier ones stay until the new ones are whole.

A command claims the folder, sets the earlier results aside, brings in its own, and only then discards the
earlier ones. If it fails or is killed before that, they are put back. Users' files are never touched.
"""

import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fxsim.engine.base.atomic import open_atomically
from fxsim.engine.base.errors import ConfigError
from fxsim.results.folder import MANIFEST, REPORT, SUMMARY, is_report, read_manifest
from fxsim.results.lock import locked

_STAGE = ".partial"  # new files, while they are written
_ASIDE = ".replaced"  # earlier results, while they may still be put back
_DISCARDED = ".discarded"  # earlier results, while they are removed
_INCOMING = ".all"  # in _ASIDE once all is there: the names that the new results may take
# Release 0.1.0 left that list empty, and wrote it only for a paper session.
_SESSION = "manifest.json config.json journal.sqlite journal.sqlite-wal journal.sqlite-shm feed_history"
# Files arrive in this order and leave in reverse, so a folder that has a summary is whole.
_ORDER = {MANIFEST: -1, SUMMARY: 1}


@contextmanager
def claimed(folder: Path, resumed_from: str = MANIFEST) -> Iterator[None]:
    """Have `folder` for this command alone. `resumed_from` is a file that shows the folder to be fxsim's."""
    if not any((folder / name).exists() for name in (MANIFEST, _ASIDE, resumed_from)):
        earlier_results(folder, overwrite=False)  # refuses a folder of other files before touching it
    with locked(folder):
        _put_back(folder)
        try:
            yield
        finally:
            _put_back(folder)


def earlier_results(folder: Path, overwrite: bool) -> set[str]:
    """The names that writing to `folder` would replace. Raises if they may not be replaced."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{folder} is a file. Results go in a folder.")
    names = {path.name for path in folder.glob("[!.]*")}
    if not names:
        return names
    if MANIFEST not in names:
        raise ConfigError(f"{folder} holds other files. Give a new or empty folder.")
    if not overwrite:
        raise ConfigError(
            f"{folder} holds earlier results. Give another folder, or pass --overwrite (overwrite=True)."
        )
    listed = set(read_manifest(folder).get("files", ()))
    if is_report(folder / REPORT):  # it would pass for the new results' report
        listed.add(REPORT)
    return names & listed


def refuse_users_files(folder: Path, earlier: Collection[str], incoming: Iterable[str]) -> None:
    for name in incoming:
        if name not in earlier and (folder / name).exists():
            raise ConfigError(
                f"The results would replace {folder / name}, which fxsim did not write. Move it."
            )


@contextmanager
def adding(folder: Path) -> Iterator[Path]:
    """A hidden folder to write in, whose files move into the claimed `folder` if the block succeeds."""
    stage = folder / _STAGE
    stage.mkdir()
    try:
        yield stage
        _move_all(stage, folder)
    finally:
        shutil.rmtree(stage)


@contextmanager
def replacing(folder: Path, keep: Iterable[str] = ()) -> Iterator[Path]:
    """As `adding`, but the files take the place of all earlier results except those in `keep`."""
    with adding(folder) as stage:
        yield stage
        earlier = earlier_results(folder, overwrite=True).difference(keep)
        incoming = [path.name for path in stage.iterdir()]

        def swap() -> None:
            if any(stage.iterdir()) and not (folder / _ASIDE / _INCOMING).exists():
                set_aside(folder, earlier, incoming)
            _move_all(stage, folder)
            discard_earlier(folder)

        try:
            swap()
        except KeyboardInterrupt:  # the work is done, and a few renames keep it
            swap()
            raise


def set_aside(folder: Path, earlier: Collection[str], incoming: Collection[str]) -> None:
    """Make way for `incoming`. The `earlier` results come back unless `discard_earlier` is called."""
    refuse_users_files(folder, earlier, incoming)
    aside = folder / _ASIDE
    aside.mkdir(exist_ok=True)
    for name in sorted(earlier, key=lambda name: -_ORDER.get(name, 0)):
        if (folder / name).exists():
            (folder / name).replace(aside / name)
    with open_atomically(aside / _INCOMING) as file:
        file.write(" ".join(incoming).encode())


def discard_earlier(folder: Path) -> None:
    """Remove what was set aside. It is renamed first, so that a part of it can never be put back."""
    if (folder / _ASIDE).exists():
        (folder / _ASIDE).replace(folder / _DISCARDED)
    remove(folder, _DISCARDED)


def _put_back(folder: Path) -> None:
    """Undo a replacement that did not finish."""
    aside = folder / _ASIDE
    if (aside / _INCOMING).exists():
        incoming = ((aside / _INCOMING).read_text(encoding="utf-8") or _SESSION).split()
        remove(folder, *(path.name for path in folder.iterdir() if path.name in incoming))
        (aside / _INCOMING).unlink()
    if aside.exists():
        _move_all(aside, folder)
    remove(folder, _ASIDE, _STAGE, _DISCARDED)


def _move_all(source: Path, target: Path) -> None:
    for path in sorted(source.glob("[!.]*"), key=lambda path: _ORDER.get(path.name, 0)):
        path.replace(target / path.name)


def remove(folder: Path, *names: str) -> None:
    for name in names:
        path = folder / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
