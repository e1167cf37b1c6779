"""A session's folder: its lock, its journal, and when its results come and go."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fxsim.backtesting.backtest import resolved_config
from fxsim.papertrade import results
from fxsim.papertrade.feeds.feed import Feed
from fxsim.papertrade.store import journal as journals
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.outcome import SessionOutcome
from fxsim.results import folder as folders
from fxsim.results.lock import LOCK, in_use

HISTORY = "feed_history"  # followed files, as they were when the session began
_STAGE, _REPLACED, _ALL_ASIDE = ".partial", ".replaced", ".all"
_ORDER = {folders.MANIFEST: -1, "summary.json": 1}
_OWN = (folders.MANIFEST, "config.json", *journals.FILES, HISTORY)


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[Journal]:
    """The folder's journal, for this process alone. A session that never begins leaves nothing behind."""
    if not (folder / journals.NAME).exists():
        folders.earlier_results(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0.5)  # `status` holds it for an instant
    except Timeout:
        raise in_use(folder) from None
    try:
        if (folder / _REPLACED).exists():  # a process was killed before its session had begun
            _put_back(folder)
            if not (folder / journals.NAME).exists():
                folders.earlier_results(folder, overwrite)
        if overwrite:
            _set_aside(folder)
        with closing(Journal(folder, write=True)) as journal:
            try:
                yield journal
            finally:
                if journal.get("session") is None:
                    journal.close()
                    _remove(folder, *_OWN)
                    _put_back(folder)
    finally:
        lock.release()


def _set_aside(folder: Path) -> None:
    """Earlier results outlive a mistake that keeps the new session from beginning."""
    earlier = folders.earlier_results(folder, True) if (folder / folders.MANIFEST).exists() else []
    (folder / _REPLACED).mkdir()
    for path in {*earlier, *(folder / name for name in _OWN)}:
        if path.exists():
            path.rename(folder / _REPLACED / path.name)
    (folder / _REPLACED / _ALL_ASIDE).touch()


def _put_back(folder: Path) -> None:
    if (aside := folder / _REPLACED).exists():
        if (aside / _ALL_ASIDE).exists():  # so what is in the folder is the new session's
            _remove(folder, *_OWN)
            (aside / _ALL_ASIDE).unlink()
        for path in aside.iterdir():
            path.replace(folder / path.name)
        aside.rmdir()


def discard_replaced(folder: Path) -> None:
    """It is renamed first, so that a part of it can never be put back."""
    _remove(folder, _STAGE)
    if (folder / _REPLACED).exists():
        shutil.rmtree((folder / _REPLACED).rename(folder / _STAGE))


def withdraw_results(folder: Path) -> None:
    """Results of an earlier stop must not pass for those of a session that has gone on."""
    _remove(folder, *results.FILES)
    if folders.is_report(folder / folders.REPORT):
        _remove(folder, folders.REPORT)


def describe(folder: Path, feed: Feed) -> None:
    """What is being run, which a report needs too."""
    with _stage(folder) as stage:
        folders.write_json(stage / "config.json", resolved_config(feed.plan))
        folders.write_manifest(stage, "paper", files=sorted((*_OWN, *results.FILES)), **feed.provenance())


def write_results(folder: Path, journal: Journal, feed: Feed, outcome: SessionOutcome) -> None:
    describe(folder, feed)
    with _stage(folder) as stage:
        results.write_results(stage, journal, outcome, feed.history())


@contextmanager
def _stage(folder: Path) -> Iterator[Path]:
    """Each file appears whole, after the manifest that lists it. The summary comes last."""
    stage = folder / _STAGE
    _remove(folder, stage.name)
    stage.mkdir()
    try:
        yield stage
        for path in sorted(stage.iterdir(), key=lambda path: _ORDER.get(path.name, 0)):
            path.replace(folder / path.name)
    finally:
        shutil.rmtree(stage)


def _remove(folder: Path, *names: str) -> None:
    for path in (folder / name for name in names):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
