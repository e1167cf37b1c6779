"""What results need besides the journal's events. Each checkpoint keeps it, so that anybody can write them."""

import json
from dataclasses import dataclass
from typing import Any, Self

from fxsim.papertrade.store.journal import Journal
from fxsim.papertrade.store.packing import Arrays, pack, unpack
from fxsim.results.folder import to_json


@dataclass
class SessionOutcome:
    commit: int  # the latest that it covers
    last_step: int
    summary: dict[str, Any]
    symbols: list[str]
    traded: list[int]
    start: int
    events: dict[str, Arrays]  # that are in no commit, since they may yet turn out otherwise
    next_orders: list[dict[str, Any]] | None = None  # which fxsim 0.1.0 did not keep

    def packed(self) -> dict[str, bytes]:
        facts = {name: value for name, value in vars(self).items() if name != "events"}
        return {"outcome": to_json(facts).encode(), "open_day": pack(self.events)}

    @classmethod
    def read(cls, journal: Journal) -> Self | None:
        with journal.one_moment():
            facts, events = journal.get("outcome"), journal.get("open_day")
        return cls(**json.loads(facts), events=unpack(events)) if facts and events else None
