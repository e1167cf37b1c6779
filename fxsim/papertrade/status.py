"""Reading a session's latest state, whether or not it is running."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import DataError
from fxsim.papertrade.store.event_tables import latest_fills
from fxsim.papertrade.store.journal import Journal
from fxsim.results.lock import is_locked

RECENT = 8


def status(folder: str | Path) -> dict[str, Any]:
    """Read a paper session's `positions`, its `wanted` trades, its open orders and its feeds, even while it runs.

    >>> result = fxsim.paper("book.toml", {"run.end": "2001-06-30"}, out="session")
    >>> fxsim.status("session")["running"]
    False
    """
    path = Path(folder).expanduser()
    with closing(Journal(path)) as journal:
        return {"running": is_locked(path), **read_status(journal)}


def read_status(journal: Journal) -> dict[str, Any]:
    with journal.one_moment():
        found: dict[str, Any] | None = journal.get_json("status")
        if found is None:
            raise DataError(f"The session in {journal.path.parent} has not begun: it has had no data yet.")
        found |= {"latest_fills": latest_fills(journal, RECENT), "feed_events": journal.feed_events(RECENT)}
    found["time"] = iso_time(found["time"])
    for source in found["sources"].values():
        source["latest"] = iso_time(source["latest"])
        source["silent"] = None if source["heard_at"] is None else max(time.time() - source["heard_at"], 0.0)
    return found


def iso_time(time: int | str | None) -> str | None:
    """A step saves its times as instants, which is quicker. Some journals have them as text."""
    return to_datetime(time).isoformat() if isinstance(time, int) else time
