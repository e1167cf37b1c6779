"""What each sleeve held at an earlier step, by the journal's events."""

from collections import defaultdict

from fxsim.engine.loop.events import Delisting, Equity, SleeveFill, Split
from fxsim.papertrade.store.event_tables import records_in
from fxsim.papertrade.store.journal import Journal

_KINDS = (Equity.log, SleeveFill.log, Split.log, Delisting.log)


def held_at(journal: Journal, symbol: str, steps: int) -> dict[str, float]:
    """Each sleeve's units of a symbol after that many steps of trading."""
    held: defaultdict[str, float] = defaultdict(float)
    described = journal.get_json("events")
    for _, commit in journal.commits() if steps > 0 else ():
        for event in records_in(commit, described, _KINDS):
            if event["type"] == Equity.log:
                if not (steps := steps - 1):
                    return held
            elif event["symbol"] != symbol:
                continue
            elif event["type"] == SleeveFill.log:
                held[event["sleeve"]] += event["quantity"]
            else:
                for sleeve in held:
                    held[sleeve] *= event.get("ratio", 0.0)
    return held
