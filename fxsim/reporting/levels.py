"""The stop losses and take profits that guarded each trade, from the log of orders."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from fxsim.engine.base.arrays import I64
from fxsim.engine.base.durations import to_instant
from fxsim.reporting import plotting as draw
from fxsim.reporting.ledger import Ledger
from fxsim.reporting.page import Spec
from fxsim.reporting.text import Row

MOST_EVENTS = 50_000  # of one instrument's orders
MOST_LEVELS = 3000  # of one kind on one chart

_SHADES = {"stop_loss": draw.RED, "take_profit": draw.GREEN}
_EXITS = ("stop_loss", "take_profit", "trailing_stop")


@dataclass
class _Guard:
    """An order's exits."""

    is_protection: bool
    changes: list[tuple[datetime, dict[str, float]]] = field(
        default_factory=list
    )  # its levels from each time on
    start: datetime | None = None  # when an entry filled, or protection was given
    end: datetime | None = None


def level_lines(
    ledger: Ledger, symbol: str, trades: Sequence[Row], closes: I64
) -> tuple[list[Spec], list[str]]:
    """Lines for the levels of `trades`, and remarks on what is not drawn. `closes` are the instrument's times."""
    if not (trades and ledger.has("orders")):
        return [], []
    events = _events(ledger, symbol)
    if len(events) > MOST_EVENTS:
        return [], ["An instrument with too many orders has no stop levels drawn."]
    last = datetime.fromisoformat(ledger.summary["end"])
    spans: dict[str, list[tuple[datetime, float] | None]] = {term: [] for term in _SHADES}
    for sleeve in dict.fromkeys(trade["sleeve"] for trade in trades):
        own = [trade for trade in trades if trade["sleeve"] == sleeve]
        entries = [trade["entry_time"] for trade in own]
        for guard in _guards(events.filter(pl.col("sleeve").fill_null(sleeve) == sleeve)):
            if trade := _guarded(guard, own, entries, closes):
                for term, level, start, end in _spans(guard, trade["entry_time"], trade["exit_time"] or last):
                    spans[term] += [(start, level), (end, level), None]
    remarks = []
    if events.select(pl.any_horizontal(pl.col("trail", "trail_distance").is_not_null()).any()).item():
        remarks.append("A trailing stop's path is not recorded; its exit is marked.")
    if any(len(each) > 3 * MOST_LEVELS for each in spans.values()):
        remarks.append(f"Only the latest {MOST_LEVELS:,} stop levels are drawn.")
    lines = []
    for term, points in spans.items():
        name = term.replace("_", " ").capitalize()
        hover = f"{name}: %{{y:{draw.PRICE}}}<extra></extra>"
        if points:
            lines.append(draw.segments(name, points[-3 * MOST_LEVELS :], _SHADES[term], hovertemplate=hover))
    return lines, remarks


def _events(ledger: Ledger, symbol: str) -> pl.DataFrame:
    """In time order. Triggers come last at an instant, since an open may share it with the close before."""
    is_ours = pl.col("symbol").cast(pl.String) == symbol
    texts = pl.col("sleeve", "kind").cast(pl.String)
    parts = [
        ledger.scan("splits").filter(is_ours).select("time", "ratio", action=pl.lit("split")),
        ledger.scan("orders")
        .filter(is_ours)
        .select("time", texts, "id", pl.col("action").cast(pl.String), *_SHADES, "trail", "trail_distance"),
        ledger.scan("triggers").filter(is_ours).select("time", texts, "id", action=pl.lit("triggered")),
    ]
    found = pl.concat([part.head(MOST_EVENTS + 1) for part in parts], how="diagonal")
    return found.collect().sort("time", maintain_order=True)


def _guards(events: pl.DataFrame) -> Iterator[_Guard]:
    """Those of one sleeve that ever began to work."""
    guards: dict[int, _Guard] = {}
    protection = None
    for event in events.iter_rows(named=True):
        time, action, guard = event["time"], event["action"], guards.get(event["id"])
        given = {term: event[term] for term in _SHADES if event[term] is not None}
        if action == "split":
            for each in guards.values():
                each.changes.append(
                    (time, {term: at / event["ratio"] for term, at in each.changes[-1][1].items()})
                )
        elif action == "placed":
            guard = guards[event["id"]] = _Guard(event["kind"] == "protection", [(time, given)])
            if guard.is_protection:
                if protection:
                    protection.end = protection.end or time
                guard.start, protection = time, guard
        elif guard and action == "amended":
            guard.changes.append((time, guard.changes[-1][1] | given))
        elif guard and (action == "cancelled" or event["kind"] in _EXITS):
            guard.end = guard.end or time
        elif guard:
            guard.start = guard.start or time
    return (guard for guard in guards.values() if guard.start)


def _guarded(guard: _Guard, trades: Sequence[Row], entries: Sequence[datetime], closes: I64) -> Row | None:
    """The trade that was open when the guard began or, for protection, the one that was about to open."""
    assert guard.start
    k = bisect_right(entries, guard.start)
    if k:
        held = trades[k - 1]
        is_open = held["exit_time"] is None or held["exit_time"] > guard.start
        if is_open or (not guard.is_protection and held["entry_time"] == guard.start):
            return held
    if not guard.is_protection or k == len(trades):
        return None
    first, last = (
        closes.searchsorted(to_instant(guard.start), "right"),
        closes.searchsorted(to_instant(entries[k])),
    )
    return trades[k] if first >= last or trades[k]["order"] else None


def _spans(
    guard: _Guard, entry: datetime, leaving: datetime
) -> Iterator[tuple[str, float, datetime, datetime]]:
    """Each level, with the part of the trade for which it held."""
    assert guard.start
    first, last = max(guard.start, entry), min(guard.end or leaving, leaving)
    ends = [time for time, _ in guard.changes[1:]]
    for (time, levels), until in zip(guard.changes, [*ends, last], strict=True):
        start, end = max(time, first), min(until, last)
        if start < end or (first == last and time < first <= until):
            yield from ((term, level, start, end) for term, level in levels.items())
