"""What a live feed reports. None of it changes a step that has been taken."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from fxsim.engine.base.errors import DataError
from fxsim.engine.loop.events import Event


@dataclass(frozen=True, slots=True)
class FeedEvent(Event):
    """`time` is the session's: that of its latest step or, before the first, the wall clock's."""

    source: str
    count: int  # of rows, or of silent symbols
    detail: str


@dataclass(frozen=True, slots=True)
class LateRow(FeedEvent):
    """Rows that came after their step, or that disagree with ones already taken."""

    log = "late_row"


@dataclass(frozen=True, slots=True)
class RepeatedRow(FeedEvent):
    """Rows that had been taken already. They do no harm."""

    log = "repeated_row"


@dataclass(frozen=True, slots=True)
class MalformedRow(FeedEvent):
    """A row that could not be read, or whose prices are impossible."""

    log = "malformed_row"


@dataclass(frozen=True, slots=True)
class StaleFeed(FeedEvent):
    """A bar is overdue."""

    log = "stale_feed"


@dataclass(frozen=True, slots=True)
class SkippedFeed(FeedEvent):
    """Steps no longer wait for these symbols, until they give a bar again."""

    log = "skipped_feed"


@dataclass(frozen=True, slots=True)
class Restated(FeedEvent):
    """The data's past has changed, and the session goes on from its book."""

    log = "restated"


class PastChangedError(DataError):
    """A followed file no longer has what it gave. The session looks into how, and may go on."""


Report = Callable[[type[FeedEvent], str, int, str], object]  # with a source, a count and a detail


def as_record(event: Event) -> dict[str, Any]:
    values = {field.name: getattr(event, field.name) for field in fields(event)}
    return {"type": event.log, **values, "time": event.time.isoformat()}
