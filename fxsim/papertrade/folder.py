"""A session's folder: its journal, and when its results come and go."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fxsim.backtesting.backtest import resolved_config
from fxsim.engine.running.feature_samples import FeatureReplay
from fxsim.papertrade import results
from fxsim.papertrade.feeds.feed import Feed
from fxsim.papertrade.store import journal as journals
from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.outcome import SessionOutcome
from fxsim.results import folder as folders
from fxsim.results.replacing import adding, claimed, earlier_results, remove, set_aside

HISTORY = "feed_history"  # followed files, as they were when the session began
_OWN = (folders.MANIFEST, "config.json", *journals.FILES, HISTORY)


@contextmanager
def journal_in(folder: Path, overwrite: bool) -> Iterator[Journal]:
    """The folder's journal, for this process alone. A session that never begins leaves nothing behind."""
    with claimed(folder, resumed_from=journals.NAME):
        earlier = set(_OWN) if (folder / journals.NAME).exists() else earlier_results(folder, overwrite)
        if overwrite:
            if (folder / folders.MANIFEST).exists():
                earlier |= earlier_results(folder, overwrite)
            set_aside(folder, earlier, (*_OWN, *results.FILES))
        with closing(Journal(folder, write=True)) as journal:
            try:
                yield journal
            finally:
                if journal.get("session") is None:
                    journal.close()
                    remove(folder, *_OWN)


def withdraw_results(folder: Path) -> None:
    """Remove the results of an earlier stop, which must not pass for those of a session that has gone on."""
    remove(folder, *results.FILES)
    if folders.is_report(folder / folders.REPORT):
        remove(folder, folders.REPORT)


def describe(folder: Path, feed: Feed) -> None:
    """Write what is being run, which a report needs too."""
    with adding(folder) as stage:
        folders.write_json(stage / "config.json", resolved_config(feed.plan))
        folders.write_manifest(stage, "paper", also=(*_OWN, *results.FILES), **feed.provenance())


def write_results(folder: Path, journal: Journal, feed: Feed, outcome: SessionOutcome) -> None:
    describe(folder, feed)
    replay = FeatureReplay(feed.plan.blueprint)
    features = replay if replay.is_compiled else None  # or a long session would be slow to stop
    with adding(folder) as stage:
        results.write_results(stage, journal, outcome, feed.history(), features)
